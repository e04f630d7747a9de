"""One fault or many, as timelines."""

import random
from copy import deepcopy

import pytest
from msgspec import msgpack

from probewatch.core.incidents.correlation import Correlation
from probewatch.core.incidents.fold import FoldState, IncidentFold
from probewatch.core.incidents.state import CorrelationState
from probewatch.core.problems.retelling import Retelling
from tests.model.simulation import TEN_O_CLOCK as T
from tests.support.assessments import READINESS, assessed, fail, healthy, in_order, node_dies, pod, recover, replicas
from tests.support.records import bundle_of, change

NAMES = ("web", "cart", "search", "mail")
WEB, CART, SEARCH, MAIL = (replicas(name, "node-a", "node-b", "node-c") for name in NAMES)
ALL = [*WEB, *CART, *SEARCH, *MAIL]
ON_A, ON_B = ([each for each in ALL if each["node"] == node] for node in ("node-a", "node-b"))


def incidents(*changes, until=900):
    return assessed([*healthy(*ALL), *changes], until).incidents(since=0)


def told(*changes):
    names = lambda incident: " ".join(each.workload.removeprefix("Deployment/") for each in incident.workloads)  # noqa: E731
    return sorted((each.scope, names(each)) for each in incidents(*changes))


def test_a_shared_outage_lasts_from_its_first_failure_to_its_last_recovery():
    (incident,) = incidents(*fail(100, *WEB), *fail(125, *CART), *recover(300, *CART), *recover(340, *WEB))
    assert (incident.scope, incident.workloads_affected, incident.pods_affected) == ("shared", 2, 6)
    assert (incident.began.timestamp(), incident.ended.timestamp()) == (T + 100, T + 340)
    assert "2 of the 2 other workloads had a ready pod" in incident.evidence[1]


def test_a_workload_that_joins_by_its_timing_alone_is_said_to():
    (incident,) = incidents(*fail(100, *WEB, *CART), *fail(110, *MAIL, way=None))
    assert incident.workloads_affected == 3
    assert "presumed for 1 of them" in incident.evidence[0]


def test_a_dead_node_is_one_incident_that_names_it():
    (incident,) = incidents(*node_dies(100, "node-b", *ON_B))
    assert (incident.scope, incident.nodes, incident.workloads_affected) == ("node", ["node-b"], 4)
    assert incident.ended is None


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        pytest.param(fail(100, WEB[0]), [], id="one replica"),
        pytest.param([*fail(100, *WEB), *recover(130, *WEB)], [], id="down for half a minute"),
        pytest.param(fail(100, *WEB), [("workload", "web")], id="one workload"),
        pytest.param(fail(100, *ON_A, way="timeout"), [("node", "cart mail search web")], id="most of a node"),
        pytest.param(fail(100, *ON_A[:2], way="timeout"), [], id="half of a node"),
        pytest.param(fail(100, *ALL, way="timeout"), [("shared", "cart mail search web")], id="every node"),
        pytest.param(
            [*fail(100, *WEB), *fail(400, *CART)], [("workload", "cart"), ("workload", "web")], id="minutes apart"
        ),
        pytest.param(
            [*fail(100, *WEB), *fail(100, *CART, way="refused")],
            [("workload", "cart"), ("workload", "web")],
            id="in different ways",
        ),
        pytest.param(
            [*fail(100, *WEB, way="http_500"), *fail(100, *CART)], [("shared", "cart web")], id="with different 5xx"
        ),
        pytest.param(
            [*fail(100, *WEB, *CART), *fail(145, *MAIL)], [("shared", "cart mail web")], id="one joins a little late"
        ),
        pytest.param(
            [*fail(100, *WEB, *CART), *node_dies(500, "node-b", SEARCH[1], MAIL[1])],
            [("node", "cart mail search web"), ("shared", "cart web")],
            id="two faults",
        ),
    ],
)
def test_what_failed_together(changes, expected):
    assert told(*changes) == expected


@pytest.mark.parametrize(("nodes", "scope"), [(40, "shared"), (8, "node")])
def test_failures_whose_records_come_late_and_node_by_node(nodes, scope):
    by_node = [[pod(name, number, f"node-{number}") for name in NAMES] for number in range(40)]
    correlation = Correlation(CorrelationState("default"))
    retelling = Retelling()
    latest = {}
    for each in healthy(*(each for pods in by_node for each in pods)):
        correlation.health.update(retelling.apply(each))
    for second in range(100, 300):
        latest |= {each.incident_id: each for each in correlation.advance(T + second)}
        number, is_between = divmod(second - 104, 2)
        if 0 <= number < nodes and not is_between:
            for each in fail(100, *by_node[number]):
                correlation.health.update(retelling.apply(each))
    assert [(each.scope, each.pods_affected) for each in latest.values()] == [(scope, 4 * nodes)]


def new_pod_never_passes(second):
    new = pod("web", 4, revision="new")
    return new, [change("never_ready", second, running_seconds=5, failure_class="refused", **READINESS | new)]


def test_a_bad_rollout_ends_when_it_is_rolled_back():
    new, changes = new_pod_never_passes(100)
    (incident,) = incidents(*changes, change("terminating", 400, **new))
    assert (incident.scope, incident.pods, incident.ended.timestamp()) == ("rollout", ["shop/web-4"], T + 400)


def test_a_rollout_that_warms_up_is_none():
    new, changes = new_pod_never_passes(100)
    assert told(*changes, *recover(140, new)) == []


def test_a_revision_that_fails_after_the_old_pods_have_gone_is_a_rollout():
    new = [pod("web", number, revision="new") for number in (4, 5)]
    changes = [change("terminating", 100, **each) for each in WEB]
    changes += [change("pod_ready", 110, probed=True, **each) for each in new]
    assert told(*changes, *fail(140, *new)) == [("rollout", "web")]
    assert [each.scope for each in incidents(*changes, *fail(800, *new))] == ["workload"]


def test_new_slow_starters_are_no_shared_outage():
    new = [pod(f"new{number}", node=f"node-{number}") for number in range(4)]
    changes = [change("pod_ready", 10, **each) for each in new]
    for kind, fields in (("pod_unready", {}), ("blocked", {"cause": "liveness_probe", "container": "app"})):
        changes += [change(kind, 70, **fields, **each) for each in new]
    assert {scope for scope, _ in told(*changes)} == {"workload"}


def test_a_nodes_incident_ends_when_it_is_ready_and_takes_in_nothing_later():
    later = [pod(f"later{number}", node="node-b") for number in range(4)]
    changes = [*node_dies(100, "node-b", *ON_B), change("node_ready", 174, pod=None, node="node-b")]
    changes += [change("blocked", 178, cause="image_pull", **each) for each in later]
    (of_node,) = (each for each in incidents(*changes, *recover(200, *ON_B)) if each.scope == "node")
    assert (of_node.ended.timestamp(), of_node.workloads_affected) == (T + 174, 4)


def test_nodes_that_die_one_after_another_are_not_one_incident_for_ever():
    changes = [step for number in range(8) for step in node_dies(100 + 40 * number, f"node-{number}")]
    assert [len(each.nodes) for each in incidents(*changes)] == [2, 2, 2, 2]


@pytest.mark.parametrize(("recovers_at", "presumed"), [(305, False), (500, True)])
def test_a_weak_grouping_is_presumed_until_it_recovers_together(recovers_at, presumed):
    changes = [*fail(100, *WEB), *fail(140, *CART), *recover(300, *WEB), *recover(recovers_at, *CART)]
    changes += healthy(*(pod(f"other{number}") for number in range(8)))
    assert [each.presumed for each in incidents(*changes, until=200)] == [True]
    assert [each.presumed for each in incidents(*changes)] == [presumed]


@pytest.mark.parametrize("seed", range(3))
def test_where_something_always_fails_only_what_chance_cannot_explain_is_grouped(seed):
    rng = random.Random(seed)
    unused = [replicas(f"w{number}", f"node-{number % 97}", f"node-{number % 89}") for number in range(500)]
    changes = healthy(*(each for pods in unused for each in pods))
    ways = ["timeout", "http_503", "refused"]
    for _ in range(100):
        pods = unused.pop()
        began = rng.uniform(1, 1500)
        changes += [*fail(began, *pods, way=rng.choice(ways)), *recover(began + rng.uniform(30, 300), *pods)]
    planted = [unused.pop() for _ in range(6)]
    for pods in planted:
        changes += [*fail(900 + rng.uniform(0, 4), *pods), *recover(1100, *pods)]
    shared = [each for each in assessed(changes, 1900).incidents(since=0) if each.scope == "shared"]
    groups = [{each.workload for each in incident.workloads} for incident in shared]
    assert any({pods[0]["workload"] for pods in planted} <= group for group in groups)
    assert sum(map(len, groups)) <= 6 + 5
    assert "Unrelated failures of this kind come here about once in" in shared[0].evidence[2]


def random_history(rng):
    """Every fault is mended, and the pods are well at the end."""
    changes = healthy(*ALL)
    for _ in range(rng.randint(3, 12)):
        began = rng.uniform(1, 1500)
        ended = began + rng.uniform(5, 400)
        pods = rng.choice([WEB, CART, [*WEB, *MAIL], ON_A, ALL, rng.sample(ALL, 3)])
        match rng.choice(["probes", "probes", "node", "loop"]):
            case "probes":
                changes += [*fail(began, *pods, way=rng.choice(["timeout", "http_503"])), *recover(ended, *pods)]
            case "node":
                changes += [*node_dies(began, "node-b", *ON_B), *recover(ended, *ON_B)]
                changes.append(change("node_ready", ended, pod=None, node="node-b"))
            case "loop":
                for kind, second in (("blocked", began), ("unblocked", ended)):
                    changes += [change(kind, second, cause="crash_loop", container="app", **each) for each in pods]
    return in_order(changes)


def bundles_of(changes, restated_after=None):
    """After the change with that index, another forwarder takes over and sends every state again."""
    retelling = Retelling()
    topic = {}
    bundles = [bundle_of(0)]

    def send(*updates, known_until=None):
        last = bundles[-1]
        bundles.append(bundle_of(last.sequence + 1, *deepcopy(updates), known_until=known_until, sender=last.sender))

    for index, each in enumerate(changes):
        update = retelling.apply(each)
        topic[update.key] = update
        send(known_until=update.at)
        send(update)
        if index == restated_after:
            bundles.append(bundle_of(0, sender="another"))
            send(*topic.values())
    for second in (2000, 2020):
        send(known_until=T + second)
    return bundles


def folded(bundles, is_restarted=lambda: False):
    fold = IncidentFold(FoldState())
    revisions = []
    for bundle in bundles:
        if is_restarted():
            fold = IncidentFold(msgpack.decode(msgpack.encode(fold.state), type=FoldState))
        revisions += fold.apply(bundle, T + 3000, lambda error: pytest.fail(repr(error)))
    return revisions


@pytest.mark.parametrize("seed", range(60))
def test_neither_restarts_nor_repeats_change_the_incidents_and_each_ends(seed):
    rng = random.Random(seed)
    changes = random_history(rng)
    bundles = bundles_of(changes)
    revisions = folded(bundles)
    cut = rng.randrange(len(bundles))
    assert folded(bundles, lambda: rng.random() < 0.2) == revisions
    assert folded([*bundles[:cut], *bundles[cut // 2 :]]) == revisions, "forwarded twice"
    assert folded(bundles_of(changes, rng.randrange(len(changes)))) == revisions, "written twice"
    for incident_id in {each.incident_id for each in revisions}:
        own = [each for each in revisions if each.incident_id == incident_id]
        assert [each.revision for each in own] == list(range(1, len(own) + 1))
        assert own[-1].began < own[-1].ended <= changes[-1].time
