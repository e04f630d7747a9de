"""Damages saved files at random. `FUZZ_SEEDS=0:5000` runs more seeds than CI does."""

import json
import os
import random
from contextlib import closing, suppress

import pytest
import yaml

from probewatch.errors import ProbewatchError
from probewatch.sources.files.reading import Skipped, open_text
from probewatch.sources.files.saved_cluster import SavedCluster
from probewatch.sources.files.saved_events import read_saved_events
from tests.sources.saved_forms import DATED_LOGS, EVENT_FORMS, UNDATED_LOGS, lines, pretty, replayed
from tests.support.records import event

SEEDS = range(*map(int, os.environ.get("FUZZ_SEEDS", "0:10").split(":")))
SAMPLES = [text.encode() for text in (UNDATED_LOGS | DATED_LOGS | EVENT_FORMS).values()]
INSERTS = [
    *(each.encode() for each in '{}[]",:\\\n\t<>&*!?-\0'),
    *b"null true -1 1e999 NaN =< \\ud800 \\udc00 \xff\xfe 0229 9999 0000 [] {} --- items:".split(),
    b"9" * 5000,
    b"[" * 1500,
    b'{"a":' * 900,
    b'"hunter2"',
]
ODD_VALUES = [None, True, -1, 2**70, 1e308, "", "hunter2", "\ud800", [], [[]], {}, {"name": 1}, "9999-12-31T23:59:59Z"]


def damaged_bytes(chance):
    content = bytearray(chance.choice(SAMPLES))
    for _ in range(chance.choice([1, 1, 2, 8])):
        at = chance.randrange(len(content) + 1)
        other = chance.choice(SAMPLES)
        start = chance.randrange(len(other))
        inserted = chance.choice([b"", chance.choice(INSERTS), chance.choice(INSERTS), other[start : start + 200]])
        content[at : at + chance.choice([0, 1, 4, 60])] = inserted
    return bytes(content)


def with_odd_values(value, chance):
    if chance.random() < 0.02:
        return chance.choice(ODD_VALUES)
    if isinstance(value, dict):
        return {key: with_odd_values(each, chance) for key, each in value.items()}
    return [with_odd_values(each, chance) for each in value] if isinstance(value, list) else value


def damaged_values(chance):
    text = chance.choice([each for each in SAMPLES if each.startswith(b'{"') and each.endswith(b"}\n")])
    documents = []
    for line in text.splitlines():
        with suppress(ValueError):
            documents.append(with_odd_values(json.loads(line), chance))
    return lines(documents).encode()


@pytest.mark.parametrize("seed", SEEDS)
def test_a_damaged_file_is_read_or_refused_and_never_quoted(tmp_path, seed):
    chance = random.Random(seed)
    for _ in range(30):
        (tmp_path / "kubelet.log").write_bytes(chance.choice([damaged_bytes, damaged_bytes, damaged_values])(chance))
        try:
            _, said = replayed(chance.choice([tmp_path, tmp_path / "kubelet.log", tmp_path / "kubelet.log"]))
        except ProbewatchError as error:
            said = [str(error)]
        assert "hunter2" not in "".join(said)


LAYOUTS = [
    lines,
    lambda events: lines(events, indent=2),
    lambda events: pretty({"apiVersion": "v1", "items": events, "kind": "List"}),
    lambda events: yaml.safe_dump({"apiVersion": "v1", "items": events, "kind": "List"}),
    yaml.safe_dump_all,
    lambda events: json.dumps({"kind": "EventList", "items": events}),
]
EVENTS = [event(name=f"web.{number}", owners=[{"a": 1}, {"b": [2]}] * (number % 2)) for number in range(6)]
TEXTS = [layout(EVENTS) for layout in LAYOUTS]


@pytest.mark.parametrize("seed", SEEDS)
def test_an_entry_that_has_lost_its_end_is_named_and_spoils_no_other(tmp_path, seed):
    chance = random.Random(seed)
    for _ in range(20):
        text = chance.choice(TEXTS[:3])
        number = chance.randrange(5)
        name = text.index(f'"web.{number}"')
        end = text.rindex("\n", 0, text.rindex("{", 0, text.index('"apiVersion"', name)))
        (tmp_path / "saved").write_text(text[: chance.randrange(name, end - 1)] + text[end:])
        names, said = names_in(tmp_path / "saved")
        assert names == [f"web.{other}" for other in range(6) if other != number]
        assert len(said) == 1, said


@pytest.mark.parametrize("seed", SEEDS)
def test_no_event_is_lost_without_a_word(tmp_path, seed):
    chance = random.Random(seed)
    for _ in range(20):
        text = chance.choice(TEXTS)
        at = chance.choice([at for at, letter in enumerate(text) if letter in '{}[]",\n'])
        (tmp_path / "saved").write_text(text[:at] + chance.choice(["", *'{}[]",']) + text[at + 1 :])
        with suppress(ProbewatchError):
            names, said = names_in(tmp_path / "saved")
            assert len(names) == len(set(names)) == 6 or said, (at, names)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_damaged_item_of_a_list_on_one_line_is_named_and_spoils_no_other(tmp_path, seed):
    chance = random.Random(seed)
    for _ in range(20):
        text = TEXTS[-1]
        number = chance.randrange(6)
        at = text.index('"reason"', text.index(f'"web.{number}"'))
        (tmp_path / "saved").write_text(text[:at] + chance.choice([*'{}[]",', "\\", "garbage"]) + text[at:])
        names, said = names_in(tmp_path / "saved")
        assert names == [f"web.{other}" for other in range(6) if other != number]
        assert len(said) == 1, said


def names_in(path):
    said = []
    with open_text(path, Skipped(said.append)) as file, closing(SavedCluster()) as cluster:
        return [each.report.name for each in read_saved_events(file, Skipped(said.append), "", cluster)], said
