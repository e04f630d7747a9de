"""Replays of real kubelets, against what the probed containers themselves logged."""

import gzip
import json
import re
from collections import Counter
from datetime import datetime, timedelta

import pytest

from probewatch.embedded.replay import fold, read_batches
from probewatch.settings import Settings
from probewatch.sources.files.reading import Skipped
from tests.model.simulation import seconds
from tests.support.commands import DEMO, ROOT, pick

FOLDERS = {"v1.34-text": DEMO, "v1.31-json": ROOT / "tests/recordings/v1.31-json"}
UNLOGGED = ("db-0", "outage-crash")  # their call logs mix two pods, or miss a probe that met a dying container


def replay(folder, complain=pytest.fail):
    return [
        json.loads(record.encode()) for record in fold(read_batches(folder, Settings(), Skipped(complain)), Settings())
    ]


def truth_of(name):
    return json.loads(gzip.decompress((ROOT / f"tests/recordings/{name}.truth.json.gz").read_bytes()))


def unpacked(name, folder, *files):
    for file in files or ("pods.jsonl", "events.jsonl", "probes.jsonl", "kubelet.log"):
        (folder / file).write_bytes(gzip.decompress((FOLDERS[name] / f"{file}.gz").read_bytes()))
    return folder


def counted(records):
    totals = Counter()
    for summary in pick(records, schema="summary.v1"):
        totals[summary["pod"], summary["container"], summary["probe"]] += summary["failures"]
    return totals


def true_flips(probe):
    ready = False
    flips = []
    for index, at in enumerate(probe["times"]):
        so_far = probe["results"][: index + 1]
        if so_far.endswith("F" * probe["threshold"] if ready else "S"):
            ready = not ready
            flips.append(("passed" if ready else "failed", at))
    return flips


@pytest.mark.parametrize("name", FOLDERS)
def test_every_failure_change_and_restart_is_told(name):
    records = replay(FOLDERS[name])
    truth = truth_of(name)
    for probe in (probe for probe in truth["probes"] if probe["pod"] not in (*UNLOGGED, "already-there")):
        place = {field: probe[field] for field in ("pod", "container", "probe")}
        in_flight = 2 * probe["results"].endswith("F")
        assert 0 <= probe["results"].count("F") - counted(records)[tuple(place.values())] <= in_flight
        if probe["probe"] == "readiness":
            told = [
                (change["kind"], pytest.approx(seconds(change), abs=2))
                for change in pick(records, "passed", "failed", **place)
            ]
            assert true_flips(probe) == told
    assert {f"{c['pod']}/{c['container']}": c["cause"] for c in pick(records, "restarted")} == truth["restarts"]
    assert all(summary["exact"] for summary in pick(records, schema="summary.v1"))
    for kind in ("kubelet_restarted", "errored", "warning", "flapping", "never_ready", "finished"):
        assert len(pick(records, kind)) == 1


@pytest.mark.parametrize(
    "files",
    [
        "pods.jsonl",
        "events.jsonl",
        "probes.jsonl",
        "kubelet.log",
        "pods.jsonl events.jsonl",
        "pods.jsonl probes.jsonl events.jsonl",
    ],
)
def test_fewer_sources_invent_nothing(tmp_path, files):
    records = replay(unpacked("v1.34-text", tmp_path, *files.split()))
    truth = truth_of("v1.34-text")
    for probe in (probe for probe in truth["probes"] if probe["pod"] not in UNLOGGED):
        place = {field: probe[field] for field in ("pod", "container", "probe")}
        assert counted(records)[tuple(place.values())] <= probe["results"].count("F") + 1
        for change in (
            pick(records, "passed", "failed", container_guessed=False, **place) if probe["probe"] == "readiness" else ()
        ):
            assert any(kind == change["kind"] and abs(at - seconds(change)) <= 4 for kind, at in true_flips(probe)), (
                change
            )
    for restart in pick(records, "restarted"):
        assert restart["cause"] in ("unknown", truth["restarts"][f"{restart['pod']}/{restart['container']}"])
    assert pick(records, "failing", "failed", pod="flapper")


def test_a_log_in_local_time_and_a_cut_line(tmp_path):
    log = unpacked("v1.34-text", tmp_path) / "kubelet.log"
    pods = tmp_path / "pods.jsonl"

    def in_india(found):
        local = datetime.fromisoformat(f"2026{found[1]}T{found[2]}") + timedelta(hours=5.5)
        return f"{local:%m%d %H:%M}"

    log.write_text(re.sub(r"(?m)(?<=^[IWE])(\d{4}) (\d\d:\d\d)", in_india, log.read_text()))
    pods.write_text(pods.read_text() + '{"at": 17')
    complaints = []
    assert replay(tmp_path, complaints.append) == replay(DEMO)
    assert "UTC+05:30" in complaints[0]
    assert "pods.jsonl line" in complaints[1]
