"""Every use of a library's private parts. Each has no public equivalent, and says what it gains.

tests/adapters/test_library_internals.py fails when a library no longer works as these functions assume.
"""

import asyncio
import socket
from typing import Any


def deliver_without_tasks(app: Any) -> None:
    """faust makes four tasks for each record, to abandon it at a rebalance. A late record does the compactor no harm.

    docs/performance.md has the CPU that this saves.
    """
    wait_first = app.consumer.wait_first

    async def deliver_or_wait(*work: Any, **options: Any) -> Any:
        if len(work) != 2 or getattr(work[0], "__name__", "") != "on_message":
            return await wait_first(*work, **options)
        work[1].close()
        return await work[0]

    app.consumer.wait_first = deliver_or_wait


def kafka_client_of(consumer_or_producer: Any) -> Any:
    """A producer's is public. A consumer's is the only way to count a topic's partitions with no second connection."""
    return getattr(consumer_or_producer, "client", None) or consumer_or_producer._client


async def abandon(consumer_or_producer: Any) -> None:
    """Ends its work without waiting for the broker. Otherwise each failed send would leave a task that retries."""
    if hasattr(consumer_or_producer, "client") and (task := consumer_or_producer._sender.sender_task):
        task.cancel()
    # A `stop` that was cancelled while it closed has cancelled the futures that `close` waits for. Awaited directly,
    # `close` would raise that as the caller's own cancellation, and end the service.
    await asyncio.gather(kafka_client_of(consumer_or_producer).close(), return_exceptions=True)


def socket_of(grpc_stream: Any) -> socket.socket:
    """grpclib gives only a peer's address, and on a Unix socket that does not tell clients apart."""
    connection: socket.socket = grpc_stream.peer._transport.get_extra_info("socket")
    return connection


def close_by_alias(apprise_plugin: Any, alerts_url: str, alias: str, note: str) -> bool:
    """For Opsgenie and Jira. Only the plugin's own request has its login, its timeouts and its log of errors."""
    import requests  # Apprise has loaded it, and the other services must not.

    payload = {"source": apprise_plugin.app_desc, "note": note}
    is_taken, _ = apprise_plugin._fetch(
        requests.post, f"{alerts_url}/{alias}/close", payload, {"identifierType": "alias"}
    )
    return bool(is_taken)
