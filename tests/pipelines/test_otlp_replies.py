"""What the exporter does with each answer."""

import time
from collections import Counter
from email.utils import formatdate
from itertools import cycle
from types import SimpleNamespace

import aiohttp
import pytest
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceResponse
from prometheus_client import REGISTRY

from probewatch.errors import ProbewatchError
from probewatch.exporter import receiver
from probewatch.exporter.log_records import logs_of
from probewatch.settings import Settings
from tests.servers.otlp_stand_in import HANG_UP, OtlpStandIn, reply
from tests.support.commands import probewatch
from tests.support.records import change


@pytest.fixture
def server(monkeypatch):
    """The exporter's waits are noted in `waits`, and take no time. `meanwhile` is called during each."""

    async def sleep(seconds):
        server.waits.append(seconds)
        server.meanwhile()

    monkeypatch.setattr(receiver, "asyncio", SimpleNamespace(**vars(receiver.asyncio) | {"sleep": sleep}))
    with OtlpStandIn() as server:
        server.meanwhile = lambda: None
        server.waits = []
        yield server


async def send(server, *replies, changes=3, **settings):
    """Returns the number of records in each request."""
    server.replies = list(replies)
    async with aiohttp.ClientSession() as session:
        sender = receiver.Receiver(Settings(**{"otlp_endpoint": server.url} | settings), session)
        await sender.send([logs_of(change("pod_ready", second), 0) for second in range(changes)])
    return [request.records for request in server.requests]


def counted():
    exported = REGISTRY.get_sample_value("probewatch_exported_changes_total")
    return exported, REGISTRY.get_sample_value("probewatch_dropped_total", {"what": "refused_change"}) or 0


async def test_passing_trouble_is_retried_at_longer_and_longer_intervals(server):
    statuses = [429, 502, 503, 504, HANG_UP, 401, 403, 404, 307]
    assert await send(server, *map(reply, statuses), reply(200, b"<h1>Log in</h1>", "text/html")) == [3] * 11
    for wait, longest in zip(server.waits, [0.5, 1, 2, 4, 8, 16, 30, 30, 30, 30], strict=True):
        assert longest / 2 <= wait <= longest
    assert len(set(server.waits[-4:])) > 1


async def test_retry_after_is_honoured_within_a_bound(server):
    headers = ["90", formatdate(time.time() + 300, usegmt=True), "9" * 400, "soon"]
    await send(server, *(reply(429, retry_after=header) for header in headers))
    assert server.waits[:3] == [90, pytest.approx(300, abs=60), 600]
    assert server.waits[3] <= 4


@pytest.mark.parametrize("status", [400, 413, 422])
async def test_refused_records_are_not_sent_again(server, status):
    with pytest.raises(receiver.RecordsRefusedError, match=f"answered {status}: entry too old"):
        await send(server, reply(status, b"entry too old\n", "text/plain"))
    assert len(server.requests) == 1


@pytest.mark.parametrize("status", [400, 422, 500, 501])
@pytest.mark.parametrize("refusals", [1, 2, 3, 40, 41])
async def test_a_refusal_of_everything_is_an_outage_whenever_it_ends(server, status, refusals):
    await send(server, *[reply(status)] * refusals, changes=1)
    assert len(server.taken) == 1


@pytest.mark.parametrize("backends", ["500 200", "500 500 200", "500 200 200", "500 500 200 500", "400 200"])
async def test_no_change_is_blamed_for_a_bad_backend_in_a_rotation(server, backends):
    statuses = cycle(map(int, backends.split()))
    server.reply_to = lambda _: reply(next(statuses))
    await send(server, changes=1)
    assert len(server.taken) == 1


@pytest.mark.parametrize(("status", "refusals", "checks"), [(500, 22, 8), (400, 4, 1)])
async def test_a_change_is_at_fault_if_it_is_refused_while_checks_are_taken(server, status, refusals, checks):
    server.reply_to = lambda request: reply(status if request.ids else 200)
    async with aiohttp.ClientSession() as session:
        sender = receiver.Receiver(Settings(otlp_endpoint=server.url), session)
        for second in range(2):
            with pytest.raises(receiver.RecordsRefusedError, match=f"answered {status}"):
                await sender.send([logs_of(change("pod_ready", second), 0)])
    assert Counter(len(each.ids) for each in server.requests) == {1: refusals, 0: checks}


async def test_a_change_that_is_rejected_alone_is_refused(server):
    partial = ExportLogsServiceResponse(partial_success={"rejected_log_records": 1, "error_message": "over quota"})
    with pytest.raises(receiver.RecordsRefusedError, match="rejected it: over quota"):
        await send(server, reply(200, partial.SerializeToString()), changes=1)


async def test_a_partial_success_is_counted_and_logged_and_not_retried(server, caplog):
    partial = ExportLogsServiceResponse(partial_success={"rejected_log_records": 1, "error_message": "over quota"})
    exported, dropped = counted()
    assert await send(server, reply(200, partial.SerializeToString())) == [3]
    assert counted() == (exported + 2, dropped + 1)
    assert "rejected 1 of 3 changes: over quota" in caplog.text


async def test_a_rotated_token_is_picked_up_and_no_secret_is_logged(server, tmp_path, caplog):
    token = tmp_path / "token"
    headers = tmp_path / "headers"
    token.write_text("hunter2-old\n")
    headers.write_text("X-Scope-OrgID: shop\r\n\nApi-Key:hunter2: yes\n")
    server.meanwhile = lambda: token.write_text("hunter2-new\n")
    options = {"otlp_token_file": token, "otlp_headers_file": headers}
    endpoint = f"{server.url}/hunter2/?key=hunter2"
    await send(server, reply(401, b"hunter2-old has expired"), reply(HANG_UP), otlp_endpoint=endpoint, **options)
    first, _, last = server.requests
    assert [each.headers["Authorization"] for each in (first, last)] == ["Bearer hunter2-old", "Bearer hunter2-new"]
    assert (last.headers["X-Scope-OrgID"], last.headers["Api-Key"]) == ("shop", "hunter2: yes")
    assert last.path == "/hunter2/v1/logs?key=hunter2"
    assert "answered 401. Check --otlp-token-file" in caplog.text
    assert "hunter2" not in caplog.text


@pytest.mark.parametrize(
    ("setting", "content", "phrase"),
    [
        ("otlp_headers_file", "A: b\nhunter2\n", "line 2 is not a header"),
        ("otlp_headers_file", "A: " + "hunter2" * 10_000, "larger than the limit"),
        ("otlp_token_file", "hunter2\nhunter2", "must hold one token"),
        ("otlp_token_file", "hunter2", "has a login, and a file gives another"),
        ("otlp_ca", "hunter2", "not a usable PEM certificate"),
    ],
    ids=["no header", "too large", "two tokens", "two logins", "no CA"],
)
async def test_a_mistake_in_a_file_is_named_and_not_quoted(server, tmp_path, setting, content, phrase):
    (tmp_path / "file").write_text(content)
    with pytest.raises(ProbewatchError, match=phrase) as raised:
        await send(server, otlp_endpoint=server.url.replace("//", "//sre:hunter2@"), **{setting: tmp_path / "file"})
    assert "hunter2" not in str(raised.value)


def test_config_show_hides_every_part_of_the_endpoint_that_can_be_secret():
    shown = probewatch(
        "config", "show", otlp_endpoint="https://sre:hunter2@logs.example/hunter2?key=hunter2", output="json"
    )
    assert "logs.example" in shown.stdout
    assert "hunter2" not in shown.stdout
