"""Pages and Events from real pods, and the chart on a real API server."""

import json
import re
import urllib.request

from tests.servers.alerts import Alertmanager, Receiver
from tests.servers.kubelet import OTHER_IMAGE
from tests.servers.node import NAME
from tests.support.chart import CHART, NAMESPACE, render
from tests.support.commands import assert_one_line_error, probewatch
from tests.support.waiting import until

NODE = {"event_ttl": "20s"}


def test_a_broken_pod_pages_once_and_a_rollout_pages_nobody(install, kafka, node, workloads, folder):
    with Receiver() as receiver, Alertmanager(folder, f"{receiver.url}/paged") as alertmanager:
        # No waiting at all, so that nothing but the rules' reading keeps a rollout quiet.
        config = {"labels": ["team"], "rules": {"PodUnready": {"for": "0s"}}, "webhooks": [f"{receiver.url}/plain"]}
        site = install(kafka, alerter={"alertmanagers": [alertmanager.url]}, config=config)
        site.start("compactor")
        site.start_agent()
        alerter = site.start("alerter")
        controllers = node.start_controllers()
        node.apply(workloads.deployment("shop", 2, readiness={}))
        node.kubectl("rollout", "status", "deployment/shop")
        node.kubectl("set", "image", "deployment/shop", f"app={OTHER_IMAGE}")
        node.kubectl("rollout", "status", "deployment/shop")
        node.kubectl("scale", "deployment/shop", "--replicas=1")
        site.topics.wait_for("gone", count=3)

        workloads.fail("shop")
        until(lambda: receiver.bodies("/paged") and receiver.bodies("/plain"), "a page")
        exported = urllib.request.urlopen(f"{site.metrics_url('alerter')}/metrics").read().decode()
        assert (
            'probewatch_open_problems{condition="unready",namespace="default",workload="Deployment/shop"} 1' in exported
        )
        assert alerter.terminate() == 0
        site.start("alerter")
        until(lambda: "firing 1" in _metrics(site.metrics_url("alerter")), "the new alerter")
        workloads.mend("shop")
        until(lambda: len(receiver.bodies("/paged")) > 1 and len(receiver.bodies("/plain")) > 1, "the all-clear")
        node.kubectl("delete", "deployment/shop")
        controllers.kill()

    began, ended = receiver.bodies("/plain")
    assert (began["alert_id"] == ended["alert_id"], began["id"] == ended["id"]) == (True, False)
    paged = [alert for notification in receiver.bodies("/paged") for alert in notification["alerts"]]
    for alerts in (paged, receiver.bodies("/plain")):
        assert [alert["status"] for alert in alerts] == ["firing", "resolved"]
        assert {"alertname": "PodUnready", "workload": "Deployment/shop", "team": "shop"}.items() <= alerts[0][
            "labels"
        ].items()
        assert "503" in alerts[0]["annotations"]["message"]
        assert alerts[0]["annotations"]["failures"] == "at least 3"  # The probe has gone on failing.


def _metrics(url):
    try:
        return urllib.request.urlopen(f"{url}/metrics").read().decode()
    except OSError:
        return ""


def test_describe_shows_what_the_kubelet_had_no_events_left_for(install, kafka, node, workloads):
    site = install(kafka, config={"reminder_interval": 12})
    for name in ("compactor", "collector", "publisher"):
        site.start(name)
    site.start_agent()
    workloads.fail("slow", 30, probe="startup")
    workloads.start(workloads.pod("slow", startup={"failureThreshold": 60}, readiness={}, liveness={}))
    workloads.fail("slow", 5)
    site.topics.wait_for("passed", pod="slow", probe="readiness", failures=5)
    workloads.fail("slow", 3, probe="liveness")

    def described():
        return node.kubectl("describe", "pod/slow")

    def events(action):
        ours = node.get("events", "--field-selector=reportingComponent=probewatch,reason=ContainerRestarted")["items"]
        return [event for event in ours if event["action"] == action]

    until(lambda: "killed by its liveness probe" in described(), "the restart's cause")
    assert re.search(r"ProbeThresholdReached .* readiness failed .*3 failures", described())
    assert re.search(r"ProbePassed .* readiness passed .*after 5 failures", described())
    assert "Readiness probe failed" not in described()  # the kubelet's own
    until(lambda: events("Remind") and not events("Report"), "the reminder to outlive the original", 120, every=1)
    assert len(site.topics.changes("failed", pod="slow")) == 2


def test_the_api_server_accepts_the_chart_and_each_role_is_the_least(install, kafka, node):
    site = install(kafka)
    secret = {"name": "credentials", "password": "password", "ca": "ca.crt"}
    everything = {"kafka": {"sasl": "PLAIN", "user": "sre", "secret": secret}, "monitoring": {"dashboard": True}}
    everything |= {"view": {"enabled": True, "redis": {"url": "rediss://redis:6379", "secret": secret}}}
    everything |= {"agent": {"kubelet": {"caFile": "/pki/kubelet.crt", "podsApiDir": "/var/lib/kubelet/pods-api"}}}
    everything |= {"alerter": {"secret": {"name": "hooks", "webhooks": "urls", "token": "token"}}}
    for values in ({}, everything):
        listed = json.dumps({"apiVersion": "v1", "kind": "List", "items": render(values)})
        assert "daemonset.apps/probewatch-agent" in node.kubectl(
            "apply", "--dry-run=server", "--validate=strict", "-f-", input=listed
        )
    assert "nodes/proxy" not in "".join(path.read_text() for path in (CHART / "templates").iterdir())

    outsider = node.account("probewatch-alerter", NAMESPACE)
    as_outsider = {"service_account_dir": outsider, "api_server": "https://127.0.0.1:6443"}
    assert_one_line_error(
        probewatch("collector", **as_outsider, **site.topics.options), "denied permission", "cannot list"
    )
    (outsider / "token").write_text("wrong")
    assert_one_line_error(probewatch("collector", **as_outsider, **site.topics.options), "refused the login")
    findings = probewatch(
        "doctor", node=NAME, kubeconfig=node.kubeconfig, kubelet_log="/no/such/log", **site.topics.options
    )
    assert findings.returncode == 1
    for fault in ("Cannot read the kubelet's log", "have no worker", f"No agent reports from {NAME}"):
        assert fault in findings.stdout
