"""An outage with the kubelet at --v=0."""

import time

from tests.support.waiting import throughout, until

NODE = {"verbosity": 0}
LEASE = 15


def test_the_counters_answer_while_they_can_be_read_and_then_it_is_unknown(install, node, workloads):
    site = install()
    site.start_agent()
    workloads.start(*(workloads.pod(name, readiness={}) for name in ("healthy", "dips", "falls-unseen")))
    workloads.start(workloads.pod("crashes", readiness={"initialDelaySeconds": 25}))
    site.wait_for_state("crashes", "ready")

    node.api_server.kill()
    workloads.fail("dips", 12)
    workloads.crash("crashes")
    crashed_at = time.time()
    site.wait_for_state("dips", "not ready", 15)
    until(lambda: site.state("crashes") != "ready", "the crashed pod to stop being ready", every=0.02)
    assert time.time() - crashed_at <= LEASE + 2  # the container takes a moment to die
    site.wait_for_state("dips", "ready", 30)
    assert (site.state("healthy"), site.client.pod("default", "healthy").source) == ("ready", "counters")

    # The kubelet keeps the token's review for 2 minutes, and the permission's for 5.
    site.wait_for_state("healthy", "unknown", 180)
    workloads.fail("falls-unseen")
    throughout(lambda: site.state("falls-unseen") == "unknown", "it is unknown", 5)

    node.start_api_server()
    expected = {"healthy": "ready", "dips": "ready", "crashes": "ready", "falls-unseen": "not ready"}

    def is_right_again():
        states = {pod: site.state(pod) for pod in expected}
        assert states["falls-unseen"] != "ready"
        return states == expected

    until(is_right_again, "the right answers", 30)
