"""Compares what the core told with the model's truth."""

from collections import Counter

from probewatch.core.node import answers
from tests.model.simulation import latest, seconds
from tests.support.commands import pick

DATING = 3.0  # A record's time may be this far off, beyond the error that it states.
LEASE = answers.Patience().lease


def true_counts(simulation, *, passed=False):
    return Counter(
        (uid, container, probe, int(at // 3600 * 3600))
        for at, uid, container, probe, result in simulation.kubelet.results
        if result == passed
    )


def assert_counts_are_true(simulation):
    """Returns the failures that were told, by probe and hour."""
    truth = true_counts(simulation)
    told = Counter()
    told_in_all = Counter()
    true_in_all = Counter()
    for summary in latest(simulation.summaries()):
        key = (summary["pod_uid"], summary["container"], summary["probe"], int(seconds(summary, "hour")))
        told[key] = summary["failures"]
        assert not summary["exact"] or told[key] == truth[key], (summary, truth[key])
        assert summary["counted_since"] or told[key] <= truth[key], (summary, truth[key])
        told_in_all[key[:3]] += told[key]
    for key, count in truth.items():
        true_in_all[key[:3]] += count
    assert told_in_all <= true_in_all
    return told


def assert_changes_happened(simulation):
    """Each change must take a true one of its own, unless it says `presumed`. Returns the true ones that are left.

    A change that says `container_guessed` may take one of another container of its pod.
    """
    kubelet = simulation.kubelet
    truths = [*kubelet.flips, *((at, uid, name, None, "restarted", cause) for at, uid, name, cause in kubelet.restarts)]
    required = len(truths)
    truths += kubelet.flips_of_the_dead
    changes = simulation.changes("failed", "passed", "restarted")
    fitting = [[index for index, truth in enumerate(truths) if _fits(change, truth)] for change in changes]
    taken_by = {}

    def take(change_index, tried):
        """Finds a true change for this one, moving earlier ones to others of theirs where needed."""
        for index in fitting[change_index]:
            if index not in tried:
                tried.add(index)
                if index not in taken_by or take(taken_by[index], tried):
                    taken_by[index] = change_index
                    return True
        return False

    for index, change in sorted(enumerate(changes), key=lambda each: bool(each[1].get("presumed"))):
        if not take(index, set()):
            assert change.get("presumed"), f"this did not happen: {change}"
            assert _has_grounds(kubelet, change), f"nothing like this happened: {change}"
    return [truth for index, truth in enumerate(truths[:required]) if index not in taken_by]


def _is_near(change, at):
    return abs(at - seconds(change)) <= DATING + (change["time_error_seconds"] or 0)


def _fits(change, truth):
    at, uid, container, probe, kind = truth[:5]
    if (uid, kind) != (change["pod_uid"], change["kind"]) or not _is_near(change, at):
        return False
    if kind == "restarted":
        return container == change["container"] and change["cause"] in (truth[5], "unknown")
    return probe == change["probe"] and (container == change["container"] or change["container_guessed"])


def _has_grounds(kubelet, change):
    """Even a presumed change needs such a result of that very probe, or a restart of that very container."""
    place = (change["pod_uid"], change["container"])
    if change["kind"] == "restarted":
        return any(each[1:3] == place and _is_near(change, each[0]) for each in kubelet.restarts)
    result = (*place, change["probe"], change["kind"] == "passed")
    return any(each[1:] == result and _is_near(change, each[0]) for each in kubelet.results)


def still_open(simulation):
    """What a consumer of `changes` has seen begin and not end, as (pod, container, probe, what)."""
    begun = set()
    for change in pick(simulation.records, schema="change.v1"):
        kind = change["kind"]
        pod = change["pod_uid"]
        place = (pod, change["container"], change["probe"])
        if kind in ("failing", "errored", "stalled", "flapping"):
            begun.add((*place, kind))
        elif kind == "recovered":
            begun.discard((*place, change["cause"]))
        elif kind == "settled":
            begun.discard((*place, "flapping"))
        elif kind in ("failed", "never_ready", "passed"):
            begun -= {(*place, "failing"), (*place, "not passing")}
            if kind != "passed" and change["probe"] != "liveness":
                begun.add((*place, "not passing"))
        elif kind in ("pod_unready", "found_unready"):
            begun.add((pod, None, None, "not passing"))
        elif kind in ("pod_ready", "found_ready"):
            begun = {each for each in begun if (each[0], each[3]) != (pod, "not passing")}
        elif kind == "blocked":
            begun.add((pod, None, None, change["cause"]))
        elif kind == "unblocked":
            begun.discard((pod, None, None, change["cause"]))
        elif kind in ("gone", "finished"):
            begun = {each for each in begun if each[0] != pod}
    return begun


def assert_everything_has_ended(simulation):
    """Every probe has long been passing, so neither the changes nor the states may hold a trouble."""
    assert not (left := still_open(simulation)), left
    for ledger in simulation.fold.ledgers.values():
        for uid, pod in ledger.pods.items():
            troubles = pod.status.troubles if pod.status else ()
            assert all(each.ended_at is not None for each in troubles), (uid, troubles)


def current_answers(simulation):
    """The model's pods that the agent knows, each with its answer."""
    known = simulation.machine.state.pods
    pods = [pod for pod in simulation.kubelet.pods.values() if pod.uid in known and known[pod.uid].view]
    return [(pod, simulation.answer(pod)) for pod in pods]


def assert_answer_is_right(simulation, pod, answer):
    """It is unknown, or it rests on nothing that has been untrue for longer than the lease."""
    oldest_allowed = simulation.now - LEASE
    if answer.state == "not ready":
        assert not pod.truly_ready or pod.noted[0] >= oldest_allowed, (answer, simulation.now)
    elif answer.state == "ready":
        assert pod.terminating_since is None or pod.terminating_since >= oldest_allowed, (answer, simulation.now)
        for container in pod.containers:
            assert container.truly_ready or container.noted[0] >= oldest_allowed, (answer, simulation.now)


def assert_converged(simulation):
    """Every container's and probe's state is the model's, and no answer is unknown."""
    found = current_answers(simulation)
    assert len(found) == len(simulation.kubelet.pods)
    for pod, answer in found:
        assert answer.state == ("ready" if pod.truly_ready else "not ready"), answer
        true = {(c.name, c.running, c.started, c.truly_ready, c.restarts) for c in pod.containers}
        assert {(c.name, c.running, c.started, c.ready, c.restart_count) for c in answer.containers} == true
