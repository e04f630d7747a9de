"""`serve` on a real broker."""

import time

import pytest
from playwright.sync_api import expect

from probewatch.contracts.records import Change
from probewatch.contracts.times import HOUR, hour_of
from tests.model.simulation import TEN_O_CLOCK
from tests.servers.browser import open_page
from tests.support.commands import assert_one_line_error, printed, probewatch
from tests.support.history import incident, summary
from tests.support.serving import Served
from tests.support.storms import pod_change, unready_pods
from tests.support.topics import POISON
from tests.support.waiting import until

PATIENCE = 60_000


def unsure(served, route="problems"):
    return " ".join(served.json(route)["basis"]["unsure"])


def test_it_follows_two_clusters_and_a_kill_loses_and_repeats_nothing(topics, agents, services):
    changes = [*unready_pods(3000, 30, cluster="east"), *unready_pods(4, 2, cluster="west")]
    hour = (hour_of(time.time()) - TEN_O_CLOCK) / HOUR - 1
    topics.send("changes", b"junk", key=POISON)
    agents.report(*changes[:1500])
    served = Served(services, **topics.options)
    until(lambda: served.json("changes")["items"], "the first rows")
    served.process.kill()
    agents.report(*changes[1500:])
    changes = [Change.model_validate(each) for each in topics.wait_for("pod_unready", count=len(changes))]
    topics.send("changes", *changes[1000:2000])
    topics.send("summaries", summary(hour, cluster="west", failures=7, revision=2), summary(hour, cluster="west"))
    topics.send("incidents", incident("one").model_copy(update={"cluster": "west"}))
    served.start()
    until(lambda: [each["pods"] for each in served.items("clusters")] == [3000, 4], "every pod")
    until(lambda: served.items("incidents", cluster="west") and served.items("summaries"), "the other topics")
    until(lambda: len(served.items("changes", limit=1000)) >= len(changes), "every change")

    assert sorted(each["id"] for each in served.items("changes", limit=1000)) == sorted(each.id for each in changes)
    assert [each["failures"] for each in served.items("summaries")] == [7]
    assert_one_line_error(probewatch("status", server=served.url), "east, west", "--cluster")
    until(lambda: not unsure(served), "a sure answer")
    assert agents.compactor.terminate() == 0
    until(lambda: "the compactor is down" in unsure(served), "the doubt", 30)
    direct = probewatch("status", cluster="east", output="json", **topics.options)
    asked = probewatch("status", cluster="east", output="json", server=served.url)
    assert (asked.returncode, asked.stdout, asked.stderr) == (1, direct.stdout, direct.stderr)
    assert len(asked.stdout.splitlines()) == 30
    assert "No correlator" in served.json("incidents")["basis"]["unsure"][-1]

    assert served.process.terminate() == 0
    served.start()
    until(lambda: [each["pods"] for each in served.items("clusters")] == [3000, 4], "every pod")
    until(
        lambda: "catching up" not in unsure(served, "changes") and "Kafka" not in unsure(served, "changes"), "the end"
    )
    assert served.metric("probewatch_consumed_records_total", "changes") == 0


def test_the_page_and_the_command_tell_two_clusters_apart(topics, agents, services, browser):
    def both(kind, age):
        return [pod_change(kind, "web", age=age, cause="readiness_probe", cluster=name) for name in ("east", "west")]

    agents.report(*both("found_ready", 20), *both("pod_unready", 15), both("pod_ready", 10)[1])
    served = Served(services, **topics.options)
    with open_page(browser) as page:
        page.goto(served.url)
        expect(page.locator(".problem")).to_contain_text("east", timeout=PATIENCE)
        rows = page.locator("#workloads tbody tr")
        expect(rows.locator(".state")).to_have_text(["0 of 1 ready", "1 of 1 ready"], timeout=PATIENCE)
        expect(rows.last.locator("td.down")).to_have_text("5s")
        page.locator("#span").click()
        page.get_by_label("Cluster").select_option("west")
        page.get_by_role("button", name="Apply").click()
        expect(page.locator("h1")).to_have_text("All is well", timeout=PATIENCE)
        rows.get_by_role("link").click()
        expect(page.locator("#heading")).to_contain_text("of cluster west")
        expect(page.locator("#totals")).to_contain_text("5sdown, in 1 outage")
    (direct,) = printed("availability", cluster="west", **topics.options)
    (asked,) = served.items("availability", cluster="west")
    assert direct["seconds_down"] == asked["seconds_down"] == pytest.approx(5, abs=0.1)
    assert direct["seconds_unknown"] > 23 * HOUR


def test_it_keeps_to_its_clusters_and_says_when_kafka_deleted_what_it_had_not_read(topics, agents, services):
    agents.report(*unready_pods(1, 1, cluster="other"), *unready_pods(1, 1))
    served = Served(services, clusters="default", **topics.options)
    until(lambda: served.items("problems") and served.items("changes"), "a problem")
    assert [each["name"] for each in served.items("clusters")] == ["default"]
    assert "lost" not in unsure(served, "changes")
    served.process.terminate()
    agents.report(*unready_pods(1, 1, "pod_ready"))
    topics.wait_for("pod_ready")
    topics.expire("changes")
    agents.report(pod_change("pod_ready", "w1"))
    served.start()
    until(lambda: "Changes were lost in Kafka" in unsure(served, "changes"), "the doubt about the history")
    until(lambda: served.items("changes", workload="w1"), "what was left")
    until(lambda: not served.items("problems") and not unsure(served), "the true present")


def test_it_goes_on_when_the_changes_come_back_with_fewer_partitions(kafka, topics, services):
    topics.send("changes", *unready_pods(20, 20))
    served = Served(services, **topics.options)
    until(lambda: len(served.items("changes")) == 20, "the rows")
    assert served.process.terminate() == 0
    topics.recreate("changes", partitions=1)
    topics.send("changes", pod_change("pod_ready", "later"))
    served.start()
    until(lambda: len(served.items("changes")) == 21, "the new row")
    assert "Changes were lost in Kafka" in unsure(served, "changes")


@pytest.mark.own_kafka
def test_the_page_follows_changes_and_keeps_the_readers_place_and_says_when_it_is_stale(
    kafka, topics, agents, services, browser
):
    agents.report(*unready_pods(30, 30))
    served = Served(services, **topics.options)
    with open_page(browser) as page:
        page.goto(served.url)
        expect(page.locator("h1")).to_have_text("30 problems", timeout=PATIENCE)
        agents.compactor.terminate()
        expect(page.locator("#unsure")).to_contain_text("the compactor is down", timeout=PATIENCE)
        agents.compactor.start()
        card = page.locator("[id$='/w20/readiness_probe']")
        card.locator("summary").click()
        card.locator("code").select_text()
        card.get_by_role("button").focus()
        top = card.bounding_box()["y"]

        # Older problems go above it, and a later one leaves.
        worse = [pod_change("pod_unready", f"old{n}", age=99, cause="readiness_probe") for n in range(6)]
        silent = pod_change("node_silent", "").model_copy(update={"pod": None, "pod_uid": None, "namespace": None})
        agents.report(*worse, pod_change("pod_ready", "w29", number=29, node="node-0"), silent)
        expect(page.locator("h1")).to_have_text("35 problems", timeout=PATIENCE)
        expect(page.locator("#unseen-nodes")).to_contain_text("agent silent", timeout=PATIENCE)
        assert abs(card.bounding_box()["y"] - top) <= 2
        expect(card.get_by_role("button")).to_be_focused()
        assert page.evaluate("getSelection().toString()").strip() == "probewatch explain shop/w20-20"
        assert page.title() == "35 problems · probewatch"

        with kafka.paused():
            expect(page.locator("#unsure")).to_contain_text("since", timeout=PATIENCE)
        agents.report(*unready_pods(29, 30, "pod_ready"))
        expect(page.locator("h1")).to_have_text("6 problems", timeout=PATIENCE)
        expect(page.locator("#unsure")).not_to_contain_text("since", timeout=PATIENCE)
