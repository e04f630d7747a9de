"""An alert is an outage: it is as loud and as quick as its impact, and lasts until the workload is well."""

import pytest

from probewatch.alerter.rules import load_rules
from probewatch.core.selection import Scope
from probewatch.errors import ProbewatchError
from probewatch.queries.replies import problems_reply
from tests.model.simulation import TEN_O_CLOCK as T
from tests.model.simulation import seconds
from tests.support.clusters import (
    Cluster,
    condition,
    controller,
    ended,
    event,
    namespace,
    node,
    pod,
    running,
    stamp,
    unready_pod,
    waiting,
)


def web(wanted, *more, **settings):
    return Cluster(controller("web", wanted), *(pod(f"web-{number}") for number in range(wanted)), *more, **settings)


def fail(cluster, second, *numbers):
    return cluster.at(second, *(unready_pod(f"web-{number}", second) for number in numbers))


def mend(cluster, second, *numbers):
    return cluster.at(second, *(pod(f"web-{number}", since=second) for number in numbers))


def timeline(cluster):
    """The times are to the nearest 10 s."""
    told = (each for each in cluster.alerter.notices() if each["status"] != "pending")
    return [(round(seconds(each) - T, -1), each["status"], each["labels"]["severity"]) for each in told]


@pytest.mark.parametrize(
    ("failing", "expected"),
    [(4, (110, "firing", "critical")), (3, (310, "firing", "critical")), (2, (310, "firing", "warning"))],
    ids=["none ready", "under half", "half"],
)
def test_the_impact_sets_the_severity_and_the_wait(failing, expected):
    cluster = fail(web(4), 10, *range(failing)).at(400)
    assert timeline(cluster) == [expected]
    assert cluster.alerter.notices()[0]["annotations"]["impact"] == f"{4 - failing} of 4 pods ready"


def test_fewer_than_min_ready_is_critical():
    cluster = web(4, controller("web", 4, annotations={"probewatch/min-ready": "4"}))
    assert timeline(fail(cluster, 10, 0).at(400)) == [(310, "firing", "critical")]


@pytest.mark.parametrize(
    ("rules", "failing", "expected"),
    [
        ({"PodUnready": {"severity": "page"}}, [0], [(310, "firing", "page")]),
        ({"PodUnready": {"for": "6m"}}, [0, 1], [(370, "firing", "critical")]),
        ({"*": {"by_impact": False}}, [0], [(310, "firing", "critical")]),
        ({"*": {"by_impact": False}}, [0, 1], [(310, "firing", "critical")]),
        ({"PodUnready": {"impact": ["down", "major"]}}, [0], []),
        ({"*": {"except_namespaces": "sh*"}}, [0, 1], []),
        ({"*": {"except_workloads": "shop/Deployment/web"}}, [0, 1], []),
        ({"*": {"except_labels": {"tier": "toy"}}}, [0, 1], []),
        ({"*": {"except_labels": {"tier": "gold"}}}, [0, 1], [(110, "firing", "critical")]),
    ],
)
def test_what_the_rules_say_stands(rules, failing, expected):
    cluster = web(2, namespace(labels={"tier": "toy"}), rules=rules, labels=["tier"])
    assert timeline(fail(cluster, 10, *failing).at(400)) == expected


@pytest.mark.parametrize(
    "rule",
    [
        {"except_workloads": "vault"},
        {"except_workloads": "statefulset/vault"},
        {"workloads": "a/b/StatefulSet/vault"},
        {"namespaces": "shop/web"},
        {"except_namespaces": "Shop"},
    ],
)
def test_a_pattern_that_can_never_match_is_refused(rule):
    with pytest.raises(ProbewatchError, match="can match no"):
        load_rules({"PodUnready": rule})


@pytest.mark.parametrize(("wanted", "severity"), [(10, "warning"), (1, "critical")])
def test_one_kill_is_as_loud_as_the_loss_of_one_pod(wanted, severity):
    kill = event("Killing", "Pod/web-0", "Container app failed liveness probe, will be restarted", 10)
    assert web(wanted).at(10, kill).at(20).alerts() == [("firing", "KilledByLivenessProbe", severity)]


def test_a_loop_has_the_same_severity_while_its_only_pod_is_ready_for_a_moment():
    crashed = {"restartCount": 5, "lastState": ended(-30, -20, 1)["state"]}
    rules = {"CrashLooping": {"for": 0}}
    cluster = Cluster(controller("web"), pod("web-0", running(-5, **crashed), since=-5), rules=rules).at(20)
    assert cluster.alerts() == [("firing", "CrashLooping", "critical")]


def test_a_severity_only_rises_and_nothing_resolves_before_the_outage_ends():
    cluster = fail(web(2), 10, 0)
    mend(mend(fail(cluster, 400, 1), 600, 1), 900, 0).at(1000)
    assert timeline(cluster)[:2] == [(310, "firing", "warning"), (400, "firing", "critical")]
    assert sorted(timeline(cluster)[2:]) == [(900, "resolved", "critical"), (900, "resolved", "warning")]


@pytest.mark.parametrize("knows_its_controller", [True, False])
def test_deleting_the_pods_of_an_outage_neither_resolves_it_nor_pages_again(knows_its_controller):
    pods = [pod("web-0"), pod("web-1")]
    cluster = fail(web(2) if knows_its_controller else Cluster(*pods), 10, 0, 1)
    for second in (200, 500):
        cluster.at(second, deleted=pods)
        names = [f"web-{second}x{number}" for number in range(2)]
        cluster.at(
            second + 20,
            *(pod(name, waiting("ContainerCreating"), created=second + 20, status={"podIP": None}) for name in names),
        )
        pods = [unready_pod(name, second + 20, created=second + 20) for name in names]
        cluster.at(second + 25, *pods)
    cluster.at(1500, *(pod(name, created=520, since=1500) for name in names)).at(1600)
    assert timeline(cluster) == [(110, "firing", "critical"), (1500, "resolved", "critical")]


@pytest.mark.parametrize(
    ("changed", "deleted"), [([controller("web", 0)], []), ([], [controller("web")])], ids=["scaled to zero", "deleted"]
)
def test_an_outage_ends_when_no_pod_is_wanted(changed, deleted):
    cluster = fail(web(1), 10, 0).at(200, *changed, deleted=[*deleted, pod("web-0")]).at(400)
    assert timeline(cluster) == [(110, "firing", "critical"), (200, "resolved", "critical")]


def test_a_jobs_alert_does_not_resolve_as_the_job_fails_for_good():
    broken = pod("load-1", waiting("ErrImagePull"), owner="Job", created=0)
    failed = controller("load", kind="Job", status={"conditions": [condition("Failed", True, 300)]})
    cluster = Cluster(controller("load", kind="Job"), broken).at(300, deleted=[broken]).at(305, failed).at(1500)
    assert cluster.alerts() == [("firing", "ImagePullFailing", "critical"), ("firing", "JobFailed", "warning")]


def test_a_workload_that_keeps_going_down_is_one_outage_from_the_second_time():
    cluster = web(1)
    for second in range(10, 3600, 360):
        mend(fail(cluster, second, 0), second + 150, 0)
    assert [each[:2] for each in timeline(cluster.at(5000))] == [
        (110, "firing"),
        (160, "resolved"),
        (470, "firing"),
        (4000, "resolved"),
    ]


@pytest.mark.parametrize("has_a_pod_that_says_why", [True, False])
def test_a_rollout_past_its_deadline_is_a_warning_at_once(has_a_pod_that_says_why):
    stalled = condition("Progressing", False, 100, reason="ProgressDeadlineExceeded", message="it has timed out")
    surge = [unready_pod("web-new", 10, created=10, revision="ccccc")] * has_a_pod_that_says_why
    cluster = web(2).at(10, *surge).at(100, controller("web", 2, status={"conditions": [stalled]})).at(1500)
    assert timeline(cluster) == [(100, "firing", "warning")]
    assert cluster.reasons()[0][1] == ("readiness_probe" if has_a_pod_that_says_why else "rollout_stalled")


@pytest.mark.parametrize(("owner", "severity"), [("DaemonSet", "warning"), ("StatefulSet", "critical")])
def test_a_cordoned_node_that_stops_is_a_warning_if_it_was_drained(owner, severity):
    pods = [pod("logs-1", owner=owner), pod("logs-2", owner=owner, spec={"nodeName": "node-b"})]
    cluster = Cluster(node(), *pods).at(10, node(ready=False, since=10, unschedulable=True)).at(200)
    assert cluster.alerts() == [("firing", "NodeNotReady", severity)]
    assert ("drained" in str(cluster.alerter.notices()[0]["annotations"])) == (severity == "warning")


def silence(second):
    return {"probewatch/silence-until": stamp(second)}


def test_a_problem_that_outlasts_its_silence_pages_then():
    cluster = fail(web(1, controller("web", annotations=silence(900))), 10, 0).at(800)
    assert (cluster.alerts(), cluster.problems()[0].silenced_until.timestamp()) == ([], T + 900)
    assert timeline(cluster.at(1000)) == [(900, "firing", "critical")]
    assert cluster.problems()[0].silenced_until is None


def test_a_silence_ends_an_alert_and_says_that_it_is_no_recovery():
    cluster = fail(web(1), 10, 0).at(200, namespace(annotations=silence(500))).at(600)
    assert [each[:2] for each in timeline(cluster)] == [(110, "firing"), (200, "resolved"), (500, "firing")]
    assert "has not recovered" in cluster.alerter.notices()[1]["annotations"]["state"]


def test_a_silenced_node_pages_nobody_until_then():
    cluster = Cluster(node(annotations=silence(600))).at(10, node(ready=False, since=10, annotations=silence(600)))
    assert timeline(cluster.at(700)) == [(600, "firing", "critical")]


def test_a_silence_that_cannot_be_read_hides_nothing():
    cluster = fail(web(1, controller("web", annotations={"probewatch/silence-until": "tomorrow"})), 10, 0).at(200)
    assert timeline(cluster) == [(110, "firing", "critical")]
    assert "tomorrow" in " ".join(problems_reply(cluster.assessment, Scope()).basis.limits)


def test_the_labels_of_a_workload_and_of_its_namespace_reach_alerts_and_choose_problems():
    marked = [controller("web", labels={"team": "web"}), namespace(labels={"team": "shop", "tier": "gold"})]
    cluster = fail(web(1, *marked, unready_pod("cart-1", -900), labels=["team", "tier"]), 10, 0).at(200)
    teams = {each["labels"]["workload"]: each["labels"]["team"] for each in cluster.alerter.notices()}
    assert teams == {"Deployment/web": "web", "Deployment/cart": "shop"}

    def chosen(**labels):
        reply = problems_reply(cluster.assessment, Scope(labels=tuple(labels.items())))
        return sorted(each.workload for each in reply.items), bool(reply.basis.unsure)

    assert chosen(team="web", tier="gold") == (["Deployment/web"], False)
    assert chosen(tier="gold") == (["Deployment/cart", "Deployment/web"], False)
    assert chosen(team="wbe") == ([], True)
