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
    if probe.claim and (probe.claim.passing, probe.claim.since) == (passing, since):
        return
    claim = probe.claim = Claim(passing, since, at, *_date(subject, since, at))
    refused_since = node.sources.refused_since
    if passing != probe.passing and refused_since is not None and container.shaky_until < refused_since:
        coverage.shake(container, at)  # a restart's flicker can come before the first good scrape
    if at < container.shaky_until:
        return
    if passing == probe.passing:
        probe.counter.murky_until = 0
    elif node.sources.log_level:
        if passing:
            passes.claim(subject)
    elif claim.dated + (claim.date_error or 0) > probe.changed_at:
        _adopt(subject, claim)


def _date(subject: Subject, since: float | None, at: float) -> tuple[float, float | None]:
    node, pod, container, probe = subject
    earliest = max(probe.changed_at, container.changed_at)
    alone = len(pod.containers) == 1 and probe.kind == "readiness"
    # With several containers, the condition's date may be another's doing.
    moved_now = pod.view is not None and pod.view.since("ContainersReady") != since
    if since is not None and at - since > PROMPT and (alone or (moved_now and since >= earliest)):
        return since, 1 if alone else since - earliest + 1
    late = at < node.sources.pods_settle_at and not (since and moved_now)
    return at, at - earliest if late and earliest else None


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
    if now < max(claim.received_at + LOG_HEAD_START, probe.changed_at + STATUS_LAG):
        return
    if claim.passing and passes.claim(subject):
        return
    if claim.passing or probe.kind == "readiness":
        if not probe.resumed and not subject.pod.log_is_unclear and node.sources.log_level_since < claim.dated:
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
