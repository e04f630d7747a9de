"""Saved Events as people really have them."""

import gzip
import json
import tracemalloc
from collections import Counter

import pytest
import yaml

from probewatch.core.ledger.policy import Policy
from probewatch.embedded.replay import fold, read_batches
from probewatch.errors import ProbewatchError
from probewatch.settings import Settings
from probewatch.sources.files.reading import START, Skipped
from tests.support.records import batch, event

EVENTS = [event(count=2, last="10:06:00"), event("Liveness probe failed: ", "web.2", 3), event(count=7)]
LIST = {"apiVersion": "v1", "items": EVENTS, "kind": "List", "metadata": {"resourceVersion": ""}}


def new_api(old):
    renamed = {
        "involvedObject": "regarding",
        "message": "note",
        "count": "deprecatedCount",
        "source": "deprecatedSource",
    }
    renamed |= {"firstTimestamp": "deprecatedFirstTimestamp", "lastTimestamp": "deprecatedLastTimestamp"}
    return {renamed.get(key, key): value for key, value in old.items()}


def lines(documents, **options):
    return "".join(json.dumps(document, **options) + "\n" for document in documents)


FORMS = {
    "list": json.dumps(LIST, indent=4),
    "raw list": json.dumps(
        {"kind": "EventList", "apiVersion": "v1", "metadata": {"resourceVersion": "9"}, "items": EVENTS}
    ),
    "two lists": json.dumps(LIST, indent=2) * 2,
    "array": json.dumps(EVENTS, indent=2),
    "lines": lines(EVENTS[::-1]),
    "concatenated": "".join(json.dumps(each, indent=2) for each in EVENTS),
    "watch": lines([{"type": "BOOKMARK", "object": {}}, *({"type": "MODIFIED", "object": each} for each in EVENTS)]),
    "eventrouter": lines({"verb": "UPDATED", "event": each, "old_event": EVENTS[0]} for each in EVENTS),
    "event exporter": lines(each | {"clusterName": "prod"} for each in EVENTS),
    "events.k8s.io": lines(map(new_api, EVENTS)),
    "yaml": yaml.safe_dump(LIST),
    "yaml documents": yaml.safe_dump_all(EVENTS),
    "yaml sequence": "# saved\n" + yaml.safe_dump(EVENTS),
    "other objects": lines(
        [*EVENTS, event(reason="Pulled"), event(count=99, name="ours", source={"component": "probewatch"})]
    ),
}
SAVINGS = {
    "plain": str.encode,
    "gzip": lambda text: gzip.compress(text.encode()),
    "notepad": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "powershell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
}


@pytest.fixture
def read(tmp_path):
    def records(content):
        (tmp_path / "events").write_bytes(content if isinstance(content, bytes) else content.encode())
        records.complaints = []
        return list(fold(read_batches(tmp_path / "events", Settings(), Skipped(records.complaints.append)), Settings()))

    return records


def failures(records):
    summaries = [record for record in records if record.schema_name == "summary.v1"]
    assert not any(summary.exact for summary in summaries)
    return dict(sum((Counter({summary.probe: summary.failures}) for summary in summaries), Counter()))


@pytest.mark.parametrize("saving", SAVINGS)
@pytest.mark.parametrize("form", FORMS)
def test_every_form_reads_alike(read, form, saving):
    assert failures(read(SAVINGS[saving](FORMS[form]))) == {"readiness": 7, "liveness": 3}
    assert read.complaints == []


@pytest.mark.parametrize(
    "bad",
    [
        '{"kind":"Event","metadata":{"na',
        '{"kind":"Event","count":',
        "Error from server",
        "[" * 100_000,
        '{"a":' * 100_000,
        "7",
        json.dumps(event(count="many")),
        json.dumps(event("A new wording")),
        json.dumps(event(involvedObject=[1])),
    ],
    ids=lambda text: text[:24],
)
def test_a_bad_line_is_reported_and_the_rest_is_read(read, bad):
    assert failures(read(lines(EVENTS[1:2]) + bad + "\n" + lines(EVENTS[2:]))) == {"readiness": 7, "liveness": 3}
    assert "line 2" in read.complaints[0]


@pytest.mark.parametrize(
    ("form", "damage"), [("list", ('"count": 2,', '"count": 2,,')), ("yaml", ("count: 2", "count: [2"))]
)
def test_a_damaged_item_spoils_no_other(read, form, damage):
    assert failures(read(FORMS[form].replace(*damage))) == {"readiness": 7, "liveness": 3}
    assert len(read.complaints) == 1


@pytest.mark.parametrize("around", ["%s", "[%s]", '{"apiVersion":"v1","items":[%s],"kind":"List"}'])
@pytest.mark.parametrize("separators", [(",", ":"), (", ", ": ")])
def test_a_long_line_of_events_is_read_whole(read, around, separators):
    pods = [EVENTS[0]["involvedObject"] | {"name": f"web-{number}", "uid": f"uid-{number}"} for number in range(900)]
    events = [event(count=2, involvedObject=pod, owners=[{"kind": "a"}, {"kind": "b"}]) for pod in pods]
    line = separators[0].join(json.dumps(each, separators=separators) for each in events)
    assert len(line) > 4 * START
    assert failures(read(around % line)) == {"readiness": 1800}
    assert read.complaints == []


def test_a_combined_count_belongs_to_no_probe(read):
    assert failures(read(lines([event("(combined from similar events): Readiness probe failed: 12", count=57)]))) == {
        None: 57
    }


def test_a_count_that_began_in_an_earlier_hour_says_so(read):
    summary = read(lines([event(count=500, first="07:30:00")]))[-1]
    assert (summary.failures, summary.counted_since.hour) == (500, 7)


@pytest.mark.parametrize(
    ("content", "phrase"),
    [
        (
            "LAST SEEN   TYPE      REASON      OBJECT    MESSAGE\n5s   Warning   Unhealthy   pod/web   failed\n",
            "-o json",
        ),
        ("", "empty"),
        ('{"kind": "Pod"}', "no Events"),
        ("\x00\x01binary", "neither"),
        ('{"message": "' + "x" * (40 << 20), "16 MiB"),
    ],
    ids=["table", "empty", "pod", "binary", "endless"],
)
def test_other_files_are_refused_with_the_remedy(read, content, phrase):
    with pytest.raises(ProbewatchError, match=phrase):
        read(content)


def test_memory_does_not_grow_with_the_file(tmp_path):
    def peak(count):
        items = [event("Readiness probe failed: " + "x " * 400, count=number) for number in range(1, count)]
        (tmp_path / "events").write_text(json.dumps(LIST | {"items": items}))
        tracemalloc.start()
        assert failures(fold(read_batches(tmp_path / "events", Settings(), Skipped(print)), Settings())) == {
            "readiness": count - 1
        }
        used = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return used

    small = peak(1000)
    assert peak(3000) < 1.3 * small


def test_more_nodes_than_a_partition_holds_are_replayed(monkeypatch):
    monkeypatch.setattr(Settings, "policy", Policy(most_nodes=2))
    batches = (batch(1, 1000, "pod_ready", node=f"node-{number}") for number in range(5))
    assert len(list(fold(batches, Settings()))) == 5
