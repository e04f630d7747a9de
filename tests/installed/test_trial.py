"""The README's trial, typed as it stands there, with no server but the cluster."""

import json
import re

from tests.installed.page import forwarded_page
from tests.servers.cluster import NODES
from tests.servers.programs import Process, run
from tests.support.commands import ROOT
from tests.support.waiting import until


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

    # The cluster has no StorageClass.
    assert "the history is in /var/lib/probewatch-probewatch-web on node-a" in printed
    with forwarded_page(printed, cluster, folder) as page:
        until(lambda: page.changes("failed", "failing-probe"), "the page to have the failure", every=0.5)
        assert "failing-probe" in page.get("search?q=failing-pr")


def _words(line):
    return " ".join(re.sub(r"\d+", "0", line).split())
