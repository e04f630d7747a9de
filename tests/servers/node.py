"""A real one-node Kubernetes cluster with no scheduler, whose kubelet logs to a file or the journal."""

from contextlib import ExitStack

from tests.servers import journald
from tests.servers.control_plane import ADDRESS, ControlPlane
from tests.servers.kubelet import start_containerd, start_kubelet
from tests.servers.namespaces import Namespaces

NAME = "test-node"


class Node(ControlPlane):
    """While it is open, this thread and all that it starts are in the cluster's network."""

    def __init__(self, verbosity=2, log_format="text", event_ttl="1h", *, journal=False):
        self.journal = journal
        self.verbosity = verbosity
        self.log_format = log_format
        self.event_ttl = event_ttl

    def __enter__(self):
        with ExitStack() as stack:
            self.host = stack.enter_context(Namespaces(ADDRESS))
            stack.enter_context(self.host.network())
            self._boot()
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._cleanup.close()

    def stop_sandbox(self, pod):
        wanted = f'labels."io.kubernetes.pod.name"=={pod},labels."io.cri-containerd.kind"==sandbox'
        sandbox = self.host.run("ctr", "--namespace=k8s.io", "containers", "list", "--quiet", wanted).split()[0]
        self.host.run("ctr", "--namespace=k8s.io", "tasks", "kill", "--signal=SIGKILL", sandbox)

    def _boot(self):
        plugins = "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition"
        self.start_control_plane(self.host, f"--event-ttl={self.event_ttl}", plugins)
        self.kubelet_log = self.folder / "kubelet.log"
        self.controls = self.folder / "controls"
        self.static_pods = self.folder / "static"
        self.controls.mkdir()
        self.static_pods.mkdir()
        self.log_folder = self.folder / "journal" if self.journal else self.folder
        if self.journal:
            self.log_folder.mkdir()
            self.host.run("mount", "--mkdir", "--bind", self.log_folder, "/var/log/journal")
            journald.start(self.host)
        start_containerd(self.host)
        certificate, key = self.authority.issue("serving", f"/CN={NAME}", f"DNS:{NAME},IP:127.0.0.1,IP:{ADDRESS}")
        config = {
            "tlsCertFile": str(certificate),
            "tlsPrivateKeyFile": str(key),
            "logging": {"format": self.log_format},
            "staticPodPath": str(self.static_pods),
        }
        through = journald.as_kubelet(self.host) if self.journal else ()
        self.kubelet = start_kubelet(self.host, self, NAME, config, f"--v={self.verbosity}", through=through)
