"""Tells Alertmanagers and webhooks. Each has its own loop, so that one that is down delays no other."""

import asyncio
import logging
import time
from typing import Any

import aiohttp

from probewatch.adapters import metrics
from probewatch.adapters.service import Dependency
from probewatch.adapters.settings import Settings, read_secret, without_secrets
from probewatch.alerter.book import Alert, Book
from probewatch.contracts.records import digest
from probewatch.contracts.times import rfc3339, to_datetime

log = logging.getLogger("probewatch")
RESEND_EVERY = 60.0
VALID_FOR = 240.0
RESEND_RESOLVED_FOR = 300.0
RETRY_AFTER = 3.0
AT_ONCE = 500


def _time(seconds: float) -> str:
    return rfc3339(to_datetime(seconds))


def payload(alert: Alert, now: float) -> dict[str, Any]:
    ends_at = _time(alert.ends_at or now + VALID_FOR)
    return {
        "labels": alert.labels,
        "annotations": alert.annotations,
        "startsAt": _time(alert.starts_at),
        "endsAt": ends_at,
    }


async def _post(session: aiohttp.ClientSession, url: str, body: object, dependency: Dependency, **headers: str) -> bool:
    """Returns whether the receiver is done with it."""
    where = without_secrets(url, keep_path=False)
    try:
        async with session.post(url, json=body, headers=headers, allow_redirects=False) as reply:
            status = reply.status
    except (aiohttp.ClientError, TimeoutError) as error:
        reason = getattr(error, "strerror", None) or type(error).__name__  # its text would show the URL's secret
        dependency.fails(f"cannot reach {where}: {reason}")
        return False
    if status in (400, 413, 422):  # it would refuse the same again, and Alertmanager has stored the valid ones
        metrics.DROPPED.labels("refused_alert").inc()
        log.error("%s refused an alert with status %d", where, status)
    elif status >= 300:
        dependency.fails(f"{where} answered {status}" + (". Check its credentials." if status in (401, 403) else ""))
        return False
    dependency.works()
    return True


async def keep_alertmanager(session: aiohttp.ClientSession, settings: Settings, index: int, book: Book) -> None:
    url, dependency = f"{settings.alertmanagers[index].rstrip('/')}/api/v2/alerts", Dependency(f"alertmanager_{index}")
    sent: dict[str, tuple[tuple[float, float | None], float]] = {}
    while True:
        now = time.time()
        current = {k: a for k, a in book.alerts.items() if a.ends_at is None or now - a.ends_at < RESEND_RESOLVED_FOR}
        sent = {key: last for key, last in sent.items() if key in current and now - last[1] < RESEND_EVERY}
        states = {key: (alert.starts_at, alert.ends_at) for key, alert in current.items()}
        due = [key for key, state in states.items() if key not in sent or sent[key][0] != state][:AT_ONCE]
        token = read_secret(None, settings.alert_token_file)
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        if not due:
            await asyncio.sleep(0.5)
        elif await _post(session, url, [payload(current[key], now) for key in due], dependency, **headers):
            sent |= {key: (states[key], now) for key in due}
        else:
            await asyncio.sleep(RETRY_AFTER)


async def keep_webhook(
    session: aiohttp.ClientSession, settings: Settings, index: int, book: Book, told: asyncio.Event
) -> None:
    url, dependency = settings.webhooks[index], Dependency(f"webhook_{index}")
    receiver = digest(url)
    while True:
        for key, alert in list(book.alerts.items()):
            if alert.told.get(receiver) == (firing := alert.firing):
                continue
            body = payload(alert, time.time()) | {"id": digest(key, alert.starts_at, firing)}
            body |= {"status": "firing", "endsAt": None} if firing else {"status": "resolved"}
            if not await _post(session, url, body, dependency):
                await asyncio.sleep(RETRY_AFTER)
                break
            alert.told[receiver] = firing
            told.set()
        await asyncio.sleep(0.5)
