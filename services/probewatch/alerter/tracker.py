"""Applies the rules to the problems, and so decides which alerts fire.

A problem belongs to one owner, which is a pod, a node or a workload. An alert groups the problems of one workload that
match one rule. An owner is reviewed only when its state changes or one of its waits runs out, so the work is in
proportion to what has changed. Every decision is given the time, so a recording gives the same alerts as a live run.
"""

import math
from collections import Counter, OrderedDict
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

from msgspec import UNSET, msgpack

from probewatch.alerter import problems_of_0_2, wording
from probewatch.alerter.alert_table import AlertTable
from probewatch.alerter.cluster_view import ClusterView
from probewatch.alerter.deciding import RECOVERY_TIME, Deciding
from probewatch.alerter.describing import Describing
from probewatch.alerter.matching import Target
from probewatch.alerter.outages import Outages
from probewatch.alerter.problem_table import Problem, ProblemTable, owner_of
from probewatch.alerter.rules import Rule
from probewatch.alerter.state import Alert, AlertState, NoticeState, Subject, alert_key
from probewatch.contracts.faults import KILLS
from probewatch.contracts.records import Change
from probewatch.contracts.states import StateKey, StateRecord, Trouble, Update
from probewatch.core.incidents.state import OpenIncident
from probewatch.core.problems.cluster import ClusterHealth
from probewatch.core.schedule import Schedule

MAX_OWNERS = 300_000
KILL_RESERVE = 30_000  # Kills may take this many more.
ITSELF = "probewatch"  # This is the owner of the problem that it is blind.


class PendingAlert(NamedTuple):
    alert: Alert
    fires_at: float


@lru_cache(maxsize=4096)
def _shared_tuple(*keys: str) -> tuple[str, ...]:
    """The pods of a workload fire the same alerts, so one tuple serves them all."""
    return keys


class AlertTracker:
    """It saves its alerts, but not its problems. Those it must be given anew, as states, before `evaluate`."""

    def __init__(
        self,
        rules: dict[str, Rule],
        runbook_url: str = "",
        page_url: str | None = None,
        started_at: float = 0,
        flap_seconds: float = 600,
    ) -> None:
        self._rules = rules
        self._runbook_url = runbook_url
        self._page_url = page_url
        self._flap_seconds = flap_seconds
        self._keep_ended_for = max([RECOVERY_TIME, *(rule.wait + rule.hold for rule in rules.values() if rule.hold)])
        self._blindness: Problem | None = None
        self.dropped = Counter[str]()
        self.inherited_keys: list[StateKey] = []  # An earlier release has saved problems for these.
        self._begin_with(AlertState(), started_at)

    def _begin_with(self, state: AlertState, started_at: float) -> None:
        self._state = state
        self._clock = -math.inf
        self._problems = ProblemTable(started_at if state.read_until is None else state.read_until)
        self._cluster = ClusterView(state.cluster_view or state.cluster_view_of_0_2)
        state.cluster_view_of_0_2 = b""
        self._outages = Outages(self._cluster, self._rules, self._flap_seconds)
        self._describing = Describing(self._cluster, self._rules, self._outages, self._runbook_url, self._page_url)
        self._alerts = AlertTable(state.alerts, self._describing, self._flap_seconds)
        self._deciding = Deciding(self._rules, self._cluster, self._problems, self._alerts)
        self._changed_owners: dict[str, None] = {}
        self._is_just_restored = True  # Which owners fire an alert is not saved, so any of them may have.
        self._reviews = Schedule()
        self._memberships: dict[str, tuple[str, ...]] = {}  # These are the keys of the alerts that each owner fires.
        self._idle_owners = OrderedDict[str, None]()  # Their problems have all ended, and fire nothing.

    @property
    def health(self) -> ClusterHealth:
        return self._cluster.health

    @property
    def alerts(self) -> dict[str, Alert]:
        return self._alerts.alerts

    def channels_of(self, receivers: list[str]) -> dict[str, NoticeState]:
        """Each chat receiver's notices. They are saved with the alerts, so that the two always agree."""
        state = self._state
        state.channels = {receiver: state.channel_of(receiver) for receiver in receivers}
        state.notices_of_0_2 = UNSET
        return state.channels

    @property
    def firing_count(self) -> int:
        return self._alerts.firing_count

    @property
    def next_review_at(self) -> float:
        """Without a new state, no alert fires or resolves before this."""
        return min(self._reviews.next_at, self._alerts.next_review_at)

    def dump(self) -> bytes:
        self._state.cluster_view = self._cluster.dump()
        return msgpack.encode(self._state)

    def restore(self, saved: bytes) -> None:
        state = msgpack.decode(saved, type=AlertState)
        state.keep(self._state)  # It may have said that it is blind while it could not load this.
        self._begin_with(state, self._problems.news_since)
        for update in problems_of_0_2.updates_from(state.problems):
            self.inherited_keys.append(update.key)
            self.update(update, update.at)

    def open_problems(self) -> Iterator[Problem]:
        for known in self._problems.by_owner.values():
            yield from filter(self._counts_as_open, known)

    def _counts_as_open(self, problem: Problem) -> bool:
        is_only_starting = problem.names_no_cause and problem.trouble.due_at > (self._state.read_until or 0)
        return problem.is_open and not is_only_starting and not self._cluster.is_excused(problem)

    def is_about_a_kill(self, alert: Alert) -> bool:
        rule = self._rules.get(alert.labels["alertname"])
        return rule is not None and rule.when in KILLS

    def keys_about(self, subject: Subject) -> Iterable[str]:
        """Those of the firing alerts of its workload."""
        return self._alerts.labels_about(subject.workload_key)

    def incident_of(self, key: str) -> OpenIncident | None:
        """The incident that a firing alert is part of now, whatever its labels say."""
        problem = self._alerts.first_member(key)
        return self._cluster.open_incident_of(problem) if problem else None

    def open_incident(self, incident_id: str) -> OpenIncident | None:
        return self._cluster.open_incident(incident_id)

    def add_evidence(self, change: Change) -> None:
        """Changes give an alert its finding, and decide nothing."""
        self._cluster.add_evidence(change)

    def update(self, update: Update, now: float) -> None:
        key, record, _ = update
        before = self.health.nodes.get(key.node)
        self._cluster.update(update)
        if key.kind == "node":
            self._note_node(key.node, was_unseen=before is not None and before.unseen_since is not None)
        if key.kind != "workload" or key.replay:  # A workload's troubles also depend on its pods.
            self._set_problems(key, record, now)

    def _note_workload(self, name: str, now: float) -> None:
        record, has_new_standing = self._cluster.note_workload(name)
        self._set_problems(StateKey("", "workload", *name.split("/", 1)), record, now)
        self._alerts.touch_workload(name)
        if has_new_standing:
            pods = self.health.workloads[name].pods
            owners = (owner_of(StateKey("", "pod", pod.node or "", uid)) for uid, pod in pods.items())
            self._changed_owners |= {owner: None for owner in owners if owner in self._problems.by_owner}

    def _set_problems(self, key: StateKey, record: StateRecord | None, now: float) -> None:
        owner = owner_of(key)
        troubles = record.troubles if record else ()
        if owner not in self._problems.by_owner:
            if not troubles:
                return
            if not self._make_room(is_kill=any(trouble.kind in KILLS for trouble in troubles)):
                self.dropped["problem"] += 1
                return
        self._problems.update(key, record, now)
        self._changed_owners[owner] = None
        self._idle_owners.pop(owner, None)

    def _note_node(self, name: str, *, was_unseen: bool) -> None:
        """Its pods' alerts may now be due sooner."""
        by_owner = self._problems.by_owner
        if was_unseen and not name:  # The collector sees for many nodes.
            self._changed_owners |= {owner: None for owner in self._deciding.unseen_owners if owner in by_owner}
        elif was_unseen or self.health.is_down(name):
            self._changed_owners |= {uid: None for uid in self._cluster.uids_on(name) if uid in by_owner}

    def _make_room(self, *, is_kill: bool) -> bool:
        by_owner = self._problems.by_owner
        if len(by_owner) >= MAX_OWNERS and self._idle_owners:
            idle, _ = self._idle_owners.popitem(last=False)
            del by_owner[idle]
            self._changed_owners.pop(idle, None)
            self._reviews.set(idle, math.inf)
        return len(by_owner) < MAX_OWNERS + (KILL_RESERVE if is_kill else 0)

    def note_blindness(self, cluster: str, cause: str | None, now: float) -> list[Alert]:
        """Its wait runs on the wall clock, as no other moves. It needs no states. Returns what `evaluate` does."""
        since = min(now, self._blindness.trouble.since) if self._blindness else now
        self._blindness = None
        before = self._memberships.pop(ITSELF, ())
        keys = []
        if cause:
            self._blindness = Problem(Trouble("blind", since, since, since, message=cause), Subject(cluster))
            for match in self._deciding.matches_of(self._blindness):
                if now - since >= match.rule.wait or self._alerts.is_firing(match.usual.key):
                    keys.append(self._join(match.usual, ITSELF, self._blindness, before))
        self._set_memberships(ITSELF, before, keys)
        return self._alerts.update(now, self._clock)

    def evaluate(
        self,
        now: float,
        seen_until: float | None = None,
        folded_until: float | None = None,
        most_reviews: float = math.inf,
    ) -> list[Alert]:
        """Returns the alerts that began or ended. Waits run out only up to `seen_until`, as nothing later is known.

        `most_reviews` bounds the work on what can wait: a wait that has run out, and a workload's first trouble.
        """
        clock = self._clock = now if seen_until is None else seen_until
        self._state.read_until = clock if folded_until is None else folded_until
        self._problems.news_since = self._state.read_until
        self._cluster.advance(self._state.read_until)
        for name in self.health.take_touched(self._state.read_until):
            self._note_workload(name, now)
        changed_owners = self._changed_owners
        self._changed_owners = {}
        for owner in changed_owners:
            if most_reviews <= 0 and self._can_wait(owner):
                self._reviews.set(owner, 0)
            else:
                self._review(owner, clock)
                most_reviews -= 1
        if self._is_just_restored:
            self._is_just_restored = False
            self._outages.await_replacements(self.alerts.values(), clock)
            self._alerts.doubt_all()
        while most_reviews > 0 and (due := self._reviews.take_due(clock)) is not None:
            self._review(due, clock)
            most_reviews -= 1
        return self._alerts.update(now, clock)

    def _can_wait(self, owner: str) -> bool:
        """A kill cannot. Nor can what may keep an alert firing, which would otherwise resolve and fire again."""
        if self._is_just_restored or owner in self._memberships:
            return False
        problems = self._problems.by_owner[owner]
        return not any(each.trouble.kind in KILLS or self.keys_about(each.subject) for each in problems)

    def _review(self, owner: str, clock: float) -> None:
        known = self._problems.by_owner[owner]
        next_review_at = self._expire(known, clock)
        is_unready = any(problem.condition == "unready" and problem.is_open for problem in known)
        before = self._memberships.pop(owner, ())
        self._deciding.unseen_owners.pop(owner, None)
        keys = []
        for problem in known:
            if problem.condition == "never_ready" and is_unready:
                continue  # One page is enough.
            for match, target, span in self._deciding.candidates(problem, clock):
                fires_at, resolves_at = span
                # An alert that fires stays, because to resolve it would say that the trouble is over.
                stays = self._alerts.is_firing(target.key) and (target.key in before or self._is_just_restored)
                if stays and problem.is_open:
                    fires_at = 0
                elif not stays:
                    fires_at = self._deciding.held_back_until(fires_at, match, target, owner, problem, clock)
                fires_at = max(fires_at, self._cluster.standing_of(problem.subject).silenced_until)
                if clock < fires_at:
                    next_review_at = min(next_review_at, fires_at)
                elif clock < resolves_at:
                    next_review_at = min(next_review_at, resolves_at)
                    keys.append(self._join(target, owner, problem, before))
        self._set_memberships(owner, before, keys)
        self._reviews.set(owner, next_review_at)
        if not known:
            del self._problems.by_owner[owner]
            self._idle_owners.pop(owner, None)
        elif not keys and not any(problem.is_open for problem in known):
            self._idle_owners[owner] = None

    def _set_memberships(self, owner: str, before: tuple[str, ...], keys: list[str]) -> None:
        for key in set(before).difference(keys):
            self._alerts.leave(key, owner)
        if keys:
            self._memberships[owner] = _shared_tuple(*keys)

    def _expire(self, known: list[Problem], clock: float) -> float:
        """Forgets each ended problem once it can neither fire nor explain. Returns when the next is due."""
        next_at = math.inf
        for problem in list(known):
            if problem.trouble.ended_at is not None:
                forget_at = max(problem.trouble.ended_at, problem.held_from) + self._keep_ended_for
                if clock < forget_at:
                    next_at = min(next_at, forget_at)
                else:
                    known.remove(problem)
        return next_at

    def _join(self, target: Target, owner: str, problem: Problem, before: tuple[str, ...]) -> str:
        key, labels = target
        if not self._alerts.has_room_for(key, labels["alertname"]):
            labels = wording.overflow_labels(labels["alertname"], labels["severity"], labels.get("cluster", ""))
            key = alert_key(labels)
            if key not in before:
                self.dropped["own_alert"] += 1
        self._alerts.join(key, labels, owner, problem)
        return key

    def pending(self, now: float) -> list[PendingAlert]:
        """What will fire, and when, if nothing more happens."""
        found = []
        for owner, known in self._problems.by_owner.items():
            for problem in filter(self._counts_as_open, known):
                for match, target, span in self._deciding.candidates(problem, self._clock):
                    if self._deciding.is_needless(match, target, owner, problem, now):
                        continue
                    fires_at = self._deciding.held_back_until(span.fires_at, match, target, owner, problem, now)
                    fires_at = max(fires_at, self._cluster.standing_of(problem.subject).silenced_until)
                    if now < fires_at < math.inf and not self._alerts.is_firing(target.key):
                        alert = Alert(target.labels, {}, now)
                        self._describing.describe(alert, {"": problem})
                        found.append(PendingAlert(alert, fires_at))
        return found
