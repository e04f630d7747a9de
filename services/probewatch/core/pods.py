"""A pod as one report of its status shows it."""

from typing import Any

from msgspec import Struct

from probewatch.contracts.batches import PodName
from probewatch.contracts.records import Declared, ProbeSettings
from probewatch.contracts.vocabulary import ProbeKind

# From 1.35 a restart rule can restart all of a pod's containers. Status gives this as each one's reason.
RESTARTING_ALL = "RestartingAllContainers"


class ProbeSpec(Struct, frozen=True, gc=False, omit_defaults=True):
    threshold: int = 3
    success_threshold: int = 1
    period: float = 10
    timeout: float = 1
    initial_delay: float = 0
    is_exec: bool = False
    handler: str | None = None
    port: int | str | None = None
    path: str | None = None
    scheme: str | None = None
    handler_is_complete: bool = False
    has_host: bool = False

    def settings(self) -> ProbeSettings:
        return ProbeSettings(
            period_seconds=self.period,
            timeout_seconds=self.timeout,
            initial_delay_seconds=self.initial_delay,
            failure_threshold=self.threshold,
            success_threshold=self.success_threshold,
            handler=self.handler,
            port=self.port,
            path=self.path,
            scheme=self.scheme,
            handler_is_complete=self.handler_is_complete,
        )


class ProbeEvent(Struct, frozen=True, gc=False):
    """An Event that says that a probe failed or could not run."""

    container: str
    probe: ProbeKind
    has_errored: bool
    first: float
    last: float
    message: str


class Exit(Struct, frozen=True, gc=False):
    container_id: str | None = None
    code: int | None = None
    reason: str | None = None
    started_at: float | None = None
    finished_at: float | None = None
    message: str | None = None


class Condition(Struct, frozen=True, gc=False):
    holds: bool
    since: float | None = None


class Ending(Struct, frozen=True, gc=False):
    """How the kubelet ended a pod that was meant to go on."""

    reason: str  # evicted or rejected
    at: float
    message: str | None = None


class ContainerView(Struct, frozen=True):
    name: str
    image: str = ""
    sidecar: bool = False
    probes: dict[ProbeKind, ProbeSpec] = {}
    restarting_resources: str = ""  # the desired resources that cannot change without a restart
    id: str | None = None
    running: bool = False
    started: bool = False
    ready: bool = False
    restart_count: int = 0
    started_at: float | None = None
    waiting: str | None = None
    exit: Exit | None = None  # of the container that `id` names
    previous_exit: Exit | None = None
    waiting_message: str | None = None
    cpu_limit: str | None = None
    cpu_request: str | None = None
    ports: dict[str, int] | None = None  # The key is the name, or else the number as text.
    other_ports: tuple[int, ...] = ()  # The pod's other containers declare these.
    altered_by: str | None = None

    def settings(self) -> dict[str, Any]:
        """The fields of a record that say how the container is probed."""
        declared = Declared(
            ports=self.ports or {},
            other_ports=self.other_ports,
            probes_with_host=tuple(kind for kind, spec in self.probes.items() if spec.has_host),
            cpu_request=self.cpu_request,
            altered_by=self.altered_by,
        )
        probes = {kind: spec.settings() for kind, spec in self.probes.items()}
        return {"probes": probes, "cpu_limit": self.cpu_limit, "sidecar": self.sidecar, "declared": declared}


class PodView(Struct, frozen=True):
    uid: str
    namespace: str
    name: str
    node: str = ""
    workload: str | None = None
    labels: dict[str, str] = {}
    static: bool = False
    created_at: float = 0
    deleted_at: float | None = None
    phase: str = "Pending"
    host_network: bool = False
    ips: tuple[str, ...] = ()
    gates: tuple[str, ...] = ()
    conditions: dict[str, Condition] = {}
    resize: str | None = None
    containers: tuple[ContainerView, ...] = ()
    undecided: bool = False  # a starting kubelet says that it does not know yet
    revision: str | None = None
    restart_policy: str = "Always"
    init_containers: tuple[ContainerView, ...] = ()  # those that are no sidecars and have not succeeded yet
    unschedulable: str | None = None  # what the scheduler says
    is_gated: bool = False
    claims: tuple[str, ...] = ()  # Only a pod with no node has them here.
    deletion_deadline: float | None = None
    finalizer: str | None = None
    ending: Ending | None = None
    annotations: dict[str, str] | None = None
    events: tuple[ProbeEvent, ...] = ()  # Only a pod from one look has them, since they are all of its history.

    @property
    def identity(self) -> PodName:
        return PodName(
            namespace=self.namespace,
            name=self.name,
            workload=self.workload,
            labels=self.labels or None,
            revision=self.revision,
            annotations=self.annotations,
        )

    def container(self, name: str) -> ContainerView | None:
        return next((each for each in self.containers if each.name == name), None)

    @property
    def finished(self) -> bool:
        return self.phase in ("Succeeded", "Failed")

    @property
    def runs_once(self) -> bool:
        """Its containers are meant to end, as a Job's are."""
        return self.restart_policy != "Always"

    @property
    def finished_step(self) -> ContainerView | None:
        """A container that has done its work. The pod will never be ready again, and need not be."""
        ended = (each for each in self.containers if self.runs_once and not (each.running or each.sidecar))
        return next((each for each in ended if each.exit and each.exit.code == 0), None)

    def holds(self, condition: str) -> bool:
        return condition in self.conditions and self.conditions[condition].holds

    def since(self, condition: str) -> float | None:
        return self.conditions[condition].since if condition in self.conditions else None
