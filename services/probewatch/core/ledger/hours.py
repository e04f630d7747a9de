"""Adds counts to their hours, and closes each hour when it is due.

An open hour is a table. A closed one is compressed, and is opened again if late counts arrive. For `revise_for`
those give a revision of its summary, and after that an addition. A sender's counts are cumulative, so a later one
replaces an earlier one and a repeat changes nothing.
"""

import zlib

from msgspec import msgpack

from probewatch.contracts.batches import Batch
from probewatch.contracts.times import HOUR, hour_of
from probewatch.core.ledger import summaries
from probewatch.core.ledger.context import Ledger
from probewatch.core.ledger.state.hours import EpochCounts, Hour, PackedHour, Row, RowKey

MAX_OPEN_HOURS = 48
MAX_PACKED_HOURS = 48
MAX_EPOCHS_PER_ROW = 64
BACKLOG_AFTER = 60.0  # An hour that is this long overdue is taken to be part of a backlog.


def hour_at(ledger: Ledger, time: float, pod_uid: str) -> Hour:
    state = ledger.state
    start = hour_of(time)
    hour = state.hours.get(start)
    if hour is None:
        packed = state.packed_hours.pop(start, None)
        hour = msgpack.decode(zlib.decompress(packed.compressed), type=Hour) if packed else Hour()
        state.hours[start] = hour
    hour.names[pod_uid] = state.pods[pod_uid].name
    return hour


def row_at(ledger: Ledger, time: float, key: RowKey) -> Row:
    pod_uid, _, _ = key
    rows = hour_at(ledger, time, pod_uid).rows
    row = rows.get(key)
    if row is None:
        row = rows[key] = Row()
    return row


def add_counts(ledger: Ledger, batch: Batch) -> None:
    """Most of the compactor's input is counts, so this loop does as little as it can."""
    epoch = batch.epoch
    by_agent = batch.source == "agent"
    sequence = batch.sequence
    pods = ledger.state.pods
    start = None
    hour = None
    for count in batch.counts:
        if hour is None or count.hour != start:
            start = count.hour
            hour = hour_at(ledger, count.hour, count.pod_uid)
        key = (count.pod_uid, count.container, count.probe)
        row = hour.rows.get(key)
        if row is None:
            row = hour.rows[key] = Row()
        hour.names[count.pod_uid] = pods[count.pod_uid].name
        counts = EpochCounts(
            epoch,
            by_agent,
            count.failures,
            count.successes,
            count.errors,
            count.flakes,
            count.unready_seconds,
            count.observed_seconds,
            count.exact,
            count.complete,
            count.state,
            count.classes or None,
            count.counted_since,
            sequence,
        )
        if count.timing:
            counts.timing = count.timing.encode()
            counts.is_slow = count.timing.is_slow
        row.epochs = _with_counts(row.epochs, counts)


def _with_counts(epochs: tuple[EpochCounts, ...], new: EpochCounts) -> tuple[EpochCounts, ...]:
    """Replaces the same sender's unfinished counts with `new`, and keeps all others."""
    kept = []
    for old in epochs[-MAX_EPOCHS_PER_ROW:]:
        same_sender = old.epoch == new.epoch and old.by_agent == new.by_agent
        if same_sender and old.sequence > new.sequence:
            return epochs  # `new` was resent from dead letters, and later counts have superseded it.
        if old.complete or not same_sender:
            kept.append(old)
        elif new.timing is None and new.failures:  # It has not changed, so the sender has left it out.
            new.timing = old.timing
            new.is_slow = old.is_slow
    return (*kept, new)


def close_due(ledger: Ledger, *, revise: bool) -> None:
    """Publishes and compresses the hours that have ended.

    Late counts are published only with `revise`. It is off between ticks, so that a backlog gives one revision.
    """
    state = ledger.state
    for start in sorted(state.hours):
        hour = state.hours[start]
        closes_at = start + HOUR + ledger.policy.close_after
        is_late = hour.closed or closes_at + BACKLOG_AFTER <= state.clock
        is_due = closes_at <= state.clock and (revise or not is_late)
        if is_due or len(state.hours) > MAX_OPEN_HOURS:
            summaries.publish(ledger, start, hour, final=True, addition=_is_addition(ledger, start, hour))
            _pack(ledger, start)
    if revise:
        _forget_old(ledger)


def _revisable_until(ledger: Ledger, start: int) -> float:
    return start + HOUR + ledger.policy.close_after + ledger.policy.revise_for


def _is_addition(ledger: Ledger, start: int, hour: Hour) -> bool:
    """Whether the hour's counts came too late for a revision.

    An hour that was open all along gets its ordinary summary, however far the clock has jumped.
    """
    deadline = _revisable_until(ledger, start)
    return deadline <= ledger.state.clock and (hour.closed or deadline <= ledger.state.reviewed_at)


def publish_open(ledger: Ledger) -> None:
    for start, hour in sorted(ledger.state.hours.items()):
        summaries.publish(ledger, start, hour, final=False, addition=False)


def _pack(ledger: Ledger, start: int) -> None:
    hour = ledger.state.hours.pop(start)
    hour.closed = True
    latest = [row.epochs[-1] for row in hour.rows.values() if row.epochs]
    complete = all(counts.complete for counts in latest if counts.by_agent)
    ledger.state.packed_hours[start] = PackedHour(complete, zlib.compress(msgpack.encode(hour), 1))


def _forget_old(ledger: Ledger) -> None:
    """An hour that its agent never finished is kept, so that the rest of it can be added without counting twice."""
    state = ledger.state
    for start, packed in sorted(state.packed_hours.items()):
        expired = _revisable_until(ledger, start) <= state.clock
        if (expired and packed.complete) or len(state.packed_hours) > MAX_PACKED_HOURS:
            del state.packed_hours[start]
