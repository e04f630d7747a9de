"""The kubelet's reasons for killing a container, which it words alike in its log and its Events."""

import re

_KILL = re.compile(
    r"(?:Init container|Container) (?P<container>\S+) (?:"
    r"failed (?P<probe>liveness|startup) probe|(?P<resize>resize requires restart)|definition changed)"
)


def parse_kill(message: str) -> tuple[str, str] | None:
    """Returns the container and the cause."""
    found = _KILL.match(message)
    if not found:
        return None
    return found["container"], f"{found['probe']}_probe" if found["probe"] else "resize" if found[
        "resize"
    ] else "spec_changed"
