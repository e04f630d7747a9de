"""Says whether a cluster's states can be trusted now, and if not, why.

Silence proves nothing. A reader knows the time up to which it has seen everything, and that time moves only by proof:
an agent's heartbeat or a watch that has answered, then a tick that the compactor has folded, then its `progress.v1`.
"""

from typing import NamedTuple

from probewatch.contracts.times import to_datetime
from probewatch.contracts.wording import some_of
from probewatch.core.problems.cluster import COLLECTOR, ClusterHealth

STALE_AFTER = 25.0  # With the time that a reader needs to notice, an answer is then unsure within 30 s.


class Freshness(NamedTuple):
    folded_until: float = 0  # Every report that had reached the pipeline by then is in the states.
    seen_until: float = 0  # Every sender that is not marked as unseen has reported all that happened before this.
    obstacle: str | None = None  # This is what keeps them from moving, if that is known.

    def doubt(self, now: float) -> str | None:
        if self.obstacle:
            return self.obstacle
        if now - self.folded_until > STALE_AFTER:
            return (
                f"Nothing is known since {clock_time(self.folded_until)}: the compactor is down or behind. "
                "Run `probewatch doctor`."
            )
        if now - self.seen_until > STALE_AFTER:
            return f"An agent or the collector has not reported since {clock_time(self.seen_until)}."
        return None


def clock_time(seconds: float) -> str:
    return f"{to_datetime(seconds):%Y-%m-%d %H:%M:%S} UTC"


def doubts_about_sources(health: ClusterHealth) -> list[str]:
    doubts = [doubt] if (doubt := _about_the_collector(health)) else []
    silent = []
    unseen = []
    for name, node in health.nodes.items():
        is_in_doubt = node.troubles or node.unseen_since is not None
        # A node that is not ready is left out, because that explains the silence of its agent.
        if name == COLLECTOR or not is_in_doubt or health.is_down(name):
            continue
        if health.node_trouble(name, "node_silent"):
            silent.append(name)
        elif node.unseen_since is not None:
            unseen.append(name)
    if silent:
        doubts.append(f"The agent is silent on {some_of(sorted(silent))}.")
    if unseen:
        doubts.append(f"There is no recent report of the pods on {some_of(sorted(unseen))}.")
    return doubts


def blindness(health: ClusterHealth, freshness: Freshness, now: float) -> str | None:
    """Why problems may go unreported anywhere in the cluster. One unseen node has an alert of its own."""
    if cause := freshness.doubt(now) or _about_the_collector(health):
        return cause
    if health.nodes and all(node.unseen_since is not None for node in health.nodes.values()):
        since = max(node.unseen_since or 0 for node in health.nodes.values())
        return f"No node has reported since {clock_time(since)}. Run `probewatch doctor`."
    return None


def _about_the_collector(health: ClusterHealth) -> str | None:
    collector = health.nodes.get(COLLECTOR)
    if collector is None or collector.unseen_since is None:
        return None
    cause = collector.unseen_because or "the collector does not report. Run `probewatch doctor`"
    return f"The API server has not answered since {clock_time(collector.unseen_since)}: {cause.rstrip('.')}."
