"""Every setting, with one model for each concern.

`Settings` combines them into one flat set of names. Each name is also a flag and a `PROBEWATCH_*` variable.
"""

from pydantic import ConfigDict

from probewatch.contracts.own_secrets import without_secrets
from probewatch.settings.agent import AgentSettings
from probewatch.settings.alerts import AlertSettings
from probewatch.settings.collector import CollectorSettings
from probewatch.settings.compactor import CompactorSettings
from probewatch.settings.exporter import ExporterSettings
from probewatch.settings.identity import IdentitySettings
from probewatch.settings.kafka import KafkaSettings
from probewatch.settings.kubelet import KubeletSettings
from probewatch.settings.kubernetes import KubernetesSettings
from probewatch.settings.monitoring import MonitoringSettings
from probewatch.settings.publisher import PublisherSettings
from probewatch.settings.redaction import RedactionSettings
from probewatch.settings.redis import RedisSettings
from probewatch.settings.secrets import read_secret
from probewatch.settings.web import WebSettings

__all__ = ["ENV_PREFIX", "Settings", "read_secret", "without_secrets"]

ENV_PREFIX = "PROBEWATCH_"


# pydantic collects fields from the last base to the first, so the documented order is this list read upwards.
class Settings(
    MonitoringSettings,
    WebSettings,
    ExporterSettings,
    PublisherSettings,
    AlertSettings,
    CompactorSettings,
    CollectorSettings,
    AgentSettings,
    RedactionSettings,
    KubeletSettings,
    KubernetesSettings,
    RedisSettings,
    KafkaSettings,
    IdentitySettings,
):
    model_config = ConfigDict(extra="forbid", validate_default=True)
