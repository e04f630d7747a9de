"""The alerter on a real Kafka: an Alertmanager that needs a login, a webhook behind a proxy, and chat."""

import json
import time

import pytest
from msgspec import msgpack

from probewatch.adapters.kafka.changes import Checkpoint
from probewatch.adapters.kafka.producer import Producer
from probewatch.adapters.kafka.snapshots import Snapshots
from probewatch.alerter.state import AlertState
from probewatch.contracts.times import to_datetime
from tests.model.simulation import TEN_O_CLOCK
from tests.servers.alerts import Alertmanager, Receiver
from tests.servers.certificates import Authority
from tests.servers.chat import ChatServer
from tests.support.assessments import fail, healthy, recover, replicas
from tests.support.commands import assert_one_line_error, probewatch
from tests.support.records import change
from tests.support.topics import finish
from tests.support.waiting import until

PASSWORD = "correct-horse-9"
BCRYPT_HASH = "$2b$04$abcdefghijklmnopqrstuudO62L7Qkirs/huImrwIVmHMiSKU/YP."


@pytest.fixture
def a_kill(agents):
    fields = {"cause": "liveness_probe", "container": "app", "probe": "liveness"}
    agents.report(change("restarted", time=to_datetime(time.time()), **fields))


def test_it_pages_with_all_three_and_names_what_is_missing(topics, a_kill, services, folder):
    authority = Authority(folder)
    certificate, key = authority.issue("alertmanager", "/CN=alertmanager")
    tls = {"cert_file": str(certificate), "key_file": str(key), "client_ca_file": str(authority.ca)}
    tls["client_auth_type"] = "RequireAndVerifyClientCert"
    (folder / "web.yml").write_text(json.dumps({"tls_server_config": tls, "basic_auth_users": {"sre": BCRYPT_HASH}}))
    (folder / "password").write_text(f"{PASSWORD}\n")
    client_certificate, client_key = authority.issue("alerter", "/CN=alerter")
    steps = [
        ("cannot verify the certificate", {"alert_ca": authority.ca}),
        ("--alert-cert", {"alert_cert": client_certificate, "alert_key": client_key}),
        ("401", {"alert_user": "sre", "alert_password_file": folder / "password"}),
    ]
    with Receiver() as paged, Alertmanager(folder, paged.url, f"--web.config.file={folder}/web.yml") as alertmanager:
        options = topics.options | {"alertmanagers": alertmanager.url.replace("http:", "https:")}
        for complaint, remedy in steps:
            alerter = services.start("alerter", **options)
            until(lambda alerter=alerter, complaint=complaint: complaint in alerter.output(), complaint, 30)
            alerter.kill()
            options |= remedy
        assert not paged.received
        alerter = services.start("alerter", **options)
        until(lambda: "KilledByLivenessProbe" in json.dumps(paged.bodies("/")), "the page")
    assert PASSWORD not in alerter.output()


def test_half_a_login_is_refused_at_the_start():
    done = probewatch("alerter", kafka="127.0.0.1:1", alertmanagers="http://127.0.0.1:1", alert_user="sre")
    assert_one_line_error(done, "--alert-password-file")


def test_only_what_no_proxy_leaves_out_goes_through_the_proxy(topics, a_kill, services):
    with Receiver() as proxy, Receiver() as near:
        webhooks = f"http://chat.invalid/hook,{near.url}/hook"
        services.start("alerter", webhooks=webhooks, env={"http_proxy": proxy.url, "no_proxy": ""}, **topics.options)
        until(lambda: proxy.bodies("http://chat.invalid/hook") and near.bodies("/hook"), "both webhooks")
    assert len(proxy.received) == 1


async def saved_messages(settings):
    """How many chat messages the saved state knows to have been taken."""
    async with Producer(settings) as producer:
        saved = await Snapshots(settings, producer, "service-state", "alerter:default").load()
    state = msgpack.decode(msgpack.decode(saved.content, type=Checkpoint).state, type=AlertState)
    return sum(sum(notice.sent.values()) for each in state.channels.values() for notice in each.announced.values())


def test_an_incident_gives_chat_one_beginning_and_one_end_across_a_kill(topics, agents, services):
    pods = [each for name in ("web", "cart", "search") for each in replicas(name, "node-a", "node-b")]
    began = time.time() - TEN_O_CLOCK - 5
    found = [each.model_copy(update={"time": to_datetime(time.time() - 60)}) for each in healthy(*pods)]
    agents.report(*found, *fail(began, *pods))
    with ChatServer() as chat, ChatServer(status=503) as late, Receiver() as alertmanager:
        urls = f"json://{late.address}/s3cret,json://{chat.address}/s3cret"
        env = {"PROBEWATCH_NOTIFY": urls, "PROBEWATCH_RULES": '{"PodUnready": {"for": "1s"}}'}
        options = topics.options | {"page_url": "https://pw.example", "alertmanagers": alertmanager.url}
        first = services.start("alerter", env=env, log_level="debug", **options)
        until(lambda: chat.bodies, "the beginning")
        until(lambda: finish(saved_messages(topics.settings)), "the state to be saved", every=0.3)
        until(lambda: "notify_0 (json) did not take a message: it answered 503" in first.output(), "the warning")
        first.kill()

        late.status = 200
        second = services.start("alerter", env=env, **options)
        until(lambda: late.bodies, "the beginning that had not been taken")
        agents.report(*recover(time.time() - TEN_O_CLOCK, *pods))
        until(lambda: all(each.bodies[-1]["type"] == "success" for each in (chat, late)), "the ends")
    assert [each["type"] for each in chat.bodies] == ["failure", "success"]
    assert late.bodies == chat.bodies
    assert "failed together" in chat.bodies[0]["title"]
    assert "https://pw.example/incident?cluster=default&id=" in chat.bodies[0]["message"]
    alert = alertmanager.bodies("/api/v2/alerts")[0][0]
    assert alert["generatorURL"] == alert["annotations"]["page_url"]
    assert alert["generatorURL"].startswith("https://pw.example/workload?cluster=default&namespace=shop&workload=")
    assert "s3cret" not in first.output() + second.output()
