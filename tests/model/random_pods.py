"""Pods whose probes fail and pass at random."""

import itertools
import random

from tests.model.pods import ERROR, TIMEOUT, Container, Pod, Probe


def random_plan(chance, good=(3, 25), bad=(1, 8), length=100_000):
    def spells():
        while True:
            yield from [True] * chance.randint(*good) + [False] * chance.randint(*bad)

    return itertools.islice(spells(), length)


def random_pod(name, chance, length=100_000):
    """Its probes are frequent, and answer at once."""

    def own_plan(**shape):
        return random_plan(random.Random(chance.random()), length=length, **shape)

    def container(index):
        period = chance.choice([1, 2, 5])
        probes = [Probe("readiness", own_plan(), chance.choice([1, 2, 3, 5]), chance.choice([1, 1, 1, 2, 3]), period)]
        if chance.random() < 0.4:
            probes.append(Probe("liveness", own_plan(good=(10, 40), bad=(1, 4)), 3, 1, chance.choice([2, 5])))
        if chance.random() < 0.3:
            probes.append(Probe("startup", own_plan(good=(1, 1), bad=(0, 7)), 6))
        return Container(f"c{index}", probes)

    return Pod(name, [container(index) for index in range(chance.choice([1, 1, 1, 2, 3]))])


def varied_pod(name, chance):
    """It may also have default periods, slow calls, timeouts, errors, a sidecar, or a container with no probe."""

    def own_plan(good, bad):
        own = random.Random(chance.random())
        while True:
            yield from [True] * own.randint(*good)
            yield from [own.choice([False, False, TIMEOUT])] * own.randint(*bad)
            if own.random() < 0.1:
                yield from [ERROR] * own.randint(1, 3)

    def probe(kind, results, thresholds, periods, success_threshold=1):
        period = chance.choice(periods)
        threshold = chance.choice(thresholds)
        made = Probe(kind, results, threshold, success_threshold, period)
        made.timeout = chance.choice([1, 1, 3]) if period >= 5 else 1
        made.initial_delay = chance.choice([0, 0, 0, 4])
        made.slowness = chance.choice([0.02, 0.02, 0.9])
        return made

    def container(index, sidecar):
        probes = []
        if chance.random() < 0.9:
            results = own_plan((3, 15), (1, 7))
            probes.append(probe("readiness", results, [1, 2, 3, 3, 5], [1, 2, 5, 10, 10], chance.choice([1, 1, 1, 2])))
        if chance.random() < 0.4:
            probes.append(probe("liveness", own_plan((8, 30), (1, 4)), [3], [1, 2, 5, 10]))
        if chance.random() < 0.3:
            probes.append(probe("startup", own_plan((0, 1), (0, 5)), [6], [1, 2, 5]))
        return Container(f"c{index}", probes, sidecar)

    count = chance.choice([1, 1, 1, 2, 2, 3])
    has_sidecar = count > 1 and chance.random() < 0.4
    return Pod(name, [container(index, has_sidecar and index == 0) for index in range(count)])
