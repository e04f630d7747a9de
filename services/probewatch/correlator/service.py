"""The correlator: the stage that folds `cluster-changes` into `incidents`, and the forwarder that feeds it."""

from collections import Counter
from typing import cast

from msgspec import DecodeError, msgpack

from probewatch.adapters.kafka.producer import Message, Producer
from probewatch.adapters.kafka.stage.definition import Loss, OnError, Stage
from probewatch.adapters.kafka.stage.worker import Worker, check_topics
from probewatch.contracts.bundles import StateBundle, decode_bundle
from probewatch.contracts.cloud_events import incident_headers
from probewatch.core.incidents.fold import FoldState, IncidentFold
from probewatch.correlator.forwarder import forward
from probewatch.runtime import metrics
from probewatch.runtime.memory import return_large_buffers
from probewatch.runtime.service import together
from probewatch.settings import Settings


class Clusters:
    def __init__(self, saved: bytes | None) -> None:
        self.state = msgpack.decode(saved, type=FoldState) if saved else FoldState()
        self.fold = IncidentFold(self.state)

    def apply(self, value: bytes, broker_time: float, on_error: OnError) -> list[Message]:
        try:
            record = decode_bundle(value)
        except DecodeError as error:
            on_error(error)
            return []
        incidents = self.fold.apply(record, broker_time, on_error) if isinstance(record, StateBundle) else []
        metrics.report_dropped(Counter(pod=self.fold.take_dropped()))
        return [Message("incidents", each.key(), each.encode(), headers=incident_headers(each)) for each in incidents]

    def lose_input(self, until: float, cause: Loss) -> list[Message]:
        self.fold.lose_input()
        return []


STAGE = Stage("correlator", "cluster-changes", "correlator-state", Clusters)


async def run(settings: Settings) -> None:
    return_large_buffers()
    async with Producer(settings) as producer:
        partitions = await producer.dependency.retry(lambda: check_topics(settings, STAGE))
        worker = Worker(settings, producer, STAGE)

        def held() -> dict[int, IncidentFold]:
            return {number: cast(Clusters, each).fold for number, each in worker.folds().items()}

        await together(worker.run(), forward(settings, producer, partitions, held))
