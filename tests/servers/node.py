"""A real one-node Kubernetes cluster, in network, mount and PID namespaces of its own. It has no uplink."""

import ctypes
import hashlib
import io
import json
import os
import platform
import shutil
import signal
import subprocess
import sys
import tarfile
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest

from tests.servers.certificates import Authority
from tests.servers.programs import Process, program, run
from tests.support.waiting import until

NAME, ADDRESS, API = "test-node", "10.77.0.1", "https://127.0.0.1:6443"
IMAGE, OTHER_IMAGE = "test.local/busybox:1", "test.local/busybox:2"
_CLONE_NEWNET = 0x40000000
# The first process of the namespaces. It ends, and all with it, when the test process closes its input.
_INIT = f"""
set -e
mount --make-rshared /
for folder in /run /var/lib /var/log; do mount -t tmpfs none $folder; done
# The kubelet would change these for the whole machine.
for knob in /proc/sys/vm/{{overcommit_memory,panic_on_oom}} /proc/sys/kernel/{{panic,panic_on_oops,keys/root_max*}}; do
  if [ -e $knob ]; then copy=$(mktemp -p /run); cat $knob >$copy; mount --bind $copy $knob; fi
done
ip link set lo up
ip link add pods type bridge && ip address add {ADDRESS}/22 dev pods && ip link set pods up
echo up
cat
"""


def _child_of(pid):
    return int(
        until(lambda: subprocess.run(["pgrep", "-P", str(pid)], capture_output=True).stdout, "a child").split()[0]
    )


class Component(Process):
    """Runs under `nsenter`, which forks, so signals go to its child."""

    @property
    def pid(self):
        return _child_of(self.process.pid)

    def kill(self):
        if self.is_running():
            os.kill(self.pid, signal.SIGKILL)
            self.process.wait()


class Node:
    """While it is open, this thread and all that it starts are in the cluster's network."""

    def __init__(self, verbosity=2, log_format="text", event_ttl="1h"):
        if sys.platform != "linux" or os.geteuid() != 0:
            pytest.skip("a Kubernetes node needs root on Linux")
        for name in ("kubelet", "kube-apiserver", "etcd", "containerd", "runc", "busybox", "ip"):
            program(name)
        self.folder = Path(tempfile.mkdtemp(prefix="pw-node-"))
        self.verbosity, self.log_format, self.event_ttl = verbosity, log_format, event_ttl
        self.kubeconfig, self.kubelet_log = self.folder / "admin.conf", self.folder / "kubelet.log"
        self.controls, self.static_pods = self.folder / "controls", self.folder / "static"
        mounts = (line.split() for line in Path("/proc/mounts").read_text().splitlines())
        self._cgroups = [Path(mount[1], self.folder.name) for mount in mounts if mount[2].startswith("cgroup")]
        self._components, self._init = [], None

    def __enter__(self):
        self._home = os.open("/proc/thread-self/ns/net", os.O_RDONLY)
        namespaces = ["unshare", "--net", "--mount", "--pid", "--kill-child", "--mount-proc"]
        self._unshare = subprocess.Popen(
            [*namespaces, "bash", "-c", _INIT], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        try:
            assert self._unshare.stdout.readline() == b"up\n", "the namespaces could not be made"
            self._init = _child_of(self._unshare.pid)
            with Path(f"/proc/{self._init}/ns/net").open() as network:
                _enter_network(network.fileno())
            self._boot()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        _enter_network(self._home)
        os.close(self._home)
        if self._init:  # a forked process may still hold its input open
            os.kill(self._init, signal.SIGKILL)
        self._unshare.communicate()
        for component in self._components:
            component.process.wait()
        for folder in (path for root in self._cgroups for path, _, _ in os.walk(root, topdown=False)):
            with suppress(OSError):
                Path(folder).rmdir()
        shutil.rmtree(self.folder, ignore_errors=True)

    def kubectl(self, *words, **options):
        return run(
            program("kubectl"), "--kubeconfig", self.kubeconfig, "--cache-dir", self.folder / "cache", *words, **options
        )

    def apply(self, *objects):
        self.kubectl("apply", "-f-", input=json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}))

    def get(self, *words):
        return json.loads(self.kubectl("get", *words, "-o", "json"))

    def wait_ready(self, *pods):
        self.kubectl("wait", "--for=condition=Ready", "--timeout=240s", *(f"pod/{pod}" for pod in pods))

    def inside(self, *command):
        return ["nsenter", "--target", self._init, "--net", "--mount", "--pid", *command]

    def start_api_server(self):
        self.api_server.start()
        self._until_works("get", "--raw", "/readyz")

    def start_controllers(self):
        options = (
            "--controllers=deployment,replicaset,job,garbagecollector",
            "--leader-elect=false",
            "--secure-port=0",
        )
        return self._component("kube-controller-manager", f"--kubeconfig={self.kubeconfig}", *options).start()

    def stop_sandbox(self, pod):
        ctr = self.inside(program("ctr"), "--namespace=k8s.io")
        wanted = f'labels."io.kubernetes.pod.name"=={pod},labels."io.cri-containerd.kind"==sandbox'
        run(*ctr, "tasks", "kill", "--signal=SIGKILL", run(*ctr, "containers", "list", "--quiet", wanted).split()[0])

    def account(self, name, namespace="default"):
        """The files that a pod of this service account would find."""
        folder = self.folder / f"account-{name}"
        if not folder.exists():
            folder.mkdir()
            (folder / "token").write_text(self.kubectl("create", "token", name, "-n", namespace, "--duration=2h"))
            shutil.copy(self.authority.ca, folder / "ca.crt")
        return folder

    def _until_works(self, *words):
        def works():
            with suppress(AssertionError):
                return self.kubectl(*words)

        until(works, f"kubectl {' '.join(words)}", 180, every=0.5)

    def _component(self, name, *options):
        component = Component(self.inside(program(name), *options), self.folder / f"{name}.log")
        self._components.append(component)
        return component

    def _boot(self):
        folder = self.folder
        for path in (self.controls, self.static_pods, folder / "cni", *self._cgroups):
            path.mkdir(exist_ok=True)
        self.authority = Authority(folder)
        certificate, key = self.authority.issue("serving", f"/CN={NAME}", f"DNS:{NAME},IP:127.0.0.1,IP:{ADDRESS}")
        self._write_kubeconfig("admin", "/O=system:masters/CN=admin")
        self._write_kubeconfig("node", f"/O=system:nodes/CN=system:node:{NAME}")
        # Without frequent progress notices, an old etcd makes some watches time out.
        self._component(
            "etcd", f"--data-dir={folder}/etcd", "--experimental-watch-progress-notify-interval=500ms"
        ).start()
        self._component("containerd", f"--config={self._write_containerd_config()}").start()
        self.api_server = self._component(
            "kube-apiserver",
            *(
                "--etcd-servers=http://127.0.0.1:2379",
                f"--advertise-address={ADDRESS}",
                f"--event-ttl={self.event_ttl}",
            ),
            *(
                f"--tls-cert-file={certificate}",
                f"--tls-private-key-file={key}",
                f"--client-ca-file={self.authority.ca}",
            ),
            *(f"--service-account-key-file={certificate}", f"--service-account-signing-key-file={key}"),
            *("--service-account-issuer=https://test", "--service-cluster-ip-range=10.96.0.0/24"),
            *("--authorization-mode=Node,RBAC", "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition"),
        )
        self.start_api_server()
        run(*self.inside(program("ctr"), "--namespace=k8s.io", "images", "import", _write_image(folder / "image.tar")))
        self.kubelet = self._component(
            "kubelet",
            *(f"--config={self._write_kubelet_config(certificate, key)}", f"--kubeconfig={folder}/node.conf"),
            *(
                f"--hostname-override={NAME}",
                f"--node-ip={ADDRESS}",
                f"--root-dir={folder}/kubelet",
                f"--v={self.verbosity}",
            ),
        ).start()
        self._until_works("wait", "--for=condition=Ready", f"node/{NAME}", "--timeout=2s")

    def _write(self, name, content):
        (self.folder / name).write_text(content if isinstance(content, str) else json.dumps(content))
        return self.folder / name

    def _write_kubeconfig(self, user, subject):
        certificate, key = map(str, self.authority.issue(user, subject))
        config = {"apiVersion": "v1", "kind": "Config", "current-context": "test"}
        config["clusters"] = [
            {"name": "test", "cluster": {"server": API, "certificate-authority": str(self.authority.ca)}}
        ]
        config["users"] = [{"name": user, "user": {"client-certificate": certificate, "client-key": key}}]
        config["contexts"] = [{"name": "test", "context": {"cluster": "test", "user": user}}]
        self._write(f"{user}.conf", config)

    def _write_containerd_config(self):
        addresses = {"type": "host-local", "subnet": f"{ADDRESS[:-1]}0/22", "gateway": ADDRESS}
        bridge = {"type": "bridge", "bridge": "pods", "ipam": addresses}
        self._write("cni/pods.conflist", {"cniVersion": "1.0.0", "name": "pods", "plugins": [bridge]})
        runtime = 'plugins."io.containerd.grpc.v1.cri"'
        return self._write(
            "containerd.toml",
            f'version = 2\nroot = "{self.folder}/containerd"\n'
            f'[{runtime}]\nsandbox_image = "{IMAGE}"\nrestrict_oom_score_adj = true\ndisable_apparmor = true\n'
            f'[{runtime}.cni]\nbin_dir = "/usr/lib/cni"\nconf_dir = "{self.folder}/cni"\n',
        )

    def _write_kubelet_config(self, certificate, key):
        config = {"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration"}
        config |= {
            "tlsCertFile": str(certificate),
            "tlsPrivateKeyFile": str(key),
            "logging": {"format": self.log_format},
        }
        config |= {"authentication": {"x509": {"clientCAFile": str(self.authority.ca)}}}
        config |= {"staticPodPath": str(self.static_pods), "volumePluginDir": str(self.folder / "volume-plugins")}
        config |= {"cgroupRoot": f"/{self.folder.name}", "enforceNodeAllocatable": [], "maxPods": 250, "resolvConf": ""}
        # Leave the machine alone: its swap, its firewall, its disk and its OOM scores.
        config |= {"failSwapOn": False, "makeIPTablesUtilChains": False, "oomScoreAdj": 0}
        config |= {"imageGCHighThresholdPercent": 100, "evictionHard": {"memory.available": "1Mi"}}
        return self._write("kubelet.json", config)


def _enter_network(descriptor):
    if ctypes.CDLL(None, use_errno=True).setns(descriptor, _CLONE_NEWNET):
        raise OSError(ctypes.get_errno(), "setns")


def _tar(files, links=()):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode = len(content), 0o755
            archive.addfile(entry, io.BytesIO(content))
        for name in links:
            entry = tarfile.TarInfo(name)
            entry.type, entry.linkname = tarfile.SYMTYPE, "busybox"
            archive.addfile(entry)
    return packed.getvalue()


def _write_image(path):
    """Static busybox, as both the sandbox and the workload."""
    busybox = program("busybox")
    applets = [f"bin/{name}" for name in run(busybox, "--list").split() if name != "busybox"]
    layer = _tar({"bin/busybox": Path(busybox).read_bytes()}, applets)
    config = {"os": "linux", "architecture": {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()]}
    config["config"] = {"Env": ["PATH=/bin"], "Cmd": ["sleep", "inf"]}
    config["rootfs"] = {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer).hexdigest()}"]}
    manifest = [{"Config": "config.json", "RepoTags": [IMAGE, OTHER_IMAGE], "Layers": ["layer.tar"]}]
    files = {
        "layer.tar": layer,
        "config.json": json.dumps(config).encode(),
        "manifest.json": json.dumps(manifest).encode(),
    }
    path.write_bytes(_tar(files))
    return path
