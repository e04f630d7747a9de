"""For the fixture `small_disk`."""

import pytest


def fill(disk):
    with pytest.raises(OSError, match="No space"):
        (disk / "filler").write_bytes(bytes(17 << 20))
