"""Where the exporter sends its OTLP logs, and how it logs in there."""

from pathlib import Path

from probewatch.settings.fields import Concern, Url, setting


class ExporterSettings(Concern):
    otlp_endpoint: Url | None = setting(None, "The OTLP/HTTP receiver. `/v1/logs` is added unless its path ends so.")
    otlp_token_file: Path | None = setting(None, "A file with a bearer token for it. It is read for each request.")
    otlp_headers_file: Path | None = setting(None, "A file with headers for it, one `Name: value` on each line.")
    otlp_ca: Path | None = setting(None, "CA bundle for that receiver; the system's by default.")
    otlp_cert: Path | None = setting(None, "Client certificate for that receiver.")
    otlp_key: Path | None = setting(None, "That certificate's key.")
