"""A paused process finds every time limit passed when it goes on, at whichever step of a talk with Kafka it stood."""

import asyncio
from contextlib import suppress
from itertools import count

import pytest

from probewatch.adapters.kafka import connection
from probewatch.adapters.kafka.producer import Message, Producer
from probewatch.adapters.kafka.reader import Reader
from probewatch.errors import UnavailableError


class PausedLoop(asyncio.SelectorEventLoop):
    """Its clock jumps ahead once, after a given number of turns."""

    def __init__(self, turns, seconds):
        super().__init__()
        self.turns_left = turns
        self.seconds = seconds

    def _run_once(self):
        self.turns_left -= 1
        super()._run_once()

    def time(self):
        return super().time() + (self.seconds if self.turns_left < 0 else 0)


async def read(settings):
    async with Reader(settings, "changes") as reader:
        async for _ in reader.read(await reader.starts(), await reader.ends()):
            pass


async def send(settings):
    async with Producer(settings) as producer:
        await producer.send([Message("changes", b"key", b"value")])


async def is_cancelled(work):
    with suppress(UnavailableError):  # Every caller tries again after this one.
        try:
            await work
        except asyncio.CancelledError:
            return True
    return False


@pytest.mark.parametrize("seconds", [3, connection.TIMEOUT + 1])
@pytest.mark.parametrize("work", [read, send])
def test_a_pause_at_any_step_does_not_end_the_service(topics, work, seconds):
    asyncio.run(send(topics.settings))
    cancelled_at = []
    for turns in count():
        loop = PausedLoop(turns, seconds)
        with asyncio.Runner(loop_factory=lambda loop=loop: loop) as runner:
            if runner.run(is_cancelled(work(topics.settings))):
                cancelled_at.append(turns)
            if loop.turns_left >= 0:
                break
    assert turns > 10
    assert cancelled_at == []
