"""Findings about calls that never reach the right place: a wrong port or path, or no route to the pod."""

from probewatch.contracts.records import ProbeSettings
from probewatch.contracts.times import spoken_duration
from probewatch.contracts.vocabulary import PROBE_KINDS
from probewatch.contracts.wording import counted
from probewatch.core.advice.history import (
    FAILURES,
    Advice,
    ContainerHistory,
    Instance,
    earliest_kill_by,
    was_killed_before_passing,
)

# Some servers refuse, or answer 404, on one port for minutes of their start while another port already answers.
NEVER_PASSED_FOR = 300.0
FEWEST_KILLS = 3  # A slow start that was killed twice may still succeed.


def unreachable(history: ContainerHistory) -> Advice | None:
    """A call or two can also find no route while a pod's network is set up, so the threshold must have been reached."""
    verdicts = [fact for fact in history.select("failed", "never_ready") if fact.is_unreachable]
    if not verdicts:
        return None
    pods = counted(len({fact.pod for fact in verdicts}), "pod")
    return Advice(
        "unreachable",
        verdicts[-1].probe or "",
        "could not be reached from its own node: look at the node's network plugin and routes, and not at the app",
        [f"The kubelet had no route to {pods}, which took a probe to its threshold {counted(len(verdicts), 'time')}."],
        None,
        "No setting of the probe would have helped.",
    )


def never_passes(history: ContainerHistory, instances: list[Instance], now: float, *, was_ready: bool) -> Advice | None:
    for kind in PROBE_KINDS:
        probe = history.probe(kind)
        failed = [each for each in instances if each.last_class(kind)]
        if not (probe and failed) or _has_ever_passed(history, instances, kind, was_ready=was_ready):
            continue
        tried = _tried_long_enough(history, instances, kind, now)
        ways = {each.last_class(kind) for each in failed}
        if not tried or ways not in ({"refused"}, {"http_404"}):
            continue
        working = next((each for each in PROBE_KINDS if each != kind and _answers(history, instances, each, now)), None)
        never = f"No replica has ever passed it, and {tried}."
        if ways == {"http_404"}:
            return _wrong_path(kind, probe, history.probe(working), never)
        if (other := history.probe(working)) and other.port and other.port != probe.port and probe.handler:
            return Advice(
                "never_passes",
                kind,
                f"has a {kind} probe on port {probe.port}, where nothing listens: port {other.port} does answer",
                [never, f"Port {probe.port} refuses its calls, while its {working} probe passes on port {other.port}."],
                {f"{kind}Probe": {probe.handler: {"port": other.port}}},
                f"Its calls would have reached port {other.port}, which answers. Whether they pass there is not known.",
            )
    return None


def _wrong_path(kind: str, probe: ProbeSettings, other: ProbeSettings | None, never: str) -> Advice:
    change = None
    backtest = "Which path is right cannot be known from the history."
    if other and other.handler_is_complete and other.path and other.port == probe.port and other.path != probe.path:
        change = {f"{kind}Probe": {"httpGet": {"path": other.path}}}
        backtest = f"Its calls would have passed, as another probe's do on {other.path}. That path may check less."
    return Advice(
        "never_passes",
        kind,
        f"answers its {kind} probe's path {probe.path or '/'} with 404: correct the path",
        [never, f"Port {probe.port} answers, with status 404."],
        change,
        backtest,
    )


def _has_ever_passed(history: ContainerHistory, instances: list[Instance], kind: str, *, was_ready: bool) -> bool:
    if history.select("passed", "recovered", probe=kind) or any(hour.successes for hour in history.hours_of(kind)):
        return True
    if kind == "liveness":
        return any(each.kill and each.started_at and not was_killed_before_passing(history, each) for each in instances)
    return was_ready or (kind == "readiness" and bool(history.select("failed", probe=kind)))


def _tried_long_enough(history: ContainerHistory, instances: list[Instance], kind: str, now: float) -> str | None:
    if kind != "readiness":
        kills = len(history.select("failed", probe=kind))
        if kind == "liveness":  # One Event stands for many kills, and only the hour's summary has their number.
            kills = max(kills, sum(hour.changes for hour in history.hours_of(kind)))
        return f"it has had its container killed {kills} times" if kills >= FEWEST_KILLS else None
    longest = max((_age(each, now) for each in _running(instances) if each.last_class(kind)), default=0)
    return f"one has been running for {spoken_duration(longest)}" if longest >= NEVER_PASSED_FOR else None


def _running(instances: list[Instance]) -> list[Instance]:
    latest = {each.pod: each for each in instances}
    return [each for each in latest.values() if not (each.kill or any(fact.kind == "stopped" for fact in each.facts))]


def _age(instance: Instance, now: float) -> float:
    """A probe can fail before status shows the start. Then the age is at least that of the failure."""
    return now - (instance.started_at or instance.facts[0].at)


def _answers(history: ContainerHistory, instances: list[Instance], kind: str, now: float) -> bool:
    probe = history.probe(kind)
    if probe is None or kind != "liveness":
        return bool(history.select("passed", probe=kind))
    # No change tells of a liveness probe's passes. But one that did not pass would have had its container killed.
    return any(
        _age(each, now) > 2 * earliest_kill_by(probe)
        and not any(fact.kind == "errored" and fact.probe == kind for fact in each.facts)
        and (each.first_pass(kind) or not any(fact.kind in FAILURES and fact.probe == kind for fact in each.facts))
        for each in _running(instances)
    )
