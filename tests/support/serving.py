"""A `probewatch serve` as a process, and ways to ask it."""

import json
import re
from urllib.error import HTTPError, URLError
from urllib.parse import urlencode
from urllib.request import ProxyHandler, Request, build_opener

from tests.servers.programs import free_port
from tests.support.waiting import until


def get(url, method="GET", **headers):
    """Returns the status, the text and the headers."""
    try:
        reply = build_opener(ProxyHandler({})).open(Request(url, headers=headers, method=method), timeout=120)
    except HTTPError as refusal:
        reply = refusal
    with reply:
        return reply.status, reply.read().decode(), reply.headers


class Asking:
    """Its subclass has `get`, which returns the status, the text and the headers."""

    def text(self, address):
        status, text, _ = self.get(address)
        assert status == 200, (address, text)
        return text

    def json(self, route, **query):
        return json.loads(self.text(f"api/v1/{route}?{urlencode(query, doseq=True)}"))

    def items(self, route, **query):
        """Of every page."""
        page = self.json(route, **query)
        items = page["items"]
        while page["next"]:
            page = self.json(route, cursor=page["next"], **query)
            items += page["items"]
        return items


class Served(Asking):
    def __init__(self, services, *words, env=None, **options):
        port = free_port()
        self.url = f"http://127.0.0.1:{port}"
        self._env = {"XDG_STATE_HOME": services.folder} | (env or {})
        self._services = services
        self._words = words or ["serve"]
        self._options = {"listen": self.url[7:]} | options
        self.start()

    def start(self):
        self.process = self._services.start(*self._words, env=self._env, **self._options)
        until(self._answers, "the page", 120)

    def _answers(self):
        assert self.process.is_running(), self.process.output()
        try:
            return self.get("healthz")[0] == 200
        except (URLError, ConnectionError):
            return False

    def get(self, address, method="GET", **headers):
        return get(f"{self.url}/{address.removeprefix('./')}", method, **headers)

    def metric(self, name, *topics):
        labels = rf'\{{topic="(?:{"|".join(topics)})"\}}' if topics else ""
        return sum(map(float, re.findall(rf"(?m)^{name}{labels} (\S+)", self.text("metrics"))))
