"""A service's own health port and log."""

from typing import Literal

from probewatch.settings.fields import Address, Concern, setting


class MonitoringSettings(Concern):
    listen: Address | None = setting(None, "HOST:PORT for /metrics, /healthz, /readyz and /status.")
    monitoring_listen: Address | None = setting(
        None, "HOST:PORT for those routes of `serve`. The page's port then has no /metrics and no /status."
    )
    log_level: Literal["debug", "info", "warning", "error"] = setting("info", "The least that is logged.")
    log_format: Literal["json", "text"] | None = setting(None, "By default text on a terminal, and json elsewhere.")
