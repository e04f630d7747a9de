"""What is remembered of a cluster's incidents. It is saved as MessagePack, so a new field needs a default."""

from msgspec import UNSET, Struct, UnsetType, field, structs

from probewatch.contracts.vocabulary import Scope
from probewatch.core.problems.health_of_0_2 import OldHealth
from probewatch.core.problems.state import HealthState


class LoneFailure(Struct, array_like=True, gc=False):
    """A whole workload failed, and no others were found to share the cause."""

    began_at: float
    way: str | None


class WorkloadOutage(Struct, gc=False):
    """It lasts from a workload's first problem until it has none. Pods that a node's incident explains are left out."""

    began_at: float
    failing: int = 0
    way: str | None = None  # This is how its first pod failed, if that is known.
    reason: str = ""
    whole_since: float | None = None  # Since then all of its pods have been failing, and they had been ready.
    bad_rollout: str | None = None  # This is the evidence for one.
    recovered_at: float = 0
    incident_id: str | None = None
    was_whole: bool = False


class NodeOutage(Struct, gc=False):
    began_at: float
    noticed_at: float
    recovered_at: float = 0
    incident_id: str | None = None
    failing_replicas: int = 0  # This is the most that have failed on other nodes.
    spread_at: float = 0  # This is when that number last rose.
    was_not_ready: bool = False  # Otherwise only its pods' probes have shown it.


class OpenIncident(Struct):
    id: str
    scope: Scope
    began_at: float
    last_began_at: float  # This is when the outage began that was the last to begin.
    way: str | None = None
    unknown_ways: int = 0  # So many of its workloads joined by their timing alone.
    open_outages: int = 0
    recovered_at: float = 0
    revision: int = 0
    workloads: dict[str, int] = {}  # For each, this is the most pods that failed at once.
    nodes: dict[str, None] = {}
    pods: dict[str, None] = {}
    evidence: list[str] = []
    published: str = ""  # This is a digest of the last record.
    presumed: bool = False
    first_recovered_at: float | None = None


class CorrelationState(Struct):
    cluster: str
    health: HealthState = field(default_factory=HealthState, name="states")
    workloads: dict[str, WorkloadOutage] = {}
    nodes: dict[str, NodeOutage] = {}
    incidents: dict[str, OpenIncident] = {}
    reviewed_at: float = 0
    watched_since: float | None = None
    lone_failures: list[LoneFailure] = []
    health_of_0_2: OldHealth | UnsetType = field(default=UNSET, name="health")

    def __post_init__(self) -> None:
        if self.health_of_0_2:
            self.health = self.health_of_0_2.converted(self.cluster)
            self.health_of_0_2 = UNSET

    def without_health(self) -> "CorrelationState":
        """For a reader that gets the states anew when it starts. It has then to look at each outage again."""
        health = HealthState(
            changed_workloads=dict.fromkeys(self.workloads, 0), changed_nodes=dict.fromkeys(self.nodes, 0)
        )
        return structs.replace(self, health=health)
