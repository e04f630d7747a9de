"""Pings a dead man's switch for as long as the alerter could tell of a problem. Its silence pages somebody."""

import asyncio
from collections.abc import Callable

import aiohttp
from pydantic import SecretStr

from probewatch.alerter.receivers.http import Endpoint, ReceiverError
from probewatch.runtime.dependency import Dependency

PING_EVERY = 60.0
RETRY_AFTER = 10.0  # A few failed pings must not use up the switch's patience.
CHECK_EVERY = 1.0


class Heartbeat:
    def __init__(self, url: SecretStr, session: aiohttp.ClientSession, is_well: Callable[[], bool]) -> None:
        self._endpoint = Endpoint(session, url.get_secret_value(), "the heartbeat URL")
        self._is_well = is_well
        self._dependency = Dependency("heartbeat")

    async def run(self) -> None:
        while True:
            pause = await self.beat()
            await asyncio.sleep(pause)

    async def beat(self) -> float:
        """Returns how long to wait before the next."""
        if not self._is_well():
            return CHECK_EVERY
        try:
            async with self._endpoint.request("GET") as reply:
                if reply.status >= 300:
                    raise ReceiverError(f"{self._endpoint.where} answered {reply.status}")
        except ReceiverError as error:
            self._dependency.fails(error)
            return RETRY_AFTER
        self._dependency.works()
        return PING_EVERY
