"""Makes and joins strategic merge patches of workloads."""

import shlex
from typing import Any, NamedTuple

from probewatch.core.advice.history import Advice
from probewatch.core.advice.origin import ADDED, OUTDATED, Origin
from probewatch.core.problems.state import WorkloadHealth

Patch = dict[str, Any]
PODS_NAMED = 5


class Remedy(NamedTuple):
    patch: Patch | None
    note: str | None = None


def remedy_of(workload: str, live: WorkloadHealth | None, origin: Origin, advice: Advice) -> Remedy:
    kind = workload.partition("/")[0]
    replacing = _how_to_replace_pods(kind, live, origin)
    if origin.obstacle == OUTDATED:
        return Remedy(None, " ".join(filter(None, [OUTDATED, replacing])))
    if origin.obstacle or advice.change is None:
        return Remedy(None, origin.obstacle)
    if not _is_in_the_template(origin, advice.probe, advice.change):
        return Remedy(None, ADDED)
    history = origin.history
    is_sidecar = origin.template.sidecar if origin.template else history.settings.sidecar
    group = "initContainers" if is_sidecar else "containers"
    patch = {"spec": {"template": {"spec": {group: [{"name": history.name} | advice.change]}}}}
    return Remedy({"spec": {"jobTemplate": patch}} if kind == "CronJob" else patch, replacing)


def _is_in_the_template(origin: Origin, probe: str, change: Patch) -> bool:
    template = origin.template
    if template is None:
        return True
    if "resources" in change:  # A LimitRange or an autoscaler may have set the pod's.
        return template.cpu_limit == origin.history.settings.cpu_limit
    changed = {field.removesuffix("Probe") for field in change} & (origin.history.settings.probes or {}).keys()
    return {probe, *changed} <= template.probes.keys()


def _how_to_replace_pods(kind: str, live: WorkloadHealth | None, origin: Origin) -> str | None:
    if live is None or not (origin.is_manual or kind == "StatefulSet"):
        return None
    pods = (pod for pod in live.pods.values() if pod.revision == origin.history.revision)
    names = sorted(pod.name for pod in pods if origin.is_manual or pod.troubles or not pod.ready)
    if not names:
        return None
    why = "It replaces no pod by itself" if origin.is_manual else "A StatefulSet may not replace a pod that is stuck"
    command = shlex.join(["kubectl", "delete", "pod", "-n", live.namespace, *names[:PODS_NAMED]])
    return f"{why}, so once the template is right, delete each: {command}"


def merged(patches: list[Patch]) -> Patch:
    result: Patch = {}
    for patch in patches:
        result = _merge(result, patch)
    return result


def _merge(first: Any, second: Any) -> Any:
    if isinstance(first, dict) and isinstance(second, dict):
        return first | {key: _merge(first.get(key), value) for key, value in second.items()}
    if isinstance(first, list) and isinstance(second, list):  # The only lists are of containers.
        return list(_merge(_by_name(first), _by_name(second)).values())
    return second


def _by_name(containers: list[Patch]) -> Patch:
    return {container["name"]: container for container in containers}
