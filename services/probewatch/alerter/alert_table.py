"""The alerts, each with the problems that make it fire. An alert fires while it has a member, or is held.

Each rule has a bound of its own, so a storm under one rule leaves room for the others. A resolved alert takes none of
that room.
"""

import math
from collections import Counter, OrderedDict, defaultdict
from typing import Protocol

from probewatch.alerter.problem_table import Problem
from probewatch.alerter.state import Alert
from probewatch.contracts.times import HOUR
from probewatch.core.problems.cluster import workload_key
from probewatch.core.schedule import Schedule

MAX_FIRING_PER_RULE = 25_000
MAX_RESOLVED = 25_000
RESOLVED_LIFE = HOUR  # A webhook that is down for this long is not told of the alert.


class Describer(Protocol):
    def begin(self, labels: dict[str, str], first: Problem, now: float) -> Alert: ...
    def describe(self, alert: Alert, members: dict[str, Problem]) -> None: ...
    def hold_of(self, alert: Alert, clock: float) -> float:
        """Until when an alert that has no member goes on firing."""


class AlertTable:
    def __init__(self, alerts: dict[str, Alert], describer: Describer, flap_seconds: float) -> None:
        self.alerts = alerts
        self._describer = describer
        self._flap_seconds = flap_seconds
        self._members: dict[str, dict[str, Problem]] = {}  # The keys are the alert's, and then the problem's owner.
        self._room_taken = Counter[str]()  # The key is the rule's name.
        # These are the labels of each alert that may have changed since the last `update`.
        self._touched: dict[str, dict[str, str]] = {}
        self._holds = Schedule()
        self._of_workload = defaultdict[str | None, dict[str, dict[str, str]]](dict)  # It has the labels of each key.
        for key, alert in alerts.items():
            if alert.firing:
                self._room_taken[alert.labels["alertname"]] += 1
                self._of_workload[_workload_of(alert.labels)][key] = alert.labels
        resolved = sorted((alert.ends_at, key) for key, alert in alerts.items() if alert.ends_at is not None)
        self._resolved = OrderedDict((key, at) for at, key in resolved)

    @property
    def next_review_at(self) -> float:
        return self._holds.next_at

    def labels_about(self, workload: str | None) -> dict[str, dict[str, str]]:
        """Those of each alert of the workload that fires, or is about to."""
        return self._of_workload.get(workload, {}) if workload else {}

    def touch_workload(self, workload: str) -> None:
        self._touched |= self.labels_about(workload)

    @property
    def firing_count(self) -> int:
        return len(self.alerts) - len(self._resolved)

    def is_firing(self, key: str) -> bool:
        return key in self.alerts and self.alerts[key].firing

    def first_member(self, key: str) -> Problem | None:
        members = self._members.get(key)
        return next(iter(members.values())) if members else None

    def doubt_all(self) -> None:
        """The next `update` looks at each restored alert, which may have no member by then."""
        self._touched |= {key: alert.labels for key, alert in self.alerts.items() if alert.firing}

    def has_room_for(self, key: str, rule_name: str) -> bool:
        return key in self._members or self.is_firing(key) or self._room_taken[rule_name] < MAX_FIRING_PER_RULE

    def join(self, key: str, labels: dict[str, str], owner: str, problem: Problem) -> None:
        members = self._members.setdefault(key, {})
        if not members and key not in (of_workload := self._of_workload[_workload_of(labels)]):
            of_workload[key] = labels
            self._room_taken[labels["alertname"]] += 1
        # The member moves to the end, where the annotations look for the latest.
        members.pop(owner, None)
        members[owner] = problem
        self._touched[key] = labels

    def leave(self, key: str, owner: str) -> None:
        self._touched[key] = self._touched.get(key) or self.alerts[key].labels
        del self._members[key][owner]
        if not self._members[key]:
            del self._members[key]

    def update(self, now: float, clock: float) -> list[Alert]:
        """Returns the alerts that began or ended. `clock` is how far the cluster has been seen."""
        while (due := self._holds.take_due(clock)) is not None:
            self._touched[due] = self.alerts[due].labels
        changed = []
        touched = self._touched
        self._touched = {}
        for key, labels in touched.items():
            was_firing = self.is_firing(key)
            members = self._members.get(key)
            held_until = self._describer.hold_of(self.alerts[key], clock) if was_firing and not members else clock
            self._holds.set(key, held_until if held_until > clock else math.inf)
            if members:
                if not was_firing:
                    changed.append(self._begin(key, labels, next(iter(members.values())), now))
                self._describer.describe(self.alerts[key], members)
            elif held_until <= clock:
                self._free_room(key, labels)
                if was_firing:
                    self.alerts[key].ends_at = self._resolved[key] = now
                    changed.append(self.alerts[key])
        self._forget_resolved(now)
        return changed

    def _begin(self, key: str, labels: dict[str, str], first: Problem, now: float) -> Alert:
        earlier = self.alerts.get(key)
        alert = self.alerts[key] = self._describer.begin(labels, first, now)
        if earlier and earlier.ends_at and not (earlier.is_silenced or earlier.flaps):
            alert.flaps = first.trouble.since - earlier.ends_at < self._flap_seconds
        self._resolved.pop(key, None)
        return alert

    def _free_room(self, key: str, labels: dict[str, str]) -> None:
        workload = _workload_of(labels)
        if self._of_workload[workload].pop(key, None):
            self._room_taken[labels["alertname"]] -= 1
        if not self._of_workload[workload]:
            del self._of_workload[workload]

    def _forget_resolved(self, now: float) -> None:
        while self._resolved:
            key, ended_at = next(iter(self._resolved.items()))
            if now - ended_at < RESOLVED_LIFE and len(self._resolved) <= MAX_RESOLVED:
                return
            del self._resolved[key], self.alerts[key]


def _workload_of(labels: dict[str, str]) -> str | None:
    namespace = labels.get("namespace")
    return workload_key(namespace, labels.get("workload"), labels.get("pod")) if namespace else None
