"""The alerts, each with the problems that make it fire. An alert fires while it has a member.

Each rule has a bound of its own, so a storm under one rule leaves room for the others. A resolved alert takes none of
that room.
"""

from collections import Counter, OrderedDict
from collections.abc import Callable

from probewatch.alerter.problem_table import Problem
from probewatch.alerter.state import INCIDENT_LABEL, Alert
from probewatch.contracts.times import HOUR

MAX_FIRING_PER_RULE = 25_000
MAX_RESOLVED = 25_000
RESOLVED_LIFE = HOUR  # A webhook that is down for this long is not told of the alert.

Annotate = Callable[[dict[str, str], dict[str, Problem]], dict[str, str]]
IncidentOf = Callable[[Problem], str | None]


class AlertTable:
    def __init__(self, alerts: dict[str, Alert], annotate: Annotate, incident_of: IncidentOf) -> None:
        self.alerts = alerts
        self._annotate = annotate
        self._incident_of = incident_of
        self._members: dict[str, dict[str, Problem]] = {}  # The keys are the alert's, and then the problem's owner.
        self._room_taken = Counter[str]()  # The key is the rule's name.
        # These are the labels of each alert whose members have changed since the last `update`.
        self._touched: dict[str, dict[str, str]] = {}
        resolved = sorted((alert.ends_at, key) for key, alert in alerts.items() if alert.ends_at is not None)
        self._resolved = OrderedDict((key, at) for at, key in resolved)

    @property
    def firing_count(self) -> int:
        return len(self.alerts) - len(self._resolved)

    def is_firing(self, key: str) -> bool:
        return key in self.alerts and self.alerts[key].firing

    def first_member(self, key: str) -> Problem | None:
        members = self._members.get(key)
        return next(iter(members.values())) if members else None

    def doubt_all(self) -> None:
        """The next `update` resolves each restored alert that has no member by then."""
        self._touched |= {key: alert.labels for key, alert in self.alerts.items() if alert.firing}

    def has_room_for(self, key: str, rule_name: str) -> bool:
        return key in self._members or self.is_firing(key) or self._room_taken[rule_name] < MAX_FIRING_PER_RULE

    def join(self, key: str, labels: dict[str, str], owner: str, problem: Problem) -> None:
        if key not in self._members:
            self._members[key] = {}
            self._room_taken[labels["alertname"]] += 1
        # The member moves to the end, where the annotations look for the latest.
        self._members[key].pop(owner, None)
        self._members[key][owner] = problem
        self._touched[key] = labels

    def leave(self, key: str, owner: str) -> None:
        labels = self._touched.get(key) or self.alerts[key].labels
        self._touched[key] = labels
        del self._members[key][owner]
        if not self._members[key]:
            del self._members[key]
            self._room_taken[labels["alertname"]] -= 1

    def update(self, now: float) -> list[Alert]:
        """Returns the alerts that began or ended."""
        changed = []
        touched = self._touched
        self._touched = {}
        for key, labels in touched.items():
            if members := self._members.get(key):
                if not self.is_firing(key):
                    self.alerts[key] = Alert(self._with_incident(labels, members), {}, now)
                    self._resolved.pop(key, None)
                    changed.append(self.alerts[key])
                self.alerts[key].annotations = self._annotate(labels, members)
            elif self.is_firing(key):
                self.alerts[key].ends_at = self._resolved[key] = now
                changed.append(self.alerts[key])
        self._forget_resolved(now)
        return changed

    def _with_incident(self, labels: dict[str, str], members: dict[str, Problem]) -> dict[str, str]:
        """The label is set only as the alert begins. To Alertmanager, an alert with other labels is a new one."""
        incident = self._incident_of(next(iter(members.values())))
        return labels | {INCIDENT_LABEL: incident} if incident else labels

    def _forget_resolved(self, now: float) -> None:
        while self._resolved:
            key, ended_at = next(iter(self._resolved.items()))
            if now - ended_at < RESOLVED_LIFE and len(self._resolved) <= MAX_RESOLVED:
                return
            del self._resolved[key], self.alerts[key]
