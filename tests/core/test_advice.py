"""What to change. Each finding stands beside the histories that only resemble it."""

import pytest

from probewatch.contracts.records import Declared, Latency, ProbeSettings, Summary
from probewatch.contracts.times import to_datetime
from probewatch.core.advice.patches import merged
from tests.model.simulation import TEN_O_CLOCK as T
from tests.support.assessments import assessed, fail, healthy, pod, recover, replicas
from tests.support.records import change

HTTP = ProbeSettings(handler="httpGet", port=8080, path="/healthz", handler_is_complete=True)
WEB = pod("web")


class App:
    """The changes of one pod's container."""

    def __init__(self, place=WEB, cpu_limit=None, declared=None, **probes):
        self.place = place
        self.changes = []
        self.settings = {"probes": probes or {"liveness": HTTP, "readiness": HTTP}, "cpu_limit": cpu_limit}
        self.settings["declared"] = declared
        self.started_at = 0

    def tell(self, kind, second, probe=None, **fields):
        fields = {"container": "app", "probe": probe, "running_seconds": second - self.started_at} | fields
        self.changes.append(change(kind, second, **self.place | self.settings | fields))
        return self

    def is_killed(self, second, way="refused", probe="liveness", restart_takes=2):
        self.tell("failed", second, probe, failure_class=way, failures=3)
        self.started_at = second + restart_takes
        return self.tell("restarted", self.started_at, cause=f"{probe}_probe")

    def turns_ready(self, second):
        self.tell("passed", second, "readiness").changes.append(change("pod_ready", second, **self.place))
        return self

    def times_out(self, *seconds, way="timeout"):
        for second in seconds:
            self.tell("failed", second, "readiness", failure_class=way, failures=3)
            self.tell("passed", second + 10, "readiness", failure_class=way, failures=3)
        return self

    def hour(self, mean, **fields):
        at_most = {"0.25": 300 if mean < 0.25 else 0, "1": 300}
        fields = {"successes": 300, "latency": Latency(calls=300, seconds=300 * mean, at_most=at_most)} | fields
        names = self.place | {"cluster": "default", "namespace": "shop", "pod_uid": f"uid-{self.place['pod']}"}
        names |= {"container": "app", "probe": "readiness", "hour": to_datetime(T), "revision": 0, "final": True}
        none = dict.fromkeys(("failures", "errors", "flakes", "changes", "restarts", "unready_seconds"), 0)
        return Summary(state="passing", observed_seconds=3600, exact=True, **none | names | self.settings | fields)


def findings(*apps, others=(), summaries=(), until=1200):
    return assessed([*others, *(each for app in apps for each in app.changes)], until, summaries).findings()


def change_in(finding):
    (container,) = finding.patch["spec"]["template"]["spec"]["containers"]
    assert container.pop("name") == "app"
    return container


def slow_starter(**probes):
    return App(**probes).is_killed(30).is_killed(62).turns_ready(92)


def test_a_slow_starter_gets_a_startup_probe_for_three_times_its_longest_start():
    (finding,) = findings(slow_starter())
    assert (finding.finding, finding.probe) == ("slow_start", "liveness")
    timing = {"periodSeconds": 5, "failureThreshold": 18, "timeoutSeconds": 1}
    assert change_in(finding) == {"startupProbe": {"httpGet": {"path": "/healthz", "port": 8080}} | timing}
    assert "avoided 2 of 2 kills" in finding.backtest


def test_a_pass_that_the_kubelet_gave_to_the_killed_container_is_its_replacements():
    app = App().is_killed(30).is_killed(62)
    (finding,) = findings(app.tell("passed", 65, "readiness", running_seconds=33))
    assert finding.evidence == [
        "It was killed 2 times before it first passed, after at most 30s.",
        "It does start: 1 start succeeded, in at most 1s.",
    ]


def test_a_start_that_ends_while_its_container_is_being_stopped_was_too_slow():
    app = App().is_killed(30).tell("failed", 62, "liveness", failure_class="refused").turns_ready(70)
    (finding,) = findings(app)
    assert (finding.finding, finding.evidence[1]) == ("slow_start", "It does start: 1 start succeeded, in at most 38s.")


def test_a_startup_probe_that_kills_gets_a_longer_budget():
    app = App(startup=HTTP).is_killed(30, probe="startup").is_killed(62, probe="startup").tell("passed", 90, "startup")
    (finding,) = findings(app)
    assert change_in(finding) == {"startupProbe": {"periodSeconds": 10, "failureThreshold": 9}}


def test_a_command_that_no_record_has_is_not_made_up():
    (finding,) = findings(slow_starter(liveness=ProbeSettings(handler="exec"), readiness=HTTP))
    assert change_in(finding) == {"livenessProbe": {"initialDelaySeconds": 90}}


def test_kills_without_a_start_that_succeeded_are_too_little_history():
    assessment = assessed(App().is_killed(30).is_killed(62).changes, 70)
    assert assessment.findings() == []
    assert "too little history" in assessment.doubts()[0].sentence


def test_a_finding_goes_with_the_revision_that_had_the_fault():
    rollout = [*recover(200, pod("web", 2, revision="new")), change("terminating", 201, **WEB)]
    assert findings(slow_starter(), others=rollout) == []


def test_timeouts_among_passes_get_a_longer_timeout():
    (finding,) = findings(App().turns_ready(5).times_out(100, 200, 300, 400))
    assert (finding.finding, change_in(finding)) == ("tight_timeout", {"readinessProbe": {"timeoutSeconds": 3}})
    assert "cannot be known" in finding.backtest


def test_runs_without_a_message_are_presumed_to_be_like_the_others():
    (finding,) = findings(App().turns_ready(5).times_out(100, 200).times_out(300, 400, way=None))
    assert finding.finding == "tight_timeout"
    assert "At least 6 readiness calls" in finding.evidence[0]
    assert "presumed" in finding.evidence[1]


@pytest.mark.parametrize("known", [[], ["timeout"], ["timeout", "timeout", "http_503"]])
def test_runs_of_which_too_few_are_known_to_be_timeouts_give_a_doubt(known):
    app = App().turns_ready(5)
    for number, way in enumerate([*known, None, None, None, None]):
        app.times_out(100 + 100 * number, way=way)
    assessment = assessed(app.changes, 1200)
    assert assessment.findings() == []
    assert "too few of the failures have a message" in assessment.doubts()[0].sentence


@pytest.mark.parametrize(("mean", "expected"), [(0.7, ["tight_timeout"]), (0.1, [])])
def test_passes_that_take_most_of_the_timeout(mean, expected):
    app = App().turns_ready(5)
    assert [each.finding for each in findings(app, summaries=[app.hour(mean)])] == expected


def test_timeouts_under_throttling_blame_the_limit_and_not_the_probe():
    app = App(cpu_limit="250m").turns_ready(5).times_out(100, 200, 300, 400)
    (finding,) = findings(app.tell("throttled", 130, "readiness", throttled_share=0.9))
    assert (finding.finding, change_in(finding)) == ("cpu_throttled", {"resources": {"limits": {"cpu": "500m"}}})


def test_a_guaranteed_pods_request_is_raised_with_its_limit():
    app = App(cpu_limit="1", declared=Declared(cpu_request="1")).turns_ready(5).times_out(100, 200, 300, 400)
    (finding,) = findings(app.tell("throttled", 130, "readiness", throttled_share=0.9))
    assert change_in(finding) == {"resources": {"limits": {"cpu": "2"}, "requests": {"cpu": "2"}}}


def refused_on_8081(declared):
    app = App(liveness=HTTP, readiness=HTTP.model_copy(update={"port": 8081}), declared=declared)
    return app.tell("never_ready", 30, "readiness", failure_class="refused")


def test_a_port_is_wrong_when_another_probe_passes_on_the_one_that_is_declared():
    (finding,) = findings(refused_on_8081(Declared(ports={"web": 8080})), until=100)
    assert (finding.finding, change_in(finding)) == ("never_passes", {"readinessProbe": {"httpGet": {"port": 8080}}})


def test_with_no_declared_port_the_one_that_answers_may_be_for_admins():
    assert findings(refused_on_8081(None), until=100) == [], "some servers open a second port late"
    (finding,) = findings(refused_on_8081(None))
    assert (finding.finding, finding.patch) == ("never_passes", None)


def test_a_liveness_probe_that_failed_once_at_the_start_still_shows_that_its_port_answers():
    app = refused_on_8081(Declared(ports={"web": 8080})).tell("failing", 1, "liveness", failure_class="refused")
    assert [each.finding for each in findings(app, until=100)] == ["never_passes"]


def test_a_slow_starter_with_only_a_liveness_probe_is_found_once_its_loop_has_ended():
    app = App(liveness=HTTP).is_killed(30).is_killed(62)
    app.tell("blocked", 65, "liveness", cause="liveness_probe").tell(
        "unblocked", 125, "liveness", cause="liveness_probe"
    )
    assert [each.finding for each in findings(app)] == ["slow_start"]


def test_an_instance_of_a_loop_whose_kill_was_not_reported_has_not_passed():
    app = App(liveness=HTTP).is_killed(30, "http_401").is_killed(62, "http_401")
    app.tell("blocked", 65, "liveness", cause="liveness_probe").is_killed(94, "http_401")
    assert [each.finding for each in findings(app)] == ["never_passes"]


def test_findings_go_with_their_workload():
    assert findings(slow_starter(), others=[change("gone", 200, **WEB)]) == []


def test_a_path_that_gives_404_has_no_patch_unless_another_is_known_to_work():
    (finding,) = findings(App(readiness=HTTP).tell("never_ready", 30, "readiness", failure_class="http_404"))
    assert (finding.finding, finding.patch) == ("never_passes", None)


def test_a_probe_that_failed_before_status_showed_the_start_is_judged_by_that_failure():
    app = App(readiness=HTTP).tell("never_ready", 30, "readiness", failure_class="http_404")
    app.changes[0].running_seconds = None
    assert findings(app, until=320) == []
    assert [each.finding for each in findings(app, until=340)] == ["never_passes"]


def test_no_route_blames_the_network():
    message = 'Get "http://10.0.0.7:8080/": dial tcp 10.0.0.7:8080: connect: no route to host'
    (finding,) = findings(App().turns_ready(5).tell("failed", 99, "readiness", failure_class="other", message=message))
    assert (finding.finding, finding.patch) == ("unreachable", None)


def killed_in_vain(restart_takes):
    apps = [App(each).turns_ready(5) for each in replicas("web", "node-a", "node-b")]
    for app in apps:
        app.is_killed(500, "http_503", restart_takes=restart_takes)
        app.is_killed(532, "http_503", restart_takes=restart_takes).turns_ready(600)
    return apps


@pytest.mark.parametrize("restart_takes", [2, pytest.param(-0.6, id="status rounds the start down to before the kill")])
def test_liveness_that_follows_a_dependency_needs_others_that_failed_too(restart_takes):
    assert findings(*killed_in_vain(restart_takes)) == []
    (finding,) = findings(*killed_in_vain(restart_takes), others=[*healthy(pod("cart")), *fail(480, pod("cart"))])
    assert finding.finding == "liveness_follows_dependency"
    assert change_in(finding) == {"livenessProbe": {"httpGet": None, "tcpSocket": {"port": 8080}}}


def long_outage():
    apps = [App(each).turns_ready(5) for each in replicas("web", "node-a", "node-b")]
    for app in apps:
        for count in range(1, 6):
            app.is_killed(468 + 32 * count, "http_503").changes[-1].restart_count = count
        app.turns_ready(640)
    return [*healthy(pod("cart")), *fail(480, pod("cart")), *(each for app in apps for each in app.changes)]


@pytest.mark.parametrize("since", range(0, 720, 40))
def test_a_narrower_span_never_changes_a_finding_into_another(since):
    starter = App(pod("slow")).is_killed(30).is_killed(62).turns_ready(92)
    changes = [*long_outage(), *starter.changes]
    whole = assessed(changes, 720).findings()
    assert [each.finding for each in whole] == ["slow_start", "liveness_follows_dependency"]
    last_trouble_at = (62, 628)
    expected = [each for each, at in zip(whole, last_trouble_at, strict=True) if at >= since]
    assert assessed(changes, 720, since=T + since).findings() == expected


def test_a_history_that_begins_inside_an_outage_is_too_little():
    assessment = assessed([each for each in long_outage() if each.time.timestamp() > T + 510], 720)
    assert assessment.findings() == []
    assert "too little history" in assessment.doubts()[0].sentence


def test_network_errors_of_different_classes_are_one_way_of_failing():
    apps = killed_in_vain(2)
    others = [*healthy(pod("cart")), *fail(480, pod("cart"))]
    failures = [each for each in (*(each for app in apps for each in app.changes), *others) if each.failure_class]
    for number, each in enumerate(failures):
        each.failure_class = ("reset", "unreachable", "dns", "tls", "other")[number % 5]
    assert [each.finding for each in findings(*apps, others=others)] == ["liveness_follows_dependency"]


def test_a_kill_known_from_an_event_belongs_to_the_instance_that_it_ended():
    apps = killed_in_vain(-0.6)
    for each in (each for app in apps for each in app.changes if each.kind == "failed"):
        each.running_seconds = None
    assert findings(*apps) == []


@pytest.mark.parametrize(
    "app",
    [
        pytest.param(App().turns_ready(5), id="it works"),
        pytest.param(App().turns_ready(5).is_killed(500, "timeout").turns_ready(510), id="a hang that a kill mended"),
        pytest.param(App().is_killed(30).turns_ready(40), id="one start that hung"),
        pytest.param(App().turns_ready(5).times_out(100), id="one run of timeouts"),
        pytest.param(App().tell("never_ready", 30, "readiness", failure_class="http_503"), id="it waits for something"),
        pytest.param(App(readiness=HTTP).tell("never_ready", 30, "readiness", failure_class="refused"), id="refused"),
        pytest.param(
            App(cpu_limit="1").turns_ready(5).tell("throttled", 99, "readiness", throttled_share=0.9),
            id="throttling alone",
        ),
    ],
)
def test_no_finding(app):
    assert findings(app) == []


@pytest.mark.parametrize(
    ("workload", "top"),
    [
        ("StatefulSet/web", ["template"]),
        ("CronJob/web", ["jobTemplate"]),
        (None, []),
        ("Job/web", []),
        ("ReplicaSet/web", []),
        ("Rollout/web", []),
    ],
)
def test_a_patch_fits_its_kind_of_workload(workload, top):
    (finding,) = findings(slow_starter(place=WEB | {"workload": workload}))
    assert list(finding.patch["spec"] if finding.patch else ()) == top
    assert top or finding.patch_note


def test_the_patches_of_one_container_are_joined():
    found = findings(slow_starter().times_out(200, 300, 400, 500))
    (container,) = merged([each.patch for each in found])["spec"]["template"]["spec"]["containers"]
    assert container.keys() == {"name", "startupProbe", "readinessProbe"}
