"""Reads a whole recording into a temporary history. Its end stands for the present."""

from collections.abc import Iterable

from probewatch.adapters.settings import Settings
from probewatch.contracts.batches import Batch
from probewatch.contracts.records import Output
from probewatch.core.assessment import Assessment
from probewatch.core.incidents.state import CorrelationState
from probewatch.embedded.assessing import RECORDING_SOURCE, fill_from_recording
from probewatch.web.keeper import Keeper
from probewatch.web.store.database import Database
from probewatch.web.store.retention import Retention

TIDY_EVERY = 1000


def read_recording(batches: Iterable[Batch], settings: Settings) -> Keeper:
    database = Database(None, "a recording")
    assessment = Assessment(CorrelationState(settings.cluster), RECORDING_SOURCE, None)
    keeper = Keeper(database, Retention(database, None, settings.history_bytes), RECORDING_SOURCE, assessment)
    keeper.is_live, count = False, 0

    def keep_within_bounds() -> None:
        keeper.advance(assessment.now)
        while keeper.tidy():
            pass
        keeper.commit()

    def add(record: Output) -> None:
        nonlocal count
        keeper.add(record)
        count += 1
        if count % TIDY_EVERY == 0:
            keep_within_bounds()

    with database.explained():
        fill_from_recording(batches, settings, assessment, add)
        for incident in assessment.incidents(since=0):
            keeper.add(incident)
        keep_within_bounds()
    return keeper
