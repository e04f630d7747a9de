"""`status`, `incidents` and `advise`: what is broken, whether it is one fault, and what to change."""

import asyncio
import sys
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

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
from probewatch.errors import ProbewatchError
from probewatch.settings.configuration import Configuration

if TYPE_CHECKING:
    from probewatch.core.assessment import Assessment
    from probewatch.core.selection import Scope

EXIT_REPORTED = 1
EXIT_UNSURE = 3
workload_argument = click.argument("workload", metavar="[KIND/NAME]", required=False)
selector_option = click.option(
    "--selector", "-l", metavar="KEY=VALUE", help="Only workloads that have these labels, or whose namespace has."
)


def _scope(config: Configuration, namespace: str | None, workload: str | None, selector: str | None) -> "Scope":
    from probewatch.core.selection import Scope, parse_labels

    try:
        labels = parse_labels(selector)
    except ValueError as error:
        raise ProbewatchError(f"bad --selector: {error}") from None
    # A kubeconfig or a recording has every label, so those that are asked for are read too.
    config.settings.labels.extend(key for key, _ in labels if key not in config.settings.labels)
    return Scope(namespace, workload, labels)


def _exit(*, has_reported: bool, is_unsure: bool) -> NoReturn:
    if has_reported:
        sys.exit(EXIT_REPORTED)
    sys.exit(EXIT_UNSURE if is_unsure else 0)


@click.command()
@workload_argument
@namespace_option
@selector_option
@recording_option
@click.option("--watch", "-w", is_flag=True, help="Keep it live, until Ctrl-C.")
@output_option
@with_configuration("cluster", SERVER, KUBERNETES, KAFKA, FOLD)
def status(
    config: Configuration,
    workload: str | None,
    namespace: str | None,
    selector: str | None,
    recording: Path | None,
    watch: bool,
    output: str,
) -> None:
    """List what is broken now, worst first.

    It reads --recording, --server, --kafka, or else the kubeconfig's cluster. Exit 0 if all is well, 1 if there is a
    problem, 2 if the source cannot be read, and 3 if it may not show the present.
    """
    from probewatch.cli.reports.status import LiveStatus, print_problems
    from probewatch.queries.replies import problems_reply

    scope = _scope(config, namespace, workload, selector)
    if not watch:
        if uses_server(config, recording):
            reply = ask_server(config, lambda server: server.problems(scope))
        else:
            reply = problems_reply(assess(config, recording, namespace, None), scope)
        print_problems(reply, scope, output)
        _exit(has_reported=bool(reply.items), is_unsure=bool(reply.basis.unsure))
    if recording:
        raise ProbewatchError("--watch follows a live cluster, so it cannot be used with --recording")
    from probewatch.embedded import watch as from_cluster
    from probewatch.queries import from_kafka as from_kafka
    from probewatch.runtime.service import until_signalled

    follow = from_kafka.follow_status if uses_kafka(config) else from_cluster.follow_status
    with LiveStatus(scope, output) as live:
        if uses_server(config, recording):
            ask_server(config, lambda server: until_signalled(server.follow_problems(scope, live.update)))
        else:
            following = follow(config.settings, namespace, lambda now: live.update(problems_reply(now, scope)))
            asyncio.run(until_signalled(following))


@click.command()
@workload_argument
@namespace_option
@selector_option
@recording_option
@since_option
@output_option
@with_configuration("cluster", SERVER, KUBERNETES, KAFKA, FOLD)
def incidents(
    config: Configuration,
    workload: str | None,
    namespace: str | None,
    selector: str | None,
    recording: Path | None,
    since: float | None,
    output: str,
) -> None:
    """List what failed together: a node, a rollout, several workloads, or one.

    It reads --recording, --server, --kafka, or else the kubeconfig's cluster.
    """
    from probewatch.cli.reports.incidents import print_incidents
    from probewatch.queries.replies import incidents_reply

    scope = _scope(config, namespace, workload, selector)
    if uses_server(config, recording):
        reply = ask_server(config, lambda server: server.incidents(scope, since))
    else:
        reply = incidents_reply(_assess_incidents(config, recording, namespace), scope, default_since(since, recording))
    print_incidents(reply, scope, output)
    _exit(has_reported=False, is_unsure=not reply.items and bool(reply.basis.unsure))


def _assess_incidents(config: Configuration, recording: Path | None, namespace: str | None) -> "Assessment":
    from probewatch.embedded.look import is_from_one_look
    from probewatch.queries.from_kafka import read_incidents

    if uses_kafka(config) and not recording:
        log_plainly(config.settings)
        return asyncio.run(read_incidents(config.settings))
    assessment = assess(config, recording, namespace, None)
    if is_from_one_look(assessment):
        assessment.limits = ["Pod status shows only the incidents that still last. The correlator keeps the rest."]
    return assessment


@click.command()
@workload_argument
@namespace_option
@selector_option
@recording_option
@since_option
@click.option("--patch", is_flag=True, help="Print only one workload's patch, for `kubectl patch --patch-file`.")
@output_option
@with_configuration("cluster", SERVER, KUBERNETES, KAFKA, FOLD)
def advise(
    config: Configuration,
    workload: str | None,
    namespace: str | None,
    selector: str | None,
    recording: Path | None,
    since: float | None,
    patch: bool,
    output: str,
) -> None:
    """Say what to change in probes and limits, from what happened. It never changes the cluster.

    It reads --recording, --server, --kafka, or else the kubeconfig's cluster. Exit 1 if there is a finding.
    """
    from probewatch.cli.reports.advice import print_findings, print_patch
    from probewatch.queries.replies import findings_reply

    scope = _scope(config, namespace, workload, selector)
    if uses_server(config, recording):
        reply = ask_server(config, lambda server: server.findings(scope, since))
    else:
        reply = findings_reply(assess(config, recording, namespace, default_since(since, recording)), scope)
    if patch:
        print_patch(reply, scope)
    else:
        print_findings(reply, scope, output)
    _exit(has_reported=bool(reply.items), is_unsure=bool(reply.basis.unsure))
