"""Fills an alert in from its problems and from the rest of the cluster."""

from probewatch.alerter import wording
from probewatch.alerter.cluster_view import ClusterView
from probewatch.alerter.outages import Outages
from probewatch.alerter.problem_table import Problem
from probewatch.alerter.rules import Rule
from probewatch.alerter.state import INCIDENT_LABEL, Alert, Subject


class Describing:
    def __init__(
        self, cluster: ClusterView, rules: dict[str, Rule], outages: Outages, runbook_url: str, page_url: str | None
    ) -> None:
        self._cluster = cluster
        self._rules = rules
        self._outages = outages
        self._runbook_url = runbook_url
        self._page_url = page_url

    def begin(self, labels: dict[str, str], first: Problem, now: float) -> Alert:
        """The incident's label is set only now. To Alertmanager, an alert with other labels is a new one."""
        incident = self._cluster.incident_of(first)
        return Alert(labels | {INCIDENT_LABEL: incident} if incident else labels, {}, now, since=first.trouble.since)

    def describe(self, alert: Alert, members: dict[str, Problem]) -> None:
        name = alert.labels["alertname"]
        latest = next(reversed(members.values()))
        if alert.labels.get("workload") != wording.OVERFLOW:
            alert.subject = self._with_labels(latest.subject)
        alert.condition = latest.condition
        alert.well_since = None
        alert.is_silenced = False
        alert.calm_since = None
        url = self._rules[name].runbook or (f"{self._runbook_url}#{name.lower()}" if self._runbook_url else "")
        read_once = {name: text for name, text in alert.annotations.items() if name == "logs"}
        alert.annotations = wording.annotations(alert.labels, members, url, self._cluster.annotations_for) | read_once
        if self._page_url:
            alert.annotations["page_url"] = wording.link_to_view(self._page_url, alert.labels)
        self._note_state(alert, "It keeps failing and recovering." if alert.flaps else "")

    def hold_of(self, alert: Alert, clock: float) -> float:
        hold = self._outages.hold_of(alert, clock)
        self._note_state(alert, hold.why if hold.until > clock or alert.is_silenced else "")
        return hold.until

    def _note_state(self, alert: Alert, state: str) -> None:
        alert.impact = self._cluster.standing_of(alert.about).impact
        texts = alert.annotations | {"impact": self._cluster.impact_in_words(alert.about), "state": state}
        alert.annotations = {name: text for name, text in texts.items() if text}

    def _with_labels(self, subject: Subject) -> Subject:
        return subject.with_labels(self._cluster.standing_of(subject).labels)
