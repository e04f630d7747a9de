"""The latest value of each key, in little memory.

A reader that starts holds a whole cluster's states until their digest has come. They are much alike, so they pack well.
"""

from collections.abc import Iterable, Iterator

from aiokafka.codec import zstd_decode, zstd_encode
from msgspec import msgpack

PACKED_AT_ONCE = 1000
MOST_REPEATS = 4  # It packs anew when it holds this many values for each key.

Item = tuple[bytes, bytes | None]  # A key that has been deleted has no value.
_decode = msgpack.Decoder(dict[bytes, bytes | None]).decode


class LatestValues:
    def __init__(self, items: Iterable[Item] = ()) -> None:
        self._fresh: dict[bytes, bytes | None] = {}
        self._packs: list[bytes] = []  # The oldest comes first.
        self._packed_keys: set[bytes] = set()
        for key, value in items:
            self.put(key, value)

    def put(self, key: bytes, value: bytes | None) -> None:
        self._fresh[key] = value
        if len(self._fresh) < PACKED_AT_ONCE:
            return
        self._packs.append(zstd_encode(msgpack.encode(self._fresh), level=1))
        self._packed_keys.update(self._fresh)
        self._fresh = {}
        if len(self._packs) * PACKED_AT_ONCE > MOST_REPEATS * len(self._packed_keys):
            for each in self.take():
                self.put(*each)

    def keys(self) -> set[bytes]:
        return self._packed_keys | self._fresh.keys()

    def take(self) -> Iterator[Item]:
        """It is empty from here on, even while what it held is being read."""
        held = _newest_first(self._fresh, self._packs)
        self._fresh = {}
        self._packs = []
        self._packed_keys = set()
        return held


def _newest_first(fresh: dict[bytes, bytes | None], packs: list[bytes]) -> Iterator[Item]:
    yield from fresh.items()
    given = set(fresh)
    while packs:
        pack = _decode(zstd_decode(packs.pop()))
        yield from (item for item in pack.items() if item[0] not in given)
        given.update(pack)
