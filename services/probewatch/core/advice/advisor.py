"""Gathers the evidence about each workload, and gives the most specific finding for each cause.

Evidence is kept by revision. Once no pod runs a revision any longer, its findings go: its settings may be mended.
"""

import re
from bisect import insort
from typing import Any, NamedTuple

from msgspec import Struct

from probewatch.contracts.answers import Finding
from probewatch.contracts.records import Change, ContainerSettings, Latency, Summary
from probewatch.core.advice import reach, starts, timeouts
from probewatch.core.advice.history import FAILURES, Advice, ContainerHistory, Fact, ProbeHour, instances_of
from probewatch.core.advice.patches import patch_of
from probewatch.core.incidents.outages import TOGETHER
from probewatch.core.pods import PodView
from probewatch.core.problems.cluster import ClusterHealth, workload_key, workload_name
from probewatch.core.problems.conditions import POD_ENDS

MAX_CONTAINERS = 32  # This bounds those of one workload, over all of its revisions.
MAX_UNREADY = 5000
_KINDS = frozenset({*FAILURES, "passed", "recovered", "restarted", "throttled", "errored", "blocked"})
_NO_ROUTE = re.compile(r"connect: (?:no route to host|network is unreachable|host is unreachable)")
# One fault of a dependency or the network shows as several of these, so advice takes them for one way of failing.
_LIKE_OTHER = ("unreachable", "reset", "dns", "tls")
EVIDENCE_KINDS = _KINDS | set(POD_ENDS)  # The advisor ignores every other kind of change.
_SETTINGS = set(ContainerSettings.model_fields)


class Bounds(NamedTuple):
    workloads: int
    facts_per_container: int


class WorkloadHistory(Struct, gc=False):
    namespace: str
    name: str
    containers: dict[str, ContainerHistory] = {}  # The key is the revision and the container's name.


class TurnedUnready(NamedTuple):
    at: float
    failure_class: str


class AdviceState(Struct):
    workloads: dict[str, WorkloadHistory] = {}  # The one that has had no trouble for longest comes first.
    turned_unready: dict[str, list[TurnedUnready]] = {}  # The key is the workload's.


class Doubt(NamedTuple):
    """Trouble on which no advice can be given yet."""

    namespace: str
    workload: str
    sentence: str


def _way(change: Change) -> str | None:
    return "other" if change.failure_class in _LIKE_OTHER else change.failure_class


def _is_evidence(change: Change) -> bool:
    if change.kind not in _KINDS or change.terminating or change.container is None:
        return False
    return change.kind != "recovered" or change.cause == "failing"


def shows_trouble(change: Change) -> bool:
    """A workload with no such change, and no summary, has no finding."""
    return _is_evidence(change) and (change.kind != "passed" or bool(change.failures))


def slowest_bound(latency: Latency) -> float | None:
    """No pass took longer than this."""
    bounds = [bound for bound, calls in latency.at_most.items() if calls >= latency.calls]
    return min((float(each) for each in bounds if re.fullmatch(r"\d+(\.\d+)?", each)), default=None)


class Advisor:
    """`health` says which pods exist now."""

    def __init__(self, cluster: str, health: ClusterHealth, bounds: Bounds, state: AdviceState | None = None) -> None:
        self._cluster = cluster
        self._health = health
        self._bounds = bounds
        self.state = state or AdviceState()
        self.has_dropped_evidence = False

    def add_change(self, change: Change) -> None:
        at = change.time.timestamp()
        uid = change.pod_uid or ""
        key = workload_key(change.namespace, change.workload, change.pod)
        if change.kind in POD_ENDS and key in self.state.workloads:
            for history in self.state.workloads[key].containers.values():
                if any(fact.pod == uid for fact in history.facts):
                    self._add_fact(history, Fact(at, "stopped", uid))
        if not _is_evidence(change):
            return
        self.note_if_unready(key, change)
        if not shows_trouble(change) and key not in self.state.workloads:
            return  # An ordinary start is evidence only beside trouble.
        history = self._history(change, change.workload_revision, change.container or "", change)
        fact = Fact(at, change.kind, uid, change.probe, _way(change), change.failures or 0)
        fact.is_unreachable = change.failure_class != "exec" and bool(_NO_ROUTE.search(change.message or ""))
        fact.throttled_share = change.throttled_share
        if change.kind == "restarted":
            fact.started_at = at
        elif change.kind == "blocked":
            fact.kind = "stopped"
        elif change.running_seconds is not None:
            fact.started_at = at - change.running_seconds
        self._add_fact(history, fact)

    def add_summary(self, summary: Summary) -> None:
        if not (summary.container and summary.probe) or summary.addition:
            return
        history = self._history(summary, summary.workload_revision, summary.container, summary)
        hour = ProbeHour(
            summary.pod_uid or "",
            summary.probe,
            summary.hour.timestamp(),
            summary.revision,
            summary.successes,
            summary.failures,
            summary.classes.get("timeout", 0),
            summary.flakes,
            summary.changes,
            throttled_share=summary.throttled_share,
        )
        if latency := summary.latency:
            hour.timed_calls = latency.calls
            hour.timed_seconds = latency.seconds
            hour.slowest_bound = slowest_bound(latency)
        key = f"{hour.pod} {hour.probe} {hour.hour}"
        if key not in history.hours or hour.revision >= history.hours[key].revision:
            history.hours[key] = hour
            self._trim(history.hours, self._bounds.facts_per_container)

    def add_pod(self, view: PodView) -> None:
        """For a pod that nobody has watched, status still has its settings, and the times of two of its starts."""
        place = _Place(view.namespace, view.workload, view.name)
        for container in view.containers:
            if container.probes and (container.restart_count or workload_key(*place) in self.state.workloads):
                history = self._history(place, view.revision, container.name, ContainerSettings(**container.settings()))
                for started_at in (
                    container.previous_exit and container.previous_exit.started_at,
                    container.started_at,
                ):
                    if started_at:
                        self._add_fact(history, Fact(started_at, "restarted", view.uid, started_at=started_at))
                if container.exit and container.exit.finished_at:
                    self._add_fact(history, Fact(container.exit.finished_at, "stopped", view.uid))
                ready_at = view.since("ContainersReady")
                if view.holds("ContainersReady") and ready_at and "readiness" in container.probes:
                    self._add_fact(history, Fact(ready_at, "passed", view.uid, "readiness"))

    def _history(
        self, place: "Change | Summary | _Place", revision: str | None, container: str, settings: ContainerSettings
    ) -> ContainerHistory:
        key = workload_key(place.namespace, place.workload, place.pod)
        workloads = self.state.workloads
        name = workload_name(place.workload, place.pod)
        workload = workloads[key] = workloads.pop(key, WorkloadHistory(place.namespace or "", name))
        self._trim(workloads, self._bounds.workloads)
        history = workload.containers.setdefault(f"{revision} {container}", ContainerHistory(revision, container))
        self._trim(workload.containers, MAX_CONTAINERS)
        if settings.probes is not None:
            history.encoded_settings = settings.model_dump_json(include=_SETTINGS).encode()
        return history

    def _add_fact(self, history: ContainerHistory, fact: Fact) -> None:
        insort(history.facts, fact, key=lambda each: each.at)
        if len(history.facts) > self._bounds.facts_per_container:
            del history.facts[0]
            self.has_dropped_evidence = True

    def _trim(self, table: dict[str, Any], most: int) -> None:
        if len(table) > most:
            del table[next(iter(table))]
            self.has_dropped_evidence = True

    def note_if_unready(self, key: str, change: Change) -> None:
        """This is all that one workload's findings need to know of the others."""
        way = _way(change)
        if change.kind != "failed" or change.probe != "readiness" or not way:
            return
        turned = TurnedUnready(change.time.timestamp(), way)
        times = self.state.turned_unready[key] = self.state.turned_unready.pop(key, [])
        if not times or turned.at - times[-1].at > TOGETHER or turned.failure_class != times[-1].failure_class:
            times[:] = [*times, turned][-MAX_CONTAINERS:]
        self._trim(self.state.turned_unready, MAX_UNREADY)

    def findings(self, key: str, now: float) -> list[Finding]:
        found: dict[tuple[str, str], Finding] = {}
        for history in self._current_histories(key):
            for advice in self._advice(key, history, now):
                found[history.name, advice.finding] = self._finding(self.state.workloads[key], history, advice)
        return list(found.values())

    def doubts(self, key: str, now: float) -> list[Doubt]:
        found = []
        for history in self._current_histories(key):
            workload = self.state.workloads[key]
            instances = instances_of(history)
            if starts.killed_starts(history, instances):
                sentence = (
                    f"Container {history.name} was killed before it first passed, and there is too little history to "
                    "tell a slow start from a wrong probe. A startup probe with a long budget would show which it is."
                )
            elif timeouts.has_unexplained_runs(history, "readiness"):
                sentence = (
                    f"Container {history.name} fails its readiness probe again and again, and too few of the failures "
                    "have a message. Ask again after the hour's summary, or run the kubelet with --v=2."
                )
            else:
                continue
            if not self._advice(key, history, now):
                found.append(Doubt(workload.namespace, workload.name, sentence))
        return found

    def _current_histories(self, key: str) -> list[ContainerHistory]:
        workload = self.state.workloads.get(key)
        live = self._health.workloads.get(key)
        revisions = {pod.revision for pod in live.pods.values()} if live else set()
        histories = workload.containers.values() if workload else ()
        return [each for each in histories if not revisions or each.revision in revisions]

    def _advice(self, key: str, history: ContainerHistory, now: float) -> list[Advice]:
        def others_unready(at: float, failure_class: str) -> int:
            return sum(
                other != key
                and any(abs(each.at - at) <= TOGETHER and each.failure_class == failure_class for each in times)
                for other, times in self.state.turned_unready.items()
            )

        live = self._health.workloads.get(key)
        instances = instances_of(history)
        pods = live.pods.values() if live else ()
        was_ready = any(pod.has_been_ready and pod.revision == history.revision for pod in pods)
        throttled = timeouts.cpu_throttled(history, instances)
        # Each line has the explanations of one kind of trouble, with the most specific first.
        of_kills = (
            reach.never_passes(history, instances, now, was_ready=was_ready)
            or (None if throttled else starts.liveness_follows_dependency(history, instances, others_unready))
            or starts.slow_start(history, instances, now)
        )
        of_timeouts = throttled or timeouts.tight_timeout(history, instances)
        if throttled and of_kills and of_kills.finding == "slow_start" and throttled.probe == of_kills.probe:
            of_kills = None
        return [each for each in (reach.unreachable(history), of_kills, of_timeouts) if each]

    def _finding(self, workload: WorkloadHistory, history: ContainerHistory, advice: Advice) -> Finding:
        return Finding(
            cluster=self._cluster,
            namespace=workload.namespace,
            workload=workload.name,
            workload_revision=history.revision,
            container=history.name,
            probe=advice.probe,
            finding=advice.finding,
            summary=f"Container {history.name} {advice.summary}.",
            evidence=advice.evidence,
            patch=patch_of(workload.name, history, advice.change),
            backtest=advice.backtest,
        )


class _Place(NamedTuple):
    namespace: str
    workload: str | None
    pod: str
