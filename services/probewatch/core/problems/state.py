"""What a reader holds of a cluster's states. It is saved as MessagePack, so a new field needs a default."""

from msgspec import Struct

from probewatch.contracts.states import NodeRecord, PodStatus, WorkloadRecord


class PodHealth(PodStatus, kw_only=True):
    """A pod's record, without the names that it shares with its workload and without troubles that have ended."""

    name: str
    node: str | None
    revision: str | None
    annotations: dict[str, str] | None = None


class Revision(Struct, gc=False):
    """The newest that a workload's pods have had."""

    name: str
    first_seen_at: float
    is_a_change: bool = False  # This reader has seen an earlier one.


class WorkloadHealth(Struct, gc=False):
    namespace: str
    name: str  # A pod that has no workload is one of its own, named `Pod/NAME`.
    pods: dict[str, PodHealth] = {}  # The key is the UID.
    ready: int = 0
    down_since: float | None = None  # Since then it has had no ready pod.
    record: WorkloadRecord | None = None
    lost_pod_at: float | None = None  # This is when this reader last saw one of its pods go.
    has_annotated_pods: bool = False
    pod_labels: dict[str, str] | None = None  # These are of the pod that changed last.
    revision: Revision | None = None


class HealthState(Struct):
    workloads: dict[str, WorkloadHealth] = {}  # The key is namespace/name.
    nodes: dict[str, NodeRecord] = {}  # The collector's own record has the key "".
    namespaces: dict[str, WorkloadRecord] = {}  # Only those that have annotations or labels are here.
    emptied: dict[str, WorkloadHealth] = {}  # These have lately lost their last pod, and have no record.
    # For each workload that has changed since `take_changes`, this is when one of its pods last recovered or left.
    changed_workloads: dict[str, float] = {}
    changed_nodes: dict[str, float] = {}
    due_at: dict[str, float] = {}  # The key is the UID of a pod whose next trouble becomes a problem then.
