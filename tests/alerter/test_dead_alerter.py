"""Silence does not look like recovery: a real Alertmanager keeps a dead alerter's alerts, and none is stuck there."""

import asyncio
import time
from datetime import datetime
from types import SimpleNamespace

import aiohttp
import pytest

from probewatch.alerter.receivers import alertmanager as receiver
from probewatch.alerter.receivers import leftovers
from probewatch.alerter.state import INCIDENT_LABEL, Alert
from probewatch.contracts.times import HOUR, to_datetime
from probewatch.runtime.service import together
from probewatch.settings import Settings
from tests.servers.alerts import Alertmanager, Receiver
from tests.servers.receivers import Receivers
from tests.support.records import change
from tests.support.waiting import until

SENDER = "default probewatch."


@pytest.fixture
def paged():
    with Receiver() as server:
        yield server


@pytest.fixture
def alertmanager(folder, paged, outside_programs):
    with Alertmanager(folder, paged.url) as server:
        yield server


@pytest.fixture
async def session():
    async with aiohttp.ClientSession() as opened:
        yield opened


@pytest.fixture
def forgotten_at_once(monkeypatch):
    """The Alertmanager's clock cannot be moved, and it tells the time in whole seconds."""
    monkeypatch.setattr(leftovers, "FORGOTTEN_AFTER", -2)


def pages(paged):
    return [alert["status"] for notification in paged.bodies("/") for alert in notification["alerts"]]


def alert(workload, starts_at=None, **labels):
    labels = {"alertname": "PodUnready", "cluster": "default", "workload": workload} | labels
    return Alert(labels, {"summary": workload}, starts_at or time.time() - 60)


def alerter(session, url, *alerts, sender=SENDER, is_sure=lambda: True):
    tracker = SimpleNamespace(alerts={each.key: each for each in alerts}, is_about_a_kill=lambda _: False)
    sending = receiver.Alertmanager(Settings(alertmanagers=url), 0, session, tracker, sender=sender, is_sure=is_sure)
    for each in alerts:
        sending.tell(each.key, each)
    return sending


async def send_and_die(session, server, *alerts, **options):
    count = len(server.firing()) + len(alerts)
    arrival = asyncio.to_thread(until, lambda: len(server.firing()) == count, "the alerts")
    await together(alerter(session, server.url, *alerts, is_sure=lambda: False, **options).run(), arrival)


def workloads(server):
    return sorted(each["labels"]["workload"] for each in server.firing())


def test_an_alert_outlives_the_alerter_and_the_next_one_resolves_it(topics, agents, services, alertmanager, paged):
    agents.report(change("pod_unready", time=to_datetime(time.time() - 600)))
    options = topics.options | {"alertmanagers": alertmanager.url}
    first = services.start("alerter", **options)
    until(lambda: pages(paged), "the page")
    first.terminate()
    (firing,) = alertmanager.firing()
    assert datetime.fromisoformat(firing["endsAt"]).timestamp() > time.time() + 6 * 24 * HOUR

    agents.report(change("pod_ready", time=to_datetime(time.time())))
    services.start("alerter", **options)
    until(lambda: len(pages(paged)) > 1, "the all-clear")
    assert pages(paged) == ["firing", "resolved"]


async def test_what_was_left_behind_is_resolved_and_nothing_else(session, alertmanager, forgotten_at_once):
    lasting = alert("lasting")
    ended = alert("ended-unsent")
    ahead = alert("by-a-clock-that-is-ahead", time.time() + HOUR)
    await send_and_die(session, alertmanager, lasting, ended, ahead, alert("forgotten"), alert("relabelled"))
    await send_and_die(session, alertmanager, alert("of-one-namespace"), sender=f"{SENDER} shop")
    await send_and_die(session, alertmanager, alert("of-another-cluster", cluster="b"))
    await session.post(f"{alertmanager.url}/api/v2/alerts", json=[{"labels": alert("of-prometheus").labels}])

    ended.ends_at = time.time()
    relabelled = alert("relabelled", **{INCIDENT_LABEL: "a1"})
    await alerter(session, alertmanager.url, lasting, ended, relabelled).sweep(0)
    assert workloads(alertmanager) == ["lasting", "of-another-cluster", "of-one-namespace", "of-prometheus"]


async def test_people_are_told_of_a_leftovers_end(session, alertmanager, paged, forgotten_at_once):
    await send_and_die(session, alertmanager, alert("forgotten"))
    until(lambda: pages(paged), "the page")
    await alerter(session, alertmanager.url).sweep(0)
    until(lambda: pages(paged) == ["firing", "resolved"], "the all-clear")
    assert paged.bodies("/")[-1]["commonAnnotations"]["summary"] == "forgotten"


async def test_what_a_live_alerter_of_the_same_name_repeats_is_left_alone(session, alertmanager):
    await send_and_die(session, alertmanager, alert("just-sent"))
    sweeping = alerter(session, alertmanager.url)
    for clock in (0, HOUR):
        await sweeping.sweep(clock)
    assert workloads(alertmanager) == ["just-sent"]


async def test_it_lists_only_after_four_minutes_of_fresh_input(session, paged):
    timeline = {0: False, 600: True, 780: True, 800: False, 860: True, 1090: True, 1100: True, 1160: False}
    listed_at = []
    now = 0
    sweeping = alerter(session, paged.url, is_sure=lambda: timeline[now])
    for now in timeline:
        await sweeping.sweep(now)
        listed_at += [now] * len(paged.asked)
        paged.asked.clear()
    assert listed_at == [1100]


@pytest.mark.parametrize(("server", "phrase"), [(Receivers, "answered 501"), (Receiver, "list of alerts")])
async def test_a_listing_that_fails_is_logged_once_and_is_no_trouble(session, caplog, server, phrase):
    with server() as only_for_posts:
        sweeping = alerter(session, only_for_posts.url)
        for clock in (0, 300, 360):
            await sweeping.sweep(clock)
    assert caplog.text.count(phrase) == 1
    assert not sweeping.has_trouble
