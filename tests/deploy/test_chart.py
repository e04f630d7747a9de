"""What can be checked of the chart without a cluster. tests/installed/ runs it on one."""

import json
import re
import shutil
import subprocess

import pytest
import yaml
from prometheus_client import REGISTRY

from probewatch.alerter.tracker import AlertTracker
from probewatch.alerter.workload_metrics import WorkloadMetrics
from probewatch.runtime import metrics
from probewatch.settings import Settings
from probewatch.settings.names import HELM_VALUES
from tests.servers.images import LAST_RELEASE, release_checkout
from tests.servers.programs import program, run
from tests.support.chart import CHART, render


def test_every_metric_in_the_rules_and_the_dashboard_exists():
    assert metrics.LAG
    families = [*REGISTRY.collect(), *WorkloadMetrics(AlertTracker({}), 1, per_pod=False).collect()]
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


OPERATOR = [f"--api-versions=monitoring.coreos.com/v1/{kind}" for kind in ("ServiceMonitor", "PrometheusRule")]


@pytest.mark.parametrize(
    ("monitoring", "definitions", "kinds"),
    [
        ({}, [], set()),
        ({}, OPERATOR, {"ServiceMonitor", "PrometheusRule"}),
        ({}, OPERATOR[:1], {"ServiceMonitor"}),
        ({"rules": False}, OPERATOR, {"ServiceMonitor"}),
        ({"serviceMonitor": False}, OPERATOR, set()),
        ({"serviceMonitor": False, "rules": True}, [], {"PrometheusRule"}),
    ],
)
def test_monitoring_comes_wherever_its_definitions_exist(outside_programs, monitoring, definitions, kinds):
    rendered = render({"monitoring": monitoring}, *definitions)
    assert {each["kind"] for each in rendered if each["apiVersion"].startswith("monitoring.")} == kinds


def default_rules(values):
    (rules,) = (each["spec"] for each in render(values, *OPERATOR) if each["kind"] == "PrometheusRule")
    return rules


@pytest.mark.parametrize(
    ("values", "left_out"),
    [
        ({"compactor": {"enabled": False}}, {"ProbewatchCompactorIdle"}),
        ({"alerter": {"enabled": False}}, {"ProbewatchAlerterDown"}),
        ({"kafka": {"brokers": ""}}, {"ProbewatchCompactorIdle", "ProbewatchAlerterDown"}),
    ],
)
def test_no_rule_misses_a_service_that_was_not_installed(outside_programs, values, left_out):
    def names(values):
        return {each["alert"] for each in default_rules(values)["groups"][0]["rules"]}

    assert names({}) - names(values) == left_out


def test_a_rule_fires_when_the_alerters_pod_has_gone(outside_programs, tmp_path):
    rules = default_rules({})
    (rule,) = (each for each in rules["groups"][0]["rules"] if each["alert"] == "ProbewatchAlerterDown")
    fired = {"exp_labels": {"severity": "critical"}, "exp_annotations": rule["annotations"]}
    expected = {"7m": [], "10m": [fired]}
    test = {
        "interval": "1m",
        "input_series": [{"series": 'probewatch_alerter_running{cluster="a"}', "values": "1+0x5 stale"}],
        "alert_rule_test": [
            {"eval_time": at, "alertname": rule["alert"], "exp_alerts": alerts} for at, alerts in expected.items()
        ],
    }
    (tmp_path / "rules.yaml").write_text(yaml.safe_dump(rules))
    (tmp_path / "test.yaml").write_text(yaml.safe_dump({"rule_files": ["rules.yaml"], "tests": [test]}))
    assert "SUCCESS" in run(program("promtool"), "test", "rules", tmp_path / "test.yaml")


def test_the_node_needs_no_cni_and_verifies_the_kubelet(outside_programs):
    daemons = [each["spec"]["template"]["spec"] for each in render() if each["kind"] == "DaemonSet"]
    facts = [(pod["hostNetwork"], pod["tolerations"], pod["priorityClassName"]) for pod in daemons]
    assert facts == [(True, [{"operator": "Exists"}], "system-node-critical")] * 2
    assert "INSECURE" not in json.dumps(daemons)
    assert "INSECURE" in json.dumps(render({"agent": {"kubelet": {"insecureSkipVerify": True}}}))


@pytest.mark.parametrize("values_file", [None, *sorted(path.name for path in (CHART / "values").iterdir())])
@pytest.mark.parametrize("is_trial", [False, True])
def test_no_default_sends_an_unverified_kubelet_a_token_that_reads_pods(outside_programs, values_file, is_trial):
    options = [f"--values={CHART}/values/{values_file}"] if values_file else []
    values = {"trial": {"enabled": is_trial}, "serviceAccount": {"annotations": {"role": "reads-kafka"}}}
    objects = {(each["kind"], each["metadata"]["name"]): each for each in render(values, *options)}
    agent = objects["DaemonSet", "probewatch-agent"]["spec"]["template"]["spec"]
    variables = {each["name"]: each.get("value") for each in agent["containers"][0]["env"]}
    is_unverified = values_file in ("talos.yaml", "openshift.yaml") or (
        is_trial and "PROBEWATCH_KUBELET_CA" not in variables
    )
    assert ("PROBEWATCH_KUBELET_INSECURE" in variables) == is_unverified
    assert (("Secret", "probewatch-kubelet-metrics") in objects) == is_unverified
    if is_unverified:
        folder = variables["PROBEWATCH_KUBELET_TOKEN_FILE"].removesuffix("/token")
        (mount,) = (each for each in agent["containers"][0]["volumeMounts"] if each["mountPath"] == folder)
        (secret,) = (each["secret"]["secretName"] for each in agent["volumes"] if each["name"] == mount["name"])
        account = objects["Secret", secret]["metadata"]["annotations"]["kubernetes.io/service-account.name"]
        (rule,) = objects["ClusterRole", f"probewatch:{account}"]["rules"]
        assert (rule["resources"], rule["verbs"]) == (["nodes/metrics"], ["get"])
        assert "annotations" not in objects["ServiceAccount", account]["metadata"]


def test_the_schema_refuses_a_misspelt_value(outside_programs):
    with pytest.raises(AssertionError, match="broker"):
        render({"kafka": {"broker": "kafka:9092"}})


def pods(values):
    return {
        each["metadata"]["name"].removeprefix("probewatch-"): each["spec"]["template"]
        for each in render(values)
        if "template" in each.get("spec", {})
    }


@pytest.mark.parametrize(
    ("brokers", "api_server", "policy"),
    [
        ("kafka:9092", "", "ClusterFirstWithHostNet"),
        ("10.0.0.5:9092", "", "ClusterFirstWithHostNet"),
        ("events.kafka.svc.cluster.local:9092", "https://10.0.0.1:6443", "ClusterFirstWithHostNet"),
        ("broker.corp.example:9092", "https://10.0.0.1:6443", "Default"),
        ("", "", "Default"),
    ],
)
def test_agents_use_the_clusters_dns_unless_it_may_depend_on_them(outside_programs, brokers, api_server, policy):
    rendered = pods({"kafka": {"brokers": brokers}, "agent": {"apiServer": api_server}})
    assert (rendered["agent"]["spec"]["dnsPolicy"], rendered["node-redis"]["spec"]["dnsPolicy"]) == (policy, "Default")


def test_the_usual_values_reach_every_pod_and_a_services_own_add_to_them(outside_programs):
    affinity = {"podAntiAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": []}}
    values = {
        "extraEnv": [{"name": "NO_PROXY", "value": ".svc"}],
        "extraVolumes": [{"name": "roots", "configMap": {"name": "roots"}}],
        "extraVolumeMounts": [{"name": "roots", "mountPath": "/roots"}],
        "podAnnotations": {"team": "sre"},
        "priorityClassName": "monitoring",
        "compactor": {"extraEnv": [{"name": "ONLY", "value": "here"}], "affinity": affinity},
        "podDisruptionBudget": {"minAvailable": "50%"},
        "web": {"enabled": True},
    }
    rendered = pods(values)
    for name in ("agent", "collector", "compactor", "correlator", "alerter", "publisher", "web", "topics"):
        spec = rendered[name]["spec"]
        variables = {each["name"] for each in spec["containers"][0]["env"]}
        assert "NO_PROXY" in variables
        assert ("ONLY" in variables) == (spec.get("affinity") == affinity) == (name == "compactor")
        assert values["extraVolumes"][0] in spec["volumes"]
        assert values["extraVolumeMounts"][0] in spec["containers"][0]["volumeMounts"]
        assert rendered[name]["metadata"]["annotations"]["team"] == "sre"
    assert rendered["alerter"]["spec"]["priorityClassName"] == "monitoring"
    assert {each["spec"]["minAvailable"] for each in render(values) if each["kind"] == "PodDisruptionBudget"} == {"50%"}


def test_every_value_that_a_remedy_names_exists():
    for setting, path in HELM_VALUES.items():
        assert setting in Settings.model_fields
        value = yaml.safe_load((CHART / "values.yaml").read_text())
        for key in path.split("."):
            value = value[key]


def chart_with_the_defaults_of(version, folder):
    """`helm upgrade --reuse-values` renders the new templates with the old defaults."""
    chart = shutil.copytree(CHART, folder / "chart")
    shutil.copy(release_checkout(version) / "deploy/helm/probewatch/values.yaml", chart)
    return chart


def test_the_last_releases_values_alone_give_the_same_as_todays_defaults(outside_programs, tmp_path):
    chart = chart_with_the_defaults_of(LAST_RELEASE, tmp_path)
    page = {"web": {"enabled": True, "secret": {"name": "login"}}}
    for values in ({}, page, page | {"standalone": {"enabled": True}}):
        assert render(values, chart=chart) == render(values)


def test_values_that_lack_the_charts_defaults_are_refused_with_the_remedy(outside_programs, tmp_path):
    with pytest.raises(AssertionError, match="--reset-then-reuse-values"):
        render(chart=chart_with_the_defaults_of("0.1.0", tmp_path))


@pytest.mark.parametrize("password", ["short", None])
def test_the_nodes_redis_does_not_start_without_a_password(outside_programs, folder, password):
    if password:
        (folder / "redis-password").write_text(password)
    else:
        (folder / "redis-password").mkdir()  # Even root cannot read this.
    script = re.sub("/var/lib/probewatch|/run/probewatch", str(folder), (CHART / "files/node-redis.sh").read_text())
    done = subprocess.run(["sh", "-ec", script], capture_output=True, text=True, timeout=30)
    assert done.returncode == 1
    assert "redis-password" in done.stderr
    assert not list(folder.glob("*.sock"))
