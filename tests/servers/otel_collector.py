"""Builds and runs tests/otel_collector: the OpenTelemetry Collector's own OTLP receiver and marshalers."""

import json
import subprocess
from pathlib import Path

from probewatch.exporter.log_records import CHECK
from tests.servers import upstream
from tests.servers.programs import Process, accepts, free_port
from tests.support.waiting import until

SOURCE = Path(__file__).parents[1] / "otel_collector"
UNWANTED = "the pipeline refuses this"  # The program gives a permanent error for a request that holds this.
# Its speed does not matter, so it is not optimised. The standard library is, because tests/upstream shares that build.
_UNOPTIMISED = [f"-gcflags={host}/...=-N -l" for host in ("go.opentelemetry.io", "google.golang.org", "github.com")]


def build():
    return upstream.build(SOURCE, [*_UNOPTIMISED, "-ldflags=-s -w"])


def marshal(logs, encoding):
    """Gives OTLP JSON the bytes that the Collector's Kafka exporter would."""
    return subprocess.run([build(), encoding], input=json.dumps(logs).encode(), capture_output=True, check=True).stdout


def plain(any_value):
    ((kind, value),) = any_value.items()
    if kind == "kvlistValue":
        return attributes(value["values"])
    if kind == "arrayValue":
        return [plain(each) for each in value["values"]]
    return int(value) if kind == "intValue" else value


def attributes(pairs):
    return {pair["key"]: plain(pair["value"]) for pair in pairs}


class OtlpReceiver(Process):
    """`http` adds to the receiver's configuration."""

    def __init__(self, folder, **http):
        self.port = free_port()
        self.url = f"{'https' if 'tls' in http else 'http'}://127.0.0.1:{self.port}"
        config = {"protocols": {"http": {"endpoint": f"127.0.0.1:{self.port}"} | http}}
        super().__init__([build(), "receive", json.dumps(config)], folder / f"otlp-{self.port}.log")

    def start(self):
        super().start()
        until(lambda: accepts(self.port) or not self.is_running(), "the receiver to listen")
        assert self.is_running(), self.output()
        return self

    def requests(self):
        """The log records of each request that it has accepted. Each record is given its resource's attributes."""
        return [
            [
                record | {"attributes": attributes(record["attributes"]), "resource": resource}
                for logs in json.loads(line)["resourceLogs"]
                for resource in [attributes(logs["resource"]["attributes"])]
                for scope in logs["scopeLogs"]
                for record in scope["logRecords"]
            ]
            for line in self.output().split("\n")[:-1]
        ]

    def ids(self):
        """Those of the changes."""
        records = (record for request in self.requests() for record in request)
        return [record["attributes"]["log.record.uid"] for record in records if record["eventName"] != CHECK]
