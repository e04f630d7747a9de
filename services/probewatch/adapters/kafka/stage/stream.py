"""Uses faust for the consumer group and the stream of a stage's input.

faust's tables and offsets are not relied on. It commits offsets ahead of its changelog, and can skip records after
a recovery, so `Partition` saves state and offset together and fetches any missing records itself.
"""

import asyncio
import logging
import tempfile
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from typing import Any, NamedTuple

import faust
from faust.auth import OAuthCredentials
from faust.types import TP

from probewatch.adapters.kafka.connection import explained, security_options
from probewatch.adapters.kafka.reader import Stored
from probewatch.adapters.kafka.stage.definition import Stage
from probewatch.adapters.library_internals import deliver_without_tasks
from probewatch.errors import ProbewatchError
from probewatch.runtime.service import together
from probewatch.settings import Settings

log = logging.getLogger("probewatch")
Receive = Callable[[Stored], Coroutine[Any, Any, None]]


class _Undecoded(faust.Schema[bytes, bytes]):
    """The fold decodes records itself, so that a bad one can go to dead letters."""

    def loads_key(self, app: Any, message: Any, **_: Any) -> Any:
        return message.key

    def loads_value(self, app: Any, message: Any, **_: Any) -> Any:
        return message.value


class Seek(NamedTuple):
    """Asks the stream to go on from this offset."""

    partition: int
    offset: int


async def consume(
    settings: Settings,
    stage: Stage,
    receive: Receive,
    on_assigned: Callable[[set[int]], None],
    give_up: Callable[[], Awaitable[None]],
    seeks: asyncio.Queue[Seek],
) -> None:
    """No partition goes to another worker before `give_up` has returned. Each rebalance first takes all away."""
    with tempfile.TemporaryDirectory() as unused_tables:
        app = _app(settings, stage.name, unused_tables)
        topic = app.topic(settings.topic(stage.input_topic), schema=_Undecoded())

        async def pass_on(stream: Any) -> None:
            async for event in stream.channel:  # The stream's own bookkeeping costs more than the fold does.
                message = event.message
                await receive(Stored(message.partition, message.offset, message.timestamp, message.key, message.value))
                event.ack()

        async def assigned(_: object, partitions: Any, **__: object) -> None:
            on_assigned({each.partition for each in partitions})

        async def revoked(*_: object, **__: object) -> None:
            await give_up()

        async def keep_seeking() -> None:
            while True:
                seek = await seeks.get()
                partition = TP(topic.get_topic_name(), seek.partition)
                if partition in app.consumer.assignment():
                    await app.consumer.seek(partition, seek.offset)

        app.agent(topic, name="pass_on")(pass_on)
        app.on_partitions_assigned.connect(assigned)
        app.on_partitions_revoked.connect(revoked)
        app.finalize()
        try:
            async with explained(settings):
                await app.start()
            deliver_without_tasks(app)
            app.sensors.remove(app.monitor)  # Nothing reads its figures.
            await together(app.wait_until_stopped(), keep_seeking())
            raise ProbewatchError(f"the stream of {topic.get_topic_name()} stopped: {app.crash_reason!r}")
        finally:
            await give_up()
            with suppress(Exception):
                await asyncio.wait_for(app.stop(), 8)  # Leaving the group makes Kafka move the partitions at once.


def _app(settings: Settings, name: str, data_folder: str) -> Any:
    return faust.App(
        f"{settings.group_prefix}{name}",
        broker=[f"kafka://{address}" for address in (settings.kafka or "").split(",")],
        broker_credentials=_credentials(security_options(settings)),
        loop=asyncio.get_running_loop(),
        datadir=data_folder,
        web_enabled=False,
        topic_allow_declare=False,
        topic_disable_leader=True,
        table_standby_replicas=0,
        # A group that forms as a broker restarts can see no topic, and gets no partitions until it looks again.
        consumer_metadata_max_age_ms=10_000,
        stream_wait_empty=False,
        stream_recovery_delay=0,
        stream_buffer_maxsize=1024,
        broker_max_poll_records=1000,
        broker_session_timeout=settings.session_timeout,
        broker_heartbeat_interval=settings.session_timeout / 5,
        broker_rebalance_timeout=settings.session_timeout * 2,
        broker_request_timeout=max(30, settings.session_timeout * 3),
    )


def _credentials(options: dict[str, Any]) -> Any:
    context = options.get("ssl_context")
    if provider := options.get("sasl_oauth_token_provider"):
        return OAuthCredentials(oauth_cb=provider, ssl_context=context)
    if mechanism := options.get("sasl_mechanism"):
        user = options["sasl_plain_username"]
        password = options["sasl_plain_password"]
        return faust.SASLCredentials(username=user, password=password, mechanism=mechanism, ssl_context=context)
    return faust.SSLCredentials(context) if context else None
