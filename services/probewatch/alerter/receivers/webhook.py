"""Tells one webhook when each alert fires and when it resolves.

An alert that the webhook refuses is tried again at longer and longer intervals, behind all others. The webhook counts
as unhealthy until it has taken every such alert, or the alert has been forgotten.
"""

import time
from collections.abc import Callable

import aiohttp

from probewatch.alerter.receivers.base import Receiver, payload, timestamp
from probewatch.alerter.receivers.http import RETRY_AFTER
from probewatch.alerter.state import Alert
from probewatch.alerter.tracker import AlertTracker
from probewatch.contracts.records import digest
from probewatch.runtime import metrics

LONGEST_BACK_OFF = 120.0


class Webhook(Receiver):
    def __init__(
        self,
        url: str,
        index: int,
        session: aiohttp.ClientSession,
        tracker: AlertTracker,
        on_sent: Callable[[], None],
        is_routed: Callable[[str, Alert], bool],
    ) -> None:
        super().__init__(f"webhook_{index}", url, session, tracker)
        self._id = digest(url)
        self._on_sent = on_sent
        self._is_routed = is_routed
        self._back_offs: dict[str, float] = {}  # This is the last wait of each alert that has been refused.

    def tell(self, key: str, alert: Alert) -> None:
        if alert.firing and self._id not in alert.webhooks and self._is_routed(self._dependency.name, alert):
            alert.webhooks.append(self._id)
        # A webhook that has just been added is not told of what was over before.
        if self._id in alert.webhooks or self._id in alert.sent_as_firing:
            super().tell(key, alert)

    async def _send(self, keys: list[str]) -> dict[str, float]:
        (key,) = keys
        alert = self._tracker.alerts.get(key)
        if alert is None:
            metrics.DROPPED.labels("undelivered_alert").inc()
            self._back_offs.pop(key, None)
            return {}
        # An alert that has resolved before it could be sent is still sent as firing first, so that somebody is told.
        while (told_firing := alert.sent_as_firing.get(self._id)) != alert.firing:
            firing = not told_firing
            status = await self._post(_body(key, alert, firing=firing))
            if status >= 300:
                return {key: time.time() + self._note_refusal(key, status)}
            alert.sent_as_firing[self._id] = firing
            self._on_sent()
            self._back_offs.pop(key, None)
            if not self._back_offs:
                self._dependency.works()
        return {}

    def _note_refusal(self, key: str, status: int) -> float:
        """Returns how long to wait."""
        metrics.ALERTS_REFUSED.labels(self._dependency.name).inc()
        self._dependency.fails(f"{self._where} refused an alert with status {status}. It will be sent again.")
        self._back_offs[key] = min(2 * self._back_offs.get(key, RETRY_AFTER / 2), LONGEST_BACK_OFF)
        return self._back_offs[key]


def _body(key: str, alert: Alert, *, firing: bool) -> dict[str, object]:
    ends_at = None if firing or alert.ends_at is None else timestamp(alert.ends_at)
    status = "firing" if firing else "resolved"
    ids = {"id": digest(key, alert.starts_at, firing), "alert_id": digest(key, alert.starts_at)}
    return payload(alert) | ids | {"status": status, "endsAt": ends_at}
