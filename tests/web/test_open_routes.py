"""With a token set, no route that needs none names a namespace or a workload."""

import json
import time

import pytest

from probewatch.contracts.times import to_datetime
from tests.servers.large_api_server import LargeApiServer
from tests.servers.programs import accepts, free_port
from tests.servers.receivers import Receivers
from tests.support.commands import assert_one_line_error, probewatch
from tests.support.connections import idle_connections
from tests.support.records import change
from tests.support.serving import Served, get
from tests.support.waiting import until

TOKEN = "correct-horse-battery"
LOGIN = {"Authorization": f"Bearer {TOKEN}"}
ROUTES = ("", "healthz", "readyz", "metrics", "status", "openapi.json")


@pytest.fixture
def token_file(folder):
    (folder / "token").write_text(TOKEN)
    return folder / "token"


def open_routes(url):
    replies = {route: get(f"{url}/{route}") for route in ROUTES}
    return {route: text for route, (status, text, _) in replies.items() if status == 200}


def start_listening(services, name, **options):
    port = free_port()
    process = services.start(name, listen=f"127.0.0.1:{port}", **options)
    until(lambda: accepts(port), f"the {name}")
    return process, f"http://127.0.0.1:{port}"


def a_kill():
    return change("restarted", time=to_datetime(time.time()), cause="liveness_probe", container="app", probe="liveness")


def test_a_standalone_page_with_a_port_for_monitoring(services, token_file):
    monitoring = f"http://127.0.0.1:{free_port()}"
    with LargeApiServer(1, 2) as api:
        options = {"web_token_file": token_file, "monitoring_listen": monitoring[7:], "per_pod_metrics": True}
        served = Served(services, api_server=api.url, **options)
        until(lambda: json.loads(served.get("api/v1/problems", **LOGIN)[1])["basis"]["pods"], "the pods' listing")
        api.turn_unready([0])
        until(lambda: "checkout" in get(f"{monitoring}/metrics", **LOGIN)[1], "the workload's series")
        assert open_routes(served.url).keys() == {"healthz", "readyz"}
        assert open_routes(monitoring).keys() == {"healthz", "readyz", "status"}
        assert "checkout" not in str(open_routes(monitoring))
        assert {served.get(route, **LOGIN)[0] for route in ("metrics", "status")} == {404}
        with idle_connections(monitoring, 300):
            assert get(f"{monitoring}/healthz")[0] == 200


def test_the_alerters_metrics(topics, agents, services, token_file):
    agents.report(change("pod_unready", time=to_datetime(time.time())))
    _, url = start_listening(services, "alerter", web_token_file=token_file, **topics.options)
    until(lambda: 'namespace="shop"' in get(f"{url}/metrics", **LOGIN)[1], "the workload's series")
    assert open_routes(url).keys() == {"healthz", "readyz", "status"}
    assert "shop" not in str(open_routes(url))
    for wrong in (f"Bearer {TOKEN}x", "Bearer é", "Basic é"):
        assert get(f"{url}/metrics", Authorization=wrong)[0] == 401
    token_file.write_text("")
    assert get(f"{url}/metrics", Authorization="Bearer ")[0] == 503
    refused = probewatch("alerter", listen="127.0.0.1:0", web_token_file=token_file, **topics.options)
    assert_one_line_error(refused, "at least 16")


@pytest.mark.parametrize("status", [403, 500])
def test_a_trouble_in_one_namespace_is_named_only_in_the_log(topics, services, status):
    topics.send("changes", a_kill())
    with Receivers() as api:
        api.status_for = lambda path, body: status
        publisher, url = start_listening(services, "publisher", api_server=api.url, **topics.options)
        (trouble,) = until(lambda: json.loads(get(f"{url}/status")[1])["troubles"], "the trouble").values()
        assert str(status) in trouble
        assert "shop" not in str(open_routes(url))
        assert "shop" in publisher.output()
