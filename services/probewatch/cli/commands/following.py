"""`watch`, `record`, `tail` and `ready`: commands about the present."""

import asyncio
import sys
from pathlib import Path

import click

from probewatch.cli.inputs import (
    log_plainly,
)
from probewatch.cli.options import (
    FOLD,
    KAFKA,
    KUBELET,
    KUBERNETES,
    REDACTION,
    REDIS,
    Moment,
    namespace_option,
    output_option,
    with_configuration,
)
from probewatch.contracts.records import KINDS, Output
from probewatch.errors import ProbewatchError
from probewatch.settings.configuration import Configuration

EXIT_CODES = {"ready": 0, "not ready": 1, "unknown": 3}


@click.command()
@namespace_option
@click.option("--incidents/--no-incidents", default=None, help="Show incidents too. [default: in text, not in JSON]")
@output_option
@with_configuration("cluster node", KUBERNETES, KUBELET, FOLD)
def watch(config: Configuration, namespace: str | None, incidents: bool | None, output: str) -> None:
    """Follow a cluster with no server, until Ctrl-C.

    It uses pod status and Events. With --node, --kubelet-url and --kubelet-log add that node's exact counts.
    """
    from probewatch.cli.reports.incidents import print_live
    from probewatch.cli.reports.printing import Printer
    from probewatch.contracts.answers import Incident
    from probewatch.embedded.watch import watch

    log_plainly(config.settings)
    printer = Printer(output, live=True)

    def show(record: Output | Incident) -> None:
        if not isinstance(record, Incident):
            printer.show(record)
        elif incidents or (incidents is None and output == "text"):
            print_live(record, output)

    asyncio.run(watch(config.settings, namespace, show))
    printer.close()


@click.command()
@click.argument("folder", type=click.Path(path_type=Path))
@click.option("--seconds", type=click.FloatRange(0, min_open=True), help="Stop after so long, and not at Ctrl-C.")
@namespace_option
@with_configuration("node", KUBERNETES, KUBELET, REDACTION)
def record(config: Configuration, folder: Path, seconds: float | None, namespace: str | None) -> None:
    """Write a recording, for a post-mortem or a bug report."""
    from probewatch.cli.reports.printing import warn
    from probewatch.embedded.record import record

    log_plainly(config.settings)
    record(folder, config.settings, namespace, seconds)
    warn(f"wrote {folder}; read it with `probewatch replay {folder}`")


@click.command()
@namespace_option
@click.option("--workload", metavar="KIND/NAME", help="Only this workload, such as deployment/checkout.")
@click.option("--kind", "kinds", type=click.Choice(KINDS), metavar="KIND", multiple=True, help="Only these kinds.")
@click.option("--since", type=Moment(), help="Begin in the past.")
@click.option("--until", type=Moment(), help="Only changes before this. It ends the command.")
@click.option("--follow/--no-follow", default=True, help="Wait for new changes.")
@output_option
@with_configuration("cluster node", KAFKA)
def tail(
    config: Configuration,
    namespace: str | None,
    workload: str | None,
    kinds: tuple[str, ...],
    since: float | None,
    until: float | None,
    follow: bool,
    output: str,
) -> None:
    """Follow changes. It shows every cluster unless --cluster is set."""
    from probewatch.cli.reports.printing import Printer
    from probewatch.core.selection import Selection
    from probewatch.queries.kafka_history import tail
    from probewatch.runtime.service import until_signalled

    settings = config.settings
    log_plainly(settings)
    cluster = settings.cluster if "cluster" in config.origins else None
    selection = Selection(
        cluster, namespace, workload=workload, node=settings.node, kinds=kinds, since=since, until=until
    )
    printer = Printer(output, live=True, shows_found=bool(kinds))
    asyncio.run(until_signalled(tail(settings, selection, printer.show, follow=follow)))


@click.command()
@click.argument("pod", metavar="NAMESPACE/POD", required=False)
@click.option("--uid", help="Look the pod up by its UID.")
@click.option("--ip", help="Look the pod up by its address.")
@output_option
@with_configuration("cluster", REDIS)
def ready(config: Configuration, pod: str | None, uid: str | None, ip: str | None, output: str) -> None:
    """Look a pod up in Redis. Exit 0 if it is ready, 1 if it is not, 3 if that is unknown."""
    from probewatch.adapters.redis.view import redis_options
    from probewatch.cli.reports.printing import print_json
    from probewatch.client import Client
    from probewatch.contracts.text import printable

    namespace, _, name = (pod or "").partition("/")
    if sum(map(bool, (pod, uid, ip))) != 1 or (pod and not (namespace and name)):
        raise ProbewatchError("name one pod: as NAMESPACE/POD, with --uid or with --ip")
    settings = config.settings
    options = redis_options(config.settings)
    cluster = settings.cluster if "cluster" in config.origins else None
    try:
        with Client(settings.redis or "", cluster, **options) as client:
            if uid:
                answer = client.uid(uid)
            elif ip:
                answer = client.ip(ip)
            else:
                answer = client.pod(namespace, name)
    except ValueError as error:
        raise ProbewatchError(str(error).splitlines()[0]) from error
    if output == "json":
        print_json(answer)
    else:
        subject = f"{answer.namespace}/{answer.pod}" if answer.pod else uid or ip
        source = f" ({answer.source}, confirmed {answer.confirmed_at:%H:%M:%S} UTC)" if answer.source else ""
        click.echo(printable(f"{subject} is {answer.state}: {answer.reason}{source}"))
    sys.exit(EXIT_CODES[answer.state])
