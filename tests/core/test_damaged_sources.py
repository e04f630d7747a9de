"""Timelines in which a source is late, loses something, or says something false."""

import pytest

from probewatch.core import observations as seen
from tests.model import judge
from tests.model.faults import cut, run_with
from tests.model.pods import Container, Pod, Probe, plan
from tests.model.simulation import Simulation, seconds


@pytest.mark.parametrize("period", [1, 2])
@pytest.mark.parametrize("lost", ['status="not ready"', 'status="ready"'])
@pytest.mark.parametrize("other_source", ["api_up", "counters_up", "both"])
def test_one_lost_verdict_is_put_right(period, lost, other_source):
    simulation = Simulation().run(3)
    results = "S" * 12 + "F" * 200 if "not" in lost else "SSS" + "F" * 12 + "SSSSSF" * 40
    pod = simulation.add("web", Probe("readiness", plan(results), period=period))
    simulation.run(6).loses_line = lambda line: lost in line
    simulation.api_up = other_source != "counters_up"
    simulation.counters_up = other_source != "api_up"
    simulation.run(14 * period + 6)
    assert simulation.answer(pod).state == ("not ready" if "not" in lost else "ready")
    simulation.run(20)
    assert judge.assert_changes_happened(simulation) == []


@pytest.mark.parametrize("seconds_late", [18, 50])
def test_after_a_late_log_a_quiet_pod_stays_ready_through_an_outage(seconds_late):
    simulation = Simulation().run(3)
    quiet = simulation.add("quiet", Probe("readiness", plan("")))
    simulation.add("busy", Probe("readiness", plan("SSSSSSFFFFF" * 60)))
    run_with(simulation.run(10), seconds_late, log_is_stalled=True)
    cut(simulation.run(10), 360, "api_up", "counters_up")
    assert (simulation.answer(quiet).state, simulation.answer(quiet).source) == ("ready", "log")
    judge.assert_changes_happened(simulation)


def test_a_log_that_is_late_and_complete_has_lost_nothing():
    simulation = Simulation().run(3)
    simulation.add("busy", Probe("readiness", plan("SSSSSSFFFFF" * 5)))
    run_with(simulation.run(10), 18, log_is_stalled=True)
    (summary,) = simulation.run(45).finish().summaries()
    assert (summary["failures"], summary["exact"], summary["classes"]) == (25, True, {"http_503": 25})
    assert judge.assert_changes_happened(simulation) == []


def test_a_pod_that_has_just_started_is_followed_through_an_outage():
    simulation = Simulation(detailed=True).run(3)
    pod = simulation.kubelet.add(Pod("pair", [Container(name, [Probe("readiness", plan(""))]) for name in "ab"]))
    while not pod.ready:
        simulation.run(0.25)
    cut(simulation.run(0.25), 60, "api_up", "counters_up")
    assert (simulation.answer(pod).state, simulation.answer(pod).source) == ("ready", "log")


def test_after_a_known_loss_a_pod_is_unknown_until_status_confirms_it():
    simulation = Simulation().run(3)
    pod = simulation.add("quiet", Probe("readiness", plan("")))
    simulation.run(10).api_up = simulation.counters_up = False
    simulation.run(1).machine.observe(seen.LogLost(simulation.now))
    assert simulation.run(20).answer(pod).state == "unknown"
    simulation.api_up = True
    cut(simulation.run(20), 60, "api_up")
    assert simulation.answer(pod).state == "ready"


@pytest.mark.parametrize("counters_up", [True, False])
@pytest.mark.parametrize("seed", range(6))
def test_a_replacement_that_inherits_started_has_not_passed(seed, counters_up):
    simulation = Simulation(verbosity=0, version=35, detailed=True, seed=seed).run(3)
    simulation.counters_up = counters_up
    startup = Probe("startup", plan("S" + "F" * 8), threshold=30, period=5)
    pod = simulation.add("web", startup, Probe("liveness", plan("SSSFFF"), period=2))
    while pod.containers[0].restarts == 0:
        simulation.run(0.25)
    restarted_at = simulation.now
    simulation.run(3)
    for _ in range(30):
        assert simulation.run(1).answer(pod).state != "ready"
    assert [each for each in simulation.changes("passed", "pod_ready") if seconds(each) > restarted_at - 1] == []
    assert simulation.run(20).answer(pod).state == "ready"


@pytest.mark.parametrize("verbosity", [0, 2])
def test_a_restart_of_all_containers_is_named(verbosity):
    simulation = Simulation(verbosity=verbosity, version=35).run(3)
    pod = simulation.kubelet.add(Pod("gang", [Container(name, [Probe("readiness", plan(""))]) for name in "ab"]))
    simulation.run(10).kubelet.restart_all_containers(pod)
    restarts = simulation.run(10).changes("restarted")
    assert [(each["cause"], each["exit_code"]) for each in restarts] == [("all_containers_restarted", None)] * 2
    assert simulation.kinds(pod="gang", container=None) == ["pod_ready", "pod_unready", "pod_ready"]
    assert simulation.changes("failed") == []


def test_a_failure_that_a_replacement_could_explain_is_presumed():
    simulation = Simulation(verbosity=0).run(3)
    simulation.add("web", Probe("readiness", plan("SSS" + "F" * 9), period=5))
    cut(simulation.run(10), 40, "api_up")
    assert [each["presumed"] for each in simulation.changes("failed")] == [True]
