"""Reduces Events, in either API, to what they say about probes, restarts, setup and pods that cannot be made."""

import re
from typing import NamedTuple

from probewatch.contracts.batches import EventReport, PodName
from probewatch.contracts.text import clean_message
from probewatch.core.workloads.views import (
    CONTROLLER_KINDS,
    AttachFailure,
    ClaimEvent,
    EvictionEvent,
    Refusal,
    WorkloadEvent,
)
from probewatch.sources.kill_messages import parse_kill
from probewatch.sources.probe_output import clean_output
from probewatch.sources.values import Json, name, natural, parse_time, text

_COMBINED = "(combined from similar events): "
PROBE_MESSAGE = re.compile(
    r"(Startup|Readiness|Liveness) probe (failed|errored|warning)"
    r"(?: and resulted in unknown state| \([^)]*\))?(?::\s?|$)"
)
_FIELD_PATH = re.compile(r"spec\.\w+\{(.+)\}")
_SETUP_STEPS = {
    "FailedMount": "volume",
    "FailedMapVolume": "volume",
    "FailedAttachVolume": "volume",
    "FailedPrepareDynamicResources": "sandbox",
    "FailedCreatePodSandBox": "sandbox",
    "NetworkNotReady": "sandbox",
    "Pulling": "pulling",
}
_POD_REASONS = ("Unhealthy", "ProbeWarning", "Killing", "SandboxChanged", "FailedPostStartHook", *_SETUP_STEPS)
_CLAIM_REASONS = ("ProvisioningFailed", "FailedBinding", "ExternalProvisioning")
USEFUL_REASONS = frozenset([*_POD_REASONS, *_CLAIM_REASONS, "Starting", "FailedCreate", "Evicted"])
_KUBELET = (None, "", "kubelet", "kubernetes.io/kubelet")


class PodEvent(NamedTuple):
    node: str
    pod: PodName
    report: EventReport


class KubeletStart(NamedTuple):
    node: str
    at: float


Event = PodEvent | KubeletStart | WorkloadEvent


def time_of(event: Event) -> float:
    if isinstance(event, PodEvent | AttachFailure):
        return event.report.last
    return event.at if isinstance(event, KubeletStart) else event.last


def parse_event(event: Json) -> Event | None:
    """None for an Event about something else, probewatch's own among them."""
    about = event.get("involvedObject") or event.get("regarding") or {}
    source = event.get("source") or event.get("deprecatedSource") or {}
    reporter = source.get("component") or event.get("reportingComponent") or event.get("reportingController")
    reason = event.get("reason")
    kind = about.get("kind", "Pod")
    if of_a_workload := _workload_event(event, about):
        return of_a_workload
    if reporter not in _KUBELET and reason != "FailedAttachVolume":
        return None
    if kind == "Node" and reason == "Starting" and reporter:
        return KubeletStart(name(about["name"]), _times(event).last)
    if not reason or (kind != "Pod" and reason == "Unhealthy"):
        if PROBE_MESSAGE.match(_words_of(event)):
            raise ValueError("it tells of a probe, but has no reason or names no Pod")
    if kind != "Pod" or reason not in _POD_REASONS:
        return None
    meaning = _meaning(reason, _words_of(event), about.get("fieldPath") or "")
    if meaning is None:
        return None
    metadata = event.get("metadata") or {}
    namespace = _namespace_of(event, about)
    pod = name(about["name"])
    first, last = _times(event)
    count = (event.get("series") or {}).get("count") or event.get("count") or event.get("deprecatedCount")
    # An Event that expired is written again under its name, with its count but another UID.
    identity = name(metadata.get("name") or metadata.get("uid") or f"{reason} {about.get('fieldPath')} {first}")
    if not count and (first < last or last > (parse_time(metadata.get("creationTimestamp")) or 0)):
        # Some exporters drop the count and write the Event again at each repeat, so each time is one occurrence.
        identity = name(f"{last} {identity}")
        first = last
    report = EventReport(
        name=identity,
        pod_uid=name(about.get("uid") or f"{namespace}/{pod}"),
        count=natural(count or 1),
        first=first,
        last=last,
        **meaning,
    )
    if reason == "FailedAttachVolume":
        return AttachFailure(PodName(namespace=namespace, name=pod), report)
    node = name(source.get("host") or event.get("reportingInstance") or "")
    return PodEvent(node, PodName(namespace=namespace, name=pod), report)


def _workload_event(event: Json, about: Json) -> Refusal | ClaimEvent | EvictionEvent | None:
    reason = event.get("reason")
    kind = about.get("kind")
    is_a_refusal = reason == "FailedCreate" and kind in CONTROLLER_KINDS
    is_of_a_claim = reason in _CLAIM_REASONS and kind == "PersistentVolumeClaim"
    is_an_eviction = reason == "Evicted" and kind == "Pod" and about.get("uid")
    if not (is_a_refusal or is_of_a_claim or is_an_eviction):
        return None
    message = clean_message(_words_of(event).removeprefix(_COMBINED))
    first, last = _times(event)
    if is_an_eviction:
        return EvictionEvent(name(about["uid"]), last, message)
    if is_of_a_claim:
        return ClaimEvent(_namespace_of(event, about), name(about["name"]), last, message)
    if "being terminated" in message:  # Its Namespace is being deleted.
        return None
    return Refusal(about["kind"], _namespace_of(event, about), name(about["name"]), first, last, message)


def _words_of(event: Json) -> str:
    return text(event.get("message") or event.get("note") or "")


def _namespace_of(event: Json, about: Json) -> str:
    return name(about.get("namespace") or (event.get("metadata") or {}).get("namespace") or "default")


def _meaning(reason: str, message: str, field_path: str) -> Json | None:
    combined = message.startswith(_COMBINED)
    message = message.removeprefix(_COMBINED)
    if reason in _SETUP_STEPS:
        return {"what": _SETUP_STEPS[reason], "message": clean_message(message)}
    in_path = _FIELD_PATH.fullmatch(field_path)
    container = name(in_path[1]) if in_path else None
    if reason == "FailedPostStartHook":
        return {"what": "hook_failing", "container": container, "message": clean_message(message)}
    if reason == "SandboxChanged":
        return {"what": "sandbox_changed", "message": clean_message(message)}
    if reason == "Killing":
        kill = parse_kill(message)
        if kill is None:
            return None
        probe = kill.cause.removesuffix("_probe") if kill.cause.endswith("_probe") else None
        return {
            "what": kill.cause,
            "container": name(kill.container),
            "probe": probe,
            "message": clean_message(message),
        }
    found = PROBE_MESSAGE.match(message)
    if not found:  # The kubelet's wording has changed, which must be reported.
        raise ValueError(f"the message of this {reason} Event names no probe")
    meaning: Json = {"what": found[2], "message": clean_output(message[found.end() :])}
    # The kubelet combines a pod's similar Events. The count then mixes containers and probes, whatever fieldPath says.
    if not combined:
        meaning |= {"container": container, "probe": found[1].lower()}
    return meaning


class _Times(NamedTuple):
    first: float
    last: float


def _times(event: Json) -> _Times:
    created = (event.get("metadata") or {}).get("creationTimestamp")
    firsts = (event.get("firstTimestamp"), event.get("deprecatedFirstTimestamp"), event.get("eventTime"))
    lasts = ((event.get("series") or {}).get("lastObservedTime"), event.get("lastTimestamp"))
    first = next(filter(None, map(parse_time, firsts)), None)
    last = next(filter(None, map(parse_time, (*lasts, event.get("deprecatedLastTimestamp")))), None)
    last = last or first or parse_time(created)
    if last is None:
        raise ValueError("the Event has no time")
    return _Times(min(first or last, last), last)
