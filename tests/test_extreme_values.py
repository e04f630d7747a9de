"""Real records with extreme values in them. A reader refuses such a record where it enters, or handles it fully."""

import copy
import json
import random
import time
from contextlib import suppress
from functools import cache

import pytest
from msgspec import msgpack
from pydantic import ValidationError

from probewatch.alerter.receivers.base import payload
from probewatch.alerter.rules import load_rules
from probewatch.cli.reports.history import report
from probewatch.client import Client
from probewatch.contracts.batches import Tick, decode_input
from probewatch.contracts.readiness import Answer
from probewatch.contracts.records import Change, decode_record
from probewatch.core.ledger.fold import Fold
from probewatch.core.ledger.policy import Policy
from probewatch.core.ledger.sequences import TooOldError
from probewatch.core.selection import Selection
from probewatch.embedded.replay import fold, read_batches
from probewatch.history.stored_changes import decode_quickly
from probewatch.publisher.events import event_for
from probewatch.publisher.pending import PendingEvents
from probewatch.queries.history import History
from probewatch.queries.page import render
from probewatch.settings import Settings
from probewatch.sources.files.reading import Skipped
from tests.model.simulation import TEN_O_CLOCK
from tests.support.commands import DEMO
from tests.support.history import InProcess
from tests.support.records import entry, snapshot
from tests.support.states import Tracking, dry_run
from tests.support.waiting import until

SEEDS = range(12)
LAST_DAY = 253_402_214_400
NUMBERS = [0, -1, 1e-320, 2**31, 2**32 - 1, 2**53, 2**64, 1e9, 1e308, -1e308, LAST_DAY, -LAST_DAY, LAST_DAY - 3600]
TIMES = ["0001-01-01T00:00:00+01:00", "1970-01-01T00:00:00Z", "9999-12-31T00:00:00Z", "9999-12-31T23:59:59-23:00"]
TEXTS = ["", "/", "\0", "\x1b[2J", "é" * 2000, "failed", "restarted", "recovered", "found", "gone", "readiness", None]


@cache
def real_records():
    batches = list(read_batches(DEMO, Settings(), Skipped(print)))
    outputs = [json.loads(each.encode()) for each in fold(iter(batches), Settings())]
    return [json.loads(each.encode()) | {"replay": None, "end": False} for each in batches], outputs


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)):
        if isinstance(value[key], dict | list):
            yield from places(value[key])
        else:
            yield value, key


def with_extremes(records, chance, decode):
    """Gives those that the reader accepts."""
    for record in copy.deepcopy(records):
        for holder, key in chance.choices(list(places(record)), k=chance.choice([0, 1, 1, 3])):
            if key in ("time", "hour", "counted_since") and isinstance(holder[key], str):
                holder[key] = chance.choice(TIMES)
            else:
                holder[key] = chance.choice(TEXTS if isinstance(holder[key], str) else NUMBERS)
        with suppress(ValidationError):
            yield decode(json.dumps(record).encode())


@pytest.mark.parametrize("seed", SEEDS)
def test_the_compactor_folds_saves_and_writes_only_what_can_be_read(seed):
    (batches, _) = real_records()
    state = Fold()
    outputs = []
    now = batches[-1]["watermark"]
    for batch in with_extremes(batches, random.Random(seed), decode_input):
        with suppress(TooOldError):  # A changed sequence number can make it look like that.
            outputs += state.apply(batch, now, Policy())
        state = msgpack.decode(msgpack.encode(state), type=Fold)
    for hours in (0.1, 2, 9, 200):
        outputs += state.apply(Tick(), now + hours * 3600, Policy())
    assert len([decode_record(output.encode()) for output in outputs]) > 20


@pytest.mark.parametrize("seed", SEEDS)
def test_the_alerter_and_the_publisher_handle_and_save_every_change_that_decodes(seed):
    batches, outputs = real_records()
    now = batches[-1]["watermark"]
    sent = []
    rules = load_rules({"PodUnready": {"for": 0}, "ProbeCannotRun": {"for": 0}})
    tracker = Tracking(rules)
    pending = PendingEvents(60, 3600)
    live = [record | {"replayed": False} for record in outputs if record["schema"] == "change.v1"]
    changes = list(with_extremes(live, random.Random(seed), decode_record))
    for change in changes:
        now += 1
        tracker.apply(change, now, now)
        pending.apply(change, now, now)
        sent += map(payload, tracker.evaluate(now + 16))
        while write := pending.take(now):
            sent.append(event_for(write.event, now))
            pending.written(write, now)
    Tracking(rules).go_on_from(tracker, now)
    PendingEvents(60, 3600).restore(pending.dump())
    assert len(json.loads(json.dumps(sent + dry_run(changes, Settings()), allow_nan=False))) > 20


@pytest.mark.parametrize("seed", SEEDS[:6])
def test_explain_shows_every_record_that_decodes(seed, capsys):
    history = History(Selection("default"))
    for record in with_extremes(real_records()[1], random.Random(seed), decode_record):
        history.add(record)
    report(history, "text", {}, None)
    assert len(capsys.readouterr().out.splitlines()) > len(history.changes) > 20
    assert "</html>" in render(history)


@pytest.mark.parametrize("seed", SEEDS[:6])
def test_serve_keeps_and_shows_every_record_that_decodes(seed, tmp_path):
    batches, outputs = real_records()
    live = [record | {"replayed": False} for record in outputs]
    records = list(with_extremes(live, random.Random(seed), decode_record))
    served = InProcess(tmp_path / "history", batches[-1]["watermark"] - TEN_O_CLOCK).add(*records)
    served.writer.commit(with_present=True)
    served.crash()
    served = InProcess(tmp_path / "history", batches[-1]["watermark"] - TEN_O_CLOCK, days=None)
    whole = {"since": "1970-01-01", "cluster": "default"}
    assert len(served.items("changes", **whole)) > 20
    for route in ("summaries", "problems", "findings"):
        served.items(route, **whole)
    for view in ("", "findings", "noisiest", "search"):
        served.view(view, **whole)
    served.view("node", node="lab-node", **whole)
    for pod in {each["pod"] for each in outputs if each["pod"]}:
        served.view("pod", namespace="default", pod=pod, **whole)


@pytest.mark.parametrize("seed", SEEDS)
def test_the_quick_reader_of_changes_takes_nothing_that_the_contract_refuses(seed):
    changes = [record for record in real_records()[1] if record["schema"] == "change.v1"]
    assert all(decode_quickly(json.dumps(record).encode()) for record in changes)
    for value in with_extremes(changes, random.Random(seed), bytes):
        if quick := decode_quickly(value):
            in_columns = {name: getattr(quick.change, name) for name in ("id", "pod", "node")}
            assert Change.model_validate_json(quick.to_store).model_copy(update=in_columns) == decode_record(value)


@pytest.mark.parametrize("seed", SEEDS[:3])
def test_view_stores_or_refuses_each_snapshot_and_goes_on(seed, topics, redis, services):
    now = time.time()
    client = Client(redis.url)
    good = [snapshot(1, now, entry(f"web-{n}", now, node=f"node-{n}"), node=f"node-{n}") for n in range(301)]
    last = good.pop()
    odd = with_extremes([json.loads(each.encode()) for each in good], random.Random(seed), bytes)
    topics.send("readiness", *odd, last.encode())
    view = services.start("view", redis=redis.url, cluster_lease=600, **topics.options)
    until(lambda: client.pod("shop", "web-300").ready, "the last snapshot")
    until(lambda: len(topics.records("dead-letters")) > 20, "dead letters", every=0.5)
    stored = [redis.client().hget(key, "answer") for key in redis.client().scan_iter("probewatch:*:uid:*")]
    assert len([Answer.model_validate_json(answer) for answer in stored if answer]) > 20
    assert view.is_running()
    assert "Redis" not in view.output()
