import json

import pytest

from probewatch.errors import ProbewatchError
from probewatch.settings.configuration import load
from tests.support.commands import probewatch


@pytest.fixture
def main(tmp_path):
    (tmp_path / "conf.d").mkdir()
    (tmp_path / "config.yaml").write_text(
        "cluster: file\nnode: file\nlease: 20\nlabels: [a, b]\nrules: {PodUnready: {for: 1m}}"
    )
    (tmp_path / "conf.d/20-b.yaml").write_text("lease: 40\nrules: {PodUnready: {severity: page}}")
    (tmp_path / "conf.d/10-a.yaml").write_text("lease: 30\nlabels: [c]")
    return tmp_path / "config.yaml"


def test_precedence_and_merging(main, monkeypatch):
    for name, value in {"CLUSTER": "variable", "NODE": "variable", "REDIS_SERVICE_HOST": "set by Kubernetes"}.items():
        monkeypatch.setenv(f"PROBEWATCH_{name}", value)
    settings, origins = load({"cluster": "flag", "node": None}, main)
    assert (settings.cluster, settings.node, settings.lease, settings.labels) == ("flag", "variable", 40, ["c"])
    assert settings.rules == {"PodUnready": {"for": "1m", "severity": "page"}}
    assert (origins["cluster"], origins["node"], origins["lease"][-9:]) == ("--cluster", "PROBEWATCH_NODE", "20-b.yaml")


@pytest.mark.parametrize(
    ("content", "phrase"),
    [
        ("clustr: a", "Did you mean 'cluster'"),
        ("lease: soon", "bad lease"),
        ("a: [", "line 1 is not valid YAML"),
        ("- a", "must be a map"),
    ],
)
def test_a_mistake_is_named_with_its_file(tmp_path, content, phrase):
    (tmp_path / "config.yaml").write_text(content)
    with pytest.raises(ProbewatchError, match=f"config.yaml.*{phrase}"):
        load({}, tmp_path / "config.yaml")


def test_show_hides_secrets(main):
    secrets = {
        "KAFKA_PASSWORD": "hunter2",
        "REDIS": "redis://:hunter2@cache",
        "WEBHOOKS": "https://chat.example/hunter2",
    }
    shown = probewatch(
        "config", "show", config=main, output="json", env={f"PROBEWATCH_{k}": v for k, v in secrets.items()}
    )
    assert "hunter2" not in shown.stdout + shown.stderr
    assert {"key": "kafka_password", "value": "***", "origin": "PROBEWATCH_KAFKA_PASSWORD"} in map(
        json.loads, shown.stdout.splitlines()
    )
