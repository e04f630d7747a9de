"""Each replica that a workload wants is ready, is within its time to start, or has a reason."""

import random

import pytest

from probewatch.alerter.workload_metrics import WorkloadMetrics
from probewatch.core.selection import Scope
from probewatch.queries.replies import problems_reply
from tests.support.clusters import (
    LONG_AGO,
    PROBE,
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

QUOTA = 'Error creating: pods "web-0" is forbidden: exceeded quota: none'
WEB = "Deployment/web"


def fired(cluster):
    return [name for status, name, _ in cluster.alerts() if status == "firing"]


def limits(cluster):
    return " ".join(problems_reply(cluster.assessment, Scope()).basis.limits)


def test_a_refusal_is_a_problem_until_the_pods_exist():
    cluster = Cluster(controller("web", 2, 0, "StatefulSet"))
    cluster.at(5, event("FailedCreate", "StatefulSet/web", QUOTA, 5, by="statefulset-controller")).at(10)
    (problem,) = cluster.problems()
    assert (problem.reason, problem.message) == ("pods_not_created", QUOTA)
    assert (problem.pods_wanted, problem.pods_ready, problem.pods) == (2, 0, [])
    assert problem.next_command == "kubectl describe statefulset/web -n shop"
    cluster.at(100, event("FailedCreate", "StatefulSet/web", QUOTA, 100, first=5, by="statefulset-controller"))
    assert fired(cluster.at(200)) == ["PodsNotCreated"]
    pods = [pod(f"web-{number}", owner="StatefulSet", created=200) for number in range(2)]
    cluster.at(200, *pods, controller("web", 2, 2, "StatefulSet")).at(400)
    assert cluster.problems() == []
    assert cluster.alerts()[-1][:2] == ("resolved", "PodsNotCreated")


def test_the_event_alone_is_enough_and_names_the_deployment():
    cluster = Cluster(
        event("FailedCreate", "ReplicaSet/web-7d9c6b5f4", QUOTA, 0, first=-60, by="replicaset-controller")
    )
    assert cluster.at(5).reasons() == [(WEB, "pods_not_created")]


def test_missing_pods_that_nothing_explains_are_a_problem_after_five_minutes():
    cluster = Cluster(controller("web", 2, 1), pod("web-1"))
    assert cluster.at(290).problems() == []
    assert cluster.at(310).reasons() == [(WEB, "pods_not_created")]
    assert fired(cluster.at(600)) == ["PodsNotCreated"]


def evicted(number, created, at):
    status = {"phase": "Failed", "reason": "Evicted", "message": "Usage of EmptyDir volume exceeds the limit"}
    return pod(f"web-{number}", ended(created, at, 137), created=created, since=at, status=status)


def test_one_eviction_is_routine_and_a_loop_of_them_is_not():
    cluster = Cluster(controller("web"), pod("web-0"))
    cluster.at(10, evicted(0, LONG_AGO, 10), pod("web-1", created=10))
    assert cluster.at(50).problems() == []
    cluster.at(60, evicted(1, 10, 60), pod("web-2", created=60)).at(70)
    (problem,) = cluster.problems()
    assert (problem.reason, problem.message) == ("evicted", "Usage of EmptyDir volume exceeds the limit")
    assert cluster.at(200).problems() == []


def job(name, *conditions):
    owner = {"ownerReferences": [{"kind": "CronJob", "name": "report", "controller": True}]}
    return controller(name, kind="Job", metadata=owner, status={"conditions": conditions})


def test_a_cronjob_is_a_problem_from_a_failed_run_until_one_succeeds():
    cluster = Cluster(controller("report", kind="CronJob"), job("report-1"))
    assert cluster.at(400).problems() == []
    failed = condition("Failed", True, 400, message="Job has reached the specified backoff limit")
    cluster.at(400, job("report-1", failed)).at(500, job("report-2")).at(510)
    (problem,) = cluster.problems()
    assert problem.message == "Job has reached the specified backoff limit (Job report-1)"
    assert cluster.at(520, job("report-2", condition("Complete", True, 520))).at(700).problems() == []
    assert cluster.alerts() == [("firing", "JobFailed", "warning"), ("resolved", "JobFailed", "warning")]


def test_an_init_container_that_never_ends_is_named():
    spec = {"initContainers": [{"name": "await-db", "image": "app:1"}]}
    status = {"initContainerStatuses": [running(0, ready=False, name="await-db")]}
    cluster = Cluster(
        controller("web", 1, 0), pod("web-1", waiting("PodInitializing"), created=0, spec=spec, status=status)
    )
    assert cluster.at(280).problems() == []
    (problem,) = cluster.at(320).problems()
    assert (problem.reason, problem.message) == ("stuck", "its init container await-db has not finished")
    assert fired(cluster.at(900)) == ["PodStuck"]


def test_a_pod_that_does_not_go_is_stuck_until_it_has():
    leaving = {"deletionTimestamp": stamp(40), "deletionGracePeriodSeconds": 30, "finalizers": ["example.org/never"]}
    held = pod("web-1", ended(LONG_AGO, 12, 0), since=12, metadata=leaving, status={"phase": "Succeeded"})
    cluster = Cluster(controller("web"), pod("web-1"), pod("web-2")).at(12, held)
    assert cluster.at(330).problems() == []
    (problem,) = cluster.at(360).problems()
    assert problem.message == "it is terminating, past its deadline, and waits for the finalizer example.org/never"
    assert cluster.at(370, deleted=[held]).at(380).problems() == []


@pytest.mark.parametrize("event_comes_first", [True, False])
def test_a_volume_that_cannot_be_attached_is_named_though_its_event_has_no_node(event_comes_first):
    said = 'Multi-Attach error for volume "data"'
    failure = event("FailedAttachVolume", "Pod/web-1", said, 5, by="attachdetach-controller")
    starting = pod("web-1", waiting("ContainerCreating"), created=5, status={"podIP": None})
    cluster = Cluster().at(5, *([failure, starting] if event_comes_first else [starting, failure]))
    assert cluster.at(20).problems() == []  # In a rollout, the disk is often still on its old node.
    assert [(each.reason, each.message) for each in cluster.at(40).problems()] == [("volume", said)]


def test_an_unbound_claim_says_why():
    refused = condition("PodScheduled", False, 0, reason="Unschedulable", message="unbound PersistentVolumeClaims")
    spec = {"nodeName": None, "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data-0"}}]}
    cluster = Cluster(pod("web-1", waiting(""), created=0, spec=spec, status={"conditions": [refused]}))
    cluster.at(5, event("ProvisioningFailed", "PersistentVolumeClaim/data-0", "no class fast", 5, by="provisioner"))
    assert cluster.at(10).problems()[0].message.startswith("claim data-0: no class fast.")


def test_a_step_that_has_finished_does_not_make_its_pod_a_problem():
    options = {"owner": "TaskRun", "created": 0, "spec": {"restartPolicy": "Never"}}
    steps = [running(0, name="clone"), running(0, name="test")]
    cluster = Cluster(pod("build-1", *steps, **options))
    cluster.at(20, pod("build-1", ended(0, 20, 0, "Completed", "clone"), steps[1], since=20, **options)).at(1200)
    assert (cluster.problems(), cluster.alerts()) == ([], [])


def test_a_node_that_an_autoscaler_removes_is_no_problem():
    cluster = Cluster(node(), pod("logs-1", owner="DaemonSet"))
    marked = pod("logs-1", owner="DaemonSet", status={"conditions": [condition("Ready", False, 10)]})
    cluster.at(10, node(ready=False, since=10, taints=[{"key": "ToBeDeletedByClusterAutoscaler"}]), marked).at(290)
    assert (cluster.problems(), cluster.alerts()) == ([], [])


def test_the_replica_sets_of_a_rollout_are_one_workload():
    def of_revision(made, revision):
        made["metadata"]["labels"] = {"rollouts-pod-template-hash": revision}
        return made

    stable = of_revision(pod("web-1"), "bbbbb")
    canary = of_revision(unready_pod("web-2", -100, revision="ccccc"), "ccccc")
    (problem,) = Cluster(stable, canary).at(10).problems()
    assert (problem.workload, problem.pods_affected, problem.pods_total) == ("Rollout/web", 1, 2)


@pytest.mark.parametrize("place", ["workload", "namespace", "template"])
def test_an_ignored_workload_is_counted_and_pages_nobody(place):
    ignore = {"annotations": {"probewatch/ignore": "true"}}
    objects = {
        "workload": [controller("web", 1, 0, **ignore)],
        "namespace": [controller("web", 1, 0), namespace(**ignore)],
        "template": [],
    }[place]
    cluster = Cluster(*objects, unready_pod("web-1", -100, metadata=ignore if place == "template" else {})).at(900)
    assert (cluster.problems(), cluster.alerts()) == ([], [])
    assert "probewatch/ignore leaves out 1 workload." in limits(cluster)


def test_a_standby_is_well_only_while_its_leader_is():
    cluster = Cluster(
        controller("web", 2, 1, annotations={"probewatch/min-ready": "1"}), pod("web-1"), unready_pod("web-2", -100)
    )
    assert (cluster.at(900).problems(), cluster.alerts()) == ([], [])
    cluster.at(900, unready_pod("web-1", 900)).at(1210)
    assert cluster.reasons() == [(WEB, "readiness_probe")]
    assert fired(cluster) == ["PodUnready"]
    cluster.at(1210, pod("web-1", since=1210)).at(1400)
    assert cluster.alerts()[-1][0] == "resolved"


@pytest.mark.parametrize("annotation", [{"probewatch/ignore": "yes"}, {"probewatch/min-ready": "one"}])
def test_an_annotation_that_cannot_be_read_is_reported_and_hides_nothing(annotation):
    cluster = Cluster(controller("web", 2, 1, annotations=annotation), pod("web-1"), unready_pod("web-2", -100)).at(10)
    assert cluster.reasons() == [(WEB, "readiness_probe")]
    assert f"shop/{WEB}: {next(iter(annotation))} is " in limits(cluster)


def test_the_answer_says_whose_controller_was_not_read():
    assert "controller of 1 workload was not read" in limits(Cluster(pod("web-1")).at(5))
    assert limits(Cluster(controller("web"), pod("web-1")).at(5)) == ""


def test_the_metrics_give_short_workloads_their_series_first():
    cluster = Cluster(controller("a"), pod("a-1"), controller("b"), pod("b-1"), controller("z", 3, 1), pod("z-1")).at(5)
    families = WorkloadMetrics(cluster.alerter.tracker, 1, per_pod=False).collect()
    samples = {(each.name, each.labels["workload"]): each.value for family in families for each in family.samples}
    assert samples == {
        ("probewatch_replicas_wanted", "Deployment/z"): 3,
        ("probewatch_replicas_ready", "Deployment/z"): 1,
        ("probewatch_replicas_wanted", "_other"): 2,
        ("probewatch_replicas_ready", "_other"): 2,
    }


def unheard_of(chance):
    return "".join(chance.choices("abcdefghijklmnopqrstuvwxyz", k=9)).title()


def broken_pod(chance, name, owner, now):
    """A pod that is not ready, in a way that may be unknown to probewatch. It is None for one that does not exist."""
    reason = unheard_of(chance)
    options = {"owner": owner, "created": now, "since": now}
    pending = {"phase": "Pending", "containerStatuses": []}
    unscheduled = {"conditions": [condition("PodScheduled", False, now, reason=reason)]}
    closed_gate = [condition("ContainersReady", True, now), condition("Ready", False, now)]
    init = {"initContainers": [{"name": "init", "image": "app:1"}]}
    init_state = chance.choice([running(now, ready=False, name="init"), waiting(reason, name="init")])
    return chance.choice(
        [
            None,
            pod(name, waiting(reason), **options),
            pod(name, waiting(reason), status={"podIP": None}, **options),
            pod(name, waiting(reason), status={"phase": reason}, **options),
            pod(name, waiting(""), status=pending | {"conditions": []}, **options),
            pod(name, waiting(""), spec={"nodeName": None}, status=pending | {"conditions": []}, **options),
            pod(name, waiting(""), spec={"nodeName": None}, status=pending | unscheduled, **options),
            pod(name, waiting("PodInitializing"), spec=init, status={"initContainerStatuses": [init_state]}, **options),
            pod(name, running(now, ready=False), **options),
            pod(name, running(now, ready=False), spec={"containers": [{"name": "app"}]}, **options),
            pod(name, running(now, ready=False, started=False), **options),
            pod(name, running(now), waiting(reason, name="proxy"), **options),
            pod(name, ended(now, now, chance.choice([0, 1, 137]), reason), **options),
            pod(name, ended(now, now, 1, reason), status={"phase": "Failed", "reason": reason}, **options),
            pod(name, ended(now, now, 0, reason), status={"phase": "Succeeded"}, **options),
            pod(
                name,
                spec={"readinessGates": [{"conditionType": reason}]},
                status={"conditions": closed_gate},
                **options,
            ),
            pod(name, status={"conditions": [condition("Ready", False, now, reason=reason)]}, **options),
        ]
    )


@pytest.mark.parametrize("seed", range(120))
def test_a_workload_that_is_short_for_over_five_minutes_is_never_called_well(seed):
    chance = random.Random(seed)
    kind = chance.choice(["Deployment", "StatefulSet", "DaemonSet"])
    wanted = chance.randint(1, 4)
    ready = chance.randrange(wanted)
    replaced_every = chance.choice([None, None, 40, 130, 280])

    def counts(ready):
        return controller("web", wanted, ready, kind, status={"desiredNumberScheduled": wanted, "numberReady": ready})

    pods = [pod(f"web-{number}", owner=kind) for number in range(wanted)]
    cluster = Cluster(counts(wanted), *pods)
    assert cluster.at(20).problems() == []
    broken = pods[ready:]
    for second in range(20, 1000, 10):
        if second == 20 or (replaced_every and (second - 20) % replaced_every == 0):
            new = [broken_pod(chance, f"web-{second}x{number}", kind, second) for number in range(wanted - ready)]
            cluster.at(second, counts(ready), *filter(None, new), deleted=broken)
            broken = list(filter(None, new))
        if second > 20 + 300 + 10:
            assert cluster.at(second).problems(), second
    assert fired(cluster)


SLOW_START = {"containers": [{"name": "app", "startupProbe": PROBE | {"failureThreshold": 600}}]}
GATED = {"nodeName": None, "schedulingGates": [{"name": "example.org/queue"}]}
NO_ROOM = condition("PodScheduled", False, 0, reason="Unschedulable", message="1 Insufficient cpu")


@pytest.mark.parametrize(
    "objects",
    [
        [controller("web", 1, 0), pod("web-1", running(0, ready=False, started=False), created=0, spec=SLOW_START)],
        [controller("web", 1, 0), pod("web-1", waiting(""), created=0, spec=GATED)],
        [controller("web", 0)],
        [controller("web", 2, 0, spec={"paused": True})],
        [controller("web", 2, 0), namespace(deletionTimestamp=stamp(0))],
        [
            controller("web", kind="Job"),
            pod(
                "web-1",
                waiting(""),
                owner="Job",
                created=0,
                spec={"nodeName": None, "restartPolicy": "Never"},
                status={"conditions": [NO_ROOM]},
            ),
        ],
    ],
    ids=["startup budget", "scheduling gate", "scaled to zero", "paused", "namespace deleted", "a Job's turn"],
)
def test_what_is_intended_is_no_problem(objects):
    cluster = Cluster(*objects)
    assert [second for second in range(10, 1100, 10) if cluster.at(second).problems()] == []
    assert cluster.alerts() == []


@pytest.mark.parametrize("created", [0, -400], ids=["while it is watched", "before that"])
def test_a_readiness_probe_that_cannot_run_keeps_its_pod_out_of_service(created):
    said = 'strconv.Atoi: parsing "http": invalid syntax'
    error = event("Unhealthy", "Pod/web-1", f"Readiness probe errored and resulted in unknown state: {said}", 0)
    broken = unready_pod("web-1", created, created=created)
    cluster = Cluster(broken, error) if created else Cluster().at(0, broken, error)
    (problem,) = cluster.at(100).problems()
    assert (problem.reason, problem.message, problem.may_be_serving) == ("probe_errored", said, False)
    assert cluster.at(400).alerts()[-1] == ("firing", "ProbeKeepsPodUnready", "critical")
    cluster.at(400, pod("web-1", created=created, since=400)).at(410)
    assert ("resolved", "ProbeKeepsPodUnready", "critical") in cluster.alerts()
