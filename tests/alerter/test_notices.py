"""Which timelines give which chat messages."""

import random
import re
from collections import defaultdict

import pytest

from probewatch.alerter import channel
from tests.support.assessments import READINESS, fail, healthy, node_dies, pod, recover, replicas
from tests.support.chat_timeline import PAGE, Timeline
from tests.support.records import change

WEB, CART = (replicas(name, "node-a", "node-b") for name in ("web", "cart"))


def kill(second, place):
    return change("restarted", second, cause="liveness_probe", container="app", probe="liveness", **place)


def test_a_lone_alert_gives_its_reason_and_link_and_then_its_end():
    timeline = Timeline(*healthy(*WEB), *fail(60, WEB[0]), *recover(600, WEB[0])).until(700)
    assert timeline.kinds() == [(382, "warning"), (600, "success")]
    began, ended = timeline.messages()
    assert began.title == "shop/Deployment/web has a problem: 1 of 2 pods ready (default)"
    assert began.lines[0] == "Cause: It is not ready: it said http_503"
    assert began.lines[1].startswith("What to do: Read the pod's log")
    assert ended.title == "Resolved: shop/Deployment/web (default)"
    assert ended.lines == ["It lasted 8m58s. Alerts: PodUnready"]
    view = f"{PAGE}workload?cluster=default&namespace=shop&workload=Deployment%2Fweb"
    assert began.links == ended.links == {"History": view}


def test_without_a_page_the_command_is_given():
    (began,) = Timeline(kill(1, WEB[0]), page_url=None).until(30).messages()
    assert (began.links, began.command) == ({}, "History: probewatch explain shop/web-1 --cluster default")


@pytest.mark.parametrize("wait", ["1s", "1m"], ids=["alerts before the incident", "alerts after it"])
def test_an_outage_of_500_workloads_gives_one_message_and_ends_with_its_last_alert(wait):
    pods = [pod(f"w{number}", node=f"node-{number}") for number in range(500)]
    changes = [*healthy(*pods), *fail(10, *pods[:250]), *fail(15, *pods[250:])]
    timeline = Timeline(*changes, *recover(120, *pods[1:]), *recover(150, pods[0]), PodUnready={"for": wait}).until(260)
    assert timeline.fired == 500
    assert [kind for _, kind in timeline.kinds()] == ["failure", "success"]
    assert timeline.kinds()[1] == (150, "success")
    began, ended = timeline.messages()
    assert "and 497 more failed together: 500 workloads and 500 pods" in began.title
    assert began.names.count("shop/Deployment/w") == 500
    assert began.links["Incident"].startswith(f"{PAGE}incident?cluster=default&id=")
    assert "PodUnready (500)" in ended.lines[0]


def test_the_message_of_an_outage_counts_kills_that_have_not_waited_as_long_as_the_first():
    kills = [kill(12 + 2 * number, each) for number, each in enumerate([WEB[0], CART[0]])]
    (began,) = Timeline(*healthy(*WEB, *CART), *fail(10, *WEB, *CART), *kills).until(100).messages()
    assert "Alerts: KilledByLivenessProbe (2)" in began.lines[-1]


def test_the_finding_is_the_one_that_the_alert_has_when_it_is_announced():
    timeline = Timeline(kill(1, WEB[0])).until(10).restart("chat").until(15)
    (alert,) = timeline.tracker.alerts.values()
    alert.annotations["finding"] = "Add a startup probe, @here."
    assert "Finding: Add a startup probe, (at)here." in timeline.until(30).messages()[0].lines


def test_a_dead_node_and_the_workload_that_it_takes_down_share_a_message():
    mail = pod("mail", node="node-b")
    timeline = Timeline(*healthy(*WEB, *CART, mail), *node_dies(60, "node-b", WEB[1], CART[1], mail)).until(600)
    (began,) = timeline.messages()
    assert (timeline.fired, began.title) == (2, "Node node-b is failing, with 3 workloads and 3 pods (default)")
    assert "No ready pod left: shop/Deployment/mail" in began.lines
    assert began.links["History"] == f"{PAGE}node?cluster=default&node=node-b"


def test_a_later_alert_joins_the_message_of_its_workload():
    blocked = change("blocked", 200, cause="crash_loop", container="app", **WEB[0])
    mended = [change("unblocked", 500, cause="crash_loop", container="app", **WEB[0]), *recover(500, *WEB)]
    timeline = Timeline(*healthy(*WEB), *fail(40, *WEB), blocked, *mended)
    assert timeline.until(600).kinds() == [(162, "failure"), (500, "success")]
    assert timeline.fired == 2


def test_a_shared_outage_is_news_though_one_of_its_workloads_has_been_announced():
    timeline = Timeline(*healthy(*WEB, *CART), kill(5, WEB[0]), *fail(200, *WEB, *CART), PodUnready={"for": "1m"})
    first, second = timeline.until(300).messages()
    assert first.kind == "warning"
    assert "failed together" in second.title


def test_a_workload_that_joins_an_announced_incident_is_named_at_most_a_minute_later():
    mail, search = (replicas(name, "node-a", "node-b") for name in ("mail", "search"))
    changes = [*healthy(*WEB, *CART, *mail, *search), *fail(10, *WEB, *CART), *fail(40, *mail), *fail(50, *search)]
    timeline = Timeline(*changes, *recover(400, *WEB, *CART, *mail, *search)).until(500)
    assert timeline.kinds() == [(132, "failure"), (192, "failure"), (400, "success")]
    began, grew, ended = timeline.messages()
    assert grew.title == "shop/Deployment/mail, shop/Deployment/search are affected too (default)"
    assert began.notice_id == grew.notice_id == ended.notice_id


def test_names_that_a_short_message_has_no_room_for_follow_before_its_end():
    pods = [pod(f"w{number}", node=f"node-{number}") for number in range(25)]
    timeline = Timeline(*healthy(*pods), *fail(10, *pods), *recover(140, *pods), room=220).until(400)
    assert [kind for _, kind in timeline.kinds()] == ["failure", "failure", "failure", "success"]
    named = [name for each in timeline.messages() for name in re.findall(r"Deployment/w\d+", each.names)]
    assert sorted(named) == sorted(each["workload"] for each in pods)


def test_a_warning_does_not_hide_a_critical_alert_of_its_incident():
    errored = change("errored", 1, container="app", probe="liveness", **WEB[0])
    timeline = Timeline(*healthy(*WEB), errored, *fail(100, *WEB)).until(400)
    assert timeline.kinds() == [(141, "warning"), (222, "failure")]


def test_an_alert_that_resolves_while_it_waits_is_still_told():
    timeline = Timeline(*healthy(*WEB), *fail(10, WEB[0]), *recover(15, WEB[0]), PodUnready={"for": "1s"})
    assert timeline.until(60).kinds() == [(33, "warning"), (33, "success")]


def test_a_storm_of_lone_alerts_is_counted_and_holds_no_incident_back():
    warnings = [change("flapping", 1, **READINESS, **pod(f"f{number}", node=f"n{number}")) for number in range(20)]
    kills = [kill(1, pod(f"k{number}", node=f"m{number}")) for number in range(200)]
    outage = [*healthy(*WEB, *CART), *fail(30, *WEB, *CART)]
    timeline = Timeline(*warnings, *kills, *outage, PodUnready={"for": "1s"}).until(200)
    *alone, shared, rest = timeline.messages()
    assert [each.kind for each in alone] == ["failure"] * 10
    assert "failed together" in shared.title
    assert "and 207 more: 210 alerts, too fast for a message each" in rest.title
    assert "Alerts: KilledByLivenessProbe (190), ReadinessFlapping (20)" in rest.lines[-1]
    assert re.findall(r"Deployment/(\w)", rest.names) == ["k"] * 190 + ["f"] * 20


def test_the_bound_on_messages_frees_up():
    kills = [kill(1 if number < 10 else 302, pod(f"k{number}", node=f"m{number}")) for number in range(11)]
    assert Timeline(*kills).until(400).kinds()[-1] == (322, "failure")


def test_a_new_receiver_is_told_only_of_what_is_still_open():
    timeline = Timeline(kill(1, WEB[0]), kill(200, CART[1]), receivers=["old"])
    timeline.down = {"old"}
    (began,) = timeline.until(400).restart("old", "new").until(430).messages("new")
    assert "cart" in began.title


def test_alerts_that_fired_before_there_was_a_receiver_are_announced():
    assert Timeline(kill(1, WEB[0]), receivers=[]).until(100).restart("chat").until(200).kinds() == [(121, "failure")]


def test_what_a_dead_receiver_is_owed_is_bounded_and_counted(monkeypatch):
    monkeypatch.setattr(channel, "MAX_ENDED", 1)
    timeline = Timeline(kill(1, WEB[0]), kill(100, CART[1]))
    timeline.down = {"chat"}
    assert timeline.until(500).notices.dropped["undelivered_message"] == 2
    assert timeline.until(4100).notices.dropped["undelivered_message"] == 4
    assert timeline.has_forgotten_all()


@pytest.mark.parametrize("seed", range(8))
def test_every_alert_is_in_one_notice_that_begins_and_ends_once_whatever_restarts(seed):
    chance = random.Random(seed)
    workloads = [replicas(f"w{number}", f"node-{number % 5}", f"node-{number % 7}") for number in range(20)]
    changes = healthy(*(each for pods in workloads for each in pods))
    for second in chance.sample(range(1, 400), 30):
        pods = [each for pods in chance.sample(workloads, chance.choice([1, 1, 1, 4])) for each in pods]
        pods = pods[: chance.choice([1, 8])]
        changes += [*fail(second, *pods), *recover(second + chance.randint(5, 150), *pods)]
        changes += [kill(second, pods[0])] * (chance.random() < 0.3)
    timeline = Timeline(*changes, receivers="ab", PodUnready={"for": "5s"}, KilledByLivenessProbe={"hold": "30s"})
    for second in sorted(chance.sample(range(600), 25)):
        timeline.until(second).restart("a", "b").down = set(chance.sample("ab", chance.randint(0, 2)))
    timeline.down = set()
    timeline.until(1300)
    for receiver in "ab":
        ends = defaultdict(list)
        for message in timeline.messages(receiver):
            ends[message.notice_id].append(message.kind == "success")
        assert len(ends) > 5
        assert all(not any(each[:-1]) and each[-1] and len(each) > 1 for each in ends.values())
        rules = [
            each.lines[0].partition("Alerts: ")[2] for each in timeline.messages(receiver) if each.kind == "success"
        ]
        counts = [rule.partition("(")[2].rstrip(")") or 1 for each in rules for rule in each.split(", ")]
        assert sum(map(int, counts)) == timeline.fired
    assert timeline.has_forgotten_all()
