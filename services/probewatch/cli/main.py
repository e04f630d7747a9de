"""The `probewatch` command."""

import logging
import os
import sys

import click
from click.shell_completion import get_completion_class

from probewatch.cli.commands import (
    administration,
    answers,
    availability,
    explaining,
    following,
    notifying,
    replaying,
    services,
    serving,
    waiting,
)
from probewatch.contracts.text import printable
from probewatch.errors import ProbewatchError


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120})
@click.version_option(package_name="probewatch", message="%(package)s %(version)s")
def probewatch() -> None:
    """Kubernetes probe results as a stream of true state changes. Try `probewatch demo`."""


@probewatch.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def completion(shell: str) -> None:
    """Print the completion script for a shell."""
    script = get_completion_class(shell)
    assert script is not None
    click.echo(script(probewatch, {}, "probewatch", "_PROBEWATCH_COMPLETE").source())


for _command in (
    *(replaying.demo, replaying.replay, following.watch, following.record),
    *(following.ready, following.tail, explaining.explain),
    *(answers.status, answers.incidents, answers.advise, waiting.wait, serving.serve),
    *(services.agent, services.collector, services.compactor, services.correlator),
    availability.availability,
    *(services.view, services.alerter, services.publisher, services.exporter, notifying.test_message),
    *(administration.topics, administration.dead_letters, administration.config_group, administration.doctor),
):
    probewatch.add_command(_command)


def main() -> None:
    # Without a handler, libraries would print their retries beside the one error that matters.
    logging.getLogger().addHandler(logging.NullHandler())
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        probewatch(prog_name="probewatch")
    except ProbewatchError as error:
        print(f"probewatch: {printable(str(error))}", file=sys.stderr)
        sys.exit(error.exit_code)
    except PermissionError as error:
        print(f"probewatch: cannot use {printable(str(error.filename))}: {error.strerror}", file=sys.stderr)
        sys.exit(2)
    finally:
        try:
            sys.stdout.flush()
        except BrokenPipeError:  # A reader such as `head` has closed the pipe, which is no error.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
