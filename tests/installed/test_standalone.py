"""The page alone, on its service account and a claim, with no Kafka and no agent."""

import json
import urllib.error
import urllib.request

import pytest

from tests.installed.page import forwarded_page, token_in
from tests.servers.chat import ChatServer
from tests.servers.control_plane import ADDRESS
from tests.support.chart import NAMESPACE
from tests.support.release import NAME
from tests.support.waiting import until

VALUES = {
    "standalone": {"enabled": True},
    "web": {"pathPrefix": "/probes", "pageUrl": "https://ops.example/probes"},
    "alerter": {"secret": {"name": "receivers", "notify": "chat"}},
    "config": {"rules": {"PodUnready": {"for": "1s", "namespaces": ["default"]}}},
}


class ChatForPods(ChatServer):
    def server_bind(self):
        self.server_address = (ADDRESS, 0)
        super().server_bind()


@pytest.fixture
def default_storage(cluster):
    """Its one volume is root's, as a new disk is."""
    disk = cluster.folder / "disk"
    disk.mkdir(mode=0o755)
    is_default = {"storageclass.kubernetes.io/is-default-class": "true"}
    storage_class = {"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass"}
    storage_class |= {"metadata": {"name": "disk", "annotations": is_default}}
    on_first = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": ["node-a"]}]}
    volume = {"storageClassName": "disk", "capacity": {"storage": "10Gi"}, "accessModes": ["ReadWriteOnce"]}
    volume |= {"local": {"path": str(disk)}, "nodeAffinity": {"required": {"nodeSelectorTerms": [on_first]}}}
    cluster.apply(
        storage_class | {"provisioner": "kubernetes.io/no-provisioner"},
        {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "disk"}, "spec": volume},
    )
    yield disk
    cluster.kubectl("delete", "storageclasses,persistentvolumeclaims,persistentvolumes", "--all", "-n", NAMESPACE)


@pytest.fixture
def chat(cluster):
    with ChatForPods() as server:
        secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "receivers", "namespace": NAMESPACE}}
        cluster.apply(
            {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAMESPACE}},
            secret | {"stringData": {"chat": f"json://{ADDRESS}:{server.server_port}"}},
        )
        yield server


def test_it_shows_and_tells_of_a_broken_probe_and_keeps_the_history(
    cluster, default_storage, chat, release, workloads, folder
):
    cluster.apply(workloads.pod("shop", node="node-b", readiness={}))
    notes = release.install(VALUES)
    assert [pod["metadata"]["labels"]["app.kubernetes.io/component"] for pod in release.pods()] == ["web"]
    assert list(default_storage.glob("history-*.sqlite"))
    with forwarded_page(notes, cluster, folder) as page:
        with pytest.raises(urllib.error.HTTPError, match="401"):
            urllib.request.urlopen(f"{page.url}api/v1/changes")
        cluster.wait_ready("shop")
        until(lambda: json.loads(page.get("api/v1/problems?namespace=default"))["basis"]["pods"], "the pod's listing")
        workloads.fail("shop")
        (unready,) = until(lambda: page.changes("pod_unready", "shop"), "the change", every=0.5)
        until(lambda: "shop" in page.get(), "the problem on the page", every=0.5)
        assert page.get("static/page.css")

    # A chat message waits 20 s, so the next steps run meanwhile.
    until(lambda: "firing" in release.kubectl("logs", f"deployment/{NAME}-web"), "the alert", every=0.5)
    assert "Every pod is ready: web" in release.helm("test", NAME, "--logs")
    release.upgrade()
    assert token_in(notes, cluster) == page.token

    # Without the pod and its Events, a new server can know of the change only from its history.
    cluster.kubectl("delete", "pod/shop")
    cluster.kubectl("delete", "events", "--all")
    release.kubectl("delete", "pods", "--selector=app.kubernetes.io/component=web")
    release.wait_for_rollout()
    with forwarded_page(notes, cluster, folder) as page:
        assert page.changes("pod_unready", "shop") == [unready]
    assert not release.restarted_pods()

    release.helm("uninstall", NAME, "--wait")
    until(lambda: not release.pods("web"), "the pod to end", every=0.5)
    with forwarded_page(release.install(VALUES), cluster, folder) as page:
        assert page.changes("pod_unready", "shop") == [unready]
    told = until(lambda: [each for each in chat.bodies if "shop" in each["title"]], "the chat message")
    assert VALUES["web"]["pageUrl"] in told[0]["message"]
