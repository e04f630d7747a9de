"""At --v=0 a failure's text comes from an Event, and only from one of the same run."""

import pytest

from probewatch.contracts.batches import EventReport
from tests.model.pods import Probe, plan
from tests.model.simulation import Simulation
from tests.support.records import batch

REFUSED = "dial tcp 10.1.0.1:80: connect: connection refused"


@pytest.mark.parametrize("counters_up", [True, False])
@pytest.mark.parametrize(("event_is_of_call", "text"), [(2, None), (6, REFUSED)])
def test_failed_has_no_text_of_an_earlier_run(counters_up, event_is_of_call, text):
    simulation = Simulation(verbosity=0).run(3)
    simulation.counters_up = counters_up
    pod = simulation.add("web", Probe("readiness", plan("SFSSSFFFFFF"), period=10))
    while len(simulation.kubelet.results) < event_is_of_call:
        simulation.run(0.25)
    at = int(simulation.now)
    place = {"pod_uid": pod.uid, "container": "app", "probe": "readiness"}
    report = EventReport(name="event", what="failed", first=at, last=at, message=REFUSED, **place)
    events = batch(1, simulation.now, source="collector").model_copy(update={"events": [report]})
    events.cluster = "test"
    events.pods = {pod.uid: next(iter(events.pods.values()))}
    simulation.spool.append(events)
    (failed,) = simulation.run(90).changes("failed")
    assert (failed["message"], failed["failure_class"]) == (text, text and "refused")
