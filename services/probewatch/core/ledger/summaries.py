"""Turns an hour's rows into `summary.v1` and `node-summary.v1`.

A probe that failed, changed or was slow gets a summary of its own. The quiet ones are added up by workload in the
node's summary. A summary is published again only if its figures have changed.
"""

from collections import Counter
from functools import lru_cache
from typing import Any

from msgspec.structs import asdict

from probewatch.contracts.batches import Timing
from probewatch.contracts.records import NodeSummary, Summary, WorkloadTotals, digest
from probewatch.contracts.times import to_datetime
from probewatch.contracts.vocabulary import SummaryState
from probewatch.core.ledger.context import Ledger
from probewatch.core.ledger.state.hours import EpochCounts, EventCounts, Figures, Hour, Row
from probewatch.core.ledger.state.pods import PodIdentity

MAX_FAILURE_CLASSES = 5
_AMOUNTS = ("failures", "successes", "errors", "flakes", "changes", "restarts", "unready_seconds", "observed_seconds")
_NO_EVENTS = EventCounts()
_NOTABLE_STATES: tuple[SummaryState, ...] = ("unready", "stalled", "errored", "failing")


def publish(ledger: Ledger, start: int, hour: Hour, *, final: bool, addition: bool) -> None:
    """Publishes what has changed since the last call."""
    when: dict[str, Any] = {"hour": to_datetime(start), "final": final, "addition": addition}
    totals: dict[tuple[str, str | None], WorkloadTotals] = {}
    quiet_is_exact = True
    open_epoch = None if final else ledger.state.agent_epoch
    probed_containers = {(uid, container) for uid, container, _ in hour.rows}
    for (uid, container, probe), row in hour.rows.items():
        name = hour.names[uid]
        before = row.published
        figures = row.published = _figures(row, hour.restarts.get((uid, container or ""), 0), open_epoch)
        amounts = _increase(figures, before) if addition and before else figures
        if not (row.revision or _is_notable(figures) or any(counts.is_slow for counts in row.epochs)):
            if figures != before or not addition:
                total = _totals_of(totals, name)
                if not (addition and before):  # An addition does not count a probe that was counted before.
                    total.probes += 1
                total.successes += amounts.successes
                quiet_is_exact &= figures.exact
        elif figures != before:
            row.revision += 1
            summary = Summary(
                pod_uid=uid,
                container=container,
                probe=probe,
                revision=0 if addition else row.revision,
                **ledger.identity(name) | when | asdict(amounts) | _failure_details(row, figures) | _timing(row),
            )
            ledger.outputs.append(summary)
    for (uid, container), restarts in list(hour.restarts.items()):
        if (uid, container) not in probed_containers:
            _totals_of(totals, hour.names[uid]).restarts += restarts
            if addition:
                del hour.restarts[uid, container]
    _publish_node(ledger, hour, when, list(totals.values()), exact=quiet_is_exact)


def _publish_node(
    ledger: Ledger, hour: Hour, when: dict[str, Any], workloads: list[WorkloadTotals], *, exact: bool
) -> None:
    workloads.sort(key=lambda total: (total.namespace, total.workload or ""))
    content = digest(exact, *(total.encode() for total in workloads))
    # An empty summary is needed only to replace an earlier one.
    replaces_earlier = hour.revision > 0 and not when["addition"]
    if content == hour.published or not (workloads or replaces_earlier):
        return
    hour.published = content
    hour.revision += 1
    summary = NodeSummary(
        revision=0 if when["addition"] else hour.revision,
        probes=sum(total.probes for total in workloads),
        successes=sum(total.successes for total in workloads),
        exact=exact,
        workloads=workloads,
        **ledger.identity(None) | when,
    )
    ledger.outputs.append(summary)


def _totals_of(totals: dict[tuple[str, str | None], WorkloadTotals], name: PodIdentity) -> WorkloadTotals:
    key = (name.namespace, name.workload)
    if key not in totals:
        totals[key] = WorkloadTotals(namespace=name.namespace, workload=name.workload)
    return totals[key]


def _best_counts(row: Row) -> list[EpochCounts]:
    """The collector sees only pod status, so its counts are used only where no agent has any."""
    return [counts for counts in row.epochs if counts.by_agent] or list(row.epochs)


def _is_exact(epochs: list[EpochCounts], open_epoch: str | None) -> bool:
    """A second epoch means that a sender lost its state, and probes may have run unseen in between."""
    if len(epochs) != 1:
        return False
    (counts,) = epochs
    return counts.by_agent and counts.exact and (counts.complete or counts.epoch == open_epoch)


def _figures(row: Row, restarts: int, open_epoch: str | None) -> Figures:
    epochs = _best_counts(row)
    events = row.events or _NO_EVENTS
    figures = Figures(changes=row.changes, restarts=restarts)
    for counts in epochs:
        figures.failures += counts.failures
        figures.successes += counts.successes
        figures.errors += counts.errors
        figures.flakes += counts.flakes
        figures.unready_seconds = round(figures.unready_seconds + counts.unready_seconds, 3)
        figures.observed_seconds = round(figures.observed_seconds + counts.observed_seconds, 3)
        figures.state = counts.state
    figures.exact = _is_exact(epochs, open_epoch)
    if not figures.exact:  # Both counts are lower bounds, so the larger is one too.
        figures.failures = max(figures.failures, events.failures + events.carried)
    figures.errors = max(figures.errors, events.errors)
    return figures


def _failure_details(row: Row, figures: Figures) -> dict[str, Any]:
    epochs = _best_counts(row)
    events = row.events or _NO_EVENTS
    classes: Counter[str] = Counter()
    for counts in epochs:
        classes.update(counts.classes or {})
    starts = [counts.counted_since for counts in epochs if counts.counted_since]
    if figures.failures > sum(counts.failures for counts in epochs) and events.counted_since:
        starts.append(events.counted_since)
    if classes.total() < sum(events.classes.values()) <= figures.failures:
        classes = Counter(events.classes)
    return {
        "classes": dict(classes.most_common(MAX_FAILURE_CLASSES)),
        "counted_since": to_datetime(min(starts)) if starts else None,
    }


def _timing(row: Row) -> dict[str, Any]:
    """It is that of the last sender. Only an hour in which an agent lost its state has several."""
    encoded = next((counts.timing for counts in reversed(row.epochs) if counts.timing), None)
    return _decoded_timing(encoded) if encoded else {}


@lru_cache(maxsize=256)
def _decoded_timing(encoded: bytes) -> dict[str, Any]:
    """The pods of a workload often have the same."""
    return {name: value for name, value in Timing.model_validate_json(encoded) if name != "is_slow"}


def _is_notable(figures: Figures) -> bool:
    eventful = figures.failures or figures.errors or figures.changes or figures.restarts
    return bool(eventful) or figures.state in _NOTABLE_STATES


def _increase(figures: Figures, before: Figures) -> Figures:
    rest = {name: max(0, round(getattr(figures, name) - getattr(before, name), 3)) for name in _AMOUNTS}
    return Figures(exact=figures.exact, state=figures.state, **rest)
