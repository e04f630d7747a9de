"""Builds tests/upstream, the Go program on Kubernetes' own Pods API stubs."""

import fcntl
import hashlib
import json
import subprocess
from pathlib import Path

from tests.servers.programs import CACHE, program, run

SOURCE = Path(__file__).parents[1] / "upstream"


def build(source=SOURCE, flags=()):
    """It needs the network the first time, so call it before entering a node."""
    version = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(source.iterdir()))).hexdigest()[:12]
    binary = CACHE / f"{source.name}-{version}"
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / f"{source.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not binary.exists():
            run(program("go"), "build", "-buildvcs=false", *flags, "-o", binary, ".", cwd=source)
    return binary


def go_example():
    return build(Path(__file__).parents[2] / "examples/go")


def ask(socket, *words):
    """Returns the gRPC status code and the pods."""
    done = subprocess.run([build(), socket, *words], capture_output=True, text=True, timeout=30)
    return (done.stderr.split() or ["OK"])[0], [json.loads(line)["object"] for line in done.stdout.splitlines()]


def is_ready(pod):
    return {"type": "Ready", "status": "True"}.items() <= next(
        condition for condition in pod["status"]["conditions"] if condition["type"] == "Ready"
    ).items()
