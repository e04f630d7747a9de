"""A secret that a probe gives away reaches no output. The test of dead letters is with the collector's."""

import json
import random

import pytest

from probewatch.alerter.dry_run import dry_run
from probewatch.contracts.records import Change
from probewatch.core.failure_classes import DROPPED, classify, only_its_class
from probewatch.core.selection import Selection
from probewatch.embedded.record_redaction import redacted_entry, redacted_object
from probewatch.embedded.replay import read_batches
from probewatch.publisher.events import event_for
from probewatch.publisher.pending import PendingEvents
from probewatch.queries.history import History
from probewatch.queries.page import render
from probewatch.settings import Settings
from probewatch.sources.files.reading import Skipped
from probewatch.sources.kubelet_log.klog import EntryJoiner
from probewatch.web.inputs.recording import read_recording
from tests.sources.saved_forms import BEGIN, CALL, ENTRIES, klog_lines, replayed
from tests.support.commands import assert_one_line_error, printed, probewatch
from tests.support.history import OfWriter
from tests.support.records import event
from tests.support.secrets import CASES, SECRET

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
    served = OfWriter(read_recording(batches, Settings()))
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
