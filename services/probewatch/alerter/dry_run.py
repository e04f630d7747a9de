"""Shows what the rules would have done with a recording. It sends nothing."""

from typing import Any

from probewatch.alerter.rules import load_rules
from probewatch.alerter.state import Alert
from probewatch.alerter.tracker import AlertTracker
from probewatch.contracts.records import Change, Output
from probewatch.contracts.states import Update
from probewatch.contracts.times import HOUR, rfc3339, to_datetime
from probewatch.settings import Settings


class DryRun:
    """It listens to a pipeline."""

    def __init__(self, settings: Settings) -> None:
        self.tracker = AlertTracker(
            load_rules(settings.rules), settings.runbook_url, settings.page_url, 0, settings.flap_seconds
        )
        self._notices: list[dict[str, Any]] = []
        self._now = 0.0

    def step(self, outputs: list[Output], updates: list[Update], now: float) -> None:
        tracker = self.tracker
        last_input_at = self._now
        while tracker.next_review_at < now:
            # Some waits are checked every 30 s. A long gap in the input is crossed in ever longer steps.
            gap = self._now - last_input_at if last_input_at else 0
            earliest = self._now + gap / 100 if gap > HOUR else 0
            self._evaluate(min(max(tracker.next_review_at, earliest), now))
            if self._now >= now:
                break
        for output in outputs:
            if isinstance(output, Change):
                tracker.add_evidence(output)
        for update in updates:
            tracker.update(update, now)
        self._evaluate(now)

    def notices(self) -> list[dict[str, Any]]:
        """`pending` is what would fire, at its `time`, if the recording went on unchanged."""
        return self._notices + [_notice(alert, "pending", due) for alert, due in self.tracker.pending(self._now)]

    def _evaluate(self, now: float) -> None:
        self._now = max(self._now, now)
        for alert in self.tracker.evaluate(self._now):
            self._notices.append(_notice(alert, "firing" if alert.firing else "resolved", self._now))


def _notice(alert: Alert, status: str, at: float) -> dict[str, Any]:
    return {
        "time": rfc3339(to_datetime(at)),
        "status": status,
        "labels": alert.labels,
        "annotations": alert.annotations,
    }
