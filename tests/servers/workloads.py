"""Pods for the test node, whose probes a test can make fail."""

import uuid

from tests.servers.kubelet import IMAGE
from tests.servers.node import NAME

# A machine that unpacks images can stand still for seconds. A call that timed out then would be a failure that no test
# had planned, so a test that wants a timeout sets a short one.
TIMEOUT = 30
# Each call takes the next word of the probe's plan as its HTTP status, and passes after the last.
# A plan's first line names the file that counts its calls, so that a new plan replaces the old in one step.
_PROBE = r"""#!/bin/sh
plan=/controls/${QUERY_STRING:-$1}.plan
if [ -e $plan ]; then
  { read calls; read statuses; } <$plan
  echo >>/controls/$calls
  status=$(echo "$statuses " | cut -d " " -f $(wc -l </controls/$calls))
fi
[ "$status" = hang ] && sleep 5
[ "$status" = slow ] && sleep 1.3 && status=200
[ -n "$QUERY_STRING" ] && printf 'Status: %s Planned\r\n\r\n' "${status:-200}"
[ "${status:-200}" = 200 ]
"""


class Workloads:
    def __init__(self, node):
        self.node = node
        self._folder = node.controls
        script = self._folder / "cgi-bin/probe"
        script.parent.mkdir(exist_ok=True)
        script.write_text(_PROBE)
        script.chmod(0o755)

    def container(self, pod, name="app", port=8080, **probes):
        """Probes are given as `readiness={"failureThreshold": 2}`. One with `"exec": True` runs a command."""
        crash = f"/controls/{pod}.{name}.crash"
        command = (
            f"httpd -p {port} -h /controls; trap exit TERM; until rm {crash} 2>/dev/null; do sleep 0.5; done; exit 7"
        )
        container = {"name": name, "image": IMAGE, "command": ["sh", "-c", command]}
        container["volumeMounts"] = [{"name": "controls", "mountPath": "/controls"}]
        container["env"] = [{"name": "PASSWORD", "value": "env-secret"}]
        for kind, options in probes.items():
            key = f"{pod}.{name}.{kind}"
            probe = {"periodSeconds": 1, "timeoutSeconds": TIMEOUT} | options
            if probe.get("exec") is True:
                probe["exec"] = {"command": ["/controls/cgi-bin/probe", key]}
            elif "exec" not in probe:
                probe["httpGet"] = {"path": f"/cgi-bin/probe?{key}", "port": port}
            container[f"{kind}Probe"] = probe
        return container

    def pod(self, name, *containers, sidecars=(), node=NAME, **probes):
        spec = {"nodeName": node, "terminationGracePeriodSeconds": 1, "dnsPolicy": "Default"}
        spec["containers"] = list(containers) or [self.container(name, **probes)]
        spec["initContainers"] = [sidecar | {"restartPolicy": "Always"} for sidecar in sidecars]
        spec["volumes"] = [{"name": "controls", "hostPath": {"path": str(self._folder)}}]
        return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "labels": {"team": "shop"}}, "spec": spec}

    def deployment(self, name, replicas=1, **options):
        """Its pods share one plan, under the Deployment's name."""
        template = {"metadata": {"labels": {"app": name, "team": "shop"}}, "spec": self.pod(name, **options)["spec"]}
        spec = {"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": template}
        return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}, "spec": spec}

    def start(self, *pods):
        self.node.apply(*pods)
        self.node.wait_ready(*(pod["metadata"]["name"] for pod in pods))

    def plan(self, pod, statuses, probe="readiness", container="app"):
        """Returns a function that counts the probe's calls since."""
        calls = self._folder / str(uuid.uuid4())
        calls.touch()
        draft = calls.with_suffix(".draft")
        draft.write_text(f"{calls.name}\n{' '.join(map(str, statuses))}\n")
        draft.replace(self._folder / f"{pod}.{container}.{probe}.plan")
        return lambda: calls.stat().st_size

    def fail(self, pod, times=2000, **which):
        return self.plan(pod, [503] * times, **which)

    def mend(self, pod, probe="readiness", container="app"):
        self.plan(pod, [], probe, container)

    def crash(self, pod, container="app"):
        (self._folder / f"{pod}.{container}.crash").touch()
