"""Findings about calls that take too long: for want of CPU, or because the timeout leaves no room."""

import math
from collections import Counter, defaultdict

from probewatch.contracts.times import hour_of
from probewatch.contracts.wording import counted
from probewatch.core.advice.history import Advice, ContainerHistory, Instance, runs_of
from probewatch.core.slowness import HEAVY_THROTTLING, SLOW_SHARE

FEWEST_RUNS = 4  # A pod can hang a few times in an hour for real causes. More often than that is its normal speed.
MOSTLY = 0.8  # A probe also fails now and then in other ways, such as at a start.
FEWEST_KNOWN_RUNS = 2  # One timeout says nothing of the runs whose class is not known.
FEWEST_TIMED_CALLS = 20  # The first calls after a start are slow, and would decide a shorter mean.
TIMEOUT_MARGIN = 3  # The slowest pass then takes a third of the timeout, which is well below `SLOW_SHARE`.
CPU_FACTOR = 2  # What a throttled container would use is not known, so the limit is raised in steps.
_PROBES = ("liveness", "readiness")


def _timeouts(history: ContainerHistory, probe: str) -> int:
    """It is a lower bound. The present hour has no summary, and changes leave out most short runs."""
    return max(
        sum(run.failures for run in runs_of(history, probe) if run.failure_class == "timeout"),
        sum(fact.failures for fact in history.select("failed", probe=probe) if fact.failure_class == "timeout"),
        sum(hour.timeouts for hour in history.hours_of(probe)),
    )


def _classes_by_pod_and_hour(history: ContainerHistory, probe: str) -> dict[tuple[str, float], Counter[str | None]]:
    found: dict[tuple[str, float], Counter[str | None]] = defaultdict(Counter)
    for run in runs_of(history, probe):
        found[run.pod, hour_of(run.ended_at)][run.failure_class] += 1
    return found


def _presumed_runs(classes: Counter[str | None]) -> int:
    """Where nearly all runs with a class are timeouts, those without one are taken to be too."""
    if classes["timeout"] >= max(FEWEST_KNOWN_RUNS, MOSTLY * (classes.total() - classes[None])):
        return classes[None]
    return 0


def _runs_by_pod_and_hour(history: ContainerHistory, probe: str) -> Counter[tuple[str, float]]:
    """The runs of timeouts that a pass ended."""
    runs = Counter[tuple[str, float]]()
    for place, classes in _classes_by_pod_and_hour(history, probe).items():
        runs[place] = classes["timeout"] + _presumed_runs(classes)
    for hour in history.hours_of(probe):
        if hour.timeouts and hour.timeouts >= MOSTLY * hour.failures:
            passes_after_failed = hour.changes // 2 if probe == "readiness" else 0
            runs[hour.pod, hour.hour] = max(runs[hour.pod, hour.hour], hour.flakes + passes_after_failed)
    return runs


def _is_spread(history: ContainerHistory, probe: str) -> bool:
    return max(_runs_by_pod_and_hour(history, probe).values(), default=0) >= FEWEST_RUNS


def has_unexplained_runs(history: ContainerHistory, probe: str) -> bool:
    """It fails often enough for a finding, but how is not known. The hour's summary will say."""
    summed_up = {(hour.pod, hour.hour) for hour in history.hours_of(probe)}
    by_place = _classes_by_pod_and_hour(history, probe)
    return any(classes[None] >= FEWEST_RUNS for place, classes in by_place.items() if place not in summed_up)


def _verdicts_by_timeout(instances: list[Instance], probe: str) -> int:
    return sum(
        fact.kind in ("failed", "never_ready")
        and fact.probe == probe
        and (fact.failure_class or each.last_class(probe)) == "timeout"
        for each in instances
        for fact in each.facts
        if fact.kind == "failed" or not each.first_pass(probe)
    )


def _throttled_share(history: ContainerHistory, probe: str) -> float | None:
    """A summary has the whole hour's share. The change is from early in that hour."""
    shares = [hour.throttled_share for hour in history.hours_of(probe) if hour.throttled_share is not None]
    return max(shares or [fact.throttled_share or 0 for fact in history.select("throttled", probe=probe)], default=None)


def cpu_throttled(history: ContainerHistory, instances: list[Instance]) -> Advice | None:
    for probe in (*_PROBES, "startup"):
        share = _throttled_share(history, probe)
        verdicts = _verdicts_by_timeout(instances, probe)
        if share is None or share < HEAVY_THROTTLING or not (verdicts or _is_spread(history, probe)):
            continue
        limit = history.settings.cpu_limit
        raised = _multiplied(limit or "", CPU_FACTOR)
        # A request that equals the limit goes up with it, or a Guaranteed pod would become Burstable.
        sides = ("limits", "requests") if history.declared.cpu_request == limit else ("limits",)
        return Advice(
            "cpu_throttled",
            probe,
            f"is throttled at its CPU limit of {limit} when its {probe} probe times out: raise or remove the limit",
            [
                f"At least {counted(max(1, _timeouts(history, probe)), 'call')} timed out, and the probe reached its "
                f"threshold {counted(verdicts, 'time')}.",
                f"Around those calls the container was throttled in {share:.0%} of its CPU periods.",
            ],
            {"resources": {side: {"cpu": raised} for side in sides}} if raised else None,
            "How much CPU it would have used cannot be known, so the patch doubles the limit as a first step. "
            "A longer timeout would only hide that its users wait too.",
        )
    return None


def _multiplied(quantity: str, factor: int) -> str | None:
    """The API server stores a CPU quantity as whole cores or as thousandths."""
    digits = quantity.removesuffix("m")
    return f"{int(digits) * factor}{quantity[len(digits) :]}" if digits.isascii() and digits.isdigit() else None


def _slowest_mean(history: ContainerHistory, probe: str) -> tuple[float, int]:
    """The mean time of a pass in the pod and hour in which it was longest, and the number of those passes."""
    hours = [hour for hour in history.hours_of(probe) if hour.timed_calls >= FEWEST_TIMED_CALLS]
    return max(((hour.timed_seconds / hour.timed_calls, hour.timed_calls) for hour in hours), default=(0, 0))


def tight_timeout(history: ContainerHistory, instances: list[Instance]) -> Advice | None:
    evidence = []
    timeouts_by_probe = {}
    timed_out = 0
    verdicts = 0
    for probe in _PROBES:
        settings = history.probe(probe)
        (mean, calls) = _slowest_mean(history, probe)
        if settings is None:
            continue
        timeout = settings.timeout_seconds
        is_spread = _is_spread(history, probe)
        if not (is_spread or mean > SLOW_SHARE * timeout):
            continue
        if is_spread:
            runs = _runs_by_pod_and_hour(history, probe).total()
            evidence.append(
                f"At least {_timeouts(history, probe)} {probe} calls timed out at {timeout:g}s, in {runs} runs that "
                "each ended with a pass."
            )
            if any(map(_presumed_runs, _classes_by_pod_and_hour(history, probe).values())):
                evidence.append("Some runs have no message. They are presumed to be timeouts, like most others.")
        if calls:
            evidence.append(
                f"In one pod, {calls} {probe} passes took {mean:.2f}s on average, of the {timeout:g}s allowed."
            )
        slowest = max((hour.slowest_bound or timeout for hour in history.hours_of(probe)), default=timeout)
        # The calls that timed out took longer than any pass, so the timeout at least doubles.
        timeouts_by_probe[probe] = math.ceil(max(2 * timeout, TIMEOUT_MARGIN * min(slowest, timeout)))
        timed_out += _timeouts(history, probe)
        verdicts += _verdicts_by_timeout(instances, probe)
    if not timeouts_by_probe:
        return None
    probe, seconds = next(iter(timeouts_by_probe.items()))
    if timed_out and history.settings.cpu_limit and _throttled_share(history, probe) is None:
        evidence.append(f"It has a CPU limit of {history.settings.cpu_limit}, and its throttling was not measured.")
    backtest = "No call has timed out yet. Every pass would have taken a third of the new timeout at most."
    if timed_out:
        backtest = (
            f"It would have given at least {timed_out} calls more time, and may have avoided up to {verdicts} of "
            f"{verdicts} verdicts. A call that timed out has no duration, so how many would pass cannot be known."
        )
    return Advice(
        "tight_timeout",
        probe,
        f"often needs all of its {probe} probe's timeout, or most of it: allow {seconds}s",
        evidence,
        {f"{kind}Probe": {"timeoutSeconds": each} for kind, each in timeouts_by_probe.items()},
        backtest,
    )
