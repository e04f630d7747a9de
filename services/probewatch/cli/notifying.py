"""The command that tries the chat receivers."""

import click

from probewatch.adapters.configuration import Configuration
from probewatch.cli.options import output_option, with_configuration


@click.command("test-message")
@output_option
@with_configuration("cluster page_url")
def test_message(config: Configuration, output: str) -> None:
    """Send a test message to each chat receiver."""
