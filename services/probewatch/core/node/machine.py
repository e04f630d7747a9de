"""The node machine's entrance and exit: observations in, batches out."""

from probewatch.contracts.batches import Batch
from probewatch.contracts.vocabulary import BatchSource
from probewatch.core import observations as seen
from probewatch.core.node import (
    container_changes,
    kubelet_restarts,
    log_lines,
    no_results,
    pod_readiness,
    pod_updates,
    runs,
    scrapes,
    slow_calls,
    source_health,
    tallies,
)
from probewatch.core.node.context import Node
from probewatch.core.node.moments import Moment
from probewatch.core.node.reconcile import lines as reconcile_lines
from probewatch.core.node.reconcile import waiting as reconcile_waiting
from probewatch.core.node.state import LogState, NodeState, Pod, SourceHealth
from probewatch.core.pods import PodView

COUNTS_EVERY = 60.0
QUIET_COUNTS_EVERY = 600.0
RESTATE_EVERY = 3600.0
REVIEW_EVERY = 1.0
LONGEST_STATUS_HOLD = 3.0
GONE_POD_KEPT = 5.0  # Lines and counts trail a pod's deletion.
GONE_POD_KEPT_FOR_LOG = 120.0  # Late lines about a pod that has been forgotten would be counted again.
MIRROR_PATIENCE = 90.0
UNLISTED_POD_PATIENCE = 900.0


class NodeMachine(Node):
    """Feed it observations in the order of their times, as nearly as can be done."""

    @classmethod
    def begin(cls, cluster: str, node: str, epoch: str, at: float, source: BatchSource = "agent") -> "NodeMachine":
        state = NodeState(cluster, node, epoch, at, at, source, counts_sent_at=at, quiet_counts_sent_at=at)
        state.sources = SourceHealth(blind_since=at, uncounted_since=at)
        machine = cls(state)
        if source == "agent":
            message = "watching began with no saved state; what exists now is the baseline"
            machine.emit("gap", at, duration_seconds=0, cause="no_saved_state", message=message)
        return machine

    def observe(self, observation: seen.Observation) -> None:
        state = self.state
        if not isinstance(observation, seen.Resumed):  # The log's backlog comes next, and is older.
            state.now = max(state.now, observation.at)
        match observation:
            case seen.LogLine():
                log_lines.receive(self, observation)
            case seen.LogRead():
                source_health.log_read_to_its_end(self, observation.at)
            case seen.LogLost():
                source_health.log_reader_lost_lines(self)
            case seen.Scrape():
                scrapes.receive(self, observation)
                pod_updates.release_held(self)
                self._act_on_counters()
            case seen.Latencies():
                slow_calls.add_latencies(self, observation)
            case seen.Throttling():
                slow_calls.add_throttling(self, observation)
            case seen.ScrapeFailed():
                source_health.scrape_failed(self, observation)
                pod_updates.release_held(self)
            case seen.PodsListed():
                pod_updates.listed(self, observation)
            case seen.PodSeen():
                source_health.status_arrived(self, observation.at)
                pod_updates.receive(self, observation.pod, observation.at, deleted=observation.deleted)
            case seen.PodsAlive() if self.sources.status.live:
                source_health.status_arrived(self, observation.at)
            case seen.PodsLost():
                source_health.status_lost(self, observation.last_proof_at)
            case seen.KubeletStartEvent():
                kubelet_restarts.announced_by_event(self, observation.started_at)
            case seen.Resumed():
                source_health.agent_resumed(self, log_continues=observation.log_continues)
        if state.now - state.reviewed_at >= REVIEW_EVERY:
            self._review()

    def introduce(self, pods: tuple[PodView, ...]) -> None:
        """Gives the specs of pods ahead of a backlog of log lines about them."""
        if self.sources.status.listed_at is not None:
            for view in pods:
                pod_updates.introduce(self, view)

    def needs_pod_status(self) -> bool:
        """Whether a quiet watch must be shown to be alive. Otherwise the log alone vouches for every pod."""
        for pod in self.state.pods.values():
            if not (self.log_shows_all_of(pod) and pod.known_to_kubelet) or pod.unattributed:
                return True
            if any(map(reconcile_waiting.awaits_status, self.active_probes_of(pod))):
                return True
            if not all(container.is_in_status for container in pod.containers.values()):
                return True
        return not self.state.pods and not self.log_is_live

    def expects_a_verdict(self) -> bool:
        """Whether the log's next lines may change a pod's readiness by a probe's verdict."""
        pods = (pod for pod in self.state.pods.values() if pod.gone_at is None) if self.log_is_live else ()
        running = (container for pod in pods for container in pod.containers.values() if container.running)
        return any(probe.is_near_a_verdict for container in running for probe in container.probes.values())

    def needs_throttling(self) -> bool:
        """Whether the kubelet's large page of container metrics is worth reading now."""
        return slow_calls.needs_throttling(self)

    def restate(self) -> None:
        """Lets the ledger put right whatever was lost on the way, so that no alert stays open for good."""
        self.state.restated_at = self.state.now
        if self.sources.status.listed_at is not None:
            for pod in self.state.pods.values():
                if pod.view and pod.gone_at is None:
                    pod_readiness.restate(self, pod, self.state.now, routine=True)
            self.emit("listed", self.state.now)

    def take_batch(self, *, closing: bool = False, even_empty: bool = False) -> Batch | None:
        """Returns what is due: any transition, and once a minute the counts. An empty batch is a heartbeat."""
        state = self.state
        counts_are_due = closing or state.now - state.counts_sent_at >= COUNTS_EVERY
        if closing:
            pod_updates.release_held(self)
            source_health.report_gap(self)
        if counts_are_due:
            self._queue_counts(closing=closing)
        if not (even_empty or counts_are_due or self.transitions or self.counts):
            return None
        state.sequence += 1
        batch = Batch(
            cluster=state.cluster,
            node=state.node,
            source=state.source,
            epoch=state.epoch,
            sequence=state.sequence,
            watermark=round(state.now, 3),
            seen_until=source_health.unseen_since(self) if state.source == "agent" else None,
            counts_failures=self.sources.has_counted,
            pods=self.mentioned,
            transitions=self.transitions,
            counts=self.counts,
        )
        self.transitions = []
        self.counts = []
        self.mentioned = {}
        return batch

    def _queue_counts(self, *, closing: bool) -> None:
        state = self.state
        if state.now - max(state.restated_at, state.began_at) >= RESTATE_EVERY:
            self.restate()
        everything = closing or state.now - state.quiet_counts_sent_at >= QUIET_COUNTS_EVERY
        for ref in self.all_probes():
            tallies.report(ref, everything=everything)
        state.counts_sent_at = state.now
        if everything:
            state.quiet_counts_sent_at = state.now

    def _act_on_counters(self) -> None:
        for pod in self.state.pods.values():
            if pod.gone_at is None:
                if pod.unattributed:
                    reconcile_lines.settle_lines(self, pod)
                for ref in self.active_probes_of(pod):
                    if ref.probe.crosscheck.counted_change:
                        reconcile_waiting.review(ref)

    def _review(self) -> None:
        """Does everything that follows from time passing."""
        state = self.state
        state.reviewed_at = state.now
        source_health.review(self)
        pod_updates.release_held(self, state.now - LONGEST_STATUS_HOLD)
        for pod in list(state.pods.values()):
            if pod.gone_at is not None or (pod.view is None and state.now - pod.mentioned_at > UNLISTED_POD_PATIENCE):
                self._forget_when_all_is_counted(pod)
            elif pod.mirror_lost_at and (pod.terminating or state.now - pod.mirror_lost_at > MIRROR_PATIENCE):
                pod_updates.leave(self, pod, Moment.exactly(pod.mirror_lost_at))
            else:
                self._review_pod(pod)

    def _review_pod(self, pod: Pod) -> None:
        container_changes.review(self, pod)
        for ref in self.active_probes_of(pod):
            runs.review(ref)
            reconcile_waiting.review(ref, status_is_waiting=bool(self.state.held))
        no_results.review(self, pod)
        if pod.reported_blockage or pod.terminating or not pod.ready:
            pod_readiness.restate_if_blockage_changed(self, pod, self.state.now)
        if not self.state.held:
            pod_updates.end_doubt_if_status_agrees(self, pod)

    def _forget_when_all_is_counted(self, pod: Pod) -> None:
        log = self.sources.log
        counters = self.sources.counters
        if pod.gone_at is not None:
            waited = self.state.now - pod.gone_at
            log_may_be_late = log.state is not LogState.ABSENT and log.line_at < pod.gone_at
            if waited <= GONE_POD_KEPT or (log_may_be_late and waited <= GONE_POD_KEPT_FOR_LOG):
                return
        if counters.live and pod.mentioned_at == counters.scraped_at:
            return  # Its series has outlived it, and would be counted again from zero.
        for ref in self.probes_of(pod):
            tallies.report(ref, everything=True, pod_has_ended=True)
        del self.state.pods[pod.uid]
        self.touched.discard(pod.uid)
        name = f"{pod.namespace}/{pod.name}"
        if self.state.uid_by_name.get(name) == pod.uid:
            del self.state.uid_by_name[name]
