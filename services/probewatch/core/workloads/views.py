"""A controller, a Namespace, or an Event about one, reduced to what is needed."""

from typing import NamedTuple

from msgspec import Struct

from probewatch.contracts.batches import EventReport, PodName

CONTROLLER_KINDS = ("Deployment", "ReplicaSet", "StatefulSet", "DaemonSet", "Job", "CronJob")
KINDS = (*CONTROLLER_KINDS, "ControllerRevision", "Namespace")
KINDS_THAT_ROLL_OUT = ("Deployment", "StatefulSet", "DaemonSet")


class Said(Struct, frozen=True, gc=False):
    """A condition that holds."""

    since: float
    message: str | None


class RevisionView(Struct, frozen=True, gc=False):
    """A Deployment's ReplicaSet, or a StatefulSet's or a DaemonSet's ControllerRevision."""

    number: int  # A rollback gives an old one a new number.
    created_at: float
    name: str  # Its pods have this as their revision.
    template: bytes
    is_deleted: bool = False


class ControllerView(Struct, frozen=True, gc=False):
    kind: str
    namespace: str
    name: str
    workload: str | None  # This is what its pods' workload is called. It is None for a Namespace.
    created_at: float = 0
    is_deleted: bool = False
    is_paused: bool = False
    wanted: int | None = None  # A Job wants no steady number of pods.
    existing: int = 0
    ready: int = 0
    unavailable_since: float | None = None
    refusal: Said | None = None
    stalled: Said | None = None  # Its rollout is past its deadline.
    failure: Said | None = None
    succeeded_at: float | None = None  # For a CronJob, this is of its last run that did.
    annotations: dict[str, str] | None = None
    labels: dict[str, str] | None = None
    template: bytes | None = None  # It is packed. Only a workload's own controller has it here.
    revision: RevisionView | None = None  # This is the revision that it stands for.
    updated: int | None = None  # It is None until the controller has seen the present spec.
    is_rolled_out: bool = False
    progressed_at: float | None = None

    @property
    def is_the_workload(self) -> bool:
        """A Deployment's ReplicaSets and a CronJob's Jobs are only parts of theirs."""
        return self.workload in (None, f"{self.kind}/{self.name}")

    @property
    def is_idle(self) -> bool:
        """It is only a revision, as most ReplicaSets are: it has no pods and wants none."""
        return self.kind in ("ReplicaSet", "ControllerRevision") and not (self.wanted or self.existing)


class ControllersSeen(NamedTuple):
    at: float
    controllers: list[ControllerView]
    listed_kinds: tuple[str, ...] = ()  # Any other of these kinds has gone.
    are_deleted: bool = False
    are_unreadable: bool = False  # Those kinds may not be read, so nothing is known of them.


class Refusal(NamedTuple):
    """A `FailedCreate` Event."""

    kind: str
    namespace: str
    name: str
    first: float
    last: float
    message: str


class ClaimEvent(NamedTuple):
    """Says why a PersistentVolumeClaim is not bound."""

    namespace: str
    name: str
    last: float
    message: str


class EvictionEvent(NamedTuple):
    pod_uid: str
    last: float
    message: str


class AttachFailure(NamedTuple):
    """It is the attach-detach controller's Event, and so names no node."""

    pod: PodName
    report: EventReport


WorkloadEvent = Refusal | ClaimEvent | EvictionEvent | AttachFailure
