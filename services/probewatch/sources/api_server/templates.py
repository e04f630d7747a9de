"""Reduces a pod template to a `Template`, while its secrets are still there to be compared."""

import hashlib
import os
from collections.abc import Iterator
from itertools import islice

from msgspec import DecodeError, json

from probewatch.core.pods import ProbeSpec
from probewatch.core.workloads.templates import CONTAINER, DIGEST, ContainerTemplate, Template, decode_template
from probewatch.sources.api_server.pods import cpu_of, ports_of, ports_of_others, probes_of
from probewatch.sources.values import Json, name, text

SUMMARY = "templateSummary"  # A slimmed object has this field in place of its template's spec.
MAX_PARTS = 500
MAX_CONTAINERS = 64
RESTARTED_AT = "kubectl.kubernetes.io/restartedAt"
# A plain digest of a short password could be guessed. This key is never stored, so digests compare only in one process,
# or within one recording.
_KEY = os.urandom(16)
_ADDED_BY_CONTROLLERS = ("pod-template-hash", "controller-revision-hash")
_PROBE_FIELDS = ("startupProbe", "readinessProbe", "livenessProbe")
_TOLD_SINGLY = ("name", "image", "resources", "command", "args", "env", *_PROBE_FIELDS)
_WORDS = {"envFrom": "sources of variables", "volumeMounts": "volume mounts"}

Part = tuple[str, str]


def raw_template_of(item: Json) -> Json:
    """A ControllerRevision has it in `data`, and a CronJob in its Job's template."""
    spec = (item.get("data") or item).get("spec") or {}
    template: Json = ((spec.get("jobTemplate") or {}).get("spec") or spec).get("template") or {}
    return template


def template_of(item: Json) -> Template | None:
    if summary := item.get(SUMMARY):
        try:
            return decode_template(text(summary))
        except DecodeError:
            raise ValueError("the summary of a template is damaged") from None
    raw = raw_template_of(item)
    spec = raw.get("spec") or {}
    if not spec.get("containers"):
        return None
    sidecars = [each for each in spec.get("initContainers") or () if each.get("restartPolicy") == "Always"]
    serving = [*spec["containers"], *sidecars][:MAX_CONTAINERS]
    ports = [ports_of(each) for each in serving]
    containers = {
        name(each["name"]): ContainerTemplate(
            probes,
            sidecar=index >= len(spec["containers"]),
            cpu_limit=cpu_of(each, "limits"),
            cpu_request=cpu_of(each, "requests"),
            ports=ports[index],
            other_ports=ports_of_others(ports, index),
        )
        for index, each in enumerate(serving)
        if (probes := probes_of(each))
    }
    parts = _parts(raw)
    kept = dict(islice(parts, MAX_PARTS))
    if rest := list(parts):
        kept["the rest of the template"] = _value(rest)
    return Template(containers, kept)


def summary_of(item: Json) -> Json:
    """The field that stands for the object's template, if it has one."""
    template = template_of(item)
    return {SUMMARY: json.encode(template).decode()} if template else {}


def _value(whole: object, shown: str = "") -> str:
    digest = hashlib.blake2b(json.encode(whole, order="sorted"), key=_KEY, digest_size=4).hexdigest()
    return f"{name(shown)}{DIGEST}{digest}"


def _parts(template: Json) -> Iterator[Part]:
    spec = template["spec"]
    metadata = template.get("metadata") or {}
    for container in [*spec["containers"], *(spec.get("initContainers") or ())]:
        yield from _parts_of_container(container)
    for volume in spec.get("volumes") or ():
        yield f"volume {name(volume['name'])}", _value(volume)
    for field, value in spec.items():
        if value and field not in ("containers", "initContainers", "volumes"):
            yield f"the pod's {name(field)}", _value(value)
    for key, value in (metadata.get("labels") or {}).items():
        if key not in _ADDED_BY_CONTROLLERS:
            yield f"label {name(key)}", _value(value)
    for key, value in (metadata.get("annotations") or {}).items():
        yield (
            "the mark of `kubectl rollout restart`" if key == RESTARTED_AT else f"annotation {name(key)}",
            _value(value),
        )


def _parts_of_container(container: Json) -> Iterator[Part]:
    own_name = name(container["name"])
    yield f"{CONTAINER}{own_name}", DIGEST
    yield f"image of {own_name}", _value(container.get("image"), container.get("image") or "")
    for kind, probe in probes_of(container).items():
        yield f"{kind} probe of {own_name}", _value(container[f"{kind}Probe"], _probe_in_words(probe))
    if resources := container.get("resources"):
        yield f"resources of {own_name}", _value(resources, _resources_in_words(resources))
    if command := [*(container.get("command") or ()), *(container.get("args") or ())]:
        yield f"command of {own_name}", _value(command)
    for variable in container.get("env") or ():
        yield f"variable {name(variable['name'])} of {own_name}", _value(variable)
    for field, value in container.items():
        if value and field not in _TOLD_SINGLY:
            yield f"{_WORDS.get(field) or name(field)} of {own_name}", _value(value)


def _probe_in_words(probe: ProbeSpec) -> str:
    fields = {
        "scheme": probe.scheme,
        "port": probe.port,
        "path": probe.path,
        "delay": f"{probe.initial_delay:g}s",
        "timeout": f"{probe.timeout:g}s",
        "period": f"{probe.period:g}s",
        "failureThreshold": probe.threshold,
        "successThreshold": probe.success_threshold,
    }
    return " ".join([probe.handler or "", *(f"{key}={value}" for key, value in fields.items() if value)])


def _resources_in_words(resources: Json) -> str:
    sides = ((side, resources.get(side) or {}) for side in ("requests", "limits"))
    return " ".join(f"{side}.{resource}={amount}" for side, amounts in sides for resource, amount in amounts.items())
