"""What can be checked of the chart without a cluster. tests/acceptance/ runs it on one."""

import json
import re

import pytest
import yaml
from prometheus_client import REGISTRY

from probewatch.adapters import metrics
from probewatch.alerter.book import Book
from probewatch.alerter.workload_metrics import WorkloadMetrics
from tests.servers.programs import program, run
from tests.support.chart import CHART, render


def test_every_metric_in_the_rules_and_the_dashboard_exists():
    assert metrics.LAG
    families = [*REGISTRY.collect(), *WorkloadMetrics(Book({}), 1, per_pod=False).collect()]
    exported = {family.name + "_total" * (family.type == "counter") for family in families}
    for file in ("rules.yaml", "dashboard.json"):
        used = set(re.findall(r"probewatch_\w+", (CHART / "files" / file).read_text()))
        assert used and used <= exported


def test_promtool_accepts_the_rules_and_the_dashboards_queries(tmp_path, outside_programs):
    rendered = {
        each["kind"]: each
        for each in render({"monitoring": dict.fromkeys(("rules", "dashboard", "serviceMonitor"), True)})
    }
    panels = json.loads((CHART / "files/dashboard.json").read_text())["panels"]
    queries = [{"record": f"panel{panel['id']}", "expr": panel["targets"][0]["expr"]} for panel in panels]
    groups = [*rendered["PrometheusRule"]["spec"]["groups"], {"name": "dashboard", "rules": queries}]
    (tmp_path / "rules.yaml").write_text(yaml.safe_dump({"groups": groups}))
    assert "SUCCESS" in run(program("promtool"), "check", "rules", tmp_path / "rules.yaml")
    assert "ServiceMonitor" in rendered


def test_the_node_needs_no_cni_and_verifies_the_kubelet(outside_programs):
    daemons = [each["spec"]["template"]["spec"] for each in render() if each["kind"] == "DaemonSet"]
    facts = [(pod["hostNetwork"], pod["dnsPolicy"], pod["tolerations"], pod["priorityClassName"]) for pod in daemons]
    assert facts == [(True, "Default", [{"operator": "Exists"}], "system-node-critical")] * 2
    assert "INSECURE" not in json.dumps(daemons)
    assert "INSECURE" in json.dumps(render({"agent": {"kubelet": {"insecureSkipVerify": True}}}))


def test_the_schema_refuses_a_misspelt_value(outside_programs):
    with pytest.raises(AssertionError, match="broker"):
        render({"kafka": {"broker": "kafka:9092"}})
