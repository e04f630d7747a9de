"""Findings about kills: of a container that was still starting, and of one whose dependency was down."""

import math
from collections.abc import Callable
from typing import Any

from probewatch.contracts.records import ProbeSettings
from probewatch.contracts.times import spoken_duration, to_datetime
from probewatch.contracts.wording import counted
from probewatch.core.advice.history import (
    FAILURES,
    Advice,
    ContainerHistory,
    Fact,
    Instance,
    earliest_kill_by,
    running,
    was_killed_before_passing,
)
from probewatch.core.advice.symptoms import CLOSED
from probewatch.core.incidents.outages import TOGETHER

FEWEST_KILLS = 2  # One start that hangs and is killed is a probe doing its job.
START_MARGIN = 3  # A start on a cold or busy node takes a few times as long as usual.
SHORTEST_BUDGET = 60.0
STARTUP_PERIOD = 5  # A new startup probe then delays readiness by little.
LONGEST_START = 1800.0  # A first pass after this long is taken for the end of an outage.
# Given a time and a class of failure, this counts the other workloads that turned unready so.
OthersUnready = Callable[[float, str], int]


def killed_starts(history: ContainerHistory, instances: list[Instance]) -> list[Instance]:
    """Where the container had worked before, whatever had it killed may still last. A refusal is always a start."""
    return [
        each
        for each in killed_early(history, instances)
        if not (each.follows_a_pass or each.has_unseen_past) or _was_refused(each)
    ]


def killed_early(history: ContainerHistory, instances: list[Instance]) -> list[Instance]:
    return [
        each for each in instances if was_killed_before_passing(history, each) and not each.was_ready_before_its_kill
    ]


def _was_refused(instance: Instance) -> bool:
    probe = instance.kill.probe if instance.kill else None
    symptoms = [each.symptom or each.failure_class for each in instance.facts if each.probe == probe]
    return next(filter(None, reversed(symptoms)), None) == CLOSED


def _count_kills(history: ContainerHistory, instances: list[Instance], killed: list[Instance]) -> int:
    """One Event stands for many kills, and only the hour's summary has their number."""
    if len(killed) < sum(each.kill is not None for each in instances) or history.probe("startup"):
        return len(killed)
    return max(len(killed), sum(hour.changes for hour in history.hours_of("liveness")))


def _start_times(history: ContainerHistory, instances: list[Instance], now: float) -> list[float]:
    """How long each start took that succeeded."""
    times = []
    liveness = history.probe("liveness")
    shows_a_start = next((kind for kind in ("startup", "readiness") if history.probe(kind)), "liveness")
    for each in instances:
        if each.started_at is not None and (passed := each.first_pass(shows_a_start)):
            times.append(passed.at - each.started_at)
    if liveness and shows_a_start == "liveness":  # No change tells of a liveness probe's first pass.
        silent = (each for each in running(instances) if each.started_at and not each.first_pass("liveness"))
        times += [earliest_kill_by(liveness) for each in silent if each.age(now) > 2 * earliest_kill_by(liveness)]
    return [time for time in times if time <= LONGEST_START]


def slow_start(history: ContainerHistory, instances: list[Instance], now: float) -> Advice | None:
    killed = killed_starts(history, instances)
    starts = _start_times(history, instances, now)
    kill = killed[-1].kill if killed else None
    killer = history.probe(kill.probe) if kill else None
    if not (kill and killer and starts) or (kills := _count_kills(history, instances, killed)) < FEWEST_KILLS:
        return None
    oldest_killed = max(each.kill.at - each.started_at for each in killed if each.kill and each.started_at)
    budget = max(SHORTEST_BUDGET, START_MARGIN * max(oldest_killed, *starts))
    period = int(killer.period_seconds) if kill.probe == "startup" else STARTUP_PERIOD
    threshold = math.ceil(budget / period)
    allowed = spoken_duration(threshold * period)
    longest = spoken_duration(max(1, *starts))
    timing = {"periodSeconds": period, "failureThreshold": threshold}
    change: dict[str, Any]
    if kill.probe == "startup":
        remedy = f"let its startup probe allow {allowed}"
        change = {"startupProbe": timing}
    elif handler := _handler_of(killer):
        remedy = f"give it a startup probe that allows {allowed}"
        change = {"startupProbe": handler | timing | {"timeoutSeconds": int(killer.timeout_seconds)}}
    else:  # A command or a header may be secret, so no record has them to copy.
        remedy = f"copy that probe to a startup probe that allows {allowed}, or delay it by as long"
        change = {"livenessProbe": {"initialDelaySeconds": threshold * period}}
    return Advice(
        "slow_start",
        kill.probe or "",
        f"is killed by its {kill.probe} probe before it has started: {remedy}",
        [
            f"It was killed {kills} times before it first passed, after at most {spoken_duration(oldest_killed)}.",
            f"It does start: {counted(len(starts), 'start')} succeeded, in at most {longest}.",
        ],
        change,
        f"It would have avoided {kills} of {kills} kills, as each came before {allowed}. "
        "How long those starts would have needed cannot be known.",
    )


def _handler_of(probe: ProbeSettings) -> dict[str, Any] | None:
    if not (probe.handler and probe.handler_is_complete):
        return None
    action = {"path": probe.path, "port": probe.port, "scheme": probe.scheme}
    return {probe.handler: {key: value for key, value in action.items() if value}}


def liveness_follows_dependency(
    history: ContainerHistory, instances: list[Instance], others_unready: OthersUnready
) -> Advice | None:
    # A container that has just been restarted refuses connections whatever its dependencies do.
    kills = [
        (each.kill, each.last_class("liveness")) for each in instances if each.kill and each.kill.probe == "liveness"
    ]
    in_vain = sorted(
        (kill.at, way, kill.pod)
        for kill, way in kills
        if way and way != "refused" and _failed_again(history, kill, way)
    )
    had_worked = {each.pod for each in instances if each.follows_a_pass}
    for first_at, way, _ in in_vain:
        pods = {pod for at, other, pod in in_vain if other == way and 0 <= at - first_at <= TOGETHER} & had_worked
        if len(pods) >= FEWEST_KILLS and (others := others_unready(first_at, way)):
            same = sum(other == way and kill.at >= first_at for kill, other in kills)
            return _dependency_advice(history, first_at, way, len(pods), others, same)
    return None


def _failed_again(history: ContainerHistory, kill: Fact, way: str) -> bool:
    """The instance that replaced the killed one failed in the same way, before it had ever passed."""
    for fact in history.facts:
        if fact.pod == kill.pod and (fact.started_at or 0) >= kill.at - 1 and fact.at > kill.at:
            if fact.kind == "passed" and fact.probe == "readiness":
                return False
            if fact.kind in FAILURES and fact.failure_class == way:
                return True
    return False


def _dependency_advice(history: ContainerHistory, at: float, way: str, pods: int, others: int, kills: int) -> Advice:
    liveness = history.probe("liveness")
    change = None
    backtest = "No setting can be proposed, because the probe has no port of the pod's."
    is_local = "liveness" not in history.declared.probes_with_host
    if liveness and liveness.port and is_local and liveness.handler in ("httpGet", "grpc"):
        change = {"livenessProbe": {liveness.handler: None, "tcpSocket": {"port": liveness.port}}}
        backtest = f"It would have avoided {kills} of {kills} such kills, since the port answered."
        if way == "timeout":
            backtest = f"It may have avoided {kills} such kills. Whether the port still took connections is not known."
        backtest += " It no longer notices a process that listens and hangs: a path that checks only that is better."
    return Advice(
        "liveness_follows_dependency",
        "liveness",
        "is killed when other workloads fail too, and restarts do not help: let liveness check the process alone",
        [
            f"{pods} replicas were killed together at {to_datetime(at):%H:%M:%S} UTC, with {way}.",
            f"{counted(others, 'other workload')} turned unready in the same way at that time.",
            f"The restarts did not help: {pods} new containers failed in the same way.",
        ],
        change,
        backtest,
    )
