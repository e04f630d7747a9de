"""The blocking client."""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, Self

import redis
from redis.backoff import NoBackoff
from redis.exceptions import NoPermissionError
from redis.retry import Retry

from probewatch.client.clusters import ClusterChoice
from probewatch.client.decoding import FAILURES, TIMEOUT, answer_from, listed, pod_keys
from probewatch.client.subscription import Tracker, Update
from probewatch.contracts.readiness import CLUSTERS_KEY, Answer, Keys
from probewatch.contracts.redis_connection import open_redis
from probewatch.contracts.redis_errors import explain
from probewatch.errors import RefusedError


class Client:
    """Look-ups raise `UnavailableError` or `RefusedError` when Redis itself cannot be asked. Options go to redis-py.

    With no `cluster` it reads the one whose agent writes to this Redis, as on a node, and otherwise `default`.
    """

    def __init__(self, url: str, cluster: str | None = None, **options: Any) -> None:
        self._url = url
        self._cluster = ClusterChoice(cluster)
        options = {"socket_timeout": TIMEOUT, "retry": Retry(NoBackoff(), 1), **options}
        self._redis, self._sentinels = open_redis(redis, url, options)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        for client in (self._redis, *self._sentinels):
            client.close()

    def pod(self, namespace: str, name: str) -> Answer:
        return self._answer(lambda keys: keys.pod(namespace, name), namespace=namespace, pod=name)

    def uid(self, pod_uid: str) -> Answer:
        return self._answer(lambda keys: keys.uid(pod_uid), pod_uid=pod_uid)

    def ip(self, address: str) -> Answer:
        return self._answer(lambda keys: keys.ip(address))

    def node(self, name: str) -> list[Answer] | None:
        """None when no live agent vouches for the node."""
        try:
            keys = self._cluster.keys
            answers = self._list(keys, name)[1]
            if answers is None and (other := self._other_keys(keys)):
                answers = self._list(other, name)[1]
            return answers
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
        """Ends when the node turns out to be another cluster's."""
        keys = self._other_keys(self._cluster.keys) or self._cluster.keys
        with self._redis.pubsub() as channel:
            channel.subscribe(keys.channel(node))
            while True:
                message = channel.get_message(timeout=tracker.wait())
                if message and message["type"] == "subscribe":
                    tracker.needs_sync = True
                else:
                    yield from tracker.hear(message and message["data"])
                if tracker.needs_sync:
                    yield from tracker.synced(*self._list(keys, node))
                if tracker.is_lost and self._other_keys(keys):
                    return

    def _answer(self, key_in: Callable[[Keys], str], **identity: str) -> Answer:
        keys = self._cluster.keys
        try:
            value = self._redis.hget(key_in(keys), "answer")
            if value is None and (other := self._other_keys(keys)):
                value = self._redis.hget(key_in(other), "answer")
        except FAILURES as error:
            raise explain(error, self._url) from error
        return answer_from(value, self._cluster.why_absent, **identity)

    def _other_keys(self, tried: Keys) -> Keys | None:
        """After a miss: the keys of the cluster that this Redis now serves, if they are not the ones tried."""
        with suppress(NoPermissionError):  # An ACL may confine this user to one cluster's keys.
            self._cluster.review(self._redis.hgetall(CLUSTERS_KEY))
        return None if self._cluster.keys is tried else self._cluster.keys

    def _list(self, keys: Keys, node: str) -> tuple[dict[bytes, bytes], list[Answer] | None]:
        fields = self._redis.hgetall(keys.node(node))
        pipeline = self._redis.pipeline(transaction=False)
        for key in pod_keys(keys, fields):
            pipeline.hget(key, "answer")
        return fields, listed(pipeline.execute()) if fields else None
