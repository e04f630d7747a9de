"""docker-compose.yml's own commands and variables, against local servers. No image is built."""

import json
import re
import sys
import urllib.request

import pytest

from probewatch.cli.commands.serving import serve
from probewatch.client import Client
from probewatch.settings import Settings
from probewatch.web.access import check_settings
from tests.servers.alerts import Alertmanager, Receiver
from tests.servers.programs import free_port, program, run
from tests.support.commands import PROBEWATCH, ROOT, probewatch
from tests.support.topics import Topics
from tests.support.waiting import until


def compose_services():
    return json.loads(run(program("docker-compose"), "config", "--format=json", cwd=ROOT))["services"]


def test_ports_are_on_loopback_and_every_server_has_a_health_check(outside_programs):
    described = compose_services()
    assert {port["host_ip"] for service in described.values() for port in service.get("ports", ())} == {"127.0.0.1"}
    assert [name for name, service in described.items() if "healthcheck" not in service] == ["topics"]


def test_serve_accepts_the_address_to_which_docker_forwards_the_page(outside_programs):
    """The test below moves it to loopback, where it needs no login."""
    web = compose_services()["web"]
    settings = Settings(**{name: value for name, value in _serve_options(web).items() if name in Settings.model_fields})
    host, _, port = settings.listen.rpartition(":")
    assert (host, int(port)) == ("0.0.0.0", web["ports"][0]["target"])
    check_settings(settings, host)
    assert str(settings.history_file.parent) == web["volumes"][0]["target"]


def _serve_options(service):
    given = serve.make_context("serve", service["command"][1:]).params
    return {name: value for name, value in given.items() if value is not None}


@pytest.mark.own_kafka
def test_every_service_follows_the_recording_and_the_examples_work(kafka, redis, services, folder):
    with Receiver() as receiver, Alertmanager(folder, receiver.url) as alertmanager:
        recording = f"127.0.0.1:{free_port()}"
        page = f"127.0.0.1:{free_port()}"
        local = {"kafka:19092": kafka.address, "redis://redis:6379": redis.url, "/var/lib/probewatch": str(folder)}
        local |= {"http://alertmanager:9093": alertmanager.url, "recording:8080": recording, "0.0.0.0:8080": recording}
        local |= {"0.0.0.0:9480": page, "127.0.0.1:9480": page}

        def start(name):
            places = local | {"127.0.0.1:9470": f"127.0.0.1:{free_port()}"}

            def here(text):
                return re.sub("|".join(places), lambda found: places[found[0]], text)

            service = ours.pop(name)
            variables = {key: here(value) for key, value in service["environment"].items()}
            started = services.start_command([*PROBEWATCH, *map(here, service["command"])], name, variables)
            if check := service.get("healthcheck"):
                checks.append([sys.executable, *map(here, check["test"][2:])])
            return started

        ours = {name: service for name, service in compose_services().items() if "build" in service}
        checks = []
        assert start("topics").process.wait() == 0
        running = {name: start(name) for name in ("recording", *(name for name in ours if name != "recording"))}
        assert running.keys() == {
            "recording",
            "agent",
            "collector",
            "compactor",
            "correlator",
            "view",
            "alerter",
            "publisher",
            "web",
        }
        consumer = services.start_command(
            [sys.executable, ROOT / "examples/consume_changes.py", kafka.address], "example"
        )

        topics = Topics(kafka, prefix="probewatch.", create=False)
        topics.wait_for("warning", pod="redirected")
        until(lambda: "never-ready" in json.dumps(receiver.bodies("/")), "a page", 90)
        until(lambda: "Event on never-ready" in running["recording"].output(), "an Event")
        until(lambda: "flapper readiness 'HTTP probe failed" in consumer.output(), "the example consumer")
        assert json.load(urllib.request.urlopen(f"{alertmanager.url}/api/v2/alerts"))
        assert f"http://{page}/" in json.dumps(receiver.bodies("/"))
        until(lambda: b"never-ready" in urllib.request.urlopen(f"http://{page}/").read(), "the problem on the page")
        assert probewatch("ready", "default/steady", redis=redis.url).returncode == 0
        for pod, advice in (("steady", "route\n"), ("never-ready", "avoid\n")):
            assert (
                run(sys.executable, ROOT / "examples/route.py", redis.url, Client(redis.url).pod("default", pod).ips[0])
                == advice
            )
        for check in checks:
            run(*check)
