"""The dead man's switch is pinged only while alerting works, and its URL is never shown."""

import asyncio
import time

import aiohttp
import pytest
from pydantic import SecretStr

from probewatch.alerter import service
from probewatch.alerter.heartbeat import CHECK_EVERY, PING_EVERY, RETRY_AFTER, Heartbeat
from probewatch.contracts.times import to_datetime
from probewatch.runtime.dependency import Dependency
from probewatch.runtime.service import together
from probewatch.settings import Settings
from tests.servers.alerts import Receiver
from tests.servers.programs import free_port
from tests.servers.receivers import Receivers
from tests.support.commands import assert_one_line_error, probewatch
from tests.support.records import change
from tests.support.waiting import until

SECRET = "s3cret"


async def test_it_pings_while_well_and_tries_again_soon(caplog):
    answers = iter([False, True, True, True, False])
    with Receiver() as switch:
        switch.statuses = [200, 404, 200]
        async with aiohttp.ClientSession() as session:
            heartbeat = Heartbeat(SecretStr(f"{switch.url}/{SECRET}?key={SECRET}"), session, lambda: next(answers))
            waits = [await heartbeat.beat() for _ in range(5)]
    assert waits == [CHECK_EVERY, PING_EVERY, RETRY_AFTER, PING_EVERY, CHECK_EVERY]
    assert switch.asked == [f"/{SECRET}?key={SECRET}"] * 3
    assert "the heartbeat URL answered 404" in caplog.text
    assert SECRET not in caplog.text


async def test_a_switch_that_cannot_be_reached_is_a_trouble_without_its_url():
    url = f"http://user:{SECRET}@127.0.0.1:{free_port()}/{SECRET}"
    async with aiohttp.ClientSession() as session:
        await Heartbeat(SecretStr(url), session, lambda: True).beat()
    trouble = Dependency.troubles.pop("heartbeat")
    assert trouble.startswith("cannot reach the heartbeat URL")
    assert SECRET not in trouble


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        (SECRET, "expected a URL"),
        (f"http://user:{SECRET}/x@127.0.0.1", "a bad host or port"),
        (f"http://[{SECRET}]/", "a bad host or port"),
    ],
)
def test_a_bad_url_is_refused_and_not_shown(url, cause):
    done = probewatch("config", "show", env={"PROBEWATCH_HEARTBEAT_URL": url})
    assert_one_line_error(done, "heartbeat_url", cause)
    assert SECRET not in done.stderr


def test_the_configuration_hides_it():
    done = probewatch("config", "show", env={"PROBEWATCH_HEARTBEAT_URL": f"https://{SECRET}.invalid/{SECRET}"})
    assert "heartbeat_url" in done.stdout
    assert SECRET not in done.stdout


def test_only_an_alerter_that_can_read_pings(topics, agents, services):
    agents.report(change("found_ready", time=to_datetime(time.time())))
    with Receiver() as switch:
        options = {"log_level": "debug", "topic_prefix": topics.options["topic_prefix"]}
        blind = services.start(
            "alerter", kafka=f"127.0.0.1:{free_port()}", heartbeat_url=f"{switch.url}/blind", **options
        )
        until(lambda: "Kafka" in blind.output(), "its complaint")
        variables = {"PROBEWATCH_HEARTBEAT_URL": f"{switch.url}/{SECRET}\n"}
        seeing = services.start("alerter", env=variables, kafka=topics.options["kafka"], **options)
        until(lambda: switch.asked, "a ping")
    assert switch.asked == [f"/{SECRET}"]
    assert SECRET not in seeing.output()


async def test_the_pings_stop_while_no_receiver_takes_alerts(topics, agents, monkeypatch):
    monkeypatch.setattr("probewatch.alerter.heartbeat.PING_EVERY", 0.05)

    def after_more_refusals(count):
        goal = webhook.refusals + count
        until(lambda: webhook.refusals >= goal, "the alert to be sent again")
        return len(switch.asked)

    def timeline():
        agents.report(change("found_ready", pod="db", time=to_datetime(time.time())))
        until(lambda: switch.asked, "a ping")
        webhook.status_for = lambda path, body: 503
        agents.report(change("pod_unready", time=to_datetime(time.time() - 600)))
        pings = after_more_refusals(3)
        assert after_more_refusals(2) == pings
        webhook.status_for = lambda path, body: 200
        until(lambda: len(switch.asked) > pings, "the pings to resume")

    with Receiver() as switch, Receivers() as webhook:
        settings = Settings(**topics.options, webhooks=webhook.webhook, heartbeat_url=switch.url)
        await together(service.run(settings), asyncio.to_thread(timeline))
