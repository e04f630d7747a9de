"""What an answer about some workloads leaves out, or cannot show."""

from collections.abc import Mapping
from typing import NamedTuple

from probewatch.contracts.wording import counted, some_of
from probewatch.core.problems.cluster import COLLECTOR, ClusterHealth
from probewatch.core.problems.intent import IGNORE, intent_of, intent_of_node
from probewatch.core.problems.state import WorkloadHealth
from probewatch.core.problems.workloads import JOBS, starting_pods


class Remark(NamedTuple):
    """For most workloads every field is false."""

    starting: int
    is_ignored: bool
    is_uncounted: bool  # Its controller was not read.
    mistakes: tuple[str, ...]  # These are in its annotations.


def remark_on(health: ClusterHealth, workload: WorkloadHealth, now: float) -> Remark:
    intent = intent_of(health, workload)
    is_uncounted = workload.record is None and not workload.name.startswith(("Pod/", *JOBS))
    return Remark(starting_pods(health, workload, now), intent.is_ignored, is_uncounted, intent.mistakes)


def remarks_in_words(health: ClusterHealth, remarks: Mapping[str, Remark]) -> list[str]:
    """`remarks` are by the keys of workloads."""
    collector = health.nodes.get(COLLECTOR)
    sentences = [collector.limit] if collector and collector.limit else []
    if uncounted := sum(each.is_uncounted for each in remarks.values()):
        which = counted(uncounted, "workload")
        sentences.append(f"The controller of {which} was not read, so a pod that is missing there would not show.")
    if ignored := sum(each.is_ignored for each in remarks.values()):
        sentences.append(f"{IGNORE} leaves out {counted(ignored, 'workload')}.")
    mistakes = [f"{key}: {mistake}" for key, each in remarks.items() for mistake in each.mistakes]
    for name, node in health.nodes.items():
        if node.annotations:
            mistakes += [f"Node {name}: {mistake}" for mistake in intent_of_node(health, name).mistakes]
    if mistakes:
        sentences.append(f"An annotation is not used, because it cannot be read. {some_of(sorted(mistakes))}.")
    return sentences
