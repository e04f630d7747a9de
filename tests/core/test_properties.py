"""Random plans, source losses, repeats and restarts, judged against the model's truth.

SEEDS=2000 runs more of them, and SEEDS=2000:3000 other ones.
"""

import os
import random
from collections import Counter

import pytest

from tests.support.kubelet_model import random_pod
from tests.support.simulation import TEN_O_CLOCK, Simulation, latest, seconds

SEEDS = range(*map(int, os.environ.get("SEEDS", "20").split(":")))
# Rare plans in which the log's verdict fits several containers, or a kill fits several restarts.
AMBIGUOUS = (553, 843, 1415, 1723, 2164, 2407, 2435, 2456, 2458, 3721, 3766, 4345, 7488, 10949, 12495)
DATING = 3.0


def begin(seed, verbosity):
    chance = random.Random(seed)
    simulation = Simulation(TEN_O_CLOCK - chance.uniform(0, 400), step=0.5, verbosity=verbosity, seed=seed).run(3)
    for index in range(3):
        simulation.kubelet.add(random_pod(f"pod-{index}", chance))
    return chance, simulation


def cut(simulation, duration, *parts):
    for part in parts:
        setattr(simulation, part, False)
    simulation.run(duration)
    for part in parts:
        setattr(simulation, part, True)


def disturb(simulation, chance, fault):
    kubelet, duration = simulation.kubelet, chance.uniform(3, 50)
    pod = chance.choice(list(kubelet.pods.values()))
    if fault == "crash":
        kubelet.crash(pod, chance.choice(pod.containers))
    elif fault == "replace":
        kubelet.delete(pod)
        kubelet.add(random_pod(pod.name, chance))
    elif fault == "kubelet":
        kubelet.restart(chance.uniform(0.5, 6))
    elif fault == "wipe":
        cut(simulation, duration, "agent_up")
        simulation.wipe_agent()
        for container in (container for each in kubelet.pods.values() for container in each.containers):
            for probe in container.probes:  # a new agent cannot know what the last kubelet thought
                probe.truth &= container.passes(probe.kind)
    elif fault == "repeat":
        simulation.send_twice = not simulation.send_twice
    else:
        cut(simulation, duration, *fault.split())


def true_failures(simulation):
    return Counter(
        (uid, container, probe, int(at // 3600 * 3600))
        for at, uid, container, probe, passed in simulation.kubelet.results
        if not passed
    )


def assert_counts_are_true(simulation):
    truth, told, told_in_all, true_in_all = true_failures(simulation), Counter(), Counter(), Counter()
    for summary in latest(simulation.summaries()):
        key = (summary["pod_uid"], summary["container"], summary["probe"], int(seconds(summary, "hour")))
        told[key] = summary["failures"]
        assert not summary["exact"] or told[key] == truth[key], summary
        assert summary["counted_since"] or told[key] <= truth[key], summary
        told_in_all[key[:3]] += told[key]
    for key, count in truth.items():
        true_in_all[key[:3]] += count
    assert told_in_all <= true_in_all
    return told


def assert_changes_happened(simulation):
    """Each change takes a true one of its own. Returns those that nobody took."""
    kubelet, guesses = simulation.kubelet, []
    untold = [*kubelet.flips, *((at, uid, name, None, "restarted", cause) for at, uid, name, cause in kubelet.restarts)]
    for change in simulation.changes("failed", "passed", "restarted"):
        probe = None if change["kind"] == "restarted" else change["probe"]
        same = [each for each in untold if each[1:5] == (change["pod_uid"], change["container"], probe, change["kind"])]
        if change["container_guessed"]:  # it claims only that some probe of the pod had that result
            result, slack = (change["pod_uid"], change["kind"] == "passed"), 1 + (change["time_error_seconds"] or 0)
            times = (at for at, uid, _, _, passed in kubelet.results if (uid, passed) == result)
            assert any(abs(at - seconds(change)) <= slack for at in times), change
            guesses.append(change)
            continue
        near = [each for each in same if abs(each[0] - seconds(change)) <= DATING + (change["time_error_seconds"] or 0)]
        assert near, (change, [round(each[0] - seconds(change), 1) for each in same])
        twin = min(near, key=lambda each: abs(each[0] - seconds(change))) if probe is None else near[0]
        assert probe or change["cause"] in (twin[5], "unknown"), change
        untold.remove(twin)
    for guess in guesses:
        twins = (each for each in untold if (each[1], *each[3:]) == (guess["pod_uid"], guess["probe"], guess["kind"]))
        if twin := next((each for each in twins if abs(each[0] - seconds(guess)) <= DATING), None):
            untold.remove(twin)
    return [each for each in untold if each[0] < simulation.now - 40]


@pytest.mark.parametrize("seed", sorted({*SEEDS, *AMBIGUOUS}))
def test_nothing_false_is_told_whatever_is_lost(seed):
    chance, simulation = begin(seed, verbosity=seed % 3)
    faults = ["crash", "replace", "kubelet", "wipe", "repeat", "api_up", "counters_up", "api_up counters_up"]
    for _ in range(5):
        disturb(
            simulation.run(chance.uniform(10, 30)), chance, chance.choice([*faults, "agent_up", "kafka_up", "log_up"])
        )
    simulation.run(20).finish()
    assert_counts_are_true(simulation)
    assert_changes_happened(simulation)
    assert len({record["id"] for record in simulation.records}) == len(simulation.records)


@pytest.mark.parametrize("seed", SEEDS[::2])
def test_with_the_log_every_failure_is_counted_through_any_outage(seed):
    chance, simulation = begin(seed, verbosity=2)
    for _ in range(5):
        fault = chance.choice(["crash", "repeat", "api_up counters_up", "agent_up", "kafka_up", "kubelet"])
        disturb(simulation.run(chance.uniform(10, 30)), chance, fault)
    simulation.run(20).finish()
    assert +assert_counts_are_true(simulation) == true_failures(simulation)
    assert all(summary["exact"] for summary in latest(simulation.summaries()))
    assert_changes_happened(simulation)


@pytest.mark.parametrize("seed", SEEDS[::2])
def test_with_every_source_every_change_is_told(seed):
    chance, simulation = begin(seed, verbosity=2)
    for _ in range(5):
        disturb(simulation.run(chance.uniform(10, 40)), chance, chance.choice(["crash", "repeat", "kafka_up"]))
    simulation.run(45).finish()
    assert assert_changes_happened(simulation) == []
