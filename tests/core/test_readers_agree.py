"""After any loss, repeat, delay or restart, every reader comes to agree with the model, and with each other.

A modelled node goes through its own faults. Its reports go through the real ledger, the compactor's side of `states`,
a topic in memory, and the real reader, and each of those is then broken at random.
"""

import random
from types import SimpleNamespace

import pytest
from msgspec import msgpack

from probewatch.adapters.kafka.states import StateReader
from probewatch.alerter.outages import NOT_WELL
from probewatch.alerter.rules import DEFAULTS, load_rules
from probewatch.alerter.tracker import AlertTracker
from probewatch.compactor import states_topic
from probewatch.contracts.batches import Batch
from probewatch.core.assessment import Assessment
from probewatch.core.incidents.state import CorrelationState
from probewatch.core.ledger.fold import Fold
from probewatch.core.ledger.policy import Policy
from probewatch.settings import Settings
from tests.core.test_properties import PLAIN_FAULTS, let_every_probe_settle, run_faults
from tests.model.faults import begin
from tests.support.memory_topic import MemoryTopic

SETTINGS = Settings(cluster="test", kafka="127.0.0.1:1")
RULES = load_rules({name: {"for": "5s", "hold": 0, "unless_explained": False, "by_impact": False} for name in DEFAULTS})
FAULTS = ("crash", "frozen worker", "repeat", "compact", "cut start", "cut end", "new topic", "restart", "forget")


class Recorded(Fold):
    def apply(self, record, broker_time, policy):
        self.inputs.append((record, broker_time))
        return super().apply(record, broker_time, policy)


def reports_of_a_node(seed, verbosity):
    """Some of them are lost on the way. The agent's next restating of its pods must put that right."""
    chance, simulation = begin(seed, verbosity)
    fold = simulation.fold = Recorded()
    fold.inputs = []
    run_faults(simulation, chance, [*PLAIN_FAULTS, "roll out"])
    let_every_probe_settle(simulation, chance)
    kept = [each for each in fold.inputs if not isinstance(each[0], Batch) or chance.random() > 0.1]
    fold.inputs = []
    simulation.machine.restate()
    simulation.after_step = lambda: simulation.spool.append(simulation.machine.take_batch(even_empty=True))
    simulation.run(30)
    return simulation, kept + fold.inputs


def picture(health):
    pods = {uid: pod for workload in health.workloads.values() for uid, pod in workload.pods.items()}
    return msgpack.encode((pods, health.nodes), order="sorted")


def assessment_of(updates=()):
    assessment = Assessment(CorrelationState("test"), "", None)
    for update in updates:
        assessment.health.update(update)
    return assessment


class Compactor:
    def __init__(self, topic, inputs):
        self.topic = topic
        self.inputs = inputs
        self.rounds = []
        self.saved = (0, msgpack.encode(Fold()))
        self.crash()

    def crash(self):
        self.position = self.saved[0]
        self.fold = msgpack.decode(self.saved[1], type=Fold)
        self.table = states_topic.StatesTopic(SETTINGS, 1)
        self.table._producer = SimpleNamespace(send=self._send)

    async def _send(self, messages):
        self.rounds.append(messages)
        self.topic.write(messages)

    async def fold_some(self, count):
        for record, at in self.inputs[self.position : self.position + count]:
            self.fold.apply(record, at, Policy())
            self.position += 1
        await self.table.write({0: (SimpleNamespace(state=self.fold), self.inputs[self.position - 1][1])})

    def true_picture(self):
        fold = msgpack.decode(msgpack.encode(self.fold), type=Fold)
        fold.touch_all()
        return picture(assessment_of(fold.take_updates(0)).health)


class Reading:
    """`status` and an alerter on one reader."""

    def __init__(self, saved=None):
        self.assessment = assessment_of()
        self.tracker = AlertTracker(RULES)
        if saved:
            self.tracker.restore(saved)
        self.reader = StateReader(SETTINGS, self._apply, "test".__eq__)

    async def _apply(self, updates):
        for update in updates:
            self.assessment.health.update(update)
            self.tracker.update(update, update.at)

    async def catch_up(self, now):
        await self.reader._follower.read_to_the_end()
        freshness = self.reader.freshness("test", now)
        self.assessment.note_freshness(freshness, now)
        if self.reader.is_loaded.is_set():
            self.tracker.evaluate(now, freshness.seen_until, freshness.folded_until)

    def answers(self):
        """Only a reader that saw an outage begin can hold its first alert while the problems change."""
        alerts = self.tracker.alerts
        is_held = {key: alert.annotations.get("state") == NOT_WELL or alert.well_since for key, alert in alerts.items()}
        return self.assessment.problems(), sorted(key for key in alerts if alerts[key].firing and not is_held[key])


def inflict(fault, chance, compactor, readers):
    topic = compactor.topic
    somewhere = chance.randint(topic.start, topic.end)
    index = chance.randrange(len(readers))
    match fault:
        case "crash":
            compactor.crash()
        case "frozen worker":
            topic.write(chance.choice(compactor.rounds))
        case "repeat":
            topic.write(compactor.rounds[-1])
        case "compact":
            topic.compact()
        case "cut start":
            topic.cut_start(somewhere)
        case "cut end":
            topic.cut_end(somewhere)
        case "new topic":
            topic.create_anew()
        case "restart":
            readers[index] = Reading(readers[index].tracker.dump())
        case "forget":
            readers[index] = Reading()


@pytest.mark.parametrize("seed", range(24))
async def test_readers_show_only_what_was_true_and_end_with_the_truth(seed, monkeypatch):
    topic = MemoryTopic()
    monkeypatch.setattr("probewatch.adapters.kafka.follower.Reader", topic.reader)
    monkeypatch.setattr(states_topic, "Reader", topic.reader)
    monkeypatch.setattr(states_topic, "CHECK_EVERY", 0)
    simulation, inputs = reports_of_a_node(seed, verbosity=2 * (seed % 2))
    chance = random.Random(seed)
    compactor = Compactor(topic, inputs)
    readers = [Reading() for _ in range(3)]
    true_pictures = {}
    # The compactor's own time goes back when it crashes, and the readers' clock does not.
    clock = SimpleNamespace(time=lambda: max(now, *true_pictures))
    monkeypatch.setattr("probewatch.adapters.kafka.states.time", clock)
    while compactor.position < len(inputs) - 30:
        await compactor.fold_some(chance.randint(1, 6))
        now = inputs[compactor.position - 1][1]
        true_pictures.setdefault(now, set()).add(compactor.true_picture())
        if chance.random() < 0.3:
            compactor.saved = (compactor.position, msgpack.encode(compactor.fold))
        if chance.random() < 0.5:
            inflict(chance.choice(FAULTS), chance, compactor, readers)
        for reading in (each for each in readers if chance.random() < 0.5):
            before = reading.reader.folded_until
            await reading.catch_up(now)
            assert reading.reader.folded_until >= before
            if reading.reader.is_loaded.is_set():
                assert picture(reading.assessment.health) in true_pictures[reading.reader.folded_until]

    # A reader that has missed a cut finds that the records do not add up, and some seconds later reads them again.
    while compactor.position < len(inputs):
        await compactor.fold_some(2)
        now = inputs[compactor.position - 1][1]
        for reading in readers:
            await reading.catch_up(now)
    readers.append(Reading())
    for reading in reversed(readers):
        await reading.catch_up(simulation.now)
        assert reading.assessment.reasons_to_be_unsure() == []
        assert picture(reading.assessment.health) == compactor.true_picture()
        assert reading.answers() == readers[-1].answers()

    pods = [pod for pod in simulation.kubelet.pods.values() if pod.terminating_since is None]
    health = readers[0].assessment.health
    assert {pod.name: pod.ready for _, pod in health.pods_on("node-a")} == {pod.name: pod.ready for pod in pods}
    unready = {name for each in readers[0].assessment.problems() if not each.pods_ready for name in each.pods}
    had_been_ready = {pod.name for pod in pods if not pod.ready and health.pod(pod.uid).has_been_ready}
    assert had_been_ready <= unready <= {pod.name for pod in pods if not pod.ready}
