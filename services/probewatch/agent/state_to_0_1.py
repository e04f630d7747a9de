"""Converts the node machine's state to what 0.1.0 reads, so that a rollback loses and repeats nothing."""

from typing import Any

from msgspec.structs import asdict

from probewatch.core.node.state import Container, Life, LogState, NodeState, Pod, Probe, ProbeState, SourceHealth

Old = dict[str, Any]
OF_NO_NODE: Old = {"cluster": "", "node": "", "epoch": "", "began_at": 0.0, "now": 0.0}


def convert(state: NodeState) -> Old:
    """Fields that have kept their name pass through. 0.1.0 ignores those that it does not know."""
    return asdict(state) | {
        "sources": _sources(state.sources),
        "pods": {uid: _pod(pod, state.sources) for uid, pod in state.pods.items()},
        "held": [(update.received_at, update.view, update.deleted) for update in state.held],
    }


def _sources(sources: SourceHealth) -> Old:
    log = sources.log
    counters = sources.counters
    status = sources.status
    kubelet = sources.kubelet
    return {
        "log_level": int(log.level) if log.state is LogState.LIVE else 0,
        "log_level_since": log.complete_since,
        "log_line_at": log.line_at,
        "log_read_at": log.read_at,
        "pods_live": status.live,
        "pods_local": status.local,
        "had_local_pods": status.was_local,
        "pods_interrupted": status.interrupted,
        "pods_listed_at": status.listed_at,
        "pods_settle_at": status.settles_at,
        "pods_seen_at": status.seen_at,
        "scraped_at": counters.scraped_at,
        "counters_live": counters.live,
        "counters_live_since": counters.live_since,
        "refused_since": counters.refused_since,
        "kubelet_started_at": kubelet.process_started_at,
        "kubelet_seen_at": kubelet.seen_at,
        "restart_noted_at": kubelet.restart_noted_at,
        "restart_logged": kubelet.restart_is_logged,
        "counts_failures": sources.has_counted,
        "blind_since": sources.blind_since,
        "uncounted_since": sources.uncounted_since,
    }


def _pod(pod: Pod, sources: SourceHealth) -> Old:
    return asdict(pod) | {
        "containers": {name: _container(container, sources) for name, container in pod.containers.items()},
        "review_at": pod.killed_at,
        "loose_passes": [{"probe": line.probe, "at": line.logged_at} for line in pod.unattributed if line.probe],
        "sandbox_lost_at": pod.status_at if pod.sandbox_lost else None,
        "adopted": pod.known_to_kubelet,
        "log_is_unclear": pod.log_unclear_at is not None or pod.unnamed_start_at is not None,
    }


def _container(container: Container, sources: SourceHealth) -> Old:
    return asdict(container) | {
        "running": None if container.life is Life.NOT_STARTED else container.running,
        "changed_at": container.changed.at,
        "logged_starts": [start.at for start in container.logged_starts],
        "id_is_guess": not container.is_in_status,
        "shaky_from": sources.status.flicker.earliest,
        "shaky_until": sources.status.flicker.latest,
        "kills": [asdict(kill) | {"at": kill.when.at, "time_error": kill.when.error or 0} for kill in container.kills],
        "probes": {kind: _probe(probe) for kind, probe in container.probes.items()},
    }


def _probe(probe: Probe) -> Old:
    verdict = probe.verdict
    counted = probe.counted
    logged = probe.logged
    claim = probe.crosscheck.claim
    old = asdict(probe) | {
        "passing": None if verdict.state is ProbeState.UNKNOWN else verdict.passes or probe.kind == "liveness",
        "changed_at": verdict.changed.at,
        "has_passed": verdict.passes or verdict.state is ProbeState.FAILING,
        "pass_was_guessed": not verdict.is_sure,
        "ever_changed": not verdict.is_first,
        "told_never_ready": verdict.state is ProbeState.NEVER_READY,
        "resumed": verdict.state is ProbeState.RECHECKING,
    }
    old["counter"] = {
        "successes": counted.successes,
        "failures": counted.failures,
        "log_lead": logged.failures_ahead,
        "logged_at": logged.result_at,
        "credited_until": logged.counted_until,
        "moved_at": counted.result_at,
        "succeeded_at": counted.success_at,
        "success_streak": counted.success_streak.at_least,
    }
    if run := probe.run:
        old["run"] = asdict(run) | {"last_at": run.last_failure.at, "time_error": run.last_failure.error or 0}
    if claim:
        dates = {"received_at": claim.changed.latest, "dated": claim.changed.at, "date_error": claim.changed.error}
        old["claim"] = {"passing": claim.passing, "since": None} | dates
    return old
