"""The alerter's receivers, rules and workload metrics."""

import re
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, PositiveInt, SecretStr

from probewatch.settings.fields import Concern, SecretUrl, Urls, setting

MAX_CHAT_URLS = 20


def _split_before_schemes(value: object) -> object:
    """A URL may hold commas, as in a list of mail recipients. So one ends only where the next begins."""
    if not isinstance(value, str):
        return value
    return [url for url in re.split(r"[\s,]+(?=[a-zA-Z0-9]+://)", value.strip(", \t\r\n")) if url]


ChatUrls = Annotated[list[SecretStr], BeforeValidator(_split_before_schemes)]


class AlertSettings(Concern):
    alertmanagers: Urls = setting([], "The URL of every Alertmanager replica.")
    webhooks: Urls = setting([], "URLs that get each alert when it fires and when it resolves.")
    notify: ChatUrls = setting(
        [], "Apprise URLs of chat, mail or paging services that get messages.", max_length=MAX_CHAT_URLS
    )
    heartbeat_url: SecretUrl | None = setting(
        None, "A dead man's switch. It gets a GET each minute while alerting works."
    )
    alert_token_file: Path | None = setting(None, "A file with a bearer token for the Alertmanagers.")
    alert_user: str | None = setting(None, "The user for the Alertmanagers' basic authentication.")
    alert_password_file: Path | None = setting(None, "A file with that user's password.")
    alert_ca: Path | None = setting(None, "CA bundle for the Alertmanagers; the system's by default.")
    alert_cert: Path | None = setting(None, "Client certificate for the Alertmanagers.")
    alert_key: Path | None = setting(None, "That certificate's key.")
    alert_logs: bool = setting(
        False, "Add the last lines of a container that died to its alert. Logs may hold secrets."
    )
    runbook_url: str = setting("", "Where docs/alerts.md is published. A rule's name is added as the anchor.")
    rules: dict[str, dict[str, Any]] = setting({}, "Alert rules by name, merged over the defaults.")
    routes: list[dict[str, Any]] = setting([], "Which chat receivers and webhooks get which alerts.", max_length=1000)
    per_pod_metrics: bool = setting(False, "Export series for each pod too.")
    max_series: PositiveInt = setting(10_000, "Workload and pod series to export at most.")
