"""What the chart makes of the exporter's values."""

import pytest

from probewatch.cli.commands.services import exporter
from probewatch.settings.configuration import load
from tests.deploy.test_web_chart import flags, objects, pod

pytestmark = pytest.mark.usefixtures("outside_programs")


def test_it_is_installed_only_when_asked_for_and_gets_its_secrets(monkeypatch):
    assert "Deployment/exporter" not in objects({})
    secret = {"name": "otel"} | {key: f"{key}-key" for key in ("token", "headers", "ca", "cert", "key")}
    rendered = objects({"exporter": {"enabled": True, "endpoint": "http://otel:4318", "secret": secret}})
    # They are variables, so that a command under `kubectl exec` has them too.
    for variable in pod(rendered, "exporter")["containers"][0]["env"]:
        monkeypatch.setenv(variable["name"], variable.get("value", ""))
    given = {name: str(value) for name, value in load({}).settings if name.startswith("otlp_")}
    assert given == {
        "otlp_endpoint": "http://otel:4318",
        "otlp_token_file": "/secrets/own/token-key",
        "otlp_headers_file": "/secrets/own/headers-key",
        "otlp_ca": "/secrets/own/ca-key",
        "otlp_cert": "/secrets/own/cert-key",
        "otlp_key": "/secrets/own/key-key",
    }
    assert flags(rendered, "exporter").keys() <= {name for option in exporter.params for name in option.opts}
    assert {"name": "own", "secret": {"secretName": "otel"}} in pod(rendered, "exporter")["volumes"]
    assert rendered["Deployment/exporter"]["spec"]["strategy"] == {"type": "Recreate"}
