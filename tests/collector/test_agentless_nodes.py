"""The collector where nodes have no agent."""

import time

from probewatch.collector.pod_watches import FEWEST_SHARING, MOST_OWN_WATCHES
from tests.servers.large_api_server import LargeApiServer
from tests.support.records import snapshot
from tests.support.waiting import until

NODES = MOST_OWN_WATCHES + 10
PODS_PER_NODE = 10


def listed_nodes(topics):
    keys = {record.key for record in topics.stored("transitions") if b'"kind":"listed"' in record.value}
    return keys - {b"default/"}  # That one lists the pods that have no node.


def test_many_nodes_share_one_list_and_watch_until_their_agents_report(topics, services):
    with LargeApiServer(NODES, PODS_PER_NODE) as api:
        services.start("collector", api_server=api.url, **topics.options)
        topics.compactor(services)
        until(lambda: len(listed_nodes(topics)) == NODES, "every node's pods", every=0.5)
        api.turn_unready([0, NODES * PODS_PER_NODE - 1])
        assert {change["node"] for change in topics.wait_for("pod_unready", count=2)} == {api.nodes[0], api.nodes[-1]}
        # This server has no WebSocket, so the one watch is renewed every few seconds, as proof that it is alive.
        assert api.requests.pop(("watch", "all")) >= 1
        assert api.requests == {("list", "all"): 1, ("page", "all"): 1}

        topics.send("readiness", *(snapshot(1, time.time(), node=node) for node in api.nodes[FEWEST_SHARING:]))
        until(lambda: api.requests["list", "one node"] == FEWEST_SHARING, "a list for each node that is left")
        api.turn_unready([1])
        topics.wait_for("pod_unready", pod="checkout-5d8f7c9b6d-1")
        assert len(topics.changes("pod_unready", "found_unready", "pod_ready", "gone")) == 3
