"""Reads a whole recording into a temporary history. Its end stands for the present."""

from probewatch.contracts.records import Output
from probewatch.core.assessment import Assessment
from probewatch.core.incidents.state import CorrelationState
from probewatch.core.problems.cluster import workload_key
from probewatch.embedded.one_look import RECORDING_SOURCE, fill_from_recording
from probewatch.embedded.replay import Replay
from probewatch.errors import ProbewatchError
from probewatch.history.database import Database
from probewatch.history.retention import Retention
from probewatch.history.writer import HistoryWriter
from probewatch.settings import Settings

TIDY_EVERY = 1000


def read_recording(batches: Replay, settings: Settings) -> HistoryWriter:
    database = Database(None, "a recording")
    assessment = Assessment(CorrelationState(settings.cluster), RECORDING_SOURCE, None)
    writer = HistoryWriter(database, Retention(database, None, settings.history_bytes), RECORDING_SOURCE, assessment)
    writer.is_live = False
    count = 0

    def keep_within_bounds() -> None:
        writer.advance(assessment.now)
        while writer.tidy():
            pass
        writer.commit()
        if writer.trouble:
            raise ProbewatchError(writer.trouble)

    def add(record: Output) -> None:
        nonlocal count
        writer.add(record)
        count += 1
        if count % TIDY_EVERY == 0:
            keep_within_bounds()

    with database.explained():
        fill_from_recording(batches, settings, assessment, add)
        saved_pods = writer.presents[settings.cluster].saved_pods
        for pod in batches.look.pods if batches.look else ():
            saved_pods.setdefault(workload_key(pod.namespace, pod.workload, pod.name), []).append(pod)
        for incident in assessment.incidents(since=0):
            writer.add(incident)
        keep_within_bounds()
    return writer
