import multiprocessing
import os

import pytest

from probewatch.agent.spool import BYTES_PER_SEND, MEMORY_LIMIT, Spool
from probewatch.contracts.batches import Batch, Count, Transition
from tests.model.simulation import TEN_O_CLOCK as T
from tests.support.disks import fill
from tests.support.records import batch


def contents(spool):
    return [Batch.model_validate_json(each.value) for each in spool.oldest(10_000)]


def counts(sequence):
    count = Count(pod_uid="uid-web", container="app", probe="readiness", hour=int(T), failures=sequence)
    return batch(sequence, T + sequence, counts=[count])


def told(sequence, kind):
    return batch(sequence, T + sequence, transitions=[Transition(kind=kind, time=T + sequence, pod_uid="uid-web")])


def test_state_and_batches_outlive_the_process_until_they_are_sent(tmp_path):
    spool = Spool(tmp_path / "spool.sqlite", 1 << 20)
    spool.commit(b"state", [counts(1), counts(2)])
    spool.remove_through(spool.oldest(1)[0].id)
    spool.close()
    spool = Spool(tmp_path / "spool.sqlite", 1 << 20)
    assert (spool.saved, [each.sequence for each in contents(spool)]) == (b"state", [2])


def test_a_full_spool_folds_repeats_and_loses_nothing(tmp_path):
    spool = Spool(tmp_path / "spool.sqlite", 16384)
    spool.commit(b"", [told(1, "failed"), *map(counts, range(2, 300))])
    kept = contents(spool)
    assert (kept[0].transitions[0].kind, kept[-1].counts[0].failures, spool.losses) == ("failed", 299, [])
    assert spool.size <= 16384


def test_changes_are_kept_longest_and_what_goes_is_reported(tmp_path):
    spool = Spool(tmp_path / "spool.sqlite", 16384)
    spool.commit(b"", [told(number, "failing" if number % 5 else "failed") for number in range(1, 200)])
    assert sum(each.transitions[0].kind == "failed" for each in contents(spool)) == 39
    spool.commit(b"", [told(number, "failed") for number in range(200, 400)])
    assert spool.size <= 16384
    assert spool.losses[0].span.start == T + 1
    assert contents(spool)[0].watermark - 1 == spool.losses[-1].span.end


def test_a_corrupt_spool_is_set_aside(tmp_path):
    (tmp_path / "spool.sqlite").write_bytes(b"not a database" * 1000)
    spool = Spool(tmp_path / "spool.sqlite", 1 << 20)
    spool.commit(b"", [counts(1)])
    assert (spool.saved, spool.losses[0].cause, len(contents(spool))) == (None, "corrupt_spool", 1)
    assert (tmp_path / "spool.corrupt").read_bytes().startswith(b"not a database")


def large(sequence):
    message = os.urandom(100_000).hex()
    transition = Transition(kind="failed", time=T + sequence, pod_uid="uid-web", message=message)
    return batch(sequence, T + sequence, transitions=[transition])


def sequences_sent(spool):
    sent = []
    while batches := spool.oldest():
        sent += [Batch.model_validate_json(each.value).sequence for each in batches]
        spool.remove_through(batches[-1].id)
    return sent


def test_a_full_disk_keeps_what_is_on_it_even_past_the_limit_in_memory(small_disk):
    spool = Spool(small_disk / "spool.sqlite", 64 << 20)
    for sequence in range(1, 91):
        spool.commit(b"", [large(sequence)])
    assert spool.size > MEMORY_LIMIT
    fill(small_disk)
    for sequence in range(91, 121):
        spool.commit(b"", [large(sequence)])
    assert (sequences_sent(spool), spool.losses) == (list(range(1, 121)), [])


def test_a_crash_on_a_full_disk_keeps_its_batches_and_not_its_outdated_state(small_disk):
    def crash():
        spool = Spool(small_disk / "spool.sqlite", 64 << 20)
        spool.commit(b"outdated", [told(1, "failed")])
        fill(small_disk)
        spool.commit(b"lost", [large(2)])
        os._exit(0)

    agent = multiprocessing.Process(target=crash)
    agent.start()
    agent.join()
    assert agent.exitcode == 0
    spool = Spool(small_disk / "spool.sqlite", 64 << 20)
    spool.commit(b"new", [told(3, "passed")])
    assert (spool.saved, sequences_sent(spool)) == (None, [1, 3])


@pytest.mark.parametrize("is_full_at_the_start", [False, True])
def test_the_spool_returns_to_disk_when_there_is_room(small_disk, monkeypatch, is_full_at_the_start):
    if is_full_at_the_start:
        fill(small_disk)
    spool = Spool(small_disk / "spool.sqlite", 1 << 20)
    spool.commit(b"", [told(1, "failed")])
    fill(small_disk)
    spool.commit(os.urandom(100_000), [told(2, "passed")])
    (small_disk / "filler").unlink()
    monkeypatch.setattr("probewatch.agent.spool.RETRY_DISK_AFTER", 0)
    spool.commit(b"latest", [])
    spool.close()
    spool = Spool(small_disk / "spool.sqlite", 1 << 20)
    assert (spool.saved, [each.sequence for each in contents(spool)]) == (b"latest", [1, 2])


def test_one_send_is_bounded_in_bytes_and_the_rest_follows(tmp_path):
    spool = Spool(tmp_path / "spool.sqlite", 1 << 30)
    spool.commit(b"", [large(sequence) for sequence in range(1, 41)])
    *others, _ = spool.oldest()
    assert 0 < sum(len(each.value) for each in others) < BYTES_PER_SEND
    assert sequences_sent(spool) == list(range(1, 41))
