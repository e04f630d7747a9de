"""All that the node machine remembers. The agent saves it as MessagePack, so a new field needs a default.

Each struct names the module that writes it.
"""

from enum import StrEnum

from msgspec import Struct, field

from probewatch.contracts.vocabulary import BatchSource, ProbeKind, RestartCause, SummaryState
from probewatch.core.node.moments import NEVER, Moment
from probewatch.core.node.timing import LOG_DELAY, STATUS_LAG
from probewatch.core.observations import CpuSample, Histogram, LogLevel, SetupFailed
from probewatch.core.pods import Exit, PodView, ProbeSpec


class ProbeState(StrEnum):
    UNKNOWN = "unknown"  # Nothing shows what the kubelet thinks of this container.
    WAITING = "waiting"  # It has not passed yet in this container.
    NEVER_READY = "never_ready"  # The same, and it has failed often enough for that to be announced.
    PASSING = "passing"
    RECHECKING = "rechecking"  # It was passing when the kubelet restarted, and the new kubelet has not judged it yet.
    FAILING = "failing"  # A readiness probe that had passed has reached its failure threshold.
    CONDEMNED = "condemned"  # A liveness or startup probe has reached it, so the kubelet kills the container.


class Verdict(Struct, frozen=True, gc=False):
    """What the kubelet thinks of a probe. Only `probe` makes one."""

    state: ProbeState = ProbeState.UNKNOWN
    changed: Moment = NEVER
    is_sure: bool = True  # False: it rests on a guess, and no source has confirmed it since.
    is_first: bool = True  # No change of this probe has been announced yet.
    was_passing: bool = False  # It was, when the last instance of the container stopped.
    condemned_at: float = 0  # The kubelet counts failures anew from here.
    passed_by: float = 0  # The last pass that was announced came no later than this.
    rechecked_by: float = 0  # The same for a restarted kubelet's first pass, which is not announced.

    @property
    def passes(self) -> bool:
        return self.state is ProbeState.PASSING or self.state is ProbeState.RECHECKING


class Pause(Struct, gc=False):
    """A wait between two logged failures that is long enough to hide a success."""

    failures_before: int
    success_at: float
    resumed_at: float


class Run(Struct):
    """Failures of one probe with no known success between them. `runs` writes it."""

    episode_id: str
    began_at: float
    last_failure: Moment
    exact: bool
    failures: int = 0
    streak: int = 0  # Those since the last pause, and under the present container and kubelet.
    before_restart: int = 0  # Those that an earlier kubelet counted.
    last_before_restart: float = 0  # The time of the last of those.
    last_wait: float = 0  # The time between the last two failures, if both were logged.
    crossed: bool = False  # It has reached the threshold.
    message: str | None = None
    failure_class: str | None = None
    classes: list[str] = []
    pauses: list[Pause] = []


class Tally(Struct):
    """One probe's totals for one hour. `tallies` writes it."""

    exact: bool
    failures: int = 0
    successes: int = 0
    errors: int = 0
    flakes: int = 0
    unready_seconds: float = 0
    observed_seconds: float = 0
    state: SummaryState = "unknown"
    classes: dict[str, int] = {}
    counted_since: float | None = None
    urgent: bool = True  # It is new, or has trouble that is not yet reported.
    latency: Histogram | None = None
    cpu_periods: int = 0  # These are the container's, around the calls that may have timed out.
    throttled_periods: int = 0
    throttling_is_announced: bool = False
    reported_timing: int = 0  # This is a checksum of the last.


class Streak(Struct, gc=False, array_like=True):
    """Results of one kind in a row. A scrape does not give their order, so only bounds are known."""

    at_least: int = 0
    at_most: int = 0


class Counted(Struct):
    """One probe's series in `/metrics/probes`. `evidence.counters` writes it."""

    successes: int = 0
    failures: int = 0
    success_streak: Streak = field(default_factory=Streak)
    failure_streak: Streak = field(default_factory=Streak)
    success_at: float = 0  # The last scrape that showed a new success.
    failure_at: float = 0
    streak_cut_at: float = 0  # The last kill, sure or possible, for which the streak of failures has been cut.

    @property
    def result_at(self) -> float:
        return max(self.success_at, self.failure_at)


class Logged(Struct, gc=False):
    """One probe's results in the log, set against the counters. `evidence.log` writes it."""

    failures_ahead: int = 0  # Logged but not yet counted. It is negative when the counters are ahead.
    successes_ahead: int = 0
    behind: Moment | None = None  # The time of the first scrape's worth of failures that it is behind by.
    failures_owed: int = 0  # Taken from the counters while the log was late. Their lines may still come.
    counted_until: float = 0  # Failures up to here were taken from the counters.
    result_at: float = 0
    success_streak: int = 0
    foreseen_at: float = 0  # A failure's verdict was announced from the results alone, and its line may still come.
    initial_value_at: float = 0  # A line that was no verdict may have been this probe's initial value.


class Claim(Struct, frozen=True, gc=False):
    """What pod status says of a startup or readiness probe. `evidence.status` makes it."""

    passing: bool
    changed: Moment
    is_dated: bool  # The pod's own conditions give the time. Otherwise only its arrival does.

    @property
    def due_at(self) -> float:
        """When status could have shown it. After an API outage, that is long before it did."""
        return min(self.changed.latest, self.changed.earliest + STATUS_LAG)


class CountedChange(Struct, frozen=True, gc=False):
    passing: bool
    when: Moment
    undone: Moment | None = None  # Later results prove that it has changed back.


class Crosscheck(Struct, gc=False):
    """How the counters and pod status compare with a probe's verdict. `reconcile` writes it."""

    confirmed_at: float = 0  # The probe's own results last showed that the verdict holds.
    may_have_changed_since: float | None = None  # From then on, the counters allow the opposite verdict.
    unproved_change: Moment = NEVER  # Within these bounds they last allowed a change and a change back.
    counted_change: CountedChange | None = None  # The counters prove it. A better source may yet date it.
    claim: Claim | None = None
    claim_is_ahead: bool = False  # The claim is of a change that has not been announced.
    claims_due: int = 0  # Announced changes that status has yet to show.
    last_due: CountedChange | None = None  # The last change that another source announced before status did.


class Probe(Struct):
    kind: ProbeKind
    covered_from: float  # Failures before this may have been missed.
    accrued_to: float
    spec: ProbeSpec | None = None
    verdict: Verdict = Verdict()
    run: Run | None = None
    long_run_at: float = 0  # The end of the last run that may have reached the threshold unseen.
    errored_at: float | None = None
    last_error_at: float = 0
    stalled_at: float | None = None
    counted: Counted = field(default_factory=Counted)
    logged: Logged = field(default_factory=Logged)
    crosscheck: Crosscheck = field(default_factory=Crosscheck)
    tallies: dict[int, Tally] = {}
    histogram: Histogram | None = None  # As the kubelet last gave it.
    may_have_timed_out_at: float = 0

    @property
    def is_near_a_verdict(self) -> bool:
        """It has yet to pass, or has begun to fail, or one failure is enough."""
        if self.kind == "liveness":
            return False  # A kill shows in readiness only once the container has stopped.
        if self.run or not self.verdict.passes:
            return True
        return self.kind == "readiness" and self.spec is not None and self.spec.threshold == 1

    @property
    def is_at_rest(self) -> bool:
        """It passes, and no source says otherwise. Most probes are so, and work that is done each second skips them."""
        crosscheck = self.crosscheck
        if self.run or self.verdict.state is not ProbeState.PASSING or not self.verdict.is_sure:
            return False
        if crosscheck.counted_change or crosscheck.claims_due:
            return False
        return crosscheck.claim is None or crosscheck.claim.passing


class Kill(Struct, gc=False):
    """A reason for which the kubelet ends a container. It is kept to explain the restart."""

    when: Moment
    cause: RestartCause | None
    evidence: str
    episode_id: str | None = None
    presumed: bool = False
    was_alive: bool = False  # The way in which the last call failed shows that the container was still running.


class Life(StrEnum):
    NOT_STARTED = "not_started"
    RUNNING = "running"
    STOPPED = "stopped"


class Container(Struct):
    """A container of the pod's spec, and its latest instance. `containers` writes it."""

    name: str
    probes: dict[ProbeKind, Probe] = {}
    image: str | None = None
    life: Life = Life.NOT_STARTED
    changed: Moment = NEVER  # When it started or stopped.
    id: str | None = None
    is_in_status: bool = True  # False: only the log or a probe's result has shown this instance.
    restart_count: int = 0
    last_life: Moment = NEVER  # Its bounds enclose the life of the last instance that has stopped.
    death_logged_at: float = 0
    kills: list[Kill] = []
    logged_starts: list[Moment] = []  # Restarts that status has yet to confirm.
    restart_cause: RestartCause = "unknown"  # Of the last restart that was reported.
    restart_cause_is_sure: bool = False
    last_known_exit: Exit | None = None  # Status has none once the kubelet has removed the instance that ended.
    cpu_sample: CpuSample | None = None

    @property
    def stopped_at(self) -> float:
        return self.last_life.latest

    @property
    def running(self) -> bool:
        return self.life is Life.RUNNING

    @property
    def started(self) -> bool:
        return self.running and self._passes("startup")

    @property
    def ready(self) -> bool:
        return self.started and self._passes("readiness")

    @property
    def is_condemned(self) -> bool:
        """A probe has had this instance killed. It may be replaced at any moment, or already have been."""
        own_kills = (kill for kill in self.kills if kill.when.earliest > self.changed.earliest - LOG_DELAY)
        return any(kill.episode_id and kill.when.at > self.changed.at for kill in own_kills)

    @property
    def startup_ended_by(self) -> float:
        """Its other probes are not called before this. A restarted kubelet may run the startup probe again."""
        startup = self.probes.get("startup")
        if startup is None:
            return 0
        return max(startup.verdict.changed.latest, startup.crosscheck.confirmed_at, startup.counted.success_at)

    def _passes(self, kind: ProbeKind) -> bool:
        return kind not in self.probes or self.probes[kind].verdict.passes


class Candidate(Struct, frozen=True, gc=False, order=True):
    """A container that could have caused a line."""

    name: str
    is_past: bool = False  # It has stopped or failed since, so the line no longer says how it is.
    is_silent: bool = False  # If the line is its own, there is nothing to announce.
    may_repeat: bool = False  # It may have passed any number of times.


class Unattributed(Struct):
    """A log line that names a pod but no container: a probe's pass, or a container's start. `attribution` writes it."""

    probe: ProbeKind | None  # None for a start.
    logged_at: float
    when: Moment  # It widens when several such lines could be swapped.
    candidates: list[Candidate]
    failures_since: dict[str, int] = {}  # By container.
    container_id: str | None = None


class Pod(Struct):
    uid: str
    namespace: str
    name: str
    covered_from: float
    mentioned_at: float
    view: PodView | None = None  # The latest status.
    status_at: float = 0
    containers: dict[str, Container] = {}
    ready: bool | None = None  # As last announced.
    changed_at: float = 0
    killed_at: float | None = None  # A container has just been killed, and may be replaced before Ready changes.
    marked_by_controller: bool = False
    terminating: bool = False
    gone_at: float | None = None
    mirror_lost_at: float | None = None
    unattributed: list[Unattributed] = []
    dead_ids: list[str] = []
    sandbox_lost: bool = False
    known_to_kubelet: bool = True  # A kubelet that restarts in an API outage knows only its static pods.
    log_unclear_at: float | None = None  # The log may not show all of this pod. It ends when status confirms the pod.
    unnamed_start_at: float | None = None  # A first start was logged, and status has yet to say whose it was.
    log_overtaken_at: float = 0  # Other sources decided up to here, so older verdict lines are no news.
    setup_failure: SetupFailed | None = None
    reported_blockage: str = ""  # This sums up what the last `found` said of it.


class LogState(StrEnum):
    ABSENT = "absent"  # There is none, or it shows no probes.
    LIVE = "live"
    LATE = "late"  # Others show what it does not, and it is silent. Its next line tells whether it is late or lossy.
    INTERRUPTED = "interrupted"  # Its reader knows of a loss. That ends as soon as the reader goes on.
    LOSSY = "lossy"  # It has left out lines about probes. That ends with the next such line.


class LogHealth(Struct):
    state: LogState = LogState.ABSENT
    level: LogLevel = LogLevel.QUIET
    state_since: float = 0
    complete_since: float = 0  # From here on no line of its level is known to be missing.
    overdue_since: float = 0  # While it is late: the earliest time of what it has yet to show.
    line_at: float = 0
    probe_line_at: float = 0
    success_line_at: float = 0
    successes_since: float = 0  # From here on it shows successes too. It is 0 while it does not.
    read_at: float = 0
    missed_containers: int = 0  # Starts and stops in a row that status showed and the log did not.


class CountersHealth(Struct):
    live: bool = False
    live_since: float = 0
    asked_at: float = 0
    scraped_at: float | None = None
    refused_since: float | None = None


class StatusHealth(Struct):
    live: bool = False
    local: bool = False  # It comes from the kubelet's own Pods API.
    was_local: bool = False
    interrupted: bool = False
    listed_at: float | None = None
    settles_at: float = 0  # After an API outage, it is stale until the kubelet has sent it again.
    seen_at: float = 0
    seen_before_list_at: float = 0
    flicker: Moment = NEVER  # Within these bounds a restarted kubelet may report false changes.


class KubeletHealth(Struct):
    seen_at: float = 0
    process_started_at: float | None = None  # As the counters' page gives it.
    restarted_at: float = 0
    restart_noted_at: float = 0
    restart_is_logged: bool = True


class SourceHealth(Struct):
    """`source_health` writes it."""

    log: LogHealth = field(default_factory=LogHealth)
    counters: CountersHealth = field(default_factory=CountersHealth)
    status: StatusHealth = field(default_factory=StatusHealth)
    kubelet: KubeletHealth = field(default_factory=KubeletHealth)
    has_counted: bool = False  # It has had the log or the counters.
    uncounted_since: float | None = None  # Since then it has had neither.
    blind_since: float | None = None  # Since then it has had no source at all.


class HeldStatus(Struct):
    """Pod status that waits for the next scrape, which shows whether the kubelet has restarted."""

    received_at: float
    view: PodView
    deleted: bool


class NodeState(Struct):
    cluster: str
    node: str
    epoch: str
    began_at: float
    now: float
    source: BatchSource = "agent"
    sequence: int = 0
    reviewed_at: float = 0
    restated_at: float = 0
    counts_sent_at: float = 0
    quiet_counts_sent_at: float = 0
    sources: SourceHealth = field(default_factory=SourceHealth)
    pods: dict[str, Pod] = {}
    uid_by_name: dict[str, str] = {}
    held: list[HeldStatus] = []
