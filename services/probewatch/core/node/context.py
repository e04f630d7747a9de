"""A node's state, together with the output that it has produced and that has not been taken yet."""

from collections.abc import Iterator
from typing import Any, NamedTuple, TypeVar

from probewatch.contracts.batches import Count, PodName, Transition
from probewatch.contracts.vocabulary import ProbeKind, TransitionKind
from probewatch.contracts.wording import BAD, DOUBTFUL
from probewatch.core.node.moments import NEVER
from probewatch.core.node.state import Container, LogState, NodeState, Pod, Probe
from probewatch.core.node.timing import USUAL_VERDICT_DELAY
from probewatch.core.observations import LogLevel

T = TypeVar("T")
MAX_PODS = 4096
MAX_REMEMBERED = 16  # This bounds a pod's lists of container IDs, kills and unattributed lines.
_AWAIT_AN_END = ("failing", "never_ready", "errored")


def remember(items: list[T], item: T) -> None:
    items.append(item)
    del items[:-MAX_REMEMBERED]


class Node:
    def __init__(self, state: NodeState) -> None:
        self.state = state
        self.sources = state.sources
        self.transitions: list[Transition] = []
        self.counts: list[Count] = []
        self.mentioned: dict[str, PodName] = {}
        self.touched: set[str] = set()  # These pods' readiness answers may have changed.

    @property
    def log_is_live(self) -> bool:
        return self.sources.log.state is LogState.LIVE

    @property
    def log_counts_failures(self) -> bool:
        """A late log will still give every one of them."""
        return self.sources.log.state in (LogState.LIVE, LogState.LATE)

    @property
    def log_shows_successes(self) -> bool:
        """This is exact mode."""
        return self.log_is_live and self.sources.log.successes_since > 0

    @property
    def log_verbosity(self) -> int:
        """What the log is trusted to show just now, as the `--v` that gives it."""
        return int(self.sources.log.level) if self.log_is_live else 0

    @property
    def status_is_current(self) -> bool:
        return self.sources.status.live and self.state.now >= self.sources.status.settles_at

    def log_shows_probes_of(self, pod: Pod) -> bool:
        return self.sources.log.state is LogState.LIVE and pod.log_unclear_at is None

    def log_shows_all_of(self, pod: Pod) -> bool:
        """Whatever happens to its probes and its containers would be in the log."""
        log = self.sources.log
        is_pod_clear = pod.log_unclear_at is None and pod.unnamed_start_at is None
        return is_pod_clear and log.level is LogLevel.CONTAINERS and log.state is LogState.LIVE

    def emit(self, kind: TransitionKind, time: float, pod: Pod | None = None, **details: Any) -> None:
        if pod:
            self.mention(pod)
            self.touched.add(pod.uid)
            details |= {"pod_uid": pod.uid, "terminating": pod.terminating}
        for name in ("duration_seconds", "time_error_seconds", "running_seconds"):
            if details.get(name) is not None:
                details[name] = round(max(0, details[name]), 3)
        self.transitions.append(Transition(kind=kind, time=round(time, 3), **details))

    def mention(self, pod: Pod) -> None:
        """A batch names each pod that it mentions."""
        self.mentioned[pod.uid] = pod.view.identity if pod.view else PodName(namespace=pod.namespace, name=pod.name)

    def pod(self, uid: str, namespace: str, name: str, covered_from: float) -> Pod | None:
        """Finds the pod, or begins to follow it. Returns None when the table is full."""
        state = self.state
        if uid not in state.pods:
            if len(state.pods) >= MAX_PODS:
                return None
            state.pods[uid] = Pod(uid, namespace, name, covered_from, state.now)
            holder = self.pod_named(f"{namespace}/{name}")
            if holder is None or holder.view is None or holder.gone_at is not None:
                state.uid_by_name[f"{namespace}/{name}"] = uid
            if holder and holder.gone_at is not None:  # A verdict names only the pod, and its namesake's may yet come.
                state.pods[uid].log_overtaken_at = holder.gone_at + USUAL_VERDICT_DELAY
        return state.pods[uid]

    def pod_named(self, name: str) -> Pod | None:
        return self.state.pods.get(self.state.uid_by_name.get(name, ""))

    def probe(self, pod: Pod, container_name: str, kind: ProbeKind) -> "ProbeRef":
        """Finds the probe, or begins to follow it."""
        container = pod.containers.get(container_name)
        if container is None:
            container = pod.containers[container_name] = Container(container_name)
        if kind not in container.probes:
            container.probes[kind] = Probe(kind, pod.covered_from, self.state.now)
        return ProbeRef(self, pod, container, container.probes[kind])

    def probes_of(self, pod: Pod, kind: ProbeKind | None = None) -> Iterator["ProbeRef"]:
        for container in pod.containers.values():
            for probe in container.probes.values():
                if kind is None or kind == probe.kind:
                    yield ProbeRef(self, pod, container, probe)

    def active_probes_of(self, pod: Pod) -> list["ProbeRef"]:
        """Those that are not at rest."""
        return [
            ProbeRef(self, pod, container, probe)
            for container in pod.containers.values()
            for probe in container.probes.values()
            if not probe.is_at_rest
        ]

    def all_probes(self) -> Iterator["ProbeRef"]:
        for pod in self.state.pods.values():
            yield from self.probes_of(pod)


class ProbeRef(NamedTuple):
    """A probe together with its container, pod and node."""

    node: Node
    pod: Pod
    container: Container
    probe: Probe

    def known_not_passing_until(self) -> float:
        """For a probe that does not pass. A new kubelet's failures prove that only once they reach the threshold."""
        node, _, container, probe = self
        run = probe.run
        failed_at = run.last_failure.at if run else 0
        if run and probe.spec and failed_at > node.sources.kubelet.restarted_at:
            if run.failures - run.before_restart < probe.spec.threshold:
                failed_at = run.last_before_restart
        return max(failed_at, container.changed.at, probe.verdict.changed.at)

    def may_have_passed_with_no_line(self) -> float | None:
        """From 1.35 a replacement's readiness probe can pass before its startup probe, and so before watching began.

        Returns the time from which such a pass would show.
        """
        _, _, container, probe = self
        startup = container.probes.get("startup")
        if probe.kind != "readiness" or startup is None or not (container.started and container.restart_count):
            return None
        is_as_first_found = probe.verdict.changed == NEVER and probe.crosscheck.claim is None
        return startup.verdict.changed.earliest if is_as_first_found else None

    def emit(self, kind: TransitionKind, time: float, **details: Any) -> None:
        if self.pod.gone_at is not None and kind in _AWAIT_AN_END:
            return  # The pod's end has been told, so nothing would end this. The counts still have it.
        spec = self.probe.spec
        container = self.container
        if kind in BAD or kind in DOUBTFUL:
            details |= self.settings()
        if container.running and container.changed.at and time >= container.changed.earliest:
            details["running_seconds"] = time - container.changed.at
        self.node.emit(
            kind,
            time,
            self.pod,
            container=self.container.name,
            probe=self.probe.kind,
            threshold=spec.threshold if spec else None,
            container_id=self.container.id,
            image=self.container.image,
            **details,
        )

    def settings(self) -> dict[str, Any]:
        reported = self.pod.view and self.pod.view.container(self.container.name)
        return reported.settings() if reported else {}

    def emit_with_run(self, kind: TransitionKind, time: float, **details: Any) -> None:
        """Adds what is known of the present run of failures."""
        if run := self.probe.run:
            known = {"episode_id": run.episode_id, "failures": run.failures, "exact": run.exact}
            details = known | {"message": run.message, "failure_class": run.failure_class} | details
        self.emit(kind, time, **details)
