"""Keeps what is known of each workload of a cluster, and reports those that have changed."""

import math
import re
from collections import Counter, OrderedDict

from probewatch.contracts.batches import Transition, WorkloadReport
from probewatch.contracts.times import HOUR
from probewatch.core.event_batches import EventBatcher
from probewatch.core.pods import PodView
from probewatch.core.schedule import Schedule
from probewatch.core.workloads import evictions
from probewatch.core.workloads.judging import Known, judge, note_counts, note_well_revisions
from probewatch.core.workloads.revisions import Revisions
from probewatch.core.workloads.views import ControllersSeen, ControllerView, EvictionEvent, Refusal

MAX_WORKLOADS = 100_000
MAX_EVICTION_EVENTS = 10_000
RESTATE_EVERY = HOUR
FORGET_AFTER = 2 * HOUR  # Nothing that only pods and Events have said matters for longer.
_HASH = re.compile(r"(.+)-[bcdfghj-np-tv-z2-9]{5,10}")  # Kubernetes leaves vowels and some digits out of a hash.
_SCHEDULED_MINUTE = re.compile(r"(.+)-[2-4]\d{7}")


class Workloads:
    def __init__(self, batcher: EventBatcher) -> None:
        self._batcher = batcher
        self._known: dict[str, Known] = {}  # The key is namespace/workload, which for a Namespace is namespace/.
        self._key_of: dict[tuple[str, str, str], str] = {}  # The key is a controller's kind, namespace and name.
        self._listed_kinds: set[str] = set()
        self._eviction_messages = OrderedDict[str, str]()
        self._changed: dict[str, None] = {}
        self._reported: dict[str, int] = {}  # This has a hash of each workload's last report.
        self._reviews = Schedule()
        self._restated_at: float | None = None
        self._has_seen_pods = False
        self.dropped = Counter[str]()

    def controllers_seen(self, seen: ControllersSeen) -> None:
        self._listed_kinds.update(seen.listed_kinds)
        if seen.are_unreadable:
            self._listed_kinds.difference_update(seen.listed_kinds)
        if seen.listed_kinds:
            listed = {_identity(each) for each in seen.controllers}
            for identity in [each for each in self._key_of if each[0] in seen.listed_kinds and each not in listed]:
                self._remove(identity, seen.at)
            self._note_unlisted_revisions(seen)
        for controller in seen.controllers:
            self._note_revision(controller, seen)
            if seen.are_deleted or controller.is_idle:
                self._remove(_identity(controller), seen.at)
            else:
                self._put(controller, seen.at)
        # A watch can give a short-lived state and its end before the next report.
        for key in {_workload_key(each) for each in seen.controllers} & self._known.keys():
            note_well_revisions(self._known[key])

    def _note_revision(self, controller: ControllerView, seen: ControllersSeen) -> None:
        key = _workload_key(controller)
        revision = controller.revision
        if revision is None or (seen.are_deleted and key not in self._known):
            return
        if known := self._change(key):
            if seen.are_deleted:
                known.revisions.note_deleted(revision.name)
            else:
                known.revisions.add(revision, seen.at, is_listed=bool(seen.listed_kinds))

    def _note_unlisted_revisions(self, seen: ControllersSeen) -> None:
        """Those that the list does have are then added again."""
        for key, known in self._known.items():
            kind = "ReplicaSet" if "/Deployment/" in key else "ControllerRevision"
            for revision in known.revisions.latest if kind in seen.listed_kinds else ():
                known.revisions.note_deleted(revision.name)
                self._changed[key] = None

    def _put(self, controller: ControllerView, at: float) -> None:
        key = _workload_key(controller)
        if self._key_of.get(_identity(controller), key) != key:  # It has been adopted or orphaned.
            self._remove(_identity(controller), at)
        if known := self._change(key):
            self._key_of[_identity(controller)] = key
            known.controllers[f"{controller.kind}/{controller.name}"] = controller
            note_counts(known, at)
        if controller.kind == "Namespace" and controller.is_deleted:
            self._changed |= {each: None for each in self._known if each.startswith(key)}

    def _remove(self, identity: tuple[str, str, str], at: float) -> None:
        key = self._key_of.pop(identity, None)
        if key and (known := self._change(key)):
            removed = known.controllers.pop(f"{identity[0]}/{identity[2]}")
            if removed.is_the_workload:  # A new one of the same name starts afresh.
                known.ended_pods = []
                known.refusal = None
                known.revisions = Revisions()
            note_counts(known, at)

    def pod_seen(self, pod: PodView, at: float, *, deleted: bool) -> None:
        self._has_seen_pods = True
        key = f"{pod.namespace}/{pod.workload}"
        known = self._known.get(key)
        if pod.workload is None or (known and not _is_news(pod, known)):
            return
        if known := self._change(key):
            known.last_pod_created_at = max(known.last_pod_created_at, pod.created_at)
            known.gated_pods.discard(pod.uid)
            if pod.is_gated and not deleted:
                known.gated_pods.add(pod.uid)
            if ending := pod.ending:
                message = ending.message or self._eviction_messages.get(pod.uid)
                ended = evictions.EndedPod(min(ending.at, at), pod.created_at, pod.uid, ending.reason, message)
                known.ended_pods = evictions.remember(known.ended_pods, ended)

    def pods_listed(self, pods: list[PodView], at: float) -> None:
        self._has_seen_pods = True
        for key in [key for key, known in self._known.items() if known.gated_pods]:
            self._known[key].gated_pods.clear()
            self._changed[key] = None
        for pod in pods:
            self.pod_seen(pod, at, deleted=False)

    def evicted(self, event: EvictionEvent) -> None:
        """The status of a pod whose container exits with 0 may not say why it was evicted."""
        self._eviction_messages[event.pod_uid] = event.message
        if len(self._eviction_messages) > MAX_EVICTION_EVENTS:
            self._eviction_messages.popitem(last=False)
        for key in self._reported:
            ended = self._known[key].ended_pods
            if ended and ended[-1].uid == event.pod_uid:
                self._changed[key] = None

    def refused(self, event: Refusal) -> None:
        key = self._key_of.get((event.kind, event.namespace, event.name))
        if key is None and event.kind not in self._listed_kinds:
            key = f"{event.namespace}/{self._guess_workload(event)}"
        known = self._change(key) if key else None
        if known and (known.refusal is None or event.last >= known.refusal.last):
            # Each refusal names another pod, so each may be an Event of its own.
            goes_on = known.refusal and known.last_pod_created_at <= known.refusal.first
            first = min(event.first, known.refusal.first) if known.refusal and goes_on else event.first
            known.refusal = event._replace(first=first)

    def _guess_workload(self, event: Refusal) -> str:
        """For a controller that has not been read. Kubernetes names those that it makes after their owner."""
        if event.kind == "ReplicaSet" and (named := _HASH.fullmatch(event.name)):
            is_a_rollout = f"{event.namespace}/Rollout/{named[1]}" in self._known
            return f"{'Rollout' if is_a_rollout else 'Deployment'}/{named[1]}"
        if event.kind == "Job" and (named := _SCHEDULED_MINUTE.fullmatch(event.name)):
            return f"CronJob/{named[1]}"
        return f"{event.kind}/{event.name}"

    def _change(self, key: str) -> Known | None:
        if key not in self._known:
            if len(self._known) >= MAX_WORKLOADS:
                self.dropped["workload"] += 1
                return None
            self._known[key] = Known()
        self._changed[key] = None
        return self._known[key]

    def report(self, now: float) -> None:
        """Gives the batcher what has changed, and each hour everything, so that nothing lost stays wrong."""
        restates = self._restated_at is None or abs(now - self._restated_at) >= RESTATE_EVERY
        if restates:
            self._restated_at = now
            self._changed |= dict.fromkeys(self._reported)
        while (due := self._reviews.take_due(now)) is not None:
            self._changed[due] = None
        changed = self._changed
        self._changed = {}
        for key in changed:
            self._review(key, now, restates=restates)
        if restates and (self._listed_kinds or self._reported):
            self._batcher.add_transition("", Transition(kind="workloads_listed", time=now))

    def _review(self, key: str, now: float, *, restates: bool) -> None:
        known = self._known[key]
        namespace, _, name = key.partition("/")
        known.ended_pods = [self._with_message(each) for each in known.ended_pods]
        report, review_at = judge(namespace, name or None, known, now, is_going=self._is_going(namespace))
        if not (known.controllers or self._has_seen_pods):
            report = None  # Events alone cannot show that a refusal has ended.
        if report:
            summed_up = hash(report.encode())
            if restates or self._reported.get(key) != summed_up:
                self._batcher.add_workload(report, now)
            self._reported[key] = summed_up
        elif self._reported.pop(key, None) is not None:
            self._batcher.add_workload(WorkloadReport(namespace=namespace, workload=name or None, gone=True), now)
        has_revisions = not all(each.is_deleted for each in known.revisions.latest)  # They can come before their owner.
        if not (report or known.controllers or known.gated_pods or has_revisions):
            review_at = _last_heard_of(known) + FORGET_AFTER
            if review_at <= now:
                del self._known[key]
                review_at = math.inf
        self._reviews.set(key, review_at)

    def _with_message(self, pod: evictions.EndedPod) -> evictions.EndedPod:
        return pod if pod.message else pod._replace(message=self._eviction_messages.get(pod.uid))

    def _is_going(self, namespace: str) -> bool:
        known = self._known.get(f"{namespace}/")
        return bool(known and known.own and known.own.is_deleted)


def _workload_key(controller: ControllerView) -> str:
    return f"{controller.namespace}/{controller.workload or ''}"


def _identity(controller: ControllerView) -> tuple[str, str, str]:
    return controller.kind, controller.namespace, controller.name


def _is_news(pod: PodView, known: Known) -> bool:
    is_about_a_gate = pod.is_gated or pod.uid in known.gated_pods
    return is_about_a_gate or pod.ending is not None or pod.created_at > known.last_pod_created_at


def _last_heard_of(known: Known) -> float:
    times = [known.last_pod_created_at, *(each.ended_at for each in known.ended_pods)]
    return max(*times, known.refusal.last if known.refusal else 0)
