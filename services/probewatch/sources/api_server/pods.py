"""Reduces a core/v1 Pod to a `PodView`."""

import re
from collections.abc import Sequence
from ipaddress import ip_address
from itertools import islice

from msgspec.structs import replace

from probewatch.contracts.text import clean_message, redact
from probewatch.contracts.vocabulary import PROBE_KINDS, ProbeKind
from probewatch.core.pods import Condition, ContainerView, Ending, Exit, PodView, ProbeSpec
from probewatch.sources.api_server.rewriting import altered_by
from probewatch.sources.values import MASKED, Json, name, natural, parse_time, text

MIRROR = "kubernetes.io/config.mirror"
_RESIZE_FIELD = {"Proposed": "pending", "Deferred": "deferred", "Infeasible": "infeasible", "InProgress": "in_progress"}
_REVISION_LABELS = ("pod-template-hash", "controller-revision-hash", "rollouts-pod-template-hash")
OWN_PREFIX = "probewatch/"
MAX_OWN_ANNOTATIONS = 16
_OWNERS_BY_HASH = {"pod-template-hash": "Deployment", "rollouts-pod-template-hash": "Rollout"}
_SHUTDOWN_REASONS = ("Terminated", "NodeShutdown", "Shutdown")
MAX_PORTS = 32
HANDLERS = ("httpGet", "tcpSocket", "grpc", "exec")


def identity_of(pod: Json, label_keys: Sequence[str]) -> PodView:
    """Which pod it is, where, and its phase."""
    metadata = pod["metadata"]
    annotations = metadata.get("annotations") or {}
    labels = metadata.get("labels") or {}
    return PodView(
        uid=name(annotations.get(MIRROR) or metadata["uid"]),
        namespace=name(metadata["namespace"]),
        name=name(metadata["name"]),
        node=name((pod.get("spec") or {}).get("nodeName") or ""),
        workload=_workload(metadata, labels),
        labels={key: name(labels[key]) for key in label_keys if key in labels},
        static=MIRROR in annotations or annotations.get("kubernetes.io/config.source") in ("file", "http"),
        created_at=parse_time(metadata.get("creationTimestamp")) or 0,
        phase=name((pod.get("status") or {}).get("phase") or "Pending"),
        revision=next((name(labels[key]) for key in _REVISION_LABELS if key in labels), None),
        annotations=own_annotations(metadata),
    )


def parse_pod(pod: Json, label_keys: Sequence[str] = ()) -> PodView:
    metadata = pod["metadata"]
    spec = pod.get("spec") or {}
    status = pod.get("status") or {}
    conditions = {name(each["type"]): each for each in status.get("conditions") or ()}
    reported = (*(status.get("initContainerStatuses") or ()), *(status.get("containerStatuses") or ()))
    statuses = {each["name"]: each for each in reported}
    sidecars = [each for each in spec.get("initContainers") or () if each.get("restartPolicy") == "Always"]
    serving = [*sidecars, *(spec.get("containers") or ())]
    ports = [ports_of(each) for each in serving]
    altered = altered_by(pod, controller_of(metadata))
    init_containers = (
        _container(each, statuses.get(each["name"], {}), sidecar=False)
        for each in spec.get("initContainers") or ()
        if each.get("restartPolicy") != "Always"
    )
    deadline = parse_time(metadata.get("deletionTimestamp"))
    addresses = [each["ip"] for each in status.get("podIPs") or ()] or filter(None, [status.get("podIP")])
    return replace(
        identity_of(pod, label_keys),
        deleted_at=deadline and max(0, deadline - natural(metadata.get("deletionGracePeriodSeconds") or 0)),
        host_network=bool(spec.get("hostNetwork")),
        ips=tuple(MASKED if MASKED in name(each) else str(ip_address(each)) for each in addresses),
        gates=tuple(name(gate["conditionType"]) for gate in spec.get("readinessGates") or ()),
        conditions={
            kind: Condition(each.get("status") == "True", parse_time(each.get("lastTransitionTime")))
            for kind, each in conditions.items()
        },
        resize=_resize(status, conditions),
        containers=tuple(
            replace(
                _container(each, statuses.get(each["name"], {}), sidecar=index < len(sidecars)),
                ports=ports[index] or None,
                other_ports=ports_of_others(ports, index),
                altered_by=altered,
            )
            for index, each in enumerate(serving)
        ),
        undecided="Kubelet is initializing pod containers" in (conditions.get("Ready", {}).get("message") or ""),
        restart_policy=name(spec.get("restartPolicy") or "Always"),
        init_containers=tuple(each for each in init_containers if not (each.exit and each.exit.code == 0)),
        unschedulable=_unschedulable(conditions.get("PodScheduled") or {}),
        is_gated=bool(spec.get("schedulingGates"))
        or (conditions.get("PodScheduled") or {}).get("reason") == "SchedulingGated",
        claims=() if spec.get("nodeName") else _claims(metadata, spec),
        deletion_deadline=deadline,
        finalizer=next(map(name, metadata.get("finalizers") or ()), None),
        ending=None if deadline else _ending(pod, conditions, reported),
    )


def own_annotations(metadata: Json) -> dict[str, str] | None:
    own = [each for each in (metadata.get("annotations") or {}).items() if each[0].startswith(OWN_PREFIX)]
    return {name(key): clean_message(str(value))[:100] for key, value in own[:MAX_OWN_ANNOTATIONS]} or None


def claim_volumes(volumes: list[Json]) -> list[Json]:
    """Only what names a claim. Any other volume may hold a secret."""
    kept: list[Json] = []
    for volume in volumes:
        if claim := volume.get("persistentVolumeClaim"):
            kept.append({"name": volume.get("name"), "persistentVolumeClaim": {"claimName": claim.get("claimName")}})
        elif "ephemeral" in volume:
            kept.append({"name": volume.get("name"), "ephemeral": {}})
    return kept


def _claims(metadata: Json, spec: Json) -> tuple[str, ...]:
    claims = []
    for volume in spec.get("volumes") or ():
        if claim := volume.get("persistentVolumeClaim"):
            claims.append(name(claim["claimName"]))
        elif "ephemeral" in volume:
            claims.append(name(f"{metadata['name']}-{volume['name']}"))
    return tuple(claims)


def _ending(pod: Json, conditions: dict[str, Json], containers: Sequence[Json]) -> Ending | None:
    """A pod that is evicted has the phase Succeeded if its container exits with 0, and may then have no reason."""
    status = pod.get("status") or {}
    if status.get("phase") not in ("Failed", "Succeeded"):
        return None
    reason = status.get("reason")
    disruption = conditions.get("DisruptionTarget") or {}
    message = _message(status) or _message(disruption)
    is_meant_to_go_on = ((pod.get("spec") or {}).get("restartPolicy") or "Always") == "Always"
    is_of_a_shutdown = reason in _SHUTDOWN_REASONS or "node shutdown" in (message or "")
    if is_of_a_shutdown or reason == "DeadlineExceeded" or not (reason or is_meant_to_go_on):
        return None
    exits = [parse_time(((each.get("state") or {}).get("terminated") or {}).get("finishedAt")) for each in containers]
    times = [*exits, parse_time(status.get("startTime")), parse_time(pod["metadata"].get("creationTimestamp"))]
    is_rejected = reason not in (None, "", "Evicted") or (message or "").startswith("Pod was rejected")
    return Ending("rejected" if is_rejected else "evicted", max(filter(None, times), default=0), message)


def _unschedulable(scheduled: Json) -> str | None:
    """A pod with a scheduling gate has another reason, and is meant to wait."""
    if scheduled.get("status") == "False" and scheduled.get("reason") != "SchedulingGated":
        return _message(scheduled) or "no node takes it"
    return None


def _message(holder: Json) -> str | None:
    message = holder.get("message")
    return clean_message(text(message)) if message else None


def controller_of(metadata: Json) -> Json | None:
    return next((each for each in metadata.get("ownerReferences") or () if each.get("controller")), None)


def workload_of_replica_set(replica_set: str, labels: Json) -> str:
    """Its owner names it after itself, with a hash that its pods have as a label too."""
    for label, kind in _OWNERS_BY_HASH.items():
        if label in labels and replica_set.endswith(f"-{labels[label]}"):
            return f"{kind}/{replica_set.removesuffix(f'-{labels[label]}')}"
    return f"ReplicaSet/{replica_set}"


def _workload(metadata: Json, labels: Json) -> str | None:
    owner = controller_of(metadata)
    if owner is None or owner["kind"] == "Node":
        return None
    kind = name(owner["kind"])
    owner_name = name(owner["name"])
    if kind == "ReplicaSet":
        return workload_of_replica_set(owner_name, labels)
    # A CronJob names each Job after the minute, since 1970, for which it was scheduled.
    if kind == "Job" and (scheduled := re.fullmatch(r"(.+)-[2-4]\d{7}", owner_name)):
        created = parse_time(metadata.get("creationTimestamp")) or 0
        if 0 <= created - int(owner_name[-8:]) * 60 < 7 * 86400:
            return f"CronJob/{scheduled[1]}"
    return f"{kind}/{owner_name}"


def _resize(status: Json, conditions: dict[str, Json]) -> str | None:
    if (pending := conditions.get("PodResizePending")) and pending.get("status") == "True":
        return _RESIZE_FIELD.get(pending.get("reason") or "", "pending")
    if conditions.get("PodResizeInProgress", {}).get("status") == "True":
        return "in_progress"
    return _RESIZE_FIELD.get(status.get("resize") or "")


def _container(spec: Json, status: Json, *, sidecar: bool) -> ContainerView:
    state = status.get("state") or {}
    container_id = _bare_id(status.get("containerID"))
    current = _exit(state)
    last = _exit(status.get("lastState") or {})
    if last and last.container_id == container_id and "running" not in state and not current:
        # While a container waits to restart, the kubelet reports its own exit under `lastState`.
        current = last
        last = None
    running = state.get("running") is not None
    started_at = parse_time(state["running"].get("startedAt")) if running else (current or Exit()).started_at
    return ContainerView(
        name=name(spec["name"]),
        image=name(spec.get("image") or ""),
        sidecar=sidecar,
        probes=probes_of(spec),
        restarting_resources=_restarting_resources(spec),
        id=container_id,
        running=running,
        started=bool(status.get("started")),
        ready=bool(status.get("ready")),
        restart_count=natural(status.get("restartCount") or 0),
        started_at=started_at,
        waiting=name((state.get("waiting") or {}).get("reason") or "") or None,
        exit=current,
        previous_exit=last,
        waiting_message=_message(state.get("waiting") or {}),
        cpu_limit=cpu_of(spec, "limits"),
        cpu_request=cpu_of(spec, "requests"),
    )


def cpu_of(container: Json, side: str) -> str | None:
    return name(str(((container.get("resources") or {}).get(side) or {}).get("cpu") or "")) or None


def ports_of(container: Json) -> dict[str, int]:
    declared = [each for each in container.get("ports") or () if each.get("protocol") in (None, "TCP")]
    return {
        name(each.get("name") or str(each["containerPort"])): natural(each["containerPort"])
        for each in declared[:MAX_PORTS]
    }


def ports_of_others(ports: list[dict[str, int]], own: int) -> tuple[int, ...]:
    others = (number for index, each in enumerate(ports) if index != own for number in each.values())
    return tuple(islice(others, MAX_PORTS))


def probes_of(container: Json) -> dict[ProbeKind, ProbeSpec]:
    return {kind: _probe(probe) for kind in PROBE_KINDS if (probe := container.get(f"{kind}Probe"))}


def _probe(probe: Json) -> ProbeSpec:
    handler = next((each for each in HANDLERS if each in probe), None)
    action = (probe[handler] if handler else None) or {}
    port = action.get("port")
    path = name(action.get("path") or "")
    has_more = any(action.get(key) for key in ("host", "httpHeaders", "service"))
    is_path_whole = path == (action.get("path") or "") and "[redacted]" not in redact(path)
    return ProbeSpec(
        threshold=natural(probe.get("failureThreshold") or 3),
        success_threshold=natural(probe.get("successThreshold") or 1),
        period=natural(probe.get("periodSeconds") or 10),
        timeout=natural(probe.get("timeoutSeconds") or 1),
        initial_delay=natural(probe.get("initialDelaySeconds") or 0),
        is_exec=handler == "exec",
        handler=handler,
        port=name(port) if isinstance(port, str) else port and natural(port),
        path=redact(path) or None,
        scheme=name(action.get("scheme") or "") or None,
        handler_is_complete=bool(port) and is_path_whole and not has_more,
        has_host=bool(action.get("host")),
    )


def _exit(state: Json) -> Exit | None:
    ended = state.get("terminated")
    if not ended:
        return None
    return Exit(
        container_id=_bare_id(ended.get("containerID")),
        code=int(ended.get("exitCode") or 0) % 2**32,
        reason=name(ended.get("reason") or "") or None,
        started_at=parse_time(ended.get("startedAt")),
        finished_at=parse_time(ended.get("finishedAt")),
        message=_message(ended) if ended.get("exitCode") else None,
    )


def _bare_id(container_id: object) -> str | None:
    return name(container_id or "").rpartition("://")[2] or None


def _restarting_resources(spec: Json) -> str:
    resources = spec.get("resources") or {}
    policies = (each for each in spec.get("resizePolicy") or () if each.get("restartPolicy") == "RestartContainer")
    return " ".join(
        f"{(resources.get(side) or {}).get(policy['resourceName'])}"
        for policy in policies
        for side in ("requests", "limits")
    )
