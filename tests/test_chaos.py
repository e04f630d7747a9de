import pytest

from bench import chaos


@pytest.mark.long
def test_one_of_each_fault_loses_nothing(outside_programs):
    assert chaos.run(seed=1, faults=len(chaos.FAULTS))["probe_changes"] > 50
