"""Kubelet logs as people save them. Each gives the result of the clean log, or a message that names the cause."""

import gzip
import os
from zoneinfo import ZoneInfo

import pytest

from probewatch.errors import ProbewatchError
from tests.sources.saved_forms import (
    BEGIN,
    CALL,
    CLEAN,
    DATED_LOGS,
    ENTRIES,
    OUTPUT,
    SYSLOG,
    UNDATED_LOGS,
    prefixed,
    replayed,
)
from tests.support.commands import probewatch

TOLD = [
    ("failing", "2024-05-06 07:08:19", "first\nsecond"),
    ("cause_changed", "2024-05-06 07:08:29", "HTTP probe failed with statuscode: 500"),
    ("failed", "2024-05-06 07:08:39", "third\nfourth"),
]


@pytest.fixture
def read(tmp_path):
    def replay(content, name="saved.txt", days_later=300, zone=None):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        os.utime(tmp_path / name, (0, BEGIN.timestamp() + days_later * 86400))
        return replayed(tmp_path if name == "kubelet.log" else tmp_path / name, zone)

    return replay


def told(records):
    changes = (each for each in records if each.schema_name == "change.v1" and each.probe)
    return [(each.kind, f"{each.time:%F %T}", each.message) for each in changes]


def failures(records):
    return sum(each.failures for each in records if each.schema_name == "summary.v1")


@pytest.mark.parametrize("name", ["kubelet.log", "saved.txt"])
@pytest.mark.parametrize("form", UNDATED_LOGS | DATED_LOGS)
def test_every_form_reads_alike(read, form, name):
    records, said = read((UNDATED_LOGS | DATED_LOGS)[form], name, days_later=900 if form in DATED_LOGS else 300)
    assert (told(records), failures(records)) == (TOLD, 3)
    assert "skipped" not in said[-1]
    assert ("names no year" in said[-1]) == (form in UNDATED_LOGS)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_every_encoding_reads_alike(read, encoding):
    assert told(read(gzip.compress(CLEAN.replace("\n", "\r\n").encode(encoding)))[0]) == TOLD


def test_an_export_in_a_code_fence_is_still_read_as_a_whole(read):
    assert told(read(f"```json\n{DATED_LOGS['cloud export']}\n```\n", days_later=900)[0]) == TOLD


def test_a_given_zone_is_used(read):
    assert told(read(prefixed(SYSLOG, 9), zone=ZoneInfo("Asia/Tokyo"))[0]) == TOLD


def test_prefixes_follow_the_end_of_summer_time(read):
    assert told(read(prefixed("%FT%TZ ", 2, ENTRIES[:3]) + prefixed("%FT%TZ ", 1, ENTRIES[3:]))[0]) == TOLD


@pytest.mark.parametrize("prefix", ["", SYSLOG, "job\tstep\t%FT%TZ "])
def test_a_probes_output_cannot_pose_as_an_entry(read, prefix):
    records, said = read(prefixed(prefix, entries=[(10, "prober.go:12", "Probe failed", CALL | {"output": OUTPUT})]))
    assert told(records) == [("failing", "2024-05-06 07:08:19", OUTPUT)]
    assert "(5 lines understood, 0 not)" in said[-1]


def test_a_log_grepped_down_to_its_failures_counts_them_and_misses_their_output(read):
    records, said = read("".join(line for line in prefixed(SYSLOG).splitlines(True) if "Probe failed" in line))
    assert failures(records) == 3
    assert "line 1: the probe's output is cut short or left out" in said[0]


def test_a_line_that_is_cut_anywhere_is_named_and_never_counted_for_another_container(read):
    first = prefixed(SYSLOG, entries=ENTRIES[:1])
    whole = prefixed(SYSLOG, entries=ENTRIES[2:3]).rstrip()
    for width in range(whole.index("] ") + 2, len(whole)):
        records, said = read(f"{first}{whole[:width]}>\n")
        assert "saved.txt line 2: " in said[0], whole[:width]
        assert {each.container for each in records if each.probe} <= {"app"}
        assert failures(records) == 1 or "skipped" in said[0]


@pytest.mark.parametrize(
    "line",
    [
        'I0506 07:08:19.500000     731 prober.go:12] Liveness probe for "web_shop(uid-web):app" failed (failure): no',
        'I0506 07:08:19.500000     731 prober.go:12] "Probe fa...ode: 500"',
        'May 06 node-a: "Probe failed" probeType="Liveness" pod="shop/web"',
        '{"ts":1714979299500,"caller":"prober.go:12","msg":"Probe failed","probeType":"Liven',
        '{"time":"2024-05-06T07:08:19Z","message":"Probe failed","probeType":"Liveness"}',
    ],
)
def test_a_line_about_a_probe_in_an_unknown_form_is_named(read, line):
    records, said = read(f"{line}\n{CLEAN}")
    assert failures(records) == 3
    assert said[0].startswith("saved.txt line 1: skipped")
    assert "(11 lines understood, 1 not); 1 damaged entry was skipped" in said[-1]


def test_a_log_that_says_nothing_of_probes_names_the_verbosity(read):
    _, said = read(prefixed(SYSLOG, entries=[(0, "scope.go:1", "RemoveContainer", {})]))
    assert "--v=1" in said[0]


def test_a_log_with_no_entry_is_refused(read):
    with pytest.raises(ProbewatchError, match="nothing that can be read"):
        read("Failed to open the journal\n", "kubelet.log")


def test_a_recording_names_the_files_that_it_leaves_out(read, tmp_path):
    (tmp_path / "kubelet.log.1").write_text(CLEAN)
    assert "not read: kubelet.log.1" in read(CLEAN, "kubelet.log")[1][-1]


def test_a_log_by_itself_tells_each_kill_however_long_it_was_quiet_before(read):
    kills = [(second + later, *rest) for later in (480, 1080, 9000) for second, *rest in ENTRIES[1:]]
    records, _ = read(prefixed("", entries=[ENTRIES[0], *kills]))
    failed = [each for each in records if getattr(each, "kind", None) == "failed"]
    assert [((each.time - BEGIN).total_seconds(), each.failures) for each in failed] == [(510, 3), (1110, 3), (9030, 3)]


@pytest.mark.parametrize(
    ("cut", "message", "failure_class"),
    [
        ("HTTP probe failed with statuscode: 503>", "HTTP probe failed with statuscode: 503…", "http_503"),
        ("HTTP probe failed with statuscode: 50>", "HTTP probe failed with statuscode: 50…", "other"),
        (
            "dial tcp 10.1.2.3:80: connect: connection refused>",
            "dial tcp 10.1.2.3:80: connect: connection refused…",
            "refused",
        ),
        (r"Get \"http://10.1.2.3:8080/heal>", 'Get "http://10.1.2.3:8080/heal…', "other"),
        (r"Get \"http://10.1.2.3:8080/healthz\>", 'Get "http://10.1.2.3:8080/healthz…', "other"),
        ("unhealthy>", "unhealthy…", "other"),
        ("cannot reach postgres://shop:hunter>", "cannot reach…", "other"),
        (r"Get \"http://shop:hunter>", "Get…", "other"),
        ("bad token eyJhbGciOiJIUzI1NiJ9.eyJzdWIi>", "bad token…", "other"),
    ],
)
def test_an_output_that_a_pager_cut_keeps_what_is_there_and_cannot_be_half_a_secret(read, cut, message, failure_class):
    call = " ".join(f'{key}="{value}"' for key, value in CALL.items())
    records, _ = read(f'I0506 07:08:19.000000 1 prober.go:107] "Probe failed" {call} output="{cut}\n')
    (failing,) = [each for each in records if getattr(each, "kind", None) == "failing"]
    assert (failing.message, failing.failure_class) == (message, failure_class)


def test_a_log_from_before_structured_logging_is_told_its_age(tmp_path):
    entry = 'I0506 07:08:19.000000 1 prober.go:117] Readiness probe for "web_default(1b2c):app" failed (failure): 503'
    (tmp_path / "old.log").write_text(f"{entry}\n")
    done = probewatch("replay", tmp_path / "old.log")
    assert done.returncode == 2
    assert "old.log is from a kubelet older than 1.21" in done.stderr
    assert "no entry" not in done.stderr
