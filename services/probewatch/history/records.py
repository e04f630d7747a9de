"""Reads changes and summaries from the history, with the newest first."""

from typing import Generic, Literal, NamedTuple, TypeVar

from probewatch.contracts.records import Change, Summary
from probewatch.contracts.times import HOUR, LATEST_TIME
from probewatch.core.availability.units import HOUR_MS, milliseconds
from probewatch.core.selection import Selection, split_workload
from probewatch.history.database import Database
from probewatch.history.stored_changes import WHOLE_CHANGE, decode_stored

Table = Literal["changes", "summaries"]
R = TypeVar("R", Change, Summary)
LATEST_SEARCHED = 5000
_NEWEST_FIRST = "time DESC, row DESC"
_END_OF_TIME = milliseconds(LATEST_TIME + 2 * HOUR)


class Place(NamedTuple):
    """Records sort by this. A page goes on after the last one of the page before, so none is missed or repeated."""

    time: int
    row: int


class Found(NamedTuple, Generic[R]):
    records: list[R]
    places: list[Place]
    has_more: bool

    @property
    def in_order_of_arrival(self) -> list[R]:
        pairs = sorted(zip(self.places, self.records, strict=True), key=lambda pair: pair[0].row)
        return [record for _, record in pairs]


class Filter(NamedTuple):
    """Only the names of columns are ever part of `where`. What a person typed is in `values`."""

    indexed_by: str
    where: str
    values: list[object]


def changes(database: Database, selection: Selection, most: int, after: Place | None = None) -> Found[Change]:
    return _decoded(Change, _rows(database, "changes", selection, most + 1, after), most)


def summaries(database: Database, selection: Selection, most: int, after: Place | None = None) -> Found[Summary]:
    return _decoded(Summary, _rows(database, "summaries", selection, most + 1, after), most)


def changes_of_nodes(database: Database, selection: Selection, most: int, after: Place | None = None) -> Found[Change]:
    """Those that are about a node itself. A gap that began before the span is among them, if it reaches into it."""
    wanted = filter_for(selection)
    (since, until) = span_of("changes", selection)
    rows = database.sql.execute(
        f"""SELECT time, row, {WHOLE_CHANGE} FROM changes INDEXED BY changes_of_nodes
        WHERE pod IS NULL AND ends >= ? AND (time, row) < (?, ?) {wanted.where} ORDER BY time DESC, row DESC LIMIT ?""",
        (since, *min(after or Place(until, 0), Place(until, 0)), *wanted.values, most + 1),
    )
    return _decoded(Change, rows.fetchall(), most)


def changes_before(database: Database, selection: Selection, before: Place, most: int) -> list[Change]:
    """They are only for working out how things were at that place. The oldest comes first."""
    rows = _rows(database, "changes", selection._replace(until=None), most, before)
    return [decode_stored(record) for _, _, record in reversed(rows)]


def latest_changes(database: Database, selection: Selection, most: int) -> list[Change]:
    """It looks only among the last few of all, so that a filter which few match costs no more than another."""
    _, until = span_of("changes", selection)
    query = "SELECT time FROM changes WHERE time < ? ORDER BY time DESC LIMIT 1 OFFSET ?"
    earliest = database.value(query, until, LATEST_SEARCHED) or 0
    return changes(database, selection._replace(since=max(selection.since or 0, (earliest + 1) / 1000)), most).records


def filter_for(selection: Selection) -> Filter:
    columns = {"pod": selection.pod, "workload": None, "node": selection.node, "namespace": selection.namespace}
    where = ""
    if selection.workload:
        kind, name = split_workload(selection.workload)
        if kind != "pod":
            columns |= {"workload": name, "workload_kind": kind}
        else:  # A pod that has no workload is one of its own.
            columns["pod"] = name
            where = " AND workload IS NULL" if selection.pod in (None, name) else " AND false"
    given = {name: value for name, value in columns.items() if value is not None}
    index = next(iter(given), "time")  # The columns are in the order of how much each leaves out.
    if selection.cluster is not None:
        given["cluster"] = selection.cluster
    where += "".join(f" AND {name} = ?" for name in given)
    if selection.kinds:
        where += f" AND kind IN ({', '.join('?' * len(selection.kinds))})"
    return Filter(index, where, [*given.values(), *selection.kinds])


def span_of(table: Table, selection: Selection) -> tuple[int, int]:
    """A summary is dated by the start of its hour, and belongs to every span that the hour reaches into."""
    since = milliseconds(selection.since or 0) - (HOUR_MS if table == "summaries" else 0)
    return since, _END_OF_TIME if selection.until is None else milliseconds(selection.until)


def hours_with_records(table: Table) -> str:
    """SQL for the hours that have a record between two times, which it takes with the later one first."""
    latest = f"SELECT max(time) / {HOUR_MS} * {HOUR_MS} FROM {table} WHERE time <"
    return f"""WITH RECURSIVE hours (began) AS (
        SELECT ({latest} ?) UNION ALL SELECT ({latest} began) FROM hours WHERE began > ?
    ) SELECT began FROM hours"""


def _rows(
    database: Database, table: Table, selection: Selection, most: int, after: Place | None
) -> list[tuple[int, int, bytes]]:
    wanted = filter_for(selection)
    (since, until) = span_of(table, selection)
    before = min(after or Place(until, 0), Place(until, 0))
    values = [since, before.time, *before, *wanted.values]
    in_order = f"ORDER BY {_NEWEST_FIRST}"
    if wanted.indexed_by != "time":  # The other indexes begin with the hour.
        in_order = f"AND hour IN ({hours_with_records(table)}) ORDER BY hour DESC, {_NEWEST_FIRST}"
        values += [before.time + 1, since]
    # The records are fetched last, because many can have the same time, and all of those must be sorted.
    query = f"""SELECT time, row, {WHOLE_CHANGE if table == "changes" else "record"} FROM {table} WHERE row IN (
        SELECT row FROM {table} INDEXED BY {table}_by_{wanted.indexed_by}
        WHERE time BETWEEN ? AND ? AND (time, row) < (?, ?) {wanted.where} {in_order} LIMIT ?
    )"""
    return sorted(database.sql.execute(query, (*values, most)), reverse=True)


def _decoded(model: type[R], rows: list[tuple[int, int, bytes]], most: int) -> Found[R]:
    records = [model.model_validate_json(record) for _, _, record in rows[:most]]
    return Found(records, [Place(time, row) for time, row, _ in rows[:most]], len(rows) > most)
