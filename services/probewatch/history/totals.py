"""Adds summaries up: by the hour for one subject, and over a day or a week for every probe."""

from typing import Literal, NamedTuple

from probewatch.contracts.times import HOUR, LATEST_TIME, hour_of
from probewatch.core.availability.units import HOUR_MS, milliseconds
from probewatch.core.selection import Selection
from probewatch.history.database import Database
from probewatch.history.records import LATEST_SEARCHED, filter_for, hours_with_records, span_of

Span = Literal["day", "week"]
SPANS: dict[Span, int] = {"day": 24 * HOUR, "week": 7 * 24 * HOUR}
SUMMED_UP_WITHIN = 900.0
_PROBE = "cluster, namespace, owner, container, probe"
_SUMS = f"""SELECT {_PROBE}, total(failures) AS failures, total(flakes) AS flakes, total(restarts) AS restarts,
    total(unready_seconds) AS unready_seconds, sum(inexact) AS inexact, count(*) AS summaries FROM summaries"""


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
    throttled_share: float | None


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
            total(timed_seconds) / total(timed_calls), max(slowest_seconds), max(timeout_seconds),
            max(CAST(json_extract(CAST(record AS TEXT), '$.throttled_share') AS REAL))
        FROM summaries INDEXED BY summaries_by_{wanted.indexed_by}
        WHERE hour IN ({hours_with_records("summaries")}) AND hour >= ? {wanted.where}
        GROUP BY hour, container, probe ORDER BY hour, container, probe"""
    since, until = span_of("summaries", selection)
    return [ProbeHour(*row) for row in database.sql.execute(query, (until, since, since, *wanted.values))]


def noisiest(
    database: Database, span: Span, cluster: str | None, namespace: str | None, most: int, until: float = LATEST_TIME
) -> list[Noise]:
    """The totals have no end, so the few hours that a wrong clock has dated after `until` are taken out here."""
    rows = database.sql.execute(
        f"""SELECT cluster, namespace, owner, container, probe, noise.failures - coalesce(later.failures, 0) AS failed,
            noise.flakes - coalesce(later.flakes, 0), noise.restarts - coalesce(later.restarts, 0),
            noise.unready_seconds - coalesce(later.unready_seconds, 0), noise.inexact > coalesce(later.inexact, 0)
        FROM noise LEFT JOIN ({_SUMS} WHERE time > ?5 GROUP BY {_PROBE}) AS later USING ({_PROBE})
        WHERE span = ?1 AND failed > 0 AND coalesce(cluster = ?2, true) AND coalesce(namespace = ?3, true)
        ORDER BY failed DESC, namespace, owner, container, probe LIMIT ?4""",
        (span, cluster, namespace, most, milliseconds(until)),
    )
    return [Noise(*row) for row in rows]


def noisiest_between(database: Database, selection: Selection, most: int) -> list[Noise]:
    """For any other span. It adds up every hour that reaches into it."""
    since, until = span_of("summaries", selection)
    rows = database.sql.execute(
        f"""SELECT {_PROBE}, failures, flakes, restarts, unready_seconds, inexact > 0 FROM (
            {_SUMS} INDEXED BY summaries_by_time WHERE time > ?1 AND time < ?2
            AND coalesce(cluster = ?3, true) AND coalesce(namespace = ?4, true) GROUP BY {_PROBE}
        ) WHERE failures > 0 ORDER BY failures DESC, namespace, owner, container, probe LIMIT ?5""",
        (since, until, selection.cluster, selection.namespace, most),
    )
    return [Noise(*row) for row in rows]


def noise_of_the_running_hour(database: Database, selection: Selection, now: float) -> list[Noise]:
    """An hour has its summaries only once it has ended. Until then, the latest changes give a lower bound."""
    since = milliseconds(max(hour_of(now - SUMMED_UP_WITHIN), selection.since or 0))
    first_hour = since - since % HOUR_MS
    of_namespace = f"hour IN ({first_hour}, {first_hour + HOUR_MS}) AND namespace = ?4"  # An index begins with these.
    rows = database.sql.execute(
        f"""SELECT {_PROBE}, total(failures), 0, 0, 0, true FROM (
            SELECT cluster, namespace, coalesce(nullif(json_extract(record, '$.workload'), ''), 'Pod/' || pod) AS owner,
                coalesce(json_extract(record, '$.container'), '') AS container,
                coalesce(json_extract(record, '$.probe'), '') AS probe,
                max(json_extract(record, '$.failures')) AS failures
            FROM (
                SELECT hour, cluster, namespace, pod, kind, CAST(record AS TEXT) AS record FROM changes
                INDEXED BY changes_by_{"namespace" if selection.namespace else "time"}
                WHERE time >= ?1 AND time <= ?2 AND coalesce(cluster = ?3, true)
                AND {of_namespace if selection.namespace else "?4 IS NULL"}
                ORDER BY time DESC LIMIT ?5
            ) AS latest
            WHERE kind IN ('failing', 'failed', 'never_ready', 'passed', 'recovered')
            AND pod IS NOT NULL AND NOT EXISTS (
                SELECT 1 FROM summaries INDEXED BY summaries_by_pod
                WHERE (hour, pod, namespace, cluster) = (latest.hour, latest.pod, latest.namespace, latest.cluster)
            )
            GROUP BY cluster, namespace, pod, 4, 5, json_extract(record, '$.episode_id')
        ) WHERE failures > 0 GROUP BY {_PROBE}""",
        (since, milliseconds(now), selection.cluster, selection.namespace, LATEST_SEARCHED),
    )
    return [Noise(*row) for row in rows]


def move_spans(database: Database, now: float) -> bool:
    """Takes one hour that has left a span out of the totals, or puts one back if the clock has been set back.

    Returns whether there may be more to do.
    """
    for span, length in SPANS.items():
        since = database.value("SELECT CAST(since AS INTEGER) FROM noise_spans WHERE span = ?", span)
        if since is None:
            raise database.damaged("its totals have no beginning")
        wanted = milliseconds(hour_of(now) - length)
        if since == wanted:
            continue
        is_forward = since < wanted
        nearest = "min" if is_forward else "max"
        query = f"SELECT CAST({nearest}(hour) AS INTEGER) FROM summaries WHERE hour >= ? AND hour < ?"
        hour = database.value(query, *sorted((since, wanted)))
        moved_to = wanted
        if hour is not None:
            _add_hour(database, span, hour, sign=-1 if is_forward else 1)
            moved_to = hour + HOUR_MS if is_forward else hour
        database.sql.execute("UPDATE noise_spans SET since = ? WHERE span = ?", (moved_to, span))
        database.sql.execute("DELETE FROM noise WHERE span = ? AND summaries <= 0", (span,))
        return True
    return False


def _add_hour(database: Database, span: Span, hour: int, sign: int) -> None:
    database.sql.execute(
        f"""INSERT INTO noise
        SELECT ?1, {_PROBE}, ?3 * failures, ?3 * flakes, ?3 * restarts, ?3 * unready_seconds, ?3 * inexact,
            ?3 * summaries
        FROM ({_SUMS} WHERE hour = ?2 GROUP BY {_PROBE}) WHERE true
        ON CONFLICT DO UPDATE SET failures = failures + excluded.failures, flakes = flakes + excluded.flakes,
            restarts = restarts + excluded.restarts, unready_seconds = unready_seconds + excluded.unready_seconds,
            inexact = inexact + excluded.inexact, summaries = summaries + excluded.summaries""",
        (span, hour, sign),
    )
