"""Sends a message to one Apprise URL. Apprise is large, so this module is imported only when there is such a URL."""

import asyncio
import re
import threading
from concurrent.futures import Future
from typing import Any

from apprise import Apprise, AppriseAsset, NotifyFormat, NotifyType, OverflowMode, URLBase
from apprise.plugins.jira import JIRA_API_LOOKUP
from apprise.plugins.opsgenie import OPSGENIE_API_LOOKUP

from probewatch.adapters.library_internals import close_by_alias
from probewatch.alerter.chat_wording import Message
from probewatch.alerter.receivers.apprise_errors import cause_in, collected_lines, complaint_about, take_over_log
from probewatch.contracts.records import digest
from probewatch.errors import ProbewatchError
from probewatch.settings.names import named

READ_TIMEOUT = 20.0  # With Apprise's own 4 s, a slow service would take a message and then be sent it again.
SHORTEST_BODY = 40
ROOM_FOR_THE_REST = 800
FEWEST_FOR_NAMES = 200
MOST_FOR_NAMES = 20_000
# A paging service's plugin keeps the key that ties a resolution to its page in one of these attributes.
_PAGE_KEYS = ("dedup", "external_id", "entity_id", "alias", "thirdparty")
# These page for every message, and their plugins cannot resolve.
_ONLY_PAGE = ("betterstack", "lfg", "spike", "xmatters")


class AppriseService:
    """It sends one message at a time."""

    def __init__(self, url: str, index: int) -> None:
        take_over_log()
        scheme = re.match(r"([a-zA-Z0-9]{1,32})://", url)
        self.id = digest(url)
        self.name = f"notify_{index}"
        self.title = f"{self.name} ({scheme[1].lower()})" if scheme else self.name
        self._plugin = plugin = self._plugin_for(url)
        if plugin.socket_read_timeout == URLBase.socket_read_timeout:
            plugin.socket_read_timeout = READ_TIMEOUT
        can_resolve = "map" in plugin.template_args.get("action", {}).get("values", ())
        self._page_keys = [name for name in _PAGE_KEYS if can_resolve and hasattr(plugin, name)]
        if self.resolves_pages:
            plugin.action = "map"  # By default, PagerDuty's plugin would page for the end too.

    @property
    def resolves_pages(self) -> bool:
        return bool(self._page_keys)

    @property
    def room_for_names(self) -> int:
        """How many characters of a message can go to its list of workloads."""
        return int(min(max(self._plugin.body_maxlen - ROOM_FOR_THE_REST, FEWEST_FOR_NAMES), MOST_FOR_NAMES))

    def _plugin_for(self, url: str) -> Any:
        # Without its images, no message makes a reader's client fetch anything.
        asset = AppriseAsset(app_id="probewatch", app_desc="probewatch", image_url_mask="", image_url_logo="")
        try:
            plugin = Apprise.instantiate(url, asset=asset, suppress_exceptions=False)
        except Exception as error:  # Each plugin checks its URL in its own way.
            reason = complaint_about(url, error)
        else:
            if plugin is not None:
                return plugin
            reason = "Apprise knows no such service, lacks a library for it, or finds a part of the URL missing"
        raise ProbewatchError(f"bad URL in {named('notify')}: {self.title}: {reason}")

    def send(self, message: Message, reached: set[object]) -> "asyncio.Future[str | None]":
        """The result is why the message was not taken, or None.

        A URL can have several recipients. Those that take the message are added to `reached`, and are left out when
        the same set is given again.
        """
        result: Future[str | None] = Future()
        result.set_running_or_notify_cancel()
        # Apprise blocks. A daemon thread, unlike a pool's, does not keep a stopping process waiting for a dead service.
        threading.Thread(target=lambda: result.set_result(self._send(message, reached)), daemon=True).start()
        return asyncio.wrap_future(result)

    def _send(self, message: Message, reached: set[object]) -> str | None:
        if message.kind == "success" and self._plugin.secure_protocol in _ONLY_PAGE:
            return None
        try:
            with collected_lines() as lines:
                return None if self._notify(message, reached) else cause_in(lines)
        except Exception as error:  # A plugin's fault must not stop the alerter, and its text may quote the URL.
            return f"Apprise failed with {type(error).__name__}"

    def _notify(self, message: Message, reached: set[object]) -> bool:
        plugin = self._plugin
        for name in self._page_keys:
            setattr(plugin, name, message.notice_id)
        plugin.is_delivered = lambda recipient, per_message=False: recipient in reached
        plugin.mark_delivered = lambda recipient, per_message=False: reached.add(recipient)
        # To turn text into Markdown, Apprise would escape the links too.
        as_markdown = plugin.resolve_format(NotifyFormat.TEXT) == NotifyFormat.MARKDOWN
        # Some services get the title as the first line of the body.
        longest = max(SHORTEST_BODY, plugin.body_maxlen - len(message.title) - len("# \r\n"))
        if message.kind == "success" and (url := _alerts_url_of(plugin)):
            # Apprise would close it by the id of the request that made it, which the service accepts and then ignores.
            return close_by_alias(plugin, url, message.notice_id, message.body(longest, as_markdown=False))
        is_taken = plugin.notify(
            title=message.title,
            body=message.body(longest, as_markdown=as_markdown),
            body_format=NotifyFormat.MARKDOWN if as_markdown else NotifyFormat.TEXT,
            notify_type=NotifyType(message.kind),
            overflow=OverflowMode.UPSTREAM,
        )
        return bool(is_taken)


def _alerts_url_of(plugin: Any) -> str | None:
    urls = {"opsgenie": OPSGENIE_API_LOOKUP, "jira": JIRA_API_LOOKUP}.get(str(plugin.secure_protocol))
    return str(urls[plugin.region_name]) if urls else None
