import random
import tracemalloc

import pytest

from probewatch.adapters.kafka.latest_values import LatestValues


@pytest.mark.parametrize("keys", [10, 1001, 3000, 50_000])
def test_it_gives_the_latest_value_of_each_key_once(keys):
    chance = random.Random(keys)
    held = LatestValues()
    expected = {}
    for number in range(40_000):
        key = b"%d" % chance.randrange(keys)
        expected[key] = None if chance.random() < 0.1 else b"%d" % number
        held.put(key, expected[key])
    assert held.keys() == expected.keys()
    taken = held.take()
    held.put(b"later", b"1")
    assert sorted(taken) == sorted(expected.items())
    assert list(held.take()) == [(b"later", b"1")]


def test_its_memory_follows_the_keys_and_not_their_repeats():
    chance = random.Random(1)
    held = LatestValues()
    tracemalloc.start()
    for number in range(60_000):
        held.put(b"%d" % (number % 2000), chance.randbytes(200))
    used, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert used < 2000 * 200 * 8
