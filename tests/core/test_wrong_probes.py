"""Each way in which a probe can be aimed wrongly, live and from a saved List, and the patches that would do harm."""

import json

import pytest

from probewatch.embedded.one_look import assess_recording
from probewatch.embedded.replay import read_batches
from probewatch.settings import Settings
from probewatch.sources.files.reading import Skipped
from tests.support.clusters import Cluster, controller, deployment, event, node, pod, revision, running, template

WEB = [{"name": "web", "containerPort": 80}]
REFUSED = 'Get "http://10.0.0.1:81/ok": dial tcp 10.0.0.1:81: connect: connection refused'
NO_GRPC = 'timeout: failed to connect service "10.0.0.1:81" within 1s: context deadline exceeded'
MALFORMED = 'Get "http://10.0.0.1:80/ok": net/http: HTTP/1.x transport connection broken: malformed HTTP response '
PLAIN = 'Get "https://10.0.0.1:80/ok": http: server gave HTTP response to HTTPS client'
NO_PROGRAM = 'OCI runtime exec failed: exec failed: exec: "check": executable file not found in $PATH: unknown'
NO_SERVICE = "error: this server does not implement the grpc health protocol (grpc.health.v1.Health): unknown service"


def http(port=80, path="/ok", **more):
    return {"httpGet": {"port": port, "path": path, "scheme": "HTTP"} | more}


def grpc(port=80):
    return {"grpc": {"port": port}}


def status(code):
    return f"HTTP probe failed with statuscode: {code}"


def app(readiness, liveness=None, ports=WEB, **more):
    probes = {"readinessProbe": readiness} | ({"livenessProbe": liveness} if liveness else {})
    return {"name": "app", "image": "app:1", "ports": ports} | probes | more


def never_ready(container, **options):
    return pod("web-1", running(0, ready=False), created=0, spec={"containers": [container]}, **options)


def failure(message, second):
    how = "errored" if "Atoi" in message or "OCI" in message else "failed"
    return event("Unhealthy", "Pod/web-1", f"Readiness probe {how}: {message}", second, first=5, count=second // 5)


def live(objects, message, seconds):
    return Cluster(node(), *objects).at(5, failure(message, 5)).at(seconds, failure(message, seconds)).findings()


@pytest.fixture(params=["live", "saved"])
def advise(request, tmp_path):
    def saved(objects, message, seconds):
        path = tmp_path / "list.json"
        path.write_text(json.dumps({"kind": "List", "items": [node(), *objects, failure(message, seconds)]}))
        return assess_recording(read_batches(path, Settings(), Skipped(print)), Settings(), 0).findings()

    return live if request.param == "live" else saved


def readiness_in(finding):
    return finding.patch and finding.patch["spec"]["template"]["spec"]["containers"][0]["readinessProbe"]


AS_HTTP = {"port": 80, "path": "/ok", "scheme": "HTTP"}
WRONG = {
    "port": (app(http(81), http()), REFUSED, "probe port 80", {"httpGet": {"port": 80}}),
    "gRPC port": (app(grpc(81), grpc()), NO_GRPC, "probe port 80", {"grpc": {"port": 80}}),
    "gRPC port beside a name": (app(grpc(81), {"tcpSocket": {"port": "web"}}), NO_GRPC, "80", {"grpc": {"port": 80}}),
    "port name": (
        app(http("http")),
        'strconv.Atoi: parsing "http": invalid syntax',
        "web",
        {"httpGet": {"port": "web"}},
    ),
    "HTTPS": (app(http(scheme="HTTPS")), PLAIN, "use HTTP.", {"httpGet": {"scheme": "HTTP"}}),
    "HTTP": (app(http(), http(scheme="HTTPS")), status(400), "use HTTPS", {"httpGet": {"scheme": "HTTPS"}}),
    "a TLS alert": (app(http()), MALFORMED + r'"\x15\x03\x01"', "use HTTPS", {"httpGet": {"scheme": "HTTPS"}}),
    "HTTP to gRPC": (app(http(), grpc()), MALFORMED + r'"\x00\x00\x06\x04"', "gRPC", {"httpGet": None} | grpc()),
    "HTTP to gRPC alone": (app(http()), MALFORMED + r'"\x00\x00\x06\x04"', "HTTP/2", None),
    "gRPC to HTTP": (app(grpc(), http()), NO_GRPC, "speaks HTTP", {"grpc": None, "httpGet": AS_HTTP}),
    "no health service": (app(grpc()), NO_SERVICE, "health service", None),
    "401": (app(http()), status(401), "401", None),
    "403": (app(http(), http(path="/live")), status(403), "403", None),
    "command": (app({"exec": {"command": ["check"]}}), NO_PROGRAM, "lacks the command", None),
    "command in a shell": (app({"exec": {"command": ["sh"]}}), "sh: 1: curl: not found", "lacks the command", None),
}


@pytest.mark.parametrize("fault", WRONG)
def test_a_wrong_probe_is_explained_within_ninety_seconds(advise, fault):
    container, message, words, patch = WRONG[fault]
    (finding,) = advise([never_ready(container)], message, 90)
    assert finding.finding == "never_passes"
    assert words in finding.summary
    assert readiness_in(finding) == patch


@pytest.mark.parametrize(
    "ports",
    [
        pytest.param([{"containerPort": 81}, {"containerPort": 80}], id="it declares the port"),
        pytest.param([{"name": "admin", "containerPort": 80}], id="it declares only a port for admins"),
        pytest.param([{"containerPort": 80}, {"containerPort": 82}], id="two ports may take its traffic"),
        pytest.param([], id="it declares none"),
    ],
)
def test_an_app_that_may_listen_on_loopback_is_not_made_to_look_ready(advise, ports):
    (finding,) = advise([never_ready(app(http(81), http(), ports))], REFUSED, 400)
    assert "127.0.0.1" in finding.summary
    assert finding.patch is None


@pytest.mark.parametrize(
    ("container", "message", "seconds"),
    [
        pytest.param(app(http(), http(path="/live")), status(503), 400, id="it waits for something"),
        pytest.param(app(http(), http(path="/live")), status(404), 90, id="its routes may come late"),
        pytest.param(app(http()), REFUSED, 200, id="it may be slow to start"),
        pytest.param(app(http(81, host="10.1.1.1"), http()), REFUSED, 400, id="it calls another host"),
        pytest.param(app({"exec": {"command": ["cat"]}}), "cat: /ok: No such file or directory", 400, id="no file"),
    ],
)
def test_no_finding(advise, container, message, seconds):
    assert advise([never_ready(container)], message, seconds) == []


def rolled_out(before, after, of_pod=None):
    """The revision before still has a ready pod."""
    old = pod("web-0", revision="ccccc", spec={"containers": [before]})
    revisions = [revision("ccccc", 1, template(before)), revision("bbbbb", 2, template(after), ready=0, created=0)]
    return [deployment(template(after), existing=2), *revisions, old, never_ready(of_pod or after)]


def test_a_path_that_a_rollout_changed_is_brought_back(advise):
    (finding,) = advise(rolled_out(app(http()), app(http(path="/typo"))), status(404), 90)
    assert readiness_in(finding) == {"httpGet": AS_HTTP}


def test_a_probe_that_the_revision_before_passed_is_not_blamed(advise):
    before = app(http(), http(path="/live"))
    (finding,) = advise(rolled_out(before, before | {"image": "app:2"}), status(404), 400)
    assert "look at the app" in finding.summary
    assert finding.patch is None


MESHED = app(http(15020, "/app-health/app/readyz"), http(15020, "/app-health/app/livez"))


def test_behind_a_mesh_the_patch_is_made_from_the_template(advise):
    own = app(http(path="/typo"), http())
    (finding,) = advise([deployment(template(own), ready=0), never_ready(MESHED)], status(404), 400)
    assert readiness_in(finding) == {"httpGet": AS_HTTP}


def test_behind_a_mesh_there_is_no_patch_without_the_template(advise):
    (finding,) = advise([never_ready(MESHED)], status(404), 400)
    assert finding.patch is None
    assert "Istio" in finding.patch_note
    assert "app-health" not in finding.model_dump_json()


HTTPS = app(http(scheme="HTTPS"))
OPERATOR = [{"kind": "Database", "name": "db", "controller": True}]
KRUISE = [{"apiVersion": "apps.kruise.io/v1", "kind": "StatefulSet", "name": "web", "controller": True}]
OTHER = template(HTTPS | {"name": "other"})


@pytest.mark.parametrize(
    ("objects", "why"),
    [
        ([deployment(OTHER, ready=0), revision("bbbbb", 1, OTHER), never_ready(HTTPS)], "something adds it"),
        ([deployment(template(HTTPS), ready=0, ownerReferences=OPERATOR), never_ready(HTTPS)], "Database/db"),
        ([never_ready(HTTPS, metadata={"ownerReferences": KRUISE})], "apps.kruise.io"),
        ([never_ready(HTTPS, owner="CloneSet")], "CloneSet"),
    ],
)
def test_no_patch_is_given_that_the_owner_would_refuse_or_undo(advise, objects, why):
    (finding,) = advise(objects, PLAIN, 90)
    assert finding.patch is None
    assert why in finding.patch_note


@pytest.mark.parametrize(("own", "has_patch"), [(HTTPS, True), (app(http()), False)])
def test_a_stateful_sets_stuck_pod_is_to_be_deleted_before_and_after_its_patch(advise, own, has_patch):
    stateful = controller("web", ready=0, kind="StatefulSet", spec={"template": template(own)})
    (finding,) = advise([stateful, never_ready(HTTPS, owner="StatefulSet")], PLAIN, 90)
    assert bool(finding.patch) == has_patch
    assert finding.patch_note.endswith("kubectl delete pod -n shop web-1")


def test_a_probe_that_waits_behind_a_wrong_one_with_the_same_aim_is_mended_too():
    container = HTTPS | {"startupProbe": HTTPS["readinessProbe"]}
    starting = pod("web-1", running(0, ready=False, started=False), created=0, spec={"containers": [container]})
    cluster = Cluster(node(), deployment(template(container), ready=0), starting)
    (finding,) = cluster.at(5, event("Unhealthy", "Pod/web-1", f"Startup probe failed: {PLAIN}", 5)).findings()
    (patched,) = finding.patch["spec"]["template"]["spec"]["containers"]
    assert patched["startupProbe"] == patched["readinessProbe"] == {"httpGet": {"scheme": "HTTP"}}


def test_the_template_has_the_ports_that_an_event_lacks():
    container = app(http(), http("absent"))
    cluster = Cluster(node(), deployment(template(container)), pod("web-1", spec={"containers": [container]}))
    error = 'Liveness probe errored: strconv.Atoi: parsing "absent": invalid syntax'
    (finding,) = cluster.at(5, event("Unhealthy", "Pod/web-1", error, 5)).findings()
    assert finding.patch["spec"]["template"]["spec"]["containers"][0]["livenessProbe"] == {"httpGet": {"port": "web"}}


def test_a_startup_probes_missing_command_is_found_from_its_event_alone():
    container = app(http()) | {"startupProbe": {"exec": {"command": ["check"]}}}
    cluster = Cluster(
        node(), pod("web-1", running(0, ready=False, started=False), created=0, spec={"containers": [container]})
    )
    (finding,) = cluster.at(5, event("Unhealthy", "Pod/web-1", f"Startup probe errored: {NO_PROGRAM}", 5)).findings()
    assert (finding.probe, finding.patch) == ("startup", None)
    assert "lacks the command" in finding.summary
