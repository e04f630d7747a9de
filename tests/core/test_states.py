"""What the ledger says of each pod and node now, and how far it has seen."""

import pytest
from msgspec import msgpack

from probewatch.alerter.rules import load_rules
from probewatch.alerter.tracker import AlertTracker
from probewatch.contracts.batches import Tick, Transition
from probewatch.contracts.records import Change
from probewatch.core.assessment import Assessment
from probewatch.core.incidents.state import CorrelationState
from probewatch.core.ledger.fold import Fold
from probewatch.core.ledger.policy import Policy
from probewatch.core.problems.freshness import Freshness, blindness
from probewatch.embedded.pipeline import Pipeline
from probewatch.settings import Settings
from tests.model.pods import Probe, plan
from tests.model.simulation import TEN_O_CLOCK as T
from tests.model.simulation import Simulation
from tests.support.records import batch

READINESS = {"container": "app", "probe": "readiness"}
UNREADY = {"cause": "readiness_probe"}


class Timeline:
    """One node's agent, the collector, a compactor and an alerter. Senders report every 10 s unless they are quiet."""

    def __init__(self, clock_error=0, **rules):
        self.second = 0
        self.clock_error = clock_error
        self.quiet = {"collector"}
        self.obstacle = None
        self.assessment = Assessment(CorrelationState("default"), "", None)
        self.pipeline = Pipeline(Settings(), self.assessment)
        self.pipeline.policy = Policy()
        self.tracker = AlertTracker(load_rules(rules))
        self.pipeline.listeners.append(lambda _, updates, now: [self.tracker.update(each, now) for each in updates])
        self.notices = []
        self._sequence = 0

    def send(self, *transitions, written_at=None, source="agent", node="node-a", **fields):
        """Each transition is a kind and its fields."""
        self._sequence += 1
        at = T + (self.second if written_at is None else written_at) + self.clock_error * (source == "agent")
        made = [Transition(kind=kind, time=at, **{"pod_uid": "uid-web"} | more) for kind, more in transitions]
        self.pipeline.feed(batch(self._sequence, at, transitions=made, source=source, node=node, **fields), self.now)
        return self

    @property
    def now(self):
        return T + self.second

    def until(self, second):
        while self.second < second:
            self.second += 1
            if self.second % 10 == 0 and "agent" not in self.quiet:
                self.send()
            if self.second % 10 == 0 and "collector" not in self.quiet:
                self.send(source="collector", node="", seen_until=self.now, obstacle=self.obstacle)
            if self.second % 5 == 0 and "compactor" not in self.quiet:
                self.pipeline.feed(Tick(), self.now)
            freshness = self.pipeline.freshness()
            self.assessment.note_freshness(freshness, self.now)
            cause = blindness(self.assessment.health, freshness, self.now)
            changed = self.tracker.note_blindness("default", cause, self.now)
            changed += self.tracker.evaluate(self.now, freshness.seen_until, freshness.folded_until)
            self.notices += [(each.labels["alertname"], each.firing, self.second) for each in changed]
        return self

    def reasons(self):
        return [problem.reason for problem in self.assessment.problems()]

    def is_sure(self):
        return not self.assessment.reasons_to_be_unsure()


def a_ready_pod(**options):
    return Timeline(**options).send(("found", {"ready": True})).until(60)


@pytest.mark.parametrize("clock_error", [-86400, -3600, -200, 0, 200, 3600])
def test_a_wait_lasts_as_long_whatever_the_nodes_clock_says(clock_error):
    timeline = a_ready_pod(clock_error=clock_error).send(("pod_unready", UNREADY)).until(400)
    assert timeline.notices == [("PodUnready", True, 160)]
    assert (timeline.is_sure(), timeline.assessment.problems()[0].since.timestamp()) == (True, T + 60)


@pytest.mark.parametrize("clock_error", [-3600, 3600])
def test_a_pod_that_has_never_been_ready_is_a_problem_whatever_the_nodes_clock_says(clock_error):
    timeline = Timeline(clock_error).send(("never_ready", READINESS | {"running_seconds": 30}))
    assert (timeline.until(25).reasons(), timeline.until(35).reasons()) == ([], ["readiness_probe"])


@pytest.mark.parametrize("part", ["agent", "compactor", "collector"])
@pytest.mark.parametrize("second", range(60, 70))
def test_an_answer_is_unsure_within_30_seconds_of_a_silence_and_a_person_is_told(part, second):
    timeline = a_ready_pod()
    timeline.quiet = set() if part == "collector" else {"collector"}
    timeline.until(second + 20)
    assert timeline.is_sure()
    timeline.quiet.add(part)
    for later in range(second + 20 + 27, 400):
        assert not timeline.until(later).is_sure()
    timeline.quiet.remove(part)
    assert timeline.until(420).is_sure()
    (fired, resolved) = (each for each in timeline.notices if each[0] == "ProbewatchBlind")
    assert (fired[1], resolved[1]) == (True, False)
    assert second + 20 + 120 <= fired[2] <= second + 20 + 150


def test_the_blind_alert_names_the_cause_and_no_workload():
    timeline = a_ready_pod()
    timeline.quiet = set()
    timeline.obstacle = "it refused the login"
    (alert,) = timeline.until(200).tracker.alerts.values()
    assert alert.labels == {"alertname": "ProbewatchBlind", "cluster": "default", "severity": "critical"}
    assert "it refused the login" in alert.annotations["description"]
    assert alert.annotations["explain"] == "probewatch doctor"


def test_an_alerter_that_was_blind_before_it_could_load_its_state_still_says_when_that_ends():
    saved = a_ready_pod().tracker.dump()
    tracker = AlertTracker(load_rules({}))
    assert [len(tracker.note_blindness("default", "Kafka is away", T + second)) for second in (0, 120)] == [0, 1]
    tracker.restore(saved)
    assert [
        alert.firing for alert in (*tracker.note_blindness("default", None, T + 130), *tracker.evaluate(T + 130))
    ] == [False]


@pytest.mark.parametrize("has_recovered", [True, False])
def test_a_backlog_is_no_proof_that_a_pod_stayed_unready(has_recovered):
    timeline = a_ready_pod(PodUnready={"for": "30s"}).send(("pod_unready", UNREADY)).until(70)
    timeline.quiet.add("agent")
    timeline.until(150)
    for written_at in range(80, 160, 10):  # The spool drains, and the recovery is in its second batch.
        recovery = [("pod_ready", {})] if has_recovered and written_at == 90 else []
        timeline.send(*recovery, written_at=written_at - 1).until(timeline.second + (written_at == 80))
    timeline.quiet.remove("agent")
    assert timeline.until(200).notices == ([] if has_recovered else [("PodUnready", True, 152)])


def test_one_unseen_node_holds_up_no_other_nodes_alert():
    timeline = a_ready_pod().send(node="node-b").send(("pod_unready", UNREADY)).until(370)
    assert [each for each in timeline.notices if each[0] == "PodUnready"] == [("PodUnready", True, 160)]
    assert "node-b" in timeline.assessment.reasons_to_be_unsure()[0]


def test_a_node_whose_pods_nobody_reports_makes_answers_unsure_until_the_collector_lists_them():
    timeline = a_ready_pod()
    timeline.quiet = set()
    timeline.send(("node_ready", {"pod_uid": None}), source="collector", node="node-b")
    assert not timeline.until(90).is_sure()
    assert timeline.send(("listed", {"pod_uid": None}), source="collector", node="node-b").until(900).is_sure()


@pytest.mark.parametrize(
    ("meanwhile", "reasons"),
    [
        (("failed", READINESS), ["readiness_probe"]),
        (("found", {"ready": False, "cause": "readiness_gate", "routine": True}), ["readiness_gate"]),
        (("found", {"ready": False, "cause": "startup_probe", "routine": True}), []),
    ],
)
def test_a_node_is_blamed_only_while_it_is_the_obstacle(meanwhile, reasons):
    def node(kind):
        return timeline.send((kind, {"pod_uid": None}), source="collector")

    timeline = a_ready_pod()
    node("node_not_ready").send(("pod_unready", {"cause": "node_controller"})).until(100).send(meanwhile)
    assert timeline.reasons() == ["node"]
    assert node("node_ready").until(110).reasons() == reasons


def test_restating_a_pod_puts_a_lost_failure_and_a_lost_recovery_right():
    unready = {"ready": False, "routine": True, "duration_seconds": 40, "running_seconds": 900} | UNREADY
    timeline = Timeline().until(50).send(("found", unready)).until(55)
    assert [(each.reason, each.since.timestamp()) for each in timeline.assessment.problems()] == [
        ("readiness_probe", T + 10)
    ]
    assert timeline.send(("found", {"ready": True, "routine": True})).reasons() == []


def test_an_agents_backlog_does_not_undo_what_the_collector_has_seen_since():
    timeline = a_ready_pod()
    timeline.quiet = {"agent"}
    timeline.until(200).send(("listed", {"pod_uid": None}), ("found", {"ready": True}), source="collector", node="x")
    timeline.send(("pod_unready", UNREADY), source="collector").until(300)
    timeline.send(("pod_unready", UNREADY), written_at=70).send(("pod_ready", {}), written_at=80)
    timeline.pipeline.fold.touch_all()
    (pod,) = (record for key, record, _ in timeline.pipeline.fold.take_updates(0) if key[1:3] == ("pod", "node-a"))
    assert (pod.ready, pod.changed_at) == (False, T + 200)


def test_a_reader_does_not_believe_a_time_that_never_moves():
    assert [Freshness(T, T).doubt(T + age) is None for age in (24, 26)] == [True, False]


def states_of(fold):
    fold.touch_all()
    pods = (record for key, record, _ in fold.take_updates(0) if record and key.kind == "pod")
    return {
        pod.pod: (pod.ready, [(each.kind, each.reason, each.container) for each in pod.troubles if not each.ended_at])
        for pod in pods
    }


@pytest.mark.parametrize("seconds", [200, 5000])
def test_a_ledger_of_the_last_release_gets_the_states_that_it_would_have_had(seconds):
    simulation = Simulation(step=5).run(5)
    inputs = []
    fold = simulation.fold
    simulation.fold = type("Recording", (), {"apply": lambda _, *given: inputs.append(given) or fold.apply(*given)})()
    for name, results in (("well", ""), ("fails", "S" * 5 + "F" * 999), ("never", "F" * 999), ("ends", "")):
        pod = simulation.add(name, Probe("readiness", plan(results), period=10))
    simulation.run(seconds).kubelet.terminate(pod, 900)
    simulation.run(30)

    saved = msgpack.decode(msgpack.encode(fold))
    del saved["has_states"]
    for pod in (pod for ledger in saved["ledgers"].values() for pod in ledger["pods"].values()):
        del pod["status"], pod["has_departed"]
    old = msgpack.decode(msgpack.encode(saved), type=Fold)
    assert old.lacks_states
    for record, at, policy in inputs:
        if not isinstance(record, Tick) and at > simulation.now - 4200:
            old.recall(record, at, policy)
    old.complete_states(Policy())
    assert states_of(old) == states_of(fold)
    kinds = {name: [kind for kind, _, _ in troubles] for name, (_, troubles) in states_of(old).items()}
    assert kinds == {"well": [], "fails": ["unready"], "never": ["never_ready"]}
    assert not any(isinstance(each, Change) for each in old.apply(Tick(), simulation.now, Policy()))
