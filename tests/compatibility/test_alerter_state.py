"""The alerter's and the publisher's state that 0.1.0 saved opens in this release."""

import pickle
import subprocess

from probewatch.alerter.rules import load_rules
from probewatch.publisher.pending import PendingEvents
from tests.model.simulation import TEN_O_CLOCK as T
from tests.servers.releases import python_of
from tests.support.commands import environment
from tests.support.records import change
from tests.support.states import Tracking

# 0.1.0's own code takes changes, and says what it would save and send.
IN_0_1 = """
import pickle, sys
from probewatch.alerter.book import Book
from probewatch.alerter.rules import load_rules
from probewatch.contracts.records import Change
from probewatch.publisher.notes import Notebook
changes, now = pickle.load(sys.stdin.buffer)
services = Book(load_rules({})), Notebook(2700, 43200)
for service in services:
    for encoded in changes:
        service.apply(Change.model_validate_json(encoded), now - 600)
alerts = [(alert.labels["alertname"], alert.firing) for alert in services[0].evaluate(now)]
events = [note.change.kind for note in services[1].due(now)]
pickle.dump(([service.dump() for service in services], alerts, events), sys.stdout.buffer)
"""


def in_0_1(changes, now):
    given = pickle.dumps(([each.encode() for each in changes], now))
    return pickle.loads(subprocess.check_output([python_of("0.1.0"), "-c", IN_0_1], input=given, env=environment()))


def test_alerts_go_on_firing_through_an_upgrade():
    probe = {"container": "app", "probe": "liveness", "labels": {"example.com/team": "shop"}}
    problems = [
        change("pod_unready", labels=probe["labels"]),
        change("pod_unready", pod="bare", workload=None),
        change("errored", **probe),
    ]
    problems += [change("node_silent", pod=None), change("failed", 500, **probe)]
    states, fired, events = in_0_1(problems, T + 600)
    assert (len(fired), events) == (5, ["errored", "failed"])

    tracker = Tracking(load_rules({}))
    pending = PendingEvents(2700, 43200)
    tracker.restore(states[0])
    pending.restore(states[1])
    assert (tracker.evaluate(T + 610), tracker.firing_count) == ([], 5)
    write = pending.take(T + 610)
    assert (write.namespace, write.event.change.kind) == ("shop", "errored")
    pending.written(write, T + 610)
    stalled = change("stalled", 300, pod="db", workload="StatefulSet/db", **probe)
    for service in (tracker, pending):
        service.apply(stalled, T + 610)
    assert len(tracker.evaluate(T + 630)) == 1
