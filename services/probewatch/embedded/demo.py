"""The bundled recording: replayed in this process, or fed to a real pipeline as a live node."""

import asyncio
import time
import uuid
from pathlib import Path

from probewatch.adapters.kafka.producer import Message, Producer
from probewatch.adapters.settings import Settings
from probewatch.contracts.batches import Batch
from probewatch.contracts.readiness import Snapshot
from probewatch.contracts.records import Output
from probewatch.core.node import answers
from probewatch.embedded.batching import Batching
from probewatch.embedded.moving import moved
from probewatch.embedded.replay import fold, read_batches
from probewatch.sources.files import Skipped
from probewatch.sources.recording import Recording

FOLDER = Path(__file__).with_name("recording")
HEARTBEAT_EVERY = 10.0


def records(settings: Settings) -> list[Output]:
    return list(fold(read_batches(FOLDER, settings, Skipped(print)), settings))


def records_from_events(settings: Settings) -> list[Output]:
    return list(fold(read_batches(FOLDER / "events.jsonl.gz", settings, Skipped(print)), settings))


async def feed(settings: Settings) -> None:
    """Sends the recording as if it had just ended, then holds its last state so that there is something to look up."""
    recording = Recording(FOLDER, Skipped(print))
    inputs, node = list(recording.read(settings.labels)), recording.kubelet_node() or ""
    shift = int(time.time() - inputs[-1].at)
    batching = Batching(settings.cluster, uuid.uuid4().hex[:16], node)
    batches = [batch for item in inputs for batch in batching.feed(moved(item, shift))]
    machine = batching.machines[node]
    batches += filter(None, [machine.take_batch(closing=True)])
    pods = answers.current_pods(machine)
    entries = [answers.entry(machine, pod, answers.evidence(machine, pod, answers.Patience())) for pod in pods]
    sequence, epoch = machine.state.sequence, machine.state.epoch
    async with Producer(settings) as producer:
        while True:
            now, sequence = time.time(), sequence + 1
            for entry in entries:
                entry.confirmed = now
            snapshot = Snapshot(cluster=settings.cluster, node=node, version=int(now * 1e6), sent=now, entries=entries)
            messages = [Message("transitions", batch.key(), batch.encode()) for batch in batches]
            await producer.deliver([*messages, Message("readiness", snapshot.key(), snapshot.encode())])
            await asyncio.sleep(HEARTBEAT_EVERY)
            heartbeat = Batch(
                cluster=settings.cluster, node=node, source="agent", epoch=epoch, sequence=sequence, watermark=now
            )
            batches = [heartbeat]
