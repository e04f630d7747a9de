"""Gives `journalctl` a folder of links to the journal's own.

`JournalWaker` wakes it by touching the folder that it follows, and the journal's own folder is read-only.
"""

import re
import tempfile
from pathlib import Path

# `journalctl` reads a folder's own files, and those of each folder in it that is named like a machine's ID.
_MACHINE_ID = re.compile(r"[0-9a-f]{32}")
_FOR_OWN_FILES = "0" * 32  # No machine has this ID.


class JournalLinks:
    def __init__(self, journal: Path) -> None:
        self._journal = journal.absolute()
        self._temporary = tempfile.TemporaryDirectory(prefix="probewatch-journal-")
        self.folder = Path(self._temporary.name)

    def renew(self) -> None:
        """Call it before each new `journalctl`. Raises `OSError` if the journal's folder cannot be listed."""
        targets = {each.name: each for each in self._journal.iterdir() if _MACHINE_ID.fullmatch(each.name)}
        targets[_FOR_OWN_FILES] = self._journal
        self.folder.mkdir(mode=0o700, exist_ok=True)  # A host's cleaner of old temporary files may have removed it.
        for link in self.folder.iterdir():
            link.unlink()
        for name, target in targets.items():
            (self.folder / name).symlink_to(target)

    def close(self) -> None:
        self._temporary.cleanup()
