"""Groups one receiver's alerts into notices. A notice gives a message when it begins, and one when it has ended.

A notice stands for an incident, or for the outage of one workload or node. It first waits a little, because an alert
can fire before its incident has been found. Grouping must hide no outage, so an urgent alert that joins later is named
in a follow-up. An open notice has a firing alert of its own, so there are no more of them than of alerts. Every
decision is given the time.
"""

from collections import Counter
from collections.abc import Callable
from itertools import takewhile
from typing import NamedTuple

from msgspec.structs import replace

from probewatch.alerter.cluster_view import facts_of
from probewatch.alerter.state import WIDE_SCOPES, Alert, Mention, Notice, NoticeState
from probewatch.alerter.tracker import AlertTracker
from probewatch.contracts.records import digest
from probewatch.contracts.times import HOUR
from probewatch.core.incidents.state import OpenIncident
from probewatch.core.problems.report import IMPACTS

GATHER_FOR = 20.0  # The correlation needs up to 15 s to find an incident.
# At most so many notices begin in any such span. Incidents that span workloads do not count, and are never held back.
MOST_BEGINNINGS = 10
BEGINNINGS_SPAN = 300.0
GATHER_OVERFLOW_FOR = 60.0
ENDED_LIFE = HOUR  # A receiver that is down for this long is not told of the notice.
MAX_ENDED = 1000
FOLLOW_UP_EVERY = 60.0


class Audience(NamedTuple):
    id: str
    takes: Callable[[Alert], bool] = lambda _: True
    room_for_names: int = 20_000  # It is in characters.


def is_urgent(alert: Alert) -> bool:
    """A rule may name any severity, and one that is not known here is taken seriously."""
    return alert.labels.get("severity") not in ("warning", "info")


def messages_owed(notice: Notice, receiver: str) -> int:
    due = 1 if notice.ended_at is None or notice.follows else 2
    return due - notice.sent.get(receiver, due)


class Channel:
    def __init__(self, tracker: AlertTracker, audience: Audience, state: NoticeState, dropped: Counter[str]) -> None:
        self._tracker = tracker
        self._audience = audience
        self._state = state
        self._dropped = dropped
        for notice in state.announced.values():
            # 0.2.0's notices were for all receivers. One that it did not have is not told of what was over before.
            is_told = notice.ended_at is None or audience.id in notice.sent
            notice.sent = {audience.id: notice.sent.get(audience.id, 0)} if is_told else {}
        ended = [notice for notice in state.announced.values() if notice.ended_at is not None]
        self._ended = {notice.id: notice for notice in sorted(ended, key=lambda notice: notice.ended_at or 0)}
        notices = [each for each in state.announced.values() if each.ended_at is None]
        self._growing = {notice.id: notice for notice in notices if notice.unmentioned}
        notices += filter(None, [*state.gathering.values(), state.overflow])
        self._of_alert = {key: notice for notice in notices for key in notice.firing}
        self._of_incident = {notice.incident.id: notice for notice in notices if notice.incident}
        # These began to fire while this receiver was not there, or was not routed to.
        self._unnoticed = [each for key, each in tracker.alerts.items() if each.firing and key not in self._of_alert]

    def owed(self) -> list[Notice]:
        """Those of which the receiver has yet to take a message, the oldest first."""
        receiver = self._audience.id
        owed = [notice for notice in self._state.announced.values() if messages_owed(notice, receiver)]
        # A follow-up that came after the end would open a paging service's page again.
        followed = {notice.follows for notice in owed}
        return [notice for notice in owed if not (notice.id in followed and notice.sent[receiver])]

    def update(self, changed: list[Alert], now: float) -> bool:
        unnoticed = self._unnoticed
        self._unnoticed = []
        self._forget_ended(now)
        before = len(self._state.announced), len(self._ended)
        # Those that fire come first, so that a notice does not end when one of its alerts gives way to another.
        for alert in sorted([*unnoticed, *changed], key=lambda alert: not alert.firing):
            if not alert.firing:
                self._leave(alert, now)
            elif self._audience.takes(alert):
                self._open(alert, now)
        self._announce_due(now)
        for notice in [each for each in self._growing.values() if _has_passed(FOLLOW_UP_EVERY, each.mentioned_at, now)]:
            self._follow_up(notice, now)
        return before != (len(self._state.announced), len(self._ended))

    def _open(self, alert: Alert, now: float) -> None:
        key = alert.key
        if key in self._of_alert:
            return
        notice = Notice(digest(key, alert.starts_at), now, alert, firing={key}, counts={alert.labels["alertname"]: 1})
        notice.began_at = alert.since
        name = alert.about.name
        notice.unmentioned[name] = Mention(not is_urgent(alert), IMPACTS.index(alert.impact), name)
        self._state.gathering[notice.id] = self._of_alert[key] = notice
        self._join_others(notice)

    def _leave(self, alert: Alert, now: float) -> None:
        key = alert.key
        if notice := self._of_alert.pop(key, None):
            notice.firing.remove(key)
            notice.recovered_at = max(notice.recovered_at, alert.well_since or now)
            notice.is_silenced |= alert.is_silenced
            if not notice.firing and notice.id in self._state.announced:
                self._end(notice, now)

    def _join_others(self, lone: Notice) -> None:
        """A gathering notice joins that of its incident or of its workload, or becomes the incident's."""
        incident = self._incident_of(lone)
        known = self._of_incident.get(incident.id) if incident else None
        if known is None and not (incident and incident.scope in WIDE_SCOPES):  # A wider incident is news.
            known = self._of_the_same_workload(lone)
        # Somebody who has been sent only a warning must still hear of an urgent alert.
        if known and (known.id not in self._state.announced or is_urgent(known.lead) or not is_urgent(lone.lead)):
            del self._state.gathering[lone.id]
            self._merge(lone, known)
        elif incident:
            self._of_incident[incident.id] = lone
            lone.incident = facts_of(incident)

    def _incident_of(self, lone: Notice) -> OpenIncident | None:
        return next((self._tracker.incident_of(key) for key in lone.firing), None)

    def _of_the_same_workload(self, lone: Notice) -> Notice | None:
        notices = (self._of_alert.get(key) for key in self._tracker.keys_about(lone.lead.about))
        others = (each for each in notices if each and each is not lone)
        return max(others, key=lambda each: is_urgent(each.lead), default=None)

    def _merge(self, notice: Notice, into: Notice) -> None:
        into.firing |= notice.firing
        self._of_alert |= dict.fromkeys(notice.firing, into)
        for rule, count in notice.counts.items():
            into.counts[rule] = into.counts.get(rule, 0) + count
        into.began_at = min(filter(None, [into.began_at, notice.began_at]), default=None)
        into.recovered_at = max(into.recovered_at, notice.recovered_at)
        is_announced = into.id in self._state.announced
        for name, mention in notice.unmentioned.items():
            if not (is_announced and (mention.is_mild or name in into.mentioned)):
                into.unmentioned[name] = min(mention, into.unmentioned.get(name, mention))
        if not is_announced:
            into.lead = max(into.lead, notice.lead, key=_importance)
        elif into.unmentioned:
            self._growing[into.id] = into

    def _announce_due(self, now: float) -> None:
        state = self._state
        due = list(takewhile(lambda each: _has_passed(GATHER_FOR, each.opened_at, now), state.gathering.values()))
        self._find_incidents(due)
        if any(each.spans_workloads for each in due):  # Its message should count the alerts that are not yet due too.
            self._find_incidents(list(state.gathering.values()))
        state.announced_at = [at for at in state.announced_at if not _has_passed(BEGINNINGS_SPAN, at, now)]
        for notice in sorted(due, key=lambda each: not is_urgent(each.lead)):
            if state.gathering.pop(notice.id, None) is None:
                continue
            if notice.spans_workloads:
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
            if notice.incident is None and notice.id in self._state.gathering:
                self._join_others(notice)

    def _add_to_overflow(self, notice: Notice, now: float) -> None:
        if self._state.overflow is None:
            self._state.overflow = Notice(notice.id, now, notice.lead, is_overflow=True)
        self._take_no_more_alerts(notice)
        self._merge(notice, self._state.overflow)

    def _announce(self, notice: Notice, now: float) -> None:
        # The alert is copied as it is now, so that both messages call it the same.
        notice.lead = replace(self._tracker.alerts.get(notice.lead.key, notice.lead))
        self._update_facts(notice)
        notice.mentions = self._take_mentions(notice, now)
        notice.sent = {self._audience.id: 0}
        self._state.announced[notice.id] = notice
        if not notice.firing:  # It is over already, but somebody is still told.
            self._end(notice, now)

    def _update_facts(self, notice: Notice) -> None:
        if notice.incident and (incident := self._tracker.open_incident(notice.incident.id)):
            notice.incident = facts_of(incident)

    def _take_mentions(self, notice: Notice, now: float) -> dict[str, Mention]:
        """The worst that fit into a message. Urgent ones that do not fit wait for the next."""
        room = self._audience.room_for_names
        taken: dict[str, Mention] = {}
        for mention in sorted(notice.unmentioned.values()):
            room -= len(mention.name) + len(", ")
            if taken and room < 0:
                break
            taken[mention.name] = mention
        left = (each for each in notice.unmentioned.values() if not (each.name in taken or each.is_mild))
        notice.unmentioned = {each.name: each for each in left}
        notice.mentioned.update(name for name, each in taken.items() if not each.is_mild)
        notice.mentioned_at = now
        self._growing.pop(notice.id, None)
        if notice.unmentioned:
            self._growing[notice.id] = notice
        return taken

    def _follow_up(self, notice: Notice, now: float) -> None:
        self._update_facts(notice)
        number = len(notice.mentioned)
        more = Notice(digest(notice.id, number), now, notice.lead, notice.incident, notice.is_overflow, ended_at=now)
        more.follows = notice.id
        more.mentions = self._take_mentions(notice, now)
        more.sent = {self._audience.id: 0}
        self._state.announced[more.id] = self._ended[more.id] = more
        if not notice.firing and not notice.unmentioned:
            self._end(notice, now)

    def _end(self, notice: Notice, now: float) -> None:
        """Its end is told only once all that it had has been named."""
        self._take_no_more_alerts(notice)
        if not notice.unmentioned:
            self._ended[notice.id] = notice
            notice.ended_at = now

    def _take_no_more_alerts(self, notice: Notice) -> None:
        if notice.incident and self._of_incident.get(notice.incident.id) is notice:
            del self._of_incident[notice.incident.id]

    def _forget_ended(self, now: float) -> None:
        for notice in list(self._ended.values()):
            owed = sum(messages_owed(notice, receiver) for receiver in notice.sent)
            if not owed or len(self._ended) > MAX_ENDED or now - (notice.ended_at or now) >= ENDED_LIFE:
                del self._ended[notice.id], self._state.announced[notice.id]
                self._dropped["undelivered_message"] += owed


def _importance(alert: Alert) -> tuple[bool, bool, int, bool]:
    """A node's alert explains those of its pods, and one with a finding says what to do."""
    return is_urgent(alert), "node" in alert.labels, -IMPACTS.index(alert.impact), "finding" in alert.annotations


def _has_passed(seconds: float, since: float, now: float) -> bool:
    """A clock that has been set back must not hold a message up."""
    return abs(now - since) >= seconds
