"""How the ledger weighs agents, the collector and the clock."""

import math

import pytest

from probewatch.contracts.batches import Count, EventReport, Tick, Transition
from probewatch.core.event_batches import EventBatcher
from probewatch.core.ledger.fold import Fold
from probewatch.core.ledger.policy import Policy
from probewatch.core.ledger.sequences import MAX_MISSING_RANGES
from probewatch.errors import ProbewatchError
from tests.model.simulation import TEN_O_CLOCK as T
from tests.support.records import batch

PLACE = {"pod_uid": "uid-web", "container": "app", "probe": "readiness"}


def fold(*timeline, **policy):
    state = Fold()
    return state, [output for at, record in timeline for output in state.apply(record, at, Policy(**policy))]


def kinds(outputs):
    return [output.kind for output in outputs if output.schema_name == "change.v1"]


def failures(outputs):
    return [(output.failures, output.exact) for output in outputs if output.schema_name == "summary.v1"]


def ticks(start, end):
    return [(at, Tick()) for at in range(int(start), int(end), 30)]


def events(sequence, at, what="failed", count=1, **fields):
    report = EventReport(**{"name": what, "what": what, "count": count, "first": T + 10, "last": at} | PLACE | fields)
    return at, batch(sequence, at, source="collector", events=[report])


def counts(sequence, at, **fields):
    return at, batch(sequence, at, counts=[Count(hour=int(T), **PLACE | fields)], counts_failures=True)


def test_events_are_never_added_to_an_agents_count():
    _, outputs = fold(
        counts(1, T), events(1, T + 30, count=25), counts(2, T + 3660, failures=40, complete=True), (T + 3900, Tick())
    )
    assert (failures(outputs), kinds(outputs)) == ([(40, True)], [])


def test_events_raise_an_agents_lower_bound():
    _, outputs = fold(counts(1, T, failures=3, exact=False), events(1, T + 30, count=25), (T + 3900, Tick()))
    assert failures(outputs) == [(25, False)]


def test_events_that_were_there_before_the_collector_are_a_baseline():
    _, listed = events(1, T + 60, count=20, last=T + 50, listed=True)
    _, outputs = fold((T + 60, listed), events(2, T + 90, count=23), (T + 3900, Tick()))
    assert failures(outputs) == [(3, False)]


def test_a_restart_waits_for_an_event_to_give_its_cause():
    restart = Transition(
        kind="restarted", time=T + 20, pod_uid="uid-web", container="app", cause="unknown", wants_evidence=True
    )
    start = (T + 20, batch(1, T + 20, transitions=[restart]))
    assert fold(start, (T + 40, Tick()))[1] == []
    assert fold(start, (T + 51, Tick()))[1][0].cause == "unknown"
    assert fold(start, events(1, T + 25, "resize", last=T + 18, probe=None))[1][0].cause == "resize"


def test_what_the_collector_told_in_an_agents_place_is_not_told_again():
    _, outputs = fold(
        (T, batch(1, T)),
        (T + 5, batch(1, T + 5, "terminating", source="collector")),  # the agent is there to tell it
        (T + 200, batch(2, T + 200, "pod_unready", source="collector")),
        (T + 300, batch(2, T + 199.5, "pod_unready")),
        (T + 301, batch(3, T + 290, "pod_ready")),
    )
    assert kinds(outputs) == ["pod_unready", "pod_ready"]


def test_what_the_collector_finds_counts_however_soon_it_takes_over():
    found = [Transition(kind="found", time=T + 40, pod_uid="uid-web", ready=False)]
    _, outputs = fold(
        (T, batch(1, T, "pod_ready")),
        (T + 40, batch(1, T + 40, source="collector", transitions=[*found, Transition(kind="listed", time=T + 40)])),
        (T + 50, batch(2, T + 50, "pod_ready", source="collector")),
        (T + 55, batch(2, T + 55)),
        (T + 60, batch(3, T + 60, "terminating", source="collector")),  # the agent is back to tell it
    )
    assert kinds(outputs) == ["pod_ready", "pod_unready", "pod_ready"]


def test_a_warning_ends_when_its_events_have_long_stopped():
    beats = [(T + at, batch(at, T + at, source="collector")) for at in range(60, 2100, 60)]
    timeline = [(T, batch(1, T, "pod_ready")), events(1, T + 10, "warning"), events(2, T + 20, "warning", 2), *beats]
    assert kinds(fold(*timeline, (T + 2100, Tick()))[1]) == ["pod_ready", "warning", "recovered"]


def test_a_wrong_clock_closes_no_hour_early_not_even_its_own():
    _, outputs = fold(
        counts(1, T, failures=1),
        (T + 5, batch(1, T + 86400, node="node-b")),
        (T + 9, batch(2, T + 86400)),
        (T + 10, Tick()),
    )
    assert outputs == []


def test_a_pause_in_the_ticks_is_not_taken_for_silent_nodes():
    assert kinds(fold((T, batch(1, T)), (T + 900, Tick()), (T + 910, batch(2, T + 910)), (T + 920, Tick()))[1]) == []
    assert kinds(fold((T, batch(1, T)), *ticks(T, T + 900))[1]) == ["node_silent"]


def test_a_deleted_node_is_not_silent_and_its_state_is_freed():
    deleted = batch(1, T + 30, source="collector", transitions=[Transition(kind="node_deleted", time=T + 30)])
    state, outputs = fold(
        (T, batch(1, T, "pod_ready")), (T + 30, deleted), *ticks(T + 30, T + 600), (T + 9 * 3600, Tick())
    )
    assert (kinds(outputs), state.ledgers) == (["pod_ready", "gone", "gone"], {})


def test_live_ticks_leave_a_replay_alone():
    _, replayed = counts(1, T, failures=1)
    replayed.replay = "recording"
    assert fold((T + 86400, replayed), *ticks(T + 86400, T + 87000))[1] == []


def test_a_batch_from_dead_letters_is_applied_once_and_rolls_no_count_back():
    at, skipped = counts(2, T + 60, failures=5)
    skipped.transitions = batch(2, at, "terminating").transitions
    timeline = [
        counts(1, T),
        counts(3, T + 120, failures=9),
        (T + 200, skipped),
        (T + 201, skipped),
        (T + 3900, Tick()),
    ]
    _, outputs = fold(*timeline)
    assert (kinds(outputs), failures(outputs)) == (["terminating"], [(9, False)])


def test_a_batch_of_the_collector_can_be_fed_back_after_hours_among_many_nodes():
    batcher = EventBatcher("default", "one")
    timeline = []
    for minute in range(300):
        for node in ("node-a", "node-b"):
            batcher.add_transition(node, Transition(kind=f"minute {minute}", time=T + 60 * minute))
        timeline += [(T + 60 * minute, each) for each in batcher.take()]
    _, set_aside = timeline.pop(2)
    assert kinds(fold(*timeline, (T + 18_000, set_aside))[1])[-1] == "minute 1"


def test_a_batch_that_may_be_a_repeat_is_refused_aloud():
    timeline = [(T, batch(number, T)) for number in range(1, 4 * MAX_MISSING_RANGES, 2)]
    with pytest.raises(ProbewatchError, match="was not applied"):
        fold(*timeline, (T, batch(2, T, "pod_ready")))


def test_a_batch_that_fails_half_way_is_applied_when_it_is_fed_back(monkeypatch):
    state = Fold()
    errors = []
    _, record = counts(1, T, failures=7)
    with monkeypatch.context() as broken:
        broken.setattr("probewatch.core.ledger.hours.add_counts", lambda *_: 1 / 0)
        state.draft(record, T, Policy(), errors.append)
    state.apply(record, T + 60, Policy())
    assert (len(errors), failures(state.apply(Tick(), T + 3900, Policy()))) == (1, [(7, False)])


def test_counts_that_cannot_be_summed_up_cost_only_their_own_node():
    at, unusable = counts(1, T, failures=1, unready_seconds=math.inf)  # 0.1.0 let figures in that add up to this.
    state, _ = fold((at, unusable), (at, counts(1, T, failures=5)[1].model_copy(update={"node": "node-b"})))
    errors = []
    outputs = [each.sealed() for at in (3900, 3930) for each in state.draft(Tick(), T + at, Policy(), errors.append)]
    assert (failures(outputs), kinds(outputs), len(errors)) == ([(5, False)], ["gap"], 1)


@pytest.mark.parametrize("kind", ["stalled", "errored"])
@pytest.mark.parametrize(
    ("count", "ends"),
    [({"successes": 5}, True), ({"failures": 5}, True), ({}, False), ({"successes": 5, "state": "stalled"}, False)],
)
def test_a_probe_without_results_recovers_by_the_counts_of_an_agent_that_has_lost_its_state(kind, count, ends):
    problem = batch(1, T + 10, transitions=[Transition(kind=kind, time=T + 10, **PLACE)])
    _, earlier_results = counts(2, T + 30, successes=9, observed_seconds=30)
    at, restated = counts(1, T + 200, observed_seconds=60, **count)
    restated.epoch = "two"
    _, outputs = fold((T + 10, problem), (T + 30, earlier_results), (T + 100, Tick()), (at, restated))
    assert [(each.kind, each.cause) for each in outputs] == [(kind, None), ("recovered", kind)][: 1 + ends]


def test_a_stall_that_turns_out_to_be_an_error_ends_with_it():
    steps = [Transition(kind=kind, time=T, **PLACE) for kind in ("stalled", "errored")]
    steps.append(Transition(kind="recovered", cause="errored", time=T + 9, **PLACE))
    _, outputs = fold((T + 9, batch(1, T + 9, transitions=steps)))
    assert {each.cause for each in outputs if each.kind == "recovered"} == {"stalled", "errored"}


def test_a_node_that_returns_after_a_month_ends_its_problems():
    back = T + 30 * 86400
    found = Transition(kind="found", time=back, pod_uid="uid-web", ready=True)
    silence = [*ticks(T, T + 300), *((T + day * 86400, Tick()) for day in range(1, 30))]
    _, outputs = fold(
        (T, batch(1, T, "pod_unready")), *silence, (back, batch(1, back, epoch="two", transitions=[found]))
    )
    assert kinds(outputs) == ["pod_unready", "node_silent", "node_back", "pod_ready"]


def test_a_long_silent_node_makes_room_for_a_new_one_and_its_problems_end():
    start = [(T, batch(1, T, "pod_unready")), *ticks(T, T + 300)]
    later = T + 8 * 86400
    with pytest.raises(ProbewatchError, match="more than 1 nodes"):
        fold(*start, (T + 400, batch(1, T + 400, node="node-b")), most_nodes=1)
    assert kinds(fold(*start, (later, batch(1, later, node="node-b")), most_nodes=1)[1])[2:] == ["gone", "gone"]
