"""Keeps snapshots of a service's state in a compacted topic.

Each snapshot has keys of its own, and the furthest complete one is loaded. So a worker that was frozen and
wakes can add an old snapshot, but cannot damage a newer one.
"""

import asyncio
import zlib
from collections import defaultdict
from hashlib import blake2b
from typing import NamedTuple

from probewatch.adapters.kafka.producer import Message, Producer
from probewatch.adapters.kafka.reader import Reader
from probewatch.settings import Settings

CHUNK_BYTES = 500_000


class SavedSnapshot(NamedTuple):
    position: int
    content: bytes


class _SnapshotId(NamedTuple):
    position: int
    digest: str
    chunk_count: int


class Snapshots:
    def __init__(self, settings: Settings, producer: Producer, topic: str, name: str, partition: int = 0) -> None:
        self._settings = settings
        self._producer = producer
        self._topic = topic
        self._name = name
        self._partition = partition
        self._stored: dict[bytes, int] = {}  # This holds the position of each key's snapshot.

    async def load(self) -> SavedSnapshot | None:
        """Returns the complete snapshot with the highest position."""
        found: dict[_SnapshotId, dict[int, bytes]] = defaultdict(dict)
        async with Reader(self._settings, self._topic) as reader:
            only = [self._partition]
            async for records in reader.read(await reader.starts(only), await reader.ends(only)):
                for record in records:
                    if record.key and record.key.startswith(f"{self._name}/".encode()):
                        self._add_chunk(found, record.key, record.value)
        complete = [snapshot for snapshot, chunks in found.items() if len(chunks) == snapshot.chunk_count]
        if not complete:
            return None
        latest = max(complete)
        chunks = found[latest]
        return SavedSnapshot(latest.position, zlib.decompress(b"".join(chunks[index] for index in sorted(chunks))))

    def _add_chunk(self, found: dict[_SnapshotId, dict[int, bytes]], key: bytes, value: bytes | None) -> None:
        _name, position, digest, chunk_count, index = key.decode().rsplit("/", 4)
        chunks = found[_SnapshotId(int(position), digest, int(chunk_count))]
        if value is None:  # Kafka keeps a deleted record beside its tombstone until it compacts the topic.
            chunks.pop(int(index), None)
            self._stored.pop(key, None)
        else:
            chunks[int(index)] = value
            self._stored[key] = int(position)

    async def save(self, position: int, *parts: bytes) -> None:
        """Saves the parts as one content. `position` must rise. Older snapshots go only once this one is stored."""
        packed = await asyncio.to_thread(_compress, parts)  # A large one would hold up the service.
        del parts
        chunks = [packed[start : start + CHUNK_BYTES] for start in range(0, len(packed), CHUNK_BYTES)]
        prefix = f"{self._name}/{position}/{blake2b(packed, digest_size=6).hexdigest()}/{len(chunks)}"
        keys = [f"{prefix}/{index}".encode() for index in range(len(chunks))]
        await self._write(dict(zip(keys, chunks, strict=True)))
        older = [key for key, stored in self._stored.items() if stored < position]
        await self._write(dict.fromkeys(older))
        self._stored = {key: at for key, at in self._stored.items() if at >= position} | dict.fromkeys(keys, position)

    async def _write(self, values: dict[bytes, bytes | None]) -> None:
        await self._producer.deliver(
            [Message(self._topic, key, value, self._partition) for key, value in values.items()]
        )


def _compress(parts: tuple[bytes, ...]) -> bytes:
    compressor = zlib.compressobj(1)
    return b"".join([*map(compressor.compress, parts), compressor.flush()])
