"""An OTLP receiver that gives the answers that the Collector's cannot be made to."""

import gzip
from http.server import BaseHTTPRequestHandler
from types import SimpleNamespace

from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest

from probewatch.exporter.log_records import CHECK
from tests.servers.alerts import ServerInThread

HANG_UP = None


def reply(status, body=b"", content_type="application/x-protobuf", retry_after=None):
    return status, {"Content-Type": content_type} | ({"Retry-After": retry_after} if retry_after else {}), body


class OtlpStandIn(ServerInThread):
    """It gives `replies` first, and then what `reply_to` says. `taken` has the ids of the changes that got a 200."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.replies = []
        self.reply_to = lambda request: reply(200)
        self.requests = []
        self.taken = []


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server = self.server
        content = gzip.decompress(self.rfile.read(int(self.headers["Content-Length"])))
        logs = ExportLogsServiceRequest.FromString(content).resource_logs
        records = [each.scope_logs[0].log_records[0] for each in logs]
        ids = [each.attributes[0].value.string_value for each in records if each.event_name != CHECK]
        request = SimpleNamespace(path=self.path, headers=self.headers, records=len(records), ids=ids)
        server.requests.append(request)
        status, headers, body = server.replies.pop(0) if server.replies else server.reply_to(request)
        if status == 200:
            server.taken += ids
        if status is not HANG_UP:
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, *_):
        pass
