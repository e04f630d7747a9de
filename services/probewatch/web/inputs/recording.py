"""Reads an input that has an end into a temporary history. Its end stands for the present."""

from probewatch.contracts.answers import Incident
from probewatch.contracts.records import Output
from probewatch.core.assessment import Assessment
from probewatch.core.incidents.state import CorrelationState
from probewatch.core.problems.cluster import workload_key
from probewatch.embedded.look import is_from_one_look
from probewatch.embedded.one_look import RECORDING_SOURCE, fill_from_recording
from probewatch.embedded.replay import Replay
from probewatch.errors import ProbewatchError
from probewatch.history.database import Database
from probewatch.history.retention import Retention
from probewatch.history.writer import HistoryWriter
from probewatch.settings import Settings

TIDY_EVERY = 1000


class TemporaryHistory:
    def __init__(self, settings: Settings, assessment: Assessment) -> None:
        self._assessment = assessment
        self._count = 0
        database = Database(None, "a recording")
        retention = Retention(database, None, settings.history_bytes)
        self.writer = HistoryWriter(database, retention, assessment.source, assessment)
        self.writer.is_live = False

    def add(self, record: Output | Incident) -> None:
        self.writer.add(record)
        self._count += 1
        if self._count % TIDY_EVERY == 0:
            self._keep_within_bounds()

    def finish(self) -> HistoryWriter:
        self.writer.has_ended = True
        self._keep_within_bounds()
        if is_from_one_look(self._assessment):
            self.writer.timelines.trust_one_look(self._assessment.cluster)
        return self.writer

    def _keep_within_bounds(self) -> None:
        writer = self.writer
        writer.advance(self._assessment.now)
        while writer.tidy():
            pass
        writer.commit()
        if writer.trouble:
            raise ProbewatchError(writer.trouble)


def read_recording(batches: Replay, settings: Settings) -> HistoryWriter:
    assessment = Assessment(CorrelationState(settings.cluster), RECORDING_SOURCE, None)
    history = TemporaryHistory(settings, assessment)
    with history.writer.database.explained():
        fill_from_recording(batches, settings, assessment, history.add, history.writer.note_states)
        saved_pods = history.writer.presents[settings.cluster].saved_pods
        for pod in batches.look.pods if batches.look else ():
            saved_pods.setdefault(workload_key(pod.namespace, pod.workload, pod.name), []).append(pod)
        for incident in assessment.incidents(since=0):
            history.add(incident)
        return history.finish()
