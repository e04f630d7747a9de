"""The agent: feeds the node's sources to the node machine, and passes the results to Redis, Kafka and the socket.

The kubelet's log is read up to its end before any other observation is applied, so evidence arrives in order.
"""

import asyncio
import gc
import logging
import time
from collections.abc import Callable, Coroutine
from contextlib import AsyncExitStack, suppress
from typing import Any

from probewatch.adapters.kafka.producer import Producer
from probewatch.adapters.kubernetes.api import Api, find_credentials, kubelet_credentials
from probewatch.adapters.redis.view import ViewWriter
from probewatch.agent import views
from probewatch.agent.local_readiness import LocalReadiness
from probewatch.agent.outbox import Outbox, lock_folder
from probewatch.agent.status import SourceStatus
from probewatch.contracts.status import Sources
from probewatch.core import observations as seen
from probewatch.core.node.answers import Patience
from probewatch.errors import ProbewatchError
from probewatch.runtime import metrics
from probewatch.runtime.health import heartbeat, serving_health
from probewatch.runtime.service import together, wait_for
from probewatch.settings import Settings
from probewatch.sources.api_server.pods_api import follow_pods
from probewatch.sources.api_server.watch_lines import log_skipped, pod_observation
from probewatch.sources.api_server.watching import watch_pods
from probewatch.sources.kubelet_log.following import LogFollower, open_log
from probewatch.sources.kubelet_metrics.counters import parse_scrape
from probewatch.sources.kubelet_metrics.scraping import DEFAULT_KUBELET_URL, Page, Scraper
from probewatch.sources.kubelet_metrics.slow_calls import Pace, parse_latencies, parse_throttling
from probewatch.sources.values import MALFORMED, Json, describe

log = logging.getLogger("probewatch")
FIRST_LIST_WAIT = 2.0
BACKLOG_WAIT = 5.0  # The last agent's answers must be renewed within their lease.
SCRAPE_SPACING = 0.25
MAX_EARLY = 5000


class Agent:
    def __init__(self, settings: Settings, outbox: Outbox) -> None:
        self._settings = settings
        self._outbox = outbox
        self._machine = outbox.machine
        self.readiness = LocalReadiness(outbox.machine, Patience(settings.lease, settings.kubelet_grace))
        self.log = open_log(settings, outbox.log_position)
        outbox.log_position = self.log.position if self.log else None
        self._log_follower = LogFollower(self.log, self._observe, FIRST_LIST_WAIT)
        # Pod status waits here until the log's backlog has been read.
        self._early: list[seen.Observation] | None = []
        self._after_pause: list[seen.Observation] = []  # These wait in the same way, after a pause of the process.
        self._pods_received = asyncio.Event()
        self._scrape_now = asyncio.Event()
        self._latencies = Pace()

    def receive_pods(self, line: Json) -> None:
        try:
            observation = pod_observation(line, self._settings.labels, log_skipped)
        except MALFORMED as error:
            return log_skipped(describe(error))
        self._pods_received.set()
        if self._early is None or len(self._early) > MAX_EARLY:
            return self._observe_after_log(observation)
        self._early.append(observation)
        return self._introduce_pods(observation)

    def _introduce_pods(self, observation: seen.Observation) -> None:
        if isinstance(observation, seen.PodsListed):
            self._machine.introduce(observation.pods)
        elif isinstance(observation, seen.PodSeen):
            self._machine.introduce((observation.pod,))

    async def follow_kubelet(self, scraper: Scraper) -> None:
        await wait_for(self._pods_received, FIRST_LIST_WAIT)
        await self._read_backlog()
        early = self._early or []
        self._early = None
        self._observe(early)
        await self._scrape(scraper)
        self.readiness.open()
        gc.freeze()  # What start-up loaded is never freed, so the garbage collector need not scan it.
        throttling = scraper.follow_throttling(self._machine.needs_throttling, self._receive_throttling)
        await together(self._log_follower.run(), self._keep_scraping(scraper), self._keep_ticking(), throttling)

    async def _read_backlog(self) -> None:
        """Reads the log's old lines, which precede the other sources. If they do not come in time, it goes on."""
        deadline = time.monotonic() + BACKLOG_WAIT
        while (end := self._log_follower.step()) is None or isinstance(end, seen.LogPaused):
            if end is None:
                deadline = time.monotonic() + BACKLOG_WAIT
            elif time.monotonic() > deadline:
                return
            await self._outbox.commit()
            await asyncio.sleep(0.02 if end else 0)

    async def _scrape(self, scraper: Scraper) -> None:
        page = await scraper.scrape()
        try:
            observation = parse_scrape(*page)
        except MALFORMED as error:
            scraper.dependency.fails(f"the kubelet's probe counters cannot be read: {describe(error)}")
            observation = seen.ScrapeFailed(page.at, answered=True)
        self._observe_after_log(observation)
        if page.status == 200 and self._latencies.is_due(page.at):
            self._observe_page(parse_latencies, page)

    def _receive_throttling(self, page: Page) -> None:
        self._observe_page(parse_throttling, page)

    def _observe_page(self, parse: Callable[[float, str], seen.Observation], page: Page) -> None:
        try:
            observation = parse(page.at, page.body)
        except MALFORMED as error:
            log.warning("skipped a page of the kubelet's metrics, because %s", describe(error))
        else:
            self._observe_after_log(observation)

    async def _keep_scraping(self, scraper: Scraper) -> None:
        while True:
            await asyncio.sleep(SCRAPE_SPACING)
            await wait_for(self._scrape_now, self._settings.scrape_interval - SCRAPE_SPACING)
            await self._scrape(scraper)

    async def _keep_ticking(self) -> None:
        sources = self._machine.sources
        while True:
            now = time.time()
            self._observe_after_log(seen.Clock(now))
            self.readiness.refresh(everything=True)
            metrics.LOG_VERBOSITY.labels(self._settings.node).set(self._machine.log_verbosity)
            last = {"log": sources.log.read_at, "pods": sources.status.seen_at, "counters": sources.counters.scraped_at}
            for source, at in last.items():
                metrics.SOURCE_AGE.labels(source).set(now - (at or self._machine.state.began_at))
            await asyncio.sleep(1)

    def _observe_after_log(self, observation: seen.Observation) -> None:
        self._log_follower.drain()
        self._after_pause.append(observation)
        if self._log_follower.is_waiting and len(self._after_pause) <= MAX_EARLY:
            self._introduce_pods(observation)
            return
        observations = self._after_pause
        self._after_pause = []
        self._observe(observations)

    def _observe(self, observations: list[seen.Observation]) -> None:
        machine = self._machine
        for observation in observations:
            machine.observe(observation)
        self.readiness.refresh()
        if self.log:
            self.log.set_urgency(machine.expects_a_verdict())
        if machine.transitions:
            self._outbox.due.set()
        if machine.state.held:
            self._scrape_now.set()


async def run(settings: Settings) -> None:
    if not settings.node:
        raise ProbewatchError("the agent needs its node's name: give --node NAME or set PROBEWATCH_NODE")
    if not (settings.kafka or settings.redis or settings.pods_socket):
        raise ProbewatchError("the agent has no output: give --kafka, --redis or --pods-socket")
    credentials = find_credentials(settings)
    kubelet = kubelet_credentials(settings, credentials, settings.kubelet_url or DEFAULT_KUBELET_URL)
    status: SourceStatus | None = None
    async with AsyncExitStack() as stack:
        api = await stack.enter_async_context(Api(credentials))
        scraper = Scraper(await stack.enter_async_context(Api(kubelet, "the kubelet")))
        producer = await stack.enter_async_context(Producer(settings)) if settings.kafka else None
        writer = ViewWriter(settings, settings.lease, "agent") if settings.redis else None
        await _take_over_node(stack, settings, lambda: status.describe() if status else None)
        outbox = Outbox(settings, settings.node)
        stack.push_async_callback(outbox.close)
        agent = Agent(settings, outbox)
        status = SourceStatus(outbox.machine, agent.log)
        pods = watch_pods(api, settings.node, needs_proof=outbox.machine.needs_pod_status, only_fresh=True)
        work: list[Coroutine[Any, Any, None]] = [
            follow_pods(settings.kubelet_pods_socket, pods, agent.receive_pods),
            agent.follow_kubelet(scraper),
            outbox.keep_committing(),
            status.watch_certificate(kubelet, gets_own_token=settings.kubelet_token_file is not None),
        ]
        if agent.log:
            stack.callback(agent.log.close)
        if writer:
            stack.push_async_callback(writer.aclose)
            work.append(views.keep_redis(agent.readiness, writer, settings.lease))
        if producer:
            work.append(outbox.keep_sending(producer))
            work.append(views.keep_topic(agent.readiness, producer, settings.cluster_lease, status.describe))
        if settings.pods_socket:
            from probewatch.agent.pods_server import serve  # gRPC is loaded only where it is wanted.

            work.append(serve(agent.readiness, settings.pods_socket, settings.pods_socket_group))
        log.info("watching node %s in epoch %s", settings.node, outbox.machine.state.epoch)
        try:
            await together(*work)
        except asyncio.CancelledError:  # After any other error the machine may be half way through a step.
            await _save_and_flush(outbox, producer)
            raise


async def _take_over_node(stack: AsyncExitStack, settings: Settings, sources: Callable[[], Sources | None]) -> None:
    """Waits for the agent that is being replaced. The kubelet stops that one once this one's probes pass."""
    if settings.heartbeat_file is None:  # Its probes can only be on the port, so that must be open while it waits.
        await stack.enter_async_context(serving_health(settings, sources))
        stack.enter_context(await lock_folder(settings.state_dir))
        return
    # The port stays the working agent's alone, so that its probes and its metrics are its own.
    await stack.enter_async_context(heartbeat(settings.heartbeat_file))
    stack.enter_context(await lock_folder(settings.state_dir))
    await stack.enter_async_context(serving_health(settings, sources, answers_kubelet=False))


async def _save_and_flush(outbox: Outbox, producer: Producer | None) -> None:
    await outbox.commit(closing=True)
    with suppress(ProbewatchError, TimeoutError):  # What is left stays in the spool for the next agent.
        if producer:
            await asyncio.wait_for(outbox.send_all(producer), 2)
