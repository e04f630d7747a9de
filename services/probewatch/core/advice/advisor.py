"""Gathers the evidence about each workload, and gives the most specific finding for each cause.

Evidence is kept by revision. Once no pod runs a revision any longer, its findings go: its settings may be mended.
A span only chooses among the findings. It never cuts their evidence, since a part of an outage can look like another.
"""

import re
from bisect import insort
from collections.abc import Iterator
from typing import Any, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from probewatch.contracts.answers import Finding
from probewatch.contracts.records import Change, ContainerSettings, Latency, Summary
from probewatch.contracts.times import HOUR
from probewatch.core.advice import reach, starts, timeouts
from probewatch.core.advice.history import FAILURES, SAID, Advice, ContainerHistory, Fact, ProbeHour, instances_of
from probewatch.core.advice.never_passes import never_passes
from probewatch.core.advice.origin import OUTDATED, Origin, origin_of
from probewatch.core.advice.passes import Passes
from probewatch.core.advice.patches import remedy_of
from probewatch.core.advice.symptoms import symptom_of
from probewatch.core.incidents.outages import TOGETHER
from probewatch.core.pods import ContainerView, PodView
from probewatch.core.problems.cluster import ClusterHealth, workload_key, workload_name
from probewatch.core.problems.conditions import POD_ENDS
from probewatch.core.problems.state import WorkloadHealth

MAX_CONTAINERS = 32  # This bounds those of one workload, over all of its revisions.
MAX_UNREADY = 5000
_KINDS = frozenset({*FAILURES, "passed", "recovered", "restarted", "throttled", "errored", "blocked", "unblocked"})
_GOES_ON_RUNNING = ("probe_errored", "stuck")  # Any other cause of `blocked` may have stopped the container.
LONGEST_SETUP = 600.0  # A pod whose first Event is later than this may have worked before it.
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
    return change.kind != "recovered" or change.cause in ("failing", "errored")


def _is_only_a_kill(change: Change) -> bool:
    """Its message is that of the kubelet's Killing Event, and not the probe's."""
    return change.kind == "failed" and change.failure_class is None


def shows_trouble(change: Change) -> bool:
    """A workload with no such change, and no summary, has no finding."""
    is_good_news = change.kind == "unblocked" or (change.kind == "passed" and not change.failures)
    return _is_evidence(change) and not is_good_news


def slowest_bound(latency: Latency) -> float | None:
    """No pass took longer than this."""
    bounds = [bound for bound, calls in latency.at_most.items() if calls >= latency.calls]
    return min((float(each) for each in bounds if re.fullmatch(r"\d+(\.\d+)?", each)), default=None)


BOUNDS = Bounds(workloads=50_000, facts_per_container=5000)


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
        if change.probe:
            fact.symptom = symptom_of(change.message, change.failure_class)
        if _is_only_a_kill(change):
            fact.symptom = None
        if change.kind == "restarted":
            fact.started_at = at
            fact.restart_count = change.restart_count or 0
        elif change.kind == "blocked":
            if change.cause == "probe_errored" or fact.symptom not in (None, "other"):  # Else it may be an exit code.
                self._add_fact(history, Fact(at, SAID, uid, change.probe, symptom=fact.symptom))
            if change.cause in _GOES_ON_RUNNING:
                return
            fact = Fact(at, "stopped", uid)
        elif change.kind == "unblocked":
            fact = Fact(at, "unblocked", uid)
        elif change.cause == "errored":  # It ran again, which is not yet a pass.
            fact = Fact(at, SAID, uid, change.probe, symptom="other")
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
                for fact in _facts_in_status(view, container):
                    self._add_fact(history, fact)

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

    def findings(self, key: str, now: float, since: float = 0) -> list[Finding]:
        found: dict[tuple[str, str], Finding] = {}
        for origin in self._current(key):
            for advice in self._advice(key, origin, now):
                # A probe that never passes gives no more news, however long it lasts.
                if advice.finding == "never_passes" or _has_trouble_since(origin.history, since):
                    found[origin.history.name, advice.finding] = self._finding(key, origin, advice)
        return list(found.values())

    def doubts(self, key: str, now: float, since: float = 0) -> list[Doubt]:
        found = []
        for origin in self._current(key):
            workload = self.state.workloads[key]
            sentence = _doubt_about(origin.history) if _has_trouble_since(origin.history, since) else None
            if sentence and not self._advice(key, origin, now):
                found.append(Doubt(workload.namespace, workload.name, sentence))
        return found

    def _current(self, key: str) -> list[Origin]:
        """The containers that still run, or that the workload would run again as they were."""
        workload = self.state.workloads.get(key)
        if workload is None:
            return []
        live = self._health.workloads.get(key)
        histories = list(workload.containers.values())
        if live is None:  # Only a source that has no pod's status can fail to show one that exists.
            is_blind = not self._health.workloads
            histories = [each for each in histories if is_blind and each.settings.probes is None]
        elif live.pods:
            revisions = {pod.revision for pod in live.pods.values()}
            histories = [_with_the_present(each, live) for each in histories if each.revision in revisions]
        origins = [origin_of(workload.name, live, each) for each in histories]
        if live and not live.pods:
            return [each for each in origins if each.template and each.obstacle != OUTDATED]
        return origins

    def _advice(self, key: str, origin: Origin, now: float) -> list[Advice]:
        def others_unready(at: float, failure_class: str) -> int:
            return sum(
                other != key
                and any(abs(each.at - at) <= TOGETHER and each.failure_class == failure_class for each in times)
                for other, times in self.state.turned_unready.items()
            )

        history = origin.history
        live = self._health.workloads.get(key)
        instances = instances_of(history)
        pods = live.pods.values() if live else ()
        was_ready = any(pod.has_been_ready and pod.revision == history.revision for pod in pods)
        throttled = timeouts.cpu_throttled(history, instances)
        # Each line has the explanations of one kind of trouble, with the most specific first.
        of_kills = (
            never_passes(Passes(history, instances, now, was_ready), origin)
            or (None if throttled else starts.liveness_follows_dependency(history, instances, others_unready))
            or starts.slow_start(history, instances, now)
        )
        of_timeouts = throttled or timeouts.tight_timeout(history, instances)
        if throttled and of_kills and throttled.probe == of_kills.probe:
            of_kills = None
        return [each for each in (reach.unreachable(history), of_kills, of_timeouts) if each]

    def _finding(self, key: str, origin: Origin, advice: Advice) -> Finding:
        workload = self.state.workloads[key]
        history = origin.history
        remedy = remedy_of(workload.name, self._health.workloads.get(key), origin, advice)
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
            patch=remedy.patch,
            patch_note=remedy.note,
            backtest=advice.backtest,
        )


def _facts_in_status(view: PodView, container: ContainerView) -> Iterator[Fact]:
    events = [each for each in view.events if each.container == container.name]
    is_seen_whole = any(each.first - view.created_at <= LONGEST_SETUP for each in events)
    restarts = 0 if is_seen_whole else container.restart_count
    for started_at in (container.previous_exit and container.previous_exit.started_at, container.started_at):
        if started_at:
            yield Fact(started_at, "restarted", view.uid, started_at=started_at, restart_count=restarts)
    if container.exit and container.exit.finished_at:
        yield Fact(container.exit.finished_at, "stopped", view.uid)
    ready_at = view.since("ContainersReady")
    if view.holds("ContainersReady") and ready_at and "readiness" in container.probes:
        yield Fact(ready_at, "passed", view.uid, "readiness")
    for event in events:
        is_exec = event.probe in container.probes and container.probes[event.probe].is_exec
        symptom = symptom_of(event.message, "exec" if is_exec else None)
        yield Fact(event.last, "errored" if event.has_errored else SAID, view.uid, event.probe, symptom=symptom)


def _with_the_present(history: ContainerHistory, live: WorkloadHealth) -> ContainerHistory:
    """Adds what lasts, and so gives no more changes: a readiness probe's failure, and a loop."""
    latest = history.facts[-1].at if history.facts else 0
    told = {fact.pod for fact in history.facts if fact.probe == "readiness" and fact.symptom}
    facts = []
    for uid, pod in live.pods.items():
        failure = pod.failure
        if failure and uid not in told and (pod.revision, failure.container) == (history.revision, history.name):
            symptom = symptom_of(failure.message, None) or failure.failure_class
            facts.append(Fact(failure.began_at, SAID, uid, "readiness", symptom=symptom))
        # The kubelet drops most Events of a loop, so an instance with no known kill may be dead all the same.
        loops = (each for each in pod.troubles if each.kind.endswith("_loop") and each.container == history.name)
        if pod.revision == history.revision and any(loops):
            facts.append(Fact(latest, "stopped", uid))
    return replace(history, facts=sorted([*history.facts, *facts], key=lambda each: each.at)) if facts else history


def _has_trouble_since(history: ContainerHistory, since: float) -> bool:
    troubles = history.select(*FAILURES, "errored", "throttled", SAID)
    return any(each.at >= since for each in troubles) or any(
        each.hour + HOUR > since for each in history.hours.values()
    )


def _doubt_about(history: ContainerHistory) -> str | None:
    instances = instances_of(history)
    if starts.killed_starts(history, instances):
        return (
            f"Container {history.name} was killed before it first passed, and there is too little history to tell a "
            "slow start from a wrong probe, or from an app that listens only on 127.0.0.1. A startup probe with a "
            "long budget would rule out the first."
        )
    if any(each.has_unseen_past for each in starts.killed_early(history, instances)):
        return (
            f"Container {history.name} is killed soon after it starts, and there is too little history to say whether "
            "it had worked before."
        )
    if timeouts.has_unexplained_runs(history, "readiness"):
        return (
            f"Container {history.name} fails its readiness probe again and again, and too few of the failures "
            "have a message. Ask again after the hour's summary, or run the kubelet with --v=2."
        )
    return None


class _Place(NamedTuple):
    namespace: str
    workload: str | None
    pod: str
