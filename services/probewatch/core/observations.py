"""The inputs of the node machine."""

from msgspec import Struct

from probewatch.core.pods import PodView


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
    pass


class Series(Struct, gc=False):
    namespace: str
    pod: str
    successes: int = 0
    failures: int = 0


class Scrape(Observation, frozen=True):
    asked_at: float
    kubelet_started_at: float | None
    series: dict[tuple[str, str, str], Series]  # by pod UID, container and probe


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

    level: int


class KubeletStarted(LogLine, frozen=True):
    pass


class PodLine(LogLine, frozen=True):
    namespace: str
    pod: str
    uid: str | None


class ProbeFailed(PodLine, frozen=True):
    container: str
    probe: str
    message: str


class ProbeErrored(PodLine, frozen=True):
    container: str
    probe: str
    message: str


class Verdict(PodLine, frozen=True):
    """Names no container, and is also logged for initial values."""

    probe: str
    passing: bool


class ContainerChanged(PodLine, frozen=True):
    """The ID may be a sandbox's."""

    container_id: str
    running: bool


class ContainerKilled(PodLine, frozen=True):
    container: str
    cause: str | None
    message: str


class SandboxLost(PodLine, frozen=True):
    pass


class PodRemoved(PodLine, frozen=True):
    static: bool


class PodsAdded(LogLine, frozen=True):
    names: tuple[str, ...]  # namespace/name


_PROVES = {ProbeFailed: 1, Verdict: 1, ContainerChanged: 2, PodsAdded: 2, PodRemoved: 2}


def verbosity_of(line: Observation) -> int:
    """The least `--v` at which the kubelet writes this line."""
    return line.level if isinstance(line, LogVerbosity) else _PROVES.get(type(line), 0)
