"""The asyncio client."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from typing import Any, Self

import redis.asyncio
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.exceptions import NoPermissionError

from probewatch.client.clusters import ClusterChoice
from probewatch.client.decoding import FAILURES, TIMEOUT, answer_from, listed, pod_keys
from probewatch.client.subscription import Tracker, Update
from probewatch.contracts.readiness import CLUSTERS_KEY, Answer, Keys
from probewatch.contracts.redis_connection import open_redis
from probewatch.contracts.redis_errors import explain
from probewatch.errors import RefusedError


class AsyncClient:
    """`Client`, for asyncio."""

    def __init__(self, url: str, cluster: str | None = None, **options: Any) -> None:
        self._url = url
        self._cluster = ClusterChoice(cluster)
        options = {"socket_timeout": TIMEOUT, "retry": Retry(NoBackoff(), 1), **options}
        self._redis, self._sentinels = open_redis(redis.asyncio, url, options)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        for client in (self._redis, *self._sentinels):
            await client.aclose()

    async def pod(self, namespace: str, name: str) -> Answer:
        return await self._answer(lambda keys: keys.pod(namespace, name), namespace=namespace, pod=name)

    async def uid(self, pod_uid: str) -> Answer:
        return await self._answer(lambda keys: keys.uid(pod_uid), pod_uid=pod_uid)

    async def ip(self, address: str) -> Answer:
        return await self._answer(lambda keys: keys.ip(address))

    async def node(self, name: str) -> list[Answer] | None:
        """None when no live agent vouches for the node."""
        try:
            keys = self._cluster.keys
            answers = (await self._list(keys, name))[1]
            if answers is None and (other := await self._other_keys(keys)):
                answers = (await self._list(other, name))[1]
            return answers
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
        """Ends when the node turns out to be another cluster's."""
        keys = await self._other_keys(self._cluster.keys) or self._cluster.keys
        async with self._redis.pubsub() as channel:
            await channel.subscribe(keys.channel(node))
            while True:
                message = await channel.get_message(timeout=tracker.wait())
                if message and message["type"] == "subscribe":
                    tracker.needs_sync = True
                else:
                    for update in tracker.hear(message and message["data"]):
                        yield update
                if tracker.needs_sync:
                    for update in tracker.synced(*await self._list(keys, node)):
                        yield update
                if tracker.is_lost and await self._other_keys(keys):
                    return

    async def _answer(self, key_in: Callable[[Keys], str], **identity: str) -> Answer:
        keys = self._cluster.keys
        try:
            value = await self._redis.hget(key_in(keys), "answer")
            if value is None and (other := await self._other_keys(keys)):
                value = await self._redis.hget(key_in(other), "answer")
        except FAILURES as error:
            raise explain(error, self._url) from error
        return answer_from(value, self._cluster.why_absent, **identity)

    async def _other_keys(self, tried: Keys) -> Keys | None:
        """After a miss: the keys of the cluster that this Redis now serves, if they are not the ones tried."""
        with suppress(NoPermissionError):  # An ACL may confine this user to one cluster's keys.
            self._cluster.review(await self._redis.hgetall(CLUSTERS_KEY))
        return None if self._cluster.keys is tried else self._cluster.keys

    async def _list(self, keys: Keys, node: str) -> tuple[dict[bytes, bytes], list[Answer] | None]:
        fields = await self._redis.hgetall(keys.node(node))
        pipeline = self._redis.pipeline(transaction=False)
        for key in pod_keys(keys, fields):
            pipeline.hget(key, "answer")
        return fields, listed(await pipeline.execute()) if fields else None
