"""What must hold before a tag is published."""

import tomllib

import yaml

from tests.servers.programs import program, run, uv
from tests.support.chart import CHART
from tests.support.commands import ROOT

COMPILED_IN_THE_DOCKERFILE = "faust-streaming"


def test_actionlint_accepts_the_workflow(outside_programs):
    assert run(program("actionlint"), ROOT / ".github/workflows/publish.yaml") == ""


def test_the_package_and_the_chart_have_one_version():
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert chart["version"] == chart["appVersion"] == project["version"]


def pinned_dependencies(*options):
    listing = ("--quiet", "--no-header", "--no-annotate", "--extra=msk", "--constraints=constraints.txt")
    return uv("pip", "compile", *listing, *options, "pyproject.toml", cwd=ROOT).split()


def test_every_dependency_has_an_arm64_wheel_or_is_compiled(outside_programs):
    needed = pinned_dependencies("--python-platform=x86_64-manylinux_2_34")
    only_wheels = ("--only-binary=:all:", f"--no-binary={COMPILED_IN_THE_DOCKERFILE}")
    assert pinned_dependencies("--python-platform=aarch64-manylinux_2_34", *only_wheels) == needed
    assert len(needed) > 5
