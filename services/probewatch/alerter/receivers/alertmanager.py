"""Keeps one Alertmanager up to date.

Alertmanager resolves an alert whose `endsAt` passes, and forgets its alerts when it restarts. So each alert is sent
again every minute, until a while after it has resolved.
"""

import time
from base64 import b64encode
from typing import Any

import aiohttp

from probewatch.adapters.tls import client_context
from probewatch.alerter.receivers.base import Receiver, ReceiverError, payload, timestamp
from probewatch.alerter.state import Alert
from probewatch.alerter.tracker import AlertTracker
from probewatch.errors import ProbewatchError
from probewatch.runtime import metrics
from probewatch.settings import Settings, read_secret
from probewatch.settings.names import named

RESEND_EVERY = 60.0
VALID_FOR = 240.0
RESEND_RESOLVED_FOR = 300.0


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


def _body(alert: Alert, now: float) -> dict[str, Any]:
    body = payload(alert) | {"endsAt": timestamp(alert.ends_at or now + VALID_FOR)}
    if "page_url" in alert.annotations:
        body["generatorURL"] = alert.annotations["page_url"]
    return body


class Alertmanager(Receiver):
    alerts_per_request = 1000

    def __init__(self, settings: Settings, index: int, session: aiohttp.ClientSession, tracker: AlertTracker) -> None:
        url = f"{settings.alertmanagers[index].rstrip('/')}/api/v2/alerts"
        super().__init__(f"alertmanager_{index}", url, session, tracker)
        self._settings = settings
        self.tls_remedy = f" Check {named('alert_ca', 'alert_cert')}."
        self._refused_at = 0.0

    async def _send(self, keys: list[str]) -> dict[str, float]:
        now = time.time()
        known = self._tracker.alerts
        alerts = {key: known[key] for key in keys if key in known}
        if alerts:
            await self._post_alerts(list(alerts.values()), now)
        return {
            key: now + RESEND_EVERY
            for key, alert in alerts.items()
            if now - (alert.ends_at or now) < RESEND_RESOLVED_FOR
        }

    async def _post_alerts(self, alerts: list[Alert], now: float) -> None:
        body = [_body(alert, now) for alert in alerts]
        status = await self._post(body, **alertmanager_login(self._settings))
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
