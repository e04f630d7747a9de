"""Makes flags out of settings, so that each setting is described once."""

import functools
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import click

from probewatch.contracts.times import parse_duration, parse_moment
from probewatch.settings import Settings, configuration
from probewatch.sources import probe_output

Command = Callable[..., Any]

KAFKA = (
    "kafka topic_prefix group_prefix kafka_tls kafka_ca kafka_cert kafka_key kafka_sasl kafka_user "
    "kafka_password_file kafka_oauth_url kafka_oauth_scope kafka_aws_region kafka_compression"
)
REDIS = "redis redis_user redis_password_file redis_sentinel_password_file redis_ca redis_cert redis_key"
KUBERNETES = "kubeconfig context api_server service_account_dir"
KUBELET = (
    "kubelet_url kubelet_ca kubelet_server_name kubelet_insecure kubelet_token_file kubelet_log journal_unit "
    "journal_dir scrape_interval"
)
OTLP = "otlp_endpoint otlp_token_file otlp_headers_file otlp_ca otlp_cert otlp_key"
REDACTION = "redact drop_probe_output"
FOLD = f"labels flap_changes flap_seconds {REDACTION}"
SERVER = "server web_token_file"
SERVICE = "listen log_level log_format"
# These are the flags of every command that sends alerts.
ALERTING = (
    "alertmanagers webhooks notify heartbeat_url page_url alert_token_file alert_user alert_password_file alert_ca "
    "alert_cert alert_key alert_logs runbook_url labels per_pod_metrics max_series snapshot_interval"
)
# Every command accepts these, so that a script can pass the same flags to all of them.
_COMMON = "cluster node kafka redis kubeconfig"
_METAVARS = {
    "kafka": "HOST:PORT",
    "listen": "HOST:PORT",
    "monitoring_listen": "HOST:PORT",
    "redis": "URL",
    "server": "URL",
    "page_url": "URL",
    "heartbeat_url": "URL",
    "node": "NAME",
    "cluster": "NAME",
}

output_option = click.option(
    "--output", "-o", type=click.Choice(["text", "json"]), default="text", help="json is one record per line."
)


def with_configuration(*groups: str) -> Callable[[Command], Command]:
    """The command gets `config` in place of these settings' flags."""
    shown = list(dict.fromkeys(" ".join(groups).split()))
    names = shown + [name for name in _COMMON.split() if name not in shown]

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def configured(config_file: Path | None, **arguments: Any) -> Any:
            flags = {name: arguments.pop(name) for name in names}
            config = configuration.load(flags, config_file)
            probe_output.use_settings(config.settings)
            return command(config, **arguments)

        decorated: Command = click.option(
            "--config",
            "config_file",
            type=click.Path(path_type=Path),
            envvar="PROBEWATCH_CONFIG",
            help=f"The main YAML file; conf.d/*.yaml beside it is read too. [default: {configuration.DEFAULT_FILE}]",
        )(configured)
        for name in reversed(names):
            decorated = _flag(name, hidden=name not in shown)(decorated)
        return decorated

    return decorate


def _flag(name: str, *, hidden: bool) -> Callable[[Command], Command]:
    field = Settings.model_fields[name]
    flag = "--" + name.replace("_", "-")
    if field.annotation is bool:
        return click.option(f"{flag}/--no-{flag[2:]}", name, default=None, help=field.description)
    if name == "redact":  # A pattern can hold commas, so the flag is repeated.
        help_text = "One more regular expression to redact. It can be repeated."
        return click.option(flag, name, metavar="REGEX", multiple=True, callback=_list_or_none, help=help_text)
    kinds = (field.annotation, *get_args(field.annotation))
    choices = next((get_args(kind) for kind in kinds if get_origin(kind) is Literal), None)
    shape: click.ParamType | None = None
    if choices:
        shape = click.Choice(choices)
    elif Path in kinds:
        shape = click.Path()
    metavar = _METAVARS.get(name)
    if field.default == []:
        metavar = "A,B"
    elif isinstance(field.default, int | float):
        metavar = "NUMBER"
    default = f" [default: {field.default}]" if field.default else ""
    return click.option(flag, name, type=shape, metavar=metavar, hidden=hidden, help=f"{field.description}{default}")


def _list_or_none(_context: click.Context, _flag: click.Parameter, values: tuple[str, ...]) -> list[str] | None:
    return list(values) or None


class Moment(click.ParamType):
    """A duration before now, or a time."""

    name = "2h|TIME"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        try:
            return parse_moment(value, time.time())
        except ValueError as error:
            self.fail(str(error), param, ctx)


class Duration(click.ParamType):
    name = "90s|5m"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        try:
            return parse_duration(value)
        except ValueError as error:
            self.fail(str(error), param, ctx)


namespace_option = click.option("--namespace", "-n", metavar="NAME", help="Only this namespace.")
recording_option = click.option(
    "--recording",
    type=click.Path(path_type=Path),
    help="Read this recording, support bundle, or saved pods and Events.",
)
since_option = click.option("--since", type=Moment(), help="How far back to look. [default: 24h, or a whole recording]")
