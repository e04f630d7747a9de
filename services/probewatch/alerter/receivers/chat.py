"""Sends one chat receiver the messages that it is owed.

The notices are its queue, so what it has yet to take is saved with them. After a failure it waits longer and longer,
or until there is a new message. One that has failed goes behind the others.
"""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from probewatch.alerter import chat_wording
from probewatch.alerter.channel import messages_owed
from probewatch.alerter.notices import Notices
from probewatch.alerter.state import Notice
from probewatch.errors import ProbewatchError
from probewatch.runtime import metrics
from probewatch.runtime.dependency import Dependency
from probewatch.runtime.service import wait_for
from probewatch.settings import Settings
from probewatch.settings.names import named

if TYPE_CHECKING:
    from probewatch.alerter.receivers.apprise_service import AppriseService

RETRY_AFTER = 3.0
LONGEST_BACK_OFF = 120.0
SEND_TIMEOUT = 60.0


def chat_services(settings: Settings) -> "list[AppriseService]":
    if not settings.notify:
        return []
    from probewatch.alerter.receivers.apprise_service import AppriseService

    services: dict[str, AppriseService] = {}
    for index, url in enumerate(settings.notify):
        service = AppriseService(url.get_secret_value(), index)
        if service.id in services:
            raise ProbewatchError(f"bad URL in {named('notify')}: {service.title} repeats {services[service.id].name}")
        services[service.id] = service
    return list(services.values())


@dataclass
class _Attempts:
    failures: int = 0
    reached: set[object] = field(default_factory=set)


class Chat:
    def __init__(
        self, service: "AppriseService", notices: Notices, page_url: str | None, on_sent: Callable[[], None]
    ) -> None:
        self._service = service
        self._notices = notices
        self._page_url = page_url
        self._on_sent = on_sent
        self._dependency = Dependency(service.name)
        self._has_news = asyncio.Event()
        self._attempts: dict[str, _Attempts] = {}  # The key is the id of a notice that is owed.
        metrics.ALERTS_WAITING.labels(service.name).set_function(self._waiting_count)
        metrics.CHAT_MESSAGES.labels(service.name)
        metrics.DROPPED.labels("undelivered_message")

    def _waiting_count(self) -> int:
        return sum(messages_owed(notice, self._service.id) for notice in self._notices.owed_to(self._service.id))

    @property
    def has_trouble(self) -> bool:
        return self._dependency.trouble is not None

    def wake(self) -> None:
        self._has_news.set()

    async def run(self) -> None:
        back_off = RETRY_AFTER
        while True:
            self._has_news.clear()
            notice = self._next()
            if notice is None:
                await self._has_news.wait()
            elif await self._send(notice):
                back_off = RETRY_AFTER
            else:
                await wait_for(self._has_news, back_off)
                back_off = min(2 * back_off, LONGEST_BACK_OFF)

    def _next(self) -> Notice | None:
        """Of those that have failed least, beginnings go before ends."""
        receiver = self._service.id
        owed = self._notices.owed_to(self._service.id)
        self._attempts = attempts = {notice.id: self._attempts.get(notice.id) or _Attempts() for notice in owed}
        return min(owed, key=lambda notice: (attempts[notice.id].failures, notice.sent[receiver]), default=None)

    async def _send(self, notice: Notice) -> bool:
        service = self._service
        attempts = self._attempts[notice.id]
        sending = service.send(chat_wording.next_message(notice, service.id, self._page_url), attempts.reached)
        # A thread cannot be stopped. To try again beside it could repeat the message, so it is waited for.
        while not (await asyncio.wait([sending], timeout=SEND_TIMEOUT))[0]:
            self._dependency.fails(f"{service.title} is taking over {SEND_TIMEOUT:.0f} s to answer")
        if cause := sending.result():
            attempts.failures += 1
            self._dependency.fails(f"{service.title} did not take a message: {cause}. It will be sent again.")
            return False
        notice.sent[service.id] += 1
        del self._attempts[notice.id]
        self._on_sent()
        metrics.CHAT_MESSAGES.labels(service.name).inc()
        if not any(each.failures for each in self._attempts.values()):
            self._dependency.works()
        return True
