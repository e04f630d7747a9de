"""Opens the problems that 0.1.0 and 0.2.0 saved, each as the change that began it.

They stand until the states of their pods have been read. What counts after that is a kill whose alert is still held.
"""

from collections.abc import Iterator

from probewatch.alerter.state import SavedProblem
from probewatch.contracts.faults import KILLS
from probewatch.contracts.records import Change
from probewatch.contracts.states import Update
from probewatch.core.problems.retelling import Retelling


def updates_from(problems: dict[str, list[SavedProblem]]) -> Iterator[Update]:
    """It empties `problems`. The time of each update is when its problem arrived."""
    while problems:
        retelling = Retelling()
        for saved in problems.popitem()[1]:
            change = Change.model_validate_json(saved.encoded)
            is_over = saved.pod_left or (saved.ended_at is not None and saved.condition not in KILLS)
            if is_over or change.replayed:
                continue
            key, record, _ = retelling.apply(change, saved.latest_at - saved.clock_lead)
            if record and record.troubles:
                trouble = record.troubles[-1]
                trouble.since = min(trouble.since, saved.began_at - saved.clock_lead)
                trouble.learnt_at = max(trouble.changed_at, saved.held_from - saved.clock_lead)
                trouble.ended_at = saved.ended_at and saved.ended_at - saved.clock_lead
                yield Update(key, record, saved.received_at)
