"""Runs `serve`: one input, the history's upkeep and the HTTP server, all in one event loop."""

import asyncio
import logging
import os
import socket
from collections.abc import Coroutine, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from probewatch.contracts.records import digest
from probewatch.errors import ProbewatchError
from probewatch.history.database import Database
from probewatch.history.writer import HistoryWriter
from probewatch.runtime.memory import collect_garbage_rarely, return_large_buffers
from probewatch.runtime.service import together
from probewatch.settings import Settings, without_secrets
from probewatch.settings.names import named
from probewatch.web import access
from probewatch.web.answers.findings import Findings
from probewatch.web.answers.problems import Problems
from probewatch.web.app import make_app
from probewatch.web.http_server import serve_http

log = logging.getLogger("probewatch")
DEFAULT_ADDRESS = "127.0.0.1:9480"


def listen(settings: Settings) -> socket.socket:
    """It comes before any other work, so that a mistake here shows at once."""
    address = settings.listen or DEFAULT_ADDRESS
    host, _, port = address.rpartition(":")
    host = host.strip("[]")
    access.check_settings(settings, host)
    try:
        if ":" in host:
            takes_both = host == "::" and socket.has_dualstack_ipv6()
            return socket.create_server((host, int(port)), family=socket.AF_INET6, dualstack_ipv6=takes_both)
        return socket.create_server((host, int(port)))
    except OSError as error:
        reason = (error.strerror or "").partition(" (")[0]  # The rest repeats the address.
        raise ProbewatchError(f"cannot listen on {address}: {reason}. Change {named('listen')}.") from error


async def serve_kafka(settings: Settings, listener: socket.socket) -> None:
    from probewatch.web.inputs.kafka import KafkaInput, fed_by

    with _history(settings, fed_by(settings), settings.kafka) as database:
        source = KafkaInput(settings, database)
        await serve(settings, listener, source.writer, source.run())


async def serve_cluster(settings: Settings, listener: socket.socket, namespace: str | None) -> None:
    from probewatch.adapters.kubernetes.api import find_credentials
    from probewatch.web.inputs.cluster import ClusterInput, fed_by

    with _history(settings, fed_by(settings, namespace), find_credentials(settings).server) as database:
        source = ClusterInput(settings, database, namespace)
        await serve(settings, listener, source.writer, source.run_with_alerter())


@contextmanager
def _history(settings: Settings, fed_by: str, server: str | None) -> Iterator[Database]:
    """By default each input has a file of its own, so that a change of context mixes no two clusters."""
    folder = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state") / "probewatch"
    path = settings.history_file or folder / f"history-{digest(fed_by, server)[:12]}.sqlite"
    database = Database(path, fed_by)
    log.info("the history is in %s", path)
    with database.explained(), closing(database.sql):
        yield database


async def serve(
    settings: Settings, listener: socket.socket, writer: HistoryWriter, *work: Coroutine[Any, Any, None]
) -> None:
    return_large_buffers()
    collect_garbage_rarely()
    problems = Problems(writer)
    findings = Findings(writer)
    host, port = listener.getsockname()[:2]
    app = access.Access(make_app(settings, writer, problems, findings), settings, host)
    shown = f"[{host}]" if ":" in host else host
    url = settings.page_url or f"http://{shown}:{port}{settings.path_prefix.rstrip('/')}/"
    log.info("the page is at %s", without_secrets(url))
    upkeep = (writer.keep_tidy(), problems.keep_ranking(), findings.keep_reviewing())
    try:
        await together(serve_http(app, listener), *upkeep, *work)
    except asyncio.CancelledError:  # After any other end, memory may be ahead of the rows, so nothing is saved.
        writer.commit(with_present=True)
        if not writer.database.is_writable:
            log.error("the next start goes on from the last commit, because %s", writer.trouble)
        raise
