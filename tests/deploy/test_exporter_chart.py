"""What the chart makes of the exporter's values."""

import pytest

from probewatch.cli.commands.services import exporter
from tests.deploy.test_web_chart import flags, objects, pod

pytestmark = pytest.mark.usefixtures("outside_programs")


def test_it_is_installed_only_when_asked_for_and_gets_its_secrets():
    assert "Deployment/exporter" not in objects({})
    secret = {"name": "otel"} | {key: f"{key}-key" for key in ("token", "headers", "ca", "cert", "key")}
    rendered = objects({"exporter": {"enabled": True, "endpoint": "http://otel:4318", "secret": secret}})
    given = flags(rendered, "exporter")
    assert (given["--otlp-endpoint"], given["--otlp-headers-file"]) == ("http://otel:4318", "/secrets/own/headers-key")
    assert len(given) == 7
    assert given.keys() <= {name for option in exporter.params for name in option.opts}
    assert {"name": "own", "secret": {"secretName": "otel"}} in pod(rendered, "exporter")["volumes"]
    assert rendered["Deployment/exporter"]["spec"]["strategy"] == {"type": "Recreate"}
