"""Opens the page with the commands that the chart's notes print."""

import json
import re
import urllib.request
from contextlib import contextmanager

from tests.servers.programs import Process, run
from tests.support.waiting import until


def token_in(notes, cluster):
    (command,) = (line for line in notes.splitlines() if "get secret" in line)
    return run("sh", "-c", command, env=cluster.environment()).strip()


@contextmanager
def forwarded_page(notes, cluster, folder):
    (command,) = (line for line in notes.splitlines() if "port-forward" in line)
    log = folder / "port-forward.log"
    log.unlink(missing_ok=True)
    with Process(["sh", "-c", f"exec {command}"], log, cluster.environment()) as forward:
        until(lambda: "Forwarding from 127.0.0.1" in forward.output(), "the port to be forwarded")
        yield Page(re.search(r"http://127\.0\.0\.1:\S+", notes)[0], token_in(notes, cluster))


class Page:
    def __init__(self, url, token):
        self.url = url
        self.token = token

    def get(self, path=""):
        request = urllib.request.Request(self.url + path, headers={"Authorization": f"Bearer {self.token}"})
        with urllib.request.urlopen(request, timeout=30) as reply:
            return reply.read().decode()

    def changes(self, kind, pod):
        return json.loads(self.get(f"api/v1/changes?kind={kind}&pod={pod}"))["items"]
