"""The inputs of the node machine."""

from enum import IntEnum
from typing import Literal, NamedTuple

from msgspec import Struct

from probewatch.contracts.vocabulary import ProbeKind, RestartCause
from probewatch.core.pods import PodView


class LogLevel(IntEnum):
    """What the kubelet's log shows. The number is the `--v` that gives it."""

    QUIET = 0  # It has nothing about probes but their errors.
    PROBES = 1  # It has each failure and each verdict.
    CONTAINERS = 2  # It also has each container's start and death.


class Observation(Struct, frozen=True):
    at: float


class Clock(Observation, frozen=True):
    """Time passed."""


class Resumed(Observation, frozen=True):
    """The agent started again from saved state."""

    log_continues: bool = True


class PodsListed(Observation, frozen=True):
    pods: tuple[PodView, ...]
    local: bool = False  # from the kubelet's own Pods API


class PodSeen(Observation, frozen=True):
    pod: PodView
    deleted: bool = False


class PodsAlive(Observation, frozen=True):
    """The server behind a quiet watch still answers."""


class PodsLost(Observation, frozen=True):
    last_proof_at: float | None = None  # A watch that hangs is lost well before that is noticed.


class Sight(Struct, frozen=True):
    """How far a watch has proved that it has seen everything, and what keeps it from seeing further."""

    seen_until: float
    obstacle: str | None = None
    limit: str | None = None  # This is what it may not read, and so can never see.

    @classmethod
    def of_all(cls, sights: "list[Sight]") -> "Sight":
        obstacle = next((each.obstacle for each in sights if each.obstacle), None)
        limit = next((each.limit for each in sights if each.limit), None)
        return cls(min(each.seen_until for each in sights), obstacle, limit)


class Series(Struct, gc=False):
    namespace: str
    pod: str
    successes: int = 0
    failures: int = 0


class Scrape(Observation, frozen=True):
    asked_at: float
    kubelet_started_at: float | None
    series: dict[tuple[str, str, ProbeKind], Series]  # The key is the pod's UID, the container and the probe.


class Histogram(Struct, gc=False, array_like=True):
    """The times of calls that passed. `at_most` has their number for each of `LATENCY_BOUNDS`."""

    calls: int = 0
    seconds: float = 0
    at_most: tuple[int, ...] = ()


LATENCY_BOUNDS = ("0.005", "0.01", "0.025", "0.05", "0.1", "0.25", "0.5", "1", "2.5", "5", "10")


class Latencies(Observation, frozen=True):
    histograms: dict[tuple[str, str, ProbeKind], Histogram]  # The key is namespace/pod, the container and the probe.


class CpuSample(NamedTuple):
    at: float
    periods: int
    throttled: int


class Throttling(Observation, frozen=True):
    samples: dict[tuple[str, str], CpuSample]  # The key is namespace/pod and the container.


class ScrapeFailed(Observation, frozen=True):
    answered: bool  # the kubelet is alive, though it refused


class KubeletStartEvent(Observation, frozen=True):
    """The kubelet's `Starting` Event."""

    started_at: float


class LogLine(Observation, frozen=True):
    """Any line of the kubelet's log. The subclasses are the lines that say more."""


class LogRead(Observation, frozen=True):
    """The reader has reached the end of the log."""


class LogPaused(Observation, frozen=True):
    """The reader has nothing at hand, though it is not at the end."""


class LogLost(Observation, frozen=True):
    """Lines were skipped, or the log cannot be read."""


class LogVerbosity(LogLine, frozen=True):
    """A line that matters only as proof of the kubelet's `--v`."""

    level: LogLevel


class KubeletStarted(LogLine, frozen=True):
    pass


class PodLine(LogLine, frozen=True):
    namespace: str
    pod: str
    uid: str | None


class ProbeLine(PodLine, frozen=True):
    """One call of one probe."""

    container: str
    probe: ProbeKind


class ProbeFailed(ProbeLine, frozen=True):
    message: str


class ProbeErrored(ProbeLine, frozen=True):
    message: str


class ProbeSucceeded(ProbeLine, frozen=True):
    """It is logged only in exact mode: at `--v=3`, or with `--vmodule=prober=3`."""


class Verdict(PodLine, frozen=True):
    """Names no container, and is also logged for initial values."""

    probe: ProbeKind
    passing: bool


class ContainerChanged(PodLine, frozen=True):
    """The ID may be a sandbox's."""

    container_id: str
    running: bool


class ContainerKilled(PodLine, frozen=True):
    container: str
    cause: RestartCause | None
    message: str


class SandboxLost(PodLine, frozen=True):
    pass


class SetupFailed(PodLine, frozen=True):
    reason: Literal["volume", "sandbox"]
    message: str


class PodRemoved(PodLine, frozen=True):
    static: bool


class PodsAdded(LogLine, frozen=True):
    names: tuple[str, ...]  # namespace/name


_LEVEL_OF: dict[type[Observation], LogLevel] = {
    ProbeFailed: LogLevel.PROBES,
    ProbeSucceeded: LogLevel.PROBES,  # `--vmodule` can give it without the lines about containers.
    Verdict: LogLevel.PROBES,
    ContainerChanged: LogLevel.CONTAINERS,
    PodsAdded: LogLevel.CONTAINERS,
    PodRemoved: LogLevel.CONTAINERS,
}


def verbosity_of(line: Observation) -> LogLevel:
    """The level that this line proves."""
    return line.level if isinstance(line, LogVerbosity) else _LEVEL_OF.get(type(line), LogLevel.QUIET)
