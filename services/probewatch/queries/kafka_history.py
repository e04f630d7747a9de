"""Reads history from Kafka: only the partitions and the offsets that can hold it."""

import sqlite3
import time
from collections.abc import Callable
from contextlib import closing

from probewatch.adapters.kafka.follower import Follower, Place
from probewatch.adapters.kafka.outputs import RecentIds, decoded
from probewatch.adapters.kafka.producer import partition_of
from probewatch.adapters.kafka.reader import Reader, Stored
from probewatch.contracts.records import Change, Output
from probewatch.contracts.times import DEFAULT_SPAN, to_datetime
from probewatch.core.selection import Selection
from probewatch.errors import ProbewatchError
from probewatch.queries.history import History
from probewatch.settings import Settings

CLOCK_SLACK = 60.0  # Kafka stamps a record after its change happened, unless the node's clock is ahead.


async def read_history(settings: Settings, history: History) -> None:
    history.until = time.time()
    selection = history.selection = history.selection._replace(
        since=history.selection.since or time.time() - DEFAULT_SPAN
    )
    namespace = f"{selection.cluster}/{selection.namespace}/" if selection.namespace else f"{selection.cluster}/"
    for topic in ("changes", "summaries"):
        async with Reader(settings, topic) as reader:
            await _read(reader, history, [namespace + selection.pod] if selection.pod else None, namespace)
    if history.nodes:
        async with Reader(settings, "changes") as reader:
            await _read(reader, history, [f"{selection.cluster}//{node}" for node in history.nodes], "")


async def _read(reader: Reader, history: History, keys: list[str] | None, prefix: str) -> None:
    wanted = {key.encode() for key in keys or ()}
    partitions = {partition_of(key, len(reader.partitions)) for key in wanted} or set(reader.partitions)
    starts = await reader.offsets_at((history.selection.since or 0) - CLOCK_SLACK, partitions)
    oldest = await reader.starts(partitions)
    ends = await reader.ends(partitions)
    recent = RecentIds()
    # Where reading begins at the oldest record that is left, Kafka's retention may have deleted part of the span.
    cut = {partition: time.time() for partition in partitions if 0 < oldest[partition] == starts[partition]}
    async for records in reader.read(starts, ends):
        cut |= {r.partition: r.time for r in records if r.partition in cut and r.offset == starts[r.partition]}
        ours = (r for r in records if r.key and (r.key in wanted if wanted else r.key.startswith(prefix.encode())))
        for record in decoded(ours, recent):
            history.add(record)
    if cut:
        kept_from = f"{to_datetime(max(cut.values())):%Y-%m-%d %H:%M} UTC"
        history.remark(f"Retention has cut {reader.topic}: what was written before {kept_from} may be missing.")


async def tail(settings: Settings, selection: Selection, show: Callable[[Output], None], *, follow: bool) -> None:
    recent = RecentIds()
    if selection.until is not None:
        follow = False
    since = selection.since if follow or selection.since else 0
    async with Reader(settings, "changes") as reader:  # A wrong address fails here, and a later outage is waited out.
        ends = await reader.ends()
        starts = ends if since is None else await reader.offsets_at(since - CLOCK_SLACK)
        await _show_in_order(reader, starts, ends, selection.has, recent, show)

    async def receive(records: list[Stored]) -> None:
        for record in filter(selection.has, decoded(records, recent)):
            show(record)

    if follow:
        follower = Follower(settings, "changes", receive)
        follower.place = Place(ends)
        await follower.run()


async def _show_in_order(
    reader: Reader,
    starts: dict[int, int],
    ends: dict[int, int],
    wanted: Callable[[Output], bool],
    recent: RecentIds,
    show: Callable[[Output], None],
) -> None:
    """The past comes partition by partition. SQLite sorts it by time, in a temporary file once it is large."""
    with closing(sqlite3.connect("")) as past:
        try:
            past.execute("CREATE TABLE changes (time REAL, record BLOB)")
            async for records in reader.read(starts, ends):
                changes = (each for each in decoded(records, recent) if isinstance(each, Change) and wanted(each))
                rows = ((change.time.timestamp(), change.encode_briefly()) for change in changes)
                past.executemany("INSERT INTO changes VALUES (?, ?)", rows)
            for (encoded,) in past.execute("SELECT record FROM changes ORDER BY time, rowid"):
                show(Change.model_validate_json(encoded))
        except sqlite3.OperationalError as error:
            raise ProbewatchError(f"cannot sort so much history: {error}. Narrow --since, or set TMPDIR.") from error
