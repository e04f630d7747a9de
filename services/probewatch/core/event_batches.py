"""Gathers Event reports into batches, each of one node, with sequence numbers that have no holes."""

from probewatch.contracts.batches import SETUP_STEPS, Batch, EventReport, PodName, Transition, WorkloadReport
from probewatch.contracts.records import digest
from probewatch.core.observations import Sight

HEARTBEAT_EVERY = 60.0
# Empty batches follow a node's last Event for this long, so that the ledger can tell quiet pods from a dead collector.
HEARTBEAT_FOR = 3600.0
MAX_REPORTS = 500
WORKLOAD_WEIGHT = 4  # With its template and its last change, a workload's report can be so much larger.
MAX_OBSTACLE = 600
MAX_NUMBERED_NODES = 100_000  # Nodes come and go, so past this many the numbers begin again, in a new epoch.


class EventBatcher:
    def __init__(self, cluster: str, epoch: str) -> None:
        self._cluster = cluster
        self._epoch = epoch
        self._sequences: dict[str, int] = {}  # The ledger takes a skipped number for a batch that is still to come.
        self._open: list[Batch] = []
        self._latest: dict[str, Batch] = {}
        self._last_event_at: dict[str, float] = {}
        self._heartbeat_at = 0.0

    def add(self, node: str, pod: PodName, report: EventReport, at: float) -> None:
        batch = self.batch_for(node, at)
        batch.pods[report.pod_uid] = pod
        if report.what in SETUP_STEPS:
            batch.setup_events.append(report)
        else:
            batch.events.append(report)
            self._last_event_at[node] = at

    def add_transition(self, node: str, transition: Transition, pod: PodName | None = None, at: float = 0) -> None:
        """`at` is when it was learnt, if that is later than its time."""
        batch = self.batch_for(node, max(at, transition.time))
        batch.transitions.append(transition)
        if pod and transition.pod_uid:
            batch.pods[transition.pod_uid] = pod

    def add_workload(self, report: WorkloadReport, at: float) -> None:
        self.batch_for("", at).workloads.append(report)

    def batch_for(self, node: str, at: float) -> Batch:
        batch = self._latest.get(node)
        if batch is None or _size_of(batch) >= MAX_REPORTS:
            if node not in self._sequences and len(self._sequences) >= MAX_NUMBERED_NODES:
                self._epoch = digest(self._epoch)
                self._sequences = {}
            self._sequences[node] = self._sequences.get(node, 0) + 1
            batch = self._latest[node] = Batch(
                cluster=self._cluster,
                node=node,
                source="collector",
                epoch=self._epoch,
                sequence=self._sequences[node],
                watermark=at,
            )
            self._open.append(batch)
        batch.watermark = max(batch.watermark, at)
        return batch

    def heartbeat(self, at: float) -> None:
        """Call it only while Events are being watched."""
        if at - self._heartbeat_at >= HEARTBEAT_EVERY:
            self._heartbeat_at = at
            self._last_event_at = {
                node: last for node, last in self._last_event_at.items() if at - last < HEARTBEAT_FOR
            }
            for node in self._last_event_at:
                self.batch_for(node, at)

    def add_sight(self, sight: Sight, at: float) -> None:
        """The collector's heartbeat, which says how far its watches have seen. It is about no node."""
        batch = self.batch_for("", at)
        batch.seen_until = min(sight.seen_until, at)
        batch.obstacle = sight.obstacle and sight.obstacle[:MAX_OBSTACLE]
        batch.limit = sight.limit

    def take(self) -> list[Batch]:
        batches = self._open
        self._open = []
        self._latest = {}
        return batches


def _size_of(batch: Batch) -> int:
    of_pods = len(batch.events) + len(batch.setup_events) + len(batch.transitions)
    return of_pods + WORKLOAD_WEIGHT * len(batch.workloads)
