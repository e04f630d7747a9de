"""A secret that a probe gives away, or that a setting holds, reaches no output.

The tests of dead letters are with the collector's and the exporter's.
"""

import json
import random
from base64 import b64encode
from http.server import BaseHTTPRequestHandler
from urllib.parse import quote

import aiohttp
import pytest
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceResponse

from probewatch.adapters.kubernetes.api import Api
from probewatch.adapters.kubernetes.credentials import Credentials
from probewatch.adapters.redis.view import ViewWriter
from probewatch.contracts.own_secrets import secrets_in, without_echoes, without_secrets
from probewatch.contracts.records import Change
from probewatch.core.failure_classes import DROPPED, classify, only_its_class
from probewatch.core.selection import Selection
from probewatch.embedded.record_redaction import redacted_entry, redacted_object
from probewatch.embedded.replay import Replay, read_batches
from probewatch.errors import ProbewatchError
from probewatch.exporter.log_records import logs_of
from probewatch.exporter.receiver import Receiver
from probewatch.publisher.events import event_for
from probewatch.publisher.pending import PendingEvents
from probewatch.queries.from_server import Server
from probewatch.queries.history import History
from probewatch.queries.page import render
from probewatch.settings import Settings
from probewatch.settings.configuration import load
from probewatch.sources.files.reading import Skipped
from probewatch.sources.kubelet_log.klog import EntryJoiner
from probewatch.web.inputs.recording import read_recording
from tests.servers.alerts import ServerInThread
from tests.servers.programs import free_port
from tests.servers.redis import Redis
from tests.sources.saved_forms import BEGIN, CALL, ENTRIES, klog_lines, replayed
from tests.support.commands import assert_one_line_error, printed, probewatch
from tests.support.history import OfWriter
from tests.support.records import change, event, snapshot
from tests.support.secrets import CASES, SECRET
from tests.support.serving import Served
from tests.support.states import dry_run
from tests.support.waiting import until

TEXTS = [case.text for case in CASES if SECRET in case.text]


def planted(chance):
    """The kubelet's own sentence stands alone. A program's output has other lines around it."""
    text = chance.choice(TEXTS)
    if text.startswith("command "):
        return text
    return (
        chance.choice(["", "checking\n", 'said "no": ']) + text + chance.choice(["", "\n", "\nbye", " " + "z" * 5000])
    )


def entries_with(chance):
    command = {"pod": "shop/web", "cmd": f"check {SECRET}"}
    entries = [(0.5, "remote_runtime.go:4", "ExecSync cmd from runtime service failed", command)]
    for second, caller, message, fields in ENTRIES:
        entries.append((second, caller, message, fields | ({"output": planted(chance)} if "output" in fields else {})))
    told = {"object": "shop/web", "message": f"Liveness probe failed: {planted(chance)}"}
    errored = CALL | {"probeType": "Readiness", "err": planted(chance)}
    return sorted([*entries, (31, "event.go:3", "Event occurred", told), (32, "prober.go:9", "Probe errored", errored)])


def as_text(entries):
    joiner = EntryJoiner()
    return [entry for _, line in klog_lines(entries=entries) for entry in joiner.feed(line)]


def as_json(entries):
    stamped = (
        {"ts": BEGIN.timestamp() + at, "caller": caller, "msg": said} | rest for at, caller, said, rest in entries
    )
    return list(map(json.dumps, stamped))


def as_events(chance):
    kill = event("Container app failed liveness probe, will be restarted", "web.k", reason="Killing")
    failures = (event(f"Liveness probe failed: {planted(chance)}", f"web.{n}", count=3) for n in range(3))
    return [*failures, event(f"Readiness probe errored: {planted(chance)}", "web.e"), kill]


def every_output(path):
    records, said = replayed(path)
    batches = list(read_batches(path, Settings(), Skipped(said.append)))
    history = History(Selection("default", "shop"))
    pending = PendingEvents(60, 3600)
    events = []
    for record in records:
        history.add(record)
        if isinstance(record, Change):
            now = record.time.timestamp()
            pending.apply(record.model_copy(update={"replayed": False}), now, now)
            while write := pending.take(now):
                events.append(event_for(write.event, now))
                pending.written(write, now)
    served = OfWriter(read_recording(Replay(lambda _: iter(batches)), Settings()))
    return {
        "records": [each.encode() for each in (*records, *batches)],
        "alerts": dry_run(records, Settings()),
        "Events": events,
        "pages": [render(history), served.view(""), served.view("pod", namespace="shop", pod="web")],
        "what was said": said,
    }


@pytest.mark.parametrize("seed", range(18))
def test_a_planted_secret_reaches_no_output(seed, tmp_path):
    chance = random.Random(seed)
    if seed % 3:
        lines = (as_text if seed % 3 == 1 else as_json)(entries_with(chance))
        recorded = list(map(redacted_entry, lines))
    else:
        saved = as_events(chance)
        lines = list(map(json.dumps, saved))
        recorded = [json.dumps(redacted_object(each)) for each in saved]
    damaged = json.dumps(event(f"Liveness {SECRET}", "web.d", count=SECRET)) if seed % 3 == 0 else lines[2][:-9]
    for name, own in (("whole", lines), ("recorded", recorded), ("damaged", [*lines, damaged])):
        (tmp_path / name).write_text("\n".join(own) + "\n")
    assert SECRET not in "".join(recorded)
    for name in ("whole", "damaged"):
        outputs = every_output(tmp_path / name)
        assert all(outputs.values())
        assert "[redacted]" in str(outputs["records"])
        assert [what for what, output in outputs.items() if SECRET[:5] in str(output)] == []

    def told(name):
        return [(each.kind, each.failure_class) for each in replayed(tmp_path / name)[0] if isinstance(each, Change)]

    assert told("recorded") == told("whole")


@pytest.mark.parametrize(
    "message",
    [
        "HTTP probe failed with statuscode: 503",
        'command timed out: "check" timed out after 1s',
        "curl: (7) connection refused",
        "error: health rpc probe failed: rpc error: code = Unavailable",
        *(
            f'Get "http://10.0.0.7/private": {error}'
            for error in (
                "connection refused",
                "i/o timeout",
                "no route to host",
                "no such host",
                "tls: bad",
                "EOF",
                "?",
            )
        ),
    ],
)
def test_dropped_output_keeps_its_class(message):
    dropped = only_its_class(message)
    assert [classify(dropped, each) for each in (None, False, True)] == [
        classify(message, each) for each in (None, False, True)
    ]
    assert (dropped.endswith(DROPPED), "private" in dropped, only_its_class(dropped)) == (True, False, dropped)


def test_the_settings_for_own_patterns_and_for_dropping_output(tmp_path):
    saved = tmp_path / "events.json"
    saved.write_text(json.dumps(event('Readiness probe failed: Get "http://h/tenant/a,b": context deadline exceeded')))

    def failure(*words, **options):
        first = printed("replay", saved, *words, **options)[0]
        return first["failure_class"], first["message"]

    own = ("timeout", 'Get "http://[redacted]/tenant/[redacted]": context deadline exceeded')
    patterns = [r"tenant/(?P<secret>\w,\w)", r"(?<=//)h"]
    assert failure(*(f"--redact={each}" for each in patterns)) == own
    assert failure(env={"PROBEWATCH_REDACT": "\n".join(patterns)}) == own
    assert failure(drop_probe_output=True) == ("timeout", "error: timed out [output dropped]")
    refused = probewatch("replay", saved, redact=f"{SECRET}(")
    assert_one_line_error(refused, "--redact", "pattern 1")
    assert SECRET not in refused.stderr + probewatch("config", "show", redact=SECRET).stdout


# Each half of these is a secret. A library that takes one half for a host or a port must not show it either.
PASSWORDS = [f"{first}{mark}{SECRET}" for first in (SECRET, "64999") for mark in ("", *"/?#@: ,", "[x]", "@x/", "℀")]


def assert_no_secret(text):
    as_header = b64encode(f"sre:{SECRET}".encode()).decode()
    for part in (SECRET[:6], SECRET[-6:], "64999", as_header[4:16]):
        assert part.lower() not in str(text).lower(), text


def schemes_by_setting():
    """Every setting that takes a URL and checks it, so that a new one is tested too."""

    def takes(name, value):
        try:
            return bool(load({name: value}))
        except ProbewatchError:
            return False

    found = {
        name: scheme
        for name in Settings.model_fields
        for scheme in ("redis", "https")
        if takes(name, f"{scheme}://example.test") and not takes(name, "no URL")
    }
    assert {"api_server", "kubelet_url", "redis", "webhooks", "otlp_endpoint", "kafka_oauth_url"} < found.keys()
    return found


def test_no_password_is_in_the_error_about_a_url_or_in_what_is_shown_of_it():
    for name, scheme in schemes_by_setting().items():
        for password in PASSWORDS:
            for url in (f"{scheme}://sre:{password}@example.test/a", f"{scheme}://example:80/a?key={password}"):
                assert_no_secret(without_secrets(url))
                assert_no_secret(without_echoes(url, secrets_in(url)))
                try:
                    load({name: url})
                except ProbewatchError as error:
                    assert_no_secret(error)


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("https://sre:§@[2001:db8::1]:6443/k8s?key=§#§", "https://***@[2001:db8::1]:6443/k8s"),
        ("redis+sentinel://:§@one:26379,two/shop", "redis+sentinel://***@one:26379,two/shop"),
        ("unix:///run/redis@node.sock?password=§@§", "unix:///run/redis@node.sock"),
        ("redis://§/§@cache", "redis://***"),
        ("redis://sre:§", "redis://***"),
    ],
)
def test_what_is_shown_of_a_url(url, shown):
    assert without_secrets(url.replace("§", SECRET)) == shown


def test_config_show_hides_the_secret_of_every_setting():
    values = {name: SECRET for name, field in Settings.model_fields.items() if "SecretStr" in str(field.annotation)}
    values |= {name: f"{scheme}://sre:64999/{SECRET}@example.test" for name, scheme in schemes_by_setting().items()}
    values |= {"webhooks": f"https://chat.example/{SECRET}@{SECRET}", "runbook_url": f"https://wiki?key={SECRET}"}
    shown = printed("config", "show", env={f"PROBEWATCH_{name.upper()}": value for name, value in values.items()})
    assert {each["key"]: each["value"] for each in shown}["webhooks"] == ["https://chat.example/***"]
    assert_no_secret(shown)


@pytest.mark.parametrize("value", [f"*{SECRET}", f"!{SECRET} x", f"!{SECRET}!x y", f"!!int {SECRET}", f"[{SECRET}]"])
def test_a_password_that_yaml_misreads_is_not_quoted(tmp_path, value):
    (tmp_path / "config.yaml").write_text(f"kafka_password: {value}\n")
    with pytest.raises(ProbewatchError, match=r"config\.yaml") as raised:
        load({}, tmp_path / "config.yaml")
    assert_no_secret(raised.value)


@pytest.mark.parametrize("form", ["redis://:{}@127.0.0.1:1", "redis+sentinel://:{}@127.0.0.1:1/shop", "unix://:{}@/no"])
def test_a_redis_password_that_needs_escaping_is_refused_and_not_quoted(form):
    for password in (each for each in PASSWORDS if set(each) & set("/?#")):
        with pytest.raises(ProbewatchError, match="write / as %2F") as raised:
            ViewWriter(Settings(redis=form.format(password)), 10)
        assert_no_secret(raised.value)


async def test_an_escaped_redis_password_works(folder, outside_programs):
    password = f"{SECRET}/?#@[]"
    with Redis(folder, "--requirepass", password) as redis:
        writer = ViewWriter(Settings(redis=redis.url.replace("//", f"//:{quote(password, safe='')}@")), 10)
        assert await writer.write(snapshot(1, 2e9)) == "written"
        await writer.aclose()


def test_a_redis_that_repeats_the_login_is_not_quoted(folder, outside_programs):
    with Redis(folder, "--rename-command", "AUTH", "", "--rename-command", "HELLO", "") as redis:
        done = probewatch("ready", "shop/web", redis=redis.url, env={"PROBEWATCH_REDIS_PASSWORD": SECRET})
    assert_one_line_error(done, "unknown command")
    assert_no_secret(done.stderr)


class _Echo(BaseHTTPRequestHandler):
    """It repeats the request in words that mark nothing as a secret: whole, cut short, and in capitals."""

    def do_GET(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        values = [self.path, *(self.headers.get(name, "-").split()[-1] for name in ("Authorization", "X-Tenant"))]
        said = "no use for " + " ".join(f"{each} {each[:-2]} {each.upper()}" for each in values)
        body = json.dumps({"message": said, "error": said}).encode()
        if self.server.status == 200:
            body = ExportLogsServiceResponse(partial_success={"error_message": said}).SerializeToString()
        if self.server.status:
            self.send_response(self.server.status)
            self.end_headers()
        self.wfile.write(body + b"\r\n" * (not self.server.status))

    do_POST = do_CONNECT = do_GET  # noqa: N815 - the names are http.server's

    def log_message(self, *_):
        pass


@pytest.fixture
def echo():
    with ServerInThread(("127.0.0.1", 0), _Echo) as server:
        server.status = 400
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.url_with_login = server.url.replace("//", f"//sre:{SECRET}@")
        yield server


@pytest.mark.parametrize("status", [403, 500, None], ids=["403", "500", "not HTTP"])
@pytest.mark.parametrize("login", ["token", "URL", "both", "proxy", "bad proxy"])
async def test_an_api_server_that_repeats_the_login_is_not_quoted(echo, status, login):
    echo.status = status
    token = f"Bearer {SECRET}" if login in ("token", "both") else None
    server = echo.url_with_login if login in ("URL", "both") else echo.url
    proxy = {"proxy": echo.url_with_login, "bad proxy": f"http://sre:{SECRET}/x@127.0.0.1:1"}.get(login)
    if proxy:
        server = server.replace("http", "https")
    async with Api(Credentials(server, None, None, None, lambda: token, proxy=proxy)) as api:
        with pytest.raises(ProbewatchError, match=f"127.0.0.1:{echo.server_port}") as raised:
            await api.json("GET", "/api/v1/pods")
    assert_no_secret(raised.value)


@pytest.mark.parametrize("status", [200, 400])
@pytest.mark.parametrize("place", ["header", "token", "login", "path", "query"])
async def test_an_otlp_receiver_that_repeats_the_login_is_not_quoted(echo, tmp_path, caplog, status, place):
    echo.status = status
    (tmp_path / "headers").write_text(f"X-Tenant: {SECRET}")
    (tmp_path / "token").write_text(SECRET)
    options = {
        "header": {"otlp_headers_file": tmp_path / "headers"},
        "token": {"otlp_token_file": tmp_path / "token"},
        "login": {"otlp_endpoint": echo.url_with_login},
        "path": {"otlp_endpoint": f"{echo.url}/{SECRET}"},
        "query": {"otlp_endpoint": f"{echo.url}?tenant={SECRET}"},
    }
    said = ""
    async with aiohttp.ClientSession() as session:
        receiver = Receiver(Settings(**{"otlp_endpoint": echo.url} | options[place]), session)
        try:
            await receiver.send([logs_of(change("failed", second), 0) for second in range(2)])
        except ProbewatchError as error:
            said = str(error)
    assert "no use for" in said + caplog.text
    assert_no_secret(said + caplog.text)


async def test_a_proxy_before_serve_that_repeats_the_token_is_not_quoted(echo):
    with pytest.raises(ProbewatchError, match="no use for") as raised:
        await Server(Settings(server=echo.url, web_token=SECRET), None).__aenter__()
    assert_no_secret(raised.value)


def test_no_secret_is_in_the_log_or_on_the_page_of_serve_or_in_what_doctor_says(echo, services):
    echo.status = 500
    url = echo.url_with_login
    receivers = {"alertmanagers": url, "webhooks": f"{url}/{SECRET}", "notify": url.replace("http", "json")}
    receivers["heartbeat_url"] = f"{url}/{SECRET}"
    served = Served(services, api_server=url, page_url=url, log_level="debug", **receivers)
    until(lambda: "no use for" in served.text("status"), "the API server's answer")
    assert_no_secret([served.text(address) for address in ("", "status", "metrics", "api/v1/problems")])
    assert_no_secret(served.process.output())

    kafka = {"kafka": f"127.0.0.1:{free_port()}", "kafka_sasl": "OAUTHBEARER", "kafka_oauth_url": url}
    others = {"api_server": url, "kubelet_url": url, "node": "node-a", "redis": f"redis://:{SECRET}/x@127.0.0.1:1"}
    done = probewatch("doctor", env={"PROBEWATCH_KAFKA_PASSWORD": SECRET}, output="json", **kafka | others)
    assert (done.returncode, "write / as %2F" in done.stdout) == (1, True)
    assert_no_secret(done.stdout + done.stderr)
