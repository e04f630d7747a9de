"""How to reach and log in to Kafka, and why that failed."""

import asyncio
import os
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import aiohttp
from aiokafka import errors
from aiokafka.abc import AbstractTokenProvider
from aiokafka.conn import create_conn
from aiokafka.protocol.metadata import MetadataRequest

from probewatch.adapters.settings import Settings, read_secret, without_secrets
from probewatch.adapters.tls import client_context
from probewatch.errors import ProbewatchError, RefusedError, UnavailableError

TIMEOUT = 15.0
FAILURES = (errors.KafkaError, OSError, TimeoutError)
_LOGIN = (errors.SaslAuthenticationFailed, errors.UnsupportedSaslMechanismError, errors.IllegalSaslStateError)
_PERMISSION = (
    errors.TopicAuthorizationFailedError,
    errors.GroupAuthorizationFailedError,
    errors.ClusterAuthorizationFailedError,
)


class TokenProvider(AbstractTokenProvider):  # type: ignore[misc]
    """Gets a token anew for each connection, since aiokafka cannot log in again on an open one."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    async def token(self) -> str:
        settings = self._settings
        secret = read_secret(settings.kafka_password, settings.kafka_password_file) or ""
        if not settings.kafka_oauth_url:
            return secret
        form = {"grant_type": "client_credentials", "client_id": settings.kafka_user or "", "client_secret": secret}
        form |= {"scope": settings.kafka_oauth_scope} if settings.kafka_oauth_scope else {}
        try:
            async with aiohttp.request("POST", settings.kafka_oauth_url, data=form) as reply:
                if reply.status in (400, 401, 403):
                    raise errors.SaslAuthenticationFailed(f"the token endpoint answered {reply.status}")
                return str((await reply.json())["access_token"])
        except (aiohttp.ClientError, KeyError, TypeError, ValueError) as error:
            raise OSError(f"{without_secrets(settings.kafka_oauth_url)} gave no token") from error


def security_options(settings: Settings) -> dict[str, Any]:
    options: dict[str, Any] = {"security_protocol": "PLAINTEXT"}
    if settings.kafka_tls or settings.kafka_ca or settings.kafka_cert:
        context = client_context(settings.kafka_ca, settings.kafka_cert, settings.kafka_key)
        options = {"security_protocol": "SSL", "ssl_context": context}
    if not settings.kafka_sasl:
        return options
    password = read_secret(settings.kafka_password, settings.kafka_password_file)
    if password is None:
        raise ProbewatchError("--kafka-sasl needs --kafka-password-file or PROBEWATCH_KAFKA_PASSWORD")
    options |= {"security_protocol": f"SASL_{options['security_protocol']}", "sasl_mechanism": settings.kafka_sasl}
    if settings.kafka_sasl == "OAUTHBEARER":
        return options | {"sasl_oauth_token_provider": TokenProvider(settings)}
    if not settings.kafka_user:
        raise ProbewatchError(f"--kafka-sasl {settings.kafka_sasl} needs --kafka-user")
    return options | {"sasl_plain_username": settings.kafka_user, "sasl_plain_password": password}


def client_options(settings: Settings) -> dict[str, Any]:
    if not settings.kafka:
        raise ProbewatchError("no broker is set: give --kafka HOST:PORT or set PROBEWATCH_KAFKA")
    common = {"bootstrap_servers": settings.kafka, "client_id": "probewatch", "request_timeout_ms": int(TIMEOUT * 1000)}
    return common | security_options(settings)


@asynccontextmanager
async def explained(settings: Settings) -> AsyncIterator[None]:
    """Turns aiokafka's errors into ones that name the cause and the remedy."""
    try:
        yield
    except FAILURES as error:
        raise await _explain(settings, error) from error


async def _explain(settings: Settings, error: Exception) -> ProbewatchError:
    where = f"Kafka at {settings.kafka}"
    if not isinstance(error, _LOGIN + _PERMISSION):
        error = await _first_contact(settings) or error
    if isinstance(error, _LOGIN):
        reason = error.args[0] if error.args else error
        return RefusedError(f"{where} refused the login ({reason}). Check --kafka-sasl, --kafka-user and the password.")
    if isinstance(error, _PERMISSION):
        return RefusedError(f"{where} denied permission ({error}). Grant the ACLs in docs/install.md.")
    if isinstance(error, ssl.SSLError):
        reason = getattr(error, "verify_message", None) or error.reason
        return RefusedError(f"TLS with {where} failed ({reason}). Check --kafka-ca and --kafka-cert.")
    if isinstance(error, OSError) and error.errno:
        reason = os.strerror(error.errno) if error.errno > 0 else error.strerror
        return UnavailableError(f"cannot reach {where}: {reason}. Check --kafka.")
    reason = str(error) or "no answer in time"
    return UnavailableError(f"{where} failed ({reason}). Check --kafka, and whether it needs TLS or SASL.")


async def _first_contact(settings: Settings) -> Exception | None:
    """aiokafka reports every failure to connect alike, so connect once more to learn which it was."""
    host, _, port = (settings.kafka or "").split(",")[0].rpartition(":")
    try:
        connection = await create_conn(
            host.strip("[]"), int(port), request_timeout_ms=3000, **security_options(settings)
        )
    except FAILURES as error:
        return error
    # aiokafka does not read the refusal of a token. The broker then answers with no brokers, or closes the line.
    refusal = errors.SaslAuthenticationFailed("the token") if settings.kafka_sasl == "OAUTHBEARER" else None
    try:
        return None if (await connection.send(MetadataRequest([]))).brokers else refusal
    except FAILURES as error:
        return refusal or error
    finally:
        connection.close()


async def stop(client: Any) -> None:
    """aiokafka's `stop` waits for ever while the broker is down, and can raise the cancellation of its own tasks."""
    stopping = asyncio.create_task(client.stop())
    await asyncio.wait([stopping], timeout=2)
    if stopping.done() and not stopping.cancelled() and stopping.exception() is None:
        return
    stopping.cancel()
    if sender := getattr(getattr(client, "_sender", None), "sender_task", None):
        sender.cancel()
    await (getattr(client, "client", None) or client._client).close()


async def partition_count(settings: Settings, client: Any, topic: str) -> int:
    """Asks for all topics, because asking for one can make the broker create it with the wrong settings."""
    partitions = (await client.fetch_all_metadata()).partitions_for_topic(topic)
    if not partitions:
        raise UnavailableError(
            f"Kafka at {settings.kafka} has no topic {topic}, or this user may not see it. "
            "Run `probewatch topics apply`."
        )
    return len(partitions)
