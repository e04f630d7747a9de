"""Which rules cover a problem, and which of their alerts it joins."""

from typing import NamedTuple

from probewatch.alerter import wording
from probewatch.alerter.rules import Rule
from probewatch.alerter.state import Subject, alert_key

MILD = "warning"


class Target(NamedTuple):
    """One alert. Its severity is a label, so a rule that goes by impact has two."""

    key: str
    labels: dict[str, str]


class Match(NamedTuple):
    name: str
    rule: Rule
    usual: Target
    mild: Target | None  # It takes the place of the usual one while the impact is minor.
    waits_by_impact: bool


def find_matches(rules: dict[str, Rule], condition: str, subject: Subject) -> list[Match]:
    def target(name: str, severity: str) -> Target:
        labels = wording.labels(name, severity, subject)
        return Target(alert_key(labels), labels)

    found = []
    for name, rule in rules.items():
        if rule.is_about(condition) and rule.covers(subject):
            by_impact = rule.sets_by_impact("severity")
            usual = target(name, "critical" if by_impact else rule.severity)
            found.append(
                Match(name, rule, usual, target(name, MILD) if by_impact else None, rule.sets_by_impact("for"))
            )
    return found
