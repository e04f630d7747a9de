"""Holds the current readiness answer for each of the node's pods, and tells listeners which ones changed.

Redis, the `readiness` topic and the Pods API socket all read from here, so they agree with each other.
"""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from probewatch.contracts.readiness import Entry, Snapshot
from probewatch.core.node import answers
from probewatch.core.node.machine import NodeMachine
from probewatch.runtime import metrics

LOCAL_HEAD_START = 0.05  # Work for Kafka waits this long, so that local readers hear of a change first.
Listener = Callable[[set[str]], None]


class LocalReadiness:
    def __init__(self, machine: NodeMachine, patience: answers.Patience) -> None:
        self.machine = machine
        self._patience = patience
        self.entries: dict[str, Entry] = {}
        self._listeners: list[Listener] = []
        self.is_open = asyncio.Event()  # Until it is set, the previous agent's answers are left in place.
        self._version = 0

    @property
    def is_synced(self) -> bool:
        return self.is_open.is_set() and self.machine.sources.status.listed_at is not None

    @contextmanager
    def listening(self, listener: Listener) -> Iterator[None]:
        self._listeners.append(listener)
        try:
            yield
        finally:
            self._listeners.remove(listener)

    def open(self) -> None:
        """Begins to answer. It fills in the answers in the same step, or a writer would take every pod for gone."""
        self.is_open.set()
        self.refresh(everything=True)

    def refresh(self, *, everything: bool = False) -> None:
        """Rebuilds the answers that may have changed. `everything` also weighs the evidence for the rest."""
        machine = self.machine
        if not self.is_open.is_set() or not (everything or machine.touched):
            return
        touched = machine.touched
        machine.touched = set()
        uids = touched
        if everything:
            uids = touched | self.entries.keys() | machine.state.pods.keys()
        changed = {uid for uid in uids if self._update(uid, rebuild=uid in touched)}
        if everything:
            states = Counter(entry.answer.state for entry in self.entries.values())
            for state in ("ready", "not ready", "unknown"):
                metrics.PODS.labels(state).set(states[state])
        if changed:
            for listener in self._listeners:
                listener(changed)

    def _update(self, uid: str, *, rebuild: bool) -> bool:
        """Returns whether the pod's answer changed."""
        pod = self.machine.state.pods.get(uid)
        old = self.entries.get(uid)
        if pod is None or pod.gone_at is not None or pod.view is None:
            return self.entries.pop(uid, None) is not None
        found = answers.evidence(self.machine, pod, self._patience)
        if old and not rebuild and old.answer.source == found.source and found.doubt in (None, old.answer.reason):
            old.confirmed = found.confirmed
            return False
        new = self.entries[uid] = answers.entry(self.machine, pod, found)
        return old is None or (old.answer, old.owns_ips) != (new.answer, new.owns_ips)

    def snapshot(self, uids: set[str] | None = None) -> Snapshot:
        state = self.machine.state
        now = time.time()
        # The version follows the clock, so that it still rises after the agent has lost its state.
        self._version = max(self._version + 1, int(now * 1e6))
        if uids is None:
            entries = list(self.entries.values())
        else:
            entries = [self.entries[uid] for uid in uids & self.entries.keys()]
        return Snapshot(cluster=state.cluster, node=state.node, version=self._version, sent=now, entries=entries)
