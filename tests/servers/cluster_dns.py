"""Cluster DNS for headless Services: dnsmasq, kept up to date from the EndpointSlices."""

import json
import subprocess
import threading

ADDRESS = "10.77.0.2"


class ClusterDns:
    """It has an address of its own, so that a pod which uses the node's DNS does not find it."""

    def __init__(self, control_plane, host):
        self._control_plane = control_plane
        self._host = host
        self._records = host.folder / "dns"

    def __enter__(self):
        self._records.mkdir()
        self._host.run("ip", "address", "add", f"{ADDRESS}/22", "dev", "pods")
        self.server = self._host.component(
            "dnsmasq",
            *("--no-daemon", "--conf-file=/dev/null", "--no-resolv", "--no-hosts", "--bind-interfaces"),
            f"--listen-address={ADDRESS}",
            f"--hostsdir={self._records}",
            "--local=/#/",  # There is nobody to forward to, so any other name does not exist.
        ).start()
        watch = "/apis/discovery.k8s.io/v1/endpointslices?watch=1&timeoutSeconds=86400"
        self._watch = subprocess.Popen(
            self._control_plane.kubectl_command("get", "--raw", watch), stdout=subprocess.PIPE
        )
        self._follower = threading.Thread(target=self._follow)
        self._follower.start()
        return self

    def __exit__(self, *_):
        self._watch.kill()
        self._follower.join()
        self._watch.communicate()

    def _follow(self):
        slices = {}
        for line in self._watch.stdout:
            event = json.loads(line)
            uid = event["object"]["metadata"]["uid"]
            slices[uid] = [] if event["type"] == "DELETED" else list(_records(event["object"]))
            (self._records / ".draft").write_text("".join(record for each in slices.values() for record in each))
            (self._records / ".draft").replace(self._records / "services")


def _records(endpoint_slice):
    metadata = endpoint_slice["metadata"]
    name = f"{metadata['labels']['kubernetes.io/service-name']}.{metadata['namespace']}.svc.cluster.local"
    for endpoint in endpoint_slice.get("endpoints") or ():
        if endpoint.get("conditions", {}).get("ready", True):
            yield f"{endpoint['addresses'][0]} {name}\n"
