import json
import os
import re
import time

import pytest
from aiokafka import TopicPartition
from aiokafka.admin import RecordsToDelete

from probewatch.adapters.kafka.topics import admin_client
from probewatch.contracts.times import to_datetime
from probewatch.core.selection import select_target
from probewatch.queries.history import History
from probewatch.queries.page import render
from probewatch.queries.verdict import advice, verdict
from tests.servers.programs import program, run
from tests.support.commands import DEMO, printed, probewatch
from tests.support.records import change, event
from tests.support.topics import Topics, finish

MARKUP = '"><img src=x onerror="document.title=1"><script>document.title=1</script></div></table>{{7*7}}'


def history_of(*changes):
    history = History(select_target("default", "shop/web-1", None, None))
    for each in changes:
        history.add(each)
    return history


def test_a_verdict_in_plain_words_then_the_timeline_and_the_hours():
    text = probewatch("explain", "default/slow-start", recording=DEMO).stdout
    assert "Restarted at 09:53: liveness failed 3 times, HTTP 503" in text
    assert text.index("Restarted at") < text.index("pod_unready") < text.index("successes")
    (explanation, *_) = printed("explain", "deploy/checkout", "-n", "default", recording=DEMO)
    assert explanation["verdict"] == ["Was unready at 09:54 for 100s: readiness failed 104 times, HTTP 503."]


def test_probes_that_deserve_a_look():
    hints = advice(
        history_of(
            change("passed", container="app", probe="startup", failures=27, threshold=30),
            change("passed", container="quick", probe="startup", failures=3, threshold=30),
            change("warning", 1, container="app", probe="readiness", message="Probe terminated redirects"),
            change("errored", 2, container="app", probe="liveness", message="no such file"),
        )
    )
    assert [phrase in hint for phrase, hint in zip(("27 of 30", "redirect", "never ran"), hints, strict=True)] == [
        True
    ] * 3


def test_changes_at_one_place_have_one_mark_which_is_the_worst():
    probe = {"container": "app", "probe": "readiness"}
    outage = [change(kind, second, **probe) for second, kind in enumerate(("failing", "failed", "passed"))]
    page = render(history_of(*outage, change("failing", 3500, **probe)))
    assert re.findall(r'class="mark (\w+) l\d+"', page) == ["bad", "doubtful"]
    assert page.count("2 more changes are at this place.") == 1


def test_the_page_draws_lanes_and_keeps_markup_as_text(tmp_path, outside_programs):
    failure = {"container": "app", "probe": "liveness", "message": MARKUP, "failures": 3}
    gap = change("gap", 50, pod=None, duration_seconds=20)
    (tmp_path / "page.html").write_text(
        render(
            history_of(
                change("failing", **failure),
                change("failed", 20, **failure),
                gap,
                change("restarted", 99, container="app"),
            )
        )
    )
    # The page allows no script, so a frame around it does the looking.
    (tmp_path / "frame.html").write_text("""<iframe src="page.html" width="1200" height="900" onload="
        const page = this.contentDocument, mark = page.querySelector('.mark.bad'), details = mark.firstElementChild;
        const hidden = !details.offsetHeight; mark.focus();
        document.title = JSON.stringify([page.title, page.querySelectorAll('img, script').length,
          page.querySelectorAll('.lane').length, page.querySelector('.span.unseen').offsetWidth > 100, hidden,
          details.offsetHeight > 0, [...details.textContent].map(c => c.charCodeAt(0))])"></iframe>""")
    quiet = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
    quiet += ["--disable-component-update", "--disable-sync", *["--no-sandbox"] * (os.geteuid() == 0)]
    options = [f"--user-data-dir={tmp_path}/profile", "--allow-file-access-from-files", "--dump-dom"]
    dom = run(program("chromium", "google-chrome"), *quiet, *options, (tmp_path / "frame.html").as_uri())
    *facts, details = json.loads(re.search("<title>(.*)</title>", dom)[1])
    assert facts == ["shop/web-1 · probewatch", 0, 3, True, True, True]
    assert MARKUP in "".join(map(chr, details))


def test_from_kafka_with_deleted_pods_filters_and_retention(kafka):
    topics = Topics(kafka, partitions=1)
    now = time.time()

    def ago(seconds, kind, **fields):
        return change(kind, time=to_datetime(now - seconds), **fields)

    history = [ago(7200, "pod_ready"), ago(600, "restarted", container="app", cause="oom_killed"), ago(300, "gone")]
    topics.send(
        "changes", *history, history[1], ago(60, "pod_unready", pod="db-0", workload="StatefulSet/db", node="node-b")
    )

    explanation, *records = printed("explain", "deployment/web", "-n", "shop", since="1h", **topics.options)
    assert [record["kind"] for record in records] == ["restarted", "gone"]
    assert ("out of memory" in explanation["verdict"][0], explanation["remarks"]) == (True, [])

    def tailed(**filters):
        return [record["kind"] for record in printed("tail", "--no-follow", **topics.options | filters)]

    assert tailed() == ["pod_ready", "restarted", "gone", "pod_unready"]
    assert tailed(since="30m", until="4m") == ["restarted", "gone"]
    assert tailed(workload="sts/db") == tailed(node="node-b") == tailed(kind="pod_unready") == ["pod_unready"]
    assert tailed(namespace="other") == []

    async def expire():
        async with admin_client(topics.settings) as admin:
            await admin.delete_records({TopicPartition(topics.settings.topic("changes"), 0): RecordsToDelete(1)})

    finish(expire())
    assert "Retention has cut" in printed("explain", "shop/web-1", **topics.options)[0]["remarks"][0]


@pytest.mark.parametrize("word", ["node", "namespace"])
def test_a_pod_is_found_in_a_namespace_that_is_called_like_a_kind_of_target(word, tmp_path):
    saved = event()
    saved["metadata"]["namespace"] = saved["involvedObject"]["namespace"] = word
    (tmp_path / "events.json").write_text(json.dumps(saved))
    explanation, *records = printed("explain", f"{word}/web", recording=tmp_path / "events.json")
    assert (explanation["target"], {each["pod"] for each in records}) == (f"{word}/web", {"web"})


def test_from_kafka_a_pod_in_the_namespace_node_and_a_node_are_both_found(kafka):
    topics = Topics(kafka, partitions=4)
    now = to_datetime(time.time())
    topics.send("changes", change("pod_unready", time=now, namespace="node"), change("pod_unready", pod="db", time=now))
    for target, pods in (("node/web-1", {"web-1"}), ("node/node-a", {"web-1", "db"})):
        _, *records = printed("explain", target, **topics.options)
        assert {each["pod"] for each in records} == pods


def test_pods_that_are_still_down_come_first_in_the_verdict():
    history = History(select_target("default", "deploy/web", "shop", None))
    readiness = {"probe": "readiness"}
    history.add(change("pod_unready", pod="still-down", cause="container_stopped"))
    for number in range(30):
        for second, kind in enumerate(("failed", "pod_unready", "passed", "pod_ready"), 10 * number + 10):
            history.add(change(kind, second, pod=f"web-{number}", **readiness))
    first, second, *_ = verdict(history)
    assert first == "1 of these 31 pods was last seen unready."
    assert second.startswith("still-down was last seen unready")


def test_tail_prints_a_long_history_in_order(kafka):
    topics = Topics(kafka, partitions=4)
    count = 24_000
    began = time.time() - count / 10
    changes = (change("failing", time=to_datetime(began + n / 10), pod=f"web-{n % 50}") for n in range(count))
    topics.send("changes", *changes)
    times = [each["time"] for each in printed("tail", "--no-follow", since="1h", **topics.options)]
    assert (len(times), times) == (count, sorted(times))


def test_a_time_of_unreadiness_ends_with_the_next_pass_whatever_its_episode():
    history = History(select_target("default", "deploy/web", "shop", None))
    for kind, second in (("failed", 0), ("passed", 30), ("failed", 600), ("passed", 645), ("failed", 900)):
        history.add(change(kind, second, probe="readiness", episode_id="same"))
    assert re.findall(r"for (\S+):", " ".join(verdict(history))) == ["30s", "45s"]
