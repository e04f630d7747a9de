"""Each distribution's values file on a real API server, which also has GKE's rule for critical pods."""

import json
import subprocess

import pytest

from tests.servers.control_plane import ADDRESS, ControlPlane
from tests.servers.namespaces import Namespaces
from tests.support.chart import CHART, NAMESPACE, render
from tests.support.commands import ROOT, probewatch
from tests.support.waiting import until

DISTRIBUTIONS = ("kubeadm", "kind", "k3s", "rke2", "microk8s", "talos", "eks", "gke", "aks", "openshift")
CRITICAL = {"scopeName": "PriorityClass", "operator": "In", "values": ["system-node-critical"]}
GKE_ADMISSION = {
    "apiVersion": "apiserver.config.k8s.io/v1",
    "kind": "AdmissionConfiguration",
    "plugins": [
        {
            "name": "ResourceQuota",
            "configuration": {
                "apiVersion": "apiserver.config.k8s.io/v1",
                "kind": "ResourceQuotaConfiguration",
                "limitedResources": [{"resource": "pods", "matchScopes": [CRITICAL]}],
            },
        }
    ],
}
# OpenShift's own admission is not here, so this accepts any content.
SCC_DEFINITION = {
    "apiVersion": "apiextensions.k8s.io/v1",
    "kind": "CustomResourceDefinition",
    "metadata": {"name": "securitycontextconstraints.security.openshift.io"},
    "spec": {
        "group": "security.openshift.io",
        "scope": "Cluster",
        "names": {"plural": "securitycontextconstraints", "kind": "SecurityContextConstraints"},
        "versions": [
            {
                "name": "v1",
                "served": True,
                "storage": True,
                "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}},
            }
        ],
    },
}


@pytest.fixture(scope="module")
def control_plane():
    with Namespaces(ADDRESS) as host, host.network():
        (host.folder / "admission.json").write_text(json.dumps(GKE_ADMISSION))
        started = ControlPlane()
        started.start_control_plane(host, f"--admission-control-config-file={host.folder}/admission.json")
        started.start_controllers("resourcequota,serviceaccount")
        started.apply(SCC_DEFINITION)
        started.until_works("get", "securitycontextconstraints", "--output=json")
        yield started


def install(control_plane, namespace, distribution, values=None):
    """No controller makes pods here, so this returns those that one would ask for."""
    objects = render(values, f"--values={CHART}/values/{distribution}.yaml", f"--namespace={namespace}")
    control_plane.kubectl("create", "namespace", namespace)
    control_plane.until_works("get", "serviceaccount/default", f"--namespace={namespace}")
    listed = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
    control_plane.kubectl("create", "--validate=strict", "-f-", input=listed)
    return {
        each["metadata"]["name"].removeprefix("probewatch-"): {
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": each["metadata"],
            "spec": each["spec"]["template"]["spec"],
        }
        for each in objects
        if each["kind"] in ("DaemonSet", "Deployment", "Job")
    }


def refusal(control_plane, *pods):
    command = control_plane.kubectl_command("create", "--dry-run=server", "-f-")
    listed = json.dumps({"apiVersion": "v1", "kind": "List", "items": pods})
    done = subprocess.run(command, input=listed, capture_output=True, text=True)
    return done.stderr if done.returncode else ""


def test_there_is_a_file_and_a_row_for_each():
    assert {path.stem for path in (CHART / "values").iterdir()} == set(DISTRIBUTIONS)
    table = (ROOT / "docs/distributions.md").read_text()
    assert [name for name in DISTRIBUTIONS if f"values/{name}.yaml" not in table] == []


@pytest.mark.parametrize("distribution", DISTRIBUTIONS)
def test_the_api_server_accepts_every_object_and_pod(control_plane, distribution):
    # The other distributions do not have GKE's rule, so they are given the quota here.
    pods = install(control_plane, distribution, distribution, {"agent": {"resourceQuota": True}})
    assert {"agent", "node-redis", "compactor", "topics"} <= pods.keys()
    until(lambda: "quota" not in refusal(control_plane, pods["agent"]), "the quota to be counted", every=0.5)
    assert refusal(control_plane, *pods.values()) == ""


def test_gke_admits_the_agent_only_with_its_values_or_the_trials(control_plane):
    assert "insufficient quota" in refusal(control_plane, install(control_plane, "plain", "kubeadm")["agent"])
    for pods in (
        install(control_plane, "on-gke", "gke"),
        install(control_plane, "trial", "kubeadm", {"trial": {"enabled": True}}),
    ):
        until(lambda pods=pods: not refusal(control_plane, *pods.values()), "the pods to be admitted", every=0.5)


def test_the_standalone_page_with_an_ingress_fits_the_restricted_pod_security_level(control_plane):
    ingress = {"enabled": True, "host": "ops.example", "tlsSecret": "ops-tls", "className": "nginx"}
    pods = install(control_plane, "alone", "kubeadm", {"standalone": {"enabled": True}, "web": {"ingress": ingress}})
    control_plane.kubectl("label", "namespace", "alone", "pod-security.kubernetes.io/enforce=restricted")
    assert refusal(control_plane, pods["web"]) == ""


def test_helm_test_fails_if_none_of_the_releases_pods_was_created(control_plane):
    install(control_plane, "empty", "kubeadm", {"standalone": {"enabled": True}})
    account = control_plane.account("probewatch-doctor", "empty")
    in_pod = {"PROBEWATCH_HELM_RELEASE": "probewatch", "PROBEWATCH_SERVICE_ACCOUNT_DIR": account}
    done = probewatch("doctor", env=in_pod, api_server="https://127.0.0.1:6443")
    assert done.returncode == 1
    assert "No pod of the release was found" in done.stdout


def test_on_openshift_only_the_nodes_pods_need_the_scc(control_plane):
    pods = install(control_plane, NAMESPACE, "openshift", {"trial": {"enabled": True}})
    control_plane.kubectl("label", "namespace", NAMESPACE, "pod-security.kubernetes.io/enforce=restricted")
    constraints = control_plane.get("securitycontextconstraints", f"{NAMESPACE}-probewatch")
    for name, pod in pods.items():
        account = f"--as=system:serviceaccount:{NAMESPACE}:{pod['spec']['serviceAccountName']}"
        resource = f"securitycontextconstraints.security.openshift.io/{NAMESPACE}-probewatch"
        asked = control_plane.kubectl_command("auth", "can-i", "use", resource, account, f"--namespace={NAMESPACE}")
        may_use_scc = subprocess.run(asked, capture_output=True).returncode == 0
        assert may_use_scc == (name in ("agent", "node-redis"))
        if may_use_scc:
            assert {kind for volume in pod["spec"]["volumes"] for kind in volume} - {"name"} <= {
                *constraints["volumes"]
            }
        else:
            assert "runAsUser" not in json.dumps(pod)
            assert refusal(control_plane, pod) == ""
