"""A span begins with the state that held, however many changes have come since it began to hold."""

import html
import random

import pytest

from probewatch.contracts.times import HOUR
from probewatch.core.availability.units import milliseconds
from probewatch.core.problems.conditions import sort_of
from probewatch.core.selection import Selection
from probewatch.history.records import Place
from probewatch.history.timelines import beginnings
from probewatch.web.answers.as_of import CHANGES_LOOKED_BACK
from probewatch.web.pages import subjects
from tests.model.simulation import TEN_O_CLOCK
from tests.support.history import InProcess, time_at
from tests.support.records import change

DAY = 24 * HOUR
WEB = {"namespace": "shop", "workload": "Deployment/web"}
SUBJECTS = {
    Selection("default", **WEB): lambda each: each.pod.startswith("web-"),
    Selection("default", "shop", workload="Pod/alone"): lambda each: each.pod == "alone",
    Selection("default", "shop", pod="web-1"): lambda each: each.pod == "web-1",
    Selection("default", node="node-b"): lambda each: each.node == "node-b",
}


def random_changes(chance):
    for second in chance.sample(range(3 * DAY), 300):
        pod = chance.choice(["web-1", "web-2", "web-3", "db-0", "alone"])
        workload = {"db-0": "StatefulSet/db", "alone": None}.get(pod, "Deployment/web")
        generation = chance.randrange(2)
        place = {"pod_uid": f"{pod}-{generation}", "node": ("node-a", "node-b")[generation], "workload": workload}
        kind = "gone" if chance.random() < 0.02 else chance.choice(["failing", "failed", "passed", "errored"])
        probe = chance.choice(["readiness", "liveness"])
        yield change(kind, second, pod, container=chance.choice("ab"), probe=probe, **place)


@pytest.mark.parametrize("seed", range(5))
def test_it_has_the_last_change_of_each_sort_in_whatever_order_they_came(seed):
    chance = random.Random(seed)
    changes = list(random_changes(chance))
    served = InProcess(second=3 * DAY)
    for first in range(0, len(changes), 30):
        served.add(*changes[first : first + 30]).at(3 * DAY)
    changes.sort(key=lambda each: each.time)
    compared = 0
    for moment in (TEN_O_CLOCK + second + 0.5 for second in chance.sample(range(3 * DAY), 10)):
        for subject, is_its_own in SUBJECTS.items():
            earlier = [each for each in changes if is_its_own(each) and each.time.timestamp() < moment]
            gone = {each.pod_uid for each in earlier if each.kind == "gone" and not subject.pod}
            last = {(each.pod_uid, sort_of(each)): each.id for each in earlier if each.pod_uid not in gone}
            found = beginnings.before(served.database, subject, Place(milliseconds(moment), 0), 10)
            assert [each.id for each in found.changes] == [each.id for each in earlier if each.id in last.values()]
            assert not found.has_more_pods
            compared += len(last)
    assert compared > 100


@pytest.fixture
def beside_a_noisy_pod():
    """web-1 has been unready since 10:01, and web-2 has had more changes since than a look back would read."""
    probe = {"container": "app", "probe": "readiness"}
    served = InProcess(second=10 * HOUR).add(change("found_ready"), change("found_ready", pod="web-2"))
    served.add(change("failed", 60, message="no database", **probe), change("pod_unready", 60, cause="readiness_probe"))
    for second in range(100, 100 + 10 * CHANGES_LOOKED_BACK, 10):
        served.add(change("failing", second, "web-2", **probe), change("recovered", second + 5, "web-2", **probe))
    served.at(10 * HOUR)
    return served


def test_a_noisy_pod_hides_neither_the_state_nor_the_reason_of_a_quiet_one(beside_a_noisy_pod):
    page = html.unescape(beside_a_noisy_pod.view("workload", since=time_at(8 * HOUR), until=time_at(9 * HOUR), **WEB))
    assert "web-1 was already unready, since 10:01, and stayed so throughout" in page
    assert "no database" in page
    assert "begin blank" not in page


def test_a_view_says_when_its_beginning_is_not_whole(beside_a_noisy_pod, monkeypatch):
    served = beside_a_noisy_pod
    monkeypatch.setattr(subjects, "MAX_PODS_AT_BEGINNING", 1)
    assert "begin blank" in served.view("workload", since=time_at(8 * HOUR), **WEB)
    assert "still being worked through" not in served.view("node", node="node-a")
    served.writer.is_catching_up = True
    served.add(change("pod_ready", HOUR))
    assert "still being worked through" in served.view("node", node="node-a")


def test_what_it_keeps_leaves_with_the_changes():
    served = InProcess(days=2).add(change("found_ready", pod="old"), change("gone", 10, "old"))
    for day in range(6):
        served.add(change("failing", day * DAY + 2 * HOUR), change("recovered", day * DAY + 4 * HOUR))
        served.at((day + 1) * DAY)
    assert served.database.sql.execute("SELECT pod FROM pods").fetchall() == [("web-1",)]
    # They are dropped by whole hours, so the last change that has left is still listed.
    assert served.database.value("SELECT count(*) FROM changes") == 4
    assert served.database.value("SELECT count(*) FROM changes_of_pods") == 5
