"""Says when a workload's revision last changed and how, for a problem, an incident, an alert and a history alike."""

from probewatch.contracts.answers import LastChange
from probewatch.contracts.times import HOUR, to_datetime
from probewatch.core.problems.state import WorkloadHealth
from probewatch.core.workloads.revisions import rollback_command

LONGEST_DELAY = 24 * HOUR  # A revision that was well for longer before the trouble began is not worth undoing.


def last_change_of(workload: WorkloadHealth | None, trouble_since: float = 0) -> LastChange | None:
    change = workload.record.last_change if workload and workload.record else None
    if workload is None or change is None:
        return None
    was_well = previous_was_well(workload)
    command = None
    if change.previous_number and was_well is not False and trouble_since - change.at <= LONGEST_DELAY:
        command = rollback_command(workload.namespace, workload.name, change.previous_number)
    return LastChange(
        time=to_datetime(change.at),
        revision=change.revision,
        changes=list(change.changes),
        rollback_command=command,
        previous_was_well=was_well,
    )


def previous_was_well(workload: WorkloadHealth) -> bool | None:
    """If nobody watched the revision before, the pods that are left of it may still show how it is."""
    change = workload.record.last_change if workload.record else None
    if change is None:
        return None
    left = [pod for pod in workload.pods.values() if pod.revision == change.previous_revision]
    if change.previous_was_well or not left:
        return change.previous_was_well
    return all(pod.ready and not pod.troubles for pod in left)
