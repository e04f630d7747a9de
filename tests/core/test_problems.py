"""What is broken now, from pod status and Events alone, and from the agent."""

import json

import pytest

from probewatch.contracts.records import Change
from probewatch.embedded.one_look import assess_recording
from probewatch.embedded.replay import read_batches
from probewatch.settings import Settings
from probewatch.sources.files.reading import Skipped
from tests.model.pods import Probe, plan, stamp
from tests.model.simulation import TEN_O_CLOCK as T
from tests.model.simulation import Simulation
from tests.support.assessments import READINESS, assessed, fail, healthy, node_dies, pod, recover, replicas
from tests.support.records import change, event

PROBE = {"httpGet": {"port": 80}}
CREATING = {"waiting": {"reason": "ContainerCreating"}}


def waiting(reason):
    return {"waiting": {"reason": reason, "message": f"because of {reason}"}}


def running(since):
    return {"running": {"startedAt": stamp(T + since)}}


def exited(start, end, code=1, reason="Error"):
    times = {"startedAt": stamp(T + start), "finishedAt": stamp(T + end)}
    return {"terminated": {"exitCode": code, "reason": reason, "containerID": f"test://{start}"} | times}


def web(state=CREATING, last=None, restarts=0, *, ready=False, init=False, app=None, spec=None, **status):
    """The pod shop/web, which was created ten minutes before ten o'clock."""
    reported = {"name": "app", "state": state, "lastState": last or {}, "restartCount": restarts, "ready": ready}
    reported |= {"started": "running" in state, "containerID": f"test://run{restarts}" if last or ready else ""}
    spec = {"nodeName": "node-a", "containers": [{"name": "app", "image": "shop:1"} | (app or {})]} | (spec or {})
    statuses = {"containerStatuses": [reported]}
    if init:
        spec["initContainers"] = [{"name": "migrate"}]
        statuses = {"initContainerStatuses": [reported | {"name": "migrate"}]}
    condition = {"status": str(ready), "lastTransitionTime": stamp(T - 600)}
    conditions = [condition | {"type": kind} for kind in ("Ready", "ContainersReady")]
    metadata = {"name": "web", "namespace": "shop", "uid": "uid-web", "creationTimestamp": stamp(T - 600)}
    phase = "Pending" if init or ("waiting" in state and not restarts) else "Running"
    return {
        "metadata": metadata,
        "spec": spec,
        "status": {"phase": phase, "conditions": conditions} | statuses | status,
    }


def just_created(pod):
    pod["metadata"]["creationTimestamp"] = stamp(T - 240)
    for condition in pod["status"]["conditions"]:
        condition["lastTransitionTime"] = stamp(T - 240)
    return pod


def warning(reason, message):
    return event(message, first="09:50:00", last="09:59:50", reason=reason)


@pytest.fixture
def reasons(tmp_path):
    """Takes the pod as it is at each of some seconds after ten o'clock, and gives the reasons at the last."""

    def reasons(timeline, *events):
        (first, listed), *later = timeline.items()
        pods = [{"at": T + first, "type": "LISTED", "items": [listed]}]
        pods += [{"at": T + at, "type": "MODIFIED" if each else "BOOKMARK", "object": each} for at, each in later]
        (tmp_path / "pods.jsonl").write_text("".join(json.dumps(line) + "\n" for line in pods))
        (tmp_path / "events.jsonl").write_text(json.dumps({"at": T + first, "type": "LISTED", "items": events}) + "\n")
        assessment = assess_recording(read_batches(tmp_path, Settings(), Skipped(pytest.fail)), Settings(), None)
        return [each.reason for each in assessment.problems()]

    return reasons


UNSCHEDULABLE = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "0/2 nodes"}
GATE = {"readinessGates": [{"conditionType": "example.com/balancer"}]}
GATED = [
    {"type": kind, "status": status, "lastTransitionTime": stamp(T - 600)}
    for kind, status in (("Ready", "False"), ("ContainersReady", "True"))
]
BACK_OFF = waiting("CrashLoopBackOff")
LIVENESS_KILL = warning("Killing", "Container app failed liveness probe, will be restarted")
STARTUP_KILL = warning("Killing", "Container app failed startup probe, will be restarted")


@pytest.mark.parametrize(
    ("reason", "status", "events"),
    [
        ("unschedulable", web(spec={"nodeName": ""}, conditions=[UNSCHEDULABLE]), []),
        ("image_pull", web(waiting("ErrImagePull")), []),
        ("image_pull", web(waiting("ImagePullBackOff"), init=True), []),
        ("config_error", web(waiting("CreateContainerConfigError")), []),
        ("volume", web(), [warning("FailedMount", 'configmap "missing" not found')]),
        ("sandbox", web(), [warning("FailedCreatePodSandBox", "no IP addresses available")]),
        ("init_failing", web(BACK_OFF, exited(-20, -19), 3, init=True), []),
        ("crash_loop", web(BACK_OFF, exited(-20, -15), 3), []),
        ("crash_loop", web(BACK_OFF, exited(-20, -15, 0, "Completed"), 3), []),
        ("crash_loop", web(running(-2), exited(-20, -15), 3, ready=True), []),
        ("oom_loop", web(BACK_OFF, exited(-20, -15, 137, "OOMKilled"), 3), []),
        ("liveness_probe", web(BACK_OFF, exited(-40, -9, 137), 3, app={"livenessProbe": PROBE}), [LIVENESS_KILL]),
        ("startup_probe", web(BACK_OFF, exited(-40, -9, 137), 3, app={"startupProbe": PROBE}), [STARTUP_KILL]),
        ("readiness_probe", web(running(-590), app={"readinessProbe": PROBE}), []),
        ("hook_failing", web(waiting("PostStartHookError")), []),
        ("hook_failing", web(BACK_OFF, exited(-20, -15, 0), 3), [warning("FailedPostStartHook", "hook failed")]),
        ("oom_loop", web(running(-300), exited(-1020, -300, 137, "OOMKilled"), 3, ready=True), []),
        ("stuck", web(), []),
        ("stuck", web(), [warning("Pulling", 'Pulling image "shop:1"')]),
        ("readiness_gate", web(running(-590), ready=True, spec=GATE, conditions=GATED), []),
    ],
)
def test_each_reason(reasons, reason, status, events):
    assert reasons({0: status}, *events) == [reason]


@pytest.mark.parametrize(
    ("status", "events"),
    [
        pytest.param(web(running(-590), ready=True), [], id="ready"),
        pytest.param(just_created(web()), [], id="an ordinary mount"),
        pytest.param(just_created(web()), [warning("Pulling", 'Pulling image "shop:1"')], id="an ordinary pull"),
        pytest.param(web(running(-20), app={"readinessProbe": PROBE}), [], id="the first minute"),
        pytest.param(web(running(-5), exited(-20, -15, 137, "ContainerStatusUnknown"), 2, ready=True), [], id="lost"),
        pytest.param(web(running(-5), exited(-590, -6), 1, ready=True), [], id="one crash"),
        pytest.param(web(running(-300), exited(-320, -315), 5, ready=True), [], id="a loop that has ended"),
        pytest.param(web(running(-5), exited(-90000, -6), 5, ready=True), [], id="a crash a day"),
        pytest.param(web(exited(-20, -15, 0), spec={"restartPolicy": "Never"}, phase="Succeeded"), [], id="finished"),
        pytest.param(web(running(-590), ready=True), [warning("FailedMount", "timed out")], id="an old failed mount"),
    ],
)
def test_ordinary_life_is_no_problem(reasons, status, events):
    assert reasons({0: status}, *events) == []


def failed_at(reason, message, time):
    return event(message, first=time, last=time, reason=reason, name=f"web.{time}")


CACHE = "failed to sync configmap cache: timed out waiting for the condition"


@pytest.mark.parametrize(
    ("reason", "status", "events"),
    [
        ("volume", web(), [failed_at("FailedMount", CACHE, "09:59:58")]),
        ("sandbox", web(), [failed_at("FailedCreatePodSandBox", "failed to assign an IP address", "09:59:58")]),
        ("config_error", web({"waiting": {"reason": "CreateContainerConfigError", "message": CACHE}}), []),
        ("image_pull", web({"waiting": {"reason": "ErrImagePull", "message": "pull QPS exceeded"}}), []),
    ],
)
def test_what_often_passes_at_a_retry_is_a_problem_only_if_it_lasts(reasons, reason, status, events):
    timeline = {0: just_created(web()), 2: just_created(status), 20: None}
    assert reasons(timeline, *events) == []
    assert reasons(timeline | {35: None}, *events) == [reason]


@pytest.mark.parametrize("order", [list, reversed])
def test_tries_that_each_have_an_event_are_one_failure(reasons, order):
    times = ("09:59:20", "09:59:33", "09:59:45", "09:59:58")
    tries = [failed_at("FailedCreatePodSandBox", f"no address for the sandbox of {time}", time) for time in times]
    assert reasons({0: just_created(web())}, *order(tries)) == ["sandbox"]


def test_each_of_a_pods_troubles_is_noticed_when_it_becomes_a_problem():
    new = pod("web")
    found = change("found_unready", 0, cause="readiness_probe", running_seconds=0, **new)
    health = assessed([found, change("blocked", 1, cause="sandbox", **new)], 1).health
    health.take_changes(T + 2)
    assert [second for second in range(3, 90) if health.take_changes(T + second)[0]] == [31, 60]


def test_a_broken_pod_that_terminates_is_no_problem(reasons):
    leaving = web(waiting("ErrImagePull"))
    leaving["metadata"] |= {"deletionTimestamp": stamp(T + 40), "deletionGracePeriodSeconds": 30}
    assert reasons({0: web(waiting("ErrImagePull")), 10: leaving}) == []


def test_a_loop_is_open_between_two_crashes_and_ends_once_an_instance_stays(reasons):
    timeline = {0: web(BACK_OFF, exited(-20, -15), 3), 10: web(running(10), exited(-20, -15), 4, ready=True)}
    assert reasons(timeline | {40: None}) == ["crash_loop"]
    assert reasons(timeline | {40: None, 80: None, 90: None}) == []


def test_a_loop_stays_open_when_the_kubelet_has_removed_the_last_instance(reasons):
    looping = {0: web(running(-10), exited(-30, -10, 137, "OOMKilled"), 3, ready=True)}
    assert reasons(looping | {20: web(running(20), None, 4, ready=True), 40: None}) == ["oom_loop"]
    assert reasons(looping | {20: web(running(20), None, 4, ready=True), 130: None, 140: None}) == []
    assert reasons(looping | {500: None, 900: web(running(900), None, 4, ready=True), 910: None}) == []


def told_by(simulation):
    changes = [Change.model_validate(each) for each in simulation.changes()]
    return [each.reason for each in assessed(changes, round(simulation.now - T)).problems()]


@pytest.mark.parametrize("verbosity", [0, 1, 2])
@pytest.mark.parametrize(
    ("reason", "kind", "results"),
    [
        ("readiness_probe", "readiness", "SSSS" + "F" * 300),
        ("readiness_probe", "readiness", "F" * 300),
        ("liveness_probe", "liveness", "F" * 300),
        ("startup_probe", "startup", "F" * 300),
    ],
)
def test_the_local_answer_gives_the_reason_of_status(verbosity, reason, kind, results):
    simulation = Simulation(verbosity=verbosity).run(3)
    broken = simulation.add("web", Probe(kind, plan(results), period=3))
    simulation.run(150)
    assert told_by(simulation) == [simulation.answer(broken).problem] == [reason]


def test_a_pod_that_passes_and_fails_before_its_status_is_known_is_a_problem():
    simulation = Simulation(verbosity=2).run(20)
    simulation.api_up = False
    simulation.run(3).add("web", Probe("readiness", plan("SSS" + "F" * 900)))
    simulation.run(30).api_up = True
    assert told_by(simulation.run(60)) == ["readiness_probe"]


def test_a_start_within_its_budget_is_no_problem():
    simulation = Simulation().run(3)
    simulation.add("web", Probe("startup", plan("F" * 300), threshold=600), Probe("readiness", plan("")))
    assert told_by(simulation.run(200)) == []


def test_a_pod_has_one_reason_and_the_worst_problem_comes_first():
    web_pods = replicas("web", "a", "b")
    cart_pods = replicas("cart", "a", "b", "c")
    (search,) = replicas("search", "a")
    changes = [*healthy(*web_pods, *cart_pods, search), change("flapping", 5, **READINESS | search)]
    changes += [*fail(10, cart_pods[0]), *fail(20, *web_pods)]
    changes += [change("blocked", 30, cause="oom_loop", container="app", **each) for each in web_pods]
    problems = assessed(changes, 60).problems()
    assert [(each.workload, each.reason, each.pods_affected, each.pods_total) for each in problems] == [
        ("Deployment/web", "oom_loop", 2, 2),
        ("Deployment/cart", "readiness_probe", 1, 3),
        ("Deployment/search", "flapping", 1, 1),
    ]
    assert (problems[1].message, problems[1].since.timestamp()) == ("it said http_503", T + 12)
    assert problems[0].next_command == "kubectl logs web-1 -n shop -c app --previous"


def test_a_dead_nodes_pods_have_its_reason_until_it_returns():
    changes = [*healthy(pod("web")), *node_dies(10, "node-a", pod("web"))]
    assert [(each.reason, each.nodes) for each in assessed(changes, 20).problems()] == [("node", ["node-a"])]
    changes += [change("node_ready", 30, pod=None), *recover(31, pod("web"))]
    assert assessed(changes, 40).problems() == []


def test_a_silent_agent_is_a_reason_to_be_unsure():
    assessment = assessed([*healthy(pod("web")), change("node_silent", 10, pod=None)], 20)
    assert (assessment.problems(), assessment.reasons_to_be_unsure()) == ([], ["The agent is silent on node-a."])
