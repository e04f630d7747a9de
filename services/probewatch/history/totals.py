"""Adds summaries up: by the hour for one subject, and over a day or a week for every probe."""

from typing import Literal, NamedTuple

from probewatch.contracts.times import HOUR, hour_of
from probewatch.core.selection import Selection
from probewatch.history.database import Database, milliseconds
from probewatch.history.records import filter_for, hours_between, span_of
from probewatch.history.writing import HOUR_MS

Span = Literal["day", "week"]
SPANS: dict[Span, int] = {"day": 24 * HOUR, "week": 7 * 24 * HOUR}


class ProbeHour(NamedTuple):
    """One probe of all the selected pods."""

    hour: float
    container: str
    probe: str
    failures: float
    is_inexact: bool
    mean_seconds: float | None
    slowest_seconds: float | None
    timeout_seconds: float | None


class Noise(NamedTuple):
    cluster: str
    namespace: str
    workload: str
    container: str
    probe: str
    failures: float
    flakes: float
    restarts: float
    unready_seconds: float
    is_inexact: bool


def probe_hours(database: Database, selection: Selection) -> list[ProbeHour]:
    wanted = filter_for(selection)
    query = f"""SELECT hour / 1000, container, probe, total(failures), max(inexact),
            total(timed_seconds) / total(timed_calls), max(slowest_seconds), max(timeout_seconds)
        FROM summaries INDEXED BY summaries_by_{wanted.indexed_by}
        WHERE hour = ? {wanted.where} GROUP BY container, probe"""
    hours = list(hours_between(database, "summaries", *span_of("summaries", selection)))
    return [ProbeHour(*row) for hour in reversed(hours) for row in database.sql.execute(query, (hour, *wanted.values))]


def noisiest(database: Database, span: Span, cluster: str | None, namespace: str | None, most: int) -> list[Noise]:
    rows = database.sql.execute(
        """SELECT cluster, namespace, owner, container, probe, failures, flakes, restarts, unready_seconds, inexact > 0
        FROM noise WHERE span = ?1 AND failures > 0 AND coalesce(cluster = ?2, true) AND coalesce(namespace = ?3, true)
        ORDER BY failures DESC, namespace, owner, container, probe LIMIT ?4""",
        (span, cluster, namespace, most),
    )
    return [Noise(*row) for row in rows]


def move_spans(database: Database, now: float) -> bool:
    """Takes one hour that has left a span out of the totals. Returns whether there may be more to take out."""
    for span, length in SPANS.items():
        since = database.value("SELECT since FROM noise_spans WHERE span = ?", span)
        wanted = milliseconds(hour_of(now) - length)
        if since >= wanted:
            continue
        first = database.value("SELECT min(hour) FROM summaries WHERE hour >= ? AND hour < ?", since, wanted)
        if first is not None:
            _take_out(database, span, first)
        moved_to = wanted if first is None else first + HOUR_MS
        database.sql.execute("UPDATE noise_spans SET since = ? WHERE span = ?", (moved_to, span))
        database.sql.execute("DELETE FROM noise WHERE span = ? AND summaries <= 0", (span,))
        return True
    return False


def _take_out(database: Database, span: Span, hour: int) -> None:
    database.sql.execute(
        """UPDATE noise SET failures = noise.failures - gone.failures, flakes = noise.flakes - gone.flakes,
            restarts = noise.restarts - gone.restarts, unready_seconds = noise.unready_seconds - gone.unready_seconds,
            inexact = noise.inexact - gone.inexact, summaries = noise.summaries - gone.summaries
        FROM (
            SELECT cluster, namespace, owner, container, probe, total(failures) AS failures, total(flakes) AS flakes,
                total(restarts) AS restarts, total(unready_seconds) AS unready_seconds, sum(inexact) AS inexact,
                count(*) AS summaries
            FROM summaries WHERE hour = ? GROUP BY cluster, namespace, owner, container, probe
        ) AS gone
        WHERE span = ? AND (noise.cluster, noise.namespace, noise.owner, noise.container, noise.probe)
            = (gone.cluster, gone.namespace, gone.owner, gone.container, gone.probe)""",
        (hour, span),
    )
