"""What a reader holds of a cluster's states. It is saved as MessagePack, so a new field needs a default."""

from msgspec import Struct

from probewatch.contracts.states import NodeRecord, PodStatus, WorkloadRecord


class PodHealth(PodStatus, kw_only=True):
    """A pod's record, without the names that it shares with its workload and without troubles that have ended."""

    name: str
    node: str | None
    revision: str | None
    annotations: dict[str, str] | None = None


class WorkloadHealth(Struct, gc=False):
    namespace: str
    name: str  # A pod that has no workload is one of its own, named `Pod/NAME`.
    pods: dict[str, PodHealth] = {}  # The key is the UID.
    ready: int = 0
    down_since: float | None = None  # Since then it has had no ready pod.
    record: WorkloadRecord | None = None
    lost_pod_at: float | None = None  # This is when this reader last saw one of its pods go.
    has_annotated_pods: bool = False


class HealthState(Struct):
    workloads: dict[str, WorkloadHealth] = {}  # The key is namespace/name.
    nodes: dict[str, NodeRecord] = {}  # The collector's own record has the key "".
    namespaces: dict[str, dict[str, str]] = {}  # These are the annotations of those that have any.
    # For each workload that has changed since `take_changes`, this is when one of its pods last recovered or left.
    changed_workloads: dict[str, float] = {}
    changed_nodes: dict[str, float] = {}
    due_at: dict[str, float] = {}  # The key is the UID of a pod whose first minute ends then.
