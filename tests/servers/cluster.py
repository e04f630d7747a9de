"""A real two-node cluster, set up as kubeadm would: every controller, journald, and self-signed kubelets at --v=0.

It has no kube-proxy. The API server's Service is one iptables rule, and other Services must be headless.
"""

import os
import subprocess
from contextlib import ExitStack, contextmanager

from tests.servers import cluster_dns, journald
from tests.servers.control_plane import ADDRESS, API_SERVICE_ADDRESS, ControlPlane
from tests.servers.kubelet import import_image, start_containerd, start_kubelet
from tests.servers.namespaces import Namespaces
from tests.servers.programs import program

NODES = {"node-a": ADDRESS, "node-b": "10.77.2.1"}


class Machine(Namespaces):
    """One node. Its kubelet is the unit `kubelet.service` of a real journald."""

    def __init__(self, name, address):
        super().__init__(address)
        self.name = name

    def boot(self, cluster, images):
        self._route_to_api_server()
        journald.start(self)
        start_containerd(self)
        for image in images:
            import_image(self, image)
        config = {"clusterDNS": [cluster_dns.ADDRESS], "clusterDomain": "cluster.local"}
        self.kubelet = start_kubelet(self, cluster, self.name, config, "--v=0", through=journald.as_kubelet(self))

    def logged_failures(self, pod):
        """The kubelet's own lines about that pod's failed probes. It writes them from --v=1 on."""
        lines = self.run("journalctl", "--unit=kubelet.service", "--output=cat").splitlines()
        return [line for line in lines if '"Probe failed"' in line and f'pod="default/{pod}"' in line]

    def _route_to_api_server(self):
        self.run("ip", "route", "add", API_SERVICE_ADDRESS, "dev", "pods")
        self.run("sh", "-c", "echo 1 >/proc/sys/net/ipv4/ip_forward")  # It is these namespaces' own.
        nat = ("iptables", "-t", "nat", "-A")
        to_service = ("-p", "tcp", "-d", API_SERVICE_ADDRESS, "--dport", "443")
        for chain in ("OUTPUT", "PREROUTING"):
            self.run(*nat, chain, *to_service, "-j", "DNAT", "--to", f"{ADDRESS}:6443")
        # A reply must come back through this machine, which undoes the translation.
        self.run(*nat, "POSTROUTING", "-m", "conntrack", "--ctstate", "DNAT", "-j", "MASQUERADE")


class Cluster(ControlPlane):
    """While it is open, this thread and all that it starts are in the first node's network."""

    def __init__(self, images):
        self._images = images
        self.machines = {}
        self._changed_kubelets = set()

    def __enter__(self):
        with ExitStack() as stack:
            self._cleanup = stack
            first = self._power_on("node-a")
            stack.enter_context(first.network())
            self.start_control_plane(first)
            self.controls = self.folder / "controls"
            self.controls.mkdir()
            self.start_controllers("*", "--node-monitor-grace-period=30s")
            self.start_scheduler()
            self.dns = stack.enter_context(cluster_dns.ClusterDns(self, first))
            first.boot(self, self._images)
            second = self._power_on("node-b")
            first.run("ip", "link", "add", "cable", "type", "veth", "peer", "name", "uplink")
            # The second machine is named by its PID as this process sees it, so this runs outside the first's PIDs.
            subprocess.run([program("ip"), "link", "set", "uplink", "netns", str(second.init)], check=True)
            first.run("ip", "link", "set", "cable", "master", "pods", "up")
            second.run("ip", "link", "set", "uplink", "master", "pods", "up")
            second.boot(self, self._images)
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._cleanup.close()

    def _power_on(self, name):
        self.machines[name] = self._cleanup.enter_context(Machine(name, NODES[name]))
        return self.machines[name]

    def set_verbosity(self, node, level):
        """The kubelet goes on running, so nothing tells an agent of it."""
        self.kubectl("replace", "--raw", f"/api/v1/nodes/{node}/proxy/debug/flags/v", "-f-", input=str(level))
        self._changed_kubelets.add(node)

    def reset_verbosity(self):
        """With a restart, so that the next agent does not judge by the lines that are in the journal."""
        while self._changed_kubelets:
            node = self._changed_kubelets.pop()
            self.machines[node].kubelet.kill()
            self.machines[node].kubelet.start()
            self.until_works("get", "--raw", f"/api/v1/nodes/{node}/proxy/healthz")

    @contextmanager
    def second_node_unplugged(self):
        """To the rest of the cluster, it is dead."""
        self.machines["node-a"].run("ip", "link", "set", "cable", "down")
        try:
            yield
        finally:
            self.machines["node-a"].run("ip", "link", "set", "cable", "up")
            self.kubectl("wait", "--for=condition=Ready", "node/node-b", "--timeout=90s")

    def environment(self):
        """What a user's shell would have, for `helm` and `kubectl`."""
        folders = [os.path.dirname(program(name)) for name in ("helm", "kubectl")]  # noqa: PTH120
        variables = {"KUBECONFIG": str(self.kubeconfig), "PATH": os.pathsep.join([*folders, os.environ["PATH"]])}
        return os.environ | variables | {"HOME": str(self.folder)}
