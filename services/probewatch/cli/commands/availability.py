"""`availability`: how long each workload was down."""

import asyncio
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from probewatch.cli.commands.answers import EXIT_UNSURE, _scope, selector_option, workload_argument
from probewatch.cli.inputs import ask_server, log_plainly, recorded_batches, uses_kafka, uses_server
from probewatch.cli.options import (
    FOLD,
    KAFKA,
    KUBERNETES,
    SERVER,
    namespace_option,
    output_option,
    recording_option,
    with_configuration,
)
from probewatch.contracts.times import DEFAULT_SPAN, parse_moment
from probewatch.errors import ProbewatchError
from probewatch.settings.configuration import Configuration

if TYPE_CHECKING:
    from probewatch.contracts.api import Reply
    from probewatch.contracts.availability import Availability
    from probewatch.core.selection import Scope
    from probewatch.history.writer import HistoryWriter


def _checked(_context: click.Context, _flag: click.Parameter, text: str | None) -> str | None:
    """It stays text, because a duration counts back from the end of a recording, which is not known yet."""
    try:
        parse_moment(text or "0s", 0)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None
    return text


@click.command()
@workload_argument
@namespace_option
@selector_option
@recording_option
@click.option(
    "--since", metavar="7d|TIME", callback=_checked, help="Where the span begins. [default: 24h, or a whole recording]"
)
@click.option("--until", metavar="2h|TIME", callback=_checked, help="Where it ends. [default: now]")
@output_option
@with_configuration("cluster", SERVER, KUBERNETES, KAFKA, FOLD)
def availability(
    config: Configuration,
    workload: str | None,
    namespace: str | None,
    selector: str | None,
    recording: Path | None,
    since: str | None,
    until: str | None,
    output: str,
) -> None:
    """Say how long each workload was down, and compare its revisions. Time that was not seen is unknown.

    It reads --recording, --server, --kafka, or else the kubeconfig's cluster. Exit 3 if no workload was seen.
    """
    from probewatch.cli.reports.availability import print_availability

    scope = _scope(config, namespace, workload, selector)
    if uses_server(config, recording):
        reply = ask_server(config, lambda server: server.availability(scope, since, until))
    else:
        writer = _read(config, recording, namespace)
        reply = _measure(writer, scope, since, until, 0 if recording else DEFAULT_SPAN)
    print_availability(reply, scope, output)
    if all(each.availability is None for each in reply.items):
        sys.exit(EXIT_UNSURE)


def _read(config: Configuration, recording: Path | None, namespace: str | None) -> "HistoryWriter":
    from probewatch.web.inputs.once import look_at_cluster, read_kafka_once
    from probewatch.web.inputs.recording import read_recording

    settings = config.settings
    log_plainly(settings)
    if recording:
        with recorded_batches(recording, settings) as batches:
            return read_recording(batches, settings)
    read = read_kafka_once if uses_kafka(config) else look_at_cluster
    return asyncio.run(read(settings, namespace))


def _measure(
    writer: "HistoryWriter", scope: "Scope", since: str | None, until: str | None, default_span: float
) -> "Reply[Availability]":
    """Without a default span, it is all that the history has."""
    from probewatch.core.selection import Selection
    from probewatch.web.answers.availability import availability_page

    end = parse_moment(until or "0s", writer.now)
    start = max(0, end - default_span) if default_span else 0
    if since:
        start = parse_moment(since, writer.now)
    if end < start:
        raise ProbewatchError("the span ends before it begins. Change --since or --until.")
    selection = Selection(None, scope.namespace, workload=scope.workload, labels=scope.labels, since=start, until=end)
    return availability_page(writer, selection, None)
