"""A real containerd and kubelet, in one machine's namespaces."""

import hashlib
import io
import json
import platform
import tarfile
from pathlib import Path

from tests.servers.programs import program, run
from tests.support.waiting import until

IMAGE = "test.local/busybox:1"
OTHER_IMAGE = "test.local/busybox:2"
_EXAMPLES_IMAGE = "docker.io/library/busybox:1.37"


def start_containerd(host):
    """Each machine gives its pods addresses from its own quarter of the shared network."""
    program("runc")
    quarter = host.address.rpartition(".")[0]
    addresses = {"type": "host-local", "subnet": "10.77.0.0/22", "gateway": host.address}
    addresses |= {"rangeStart": f"{quarter}.3", "rangeEnd": f"{quarter}.254", "routes": [{"dst": "0.0.0.0/0"}]}
    bridge = {"type": "bridge", "bridge": "pods", "ipam": addresses}
    (host.folder / "cni").mkdir()
    (host.folder / "cni/pods.conflist").write_text(
        json.dumps({"cniVersion": "1.0.0", "name": "pods", "plugins": [bridge]})
    )
    runtime = 'plugins."io.containerd.grpc.v1.cri"'
    (host.folder / "containerd.toml").write_text(
        f'version = 2\nroot = "{host.folder}/containerd"\n'
        f'[{runtime}]\nsandbox_image = "{IMAGE}"\nrestrict_oom_score_adj = true\ndisable_apparmor = true\n'
        f'[{runtime}.cni]\nbin_dir = "/usr/lib/cni"\nconf_dir = "{host.folder}/cni"\n'
    )
    host.component("containerd", f"--config={host.folder}/containerd.toml").start()
    until(host.path("/run/containerd/containerd.sock").exists, "containerd")
    import_image(host, _write_image(host.folder / "image.tar"))


def import_image(host, archive):
    host.run("ctr", "--namespace=k8s.io", "images", "import", archive)


def start_kubelet(host, control_plane, name, config, *options, through=()):
    config = {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "authentication": {"x509": {"clientCAFile": str(control_plane.authority.ca)}},
        "volumePluginDir": str(host.folder / "volume-plugins"),
        "cgroupRoot": f"/{host.folder.name}",
        "enforceNodeAllocatable": [],
        "maxPods": 250,
        "resolvConf": "",
        # These leave the machine alone: its swap, its firewall, its disk and its OOM scores.
        "failSwapOn": False,
        "makeIPTablesUtilChains": False,
        "imageGCHighThresholdPercent": 100,
        "evictionHard": {"memory.available": "1Mi"},
        "oomScoreAdj": 0,
    } | config
    (host.folder / "kubelet.json").write_text(json.dumps(config))
    kubeconfig = control_plane.write_kubeconfig(name, f"/O=system:nodes/CN=system:node:{name}")
    kubelet = host.component(
        "kubelet",
        f"--config={host.folder}/kubelet.json",
        f"--kubeconfig={kubeconfig}",
        f"--hostname-override={name}",
        f"--node-ip={host.address}",
        f"--root-dir={host.folder}/kubelet",
        *options,
        through=through,
    ).start()
    control_plane.until_works("wait", "--for=condition=Ready", f"node/{name}", "--timeout=2s")
    return kubelet


def _tar(files, links=()):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            entry.mode = 0o755
            archive.addfile(entry, io.BytesIO(content))
        for name in links:
            entry = tarfile.TarInfo(name)
            entry.type = tarfile.SYMTYPE
            entry.linkname = "busybox"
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
    manifest = [{"Config": "config.json", "RepoTags": [IMAGE, OTHER_IMAGE, _EXAMPLES_IMAGE], "Layers": ["layer.tar"]}]
    files = {
        "layer.tar": layer,
        "config.json": json.dumps(config).encode(),
        "manifest.json": json.dumps(manifest).encode(),
    }
    path.write_bytes(_tar(files))
    return path
