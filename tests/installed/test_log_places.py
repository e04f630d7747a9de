"""The places where other distributions keep the kubelet's log, made here on kubeadm's nodes."""

import yaml

from tests.support.chart import CHART
from tests.support.release import AGENTS_ONLY, NAME
from tests.support.waiting import until


def values_of(distribution):
    return yaml.safe_load((CHART / f"values/{distribution}.yaml").read_text())


def assert_the_log_is_read(cluster, release, workloads, values):
    cluster.set_verbosity("node-b", 2)
    release.install(AGENTS_ONLY, values, {"agent": {"nodeSelector": {"kubernetes.io/hostname": "node-b"}}})
    workloads.start(workloads.pod("web", node="node-b", readiness={}))
    workloads.fail("web")
    release.wait_for_state("node-b", "web", "not ready")
    until(lambda: release.client("node-b").pod("default", "web").source == "log", "the log to vouch for the pod")
    assert "node-b: It shows probes and containers" in release.helm("test", NAME, "--logs")


def test_a_file_outside_var_log_that_only_root_may_read(cluster, release, workloads):
    values = values_of("rke2")
    machine = cluster.machines["node-b"]
    log = values["agent"]["kubelet"]["log"]
    machine.run("install", "-D", "--mode=600", "/dev/null", log)
    copy = f"exec journalctl --unit=kubelet.service --follow --lines=0 --output=cat >>{log}"
    with machine.component("sh", "-c", copy):
        assert_the_log_is_read(cluster, release, workloads, values)


def test_a_journal_unit_given_as_a_pattern(cluster, release, workloads):
    values = values_of("k3s")
    values["agent"]["journalUnit"] = values["agent"]["journalUnit"].replace("k3s", "kube")
    assert_the_log_is_read(cluster, release, workloads, values)
