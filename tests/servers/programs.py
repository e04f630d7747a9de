"""Finds the outside programs that tests need. `scripts/install-tools` puts them in place."""

import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "probewatch"
KUBERNETES = CACHE / f"kubernetes-{os.environ.get('TEST_KUBERNETES', '1.34')}" / "bin"
KAFKA_JARS = CACHE / "kafka-4.1.1"

_PORTS = range(11_000, 32_000)  # Above those of Kubernetes.
_given_ports = set()


def program(*names):
    folders = [
        KUBERNETES,
        CACHE / "deploy-tools/bin",
        CACHE / "go/bin",
        os.environ["PATH"],
        "/usr/sbin",
        "/lib/systemd",
    ]
    folders += [CACHE / "actionlint/bin", CACHE / "valkey/bin"]  # Valkey is last, since it also has Redis's names.
    path = os.pathsep.join(map(str, folders))
    found = next(filter(None, (shutil.which(name, path=path) for name in names)), None)
    return found or pytest.skip(f"{names[0]} is not installed: run scripts/install-tools")


def free_port():
    """A port stays unbound until its server has started, so nothing else may be given it in that time.

    These lie below the ports that the kernel hands out, each worker has its own, and none is given out twice.
    """
    worker = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
    workers = int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", "1"))
    while True:
        port = secrets.choice(_PORTS[worker::workers])
        if port not in _given_ports and _can_bind(port):
            _given_ports.add(port)
            return port


def _can_bind(port):
    with socket.socket() as probe:
        try:
            probe.bind(("127.0.0.1", port))
        except OSError:
            return False
    return True


def accepts(port, host="127.0.0.1"):
    with socket.socket() as probe:
        return probe.connect_ex((host, port)) == 0


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, f"{command[0]} exited {done.returncode}: {done.stderr[-2000:]}{done.stdout[-500:]}"
    return done.stdout


def uv(*words, **options):
    """It resolves and installs in a second what takes pip half a minute. It is given the index that pip would use."""
    index = {"UV_DEFAULT_INDEX": os.environ["PIP_INDEX_URL"]} if "PIP_INDEX_URL" in os.environ else {}
    return run(sys.executable, "-m", "uv", *words, env=index | dict(os.environ), **options)


class Process:
    """A server that can be stopped and started again with the same command."""

    def __init__(self, command, log, env=None):
        self.command = list(map(str, command))
        self.log = Path(log)
        self.env = env
        self.process = None

    def start(self):
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                self.command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=self.env
            )
        return self

    @property
    def pid(self):
        return self.process.pid

    def is_running(self):
        return self.process is not None and self.process.poll() is None

    def kill(self):
        if self.is_running():
            self.process.kill()
            self.process.wait()

    def terminate(self):
        self.process.terminate()
        return self.process.wait(30)

    @contextmanager
    def paused(self):
        self.process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)

    def output(self):
        return self.log.read_text(errors="replace")

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()
