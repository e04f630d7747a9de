"""What every service shares: logs, its tasks, and a clean stop."""

import asyncio
import json
import logging
import signal
import sys
from collections.abc import Callable, Coroutine
from contextlib import AbstractAsyncContextManager, nullcontext
from typing import Any

from probewatch.contracts.text import printable
from probewatch.contracts.times import rfc3339, to_datetime
from probewatch.settings import Settings

log = logging.getLogger("probewatch")
CANCEL_AGAIN_AFTER = 30.0  # A clean stop has had a pod's usual grace period by then.


class _Formatter(logging.Formatter):
    def __init__(self, service: str, *, as_json: bool) -> None:
        super().__init__()
        self._service = service
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        when = rfc3339(to_datetime(record.created))
        message = record.getMessage()
        if not self._as_json:
            return f"{when} {record.levelname.lower():7} {printable(message)}"
        line = {"time": when, "level": record.levelname.lower(), "service": self._service, "message": message}
        return json.dumps(line | ({"error": self.formatException(record.exc_info)} if record.exc_info else {}))


def configure_logging(service: str, settings: Settings) -> None:
    handler = logging.StreamHandler()
    as_json = settings.log_format == "json" if settings.log_format else not sys.stderr.isatty()
    handler.setFormatter(_Formatter(service, as_json=as_json))
    # The libraries log every retry; `Dependency` says the same once.
    libraries = logging.WARNING if settings.log_level == "debug" else logging.CRITICAL + 1
    logging.basicConfig(handlers=[handler], level=libraries, force=True)
    log.setLevel(settings.log_level.upper())


async def together(*work: Coroutine[Any, Any, object]) -> None:
    """Runs until the first ends or fails, then stops the rest."""
    tasks = [asyncio.create_task(each) for each in work]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        for task in done:
            task.result()
    finally:
        _keep_cancelling(tasks)
        await asyncio.gather(*tasks, return_exceptions=True)


def _keep_cancelling(tasks: "list[asyncio.Task[object]]") -> None:
    """A library can swallow a cancellation that comes while it connects, and its task would then run for ever."""
    if left := [task for task in tasks if task.cancel()]:
        asyncio.get_running_loop().call_later(CANCEL_AGAIN_AFTER, _keep_cancelling, left)


async def wait_for(event: asyncio.Event, seconds: float) -> None:
    """Waits until the event is set or the time is up, and clears it."""
    timer = asyncio.get_running_loop().call_later(seconds, event.set)
    try:
        await event.wait()
    finally:
        timer.cancel()
    event.clear()


async def until_signalled(work: Coroutine[Any, Any, object]) -> None:
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    await together(work, stop.wait())


def _monitoring_port(service: str, settings: Settings) -> AbstractAsyncContextManager[None]:
    from probewatch.runtime.health import serving_health  # A command that only asks needs no HTTP server.

    if service == "agent":  # It shares the node's ports with the one that it replaces, so it chooses when to listen.
        return nullcontext()
    if service == "serve":  # Its `listen` is the page's.
        return serving_health(settings, address_setting="monitoring_listen", metrics_name_workloads=True)
    return serving_health(settings, metrics_name_workloads=service == "alerter")


def run_service(name: str, settings: Settings, work: Callable[[Settings], Coroutine[Any, Any, object]]) -> None:
    async def main() -> None:
        async with _monitoring_port(name, settings):
            await until_signalled(work(settings))
        log.info("stopped")

    configure_logging(name, settings)
    asyncio.run(main())
