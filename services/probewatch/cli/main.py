"""The `probewatch` command."""

import gc
import logging
import os
import sys
from importlib import import_module

import click
from click.shell_completion import get_completion_class

from probewatch.contracts.text import printable
from probewatch.errors import ProbewatchError
from probewatch.runtime.memory import collect_garbage_rarely

# The modules of cli/commands, each with its commands.
_COMMANDS = {
    "administration": ("topics", "dead-letters", "config", "doctor"),
    "answers": ("status", "incidents", "advise"),
    "availability": ("availability",),
    "explaining": ("explain",),
    "following": ("watch", "record", "ready", "tail"),
    "notifying": ("test-message",),
    "replaying": ("demo", "replay"),
    "services": ("agent", "collector", "compactor", "correlator", "view", "alerter", "publisher", "exporter"),
    "serving": ("serve",),
    "waiting": ("wait",),
}
_MODULE_OF = {command: module for module, commands in _COMMANDS.items() for command in commands}
_BUILD_LARGE_ANSWERS = ("answers", "availability", "explaining")


class _Commands(click.Group):
    """Loads only the command that is run, which keeps `status` quick and the agent small."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted({*self.commands, *_MODULE_OF})

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.commands:
            # A mistyped name needs them all, for click to suggest the nearest.
            for module in [_MODULE_OF[cmd_name]] if cmd_name in _MODULE_OF else _COMMANDS:
                self._load(module)
        return self.commands.get(cmd_name)

    def _load(self, module: str) -> None:
        if module in _BUILD_LARGE_ANSWERS:
            collect_garbage_rarely()
        for each in vars(import_module(f"probewatch.cli.commands.{module}")).values():
            if isinstance(each, click.Command) and each.name in _COMMANDS[module]:
                self.add_command(each)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120})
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
        gc.freeze()  # Otherwise Python would scan every object once more as it exits.
        try:
            sys.stdout.flush()
        except BrokenPipeError:  # A reader such as `head` has closed the pipe, which is no error.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
