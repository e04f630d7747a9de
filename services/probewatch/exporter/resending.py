"""Sends the changes that are in dead letters to the OTLP receiver again."""

import logging
from base64 import b64decode
from collections.abc import AsyncIterator

import aiohttp

from probewatch.adapters.kafka.dead_letters import mark_as_done, reason_for, waiting
from probewatch.adapters.kafka.producer import Producer
from probewatch.contracts.records import Change, DeadLetter, decode_record
from probewatch.errors import ProbewatchError
from probewatch.exporter.log_records import logs_of
from probewatch.exporter.receiver import Receiver, RecordsRefusedError
from probewatch.settings import Settings

log = logging.getLogger("probewatch")


async def resend(settings: Settings) -> AsyncIterator[DeadLetter]:
    """Yields each letter that the receiver has taken. Each goes alone, because an answer names no record."""
    failed = 0
    async with aiohttp.ClientSession() as session:
        receiver = Receiver(settings, session)
        async with Producer(settings) as producer:
            async for letter in waiting(settings):
                if letter.topic != settings.topic("changes"):
                    continue
                try:
                    change = decode_record(b64decode(letter.value_base64))
                    if not isinstance(change, Change) or change.cluster != settings.cluster:
                        continue
                    # A letter does not say when its record was written to Kafka, which was just after its own time.
                    await receiver.send_or_fail([logs_of(change, change.time.timestamp())])
                except (ValueError, RecordsRefusedError) as error:
                    failed += 1
                    log.warning("partition %d offset %d stays: %s", letter.partition, letter.offset, reason_for(error))
                else:
                    await mark_as_done(producer, letter)
                    yield letter
    if failed:
        raise ProbewatchError(f"{failed} could not be sent, for the reasons above. They stay in dead letters.")
