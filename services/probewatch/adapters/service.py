"""What every service shares: logs, health and metrics endpoints, and a clean stop."""

import asyncio
import json
import logging
import signal
import sys
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import asynccontextmanager, nullcontext
from typing import Any, TypeVar

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from probewatch.adapters import metrics
from probewatch.adapters.settings import Settings
from probewatch.contracts.text import printable
from probewatch.contracts.times import rfc3339, to_datetime
from probewatch.errors import ProbewatchError, RefusedError, UnavailableError

T = TypeVar("T")
log = logging.getLogger("probewatch")
_REPEAT_AFTER = 300.0


class _Formatter(logging.Formatter):
    def __init__(self, service: str, *, as_json: bool) -> None:
        super().__init__()
        self._service, self._as_json = service, as_json

    def format(self, record: logging.LogRecord) -> str:
        when, message = rfc3339(to_datetime(record.created)), record.getMessage()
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


class Dependency:
    """Logs a server's trouble once, and its return."""

    def __init__(self, name: str) -> None:
        self.name, self.has_worked = name, False
        self.trouble: str | None = None
        self._logged_at = 0.0

    def works(self) -> None:
        if self.trouble:
            log.info("%s works again", self.name)
        if self.trouble or not self.has_worked:
            metrics.DEPENDENCY_UP.labels(self.name).set(1)
        self.trouble, self.has_worked = None, True

    def fails(self, error: Exception | str) -> None:
        metrics.DEPENDENCY_UP.labels(self.name).set(0)
        if str(error) != self.trouble or time.monotonic() - self._logged_at > _REPEAT_AFTER:
            self.trouble, self._logged_at = str(error), time.monotonic()
            log.warning("%s", error)

    async def retry(self, attempt: Callable[[], Awaitable[T]]) -> T:
        """Waits out any trouble, except a login that never worked: that is a mistake in the configuration."""
        delay = 0.2
        while True:
            try:
                result = await attempt()
            except (UnavailableError, RefusedError) as error:
                if isinstance(error, RefusedError) and not self.has_worked:
                    raise
                self.fails(error)
                await asyncio.sleep(delay)
                delay = min(delay * 2, 5)
            else:
                self.works()
                return result


async def together(*work: Coroutine[Any, Any, object]) -> None:
    """Runs until the first ends or fails, then stops the rest."""
    tasks = [asyncio.create_task(each) for each in work]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        for task in done:
            task.result()
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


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


def run_service(name: str, settings: Settings, work: Callable[[Settings], Coroutine[Any, Any, object]]) -> None:
    async def main() -> None:
        routes = [web.get("/healthz", _healthy), web.get("/readyz", _healthy), web.get("/metrics", _measured)]
        async with listening(settings.listen, routes) if settings.listen else nullcontext():
            await until_signalled(work(settings))
        log.info("stopped")

    configure_logging(name, settings)
    asyncio.run(main())


async def _healthy(_: web.Request) -> web.Response:
    """An answer shows that the event loop turns. A restart would not mend a dependency."""
    return web.Response(text="ok\n")


async def _measured(_: web.Request) -> web.Response:
    return web.Response(body=generate_latest(), headers={"Content-Type": CONTENT_TYPE_LATEST})


@asynccontextmanager
async def listening(address: str, routes: list[web.RouteDef]) -> AsyncIterator[None]:
    app = web.Application()
    app.add_routes(routes)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1, handler_cancellation=True)
    await runner.setup()
    host, _, port = address.rpartition(":")
    try:
        # The port is shared while a new agent waits beside the one that it replaces.
        await web.TCPSite(runner, host.strip("[]"), int(port), reuse_port=True).start()
    except (OSError, ValueError, OverflowError) as error:
        raise ProbewatchError(f"cannot listen on {address}: {error}. Give another HOST:PORT.") from error
    try:
        yield
    finally:
        await runner.cleanup()
