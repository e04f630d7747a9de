"""A history in plain words, and the probes in it that deserve a look."""

from collections import defaultdict
from collections.abc import Iterator

from probewatch.contracts.records import Change
from probewatch.contracts.times import spoken_duration
from probewatch.contracts.wording import describe
from probewatch.history.history import History

NEARLY = 0.8
LATEST = 3  # of each sort of sentence, for each pod
MAX_PODS = 10


def verdict(history: History) -> list[str]:
    changes = history.changes
    by_pod: dict[str, list[Change]] = defaultdict(list)
    for change in changes:
        if change.pod_uid:
            by_pod[change.pod_uid].append(change)
    if not by_pod:
        if any(summary.failures for summary in history.summaries):
            return ["Its state did not change in this span, but its probes failed: see the hours below."]
        return ["Nothing is recorded in this span. Either nothing changed, or the name or --cluster is another."]
    told = [(own, sentences) for own in by_pod.values() if (sentences := list(_about_pod(own)))]
    lines = [
        f"{_name(own[0], by_pod)}{sentence}" if len(by_pod) > 1 else sentence[0].upper() + sentence[1:]
        for own, sentences in told[-MAX_PODS:]
        for sentence in sentences
    ]
    lines += [f"{len(told) - MAX_PODS} more pods are in the timeline."] * (len(told) > MAX_PODS)
    unseen = sum(change.duration_seconds or 0 for change in changes if change.kind in ("gap", "node_back"))
    return (lines or ["No probe reached its threshold, and nothing restarted."]) + [
        f"For {spoken_duration(unseen)} its node was not fully seen, so changes may be missing."
    ] * bool(unseen)


def _name(change: Change, by_pod: dict[str, list[Change]]) -> str:
    shared = sum(own[0].pod == change.pod for own in by_pod.values()) > 1
    return f"{change.pod} ({(change.pod_uid or '')[:8]}) " if shared else f"{change.pod} "


def _at(change: Change) -> str:
    return f"{change.time:%H:%M}"


def _failures(change: Change) -> str:
    count = f"{'' if change.exact else 'at least '}{change.failures or 1}"
    times = "once" if count == "1" else f"{count} time{'s' * ((change.failures or 1) > 1)}"
    return ", ".join(filter(None, [f"{change.probe} failed {times}", _class(change)]))


def _class(change: Change) -> str:
    return (change.failure_class or "").replace("http_", "HTTP ").replace("grpc_", "gRPC ").replace("other", "")


def _about_pod(changes: list[Change]) -> Iterator[str]:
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
        yield f"was condemned at {_at(kill)}: {_failures(kill)} (container {kill.container})."
    yield from _about_readiness(changes)
    if flapping := next((c for c in reversed(changes) if c.kind in ("flapping", "settled")), None):
        state = "has been flapping since" if flapping.kind == "flapping" else "flapped, and settled at"
        yield f"{state} {_at(flapping)}."
    if gone := next((change for change in changes if change.kind == "gone"), None):
        yield f"was deleted at {_at(gone)}."


def _about_readiness(changes: list[Change]) -> Iterator[str]:
    falls = [c for c in changes if c.kind in ("failed", "never_ready") and c.probe == "readiness"]
    passes = {change.episode_id: change for change in changes if change.kind == "passed"}
    if len(falls) > LATEST:
        yield f"turned unready {len(falls)} times; the last {LATEST} follow."
    for fall in falls[-LATEST:]:
        later = (
            c
            for c in changes
            if (c.kind, c.probe, c.container) == ("passed", "readiness", fall.container) and c.time > fall.time
        )
        if end := passes.get(fall.episode_id) or next(later, None):
            lasted = spoken_duration((end.time - fall.time).total_seconds())
            yield f"was unready at {_at(fall)} for {lasted}: {_failures(end if end.failures else fall)}."
        else:
            state = "has never been ready, as of" if fall.kind == "never_ready" else "has been unready since"
            yield f"{state} {_at(fall)}: {_failures(fall)}."
    last = next(
        (c for c in reversed(changes) if c.kind in ("pod_ready", "pod_unready", "found_unready", "finished")), None
    )
    if (
        last
        and last.kind.endswith("unready")
        and not last.terminating
        and (last.cause != "readiness_probe" or not falls)
    ):
        yield f"was last seen unready, at {_at(last)}: {describe(last)}."


def advice(history: History) -> list[str]:
    changes, found = history.changes, {}
    ran = {(s.pod_uid, s.container, s.probe) for s in history.summaries if s.failures or s.successes}
    ran |= {(c.pod_uid, c.container, c.probe) for c in changes if c.kind in ("failing", "passed", "recovered")}
    for change in changes:
        probe = f"{f'The {change.probe}' if change.probe else 'A'} probe of {change.container or change.pod}"
        used, allowed = change.failures or 0, change.threshold
        if (change.kind, change.probe) == ("passed", "startup") and allowed and used >= NEARLY * allowed:
            text = f"{probe} nearly used its budget: {used} of {allowed} failures. Raise failureThreshold."
        elif change.kind == "warning" and "redirect" in (change.message or ""):
            text = f"{probe} passes only by a redirect that is not followed, so it checks nothing. Probe the real path."
        elif change.kind == "warning":
            text = f"{probe} passes only with a warning: {change.message}"
        elif change.kind == "errored":
            never = (change.pod_uid, change.container, change.probe) not in ran
            fault = "never ran, so it protects nothing" if never else "could not run for a while"
            text = f"{probe} {fault}: {change.message}"
        elif change.kind == "stalled":
            text = f"{probe} stopped being called at {_at(change)}. Look at the container runtime."
        else:
            continue
        found[change.container, change.probe, change.kind] = text
    return list(found.values())
