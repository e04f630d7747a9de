"""A watch whose process is frozen for a while, and one that gets no WebSocket."""

import time
from contextlib import aclosing

import pytest

from probewatch.adapters.kubernetes.api import Api
from probewatch.adapters.kubernetes.credentials import Credentials
from probewatch.sources.api_server.watching import watch_pods
from tests.servers.large_api_server import LargeApiServer


@pytest.mark.parametrize(("only_fresh", "after_the_pause"), [(True, "LISTED"), (False, "MODIFIED")])
async def test_status_that_has_waited_is_not_taken_for_fresh(monkeypatch, only_fresh, after_the_pause):
    monkeypatch.setattr("probewatch.sources.api_server.watching.LONGEST_PAUSE", 2.5)
    with LargeApiServer(1, 2) as server:
        async with (
            Api(Credentials(server.url, None, None, None, lambda: None)) as api,
            aclosing(watch_pods(api, "node-0", only_fresh=only_fresh).lines()) as lines,
        ):
            assert (await anext(lines))["type"] == "LISTED"
            server.turn_unready([0])
            assert (await anext(lines))["type"] == "MODIFIED"
            server.turn_unready([1])
            time.sleep(2.6)  # noqa: ASYNC251 - this is the freeze
            assert (await anext(lines))["type"] == after_the_pause


async def test_with_no_websocket_the_end_of_each_short_watch_is_the_proof(monkeypatch):
    monkeypatch.setattr("probewatch.sources.api_server.watching.PROOF_EVERY", 1)
    with LargeApiServer(1, 2) as server:
        async with (
            Api(Credentials(server.url, None, None, None, lambda: None)) as api,
            aclosing(watch_pods(api, "node-0", needs_proof=lambda: True).lines()) as lines,
        ):
            assert [(await anext(lines))["type"] for _ in range(3)] == ["LISTED", "BOOKMARK", "BOOKMARK"]
            # It asked for a WebSocket only once.
            assert server.requests == {("list", "one node"): 1, ("watch", "one node"): 3}
