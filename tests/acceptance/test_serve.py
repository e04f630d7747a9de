"""`serve` with only a kubeconfig, on a real node, with its page open in a real Chromium."""

import json
import time
from datetime import datetime

from playwright.sync_api import expect

from tests.servers.browser import chromium, open_page
from tests.servers.chat import ChatServer
from tests.servers.node import NAME
from tests.support.commands import pick, probewatch
from tests.support.secrets import SECRET
from tests.support.serving import Served
from tests.support.waiting import until

PATIENCE = 60_000
HOSTILE = "<img src=x onerror=alert(1)> <!channel>"


def test_a_broken_probe_is_shown_and_notifies_once_and_the_history_outlives_a_kill(node, workloads, services):
    command = ["sh", "-c", f"/controls/cgi-bin/probe web.app.readiness || {{ echo '{HOSTILE}'; false; }}"]
    workloads.start(workloads.pod("web", readiness={"exec": {"command": command}}), workloads.pod("short-lived"))
    with ChatServer() as chat, chromium() as browser, open_page(browser) as page:
        rules = {"PROBEWATCH_RULES": json.dumps({"PodUnready": {"for": "2s"}})}
        served = Served(services, kubeconfig=node.kubeconfig, notify=f"json://{chat.address}/hook", env=rules)
        page.goto(served.url)
        expect(page.locator("h1")).to_have_text("All is well", timeout=PATIENCE)

        workloads.fail("web")
        expect(page.locator(".problem")).to_contain_text(HOSTILE, timeout=PATIENCE)
        assert page.locator("main img").count() == 0
        asked, direct = (
            json.loads(probewatch("status", output="json", **source).stdout)
            for source in ({"server": served.url}, {"kubeconfig": node.kubeconfig})
        )
        assert asked | {"since": None} == direct | {"since": None}
        until(lambda: chat.bodies, "the message")
        # The state is saved right after a message. A later change that can be read shows that this has been done.
        workloads.start(workloads.pod("later"))
        until(lambda: served.items("changes", pod="later"), "a later change")
        before = served.items("changes", pod="web")

        killed_at = time.time()
        served.process.kill()
        expect(page.get_by_role("alert")).to_contain_text("Disconnected", timeout=PATIENCE)
        node.kubectl("delete", "pod", "short-lived", "--force")
        started_at = time.time()
        served.start()
        expect(page.get_by_role("alert")).to_be_hidden(timeout=PATIENCE)
        (gap,) = until(lambda: served.items("changes", kind="gap"), "the gap")
        assert served.items("changes", pod="web")[-len(before) :] == before
        assert len(pick(before, "pod_unready")) == 1
        began = datetime.fromisoformat(gap["time"]).timestamp()
        assert began <= killed_at < started_at <= began + gap["duration_seconds"]
        assert (gap["cause"], len(served.items("changes", pod="short-lived", kind="gone"))) == ("not_running", 1)
        expect(page.locator("h1")).to_have_text("1 problem")

        workloads.mend("web")
        expect(page.locator("h1")).to_have_text("All is well", timeout=PATIENCE)
        until(lambda: chat.bodies[-1]["type"] == "success", "the message of the end")
        page.locator("#latest").get_by_role("link", name="web").first.click()
        expect(page.locator(".lane .span.unseen")).to_have_count(1)
        expect(page.locator("#changes")).to_contain_text("probewatch was not running")
    assert [each["type"] for each in chat.bodies] == ["failure", "success"]
    assert len(served.items("changes", pod="web", kind="pod_unready")) == 1


def test_the_command_of_a_probe_that_times_out_reaches_neither_a_history_nor_a_recording(
    node, workloads, services, folder
):
    served = Served(services, kubeconfig=node.kubeconfig, history_file=folder / "history")
    sources = {"kubeconfig": node.kubeconfig, "node": NAME, "kubelet_log": node.kubelet_log}
    services.start("record", str(folder / "recording"), **sources)
    readiness = {"exec": {"command": ["sh", "-c", "sleep 5", SECRET]}, "timeoutSeconds": 1}
    node.apply(workloads.pod("slow", readiness=readiness))

    def recorded():
        return {path.name: path.read_text() for path in folder.glob("recording/*")}

    until(
        lambda: all("timed out" in recorded().get(name, "") for name in ("kubelet.log", "events.jsonl")), "both files"
    )
    until(lambda: pick(served.items("changes", pod="slow"), failure_class="timeout"), "the timeout")
    assert SECRET in node.kubelet_log.read_text()
    assert served.process.terminate() == 0
    history = (folder / "history").read_bytes()
    assert (b"sh -c sleep [redacted]" in history, SECRET.encode() in history) == (True, False)
    assert [name for name, text in recorded().items() if SECRET in text] == []
