"""What doctor concludes. tests/installed/ has it on real nodes."""

import ssl
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from probewatch.adapters.kubernetes.credentials import Credentials
from probewatch.adapters.kubernetes.kubelet_certificate import read_certificate
from probewatch.contracts.status import KubeletCertificate, Sources, Status
from probewatch.doctor.installation import Installation, InstalledPod
from probewatch.doctor.nodes import judge_nodes, judge_services
from probewatch.doctor.sources import judge_certificate, judge_log
from tests.servers.certificates import Authority

DAY = 86_400
NOW = 1_800_000_000
WELL = Status(sources=Sources(pod_status="api_server", counters=True, log="containers"))


def pod(node, component="agent", why_not_ready=None, status=WELL):
    return InstalledPod("probewatch", f"{component}-{node}", component, node, "10.0.0.1", "9470", why_not_ready, status)


def faults(findings):
    return [(each.status, each.check, each.nodes) for each in findings if each.status != "ok"]


@pytest.mark.parametrize(
    ("days_left", "self_signed", "status", "phrase"),
    [
        (31, True, "ok", "self-signed"),
        (29, True, "warn", "never renews"),
        (29, False, "warn", "CertificateSigningRequest"),
        (-1, True, "fail", "expired on 2027-01-14"),
    ],
)
def test_a_certificate_is_warned_of_a_month_ahead(days_left, self_signed, status, phrase):
    certificate = KubeletCertificate(expires=NOW + days_left * DAY, self_signed=self_signed, verified=True)
    finding = judge_certificate(certificate, NOW, is_accepted=days_left > 0)
    assert finding.status == status
    assert phrase in f"{finding.detail} {finding.remedy}"


async def test_an_expired_certificate_can_still_be_read(folder, outside_programs):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*Authority(folder).issue_expired("kubelet"))
    with HTTPServer(("127.0.0.1", 0), BaseHTTPRequestHandler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        read = await read_certificate(Credentials(f"https://127.0.0.1:{server.server_port}", None, None, None, str))
        server.shutdown()
    assert read.expires == pytest.approx(time.time() - DAY, abs=60)
    assert not read.self_signed


def test_a_remedy_names_a_helm_value_only_for_the_charts_pods():
    assert "--kubelet-log" in judge_log("off", None).remedy
    assert "the Helm value agent.kubelet.log" in judge_log("off", None, in_chart=True).remedy


def test_dead_silent_and_skipped_nodes_are_told_apart():
    pods = [pod("well"), pod("dead", status=None), pod("silent", why_not_ready="CrashLoopBackOff", status=None)]
    installation = Installation({"well": True, "dead": False, "silent": True, "windows": True}, pods)
    findings = judge_nodes(installation, {"well": WELL}, None, NOW)
    assert faults(findings) == [
        ("fail", "nodes", ("dead",)),
        ("fail", "agents", ("silent",)),
        ("warn", "agents", ("windows",)),
    ]
    assert "CrashLoopBackOff" in findings[1].remedy


def test_thousands_of_nodes_give_a_short_report():
    quiet = Status(sources=Sources(pod_status="api_server", counters=True, log="quiet"))
    heard = {f"node-{number:04}": quiet if number else WELL for number in range(5000)}
    findings = judge_nodes(Installation(dict.fromkeys(heard, True)), heard, None, NOW)
    assert len(findings) == 5
    (warning,) = (finding for finding in findings if finding.status == "warn")
    assert warning.detail.startswith("node-0001, node-0002, node-0003, node-0004, node-0005 and 4994 more: ")


def test_a_services_own_trouble_is_a_fault():
    alerter = pod("a", "alerter", status=Status(troubles={"alertmanager": "cannot reach Alertmanager"}))
    (finding,) = judge_services(Installation(pods=[alerter, pod("a", "compactor")]))
    assert (finding.status, finding.detail) == ("fail", "alerter-a: cannot reach Alertmanager")
