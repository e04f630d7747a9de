"""Runs probewatch as a user would: as a process."""

import json
import os
import subprocess
import sys
from pathlib import Path

from tests.servers.programs import Process

ROOT = Path(__file__).parents[2]
PROBEWATCH = [sys.executable, "-m", "probewatch"]
DEMO = ROOT / "services/probewatch/embedded/recording"


def environment(**variables):
    inherited = {key: value for key, value in os.environ.items() if not key.startswith(("PROBEWATCH_", "KUBE"))}
    return inherited | {key: str(value) for key, value in variables.items()}


def flags(**options):
    return [f"--{name.replace('_', '-')}" + ("" if value is True else f"={value}") for name, value in options.items()]


def probewatch(*words, env=None, stdin=None, **options):
    command = [*PROBEWATCH, *map(str, words), *flags(**options)]
    return subprocess.run(
        command, capture_output=True, text=True, input=stdin, env=environment(**env or {}), timeout=120
    )


def printed(*words, **options):
    done = probewatch(*words, output="json", **options)
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def assert_one_line_error(done, *phrases):
    assert done.returncode == 2, done.stderr
    assert len(done.stderr.splitlines()) == 1, done.stderr
    for phrase in phrases:
        assert phrase in done.stderr, done.stderr


def pick(records, *kinds, **fields):
    chosen = (record for record in records if not kinds or record.get("kind") in kinds)
    return [record for record in chosen if all(record.get(name) == value for name, value in fields.items())]


class Services:
    """Starts services, and ends them all when it closes."""

    def __init__(self, folder):
        self.folder = folder
        self.started = []

    def start(self, *words, env=None, **options):
        return self.start_command([*PROBEWATCH, *words, *flags(**options)], words[0], env)

    def start_command(self, command, name, env=None):
        log = self.folder / f"{name}-{len(self.started)}.log"
        self.started.append(Process(command, log, environment(**env or {})).start())
        return self.started[-1]

    def __enter__(self):
        return self

    def __exit__(self, error, *_):
        for process in self.started:
            process.kill()
        crashed = [process.log.name for process in self.started if "Traceback" in process.output()]
        if crashed or error or "PYTEST_VERSION" in os.environ:  # a fixture is not told that its test failed
            for process in self.started:
                print(f"--- {process.log.name}\n{process.output()[-3000:]}")
        assert not crashed
