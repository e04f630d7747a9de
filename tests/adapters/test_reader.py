"""A reader on a real broker."""

import asyncio

import pytest

from probewatch.adapters.kafka import reader as reader_module
from probewatch.adapters.kafka.reader import Reader
from probewatch.errors import UnavailableError
from tests.support.records import change


async def test_it_does_not_wait_for_ever_for_an_end_that_has_gone(topics, monkeypatch):
    monkeypatch.setattr(reader_module, "IDLE_CHECK", 0.5)
    await asyncio.to_thread(topics.send, "changes", change("failed"))
    async with Reader(topics.settings, "changes") as reader:
        starts = await reader.starts()
        ends = await reader.ends()
        await asyncio.to_thread(topics.recreate, "changes")
        with pytest.raises(UnavailableError, match="created anew"):
            async with asyncio.timeout(60):
                async for records in reader.read(starts, ends):
                    assert records == []
