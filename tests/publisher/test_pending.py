"""Which Events are written, when, and in which order."""

from probewatch.publisher import pending as module
from probewatch.publisher.events import event_for
from probewatch.publisher.pending import POD_BURST, PendingEvents
from probewatch.sources.api_server.events import parse_event
from tests.model.simulation import TEN_O_CLOCK as T
from tests.support.records import change

READINESS = {"container": "app", "probe": "readiness", "failures": 3}
LIVENESS = READINESS | {"probe": "liveness"}


def written(pending, second):
    events = []
    while write := pending.take(T + second):
        events.append(event_for(write.event, T + second))
        pending.written(write, T + second)
    return events


def pods(events):
    return [event["regarding"]["name"] for event in events]


def test_a_problem_is_repeated_while_it_lasts_and_for_twelve_hours_after():
    pending = PendingEvents(2700, 12 * 3600)
    pending.apply(change("failed", **READINESS), T)
    assert [len(written(pending, second)) for second in (0, 2600, 2700, 20 * 3600)] == [1, 0, 1, 1]
    pending.apply(change("passed", 21 * 3600, **READINESS), T + 21 * 3600)
    assert [len(written(pending, hour * 3600)) for hour in (21, 32, 34)] == [2, 2, 0]


def test_a_noisy_pod_has_a_budget_and_its_latest_state_gets_through():
    pending = PendingEvents(2700, 3600)
    events = []
    for second in range(200):
        pending.apply(change("passed" if second % 2 else "failed", second, **READINESS), T + second)
        events += written(pending, second)
    assert len(events) <= POD_BURST + 10
    assert "100 times so far" in written(pending, 260)[-1]["note"]


def test_an_event_fits_is_text_and_is_not_read_back():
    pending = PendingEvents(2700, 3600)
    pending.apply(change("failed", message="\x1b[2J" + "é" * 900, **READINESS), T)
    (event,) = written(pending, 0)
    assert len(event["note"].encode()) <= 1024
    assert "\x1b" not in event["note"]
    assert parse_event(event | {"reason": "Unhealthy", "note": "Readiness probe failed: x"}) is None


def test_kills_go_first_then_the_latest_news_and_reminders_last():
    pending = PendingEvents(2700, 3600)
    pending.apply(change("failed", pod="reminded", **READINESS), T)
    written(pending, 0)
    for pod, probe in (("killed", LIVENESS), ("older", READINESS), ("newer", READINESS)):
        pending.apply(change("failed", 3000, pod=pod, **probe), T + 3000)
    restarted = PendingEvents(2700, 3600)
    restarted.restore(pending.dump())
    assert pods(written(pending, 3000)) == ["killed", "newer", "older", "reminded"]
    assert pods(written(restarted, 3000))[::3] == ["killed", "reminded"]


def test_namespaces_take_turns_and_one_that_fails_waits_alone():
    pending = PendingEvents(2700, 3600)
    for namespace, count in (("locked", 1), ("storm", 50), ("quiet", 1)):
        for number in range(count):
            pending.apply(change("failed", pod=f"{namespace}-{number}", namespace=namespace, **READINESS), T)
    pending.failed(pending.take(T), T, retry_after=30)
    first = pods(written(pending, 0))
    assert (first[:2], len(first)) == (["storm-49", "quiet-0"], 51)
    assert (pods(written(pending, 29)), pods(written(pending, 30))) == ([], ["locked-0"])


def test_a_full_table_gives_up_reminders_of_what_has_ended_and_keeps_room_for_kills(monkeypatch):
    monkeypatch.setattr(module, "MAX_PODS", 2)
    pending = PendingEvents(2700, 3600)
    pending.apply(change("failed", pod="open", **READINESS), T)
    pending.apply(change("failed", pod="ended", **LIVENESS), T)
    written(pending, 0)
    for pod, probe in (("second", READINESS), ("third", READINESS), ("killed", LIVENESS)):
        pending.apply(change("failed", 1, pod=pod, **probe), T + 1)
    assert (pods(written(pending, 1)), pending.dropped) == (["killed", "second"], {"reminder": 1, "event": 1})


def test_a_pass_on_a_node_with_a_slow_clock_is_written():
    pending = PendingEvents(2700, 3600)
    pending.apply(change("passed", -900, **READINESS), T)
    assert pods(written(pending, 0)) == ["web-1"]


def test_an_event_about_the_whole_pod_says_pod_once():
    pending = PendingEvents(2700, 3600)
    pending.apply(change("pod_unready", cause="node_controller"), T)
    assert written(pending, 0)[0]["note"].startswith("pod unready at ")
