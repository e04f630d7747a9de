"""What a rollout changed, who says so, and when `wait` is over."""

import json

import pytest

from probewatch.core.selection import Scope
from probewatch.errors import ProbewatchError
from probewatch.queries.gate import Gate, Outcome
from probewatch.queries.replies import problems_reply
from probewatch.queries.rollouts import rollouts_reply
from probewatch.sources.api_server.revision_listing import RevisionListing
from probewatch.sources.api_server.workloads import slim_controller
from tests.support.clusters import (
    PROBE,
    Cluster,
    controller,
    deployment,
    ended,
    node,
    pod,
    revision,
    running,
    stamp,
    template,
)

APP = {"name": "app", "image": "app:1", "readinessProbe": PROBE, "command": ["serve", "--key=old-argument"]}
APP["env"] = [{"name": "PASSWORD", "value": "old-value"}, {"name": "OLD", "value": "1"}]
OLD = template(APP)
NEW = template(APP | {"image": "app:2"})
OLD_POD = pod("web-0", revision="ccccc")
WEB = Scope("shop", "deployment/web")
UNDO = "kubectl rollout undo deployment/web -n shop --to-revision=1"


def new_pod(*containers, **options):
    return pod("web-1", *containers, created=100, **options)


def rolling(new=NEW):
    """At 100 the new revision's pod starts, beside the old one."""
    cluster = Cluster(node(), deployment(OLD), revision("ccccc", 1, OLD), OLD_POD)
    made = revision("bbbbb", 2, new, ready=0, created=100)
    return cluster.at(100, deployment(new, existing=2), made, new_pod(running(100, ready=False)))


def complete(cluster, new=NEW):
    cluster.at(110, new_pod(running(100), since=110), deployment(new), revision("ccccc", 1, OLD, 0), deleted=[OLD_POD])
    return cluster


def goes_down(cluster):
    return cluster.at(130, new_pod(running(100, ready=False), since=130), deployment(NEW, ready=0))


def test_a_problem_an_incident_and_an_alert_say_what_changed_and_how_to_go_back():
    cluster = goes_down(complete(rolling())).at(400)
    (problem,) = cluster.problems()
    assert problem.last_change.changes == ["image of app: app:1 -> app:2"]
    assert problem.last_change.time.timestamp() == cluster.now - 300
    assert problem.last_change.rollback_command == UNDO
    (incident,) = cluster.incidents()
    assert incident.scope == "rollout"
    assert "app:1 -> app:2" in incident.evidence[1]
    assert incident.evidence[2].endswith(UNDO)
    texts = list(cluster.alerter.notices())[-1]["annotations"]
    assert texts["last_change"].endswith("30s before this began: image of app: app:1 -> app:2")
    assert texts["rollback"] == UNDO


def test_there_is_no_way_back_to_a_revision_that_was_broken():
    broken = pod("web-0", running(-500, ready=False), revision="ccccc", created=-500)
    cluster = Cluster(node(), deployment(OLD, ready=0), revision("ccccc", 1, OLD, ready=0), broken)
    cluster.at(100, deployment(NEW, ready=0, existing=2), revision("bbbbb", 2, NEW, ready=0, created=100)).at(110)
    (problem,) = cluster.problems()
    assert problem.last_change.changes
    assert problem.last_change.rollback_command is None


def test_the_way_back_to_a_revision_that_nobody_saw_says_so():
    revisions = [revision("ccccc", 1, OLD, 0), revision("bbbbb", 2, NEW, ready=0, created=-100)]
    cluster = Cluster(
        node(), deployment(NEW, ready=0), *revisions, pod("web-1", running(-100, ready=False), created=-100)
    )
    (incident,) = cluster.at(30).incidents()
    assert incident.evidence[-1] == f"Roll back: {UNDO}  # whether that revision was well is not known"


def test_there_is_no_way_back_to_a_rollout_that_never_finished():
    third = template(APP | {"image": "app:3"})
    cluster = rolling().at(200, deployment(third, existing=2), revision("ddddd", 3, third, ready=0, created=200))
    cluster.at(201, revision("bbbbb", 2, NEW, 0, created=100), deleted=[new_pod(running(100, ready=False))]).at(210)
    (rollout,) = rollouts_reply(cluster.assessment, WEB).items
    assert (rollout.last_change.previous_was_well, rollout.last_change.rollback_command) == (False, None)


def test_each_kind_of_change_is_told_and_no_value_or_argument_is_kept():
    changed = {"command": ["serve", "--key=new-argument"], "resources": {"limits": {"cpu": "1"}}}
    changed["env"] = [{"name": "PASSWORD", "value": "new-value"}]
    changed["readinessProbe"] = PROBE | {"periodSeconds": 9}
    new = template(APP | changed, {"name": "proxy", "image": "proxy:1"}, volumes=[{"name": "keys", "secret": {}}])
    cluster = rolling(new).at(105)
    record = cluster.assessment.health.workloads["shop/Deployment/web"].record
    assert record.last_change.changes == (
        "readiness probe of app: period=2s -> period=9s",
        "resources of app was added: limits.cpu=1",
        "command of app changed",
        "variable PASSWORD of app changed",
        "container proxy was added",
        "volume keys was added",
        "variable OLD of app was removed",
    )
    stored = repr(record) + json.dumps(slim_controller("Deployment", deployment(new)))
    assert not any(secret in stored for secret in ("-value", "-argument"))


def test_a_rollback_is_dated_when_it_happens():
    cluster = complete(rolling()).at(500, deployment(OLD, existing=2), revision("ccccc", 3, OLD, ready=0)).at(505)
    change = cluster.assessment.health.workloads["shop/Deployment/web"].record.last_change
    assert change.changes == ("image of app: app:2 -> app:1",)
    assert change.at == cluster.now - 5
    assert change.rollback_command.endswith("--to-revision=2")


def test_one_look_at_a_stateful_set_knows_the_way_back_from_the_pods_that_are_left():
    def controller_revision(name, number, of, created):
        metadata = {"name": name, "namespace": "shop", "creationTimestamp": stamp(created)}
        metadata["ownerReferences"] = [{"kind": "StatefulSet", "name": "web", "controller": True}]
        return {
            "kind": "ControllerRevision",
            "metadata": metadata,
            "revision": number,
            "data": {"spec": {"template": of}},
        }

    revisions = [controller_revision("web-a", 1, OLD, -900), controller_revision("web-b", 2, NEW, -100)]
    failing = pod("web-1", running(-100, ready=False), owner="StatefulSet", revision="web-b", created=-100)
    stateful = controller("web", 2, 1, "StatefulSet", spec={"template": NEW})
    cluster = Cluster(node(), stateful, *revisions, pod("web-0", owner="StatefulSet", revision="web-a"), failing)
    (problem,) = cluster.at(5).problems()
    assert problem.last_change.rollback_command == "kubectl rollout undo statefulset/web -n shop --to-revision=1"


def test_a_list_keeps_only_the_latest_old_revision():
    listing = RevisionListing("ReplicaSet", lambda item: item)
    listing.add_page([revision("d", 3, OLD, 0), revision("f", 5, NEW), revision("b", 1, OLD, 0)])
    listing.add_page([revision("e", 4, OLD, 0), revision("c", 2, OLD, 0)])
    assert [each["metadata"]["name"] for each in listing.items()] == ["web-f", "web-e"]


def test_status_says_how_many_pods_are_still_starting():
    reply = problems_reply(rolling().at(130).assessment, Scope())
    assert reply.items == []
    assert reply.basis.limits[0] == "1 pod is still starting."


class Waiting:
    def __init__(self, cluster, stable=60):
        self.cluster = cluster
        self.gate = Gate(WEB, stable, cluster.now)
        self.at(cluster.second)

    def at(self, second, *objects, deleted=()):
        self.cluster.at(second - 1, *objects, deleted=deleted).at(second)
        return self.gate.judge(rollouts_reply(self.cluster.assessment, WEB))


def test_a_good_rollout_passes_once_it_has_been_stable():
    waiting = Waiting(rolling())
    assert waiting.at(109) is None
    complete(waiting.cluster)
    assert waiting.at(165) is None
    assert waiting.at(170) is Outcome.STABLE


def test_a_restart_begins_the_stable_time_again():
    waiting = Waiting(complete(rolling()))
    again = running(150, restartCount=1, lastState=ended(100, 150, 1)["state"])
    assert waiting.at(151, new_pod(again, since=110)) is None
    assert waiting.at(175) is None
    assert waiting.at(215) is Outcome.STABLE


def test_a_revision_that_fails_after_it_was_ready_is_broken_at_once():
    waiting = Waiting(complete(rolling()))
    goes_down(waiting.cluster)
    assert waiting.at(135) is Outcome.BROKEN
    assert waiting.gate.rollout.problems[0].last_change.rollback_command == UNDO


def test_a_revision_that_never_turns_ready_is_broken_after_its_first_minute():
    waiting = Waiting(rolling())
    assert waiting.at(150) is None
    assert waiting.at(165) is Outcome.BROKEN


def test_a_start_within_its_startup_probes_budget_is_waited_for():
    spec = {"containers": [APP | {"startupProbe": PROBE | {"failureThreshold": 300}}]}
    cluster = Cluster(node(), deployment(NEW, ready=0), revision("bbbbb", 1, NEW, ready=0))
    waiting = Waiting(cluster.at(100, new_pod(running(100, ready=False, started=False), spec=spec)))
    assert waiting.at(600) is None
    assert waiting.gate.give_up() is Outcome.TIMED_OUT


@pytest.mark.parametrize("is_ready", [True, False])
def test_the_revision_before_decides_nothing(is_ready):
    old = pod("web-0", running(-500, ready=is_ready), revision="ccccc", created=-500)
    cluster = Cluster(node(), deployment(OLD, ready=int(is_ready)), revision("ccccc", 1, OLD), old)
    waiting = Waiting(cluster.at(100))
    assert waiting.at(102) is None, "the new template may not have arrived yet"
    assert waiting.at(103, deployment(NEW, generation=2)) is None
    assert waiting.at(130) is None


def test_a_workload_that_does_not_exist_is_an_error():
    with pytest.raises(ProbewatchError, match="deployment/web in namespace shop was not found"):
        Waiting(Cluster(node(), controller("cart"))).at(20)


def test_a_source_that_is_not_fresh_passes_nothing():
    waiting = Waiting(complete(rolling()))
    waiting.cluster.assessment.faults.append("The compactor is down.")
    assert waiting.at(300) is None
    with pytest.raises(ProbewatchError, match="compactor is down"):
        waiting.gate.give_up()
