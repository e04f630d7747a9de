"""Works out how far each sender has seen, by Kafka's clock, and marks a node whose pods nobody sees.

A batch's watermark is by its sender's clock, and its timestamp by the broker's. The difference is the error of that
clock, less the time for which the batch waited. So the largest difference is the best guess at the error. A smaller
one is believed only when it holds steady, because a backlog drains much faster than it has built up.
"""

from probewatch.contracts.batches import Batch
from probewatch.core.ledger.context import Ledger
from probewatch.core.ledger.state.node import LedgerState, SenderClock

UNSEEN_AFTER = 20.0  # Senders report every 10 s, so one report may be missed.
SEEN_AGAIN_WITHIN = 10.0  # An older report is part of a backlog.
USUAL_DELAY = 5.0  # A smaller difference is not put down to the clock.
STEADY_FOR = 5.0
STEADY_WITHIN = 2.0


def read_clock(ledger: Ledger, batch: Batch, broker_time: float) -> None:
    """Sets the times by which the batch's changes are dated in the states."""
    lead = 0.0 if batch.replay else _estimate_lead(ledger.state, batch, broker_time)
    ledger.clock_lead = lead
    ledger.known_until = batch.watermark if batch.replay else max(0, min(batch.watermark - lead, broker_time))


def _estimate_lead(state: LedgerState, batch: Batch, broker_time: float) -> float:
    lead = batch.watermark - broker_time
    clock = state.clocks.get(batch.source)
    # An agent whose clock is set back begins a new epoch. The collector's batches have several epochs at once.
    if clock is None or (batch.source == "agent" and batch.epoch != state.agent_epoch):
        clock = SenderClock(lead, lead, broker_time)
        if batch.source in ("agent", "collector"):
            state.clocks[batch.source] = clock
    is_steady = abs(lead - clock.steady_lead) <= STEADY_WITHIN
    if not is_steady or broker_time - clock.steady_since >= STEADY_FOR:
        clock.lead = lead if is_steady else clock.lead
        clock.steady_lead = lead
        clock.steady_since = broker_time
    clock.lead = max(clock.lead, lead)
    return lead_of(state, batch.source)


def lead_of(state: LedgerState, source: str) -> float:
    clock = state.clocks.get(source)
    return clock.lead if clock and abs(clock.lead) > USUAL_DELAY else 0


def note_batch(ledger: Ledger, batch: Batch, broker_time: float) -> None:
    """Every batch of an agent is proof. Of the collector's, only the heartbeat is, which has no node."""
    state = ledger.state
    if batch.replay:
        return
    is_heartbeat = not batch.node and batch.seen_until is not None
    if batch.source == "agent" or is_heartbeat:
        claimed = ledger.known_until if batch.seen_until is None else batch.seen_until - ledger.clock_lead
        state.seen_until = round(min(max(state.seen_until or 0, min(claimed, ledger.known_until)), broker_time), 3)
        state.obstacle = batch.obstacle
        if batch.limit != state.limit:
            state.limit = batch.limit
            ledger.touch(None)
    elif state.seen_until is None and ledger.policy.awaits_every_node:
        if any(each.kind in ("node_ready", "node_not_ready") for each in batch.transitions):
            state.seen_until = broker_time  # The node exists, so from now on somebody must report its pods.
    review(ledger, broker_time)


def review(ledger: Ledger, now: float) -> None:
    state = ledger.state
    source = source_of(state)
    unseen_since = None
    if source != "collector" and state.seen_until is not None:
        patience = UNSEEN_AFTER if state.unseen_since is None else SEEN_AGAIN_WITHIN
        if state.obstacle or now - state.seen_until > patience:
            unseen_since = state.seen_until
    published = (source, unseen_since, state.obstacle, state.seen_until is None)
    if published != state.published_sight:
        state.published_sight = published
        state.unseen_since = unseen_since
        ledger.touch(None)


def source_of(state: LedgerState) -> str | None:
    """The collector lists a node's pods when it takes over from the agent."""
    if state.node and state.collector_listed_at > (state.agent_heard_at or 0):
        return "collector"
    return None if state.agent_heard_at is None else "agent"


def awaited_since(state: LedgerState) -> float | None:
    """The cluster's clock waits for a sender until that is marked as unseen. Then only its own pods wait."""
    is_awaited = state.unseen_since is None and state.deleted_at is None and source_of(state) != "collector"
    return state.seen_until if is_awaited else None
