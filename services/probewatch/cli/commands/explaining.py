"""The `explain` command, which tells what happened to a pod, a workload, a node or a namespace."""

import asyncio
from copy import copy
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
from probewatch.errors import ProbewatchError, RefusedError
from probewatch.settings.configuration import Configuration

if TYPE_CHECKING:
    from probewatch.cli.reports.history import LastChanges
    from probewatch.contracts.answers import Rollout
    from probewatch.core.selection import Scope
    from probewatch.queries.history import History
    from probewatch.queries.last_words import LastWords

MAX_WORKLOADS = 5  # Of a node or a namespace, only so many have their last rollout told.


@click.command()
@click.argument("target", metavar="NAMESPACE/POD|KIND/NAME", required=False)
@namespace_option
@recording_option
@since_option
@click.option(
    "--logs", is_flag=True, help="Also show the last lines of the containers that died. It uses the kubeconfig."
)
@click.option("--html", type=click.Path(path_type=Path), help="Also write one self-contained page.")
@output_option
@with_configuration("cluster", SERVER, FOLD, KAFKA, KUBERNETES)
def explain(
    config: Configuration,
    target: str | None,
    namespace: str | None,
    recording: Path | None,
    since: float | None,
    logs: bool,
    html: Path | None,
    output: str,
) -> None:
    """Tell what happened to a pod, to node/NAME, to namespace/NAME, or with -n to a workload such as deployment/web.

    It reads --recording, --server, --kafka, or else the kubeconfig's cluster.
    """
    from probewatch.cli.reports.history import report
    from probewatch.core.selection import meanings_of
    from probewatch.queries.history import History

    if logs and recording:
        raise ProbewatchError("--logs reads a live cluster, so it cannot be used with --recording")
    log_plainly(config.settings)
    histories = [History(each) for each in meanings_of(config.settings.cluster, target, namespace, since)]
    if uses_server(config, recording):
        history, last_changes = _from_server(config, histories)
    else:
        history, last_changes = _from_records(config, recording, since, histories)
    if html:  # It comes first, since a reader such as `head` ends the command when it has seen enough.
        _write_page(html, history, last_changes)
    report(history, output, last_changes, _last_words(config, history) if logs else None)


def _write_page(path: Path, history: "History", last_changes: "LastChanges") -> None:
    from probewatch.cli.reports.history import sentences_about
    from probewatch.queries.page import render

    with_changes = copy(history)
    with_changes.remarks = [*history.remarks, *sentences_about(last_changes)]
    try:
        path.write_text(render(with_changes), encoding="utf-8")
    except OSError as error:
        raise ProbewatchError(f"cannot write {path}: {error.strerror}") from error


def _last_words(config: Configuration, history: "History") -> list["LastWords"] | None:
    from probewatch.queries.last_words import read_last_words

    try:
        return asyncio.run(read_last_words(config.settings, history))
    except ProbewatchError as error:  # The history is still worth showing.
        history.remark(f"No log was read: {error}")
        return None


def _workloads_in(history: "History") -> list["Scope"]:
    """Those with the latest changes. A workload that is asked about may have no record yet."""
    from probewatch.core.selection import Scope

    selection = history.selection
    if selection.workload:
        return [selection.scope]
    scopes = (Scope(each.namespace, each.workload) for each in reversed(history.changes) if each.workload)
    return list(dict.fromkeys(scopes))[:MAX_WORKLOADS]


def _changes_of(rollouts: list["Rollout"]) -> "LastChanges":
    return {f"{each.namespace}/{each.workload}": each.last_change for each in rollouts if each.last_change}


def _from_server(config: Configuration, histories: list["History"]) -> tuple["History", "LastChanges"]:
    from probewatch.queries.rollouts import RolloutServer

    async def read(server: RolloutServer) -> tuple["History", "LastChanges"]:
        for history in histories:
            await server.read_history(history)
            if history.has_records:
                break
        rollouts = []
        try:
            for scope in _workloads_in(history):
                rollouts += (await server.rollouts(scope)).items
        except RefusedError:
            history.remark("This server is too old to say what the last rollout changed.")
        return history, _changes_of(rollouts)

    return ask_server(config, read)


def _from_records(
    config: Configuration, recording: Path | None, since: float | None, histories: list["History"]
) -> tuple["History", "LastChanges"]:
    from probewatch.embedded.look import is_from_one_look
    from probewatch.queries.history import first_with_records
    from probewatch.queries.kafka_history import read_history
    from probewatch.queries.rollouts import rollouts_of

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
    advice_since = default_since(since, recording) if history.may_have_findings or not is_from_kafka else None
    assessment = assess(config, recording, history.selection.namespace, advice_since, add)
    history = first_with_records(histories)
    history.add_findings(assessment.findings())
    if is_from_one_look(assessment):
        history.until = assessment.now
        history.remarks = [*history.remarks, *assessment.faults, *assessment.limits]
    return history, _changes_of([each for scope in _workloads_in(history) for each in rollouts_of(assessment, scope)])
