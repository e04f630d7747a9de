"""The long-running services."""

from importlib import import_module
from pathlib import Path

import click

from probewatch.cli.inputs import (
    recorded_batches,
)
from probewatch.cli.options import (
    ALERTING,
    KAFKA,
    KUBELET,
    KUBERNETES,
    OTLP,
    REDACTION,
    REDIS,
    SERVICE,
    output_option,
    with_configuration,
)
from probewatch.settings.configuration import Configuration


def _run(name: str, config: Configuration) -> None:
    from probewatch.runtime.service import run_service

    run_service(name, config.settings, import_module(f"probewatch.{name}.service").run)


@click.command()
@with_configuration(
    "cluster node labels state_dir spool_bytes lease kubelet_grace cluster_lease pods_socket pods_socket_group",
    KUBELET,
    "kubelet_pods_socket heartbeat_file",
    REDACTION,
    KUBERNETES,
    REDIS,
    KAFKA,
    SERVICE,
)
def agent(config: Configuration) -> None:
    """Watch one node's probes, and tell Kafka, Redis and a socket."""
    _run("agent", config)


@click.command()
@with_configuration("cluster labels events_topic agent_timeout", REDACTION, KUBERNETES, KAFKA, SERVICE)
def collector(config: Configuration) -> None:
    """Watch Events and Nodes, and the pods of nodes with no agent."""
    _run("collector", config)


@click.command()
@with_configuration(
    "flap_changes flap_seconds silent_seconds tick_interval snapshot_interval session_timeout", KAFKA, SERVICE
)
def compactor(config: Configuration) -> None:
    """Fold transitions into changes and hourly summaries."""
    _run("compactor", config)


@click.command()
@with_configuration("tick_interval snapshot_interval session_timeout", KAFKA, SERVICE)
def correlator(config: Configuration) -> None:
    """Group the problems of each cluster into incidents."""
    _run("correlator", config)


@click.command()
@with_configuration("cluster_lease", REDIS, KAFKA, SERVICE)
def view(config: Configuration) -> None:
    """Keep the cluster-wide readiness view in Redis."""
    _run("view", config)


@click.command()
@click.option("--dry-run", "recording", type=click.Path(path_type=Path), help="Show what would fire on this recording.")
@output_option
@with_configuration("cluster", ALERTING, KAFKA, KUBERNETES, "redact", SERVICE, "web_token_file")
def alerter(config: Configuration, recording: Path | None, output: str) -> None:
    """Send alerts to Alertmanager, webhooks and chat, and export metrics by workload."""
    if recording is None:
        return _run("alerter", config)
    from probewatch.alerter.dry_run import DryRun
    from probewatch.cli.reports.printing import print_json, print_table
    from probewatch.embedded.pipeline import Pipeline

    dry_run = DryRun(config.settings)
    pipeline = Pipeline(config.settings)
    pipeline.listeners.append(dry_run.step)
    with recorded_batches(recording, config.settings) as batches:
        pipeline.run(batches)
    notices = dry_run.notices()
    if output == "json":
        for notice in notices:
            print_json(notice)
    elif notices:
        rows = (
            (n["time"][:19].replace("T", " "), n["status"], n["labels"]["alertname"], n["annotations"]["summary"])
            for n in notices
        )
        print_table(("UTC", "status", "alert", "summary"), rows)
    else:
        click.echo("No rule would have fired.")
    return None


@click.command()
@with_configuration("cluster reminder_interval remind_for event_rate snapshot_interval", KUBERNETES, KAFKA, SERVICE)
def publisher(config: Configuration) -> None:
    """Write changes back as Events, for `kubectl describe pod`."""
    _run("publisher", config)


@click.command()
@with_configuration("cluster", OTLP, "snapshot_interval", KAFKA, SERVICE)
def exporter(config: Configuration) -> None:
    """Send changes to an OpenTelemetry receiver, as OTLP logs."""
    _run("exporter", config)
