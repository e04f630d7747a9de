"""The command that tries the chat receivers."""

import asyncio
import uuid
from typing import TYPE_CHECKING

import click

from probewatch.cli.options import output_option, with_configuration
from probewatch.errors import ProbewatchError
from probewatch.settings import Settings
from probewatch.settings.configuration import Configuration
from probewatch.settings.names import named

if TYPE_CHECKING:
    from probewatch.alerter.receivers.apprise_service import AppriseService


@click.command("test-message")
@output_option
@with_configuration("notify page_url cluster")
def test_message(config: Configuration, output: str) -> None:
    """Send a test message to each chat receiver. A paging service gets a page, which is resolved at once."""
    from probewatch.alerter.receivers.chat import chat_services
    from probewatch.cli.reports.printing import print_json

    services = chat_services(config.settings)
    if not services:
        raise ProbewatchError(f"there is nobody to send to. Set {named('notify')}.")
    failures = []
    for service, cause in zip(services, asyncio.run(_try_all(services, config.settings)), strict=True):
        line = f"{service.title} did not take the message: {cause}" if cause else f"{service.title} took the message"
        if output == "json":
            print_json({"receiver": service.name, "taken": cause is None, "cause": cause})
        else:
            click.echo(line)
        if cause:
            failures.append(line)
    if failures:
        raise ProbewatchError("; ".join(failures))


async def _try_all(services: "list[AppriseService]", settings: Settings) -> list[str | None]:
    return await asyncio.gather(*(_try(service, settings) for service in services))


async def _try(service: "AppriseService", settings: Settings) -> str | None:
    """Returns why the message was not taken, or None."""
    from probewatch.alerter.chat_wording import trial
    from probewatch.alerter.receivers.chat import SEND_TIMEOUT

    message = trial(uuid.uuid4().hex, settings.cluster, settings.page_url)
    try:
        async with asyncio.timeout(SEND_TIMEOUT):
            cause = await service.send(message, set())
            if cause is None and service.resolves_pages:
                cause = await service.send(message._replace(kind="success"), set())
            return cause
    except TimeoutError:
        return f"it did not answer within {SEND_TIMEOUT:.0f} s"
