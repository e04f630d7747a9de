"""Drives the pure core from the kubelet model, with an injected clock and sources that can be cut."""

import json
from datetime import UTC, datetime

from msgspec import msgpack

from probewatch.contracts.batches import Tick, decode_input
from probewatch.core import observations as seen
from probewatch.core.ledger.fold import Fold
from probewatch.core.ledger.policy import Policy
from probewatch.core.node import answers
from probewatch.core.node.machine import NodeMachine
from probewatch.core.node.state import NodeState
from probewatch.sources.api_server.pods import parse_pod
from probewatch.sources.kubelet_log.lines import parse_line
from probewatch.sources.kubelet_metrics.counters import parse_scrape
from tests.model.kubelet import Kubelet
from tests.model.pods import Container, Pod
from tests.support.commands import pick

TEN_O_CLOCK = datetime(2026, 3, 4, 10, tzinfo=UTC).timestamp()


def seconds(record, field="time"):
    return datetime.fromisoformat(record[field]).timestamp()


def latest(summaries):
    ordered = sorted(summaries, key=lambda summary: summary["revision"])
    return list({(s["hour"], s["pod_uid"], s["container"], s["probe"]): s for s in ordered}.values())


class Simulation:
    """Between calls of `run`, set what the sources do.

    `api_up`, `counters_up`, `log_up`, `agent_up` and `kafka_up` cut one off. `log_is_stalled` holds the log's lines
    back, `loses_line` picks those that never arrive, and `status_lag` delays pod status.
    """

    def __init__(self, start=TEN_O_CLOCK, step=0.25, **kubelet):
        self.kubelet = Kubelet(start, **kubelet)
        self.step = step
        self.api_up = self.counters_up = self.log_up = self.agent_up = self.kafka_up = True
        self.send_twice = False
        self.edit_status = lambda pod: pod
        self.log_is_stalled = False
        self.loses_line = lambda line: False
        self.status_lag = 0
        self.after_step = lambda: None
        self.fold = Fold()
        self.records = []
        self.spool = []
        self._stored = {}
        self._unstored = {}
        self._answers = {}
        self._epochs = 0
        self._scraped_at = self._ticked_at = self._resend_at = self._complained_at = 0
        self.wipe_agent()

    @property
    def now(self):
        return self.kubelet.now

    def add(self, name, *probes):
        return self.kubelet.add(Pod(name, [Container("app", list(probes))]))

    def wipe_agent(self):
        self._epochs += 1
        self.machine = NodeMachine.begin("test", self.kubelet.node, f"epoch{self._epochs}", self.now)
        self.kubelet.log.clear()
        self._watching = self._agent_was_down = False
        if self.kubelet.verbosity and self.log_up:
            self.machine.observe(seen.LogVerbosity(self.now, seen.LogLevel(min(2, self.kubelet.verbosity))))

    def run(self, duration):
        end = self.now + duration
        while self.now < end:
            self.kubelet.advance(self.now + self.step)
            self._complain()
            changes = self._store_status()
            if self.agent_up:
                self._observe(changes)
            self._agent_was_down = not self.agent_up
            self._deliver()
            self.after_step()
        return self

    def finish(self):
        """Lets the hour close."""
        self.kubelet.is_up = False
        self.api_up = True
        self.kafka_up = True
        self.spool.append(self.machine.take_batch(closing=True))
        self.spool[-1].end = True
        self._deliver()
        return self

    def changes(self, *kinds, **fields):
        return sorted(pick(self.records, *kinds, schema="change.v1", **fields), key=lambda change: change["time"])

    def kinds(self, **fields):
        return [change["kind"] for change in self.changes(**fields)]

    def summaries(self, **fields):
        return pick(self.records, schema="summary.v1", **fields)

    def answer(self, pod):
        """Like the agent, it builds an answer again only when the machine has touched the pod or its evidence."""
        machine = self.machine
        known = self.machine.state.pods[pod.uid]
        found = answers.evidence(machine, known, answers.Patience())
        basis = (machine, found.source, found.doubt)
        if pod.uid in machine.touched or self._answers.get(pod.uid, (None,))[0] != basis:
            self._answers[pod.uid] = (basis, answers.entry(machine, known, found).answer)
            machine.touched.discard(pod.uid)
        return self._answers[pod.uid][1]

    def _complain(self):
        """A kubelet with no API server logs an error every few seconds."""
        if self.kubelet.detailed and not self.api_up and self.now - self._complained_at >= 2:
            self._complained_at = self.now
            self.kubelet.say(0, "Failed to ensure lease exists, will retry")

    def _store_status(self):
        """The API server. After an outage the kubelet takes a while to send what it could not."""
        statuses = self.kubelet.statuses
        while statuses and statuses[0][0] + self.status_lag <= self.now:
            at, kind, pod = statuses.pop(0)
            uid = pod["metadata"]["uid"]
            if self.api_up and self.now >= self._resend_at:
                self._unstored[uid, at, kind] = (max(at + self.status_lag, self.now - self.step), kind, pod)
            else:
                self._unstored[uid] = (None, kind, pod)
        if not self.api_up:
            self._resend_at = self.now + 8
        if self.now < self._resend_at:
            return []
        changes = [
            (at or self.now - self.step, kind, self.edit_status(pod)) for at, kind, pod in self._unstored.values()
        ]
        self._unstored.clear()
        for _, kind, pod in changes:
            self._stored[pod["metadata"]["uid"]] = pod
            if kind == "DELETED":
                del self._stored[pod["metadata"]["uid"]]
        return changes

    def _observe(self, changes):
        kubelet = self.kubelet
        now = self.now
        if self._agent_was_down:
            self.machine = NodeMachine(msgpack.decode(msgpack.encode(self.machine.state), type=NodeState))
            self.machine.observe(seen.Resumed(now))
            self._watching = False
        inputs = []
        if not self.log_is_stalled:
            inputs = [
                parse_line(line, now, UTC) for _, line in kubelet.log if self.log_up and not self.loses_line(line)
            ]
            kubelet.log.clear()
        if self._watching and self.api_up:
            inputs += [
                seen.PodSeen(min(now, at + 0.02), parse_pod(pod), kind == "DELETED") for at, kind, pod in changes
            ]
            inputs += [
                seen.PodSeen(now, parse_pod(pod))
                for _, kind, pod in changes[-1:]
                if self.send_twice and kind != "DELETED"
            ]
            inputs.append(seen.PodsAlive(now))
        elif self.api_up:
            inputs.append(seen.PodsListed(now, tuple(map(parse_pod, self._stored.values()))))
            self.machine.introduce(inputs[-1].pods)
        elif self._watching or self._agent_was_down:
            inputs.append(seen.PodsLost(now))
        self._watching = self.api_up
        if now - self._scraped_at >= 2:
            self._scraped_at = now
            status = 0 if not kubelet.is_up else 200 if self.counters_up else 401
            inputs.append(parse_scrape(now, status, kubelet.page() if status == 200 else "", now))
        for observation in [*sorted(inputs, key=lambda each: each.at), seen.LogRead(now)]:
            self.machine.observe(observation)
        self.spool += filter(None, [self.machine.take_batch()])

    def _deliver(self):
        inputs = [decode_input(batch.encode()) for batch in self.spool * (1 + self.send_twice) if self.kafka_up]
        self.spool = [] if self.kafka_up else self.spool
        if self.now - self._ticked_at >= 10:
            self._ticked_at = self.now
            inputs.append(Tick())
        for record in inputs:
            self.records += [json.loads(output.encode()) for output in self.fold.apply(record, self.now, Policy())]
