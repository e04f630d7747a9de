"""Feeds the pipeline from a live cluster, with no server."""

import asyncio
import time
import uuid
from collections.abc import Callable

from msgspec import Struct

from probewatch.contracts.answers import Incident
from probewatch.contracts.batches import Batch, Tick
from probewatch.contracts.records import Output
from probewatch.contracts.states import Update
from probewatch.core.assessment import Assessment
from probewatch.core.incidents.state import CorrelationState
from probewatch.core.ledger.fold import Fold
from probewatch.core.observations import Clock, Observation, Sight
from probewatch.core.problems.freshness import Freshness
from probewatch.core.workloads.cluster_wide import EVENTS, PODS
from probewatch.core.workloads.views import KINDS
from probewatch.embedded.batching import Batching
from probewatch.embedded.live import follow, follows_workloads
from probewatch.embedded.one_look import API_SOURCE
from probewatch.embedded.pipeline import Pipeline
from probewatch.runtime.service import together, until_signalled
from probewatch.settings import Settings
from probewatch.sources.api_server.nodes import NodesSeen, nodes_seen
from probewatch.sources.api_server.watch_lines import events_seen, log_skipped, pod_observation
from probewatch.sources.api_server.workloads import workloads_seen
from probewatch.sources.inputs import Input
from probewatch.sources.kubelet_log.following import open_log
from probewatch.sources.kubelet_metrics.counters import parse_scrape
from probewatch.sources.kubelet_metrics.scraping import Page
from probewatch.sources.kubelet_metrics.slow_calls import Pace, parse_latencies, parse_throttling
from probewatch.sources.values import MALFORMED, Json, describe

REPORT_EVERY = 2.0
LIVE_LIMIT = "Pod status and Events cannot show a probe that has stalled, or flapping from before this command."


class PipelineState(Struct):
    """With this, a pipeline goes on where another has stopped, and announces only what has changed since."""

    fold: Fold
    correlation: CorrelationState


class LiveCluster:
    """It takes the place of the agents and the collector."""

    def __init__(
        self,
        settings: Settings,
        namespace: str | None,
        show: Callable[[Output | Incident], None],
        state: PipelineState | None = None,
    ) -> None:
        state = state or PipelineState(Fold(), CorrelationState(settings.cluster))
        self._settings = settings
        self._namespace = namespace
        self._show = show
        self._fold = state.fold
        self.assessment = Assessment(state.correlation.without_health(), API_SOURCE, None)
        self.assessment.limits.append(LIVE_LIMIT)
        self.pipeline = Pipeline(settings, self.assessment, state.fold)
        self.pipeline.listeners.append(self._show_outputs)
        if state.fold.lacks_states:
            state.fold.take_states_from(state.correlation.health, self.pipeline.policy)
        self.repeat_states()
        self.has_listed = False
        self.is_running = False  # It has listed the pods, and its clock has ticked since.
        self._nodes = set(self._known_nodes())  # One that the next list lacks was deleted while nobody watched.
        self._latencies = Pace()
        has_kubelet = settings.kubelet_url or settings.kubelet_log
        awaited = [PODS, EVENTS, *KINDS] if follows_workloads(settings) else []
        epoch = uuid.uuid4().hex[:16]
        self._batching = Batching(settings.cluster, epoch, settings.node if has_kubelet else None, awaited)

    @property
    def state(self) -> PipelineState:
        return PipelineState(self._fold, self.assessment.state.without_health())

    def repeat_states(self) -> None:
        """For a reader that has just been added."""
        self._fold.touch_all()
        self.pipeline.pass_on([], time.time())

    def freshness(self) -> Freshness:
        return self.pipeline.freshness()

    def pods(self, line: Json) -> None:
        if line["type"] == "LISTED":
            self._batching.follow(self._known_nodes(), line["at"])
        self._feed(lambda: pod_observation(line, self._settings.labels, log_skipped))
        if line["type"] == "LISTED":
            self.has_listed = True

    def events(self, line: Json) -> None:
        self._feed(lambda: events_seen(line, log_skipped))

    def workloads(self, line: Json) -> None:
        self._feed(lambda: workloads_seen(line, self._settings.labels, log_skipped))

    def page(self, page: Page) -> None:
        self._feed(lambda: parse_scrape(*page))
        if page.status == 200 and self._latencies.is_due(page.at):
            self._feed(lambda: parse_latencies(page.at, page.body))

    def nodes(self, line: Json) -> None:
        self._feed(lambda: nodes_seen(line, log_skipped))
        if line["type"] == "LISTED":
            listed = {node["metadata"]["name"] for node in line["items"]}
            for node in sorted(self._nodes - listed):
                self._apply(*self._batching.feed(NodesSeen(line["at"], [], node)))
                self._batching.forget(node)
            self._nodes = listed
        elif line["type"] == "ADDED":
            self._nodes.add(line["object"]["metadata"]["name"])
        elif line["type"] == "DELETED":
            self._nodes.discard(line["object"]["metadata"]["name"])
            self._batching.forget(line["object"]["metadata"]["name"])

    def _known_nodes(self) -> list[str]:
        return [each.node for each in self._fold.ledgers.values() if each.node and each.deleted_at is None]

    def throttling(self, page: Page) -> None:
        self._feed(lambda: parse_throttling(page.at, page.body))

    def needs_throttling(self) -> bool:
        return self._batching.needs_throttling()

    def log(self, observations: list[Observation]) -> None:
        for observation in observations:
            self._apply(*self._batching.feed(observation))

    def clock(self, now: float, sight: Sight) -> None:
        self._apply(*self._batching.feed(Clock(now)), *self._batching.heartbeats(sight, now), Tick())
        if not self.has_listed:
            return  # What has been restored may no longer be true.
        self.is_running = True
        for incident in self.pipeline.advance(now):
            self._show(incident)

    def note_downtime(self, since: float, until: float) -> None:
        self.pipeline.pass_on(self._fold.note_downtime(since, until, self.pipeline.policy), until)

    def finish(self) -> None:
        self._apply(*self._batching.finish())

    def _feed(self, parse: Callable[[], Input]) -> None:
        try:
            item = parse()
        except MALFORMED as error:
            return log_skipped(describe(error))
        return self._apply(*self._batching.feed(item))

    def _apply(self, *records: Batch | Tick) -> None:
        for record in records:
            self.pipeline.feed(record, time.time())

    def _show_outputs(self, outputs: list[Output], updates: list[Update], now: float) -> None:
        for output in outputs:
            in_namespace = self._namespace is None or output.namespace in (None, self._namespace)
            if in_namespace and self._settings.node in (None, output.node):
                self._show(output)


async def watch(settings: Settings, namespace: str | None, show: Callable[[Output | Incident], None]) -> None:
    cluster = LiveCluster(settings, namespace, show)
    await until_signalled(follow(settings, namespace, open_log(settings), cluster))
    cluster.finish()


async def follow_status(settings: Settings, namespace: str | None, report: Callable[[Assessment], None]) -> None:
    cluster = LiveCluster(settings, namespace, lambda _: None)

    async def keep_reporting() -> None:
        while True:
            await asyncio.sleep(REPORT_EVERY)
            if cluster.is_running:
                cluster.assessment.note_freshness(cluster.freshness(), time.time())
                report(cluster.assessment)

    await together(follow(settings, namespace, None, cluster), keep_reporting())
