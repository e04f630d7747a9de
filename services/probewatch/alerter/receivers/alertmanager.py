"""Keeps one Alertmanager up to date.

Alertmanager forgets its alerts when it restarts. So each alert is sent again every minute, until a while after it has
resolved.

It also resolves an alert whose `endsAt` passes, and tells people so. That time is put days ahead, so that the death of
the alerter does not look like a recovery. Only an alerter that can see the cluster ends an alert: see `leftovers`.
"""

import asyncio
import json
import logging
import math
import time
from base64 import b64encode
from collections.abc import Callable
from email.utils import mktime_tz, parsedate_tz
from typing import Any

import aiohttp
from msgspec import DecodeError

from probewatch.adapters.tls import client_context
from probewatch.alerter.receivers import leftovers
from probewatch.alerter.receivers.base import Receiver, payload, timestamp
from probewatch.alerter.receivers.http import ReceiverError
from probewatch.alerter.state import Alert, alert_key
from probewatch.alerter.tracker import AlertTracker
from probewatch.contracts.times import HOUR
from probewatch.errors import ProbewatchError
from probewatch.runtime import metrics
from probewatch.runtime.service import together
from probewatch.settings import Settings, read_secret
from probewatch.settings.names import named

log = logging.getLogger("probewatch")
RESEND_EVERY = 60.0
VALID_FOR = 7 * 24 * HOUR  # It outlasts a long weekend, and still ends the alerts of an alerter that has been removed.
RESEND_RESOLVED_FOR = 300.0
SWEEP_EVERY = 60.0
MAX_LISTING_BYTES = 256 * 1024 * 1024


def alertmanager_login(settings: Settings) -> dict[str, Any]:
    """The options of a request. The files are read each time, so that a renewed secret is used at once."""
    token = read_secret(None, settings.alert_token_file)
    password = read_secret(None, settings.alert_password_file)
    if (settings.alert_user is None) != (password is None):
        raise ProbewatchError(f"basic authentication needs both {named('alert_user', 'alert_password_file')}")
    if token and settings.alert_user:
        raise ProbewatchError(f"a request has one login, so set only one of {named('alert_token_file', 'alert_user')}")
    options: dict[str, Any] = {}
    if token:
        options["headers"] = {"Authorization": f"Bearer {token}"}
    if settings.alert_user:
        pair = b64encode(f"{settings.alert_user}:{password}".encode()).decode()
        options["headers"] = {"Authorization": f"Basic {pair}"}
    if settings.alert_ca or settings.alert_cert:
        options["ssl"] = client_context(settings.alert_ca, settings.alert_cert, settings.alert_key)
    return options


class Alertmanager(Receiver):
    """`is_sure` says that the input is fresh, so that an alert which the tracker lacks is truly over."""

    alerts_per_request = 1000

    def __init__(
        self,
        settings: Settings,
        index: int,
        session: aiohttp.ClientSession,
        tracker: AlertTracker,
        *,
        sender: str,
        is_sure: Callable[[], bool],
    ) -> None:
        url = f"{settings.alertmanagers[index].rstrip('/')}/api/v2/alerts"
        super().__init__(f"alertmanager_{index}", url, session, tracker, f" Check {named('alert_ca', 'alert_cert')}.")
        self._settings = settings
        self._sender = sender
        self._is_sure = is_sure
        self._sure_since = math.inf
        self._refused_at = 0.0
        self._sweep_has_failed = False

    async def run(self) -> None:
        await together(super().run(), self._keep_sweeping())

    async def _send(self, keys: list[str]) -> dict[str, float]:
        now = time.time()
        known = self._tracker.alerts
        alerts = {key: known[key] for key in keys if key in known}
        if alerts:
            await self._post_alerts([self._body(alert, now) for alert in alerts.values()], now)
        return {
            key: now + RESEND_EVERY
            for key, alert in alerts.items()
            if now - (alert.ends_at or now) < RESEND_RESOLVED_FOR
        }

    def _body(self, alert: Alert, now: float) -> dict[str, Any]:
        body = payload(alert)
        body["endsAt"] = timestamp(alert.ends_at or now + VALID_FOR)
        body["annotations"] = alert.annotations | {leftovers.SENDER_ANNOTATION: self._sender}
        if "page_url" in alert.annotations:
            body["generatorURL"] = alert.annotations["page_url"]
        return body

    async def _post_alerts(self, alerts: list[dict[str, Any]], now: float) -> None:
        status = await self._post(alerts, **alertmanager_login(self._settings))
        if status == 413 and len(alerts) > 1:  # A proxy limits the size of a request.
            self.alerts_per_request = half = len(alerts) // 2
            await self._post_alerts(alerts[:half], now)
            await self._post_alerts(alerts[half:], now)
        elif status >= 500:
            raise ReceiverError(f"{self._where} answered {status}")
        elif status >= 400:  # Alertmanager stores the valid alerts of a request that it refuses.
            self._refused_at = now
            metrics.ALERTS_REFUSED.labels(self._dependency.name).inc()
            metrics.DROPPED.labels("refused_alert").inc()
            self._dependency.fails(f"{self._where} refused an alert with status {status}. Its log says which.")
        elif now - self._refused_at > RESEND_EVERY + 1:  # By then a refused alert has been sent again.
            self._dependency.works()

    async def _keep_sweeping(self) -> None:
        while True:
            began = time.monotonic()
            await self.sweep(began)
            # A storm's listing takes a while to read, and that must not take much of the time.
            await asyncio.sleep(min(max(SWEEP_EVERY, 50 * (time.monotonic() - began)), 5 * SWEEP_EVERY))

    async def sweep(self, clock: float) -> None:
        """Resolves the leftovers. An alerter that has lost its state first gets time to find each problem again."""
        self._sure_since = min(self._sure_since, clock) if self._is_sure() else math.inf
        if clock - self._sure_since < leftovers.FORGOTTEN_AFTER:
            return
        try:
            await self._resolve_leftovers()
        except ProbewatchError as error:
            # A proxy may let only POST through. Alerts are delivered all the same, so the receiver is healthy.
            if not self._sweep_has_failed:
                log.warning("%s. An alert whose end it missed stays until it can be listed.", str(error).rstrip("."))
            self._sweep_has_failed = True
        else:
            self._sweep_has_failed = False

    async def _resolve_leftovers(self) -> None:
        listing, its_time = await self._list_alerts()
        try:
            ends = leftovers.ends_of_leftovers(listing, self._sender, self._tracker.alerts, its_time)
        except DecodeError:
            raise ReceiverError(f"{self._where} did not answer with a list of alerts") from None
        if ends:
            log.info("resolving %d alerts that were left firing in %s", len(ends), self._where)
        while ends:
            some = ends[: self.alerts_per_request]
            del ends[: len(some)]
            try:
                await self._post_alerts(some, time.time())
            finally:
                for end in some:  # One may have fired meanwhile, and been overtaken by this end.
                    if leftovers.is_firing(end["labels"], self._tracker.alerts):
                        key = alert_key(end["labels"])
                        self.tell(key, self._tracker.alerts[key])

    async def _list_alerts(self) -> tuple[bytearray, float]:
        """Returns this cluster's alerts as JSON, and the time by the Alertmanager's clock."""
        query = {"filter": f"cluster={json.dumps(self._settings.cluster)}"}
        listing = bytearray()
        async with self._endpoint.request("GET", params=query, **alertmanager_login(self._settings)) as reply:
            if reply.status != 200:
                raise ReceiverError(f"{self._where} answered {reply.status} when asked for its alerts")
            async for chunk in reply.content.iter_any():
                listing += chunk
                if len(listing) > MAX_LISTING_BYTES:
                    raise ReceiverError(f"{self._where} has over {MAX_LISTING_BYTES >> 20} MiB of alerts")
            date = parsedate_tz(reply.headers.get("Date"))
        return listing, mktime_tz(date) if date else time.time()
