"""A service whose one task fails must end, whatever its other tasks do."""

import asyncio
from contextlib import suppress

import pytest

from probewatch.errors import RefusedError
from probewatch.runtime import service


async def test_a_task_that_swallows_its_cancellation_is_cancelled_again(monkeypatch):
    monkeypatch.setattr(service, "CANCEL_AGAIN_AFTER", 0.01)

    async def swallows():
        with suppress(asyncio.CancelledError):
            await asyncio.Event().wait()
        await asyncio.Event().wait()

    async def fails():
        raise RefusedError("no")

    with pytest.raises(RefusedError):
        await asyncio.wait_for(service.together(swallows(), fails()), 10)
