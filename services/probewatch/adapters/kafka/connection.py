"""How to reach and log in to Kafka, and why that failed."""

import asyncio
import os
import socket
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any, NamedTuple

from aiokafka import errors
from aiokafka.conn import create_conn
from aiokafka.protocol.metadata import MetadataRequest

from probewatch.adapters.kafka.tokens import MskTokens, OAuthTokens
from probewatch.adapters.library_internals import abandon, kafka_client_of
from probewatch.adapters.tls import client_context
from probewatch.errors import ProbewatchError, RefusedError, UnavailableError
from probewatch.settings import Settings, read_secret
from probewatch.settings.names import helm_release, named

TIMEOUT = 15.0
FAILURES = (errors.KafkaError, OSError, TimeoutError)
_LOGIN = (errors.SaslAuthenticationFailed, errors.UnsupportedSaslMechanismError, errors.IllegalSaslStateError)
_PERMISSION = (
    errors.TopicAuthorizationFailedError,
    errors.GroupAuthorizationFailedError,
    errors.ClusterAuthorizationFailedError,
)
_TOO_LARGE = (errors.MessageSizeTooLargeError, errors.RecordListTooLargeError)


class _Contact(NamedTuple):
    """What came of connecting to one broker."""

    address: str
    error: Exception | None = None
    advertised: tuple[str, ...] = ()


def security_options(settings: Settings) -> dict[str, Any]:
    options: dict[str, Any] = {"security_protocol": "PLAINTEXT"}
    if settings.kafka_tls or settings.kafka_ca or settings.kafka_cert or settings.kafka_sasl == "AWS_MSK_IAM":
        context = client_context(settings.kafka_ca, settings.kafka_cert, settings.kafka_key)
        options = {"security_protocol": "SSL", "ssl_context": context}
    if not settings.kafka_sasl:
        return options
    options |= {"security_protocol": f"SASL_{options['security_protocol']}", "sasl_mechanism": settings.kafka_sasl}
    if settings.kafka_sasl == "AWS_MSK_IAM":
        return options | {"sasl_mechanism": "OAUTHBEARER", "sasl_oauth_token_provider": MskTokens(settings)}
    password = read_secret(settings.kafka_password, settings.kafka_password_file)
    if password is None:
        raise ProbewatchError(
            f"{settings.kafka_sasl} needs {named('kafka_password_file')} or PROBEWATCH_KAFKA_PASSWORD"
        )
    if settings.kafka_sasl == "OAUTHBEARER":
        return options | {"sasl_oauth_token_provider": OAuthTokens(settings)}
    if not settings.kafka_user:
        raise ProbewatchError(f"{settings.kafka_sasl} needs {named('kafka_user')}")
    return options | {"sasl_plain_username": settings.kafka_user, "sasl_plain_password": password}


def client_options(settings: Settings) -> dict[str, Any]:
    if not settings.kafka:
        raise ProbewatchError(f"no broker is set: give {named('kafka')} as HOST:PORT, or set PROBEWATCH_KAFKA")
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
    if isinstance(error, (*_LOGIN, *_PERMISSION, *_TOO_LARGE, errors.UnknownError)):
        return _worded(settings, error)
    # aiokafka reports every failure to connect alike, so connect once more to learn which it was.
    first = await _contact(settings, (settings.kafka or "").split(",")[0])
    if first.error:
        return _worded(settings, first.error)
    others = await asyncio.gather(*(_contact(settings, address) for address in first.advertised))
    for other in others:
        if other.error:
            return UnavailableError(
                f"Kafka at {settings.kafka} answers, but sends clients to {other.address}, which cannot be used: "
                f"{_reason(other.error)}. Check that broker and its advertised.listeners, or give another listener "
                f"in {named('kafka')}."
            )
    return _worded(settings, error)


def _worded(settings: Settings, error: Exception) -> ProbewatchError:
    where = f"Kafka at {settings.kafka}"
    reason = _reason(error)
    if isinstance(error, _LOGIN):
        what = named("kafka_sasl", "kafka_user", "kafka_password_file")
        if settings.kafka_sasl == "AWS_MSK_IAM":
            what = f"the AWS role, its policy and {named('kafka_aws_region')}"
        return RefusedError(f"{where} refused the login ({error.args[0] if error.args else error}). Check {what}.")
    if isinstance(error, _PERMISSION):
        return RefusedError(f"{where} denied permission ({reason}). Grant the ACLs in docs/install.md.")
    if isinstance(error, errors.UnknownError):  # aiokafka has no name for UNSUPPORTED_COMPRESSION_TYPE.
        guess = f"If it does not take {settings.kafka_compression}, change {named('kafka_compression')}."
        return UnavailableError(f"{where} answered with an error that has no name here. See its log. {guess}")
    if isinstance(error, _TOO_LARGE):
        return UnavailableError(f"{where} refused a record as too large. Raise the topic's max.message.bytes.")
    if isinstance(error, ssl.SSLError):
        return RefusedError(f"TLS with {where} failed ({reason}). Check {named('kafka_ca', 'kafka_cert')}.")
    if isinstance(error, socket.gaierror) and helm_release():
        hint = "A Service of another namespace is NAME.NAMESPACE.svc, and needs the cluster's DNS: see agent.dnsPolicy."
        return UnavailableError(f"cannot reach {where}: {reason}. Check {named('kafka')}. {hint}")
    if isinstance(error, OSError) and error.errno:
        return UnavailableError(f"cannot reach {where}: {reason}. Check {named('kafka')}.")
    return UnavailableError(f"{where} failed ({reason}). Check {named('kafka', 'kafka_tls', 'kafka_sasl')}.")


def _reason(error: Exception) -> str:
    if isinstance(error, ssl.SSLError):
        return str(getattr(error, "verify_message", None) or error.reason)
    if isinstance(error, OSError) and error.errno:
        return os.strerror(error.errno) if error.errno > 0 else str(error.strerror)
    return str(error) or "no answer in time"


async def _contact(settings: Settings, address: str) -> _Contact:
    host, _, port = address.rpartition(":")
    options = security_options(settings)
    try:
        connection = await create_conn(host.strip("[]"), int(port), request_timeout_ms=3000, **options)
    except FAILURES as error:
        return _Contact(address, error)
    # aiokafka does not read the refusal of a token. The broker then answers with no brokers, or closes the line.
    refusal = errors.SaslAuthenticationFailed("the token") if "sasl_oauth_token_provider" in options else None
    try:
        brokers = (await connection.send(MetadataRequest([]))).brokers
    except FAILURES as error:
        return _Contact(address, refusal or error)
    finally:
        connection.close()
    if not brokers:
        return _Contact(address, refusal)
    return _Contact(address, advertised=tuple(f"{host}:{port}" for _id, host, port, *_rack in brokers))


async def stop(client: Any) -> None:
    """aiokafka's `stop` waits for ever while the broker is down, and can raise the cancellation of its own tasks."""
    stopping = asyncio.create_task(client.stop())
    await asyncio.wait([stopping], timeout=2)
    if stopping.done() and not stopping.cancelled() and stopping.exception() is None:
        return
    stopping.cancel()
    await abandon(client)


async def partition_count(settings: Settings, client: Any, topic: str) -> int:
    """Asks for all topics, because asking for one can make the broker create it with the wrong settings."""
    partitions = (await kafka_client_of(client).fetch_all_metadata()).partitions_for_topic(topic)
    if not partitions:
        raise UnavailableError(
            f"Kafka at {settings.kafka} has no topic {topic}, or this user may not see it. {missing_topics_remedy()}"
        )
    return len(partitions)


def missing_topics_remedy() -> str:
    if helm_release():
        return "`helm upgrade` with topics.enabled=true creates the topics."
    return "Run `probewatch topics apply`."
