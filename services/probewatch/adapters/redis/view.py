"""Writes the readiness view, on the node or cluster-wide."""

from collections.abc import Sequence
from copy import copy
from importlib.resources import files
from typing import Any, Literal

import redis.asyncio
from redis import RedisError
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

from probewatch.adapters.redis.updates import EncodedSnapshot, Update
from probewatch.contracts.readiness import Keys, Snapshot
from probewatch.contracts.redis_connection import open_redis
from probewatch.contracts.redis_errors import explain
from probewatch.errors import ProbewatchError, UnavailableError
from probewatch.settings import Settings, read_secret
from probewatch.settings.names import named

_SCRIPT = (files(__package__) / "view.lua").read_text()
_CLAIMS_SCRIPT = (files(__package__) / "view_claims.lua").read_text()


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

    async def write(self, snapshot: Snapshot, *, gone: Sequence[str] | None = None) -> str:
        """With `gone`, the snapshot holds only the pods that changed.

        Returns `written`, `stale` (Redis has a later one) or `empty` (Redis needs a whole one).
        """
        update = Update(snapshot, self._lease, self._role, [each.confirmed for each in snapshot.entries], gone=gone)
        for entry in snapshot.entries:
            update.add(entry)
        return str((await self._run(_SCRIPT, [update.node_key], [update.encode()])).decode())

    async def copy(self, snapshot: EncodedSnapshot, ahead_by: float) -> None:
        """Only the answers that Redis does not have are decoded and sent. `ahead_by` corrects the sender's clock."""
        entries = {entry.fingerprint(): entry for entry in snapshot.entries}
        confirmed = [entry.confirmed for entry in snapshot.entries]
        update = Update(snapshot, self._lease, self._role, confirmed, ahead_by=ahead_by)
        for fingerprint, entry in entries.items():
            update.renew(fingerprint, entry.confirmed)
        while isinstance(missing := await self._run(_SCRIPT, [update.node_key], [update.encode()]), list):
            for fingerprint in dict.fromkeys(map(bytes.decode, missing)):
                update.add(entries[fingerprint].decoded(), fingerprint)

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
