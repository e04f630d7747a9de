"""The README's trial, typed as it stands there, with no server but the cluster."""

import json
import re
from base64 import b64decode

from tests.installed.page import forwarded_page
from tests.servers.cluster import NODES
from tests.servers.control_plane import ADDRESS
from tests.servers.programs import Process, program, run
from tests.support.commands import ROOT
from tests.support.waiting import until

DOCTOR = ("probewatch", "doctor", "--wait=30", "--output=json")


def test_the_readmes_trial_shows_a_failing_probe(cluster, release, workloads, folder):
    section = (ROOT / "README.md").read_text().partition("## Try it on a cluster")[2]
    block, shown = re.findall(r"```(?:sh|text)\n(.*?)```", section, re.DOTALL)[:2]
    commands = block.replace("\\\n", "").splitlines()
    # There is no Docker engine or registry here. The nodes have the same image, built by buildah.
    *steps, follow = (command for command in commands if not command.startswith("docker "))
    shell = cluster.environment() | {"REGISTRY": "docker.io/library"}

    printed = "".join(run("sh", "-c", step, cwd=ROOT, env=shell) for step in steps)
    print(printed)
    assert "NOT FOR PRODUCTION" in printed
    with Process(["sh", "-c", f"exec {follow}"], folder / "tail.log", shell) as tail:
        try:
            until(lambda: re.search("(?s)pod_unready .* pod_ready .*\n", tail.output()), "the recovery", 90)
        finally:
            print(tail.output(), cluster.kubectl("describe", "pod/failing-probe"))
    # Times and counts differ from run to run.
    assert {_words(line) for line in shown.splitlines()} <= {_words(line) for line in tail.output().splitlines()}
    assert not release.restarted_pods()

    (suggested,) = (line for line in printed.splitlines() if "probewatch tail" in line)
    changes = run("sh", "-c", f"{suggested} --no-follow --output=json", env=shell).splitlines()
    assert {json.loads(change)["node"] for change in changes} == set(NODES)

    # The kubelets are not verified. The token that they are sent reads their counters, and no pod.
    findings = release.kubectl("exec", "daemonset/probewatch-agent", "-c", "agent", "--", *DOCTOR).splitlines()
    details = {each["check"]: each["detail"] for each in map(json.loads, findings)}
    assert details["probe counters"] == "node-a, node-b: They are read."
    assert "a token for the metrics alone" in details["kubelet certificate"]
    token = b64decode(release.kubectl("get", "secret/probewatch-kubelet-metrics", "--output=jsonpath={.data.token}"))
    login = ("--kubeconfig=/dev/null", f"--server=https://{ADDRESS}:6443", f"--token={token.decode()}")
    login += (f"--certificate-authority={cluster.authority.ca}",)
    rights = run(program("kubectl"), *login, "auth", "can-i", "--list", env=shell)
    assert "nodes/metrics" in rights
    assert "pods" not in rights

    # The cluster has no StorageClass.
    assert "the history is in /var/lib/probewatch-probewatch-web on node-a" in printed
    with forwarded_page(printed, cluster, folder) as page:
        until(lambda: page.changes("failed", "failing-probe"), "the page to have the failure", every=0.5)
        assert "failing-probe" in page.get("search?q=failing-pr")


def _words(line):
    return " ".join(re.sub(r"\d+", "0", line).split())
