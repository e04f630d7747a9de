"""Decodes the records of `changes` and `summaries`, and drops their repeats."""

import logging
from collections.abc import Iterable, Iterator

from pydantic import ValidationError

from probewatch.adapters.kafka.dead_letters import reason_for
from probewatch.adapters.kafka.reader import Stored
from probewatch.contracts.records import Output, decode_record
from probewatch.runtime import metrics

log = logging.getLogger("probewatch")


class RecentIds:
    """Recognises a repeat of any of the last `size` records, at least. It keeps hashes, which take less memory."""

    def __init__(self, size: int = 500_000) -> None:
        self._size = size
        self._newer = set[int]()
        self._older = set[int]()

    def is_new(self, record_id: str) -> bool:
        if not record_id:
            return True
        short = hash(record_id)
        if short in self._newer or short in self._older:
            return False
        if len(self._newer) >= self._size:
            self._older = self._newer
            self._newer = set()
        self._newer.add(short)
        return True


def decode_or_skip(stored: Stored) -> Output | None:
    try:
        return decode_record(stored.value or b"")
    except ValidationError as error:
        skip(stored, error)
        return None


def skip(stored: Stored, error: ValidationError) -> None:
    metrics.DROPPED.labels("unreadable_record").inc()
    log.warning("skipped partition %d offset %d: %s", stored.partition, stored.offset, reason_for(error))


def decoded(records: Iterable[Stored], recent: RecentIds) -> Iterator[Output]:
    for stored in records:
        record = decode_or_skip(stored)
        if record and recent.is_new(record.id):
            yield record
