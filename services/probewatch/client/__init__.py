"""Looks pods up in the readiness view. See docs/readiness.md."""

from probewatch.client.asynchronous import AsyncClient
from probewatch.client.subscription import Update
from probewatch.client.synchronous import Client
from probewatch.contracts.readiness import Answer, ContainerAnswer
from probewatch.errors import ProbewatchError, RefusedError, UnavailableError

__all__ = [
    "Answer",
    "AsyncClient",
    "Client",
    "ContainerAnswer",
    "ProbewatchError",
    "RefusedError",
    "UnavailableError",
    "Update",
]
