"""The log's syntax, and following it in a file and in the journal."""

import json
import mmap
import os
import shutil
import time
from datetime import UTC, datetime, timedelta, timezone

import pytest

from probewatch.core import observations as seen
from probewatch.sources.kubelet_log import journal_waker
from probewatch.sources.kubelet_log.file import LogFile
from probewatch.sources.kubelet_log.journal import Journal
from probewatch.sources.kubelet_log.klog import EntryJoiner
from probewatch.sources.kubelet_log.lines import parse_line
from tests.servers.programs import program, run
from tests.support.waiting import until

FIELDS = '"Probe failed" probeType="Readiness" pod="shop/web" podUID="u" containerName="app" probeResult="failure"'


def line(output, at=None, zone=UTC):
    value = output if output.startswith(("<", '"')) else f'"{output}"'
    written = datetime.fromtimestamp(at or time.time(), zone)
    return f"{written:I%m%d %H:%M:%S.%f}      82 prober.go:120] {FIELDS} output={value}\n"


def parse(text, near=None):
    joiner = EntryJoiner()
    return [parse_line(entry, near or time.time(), UTC) for each in text.splitlines() for entry in joiner.feed(each)]


def drain(source):
    found = source.read()
    while not found or not isinstance(found[-1], seen.LogRead | seen.LogLost | seen.LogPaused):
        found += source.read()
    return found


def messages(source):
    return [each.message for each in drain(source) if isinstance(each, seen.ProbeFailed)]


def append(path, text):
    with path.open("a") as file:
        file.write(text)


def test_a_probes_output_cannot_pose_as_fields_or_lines():
    forged = line("forged").strip()
    (quoted,) = parse(line(r'"a \"b\" containerName=\"other\" \u00e9\x1b"'))
    (block,) = parse(line(f"<\n\tfirst\n\t{forged}\n\t >\n >"))
    assert (quoted.container, quoted.message) == ("app", 'a "b" containerName="other" é\x1b')
    assert block.message.splitlines()[:2] == ["first", forged]


def test_the_year_is_the_nearest_one():
    new_year = datetime(2027, 1, 1, tzinfo=UTC).timestamp()
    assert parse(line("x", new_year - 1), near=new_year + 5)[0].at == new_year - 1
    assert parse(line("x", new_year + 1), near=new_year - 5)[0].at == new_year + 1


def test_a_saved_journalctl_line_is_read():
    assert parse("Mar 04 10:00:00 node-a kubelet[82]: " + line("saved"))[0].message == "saved"


@pytest.fixture
def log(tmp_path):
    path = tmp_path / "kubelet.log"
    path.write_text(line("before the agent").replace('"Probe failed"', '"SyncLoop UPDATE"') + line("old"))
    return path


def test_it_starts_at_the_end_knowing_the_verbosity(log):
    assert [(type(each), seen.verbosity_of(each)) for each in drain(LogFile(log, None))] == [
        (seen.LogVerbosity, 2),
        (seen.LogRead, 0),
    ]


def test_a_half_written_entry_waits_for_its_end_even_across_a_restart(log):
    source = LogFile(log, None)
    entry = line("<\n\tone\n\ttwo\n >")
    drain(source)
    append(log, entry[:-8])
    assert messages(source) == []
    append(log, entry[-8:])
    assert messages(LogFile(log, source.position)) == ["one\ntwo"]


@pytest.mark.parametrize("restarted", [False, True])
@pytest.mark.parametrize("rotate", [os.rename, shutil.copy], ids=["rename", "copytruncate"])
def test_rotation_loses_and_repeats_nothing(log, rotate, restarted):
    source = LogFile(log, None)
    drain(source)
    append(log, line("1"))
    rotate(log, f"{log}.1")
    log.write_text(line("2") + line("3") + line("4"))
    source = LogFile(log, source.position) if restarted else source
    assert messages(source) == ["1", "2", "3", "4"]
    assert messages(source) == []


def test_truncation_without_a_copy_is_a_loss(log):
    source = LogFile(log, None)
    drain(source)
    log.write_text(line("new"))
    assert [type(each) for each in drain(source) if type(each) is not seen.Clock] == [
        seen.LogLost,
        seen.ProbeFailed,
        seen.LogRead,
    ]


def test_the_kubelets_time_zone_is_learnt(log):
    source = LogFile(log, None)
    now = time.time()
    drain(source)
    append(log, line("x", now, timezone(timedelta(hours=-9.5))))
    assert drain(source)[0].at == pytest.approx(now, abs=0.001)


@pytest.fixture
def write(tmp_path, outside_programs):
    def write(text, sender="_SYSTEMD_UNIT=kubelet.service"):
        entries = (
            f"__REALTIME_TIMESTAMP={time.time_ns() // 1000}\n__MONOTONIC_TIMESTAMP={time.monotonic_ns() // 1000}\n"
            f"_BOOT_ID={'1' * 32}\n{sender}\nMESSAGE={each}\n\n"
            for each in text.splitlines()
        )
        run(program("systemd-journal-remote"), f"--output={tmp_path}/kubelet.journal", "-", input="".join(entries))

    return write


def test_lines_that_journald_suppressed_are_a_known_loss(tmp_path, write):
    write(line("old"))
    source = Journal("kubelet.service", tmp_path, None)
    found = []
    until(lambda: isinstance(drain(source)[-1], seen.LogRead), "the journal's end")
    journald = "_UID=0\n_SYSTEMD_UNIT=systemd-journald.service\nOBJECT_SYSTEMD_UNIT=kubelet.service"
    write("Suppressed 412 messages from kubelet.service", journald)
    write(line("Suppressed 1 messages from kubelet.service"))
    until(lambda: found.extend(drain(source)) or seen.ProbeFailed in map(type, found), "the next line")
    source.close()
    assert [type(each) for each in found if isinstance(each, seen.LogLost | seen.LogLine)] == [
        seen.LogLost,
        seen.ProbeFailed,
    ]


@pytest.mark.parametrize("place", ["", "1" * 32], ids=["the folder itself", "a machine's folder"])
def test_entries_that_journald_has_not_announced_come_at_once(tmp_path, write, place):
    write(line("old"))
    before = Journal("kubelet.service", tmp_path, None)
    until(lambda: isinstance(drain(before)[-1], seen.LogRead), "the journal's end")
    before.close()
    write(line("backlog"))
    followed = tmp_path / "journal" / place / "kubelet.journal"
    followed.parent.mkdir(parents=True)
    shutil.copy(tmp_path / "kubelet.journal", followed)
    source = Journal("kubelet.service", tmp_path / "journal", before.position)
    assert until(lambda: messages(source), "journalctl to reach the end") == ["backlog"]

    write(line("new"))
    # journald writes through a map too, and inotify does not report that.
    with followed.open("r+b") as file, mmap.mmap(file.fileno(), 0) as mapped:
        mapped[:] = (tmp_path / "kubelet.journal").read_bytes()
    assert until(lambda: messages(source), "the entry") == ["new"]
    source.close()


def test_a_journal_that_is_written_all_the_time_gets_only_its_ration_of_wake_ups():
    ration = journal_waker.Ration()
    looks = [100 + each * 0.004 for each in range(2500)]
    assert sum(map(ration.take, looks)) == pytest.approx(100 + 10 * 20, abs=1)
    assert sum(ration.take(3600) for _ in range(1000)) == 100


def test_a_journalctl_that_hangs_does_not_hold_the_reader(tmp_path, monkeypatch):
    os.mkfifo(tmp_path / "never-written")
    (tmp_path / "journalctl").write_text(f"#!/bin/sh\nexec cat {tmp_path}/never-written\n")
    (tmp_path / "journalctl").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    source = Journal("kubelet.service", None, None)
    assert [type(each) for _ in range(3) for each in source.read()] == [seen.LogPaused] * 3
    source.close()


def test_a_success_is_read_with_its_container():
    (found,) = parse(line("unused").replace('"Probe failed"', '"Probe succeeded"'))
    assert (type(found), found.container, seen.verbosity_of(found)) == (seen.ProbeSucceeded, "app", 1)


def test_the_journal_is_followed_and_resumed(tmp_path, write):
    def wait_for(source, expected):
        found = []
        until(lambda: found.extend(messages(source)) or len(found) >= len(expected), "the journal")
        source.close()
        assert found == expected

    write(line("old"))
    source = Journal("kubelet.service", tmp_path, None)
    until(lambda: isinstance(drain(source)[-1], seen.LogRead), "the journal's end")
    write(line("<\n\tone\n\ttwo\n >", zone=timezone(timedelta(hours=2))))
    wait_for(source, ["one\ntwo"])
    as_json = {
        "ts": time.time() * 1000,
        "msg": "Probe failed",
        "probeType": "Startup",
        "podUID": "u",
        "containerName": "app",
    }
    write(json.dumps(as_json | {"pod": {"name": "web", "namespace": "shop"}, "output": "while away"}))
    wait_for(Journal("kubelet.service", tmp_path, source.position), ["while away"])
