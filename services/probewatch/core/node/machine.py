"""The node machine: observations in, batches out."""

import math

from probewatch.contracts.batches import Batch
from probewatch.core import observations as seen
from probewatch.core.node import claims, counters, coverage, health, log, log_containers, log_probes, passes, status
from probewatch.core.node.context import Node
from probewatch.core.node.state import NodeState, Pod, Sources
from probewatch.core.node.tallies import report
from probewatch.core.pods import PodView

COUNTS_EVERY = 60.0
QUIET_COUNTS_EVERY = 600.0
RESTATE_EVERY = 3600.0
REVIEW_EVERY = 1.0
STATUS_HOLD = 3.0  # status waits this long for a sign of whether the kubelet restarted
MAX_HELD = 2000
STALE_LIST_SECONDS = 12.0
COUNTERS_OVERDUE = 30.0
GONE_LINGER = 5.0  # lines and counts trail a pod's deletion
MIRROR_PATIENCE = 90.0
UNLISTED_POD_PATIENCE = 900.0


class NodeMachine(Node):
    """Feed it observations in the order of their times, as nearly as can be done."""

    @classmethod
    def begin(cls, cluster: str, node: str, epoch: str, at: float, source: str = "agent") -> "NodeMachine":
        state = NodeState(cluster, node, epoch, at, at, source, counts_sent_at=at, quiet_counts_sent_at=at)
        state.sources = Sources(blind_since=at, uncounted_since=at)
        machine = cls(state)
        if source == "agent":
            message = "watching began with no saved state; what exists now is the baseline"
            machine.emit("gap", at, duration_seconds=0, cause="no_saved_state", message=message)
        return machine

    def observe(self, observation: seen.Observation) -> None:
        state, sources = self.state, self.sources
        if not isinstance(observation, seen.Resumed):  # the log's backlog comes next, and is older
            state.now = max(state.now, observation.at)
        match observation:
            case seen.LogLine():
                log.receive(self, observation)
            case seen.LogRead():
                sources.log_read_at = observation.at
            case seen.LogLost():
                coverage.distrust_log(self, max(sources.log_line_at, sources.log_read_at))
            case seen.Scrape():
                sources.kubelet_seen_at = observation.at
                deltas = counters.count(self, observation)
                self._release_status()
                for delta in deltas:
                    counters.judge(delta)
            case seen.ScrapeFailed():
                self._scrape_failed(observation)
            case seen.PodsListed():
                self._listed(observation)
            case seen.PodSeen():
                self._pods_alive(observation.at)
                self._status(observation.at, observation.pod, deleted=observation.deleted)
            case seen.PodsAlive() if sources.pods_live:
                self._pods_alive(observation.at)
            case seen.PodsLost():
                sources.pods_live, sources.pods_interrupted = False, True
                coverage.review(self)
            case seen.KubeletStartEvent():
                self._start_event(observation.started_at)
            case seen.Resumed():
                sources.pods_live = sources.counters_live = False
                if not observation.log_continues:
                    coverage.distrust_log(self, state.now)
                coverage.review(self)
        if state.now - state.reviewed_at >= REVIEW_EVERY:
            self._review()

    def introduce(self, pods: tuple[PodView, ...]) -> None:
        """Gives the specs of pods ahead of a backlog of log lines about them."""
        if self.sources.pods_listed_at is not None:
            for view in pods:
                status.introduce(self, view)

    def restate(self) -> None:
        """Lets the ledger put right whatever was lost on the way, so that no alert stays open for good."""
        self.state.restated_at = self.state.now
        if self.sources.pods_listed_at is not None:
            for pod in self.state.pods.values():
                if pod.view and pod.gone_at is None:
                    status.state_pod(self, pod, self.state.now, routine=True)
            self.emit("listed", self.state.now)

    def take_batch(self, *, closing: bool = False) -> Batch | None:
        """What is due: any transition, and once a minute the counts, which are also the heartbeat."""
        state = self.state
        counts_due = closing or state.now - state.counts_sent_at >= COUNTS_EVERY
        if closing:
            self._release_status()
            coverage.report_gap(self)
        if counts_due and state.now - max(state.restated_at, state.began_at) >= RESTATE_EVERY:
            self.restate()
        if counts_due:
            everything = closing or state.now - state.quiet_counts_sent_at >= QUIET_COUNTS_EVERY
            for subject in self.subjects():
                report(subject, everything=everything)
            state.counts_sent_at = state.now
            state.quiet_counts_sent_at = state.now if everything else state.quiet_counts_sent_at
        if not (counts_due or self.transitions or self.counts):
            return None
        state.sequence += 1
        batch = Batch(
            cluster=state.cluster,
            node=state.node,
            source=state.source,
            epoch=state.epoch,
            sequence=state.sequence,
            watermark=round(state.now, 3),
            counts_failures=self.sources.counts_failures,
            pods=self.mentioned,
            transitions=self.transitions,
            counts=self.counts,
        )
        self.transitions, self.counts, self.mentioned = [], [], {}
        return batch

    def _pods_alive(self, at: float) -> None:
        self.sources.pods_seen_at = at
        if self.sources.pods_local:
            self.sources.kubelet_seen_at = at

    def _status(self, at: float, view: PodView, *, deleted: bool) -> None:
        if self.sources.log_level or self.sources.pods_local or view.uid not in self.state.pods:
            self._release_status()
            status.receive(self, view, at, deleted=deleted)
            return
        self.state.held.append((at, view, deleted))
        if len(self.state.held) > MAX_HELD:
            self._release_status()

    def _release_status(self, until: float = math.inf) -> None:
        held = self.state.held
        if held and not self.sources.counters_live:
            coverage.look_for_restart(self)
        self.state.held = [each for each in held if each[0] > until]
        for at, view, deleted in held:
            if at <= until:
                status.receive(self, view, at, deleted=deleted)

    def _listed(self, listing: seen.PodsListed) -> None:
        sources, at = self.sources, listing.at
        self._release_status()
        first, last_seen_at = sources.pods_listed_at is None, sources.pods_seen_at
        may_be_stale = sources.pods_interrupted and not listing.local
        sources.pods_settle_at = at + STALE_LIST_SECONDS * may_be_stale
        sources.pods_live, sources.pods_local, sources.pods_interrupted = True, listing.local, False
        sources.had_local_pods |= listing.local
        coverage.review(self)
        self._pods_alive(at)
        listed = {view.uid for view in listing.pods}
        for pod in self.state.pods.values():
            if pod.view and pod.gone_at is None and pod.uid not in listed:
                if pod.view.static and not pod.terminating:
                    pod.mirror_lost_at = pod.mirror_lost_at or at
                else:
                    status.leave(self, pod, at, at - last_seen_at)
        for view in listing.pods:
            if first:
                status.receive(self, view, at, deleted=False)
            else:
                self._status(at, view, deleted=False)
        if first:
            self.emit("listed", at)
        sources.pods_listed_at = at

    def _scrape_failed(self, failure: seen.ScrapeFailed) -> None:
        sources = self.sources
        if failure.answered:
            sources.kubelet_seen_at = failure.at
        elif sources.scraped_at is not None and sources.refused_since is None:
            sources.refused_since = failure.at
        self._lose_counters()
        self._release_status()

    def _lose_counters(self) -> None:
        self.sources.counters_live = False
        coverage.review(self, self.sources.scraped_at)

    def _start_event(self, started_at: float) -> None:
        sources = self.sources
        told_otherwise = sources.counters_live or sources.log_level or started_at <= sources.restart_noted_at + 1
        if not told_otherwise and started_at > self.state.began_at:
            coverage.kubelet_restarted(self, started_at, "the kubelet's Starting Event")
            sources.restart_logged = False

    def _review(self) -> None:
        """Everything that follows from time passing."""
        state, sources, now = self.state, self.sources, self.state.now
        state.reviewed_at = now
        if sources.counters_live and now - (sources.scraped_at or 0) > COUNTERS_OVERDUE:
            self._lose_counters()
        self._release_status(now - STATUS_HOLD)
        if sources.blind_since is not None and now - sources.blind_since >= coverage.LONGEST_UNREPORTED_GAP:
            coverage.report_gap(self)
        for pod in list(state.pods.values()):
            self._review_pod(pod, now)

    def _review_pod(self, pod: Pod, now: float) -> None:
        unlisted = pod.view is None and now - pod.mentioned_at > UNLISTED_POD_PATIENCE
        if unlisted or (pod.gone_at is not None and now - pod.gone_at > GONE_LINGER):
            self._forget(pod)
        elif pod.gone_at is not None:
            return
        elif pod.mirror_lost_at is not None and (pod.terminating or now - pod.mirror_lost_at > MIRROR_PATIENCE):
            status.leave(self, pod, pod.mirror_lost_at)
        else:
            log_containers.review(self, pod)
            passes.resolve(self, pod)
            status.review(self, pod)
            for subject in self.subjects(pod):
                if subject.probe.run and self.sources.log_level:
                    log_probes.review(subject)
                if not self.state.held:
                    claims.review(subject)
                health.review(subject)

    def _forget(self, pod: Pod) -> None:
        # Its series can outlive it, and would be counted again from zero.
        if self.sources.counters_live and pod.mentioned_at == self.sources.scraped_at:
            return
        for subject in self.subjects(pod):
            report(subject, everything=True, ended=True)
        del self.state.pods[pod.uid]
        self.touched.discard(pod.uid)
        name = f"{pod.namespace}/{pod.name}"
        if self.state.uid_by_name.get(name) == pod.uid:
            del self.state.uid_by_name[name]
