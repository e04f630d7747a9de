"""Which token a kubelet that is not verified gets, as seen by a stand-in on its port."""

import ssl
from http.server import BaseHTTPRequestHandler

import pytest

from probewatch.contracts.status import KubeletCertificate
from probewatch.doctor.sources import judge_certificate
from tests.servers.alerts import ServerInThread
from tests.servers.certificates import Authority
from tests.support.waiting import until


class StandIn(ServerInThread):
    def __init__(self, certificate, key):
        super().__init__(("127.0.0.1", 0), _Handler)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificate, key)
        self.socket = context.wrap_socket(self.socket, server_side=True)
        self.url = f"https://127.0.0.1:{self.server_port}"
        self.logins = set()

    def handle_error(self, *_):
        """The agent also connects only to read the certificate."""


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.logins.add(self.headers["Authorization"])
        self.send_error(503)

    def log_message(self, *_):
        pass


def test_the_kubelet_gets_only_its_own_token_and_the_api_server_only_the_agents(services, folder, outside_programs):
    authority = Authority(folder)
    account = folder / "account"
    account.mkdir()
    (account / "token").write_text("reads-pods")
    (account / "ca.crt").write_text(authority.ca.read_text())
    (folder / "metrics-token").write_text("reads-metrics\n")
    (folder / "other").mkdir()
    stranger = Authority(folder / "other")
    with (
        StandIn(*authority.issue("api-server", "/CN=api-server", "IP:127.0.0.1")) as api,
        StandIn(*stranger.issue("kubelet", "/CN=kubelet")) as kubelet,
    ):
        cluster = {"api_server": api.url, "service_account_dir": account, "node": "node-a"}
        files = {"state_dir": folder / "state", "pods_socket": folder / "pods.sock"}
        files["kubelet_pods_socket"] = folder / "absent.sock"
        login = {"kubelet_insecure": True, "kubelet_token_file": folder / "metrics-token"}
        services.start("agent", kubelet_url=kubelet.url, **cluster, **files, **login)
        until(lambda: api.logins and kubelet.logins, "both to be asked")
    assert api.logins == {"Bearer reads-pods"}
    assert kubelet.logins == {"Bearer reads-metrics"}


@pytest.mark.parametrize(("gets_own_token", "status"), [(True, "ok"), (False, "warn")])
def test_doctor_warns_if_the_agents_token_goes_to_it(gets_own_token, status):
    certificate = KubeletCertificate(expires=1e9, self_signed=True, verified=False, gets_own_token=gets_own_token)
    assert judge_certificate(certificate, 0, is_accepted=True).status == status
