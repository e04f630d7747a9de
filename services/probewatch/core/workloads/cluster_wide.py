"""Follows what belongs to no node: the workloads, and the pods that wait for one. The collector and `serve` share it."""

from collections import OrderedDict

from probewatch.core.event_batches import EventBatcher
from probewatch.core.observations import PodSeen, PodsListed
from probewatch.core.pods import PodView
from probewatch.core.problems.unscheduled import UnscheduledPods
from probewatch.core.workloads.tracker import Workloads
from probewatch.core.workloads.views import ClaimEvent, EvictionEvent, Refusal

MAX_STARTING_PODS = 200_000


class ClusterWide:
    """It needs to see only the pods that are not running."""

    def __init__(self, batcher: EventBatcher, *, is_complete: bool = True) -> None:
        self.workloads = Workloads(batcher, is_complete=is_complete)
        self.unscheduled = UnscheduledPods(batcher)
        self._nodes_of_starting_pods = OrderedDict[str, str]()

    def observe(self, observation: PodsListed | PodSeen) -> None:
        at = observation.at
        if isinstance(observation, PodsListed):
            self._nodes_of_starting_pods.clear()
            for pod in observation.pods:
                self._note_node(pod, deleted=False)
            self.unscheduled.listed([pod for pod in observation.pods if not pod.node], at)
            self.workloads.pods_listed(list(observation.pods), at)
        else:
            self._note_node(observation.pod, deleted=observation.deleted)
            self.unscheduled.seen(observation.pod, at, deleted=observation.deleted)
            self.workloads.pod_seen(observation.pod, at, deleted=observation.deleted)

    def receive(self, event: Refusal | ClaimEvent | EvictionEvent, at: float) -> None:
        if isinstance(event, Refusal):
            self.workloads.refused(event)
        elif isinstance(event, ClaimEvent):
            self.unscheduled.claim_failed(event, at)
        else:
            self.workloads.evicted(event)

    def node_of(self, pod_uid: str) -> str | None:
        """The attach-detach controller's Events name no node."""
        return self._nodes_of_starting_pods.get(pod_uid)

    def report(self, now: float) -> None:
        self.unscheduled.review(now)
        self.workloads.report(now)

    def _note_node(self, pod: PodView, *, deleted: bool) -> None:
        nodes = self._nodes_of_starting_pods
        if deleted or pod.finished or pod.holds("Ready") or not pod.node:
            nodes.pop(pod.uid, None)
            return
        nodes[pod.uid] = pod.node
        if len(nodes) > MAX_STARTING_PODS:
            nodes.popitem(last=False)
