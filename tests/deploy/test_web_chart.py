"""What the chart makes of the page's values. tests/installed/ runs the page on a cluster."""

import os
import shutil
import subprocess

import pytest

from probewatch.cli.commands.serving import serve
from tests.support.chart import render

pytestmark = pytest.mark.usefixtures("outside_programs")
STANDALONE = {"standalone": {"enabled": True}}
SECRET = {"name": "receivers", "token": "bearer", "ca": "ca.crt", "webhooks": "hooks", "notify": "chat"}
SECRET |= {"heartbeatUrl": "switch"}
RECEIVERS = {"alerter": {"user": "sre", "secret": SECRET}}


def objects(values, **options):
    """The keys are such as `Deployment/web`."""
    return {
        f"{each['kind']}/{each['metadata']['name'].rpartition('probewatch-')[2]}": each
        for each in render(values, **options)
    }


def with_page(**web):
    return {"web": {"enabled": True} | web}


def pod(rendered, name="web"):
    return rendered[f"Deployment/{name}"]["spec"]["template"]["spec"]


def flags(rendered, name="web"):
    return dict(word.partition("=")[::2] for word in pod(rendered, name)["containers"][0]["args"][1:])


def volume(rendered, name):
    return next(each for each in pod(rendered)["volumes"] if each["name"] == name)


def secret_variables(rendered, name):
    sources = {each["name"]: each.get("valueFrom", {}) for each in pod(rendered, name)["containers"][0]["env"]}
    return {variable: source["secretKeyRef"] for variable, source in sources.items() if "secretKeyRef" in source}


@pytest.mark.parametrize(
    ("values", "is_installed"),
    [
        ({}, False),
        ({"trial": {"enabled": True}}, True),
        ({"trial": {"enabled": True}} | with_page(enabled=False), False),
    ],
)
def test_the_page_comes_with_a_trial_and_not_by_default(values, is_installed):
    assert ("Deployment/web" in objects(values)) == is_installed


@pytest.mark.parametrize(("values", "role"), [({}, "ClusterRole/alerter"), (STANDALONE, "ClusterRole/web")])
def test_logs_may_be_read_only_if_alerts_are_to_have_them(values, role):
    assert "pods/log" not in str(objects(values))
    rules = objects(values | {"config": {"alert_logs": True}})[role]["rules"]
    assert rules[-1] == {"apiGroups": [""], "resources": ["pods", "pods/log"], "verbs": ["get"]}


def test_standalone_is_the_page_and_its_test_and_nothing_else():
    monitoring = {"monitoring": {"serviceMonitor": True, "rules": True}}
    rendered = objects(STANDALONE | monitoring | {"openshift": {"enabled": True}, "agent": {"resourceQuota": True}})
    assert {key.partition("/")[2] for key in rendered} == {"web", "web-metrics", "doctor", "config", "probewatch"}
    assert "kafka:" not in rendered["ConfigMap/config"]["data"]["config.yaml"]
    assert [(rule["apiGroups"], rule["resources"], rule["verbs"]) for rule in rendered["ClusterRole/web"]["rules"]] == [
        ([""], ["events", "namespaces", "nodes", "pods"], ["list", "watch"]),
        (
            ["apps"],
            ["controllerrevisions", "daemonsets", "deployments", "replicasets", "statefulsets"],
            ["list", "watch"],
        ),
        (["batch"], ["cronjobs", "jobs"], ["list", "watch"]),
    ]
    scraped = [each["port"] for each in rendered["ServiceMonitor/probewatch"]["spec"]["endpoints"]]
    assert rendered["Service/web-metrics"]["spec"]["ports"][0]["name"] in scraped

    def alerts(rendered):
        return {each["alert"] for each in rendered["PrometheusRule/probewatch"]["spec"]["groups"][0]["rules"]}

    assert alerts(objects(monitoring)) - alerts(rendered) == {"ProbewatchCompactorIdle"}


def test_standalone_has_the_alerters_receivers_and_with_kafka_the_page_has_none_and_no_role():
    alone = objects(STANDALONE | RECEIVERS)
    with_kafka = objects(with_page() | RECEIVERS)
    expected = {"--alert-user": "sre", "--alert-token-file": "/secrets/own/bearer", "--alert-ca": "/secrets/own/ca.crt"}
    for rendered, name in ((alone, "web"), (with_kafka, "alerter")):
        assert expected.items() <= flags(rendered, name).items()
        assert secret_variables(rendered, name) == {
            "PROBEWATCH_WEBHOOKS": {"name": "receivers", "key": "hooks"},
            "PROBEWATCH_NOTIFY": {"name": "receivers", "key": "chat"},
            "PROBEWATCH_HEARTBEAT_URL": {"name": "receivers", "key": "switch"},
        }
    assert volume(alone, "own")["secret"] == {"secretName": "receivers"}
    assert "receivers" not in str(pod(with_kafka))
    assert "ClusterRole/web" not in with_kafka
    assert not with_kafka["ServiceAccount/web"]["automountServiceAccountToken"]


def test_the_pages_values_become_flags_that_serve_has_and_stay_out_of_the_shared_configuration():
    ingress = {"enabled": True, "host": "ops.example", "tlsSecret": "ops-tls", "className": "nginx"}
    history = {"days": 0.5, "size": "4Gi"}
    rendered = objects(with_page(ingress=ingress, pathPrefix="/probes/", clusters=["a", "b"], history=history))
    given = flags(rendered)
    assert given.keys() <= {name for option in serve.params for name in option.opts}
    assert given["--page-url"] == flags(rendered, "alerter")["--page-url"] == "https://ops.example/probes"
    assert (given["--path-prefix"], given["--clusters"], given["--history-days"]) == ("/probes", "a,b", "0.5")
    assert int(given["--history-bytes"]) == 3 * 1024**3
    assert rendered["PersistentVolumeClaim/web"]["spec"]["resources"]["requests"]["storage"] == "4Gi"
    assert rendered["Ingress/web"]["spec"]["rules"][0]["http"]["paths"][0]["path"] == "/probes"
    assert rendered["ConfigMap/config"] == objects({})["ConfigMap/config"]


def test_the_alerter_links_to_a_page_of_another_release():
    assert flags(objects({"web": {"pageUrl": "https://ops.example"}}), "alerter")["--page-url"] == "https://ops.example"


def test_a_token_is_generated_unless_a_secret_or_a_proxy_is_given():
    assert objects(with_page())["Secret/web"]["data"] != objects(with_page())["Secret/web"]["data"]
    own = objects(with_page(secret={"name": "login", "token": "page"}))
    assert volume(own, "token")["secret"] == {"secretName": "login", "items": [{"key": "page", "path": "token"}]}
    by_proxy = objects(with_page(loginByProxy=True))
    assert flags(by_proxy).keys() & {"--login-by-proxy", "--web-token-file"} == {"--login-by-proxy"}
    assert "Secret/web" not in own | by_proxy


def scrapes(rendered):
    """For each component, the login that Prometheus sends it."""
    endpoints = {each["port"]: each for each in rendered["ServiceMonitor/probewatch"]["spec"]["endpoints"]}
    services = [each["spec"] for each in rendered.values() if each["kind"] == "Service"]
    return {
        service["selector"]["app.kubernetes.io/component"]: endpoints[port["name"]].get("authorization")
        for service in services
        for port in service["ports"]
        if port["name"] in endpoints
    }


def test_prometheus_sends_the_token_to_just_those_that_ask_for_it():
    monitoring = {"monitoring": {"serviceMonitor": True}}
    rendered = objects(with_page(secret={"name": "login", "token": "page"}) | monitoring)
    login = {"credentials": {"name": "login", "key": "page"}}
    others = dict.fromkeys(("agent", "collector", "compactor", "correlator", "publisher"))
    assert scrapes(rendered) == others | {"alerter": login, "web": login}
    assert flags(rendered, "alerter")["--web-token-file"] == flags(rendered)["--web-token-file"]
    assert volume(rendered, "token") in pod(rendered, "alerter")["volumes"]
    for values in ({}, with_page(loginByProxy=True), {"web": {"secret": {"name": "of-another-release"}}}):
        rendered = objects(values | monitoring)
        assert set(scrapes(rendered).values()) == {None}
        assert "--web-token-file" not in flags(rendered, "alerter")


def test_the_ingress_reaches_neither_the_metrics_nor_the_port_of_the_liveness_probe():
    rendered = objects(STANDALONE | {"web": {"ingress": {"enabled": True, "host": "ops.example"}}})
    (path,) = rendered["Ingress/web"]["spec"]["rules"][0]["http"]["paths"]
    (forwarded,) = rendered["Service/web"]["spec"]["ports"]
    assert path["backend"]["service"] == {"name": "probewatch-web", "port": {"name": forwarded["name"]}}
    (container,) = pod(rendered)["containers"]
    ports = {each["name"]: each["containerPort"] for each in container["ports"]}
    monitoring_port = int(flags(rendered)["--monitoring-listen"].rpartition(":")[2])
    assert ports[container["livenessProbe"]["httpGet"]["port"]] == monitoring_port != ports[forwarded["targetPort"]]


def test_a_trials_claim_is_not_kept_and_an_existing_claim_is_not_made():
    assert "annotations" not in objects({"trial": {"enabled": True}})["PersistentVolumeClaim/web"]["metadata"]
    rendered = objects(with_page(history={"existingClaim": "mine"}))
    assert volume(rendered, "history")["persistentVolumeClaim"] == {"claimName": "mine"}
    assert "PersistentVolumeClaim/web" not in rendered


def test_each_input_has_its_own_history_file():
    def file(values):
        return flags(objects(values))["--history-file"]

    others = [STANDALONE, STANDALONE | {"cluster": "b"}, with_page(), with_page() | {"config": {"topic_prefix": "b."}}]
    of_two_clusters = file(with_page(clusters=["a", "b"]))
    assert len({of_two_clusters, *map(file, others)}) == 5
    assert file(with_page(clusters=["b", "a"]) | {"kafka": {"brokers": "moved:9092"}}) == of_two_clusters


def test_it_listens_on_every_address_of_the_pods_family(tmp_path):
    (tmp_path / "probewatch").symlink_to(shutil.which("echo"))
    command = [*pod(objects(STANDALONE))["containers"][0]["command"], "serve"]
    for address, listen in (("10.0.0.7", "0.0.0.0:9480"), ("fd00::7", "[::]:9480")):
        variables = {"POD_IP": address, "PATH": f"{tmp_path}:{os.defpath}"}
        assert subprocess.check_output(command, env=variables, text=True) == f"serve --listen={listen}\n"


@pytest.mark.parametrize(
    ("values", "phrase"),
    [
        (STANDALONE | {"trial": {"enabled": True}}, "uses no Kafka"),
        (STANDALONE | {"kafka": {"brokers": "events:9092"}}, "uses no Kafka"),
        (STANDALONE | with_page(enabled=False), "installs only the page"),
        (with_page() | {"kafka": {"brokers": ""}}, "set standalone.enabled"),
        (with_page(ingress={"enabled": True}), "web.ingress.host is needed"),
        (with_page(history={"size": "500Mi"}), "history.size"),
        ({"alerter": {"secret": {"notify": "chat"}}}, "alerter.secret.name is needed"),
    ],
)
def test_values_that_cannot_work_are_refused_by_name(values, phrase):
    with pytest.raises(AssertionError, match=phrase):
        render(values)
