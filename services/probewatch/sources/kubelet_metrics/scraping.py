"""Asks the kubelet for its probe counters, and for the throttling of its containers."""

import asyncio
import time
from collections.abc import Callable
from typing import NamedTuple

from probewatch.adapters.kubernetes.api import Api, StatusError
from probewatch.errors import RefusedError, UnavailableError
from probewatch.runtime.dependency import Dependency
from probewatch.sources.kubelet_metrics.slow_calls import READ_EVERY, THROTTLING_PREFIXES

DEFAULT_KUBELET_URL = "https://127.0.0.1:10250"
PATH = "/metrics/probes"
TIMEOUT = 4.0
CADVISOR_TIMEOUT = 20.0
MAX_LINE_BYTES = 1024 * 1024
MAX_PAGE_BYTES = 64 * 1024 * 1024


class Page(NamedTuple):
    at: float
    status: int  # It is 0 if there was no answer.
    body: str
    asked_at: float


class Scraper:
    def __init__(self, kubelet: Api) -> None:
        self._kubelet = kubelet
        self.dependency = Dependency("kubelet")

    async def scrape(self) -> Page:
        asked_at = time.time()
        try:
            body = await self.fetch()
        except (RefusedError, UnavailableError) as error:
            self.dependency.fails(error)
            status = 0
            if isinstance(error, StatusError):
                status = error.status
            elif isinstance(error, RefusedError):
                status = 401
            if isinstance(error.__cause__, TimeoutError) and await self._answers_without_token():
                status = 504
            return Page(time.time(), status, "", asked_at)
        self.dependency.works()
        return Page(time.time(), 200, body, asked_at)

    async def fetch(self) -> str:
        # Compressing the page would cost the kubelet more than sending it does.
        async with self._kubelet.request(
            "GET", PATH, seconds=TIMEOUT, headers={"Accept-Encoding": "identity"}
        ) as reply:
            page = bytearray()
            async for chunk in reply.content.iter_any():
                page += chunk
                if len(page) > MAX_PAGE_BYTES:
                    raise UnavailableError(f"{self._kubelet.where} sent an endless page")
        return page.decode(errors="replace")

    async def follow_throttling(self, is_needed: Callable[[], bool], receive: Callable[[Page], None]) -> None:
        """The page has megabytes, so it is read only while it is needed, and only the lines about periods are kept."""
        dependency = Dependency("kubelet_cadvisor")
        while True:
            await asyncio.sleep(2)
            if not is_needed():
                if dependency.trouble:
                    dependency.works()
                continue
            asked_at = time.time()
            try:
                body = await self._fetch_throttling()
            except (RefusedError, UnavailableError) as error:
                dependency.fails(error)
            else:
                dependency.works()
                receive(Page(time.time(), 200, body, asked_at))
            await asyncio.sleep(READ_EVERY)

    async def _fetch_throttling(self) -> str:
        kept = bytearray()
        rest = b""
        async with self._kubelet.request(
            "GET", "/metrics/cadvisor", seconds=CADVISOR_TIMEOUT, headers={"Accept-Encoding": "identity"}
        ) as reply:
            async for chunk in reply.content.iter_any():
                *lines, rest = (rest + chunk).split(b"\n")
                kept += b"".join(line + b"\n" for line in lines if line.startswith(THROTTLING_PREFIXES))
                if len(kept) > MAX_PAGE_BYTES or len(rest) > MAX_LINE_BYTES:
                    raise UnavailableError(f"{self._kubelet.where} sent an endless page")
        return kept.decode(errors="replace")

    async def _answers_without_token(self) -> bool:
        """Tells a dead kubelet from one that is cut off from the API server.

        The kubelet has the API server check each token, so a request with one hangs during an outage. A request with
        none is refused at once.
        """
        try:
            async with self._kubelet.request("GET", "/healthz", seconds=1, anonymous=True):
                return True
        except (RefusedError, StatusError):
            return True
        except UnavailableError:
            return False
