"""A real Alertmanager, and a receiver that keeps what webhooks send."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.request import urlopen

import yaml

from tests.servers.programs import Process, accepts, free_port, program
from tests.support.commands import ROOT
from tests.support.waiting import until


class ServerInThread(ThreadingHTTPServer):
    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class Receiver(ServerInThread):
    """`statuses` are given to the next requests, which are then not kept. `reply` is the body of the rest."""

    def __init__(self, host="127.0.0.1"):
        super().__init__((host, 0), _Handler)
        self.url = f"http://{host}:{self.server_port}"
        self.received = []
        self.asked = []  # These are the paths of GET requests.
        self.statuses = []
        self.reply = {}

    def bodies(self, path):
        return [json.loads(body) for where, body in self.received if where == path]


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        self.send_response(self.server.statuses.pop(0) if self.server.statuses else 200)
        self.end_headers()

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        status = self.server.statuses.pop(0) if self.server.statuses else 200
        if status == 200:
            self.server.received.append((self.path, body))
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Retry-After", "1")
        self.end_headers()
        self.wfile.write(json.dumps(self.server.reply).encode())

    def log_message(self, *_):
        pass


class Alertmanager(Process):
    def __init__(self, folder, webhook, *options, host="127.0.0.1", routes=()):
        self.host = host
        self.port = free_port()
        self.url = f"http://{host}:{self.port}"
        route = {"receiver": "hook", "group_by": ["..."], "group_wait": "1s", "group_interval": "1s"}
        config = {
            "route": route | {"routes": routes},
            "receivers": [{"name": "hook", "webhook_configs": [{"url": webhook}]}],
        }
        (folder / "alertmanager.yml").write_text(json.dumps(config))
        options = [*options, f"--config.file={folder}/alertmanager.yml", f"--storage.path={folder}/alertmanager"]
        options += [f"--web.listen-address={host}:{self.port}", "--cluster.listen-address="]
        super().__init__([program("prometheus-alertmanager", "alertmanager"), *options], folder / "alertmanager.log")

    def start(self):
        super().start()
        until(lambda: accepts(self.port, self.host), "Alertmanager to listen")
        return self

    def firing(self):
        with urlopen(f"{self.url}/api/v2/alerts") as reply:
            return json.load(reply)


def incident_route(**changes):
    """The one that is shipped."""
    return yaml.safe_load((ROOT / "deploy/alertmanager-route.yaml").read_text()) | changes
