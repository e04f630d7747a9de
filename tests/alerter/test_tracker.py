"""Which timelines page."""

import random

import pytest

from probewatch.alerter import alert_table
from probewatch.alerter import tracker as tracker_module
from probewatch.alerter.rules import load_rules
from probewatch.alerter.workload_metrics import WorkloadMetrics
from probewatch.contracts.states import NodeRecord, StateKey, Update
from probewatch.errors import ProbewatchError
from probewatch.settings import Settings
from tests.model.simulation import TEN_O_CLOCK as T
from tests.model.simulation import seconds
from tests.support.records import change
from tests.support.states import Tracking, dry_run

LIVENESS, READINESS, STARTUP = ({"container": "app", "probe": probe} for probe in ("liveness", "readiness", "startup"))
A_READY_REPLICA = change("found_ready", pod="web-2")


def pages(*changes, **rules):
    notices = dry_run([A_READY_REPLICA, *changes, change("gap", 3000, pod=None)], Settings(rules=rules))
    return [(each["labels"]["alertname"], each["status"], round((seconds(each) - T) / 60)) for each in notices]


@pytest.mark.parametrize(
    ("timeline", "name", "fires", "resolves"),
    [
        ([change("pod_unready"), change("pod_ready", 600)], "PodUnready", 5, 10),
        ([change("pod_unready"), change("gone", 600)], "PodUnready", 5, 11),
        ([change("found_unready", duration_seconds=9000), change("pod_ready", 120)], "PodUnready", 0, 2),
        ([change("never_ready", **READINESS), change("pod_ready", 900)], "PodNeverReady", 10, 15),
        ([change("failed", **LIVENESS), change("pod_ready", 5)], "KilledByLivenessProbe", 0, 5),
        ([change("failed", **STARTUP), change("passed", 9, **STARTUP)], "StartupProbeExhausted", 0, 5),
        ([change("flapping", **READINESS), change("settled", 900, **READINESS)], "ReadinessFlapping", 0, 15),
        (
            [change("errored", **LIVENESS), change("recovered", 600, cause="errored", **LIVENESS)],
            "ProbeCannotRun",
            2,
            10,
        ),
        ([change("stalled", **LIVENESS), change("terminating", 600)], "ProbeStalled", 2, 10),
        ([change("node_silent", pod=None), change("node_back", 900, pod=None)], "NodeAgentSilent", 10, 15),
    ],
)
def test_a_problem_fires_once_and_resolves_once(timeline, name, fires, resolves):
    assert pages(*timeline) == [(name, "firing", fires), (name, "resolved", resolves)]


@pytest.mark.parametrize(
    "timeline",
    [
        [
            change("terminating"),
            change("failed", 2, terminating=True, **READINESS),
            change("pod_unready", 2, terminating=True),
        ],
        [change("failing", **STARTUP), change("passed", 1500, **STARTUP), change("pod_ready", 1500)],
        [change("found_unready", cause="startup_probe", duration_seconds=900)],
        [change("never_ready", **READINESS), change("pod_ready", 200)],
        [change("pod_unready", cause="container_stopped", workload="Job/backup")],
        [change("pod_unready", cause="container_stopped", workload=None), change("finished", 1)],
        [change("kubelet_restarted", pod=None)],
        [change("node_silent", pod=None), change("gone", 240, pod=None)],
        [change("pod_unready"), change("pod_ready", 9), change("pod_unready")],
    ],
    ids=[
        "rollout",
        "slow start",
        "starting at install",
        "warm-up",
        "job",
        "finished",
        "kubelet",
        "deleted node",
        "repeat",
    ],
)
def test_normal_life_pages_nobody(timeline):
    assert pages(*timeline) == []


def test_late_news_pages_only_if_the_problem_is_still_open():
    tracker = Tracking(load_rules({}))
    now = T + 7200
    for late in (
        change("pod_unready"),
        change("failed", 9, **LIVENESS),
        change("pod_unready", pod="db", workload=None),
    ):
        tracker.apply(late, now)
    assert tracker.evaluate(now + 1) == []
    tracker.apply(change("pod_ready", 900), now + 2)
    restarted = Tracking(load_rules({})).go_on_from(tracker, now + 10)
    assert [alert.labels["pod"] for alert in restarted.evaluate(now + 20)] == ["db"]


def test_a_workloads_pods_share_an_alert_that_carries_the_facts():
    tracker = Tracking(load_rules({}), "https://docs.example/alerts")
    for pod in ("web-1", "web-2"):
        facts = {"message": "down\x1b[2J", "failures": 3, "labels": {"example.com/team": "shop", "severity": "none"}}
        tracker.apply(change("failed", pod=pod, **LIVENESS | facts), T)
    (alert,) = tracker.evaluate(T)
    assert (alert.labels["example_com_team"], alert.labels["severity"]) == ("shop", "critical")
    assert {"message": "down\\x1b[2J", "failures": "3", "pods": "web-1, web-2"}.items() <= alert.annotations.items()
    assert alert.annotations["runbook_url"] == "https://docs.example/alerts#killedbylivenessprobe"


def firing(tracker):
    return sorted((a.labels["alertname"], a.labels["workload"]) for a in tracker.alerts.values() if a.firing)


def test_an_unready_pod_has_its_probes_message_a_true_count_and_a_command_that_works():
    tracker = Tracking(load_rules({}))
    tracker.apply(change("failed", cluster="east 1", failures=3, message="status 503", **READINESS), T)
    tracker.apply(change("pod_unready", cluster="east 1", cause="readiness_probe", evidence=["app is not passing"]), T)
    (alert,) = tracker.evaluate(T + 300)
    assert alert.annotations["description"] == "app is not passing: status 503"
    assert (alert.annotations["failures"], alert.annotations["since"]) == ("at least 3", "2026-03-04T10:00:00.000Z")
    assert alert.annotations["explain"] == "probewatch explain shop/web-1 --cluster 'east 1'"
    assert "runbook_url" not in alert.annotations
    assert "Services" in alert.annotations["runbook"]


@pytest.mark.parametrize("clock_error", [-3000, -360, 0, 360, 86400])
def test_a_kill_pages_at_once_and_for_five_minutes_whatever_the_nodes_clock_says(clock_error):
    tracker = Tracking(load_rules({}))
    tracker.apply(change("failed", clock_error, **LIVENESS), T)
    tracker.apply(change("pod_ready", clock_error, **LIVENESS), T)
    assert [[alert.firing for alert in tracker.evaluate(T + second)] for second in (0, 299, 300)] == [
        [True],
        [],
        [False],
    ]


@pytest.mark.parametrize("error_at_recovery", [3600, 0], ids=["it stays fast", "it is set right"])
def test_a_fast_clock_delays_no_page_and_no_recovery(error_at_recovery):
    tracker = Tracking(load_rules({}))
    tracker.apply(change("pod_unready", 3600), T)
    assert (len(tracker.evaluate(T + 299)), len(tracker.evaluate(T + 300))) == (0, 1)
    tracker.apply(change("pod_ready", 400 + error_at_recovery), T + 400)
    assert [alert.firing for alert in tracker.evaluate(T + 400)] == [False]


def test_no_wait_runs_out_while_the_input_is_behind_or_its_node_is_unseen():
    tracker = Tracking(load_rules({}))
    tracker.apply(change("pod_unready", -300, pod="db", workload="Deployment/db"), T - 300)
    tracker.apply(change("pod_unready"), T)
    tracker.evaluate(T)
    assert tracker.evaluate(T + 900, seen_until=T + 10) == []
    node = StateKey("default", "node", "node-a")
    tracker.update(Update(node, NodeRecord(cluster="default", node="node-a", unseen_since=T + 10), T + 900), T + 900)
    tracker.apply(change("failed", 500, pod="api", workload="Deployment/api", **LIVENESS), T + 900)
    tracker.evaluate(T + 944)
    assert firing(tracker) == [("KilledByLivenessProbe", "Deployment/api"), ("PodUnready", "Deployment/db")]
    tracker.update(Update(node, NodeRecord(cluster="default", node="node-a"), T + 945), T + 945)
    assert [alert.labels["workload"] for alert in tracker.evaluate(T + 945)] == ["Deployment/web"]


def test_a_rule_with_too_many_alerts_groups_the_rest_and_leaves_room_for_other_rules(monkeypatch):
    monkeypatch.setattr(alert_table, "MAX_FIRING_PER_RULE", 2)
    tracker = Tracking(load_rules({"PodUnready": {"for": 0}}))
    for name in "abcd":
        tracker.apply(change("pod_unready", pod=name, workload=name), T)
    tracker.apply(change("failed", pod="e", workload="e", **LIVENESS), T)
    tracker.evaluate(T)
    assert [workload for _, workload in firing(tracker)] == ["e", "_other", "a", "b"]
    assert tracker.dropped == {"own_alert": 2}
    for name in "abcd":
        tracker.apply(change("pod_ready", 1, pod=name, workload=name), T + 1)
    tracker.evaluate(T + 1)
    tracker.apply(change("pod_unready", 1, pod="f", workload="f"), T + 1)
    tracker.evaluate(T + 1)
    assert [workload for _, workload in firing(tracker)] == ["e", "f"]


def test_a_full_table_of_problems_gives_up_ended_ones_first_and_keeps_room_for_kills(monkeypatch):
    monkeypatch.setattr(tracker_module, "MAX_OWNERS", 2)
    tracker = Tracking(load_rules({"PodUnready": {"for": 0}}))
    for kind, name in (
        ("pod_unready", "a"),
        ("pod_unready", "b"),
        ("pod_ready", "a"),
        *[("pod_unready", n) for n in "cd"],
    ):
        tracker.apply(change(kind, pod=name, workload=name), T)
        tracker.evaluate(T)
    tracker.apply(change("failed", pod="e", workload="e", **LIVENESS), T)
    tracker.evaluate(T)
    assert ([workload for _, workload in firing(tracker)], tracker.dropped) == (["e", "b", "c"], {"problem": 1})


def test_in_a_storm_only_a_workloads_first_trouble_waits_for_its_turn():
    tracker = Tracking(load_rules({"PodUnready": {"for": "0s"}}))
    tracker.apply(change("pod_unready"), T)
    tracker.evaluate(T)
    for name in "abc":
        tracker.apply(change("pod_unready", 1, name, workload=name, node=name), T + 1)
    tracker.apply(change("pod_unready", 1, "web-2"), T + 1)
    tracker.apply(change("pod_ready", 1), T + 1)
    tracker.apply(change("failed", 1, "d", workload="d", node="d", **LIVENESS), T + 1)
    changed = tracker.evaluate(T + 1, most_reviews=1)
    assert [(each.labels["workload"], each.firing) for each in changed] == [("a", True), ("d", True)]
    assert tracker.next_review_at <= T + 1
    assert [each.labels["workload"] for each in tracker.evaluate(T + 1, most_reviews=2)] == ["b", "c"]


def test_a_restart_keeps_alerts_firing_and_announces_none_again():
    tracker = Tracking(load_rules({}))
    restarted = Tracking(load_rules({}))
    tracker.apply(change("pod_unready"), T)
    tracker.evaluate(T + 300)
    restarted.go_on_from(tracker, T + 400)
    assert (restarted.evaluate(T + 400, seen_until=T + 100, most_reviews=0), firing(restarted)) == (
        [],
        [("PodUnready", "Deployment/web")],
    )


@pytest.mark.parametrize("is_replaced", [True, False])
def test_a_restart_between_a_pod_and_its_replacement_does_not_end_the_outage(is_replaced):
    tracker = Tracking(load_rules({}))
    tracker.apply(change("pod_unready"), T)
    tracker.evaluate(T + 300)
    saved = tracker.dump()
    tracker.apply(change("terminating", 301), T + 301)
    restarted = Tracking(load_rules({})).go_on_from(tracker, T + 303, saved)
    assert restarted.evaluate(T + 303) == []
    if is_replaced:
        restarted.apply(change("failing", 305, pod="web-9", **READINESS), T + 305)
    assert [alert.firing for alert in restarted.evaluate(T + 400)] == ([] if is_replaced else [False])


@pytest.mark.parametrize("seed", range(20))
def test_reviewing_only_what_changed_gives_what_reviewing_everything_gives(seed):
    chance = random.Random(seed)
    now = T
    rules = load_rules({"Held": {"when": "unready", "for": "1m", "hold": "2m"}})
    tracker = Tracking(rules)
    kinds = [(kind, {}) for kind in ("pod_unready", "pod_unready", "pod_ready", "terminating")]
    kinds += [(kind, probe) for kind in ("failed", "passed", "stalled") for probe in (LIVENESS, STARTUP)]
    kinds += [("never_ready", READINESS), ("passed", READINESS), ("recovered", LIVENESS | {"cause": "stalled"})]
    for _ in range(150):
        now += chance.choice([1, 30, 200, 1500])
        (kind, fields) = chance.choice(kinds)
        pod = chance.randrange(6)
        second = now - T + chance.choice([0, 0, 0, -100, 400])
        tracker.apply(change(kind, second, pod=f"pod-{pod}", workload=f"w{pod % 2}", **fields), now)
        tracker.evaluate(now)
        from_scratch = Tracking(rules).go_on_from(tracker, now)
        assert from_scratch.evaluate(now) == []


def test_rules_select_by_namespace_workload_label_and_probe():
    errored = change("errored", labels={"tier": "gold"}, **LIVENESS)
    for selector, matches in [
        (
            {"namespaces": "sh*", "workloads": ["Deployment/*"], "labels": {"tier": "gold"}, "probes": ["liveness"]},
            True,
        ),
        ({"except_namespaces": ["shop"]}, False),
        ({"workloads": ["StatefulSet/*"]}, False),
        ({"labels": {"tier": ["silver"]}}, False),
        ({"probes": ["startup"]}, False),
        ({"enabled": False}, False),
    ]:
        assert bool(pages(errored, ProbeCannotRun=selector)) == matches


@pytest.mark.parametrize(
    ("rules", "phrase"),
    [
        ({"PodUnready": {"namespace": "x"}}, "'namespaces'"),
        ({"PodUnredy": {"for": "1m"}}, "'PodUnready'"),
        ({"PodUnready": {"for": "soon"}}, "duration"),
    ],
)
def test_a_bad_rule_is_named(rules, phrase):
    with pytest.raises(ProbewatchError, match=phrase):
        load_rules(rules)


def test_series_are_bounded():
    metrics = WorkloadMetrics(Tracking({}), 10, per_pod=True)
    for number in range(500):
        metrics.count(change("failed", pod=f"web-{number}"), T)
    samples = next(metrics.collect()).samples
    assert (len(samples), sum(sample.value for sample in samples)) == (11, 500)
