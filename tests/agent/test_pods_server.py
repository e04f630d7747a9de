"""The socket's guards, with answers from a simulated node."""

import asyncio

import pytest
from grpclib import GRPCError, Status
from grpclib.client import Channel, UnaryStreamMethod, UnaryUnaryMethod

from probewatch.adapters.kubernetes import pods_protocol as protocol
from probewatch.agent import pods_server
from probewatch.agent.local_readiness import LocalReadiness
from probewatch.core.node.answers import Patience
from tests.model.pods import Probe, plan
from tests.model.simulation import Simulation


@pytest.fixture
async def served(folder):
    simulation = Simulation().run(1)
    simulation.add("web", Probe("readiness", plan("SSSSS" + "FFSS" * 500), threshold=1))
    readiness = LocalReadiness(simulation.run(3).machine, Patience())
    server = asyncio.create_task(pods_server.serve(readiness, folder / "pods.sock", None))
    await asyncio.sleep(0)
    channels = [Channel(path=str(folder / "pods.sock")) for _ in range(2)]
    yield simulation, readiness, *channels
    for channel in channels:
        channel.close()
    server.cancel()


def list_pods(channel):
    return UnaryUnaryMethod(channel, protocol.LIST, protocol.ListPodsRequest, protocol.ListPodsResponse)(
        protocol.ListPodsRequest()
    )


def open_readiness(readiness):
    readiness.is_open.set()
    readiness.refresh(everything=True)


async def test_it_refuses_until_it_is_synced_and_past_the_rate(served):
    _, readiness, channel, _ = served
    with pytest.raises(GRPCError, match="FAILED_PRECONDITION"):
        await list_pods(channel)
    open_readiness(readiness)
    assert protocol.decode_pod((await list_pods(channel)).pods[0])["metadata"]["name"] == "web"
    with pytest.raises(GRPCError, match="RESOURCE_EXHAUSTED"):
        for _ in range(10_000):
            await list_pods(channel)


async def test_a_watcher_that_stops_reading_is_dropped_and_delays_no_other(served):
    _, readiness, slow_channel, quick_channel = served
    open_readiness(readiness)
    watches = (
        UnaryStreamMethod(c, protocol.WATCH, protocol.WatchPodsRequest, protocol.WatchPodsEvent)
        for c in (slow_channel, quick_channel)
    )
    with pytest.raises(GRPCError) as dropped:
        async with next(watches).open() as slow, next(watches).open() as quick:
            for stream in (slow, quick):
                await stream.send_message(protocol.WatchPodsRequest(), end=True)
                assert [(await stream.recv_message()).type for _ in range(2)] == [
                    protocol.ADDED,
                    protocol.INITIAL_SYNC_COMPLETE,
                ]
            slow_channel._protocol.connection._transport.pause_reading()
            (pod,) = readiness.machine.state.pods.values()
            for change in range(3000):
                pod.containers["app"].restart_count = change + 1
                readiness.machine.touched.add(pod.uid)
                readiness.refresh()
                assert (await quick.recv_message()).type == protocol.MODIFIED
            await quick.cancel()
            slow_channel._protocol.connection._transport.resume_reading()
            received = 0
            async for _ in slow:
                received += 1
    assert dropped.value.status == Status.RESOURCE_EXHAUSTED
    assert received < 3000
