"""Chooses a command's input, and opens it: a recording, a server, Kafka, or the kubeconfig's cluster."""

import asyncio
import sys
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from datetime import tzinfo
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import click

from probewatch.contracts.records import Output
from probewatch.contracts.times import DEFAULT_SPAN
from probewatch.errors import ProbewatchError
from probewatch.settings import Settings
from probewatch.settings.configuration import Configuration

if TYPE_CHECKING:
    from probewatch.core.assessment import Assessment
    from probewatch.embedded.replay import Replay
    from probewatch.queries.rollouts import RolloutServer
    from probewatch.sources.files.reading import Skipped

T = TypeVar("T")
_NAME_A_CLUSTER = {"kubeconfig", "context", "api_server"}
LONG_REPLAY_BYTES = 8 * 1024 * 1024
_SERVERS = ("serve", "demo")  # They run until they are stopped, so they say what they read at once.


def log_plainly(settings: Settings) -> None:
    from probewatch.runtime.service import configure_logging

    configure_logging("", settings.model_copy(update={"log_format": settings.log_format or "text"}))


def _flags(config: Configuration) -> set[str]:
    return {name for name, origin in config.origins.items() if origin.startswith("--")}


def uses_kafka(config: Configuration) -> bool:
    """A cluster that is named on the command line wins over a Kafka that is only configured."""
    flags = _flags(config)
    return bool(config.settings.kafka) and ("kafka" in flags or not flags & _NAME_A_CLUSTER)


def uses_server(config: Configuration, recording: Path | None) -> bool:
    """Any other input on the command line wins over a server that is only configured."""
    flags = _flags(config)
    if not config.settings.server or recording:
        return False
    return "server" in flags or not flags & {"kafka", *_NAME_A_CLUSTER}


def ask_server(config: Configuration, question: Callable[["RolloutServer"], Awaitable[T]]) -> T:
    from probewatch.queries.rollouts import RolloutServer

    async def ask() -> T:
        cluster = config.settings.cluster if "cluster" in config.origins else None
        async with RolloutServer(config.settings, cluster) as server:
            return await question(server)

    return asyncio.run(ask())


def default_since(since: float | None, recording: Path | None) -> float:
    if since is not None:
        return since
    return 0 if recording else time.time() - DEFAULT_SPAN


def assess(
    config: Configuration,
    recording: Path | None,
    namespace: str | None,
    advice_since: float | None,
    show: Callable[[Output], None] | None = None,
) -> "Assessment":
    """`show` is given each record, unless they come from Kafka."""
    settings = config.settings
    log_plainly(settings)
    if uses_kafka(config) and not recording:
        from probewatch.queries.from_kafka import assess_kafka

        return asyncio.run(assess_kafka(settings, namespace, advice_since))
    from probewatch.embedded.one_look import assess_cluster, assess_recording

    if recording is None:
        return asyncio.run(assess_cluster(settings, namespace, advice_since, show))
    with recorded_batches(recording, settings) as batches:
        return assess_recording(batches, settings, advice_since, show)


@contextmanager
def recorded_batches(path: Path, settings: Settings, zone: tzinfo | None = None) -> Iterator["Replay"]:
    """Reports skipped lines, shows progress on a long input, and ends by saying what was read."""
    with reading(path, settings, zone) as (batches, _):
        yield batches


@contextmanager
def reading(
    path: Path, settings: Settings, zone: tzinfo | None, *, as_history: bool = False
) -> Iterator[tuple["Replay", "Skipped"]]:
    from probewatch.cli.reports.printing import warn
    from probewatch.embedded.replay import read_batches, size_of
    from probewatch.sources.files.reading import Skipped

    skipped = Skipped(warn)
    with _progress(size_of(path) or 0) as advance:
        yield read_batches(path, settings, skipped, advance, zone, as_history=as_history), skipped

    def conclude() -> None:
        if not isinstance(sys.exception(), ProbewatchError):  # An error stands alone, as its one line.
            sys.stdout.flush()  # Both streams may go into one pipe.
            skipped.close()

    context = click.get_current_context(silent=True)
    if context is None or context.command.name in _SERVERS:
        conclude()
    else:
        context.call_on_close(conclude)  # That is after the command's own warnings.


@contextmanager
def _progress(size: int) -> Iterator[Callable[[int], None]]:
    if size < LONG_REPLAY_BYTES or not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=sys.stdout.isatty()) as bar:
        task = bar.add_task("Replaying", total=size)
        yield lambda done: bar.advance(task, done)
