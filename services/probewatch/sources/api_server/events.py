"""Reduces Events, in either API, to what they say about probes, restarts and setup."""

import re
from typing import NamedTuple

from probewatch.contracts.batches import EventReport, PodName
from probewatch.contracts.text import clean_message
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
    "FailedCreatePodSandBox": "sandbox",
    "NetworkNotReady": "sandbox",
    "Pulling": "pulling",
}
POD_EVENT_REASONS = ("Unhealthy", "ProbeWarning", "Killing", "SandboxChanged", *_SETUP_STEPS)


class PodEvent(NamedTuple):
    node: str
    pod: PodName
    report: EventReport


class KubeletStart(NamedTuple):
    node: str
    at: float


def parse_event(event: Json) -> PodEvent | KubeletStart | None:
    """None for an Event about something else, probewatch's own among them."""
    about = event.get("involvedObject") or event.get("regarding") or {}
    source = event.get("source") or event.get("deprecatedSource") or {}
    reporter = source.get("component") or event.get("reportingComponent") or event.get("reportingController")
    if reporter not in (None, "", "kubelet", "kubernetes.io/kubelet"):
        return None
    reason = event.get("reason")
    kind = about.get("kind", "Pod")
    if kind == "Node" and reason == "Starting" and reporter:
        return KubeletStart(name(about["name"]), _times(event).last)
    if not reason or (kind != "Pod" and reason == "Unhealthy"):
        if PROBE_MESSAGE.match(text(event.get("message") or event.get("note") or "")):
            raise ValueError("it tells of a probe, but has no reason or names no Pod")
    if kind != "Pod" or reason not in POD_EVENT_REASONS:
        return None
    meaning = _meaning(reason, text(event.get("message") or event.get("note") or ""), about.get("fieldPath") or "")
    if meaning is None:
        return None
    metadata = event.get("metadata") or {}
    namespace = name(about.get("namespace") or metadata.get("namespace") or "default")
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
    node = name(source.get("host") or event.get("reportingInstance") or "")
    return PodEvent(node, PodName(namespace=namespace, name=pod), report)


def _meaning(reason: str, message: str, field_path: str) -> Json | None:
    combined = message.startswith(_COMBINED)
    message = message.removeprefix(_COMBINED)
    if reason in _SETUP_STEPS:
        return {"what": _SETUP_STEPS[reason], "message": clean_message(message)}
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
        container = _FIELD_PATH.fullmatch(field_path)
        meaning |= {"container": name(container[1]) if container else None, "probe": found[1].lower()}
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
