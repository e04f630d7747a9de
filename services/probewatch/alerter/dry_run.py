"""Shows what the rules would have done with a recording. It sends nothing."""

from collections.abc import Iterable
from typing import Any

from probewatch.alerter.rules import load_rules
from probewatch.alerter.state import Alert
from probewatch.alerter.tracker import AlertTracker
from probewatch.contracts.records import Change, Output
from probewatch.contracts.times import rfc3339, to_datetime
from probewatch.settings import Settings


def dry_run(records: Iterable[Output], settings: Settings) -> list[dict[str, Any]]:
    """`pending` is what would fire, at its `time`, if the recording went on unchanged."""
    tracker = AlertTracker(load_rules(settings.rules), settings.runbook_url, settings.page_url)
    notices = []
    now = 0.0
    for change in records:
        if not isinstance(change, Change):
            continue
        at = change.time.timestamp()
        while tracker.next_review_at < at:
            now = max(now, tracker.next_review_at)
            notices += _notices(tracker.evaluate(now), now)
        now = max(now, at)
        tracker.apply(change.model_copy(update={"replayed": False}), at)
        notices += _notices(tracker.evaluate(now), now)
    return notices + [_notice(alert, "pending", due) for alert, due in tracker.pending(now)]


def _notices(alerts: list[Alert], now: float) -> list[dict[str, Any]]:
    return [_notice(alert, "firing" if alert.firing else "resolved", now) for alert in alerts]


def _notice(alert: Alert, status: str, at: float) -> dict[str, Any]:
    return {
        "time": rfc3339(to_datetime(at)),
        "status": status,
        "labels": alert.labels,
        "annotations": alert.annotations,
    }
