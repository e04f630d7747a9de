"""What the node machine remembers. It is saved as MessagePack, so a new field needs a default."""

from msgspec import Struct, field

from probewatch.core.pods import PodView, ProbeSpec

SILENT, PROBES, CONTAINERS = 0, 1, 2  # what the kubelet's log shows, by its verbosity


class Pause(Struct, gc=False):
    """A wait between two logged failures that may hide a success."""

    failures_before: int
    success_at: float
    resumed_at: float


class Run(Struct):
    """Failures of one probe with no known success between them."""

    episode_id: str
    began_at: float
    last_at: float
    exact: bool
    failures: int = 0
    streak: int = 0  # surely consecutive, and under the present container and kubelet
    before_restart: int = 0  # failures that an earlier kubelet counted
    crossed: bool = False
    message: str | None = None
    failure_class: str | None = None
    classes: list[str] = []
    pauses: list[Pause] = []
    time_error: float = 0  # of `last_at`


class Tally(Struct):
    exact: bool
    failures: int = 0
    successes: int = 0
    errors: int = 0
    flakes: int = 0
    unready_seconds: float = 0
    observed_seconds: float = 0
    state: str = "unknown"
    classes: dict[str, int] = {}
    counted_since: float | None = None
    urgent: bool = True  # it is new, or has trouble that is not yet reported


class Counter(Struct, gc=False):
    """One probe's series in `/metrics/probes`."""

    successes: int = 0
    failures: int = 0
    log_lead: int = 0  # logged failures less counted ones
    logged_at: float = 0
    behind_since: float | None = None
    credited_until: float = 0  # failures up to here were taken from the counter
    moved_at: float = 0
    succeeded_at: float = 0
    first_success_at: float = 0  # since the verdict last changed
    success_streak: int = 0
    due_at: float | None = None  # when the counts alone implied a change of verdict
    due_error: float = 0
    unordered_span: float = 0  # how long a streak may have begun before the counts show it
    murky_until: float = 0  # a long delta hides the order of results, so pod status goes first


class Claim(Struct, gc=False):
    """What pod status last said of a probe."""

    passing: bool
    since: float | None
    received_at: float
    dated: float
    date_error: float | None


class Probe(Struct):
    kind: str
    covered_from: float  # failures before this were not seen
    accrued_to: float
    spec: ProbeSpec | None = None
    passing: bool | None = None
    changed_at: float = 0
    has_passed: bool = False  # in the present container
    pass_was_guessed: bool = False
    ever_changed: bool = False
    told_never_ready: bool = False
    resumed: bool = False  # no verdict yet from a restarted kubelet
    run: Run | None = None
    long_run_at: float = 0  # the last run that may have reached the threshold unseen
    errored_at: float | None = None
    last_error_at: float = 0
    stalled_at: float | None = None
    counter: Counter = field(default_factory=Counter)
    claim: Claim | None = None
    tallies: dict[int, Tally] = {}


class Kill(Struct, gc=False):
    at: float
    cause: str | None
    evidence: str
    episode_id: str | None = None
    time_error: float = 0


class Container(Struct):
    name: str
    probes: dict[str, Probe] = {}
    id: str | None = None
    id_is_guess: bool = False
    image: str | None = None
    running: bool | None = None  # None: not started yet, or not known
    changed_at: float = 0
    restart_count: int = 0
    shaky_from: float = 0  # a restarted kubelet's status is not believed between these two
    shaky_until: float = 0
    death_logged_at: float = 0
    kills: list[Kill] = []
    logged_starts: list[float] = []  # restarts that status has yet to confirm

    @property
    def doomed(self) -> bool:
        return any(kill.at > self.changed_at and kill.episode_id for kill in self.kills)

    def passes(self, kind: str) -> bool:
        return kind not in self.probes or bool(self.probes[kind].passing)

    @property
    def started(self) -> bool:
        return bool(self.running) and self.passes("startup")

    @property
    def ready(self) -> bool:
        return self.started and self.passes("readiness")


class LoosePass(Struct):
    """A passing verdict whose container is not known yet."""

    probe: str
    at: float
    ruled_out: list[str] = []
    kept_failing: list[str] = []  # on time, so most likely with no success between
    time_error: float = 0


class Pod(Struct):
    uid: str
    namespace: str
    name: str
    covered_from: float
    mentioned_at: float
    view: PodView | None = None
    status_at: float = 0
    containers: dict[str, Container] = {}
    ready: bool | None = None  # as last reported
    changed_at: float = 0
    review_at: float | None = None
    marked_by_controller: bool = False
    terminating: bool = False
    gone_at: float | None = None
    mirror_lost_at: float | None = None
    loose_passes: list[LoosePass] = []
    has_guessed_pass: bool = False  # until status agrees, later passes rest on that guess
    loose_ids: list[str] = []
    dead_ids: list[str] = []
    sandbox_lost_at: float | None = None
    log_is_unclear: bool = False  # it shows containers that cannot be named without status
    adopted: bool = True  # the present kubelet has shown that it knows this pod


class Sources(Struct):
    log_level: int = SILENT
    log_level_since: float = 0
    log_line_at: float = 0
    log_read_at: float = 0
    pods_live: bool = False
    pods_local: bool = False
    had_local_pods: bool = False
    pods_interrupted: bool = False
    pods_listed_at: float | None = None
    pods_settle_at: float = 0
    pods_seen_at: float = 0
    scraped_at: float | None = None
    counters_live: bool = False
    counters_live_since: float = 0
    refused_since: float | None = None
    kubelet_started_at: float | None = None
    kubelet_seen_at: float = 0
    restart_noted_at: float = 0
    restart_logged: bool = True
    counts_failures: bool = False
    blind_since: float | None = None
    uncounted_since: float | None = None


class NodeState(Struct):
    cluster: str
    node: str
    epoch: str
    began_at: float
    now: float
    source: str = "agent"
    sequence: int = 0
    reviewed_at: float = 0
    restated_at: float = 0
    counts_sent_at: float = 0
    quiet_counts_sent_at: float = 0
    sources: Sources = field(default_factory=Sources)
    pods: dict[str, Pod] = {}
    uid_by_name: dict[str, str] = {}
    held: list[tuple[float, PodView, bool]] = []  # status that waits for the next scrape
