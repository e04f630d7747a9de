"""The correlator on a real broker, and the commands that read Kafka."""

import json
import time

import pytest

from probewatch.core.incidents.correlation import REVIEW_EVERY
from tests.model.simulation import TEN_O_CLOCK
from tests.support.assessments import fail, healthy, in_order, recover, replicas
from tests.support.commands import printed, probewatch
from tests.support.waiting import until

WEB, CART, MAIL = (replicas(name, "node-a", "node-b") for name in ("web", "cart", "mail"))


def now():
    return time.time() - TEN_O_CLOCK


def begin_an_outage(agents):
    """It began a while ago, so nothing has to settle."""
    agents.report(*healthy(*WEB, *CART, *MAIL), *in_order(fail(now() - 30, *WEB, *CART)))


def wait_for_incident(topics, *, ended):
    def found():
        return [each for each in topics.incidents() if each["pods_affected"] == 4 and bool(each["ended"]) == ended]

    until(found, "the incident", 90, every=0.5)
    (incident,) = topics.incidents()
    return incident


def wait_for_a_snapshot(topics):
    before = len(topics.stored("correlator-state"))
    until(lambda: len(topics.stored("correlator-state")) > before, "a snapshot")


@pytest.mark.parametrize("has_saved", [False, True], ids=["before a snapshot", "after one"])
def test_an_incident_outlasts_a_crash(topics, agents, services, has_saved):
    begin_an_outage(agents)
    worker = topics.stage("correlator", services, snapshot_interval=0.5 if has_saved else 3600)
    begun = wait_for_incident(topics, ended=False)
    if has_saved:
        wait_for_a_snapshot(topics)
    worker.kill()
    agents.report(*recover(now(), *WEB, *CART))
    worker.start()
    ended = wait_for_incident(topics, ended=True)
    assert (ended["scope"], ended["incident_id"], ended["began"]) == ("shared", begun["incident_id"], begun["began"])


@pytest.mark.parametrize("topic", ["changes", "states", "cluster-changes"])
def test_an_incident_outlasts_a_topic_that_is_created_anew(topics, agents, services, topic):
    begin_an_outage(agents)
    worker = topics.stage("correlator", services, snapshot_interval=0.5)
    begun = wait_for_incident(topics, ended=False)
    wait_for_a_snapshot(topics)
    assert worker.terminate() == 0
    topics.recreate(topic)
    topics.send(topic, b"not json", key=b"default/pod/node-a/junk")
    agents.report(*recover(now(), *WEB, *CART))
    worker.start()
    assert wait_for_incident(topics, ended=True)["incident_id"] == begun["incident_id"]


def test_the_commands_agree_with_and_without_a_correlator(topics, agents, services):
    def status(*words):
        done = probewatch("status", *words, output="json", **topics.options)
        return done.returncode, [json.loads(line)["workload"] for line in done.stdout.splitlines()]

    begin_an_outage(agents)
    until(lambda: status() == (1, ["Deployment/cart", "Deployment/web"]), "the problems")
    assert agents.compactor.terminate() == 0
    until(
        lambda: status("deployment/mail") == (3, []),
        "doubt, as with no compactor a quiet topic proves nothing",
        every=2,
    )
    assert status() == (1, ["Deployment/cart", "Deployment/web"])
    (worked_out,) = printed("incidents", **topics.options)

    topics.stage("correlator", services, snapshot_interval=0.5)
    agents.compactor.start()
    written = wait_for_incident(topics, ended=False)
    assert printed("incidents", **topics.options) == [written]
    assert (written["incident_id"], written["workloads"]) == (worked_out["incident_id"], worked_out["workloads"])
    wait_for_a_snapshot(topics)
    until(lambda: status("deployment/mail") == (0, []), "all to be well")

    watcher = services.start("status", watch=True, **topics.options)
    until(lambda: "2 problems" in watcher.output(), "the first report")
    agents.report(*recover(now(), *WEB, *CART))
    until(lambda: "All is well" in watcher.output(), "the recovery")


def test_an_incident_that_comes_and_goes_while_no_correlator_runs_is_still_written(topics, agents, services):
    def is_published_until(at):
        progress = [json.loads(each.value) for each in topics.stored("states") if each.key.startswith(b"progress")]
        return sum(each["folded_until"] > at for each in progress) > 4

    begin_an_outage(agents)
    began_at = time.time()
    until(lambda: is_published_until(began_at + 2 * REVIEW_EVERY), "two reviews' time to pass", every=1)
    agents.report(*recover(now(), *WEB, *CART))
    topics.wait_for("pod_ready", count=4)
    topics.stage("correlator", services)
    assert wait_for_incident(topics, ended=True)["scope"] == "shared"
