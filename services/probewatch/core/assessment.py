"""Gives the three answers about one cluster from its states and records: problems, incidents and findings."""

import math
from functools import cached_property
from typing import TYPE_CHECKING

from probewatch.contracts.answers import Finding, Incident, Problem
from probewatch.contracts.records import Change, Output, Summary
from probewatch.contracts.times import DEFAULT_SPAN
from probewatch.core.incidents.correlation import Correlation
from probewatch.core.incidents.state import CorrelationState
from probewatch.core.problems.cluster import MAX_PODS
from probewatch.core.problems.freshness import Freshness, doubts_about_sources
from probewatch.core.problems.report import problems_of

if TYPE_CHECKING:
    from probewatch.core.advice.advisor import Advisor, Doubt

MAX_INCIDENTS = 50_000


def evidence_since(since: float, until: float) -> float:
    """From here on records must be read for the findings of a span, so that a narrower one gives no others."""
    return max(0, min(since, until - DEFAULT_SPAN))


class Assessment:
    """Findings are of the trouble since `advice_since`. If that is None, no evidence for them is kept."""

    def __init__(self, state: CorrelationState, source: str, advice_since: float | None) -> None:
        self.state = state
        self.cluster = state.cluster
        self.source = source
        self.advice_since = advice_since
        self._correlation = Correlation(state)
        self.health = self._correlation.health
        self.now = 0.0
        self.seen_until = math.inf  # A live source that knows it says how far its senders have reported.
        self.limits_of_advice: list[str] = []
        self.limits: list[str] = []  # These say what this kind of source can never show.
        self.faults: list[str] = []  # These say why the source may not show the present.
        self._incidents: dict[str, Incident] = {}

    @cached_property
    def advisor(self) -> "Advisor":
        from probewatch.core.advice.advisor import BOUNDS, Advisor  # `status` starts sooner without it.

        return Advisor(self.cluster, self.health, BOUNDS)

    def add_evidence(self, record: Output) -> None:
        if self.advice_since is None:
            return
        if isinstance(record, Change):
            self.advisor.add_change(record)
        elif isinstance(record, Summary):
            self.advisor.add_summary(record)

    def advance(self, now: float) -> list[Incident]:
        """Every record from before `now` must have been added. Returns the incidents that have changed."""
        self.now = max(self.now, now)
        changed = self._correlation.advance(self.now)
        for incident in changed:
            self.add_incident(incident)
        return changed

    def note_freshness(self, freshness: Freshness, now: float) -> None:
        """For a live source. The answers are then as of the time that it has reached."""
        self.now = freshness.folded_until or now
        self.seen_until = freshness.seen_until
        self.faults = list(filter(None, [freshness.doubt(now)]))

    def review(self) -> None:
        """For the end of the input, whose last records `advance` would leave to a later review."""
        for _ in range(2):  # A node's incident holds its workloads back for one review.
            for incident in self._correlation.review(self.now):
                self.add_incident(incident)

    def add_incident(self, incident: Incident) -> None:
        known = self._incidents.get(incident.incident_id)
        if known is None or incident.revision >= known.revision:
            self._incidents.pop(incident.incident_id, None)
            self._incidents[incident.incident_id] = incident
        if len(self._incidents) > MAX_INCIDENTS:
            del self._incidents[next(iter(self._incidents))]
            if (limit := f"Only the last {MAX_INCIDENTS} incidents are kept.") not in self.limits:
                self.limits.append(limit)

    def problems(self) -> list[Problem]:
        return problems_of(self.cluster, self.health, self.now)

    def incidents(self, since: float) -> list[Incident]:
        """Those that have not ended come first, and then the latest."""
        found = [each for each in self._incidents.values() if each.ended is None or each.ended.timestamp() >= since]
        return sorted(found, key=lambda each: (each.ended is not None, -each.began.timestamp(), each.incident_id))

    def findings(self) -> list[Finding]:
        keys = sorted(self.advisor.state.workloads)
        return [each for key in keys for each in self.advisor.findings(key, self.now, self.advice_since or 0)]

    def doubts(self) -> "list[Doubt]":
        keys = sorted(self.advisor.state.workloads)
        return [each for key in keys for each in self.advisor.doubts(key, self.now, self.advice_since or 0)]

    def reasons_to_be_unsure(self) -> list[str]:
        """With any of these, a lack of problems does not mean that all is well."""
        reasons = [*self.faults, *doubts_about_sources(self.health)]
        if self.health.left_out:
            reasons.append(f"There are more than {MAX_PODS} pods, and the rest are left out.")
        return reasons
