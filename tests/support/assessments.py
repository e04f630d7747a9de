"""Made-up clusters, as the changes that they would give, and the answers about them."""

from probewatch.core.assessment import Assessment
from probewatch.core.incidents.state import CorrelationState
from tests.model.simulation import TEN_O_CLOCK
from tests.support.records import change
from tests.support.states import teller_of

READINESS = {"container": "app", "probe": "readiness"}


def pod(workload, number=1, node="node-a", revision="old"):
    """The fields of `change` that name it."""
    name = f"{workload}-{number}"
    return {"pod": name, "workload": f"Deployment/{workload}", "node": node, "workload_revision": revision}


def replicas(workload, *nodes):
    return [pod(workload, number, node) for number, node in enumerate(nodes, 1)]


def healthy(*pods):
    return [change("found_ready", 0, probed=True, duration_seconds=3600, **each) for each in pods]


def fail(second, *pods, way="http_503"):
    """The first call fails at `second`, and the pod turns unready two seconds later."""
    failure = READINESS | {"failure_class": way, "message": f"it said {way}"}
    return [
        step
        for each in pods
        for step in (
            change("failing", second, failures=1, **failure | each),
            change("failed", second + 2, failures=3, **failure | each),
            change("pod_unready", second + 2, cause="readiness_probe", **each),
        )
    ]


def recover(second, *pods):
    return [
        step
        for each in pods
        for step in (change("passed", second, **READINESS | each), change("pod_ready", second, **each))
    ]


def node_dies(second, node, *pods):
    marked = [change("pod_unready", second + 1, cause="node_controller", **each) for each in pods]
    return [change("node_not_ready", second, pod=None, node=node, message="Kubelet stopped posting."), *marked]


def in_order(changes):
    return sorted(changes, key=lambda each: each.time)


def assessed(changes, until, summaries=(), since=0):
    assessment = Assessment(CorrelationState("default"), "a test", advice_since=since)
    tell = teller_of(assessment)
    waiting = in_order(changes)[::-1]
    for now in (TEN_O_CLOCK + second for second in range(until + 1)):
        assessment.advance(now)
        while waiting and waiting[-1].time.timestamp() <= now:
            tell(waiting.pop())
    for summary in summaries:
        tell(summary)
    assessment.review()
    return assessment
