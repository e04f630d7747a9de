"""Learns from Kubernetes which nodes there are and which pods the chart runs, and asks each pod how it is."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, field

from pydantic import ValidationError

from probewatch.adapters.kubernetes.api import Api
from probewatch.adapters.kubernetes.credentials import Credentials
from probewatch.contracts.status import Status
from probewatch.errors import ProbewatchError, RefusedError
from probewatch.settings import Settings, read_secret
from probewatch.settings.names import helm_release
from probewatch.sources.api_server.watching import Watch
from probewatch.sources.values import Json

MAX_PARALLEL_REQUESTS = 200
ANSWER_TIMEOUT = 4.0
ALL_ANSWERS_TIMEOUT = 30.0  # A firewall that drops packets makes every pod take the whole timeout.
_SERVICE_PORT = "9470"
_WITHOUT_STATUS = ("node-redis", "trial-kafka")


@dataclass
class InstalledPod:
    namespace: str
    name: str
    component: str
    node: str | None
    address: str | None
    port: str
    why_not_ready: str | None
    status: Status | None = None  # It stays None if the pod cannot be asked.
    is_standalone: bool = False  # It is a `serve` that watches the API server by itself.


@dataclass
class Installation:
    node_is_ready: dict[str, bool] | None = None  # None if this identity may not list nodes.
    pods: list[InstalledPod] = field(default_factory=list)

    @property
    def is_standalone(self) -> bool:
        return bool(self.pods) and all(pod.is_standalone for pod in self.pods)


async def find_installation(api: Api, settings: Settings) -> Installation:
    """An identity may lack either permission. What it cannot see is then left out, and the findings say so."""
    installation = Installation()
    with suppress(RefusedError):
        nodes = await Watch(api, "/api/v1/nodes", reduce=_name_and_readiness).list_all()
        installation.node_is_ready = {node["name"]: node["is_ready"] for node in nodes}
    path = "/api/v1/pods"
    labels = "app.kubernetes.io/name=probewatch,app.kubernetes.io/component notin (topics,doctor)"
    if release := helm_release():
        path = f"/api/v1/namespaces/{read_secret(None, settings.service_account_dir / 'namespace')}/pods"
        labels += f",app.kubernetes.io/instance={release}"
    with suppress(RefusedError):
        listed = await Watch(api, path, labels=labels, reduce=lambda pod: {"pod": _installed(pod)}).list_all()
        installation.pods = [each["pod"] for each in listed if each["pod"]]
    await _ask_all(api, [pod for pod in installation.pods if pod.address and pod.component not in _WITHOUT_STATUS])
    return installation


def _name_and_readiness(node: Json) -> Json:
    return {"name": node["metadata"]["name"], "is_ready": _is_ready(node)}


def _is_ready(item: Json) -> bool:
    conditions = (item.get("status") or {}).get("conditions") or ()
    return any(each["type"] == "Ready" and each["status"] == "True" for each in conditions)


def _installed(pod: Json) -> InstalledPod | None:
    metadata = pod["metadata"]
    spec = pod["spec"]
    status = pod["status"]
    if metadata.get("deletionTimestamp") or status.get("phase") in ("Succeeded", "Failed"):
        return None
    variables = {each["name"]: each.get("value", "") for each in spec["containers"][0].get("env") or ()}
    component = metadata["labels"].get("app.kubernetes.io/component", "pod")
    return InstalledPod(
        namespace=metadata["namespace"],
        name=metadata["name"],
        component=component,
        node=spec.get("nodeName"),
        address=status.get("podIP"),
        port=variables.get("PROBEWATCH_LISTEN", _SERVICE_PORT).rpartition(":")[2],
        why_not_ready=None if _is_ready(pod) else _why_not_ready(status),
        is_standalone=(metadata.get("annotations") or {}).get("probewatch/standalone") == "true",
    )


def _why_not_ready(status: Json) -> str:
    for container in (*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ())):
        if reason := container["state"].get("waiting", {}).get("reason"):
            return str(reason)
    return "Pending" if status.get("phase") == "Pending" else "not ready"


async def _ask_all(api: Api, pods: list[InstalledPod]) -> None:
    slots = asyncio.Semaphore(MAX_PARALLEL_REQUESTS)
    # Each request names its own host, and carries no token.
    direct = Api(Credentials("", None, None, None, lambda: None), "a pod")

    async def ask(pod: InstalledPod) -> None:
        if helm_release():
            host = f"[{pod.address}]" if ":" in str(pod.address) else pod.address
            through = direct
            path = f"http://{host}:{pod.port}/status"
        else:  # From outside the cluster, pods are reached through the API server.
            through = api
            path = f"/api/v1/namespaces/{pod.namespace}/pods/{pod.name}:{pod.port}/proxy/status"
        with suppress(ProbewatchError, ValidationError):
            async with slots:
                pod.status = Status.model_validate(await through.json("GET", path, seconds=ANSWER_TIMEOUT))

    with suppress(TimeoutError):
        async with direct, asyncio.timeout(ALL_ANSWERS_TIMEOUT):
            await asyncio.gather(*map(ask, pods))
