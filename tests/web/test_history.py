"""The history: what it keeps, finds and forgets, and what it knows after a crash."""

import json
import random
import sqlite3
from collections import Counter
from contextlib import closing

import pytest

from probewatch.contracts.records import KINDS
from probewatch.contracts.times import HOUR
from probewatch.core.assessment import Assessment
from probewatch.core.incidents.state import CorrelationState
from probewatch.core.selection import Selection
from probewatch.errors import ProbewatchError
from probewatch.history import database, names, totals
from probewatch.web.answers import findings, problems
from tests.model.simulation import TEN_O_CLOCK
from tests.support.history import InProcess, incident, summary, time_at
from tests.support.records import change
from tests.support.states import teller_of

DAY = 24 * HOUR
UNREADY = {"cause": "readiness_probe"}


def random_changes(chance, count, seconds=3 * HOUR):
    """Few names and times, so that filters match and many records have the same time."""
    for _ in range(count):
        pod = chance.randrange(24)
        place = {"cluster": "ab"[pod % 2], "namespace": "xyz"[pod % 3], "node": f"node-{pod % 5}", "pod": f"p{pod % 8}"}
        workload = ("Deployment/web", "StatefulSet/web", "Deployment/db", None)[pod // 6]
        kind = chance.choice([*KINDS[:8], "pod_ready", "pod_unready", "pod_unready", "found_ready", "gone", "blocked"])
        second = chance.randrange(30) * seconds / 30
        details = {"container": "app", "probe": "readiness", "failures": chance.randrange(1, 99)}
        cause = "crash_loop" if kind == "blocked" else "readiness_probe"
        yield change(kind, second, pod_uid=f"uid-{pod}", workload=workload, cause=cause, **place | details)


def test_a_repeat_is_dropped_and_a_higher_revision_replaces_a_lower():
    failed = change("failed")
    late = summary(failures=2, revision=0, addition=True)
    served = InProcess().add(failed, failed, summary(failures=5), summary(failures=9, revision=3), late, late)
    served.add(summary(failures=7, revision=2), incident("a"), incident("a", ended=60, revision=3))
    served.add(incident("a", revision=2))
    assert served.items("changes") == [json.loads(failed.encode())]
    assert sorted(each["failures"] for each in served.items("summaries")) == [2, 9]
    assert [(each["revision"], each["ended"]) for each in served.items("incidents")] == [(3, time_at(60))]
    assert [each.failures for each in totals.noisiest(served.database, "day", None, None, 9)] == [11]


@pytest.mark.parametrize("seed", range(3))
def test_every_filter_finds_what_the_commands_select_whatever_the_page_size(seed):
    chance = random.Random(seed)
    records = list({each.id: each for each in random_changes(chance, 400)}.values())
    served = InProcess(second=4 * HOUR).add(*records)
    sizes = Counter()
    choices = {"cluster": "ab", "namespace": "xy", "node": ["node-1"], "pod": ["p1", "p2"]}
    choices["workload"] = ["web", "deploy/web", "StatefulSet/web", "deployments.apps/db"]
    for _ in range(40):
        names = {name: chance.choice(values) for name, values in choices.items() if chance.random() < 0.3}
        since, until = sorted(chance.randrange(-5, 35) * 360 for _ in range(2))
        kinds = chance.sample(KINDS[:4], chance.choice([0, 0, 2]))
        selection = Selection(**names, kinds=tuple(kinds), since=TEN_O_CLOCK + since, until=TEN_O_CLOCK + until)
        wanted = [each.id for each in sorted(filter(selection.has, records), key=lambda each: each.time)][::-1]
        span = {"since": time_at(since), "until": time_at(until), "limit": chance.choice([7, 1000])}
        assert [each["id"] for each in served.items("changes", kind=kinds, **names | span)] == wanted
        sizes[len(wanted) > 7] += 1
    assert min(sizes[True], sizes[False]) > 5


@pytest.mark.parametrize("seed", range(4))
def test_the_problems_are_those_of_status_through_any_crashes(seed, tmp_path):
    chance = random.Random(seed)
    read = 0
    records = list({each.id: each for each in random_changes(chance, 300)}.values())
    served = InProcess(tmp_path / "history", 4 * HOUR)
    committed = 0
    published = 0
    seen = 0
    while read < len(records):
        served.add(*records[max(0, read - 5) : read + 20])
        read += 20
        published = max(published, read)  # The states do not go back when the history does.
        assessment = Assessment(CorrelationState("a"), "", None)
        assessment.now = TEN_O_CLOCK + 4 * HOUR
        tell = teller_of(assessment)
        for record in records[:published]:
            if record.cluster == "a":
                tell(record)
        wanted = [json.loads(each.encode()) for each in assessment.problems()]
        assert served.items("problems", cluster="a", limit=2) == wanted
        seen += len(wanted)
        if chance.random() < 0.6:
            served.writer.commit(with_present=chance.random() < 0.4)
            committed = read
        if chance.random() < 0.3:
            served.crash()
            served = InProcess(tmp_path / "history", 4 * HOUR).read_states_of(served)
            read = committed
    assert seen > 20


def test_a_start_becomes_a_problem_when_its_first_minute_ends():
    served = InProcess(second=10).add(change("never_ready", 5, running_seconds=5, probe="readiness"))
    assert served.items("problems") == []
    served.at(61)
    assert [each["reason"] for each in served.items("problems")] == ["readiness_probe"]


def test_the_pages_of_problems_miss_none_while_their_order_changes():
    pods = {number: {"pod": f"p{number}", "workload": f"Deployment/w{number}"} for number in range(6)}
    served = InProcess().add(*(change("pod_unready", number, **UNREADY, **pod) for number, pod in pods.items()))
    first = served.json("problems", limit=3)
    served.add(change("pod_ready", 9, **pods[0]), change("pod_ready", 9, **pods[4]))
    second = served.json("problems", limit=3, cursor=first["next"])
    assert [each["pods"] for each in first["items"] + second["items"]] == [["p0"], ["p1"], ["p2"], ["p3"], ["p5"]]
    forgotten = served.json("problems", limit=1)["next"]
    for _ in range(problems.MAX_LISTINGS):
        served.json("problems", limit=1)
    status, text, _ = served.get(f"api/v1/problems?cursor={forgotten}")
    assert (status, json.loads(text)["parameter"]) == (400, "cursor")


def test_problems_and_incidents_are_found_by_node_pod_and_time():
    other = {"pod": "db-0", "workload": "StatefulSet/db", "node": "node-b"}
    served = InProcess().add(change("pod_unready", 10, **UNREADY), change("pod_unready", 99, **UNREADY, **other))
    served.add(incident("old", 0, 20), incident("late", 300, 400), incident("open", 5))
    served.add(incident("db", 200, workload="StatefulSet/db", nodes=["node-b"], pods=["shop/db-0"]))

    def found(**filters):
        pods = [each["pods"][0] for each in served.items("problems", **filters)]
        return pods, [each["incident_id"] for each in served.items("incidents", limit=1, **filters)]

    assert found() == (["web-1", "db-0"], ["db", "open", "late", "old"])
    assert found(node="node-b") == found(pod="db-0") == found(workload="sts/db") == (["db-0"], ["db"])
    assert found(until=time_at(50)) == (["web-1"], ["open", "old"])
    assert found(since=time_at(21), workload="web") == (["web-1"], ["open", "late"])
    assert found(namespace="sho") == found(node="ode-b") == found(cluster="other") == ([], [])
    assert "cluster other" in served.json("incidents", cluster="other")["basis"]["unsure"][0]


def test_a_gap_that_began_before_the_span_is_part_of_it():
    served = InProcess().add(change("gap", 0, pod=None, duration_seconds=600), change("failing", 700))
    assert [each["kind"] for each in served.items("changes", since=time_at(500), of_nodes=True)] == ["gap"]
    assert served.items("changes", since=time_at(601), of_nodes=True) == []
    assert "its node was not fully seen" in served.view("pod", namespace="shop", pod="web-1", since=time_at(500))


def test_records_leave_by_age_and_the_present_outlives_them(tmp_path):
    served = InProcess(tmp_path / "history", days=2)
    served.add(change("pod_unready", **UNREADY), change("gone", pod="web-2"), summary(), change("failing", 2 * DAY))
    served.add(incident("ended", 0, 60), incident("open"))
    served.at(3 * DAY)
    served.writer.commit()
    served.crash()
    served = InProcess(tmp_path / "history", 3 * DAY, days=2).read_states_of(served)
    reply = served.json("changes", since="30d")
    assert [each["kind"] for each in reply["items"]] == ["failing"]
    assert reply["basis"]["limits"] == ["What is older than 2026-03-04 10:00 UTC has left the history."]
    assert served.json("changes", since="2d")["basis"]["limits"] == served.items("summaries", since="30d") == []
    assert [each["incident_id"] for each in served.items("incidents", since="30d")] == ["open"]
    assert [each["since"] for each in served.items("problems")] == [time_at(0)]
    assert "web-2" not in served.view("search", q="web")


def test_the_oldest_records_leave_at_the_size_bound(tmp_path):
    served = InProcess(tmp_path / "history", most_bytes=2**21)
    for second in range(0, 8000, 500):
        served.add(*(change("failing", (second + each) / 10, message="x" * 500) for each in range(500)))
        served.at(HOUR)
        served.writer.commit()
    kept = [each["time"] for each in served.items("changes", limit=1000)]
    assert 500 < len(kept) < 4000
    assert kept == [time_at(second / 10) for second in range(7999, 7999 - len(kept), -1)]
    served.crash()
    assert (tmp_path / "history").stat().st_size < 1.5 * 2**21


@pytest.mark.parametrize("seed", range(3))
def test_the_noisiest_probes_add_up_the_hours_that_are_in_their_span(seed):
    chance = random.Random(seed)
    served = InProcess(days=5)
    hours = {}
    for now in range(1, 24 * 9, 5):
        served.at(now * HOUR)
        for _ in range(8):
            hour = now - chance.choice([1, 1, 2, 30])
            pod = chance.randrange(4)
            revision = chance.randrange(1, 4)
            record = summary(hour, f"p{pod}", workload=f"Job/w{pod % 2}", revision=revision, failures=now + revision)
            served.add(record)
            if (hour, pod) not in hours or revision > hours[hour, pod].revision:
                hours[hour, pod] = record
        for span, length in (("day", 24), ("week", 5 * 24)):  # The retention is shorter than a week.
            wanted = Counter()
            for (hour, _), each in hours.items():
                wanted[each.workload] += each.failures * (hour >= now - length)
            found = totals.noisiest(served.database, span, None, None, 9)
            assert {each.workload: each.failures for each in found} == +wanted


def test_a_rollout_is_the_first_pod_of_another_revision():
    def pod(kind, second, name, revision, **fields):
        return change(kind, second, name, workload_revision=revision, **fields)

    served = InProcess().add(
        pod("found_ready", 0, "a-1", "a", duration_seconds=9000),
        pod("found_ready", 0, "old-1", "old", duration_seconds=99000),
        pod("pod_ready", 100, "b-1", "b"),
        pod("pod_unready", 105, "a-1", "a"),
        pod("pod_ready", 110, "b-2", "b"),
        *(pod("gone", 120, name, name[0]) for name in ("a-1", "b-1", "b-2")),
        pod("pod_ready", 200, "a-2", "a"),
    )
    found = names.rollouts_of(served.database, Selection("default", "shop", workload="Deployment/web"), 9)
    assert found == [(TEN_O_CLOCK + 100, "b"), (TEN_O_CLOCK + 200, "a")]
    page = served.view("workload", namespace="shop", workload="deploy/web")
    assert (page.count("The rollout of revision"), page.count(">deleted</span>")) == (2, 3)


def test_findings_follow_new_evidence_and_come_whole_however_little_time_a_page_has(monkeypatch):
    def no_route(number):
        message = "dial tcp 10.0.0.7:80: connect: no route to host"
        failure = {"container": "app", "probe": "readiness", "message": message, "failures": 3}
        return change("failed", number, f"p{number}", workload=f"Deployment/w{number}", **failure)

    served = InProcess().add(change("failing", pod="p0", workload="Deployment/w0", container="app", probe="readiness"))
    assert served.items("findings") == []
    served.add(*map(no_route, range(4)))
    monkeypatch.setattr(findings, "TIME_PER_REQUEST", 0)
    assert len(served.json("findings")["items"]) == 1
    assert "3 workloads with trouble could not be reviewed yet" in served.view("findings")
    assert [each["workload"][-2:] for each in served.items("findings")] == ["w0", "w1", "w2", "w3"]
    assert [each["workload"][-2:] for each in served.items("findings", since=time_at(2))] == ["w2", "w3"]
    assert [each["workload"][-2:] for each in served.items("findings", pod="p1")] == ["w1"]


def test_a_search_that_takes_too_long_is_refused_and_loses_no_uncommitted_row(monkeypatch):
    served = InProcess().add(*(change("failing", second / 10) for second in range(3000)))
    with monkeypatch.context() as patch:
        patch.setattr(database, "LONGEST_QUESTION", 0)
        status, text, _ = served.get("api/v1/changes?kind=gone")
    assert (status, "Narrow it" in text) == (422, True)
    assert len(served.items("changes", limit=1000)) == 3000


def test_a_file_that_cannot_be_the_history_is_refused_and_left_as_it_is(tmp_path):
    def refusal(path, **options):
        before = path.read_bytes()
        with pytest.raises(ProbewatchError) as caught:
            InProcess(path, **options)
        assert path.read_bytes() == before
        return str(caught.value)

    (tmp_path / "notes").write_text("These are somebody's notes.\n" * 100)
    assert "not a database" in refusal(tmp_path / "notes")
    with closing(sqlite3.connect(tmp_path / "other")) as other:
        other.execute("CREATE TABLE things (name)")
    assert "another program's" in refusal(tmp_path / "other")
    first = InProcess(tmp_path / "history")
    assert "Another `probewatch serve`" in refusal(tmp_path / "history")
    first.crash()
    assert "of a test, and not of cluster b" in refusal(tmp_path / "history", fed_by="cluster b")
    with closing(sqlite3.connect(tmp_path / "history")) as later:
        later.execute(f"PRAGMA user_version = {database.FORMAT + 1}")
    assert f"has format {database.FORMAT + 1}" in refusal(tmp_path / "history")
