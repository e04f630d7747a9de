import asyncio

from probewatch.adapters.kafka.reader import Stored
from probewatch.view import backlog as module
from probewatch.view.backlog import Backlog
from tests.support.records import snapshot


def stored(offset, node, version):
    return Stored(0, offset, 0, b"key", snapshot(version, 0, node=node).encode() if node else b"junk")


async def test_a_node_keeps_its_place_and_only_its_highest_version():
    backlog = Backlog()
    for offset, (node, version) in enumerate([("a", 1), ("b", 1), (None, 0), ("a", 3), ("a", 2), (None, 0)]):
        await backlog.put(stored(offset, node, version))
    assert [(await backlog.take()).offset for _ in range(4)] == [3, 1, 2, 5]


async def test_a_full_backlog_holds_the_reader_back(monkeypatch):
    monkeypatch.setattr(module, "MAX_BYTES", 1)
    backlog = Backlog()
    await backlog.put(stored(0, "a", 1))
    second = asyncio.create_task(backlog.put(stored(1, "b", 1)))
    await asyncio.sleep(0)
    assert not second.done()
    assert [(await backlog.take()).offset for _ in range(2)] == [0, 1]
