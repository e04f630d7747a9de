"""The meaning of the kubelet's log lines. They are no stable API: the node machine checks them against the counters."""

from collections.abc import Callable
from datetime import tzinfo
from typing import NamedTuple

from probewatch.contracts.text import clean_message
from probewatch.core import observations as seen
from probewatch.core.observations import LogLevel
from probewatch.sources.kill_messages import parse_kill
from probewatch.sources.kubelet_log.klog import Entry, parse_entry
from probewatch.sources.probe_output import clean_output
from probewatch.sources.values import Json, name, probe_kind, text


def parse_line(raw: str, near: float, zone: tzinfo) -> seen.LogLine | None:
    """None for text that is not the kubelet's. Raises one of `values.MALFORMED` for a damaged line."""
    entry = parse_entry(raw, near, zone)
    if entry is None:
        return None
    reader = _READERS.get(entry.message)
    if reader and (line := reader(entry, entry.fields())):
        return line
    if entry.message.startswith("SyncLoop"):
        is_verdict = entry.message == "SyncLoop (probe)"
        return seen.LogVerbosity(entry.at, LogLevel.PROBES if is_verdict else LogLevel.CONTAINERS)
    return seen.LogLine(entry.at)


class _PodName(NamedTuple):
    namespace: str
    name: str


def _pod_name(reference: object) -> _PodName:
    """The kubelet names a pod with an object in its JSON log, and as `namespace/name` in its text log."""
    if isinstance(reference, dict):
        return _PodName(name(reference.get("namespace", "")), name(reference["name"]))
    namespace, _, pod = name(reference).partition("/")
    return _PodName(namespace, pod)


def _probe_result(entry: Entry, fields: Json) -> seen.LogLine | None:
    probe = probe_kind(fields["probeType"])
    if probe is None:
        return None
    call = (entry.at, *_pod_name(fields["pod"]), name(fields["podUID"]), name(fields["containerName"]), probe)
    if entry.message == "Probe failed":
        return seen.ProbeFailed(*call, clean_output(text(fields.get("output") or "")))
    if entry.message == "Probe errored":
        return seen.ProbeErrored(*call, clean_output(text(fields.get("err") or "")))
    return seen.ProbeSucceeded(*call)


def _verdict(entry: Entry, fields: Json) -> seen.LogLine | None:
    probe = probe_kind(fields["probe"])
    passing = fields["status"] in ("ready", "started")
    if probe is None or (probe == "startup" and not fields["status"]):  # That is a new container's undecided one.
        return None
    return seen.Verdict(entry.at, *_pod_name(fields["pod"]), None, probe, passing)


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
    pod = _pod_name(fields["pod"])
    container = name(fields["containerName"])
    return seen.ContainerKilled(entry.at, *pod, name(fields["podUID"]), container, None, "the kubelet killed it")


def _sandbox_lost(entry: Entry, fields: Json) -> seen.LogLine | None:
    return seen.SandboxLost(entry.at, *_pod_name(fields["pod"]), None)


def _sync_error(entry: Entry, fields: Json) -> seen.LogLine | None:
    """Pod status names every other error that keeps a container from being created, but not these."""
    error = text(fields.get("err") or "")
    if "unmounted volumes=" in error:
        return seen.SetupFailed(entry.at, *_pod_name(fields["pod"]), None, "volume", clean_message(error))
    if error.startswith(('failed to "CreatePodSandbox"', "network is not ready")):
        return seen.SetupFailed(entry.at, *_pod_name(fields["pod"]), None, "sandbox", clean_message(error))
    return None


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
    "Probe succeeded": _probe_result,
    "Probe succeeded with a warning": _probe_result,
    "SyncLoop (probe)": _verdict,
    "SyncLoop (PLEG): event for pod": _lifecycle,
    "SyncLoop ADD": _added,
    "SyncLoop REMOVE": _removed,
    "Message for Container of pod": _kill_reason,
    "Killing container with a grace period": _kill,
    "No ready sandbox for pod can be found. Need to start a new one": _sandbox_lost,
    "Sandbox for pod has changed. Need to start a new one": _sandbox_lost,
    "Error syncing pod, skipping": _sync_error,
    "Kubelet version": lambda entry, _: seen.KubeletStarted(entry.at),
}
