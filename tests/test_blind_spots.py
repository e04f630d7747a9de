"""probewatch is made late, blind or forgetful, as real processes. It must not be sure and wrong, and must tell someone.

tests/web has the cases of a wrong clock, of a damaged history and of names on open routes.
"""

import itertools
import json
import signal
import subprocess
import sys
import time

import pytest

from bench.simulated_cluster import SimulatedCluster
from probewatch.contracts.times import HOUR
from probewatch.core.problems.freshness import STALE_AFTER
from tests.model.pods import Container, Pod, Probe
from tests.servers.chat import ChatServer
from tests.servers.receivers import Receivers
from tests.support.agents import Agents
from tests.support.commands import ROOT, probewatch
from tests.support.serving import Served
from tests.support.storms import pod_change
from tests.support.waiting import throughout, until

UNREADY = {"cause": "readiness_probe"}
pytestmark = pytest.mark.long


def rules(unready_for):
    return {"PROBEWATCH_RULES": json.dumps({"PodUnready": {"for": unready_for}, "ProbewatchBlind": {"for": 2}})}


def answer(served):
    """The pods that it lists, and why it is unsure."""
    reply = served.json("problems")
    return {pod for each in reply["items"] for pod in each["pods"]}, " ".join(reply["basis"]["unsure"])


def assert_in_doubt_by(served, deadline, cause):
    """An answer to a question that was put after the deadline must not be sure."""

    def doubt():
        asked_at = time.time()
        _, unsure = answer(served)
        assert unsure or asked_at < deadline
        return cause in unsure

    until(doubt, f"a doubt about {cause}", every=0.5)


def told(receivers, name):
    return [each["status"] for each in receivers.hooked if name in each["labels"].values()]


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGSTOP], ids=["dead", "behind"])
def test_the_compactor_stops(topics, agents, services, how):
    agents.report(pod_change("found_ready", "web"), pod_change("found_ready", "db"))
    served = Served(services, **topics.options)
    with Receivers() as receivers, ChatServer() as chat:
        variables = rules(20) | {"PROBEWATCH_NOTIFY": f"json://{chat.address}/"}
        until(lambda: answer(served) == (set(), ""), "a sure answer")
        services.start("alerter", env=variables, webhooks=receivers.webhook, **topics.options)
        agents.report(pod_change("pod_unready", "web", **UNREADY))
        until(lambda: answer(served) == ({"web-0"}, ""), "the problem")
        agents.compactor.process.send_signal(how)
        stopped_at = time.time()
        agents.report(pod_change("pod_ready", "web"), pod_change("pod_unready", "db", **UNREADY))

        assert_in_doubt_by(served, stopped_at + STALE_AFTER + 1, "the compactor is down or behind")
        assert probewatch("status", "deployment/db", **topics.options).returncode == 3
        until(lambda: any("compactor is down" in each["message"] for each in chat.bodies), "a person to be told")
        if how == signal.SIGKILL:
            agents.compactor.start()
        else:
            agents.compactor.process.send_signal(signal.SIGCONT)
        until(lambda: answer(served) == ({"db-0"}, ""), "the truth")
        until(lambda: told(receivers, "Deployment/db"), "the page")
        until(lambda: told(receivers, "ProbewatchBlind")[-2:] == ["firing", "resolved"], "the all-clear")
    assert told(receivers, "Deployment/web") == []


def test_changes_are_lost_while_the_readers_are_down(topics, agents, services):
    def listed():
        return [
            json.loads(line)["workload"]
            for line in probewatch("status", output="json", **topics.options).stdout.splitlines()
        ]

    agents.report(pod_change("found_ready", "db"), pod_change("pod_unready", "web", **UNREADY))
    with Receivers() as receivers:
        alerter = services.start("alerter", env=rules(1), webhooks=receivers.webhook, **topics.options)
        until(lambda: told(receivers, "Deployment/web"), "the page")
        assert alerter.terminate() == 0
        agents.report(pod_change("pod_ready", "web"), pod_change("pod_unready", "db", **UNREADY))
        topics.wait_for("pod_ready")
        topics.expire("changes")
        alerter.start()
        until(lambda: told(receivers, "Deployment/web")[-1] == "resolved", "the all-clear")
        until(lambda: told(receivers, "Deployment/db") == ["firing"], "the page")
    assert listed() == ["Deployment/db"]


def test_a_reminder_ends_though_the_change_that_ended_its_problem_was_lost(topics, agents, services):
    agents.report(pod_change("errored", "web", container="app", probe="liveness"))
    agents.report(pod_change("errored", "db", container="app", probe="liveness"))

    def count(pod):
        return sum(event["regarding"]["name"] == pod for event in api.events)

    with Receivers() as api:
        options = {"api_server": api.url, "reminder_interval": 1}
        publisher = services.start("publisher", **options, **topics.options)
        until(lambda: count("web-0"), "the Event")
        assert publisher.terminate() == 0
        agents.report(pod_change("gone", "web"))
        topics.wait_for("gone")
        topics.expire("changes")
        publisher.start()

        def has_only_one_gone_on():
            before = count("web-0"), count("db-0")
            until(lambda: count("db-0") >= before[1] + 2, "two more reminders", 90)
            return count("web-0") == before[0]

        until(has_only_one_gone_on, "the reminders of the pod that has gone to end", 150)


@pytest.mark.parametrize("lost", ["changes", "states"])
def test_a_pod_is_unready_for_longer_than_a_topic_remembers(topics, agents, services, lost):
    month = 30 * 24 * HOUR
    agents.report(pod_change("found_unready", "payments", duration_seconds=month, running_seconds=2 * month, **UNREADY))
    topics.wait_for("found_unready")
    topics.expire(lost)
    served = Served(services, **topics.options)
    until(lambda: answer(served) == ({"payments-0"}, ""), "the problem")
    assert probewatch("status", **topics.options).returncode == 1


def test_a_node_whose_clock_is_ahead_hides_no_pod(topics, agents):
    agents.clock_errors["node-a"] = HOUR
    never_ready = {"container": "app", "probe": "readiness", "running_seconds": 900}
    agents.report(pod_change("never_ready", "web", age=-HOUR, **never_ready))
    until(lambda: probewatch("status", **topics.options).returncode == 1, "the problem")


@pytest.fixture
def standalone(folder, services, outside_programs):
    """`serve` on an API server with two ready pods."""
    cluster = SimulatedCluster(folder, "default", ["node-a"])
    kubelet = cluster.nodes["node-a"].kubelet
    probes = {name: Probe("readiness", iter(()), threshold=1) for name in ("web", "db")}
    for name, probe in probes.items():
        cluster.call(lambda name=name, probe=probe: kubelet.add(Pod(name, [Container("app", [probe])])))

    def set_ready(name, is_ready):
        probes[name].plan = itertools.repeat(is_ready)

    def serve(unready_for, **options):
        served = Served(services, env=rules(unready_for), webhooks=receivers.webhook, **cluster.options | options)
        until(lambda: len(served.items("changes")) >= 2 and answer(served) == (set(), ""), "a sure answer")
        return served

    with Receivers() as receivers:
        yield cluster, set_ready, serve, receivers


def test_the_api_server_hangs(standalone):
    cluster, set_ready, serve, receivers = standalone
    served = serve(unready_for=15)
    set_ready("web", False)
    until(lambda: answer(served) == ({"web"}, ""), "the problem")
    hung_at = time.time()
    cluster.hangs_until = hung_at + 3600
    set_ready("web", True)
    set_ready("db", False)
    assert_in_doubt_by(served, hung_at + STALE_AFTER + 1, "The API server has not answered")
    until(lambda: told(receivers, "ProbewatchBlind"), "a person to be told")
    throughout(
        lambda: not told(receivers, "web"), "the pod that has recovered does not page", hung_at + 20 - time.time()
    )

    cluster.hangs_until = 0
    back_at = time.time()
    until(lambda: answer(served)[0] == {"db"}, "the list")
    assert "kubelets may not have reported" in until(lambda: answer(served)[1], "the doubt about that list", 5)
    until(lambda: answer(served) == ({"db"}, ""), "a sure answer")
    (gap,) = served.items("changes", kind="gap")
    assert gap["duration_seconds"] >= back_at - hung_at - 1
    until(lambda: told(receivers, "ProbewatchBlind") == ["firing", "resolved"], "the all-clear")
    assert told(receivers, "web") == []


def test_the_login_is_refused(standalone):
    cluster, _, serve, receivers = standalone
    serve(unready_for=15)
    cluster.refuses = True
    (alert,) = until(lambda: list(receivers.hooked), "a person to be told")
    assert alert["labels"]["alertname"] == "ProbewatchBlind"
    assert "401" in alert["annotations"]["description"] or "login" in alert["annotations"]["description"]


def test_the_disk_is_full(standalone, small_disk):
    _, set_ready, serve, receivers = standalone
    serve(unready_for=1, history_file=small_disk / "history.sqlite")
    with pytest.raises(OSError, match="No space"):
        (small_disk / "filler").write_bytes(bytes(20 * 2**20))
    set_ready("web", False)
    until(lambda: told(receivers, "web") and told(receivers, "ProbewatchBlind"), "both alerts")
    (small_disk / "filler").unlink()
    until(lambda: told(receivers, "ProbewatchBlind")[-1] == "resolved", "the all-clear")


def test_the_example_reads_the_current_state(topics, agents):
    def run():
        command = [
            sys.executable,
            ROOT / "examples/current_state.py",
            topics.settings.kafka,
            topics.settings.topic_prefix,
        ]
        done = subprocess.run(command, capture_output=True, text=True, timeout=60)
        return done.returncode, done.stdout

    agents.report(*(pod_change("pod_unready", name, **UNREADY) for name in ("web", "db", "old")))
    topics.wait_for("pod_unready", count=3)
    agents.report(pod_change("pod_ready", "db"), pod_change("gone", "old"))
    until(lambda: run() == (0, "default shop web-0 readiness_probe\n"), "the one unready pod")


def test_changes_go_on_while_the_states_cannot_be_written(topics, services):
    topics.recreate("states", partitions=1)
    compactor = topics.compactor(services)
    with Agents(topics.settings) as agents:
        agents.report(pod_change("pod_unready", "web", **UNREADY))
        topics.wait_for("pod_unready")
        until(lambda: "needs 2 partitions" in compactor.output(), "the cause")
        served = Served(services, **topics.options)
        until(lambda: "No compactor has published" in answer(served)[1], "the doubt")
        topics.recreate("states")
        until(lambda: answer(served) == ({"web-0"}, ""), "the problem")
