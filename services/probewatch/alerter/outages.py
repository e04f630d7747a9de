"""An alert is about an outage. So it can outlast the problems that began it, and this decides for how long.

People delete the pods that they are paged for. That ends those pods' problems, and the new pods have none until they
have had their time to start. Meanwhile the workload is as broken as before.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

from probewatch.alerter.cluster_view import ClusterView
from probewatch.alerter.rules import Rule
from probewatch.alerter.state import Alert
from probewatch.contracts.faults import KILLS, WARNINGS
from probewatch.contracts.times import spoken_duration, to_datetime
from probewatch.core.problems.blockage import FIRST_MINUTE
from probewatch.core.problems.state import WorkloadHealth
from probewatch.core.problems.stuck import STUCK_AFTER
from probewatch.core.problems.workloads import wanted_of

REPLACED_WITHIN = 45.0  # A pod has 30 s to end, and some controllers make the next one only then.
# A large workload always has a pod that is starting. One that was broken would be a problem after this time.
CALM_FOR = STUCK_AFTER + FIRST_MINUTE
NOT_WELL = "Its pods have changed, but it is not well yet."


class Hold(NamedTuple):
    until: float  # It is asked again then, and whenever its workload changes.
    why: str = ""


OVER = Hold(-math.inf)


class Outages:
    def __init__(self, cluster: ClusterView, rules: dict[str, Rule], flap_seconds: float) -> None:
        self._cluster = cluster
        self._rules = rules
        self._flap_seconds = flap_seconds

    def hold_of(self, alert: Alert, clock: float) -> Hold:
        """For an alert that fires, and that has no problem left."""
        subject = alert.about
        standing = self._cluster.standing_of(subject)
        if clock < standing.silenced_until:
            alert.is_silenced = True
            return Hold(clock, f"It has not recovered, but is silenced until {_spoken(standing.silenced_until)}.")
        if standing.is_excused or not self._is_still_wanted(alert, standing.labels):
            return OVER
        workload = self._cluster.health.workloads.get(subject.workload_key or "")
        if workload and workload.record and workload.record.wanted == 0:
            return OVER
        if workload and not self._is_well(workload, alert, clock):
            alert.well_since = None
            return Hold(alert.calm_since + CALM_FOR if alert.calm_since else math.inf, NOT_WELL)
        alert.well_since = min(alert.well_since or clock, clock)
        exists = workload is not None or subject.node in self._cluster.health.nodes
        if alert.flaps and exists:
            span = spoken_duration(self._flap_seconds)
            why = f"It is well for now, but keeps failing. This resolves once it has been well for {span}."
            return Hold(alert.well_since + self._flap_seconds, why)
        last_known = workload or self._cluster.health.state.emptied.get(subject.workload_key or "")
        if subject.workload and last_known and last_known.lost_pod_at:
            alert.replaced_by = min(last_known.lost_pod_at, alert.well_since) + REPLACED_WITHIN
        return Hold(alert.replaced_by)

    def await_replacements(self, alerts: Iterable[Alert], clock: float) -> None:
        """For restored alerts. A workload that has no pod now may have lost its last one only a moment ago."""
        for alert in alerts:
            subject = alert.about
            if alert.firing and subject.workload and subject.workload_key not in self._cluster.health.workloads:
                alert.replaced_by = max(alert.replaced_by, clock + REPLACED_WITHIN)

    def _is_still_wanted(self, alert: Alert, labels: tuple[tuple[str, str], ...]) -> bool:
        """The rules may have been changed in order to end it."""
        rule = self._rules.get(alert.labels["alertname"])
        if rule is None or not rule.covers(alert.about.with_labels(labels)):
            return False
        return rule.sets_by_impact("severity") or rule.severity == alert.labels.get("severity")

    def _is_well(self, workload: WorkloadHealth, alert: Alert, clock: float) -> bool:
        serving = self._cluster.health.serving(workload)
        wanted = wanted_of(workload)
        if wanted and not serving:
            alert.calm_since = None
            return False
        if alert.condition in WARNINGS or alert.condition in KILLS:  # It was never about a pod that is out of service.
            return True
        has_an_unready_pod = any(each.kind == "unready" for pod in workload.pods.values() for each in pod.troubles)
        if has_an_unready_pod or self._cluster.has_a_problem(workload):
            alert.calm_since = None
            return False
        if serving >= max(wanted, len(workload.pods)):
            return True
        alert.calm_since = min(alert.calm_since or clock, clock)
        return clock >= alert.calm_since + CALM_FOR


def _spoken(moment: float) -> str:
    return f"{to_datetime(moment):%Y-%m-%d %H:%M} UTC"
