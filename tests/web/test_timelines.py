"""State over time, told as timelines: what counts as down, what is unknown, and what is kept."""

import html
import random
import re
from itertools import count, pairwise
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import pytest

from probewatch.alerter.workload_metrics import WorkloadMetrics
from probewatch.contracts.states import NodeRecord, RevisionChange, StateKey, Trouble, Update
from probewatch.contracts.times import HOUR, parse_time
from probewatch.core.links import link
from probewatch.history.timelines import phases, reports
from probewatch.queries.clock import Clock
from probewatch.web.answers import as_of, problems
from probewatch.web.pages import workloads
from tests.model.simulation import TEN_O_CLOCK
from tests.support.history import InProcess, incident, listening, time_at
from tests.support.records import change
from tests.support.serving import get
from tests.support.states import Tracking
from tests.support.waiting import until

DAY = 24 * HOUR
UNREADY = {"cause": "readiness_probe"}


def outage(since, until, pod="web-1", **fields):
    return change("pod_unready", since, pod, **UNREADY, **fields), change("pod_ready", until, pod, **fields)


def seen(served, since=0, until=1000, **filters):
    """The seconds down, degraded and unknown, and the outages."""
    while served.writer.tidy():
        pass
    (found,) = served.items("availability", since=time_at(since), until=time_at(until), **filters)
    return tuple(found[name] for name in ("seconds_down", "seconds_degraded", "seconds_unknown", "outages"))


def test_a_span_begins_with_the_state_that_held_and_the_time_before_the_watch_is_unknown():
    served = InProcess().add(change("found_ready", duration_seconds=9000), change("found_ready", pod="web-2"))
    served.add(*outage(100, 400), *outage(200, 300, "web-2"))
    assert seen(served) == (100, 200, 0, 1)
    assert seen(served, 220, 250) == (30, 0, 0, 1)
    assert seen(served, 300, 350) == (0, 50, 0, 0)
    assert seen(served, -500, 250) == (50, 100, 500, 1)
    assert seen(served, 3000, 4000) == (0, 0, 400, 0)
    (before,) = served.items("availability", since=time_at(-500), until=time_at(-100))
    assert before["availability"] is None


def test_the_controller_says_what_is_wanted_and_a_late_report_of_zero_is_no_outage():
    served = InProcess().wants(0, 2).add(change("found_ready"), change("terminating", 100))
    served.add(change("pod_ready", 160, "web-2"), change("terminating", 500, "web-2")).wants(504, 0).wants(800, None)
    assert seen(served) == (60, 440, 0, 1)
    assert served.items("availability", since=time_at(900)) == []


def test_a_first_start_counts_only_once_it_is_a_problem():
    served = InProcess().add(change("found_ready", pod="db-0", workload="StatefulSet/db"))
    served.wants(10, 1).add(change("pod_ready", 50, duration_seconds=40))
    assert seen(served, workload="web") == (0, 0, 0, 0)
    served.add(change("never_ready", 15, "cart-1", workload="Deployment/cart", running_seconds=5))
    assert seen(served, workload="cart") == (930, 0, 0, 1)
    refused = Trouble("pods_not_created", *[TEN_O_CLOCK + 100] * 3, reason="pods_not_created")
    served.wants(100, 3, "Deployment/mail", troubles=(refused,))
    assert seen(served, workload="mail") == (900, 0, 0, 1)
    assert [each["availability"] for each in served.items("availability")] == [0, 0, 1, 1]
    assert "cannot create its pods" in served.view("", until=time_at(200))


@pytest.mark.parametrize(
    ("seconds_a_step", "doubt"),
    [(0.1, "workloads could not be read in time"), (0.04, "workloads were not worked out")],
)
def test_a_past_moment_that_takes_too_long_is_shown_in_part_and_says_so(monkeypatch, seconds_a_step, doubt):
    served = InProcess()
    for number in range(16):
        served.add(*outage(100, 400, f"app{number}-1", workload=f"Deployment/app{number}"))
    assert doubt not in served.view("", until=time_at(200))

    slow_disk = SimpleNamespace(monotonic=count(step=seconds_a_step).__next__)
    monkeypatch.setattr(as_of, "time", slow_disk)
    page = served.view("", until=time_at(201))
    assert doubt in page
    assert "readiness probe" in page
    assert "All is well" not in page


def test_the_pages_of_a_workloads_changes_list_each_once():
    served = InProcess()
    changes = [each for start in range(10, 1260, 10) for each in outage(start, start + 5)]
    served.add(*changes)
    address = {"namespace": changes[0].namespace, "workload": changes[0].workload}
    pages = [served.text(link("workload", **address))]
    while older := re.search(r'href="([^"]+)" rel="next">Older changes', pages[-1]):
        pages.append(served.text(html.unescape(older[1])))
    listed = [re.findall(r'<tr id="change/(\w+)"', page) for page in pages]
    assert list(map(len, listed)) == [100, 100, 50]
    assert len({each for page in listed for each in page}) == 250


def test_a_subject_shows_its_problems_while_those_of_a_storm_wait_to_be_ranked(monkeypatch):
    monkeypatch.setattr(problems, "TIME_PER_REQUEST", 0)
    served = InProcess()
    for number in range(60):
        place = {"workload": f"Deployment/app{number}", "node": f"node-{number}"}
        served.add(change("pod_unready", 100, f"app{number}-1", **UNREADY, **place))
    for number, subject in enumerate([{"workload": "app0"}, {"pod": "app1-1"}, {"node": "node-2"}]):
        reply = served.json("problems", **subject)
        assert [each["workload"] for each in reply["items"]] == [f"Deployment/app{number}"]
        assert problems.UNRANKED not in reply["basis"]["unsure"]
    assert problems.UNRANKED in served.json("problems")["basis"]["unsure"]


def test_a_leader_with_standbys_is_not_degraded_and_labels_choose_workloads():
    served = InProcess().wants(0, 2, annotations={"probewatch/min-ready": "1"}, labels={"team": "shop"})
    served.add(change("found_ready"), change("found_ready", pod="db-0", workload="StatefulSet/db"))
    assert seen(served, labels="team=shop") == (0, 0, 0, 0)
    assert "Check the names" in served.json("availability", labels="team=other")["basis"]["unsure"][0]


def test_a_gap_is_unknown_unless_a_pod_elsewhere_is_seen_ready_and_splits_no_outage():
    served = InProcess().add(change("found_ready"), *outage(100, 400))
    assert seen(served) == (300, 0, 0, 1)
    served.add(change("gap", 200, pod=None, duration_seconds=50), change("gap", 600, pod=None, duration_seconds=70))
    assert seen(served) == (250, 0, 120, 1)
    served.add(change("found_ready", 500, "web-2", node="node-b"))
    assert seen(served) == (250, 0, 50, 1)


def test_time_is_unknown_while_a_node_or_the_states_are_not_seen():
    served = InProcess(second=100).add(change("found_ready"))

    def node(second, unseen_since):
        record = NodeRecord(cluster="default", node="node-a", source="agent", unseen_since=unseen_since)
        served.writer.update(Update(StateKey("default", "node", "node-a"), record, TEN_O_CLOCK + second))
        served.at(second)

    node(200, TEN_O_CLOCK + 150)
    assert seen(served, 0, 200) == (0, 0, 50, 0)
    node(300, None)
    served.at(1000)
    assert seen(served) == (0, 0, 150, 0)
    present = served.writer.presents["default"]
    present.assessment.faults = ["The compactor is down."]
    present.seen_until = TEN_O_CLOCK + 900
    assert seen(served) == (0, 0, 250, 0)


def test_the_states_put_right_what_a_lost_change_left():
    served = InProcess(second=200).add(change("found_ready"), change("pod_unready", 100, **UNREADY))
    served.add(change("found_ready", pod="db-0", workload="StatefulSet/db"))
    served.writer.update(served.retelling.apply(change("pod_ready", 150)))
    served.writer.update(served.retelling.apply(change("gone", 150, "db-0", workload="StatefulSet/db")))
    for second in (300, 400, 1000):
        served.at(second)
    assert seen(served, workload="web") == (50, 0, 0, 1)
    assert served.items("availability", workload="db", since=time_at(500)) == []


def test_what_was_wanted_while_serve_was_down_is_not_assumed():
    served = InProcess().wants(0, 1).add(change("found_ready"), change("terminating", 200))
    reports.mark_controllers_unread(served.database, TEN_O_CLOCK + 100)
    assert seen(served.wants(700, 0)) == (0, 0, 500, 0)


@pytest.mark.parametrize("seed", range(3))
def test_the_order_of_pods_and_crashes_change_nothing(seed, tmp_path, monkeypatch):
    monkeypatch.setattr(phases, "STAYS_AT_ONCE", 7)
    chance = random.Random(seed)
    times = {f"web-{n}": sorted(chance.sample(range(10, 1000, 3), 20)) for n in range(3)}
    waiting = [
        [change("found_ready", 0, pod), *(each for a in range(0, 20, 2) for each in outage(*own[a : a + 2], pod))]
        for pod, own in times.items()
    ]
    ready = [sum(sum(at <= second for at in own) % 2 == 0 for own in times.values()) for second in range(1000)]
    served = InProcess(tmp_path / "history")
    while waiting := [each for each in waiting if each]:
        served.add(chance.choice(waiting).pop(0)).writer.commit()
        if chance.random() < 0.3:
            served.at(HOUR)
        if chance.random() < 0.1:
            served.crash()
            served = InProcess(tmp_path / "history").read_states_of(served)
    outages = sum(before > 0 == after for before, after in pairwise(ready))
    assert seen(served) == (ready.count(0), ready.count(1) + ready.count(2), 0, outages)


def test_daily_totals_outlive_the_records_by_400_days():
    served = InProcess(days=2).add(change("found_ready"))
    for day in range(10):
        served.add(*outage(day * DAY + 100, day * DAY + 110 + day), *outage(day * DAY + 500, day * DAY + 520))
        served.at((day + 1) * DAY)
    midnight = -10 * HOUR
    assert served.items("changes", since=time_at(0), until=time_at(5 * DAY)) == []
    assert served.database.value("SELECT count(*) FROM phases WHERE time < ?", 1000 * (TEN_O_CLOCK + 7 * DAY)) <= 8
    assert seen(served, midnight, 10 * DAY) == (345, 0, 10 * HOUR, 20)
    reply = served.json("availability", since=time_at(3 * DAY + 105), until=time_at(3 * DAY + 106))
    (day,) = reply["items"]
    assert (day["since"], day["seconds_down"], day["outages"]) == (time_at(3 * DAY + midnight), 33, 2)
    assert "only daily totals" in reply["basis"]["limits"][0]
    assert "only daily totals" in served.view("workload", namespace="shop", workload="web", since="10d")
    served.add(change("failing", 405 * DAY)).at(408 * DAY)
    assert seen(served, midnight + 6 * DAY, midnight + 7 * DAY) == (36, 0, 0, 2)
    assert seen(served, midnight + DAY, midnight + 2 * DAY) == (0, 0, DAY, 0)


def test_a_rollout_is_kept_with_what_it_changed_and_compared_with_the_revision_before():
    told = RevisionChange(
        at=TEN_O_CLOCK + 500, revision="b", changes=("the image is <web:2>",), rollback_command="undo it"
    )
    served = InProcess(second=1000).wants(0, 1).add(change("found_ready", workload_revision="a"))
    served.wants(501, 1, last_change=told).add(change("terminating", 505, workload_revision="a"))
    served.add(change("pod_ready", 505, "web-2", workload_revision="b"))
    served.add(change("pod_unready", 900, "web-2", workload_revision="b", **UNREADY))
    (found,) = served.items("availability", since=time_at(0))
    compared = [(each["revision"], each["availability"], each["changes"]) for each in found["revisions"]]
    assert compared == [("a", 1, []), ("b", 0.8, ["the image is <web:2>"])]
    page = served.view("workload", namespace="shop", workload="deploy/web")
    assert all(each in page for each in ("the image is &lt;web:2&gt;", "worse: down 20.0% of the time", "undo it"))


def test_a_cursor_pins_its_span():
    served = InProcess(second=2 * HOUR).add(*(change("failing", second) for second in range(10, 40)))
    first = served.json("changes", since="2h", limit=20)
    served.at(3 * HOUR)
    second = served.json("changes", since="2h", limit=20, cursor=first["next"])
    assert len(first["items"] + second["items"]) == 30


def test_a_mistyped_name_or_kind_is_no_all_clear():
    served = InProcess().add(change("found_ready"))
    assert served.get("api/v1/changes?kind=restarts")[0] == 400
    for route in ("changes", "summaries", "incidents", "availability"):
        assert served.json(route, namespace="shop")["basis"]["unsure"] == []
        assert "Check the name" in served.json(route, namespace="shpo")["basis"]["unsure"][0]


def test_an_incident_of_several_workloads_stands_for_their_problems():
    names = ["Deployment/a", "Deployment/b", "Deployment/c"]
    served = InProcess().add(*(change("pod_unready", 5, name[-1], workload=name, **UNREADY) for name in names))
    shared = incident("both", workload=names[0])
    shared.scope = "shared"
    shared.workloads.append(shared.workloads[0].model_copy(update={"workload": names[1]}))
    page = served.add(shared, incident("own", workload=names[2])).view("")
    assert (page.count('class="card incident'), page.count('class="card problem')) == (1, 3)
    assert page.index("2 problems</summary>") < page.index('id="problem/default/shop/Deployment/a')


def test_a_large_table_is_sorted_in_the_background_and_paged(monkeypatch):
    for name, value in (("FEW", 10), ("AT_ONCE", 20), ("TIME_TO_SORT", 0)):
        monkeypatch.setattr(workloads, name, value)

    def many():
        served = InProcess()
        for number in range(60):
            own = {"pod": f"p{number}", "workload": f"Deployment/w{number:02}"}
            served.add(change("found_ready", **own), *outage(10, 11 + number, **own))
        served.at(HOUR)
        return served

    with listening(many) as url:

        def first_row(query):
            return until(lambda: re.search(r'<tr id="workload/[^"]*/(\w+)"', get(f"{url}search?{query}")[1]))[1]

        assert "being sorted" in get(f"{url}search")[1]
        assert [first_row(each) for each in ("", "row=50", "sort=name")] == ["w59", "w09", "w00"]


def test_the_metric_counts_only_time_down_that_was_seen():
    tracker = Tracking({})
    metrics = WorkloadMetrics(tracker, 10, per_pod=False)
    changes = {0: change("found_ready"), 1: change("found_ready", pod="db", workload="StatefulSet/db")}
    changes |= dict(zip((10, 40), outage(10, 40), strict=True))
    for second in range(60):
        metrics.measure(TEN_O_CLOCK + second, is_sure=second not in range(20, 25))
        if second in changes:
            tracker.apply(changes[second], TEN_O_CLOCK + second)
    (family,) = (each for each in metrics.collect() if each.name == "probewatch_down_seconds")
    assert {each.labels["workload"]: each.value for each in family.samples} == {
        "Deployment/web": 25,
        "StatefulSet/db": 0,
    }


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("18:55", "2026-10-25T17:55Z"),
        ("23:30", "2026-10-24T21:30Z"),
        ("25 Oct 02:30:00 CEST", "2026-10-25T00:30Z"),
        ("25 Oct 2026 02:30:00 CET", "2026-10-25T01:30Z"),
        ("25 Dec 9:05", "2025-12-25T08:05Z"),
        ("2026-10-24", "2026-10-23T22:00Z"),
        ("2026-10-24T10:00:00Z", "2026-10-24T10:00Z"),
        ("2026-10-24 10:00 -05:00", "2026-10-24T15:00Z"),
        *((each, None) for each in ("2026-03-29 02:30", "25:00", "yesterday", "10:00 PST", "0001-01-01", "31 Feb")),
    ],
)
def test_a_time_is_read_in_the_readers_zone(typed, meant):
    clock = Clock(ZoneInfo("Europe/Berlin"))
    now = parse_time("2026-10-25T19:00Z")
    if meant:
        assert clock.read(typed, now) == parse_time(meant)
    else:
        with pytest.raises(ValueError, match=r"Write it like|There is no|between the years"):
            clock.read(typed, now)
