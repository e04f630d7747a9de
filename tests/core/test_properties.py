"""Random pods and random faults, judged against the model's truth.

SEEDS=2000 runs more seeds, and SEEDS=2000:3000 other ones.
"""

import itertools
import os
from collections import Counter

import pytest

from tests.model import judge
from tests.model.faults import OUTAGES, begin, cut, disturb
from tests.model.simulation import latest

SEEDS = range(*map(int, os.environ.get("SEEDS", "32").split(":")))
# In these rare runs of the plain kubelet, the log's verdict fits several containers, or a kill fits several restarts.
HARD_SEEDS = (553, 843, 1415, 1723, 2164, 2316, 2407, 2435, 2456, 2458, 3721, 3766, 4345, 4348, 4738, 7488, 10812)
HARD_SEEDS += (10949, 10956, 12495, 12826, 12969)
# In these, a pass that names only the pod fits several containers or instances, or a verdict's line is cut off.
HARD_VARIED_SEEDS = (300685, 301153, 301889, 302069, 302453, 302489, 302617, 302965, 303617, 307348)
# In these, a roughly dated verdict, a namesake, a lost line or a kill in a container's first second misleads.
HARD_VARIED_SEEDS += (400320, 401974, 403148, 404213, 405176, 405258, 406482, 406528, 502869)
# In these, an outage hides a replacement's startup probe or a wrong guess, or an exit has no time.
HARD_VARIED_SEEDS += (600672, 600998, 601156)
HARD_VARIED_SEEDS += (601355, 601919, 920809, 932126, 961369)  # A replacement's first pass is taken for another one.
HARD_VARIED_SEEDS += (606051, 608873)  # Status corrects the machine about a time long past.
HARD_VARIED_SEEDS += (700727, 701057, 702699)  # A failure is wrongly guessed, or its line is lost.
HARD_VARIED_SEEDS += (800424, 801024)  # Status is lost just as the counters show a change.
HARD_VARIED_SEEDS += (902437, 902637, 910953, 914325, 931845)  # No source has shown a replacement yet.
HARD_VARIED_SEEDS += (914220, 920232)  # The counters miss a change, by its brevity or by a kubelet restart.
HARD_VARIED_SEEDS += (901116, 902718, 995210)  # Late status is about an earlier change, or a pass preceded watching.
HARD_VARIED_SEEDS += (1000688, 1002564)  # A probe passes just before its kubelet ends, and again under the next.
HARD_VARIED_SEEDS += (970959, 971009)  # Another source has shown a pass before the log does.
HARD_VARIED_SEEDS += (1032834,)  # A replacement is killed in its first second, and status shows it only once dead.
HARD_VARIED_SEEDS += (1052560, 1052585)  # Counted successes are too few for a replacement, or are its predecessor's.
HARD_VARIED_SEEDS += (1062854,)  # An agent that has lost its state learns of a pass that it had told.
HARD_VARIED_SEEDS += (1065352, 1065354)  # A first value is no failure, and an unstarted container cannot pass.
HARD_VARIED_SEEDS += (1074427,)  # The line of a failure that was foreseen also fits another container.
HARD_VARIED_SEEDS += (1081393,)  # A restarted kubelet's first pass is logged after the container's end.
HARD_VARIED_SEEDS += (1093122,)  # A verdict with no failure before it is the only sign of a lost line.
HARD_VARIED_SEEDS += (1123098,)  # The line of a start is lost, and the replacement passes at once.
HARD_OUTAGE_SEEDS = (300752, 302336, 303868, 303988, 305224, 305280, 307492, 601848, 700168, 902196)
HARD_OUTAGE_SEEDS += (960128, 960756, 960828, 962876)  # A failure is announced before its line comes.
HARD_OUTAGE_SEEDS += (980436,)  # A replacement passes at once, soon after a kubelet restart.
HARD_OUTAGE_SEEDS += (1021236,)  # The kubelet ends between a pass and its line.
HARD_REPLACEMENT_SEEDS = (300616, 304904, 911524)
HARD_ENDING_SEEDS = (19, 30, 59)  # A startup probe errors and passes, or the agent forgets a run of failures.
HARD_ENDING_SEEDS += (600772, 602272, 603784, 608496)  # A failure is learnt of after its pod's end or its pass.
HARD_STRIKING_SEEDS = (2000355, 2000878, 2200196, 2200265)  # The kubelet ends just after a verdict.
HARD_STRIKING_SEEDS += (2001716, 2400081, 2400687, 2400784)  # It ends just after a first pass.
HARD_STRIKING_SEEDS += (3000355, 3000915)  # A late line is of the last instance, or the counters were first.
HARD_STRIKING_SEEDS += (2800485, 2801408)  # A failure follows a pass that has no owner, or status hides a replacement.
HARD_STRIKING_SEEDS += (2400785, 2600114, 2600618)  # Failures follow a wrong guess, or a pod is deleted as it starts.
HARD_STRIKING_SEEDS += (2001153, 2001323, 2001418, 2001590, 2200359)  # A line is taken for another container's.
HARD_STRIKING_SEEDS += (2801285,)  # A run of failures has begun by the time that status shows the pass before it.
HARD_STRIKING_SEEDS += (3200481, 3200554)  # The kubelet ends before a start is believed, or a kill is logged.
HARD_STRIKING_SEEDS += (3200745,)  # Only status shows that lines are being lost, and the pod goes before a scrape.
HARD_STRIKING_SEEDS += (3203171, 3203813)  # Around a kubelet restart, a verdict is logged late or not at all.
HARD_STRIKING_SEEDS += (3210154, 3210413)  # A line gets its owner after the counters have shown its pass.
PLAIN_FAULTS = ["crash", "replace", "kubelet", "wipe", "repeat", *OUTAGES, "log_up"]
LOG_FAULTS = ["late log", "lost lines", "suppressed lines"]
POD_FAULTS = ["crash", "restart all", "roll out"]
ALL_FAULTS = [*PLAIN_FAULTS, *LOG_FAULTS, "restart all", "roll out", "crash in an outage", "slow status"]
DOUBTS = ("guessed", "presumed", "untold", "dated roughly", "dated vaguely", "inexact", "uncounted")
LONGEST_ENDING = 660  # Flapping and loops are over only after 10 quiet minutes.
UNTOLD_AT_THE_END = 40  # A change this close to the end may still be waiting for its evidence.


def run_faults(simulation, chance, faults):
    for _ in range(5):
        disturb(simulation.run(chance.uniform(10, 30)), chance, chance.choice(faults))


def run_until_a_change(simulation, at_most):
    truths = (simulation.kubelet.flips, simulation.kubelet.deaths, simulation.kubelet.restarts)
    before = sum(map(len, truths))
    for _ in range(round(at_most / simulation.step)):
        if sum(map(len, truths)) == before:
            simulation.run(simulation.step)


def judge_answers_at_each_step(simulation):
    def after_step():
        if simulation.agent_up:
            for pod, answer in judge.current_answers(simulation):
                judge.assert_answer_is_right(simulation, pod, answer)

    simulation.after_step = after_step


def let_every_probe_settle(simulation, chance):
    """Each readiness probe stays with one result, and the others pass. Then a few periods go by."""
    for pod in simulation.kubelet.pods.values():
        for probe in (probe for container in pod.containers for probe in container.probes):
            probe.plan = itertools.repeat(probe.kind != "readiness" or chance.random() < 0.7)
    simulation.run(75)


def assert_nothing_false_was_told(simulation):
    judge.assert_counts_are_true(simulation.finish())
    assert simulation.changes("stalled") == []
    assert len({record["id"] for record in simulation.records}) == len(simulation.records)
    return [each for each in judge.assert_changes_happened(simulation) if each[0] < simulation.now - UNTOLD_AT_THE_END]


@pytest.mark.parametrize("seed", HARD_SEEDS)
def test_nothing_false_is_told_in_the_hard_runs(seed):
    chance, simulation = begin(seed, verbosity=seed % 3)
    run_faults(simulation, chance, PLAIN_FAULTS)
    assert_nothing_false_was_told(simulation.run(20))


@pytest.mark.parametrize("seed", [*SEEDS, *HARD_VARIED_SEEDS])
def test_whatever_is_lost_nothing_false_is_told_and_the_state_converges(seed):
    chance, simulation = begin(seed, verbosity=seed % 4, varied=seed % 20 >= 4)
    judge_answers_at_each_step(simulation)
    run_faults(simulation, chance, ALL_FAULTS)
    let_every_probe_settle(simulation.run(10), chance)
    judge.assert_converged(simulation)

    # A doubt that was left over would show now, when the log is the only source.
    simulation.kubelet.say(2, "SyncLoop UPDATE")
    if simulation.kubelet.verbosity >= 2:
        cut(simulation.run(5), 20, "api_up", "counters_up")
        judge.assert_converged(simulation)
    assert_nothing_false_was_told(simulation)


@pytest.mark.parametrize("seed", [*SEEDS[::5], *HARD_STRIKING_SEEDS])
def test_nothing_false_is_told_when_each_fault_strikes_just_after_a_change(seed):
    """Such coincidences cause most errors, so this finds them several times sooner than faults at random times do."""
    chance, simulation = begin(seed, verbosity=seed % 4, varied=True)
    judge_answers_at_each_step(simulation)
    for _ in range(10):
        run_until_a_change(simulation.run(chance.uniform(8, 20)), at_most=15)
        disturb(simulation, chance, chance.choice([*ALL_FAULTS, "kubelet", "kubelet", "crash"]))
    assert_nothing_false_was_told(simulation.run(15))


@pytest.mark.parametrize("seed", [*SEEDS[::4], *HARD_ENDING_SEEDS])
def test_whatever_is_lost_everything_that_begins_also_ends(seed):
    chance, simulation = begin(seed, verbosity=(seed + seed // 4 + 1) % 4, varied=True)
    run_faults(simulation, chance, ALL_FAULTS)
    for pod in simulation.kubelet.pods.values():
        for probe in (probe for container in pod.containers for probe in container.probes):
            probe.plan = itertools.repeat(True)
    simulation.run(75).step = 2  # Nothing changes any more, so the rest can go in longer steps.
    judge.assert_everything_has_ended(simulation.run(LONGEST_ENDING))


@pytest.mark.parametrize("seed", [*SEEDS[::4], *HARD_OUTAGE_SEEDS])
def test_with_the_log_every_failure_is_counted_and_every_pod_is_known_through_any_outage(seed):
    chance, simulation = begin(seed, verbosity=2 + seed // 4 % 2, varied=True)
    faults = ["crash", "crash in an outage", "repeat", "api_up counters_up", "agent_up", "kafka_up", "kubelet"]
    status_seen_at = simulation.now
    status_missed_at = 0

    def after_step():
        nonlocal status_seen_at, status_missed_at
        if not (simulation.agent_up and simulation.machine.status_is_current):
            status_missed_at = simulation.now
        elif simulation.now - status_missed_at > 5:  # It has been back long enough to settle what the log could not.
            status_seen_at = simulation.now
        for pod, answer in judge.current_answers(simulation) if simulation.agent_up else ():
            judge.assert_answer_is_right(simulation, pod, answer)
            assert answer.state != "unknown" or _log_cannot_tell(simulation, pod, status_seen_at), answer

    simulation.run(10).after_step = after_step
    run_faults(simulation, chance, faults)
    assert_nothing_false_was_told(simulation.run(20))
    assert +judge.assert_counts_are_true(simulation) == judge.true_counts(simulation)
    assert all(summary["exact"] for summary in latest(simulation.summaries()))


def _log_cannot_tell(simulation, pod, status_seen_at):
    """The log names containers by ID alone, and only pod status says whose a new ID is."""
    kubelet = simulation.kubelet
    since = status_seen_at - 5
    is_starting = any(container.restarts == 0 and container.started_at > since for container in pod.containers)
    is_starting |= any(container.id is None for container in pod.containers)
    died = {name for at, uid, name in kubelet.deaths if uid == pod.uid and at > since}
    return is_starting or len(died) > 1 or kubelet.started_at > since - judge.LEASE


@pytest.mark.parametrize("seed", [*SEEDS[::4], *HARD_REPLACEMENT_SEEDS])
def test_with_every_source_every_change_is_told(seed):
    chance, simulation = begin(seed, verbosity=2 + seed // 4 % 2, varied=seed % 3 > 0)
    run_faults(simulation, chance, [*POD_FAULTS, "repeat", "kafka_up", "slow status"])
    assert assert_nothing_false_was_told(simulation.run(45)) == []


def shares_of_doubt(verbosity, faults):
    found = Counter()
    for seed in range(12):
        chance, simulation = begin(seed, verbosity, varied=True)
        run_faults(simulation, chance, faults)
        found["untold"] += len(assert_nothing_false_was_told(simulation.run(45)))
        for change in simulation.changes("failed", "passed"):
            found["changes"] += 1
            found["guessed"] += change["container_guessed"]
            found["presumed"] += change.get("presumed", False)
            found["dated roughly"] += change["time_error_seconds"] is not None
            found["dated vaguely"] += (change["time_error_seconds"] or 0) > 5
        for summary in latest(simulation.summaries()):
            found["failures"] += summary["failures"]
            found["inexact"] += 0 if summary["exact"] else summary["failures"]
        found["true failures"] += judge.true_counts(simulation).total()
    shares = {name: found[name] / found["changes"] for name in ("guessed", "presumed", "untold")}
    shares |= {name: found[name] / found["changes"] for name in ("dated roughly", "dated vaguely")}
    shares["inexact"] = found["inexact"] / found["failures"]
    shares["uncounted"] = 1 - found["failures"] / found["true failures"]
    return shares


@pytest.mark.parametrize(
    ("verbosity", "faults", "highest_percentages"),
    [  # They are in the order of DOUBTS.
        (3, POD_FAULTS, (0, 1, 0, 0, 0, 0, 0)),
        (2, POD_FAULTS, (1, 1, 0, 12, 1, 0, 0)),
        (1, POD_FAULTS, (1, 5, 1, 25, 5, 0, 0)),
        (0, POD_FAULTS, (0, 5, 2, 25, 5, 100, 2)),
        (3, ALL_FAULTS, (1, 3, 6, 5, 2, 55, 6)),
        (2, ALL_FAULTS, (1, 3, 6, 12, 2, 55, 6)),
        (1, ALL_FAULTS, (1, 6, 7, 20, 5, 55, 7)),
        (0, ALL_FAULTS, (0, 6, 9, 33, 12, 100, 7)),
    ],
)
def test_doubt_is_not_free(verbosity, faults, highest_percentages):
    shares = shares_of_doubt(verbosity, faults)
    print({name: f"{share:.1%}" for name, share in shares.items()})
    assert [
        name for name, highest in zip(DOUBTS, highest_percentages, strict=True) if shares[name] > highest / 100
    ] == []
