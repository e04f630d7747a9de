"""The evidence about one container of one revision. The alerter saves it, so a new field needs a default."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

from msgspec import Struct

from probewatch.contracts.records import ContainerSettings, Declared, ProbeSettings
from probewatch.contracts.vocabulary import FindingKind

FAILURES = ("failing", "failed", "never_ready", "cause_changed")
SAID = "said"  # A fact of this kind has only the words of a failure, which is counted elsewhere.
ROUNDING = 2.0  # Status has whole seconds, and a call takes a moment.


class Fact(Struct, gc=False, array_like=True):
    """A change, without its text. `restarted` also stands for any start of a container that status shows."""

    at: float
    kind: str
    pod: str
    probe: str | None = None
    failure_class: str | None = None
    failures: int = 0
    started_at: float | None = None  # This is when the container's instance did.
    is_unreachable: bool = False
    throttled_share: float | None = None
    symptom: str | None = None
    restart_count: int = 0


class ProbeHour(Struct, gc=False):
    """A summary, without its names."""

    pod: str
    probe: str
    hour: float
    revision: int
    successes: int
    failures: int
    timeouts: int
    flakes: int
    changes: int
    timed_calls: int = 0
    timed_seconds: float = 0
    slowest_bound: float | None = None  # No pass took longer.
    throttled_share: float | None = None


class ContainerHistory(Struct, gc=False):
    revision: str | None
    name: str
    encoded_settings: bytes = b"{}"
    facts: list[Fact] = []  # They are in the order of their times.
    hours: dict[str, ProbeHour] = {}

    @property
    def settings(self) -> ContainerSettings:
        return _decode_settings(self.encoded_settings)

    @property
    def declared(self) -> Declared:
        return self.settings.declared or Declared()

    def number_of(self, port: int | str | None) -> int | None:
        return self.declared.ports.get(port) if isinstance(port, str) else port

    def probe(self, kind: str | None) -> ProbeSettings | None:
        return (self.settings.probes or {}).get(kind or "")

    def select(self, *kinds: str, probe: str | None = None, pod: str | None = None) -> list[Fact]:
        return [
            fact
            for fact in self.facts
            if fact.kind in kinds and probe in (None, fact.probe) and pod in (None, fact.pod)
        ]

    def hours_of(self, probe: str) -> Iterator[ProbeHour]:
        return (hour for hour in self.hours.values() if hour.probe == probe)

    def by_pod(self) -> Iterator[list[Fact]]:
        pods: dict[str, list[Fact]] = {}
        for fact in self.facts:
            pods.setdefault(fact.pod, []).append(fact)
        return iter(pods.values())


@lru_cache(maxsize=1024)
def _decode_settings(encoded: bytes) -> ContainerSettings:
    return ContainerSettings.model_validate_json(encoded)


class Instance(Struct):
    """One life of the container in one pod."""

    pod: str
    started_at: float | None
    follows_a_pass: bool = False  # An earlier instance in this pod had worked.
    has_unseen_past: bool = False  # It had earlier instances, which may have worked, before the history begins.
    facts: list[Fact] = []

    @property
    def has_ended(self) -> bool:
        """A loop can be reported while this instance runs. Its end then shows that the instance lived on."""
        last_word = next((each.kind for each in reversed(self.facts) if each.kind in ("stopped", "unblocked")), None)
        return self.kill is not None or last_word == "stopped"

    def age(self, now: float) -> float:
        """A probe can fail before status shows the start. Then the age is at least that of the failure."""
        return now - (self.started_at or self.facts[0].at)

    @property
    def kill(self) -> Fact | None:
        return next((fact for fact in self.facts if fact.kind == "failed" and fact.probe != "readiness"), None)

    def first_pass(self, probe: str) -> Fact | None:
        return next((each for each in self.facts if each.kind in ("passed", "recovered") and each.probe == probe), None)

    @property
    def was_ready_before_its_kill(self) -> bool:
        """A start can also end while the container is being stopped."""
        kill = self.kill
        passed = self.first_pass("readiness")
        return bool(kill and passed and passed.at <= kill.at)

    def last_class(self, probe: str | None) -> str | None:
        classes = (fact.failure_class for fact in reversed(self.facts) if fact.kind in FAILURES and fact.probe == probe)
        return next(filter(None, classes), None)


def earliest_kill_by(probe: ProbeSettings) -> float:
    """A container that has never passed this probe is killed by this age. One that has passed it lives longer."""
    return (
        probe.initial_delay_seconds + probe.failure_threshold * probe.period_seconds + probe.timeout_seconds + ROUNDING
    )


def was_killed_before_passing(history: ContainerHistory, instance: Instance) -> bool:
    kill = instance.kill
    liveness = history.probe("liveness")
    if kill is None or instance.started_at is None:
        return False
    if kill.probe == "startup":
        return True
    if liveness is None or history.probe("startup") or instance.first_pass("liveness"):
        return False
    return kill.at - instance.started_at <= earliest_kill_by(liveness)


def instances_of(history: ContainerHistory) -> list[Instance]:
    """A fact that does not say when its instance started belongs to the latest that is known."""
    found: list[Instance] = []
    for facts in history.by_pod():
        lives = [Instance(facts[0].pod, facts[0].started_at)]
        for fact in facts:
            current = lives[-1]
            if fact.started_at is not None and fact.started_at > (current.started_at or facts[0].at) + ROUNDING:
                lives.append(Instance(fact.pod, fact.started_at, facts=[fact]))
            elif _is_from_before(current, fact):
                if len(lives) == 1:
                    lives.insert(0, Instance(fact.pod, fact.started_at))
                lives[-2].facts.append(fact)
            else:
                if current.started_at is None:
                    current.started_at = fact.started_at
                current.facts.append(fact)
        for earlier, later in pairwise(lives):
            later.follows_a_pass = earlier.follows_a_pass or _has_worked(history, earlier)
        first_restart = next((fact for fact in facts if fact.kind == "restarted"), None)
        for each in lives:
            each.has_unseen_past = first_restart is not None and first_restart.restart_count > 1
        found += lives
    return found


def running(instances: list[Instance]) -> list[Instance]:
    latest = {each.pod: each for each in instances}
    return [each for each in latest.values() if not each.has_ended]


def _is_from_before(instance: Instance, fact: Fact) -> bool:
    """Status rounds a start down to the second, so a quick restart is dated before the kill that caused it."""
    started_at = instance.started_at
    if started_at is None:
        return False
    if fact.kind == "passed" and fact.at >= started_at:
        return False  # Until its status shows a replacement, the kubelet gives that one's answers to the old container.
    if fact.started_at is not None:
        return fact.started_at < started_at - ROUNDING
    return fact.kind == "failed" and fact.probe != "readiness" and fact.at <= started_at + 1


def _has_worked(history: ContainerHistory, instance: Instance) -> bool:
    """One that was killed at an unknown age counts too, so that its successors are not taken for slow starters."""
    was_killed_late = instance.kill and not was_killed_before_passing(history, instance)
    return bool(was_killed_late) or any(fact.kind == "passed" for fact in instance.facts)


class Run(NamedTuple):
    """Failures in a row that a pass ended."""

    pod: str
    ended_at: float
    failures: int
    failure_class: str | None


def runs_of(history: ContainerHistory, probe: str) -> Iterator[Run]:
    """Without the kubelet's log, only an Event gives a run its class, and so many runs have none."""
    for facts in history.by_pod():
        failure_class = None
        for fact in facts:
            if fact.kind == "restarted":
                failure_class = None
            elif fact.probe == probe and fact.kind in FAILURES:
                failure_class = fact.failure_class or failure_class
            elif fact.probe == probe and fact.kind in ("passed", "recovered"):
                if fact.failures or fact.failure_class:
                    yield Run(fact.pod, fact.at, fact.failures, fact.failure_class or failure_class)
                failure_class = None


class Advice(NamedTuple):
    finding: FindingKind
    probe: str
    summary: str
    evidence: list[str]
    change: dict[str, Any] | None  # These are the container's fields in the patch.
    backtest: str
