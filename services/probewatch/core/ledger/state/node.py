"""The root of a ledger's saved state: the node's clock, its senders, its pods and its hours."""

from typing import NamedTuple

from msgspec import Struct, field

from probewatch.contracts.states import StateKey, Trouble, WorkloadRecord
from probewatch.core.ledger.state.hours import Hour, PackedHour
from probewatch.core.ledger.state.pods import PodState


class MissingBatches(NamedTuple):
    """A range of sequence numbers that never arrived. Both ends are included."""

    sender: str
    first: int
    last: int


class CollectorChange(NamedTuple):
    """A change that the collector reported while the agent was absent. The agent may report it again."""

    key: str
    at: float


class WaitingRestart(NamedTuple):
    deadline: float
    encoded: bytes


class SenderClock(Struct, gc=False):
    """How far a sender's clock is ahead of the broker's."""

    lead: float
    steady_lead: float  # Its batches have shown about this lead since `steady_since`.
    steady_since: float


class KnownWorkload(Struct, gc=False):
    record: WorkloadRecord
    reported_at: float


class LedgerState(Struct):
    cluster: str
    node: str
    replay: bool = False
    clock: float = 0

    # These three are in broker time, so that a node's wrong clock cannot make it look silent.
    heard_at: float = 0
    ticked_at: float = 0
    agent_heard_at: float | None = None

    # The batches that have been applied.
    sequences: dict[str, int] = {}
    missing_batches: list[MissingBatches] = field(default_factory=list, name="holes")
    unsure_through: dict[str, int] = {}  # Up to this number, it is no longer known which of a sender's are missing.

    # The node and its agent.
    agent_since: float | None = None
    agent_epoch: str | None = None
    agent_watermark: float = 0
    agent_counts_failures: bool = False
    unheard_seconds: float = 0
    silent: bool = False
    deleted_at: float | None = None
    not_ready_since: float | None = None

    # The collector and its Events.
    collector_watermark: float = 0
    collector_steady_since: float = 0
    collector_listed_at: float = 0  # In broker time. It lists a node's pods when it takes the agent for missing.
    events_known_from: float | None = None  # An unknown Event from before this may have been counted already.
    events_of_gone_pods_until: float = 0
    collector_changes: list[CollectorChange] = field(default_factory=list, name="stand_ins")

    # The pods by UID, and the hours by their start.
    waiting_restarts: list[WaitingRestart] = []
    pods: dict[str, PodState] = {}
    hours: dict[int, Hour] = {}
    packed_hours: dict[int, PackedHour] = {}
    reviewed_at: float = 0
    awaits_ends: bool = field(default=False, name="has_probes_without_results")  # Few nodes have such a probe.

    # The node's own state, and how far its pods have been seen. These are in broker time.
    troubles: tuple[Trouble, ...] = ()
    annotations: dict[str, str] | None = None
    clocks: dict[str, SenderClock] = {}  # The key is the source.
    seen_until: float | None = None
    unseen_since: float | None = None
    obstacle: str | None = None
    published_sight: tuple[str | None, float | None, str | None, bool] | None = None
    replay_name: str = ""

    # Only the ledger of the node "" has these.
    workloads: dict[str, KnownWorkload] = {}  # The key is namespace/workload.
    limit: str | None = None

    def key_of_workload(self, key: str) -> StateKey:
        namespace, _, name = key.partition("/")
        return StateKey(self.cluster, "workload", namespace, name, self.replay_name)

    def key_of(self, pod_uid: str | None) -> StateKey:
        """That of a pod's record in `states`, or of the node's."""
        return StateKey(self.cluster, "node" if pod_uid is None else "pod", self.node, pod_uid or "", self.replay_name)
