"""Reads Kafka or a cluster once into a temporary history, so that a command answers as `serve` would."""

import time

from probewatch.adapters.kafka.follower import Follower
from probewatch.adapters.kafka.outputs import RecentIds, decoded
from probewatch.adapters.kafka.reader import Stored
from probewatch.contracts.records import Change, Output
from probewatch.core.availability.stays import KINDS
from probewatch.embedded.one_look import assess_cluster
from probewatch.history.writer import HistoryWriter
from probewatch.queries.from_kafka import assess_kafka
from probewatch.settings import Settings
from probewatch.web.inputs.recording import TemporaryHistory

ONLY_THE_PRESENT = (
    "Kafka has only the replicas that are wanted now, so in the past a workload wants the pods that it had. "
    "`probewatch serve` remembers them."
)
ONE_LOOK = "Pod status shows a workload only since the last of its pods changed, and shows no pod that has gone."
_KINDS = tuple(f'"kind":"{kind}"'.encode() for kind in (*KINDS, "gap"))


async def read_kafka_once(settings: Settings, namespace: str | None) -> HistoryWriter:
    assessment = await assess_kafka(settings, namespace, None)
    assessment.limits.append(ONLY_THE_PRESENT)
    history = TemporaryHistory(settings, assessment)
    of_cluster = f"{settings.cluster}/".encode()
    prefixes = (of_cluster + f"{namespace}/".encode(), of_cluster + b"/") if namespace else (of_cluster,)
    recent = RecentIds()

    def is_wanted(record: Stored) -> bool:
        return (record.key or b"").startswith(prefixes) and any(kind in (record.value or b"") for kind in _KINDS)

    async def add(records: list[Stored]) -> None:
        for change in decoded(filter(is_wanted, records), recent):
            if isinstance(change, Change) and not change.replayed:
                history.add(change)

    await Follower(settings, "changes", add).read_to_the_end()
    writer = history.finish()
    if assessment.faults:
        writer.now = time.time()  # A span counts back from now, and what the states have not reached is unknown.
    return writer


async def look_at_cluster(settings: Settings, namespace: str | None) -> HistoryWriter:
    records: list[Output] = []
    assessment = await assess_cluster(settings, namespace, None, records.append)
    assessment.limits.append(ONE_LOOK)
    history = TemporaryHistory(settings, assessment)
    for record in records:
        history.add(record)
    return history.finish()
