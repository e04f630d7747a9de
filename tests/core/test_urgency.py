"""The agent spends CPU on a quicker look at the journal only while a verdict may be next."""

import pytest

from tests.model.pods import Probe, plan
from tests.model.simulation import TEN_O_CLOCK, Simulation


def settled(probe, verbosity=2):
    simulation = Simulation(TEN_O_CLOCK, verbosity=verbosity).run(5)
    simulation.add("web", probe)
    return simulation.run(30)


def test_it_looks_hard_from_the_first_failure_until_the_probe_has_passed_again():
    probe = Probe("readiness", plan(""), period=2)
    simulation = settled(probe)
    assert not simulation.machine.expects_a_verdict()

    probe.plan = plan("FFFFF")
    assert simulation.run(3).machine.expects_a_verdict()
    assert simulation.changes("failed") == []
    assert simulation.run(5).machine.expects_a_verdict()
    assert len(simulation.changes("failed")) == 1
    assert not simulation.run(10).machine.expects_a_verdict()


@pytest.mark.parametrize(
    ("kind", "results", "threshold", "verbosity", "is_expected"),
    [
        ("readiness", "", 1, 2, True),
        ("readiness", "", 1, 0, False),  # This kubelet logs no verdict.
        ("liveness", "", 1, 2, False),
        ("startup", "", 1, 2, False),
        ("startup", "F" * 100, 200, 2, True),
    ],
)
def test_it_looks_hard_where_one_call_can_change_readiness(kind, results, threshold, verbosity, is_expected):
    simulation = settled(Probe(kind, plan(results), threshold=threshold), verbosity)
    assert simulation.machine.expects_a_verdict() is is_expected
