"""One HTTP request to a receiver. Its URL can hold a secret, so no error shows it."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any, NamedTuple

import aiohttp

from probewatch.adapters.proxies import proxy_for
from probewatch.errors import UnavailableError

RETRY_AFTER = 3.0


class ReceiverError(UnavailableError):
    def __init__(self, message: str, retry_after: float = RETRY_AFTER) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class Endpoint(NamedTuple):
    session: aiohttp.ClientSession
    url: str
    where: str  # Messages call it by this.
    tls_remedy: str = ""

    @asynccontextmanager
    async def request(self, method: str, **options: Any) -> AsyncIterator[aiohttp.ClientResponse]:
        """Gives the reply whatever its status, or raises `ReceiverError`."""
        try:
            async with self.session.request(
                method, self.url, proxy=proxy_for(self.url), allow_redirects=False, **options
            ) as reply:
                yield reply
        except aiohttp.ClientConnectorCertificateError as error:
            reason = str(getattr(error.certificate_error, "verify_message", "it is not trusted")).rstrip(".")
            raise ReceiverError(f"cannot verify the certificate of {self.where}: {reason}.{self.tls_remedy}") from None
        except (aiohttp.ClientError, TimeoutError) as error:
            reason = getattr(error, "strerror", None) or type(error).__name__  # Its text would show the URL's secret.
            remedy = self.tls_remedy if "SSL" in reason else ""
            raise ReceiverError(f"cannot reach {self.where}: {reason}.{remedy}") from None
