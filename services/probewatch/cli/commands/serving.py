"""The `serve` command: the page and the HTTP API."""

from pathlib import Path

import click

from probewatch.cli.inputs import (
    recorded_batches,
    uses_kafka,
)
from probewatch.cli.options import (
    ALERTING,
    FOLD,
    KAFKA,
    KUBERNETES,
    SERVICE,
    namespace_option,
    recording_option,
    with_configuration,
)
from probewatch.errors import ProbewatchError
from probewatch.settings import Settings
from probewatch.settings.configuration import Configuration

WEB = "history_file history_days history_bytes clusters web_token_file login_by_proxy path_prefix page_url"
_FOR_ALERTS = ("notify", "webhooks", "alertmanagers", "heartbeat_url")


@click.command()
@recording_option
@namespace_option
@with_configuration(SERVICE, "monitoring_listen", WEB, "cluster", KUBERNETES, ALERTING, FOLD, KAFKA)
def serve(config: Configuration, recording: Path | None, namespace: str | None) -> None:
    """Keep a history, and serve a live page and an HTTP API, by default on 127.0.0.1:9480.

    It reads --recording, or --kafka, or else the kubeconfig's cluster. With a kubeconfig it also sends the alerts.
    """
    from probewatch.runtime.service import run_service
    from probewatch.web import service

    settings = config.settings
    if recording or uses_kafka(config):
        _refuse_what_needs_a_cluster(config, namespace)
    if recording:
        return serve_recording(recording, settings)
    if uses_kafka(config) and config.origins.get("cluster") == "--cluster" and not settings.clusters:
        settings.clusters = [settings.cluster]
    with service.listen(settings) as listener:
        if uses_kafka(config):
            run_service("serve", settings, lambda _: service.serve_kafka(settings, listener))
        else:
            run_service("serve", settings, lambda _: service.serve_cluster(settings, listener, namespace))
    return None


def _refuse_what_needs_a_cluster(config: Configuration, namespace: str | None) -> None:
    """Only flags count, because a file of settings is shared with the alerter."""
    if namespace:
        raise ProbewatchError("-n is for a kubeconfig. With any other input, choose the namespace on the page.")
    for name in _FOR_ALERTS:
        flag = f"--{name.replace('_', '-')}"
        if config.origins.get(name) == flag:
            raise ProbewatchError(f"`serve` sends alerts only with a kubeconfig. Give {flag} to `probewatch alerter`.")


def serve_recording(path: Path, settings: Settings) -> None:
    from probewatch.runtime.service import run_service
    from probewatch.web import service
    from probewatch.web.inputs.recording import read_recording

    with service.listen(settings) as listener:
        with recorded_batches(path, settings) as batches:
            writer = read_recording(batches, settings)
        run_service("serve", settings, lambda _: service.serve(settings, listener, writer))
