"""One server that stands in for an Alertmanager, a webhook and the API server's Events, and can be slow or refuse."""

import json
import time
from http.server import BaseHTTPRequestHandler

from probewatch.contracts.times import rfc3339, to_datetime
from tests.servers.alerts import ServerInThread


class Receivers(ServerInThread):
    """`status_for` is given each request's path and body. Only what it answers with a success is noted."""

    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.delay = 0
        self.status_for = lambda path, body: 200
        self.webhook = f"{self.url}/hook"
        # These are the Alertmanager's, by the name of the workload.
        self.fired_at = {}
        self.firing = set()
        self.hooked = []
        self.events = []
        self.refusals = 0

    def handle_error(self, *_):
        """A service that is killed leaves its requests unanswered."""

    def note(self, path, body):
        if path.startswith("/hook"):
            self.hooked.append(body)
        elif path.endswith("/events"):
            self.events.append(body | {"received_at": time.time()})
        else:
            now = rfc3339(to_datetime(time.time()))
            for alert in body:
                if alert["endsAt"] > now:
                    self.fired_at.setdefault(workload_of(alert), time.time())
                    self.firing.add(workload_of(alert))
                else:
                    self.firing.discard(workload_of(alert))


def workload_of(alert):
    return alert["labels"].get("workload", "").removeprefix("Deployment/")


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        time.sleep(self.server.delay)
        status = self.server.status_for(self.path, body)
        if status < 300:
            self.server.note(self.path, body)
        else:
            self.server.refusals += 1
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Retry-After", "1")
        self.end_headers()
        self.wfile.write(b'{"message": "as the test says"}')

    def log_message(self, *_):
        pass
