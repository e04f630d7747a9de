"""Which timelines give which chat messages."""

import random
from collections import defaultdict

import pytest

from probewatch.alerter import chat_wording
from probewatch.alerter import notices as notices_module
from probewatch.alerter.notices import Notices, messages_owed
from probewatch.alerter.rules import load_rules
from tests.model.simulation import TEN_O_CLOCK as T
from tests.support.assessments import READINESS, fail, healthy, in_order, node_dies, pod, recover, replicas
from tests.support.records import change
from tests.support.states import Tracking

WEB, CART = (replicas(name, "node-a", "node-b") for name in ("web", "cart"))
PAGE = "https://pw.example/prefix/"


class Timeline:
    """An alerter whose receivers take each message at once, unless they are `down`."""

    def __init__(self, *changes, receivers=("chat",), page_url=PAGE, **rules):
        self._waiting = in_order(changes)[::-1]
        self._rules = load_rules(rules)
        self._page_url = page_url
        self.second = 0
        self.down = set()
        self.taken = defaultdict(list)
        self.fired = 0
        self.tracker = Tracking(self._rules)
        self.restart(*receivers)

    def restart(self, *receivers):
        earlier = self.tracker
        self.tracker = Tracking(self._rules)
        self._receivers = list(receivers)
        self.notices = Notices(self.tracker, self._receivers)
        self.tracker.go_on_from(earlier, T + self.second)
        self.notices.restore()
        return self

    def until(self, second):
        while self.second < second:
            self.second += 1
            now = T + self.second
            while self._waiting and self._waiting[-1].time.timestamp() <= now:
                self.tracker.apply(self._waiting.pop(), now)
            changed = self.tracker.evaluate(now)
            self.fired += sum(alert.firing for alert in changed)
            self.notices.update(changed, now)
            for receiver in set(self._receivers) - self.down:
                self._deliver(receiver)
        return self

    def _deliver(self, receiver):
        for notice in self.notices.owed_to(receiver):
            while messages_owed(notice, receiver):
                word = chat_wording.ending if notice.sent[receiver] else chat_wording.beginning
                self.taken[receiver].append((self.second, word(notice, self._page_url)))
                notice.sent[receiver] += 1

    def messages(self, receiver="chat"):
        return [message for _, message in self.taken[receiver]]

    def kinds(self, receiver="chat"):
        return [(second, message.kind) for second, message in self.taken[receiver]]


def kill(second, place):
    return change("restarted", second, cause="liveness_probe", container="app", probe="liveness", **place)


def test_a_lone_alert_gives_its_reason_and_link_and_then_its_end():
    timeline = Timeline(*healthy(*WEB), *fail(60, WEB[0]), *recover(600, WEB[0])).until(700)
    assert timeline.kinds() == [(382, "failure"), (600, "success")]
    began, ended = timeline.messages()
    assert began.title == "Firing in default: shop/Deployment/web is not ready"
    assert ended.title == "Resolved in default: shop/Deployment/web is not ready"
    assert any(line.startswith("Reason: ") and "it said http_503" in line for line in began.lines)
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
    assert "Affected: 500 workloads, 500 pods" in began.lines
    assert began.links["Incident"].startswith(f"{PAGE}incident?cluster=default&id=")
    assert "PodUnready (500)" in ended.lines[0]


def test_the_message_of_an_outage_counts_kills_that_have_not_waited_as_long_as_the_first():
    kills = [kill(12 + 2 * number, each) for number, each in enumerate([WEB[0], CART[0]])]
    (began,) = Timeline(*healthy(*WEB, *CART), *fail(10, *WEB, *CART), *kills).until(100).messages()
    assert "Alerts: KilledByLivenessProbe (2)" in began.lines


def test_the_finding_is_the_one_that_the_alert_has_when_it_is_announced():
    timeline = Timeline(kill(1, WEB[0])).until(10).restart("chat").until(15)
    (alert,) = timeline.tracker.alerts.values()
    alert.annotations["finding"] = "Add a startup probe, @here."
    assert "Finding: Add a startup probe, (at)here." in timeline.until(30).messages()[0].lines


def test_a_dead_node_and_the_workload_that_it_takes_down_share_a_message():
    mail = pod("mail", node="node-b")
    timeline = Timeline(*healthy(*WEB, *CART, mail), *node_dies(60, "node-b", WEB[1], CART[1], mail)).until(600)
    (began,) = timeline.messages()
    assert (timeline.fired, began.title) == (2, "Firing in default: Node incident on node-b")
    assert "No ready pod left: shop/Deployment/mail" in began.lines
    assert began.links["History"] == f"{PAGE}node?cluster=default&node=node-b"


def test_a_later_alert_joins_one_that_was_announced_before_their_incident_was_found():
    timeline = Timeline(*healthy(*WEB), kill(5, WEB[0]), *fail(40, *WEB), *recover(500, *WEB), PodUnready={"for": "2m"})
    assert timeline.until(600).kinds() == [(25, "failure"), (500, "success")]
    assert timeline.fired == 2


def test_a_shared_outage_is_news_though_one_of_its_workloads_has_been_announced():
    timeline = Timeline(*healthy(*WEB, *CART), kill(5, WEB[0]), *fail(200, *WEB, *CART), PodUnready={"for": "1m"})
    _, second = timeline.until(300).messages()
    assert "Shared outage" in second.title


def test_a_warning_does_not_hide_a_critical_alert_of_its_incident():
    errored = change("errored", 1, container="app", probe="liveness", **WEB[0])
    timeline = Timeline(*healthy(*WEB), errored, *fail(5, *WEB)).until(400)
    assert timeline.kinds() == [(141, "warning"), (327, "failure")]


def test_an_alert_that_resolves_while_it_waits_is_still_told():
    timeline = Timeline(*healthy(*WEB), *fail(10, WEB[0]), *recover(15, WEB[0]), PodUnready={"for": "1s"})
    assert timeline.until(60).kinds() == [(33, "failure"), (33, "success")]


def test_a_storm_of_lone_alerts_is_counted_and_holds_no_incident_back():
    warnings = [change("flapping", 1, **READINESS, **pod(f"f{number}", node=f"n{number}")) for number in range(20)]
    kills = [kill(1, pod(f"k{number}", node=f"m{number}")) for number in range(200)]
    outage = [*healthy(*WEB, *CART), *fail(30, *WEB, *CART)]
    timeline = Timeline(*warnings, *kills, *outage, PodUnready={"for": "1s"}).until(200)
    *alone, shared, rest = timeline.messages()
    assert [each.kind for each in alone] == ["failure"] * 10
    assert "Shared outage" in shared.title
    assert rest.title == "Firing in default: 210 more alerts"
    assert "Alerts: KilledByLivenessProbe (190), ReadinessFlapping (20)" in rest.lines


def test_the_bound_on_messages_frees_up():
    kills = [kill(1 if number < 10 else 302, pod(f"k{number}", node=f"m{number}")) for number in range(11)]
    assert Timeline(*kills).until(400).kinds()[-1] == (322, "failure")


def test_a_new_receiver_is_told_only_of_what_is_still_open():
    timeline = Timeline(kill(1, WEB[0]), kill(200, CART[1]), receivers=["old"])
    timeline.down = {"old"}
    (began,) = timeline.until(400).restart("old", "new").until(410).messages("new")
    assert "cart" in began.title


def test_alerts_that_fired_before_there_was_a_receiver_are_announced():
    assert Timeline(kill(1, WEB[0]), receivers=[]).until(100).restart("chat").until(200).kinds() == [(121, "failure")]


def test_what_a_dead_receiver_is_owed_is_bounded_and_counted(monkeypatch):
    monkeypatch.setattr(notices_module, "MAX_ENDED", 1)
    timeline = Timeline(kill(1, WEB[0]), kill(100, CART[1]))
    timeline.down = {"chat"}
    assert timeline.until(500).notices.dropped["undelivered_message"] == 2
    assert timeline.until(4100).notices.dropped["undelivered_message"] == 4
    assert not timeline.tracker.notices.announced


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
    timeline.until(900)
    for receiver in "ab":
        ends = defaultdict(list)
        for message in timeline.messages(receiver):
            ends[message.notice_id].append(message.kind == "success")
        assert len(ends) > 5
        assert all(each == [False, True] for each in ends.values())
        rules = [each.lines[0].partition(": ")[2] for each in timeline.messages(receiver) if each.kind == "success"]
        counts = [rule.partition("(")[2].rstrip(")") or 1 for each in rules for rule in each.split(", ")]
        assert sum(map(int, counts)) == timeline.fired
    assert not timeline.tracker.notices.announced
