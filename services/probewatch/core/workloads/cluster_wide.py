"""Follows what belongs to no node: the workloads, and the pods that wait for one."""

from collections import Counter, OrderedDict
from collections.abc import Iterable

from probewatch.core.event_batches import EventBatcher
from probewatch.core.observations import PodSeen, PodsListed
from probewatch.core.pods import PodView
from probewatch.core.problems.unscheduled import UnscheduledPods
from probewatch.core.workloads.tracker import Workloads
from probewatch.core.workloads.views import AttachFailure, ClaimEvent, ControllersSeen, Refusal, WorkloadEvent

MAX_STARTING_PODS = 200_000
MAX_HELD_EVENTS = 10_000
PODS = "Pod"
EVENTS = "Event"


class ClusterWide:
    """It needs to see only the pods that are not running.

    It reports no workload until it has heard of each `awaited` kind, since a part of them would give a wrong picture.
    """

    def __init__(self, batcher: EventBatcher, awaited: Iterable[str] = ()) -> None:
        self._batcher = batcher
        self._awaited = set(awaited)
        self._workloads = Workloads(batcher)
        self._unscheduled = UnscheduledPods(batcher)
        self._nodes_of_starting_pods = OrderedDict[str, str]()
        self._attach_failures = OrderedDict[str, AttachFailure]()  # These wait for their pod's node to be known.

    @property
    def is_complete(self) -> bool:
        return not self._awaited

    @property
    def dropped(self) -> list[Counter[str]]:
        return [self._workloads.dropped, self._unscheduled.dropped]

    def heard_of(self, kind: str) -> None:
        self._awaited.discard(kind)

    def controllers_seen(self, seen: ControllersSeen) -> None:
        self._awaited.difference_update(seen.listed_kinds)
        self._workloads.controllers_seen(seen)

    def observe(self, observation: PodsListed | PodSeen) -> None:
        at = observation.at
        if isinstance(observation, PodsListed):
            self.heard_of(PODS)
            self._nodes_of_starting_pods.clear()
            for pod in observation.pods:
                self._note_node(pod, at, deleted=False)
            self._unscheduled.listed([pod for pod in observation.pods if not pod.node], at)
            self._workloads.pods_listed(list(observation.pods), at)
        else:
            self._note_node(observation.pod, at, deleted=observation.deleted)
            self._unscheduled.seen(observation.pod, at, deleted=observation.deleted)
            self._workloads.pod_seen(observation.pod, at, deleted=observation.deleted)

    def receive(self, event: WorkloadEvent, at: float) -> None:
        if isinstance(event, Refusal):
            self._workloads.refused(event)
        elif isinstance(event, ClaimEvent):
            self._unscheduled.claim_failed(event, at)
        elif isinstance(event, AttachFailure):
            self._attach_failures[event.report.pod_uid] = event
            self._pass_on_attach_failure(event.report.pod_uid, at)
            if len(self._attach_failures) > MAX_HELD_EVENTS:
                self._attach_failures.popitem(last=False)
        else:
            self._workloads.evicted(event)

    def report(self, now: float) -> None:
        self._unscheduled.review(now)
        if self.is_complete:
            self._workloads.report(now)

    def _note_node(self, pod: PodView, at: float, *, deleted: bool) -> None:
        nodes = self._nodes_of_starting_pods
        if deleted or pod.phase != "Pending" or not pod.node:
            nodes.pop(pod.uid, None)
            return
        nodes[pod.uid] = pod.node
        self._pass_on_attach_failure(pod.uid, at)
        if len(nodes) > MAX_STARTING_PODS:
            nodes.popitem(last=False)

    def _pass_on_attach_failure(self, pod_uid: str, at: float) -> None:
        node = self._nodes_of_starting_pods.get(pod_uid)
        if node and (event := self._attach_failures.pop(pod_uid, None)):
            self._batcher.add(node, event.pod, event.report, at)
