"""Finds the container of a log line that names only its pod: a probe's pass, or a container's start.

Such a line is kept with its candidates, the containers that could have caused it. It gets its owner when other evidence
shows that a candidate did pass or start, or when no other candidate is left. Nothing here changes a verdict.
"""

import math
from typing import NamedTuple

from probewatch.contracts.vocabulary import ProbeKind
from probewatch.core.node.context import Node, ProbeRef, remember
from probewatch.core.node.moments import Moment
from probewatch.core.node.runs import longest_wait
from probewatch.core.node.state import Candidate, Container, Life, Pod, ProbeState, Unattributed
from probewatch.core.node.timing import LONGEST_VERDICT_DELAY, USUAL_VERDICT_DELAY
from probewatch.core.observations import LogLevel


class Owned(NamedTuple):
    owner: Candidate
    line: Unattributed
    when: Moment


def add_pass(node: Node, pod: Pod, kind: ProbeKind, at: float) -> bool:
    """Returns whether any container could have caused it."""
    candidates = []
    refs = list(node.probes_of(pod, kind))
    # In exact mode, the success that earned a verdict is logged just before it.
    succeeded = [ref for ref in refs if _has_just_succeeded(ref, at) and _could_have_passed(ref, at)]
    for ref in succeeded if node.log_shows_probes_of(pod) and succeeded else refs:
        container = ref.container
        verdict = ref.probe.verdict
        could_have_passed = _could_have_passed(ref, at) and not _was_last_called_before_its_end(ref, at)
        # The line may have waited behind that of the container's death. A replacement that runs is the likelier owner.
        if at - container.stopped_at <= USUAL_VERDICT_DELAY and not (container.running and could_have_passed):
            if _could_have_passed_before_its_end(ref):
                candidates.append(Candidate(container.name, is_past=True, is_silent=container.changed.width > 0))
            elif _ended_before_it_was_rechecked(ref):
                candidates.append(Candidate(container.name, is_past=True, is_silent=True))
        if could_have_passed:
            candidates.append(Candidate(container.name, is_silent=verdict.passes))
    if candidates and not succeeded:  # One that seems to have been passing may have failed in a line that was lost.
        named = {candidate.name for candidate in candidates}
        others = {ref.container.name for ref in refs if _has_just_succeeded(ref, at)} - named
        candidates += [Candidate(name, is_silent=True) for name in sorted(others)]
        candidates += [
            Candidate(ref.container.name)
            for ref in refs
            if ref.container.name not in named and _may_have_started_in_a_lost_line(ref, at)
        ]
    if candidates:
        remember(pod.unattributed, Unattributed(kind, at, Moment.exactly(at), candidates))
    return bool(candidates)


def _has_just_succeeded(ref: ProbeRef, at: float) -> bool:
    logged = ref.probe.logged
    return logged.success_streak > 0 and at - logged.result_at <= USUAL_VERDICT_DELAY


def _may_have_started_in_a_lost_line(ref: ProbeRef, at: float) -> bool:
    """A replacement's initial value is logged too, and its first call follows soon."""
    initial_value_at = ref.probe.logged.initial_value_at
    spec = ref.probe.spec
    if spec is None or ref.container.life is not Life.STOPPED or initial_value_at <= ref.container.stopped_at:
        return False
    since_first_turn = at - initial_value_at - spec.initial_delay
    return -LONGEST_VERDICT_DELAY <= since_first_turn <= longest_wait(ref)


def _was_last_called_before_its_end(ref: ProbeRef, at: float) -> bool:
    """In exact mode a replacement's pass follows a success of its own."""
    result_at = ref.probe.logged.result_at
    return ref.node.log_shows_successes and at - USUAL_VERDICT_DELAY <= result_at <= ref.container.stopped_at


def _could_have_passed_before_its_end(ref: ProbeRef) -> bool:
    _, _, container, probe = ref
    startup = container.probes.get("startup")
    if probe.kind == "readiness" and startup and startup.spec and not startup.verdict.was_passing:
        # Readiness waits for the startup probe, except under a `started` that is inherited for one of its periods.
        if container.last_life.width > startup.spec.period + startup.spec.timeout + LONGEST_VERDICT_DELAY:
            return False
    return not probe.verdict.was_passing


def _ended_before_it_was_rechecked(ref: ProbeRef) -> bool:
    """A restarted kubelet logs its first pass of a probe that had been passing, which is no news."""
    verdict = ref.probe.verdict
    return verdict.was_passing and max(verdict.passed_by, verdict.rechecked_by) < ref.node.sources.kubelet.restarted_at


def _could_have_passed(ref: ProbeRef, at: float) -> bool:
    node, pod, container, probe = ref
    if not node.log_shows_probes_of(pod):
        return True
    is_known_not_to_run = container.life is Life.STOPPED or (container.life is Life.NOT_STARTED and pod.view)
    if is_known_not_to_run and node.log_shows_all_of(pod):
        return bool(starts_of(pod, container.name))
    if container.running and probe.spec and node.log_shows_all_of(pod):
        # The log shows a start up to a second late, and the kubelet makes no call during the initial delay.
        if at < container.changed.earliest + probe.spec.initial_delay - LONGEST_VERDICT_DELAY:
            return False
    if probe.kind == "readiness" and container.running and node.log_shows_all_of(pod):
        if at > _last_possible_pass_before_startup(ref):
            return False
    if probe.verdict.state is not ProbeState.PASSING or not probe.verdict.is_sure:
        return True
    if probe.kind == "startup" and (probe.run or _has_just_succeeded(ref, at)):
        return True  # A restarted kubelet is running it again.
    if _has_passed_only_before_its_startup(ref):
        return True
    if at < probe.verdict.rechecked_by:
        return True  # The line is late, and another source has shown that pass first.
    # It may have failed in a line that was lost, or have been replaced unseen.
    crosscheck = probe.crosscheck
    if crosscheck.claim_is_ahead or crosscheck.counted_change or probe.logged.failures_ahead < 0:
        return True
    if container.is_condemned and node.sources.log.level is not LogLevel.CONTAINERS:
        return True
    return bool(probe.run and probe.spec and probe.run.failures >= probe.spec.threshold)


def _last_possible_pass_before_startup(ref: ProbeRef) -> float:
    """While a startup probe is being called, the readiness probe is not. Only a call that was under way can pass."""
    _, pod, container, probe = ref
    startup = container.probes.get("startup")
    if not (probe.spec and startup and startup.spec and startup.run) or startup.verdict.passes:
        return math.inf
    if any(line.probe == "startup" for line in pod.unattributed):
        return math.inf  # It may have started.
    if pod.terminating or any(kill.when.latest > container.changed.latest for kill in container.kills):
        return math.inf  # Deletion makes it count as started.
    failures = [at for at in (startup.run.began_at, startup.run.last_failure.at) if at > container.changed.latest]
    still_running = max(0, probe.spec.timeout - startup.spec.period)
    return min(failures, default=math.inf) + still_running + USUAL_VERDICT_DELAY


def _has_passed_only_before_its_startup(ref: ProbeRef) -> bool:
    """Unless status has shown it since, that pass may have been the last instance's."""
    _, _, container, probe = ref
    startup = container.probes.get("startup")
    claim = probe.crosscheck.claim
    if probe.kind != "readiness" or startup is None or (claim and claim.passing):
        return False
    return probe.verdict.changed.latest < startup.verdict.changed.earliest


def add_start(pod: Pod, container_id: str, at: float, stopped: list[Container]) -> None:
    candidates = [Candidate(container.name) for container in stopped]
    remember(pod.unattributed, Unattributed(None, at, Moment.exactly(at), candidates, container_id=container_id))


def lines_of(ref: ProbeRef) -> list[Unattributed]:
    """The passes that may be this probe's, in its container's present instance."""
    return [line for line in ref.pod.unattributed if line.probe == ref.probe.kind and _find(line, ref.container.name)]


def has_line_set_aside(ref: ProbeRef, proof: Moment) -> bool:
    """A pass within these bounds was taken to be the last instance's, and may be this one's."""
    lines = (line for line in ref.pod.unattributed if line.probe == ref.probe.kind)
    return any(_find(line, ref.container.name, is_past=True) for line in lines if line.logged_at >= proof.earliest)


def starts_of(pod: Pod, name: str) -> list[Unattributed]:
    return [line for line in pod.unattributed if line.probe is None and _find(line, name)]


def _find(line: Unattributed, name: str, *, is_past: bool = False) -> Candidate | None:
    return next((each for each in line.candidates if (each.name, each.is_past) == (name, is_past)), None)


def take(ref: ProbeRef, proof: Moment, *, is_past: bool = False) -> Owned | None:
    """Other evidence shows that this probe passed within these bounds."""
    fitting = []
    for line in ref.pod.unattributed:
        owner = _find(line, ref.container.name, is_past=is_past)
        is_in_time = proof.earliest <= line.when.latest and line.when.earliest <= proof.latest + USUAL_VERDICT_DELAY
        if line.probe == ref.probe.kind and owner and is_in_time and not (is_past and owner.is_silent):
            fitting.append((line, owner))
    if not fitting:
        return None
    line, owner = min(fitting, key=lambda each: abs(each[0].logged_at - proof.at))
    return _give(ref.pod, line, owner, [each for each, _ in fitting])


def take_start(pod: Pod, name: str, result_at: float) -> Owned | None:
    """A probe of this container has given a result, so it has started."""
    fitting = [line for line in starts_of(pod, name) if line.when.earliest <= result_at]
    return _give(pod, fitting[0], Candidate(name), fitting) if fitting else None


def take_next_certain(pod: Pod) -> Owned | None:
    """Finds a line with one candidate left, or a group of lines with no more candidates than lines.

    The second proves something only if each candidate can own just one of them.
    """
    for line in sorted(pod.unattributed, key=lambda line: len(line.candidates)):
        everyone = set(line.candidates)
        group = [other for other in pod.unattributed if other.probe == line.probe and set(other.candidates) <= everyone]
        if len(group) >= len(everyone) and not (len(everyone) > 1 and any(each.may_repeat for each in everyone)):
            # Each owns one of them. The one whose call was due first is likeliest to own the first.
            owner = min(group[0].candidates, key=lambda each: _last_failure_at(pod, each.name, line.probe))
            return _give(pod, group[0], owner, group[: len(everyone)])
    return None


def _last_failure_at(pod: Pod, name: str, kind: ProbeKind | None) -> float:
    container = pod.containers[name]
    probe = container.probes.get(kind) if kind else None
    return probe.run.last_failure.at if probe and probe.run else container.changed.at


def _give(pod: Pod, line: Unattributed, owner: Candidate, swappable: list[Unattributed]) -> Owned:
    """It owns one of `swappable`, and nothing says which. So each of those may stand for any other."""
    earliest = min(each.when.earliest for each in swappable)
    latest = max(each.when.latest for each in swappable)
    everyone = sorted({candidate for each in swappable for candidate in each.candidates})
    for each in swappable:
        each.when = Moment.between(earliest, latest, each.logged_at)
        each.candidates = list(everyone)
        if len(swappable) > 1:
            each.container_id = None
    pod.unattributed = [other for other in pod.unattributed if other is not line]
    others = [other for other in pod.unattributed if other.probe == line.probe and not _may_repeat(other, owner)]
    _exclude(pod, others, owner.name, is_past=owner.is_past)
    return Owned(owner, line, line.when)


def _may_repeat(line: Unattributed, owner: Candidate) -> bool:
    return owner.is_past and any(each.name == owner.name and each.may_repeat for each in line.candidates)


def _exclude(pod: Pod, lines: list[Unattributed], name: str, *, is_past: bool = False) -> None:
    for line in lines:
        line.candidates = [each for each in line.candidates if (each.name, each.is_past) != (name, is_past)]
    pod.unattributed = [line for line in pod.unattributed if line.candidates]


def exclude_if_no_success(ref: ProbeRef, scraped_from: float) -> None:
    """The counters have covered a line's time, and show no success of this probe then."""
    node, pod, container, probe = ref
    known_from = max(node.sources.counters.live_since, node.sources.kubelet.restart_noted_at, probe.counted.success_at)
    covered = [
        line
        for line in pod.unattributed
        if line.probe == probe.kind
        and known_from < line.when.earliest - USUAL_VERDICT_DELAY
        and line.when.latest <= scraped_from
    ]
    _exclude(pod, covered, container.name)
    _exclude(pod, covered, container.name, is_past=True)


def count_failure(ref: ProbeRef) -> None:
    """A container that had passed and then kept failing would have had a verdict of its own by now."""
    name = ref.container.name
    run = ref.probe.run
    spec = ref.probe.spec
    for line in lines_of(ref):
        line.failures_since[name] = line.failures_since.get(name, 0) + 1
        if run and spec and line.failures_since[name] > spec.threshold and run.streak >= line.failures_since[name]:
            if line.when.width == 0 and ref.node.log_shows_probes_of(ref.pod) and not _has_skipped_a_turn(ref, line):
                _exclude(ref.pod, [line], name)


def _has_skipped_a_turn(ref: ProbeRef, line: Unattributed) -> bool:
    """A success may then have broken the streak."""
    assert ref.probe.spec is not None
    failures = line.failures_since[ref.container.name]
    return ref.probe.logged.result_at - line.logged_at > (failures + 0.5) * ref.probe.spec.period


def retire_candidate(pod: Pod, name: str, when: Moment, kind: ProbeKind | None = None) -> None:
    """The container has stopped, or the verdict of its `kind` of probe has moved on. It may own earlier lines."""
    for line in pod.unattributed:
        candidate = _find(line, name)
        if candidate is None or line.probe is None or kind not in (None, line.probe):
            continue
        is_later = line.when.earliest > when.latest
        if is_later and kind is None:
            continue
        # Status will show a later pass, or one that may be the replacement's, so this line must not announce it too.
        is_silent = candidate.is_silent or is_later or (kind is None and line.when.latest > when.earliest)
        others = (each for each in line.candidates if each != candidate)
        line.candidates = sorted({*others, Candidate(name, is_past=True, is_silent=is_silent)})


def add_past_candidate(ref: ProbeRef) -> None:
    """It may have passed and failed again, and could then own other lines as well."""
    for line in lines_of(ref):
        earlier_pass = Candidate(ref.container.name, is_past=True, is_silent=True, may_repeat=True)
        line.candidates = sorted({*line.candidates, earlier_pass})


def forget_start_candidate(pod: Pod, name: str, container_id: str | None) -> None:
    """The container is known to have started."""
    if container_id:
        forget_start(pod, container_id)
    _exclude(pod, starts_of(pod, name), name)


def forget_start(pod: Pod, container_id: str) -> None:
    pod.unattributed = [line for line in pod.unattributed if line.container_id != container_id]


def forget_lines_before(pod: Pod, time: float) -> None:
    pod.unattributed = [line for line in pod.unattributed if line.logged_at >= time]


def silence_that_proves_a_pass(ref: ProbeRef) -> Moment | None:
    """A probe that is being called, and whose failures and errors have stopped, has passed."""
    node, pod, container, probe = ref
    if probe.spec is None or not container.running or not node.log_shows_all_of(pod):
        return None
    if probe.verdict.state is ProbeState.PASSING:
        return None  # Its silence is no news.
    if ref.may_have_passed_with_no_line():
        return None  # Then it does not show that a line is its own.
    startup = container.probes.get("startup")
    if probe.kind == "readiness" and startup and startup.verdict.state is not ProbeState.PASSING:
        return None
    if probe.kind == "startup" and probe.verdict.state is not ProbeState.WAITING:
        return None
    last_failure_at = probe.run.last_failure.latest if probe.run else 0
    quiet_from = max(last_failure_at, probe.last_error_at, container.changed.earliest)
    called_from = max(
        quiet_from,
        container.changed.latest + probe.spec.initial_delay,
        container.startup_ended_by if probe.kind == "readiness" else 0,
        node.sources.kubelet.restart_noted_at + probe.spec.period,
    )
    passed_by = called_from + (probe.spec.success_threshold - 1) * probe.spec.period + longest_wait(ref)
    if node.sources.log.line_at <= passed_by:
        return None
    return Moment.between(quiet_from, passed_by, called_from + probe.spec.success_threshold * probe.spec.period)


def success_just_logged(node: Node, pod: Pod, kind: ProbeKind, at: float) -> tuple[ProbeRef, float] | None:
    """In exact mode, the success that earned a verdict is logged with its container just before it."""
    found = []
    for ref in node.probes_of(pod, kind):
        logged = ref.probe.logged
        spec = ref.probe.spec
        has_earned_it = logged.success_streak == (spec.success_threshold if spec else 1)
        has_earned_it &= not lines_of(ref)  # A streak goes on across a restart, so an earlier line may be its own.
        if has_earned_it and at - logged.result_at <= LONGEST_VERDICT_DELAY:
            # With no verdict and no failures before, it may just be the first success that was seen.
            state = ref.probe.verdict.state
            if state is not ProbeState.PASSING and (state is not ProbeState.UNKNOWN or ref.probe.run):
                found.append((ref, logged.result_at))
    return min(found, key=lambda each: each[1], default=None)
