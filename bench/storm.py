"""The input of a storm: every readiness probe of a cluster fails every 10 s for 10 minutes, then recovers."""

import time

from probewatch.adapters.kafka.producer import Message, Producer
from probewatch.core.ledger.fold import Fold
from probewatch.core.ledger.policy import Policy
from tests.model.pods import Probe, plan
from tests.model.simulation import Simulation

PODS_PER_NODE = 30
FAILURES_PER_POD = 60


def one_node():
    """What the real node machine sends, at most once a second as the agent does. The last batch asks for summaries."""
    simulation = Simulation(time.time() // 3600 * 3600 + 60, step=1, node="NODE").run(1)
    for index in range(PODS_PER_NODE):
        readiness = Probe("readiness", plan("S" * 9 + "F" * FAILURES_PER_POD), period=10)
        others = [Probe(kind, plan(""), period=10) for kind in ("startup", "liveness")]
        simulation.add(f"checkout-5d8f7c9b6d-NODE-{index}", readiness, *others)
    simulation.run(30).wipe_agent()  # The pods are there before the agent, as in a running cluster.
    simulation.spool.clear()
    simulation.kafka_up = False
    batches = [*simulation.run(700).spool, simulation.machine.take_batch(closing=True)]
    batches[-1].end = True
    return batches


def outputs_of(batches):
    fold = Fold()
    return [output.encode() for batch in batches for output in fold.apply(batch, batch.watermark, Policy())]


async def send(settings, batches, nodes):
    async with Producer(settings) as producer:
        for batch in batches:
            key = batch.key()
            value = batch.encode()
            names = (b"node-%04d" % number for number in range(nodes))
            await producer.deliver(
                [Message("transitions", key.replace(b"NODE", n), value.replace(b"NODE", n)) for n in names]
            )
