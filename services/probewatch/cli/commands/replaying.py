"""The commands that run on a recording and need no cluster: `replay` and `demo`."""

import asyncio
from collections.abc import Iterator
from datetime import UTC, tzinfo
from pathlib import Path
from typing import TYPE_CHECKING
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import click

from probewatch.cli.inputs import (
    reading,
)
from probewatch.cli.options import (
    FOLD,
    KAFKA,
    output_option,
    with_configuration,
)
from probewatch.contracts.batches import Batch
from probewatch.errors import ProbewatchError
from probewatch.settings import Settings, configuration
from probewatch.settings.configuration import Configuration

if TYPE_CHECKING:
    from probewatch.sources.files.reading import Skipped


def _zone(name: str | None) -> tzinfo | None:
    if name is None:
        return None
    if name == "UTC":
        return UTC
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError) as error:
        raise ProbewatchError(f"--log-timezone {name} is not a time zone such as Europe/Berlin") from error


@click.command()
@click.argument("path", type=click.Path(path_type=Path, allow_dash=True))
@click.option("--log-timezone", metavar="ZONE", help="The zone of a kubelet's text log, such as Europe/Berlin.")
@output_option
@with_configuration("cluster node", FOLD, KAFKA)
def replay(config: Configuration, path: Path, log_timezone: str | None, output: str) -> None:
    """Replay a recording, a support bundle's folder, saved Events, or a kubelet's log. - is standard input.

    With --kafka on the command line, it is sent to the compactor and not printed.
    """
    with reading(path, config.settings, _zone(log_timezone), as_history=True) as (batches, skipped):
        if config.origins.get("kafka") == "--kafka":
            _send(batches, config.settings)
        else:
            _show(batches, skipped, config.settings, output)


def _show(batches: Iterator[Batch], skipped: "Skipped", settings: Settings, output: str) -> None:
    from probewatch.cli.reports.printing import Printer
    from probewatch.embedded.replay import fold

    printer = Printer(output)
    for record in fold(batches, settings):
        printer.show(record)
    printer.close(_doubt(skipped))


def _doubt(skipped: "Skipped") -> str | None:
    """Why a probe may have failed although the input counts no failure."""
    if skipped.count:
        return "Part of the input could not be read."
    if skipped.shown_by & {"log", "counters"}:
        return None
    if skipped.shown_by:
        return "Events leave failures out, and expire after an hour."
    return "Only the kubelet's log at --v=1 or higher, its probe counters or Events would show one."


def _send(batches: Iterator[Batch], settings: Settings) -> None:
    from probewatch.cli.reports.printing import warn
    from probewatch.embedded.replay import send

    warn(f"sent {asyncio.run(send(batches, settings))} batches to {settings.topic('transitions')}")


@click.command()
@click.option("--all", "everything", is_flag=True, help="Show every change, not only the highlights.")
@click.option(
    "--serve",
    metavar="[HOST:PORT]",
    is_flag=False,
    flag_value="",
    help="Show it on the page. With --kubelet-log, play it from now on as an API server and a kubelet instead.",
)
@output_option
@with_configuration("cluster kubelet_log listen web_token_file login_by_proxy")
def demo(config: Configuration, everything: bool, serve: str | None, output: str) -> None:
    """Replay seven minutes of a real node, beside what its Events showed. Then assess another."""
    from probewatch.cli.reports.demo import report, report_answers
    from probewatch.embedded import demo, playback
    from probewatch.runtime.service import run_service

    settings = config.settings
    kubelet_log = config.settings.kubelet_log
    if serve is None:
        report(demo.records(settings), demo.records_from_events(settings), output, everything=everything)
        if output == "text":
            report_answers(demo.assessment(settings))
    elif serve and kubelet_log:
        run_service("demo", settings, lambda _: playback.serve(serve, Path(kubelet_log)))
    else:
        from probewatch.cli.commands.serving import serve_recording

        if serve:
            settings.listen = configuration.load({"listen": serve}).settings.listen
        serve_recording(demo.CAUSES, settings)
