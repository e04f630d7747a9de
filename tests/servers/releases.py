"""Earlier releases, each installed with its own dependencies."""

import fcntl
import sys

from tests.servers.images import release_checkout
from tests.servers.programs import CACHE, uv


def python_of(version):
    """It needs the network the first time, so call it before entering a node."""
    folder = CACHE / f"installed-{version}"
    checkout = release_checkout(version)
    with (CACHE / f"installed-{version}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "bin/probewatch").exists():
            uv("venv", "--clear", f"--python={sys.executable}", folder)
            constraints = f"--constraint={checkout}/constraints.txt"
            uv("pip", "install", "--compile-bytecode", f"--python={folder}/bin/python", constraints, checkout)
    return folder / "bin/python"
