"""What the ledger remembers of a pod and its probes, so that it announces nothing twice and can say how the pod is."""

from typing import NamedTuple

from msgspec import Struct

from probewatch.contracts.states import PodStatus


class PodIdentity(Struct, gc=False):
    namespace: str
    name: str
    workload: str | None = None
    labels: dict[str, str] | None = None
    revision: str | None = None
    annotations: dict[str, str] | None = None


class ProbeState(Struct, array_like=True):
    """One probe of one container. A run is a series of failures with no success in between."""

    in_run: bool = False
    announced: bool = False  # The run's `failing` was announced, and nothing has ended it yet.
    announced_hour: int = 0
    episode_id: str | None = None
    from_events: bool = False  # Only Events have shown this run.
    began_at: float = 0
    ended_at: float = 0
    event_at: float = 0
    event_message: str | None = None
    errored_at: float | None = None
    errors_ended_at: float = 0
    warned_at: float | None = None
    flapping_since: float | None = None
    flips: tuple[float, ...] = ()  # These are the times of the latest readiness changes.
    event_message_at: float = 0  # The Event with that message was last written then, and first at the next time.
    event_message_since: float = 0
    stalled_at: float | None = None


class EventKill(Struct, gc=False):
    """An Event that says why the kubelet killed a container. It is kept for the restart that follows."""

    at: float
    container: str | None
    cause: str
    evidence: str
    episode_id: str | None = None


class SeenEvent(NamedTuple):
    """How much of an Event has been counted. The kubelet repeats an Event by raising its count."""

    occurrences: int
    last_at: float


class SetupEvent(Struct, gc=False):
    """The latest Event about a pod's volumes or sandbox."""

    step: str
    message: str
    first_at: float
    last_at: float


class Announced(Struct, gc=False):
    reason: str
    container: str | None
    probe: str | None
    since: float


class Blocking(Struct, gc=False):
    """What the sources say keeps a pod from running, and what has been announced of it. Few pods have one."""

    reported: bytes | None = None  # This is the sender's `Blockage`.
    reported_at: float = 0
    is_being_set_up: bool = False
    setup: SetupEvent | None = None
    probe_kill: EventKill | None = None
    announced: Announced | None = None


class PodState(Struct):
    name: PodIdentity
    heard_at: float
    ready: bool | None = None  # It is None while only Events have mentioned the pod.
    gone_at: float | None = None
    found_in: str | None = None  # This names the last batch that listed the pod.
    probes: dict[str, ProbeState] = {}  # The key is `container/probe`.
    event_counts: dict[str, SeenEvent] = {}  # The key is the Event's name.
    event_at: float = 0
    kills: tuple[EventKill, ...] = ()
    blocking: Blocking | None = None
    ready_told_at: float = 0  # A change last said that the pod is ready then.
    status: PodStatus | None = None  # This is what `states` says of it.
    has_departed: bool = False  # It terminates or has finished, so no Event or late report gives it a status again.
