"""Recognises a pod that is not simply what a built-in controller's template says.

A patch that is made from such a pod could name a container that the template lacks, or copy a probe that only works
where a mesh has rewritten it.
"""

import re

from probewatch.sources.values import Json, name

_OWN_GROUPS = ("", "apps", "batch", "extensions")
# Only the keys are kept, since some of the values repeat parts of the spec.
INJECTION_MARKS = {
    "sidecar.istio.io/status": "Istio",
    "linkerd.io/proxy-version": "Linkerd",
    "kuma.io/sidecar-injected": "Kuma",
    "consul.hashicorp.com/connect-inject-status": "Consul",
    "vault.hashicorp.com/agent-inject-status": "Vault",
    "vpaUpdates": "the Vertical Pod Autoscaler",
}
_INJECTED_CONTAINERS = {
    "istio-proxy": "Istio",
    "linkerd-proxy": "Linkerd",
    "kuma-sidecar": "Kuma",
    "consul-dataplane": "Consul",
    "vault-agent": "Vault",
    "daprd": "Dapr",
    "queue-proxy": "Knative",
}
_ISTIO_PATH = re.compile(r"/app-health/[^/]+/(?:livez|readyz|startupz)")


def altered_by(pod: Json, owner: Json | None) -> str | None:
    spec = pod.get("spec") or {}
    group = name((owner or {}).get("apiVersion") or "").rpartition("/")[0]
    if group not in _OWN_GROUPS:  # A custom resource can be called StatefulSet too.
        return group
    for container in (*(spec.get("containers") or ()), *(spec.get("initContainers") or ())):
        if _has_an_istio_probe(container):
            return "Istio"
        if container["name"] in _INJECTED_CONTAINERS:
            return _INJECTED_CONTAINERS[container["name"]]
    annotations = pod["metadata"].get("annotations") or {}
    return next((injector for mark, injector in INJECTION_MARKS.items() if mark in annotations), None)


def _has_an_istio_probe(container: Json) -> bool:
    probes = (container.get(key) or {} for key in ("startupProbe", "readinessProbe", "livenessProbe"))
    return any(_ISTIO_PATH.fullmatch((each.get("httpGet") or {}).get("path") or "") for each in probes)
