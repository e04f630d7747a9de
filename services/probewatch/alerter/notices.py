"""Groups alerts into notices. A notice gives one chat message when it begins, and one when its alerts have resolved.

A notice stands for an incident or for a lone alert. It first waits a little, because an alert can fire before its
incident has been found. An open notice has a firing alert of its own, so there are no more of them than of alerts.
Every decision is given the time.
"""

from collections import Counter
from collections.abc import Iterable
from itertools import takewhile

from msgspec.structs import replace

from probewatch.alerter.cluster_view import WIDE_SCOPES, facts_of
from probewatch.alerter.state import Alert, Notice
from probewatch.alerter.tracker import AlertTracker
from probewatch.contracts.records import digest
from probewatch.contracts.times import HOUR
from probewatch.core.incidents.state import OpenIncident

GATHER_FOR = 20.0  # The correlation needs up to 15 s to find an incident.
# At most so many notices begin in any such span. Incidents that span workloads do not count, and are never held back.
MOST_BEGINNINGS = 10
BEGINNINGS_SPAN = 300.0
GATHER_OVERFLOW_FOR = 60.0
ENDED_LIFE = HOUR  # A receiver that is down for this long is not told of the notice.
MAX_ENDED = 1000


def is_urgent(alert: Alert) -> bool:
    """A rule may name any severity, and one that is not known here is taken seriously."""
    return alert.labels.get("severity") not in ("warning", "info")


def messages_owed(notice: Notice, receiver: str) -> int:
    due = 1 if notice.ended_at is None else 2
    return due - notice.sent.get(receiver, due)


class Notices:
    def __init__(self, tracker: AlertTracker, receivers: list[str]) -> None:
        self._tracker = tracker
        self._receivers = receivers
        self.dropped = Counter[str]()
        self.restore()

    def restore(self) -> None:
        """Goes on from the state that the tracker has. The receivers may have changed since it was saved."""
        self._state = state = self._tracker.notices
        if not self._receivers:
            state.gathering = {}
            state.overflow = None
            state.announced = {}
        for notice in state.announced.values():
            # A receiver that has just been added is not told of what was over before.
            told = (each for each in self._receivers if notice.ended_at is None or each in notice.sent)
            notice.sent = {each: notice.sent.get(each, 0) for each in told}
        ended = [notice for notice in state.announced.values() if notice.ended_at is not None]
        self._ended = {notice.id: notice for notice in sorted(ended, key=lambda notice: notice.ended_at or 0)}
        notices = [each for each in state.announced.values() if each.ended_at is None]
        notices += filter(None, [*state.gathering.values(), state.overflow])
        self._of_alert = {key: notice for notice in notices for key in notice.firing}
        self._of_incident = {notice.incident.id: notice for notice in notices if notice.incident}
        # These began to fire while there was no receiver.
        self._unnoticed = [
            each for key, each in self._tracker.alerts.items() if each.firing and key not in self._of_alert
        ]

    def owed_to(self, receiver: str) -> list[Notice]:
        """Those of which the receiver has yet to take a message, the oldest first."""
        return [notice for notice in self._state.announced.values() if messages_owed(notice, receiver)]

    def update(self, changed: Iterable[Alert], now: float) -> bool:
        """Takes the alerts that began or ended. Returns whether there is a new message to send."""
        unnoticed = self._unnoticed
        self._unnoticed = []
        if not self._receivers:
            return False
        self._forget_ended(now)
        before = len(self._state.announced), len(self._ended)
        # Those that fire come first, so that a notice does not end when one of its alerts gives way to another.
        for alert in sorted([*unnoticed, *changed], key=lambda alert: not alert.firing):
            if alert.firing:
                self._open(alert, now)
            else:
                self._leave(alert.key, now)
        self._announce_due(now)
        return before != (len(self._state.announced), len(self._ended))

    def _open(self, alert: Alert, now: float) -> None:
        key = alert.key
        if key in self._of_alert:
            return
        notice = Notice(digest(key, alert.starts_at), now, alert, firing={key}, counts={alert.labels["alertname"]: 1})
        self._state.gathering[notice.id] = self._of_alert[key] = notice
        self._join_incident(notice)

    def _leave(self, key: str, now: float) -> None:
        if notice := self._of_alert.pop(key, None):
            notice.firing.remove(key)
            if not notice.firing and notice.id in self._state.announced:
                self._end(notice, now)

    def _join_incident(self, lone: Notice) -> None:
        """If its alert is part of an incident, a gathering notice joins that incident's notice or becomes it."""
        incident = self._incident_of(lone)
        if incident is None:
            return
        known = self._of_incident.get(incident.id) or self._announced_alone(incident, lone.lead)
        # Somebody who has been sent only a warning must still hear of an urgent alert.
        if known and (known.id in self._state.gathering or is_urgent(known.lead) or not is_urgent(lone.lead)):
            del self._state.gathering[lone.id]
            self._merge(lone, known)
        else:
            self._of_incident[incident.id] = lone
            lone.incident = facts_of(incident)

    def _incident_of(self, lone: Notice) -> OpenIncident | None:
        return next((self._tracker.incident_of(key) for key in lone.firing), None)

    def _announced_alone(self, incident: OpenIncident, alert: Alert) -> Notice | None:
        """A workload's alert may have been announced before its incident was found. A wider incident is news."""
        if incident.scope in WIDE_SCOPES:
            return None
        workload = alert.labels.get("workload")  # To compare this is much quicker than to ask for each incident.
        alike = (each for each in self._state.announced.values() if each.lead.labels.get("workload") == workload)
        found = (each for each in alike if not each.is_overflow and self._incident_of(each) is incident)
        return max(found, key=lambda each: is_urgent(each.lead), default=None)

    def _merge(self, notice: Notice, into: Notice) -> None:
        into.firing |= notice.firing
        self._of_alert |= dict.fromkeys(notice.firing, into)
        for rule, count in notice.counts.items():
            into.counts[rule] = into.counts.get(rule, 0) + count
        if into.id not in self._state.announced:
            into.lead = max(into.lead, notice.lead, key=_importance)

    def _announce_due(self, now: float) -> None:
        state = self._state
        due = list(takewhile(lambda each: _has_passed(GATHER_FOR, each.opened_at, now), state.gathering.values()))
        self._find_incidents(due)
        if any(_spans_workloads(each) for each in due):  # Its message should count the alerts that are not yet due too.
            self._find_incidents(list(state.gathering.values()))
        state.announced_at = [at for at in state.announced_at if not _has_passed(BEGINNINGS_SPAN, at, now)]
        for notice in sorted(due, key=lambda each: not is_urgent(each.lead)):
            if state.gathering.pop(notice.id, None) is None:
                continue
            if _spans_workloads(notice):
                self._announce(notice, now)
            elif len(state.announced_at) < MOST_BEGINNINGS:
                state.announced_at.append(now)
                self._announce(notice, now)
            else:
                self._add_to_overflow(notice, now)
        if state.overflow and _has_passed(GATHER_OVERFLOW_FOR, state.overflow.opened_at, now):
            self._announce(state.overflow, now)
            state.overflow = None

    def _find_incidents(self, gathering: list[Notice]) -> None:
        for notice in gathering:
            if notice.incident is None:
                self._join_incident(notice)

    def _add_to_overflow(self, notice: Notice, now: float) -> None:
        if self._state.overflow is None:
            self._state.overflow = Notice(notice.id, now, notice.lead, is_overflow=True)
        self._take_no_more_alerts(notice)
        self._merge(notice, self._state.overflow)

    def _announce(self, notice: Notice, now: float) -> None:
        # The alert is copied as it is now, so that both messages call it the same.
        notice.lead = replace(self._tracker.alerts.get(notice.lead.key, notice.lead))
        if notice.incident and (incident := self._tracker.open_incident(notice.incident.id)):
            notice.incident = facts_of(incident)
        notice.sent = dict.fromkeys(self._receivers, 0)
        self._state.announced[notice.id] = notice
        if not notice.firing:  # It is over already, but somebody is still told.
            self._end(notice, now)

    def _end(self, notice: Notice, now: float) -> None:
        self._ended[notice.id] = notice
        notice.ended_at = now
        self._take_no_more_alerts(notice)

    def _take_no_more_alerts(self, notice: Notice) -> None:
        if notice.incident and self._of_incident.get(notice.incident.id) is notice:
            del self._of_incident[notice.incident.id]

    def _forget_ended(self, now: float) -> None:
        for notice in list(self._ended.values()):
            owed = sum(messages_owed(notice, receiver) for receiver in notice.sent)
            if not owed or len(self._ended) > MAX_ENDED or now - (notice.ended_at or now) >= ENDED_LIFE:
                del self._ended[notice.id], self._state.announced[notice.id]
                self.dropped["undelivered_message"] += owed


def _spans_workloads(notice: Notice) -> bool:
    return notice.incident is not None and notice.incident.scope in WIDE_SCOPES


def _importance(alert: Alert) -> tuple[bool, bool, bool]:
    """A node's alert explains those of its pods, and one with a finding says what to do."""
    return is_urgent(alert), "node" in alert.labels, "finding" in alert.annotations


def _has_passed(seconds: float, since: float, now: float) -> bool:
    """A clock that has been set back must not hold a message up."""
    return abs(now - since) >= seconds
