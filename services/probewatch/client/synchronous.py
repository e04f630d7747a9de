"""The blocking client."""

import time
from collections.abc import Iterator
from typing import Any, Self

from redis import Redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from probewatch.client.decoding import FAILURES, TIMEOUT, answer_from, listed, pod_keys
from probewatch.client.subscription import Tracker, Update
from probewatch.contracts.readiness import Answer, Keys
from probewatch.contracts.redis_errors import explain
from probewatch.errors import RefusedError


class Client:
    """Look-ups raise `UnavailableError` or `RefusedError` when Redis itself cannot be asked. Options go to redis-py."""

    def __init__(self, url: str, cluster: str = "default", **options: Any) -> None:
        self._url, self._keys = url, Keys(cluster)
        options = {"socket_timeout": TIMEOUT, "retry": Retry(NoBackoff(), 1), **options}
        self._redis: Any = Redis.from_url(url, **options)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._redis.close()

    def pod(self, namespace: str, name: str) -> Answer:
        return answer_from(self._get(self._keys.pod(namespace, name)), namespace=namespace, pod=name)

    def uid(self, pod_uid: str) -> Answer:
        return answer_from(self._get(self._keys.uid(pod_uid)), pod_uid=pod_uid)

    def ip(self, address: str) -> Answer:
        return answer_from(self._get(self._keys.ip(address)))

    def node(self, name: str) -> list[Answer] | None:
        """None when no live agent vouches for the node."""
        try:
            return self._list(name)[1]
        except FAILURES as error:
            raise explain(error, self._url) from error

    def subscribe(self, node: str) -> Iterator[Update]:
        """Never ends. It lists again by itself after a lost message, a dead agent or a restart of Redis."""
        tracker = Tracker()
        while True:
            try:
                yield from self._listen(node, tracker)
            except FAILURES as error:
                if isinstance(explained := explain(error, self._url), RefusedError):
                    raise explained from error
                yield from tracker.lose()
                time.sleep(0.5)

    def _listen(self, node: str, tracker: Tracker) -> Iterator[Update]:
        with self._redis.pubsub() as channel:
            channel.subscribe(self._keys.channel(node))
            while True:
                message = channel.get_message(timeout=tracker.wait())
                if message and message["type"] == "subscribe":
                    tracker.needs_sync = True
                else:
                    yield from tracker.hear(message and message["data"])
                if tracker.needs_sync:
                    yield from tracker.synced(*self._list(node))

    def _get(self, key: str) -> Any:
        try:
            return self._redis.hget(key, "answer")
        except FAILURES as error:
            raise explain(error, self._url) from error

    def _list(self, node: str) -> tuple[dict[bytes, bytes], list[Answer] | None]:
        fields = self._redis.hgetall(self._keys.node(node))
        pipeline = self._redis.pipeline(transaction=False)
        for key in pod_keys(self._keys, fields):
            pipeline.hget(key, "answer")
        return fields, listed(pipeline.execute()) if fields else None
