"""Installs outside the checkout, and runs what the README tells a new user to run."""

import os
import re
import subprocess

import pytest

from tests.servers.programs import program, run, uv
from tests.support.commands import ROOT, environment


@pytest.fixture
def clone(tmp_path, outside_programs):
    """A repository of the work tree as it is now."""
    git = (program("git"), "-c", "user.name=test", "-c", "user.email=test@example.invalid")
    files = run(*git, "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT).split("\0")
    (tmp_path / "clone").mkdir()
    run(
        "cp",
        "--parents",
        "-Pp",
        *(file for file in files if file and os.path.lexists(ROOT / file)),
        tmp_path / "clone",
        cwd=ROOT,
    )
    for words in (("init", "-q"), ("add", "."), ("commit", "-qm", "Copy")):
        run(*git, *words, cwd=tmp_path / "clone")
    return tmp_path / "clone"


def test_the_demo_runs_from_a_wheel_and_from_git(clone, tmp_path):
    uv("build", "--out-dir", tmp_path / "dist", clone)
    uv("venv", tmp_path / "venv")
    (wheel,) = (tmp_path / "dist").glob("*.whl")
    for source in ([wheel], ["--force-reinstall", "--no-deps", f"git+file://{clone}"]):
        uv("pip", "install", "--python", tmp_path / "venv", *source)
        assert "Events alone" in run(tmp_path / "venv/bin/probewatch", "demo", cwd="/", env=environment())
        assert next((tmp_path / "venv").glob("lib/*/site-packages/probewatch/topics/changes.yaml"))
        (web,) = (tmp_path / "venv").glob("lib/*/site-packages/probewatch/web")
        assert _files_in(web) == _files_in(clone / "services/probewatch/web")


def _files_in(folder):
    """The page's templates, style, script and schema are not modules, so no import would show that one is missing."""
    return {path.relative_to(folder) for path in folder.rglob("*.*") if path.suffix != ".pyc"}


@pytest.mark.long
def test_the_readmes_commands_give_the_readmes_output(clone):
    """Blocks marked `console` are run. `...` stands for lines that are left out."""
    blocks = re.findall(r"```console\n(.*?)```", (clone / "README.md").read_text(), re.DOTALL)
    steps = [step.partition("\n") for block in blocks for step in re.split(r"(?m)^\$ ", block)[1:]]
    assert len(steps) > 1
    path = f"{clone}/.venv/bin:{os.environ['PATH']}"
    variables = environment(PATH=path, PIP_COMPILE="no")  # Python compiles the few modules that the demo imports.
    for command, _, shown in steps:
        done = subprocess.run(command, shell=True, cwd=clone, env=variables, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        assert set(shown.splitlines()) - {"...", ""} <= set(done.stdout.splitlines())
