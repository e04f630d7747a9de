"""Writes the readiness view, on the node or cluster-wide."""

from collections.abc import Sequence
from hashlib import blake2b
from importlib.resources import files
from typing import Any

from msgspec import json
from redis import RedisError
from redis.asyncio import Redis
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

from probewatch.adapters.settings import Settings, read_secret, without_secrets
from probewatch.contracts.readiness import Entry, Keys, Snapshot
from probewatch.contracts.redis_errors import explain
from probewatch.contracts.times import rfc3339, to_datetime
from probewatch.errors import ProbewatchError

_SCRIPT = (files("probewatch.adapters") / "view.lua").read_text()


def redis_options(settings: Settings) -> dict[str, Any]:
    """What the settings add to the URL."""
    if not settings.redis:
        raise ProbewatchError("no Redis is set: give --redis URL or set PROBEWATCH_REDIS")
    options = {
        "username": settings.redis_user,
        "password": read_secret(settings.redis_password, settings.redis_password_file),
    }
    tls = {"ssl_ca_certs": settings.redis_ca, "ssl_certfile": settings.redis_cert, "ssl_keyfile": settings.redis_key}
    for file in filter(None, tls.values()):
        read_secret(None, file)
        if not settings.redis.startswith("rediss://"):
            raise ProbewatchError(f"{file} is for TLS, so the Redis URL must start with rediss://")
    return {name: str(value) for name, value in (options | tls).items() if value is not None}


class ViewWriter:
    def __init__(self, settings: Settings, lease: float) -> None:
        options, self._url, self._lease = redis_options(settings), settings.redis or "", lease
        try:
            self._redis = Redis.from_url(self._url, socket_timeout=3, retry=Retry(NoBackoff(), 1), **options)
        except ValueError as error:
            raise ProbewatchError(f"{without_secrets(self._url)} is not a Redis URL: {error}") from error
        self._script = self._redis.register_script(_SCRIPT)

    async def close(self) -> None:
        await self._redis.aclose()

    async def write(self, snapshot: Snapshot, *, gone: Sequence[str] | None = None, ahead_by: float = 0) -> str:
        """With `gone`, the snapshot holds only the pods that changed. `ahead_by` corrects the sender's clock.

        Returns `written`, `stale` (Redis has a later one) or `empty` (Redis needs a whole one).
        """
        keys, lease = Keys(snapshot.cluster), self._lease - ahead_by
        valid_until = min((entry.confirmed for entry in snapshot.entries), default=snapshot.sent) + lease
        update = {
            "version": str(snapshot.version),
            "whole": gone is None,
            "gone": gone or (),
            "channel": keys.channel(snapshot.node),
            "lease": str(self._lease),
            "expires": str(int((snapshot.sent + lease) * 1000)),
            "valid_until": f"{valid_until:.3f}",
            "pods": [_stored(entry, keys, min(entry.confirmed, snapshot.sent) + lease) for entry in snapshot.entries],
        }
        try:
            return str((await self._script(keys=[keys.node(snapshot.node)], args=[json.encode(update)])).decode())
        except (RedisError, OSError) as error:
            raise explain(error, self._url) from error


def _stored(entry: Entry, keys: Keys, expires: float) -> dict[str, Any]:
    answer = entry.answer
    content = answer.model_dump_json(exclude={"confirmed_at"})
    addresses = answer.ips if entry.owns_ips else ()
    return {
        "uid": answer.pod_uid or "",
        "name": f"{answer.namespace}/{answer.pod}",
        "keys": [
            keys.uid(answer.pod_uid or ""),
            keys.pod(answer.namespace or "", answer.pod or ""),
            *map(keys.ip, addresses),
        ],
        "state": answer.state,
        "answer": f'{content[:-1]},"confirmed_at":"{rfc3339(to_datetime(entry.confirmed))}"}}',
        "digest": blake2b(f"{content}{entry.owns_ips}".encode(), digest_size=8).hexdigest(),
        "created": str(entry.created),
        "expires": str(int(expires * 1000)),
    }
