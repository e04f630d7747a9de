"""Summaries, with event time driven over hours."""

import itertools

from tests.model.pods import Probe, plan
from tests.model.simulation import TEN_O_CLOCK, Simulation, latest
from tests.support.commands import pick

HOUR = 3600


def failing_from(start, results=None):
    simulation = Simulation(start, step=5).run(5)
    simulation.add("web", Probe("readiness", results or itertools.chain([True], itertools.repeat(False)), period=10))
    return simulation


def true_failures(simulation, hour):
    start = TEN_O_CLOCK + (hour - 10) * HOUR
    return sum(not passed and start <= at < start + HOUR for at, *_, passed in simulation.kubelet.results)


def told(summaries):
    return [(int(each["hour"][11:13]), each["failures"], each["exact"], each["revision"]) for each in summaries]


def test_a_probe_that_keeps_failing_is_announced_once_and_summarised_every_hour():
    simulation = failing_from(TEN_O_CLOCK).run(3 * HOUR + 400)
    assert told(simulation.summaries(final=True)) == [
        (hour, true_failures(simulation, hour), True, 1) for hour in (10, 11, 12)
    ]
    assert simulation.kinds(probe="readiness") == ["passed", "failing", "failed"]
    middle = simulation.summaries()[1]
    assert (middle["state"], middle["unready_seconds"], middle["observed_seconds"]) == ("unready", HOUR, HOUR)
    assert middle["classes"] == {"http_503": middle["failures"]}


def test_an_hour_of_failures_across_the_boundary_is_split_and_takes_seven_records():
    simulation = failing_from(TEN_O_CLOCK + 1200, plan("SSS" + "F" * 360)).run(20)
    simulation.records.clear()
    simulation.run(2 * HOUR)
    first, second = simulation.summaries()
    assert (first["failures"], second["failures"]) == (true_failures(simulation, 10), true_failures(simulation, 11))
    assert first["failures"] + second["failures"] == simulation.changes("passed")[0]["failures"] == 360
    assert abs(first["unready_seconds"] + second["unready_seconds"] - 3570) < 15
    assert len(pick(simulation.records, pod="web")) == 7


def test_a_silent_nodes_hour_closes_and_late_data_revises_it():
    simulation = failing_from(TEN_O_CLOCK).run(1800)
    simulation.kafka_up = False
    (early,) = simulation.run(2400).summaries()
    assert (early["final"], early["exact"]) == (True, False)
    assert 0 < early["failures"] <= 181
    simulation.kafka_up = True
    assert told(simulation.run(20).summaries())[1:] == [(10, true_failures(simulation, 10), True, 2)]
    assert simulation.kinds(pod=None)[-2:] == ["node_silent", "node_back"]


def test_data_that_is_too_late_for_a_revision_is_an_addition_that_counts_nothing_twice():
    simulation = failing_from(TEN_O_CLOCK + 3000, plan("S" + "F" * 40)).run(200)
    simulation.kafka_up = False
    simulation.step = 30
    simulation.run(7 * HOUR)
    simulation.kafka_up = True
    first, addition = simulation.run(60).summaries(hour="2026-03-04T10:00:00.000Z")
    assert (first["addition"], addition["addition"], addition["revision"]) == (False, True, 0)
    assert first["failures"] + addition["failures"] == 40


def test_healthy_probes_are_rolled_up_and_a_gone_pod_is_forgotten():
    simulation = Simulation(TEN_O_CLOCK + 3000, step=5).run(5)
    pod = simulation.add("web", Probe("readiness", plan(""), period=10), Probe("liveness", plan(""), period=10))
    simulation.run(200).kubelet.delete(pod)
    simulation.run(1000)
    (rolled_up,) = pick(simulation.records, schema="node-summary.v1")
    assert (rolled_up["probes"], rolled_up["exact"], simulation.summaries()) == (2, True, [])
    assert 0 <= len(simulation.kubelet.results) - rolled_up["successes"] <= 2
    assert not simulation.machine.state.pods
    assert not any(ledger.pods or ledger.hours for ledger in simulation.fold.ledgers.values())


def test_a_wiped_agent_adds_to_the_hour_and_says_what_it_missed():
    simulation = failing_from(TEN_O_CLOCK + 2400).run(300)
    simulation.agent_up = False
    simulation.run(100).wipe_agent()
    simulation.agent_up = True
    (summary,) = latest(simulation.run(1200).summaries())
    assert not summary["exact"]
    assert true_failures(simulation, 10) - 17 <= summary["failures"] < true_failures(simulation, 10)
    assert simulation.changes("gap", cause="no_saved_state")[-1]["duration_seconds"] >= 100
