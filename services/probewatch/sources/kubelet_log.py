"""The meaning of the kubelet's log lines. They are no stable API: the node machine checks them against the counters."""

from collections.abc import Callable
from datetime import tzinfo

from probewatch.contracts.text import clean_message
from probewatch.core import observations as seen
from probewatch.sources.kill_messages import parse_kill
from probewatch.sources.klog import Entry, parse_entry
from probewatch.sources.values import Json, name, text

_PROBES = ("startup", "readiness", "liveness")


def parse_line(raw: str, near: float, zone: tzinfo) -> seen.LogLine | None:
    """None for text that is not the kubelet's. Raises one of `values.MALFORMED` for a damaged line."""
    entry = parse_entry(raw, near, zone)
    if entry is None:
        return None
    reader = _READERS.get(entry.message)
    if reader and (line := reader(entry, entry.fields())):
        return line
    if entry.message.startswith("SyncLoop"):
        return seen.LogVerbosity(entry.at, 1 if entry.message == "SyncLoop (probe)" else 2)
    return seen.LogLine(entry.at)


def _pod_name(reference: object) -> tuple[str, str]:
    if isinstance(reference, dict):
        return name(reference.get("namespace", "")), name(reference["name"])
    namespace, _, pod = name(reference).partition("/")
    return namespace, pod


def _probe_result(entry: Entry, fields: Json) -> seen.LogLine | None:
    probe = text(fields["probeType"]).lower()
    if probe not in _PROBES:
        return None
    kind, key = (seen.ProbeFailed, "output") if entry.message == "Probe failed" else (seen.ProbeErrored, "err")
    message = clean_message(text(fields.get(key) or ""))
    return kind(
        entry.at, *_pod_name(fields["pod"]), name(fields["podUID"]), name(fields["containerName"]), probe, message
    )


def _verdict(entry: Entry, fields: Json) -> seen.LogLine | None:
    passing = fields["status"] in ("ready", "started")
    return seen.Verdict(entry.at, *_pod_name(fields["pod"]), None, text(fields["probe"]), passing)


def _lifecycle(entry: Entry, fields: Json) -> seen.LogLine | None:
    event = fields["event"]
    if not isinstance(event, dict) or event.get("Type") not in ("ContainerStarted", "ContainerDied"):
        return None
    running = event["Type"] == "ContainerStarted"
    return seen.ContainerChanged(entry.at, *_pod_name(fields["pod"]), name(event["ID"]), name(event["Data"]), running)


def _kill_reason(entry: Entry, fields: Json) -> seen.LogLine | None:
    message = clean_message(text(fields["containerMessage"]))
    kill = parse_kill(message)
    return seen.ContainerKilled(entry.at, *_pod_name(fields["pod"]), None, *kill, message) if kill else None


def _kill(entry: Entry, fields: Json) -> seen.LogLine | None:
    pod, container = _pod_name(fields["pod"]), name(fields["containerName"])
    return seen.ContainerKilled(entry.at, *pod, name(fields["podUID"]), container, None, "the kubelet killed it")


def _sandbox_lost(entry: Entry, fields: Json) -> seen.LogLine | None:
    return seen.SandboxLost(entry.at, *_pod_name(fields["pod"]), None)


def _added(entry: Entry, fields: Json) -> seen.LogLine | None:
    pods = fields["pods"] if isinstance(fields["pods"], list) else []
    return seen.PodsAdded(entry.at, tuple("/".join(_pod_name(pod)) for pod in pods))


def _removed(entry: Entry, fields: Json) -> seen.LogLine | None:
    if not isinstance(fields["pods"], list) or not fields["pods"]:
        return None
    return seen.PodRemoved(entry.at, *_pod_name(fields["pods"][0]), None, fields.get("source") != "api")


_READERS: dict[str, Callable[[Entry, Json], seen.LogLine | None]] = {
    "Probe failed": _probe_result,
    "Probe errored": _probe_result,
    "SyncLoop (probe)": _verdict,
    "SyncLoop (PLEG): event for pod": _lifecycle,
    "SyncLoop ADD": _added,
    "SyncLoop REMOVE": _removed,
    "Message for Container of pod": _kill_reason,
    "Killing container with a grace period": _kill,
    "No ready sandbox for pod can be found. Need to start a new one": _sandbox_lost,
    "Sandbox for pod has changed. Need to start a new one": _sandbox_lost,
    "Kubelet version": lambda entry, _: seen.KubeletStarted(entry.at),
}
