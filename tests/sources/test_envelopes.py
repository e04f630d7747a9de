"""Events inside other tools' envelopes, dumps and folders."""

import gzip
import json
import tarfile
from collections import Counter

import pytest
import yaml

from probewatch.errors import ProbewatchError
from probewatch.sources.files.envelopes import NoEventError, events_in
from tests.sources.saved_forms import CLEAN, EVENT_FORMS, POD_LIST, SAVED, lines, pretty, replayed
from tests.support.records import event

COUNTS = {("node-a", "shop", "web", "app", "readiness"): 7, ("node-a", "shop", "web", "app", "liveness"): 3}


def counts(records):
    totals = Counter()
    for each in (each for each in records if each.schema_name == "summary.v1"):
        totals[each.node, each.namespace, each.pod, each.container, each.probe] += each.failures
    return totals


def saved(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


@pytest.mark.parametrize("form", EVENT_FORMS)
def test_every_form_reads_alike(tmp_path, form):
    records, said = replayed(saved(tmp_path, {"saved": EVENT_FORMS[form]}) / "saved")
    assert counts(records) == COUNTS
    assert [f"{each.time:%T}" for each in records if getattr(each, "kind", "") == "failing"] == ["10:05:00"] * 2
    assert len(said) == 1, said


def test_a_long_export_with_no_count_counts_each_repeat(tmp_path):
    repeats = (event(count=None, last=f"10:{5 + second // 60:02}:{second % 60:02}") for second in range(600))
    assert counts(replayed(saved(tmp_path, {"saved": lines(repeats)}) / "saved")[0]).total() == 600


def test_the_last_line_counts_what_was_and_was_not_understood(tmp_path):
    flattened = {"name": "web", "reason": "Unhealthy", "msg": "Readiness probe failed: hunter2"}
    content = lines([*SAVED, {"level": "info"}, flattened, event(count="hunter2"), event(last="hunter2")])
    _, said = replayed(saved(tmp_path, {"saved": content + '{"password": hunter2}\n'}) / "saved")
    assert said[0] == "saved line 5: skipped, because it tells of a probe, but has no involvedObject to say whose it is"
    assert said[-1] == "read saved (3 items understood, 5 not); 4 damaged entries were skipped"
    assert "hunter2" not in "".join(said)


@pytest.mark.parametrize("damage", [{"reason": None}, {"involvedObject": {"kind": "pod", "name": "web"}}])
def test_an_event_about_a_probe_is_never_passed_over_in_silence(tmp_path, damage):
    _, said = replayed(saved(tmp_path, {"saved": lines([*SAVED, event(**damage)])}) / "saved")
    assert "line 4: skipped, because it tells of a probe" in said[0]


def test_a_list_on_one_line_that_is_cut_keeps_its_whole_items(tmp_path):
    records, said = replayed(saved(tmp_path, {"saved": json.dumps({"items": SAVED[::-1]})[:-50]}) / "saved")
    assert counts(records) == COUNTS
    assert "the file ends inside it" in said[0]


@pytest.mark.parametrize("value", [[], {"items": None}, {"type": "BOOKMARK", "object": {"kind": "Event"}}])
def test_an_empty_list_and_a_notice_are_no_error(value):
    assert list(events_in(value)) == []


@pytest.mark.parametrize("value", [7, None, "text", {}, POD_LIST, {"resourceLogs": []}])
def test_a_value_with_no_event_is_an_error(value):
    with pytest.raises(NoEventError):
        list(events_in(value))


def test_a_damaged_part_costs_no_other_event():
    found = events_in([{"log": json.dumps(SAVED[0])[:-9]}, SAVED[1]])
    assert next(found) == SAVED[1]
    with pytest.raises(ValueError, match="not valid JSON"):
        next(found)


def test_a_bundle_is_read_whatever_its_layout(tmp_path):
    files = {
        "resources/events/shop.json": pretty({"items": SAVED[2:]}),
        "resources/events/empty.json": pretty({"items": []}),
        "namespaces/shop/all.yaml.gz": gzip.compress(yaml.safe_dump({"items": SAVED[:2]}).encode()),
        "events.txt": "LAST SEEN   TYPE   REASON\n",
        "pods.json": pretty(POD_LIST),
        "nodes/a/journal.txt": CLEAN,
    }
    records, said = replayed(saved(tmp_path, files))
    assert counts(records) == COUNTS
    assert "nodes/a/journal.txt" in said[0]
    assert said[1].endswith("understood, 0 not); other files, not read: 1; no Events could be read from events.txt")


def test_a_folder_with_one_log_is_read_and_one_with_several_is_refused(tmp_path):
    assert counts(replayed(saved(tmp_path, {"a/kubelet.txt": CLEAN}))[0]).total() == 3
    with pytest.raises(ProbewatchError, match=r"several kubelet logs.*a/kubelet\.txt.*b/kubelet\.txt"):
        replayed(saved(tmp_path, {"b/kubelet.txt": CLEAN}))


def test_a_folder_with_nothing_to_read_is_refused(tmp_path):
    with pytest.raises(ProbewatchError, match="no saved Events"):
        replayed(saved(tmp_path, {"pods.json": pretty(POD_LIST)}))


def test_an_archive_is_refused_and_not_half_read(tmp_path):
    with tarfile.open(tmp_path / "bundle.tgz", "w:gz") as archive:
        archive.add(saved(tmp_path, {"events.json": pretty(SAVED)}) / "events.json", "events.json")
    with pytest.raises(ProbewatchError, match="tar file: unpack it"):
        replayed(tmp_path / "bundle.tgz")
