"""Puts a history into plain sentences, and points out probes that are badly configured or cannot run."""

from collections import defaultdict
from collections.abc import Iterator

from probewatch.contracts.faults import BLOCKED
from probewatch.contracts.records import Change
from probewatch.contracts.states import PodRecord
from probewatch.contracts.times import spoken_duration, to_datetime
from probewatch.contracts.wording import describe
from probewatch.core.problems import conditions
from probewatch.core.problems.retelling import Retelling
from probewatch.queries.history import History

NEARLY_EXHAUSTED = 0.8
LATEST = 3  # Each pod gets at most this many sentences of each sort.
MAX_PODS = 10
_KEEP_UNREADY = frozenset({"unready", "never_ready", "startup_failed", *BLOCKED.values()})


def verdict(history: History) -> list[str]:
    changes = history.changes
    by_pod: dict[str, list[Change]] = defaultdict(list)
    for change in changes:
        if change.pod_uid:
            by_pod[change.pod_uid].append(change)
    about_nodes = list(_about_nodes(changes))
    if not by_pod:
        if about_nodes:
            return about_nodes
        if any(summary.failures for summary in history.summaries):
            return ["Its state did not change in this span, but its probes failed: see the hours below."]
        return ["Nothing is recorded in this span. Either nothing changed, or the name or --cluster is wrong."]
    lines = about_nodes + _about_pods(by_pod) or ["No probe reached its threshold, and nothing restarted."]
    unseen = sum(change.duration_seconds or 0 for change in changes if change.kind in ("gap", "node_back"))
    if unseen:
        lines.append(f"For {spoken_duration(unseen)} its node was not fully seen, so changes may be missing.")
    return lines


def _about_nodes(changes: list[Change]) -> Iterator[str]:
    by_node: dict[str | None, list[Change]] = defaultdict(list)
    for change in changes:
        if change.kind in ("node_not_ready", "node_ready"):
            by_node[change.node].append(change)
    for node, (*_, last) in list(by_node.items())[-MAX_PODS:]:
        if last.kind == "node_not_ready":
            yield f"Node {node} has not been ready since {_at(last)}: {describe(last) or 'it gave no reason.'}"
        else:
            yield f"Node {node} was not ready for {spoken_duration(last.duration_seconds or 0)}, until {_at(last)}."


def _about_blockages(changes: list[Change]) -> Iterator[str]:
    ends = [change for change in changes if change.kind == "unblocked"]
    for blocked in [change for change in changes if change.kind == "blocked"][-LATEST:]:
        end = next((each for each in ends if each.cause == blocked.cause and each.time >= blocked.time), None)
        began = f"{to_datetime(conditions.began_at(blocked)):%H:%M}"
        span = f"was blocked from {began} to {_at(end)}" if end else f"has been blocked since {began}"
        container = f" (container {blocked.container})" if blocked.container else ""
        yield f"{span}: it {describe(blocked).rstrip('.')}{container}."


def _about_pods(by_pod: dict[str, list[Change]]) -> list[str]:
    sentences = {uid: list(_about_pod(changes)) for uid, changes in by_pod.items()}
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
    if not isinstance(pod, PodRecord) or pod.ready:
        return False
    return any(trouble.ended_at is None and trouble.kind in _KEEP_UNREADY for trouble in pod.troubles)


def _pod_name(uid: str, by_pod: dict[str, list[Change]]) -> str:
    """A StatefulSet gives a new pod its predecessor's name, so a name that is shared gets part of the UID."""
    name = by_pod[uid][0].pod
    names = [first.pod for first, *_ in by_pod.values()]
    if names.count(name) > 1:
        return f"{name} ({uid[:8]})"
    return f"{name}"


def _at(change: Change) -> str:
    return f"{change.time:%H:%M}"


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


def _about_pod(changes: list[Change]) -> Iterator[str]:
    yield from _about_blockages(changes)
    failures = {change.episode_id: change for change in changes if change.kind == "failed"}
    restarts = [change for change in changes if change.kind == "restarted"]
    if len(restarts) > LATEST:
        yield f"restarted {len(restarts)} times; the last {LATEST} follow."
    for restart in restarts[-LATEST:]:
        cause = failures.get(restart.episode_id) if restart.episode_id else None
        why = _failures(cause) if cause else describe(restart)
        yield f"restarted at {_at(restart)}: {why} (container {restart.container})."
    explained = {restart.episode_id for restart in restarts}
    for kill in [c for c in failures.values() if c.probe != "readiness" and c.episode_id not in explained][-LATEST:]:
        yield f"was marked to be killed at {_at(kill)}: {_failures(kill)} (container {kill.container})."
    yield from _about_readiness(changes)
    if flapping := next((c for c in reversed(changes) if c.kind in ("flapping", "settled")), None):
        state = "has been flapping since" if flapping.kind == "flapping" else "flapped, and settled at"
        yield f"{state} {_at(flapping)}."
    if gone := next((change for change in changes if change.kind == "gone"), None):
        yield f"was deleted at {_at(gone)}."


def _about_readiness(changes: list[Change]) -> Iterator[str]:
    readiness_failures = [c for c in changes if c.kind in ("failed", "never_ready") and c.probe == "readiness"]
    passes = {change.episode_id: change for change in changes if change.kind == "passed"}
    # A container that is being restarted fails its readiness probe too, and the restarts have been told.
    if any(change.kind == "blocked" and change.restart_count for change in changes):
        readiness_failures = [change for change in readiness_failures if change.kind == "failed"]
    if len(readiness_failures) > LATEST:
        yield f"turned unready {len(readiness_failures)} times; the last {LATEST} follow."
    is_told_as_unready = False
    for failure in readiness_failures[-LATEST:]:
        later = (
            c
            for c in changes
            if (c.kind, c.probe, c.container) == ("passed", "readiness", failure.container) and c.time > failure.time
        )
        if end := (failure.episode_id and passes.get(failure.episode_id)) or next(later, None):
            lasted = spoken_duration((end.time - failure.time).total_seconds())
            yield f"was unready at {_at(failure)} for {lasted}: {_failures(end if end.failures else failure)}."
        else:
            is_told_as_unready = True
            state = "has never been ready, as of" if failure.kind == "never_ready" else "has been unready since"
            yield f"{state} {_at(failure)}: {_failures(failure)}."
    kinds = ("pod_ready", "found_ready", "pod_unready", "found_unready", "finished")
    last = next((change for change in reversed(changes) if change.kind in kinds), None)
    if last and last.kind.endswith("unready") and not last.terminating:
        if last.cause != "readiness_probe" or not is_told_as_unready:
            yield f"was last seen unready, at {_at(last)}: {describe(last)}."


def advice(history: History) -> list[str]:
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
            text = f"{probe} stopped being called at {_at(change)}. Look at the container runtime."
        else:
            continue
        found[change.container, change.probe, change.kind] = text
    findings = [f"{each.workload}: {each.summary}" for each in history.findings[:MAX_PODS]]
    return findings + list(found.values())
