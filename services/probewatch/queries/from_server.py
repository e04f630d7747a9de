"""Asks a `probewatch serve` through its HTTP API, and joins the pages of each answer."""

import asyncio
from collections.abc import Callable
from typing import Any, Self

import aiohttp
from pydantic import ValidationError

from probewatch.adapters.proxies import proxy_for
from probewatch.contracts.answers import Finding, Incident, Problem
from probewatch.contracts.api import MAX_PAGE_SIZE, Cluster, Item, Refusal, Reply
from probewatch.contracts.availability import Availability
from probewatch.contracts.own_secrets import secrets_in, without_echoes
from probewatch.contracts.records import Change, Summary
from probewatch.contracts.times import rfc3339, to_datetime
from probewatch.contracts.wording import some_of
from probewatch.core.selection import Scope
from probewatch.errors import ProbewatchError, RefusedError, UnavailableError
from probewatch.queries.history import MAX_RECORDS, History
from probewatch.settings import Settings, read_secret, without_secrets

TIMEOUT = 30.0
ASK_EVERY = 2.0
MAX_ITEMS = 500_000
NODES_ASKED_SINGLY = 20  # For more nodes than this, one question about all of them is quicker.


class Server:
    """Without `cluster`, it asks about the only one that the server has."""

    def __init__(self, settings: Settings, cluster: str | None) -> None:
        self._url = (settings.server or "").rstrip("/")
        self.cluster = cluster or settings.cluster
        self._where = without_secrets(self._url)
        self._is_cluster_named = cluster is not None
        token = read_secret(settings.web_token, settings.web_token_file)
        self._headers = {"Authorization": f"Bearer {token}"} if token else {}

    async def __aenter__(self) -> Self:
        self._session = aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=TIMEOUT), headers=self._headers)
        try:
            if not self._is_cluster_named:
                await self._find_cluster()
        except BaseException:
            await self._session.close()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    async def _find_cluster(self) -> None:
        names = [each.name for each in (await self._page("clusters", Reply[Cluster], {})).items]
        if len(names) > 1:
            raise ProbewatchError(f"{self._where} has the clusters {some_of(names)}. Give --cluster.")
        if names:
            self.cluster = names[0]

    async def problems(self, scope: Scope) -> Reply[Problem]:
        return await self._all("problems", Reply[Problem], **_filters_of(scope))

    async def incidents(self, scope: Scope, since: float | None) -> Reply[Incident]:
        reply = await self._all("incidents", Reply[Incident], since=_time(since), **_filters_of(scope))
        # One that ends between two pages is on both.
        reply.items = list({each.incident_id: each for each in reply.items}.values())
        return reply

    async def findings(self, scope: Scope, since: float | None) -> Reply[Finding]:
        return await self._all("findings", Reply[Finding], since=_time(since), **_filters_of(scope))

    async def availability(self, scope: Scope, since: str | None, until: str | None) -> Reply[Availability]:
        return await self._all("availability", Reply[Availability], since=since, until=until, **_filters_of(scope))

    async def read_history(self, history: History) -> None:
        selection = history.selection = history.selection._replace(cluster=self.cluster)
        since = _time(selection.since)
        place = {name: getattr(selection, name) for name in ("namespace", "workload", "pod", "node")}
        changes = await self._all("changes", Reply[Change], MAX_RECORDS + 1, since=since, **place)
        summaries = await self._all("summaries", Reply[Summary], MAX_RECORDS + 1, since=since, **place)
        if since:
            earlier = await self._all("changes", Reply[Change], 1, since=_time(0), until=since, **place)
            history.add_newest_first(earlier.items)
        history.add_newest_first(changes.items)
        history.add_newest_first(summaries.items)
        for node in sorted(history.nodes) if len(history.nodes) <= NODES_ASKED_SINGLY else [None]:
            around = await self._all("changes", Reply[Change], MAX_RECORDS, since=since, node=node, of_nodes="true")
            history.add_newest_first(around.items)
        history.until = changes.basis.time.timestamp()
        for remark in (*changes.basis.unsure, *changes.basis.limits):
            history.remark(remark)
        if history.may_have_findings:
            history.add_findings((await self._all("findings", Reply[Finding], since=since, **place)).items)

    async def follow_problems(self, scope: Scope, report: Callable[[Reply[Problem]], None]) -> None:
        """A wrong address fails at once, and a later outage is shown and waited out."""
        reply = await self.problems(scope)
        while True:
            report(reply)
            await asyncio.sleep(ASK_EVERY)
            try:
                reply = await self.problems(scope)
            except UnavailableError as error:
                reply.basis.unsure = [f"Nothing has been read since {reply.basis.time:%H:%M:%S} UTC: {error}"]

    async def _all(
        self, route: str, shape: type[Reply[Item]], most: int | None = None, **filters: str | None
    ) -> Reply[Item]:
        """With `most`, it stops once it has that many."""
        query = {name: value for name, value in filters.items() if value is not None}
        query |= {"cluster": self.cluster, "limit": str(MAX_PAGE_SIZE)}
        whole = await self._page(route, shape, query)
        while whole.next and (most is None or len(whole.items) < most):
            if len(whole.items) >= MAX_ITEMS:
                raise ProbewatchError(f"{self._where} has more than {MAX_ITEMS} {route}. Narrow it with -n.")
            page = await self._page(route, shape, query | {"cursor": whole.next})
            whole.items += page.items
            whole.basis.doubts += page.basis.doubts
            whole.basis.limits += [each for each in page.basis.limits if each not in whole.basis.limits]
            whole.next = page.next
        return whole

    async def _page(self, route: str, shape: type[Reply[Item]], query: dict[str, Any]) -> Reply[Item]:
        url = f"{self._url}/api/v1/{route}"
        try:
            async with self._session.get(url, params=query, proxy=proxy_for(url), allow_redirects=False) as reply:
                status = reply.status
                body = await reply.read()
        except (aiohttp.ClientError, TimeoutError) as error:
            reason = getattr(error, "strerror", None) or type(error).__name__
            raise UnavailableError(f"cannot reach {self._where}: {reason}. Check --server.") from None
        except ValueError:  # Its text could show the token.
            raise ProbewatchError("the token must be one line, and cannot be used beside a login in --server") from None
        if status == 401:
            raise RefusedError(f"{self._where} needs its token. Give --web-token-file, or PROBEWATCH_WEB_TOKEN.")
        if status >= 500:
            raise UnavailableError(f"{self._where} answered {status}")
        try:
            if status != 200:
                secrets = [*self._headers.values(), *secrets_in(self._url)]
                reason = without_echoes(Refusal.model_validate_json(body).error, secrets)
                raise RefusedError(f"{self._where} refused: {reason}")
            return shape.model_validate_json(body)
        except ValidationError:
            raise ProbewatchError(
                f"{self._where} answered {status}, but not as `probewatch serve` does. Check --server and its path."
            ) from None


def _time(seconds: float | None) -> str | None:
    return None if seconds is None else rfc3339(to_datetime(seconds))


def _filters_of(scope: Scope) -> dict[str, Any]:
    return {"namespace": scope.namespace, "workload": scope.workload, "labels": scope.selector}
