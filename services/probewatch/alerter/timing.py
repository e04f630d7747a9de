"""When a problem fires a rule's alert."""

import math
from typing import NamedTuple

from probewatch.alerter.problem_table import Problem
from probewatch.alerter.rules import Rule

# A workload with no ready pod pages within 2 minutes, and the alerter's clock trails by up to 15 s.
DOWN_WAIT = 100.0
SHORTEST_WAIT = 30.0  # A probe that has only just reached its threshold gets a few more calls.
LATE_AFTER = 60.0
LATE_PROBLEM_WAIT = 15.0  # A problem that arrives late is from a backlog, and its end may be right behind it.


class Span(NamedTuple):
    fires_at: float
    resolves_at: float


NEVER = Span(math.inf, math.inf)


def firing_span(rule: Rule, problem: Problem, urgent_at: float = math.inf) -> Span:
    """As things stand. From `urgent_at` on, the state of its workload cuts the rule's wait short."""
    trouble = problem.trouble
    waits_from = trouble.verdict_at or trouble.since
    if trouble.ended_at is None:
        # The alerter's clock trails the states, and a rule with no wait needs no proof that time has passed.
        fires_at = waits_from + rule.wait if rule.wait else 0
        if trouble.reason:
            fires_at = min(fires_at, max(urgent_at, trouble.due_at, waits_from + SHORTEST_WAIT))
        if problem.names_no_cause:
            fires_at = max(fires_at, trouble.due_at)
        if trouble.learnt_at - trouble.changed_at > LATE_AFTER:
            fires_at = max(fires_at, trouble.learnt_at + LATE_PROBLEM_WAIT)
        return Span(fires_at, math.inf)
    if rule.hold == 0 or trouble.ended_at - waits_from < rule.wait:
        return NEVER
    return Span(0, max(trouble.changed_at + rule.wait, problem.held_from) + rule.hold)
