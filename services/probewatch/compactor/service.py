"""The compactor: the stage that folds `transitions` into `changes`, `summaries` and `states`."""

from contextlib import aclosing
from functools import partial

from probewatch.adapters.kafka.producer import Producer
from probewatch.adapters.kafka.stage.definition import Stage
from probewatch.adapters.kafka.stage.worker import Worker, check_topics
from probewatch.compactor.ledgers import Ledgers
from probewatch.compactor.states_topic import StatesTopic
from probewatch.settings import Settings


def stage(settings: Settings) -> Stage:
    return Stage("compactor", "transitions", "compactor-state", partial(Ledgers, settings.policy))


async def run(settings: Settings) -> None:
    compactor = stage(settings)
    async with Producer(settings) as producer:
        partitions = await producer.dependency.retry(lambda: check_topics(settings, compactor))
        async with aclosing(StatesTopic(settings, partitions)) as states:
            await Worker(settings, producer, compactor._replace(table=states)).run()
