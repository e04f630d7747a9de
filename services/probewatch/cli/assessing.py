"""`status`, `incidents` and `advise`: what is broken, whether it is one fault, and what to change."""

import asyncio
import sys
import time
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn, TypeVar

import click

from probewatch.adapters.configuration import Configuration
from probewatch.cli.following import log_plainly, namespace_option
from probewatch.cli.options import FOLD, KAFKA, KUBERNETES, SERVER, Moment, output_option, with_configuration
from probewatch.contracts.records import Output
from probewatch.contracts.times import DEFAULT_SPAN
from probewatch.errors import ProbewatchError

if TYPE_CHECKING:
    from probewatch.core.assessment import Assessment
    from probewatch.history.server import Server

T = TypeVar("T")
EXIT_REPORTED, EXIT_UNSURE = 1, 3
_NAME_A_CLUSTER = {"kubeconfig", "context", "api_server"}
workload_argument = click.argument("workload", metavar="[KIND/NAME]", required=False)
recording_option = click.option(
    "--recording", type=click.Path(path_type=Path), help="Read this recording or these saved Events."
)
since_option = click.option("--since", type=Moment(), help="How far back to look. [default: 24h, or a whole recording]")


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


def ask_server(config: Configuration, question: Callable[["Server"], Awaitable[T]]) -> T:
    from probewatch.history.server import Server

    async def ask() -> T:
        async with Server(config.settings, config.settings.cluster if "cluster" in config.origins else None) as server:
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
        from probewatch.history.assessing import assess_kafka

        return asyncio.run(assess_kafka(settings, namespace, advice_since))
    from probewatch.cli.replaying import recorded_batches
    from probewatch.embedded.assessing import assess_cluster, assess_recording

    if recording is None:
        return asyncio.run(assess_cluster(settings, namespace, advice_since, show))
    with recorded_batches(recording, settings) as batches:
        return assess_recording(batches, settings, advice_since, show)


def _exit(*, has_reported: bool, is_unsure: bool) -> NoReturn:
    if has_reported:
        sys.exit(EXIT_REPORTED)
    sys.exit(EXIT_UNSURE if is_unsure else 0)


@click.command()
@workload_argument
@namespace_option
@recording_option
@click.option("--watch", "-w", is_flag=True, help="Keep it live, until Ctrl-C.")
@output_option
@with_configuration("cluster", SERVER, KUBERNETES, KAFKA, FOLD)
def status(
    config: Configuration, workload: str | None, namespace: str | None, recording: Path | None, watch: bool, output: str
) -> None:
    """List what is broken now, worst first.

    It reads --recording, --server, --kafka, or else the kubeconfig's cluster. Exit 0 if all is well, 1 if there is a
    problem, 2 if the source cannot be read, and 3 if it may not show the present.
    """
    from probewatch.cli.status_report import LiveStatus, print_problems
    from probewatch.history.replies import problems_reply
    from probewatch.history.selection import Scope

    scope = Scope(namespace, workload)
    if not watch:
        if uses_server(config, recording):
            reply = ask_server(config, lambda server: server.problems(scope))
        else:
            reply = problems_reply(assess(config, recording, namespace, None), scope)
        print_problems(reply, scope, output)
        _exit(has_reported=bool(reply.items), is_unsure=bool(reply.basis.unsure))
    if recording:
        raise ProbewatchError("--watch follows a live cluster, so it cannot be used with --recording")
    from probewatch.adapters.service import until_signalled
    from probewatch.embedded import watch as from_cluster
    from probewatch.history import assessing as from_kafka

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
@recording_option
@since_option
@output_option
@with_configuration("cluster", SERVER, KUBERNETES, KAFKA, FOLD)
def incidents(
    config: Configuration,
    workload: str | None,
    namespace: str | None,
    recording: Path | None,
    since: float | None,
    output: str,
) -> None:
    """List what failed together: a node, a rollout, several workloads, or one.

    It reads --recording, --server, --kafka, or else the kubeconfig's cluster.
    """
    from probewatch.cli.incident_report import print_incidents
    from probewatch.history.replies import incidents_reply
    from probewatch.history.selection import Scope

    scope = Scope(namespace, workload)
    if uses_server(config, recording):
        reply = ask_server(config, lambda server: server.incidents(scope, since))
    else:
        reply = incidents_reply(_assess_incidents(config, recording, namespace), scope, default_since(since, recording))
    print_incidents(reply, scope, output)
    _exit(has_reported=False, is_unsure=not reply.items and bool(reply.basis.unsure))


def _assess_incidents(config: Configuration, recording: Path | None, namespace: str | None) -> "Assessment":
    from probewatch.history.assessing import read_incidents

    if uses_kafka(config) and not recording:
        log_plainly(config.settings)
        return asyncio.run(read_incidents(config.settings))
    assessment = assess(config, recording, namespace, None)
    if not recording:
        assessment.limits = ["Pod status shows only the incidents that still last. The correlator keeps the rest."]
    return assessment


@click.command()
@workload_argument
@namespace_option
@recording_option
@since_option
@click.option("--patch", is_flag=True, help="Print only one workload's patch, for `kubectl patch --patch-file`.")
@output_option
@with_configuration("cluster", SERVER, KUBERNETES, KAFKA, FOLD)
def advise(
    config: Configuration,
    workload: str | None,
    namespace: str | None,
    recording: Path | None,
    since: float | None,
    patch: bool,
    output: str,
) -> None:
    """Say what to change in probes and limits, from what happened. It never changes the cluster.

    It reads --recording, --server, --kafka, or else the kubeconfig's cluster. Exit 1 if there is a finding.
    """
    from probewatch.cli.advice_report import print_findings, print_patch
    from probewatch.history.replies import findings_reply
    from probewatch.history.selection import Scope

    scope = Scope(namespace, workload)
    if uses_server(config, recording):
        reply = ask_server(config, lambda server: server.findings(scope, since))
    else:
        reply = findings_reply(assess(config, recording, namespace, default_since(since, recording)), scope)
    if patch:
        print_patch(reply, scope)
    else:
        print_findings(reply, scope, output)
    _exit(has_reported=bool(reply.items), is_unsure=bool(reply.basis.unsure))
