"""Tracks whether a server or a source that a service needs is working, and retries it while it is not."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from typing import ClassVar, TypeVar

from probewatch.errors import RefusedError, UnavailableError
from probewatch.runtime import metrics

T = TypeVar("T")
log = logging.getLogger("probewatch")
_REPEAT_AFTER = 300.0


class Dependency:
    """Logs a server's trouble once, and its return."""

    troubles: ClassVar[dict[str, str]] = {}  # Those of the whole process, by name. Anybody may read them at `/status`.

    def __init__(self, name: str) -> None:
        self.name = name
        self.has_worked = False
        self.trouble: str | None = None
        self._logged_at = 0.0

    def works(self) -> None:
        if self.trouble:
            log.info("%s works again", self.name)
        if self.trouble or not self.has_worked:
            metrics.DEPENDENCY_UP.labels(self.name).set(1)
            self.troubles.pop(self.name, None)
        self.trouble = None
        self.has_worked = True

    def fails(self, error: Exception | str) -> None:
        metrics.DEPENDENCY_UP.labels(self.name).set(0)
        self.troubles[self.name] = getattr(error, "without_names", None) or str(error)
        if str(error) != self.trouble or time.monotonic() - self._logged_at > _REPEAT_AFTER:
            self.trouble = str(error)
            self._logged_at = time.monotonic()
            log.warning("%s", error)

    def forget(self) -> None:
        """For one that is no longer needed, so that its last trouble does not stand for ever."""
        self.troubles.pop(self.name, None)
        metrics.DEPENDENCY_UP.remove(self.name)

    async def retry(self, attempt: Callable[[], Awaitable[T]]) -> T:
        """Waits out any trouble, except a login that never worked: that is a mistake in the configuration."""
        delay = 0.2
        while True:
            try:
                result = await attempt()
            except (UnavailableError, RefusedError) as error:
                if isinstance(error, RefusedError) and not self.has_worked:
                    raise
                self.fails(error)
                await asyncio.sleep(delay)
                delay = min(delay * 2, 5)
            else:
                self.works()
                return result
