"""The commands that set up and check an installation: `topics`, `dead-letters`, `config` and `doctor`."""

import asyncio
import sys
from collections.abc import AsyncIterator

import click
from pydantic import SecretStr

from probewatch.cli.inputs import (
    log_plainly,
)
from probewatch.cli.options import (
    KAFKA,
    KUBELET,
    KUBERNETES,
    OTLP,
    REDIS,
    output_option,
    with_configuration,
)
from probewatch.contracts.records import DeadLetter
from probewatch.contracts.text import printable
from probewatch.errors import ProbewatchError
from probewatch.settings import Settings, without_secrets
from probewatch.settings.configuration import Configuration

_WITHOUT_FLAG = ("kafka_password", "redis_password", "rules", "topic_config")
# The path of any other URL can be its secret, as that of a webhook is.
_WITH_PUBLIC_PATH = (
    *("api_server", "kubelet_url", "redis", "kafka_oauth_url"),
    *("alertmanagers", "runbook_url", "page_url", "server"),
)
_ALL_FLAGS = " ".join(name for name in Settings.model_fields if name not in _WITHOUT_FLAG)


@click.group()
def topics() -> None:
    """Manage the Kafka topics."""


@topics.command()
@click.option("--wait", type=click.FloatRange(0), default=0, metavar="SECONDS", help="Wait so long for the brokers.")
@output_option
@with_configuration("partitions replication", KAFKA)
def apply(config: Configuration, wait: float, output: str) -> None:
    """Create the topics that are missing, and verify the rest."""
    from probewatch.adapters.kafka import topics
    from probewatch.cli.reports.printing import print_json, print_table, warn

    outcomes = asyncio.run(topics.apply_within(config.settings, wait))
    if output == "json":
        for outcome in outcomes:
            print_json(outcome._asdict())
    else:
        rows = ((outcome.topic, outcome.partitions, outcome.status) for outcome in outcomes)
        print_table(("topic", "partitions", "status"), rows, numbers=("partitions",))
    for outcome in outcomes:
        for warning in outcome.warnings:
            warn(f"warning: {outcome.topic}: {warning}")
    if wrong := next((outcome for outcome in outcomes if outcome.problem), None):
        raise ProbewatchError(f"{wrong.topic}: {wrong.problem}")


@click.group("dead-letters")
def dead_letters() -> None:
    """See and feed back the inputs that could not be used."""


async def _show_letters(letters: AsyncIterator[DeadLetter], output: str, verb: str) -> None:
    from probewatch.cli.reports.printing import print_json

    count = 0
    async for letter in letters:
        count += 1
        if output == "json":
            print_json(letter)
        else:
            click.echo(
                printable(f"{letter.topic} partition {letter.partition} offset {letter.offset}: {letter.reason}")
            )
    if output == "text":
        click.echo(f"{count} {verb}")


@dead_letters.command("list")
@output_option
@with_configuration(KAFKA)
def list_letters(config: Configuration, output: str) -> None:
    """Show the letters that have not been fed back."""
    from probewatch.adapters.kafka.dead_letters import waiting

    log_plainly(config.settings)
    asyncio.run(_show_letters(waiting(config.settings), output, "waiting"))


@dead_letters.command()
@output_option
@with_configuration(KAFKA)
def redrive(config: Configuration, output: str) -> None:
    """Feed the compactor's dead letters back to it, once each."""
    from probewatch.adapters.kafka.dead_letters import redrive

    log_plainly(config.settings)
    asyncio.run(_show_letters(redrive(config.settings), output, "fed back"))


@dead_letters.command()
@output_option
@with_configuration("cluster", OTLP, KAFKA)
def resend(config: Configuration, output: str) -> None:
    """Send one cluster's refused changes to the OTLP receiver again."""
    from probewatch.exporter.resending import resend

    log_plainly(config.settings)
    asyncio.run(_show_letters(resend(config.settings), output, "sent"))


@click.group("config")
def config_group() -> None:
    """See the configuration."""


@config_group.command()
@output_option
@with_configuration(_ALL_FLAGS)
def show(config: Configuration, output: str) -> None:
    """Print each setting and where it came from, with secrets hidden."""
    from probewatch.alerter.rules import load_rules
    from probewatch.cli.reports.printing import print_json, print_table

    load_rules(config.settings.rules)
    rows = [(key, _hidden(key, value), config.origins.get(key, "default")) for key, value in config.settings]
    if output == "json":
        for key, value, origin in rows:
            print_json({"key": key, "value": value, "origin": origin})
    else:
        print_table(
            ("key", "value", "from"), ((key, "" if value is None else value, origin) for key, value, origin in rows)
        )


def _hidden(key: str, value: object) -> object:
    if isinstance(value, list):
        return [_hidden(key, each) for each in value]
    if key == "redact":  # A pattern may be the secret itself.
        return "***"
    if isinstance(value, str) and "://" in value:
        return without_secrets(value, keep_path=key in _WITH_PUBLIC_PATH)
    return "***" if isinstance(value, SecretStr) else value


@click.command()
@click.option("--wait", type=click.FloatRange(0), default=0, metavar="SECONDS", help="Wait so long for faults to end.")
@output_option
@with_configuration("cluster node partitions", KUBERNETES, KUBELET, "kubelet_pods_socket", REDIS, KAFKA)
def doctor(config: Configuration, wait: float, output: str) -> None:
    """Check every node and service, and give the remedy for each fault. Exit 1 if there is one."""
    from rich.text import Text

    from probewatch.cli.reports.printing import print_json, print_table
    from probewatch.doctor.examination import examine_until_well

    findings = asyncio.run(examine_until_well(config.settings, wait))
    if output == "json":
        for finding in findings:
            print_json(finding._asdict())
    else:
        styles = {"ok": "green", "warn": "yellow", "fail": "red", "skip": "dim"}
        rows = ((Text(f.status, styles[f.status]), f.check, f"{f.detail} {f.remedy or ''}".strip()) for f in findings)
        print_table(("", "check", "finding"), rows)
    sys.exit(any(finding.status == "fail" for finding in findings))
