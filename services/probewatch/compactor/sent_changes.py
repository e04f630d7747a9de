"""Recognises the changes that a compactor of 0.1.0 has already sent.

An id is a hash of the whole record, and this release's changes have more fields. So consumers could not drop a repeat
of one of those, and it must not be sent.
"""

import logging
from collections import Counter
from contextlib import aclosing

from msgspec import DecodeError, Struct, json

from probewatch.adapters.kafka.producer import Message
from probewatch.adapters.kafka.reader import Reader
from probewatch.adapters.kafka.stage.definition import IsNew
from probewatch.errors import RefusedError
from probewatch.settings import Settings

log = logging.getLogger("probewatch")
MAX_REMEMBERED = 200_000
CLOCK_SLACK = 60.0  # The broker stamps an input, and the compactor its outputs.


class _Identity(Struct, frozen=True):
    """These fields tell two changes apart, and both releases give them the same values."""

    cluster: str
    kind: str
    time: str
    node: str | None = None
    pod_uid: str | None = None
    container: str | None = None
    probe: str | None = None
    cause: str | None = None
    restart_count: int | None = None
    replayed: bool = False


def _identity_of(value: bytes | None) -> int | None:
    try:
        return hash(json.decode(value or b"", type=_Identity))
    except (DecodeError, UnicodeError):
        return None


async def read_sent_changes(settings: Settings, since: float) -> IsNew | None:
    sent = Counter[int | None]()
    try:
        async with Reader(settings, "changes") as reader:
            starts = await reader.offsets_at(since - CLOCK_SLACK)
            async with aclosing(reader.read_in_order(starts, await reader.ends())) as reading:
                async for records in reading:
                    sent.update(_identity_of(record.value) for record in records)
                    if len(sent) >= MAX_REMEMBERED:
                        break
    except RefusedError as error:
        log.warning("after an upgrade from 0.1.0, some changes may be sent again: %s", error)
    del sent[None]
    if not sent:
        return None

    def is_new(message: Message) -> bool:
        if message.topic != "changes" or not sent[identity := _identity_of(message.value)]:
            return True
        sent[identity] -= 1
        return False

    return is_new
