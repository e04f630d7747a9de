"""Applies the rules to the problems, and so decides which alerts fire.

A problem belongs to one owner, which is a pod or a node. An alert groups the problems of one workload that match one
rule. An owner is reviewed only when a change concerns it or one of its waits runs out, so the work is in proportion to
what has changed. Every decision is given the time, so a recording gives the same alerts as a live run.
"""

import math
from collections import Counter, OrderedDict
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from msgspec import msgpack

from probewatch.alerter import wording
from probewatch.alerter.alert_table import AlertTable
from probewatch.alerter.cluster_view import ClusterView
from probewatch.alerter.problem_table import ProblemTable
from probewatch.alerter.rules import Rule
from probewatch.alerter.state import Alert, AlertState, NoticeState, Place, Problem, Subject, alert_key
from probewatch.alerter.timing import firing_span
from probewatch.contracts.records import Change
from probewatch.contracts.times import HOUR
from probewatch.core.incidents.state import OpenIncident
from probewatch.core.problems import conditions
from probewatch.core.schedule import Schedule

REPLAY_LIFE = HOUR  # A recording never reports the end of what was open when it stopped.
ENDED_LIFE = HOUR  # An ended problem is kept so that a late repeat of its beginning is recognised.
RECOVERY_TIME = 120.0  # Once its cause is mended, a pod needs about this long to start and to become ready.
RECHECK_EVERY = 30.0  # Whether a problem is explained also depends on other pods, whose changes do not review it.
MAX_OWNERS = 300_000
KILL_RESERVE = 30_000  # Kills may take this many more.


class PendingAlert(NamedTuple):
    alert: Alert
    fires_at: float


class _Match(NamedTuple):
    """A rule that covers a problem, and the alert that they give."""

    name: str
    rule: Rule
    key: str
    labels: dict[str, str]


@lru_cache(maxsize=4096)
def _shared_tuple(*keys: str) -> tuple[str, ...]:
    """The pods of a workload fire the same alerts, so one tuple serves them all."""
    return keys


def _had_recovered_from(cause: Problem, problem: Problem) -> bool:
    """A pod that turned unready after a cause had ended was ready in between, so that cause explains nothing."""
    if problem.condition != "unready" or cause.ended_at is None:
        return False
    if problem.began_at - problem.clock_lead <= cause.ended_at - cause.clock_lead:
        return False
    if cause.condition in conditions.KILLS:  # A kill is over at once, and only then does it make the pod unready.
        return problem.change.cause == "node_controller"
    return True


class AlertTracker:
    def __init__(self, rules: dict[str, Rule], runbook_url: str = "", page_url: str | None = None) -> None:
        self._rules = rules
        self._runbook_url = runbook_url
        self._page_url = page_url
        self._keep_ended_for = ENDED_LIFE + max((rule.hold for rule in rules.values()), default=0)
        self._matches = lru_cache(maxsize=4096)(self._find_matches)
        self._waits_run_from = 0.0
        self.dropped = Counter[str]()
        self._begin_with(AlertState())

    def _begin_with(self, state: AlertState) -> None:
        self._state = state
        self._problems = ProblemTable(state.problems)
        self._cluster = ClusterView(state.cluster_view)
        self._alerts = AlertTable(state.alerts, self._annotations, self._cluster.incident_of)
        self._changed_owners = dict.fromkeys(state.problems)
        self._is_just_restored = True  # Which owners fire an alert is not saved, so any of them may have.
        self._reviews = Schedule()
        self._memberships: dict[str, tuple[str, ...]] = {}  # These are the keys of the alerts that each owner fires.
        self._idle_owners = OrderedDict[str, None]()  # Their problems have all ended, and fire nothing.

    @property
    def alerts(self) -> dict[str, Alert]:
        return self._alerts.alerts

    @property
    def notices(self) -> NoticeState:
        """They are saved with the alerts, so that the two always agree."""
        return self._state.notices

    @property
    def firing_count(self) -> int:
        return self._alerts.firing_count

    @property
    def next_review_at(self) -> float:
        """Without a new change, no alert fires or resolves before this."""
        return self._reviews.next_at

    def dump(self) -> bytes:
        self._state.cluster_view = self._cluster.dump()
        return msgpack.encode(self._state)

    def restore(self, saved: bytes) -> None:
        self._begin_with(msgpack.decode(saved, type=AlertState))

    def open_problems(self) -> Iterator[Problem]:
        return (problem for known in self._problems.by_owner.values() for problem in known if problem.ended_at is None)

    def is_about_a_kill(self, alert: Alert) -> bool:
        rule = self._rules.get(alert.labels["alertname"])
        return rule is not None and rule.when in conditions.KILLS

    def incident_of(self, key: str) -> OpenIncident | None:
        """The incident that a firing alert is part of now, whatever its labels say."""
        place = self._alerts.place_of(key)
        return self._cluster.open_incident_of(place) if place else None

    def open_incident(self, incident_id: str) -> OpenIncident | None:
        return self._cluster.open_incident(incident_id)

    def apply(self, change: Change, now: float, stored_at: float | None = None) -> None:
        """`stored_at` is when the change was written to Kafka."""
        self._cluster.apply(change)
        owner = conditions.owner(change)
        by_owner = self._problems.by_owner
        condition = conditions.begins(change)
        if condition and owner not in by_owner and not self._make_room(condition):
            self.dropped["problem"] += 1
            return
        self._problems.apply(change, now, now if stored_at is None else stored_at)
        if owner in by_owner:
            self._changed_owners[owner] = None
            self._idle_owners.pop(owner, None)
        if condition == "node_not_ready":  # Its pods' alerts may now be due sooner.
            self._changed_owners |= {uid: None for uid in self._cluster.uids_on(change.node) if uid in by_owner}

    def _make_room(self, condition: conditions.ProblemKind) -> bool:
        by_owner = self._problems.by_owner
        if len(by_owner) >= MAX_OWNERS and self._idle_owners:
            idle, _ = self._idle_owners.popitem(last=False)
            del by_owner[idle]
            self._reviews.set(idle, math.inf)
        return len(by_owner) < MAX_OWNERS + (KILL_RESERVE if condition in conditions.KILLS else 0)

    def pause_waits(self, until: float) -> None:
        """No new alert fires for an open problem before this, because its recovery may still be on its way."""
        self._waits_run_from = until

    def evaluate(self, now: float, known_until: float | None = None, most_reviews: float = math.inf) -> list[Alert]:
        """Returns the alerts that began or ended. Waits run out only up to `known_until`, as the input goes no further.

        `most_reviews` bounds the work on waits that have run out. It never delays a new change.
        """
        clock = now if known_until is None else known_until
        self._cluster.advance(clock)
        changed_owners = self._changed_owners
        self._changed_owners = {}
        for owner in changed_owners:
            self._review(owner, clock)
        self._is_just_restored = False
        while most_reviews > 0 and (due := self._reviews.take_due(clock)) is not None:
            self._review(due, clock)
            most_reviews -= 1
        return self._alerts.update(now)

    def _review(self, owner: str, clock: float) -> None:
        known = self._problems.by_owner[owner]
        next_review_at = self._expire(known, clock)
        is_unready = any(problem.condition == "unready" and problem.ended_at is None for problem in known)
        before = self._memberships.pop(owner, ())
        keys = []
        for problem in known:
            if problem.condition == "never_ready" and is_unready:
                continue  # One page is enough.
            place = problem.place
            for match in self._matches(problem.condition, place.subject):
                fires_at, resolves_at = firing_span(match.rule, problem)
                is_firing = self._alerts.is_firing(match.key)
                # An alert that fires stays, because to resolve it would say that the trouble is over.
                stays = is_firing and (match.key in before or self._is_just_restored)
                if match.rule.unless_explained:
                    fires_at = min(fires_at, self._fires_with_node_at(problem, place, stays=stays))
                if problem.ended_at is None and not (before or is_firing):
                    fires_at = max(fires_at, self._waits_run_from)
                if match.rule.unless_explained and not stays and fires_at <= clock:
                    fires_at = self._explained_until(problem, place, known, clock)
                if clock < fires_at:
                    next_review_at = min(next_review_at, fires_at)
                elif clock < resolves_at:
                    next_review_at = min(next_review_at, resolves_at)
                    keys.append(self._join(match, owner, problem, before))
        for key in set(before).difference(keys):
            self._alerts.leave(key, owner)
        self._reviews.set(owner, next_review_at)
        if keys:
            self._memberships[owner] = _shared_tuple(*keys)
        elif not known:
            del self._problems.by_owner[owner]
            self._idle_owners.pop(owner, None)
        elif all(problem.ended_at is not None for problem in known):
            self._idle_owners[owner] = None

    def _fires_with_node_at(self, problem: Problem, place: Place, *, stays: bool = False) -> float:
        """An unready pod on a dead node waits no longer than the node does, so that one notification has both."""
        fires_at = math.inf
        if problem.condition != "unready" or problem.ended_at is not None:
            return fires_at
        for of_node in self._problems.by_owner.get(conditions.node_owner(place.node), ()):
            if of_node.condition != "node_not_ready":
                continue
            if of_node.ended_at is None:
                for match in self._matches(of_node.condition, of_node.place.subject):
                    fires_at = min(fires_at, firing_span(match.rule, of_node).fires_at)
            elif stays and problem.began_at <= of_node.ended_at:
                return 0
        return fires_at

    def _explained_until(self, problem: Problem, place: Place, known: list[Problem], clock: float) -> float:
        """Until then a more specific alert stands for this problem. The time is past if none does."""
        causes = [each for each in known if each.condition in conditions.EXPLAINED_BY.get(problem.condition, ())]
        causes = [each for each in causes if not _had_recovered_from(each, problem)]
        if place.pod and (of_node := self._problems.by_owner.get(conditions.node_owner(place.node))):
            if self._cluster.has_ready_pod(place):
                causes += [each for each in of_node if each.condition == "node_not_ready"]
        until = 0.0
        for cause in causes:
            if self._matches(cause.condition, cause.place.subject):
                ended_at = math.inf if cause.ended_at is None else cause.ended_at - cause.clock_lead
                until = max(until, min(ended_at + RECOVERY_TIME, clock + RECHECK_EVERY))
        return until

    def _expire(self, known: list[Problem], clock: float) -> float:
        """Ends replayed problems and forgets ended ones, each in its time. Returns when the next is due."""
        next_at = math.inf
        for problem in list(known):
            if problem.ended_at is None and problem.place.replayed:
                if clock < problem.received_at + REPLAY_LIFE:
                    next_at = min(next_at, problem.received_at + REPLAY_LIFE)
                else:
                    problem.ended_at = clock
            if problem.ended_at is not None:
                forget_at = max(problem.ended_at, problem.held_from) - problem.clock_lead + self._keep_ended_for
                if clock < forget_at:
                    next_at = min(next_at, forget_at)
                else:
                    known.remove(problem)
        return next_at

    def _join(self, match: _Match, owner: str, problem: Problem, before: tuple[str, ...]) -> str:
        key = match.key
        labels = match.labels
        if not self._alerts.has_room_for(key, match.name):
            labels = wording.overflow_labels(match.name, match.rule, labels.get("cluster", ""))
            key = alert_key(labels)
            if key not in before:
                self.dropped["own_alert"] += 1
        self._alerts.join(key, labels, owner, problem)
        return key

    def _find_matches(self, condition: str, subject: Subject) -> list[_Match]:
        found = []
        for name, rule in self._rules.items():
            if rule.is_about(condition) and rule.covers(subject):
                labels = wording.labels(name, rule, subject)
                found.append(_Match(name, rule, alert_key(labels), labels))
        return found

    def _annotations(self, labels: dict[str, str], members: dict[str, Problem]) -> dict[str, str]:
        name = labels["alertname"]
        url = self._rules[name].runbook or (f"{self._runbook_url}#{name.lower()}" if self._runbook_url else "")
        texts = wording.annotations(labels, members, url, self._cluster.annotations_for)
        if self._page_url:
            texts["page_url"] = wording.link_to_view(self._page_url, labels)
        return texts

    def pending(self, now: float) -> list[PendingAlert]:
        """What will fire, and when, if nothing more happens."""
        found = []
        for problem in self.open_problems():
            place = problem.place
            known = self._problems.by_owner[conditions.owner(problem.change)]
            for match in self._matches(problem.condition, place.subject):
                fires_at = firing_span(match.rule, problem).fires_at
                if match.rule.unless_explained:
                    if self._explained_until(problem, place, known, now) > now:
                        continue
                    fires_at = min(fires_at, self._fires_with_node_at(problem, place))
                if now < fires_at:
                    alert = Alert(match.labels, self._annotations(match.labels, {"": problem}), now)
                    found.append(PendingAlert(alert, fires_at))
        return found
