"""Converts the node machine's state as 0.1.0 saved it. Counts, runs and verdicts carry over whole."""

from typing import Any

import msgspec

from probewatch.core.node.moments import Moment
from probewatch.core.node.state import Life, LogState, NodeState, ProbeState

Old = dict[str, Any]


def convert(old: Old) -> NodeState:
    """Fields that have kept their name and meaning pass through, and those that are gone are ignored."""
    held = [{"received_at": at, "view": view, "deleted": deleted} for at, view, deleted in old["held"]]
    pods = {uid: _pod(pod, old["now"]) for uid, pod in old["pods"].items()}
    new = old | {"sources": _sources(old), "pods": pods, "held": held}
    return msgspec.convert(msgspec.to_builtins(new), NodeState)


def _sources(node: Old) -> Old:
    old: Old = node["sources"]
    log = {
        "state": LogState.LIVE if old["log_level"] else LogState.ABSENT,
        "level": old["log_level"],
        "state_since": old["log_level_since"],
        "complete_since": old["log_level_since"],
        "line_at": old["log_line_at"],
        "probe_line_at": old["log_line_at"],
        "read_at": old["log_read_at"],
    }
    counters = {
        "live": old["counters_live"],
        "live_since": old["counters_live_since"],
        "asked_at": old["scraped_at"] or 0,
        "scraped_at": old["scraped_at"],
        "refused_since": old["refused_since"],
    }
    containers = [container for pod in node["pods"].values() for container in pod["containers"].values()]
    flickering = max(containers, key=lambda each: each["shaky_until"], default={"shaky_from": 0, "shaky_until": 0})
    status = {
        "live": old["pods_live"],
        "local": old["pods_local"],
        "was_local": old["had_local_pods"],
        "interrupted": old["pods_interrupted"],
        "listed_at": old["pods_listed_at"],
        "settles_at": old["pods_settle_at"],
        "seen_at": old["pods_seen_at"],
        "flicker": Moment.between(flickering["shaky_from"], flickering["shaky_until"]),
    }
    kubelet = {
        "seen_at": old["kubelet_seen_at"],
        "process_started_at": old["kubelet_started_at"],
        "restarted_at": old["restart_noted_at"],
        "restart_noted_at": old["restart_noted_at"],
        "restart_is_logged": old["restart_logged"],
    }
    health = {"log": log, "counters": counters, "status": status, "kubelet": kubelet}
    return old | health | {"has_counted": old["counts_failures"]}


def _pod(old: Old, now: float) -> Old:
    is_unclear = old["log_is_unclear"] or old["loose_ids"] or old["has_guessed_pass"]
    return old | {
        "containers": {name: _container(container) for name, container in old["containers"].items()},
        "killed_at": old["review_at"],
        "unattributed": [_unattributed(old, line) for line in old["loose_passes"]],
        "sandbox_lost": old["sandbox_lost_at"] is not None,
        "known_to_kubelet": old["adopted"],
        "log_unclear_at": now if is_unclear else None,
    }


def _unattributed(pod: Old, old: Old) -> Old:
    probes = {
        name: each["probes"][old["probe"]] for name, each in pod["containers"].items() if old["probe"] in each["probes"]
    }
    candidates = [{"name": name, "was_passing": bool(probe["passing"])} for name, probe in probes.items()]
    when = _around(old["at"], old["time_error"])
    return {"probe": old["probe"], "logged_at": old["at"], "when": when, "candidates": candidates}


def _container(old: Old) -> Old:
    life = {None: Life.NOT_STARTED, True: Life.RUNNING, False: Life.STOPPED}[old["running"]]
    recent_causes = {kill["cause"] for kill in old["kills"] if kill["episode_id"] and kill["at"] > old["changed_at"]}
    return old | {
        "life": life,
        "changed": Moment.exactly(old["changed_at"]),
        "last_life": Moment.between(0, old["changed_at"] if life is Life.STOPPED else 0),
        "logged_starts": [Moment.exactly(start) for start in old["logged_starts"]],
        "is_in_status": not old["id_is_guess"],
        "kills": [kill | {"when": _around(kill["at"], kill["time_error"])} for kill in old["kills"]],
        "probes": {kind: _probe(probe, f"{kind}_probe" in recent_causes) for kind, probe in old["probes"].items()},
    }


def _probe(old: Old, has_condemned: bool) -> Old:
    counter = old["counter"]
    run = old["run"]
    claim = old["claim"]
    verdict = {
        "state": ProbeState.CONDEMNED if has_condemned else _state(old),
        "changed": Moment.exactly(old["changed_at"]),
        "is_sure": not old["pass_was_guessed"],
        "is_first": not old["ever_changed"],
        "condemned_at": old["changed_at"] if has_condemned else 0,
    }
    counted = counter | {
        "success_streak": (counter["success_streak"], counter["successes"]),
        "failure_streak": (0, run["failures"] if run else 0),
        "success_at": counter["succeeded_at"],
        "failure_at": counter["moved_at"] if run else 0,
    }
    logged = {
        "failures_ahead": counter["log_lead"],
        "counted_until": counter["credited_until"],
        "result_at": counter["logged_at"],
    }
    crosscheck: Old = {}
    if counter["due_at"]:
        crosscheck["may_have_changed_since"] = counter["due_at"] - counter["due_error"]
    if claim:
        changed = _around(claim["dated"], claim["date_error"] or 0)
        crosscheck["claim"] = {"passing": claim["passing"], "changed": changed, "is_dated": False}
    if run:
        run = run | {"last_failure": _around(run["last_at"], run["time_error"])}
    return old | {"verdict": verdict, "run": run, "counted": counted, "logged": logged, "crosscheck": crosscheck}


def _state(old: Old) -> ProbeState:
    if old["passing"] is None:
        return ProbeState.UNKNOWN
    if old["passing"]:
        return ProbeState.RECHECKING if old["resumed"] and old["kind"] != "liveness" else ProbeState.PASSING
    if old["has_passed"] and old["kind"] == "readiness":
        return ProbeState.FAILING
    return ProbeState.NEVER_READY if old["told_never_ready"] else ProbeState.WAITING


def _around(at: float, error: float) -> Moment:
    return Moment(at, at - error, at + error)
