"""How others learn that a service is alive: its HTTP endpoints, and the agent's heartbeat file."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from pathlib import Path

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from probewatch.contracts.status import Sources, Status
from probewatch.errors import ProbewatchError
from probewatch.runtime.dependency import Dependency
from probewatch.runtime.login import check_login, read_token
from probewatch.settings import Settings
from probewatch.settings.names import named

HEARTBEAT_EVERY = 1.0


def current_status(sources: Sources | None) -> Status:
    return Status(troubles=dict(Dependency.troubles), sources=sources)


def serving_health(
    settings: Settings,
    sources: Callable[[], Sources | None] = lambda: None,
    *,
    address_setting: str = "listen",
    answers_kubelet: bool = True,
    metrics_name_workloads: bool = False,
) -> AbstractAsyncContextManager[None]:
    address = getattr(settings, address_setting)
    if not address:
        return nullcontext()
    if metrics_name_workloads:
        read_token(settings)  # A mistake in the settings shows at once.

    async def healthy(request: web.Request) -> web.Response:
        """An answer shows that the event loop is running. Dependencies are left out: a restart would not fix them."""
        if not answers_kubelet and request.headers.get("User-Agent", "").startswith("kube-probe/"):
            return web.Response(status=421, text="this probe is meant for another pod on the node's network\n")
        return web.Response(text="ok\n")

    async def status(_: web.Request) -> web.Response:
        return web.Response(body=current_status(sources()).encode(), content_type="application/json")

    async def export_metrics(request: web.Request) -> web.Response:
        if metrics_name_workloads and (denial := check_login(settings, request.headers.get("Authorization", ""))):
            return web.Response(status=denial.status, text=f"{denial.reason}\n", headers=denial.headers)
        return web.Response(body=generate_latest(), headers={"Content-Type": CONTENT_TYPE_LATEST})

    handlers = {"/healthz": healthy, "/readyz": healthy, "/status": status, "/metrics": export_metrics}
    routes = [web.get(path, handler) for path, handler in handlers.items()]
    return listening(address, routes, address_setting)


@asynccontextmanager
async def listening(address: str, routes: list[web.RouteDef], address_setting: str = "listen") -> AsyncIterator[None]:
    app = web.Application()
    app.add_routes(routes)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1, handler_cancellation=True)
    await runner.setup()
    host, _, port = address.rpartition(":")
    try:
        # An agent with no heartbeat file shares the port while it waits beside the one that it replaces.
        await web.TCPSite(runner, host.strip("[]"), int(port), reuse_port=True).start()
    except (OSError, ValueError, OverflowError) as error:
        raise ProbewatchError(f"cannot listen on {address}: {error}. Change {named(address_setting)}.") from error
    try:
        yield
    finally:
        await runner.cleanup()


@asynccontextmanager
async def heartbeat(file: Path) -> AsyncIterator[None]:
    """Keeps a file's time current. A port on the node's network could be answered by another pod, but this cannot."""

    timer: asyncio.TimerHandle | None = None

    def beat() -> None:
        nonlocal timer
        timer = asyncio.get_running_loop().call_later(HEARTBEAT_EVERY, beat)
        file.touch()

    try:
        beat()
    except OSError as error:
        raise ProbewatchError(f"cannot write {file}: {error.strerror}. Change {named('heartbeat_file')}.") from error
    try:
        yield
    finally:
        if timer:
            timer.cancel()
        file.unlink(missing_ok=True)  # noqa: ASYNC240 - once, at exit
