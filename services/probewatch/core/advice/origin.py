"""Finds where a container's settings come from, and so whether a patch of its workload can change them.

A mesh or a webhook can rewrite a pod. Advice is therefore about the template's probes wherever those are known.
"""

from typing import NamedTuple

from msgspec import DecodeError
from msgspec.structs import replace

from probewatch.contracts.records import Declared, ProbeSettings
from probewatch.core.advice.history import ContainerHistory
from probewatch.core.problems.last_change import previous_was_well
from probewatch.core.problems.state import WorkloadHealth
from probewatch.core.workloads.templates import ContainerTemplate, Template, decode_template

KINDS_THAT_TAKE_A_PATCH = ("Deployment", "StatefulSet", "DaemonSet", "CronJob")
_MESH_PATH = "/app-health/"
_WHY_NOT = {
    "Pod": "A pod's probes cannot be changed. Change its manifest, and create it again.",
    "Job": "A Job's template cannot be changed. Change its manifest, and create it again.",
    "ReplicaSet": "A ReplicaSet does not replace its pods when its template changes. Change what made it.",
    "ReplicationController": "A ReplicationController does not replace its pods when its template changes.",
}
OUTDATED = "The template has changed since this pod was made."
ADDED = "The template does not have this setting, so something adds it to the pod. Change it there."


class Origin(NamedTuple):
    history: ContainerHistory  # It has the settings that advice is about.
    obstacle: str | None = None  # This is why no patch can be given.
    template: ContainerTemplate | None = None
    earlier_probes: dict[str, ProbeSettings] | None = None  # They are known only of a revision that was well.
    is_behind_a_mesh: bool = False
    is_manual: bool = False


def origin_of(workload: str, live: WorkloadHealth | None, history: ContainerHistory) -> Origin:
    kind = workload.partition("/")[0]
    template = _template_of(live)
    if live and template:
        origin = _from_template(live, template, history)
        return origin._replace(is_manual=template.is_manual)
    obstacle = None
    if kind not in KINDS_THAT_TAKE_A_PATCH:
        obstacle = _WHY_NOT.get(kind) or f"A {kind} takes no strategic merge patch. Change it in its manifest."
    elif altered_by := history.declared.altered_by:
        obstacle = f"The pod was made or changed by {altered_by}, and its template was not read. Change it there."
    return Origin(_without_mesh_probes(history), obstacle)


def _template_of(live: WorkloadHealth | None) -> Template | None:
    try:
        return decode_template(live.record.template) if live and live.record and live.record.template else None
    except DecodeError:  # Another release may write another format.
        return None


def _from_template(live: WorkloadHealth, template: Template, history: ContainerHistory) -> Origin:
    own = template.containers.get(history.name)
    of_pod = history.settings.probes or {}
    probes: dict[str, ProbeSettings] = {kind: spec.settings() for kind, spec in own.probes.items()} if own else {}
    if not _is_of_the_template(live, history, is_alike=own is not None and _is_alike(history, own, probes)):
        return Origin(_without_mesh_probes(history), OUTDATED)
    if own is None:
        return Origin(_without_mesh_probes(history), ADDED)
    obstacle = template.managed_by and f"{template.managed_by} manages it, and would undo a patch. Change it there."
    earlier = None
    if previous_was_well(live):
        earlier = {str(kind): spec.settings() for kind, spec in (own.probes | own.earlier_probes).items() if spec}
    is_behind_a_mesh = any(map(_is_of_a_mesh, of_pod.values()))
    history = _with_settings(history, probes=of_pod | probes, declared=_declared_in(own, history.declared))
    return Origin(history, obstacle, own, earlier, is_behind_a_mesh)


def _declared_in(own: ContainerTemplate, of_pod: Declared) -> Declared:
    """An Event has none of this, and a pod from the kubelet's own API has no ports."""
    return Declared(
        ports=own.ports | of_pod.ports,
        other_ports=of_pod.other_ports or own.other_ports,
        probes_with_host=tuple(kind for kind, spec in own.probes.items() if spec.has_host),
        cpu_request=own.cpu_request or own.cpu_limit,  # Kubernetes fills a missing request in so.
        altered_by=of_pod.altered_by,
    )


def _is_alike(history: ContainerHistory, own: ContainerTemplate, probes: dict[str, ProbeSettings]) -> bool:
    return history.settings.probes == probes and own.cpu_limit in (None, history.settings.cpu_limit)


def _is_of_the_template(live: WorkloadHealth, history: ContainerHistory, *, is_alike: bool) -> bool:
    """Without its revisions, a pod that differs may be rewritten or merely old. Its controller's count tells."""
    record = live.record
    assert record is not None
    if record.revision is not None and history.revision is not None:
        return record.revision == history.revision
    if record.wanted is None:  # A CronJob has no revisions.
        return is_alike or history.declared.altered_by is not None
    return is_alike or (record.updated is not None and record.updated >= max(1, len(live.pods)))


def _is_of_a_mesh(probe: ProbeSettings) -> bool:
    return (probe.path or "").startswith(_MESH_PATH)


def _without_mesh_probes(history: ContainerHistory) -> ContainerHistory:
    """Where such a probe calls says nothing of the app, so it must not be quoted or compared."""
    probes = history.settings.probes or {}
    unknown = {"port": None, "path": None, "handler_is_complete": False}
    hidden = {kind: probe.model_copy(update=unknown) for kind, probe in probes.items() if _is_of_a_mesh(probe)}
    return _with_settings(history, probes=probes | hidden) if hidden else history


def _with_settings(history: ContainerHistory, **fields: object) -> ContainerHistory:
    return replace(history, encoded_settings=history.settings.model_copy(update=fields).encode())
