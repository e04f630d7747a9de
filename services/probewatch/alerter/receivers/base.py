"""What every receiver has: a queue, several senders, and a state of health."""

import asyncio
import math
import time
from abc import ABC, abstractmethod
from typing import Any

import aiohttp

from probewatch.alerter.queue import DeliveryQueue, Urgency
from probewatch.alerter.receivers.http import RETRY_AFTER, Endpoint, ReceiverError
from probewatch.alerter.state import Alert
from probewatch.alerter.tracker import AlertTracker
from probewatch.contracts.times import rfc3339, to_datetime
from probewatch.errors import ProbewatchError
from probewatch.runtime import metrics
from probewatch.runtime.dependency import Dependency
from probewatch.runtime.service import together, wait_for
from probewatch.settings import without_secrets

SENDERS = 3  # One more sends only kills, so that a kill never waits for a request that is under way.
LONGEST_RETRY_AFTER = 60.0
# These say that the receiver, or the way to it, is at fault. Any other status may be about the alerts that were sent.
_NOT_ABOUT_THE_ALERTS = frozenset({401, 403, 404, 405, 407, 408, 429, 502, 503, 504})


def timestamp(seconds: float) -> str:
    return rfc3339(to_datetime(seconds))


def payload(alert: Alert) -> dict[str, Any]:
    return {"labels": alert.labels, "annotations": alert.annotations, "startsAt": timestamp(alert.starts_at)}


class Receiver(ABC):
    alerts_per_request = 1

    def __init__(
        self, name: str, url: str, session: aiohttp.ClientSession, tracker: AlertTracker, tls_remedy: str = ""
    ) -> None:
        self._where = without_secrets(url, keep_path=False)
        self._endpoint = Endpoint(session, url, self._where, tls_remedy)
        self._tracker = tracker
        self._dependency = Dependency(name)
        self._queue = DeliveryQueue()
        self._has_news = asyncio.Event()
        metrics.ALERTS_WAITING.labels(name).set_function(lambda: self._queue.news_count)

    @property
    def has_trouble(self) -> bool:
        return self._dependency.trouble is not None

    def tell(self, key: str, alert: Alert) -> None:
        """The alert has fired or resolved, or has been restored from a snapshot."""
        urgency = Urgency.RESOLVED
        if alert.firing:
            urgency = Urgency.KILL if self._tracker.is_about_a_kill(alert) else Urgency.FIRING
        self._queue.put(key, urgency)
        self._has_news.set()

    async def run(self) -> None:
        await together(self._keep_sending(Urgency.KILL), *(self._keep_sending(Urgency.REPEAT) for _ in range(SENDERS)))

    @abstractmethod
    async def _send(self, keys: list[str]) -> dict[str, float]:
        """Returns when to send each again, if ever. Raises `ProbewatchError` if the receiver is not working."""

    async def _keep_sending(self, least_urgent: Urgency) -> None:
        while True:
            taken = self._queue.take(self.alerts_per_request, time.time(), least_urgent)
            if not taken:
                await wait_for(self._has_news, 1)
                continue
            try:
                repeat_at = await self._send(list(taken))
            except ProbewatchError as error:
                self._dependency.fails(error)
                for key, urgency in taken.items():
                    self._queue.give_back(key, urgency)
                await asyncio.sleep(getattr(error, "retry_after", RETRY_AFTER))
            else:
                for key in taken:
                    self._queue.finish(key, repeat_at.get(key, math.inf))
                await asyncio.sleep(0)  # An alert that needed no request has not let anything else run.

    async def _post(self, body: object, **options: Any) -> int:
        """Returns the status: a success, or a refusal of what was sent."""
        async with self._endpoint.request("POST", json=body, **options) as reply:
            status = reply.status
            wait = reply.headers.get("Retry-After", "")
        if status in _NOT_ABOUT_THE_ALERTS or 300 <= status < 400:
            remedy = ". Check its credentials." if status in (401, 403) else ""
            retry_after = min(int(wait[:6]), LONGEST_RETRY_AFTER) if wait.isdecimal() else RETRY_AFTER
            raise ReceiverError(f"{self._where} answered {status}{remedy}", max(1, retry_after))
        return status
