"""The `explain` command, which tells what happened to a pod, a workload, a node or a namespace."""

import asyncio
from pathlib import Path
from typing import TYPE_CHECKING

import click

from probewatch.cli.inputs import (
    ask_server,
    assess,
    default_since,
    log_plainly,
    uses_kafka,
    uses_server,
)
from probewatch.cli.options import (
    FOLD,
    KAFKA,
    KUBERNETES,
    SERVER,
    namespace_option,
    output_option,
    recording_option,
    since_option,
    with_configuration,
)
from probewatch.contracts.records import Output
from probewatch.errors import ProbewatchError
from probewatch.settings.configuration import Configuration

if TYPE_CHECKING:
    from probewatch.queries.history import History


@click.command()
@click.argument("target", metavar="NAMESPACE/POD|KIND/NAME", required=False)
@namespace_option
@recording_option
@since_option
@click.option("--html", type=click.Path(path_type=Path), help="Also write one self-contained page.")
@output_option
@with_configuration("cluster", SERVER, FOLD, KAFKA, KUBERNETES)
def explain(
    config: Configuration,
    target: str | None,
    namespace: str | None,
    recording: Path | None,
    since: float | None,
    html: Path | None,
    output: str,
) -> None:
    """Tell what happened to a pod, to node/NAME, to namespace/NAME, or with -n to a workload such as deployment/web.

    It reads --recording, --server, --kafka, or else the kubeconfig's cluster.
    """
    from probewatch.cli.reports.history import report
    from probewatch.core.selection import meanings_of
    from probewatch.queries.history import History

    log_plainly(config.settings)
    histories = [History(each) for each in meanings_of(config.settings.cluster, target, namespace, since)]
    if uses_server(config, recording):
        history = _from_server(config, histories)
    else:
        history = _from_records(config, recording, since, histories)
    report(history, output)
    if html:
        from probewatch.queries.page import render

        try:
            html.write_text(render(history), encoding="utf-8")
        except OSError as error:
            raise ProbewatchError(f"cannot write {html}: {error.strerror}") from error


def _from_server(config: Configuration, histories: list["History"]) -> "History":
    from probewatch.queries.from_server import Server

    async def read(server: Server) -> "History":
        for each in histories:
            await server.read_history(each)
            if each.has_records:
                return each
        return histories[-1]

    return ask_server(config, read)


def _from_records(
    config: Configuration, recording: Path | None, since: float | None, histories: list["History"]
) -> "History":
    from probewatch.embedded.look import is_from_one_look
    from probewatch.queries.history import first_with_records
    from probewatch.queries.kafka_history import read_history

    def add(record: Output) -> None:
        for each in histories:
            each.add(record)

    is_from_kafka = uses_kafka(config) and not recording
    if is_from_kafka:
        for each in histories:
            asyncio.run(read_history(config.settings, each))
            if each.has_records:
                break
    history = first_with_records(histories)
    # From Kafka, findings take a second and wider reading, which a quiet history does not need.
    if history.may_have_findings or not is_from_kafka:
        assessment = assess(config, recording, history.selection.namespace, default_since(since, recording), add)
        history = first_with_records(histories)
        history.add_findings(assessment.findings())
        if is_from_one_look(assessment):
            history.until = assessment.now
            history.remarks = [*history.remarks, *assessment.faults, *assessment.limits]
    return history
