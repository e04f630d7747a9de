"""A throwaway certificate authority."""

from tests.servers.programs import program, run


class Authority:
    def __init__(self, folder):
        self.folder, self.ca = folder, folder / "ca.crt"
        self._request("ca", "/CN=test-ca")

    def issue(self, name, subject, names="DNS:localhost,IP:127.0.0.1"):
        extensions = ("-addext", f"subjectAltName={names}", "-addext", "basicConstraints=CA:FALSE")
        self._request(name, subject, "-CA", self.ca, "-CAkey", self.folder / "ca.key", *extensions)
        return self.folder / f"{name}.crt", self.folder / f"{name}.key"

    def _request(self, name, subject, *more):
        files = ("-keyout", self.folder / f"{name}.key", "-out", self.folder / f"{name}.crt")
        key = ("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes")
        run(program("openssl"), "req", "-x509", "-days", "2", "-subj", subject, *key, *files, *more)
