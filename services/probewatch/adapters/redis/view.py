"""Writes the readiness view, on the node or cluster-wide."""

from collections.abc import Sequence
from copy import copy
from functools import lru_cache
from hashlib import blake2b
from importlib.resources import files
from typing import Any, Literal

import redis.asyncio
from msgspec import Struct, json
from redis import RedisError
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

from probewatch.contracts.readiness import CLUSTERS_KEY, Entry, Keys, Snapshot
from probewatch.contracts.redis_connection import open_redis
from probewatch.contracts.redis_errors import explain
from probewatch.contracts.times import rfc3339, to_datetime
from probewatch.errors import ProbewatchError, UnavailableError
from probewatch.settings import Settings, read_secret
from probewatch.settings.names import named

_SCRIPT = (files(__package__) / "view.lua").read_text()
_CLAIMS_SCRIPT = (files(__package__) / "view_claims.lua").read_text()
_RENEWED = {"confirmed_at"}  # It changes with each renewal, which is no change of the answer.


def redis_options(settings: Settings) -> dict[str, Any]:
    """What the settings add to the URL."""
    if not settings.redis:
        raise ProbewatchError(f"no Redis is set: give {named('redis')} as a URL, or set PROBEWATCH_REDIS")
    login = {
        "username": settings.redis_user,
        "password": read_secret(settings.redis_password, settings.redis_password_file),
    }
    tls = {"ssl_ca_certs": settings.redis_ca, "ssl_certfile": settings.redis_cert, "ssl_keyfile": settings.redis_key}
    for file in filter(None, tls.values()):
        read_secret(None, file)
        if not settings.redis.startswith("rediss"):
            raise ProbewatchError(f"{file} is for TLS, so the Redis URL must start with rediss://")
    options: dict[str, Any] = {name: str(value) for name, value in (login | tls).items() if value is not None}
    if settings.redis_sentinel_password_file:
        options["sentinel_kwargs"] = {"password": read_secret(None, settings.redis_sentinel_password_file)}
    return options


class ViewWriter:
    """It connects anew after any error: after a failover, a connection that still works leads to a replica."""

    def __init__(self, settings: Settings, lease: float, role: Literal["agent", "view"] = "view") -> None:
        self._settings = settings
        self._lease = lease
        self._role = role
        self.url = settings.redis or ""
        # On a new node the Redis writes the password, and it may start after the agent.
        self._awaits_password = role == "agent" and settings.redis_password_file is not None
        at_start = settings.model_copy(update={"redis_password_file": None}) if self._awaits_password else settings
        self._options = redis_options(at_start)
        self._clients = self._open()

    def for_url(self, url: str) -> "ViewWriter":
        """A writer to another Redis that has the same login."""
        other = copy(self)
        other.url = url
        other._clients = []  # noqa: SLF001 - it is of this class
        return other

    async def aclose(self) -> None:
        clients = self._clients
        self._clients = []
        for client in clients:
            await client.aclose()

    def _open(self) -> list[Any]:
        """The Redis's client comes first, and any Sentinels' after it."""
        options = {"socket_timeout": 3, "retry": Retry(NoBackoff(), 1), **self._options}
        try:
            client, sentinels = open_redis(redis.asyncio, self.url, options)
        except ValueError as error:
            raise ProbewatchError(f"bad {named('redis')}: {error}") from error
        self._scripts = {source: client.register_script(source) for source in (_SCRIPT, _CLAIMS_SCRIPT)}
        return [client, *sentinels]

    def _reopen(self) -> None:
        try:
            self._options = redis_options(self._settings)
            self._awaits_password = False
        except ProbewatchError as error:
            # A password that was read before is kept: a new agent may have been given the file, as another user.
            if self._awaits_password:
                raise UnavailableError(f"waiting for the Redis's password: {error}") from error
        self._clients = self._open()

    async def write(self, snapshot: Snapshot, *, gone: Sequence[str] | None = None, ahead_by: float = 0) -> str:
        """With `gone`, the snapshot holds only the pods that changed. `ahead_by` corrects the sender's clock.

        Returns `written`, `stale` (Redis has a later one) or `empty` (Redis needs a whole one).
        """
        keys = Keys(snapshot.cluster)
        lease = self._lease - ahead_by
        valid_until = min((entry.confirmed for entry in snapshot.entries), default=snapshot.sent) + lease
        update = {
            "version": str(snapshot.version),
            "whole": gone is None,
            "gone": gone or (),
            "channel": keys.channel(snapshot.node),
            "lease": str(self._lease),
            "expires": str(int((snapshot.sent + lease) * 1000)),
            "valid_until": f"{valid_until:.3f}",
            "clusters_key": CLUSTERS_KEY,
            "writer": f"{self._role}:{snapshot.cluster}",
            "pods": [_stored(entry, keys, min(entry.confirmed, snapshot.sent) + lease) for entry in snapshot.entries],
        }
        return str((await self._run(_SCRIPT, [keys.node(snapshot.node)], [json.encode(update)])).decode())

    async def claim(self, snapshots: Sequence[tuple[str, str, int]], until: float) -> list[str]:
        """Each snapshot is a cluster, a node and a version. Says who is to write it: `you`, `another` or `nobody`."""
        keys = []
        for cluster, node, _ in snapshots:
            keys += [Keys(cluster).node(node), Keys(cluster).claim(node)]
        arguments = [str(int(until * 1000)), *(str(version) for _, _, version in snapshots)]
        return [writer.decode() for writer in await self._run(_CLAIMS_SCRIPT, keys, arguments)]

    async def _run(self, script: str, keys: list[str], arguments: Sequence[str | bytes]) -> Any:
        if self._awaits_password or not self._clients:
            self._reopen()
        clients = self._clients
        try:
            return await self._scripts[script](keys=keys, args=arguments)
        except (RedisError, OSError) as error:
            if clients is self._clients:  # Another write may have failed first, and already connected anew.
                await self.aclose()
            raise explain(error, self.url) from error


class _StoredPod(Struct, array_like=True, gc=False):
    """One pod, as view.lua takes it."""

    uid: str
    name: str
    keys: list[str]  # The first is its UID's.
    state: str
    answer: str
    digest: str
    created: str
    expires: str


def _stored(entry: Entry, keys: Keys, expires: float) -> _StoredPod:
    answer = entry.answer
    uid = entry.answer.pod_uid or ""
    content = answer.__pydantic_serializer__.to_json(answer, exclude=_RENEWED).decode()
    own_keys = [keys.uid(uid), keys.pod(answer.namespace or "", answer.pod or "")]
    if entry.owns_ips:
        own_keys += map(keys.ip, answer.ips)
    return _StoredPod(
        uid=uid,
        name=f"{answer.namespace}/{answer.pod}",
        keys=own_keys,
        state=answer.state,
        answer=f'{content[:-1]},"confirmed_at":"{_as_text(entry.confirmed)}"}}',
        digest=blake2b(f"{content}{entry.owns_ips}".encode(), digest_size=8).hexdigest(),
        created=str(entry.created),
        expires=str(int(expires * 1000)),
    )


@lru_cache(maxsize=16)
def _as_text(confirmed: float) -> str:
    """Most of a node's pods were confirmed at the same moment."""
    return rfc3339(to_datetime(confirmed))
