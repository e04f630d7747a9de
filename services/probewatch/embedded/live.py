"""Follows whichever live sources can be reached, for `watch` and `record`."""

import asyncio
import logging
import time
from collections.abc import Callable, Coroutine
from contextlib import AsyncExitStack
from typing import Any, Protocol

from probewatch.adapters.kubernetes.api import Api, find_credentials, kubelet_credentials
from probewatch.core.observations import Observation, Sight
from probewatch.errors import ProbewatchError, RefusedError, UnavailableError
from probewatch.runtime.service import together
from probewatch.settings import Settings
from probewatch.sources.api_server.watching import Watch, always, watch_events, watch_nodes, watch_pods
from probewatch.sources.api_server.workload_watches import WorkloadWatches
from probewatch.sources.kubelet_log.following import LogFollower
from probewatch.sources.kubelet_log.live import LiveLog
from probewatch.sources.kubelet_metrics.scraping import Page, Scraper
from probewatch.sources.values import Json

log = logging.getLogger("probewatch")


class Sink(Protocol):
    def pods(self, line: Json) -> None: ...
    def events(self, line: Json) -> None: ...
    def nodes(self, line: Json) -> None: ...
    def workloads(self, line: Json) -> None: ...
    def page(self, page: Page) -> None: ...
    def throttling(self, page: Page) -> None: ...
    def needs_throttling(self) -> bool: ...
    def log(self, observations: list[Observation]) -> None: ...
    def clock(self, now: float, sight: Sight) -> None: ...


def follows_workloads(settings: Settings) -> bool:
    """With one node's pods alone, every workload would seem to lack the rest."""
    return not settings.node


async def follow(settings: Settings, namespace: str | None, kubelet_log: LiveLog | None, sink: Sink) -> None:
    if (settings.kubelet_url or settings.kubelet_log) and not settings.node:
        raise ProbewatchError("--kubelet-url and --kubelet-log need --node, the name of that kubelet's node")
    credentials = find_credentials(settings)
    log_follower = LogFollower(kubelet_log, sink.log)
    watches: list[Watch] = []  # An answer is only as fresh as these are.

    async def forward(watch: Watch, receive: Callable[[Json], None], *fatal: type[Exception]) -> None:
        async for line in watch.lines(fatal=fatal):
            log_follower.drain()
            receive(line)

    async def follow_nodes(api: Api) -> None:
        nodes = watch_nodes(api)
        watches.append(nodes)
        try:
            await forward(nodes, sink.nodes, RefusedError)
        except RefusedError as error:  # Many users may read only their own namespace.
            watches.remove(nodes)
            log.info("Nodes are not followed: %s", error)
            await asyncio.Event().wait()

    async def scrape(scraper: Scraper) -> None:
        while True:
            page = await scraper.scrape()
            log_follower.drain()
            sink.page(page)
            await asyncio.sleep(settings.scrape_interval)

    async def keep_ticking(workloads: WorkloadWatches | None) -> None:
        while True:
            await asyncio.sleep(1)
            sights = [each.sight for each in watches] + (workloads.sights() if workloads else [])
            sink.clock(time.time(), Sight.of_all(sights))

    async with AsyncExitStack() as stack:
        api = await stack.enter_async_context(Api(credentials))
        # Status that has waited would repeat what a log has told. Without a log, it is all that there is.
        pods = watch_pods(api, settings.node, namespace, needs_proof=always, only_fresh=kubelet_log is not None)
        watches.append(pods)
        workloads = WorkloadWatches(api, namespace) if follows_workloads(settings) else None
        work: list[Coroutine[Any, Any, None]] = [
            forward(pods, sink.pods, RefusedError, UnavailableError),
            forward(watch_events(api, namespace, only_of_kubelets=workloads is None), sink.events),
            follow_nodes(api),
            log_follower.run(),
            keep_ticking(workloads),
        ]
        if workloads:
            work.append(workloads.follow(sink.workloads, RefusedError, UnavailableError))
        if settings.kubelet_url:
            kubelet = Api(kubelet_credentials(settings, credentials, settings.kubelet_url), "the kubelet")
            scraper = Scraper(await stack.enter_async_context(kubelet))
            work += [scrape(scraper), scraper.follow_throttling(sink.needs_throttling, sink.throttling)]
        if kubelet_log:
            stack.callback(kubelet_log.close)
        await together(*work)
