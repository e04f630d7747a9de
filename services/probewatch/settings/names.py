"""Names a setting in the way that its user would change it.

Somebody who installed the chart never typed a flag, so a remedy that names one sends them searching. The chart
says that it runs this process by setting `PROBEWATCH_HELM_RELEASE`.
"""

import os

HELM_RELEASE_VARIABLE = "PROBEWATCH_HELM_RELEASE"

# Any other setting is given to the chart under `config`.
HELM_VALUES = {
    "cluster": "cluster",
    "kafka": "kafka.brokers",
    "kafka_tls": "kafka.tls",
    "kafka_sasl": "kafka.sasl",
    "kafka_user": "kafka.user",
    "kafka_password_file": "kafka.secret.password",
    "kafka_ca": "kafka.secret.ca",
    "kafka_cert": "kafka.secret.cert",
    "kafka_aws_region": "kafka.awsRegion",
    "kafka_compression": "kafka.compression",
    "topic_config": "topics.config",
    "redis": "view.redis.url",
    "api_server": "agent.apiServer",
    "kubelet_url": "agent.kubelet.port",
    "kubelet_ca": "agent.kubelet.caFile",
    "kubelet_server_name": "agent.kubelet.serverName",
    "kubelet_insecure": "agent.kubelet.insecureSkipVerify",
    "kubelet_log": "agent.kubelet.log",
    "journal_unit": "agent.journalUnit",
    "journal_dir": "agent.journalDir",
    "state_dir": "agent.stateDir",
    "pods_socket": "agent.socketDir",
    "listen": "agent.port",
    "otlp_endpoint": "exporter.endpoint",
    "otlp_token_file": "exporter.secret.token",
    "otlp_headers_file": "exporter.secret.headers",
    "otlp_ca": "exporter.secret.ca",
    "otlp_cert": "exporter.secret.cert",
    "otlp_key": "exporter.secret.key",
    "alertmanagers": "alerter.alertmanagers",
    "webhooks": "alerter.secret.webhooks",
    "notify": "alerter.secret.notify",
    "heartbeat_url": "alerter.secret.heartbeatUrl",
    "alert_token_file": "alerter.secret.token",
    "alert_user": "alerter.user",
    "alert_password_file": "alerter.secret.password",
    "alert_ca": "alerter.secret.ca",
    "alert_cert": "alerter.secret.cert",
    "history_file": "web.history.existingClaim",
    "history_days": "web.history.days",
    "history_bytes": "web.history.size",
    "clusters": "web.clusters",
    "web_token_file": "web.secret.token",
    "login_by_proxy": "web.loginByProxy",
    "path_prefix": "web.pathPrefix",
    "page_url": "web.pageUrl",
}


def helm_release() -> str | None:
    return os.environ.get(HELM_RELEASE_VARIABLE) or None


def named(*settings: str, in_chart: bool = False) -> str:
    """Gives `--kafka`, or `the Helm value kafka.brokers`. `in_chart` is for another process's setting."""
    if not (in_chart or helm_release()):
        return _listed(["--" + setting.replace("_", "-") for setting in settings])
    values = _listed([HELM_VALUES.get(setting, f"config.{setting}") for setting in settings])
    return f"the Helm value {values}" if len(settings) == 1 else f"the Helm values {values}"


def log_access_remedy() -> str:
    """A user without the right to read the journal is shown an empty one, and no error."""
    if helm_release():
        return "If the agent may not read it, add its group to agent.supplementalGroups, or set agent.runAsUser=0."
    return "If this user may not read it, add the user to the files' group."


def _listed(names: list[str]) -> str:
    if len(names) == 1:
        return names[0]
    return f"{', '.join(names[:-1])} and {names[-1]}"
