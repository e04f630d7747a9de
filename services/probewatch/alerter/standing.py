"""How a problem's workload or node stands as a whole, which decides how soon and how loudly the problem pages."""

import math
from typing import NamedTuple

from probewatch.contracts.states import Trouble
from probewatch.contracts.vocabulary import Impact
from probewatch.core.problems.cluster import ClusterHealth
from probewatch.core.problems.intent import intent_of, intent_of_node
from probewatch.core.problems.state import WorkloadHealth
from probewatch.core.problems.workloads import belongs_to_its_node, impact_of, is_excused, names_no_cause


class Standing(NamedTuple):
    """It holds only what seldom changes, because each change has all the workload's problems reviewed."""

    impact: Impact = "major"
    impact_with_one_less: Impact = "major"
    is_excused: bool = False
    silenced_until: float = 0
    overdue_at: float = math.inf  # From then on the workload itself has waited long enough, however new its pods are.
    labels: tuple[tuple[str, str], ...] = ()  # These are its own and its Namespace's.


def standing_of(health: ClusterHealth, workload: WorkloadHealth, own_troubles: tuple[Trouble, ...] = ()) -> Standing:
    serving = health.serving(workload)
    overdue = (each.due_at or each.since for each in own_troubles if names_no_cause(each))
    return Standing(
        impact_of(health, workload, serving),
        impact_of(health, workload, serving - 1),
        is_excused(health, workload),
        intent_of(health, workload).silenced_until,
        min(overdue, default=math.inf),
        tuple(health.labels_of(workload, with_its_pods=False).items()),
    )


def standing_of_node(health: ClusterHealth, name: str | None) -> Standing:
    impact: Impact = "minor" if was_drained(health, name) else "major"
    return Standing(impact, impact, silenced_until=intent_of_node(health, name).silenced_until)


def was_drained(health: ClusterHealth, name: str | None) -> bool:
    """Somebody has taken the node out of service, and so most likely has stopped it too."""
    trouble = health.node_trouble(name, "node_not_ready")
    if not (name and trouble and trouble.cordoned):
        return False
    return all(belongs_to_its_node(health.workloads[key].name) for key, _ in health.pods_on(name))
