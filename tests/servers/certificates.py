"""A throwaway certificate authority."""

from tests.servers.programs import program, run


class Authority:
    def __init__(self, folder):
        self.folder = folder
        self.ca = folder / "ca.crt"
        self._request("ca", "/CN=test-ca")

    def issue(self, name, subject, names="DNS:localhost,IP:127.0.0.1"):
        extensions = ("-addext", f"subjectAltName={names}", "-addext", "basicConstraints=CA:FALSE")
        self._request(name, subject, "-CA", self.ca, "-CAkey", self.folder / "ca.key", *extensions)
        return self.folder / f"{name}.crt", self.folder / f"{name}.key"

    def issue_expired(self, name):
        """Its last day was yesterday. `openssl req` makes no such certificate, so a self-signed one is signed again."""
        self._request(name, f"/CN={name}", "-addext", "subjectAltName=IP:127.0.0.1")
        certificate = self.folder / f"{name}.crt"
        key = self.folder / f"{name}.key"
        signer = ("-CA", self.ca, "-CAkey", self.folder / "ca.key")
        certificate.write_text(run(program("openssl"), "x509", "-in", certificate, "-days", -1, *signer))
        return certificate, key

    def _request(self, name, subject, *more):
        files = ("-keyout", self.folder / f"{name}.key", "-out", self.folder / f"{name}.crt")
        key = ("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes")
        run(program("openssl"), "req", "-x509", "-days", 365, "-subj", subject, *key, *files, *more)
