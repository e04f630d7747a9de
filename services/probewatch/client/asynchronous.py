"""The asyncio client."""

import asyncio
from collections.abc import AsyncIterator
from typing import Any, Self

from redis.asyncio import Redis
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

from probewatch.client.decoding import FAILURES, TIMEOUT, answer_from, listed, pod_keys
from probewatch.client.subscription import Tracker, Update
from probewatch.contracts.readiness import Answer, Keys
from probewatch.contracts.redis_errors import explain
from probewatch.errors import RefusedError


class AsyncClient:
    """`Client`, for asyncio."""

    def __init__(self, url: str, cluster: str = "default", **options: Any) -> None:
        self._url, self._keys = url, Keys(cluster)
        options = {"socket_timeout": TIMEOUT, "retry": Retry(NoBackoff(), 1), **options}
        self._redis: Any = Redis.from_url(url, **options)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._redis.aclose()

    async def pod(self, namespace: str, name: str) -> Answer:
        return answer_from(await self._get(self._keys.pod(namespace, name)), namespace=namespace, pod=name)

    async def uid(self, pod_uid: str) -> Answer:
        return answer_from(await self._get(self._keys.uid(pod_uid)), pod_uid=pod_uid)

    async def ip(self, address: str) -> Answer:
        return answer_from(await self._get(self._keys.ip(address)))

    async def node(self, name: str) -> list[Answer] | None:
        """None when no live agent vouches for the node."""
        try:
            return (await self._list(name))[1]
        except FAILURES as error:
            raise explain(error, self._url) from error

    async def subscribe(self, node: str) -> AsyncIterator[Update]:
        """Never ends. It lists again by itself after a lost message, a dead agent or a restart of Redis."""
        tracker = Tracker()
        while True:
            try:
                async for update in self._listen(node, tracker):
                    yield update
            except FAILURES as error:
                if isinstance(explained := explain(error, self._url), RefusedError):
                    raise explained from error
                for update in tracker.lose():
                    yield update
                await asyncio.sleep(0.5)

    async def _listen(self, node: str, tracker: Tracker) -> AsyncIterator[Update]:
        async with self._redis.pubsub() as channel:
            await channel.subscribe(self._keys.channel(node))
            while True:
                message = await channel.get_message(timeout=tracker.wait())
                if message and message["type"] == "subscribe":
                    tracker.needs_sync = True
                else:
                    for update in tracker.hear(message and message["data"]):
                        yield update
                if tracker.needs_sync:
                    for update in tracker.synced(*await self._list(node)):
                        yield update

    async def _get(self, key: str) -> Any:
        try:
            return await self._redis.hget(key, "answer")
        except FAILURES as error:
            raise explain(error, self._url) from error

    async def _list(self, node: str) -> tuple[dict[bytes, bytes], list[Answer] | None]:
        fields = await self._redis.hgetall(self._keys.node(node))
        pipeline = self._redis.pipeline(transaction=False)
        for key in pod_keys(self._keys, fields):
            pipeline.hget(key, "answer")
        return fields, listed(await pipeline.execute()) if fields else None
