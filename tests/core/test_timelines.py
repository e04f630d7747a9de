"""Each kind of change, as a timeline on the kubelet model."""

import pytest

from tests.support.kubelet_model import Container, Pod, Probe, plan
from tests.support.simulation import Simulation


@pytest.fixture(params=[0, 1, 2], ids=lambda level: f"v{level}")
def any_node(request):
    return Simulation(verbosity=request.param).run(3)


@pytest.fixture
def node():
    return Simulation().run(3)


def test_only_the_first_bad_patch_of_an_hour_is_announced(node):
    node.add("web", Probe("readiness", plan("SSSSF" * 5)))
    node.run(40).finish()
    assert node.kinds(probe="readiness") == ["passed", "failing", "recovered"]
    assert [(each["failures"], each["flakes"]) for each in node.summaries()] == [(5, 5)]


def test_a_kill_and_its_restart_share_an_episode(any_node):
    any_node.add("web", Probe("liveness", plan("SSSFFF"), period=2))
    failed, restarted = any_node.run(30).changes("failed", "restarted")
    assert (restarted["cause"], restarted["episode_id"]) == ("liveness_probe", failed["episode_id"])


def test_a_crash_is_no_probes_verdict(any_node):
    pod = any_node.add("web", Probe("readiness", plan("")), Probe("liveness", plan("")))
    any_node.run(10).kubelet.crash(pod, pod.containers[0])
    any_node.run(60)
    assert any_node.kinds(probe=None, pod="web") == ["pod_ready", "pod_unready", "restarted", "pod_ready"]
    assert (any_node.changes("restarted")[0]["cause"], any_node.changes("failed")) == ("exited", [])


def test_a_kubelet_restart_is_told_once_and_hides_no_real_failure(any_node):
    any_node.add("healthy", Probe("startup", plan("")), Probe("readiness", plan("")))
    any_node.add("broken", Probe("readiness", plan("F" * 99)))
    falls = any_node.add("falls", Probe("readiness", plan("")))
    any_node.run(20).records.clear()
    any_node.kubelet.restart(3)
    falls.containers[0].probes[0].plan = plan("F" * 99)
    any_node.run(40)
    assert [(each["pod"], each["kind"]) for each in any_node.changes()] == [
        (None, "kubelet_restarted"),
        ("falls", "failing"),
        ("falls", "failed"),
        ("falls", "pod_unready"),
    ]


def test_what_exists_at_the_start_is_a_baseline_but_a_broken_pod_is_named(node):
    node.add("healthy", Probe("readiness", plan("")))
    node.add("broken", Probe("readiness", plan("SS" + "F" * 99)))
    node.run(30).wipe_agent()
    node.fold.ledgers.clear()
    node.records.clear()
    node.run(10)
    assert (node.kinds(pod="healthy"), node.kinds(pod="broken")) == ([], ["found_unready", "failing"])
    assert not node.changes("failing")[0]["exact"]


def test_what_changed_while_the_state_was_lost_is_put_right(node):
    node.add("mends", Probe("readiness", plan("SS" + "F" * 20)))
    leaves = node.add("leaves", Probe("readiness", plan("")))
    node.run(15).agent_up = False
    node.kubelet.delete(leaves)
    node.run(30).wipe_agent()
    node.agent_up = True
    node.run(5)
    assert (node.kinds(pod="mends")[-1], node.kinds(pod="leaves")[-1]) == ("pod_ready", "gone")


def test_two_failing_containers_are_told_apart_by_the_log_alone(node):
    containers = [
        Container(name, [Probe("readiness", plan("S" * 9 + "F" * count))]) for name, count in (("a", 25), ("b", 10))
    ]
    node.kubelet.add(Pod("pair", containers))
    node.run(6).api_up = node.counters_up = False
    passes = node.run(50).changes("passed")[2:]
    assert [(each["container"], each["failures"], each["container_guessed"]) for each in passes] == [
        ("b", 10, False),
        ("a", 25, False),
    ]


def test_a_pod_that_lives_between_two_scrapes_is_counted_from_the_log(node):
    node.counters_up = False
    pod = node.add("brief", Probe("readiness", plan("F" * 9)))
    node.run(4).kubelet.delete(pod)
    node.counters_up = True
    (summary,) = node.run(30).finish().summaries()
    assert (summary["failures"], summary["exact"], summary["state"]) == (len(node.kubelet.results), True, "gone")


def test_the_counters_take_over_from_a_log_that_falls_silent(node):
    node.add("web", Probe("readiness", plan("S" * 10 + "F" * 20)))
    node.run(5).log_up = False
    (summary,) = node.run(60).finish().summaries()
    assert (summary["failures"], summary["exact"]) == (20, False)
    assert node.kinds(probe="readiness") == ["passed", "failing", "failed", "passed"]


def test_with_no_source_the_answer_is_unknown_and_there_is_a_gap():
    node = Simulation(verbosity=0).run(3)
    pod = node.add("web", Probe("readiness", plan("")))
    node.run(10).api_up = False
    assert (node.run(30).answer(pod).state, node.answer(pod).source) == ("ready", "counters")
    node.counters_up = False
    assert node.run(15).answer(pod).state == "unknown"
    node.api_up = node.counters_up = True
    assert node.run(5).answer(pod).state == "ready"
    assert 15 <= node.changes("gap", cause="no_source")[-1]["duration_seconds"] <= 18


def test_a_readiness_gate_and_resize_status_are_carried(node):
    state = {"gate": "False", "resize": None}

    def edit(pod):
        pod["spec"]["readinessGates"] = [{"conditionType": "lb"}]
        pod["status"]["conditions"].append({"type": "lb", "status": state["gate"]})
        pod["status"]["resize"] = state["resize"]
        return pod

    node.edit_status = edit
    pod = node.add("web", Probe("readiness", plan("")))
    assert "readiness gate lb" in node.run(5).answer(pod).reason
    state |= {"gate": "True", "resize": "Infeasible"}
    node.kubelet.statuses.append((node.now, "MODIFIED", node.kubelet.pod_json(pod)))
    assert (node.run(1).answer(pod).state, node.answer(pod).resize) == ("ready", "infeasible")
    assert sorted(node.kinds(probe=None, pod="web")) == ["pod_ready", "resize"]
