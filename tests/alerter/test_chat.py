"""Apprise's real plugins, sending to local servers."""

import asyncio
import html
import json
import re
import shlex
import subprocess
import sys
from contextlib import asynccontextmanager

import pytest
from apprise import URLBase
from apprise.plugins import discord, jira, opsgenie, pagerduty, slack

from probewatch.alerter import chat_wording
from probewatch.alerter.channel import GATHER_FOR, Audience
from probewatch.alerter.chat_text import harmless, harmless_command
from probewatch.alerter.notices import Notices
from probewatch.alerter.receivers import chat as chat_module
from probewatch.alerter.receivers.chat import Chat, chat_services
from probewatch.alerter.rules import load_rules
from probewatch.errors import ProbewatchError
from probewatch.runtime.dependency import Dependency
from probewatch.settings import Settings
from probewatch.settings.configuration import load
from tests.model.simulation import TEN_O_CLOCK as T
from tests.servers.certificates import Authority
from tests.servers.chat import ChatServer, MailServer
from tests.servers.programs import free_port
from tests.support.commands import assert_one_line_error, probewatch
from tests.support.records import change
from tests.support.states import Tracking
from tests.support.waiting import until

PAGE = "https://pw.example"
HOSTILE = (
    "<!channel> <@U1> @here @everyone <at>boss</at> &lt;!here&gt; &#64;all #general ~town <http://evil.com|docs> "
    "[docs](https://evil.com) ![](//evil.com) www.evil.com evil\\.com evil\u3002com http://10.0.0.7/x "
    '<a href="http://evil.com">x</a> ``` =?utf-8?q?x?= \r\nBcc: boss@evil.com'
)
ACTIVE = re.compile(r"[<>@`]|\]\(|://|&#?\w+;|[#~](general|town)|evil\\?\Wcom|=\?|^Bcc", re.MULTILINE)


@pytest.fixture(autouse=True)
def _no_pause_between_messages(monkeypatch):
    monkeypatch.setattr(URLBase, "throttle", lambda *_, **__: None)


@pytest.fixture
def server(monkeypatch):
    """It is also where the plugins send whose URLs name no host."""
    with ChatServer() as server:
        url = f"http://{server.address}"
        monkeypatch.setattr(slack.NotifySlack, "webhook_url", url)
        monkeypatch.setattr(discord.NotifyDiscord, "notify_url", url)
        monkeypatch.setitem(pagerduty.PAGERDUTY_API_LOOKUP, "us", url)
        yield server


def announced(receivers, *workloads, **fields):
    tracker = Tracking(load_rules({}))
    notices = Notices(tracker, list(map(Audience, receivers)))
    for name in workloads:
        place = {"pod": name, "workload": f"Deployment/{name}", "container": "app", "probe": "liveness"}
        tracker.apply(change("failed", **place, **fields), T)
    for now in (T, T + GATHER_FOR):
        notices.update(tracker.evaluate(now), now)
    return notices


def notice_about(workload, **fields):
    return announced(["chat"], workload, **fields).owed_to("chat")[0]


def service_for(url):
    return chat_services(Settings(notify=[url]))[0]


async def send_hostile(url):
    message = chat_wording.beginning(notice_about("<!here>@evil.com\r\nBcc: x", message=HOSTILE), PAGE)
    assert await service_for(url).send(message, set()) is None
    return message.links["History"]


def assert_only_our_link_is_active(text, link):
    assert text.count(link) == 1
    assert "(at)everyone" in text
    assert ACTIVE.findall(text.replace(link, "")) == []


def test_each_hostile_word_would_be_noticed():
    assert [word for word in HOSTILE.split() if not ACTIVE.search(word)] == []


@pytest.mark.parametrize("options", ["", "?blocks=yes", "?format=markdown"])
async def test_hostile_text_is_harmless_in_slack(server, options):
    link = await send_hostile(f"slack://T1/B2/C3{options}")
    (attachment,) = server.bodies[0]["attachments"]
    texts = [block["text"]["text"] for block in attachment.get("blocks", ()) if "text" in block]
    text = "\n".join(texts or [attachment["title"], attachment["text"]])
    assert_only_our_link_is_active(html.unescape(text), f"<{link}|History>" if "markdown" in options else link)


@pytest.mark.filterwarnings("ignore:Unverified HTTPS")
async def test_hostile_text_is_harmless_in_teams(folder):
    with ChatServer(certificate=Authority(folder).issue("teams", "/CN=teams")) as teams:
        link = await send_hostile(f"workflows://{teams.address}/flow/signature?verify=no")
    card = teams.bodies[0]["attachments"][0]["content"]
    assert "entities" not in card["msteams"]
    assert_only_our_link_is_active("\n".join(block["text"] for block in card["body"]), f"[History]({link})")


@pytest.mark.parametrize(
    ("url", "fields"),
    [("json://{}", ("title", "message")), ("mmost://{}/token", ("text",)), ("discord://1/token", ("content",))],
)
async def test_hostile_text_is_harmless_in_plain_messages(server, url, fields):
    link = await send_hostile(url.format(server.address))
    assert_only_our_link_is_active("\n".join(server.bodies[0][field] for field in fields), link)


@pytest.mark.parametrize("options", ["", "&format=html"])
async def test_hostile_text_is_harmless_in_mail(options):
    with MailServer() as mail:
        link = await send_hostile(f"mailto://{mail.address}?from=pw@example.org&to=sre@example.org{options}")
    (taken,) = mail.mails
    assert (taken["To"], taken["Bcc"]) == ("sre@example.org", None)
    text = taken.get_body().get_content()
    if options:
        assert set(re.findall(r"<[^>]*>", text)) == {"<br/>"}
        text = html.unescape(text.replace("<br/>", "\n"))
    assert_only_our_link_is_active(f"{taken['Subject']}\n{text}", link)


def test_ordinary_text_stays_as_it_is():
    text = 'HTTP probe failed with statuscode: 503. It took 1.5 s (http_503), and said "no".'
    assert harmless(text) == text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            'Get "http://10.88.2.19:80/ok": dial tcp 10.88.2.19:80: no',
            'Get "10.88.2.19:80/ok": dial tcp 10.88.2.19:80: no',
        ),
        ("dial [fd00::7]:80 and db.shop.svc.cluster.local.", "dial [fd00::7]:80 and db.shop.svc.cluster.local."),
        ("10.0.0.1.evil.com db.svc.evil.com", "10.0.0.1[.]evil[.]com db[.]svc[.]evil[.]com"),
        ("http://10.0.0.1:80@evil.com [x](http://10.0.0.1)", "10.0.0.1:80(at)evil[.]com (x)(10.0.0.1)"),
    ],
)
def test_an_address_can_be_pasted_and_is_no_link(text, expected):
    assert harmless(text) == expected


def test_a_command_has_no_link_and_means_the_same_to_a_shell():
    words = ["probewatch", "explain", "node/evil.com", "--cluster", "east 1.evil.com"]
    command = harmless_command(shlex.join(words))
    assert not ACTIVE.search(command)
    assert shlex.split(command) == words


async def test_an_end_resolves_its_own_page_even_after_a_restart(server):
    url = "pagerduty://key@token?action=trigger&dedup=fixed"
    web = notice_about("web", message="x." * 500)
    for message in (chat_wording.beginning(web, PAGE), chat_wording.beginning(notice_about("cart"), PAGE)):
        assert await service_for(url).send(message, set()) is None
    assert await service_for(url).send(chat_wording.ending(web, PAGE), set()) is None
    assert [each["event_action"] for each in server.bodies] == ["trigger", "trigger", "resolve"]
    first, other, resolved = (each["dedup_key"] for each in server.bodies)
    assert first == resolved != other
    summary = server.bodies[0]["payload"]["summary"]
    assert len(summary) <= 1024
    assert summary.endswith("workload=Deployment%2Fweb")


@pytest.mark.parametrize("scheme", ["opsgenie", "jira"])
async def test_an_end_closes_its_alert_by_the_alias_that_began_it(server, monkeypatch, scheme):
    for urls in (opsgenie.OPSGENIE_API_LOOKUP, jira.JIRA_API_LOOKUP):
        monkeypatch.setitem(urls, "us", f"http://{server.address}/alerts")
    server.reply = b'{"requestId": "of-the-request"}'
    web = notice_about("web")
    for word in (chat_wording.beginning, chat_wording.ending):
        assert await service_for(f"{scheme}://key").send(word(web, PAGE), set()) is None
    assert server.paths == ["/alerts", f"/alerts/{server.bodies[0]['alias']}/close?identifierType=alias"]
    server.status = 401
    assert await service_for(f"{scheme}://key").send(chat_wording.ending(web, PAGE), set()) == "it answered 401"


async def test_a_service_that_can_only_page_gets_no_end(monkeypatch):
    service = service_for(f"spike://{'a' * 32}")
    kinds = []
    web = notice_about("web")
    monkeypatch.setattr(service._plugin, "send", lambda notify_type, **_: kinds.append(notify_type) or True)
    for word in (chat_wording.beginning, chat_wording.ending):
        assert await service.send(word(web, PAGE), set()) is None
    assert kinds == ["failure"]


async def test_a_recipient_that_fails_does_not_repeat_the_mail_for_the_others():
    message = chat_wording.beginning(notice_about("web"), PAGE)
    reached = set()
    with MailServer() as mail:
        mail.unknown = ["b@example.org"]
        service = service_for(f"mailto://{mail.address}?from=pw@example.org&to=a@example.org,b@example.org")
        assert await service.send(message, reached) == "it answered 550"
        mail.unknown = []
        assert await service.send(message, reached) is None
    assert [each["To"] for each in mail.mails] == ["a@example.org", "b@example.org"]


@asynccontextmanager
async def sending(servers, *workloads):
    services = chat_services(Settings(notify=[f"json://{each.address}" for each in servers]))
    notices = announced([each.id for each in services], *workloads)
    tasks = [asyncio.create_task(Chat(each, notices, None, lambda: None).run()) for each in services]
    try:
        yield lambda condition, what: asyncio.to_thread(until, condition, what, 10, 0.01)
    finally:
        for task in tasks:
            task.cancel()


async def test_a_receiver_that_hangs_delays_no_other_and_gets_nothing_twice(server, monkeypatch):
    monkeypatch.setattr(chat_module, "SEND_TIMEOUT", 0.05)
    monkeypatch.setattr(Dependency, "troubles", {})
    with ChatServer() as hanging:
        hanging.may_answer.clear()
        async with sending([hanging, server], "web", "cart") as wait:
            await wait(lambda: len(server.bodies) == 2 and "notify_0" in Dependency.troubles, "the other receiver")
            hanging.may_answer.set()
            await wait(lambda: len(hanging.bodies) >= 2 and not Dependency.troubles, "its return")
    assert hanging.bodies == server.bodies


async def test_a_refused_message_holds_up_no_other_and_is_sent_again(server, monkeypatch):
    monkeypatch.setattr(chat_module, "RETRY_AFTER", 0.01)
    monkeypatch.setattr(Dependency, "troubles", {})
    server.refuses = "Deployment/web"
    async with sending([server], "web", "cart") as wait:
        await wait(lambda: server.bodies, "the other message")
        assert "it answered 400" in Dependency.troubles["notify_0"]
        server.refuses = None
        await wait(lambda: len(server.bodies) == 2 and not Dependency.troubles, "the refused message")
    assert ["cart" in each["title"] for each in server.bodies] == [True, False]


def test_urls_are_split_only_where_another_begins():
    urls = ["mailto://h?to=a@example.org,b@example.org", "json://h/x", "pagerduty://a@b?click=https://pw.example"]
    settings = load({"notify": f"{urls[0]},{urls[1]}, \n{urls[2]},\n"}).settings
    assert [each.get_secret_value() for each in settings.notify] == urls


@pytest.mark.parametrize(
    ("urls", "phrase"),
    [
        ("json://h,slack://s3cret", r"notify_1 \(slack\): An invalid Slack"),
        ("pagerduty://a@b?region=s3cret", "region specified is invalid"),
        ("mailto://s3cret:s3cret@127.0.0.1", "From"),
        ("nope://s3cret", r"notify_0 \(nope\): Apprise knows no such service"),
        ("s3cret,json://h", "notify_0: "),
        ("json://h/s3cret,json://h/s3cret", "notify_1 .* repeats notify_0"),
        ("json://s3cret," * 21, "at most 20"),
    ],
    ids=["token", "option", "sender", "scheme", "no URL", "repeat", "too many"],
)
def test_a_bad_url_is_named_but_not_shown(urls, phrase):
    with pytest.raises(ProbewatchError, match=phrase) as raised:
        chat_services(load({"notify": urls}).settings)
    assert "s3cret" not in str(raised.value)


async def test_what_apprise_logs_stays_out_of_the_log(monkeypatch, caplog):
    monkeypatch.setitem(pagerduty.PAGERDUTY_API_LOOKUP, "us", f"http://127.0.0.1:{free_port()}")
    cause = await service_for("pagerduty://s3cret@s3cret").send(chat_wording.trial("id", "default", None), set())
    assert cause == "the connection was refused"
    assert "s3cret" not in caplog.text


def test_a_bad_url_stops_the_alerter_at_the_start():
    assert_one_line_error(probewatch("alerter", kafka="127.0.0.1:1", notify="slack://x"), "--notify", "notify_0")


def test_config_show_hides_the_urls():
    shown = probewatch("config", "show", notify="json://s3cret/s3cret", output="json").stdout
    assert {"key": "notify", "value": ["***"], "origin": "--notify"} in map(json.loads, shown.splitlines())


def test_apprise_is_not_imported_without_a_url():
    program = (
        "import sys, probewatch.cli.commands.services; from probewatch.alerter import service;"
        "service.chat_services(service.Settings()); sys.exit('apprise' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


def test_the_command_says_who_took_the_test_message(server):
    done = probewatch("test-message", notify=f"json://{server.address}/s3cret", page_url=PAGE)
    assert (done.returncode, done.stdout, done.stderr) == (0, "notify_0 (json) took the message\n", "")
    assert f"{PAGE}/" in server.bodies[0]["message"]

    with ChatServer(status=403) as refusing:
        addresses = (refusing.address, server.address, f"127.0.0.1:{free_port()}")
        done = probewatch("test-message", notify=",".join(f"json://{each}/s3cret" for each in addresses))
    assert done.stdout.splitlines() == [
        "notify_0 (json) did not take the message: it answered 403",
        "notify_1 (json) took the message",
        "notify_2 (json) did not take the message: the connection was refused",
    ]
    assert_one_line_error(done, "403", "refused")
    assert "s3cret" not in done.stderr
    assert len(server.bodies) == 2


def test_the_command_needs_a_receiver():
    assert_one_line_error(probewatch("test-message"), "--notify")
