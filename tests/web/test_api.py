"""The HTTP API and who may use it, and that the commands, the API and the page agree."""

import html
import json
import re
import subprocess
import sys
from base64 import b64encode
from pathlib import Path

import pytest

from probewatch.core.links import link
from probewatch.embedded.demo import CAUSES
from probewatch.web.http_server import MAX_CONNECTIONS
from probewatch.web.pages.words import evidence
from tests.support.commands import DEMO, assert_one_line_error, environment, probewatch
from tests.support.connections import idle_connections, is_closed
from tests.support.records import event
from tests.support.serving import Served
from tests.support.waiting import until

pytestmark = pytest.mark.long

TOKEN = "correct-horse-battery"


def cards(page, kind):
    """The id and the text of each."""
    found = re.findall(rf'(?s)<article class="card {kind}[^>]* id="{kind}/([^"]+)">(.*?)</article>', page)
    return {name: html.unescape(re.sub(r"<[^>]+>", "", text)) for name, text in found}


def from_both(served, recording, *words):
    """Returns what both print."""
    direct = probewatch(*words, recording=recording)
    asked = probewatch(*words, server=served.url)
    assert (asked.returncode, asked.stdout) == (direct.returncode, direct.stdout), asked.stderr
    return direct.stdout


def records_from_both(served, recording, command):
    return [json.loads(line) for line in from_both(served, recording, command, "-o", "json").splitlines()]


@pytest.fixture
def events(folder):
    (folder / "events.json").write_text(json.dumps(event()))
    return folder / "events.json"


def test_the_commands_the_api_and_the_page_agree_on_problems(demo):
    problems = records_from_both(demo, CAUSES, "status")
    page = cards(demo.text(""), "problem")
    assert demo.items("problems", limit=3) == problems
    assert list(page) == [f"default/{each['namespace']}/{each['workload']}/{each['reason']}" for each in problems]
    assert len(page) > 3
    for problem, text in zip(problems, page.values(), strict=True):
        assert all(each in text for each in (problem["message"], problem["next_command"], *problem["pods"]))
    assert "problems in" in from_both(demo, CAUSES, "status")
    assert "No pod was found" in from_both(demo, CAUSES, "status", "-n", "misspelt")


def test_the_commands_the_api_and_the_page_agree_on_incidents(demo):
    incidents = records_from_both(demo, CAUSES, "incidents")
    page = cards(demo.text("incidents"), "incident")
    assert demo.items("incidents", limit=4) == incidents
    assert list(page) == [f"default/{each['incident_id']}" for each in incidents]
    assert len(page) > 4
    for each in incidents:
        own = html.unescape(demo.text(link("incident", id=each["incident_id"])))
        assert all(evidence(sentence) in own for sentence in each["evidence"])


def test_the_commands_the_api_and_the_page_agree_on_findings(demo):
    findings = records_from_both(demo, CAUSES, "advise")
    page = cards(demo.text("findings"), "finding")
    assert demo.items("findings", limit=2) == findings
    assert len(page) > 5
    for finding, text in zip(findings, page.values(), strict=True):
        assert all(
            each in text for each in (finding["summary"], finding["backtest"], *map(evidence, finding["evidence"]))
        )
    assert "startupProbe" in from_both(demo, CAUSES, "advise", "deploy/gorse", "-n", "default", "--patch")


def test_the_command_the_api_and_the_page_agree_on_a_history_with_outages(services):
    served = Served(services, recording=DEMO)
    for target in ("node/lab-node", "namespace/default"):
        assert "kubelet_restarted" in from_both(served, DEMO, "explain", target)
    printed = from_both(served, DEMO, "explain", "default/slow-start", "-o", "json")
    explanation, *records = map(json.loads, printed.splitlines())
    page = html.unescape(served.text(link("pod", namespace="default", pod="slow-start")))
    changes = [each for each in records if each["schema"] == "change.v1"]
    assert served.items("changes", pod="slow-start", limit=3)[::-1] == [each for each in changes if each["pod"]]
    assert re.findall(r'<tr id="change/(\w+)"', page)[::-1] == [each["id"] for each in changes]
    assert explanation["verdict"] and all(sentence in page for sentence in explanation["verdict"])


@pytest.mark.parametrize(
    "query",
    ["limit=0", "limit=1001", "limit=many", "since=yesterday", "until=2h&since=1h", "cursor=junk", "namepsace=shop"],
)
def test_a_bad_parameter_is_named(demo, query):
    for route in ("changes", "summaries", "problems", "incidents", "findings", "availability"):
        status, text, _ = demo.get(f"api/v1/{route}?{query}")
        assert (status, json.loads(text)["parameter"]) == (400, query.partition("=")[0]), text


def test_the_page_names_a_bad_parameter_too_and_nothing_takes_a_write(demo):
    for address, named in (("findings?since=yesterday", "since: "), ("pod?namespace=default", "pod: ")):
        status, text, _ = demo.get(address)
        assert (status, named in text) == (400, True)
    assert demo.get("?utm_source=chat")[0] == 200
    assert {demo.get(each, method)[0] for each in ("", "api/v1/changes") for method in ("POST", "DELETE")} == {405}


def test_schemathesis_finds_no_fault(demo, tmp_path, outside_programs):
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{demo.url}/openapi.json", f"--url={demo.url}"]
    options = [f"--checks={checks}", "--max-examples=30", "--seed=1", "--phases=examples,coverage,fuzzing"]
    done = subprocess.run(
        [*command, *options], capture_output=True, text=True, cwd=tmp_path, env=environment(no_proxy="127.0.0.1")
    )
    assert done.returncode == 0, done.stdout[-3000:]
    assert "Tested: 8" in done.stdout
    assert "ERROR" not in demo.process.output().upper()


def test_on_loopback_a_foreign_host_is_refused(demo):
    for host in ("localhost:1234", "[::1]", "127.0.0.1"):
        assert demo.get("api/v1/clusters", Host=host)[0] == 200
    for host in ("evil.example", "localhost.evil.example", "127.0.0.1.evil.example:80", "[", ""):
        assert {demo.get(each, Host=host)[0] for each in ("", "api/v1/clusters", "metrics")} == {403}
    assert "default-src 'none'" in demo.get("")[2]["Content-Security-Policy"]


@pytest.mark.parametrize("said", [b"", b"GET /heal", b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n"])
def test_idle_connections_make_room_for_a_reader(demo, said):
    with idle_connections(demo.url, MAX_CONNECTIONS + 44, said) as connections:
        assert [demo.get(each)[0] for each in ("healthz", "readyz", "api/v1/clusters")] == [200] * 3
        assert sum(not is_closed(each) for each in connections) < MAX_CONNECTIONS
        assert not is_closed(connections[-1])


def test_a_connection_that_says_nothing_is_closed(demo):
    with idle_connections(demo.url, 1) as (connection,):
        until(lambda: is_closed(connection), "the server to close it")


def test_a_token_and_a_prefix(services, folder, events):
    (folder / "token").write_text(f"{TOKEN}\r\n")
    options = {"web_token_file": folder / "token", "path_prefix": "/pw/", "page_url": "https://sre.example/pw"}
    served = Served(services, recording=events, **options)
    basic = b64encode(f"anybody:{TOKEN}".encode()).decode()
    for address in ("pw/", "pw/api/v1/changes", "api/v1/changes", "pw/static/page.js", "pw/openapi.json", "pw"):
        for wrong in ("", f"Bearer {TOKEN}x", "Bearer é", "Basic !", f"Basic {TOKEN}"):
            assert served.get(address, Authorization=wrong)[0] == 401
        for right in (f"Bearer {TOKEN}", f"Basic {basic}"):
            assert served.get(address, Authorization=right, Host="sre.example")[0] == 200
    assert {served.get(each)[0] for each in ("healthz", "readyz")} == {200}
    for address in ("metrics", "status", "pw/metrics"):
        assert (served.get(address)[0], served.get(address, Authorization=f"Bearer {TOKEN}")[0]) == (401, 200)
    server = f"{served.url}/pw"
    assert_one_line_error(probewatch("explain", "shop/web", server=server), "needs its token")
    assert "timeout" in probewatch("explain", "shop/web", server=server, web_token_file=folder / "token").stdout
    (folder / "token").write_text("")
    assert served.get("pw/", Authorization="Bearer ")[0] == 503
    assert TOKEN not in served.process.output()


def test_mistakes_are_refused_in_one_line(demo, events):
    def serve(*words, **options):
        return probewatch("serve", *words, recording=events, **options)

    assert_one_line_error(serve(listen="0.0.0.0:0"), "--web-token-file", "--login-by-proxy")
    assert_one_line_error(serve(env={"PROBEWATCH_WEB_TOKEN": "short"}), "at least 16")
    assert_one_line_error(serve(listen=demo.url[7:]), "already in use")
    assert_one_line_error(serve(notify="json://127.0.0.1:1"), "probewatch alerter")
    assert_one_line_error(probewatch("status", server="http://127.0.0.1:1"), "cannot reach")
    assert_one_line_error(probewatch("status", server=f"{demo.url}/elsewhere"), "Check --server")


def test_the_agent_loads_neither_the_web_framework_nor_chat():
    code = "import sys, probewatch.cli.commands.services, probewatch.agent.service; print(*sys.modules)"
    loaded = set(subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout.split())
    assert loaded & {"aiokafka", "fastapi", "starlette", "uvicorn", "apprise"} == {"aiokafka"}
