"""Decides which Kubernetes Events to write, and when to write them again.

The API server deletes an Event after its `--event-ttl`, an hour by default, so one that still matters is repeated.
Each pod has a rate limit, and changes past it are merged and not dropped. A pod is looked at only when a change
concerns it or its next Event is due. Every decision is given `now`.
"""

import math
import sys
from collections import Counter, OrderedDict
from collections.abc import Callable, Collection
from typing import NamedTuple

from msgspec import Struct, field, msgpack

from probewatch.contracts.faults import KILLS
from probewatch.contracts.records import Change
from probewatch.contracts.times import HOUR, LATEST_TIME
from probewatch.contracts.vocabulary import ChangeKind
from probewatch.core.budget import Budget
from probewatch.core.problems import conditions
from probewatch.core.schedule import Schedule
from probewatch.publisher.queue import PodQueue, Urgency

POD_BURST = 30
POD_RATE = 1 / 20
MAX_PODS = 200_000
KILL_RESERVE = 20_000  # Kills may take this many more.
MAX_EVENTS_PER_POD = 32
REPLAY_LIFE = 3600.0
WARM_UP_LIFE = 600.0  # Failures before a first pass are normal, so that pass expires before any reminder.
_ALWAYS: frozenset[ChangeKind] = frozenset({
    "failed", "never_ready", "restarted", "errored", "warning", "stalled", "flapping", "settled", "cause_changed",
    "blocked", "unblocked", "throttled",
})  # fmt: skip


class PendingEvent(Struct, gc=False, omit_defaults=True):
    """The latest change of one kind at one probe. Earlier ones that were never written are merged into it."""

    encoded: bytes
    at: float
    times: int = 1
    lasts_until: float | None = None  # It is None while the problem goes on.
    written_at: float | None = None
    is_kill: bool = False

    @property
    def change(self) -> Change:
        return Change.model_validate_json(self.encoded)


class PodEvents(Struct, gc=False):
    budget: Budget
    events: dict[str, PendingEvent] = field(default_factory=dict, name="notes")
    namespace: str | None = None  # 0.1.0 did not save it.


class Write(NamedTuple):
    """An Event that is being written. It must be given to `written` or to `failed`."""

    namespace: str
    pod_uid: str
    event: PendingEvent


def is_worth_an_event(change: Change) -> bool:
    if change.pod_uid is None:
        return False
    match change.kind:
        case "passed":
            return bool(change.failures) or not change.exact
        case "recovered":
            return change.cause != "failing"
        case "pod_unready":
            return change.cause in ("node_controller", "readiness_gate")
        case "found_unready":
            return conditions.begins(change) is not None
    return change.kind in _ALWAYS


class PendingEvents:
    def __init__(self, reminder_interval: float, remind_for: float) -> None:
        self._interval = reminder_interval
        self._remind_for = remind_for
        self._pods: dict[str, PodEvents] = {}
        self._queue = PodQueue()
        self._reviews = Schedule()
        self._recovered = OrderedDict[str, None]()  # These pods have only reminders of problems that have ended.
        self.dropped = Counter[str]()

    def dump(self) -> bytes:
        return msgpack.encode(self._pods)

    def restore(self, saved: bytes) -> None:
        self._pods = msgpack.decode(saved, type=dict[str, PodEvents])
        for uid, pod in self._pods.items():
            if pod.namespace is None and pod.events:
                pod.namespace = next(iter(pod.events.values())).change.namespace
            pod.namespace = sys.intern(pod.namespace or "")
            # All are due at once, and join the queue in the order of their latest changes, as they did at first.
            self._reviews.set(uid, max((event.at for event in pod.events.values()), default=0) - LATEST_TIME)

    def forget(self, pod_uid: str) -> None:
        if pod := self._pods.pop(pod_uid, None):
            self._queue.remove(pod.namespace or "", pod_uid)
            self._reviews.set(pod_uid, math.inf)
            self._recovered.pop(pod_uid, None)

    def apply(self, change: Change, now: float, stored_at: float | None = None) -> None:
        """`stored_at` is when the change was written to Kafka. A node's own clock may be wrong."""
        uid = change.pod_uid or ""
        stored_at = now if stored_at is None else stored_at
        if change.kind == "gone":
            self.forget(uid)
            return
        pod = self._pods.get(uid)
        if pod is not None:
            self._end_problems(pod, change, stored_at)
        if is_worth_an_event(change):
            pod = pod or self._add_pod(uid, change, now)
            if pod:
                self._add(pod, change, now, stored_at)
        if pod:
            self._review(uid, pod, now)

    def end_what_is_over(self, troubles_of: Callable[[str], Collection[str]], as_of: float) -> None:
        """For when changes have been lost. `troubles_of` gives the kinds that are open in a pod's state."""
        for uid, pod in list(self._pods.items()):
            troubles = troubles_of(uid)
            for event in pod.events.values():
                if event.lasts_until is None and event.at < as_of and not _is_among(event.change, troubles):
                    event.lasts_until = as_of
            self._review(uid, pod, as_of)

    def _add_pod(self, uid: str, change: Change, now: float) -> PodEvents | None:
        if change.kind == "passed" and not change.failures:
            return None  # It is a routine pass.
        if len(self._pods) >= MAX_PODS and self._recovered:
            self.forget(next(iter(self._recovered)))
            self.dropped["reminder"] += 1
        if len(self._pods) >= MAX_PODS + (KILL_RESERVE if _is_kill(change) else 0):
            self.dropped["event"] += 1
            return None
        self._pods[uid] = PodEvents(Budget(POD_BURST, now), namespace=sys.intern(change.namespace or ""))
        return self._pods[uid]

    def _end_problems(self, pod: PodEvents, change: Change, stored_at: float) -> None:
        if not conditions.ends(change):
            return
        at = change.time.timestamp()
        for event in pod.events.values():
            if event.lasts_until is None and at >= min(event.at, stored_at) - 1 and _ends(change, event.change):
                event.lasts_until = _happened_at(change, stored_at) + self._remind_for

    def _add(self, pod: PodEvents, change: Change, now: float, stored_at: float) -> None:
        at = change.time.timestamp()
        key = sys.intern(f"{change.container} {change.probe} {change.kind} {change.cause}")
        earlier = pod.events.get(key)
        if earlier and at <= earlier.at:
            return
        encoded = change.encode_briefly(without={"probes"})  # They are its largest field, and no Event shows them.
        event = PendingEvent(encoded, at, earlier.times + 1 if earlier else 1, is_kill=_is_kill(change))
        event.lasts_until = self._lasts_until(pod, change, now, stored_at)
        # The key moves to the end, so that the first one is always the oldest.
        pod.events.pop(key, None)
        pod.events[key] = event
        if len(pod.events) > MAX_EVENTS_PER_POD:
            del pod.events[next(iter(pod.events))]
            self.dropped["event"] += 1

    def _lasts_until(self, pod: PodEvents, change: Change, now: float, stored_at: float) -> float | None:
        if _goes_on(change):
            # A recording never reports the end of what was open when it stopped.
            return now + REPLAY_LIFE if change.replayed else None
        has_only_passed = change.kind == "passed" and all(" passed " in key for key in pod.events)
        return _happened_at(change, stored_at) + (WARM_UP_LIFE if has_only_passed else self._remind_for)

    def _review(self, uid: str, pod: PodEvents, now: float) -> None:
        """Puts the pod into the queue if it has an Event to write, and otherwise notes when it will have."""
        for key, event in list(pod.events.items()):
            if event.lasts_until is not None and event.lasts_until <= now:
                del pod.events[key]
        if not pod.events:
            self.forget(uid)
            return
        events = pod.events.values()
        if all(event.written_at is not None and event.lasts_until is not None for event in events):
            self._recovered[uid] = None
        else:
            self._recovered.pop(uid, None)
        due_at = max(min(map(self._due_at, events)), pod.budget.available_at(POD_RATE))
        if due_at > now:
            self._queue.remove(pod.namespace or "", uid)
            self._reviews.set(uid, due_at)
            return
        self._reviews.set(uid, math.inf)
        news = [event for event in events if event.written_at is None]
        urgency = Urgency.REMINDER
        if news:
            urgency = Urgency.KILL if any(event.is_kill for event in news) else Urgency.NEWS
        self._queue.put(pod.namespace or "", uid, urgency)

    def _due_at(self, event: PendingEvent) -> float:
        return 0 if event.written_at is None else event.written_at + self._interval

    def take(self, now: float) -> Write | None:
        """The most urgent Event that may be written now. It counts against its pod's rate limit."""
        while (due := self._reviews.take_due(now)) is not None:
            self._review(due, self._pods[due], now)
        while turn := self._queue.take(now):
            namespace, uid = turn
            pod = self._pods[uid]
            event = min(pod.events.values(), key=self._due_at)
            has_expired = event.lasts_until is not None and event.lasts_until <= now
            if not has_expired and self._due_at(event) <= now and pod.budget.spend(now, POD_RATE, POD_BURST):
                return Write(namespace, uid, event)
            if has_expired and event.written_at is None:
                self.dropped["event"] += 1
            self._queue.release(namespace)
            self._review(uid, pod, now)
        return None

    def written(self, write: Write, now: float) -> None:
        write.event.written_at = now
        self._finish(write, now, None)

    def failed(self, write: Write, now: float, retry_after: float) -> None:
        """The Event's namespace waits that long. Other namespaces go on."""
        if pod := self._pods.get(write.pod_uid):
            pod.budget.tokens += 1
        self._finish(write, now, now + retry_after)

    def _finish(self, write: Write, now: float, paused_until: float | None) -> None:
        self._queue.release(write.namespace, paused_until=paused_until)
        if pod := self._pods.get(write.pod_uid):
            self._review(write.pod_uid, pod, now)


def _is_kill(change: Change) -> bool:
    return conditions.begins(change) in KILLS


def _happened_at(change: Change, stored_at: float) -> float:
    """A date in the future, or only a little in the past, says more about the node's clock than about the change."""
    at = change.time.timestamp()
    return at if change.replayed or stored_at - at > HOUR else stored_at


def _goes_on(change: Change) -> bool:
    if change.kind == "failed" and change.probe == "readiness":
        return True
    return change.kind != "restarted" and conditions.begins(change) not in (None, "liveness_killed")


def _is_among(problem: Change, open_kinds: Collection[str]) -> bool:
    if problem.kind == "failed" and problem.probe == "readiness":
        return "unready" in open_kinds or "never_ready" in open_kinds
    return conditions.begins(problem) in open_kinds


def _ends(ending: Change, problem: Change) -> bool:
    condition = conditions.begins(problem)
    if problem.kind == "failed" and problem.probe == "readiness":
        condition = "never_ready"  # The same changes end both: the probe's pass, or the pod's readiness or end.
    return condition in conditions.ends(ending) and conditions.is_within(problem, ending)
