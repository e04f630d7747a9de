"""Sends log records over OTLP/HTTP, and tells trouble that passes from a refusal of the records.

OTLP retries only a lost connection, 429, 502, 503 and 504. By that rule alone an expired token would drop every change.
So a request is also retried when the answer cannot be about its records.

No other status proves that it is about them. The Collector answers 500 to a record that it will never take, and also to
every record while its own backend fails. A proxy that is set up wrongly answers 400 to everything. So a change is at
fault only if it is refused alone, while the receiver takes a check. The check is a real record, because the Collector
accepts an empty request without asking its pipeline.
"""

import asyncio
import gzip
import logging
import random
import time
from collections.abc import Sequence
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import NamedTuple

import aiohttp
from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import (
    ExportLogsPartialSuccess,
    ExportLogsServiceRequest,
    ExportLogsServiceResponse,
)
from opentelemetry.proto.logs.v1.logs_pb2 import ResourceLogs
from yarl import URL

from probewatch.adapters.proxies import proxy_for
from probewatch.adapters.tls import client_context
from probewatch.contracts.own_secrets import secrets_in, without_echoes
from probewatch.contracts.text import clean_message
from probewatch.errors import ProbewatchError, UnavailableError
from probewatch.exporter.credentials import login_headers
from probewatch.exporter.log_records import check_logs
from probewatch.runtime import metrics
from probewatch.runtime.dependency import Dependency
from probewatch.settings import Settings, without_secrets
from probewatch.settings.names import named

log = logging.getLogger("probewatch")
TIMEOUT = aiohttp.ClientTimeout(total=30)
FIRST_BACK_OFF = 0.5
LONGEST_BACK_OFF = 30.0
LONGEST_RETRY_AFTER = 600.0
MAX_REPLY_BYTES = 65_536
# The runs differ in length, so that no rotation among good and bad backends fails just the change's requests.
TRIES_AFTER_EACH_CHECK = (1, 2, 3, 4)
TRIES_AFTER_A_4XX = (2,)
PAUSE_AFTER_A_5XX = 0.25
TRUST_4XX_FOR = 10.0  # A receiver can refuse thousands of changes as too old, and each must not cost a check.
_PROTOBUF = "application/x-protobuf"
_RETRYABLE = frozenset({408, 429, 502, 503, 504})
_WRONG_LOGIN = frozenset({401, 403, 407})
_WRONG_ADDRESS = frozenset({*range(300, 400), 404, 405, 415})


class RecordsRefusedError(ProbewatchError):
    """A single record is at fault. Of several, any or none may be."""


class _BusyError(UnavailableError):
    def __init__(self, message: str, retry_after: float) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class _Reply(NamedTuple):
    status: int
    content_type: str
    retry_after: str
    body: bytes
    secrets: list[str]  # These were sent with the request, and the body may repeat them.


class Receiver:
    def __init__(self, settings: Settings, session: aiohttp.ClientSession) -> None:
        self._settings = settings
        self._session = session
        self._url = _logs_url(settings.otlp_endpoint)
        self._where = without_secrets(str(self._url), keep_path=False)
        self._dependency = Dependency("otlp")
        self._trusts_4xx_until = 0.0
        self._tls = client_context(settings.otlp_ca, settings.otlp_cert, settings.otlp_key)
        login_headers(settings)  # A mistake in the files shows at once.
        metrics.DROPPED.labels("refused_change")

    async def send(self, logs: Sequence[ResourceLogs]) -> None:
        """Tries until the receiver has taken them, or raises `RecordsRefusedError`. Each holds one record."""
        back_off = FIRST_BACK_OFF
        while True:
            try:
                return await self.send_or_fail(logs)
            except RecordsRefusedError:
                raise
            except ProbewatchError as error:
                self._dependency.fails(error)
                asked_for = error.retry_after if isinstance(error, _BusyError) else 0
                await asyncio.sleep(max(asked_for, back_off * random.uniform(0.5, 1)))
                back_off = min(2 * back_off, LONGEST_BACK_OFF)

    async def send_or_fail(self, logs: Sequence[ResourceLogs]) -> None:
        """It does not wait out the receiver's own trouble, but raises `UnavailableError`."""
        reply = await self._offer(logs)
        if reply.status >= 400 and len(logs) == 1:
            reply = await self._try_between_checks(logs, reply)
        if reply.status >= 400:
            raise RecordsRefusedError(f"{self._where} answered {reply.status}: {_reason_in(reply)}")
        self._dependency.works()
        self._count(len(logs), reply)

    async def _try_between_checks(self, logs: Sequence[ResourceLogs], reply: _Reply) -> _Reply:
        """Returns a success, or a refusal that is about the record."""
        is_4xx = reply.status < 500
        if is_4xx and time.monotonic() < self._trusts_4xx_until:
            return reply
        for tries in TRIES_AFTER_A_4XX if is_4xx else TRIES_AFTER_EACH_CHECK:
            await self._check()
            for _ in range(tries):
                if not is_4xx:
                    await asyncio.sleep(PAUSE_AFTER_A_5XX)
                reply = await self._offer(logs)
                if reply.status < 400:
                    return reply
        if is_4xx and reply.status >= 500:
            raise UnavailableError(f"{self._where} answered {reply.status}: {_reason_in(reply)}")
        if is_4xx:
            self._trusts_4xx_until = time.monotonic() + TRUST_4XX_FOR
        self._dependency.works()
        return reply

    async def _check(self) -> None:
        reply = await self._offer([check_logs(self._settings.cluster, time.time())])
        if reply.status >= 400 or _partial_success_in(reply).rejected_log_records > 0:
            trouble = f"{self._where} takes no record at all. It answered {reply.status}: {_reason_in(reply)}"
            raise _BusyError(trouble, _seconds_to_wait(reply.retry_after))

    async def _offer(self, logs: Sequence[ResourceLogs]) -> _Reply:
        """Raises `UnavailableError` for an answer that cannot be about the records."""
        reply = await self._post(logs)
        answered = f"{self._where} answered {reply.status}"
        if reply.status in _RETRYABLE:
            raise _BusyError(answered, _seconds_to_wait(reply.retry_after))
        if reply.status in _WRONG_LOGIN:
            raise UnavailableError(f"{answered}. Check {named('otlp_token_file', 'otlp_headers_file')}.")
        # A login page or a web site's front page answers 200 too, and keeps nothing.
        if reply.status in _WRONG_ADDRESS or (reply.status < 300 and reply.content_type == "text/html"):
            raise UnavailableError(f"{answered}, and not as an OTLP receiver. Check {named('otlp_endpoint')}.")
        return reply

    def _count(self, sent: int, reply: _Reply) -> None:
        """A partial success does not say which records were rejected, and OTLP forbids sending them again."""
        partial = _partial_success_in(reply)
        rejected = min(max(0, partial.rejected_log_records), sent)
        reason = _quoted(partial.error_message, reply)
        if rejected == sent == 1:  # Here it is known which, so it can be kept.
            raise RecordsRefusedError(f"{self._where} rejected it: {reason or 'it gave no reason'}")
        metrics.EXPORTED.inc(sent - rejected)
        metrics.DROPPED.labels("refused_change").inc(rejected)
        if rejected:
            log.error("%s rejected %d of %d changes: %s", self._where, rejected, sent, reason or "it gave no reason")
        elif reason:
            log.warning("%s warns: %s", self._where, reason)

    async def _post(self, logs: Sequence[ResourceLogs]) -> _Reply:
        content = gzip.compress(ExportLogsServiceRequest(resource_logs=logs).SerializeToString(), compresslevel=1)
        login = login_headers(self._settings)
        secrets = [*login.values(), *secrets_in(self._settings.otlp_endpoint or "", keep_path=False)]
        secrets += secrets_in(proxy_for(str(self._url)) or "")
        headers = login | {"content-type": _PROTOBUF, "content-encoding": "gzip"}
        try:
            async with self._session.post(
                self._url,
                data=content,
                headers=headers,
                ssl=self._tls,
                proxy=proxy_for(str(self._url)),
                timeout=TIMEOUT,
                allow_redirects=False,
            ) as reply:
                try:
                    body = await reply.content.readexactly(MAX_REPLY_BYTES)
                except asyncio.IncompleteReadError as shorter:
                    body = shorter.partial
                return _Reply(reply.status, reply.content_type, reply.headers.get("Retry-After", ""), body, secrets)
        except aiohttp.ClientConnectorCertificateError:
            raise UnavailableError(
                f"the certificate of {self._where} is not trusted. Check {named('otlp_ca')}."
            ) from None
        except (aiohttp.ClientError, TimeoutError) as error:
            # The error's own text would show the whole URL.
            cause = getattr(error, "strerror", None) or type(error).__name__
            raise UnavailableError(f"cannot reach {self._where}: {cause}") from None


def _logs_url(endpoint: str | None) -> URL:
    if endpoint is None:
        raise ProbewatchError(f"set {named('otlp_endpoint')} to a receiver, such as http://otel-collector:4318")
    try:
        url = URL(endpoint)
    except ValueError:
        raise ProbewatchError(f"{named('otlp_endpoint')} has a bad host or port") from None
    path = url.raw_path.rstrip("/").removesuffix("/v1/logs")
    return url.with_path(f"{path}/v1/logs", encoded=True).with_query(url.query)


def _seconds_to_wait(retry_after: str) -> float:
    """The header holds either seconds or a date."""
    if retry_after.isdecimal():
        return min(float(retry_after), LONGEST_RETRY_AFTER)
    with suppress(ValueError, OverflowError):
        return min(parsedate_to_datetime(retry_after).timestamp() - time.time(), LONGEST_RETRY_AFTER)
    return 0


def _partial_success_in(reply: _Reply) -> ExportLogsPartialSuccess:
    with suppress(DecodeError):
        return ExportLogsServiceResponse.FromString(reply.body).partial_success
    return ExportLogsPartialSuccess()


def _reason_in(refusal: _Reply) -> str:
    reason = refusal.body.decode(errors="replace")
    if refusal.status < 400:
        reason = _partial_success_in(refusal).error_message
    elif refusal.content_type == _PROTOBUF:
        # It is a google.rpc.Status. That has its text in the same field as this message, which saves a dependency.
        with suppress(DecodeError):
            reason = ExportLogsPartialSuccess.FromString(refusal.body).error_message
    return _quoted(reason, refusal) or "it gave no reason"


def _quoted(text: str, reply: _Reply) -> str:
    return clean_message(without_echoes(text, reply.secrets))[:200]
