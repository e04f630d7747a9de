"""Asks the nodes' Redis servers for answers without pause, as a busy consumer would."""

from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from threading import Event

from tests.support.release import state_of

EVERY = 0.02


@dataclass
class Answers:
    given: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    look_ups: int = 0
    refused: int = 0  # No Redis took the connection.


@contextmanager
def watching_answers(release, nodes_by_pod):
    stop = Event()
    answers = Answers()
    clients = {node: release.client(node) for node in set(nodes_by_pod.values())}

    def ask():
        while not stop.wait(EVERY):
            for pod, node in nodes_by_pod.items():
                state = state_of(clients[node], pod)
                answers.look_ups += 1
                if state == "no Redis":
                    answers.refused += 1
                else:
                    answers.given[pod].add(state)

    with ThreadPoolExecutor(1) as thread:
        asking = thread.submit(ask)
        try:
            yield answers
        finally:
            stop.set()
            asking.result()
    print(f"{answers.refused} of {answers.look_ups} look-ups found no Redis")
    # When one Redis takes over from another, the socket can be missing for a moment. A consumer then falls back.
    assert answers.refused < answers.look_ups / 100
