"""Decides which alerts one problem is to fire, and what holds them back."""

import math
from collections.abc import Iterator
from functools import lru_cache, partial

from probewatch.alerter.alert_table import AlertTable
from probewatch.alerter.cluster_view import ClusterView
from probewatch.alerter.matching import Match, Target, find_matches
from probewatch.alerter.problem_table import Problem, ProblemTable
from probewatch.alerter.rules import Rule
from probewatch.alerter.timing import Span, firing_span
from probewatch.contracts.faults import KILLS
from probewatch.core.problems.conditions import EXPLAINED_BY

RECOVERY_TIME = 120.0  # Once its cause is mended, a pod needs about this long to start and to become ready.
RECHECK_EVERY = 30.0  # Whether a problem is explained also depends on other pods, whose changes do not review it.


def _had_recovered_from(cause: Problem, problem: Problem) -> bool:
    """A pod that turned unready after a cause had ended was ready in between, so that cause explains nothing."""
    ended_at = cause.trouble.ended_at
    if problem.condition != "unready" or ended_at is None or problem.trouble.since <= ended_at:
        return False
    if cause.condition in KILLS:  # A kill is over at once, and only then does it make the pod unready.
        return problem.trouble.reason == "node"
    return True


class Deciding:
    def __init__(
        self, rules: dict[str, Rule], cluster: ClusterView, problems: ProblemTable, alerts: AlertTable
    ) -> None:
        self._rules = rules
        self._cluster = cluster
        self._problems = problems
        self._alerts = alerts
        self._matches = lru_cache(maxsize=4096)(partial(find_matches, rules))
        self.unseen_owners: dict[str, None] = {}  # Their waits stand still until their nodes are seen again.

    def matches_of(self, problem: Problem) -> list[Match]:
        """A rule may select by the labels of the pod, of its workload or of its Namespace."""
        labels = self._cluster.standing_of(problem.subject).labels
        return self._matches(problem.condition, problem.subject.with_labels(labels))

    def candidates(self, problem: Problem, clock: float) -> Iterator[tuple[Match, Target, Span]]:
        """The alerts that the problem is to fire, and when, as things stand."""
        if self._cluster.is_excused(problem):
            return
        standing = self._cluster.standing_of(problem.subject)
        impact = self._cluster.impact_of(problem, standing)
        for match in self.matches_of(problem):
            urgent_at = self._cluster.urgent_at(problem, standing) if match.waits_by_impact else math.inf
            span = firing_span(match.rule, problem, urgent_at)
            fits_the_impact = not match.rule.impact or impact in match.rule.impact
            is_chosen = fits_the_impact and not self._is_old_news(problem, match, clock)
            # A severity only rises, and the milder alert goes on beside the other until the outage ends.
            is_mild = match.mild is not None and impact == "minor" and not self._alerts.is_firing(match.usual.key)
            for target in filter(None, (match.usual, match.mild)):
                if (is_chosen and is_mild == (target is match.mild)) or self._alerts.is_firing(target.key):
                    yield match, target, span

    def _is_old_news(self, problem: Problem, match: Match, clock: float) -> bool:
        """A kill that has had its warning is not blamed for an outage that comes minutes later."""
        ended_at = problem.trouble.ended_at
        has_warned = match.mild is not None and self._alerts.is_firing(match.mild.key)
        return has_warned and ended_at is not None and clock - ended_at > RECOVERY_TIME

    def held_back_until(
        self, fires_at: float, match: Match, target: Target, owner: str, problem: Problem, clock: float
    ) -> float:
        """When an alert that does not fire yet may begin, given the rest of what is known."""
        rule = match.rule
        with_node_at = self._fires_with_node_at(problem) if rule.unless_explained else math.inf
        unseen_since = self._cluster.unseen_since(problem) if problem.is_open else None
        if unseen_since is not None and unseen_since < fires_at:  # It may have recovered since.
            self.unseen_owners[owner] = None
            fires_at = math.inf
        fires_at = min(fires_at, with_node_at)
        if fires_at > clock:
            return fires_at
        if self._would_add_nothing(match, target, problem):
            return clock + RECHECK_EVERY
        return self._explained_until(problem, self._problems.by_owner[owner], clock) if rule.unless_explained else 0

    def _would_add_nothing(self, match: Match, target: Target, problem: Problem) -> bool:
        """An outage pages once. Only a cause that is named, or a higher severity, is worth another alert."""
        key = problem.subject.workload_key
        if problem.names_no_cause and self._cluster.has_a_problem(
            self._cluster.health.workloads.get(key or ""), of_a_pod=True
        ):
            return True
        is_vague = problem.names_no_cause or (match.rule.unless_explained and match.rule.by_impact)
        others = self._alerts.labels_about(key)
        if not is_vague or target.key in others:
            return False
        is_down = self._cluster.standing_of(problem.subject).impact == "down"
        for other in others.values():
            rule = self._rules.get(other["alertname"])
            lasts_with_the_outage = rule is not None and rule.by_impact and (is_down or rule.when not in KILLS)
            if lasts_with_the_outage and other["severity"] in (target.labels["severity"], "critical"):
                return True
        return False

    def _fires_with_node_at(self, problem: Problem) -> float:
        """An unready pod on a dead node waits no longer than the node does, so that one notification has both."""
        fires_at = math.inf
        if problem.condition != "unready" or not problem.is_open:
            return fires_at
        for of_node in self._problems.by_owner.get(problem.node_owner, ()):
            if of_node.condition == "node_not_ready" and of_node.is_open and not self._cluster.unseen_since(of_node):
                for match in self.matches_of(of_node):
                    fires_at = min(fires_at, firing_span(match.rule, of_node).fires_at)
        return fires_at

    def _explained_until(self, problem: Problem, known: list[Problem], clock: float) -> float:
        """Until then a more specific alert stands for this problem. The time is past if none does."""
        causes = [each for each in known if each.condition in EXPLAINED_BY.get(problem.condition, ())]
        causes = [each for each in causes if not _had_recovered_from(each, problem)]
        of_node = self._problems.by_owner.get(problem.node_owner)
        if of_node and self._cluster.has_ready_pod(problem):
            causes += [each for each in of_node if each.condition == "node_not_ready"]
        until = 0.0
        for cause in causes:
            if self.matches_of(cause):
                ended_at = math.inf if cause.trouble.ended_at is None else cause.trouble.ended_at
                until = max(until, min(ended_at + RECOVERY_TIME, clock + RECHECK_EVERY))
        return until

    def is_needless(self, match: Match, target: Target, owner: str, problem: Problem, clock: float) -> bool:
        """Another alert says it all, for now."""
        known = self._problems.by_owner[owner]
        is_explained = match.rule.unless_explained and self._explained_until(problem, known, clock) > clock
        return is_explained or self._would_add_nothing(match, target, problem)
