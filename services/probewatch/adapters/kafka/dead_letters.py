"""Sets unusable inputs aside, and feeds them back."""

import logging
from base64 import b64decode, b64encode
from collections.abc import AsyncIterator

from pydantic import ValidationError

from probewatch.adapters.kafka.producer import Message, Producer
from probewatch.adapters.kafka.reader import Reader, Stored
from probewatch.contracts.records import DeadLetter, digest
from probewatch.errors import ProbewatchError
from probewatch.runtime import metrics
from probewatch.settings import Settings

log = logging.getLogger("probewatch")
TOPIC = "dead-letters"
MAX_VALUE_BYTES = 6_000_000  # In base64, this still fits the topic's 8 MiB.


def reason_for(error: Exception) -> str:
    if isinstance(error, ProbewatchError):
        return str(error)[:300]
    if not isinstance(error, ValidationError):
        return f"{type(error).__name__}: {error}"[:300]
    first = error.errors(include_input=False)[0]
    if first["type"] == "union_tag_invalid":
        return f"its schema {str(first['ctx']['tag'])[:60]!r} is unknown to this version: upgrade, then redrive"
    return f"{'.'.join(map(str, first['loc'])) or 'the record'}: {first['msg']}"[:300]


def dead_letter(topic: str, record: Stored, reason: str) -> Message:
    value = record.value or b""
    if len(value) > MAX_VALUE_BYTES:
        reason = f"{reason}; its {len(value)} bytes are too many to keep, so read them at this offset"
        value = b""
    letter = DeadLetter(
        id=digest(topic, record.partition, record.offset, record.time),
        topic=topic,
        partition=record.partition,
        offset=record.offset,
        reason=reason,
        key_base64=None if record.key is None else b64encode(record.key[:4096]).decode(),
        value_base64=b64encode(value).decode(),
    )
    metrics.DEAD_LETTERS.inc()
    log.warning("%s partition %d offset %d went to dead letters: %s", topic, record.partition, record.offset, reason)
    return Message(TOPIC, letter.id.encode(), letter.encode())


async def waiting(settings: Settings) -> AsyncIterator[DeadLetter]:
    """The letters that have not been fed back. A record with no value marks its key's letter as done."""
    async with Reader(settings, TOPIC) as reader:
        starts = await reader.starts()
        ends = await reader.ends()
        done = {r.key async for records in reader.read(starts, ends) for r in records if r.value is None}
        async for records in reader.read(starts, ends):
            for record in records:
                if record.value is not None and record.key not in done:
                    done.add(record.key)
                    try:
                        yield DeadLetter.model_validate_json(record.value)
                    except ValidationError as error:
                        log.warning("offset %d of %s is no dead letter: %s", record.offset, TOPIC, reason_for(error))


async def mark_as_done(producer: Producer, letter: DeadLetter) -> None:
    await producer.send([Message(TOPIC, letter.id.encode(), None)])


async def redrive(settings: Settings) -> AsyncIterator[DeadLetter]:
    """Only the compactor's inputs are fed back; the other topics are not probewatch's to write twice."""
    async with Producer(settings) as producer:
        async for letter in waiting(settings):
            if letter.topic == settings.topic("transitions") and letter.value_base64:
                key = None if letter.key_base64 is None else b64decode(letter.key_base64)
                await producer.send([Message("transitions", key, b64decode(letter.value_base64), letter.partition)])
                await mark_as_done(producer, letter)
                yield letter
