"""Says when a workload's revision last changed and how, for a problem, an incident, an alert and a history alike."""

from probewatch.contracts.answers import LastChange
from probewatch.contracts.states import RevisionChange
from probewatch.contracts.times import HOUR, to_datetime
from probewatch.core.problems.state import WorkloadHealth
from probewatch.core.workloads.revisions import rollback_command

LONGEST_DELAY = 24 * HOUR  # A revision that was well for longer before the trouble began is not worth undoing.


def last_change_of(workload: WorkloadHealth | None, trouble_since: float = 0) -> LastChange | None:
    change = workload.record.last_change if workload and workload.record else None
    if workload is None or change is None:
        return None
    command = change.rollback_command
    if command is None and change.previous_number and previous_was_well(workload):
        command = rollback_command(workload.namespace, workload.name, change.previous_number)
    return LastChange(
        time=to_datetime(change.at),
        revision=change.revision,
        changes=list(change.changes),
        rollback_command=command if trouble_since - change.at <= LONGEST_DELAY else None,
    )


def previous_was_well(workload: WorkloadHealth) -> bool:
    change = workload.record.last_change if workload.record else None
    return change is not None and (change.rollback_command is not None or _is_still_well(workload, change))


def _is_still_well(workload: WorkloadHealth, change: RevisionChange) -> bool:
    """Nobody may have watched the revision before, but the pods that are left of it show how it is."""
    left = [pod for pod in workload.pods.values() if pod.revision == change.previous_revision]
    return bool(left) and all(pod.ready and not pod.troubles for pod in left)
