"""What pod status says of a probe, weighed against the log and the counters. Status can be late or false."""

from probewatch.core.node import coverage, passes
from probewatch.core.node.context import Subject
from probewatch.core.node.state import Claim
from probewatch.core.node.verdicts import STATUS, fail, succeed
from probewatch.core.pods import ContainerView, PodView

PROMPT = 2.0  # status that is received this soon after its whole-second date is dated by its receipt
LOG_HEAD_START = 3.0
STATUS_LAG = 12.0  # how far status may trail a verdict when many pods change at once
SILENT_NEVER_READY_SLACK = 30.0


def receive(subject: Subject, view: PodView, status: ContainerView, at: float) -> None:
    node, _, container, probe = subject
    if probe.kind == "liveness":
        return
    passing = status.ready if probe.kind == "readiness" else status.started
    since = view.since("ContainersReady") if view.holds("ContainersReady") == passing else None
    before = probe.claim
    is_news = before is None or before.passing != passing
    # With several containers the condition also moves for the others, so it dates no claim that still stands.
    stands = before and (before.since == since or (len(view.containers) > 1 and before.received_at > probe.changed_at))
    if stands and not is_news:
        return
    claim = probe.claim = Claim(passing, since, at, *_date(subject, since, at, is_news=is_news))
    refused_since = node.sources.refused_since
    if passing != probe.passing and refused_since is not None and container.shaky_until < refused_since:
        coverage.shake(container, refused_since, at)  # a restart's flicker can come before the first good scrape
    if node.sources.log_level and passing and is_news and not probe.passing:
        passes.claim(subject)  # also after a kubelet restart, since no logged verdict goes with a false one
    if container.shaky_from <= at < container.shaky_until:
        return
    if passing == probe.passing:
        probe.counter.murky_until = 0
    elif node.sources.log_level:
        return
    elif at > node.sources.pods_settle_at and is_news:
        if claim.dated + (claim.date_error or 0) > probe.changed_at:
            _adopt(subject, claim)
    elif since and since + 1 > probe.changed_at and (is_news or len(view.containers) == 1):
        _adopt(subject, claim)  # it may be stale, but its own date shows that it is the later word


def _date(subject: Subject, since: float | None, at: float, *, is_news: bool) -> tuple[float, float | None]:
    """When the claimed change happened, and how far off that may be."""
    node, pod, container, probe = subject
    if len(pod.containers) == 1 and probe.kind == "readiness" and since is not None:
        return (since, 1) if at - since > PROMPT else (at, None)
    if is_news and at > node.sources.pods_settle_at:
        return at, None
    earliest = max(probe.changed_at, container.changed_at)
    dated = since if since is not None and since >= earliest else at
    return dated, max(dated - earliest, at - dated) + 1


def review(subject: Subject) -> None:
    """Believes status that has disagreed for long, unless the probe's own results have contradicted it since."""
    node, _, container, probe = subject
    claim, now = probe.claim, node.state.now
    if not claim or not node.status_is_current or now < container.shaky_until or not container.running:
        return
    if claim.passing == probe.passing:
        _presume_never_ready(subject)
        return
    contrary_at = (probe.run.last_at if probe.run else 0) if claim.passing else probe.counter.succeeded_at - PROMPT
    if max(contrary_at, probe.changed_at) >= claim.received_at:
        return
    if (
        probe.resumed
        and max(probe.run.last_at if probe.run else 0, probe.counter.succeeded_at) > node.sources.restart_noted_at
    ):
        return  # it is being probed anew, and its own results will decide
    if now < max(claim.received_at + LOG_HEAD_START, probe.changed_at + STATUS_LAG):
        return
    if claim.passing and passes.claim(subject):
        return
    if claim.passing or probe.kind == "readiness":
        # Readable counters show better whether the log has lost lines.
        blameless = probe.resumed or subject.pod.log_is_unclear or node.sources.counters_live
        if not blameless and node.sources.log_level_since < claim.dated:
            coverage.distrust_log(node, claim.dated - STATUS_LAG)
        _adopt(subject, claim)


def _adopt(subject: Subject, claim: Claim) -> None:
    if claim.passing:
        succeed(subject, claim.dated, STATUS, claim.date_error)
    elif subject.probe.kind == "readiness":  # a started container never stops being started
        fail(subject, claim.dated, STATUS, claim.date_error)


def _presume_never_ready(subject: Subject) -> None:
    """With status alone, the time that has passed is the only sign of the threshold."""
    node, _, container, probe = subject
    waiting = probe.kind == "readiness" and not (probe.passing or probe.has_passed or probe.told_never_ready)
    if not waiting or not probe.spec or not container.started or node.sources.counts_failures:
        return
    startup = container.probes.get("startup")
    first_probe_at = max(container.changed_at + probe.spec.initial_delay, startup.changed_at if startup else 0)
    turns = probe.spec.threshold + probe.spec.success_threshold
    allowed = turns * (probe.spec.period + probe.spec.timeout) + SILENT_NEVER_READY_SLACK
    if node.state.now > first_probe_at + allowed:
        probe.told_never_ready = probe.ever_changed = True
        evidence = f"still unready after {allowed:.0f} s of probing; no source counts its failures"
        at = first_probe_at + probe.spec.threshold * probe.spec.period
        subject.emit("never_ready", at, failures=0, exact=False, evidence=(evidence,), time_error_seconds=allowed)
