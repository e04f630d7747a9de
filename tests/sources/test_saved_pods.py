"""Pods as people save them: kubectl's output, a cluster's dump and a support bundle."""

import json
from datetime import datetime

import pytest
import yaml
from aiohttp import web
from aiohttp.test_utils import TestServer

from probewatch.embedded import one_look
from probewatch.embedded.one_look import assess_cluster, assess_recording
from probewatch.embedded.replay import fold, read_batches
from probewatch.errors import ProbewatchError
from probewatch.settings import Settings
from probewatch.sources.files import saved_cluster
from probewatch.sources.files.inputs import open_inputs
from probewatch.sources.files.objects import kind_of
from probewatch.sources.files.reading import Skipped
from tests.sources.saved_forms import CONTAINER_LOG, lines, pretty, without
from tests.sources.test_envelopes import saved
from tests.support.commands import Services, probewatch
from tests.support.records import event
from tests.support.serving import Served

SECRET = "hunter2hunter2"


def at(clock):
    return f"2026-03-04T{clock}Z"


def seconds(clock):
    return datetime.fromisoformat(at(clock)).timestamp()


def pod(name, *, ready=True, since="09:00:10", started="09:00:05", **metadata):
    probe = {"httpGet": {"port": 8080, "path": "/ready", "httpHeaders": [{"name": "X-Key", "value": SECRET}]}}
    container = {"name": "app", "image": "app:1", "readinessProbe": probe, "args": [SECRET]}
    container["env"] = [{"name": "PLAIN", "value": SECRET}]
    state = {"running": {"startedAt": at(started)}}
    status = {"name": "app", "ready": ready, "started": True, "restartCount": 0, "state": state}
    owner = {"apiVersion": "apps/v1", "kind": "StatefulSet", "name": name, "controller": True}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "annotations": {"kubectl.kubernetes.io/last-applied-configuration": json.dumps(container)},
            "creationTimestamp": at("09:00:00"),
            "labels": {"env": "prod"},
            "name": name,
            "namespace": "shop",
            "ownerReferences": [owner],
            "uid": f"uid-{name}",
            **metadata,
        },
        "spec": {"containers": [container], "nodeName": "node-a", "hostNetwork": False},
        "status": {
            "conditions": [
                {"type": kind, "status": str(ready), "lastTransitionTime": at(since)}
                for kind in ("Ready", "ContainersReady")
            ],
            "containerStatuses": [status | {"containerID": f"containerd://{name}"}],
            "phase": "Running",
            "podIP": "10.1.2.3",
        },
    }


def listed(items, kind=""):
    items = [without(each, "kind", "apiVersion") for each in items] if kind else items
    return {"apiVersion": "v1", "kind": f"{kind}List", "items": items, "metadata": {"resourceVersion": "7"}}


def node(ready, api_version="v1"):
    status = {"conditions": [{"type": "Ready", "status": ready, "lastHeartbeatTime": at("10:08:00")}], "nodeInfo": {}}
    return {"apiVersion": api_version, "kind": "Node", "metadata": {"name": "node-a"}, "spec": {}, "status": status}


def killed_by_its_probe():
    killed = pod("web", ready=False, since="09:00:00", started="10:08:50")
    (container,) = killed["spec"]["containers"]
    container["livenessProbe"] = container.pop("readinessProbe")
    ended = {
        "exitCode": 137,
        "startedAt": at("10:08:20"),
        "finishedAt": at("10:08:50"),
        "containerID": "containerd://a",
    }
    killed["status"]["containerStatuses"][0] |= {"restartCount": 9, "lastState": {"terminated": ended}}
    return killed


PODS = [killed_by_its_probe(), pod("db"), pod("cart", ready=False)]
OLDER = pod("web", since="09:00:02", started="09:00:01")
NODES = [node("True")]
GONE = {"kind": "Pod", "namespace": "shop", "name": "gone", "uid": "uid-gone", "fieldPath": "spec.containers{app}"}
EVENTS = [
    event("Liveness probe failed: HTTP probe failed with statuscode: 404", count=28, first="10:00:00"),
    event("Container app failed liveness probe, will be restarted", "web.2", 9, last="10:08:49", reason="Killing"),
    event(name="gone.1", count=5, involvedObject=GONE),
]
OTHERS = [
    {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "key"}, "data": {"key": SECRET}},
    {"apiVersion": "v1", "kind": "Service", "metadata": {"name": "web"}, "spec": {}, "status": {}},
    node("False", "longhorn.io/v1beta2"),
]
ALL = [*PODS, *NODES, *EVENTS, *OTHERS]
DUMP = {"nodes": listed(NODES, "Node"), "shop/events": listed(EVENTS, "Event"), "shop/pods": listed(PODS, "Pod")}
BUNDLE = {
    "version.yaml": "apiVersion: troubleshoot.sh/v1beta2\nkind: SupportBundle\nspec:\n  versionNumber: 1\n",
    "cluster-resources/nodes.json": pretty(listed(NODES)),
    "cluster-resources/events/shop.json": pretty(listed(EVENTS)),
    "cluster-resources/pods/shop.json": pretty(listed(PODS)),
    "cluster-resources/pods/empty.json": pretty(listed([])),
    "cluster-resources/pods-errors.json": "{}",
    "cluster-resources/pods/logs/shop/db/app.log": lines([pod("printed-by-an-operator", ready=False)]),
    "cluster-resources/custom-resources/nodes.longhorn.io/a.yaml": yaml.safe_dump(OTHERS[2:]),
}


def masked(text):
    return text.replace("10.1.2.3", "***HIDDEN***")


FORMS = {
    "a List": pretty(listed(ALL)),
    "a List on one line": json.dumps(listed(ALL)),
    "a List as YAML": yaml.safe_dump(listed(ALL)),
    "masked YAML": masked(yaml.safe_dump(listed(ALL))),
    "YAML with capitals": yaml.safe_dump(listed(ALL)).replace(": false", ": FALSE").replace(": true", ": True"),
    "documents": yaml.safe_dump_all(ALL),
    "a watch": lines(
        [
            *({"type": "ADDED", "object": each} for each in [OLDER, pod("old"), *ALL]),
            {"type": "DELETED", "object": pod("old")},
        ]
    ),
    "an older version last": lines([*ALL, OLDER]),
    "a dump": "\n".join(map(pretty, DUMP.values())) + f"\n{CONTAINER_LOG}Cluster info dumped to standard output\n",
    "a dump as YAML": yaml.safe_dump_all(DUMP.values()) + CONTAINER_LOG,
    "a dump's folder": {f"{name}.json": pretty(each) for name, each in DUMP.items()}
    | {"shop/web/logs.txt": CONTAINER_LOG},
    "a bundle": {name: masked(text) for name, text in BUNDLE.items()},
    "a bundle of bare arrays": {f"{name}.json": pretty(each["items"]) for name, each in DUMP.items()},
}


@pytest.fixture
def save(tmp_path):
    return lambda form: saved(tmp_path, form) if isinstance(form, dict) else saved(tmp_path, {"saved": form}) / "saved"


def assessed(path, report=pytest.fail):
    return assess_recording(read_batches(path, Settings(), Skipped(report)), Settings(), 0)


def reasons(assessment):
    return [(each.workload, each.reason) for each in assessment.problems()]


def answers(assessment):
    records = [*assessment.problems(), *assessment.findings(), *assessment.incidents(0)]
    texts = [each.model_dump_json() for each in records]
    return texts, assessment.now, assessment.health.pod_count, assessment.limits, assessment.reasons_to_be_unsure()


@pytest.fixture
async def live(monkeypatch):
    lists = {"pods": PODS, "nodes": NODES, "events": EVENTS}

    async def answer(request):
        return web.json_response(listed(lists.get(request.match_info["name"], [])))

    app = web.Application()
    app.router.add_get("/api/v1/{name}", answer)
    app.router.add_get("/apis/{group}/v1/{name}", answer)
    monkeypatch.setattr(one_look, "time", type("Clock", (), {"time": lambda: seconds("10:09:00")}))
    async with TestServer(app) as server:
        return await assess_cluster(Settings(api_server=str(server.make_url(""))), None, 0)


@pytest.mark.parametrize("form", FORMS)
async def test_every_form_answers_as_the_live_cluster_does(save, live, form):
    assessment = assessed(save(FORMS[form]))
    assert reasons(assessment) == [("StatefulSet/cart", "readiness_probe"), ("StatefulSet/web", "liveness_probe")]
    assert [each.finding for each in assessment.findings()] == ["never_passes"]
    assert answers(assessment) == answers(live)


@pytest.mark.parametrize("write", [pretty, yaml.safe_dump])
def test_one_pod_that_quotes_its_log_is_no_kubelet_log(save, write):
    crashing = pod("web", ready=False)
    message = 'F0304 10:00:00.000000       1 main.go:7] "no database"'
    ended = {"exitCode": 1, "startedAt": at("09:59:59"), "finishedAt": at("10:00:00"), "message": message}
    crashing["status"]["containerStatuses"][0] |= {
        "restartCount": 9,
        "started": False,
        "state": {"waiting": {"reason": "CrashLoopBackOff"}},
        "lastState": {"terminated": ended | {"containerID": "containerd://web"}},
    }
    assert reasons(assessed(save(write(crashing)))) == [("StatefulSet/web", "crash_loop")]


def test_times_that_lie_ahead_do_not_date_it(save):
    leaving = pod("db", deletionTimestamp=at("12:00:00"), deletionGracePeriodSeconds=3600)
    leaving["metadata"]["annotations"]["time"] = at("20:00:00")
    certificate = {"apiVersion": "cert-manager.io/v1", "kind": "Certificate", "metadata": {"name": "a"}}
    certificate["status"] = {"notAfter": at("21:00:00"), "startTime": at("22:00:00")}
    assert assessed(save(pretty(listed([leaving, certificate, *EVENTS])))).now == seconds("11:00:00")


def test_a_pod_that_seems_to_have_just_begun_is_not_called_well(save):
    assessment = assessed(save(pretty(listed([pod("web", ready=False, since="09:00:00"), pod("db")]))))
    (doubt,) = assessment.reasons_to_be_unsure()
    assert (reasons(assessment), doubt.endswith("may have been unready for long: shop/web.")) == ([], True)
    assert assessed(save(pretty(pod("db")))).reasons_to_be_unsure() == []


@pytest.mark.parametrize(
    "form",
    [
        pretty(listed([pod("db"), pod("web")]))[:-900],
        pretty(listed([pod("db"), pod("web", creationTimestamp=SECRET)])),
        {"a.json": pretty(pod("db")), "b.json": pretty(pod("web"))[:-9]},
        {"a.json": pretty(pod("db")), "pods-errors.json": '{"shop": "forbidden"}'},
    ],
    ids=["cut", "a bad value", "a cut file", "not listed"],
)
def test_missing_pods_make_it_unsure(save, form):
    said = []
    assessment = assessed(save(form), said.append)
    assert (assessment.health.pod_count, len(assessment.reasons_to_be_unsure())) == (1, 1)
    assert SECRET not in "".join(said)


def test_secrets_are_dropped_as_they_are_read(save):
    template = {"metadata": {"labels": {"env": "prod"}}, "spec": PODS[0]["spec"]}
    cron_job = {"metadata": {"name": "a"}, "spec": {"jobTemplate": {"spec": {"template": template}}}, "status": {}}
    with open_inputs(save(lines([*ALL, cron_job])), (), Skipped(pytest.fail), lambda _: None, None) as inputs:
        items = inputs.cluster.lists().items
    assert SECRET not in json.dumps(items)
    assert items["pods"][0]["metadata"]["labels"] == {"env": "prod"}
    assert [each["kind"] for each in items["workloads"]] == ["CronJob"]


@pytest.mark.parametrize(
    ("kind", "spec", "status"),
    [
        ("Deployment", {"template": {}, "selector": {"matchLabels": {}}, "progressDeadlineSeconds": 600}, {}),
        ("StatefulSet", {"template": {}, "selector": {"matchLabels": {}}, "podManagementPolicy": "Parallel"}, {}),
        ("DaemonSet", {"template": {}, "selector": {"matchLabels": {}}}, {"desiredNumberScheduled": 0}),
        ("Job", {"template": {}, "selector": {"matchLabels": {}}, "backoffLimit": 0}, {}),
        ("ReplicaSet", {"template": {}, "selector": {"matchLabels": {}}}, {}),
        ("Namespace", {}, {"phase": "Active"}),
        (None, {"template": {}, "selector": {"app": "of-a-replication-controller"}}, {}),
        (None, {"volumeName": "of-a-claim"}, {"phase": "Bound"}),
    ],
)
def test_an_item_with_no_kind_is_told_by_its_fields(kind, spec, status):
    assert kind_of({"metadata": {}, "spec": spec, "status": status}) == kind


def test_replay_has_the_events_of_pods_that_have_gone(save):
    batches = read_batches(save(FORMS["a List"]), Settings(), Skipped(pytest.fail), as_history=True)
    summaries = [each for each in fold(batches, Settings()) if each.schema_name == "summary.v1"]
    assert {each.pod: each.failures for each in summaries if each.failures} == {"web": 28, "gone": 5}


def test_replay_of_pods_alone_names_the_command_that_judges_them(save):
    path = save(pretty(listed(PODS)))
    done = probewatch("replay", path)
    assert (done.returncode, done.stdout) == (2, "")
    assert "probewatch status --recording" in done.stderr
    assert "kubectl get events,pods" in done.stderr
    assert probewatch("status", recording=path).returncode == 1


@pytest.mark.parametrize("content", [listed(NODES), without(PODS[0], "status")], ids=["nodes", "a manifest"])
def test_objects_that_show_no_pod_are_refused_with_the_remedy(save, content):
    with pytest.raises(ProbewatchError, match=r"no pods.*kubectl get pods,events"):
        assessed(save(pretty(content)))


def test_too_many_objects_are_refused(save, monkeypatch):
    monkeypatch.setattr(saved_cluster, "MAX_OBJECTS", 4)
    with pytest.raises(ProbewatchError, match="more than 4 objects"):
        assessed(save(FORMS["a List"]))


@pytest.mark.parametrize(
    ("command", "exit_code", "workload"),
    [
        ("status --recording", 1, "web"),
        ("advise --recording", 1, "web"),
        ("explain shop/web --recording", 0, "web"),
        ("incidents --recording", 0, "cart"),
        ("alerter --dry-run", 0, "web"),
        ("replay", 0, "web"),
    ],
)
def test_each_command_reads_a_bundle(save, command, exit_code, workload):
    done = probewatch(*command.split(), save(FORMS["a bundle"]), output="json")
    assert (done.returncode, f"StatefulSet/{workload}" in done.stdout) == (exit_code, True), done.stderr
    assert SECRET not in done.stdout + done.stderr
    assert "damaged" not in done.stderr


@pytest.mark.parametrize(("command", "limit"), [("explain shop/web", "cannot show"), ("incidents", "still last")])
def test_an_answer_says_what_one_look_cannot_show(save, command, limit):
    assert limit in " ".join(probewatch(*command.split(), recording=save(FORMS["a List"])).stdout.split())


def test_the_page_has_the_answers_of_the_commands(save, tmp_path):
    path = save(FORMS["a List as YAML"])
    assessment = assessed(path)
    with Services(tmp_path) as services:
        served = Served(services, recording=path)
        for route, records in (("problems", assessment.problems()), ("findings", assessment.findings())):
            assert served.items(route) == [json.loads(each.model_dump_json(by_alias=True)) for each in records] != []
