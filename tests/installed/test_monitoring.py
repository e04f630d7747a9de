"""What the chart gives a cluster that has the Prometheus operator's definitions. The operator itself is not run."""

from base64 import b64decode

import pytest

from tests.installed.page import forwarded_page
from tests.support.chart import NAMESPACE
from tests.support.connections import idle_connections
from tests.support.release import NAME
from tests.support.serving import get
from tests.support.waiting import until


def definition(kind):
    plural = f"{kind.lower()}s"
    anything = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    spec = {"group": "monitoring.coreos.com", "scope": "Namespaced", "names": {"plural": plural, "kind": kind}}
    spec["versions"] = [{"name": "v1", "served": True, "storage": True, "schema": anything}]
    head = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition"}
    return head | {"metadata": {"name": f"{plural}.monitoring.coreos.com"}, "spec": spec}


@pytest.fixture
def operator_definitions(cluster):
    cluster.apply(definition("ServiceMonitor"), definition("PrometheusRule"))
    cluster.until_works("get", "servicemonitors,prometheusrules", "--output=json")
    yield
    cluster.kubectl("delete", "customresourcedefinitions", "--all")


def targets(cluster):
    """Follows the ServiceMonitor as Prometheus would. Gives each component, its pod's URL and the request's headers."""
    monitor = cluster.get("servicemonitor", NAME, "--namespace", NAMESPACE)["spec"]
    selector = ",".join(f"{label}={value}" for label, value in monitor["selector"]["matchLabels"].items())
    slices = cluster.get("endpointslices", "--namespace", NAMESPACE, "--selector", selector)["items"]
    for scrape in monitor["endpoints"]:
        headers = {}
        if login := scrape.get("authorization", {}).get("credentials"):
            secret = cluster.get("secret", login["name"], "--namespace", NAMESPACE)
            headers["Authorization"] = f"Bearer {b64decode(secret['data'][login['key']]).decode()}"
        for each in slices:
            (port,) = each["ports"]
            for pod in each["endpoints"] if port["name"] == scrape["port"] else ():
                component = pod["targetRef"]["name"].split("-")[1]
                yield component, f"http://{pod['addresses'][0]}:{port['port']}", headers


def test_prometheus_can_scrape_every_pod_and_nobody_else_learns_a_name(
    cluster, operator_definitions, release, topics, workloads, folder
):
    notes = release.install(topics.values, {"web": {"enabled": True}})
    assert "ProbewatchAlerterDown" in release.kubectl("get", "prometheusrules", "--output=json")
    cluster.apply(workloads.deployment("ledger", node="node-b", readiness={}))
    cluster.kubectl("rollout", "status", "deployment/ledger")
    workloads.fail("ledger")

    scraped = list(targets(cluster))
    services = ["agent", "agent", "alerter", "collector", "compactor", "correlator", "publisher", "web"]
    assert sorted(component for component, _, _ in scraped) == services
    by_component = {component: (url, headers) for component, url, headers in scraped}
    alerter, login = by_component["alerter"]
    until(lambda: "ledger" in get(f"{alerter}/metrics", **login)[1], "the workload's series", every=0.5)
    for component, url, headers in scraped:
        status, text, _ = get(f"{url}/metrics", **headers)
        assert status == 200
        assert ("probewatch_alerter_running{" in text) == (component == "alerter")
        assert "ledger" not in get(f"{url}/metrics")[1] + get(f"{url}/status")[1]

    with forwarded_page(notes, cluster, folder) as page:
        for route in ("metrics", "status"):
            assert get(page.url + route)[0] == 401
            assert get(page.url + route, **login)[0] == 404

    (web,) = release.pods("web")
    (container,) = web["spec"]["containers"]
    urls = {each["name"]: f"http://{web['status']['podIP']}:{each['containerPort']}" for each in container["ports"]}
    with idle_connections(urls["http"], 300), idle_connections(urls["metrics"], 300):
        for probe in (container["livenessProbe"]["httpGet"], container["readinessProbe"]["httpGet"]):
            assert get(urls[probe["port"]] + probe["path"])[0] == 200
    assert not release.restarted_pods()
