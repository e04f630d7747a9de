"""Runs the chart's containers as local processes, with the chart's own accounts, arguments and configuration.

A mount becomes a folder, and the downward API a variable. That starts in seconds, and lets a test signal one service.
tests/installed/ runs the real image and chart.
"""

import re
import subprocess
import tempfile

import yaml

from tests.servers.control_plane import ADDRESS
from tests.servers.node import NAME
from tests.servers.programs import program, run
from tests.support.commands import PROBEWATCH, ROOT, environment
from tests.support.waiting import until

CHART = ROOT / "deploy/helm/probewatch"
NAMESPACE = "probewatch"


def render(values=None, *options, chart=CHART):
    command = (program("helm"), "template", "probewatch", chart, "--namespace", NAMESPACE, *options, "--values", "-")
    return [each for each in yaml.safe_load_all(run(*command, input=yaml.safe_dump(values or {}))) if each]


class Installation:
    def __init__(self, node, services, values):
        self._node = node
        self._services = services
        self._addresses = {}
        self.objects = render(values)
        self.folder = services.folder
        self.redis_url = f"unix://{self.folder}/sockets/redis.sock"
        self.pods_socket = self.folder / "sockets/pods.sock"
        accounts = [each for each in self.objects if re.match("ServiceAccount|(Cluster)?Role", each["kind"])]
        node.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAMESPACE}}, *accounts)

    def start_node_redis(self):
        pod = self._pod("node-redis")
        program("redis-server")
        command = map(self._localiser(pod), pod["containers"][0]["command"])
        self.node_redis = self._services.start_command(command, "node-redis", {"POD_UID": "only"})
        until((self.folder / "sockets/redis.sock").exists, "the node's Redis")

    def start(self, name):
        words, variables = self._invocation(name)
        return self._services.start_command([*PROBEWATCH, *words], name, variables)

    def execute(self, name, *words):
        """As `kubectl exec` would; with no words, the container's own command."""
        own, variables = self._invocation(name)
        return subprocess.run(
            [*PROBEWATCH, *(words or own)], env=environment(**variables), capture_output=True, text=True
        )

    def metrics_url(self, name):
        return f"http://{self._address(name)}:9470"

    def _address(self, name):
        return ADDRESS if name == "agent" else self._addresses.setdefault(name, f"127.0.1.{len(self._addresses) + 1}")

    def _named(self, name, *kinds):
        return next(each for each in self.objects if each["kind"] in kinds and each["metadata"]["name"] == name)

    def _pod(self, name):
        return self._named(f"probewatch-{name}", "Deployment", "DaemonSet", "Job")["spec"]["template"]["spec"]

    def _localiser(self, pod):
        volumes = {volume["name"]: volume for volume in pod["volumes"]}
        places = {}
        for mount in pod["containers"][0]["volumeMounts"]:
            name = mount["name"]
            place = self._node.log_folder if name == "log" else self.folder / name
            place.mkdir(exist_ok=True)
            if source := volumes[name].get("configMap"):
                for file, content in self._named(source["name"], "ConfigMap")["data"].items():
                    (place / file).write_text(content)
            if name != "tmp":
                places[mount["mountPath"]] = str(place)
        return lambda text: re.sub("|".join(places), lambda found: places[found[0]], text)

    def _invocation(self, name):
        pod = self._pod(name)
        container = pod["containers"][0]
        localise = self._localiser(pod)
        fields = {"spec.nodeName": NAME, "status.hostIP": ADDRESS, "status.podIP": self._address(name)}
        variables = {"PROBEWATCH_CONFIG": localise("/etc/probewatch/config.yaml")}
        own_memory = tempfile.mkdtemp(dir=self.folder)

        def expand(text):
            text = text.replace("/dev/shm", own_memory)
            return localise(re.sub(r"\$\((\w+)\)", lambda found: variables[found[1]], text))

        for each in container.get("env", ()):
            variables[each["name"]] = expand(each.get("value") or fields[each["valueFrom"]["fieldRef"]["fieldPath"]])
        account = pod.get("serviceAccountName")
        if account and self._named(account, "ServiceAccount")["automountServiceAccountToken"]:
            variables["PROBEWATCH_SERVICE_ACCOUNT_DIR"] = self._node.account(account, NAMESPACE)
            variables |= {"KUBERNETES_SERVICE_HOST": "127.0.0.1", "KUBERNETES_SERVICE_PORT": "6443"}
        return [expand(word) for word in container["args"]], variables
