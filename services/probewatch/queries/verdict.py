"""Puts a history into plain sentences, and points out probes that are badly configured or cannot run."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from probewatch.contracts.faults import BLOCKED
from probewatch.contracts.records import Change, Summary
from probewatch.contracts.states import PodRecord, Trouble
from probewatch.contracts.times import spoken_duration
from probewatch.contracts.wording import counted, describe, reason_in_words
from probewatch.core.problems import conditions
from probewatch.core.problems.cluster import problem_of
from probewatch.core.problems.retelling import Retelling
from probewatch.queries.clock import Clock
from probewatch.queries.history import History

NEARLY_EXHAUSTED = 0.8
LATEST = 3  # Each pod gets at most this many sentences of each sort.
MAX_PODS = 10
_KEEP_UNREADY = frozenset({"unready", "never_ready", "startup_failed", *BLOCKED.values()})


class _Times(NamedTuple):
    """Writes the times of one history. They have dates if it has several days."""

    clock: Clock
    has_dates: bool

    def at(self, when: Change | float) -> str:
        local = self.clock.local(when if isinstance(when, int | float) else when.time)
        return f"{local:%d %b %H:%M %Z}" if self.has_dates else f"{local:%H:%M}"


def _times_of(history: History, clock: Clock | None) -> _Times:
    clock = clock or Clock()
    moments = [change.time.timestamp() for change in history.changes]
    moments += filter(None, [history.selection.since, history.until])
    return _Times(clock, bool(moments) and not clock.is_one_day(min(moments), max(moments)))


def verdict(history: History, clock: Clock | None = None) -> list[str]:
    changes = history.changes
    times = _times_of(history, clock)
    by_pod: dict[str, list[Change]] = defaultdict(list)
    for change in changes:
        if change.pod_uid:
            by_pod[change.pod_uid].append(change)
    lines = [*_about_nodes(changes, times), *_about_the_beginning(history, by_pod, times)]
    lines += _about_pods(by_pod, times)
    lines += _about_events(by_pod, history.summaries, times)
    if not (lines or by_pod):
        if any(summary.failures for summary in history.summaries):
            return ["Its state did not change in this span, but its probes failed: see the hours below."]
        if history.earlier:
            return ["Nothing changed in this span."]
        return ["Nothing is recorded in this span. Either nothing changed, or the name or --cluster is wrong."]
    lines = lines or ["No probe reached its threshold in this span, and nothing restarted."]
    unseen = sum(change.duration_seconds or 0 for change in changes if change.kind in ("gap", "node_back"))
    if unseen:
        lines.append(f"For {spoken_duration(unseen)} its node was not fully seen, so changes may be missing.")
    return lines


def _about_the_beginning(history: History, by_pod: dict[str, list[Change]], times: _Times) -> list[str]:
    """The pods that were already down when the span began."""
    retelling = Retelling()
    earlier = history.earlier
    last_of = {each.pod_uid: each for each in earlier}
    of_doubtful_pods = (each for each in earlier if not _ends_unreadiness(last_of[each.pod_uid]))
    states = {update.key: update.record for update in map(retelling.apply, of_doubtful_pods)}
    lines = []
    for pod in states.values():
        if not isinstance(pod, PodRecord) or not (troubles := _keeping_unready(pod)):
            continue
        trouble = problem_of(pod, None, math.inf) or troubles[0]
        why = f": it {reason_in_words(trouble.reason)}" if trouble.reason else ""
        end = next((each for each in by_pod.get(pod.pod_uid, ()) if _ends_unreadiness(each)), None)
        until = f"until {times.at(end)}" if end else "and stayed so throughout"
        is_of_the_day = times.clock.is_one_day(pod.changed_at, history.selection.since or 0)
        since = times._replace(has_dates=times.has_dates or not is_of_the_day).at(pod.changed_at)
        lines.append(f"{pod.pod} was already unready, since {since}, {until}{why}.")
    if len(lines) > MAX_PODS:
        lines[MAX_PODS:] = [f"{len(lines) - MAX_PODS} more pods were already unready."]
    return lines


def _ends_unreadiness(change: Change) -> bool:
    return change.kind in ("pod_ready", "found_ready") or conditions.shows_departure(change)


def _about_events(by_pod: dict[str, list[Change]], summaries: list[Summary], times: _Times) -> list[str]:
    """Events count failures, and say neither whether a threshold was reached nor when a probe passed."""
    failures = Counter[tuple[str | None, ...]]()
    for summary in summaries:
        failures[summary.pod_uid, summary.container, summary.probe] += summary.failures
    lines: dict[tuple[str | None, ...], str] = {}
    for uid, changes in by_pod.items():
        if any(each.kind in ("pod_ready", "found_ready", "pod_unready", "found_unready") for each in changes):
            continue
        for change in changes:
            key = (uid, change.container, change.probe)
            if change.kind == "failing" and change.evidence == ("Event",) and key not in lines:
                count = max(failures[key], change.failures or 1)
                lines[key] = (
                    f"The {change.probe} probe of {change.pod} failed at least {counted(count, 'time')}, from "
                    f"{times.at(change)} on. Events do not say whether that reached its threshold."
                )
    worst = sorted(lines, key=lambda key: -failures[key])
    rest = [f"{len(worst) - MAX_PODS} more probes failed."] if len(worst) > MAX_PODS else []
    return [lines[key] for key in worst[:MAX_PODS]] + rest


def _about_nodes(changes: list[Change], times: _Times) -> Iterator[str]:
    by_node: dict[str | None, list[Change]] = defaultdict(list)
    for change in changes:
        if change.kind in ("node_not_ready", "node_ready"):
            by_node[change.node].append(change)
    for node, (*_, last) in list(by_node.items())[-MAX_PODS:]:
        at = times.at(last)
        if last.kind == "node_not_ready":
            yield f"Node {node} has not been ready since {at}: {describe(last) or 'it gave no reason.'}"
        else:
            yield f"Node {node} was not ready for {spoken_duration(last.duration_seconds or 0)}, until {at}."


def _departure_in(changes: list[Change]) -> Change | None:
    return next((each for each in changes if each.kind in conditions.POD_ENDS), None)


def _about_blockages(changes: list[Change], times: _Times) -> Iterator[str]:
    ends = [change for change in changes if change.kind == "unblocked"]
    for blocked in [change for change in changes if change.kind == "blocked"][-LATEST:]:
        own_ends = (each for each in ends if each.cause == blocked.cause and each.time >= blocked.time)
        end = next(own_ends, None) or _departure_in(changes)
        began = times.at(conditions.began_at(blocked))
        span = f"was blocked from {began} to {times.at(end)}" if end else f"has been blocked since {began}"
        container = f" (container {blocked.container})" if blocked.container else ""
        yield f"{span}: it {describe(blocked).rstrip('.')}{container}."


def _about_pods(by_pod: dict[str, list[Change]], times: _Times) -> list[str]:
    sentences = {uid: list(_about_pod(changes, times)) for uid, changes in by_pod.items()}
    down = {uid for uid, changes in by_pod.items() if _is_still_down(changes)}
    # Pods that are still down come first, so that recovered ones never take their place.
    eventful = sorted((uid for uid in by_pod if sentences[uid]), key=lambda uid: (uid in down, by_pod[uid][-1].time))
    shown = sorted(eventful[-MAX_PODS:], key=lambda uid: (uid not in down, by_pod[uid][0].time))
    lines = []
    if down and len(by_pod) > 1:
        lines.append(
            f"{len(down)} of these {len(by_pod)} pods {'was' if len(down) == 1 else 'were'} last seen unready."
        )
    for uid in shown:
        for sentence in sentences[uid]:
            if len(by_pod) > 1:
                lines.append(f"{_pod_name(uid, by_pod)} {sentence}")
            else:
                lines.append(sentence[0].upper() + sentence[1:])
    if len(eventful) > MAX_PODS:
        lines.append(f"{len(eventful) - MAX_PODS} more pods are in the timeline.")
    return lines


def _is_still_down(changes: list[Change]) -> bool:
    retelling = Retelling()
    *_, (_, pod, _) = map(retelling.apply, changes)
    return isinstance(pod, PodRecord) and bool(_keeping_unready(pod))


def _keeping_unready(pod: PodRecord) -> list[Trouble]:
    lasting = (each for each in pod.troubles if each.ended_at is None and each.kind in _KEEP_UNREADY)
    return [] if pod.ready else list(lasting)


def _pod_name(uid: str, by_pod: dict[str, list[Change]]) -> str:
    """A StatefulSet gives a new pod its predecessor's name, so a name that is shared gets part of the UID."""
    name = by_pod[uid][0].pod
    names = [first.pod for first, *_ in by_pod.values()]
    if names.count(name) > 1:
        return f"{name} ({uid[:8]})"
    return f"{name}"


def _failures(change: Change) -> str:
    count = change.failures or 1
    if count > 1:
        times = f"{count} times" if change.exact else f"at least {count} times"
    elif count == 1 and change.exact:
        times = "once"
    else:
        times = f"{count} time" if change.exact else f"at least {count} time"
    return ", ".join(filter(None, [f"{change.probe} failed {times}", _class(change)]))


def _class(change: Change) -> str:
    return (change.failure_class or "").replace("http_", "HTTP ").replace("grpc_", "gRPC ").replace("other", "")


def _about_pod(changes: list[Change], times: _Times) -> Iterator[str]:
    yield from _about_blockages(changes, times)
    failures = {change.episode_id: change for change in changes if change.kind == "failed"}
    restarts = [change for change in changes if change.kind == "restarted"]
    if len(restarts) > LATEST:
        yield f"restarted {len(restarts)} times; the last {LATEST} follow."
    for restart in restarts[-LATEST:]:
        cause = failures.get(restart.episode_id) if restart.episode_id else None
        why = _failures(cause) if cause else describe(restart)
        yield f"restarted at {times.at(restart)}: {why} (container {restart.container})."
    explained = {restart.episode_id for restart in restarts}
    for kill in [c for c in failures.values() if c.probe != "readiness" and c.episode_id not in explained][-LATEST:]:
        yield f"was marked to be killed at {times.at(kill)}: {_failures(kill)} (container {kill.container})."
    yield from _about_readiness(changes, times)
    if flapping := next((c for c in reversed(changes) if c.kind in ("flapping", "settled")), None):
        state = "began to flap at" if _departure_in(changes) else "has been flapping since"
        if flapping.kind == "settled":
            state = "flapped, and settled at"
        yield f"{state} {times.at(flapping)}."
    if gone := next((change for change in changes if change.kind == "gone"), None):
        yield f"was deleted at {times.at(gone)}."


def _about_readiness(changes: list[Change], times: _Times) -> Iterator[str]:
    departure = _departure_in(changes)
    readiness_failures = [c for c in changes if c.kind in ("failed", "never_ready") and c.probe == "readiness"]
    passes = [change for change in changes if (change.kind, change.probe) == ("passed", "readiness")]
    # A container that is being restarted fails its readiness probe too, and the restarts have been told.
    if any(change.kind == "blocked" and change.restart_count for change in changes):
        readiness_failures = [change for change in readiness_failures if change.kind == "failed"]
    if len(readiness_failures) > LATEST:
        yield f"turned unready {len(readiness_failures)} times; the last {LATEST} follow."
    is_told_as_unready = False
    for failure in readiness_failures[-LATEST:]:
        later = (each for each in passes if each.container == failure.container and each.time > failure.time)
        if end := next(later, None):
            lasted = spoken_duration((end.time - failure.time).total_seconds())
            yield f"was unready at {times.at(failure)} for {lasted}: {_failures(end if end.failures else failure)}."
        elif departure:
            yield f"was unready from {times.at(failure)} until it left at {times.at(departure)}: {_failures(failure)}."
        else:
            is_told_as_unready = True
            state = "has never been ready, as of" if failure.kind == "never_ready" else "has been unready since"
            yield f"{state} {times.at(failure)}: {_failures(failure)}."
    kinds = ("pod_ready", "found_ready", "pod_unready", "found_unready", "finished")
    last = next((change for change in reversed(changes) if change.kind in kinds), None)
    if last and last.kind.endswith("unready") and not (last.terminating or departure):
        if last.cause != "readiness_probe" or not is_told_as_unready:
            yield f"was last seen unready, at {times.at(last)}: {describe(last)}."


def advice(history: History, clock: Clock | None = None) -> list[str]:
    times = _times_of(history, clock)
    changes = history.changes
    found = {}
    ran = {(s.pod_uid, s.container, s.probe) for s in history.summaries if s.failures or s.successes}
    ran |= {(c.pod_uid, c.container, c.probe) for c in changes if c.kind in ("failing", "passed", "recovered")}
    for change in changes:
        which = f"The {change.probe} probe" if change.probe else "A probe"
        probe = f"{which} of {change.container or change.pod}"
        used = change.failures or 0
        allowed = change.threshold
        if (change.kind, change.probe) == ("passed", "startup") and allowed and used >= NEARLY_EXHAUSTED * allowed:
            text = f"{probe} nearly used its budget: {used} of {allowed} failures. Raise failureThreshold."
        elif change.kind == "warning" and "redirect" in (change.message or ""):
            text = f"{probe} passes only by a redirect that is not followed, so it checks nothing. Probe the real path."
        elif change.kind == "warning":
            text = f"{probe} passes only with a warning: {change.message}"
        elif change.kind == "errored":
            never = (change.pod_uid, change.container, change.probe) not in ran
            effect = "the pod cannot turn ready" if change.probe in ("readiness", "startup") else "it protects nothing"
            fault = f"never ran, so {effect}" if never else "could not run for a while"
            text = f"{probe} {fault}: {change.message}"
        elif change.kind == "stalled":
            text = f"{probe} stopped being called at {times.at(change)}. Look at the container runtime."
        else:
            continue
        found[change.container, change.probe, change.kind] = text
    findings = [f"{each.workload}: {each.summary}" for each in history.findings[:MAX_PODS]]
    return findings + list(found.values())
