"""A real etcd, API server, controller manager and scheduler, and `kubectl` for them."""

import json
import shutil
from contextlib import suppress

from tests.servers.certificates import Authority
from tests.servers.programs import program, run
from tests.support.waiting import until

ADDRESS = "10.77.0.1"
API_SERVICE_ADDRESS = "10.96.0.1"


class ControlPlane:
    def start_control_plane(self, namespaces, *api_server_options):
        self._host = namespaces
        self.folder = namespaces.folder
        self.authority = Authority(self.folder)
        names = f"IP:127.0.0.1,IP:{ADDRESS},IP:{API_SERVICE_ADDRESS}"
        certificate, self._signing_key = self.authority.issue("api-server", "/CN=api-server", names)
        self.kubeconfig = self.write_kubeconfig("admin", "/O=system:masters/CN=admin")
        # Without frequent progress notices, an old etcd makes some watches time out.
        notices = "--experimental-watch-progress-notify-interval=500ms"
        namespaces.component("etcd", f"--data-dir={self.folder}/etcd", notices).start()
        self.api_server = namespaces.component(
            "kube-apiserver",
            "--etcd-servers=http://127.0.0.1:2379",
            f"--advertise-address={ADDRESS}",
            f"--tls-cert-file={certificate}",
            f"--tls-private-key-file={self._signing_key}",
            f"--client-ca-file={self.authority.ca}",
            f"--kubelet-client-certificate={self.folder}/admin.crt",
            f"--kubelet-client-key={self.folder}/admin.key",
            "--kubelet-preferred-address-types=InternalIP",
            f"--service-account-key-file={certificate}",
            f"--service-account-signing-key-file={self._signing_key}",
            "--service-account-issuer=https://test",
            "--service-cluster-ip-range=10.96.0.0/24",
            "--authorization-mode=Node,RBAC",
            *api_server_options,
        )
        self.start_api_server()

    def start_api_server(self):
        self.api_server.start()
        self.until_works("get", "--raw", "/readyz")

    def start_controllers(self, which="deployment,replicaset,job,garbagecollector", *options):
        accounts = (f"--root-ca-file={self.authority.ca}", f"--service-account-private-key-file={self._signing_key}")
        return self._start_client("kube-controller-manager", f"--controllers={which}", *accounts, *options)

    def start_scheduler(self):
        return self._start_client("kube-scheduler")

    def _start_client(self, name, *options):
        common = (f"--kubeconfig={self.kubeconfig}", "--leader-elect=false", "--secure-port=0")
        return self._host.component(name, *common, *options).start()

    def write_kubeconfig(self, user, subject):
        certificate, key = map(str, self.authority.issue(user, subject))
        server = {"server": f"https://{ADDRESS}:6443", "certificate-authority": str(self.authority.ca)}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "test",
            "clusters": [{"name": "test", "cluster": server}],
            "users": [{"name": user, "user": {"client-certificate": certificate, "client-key": key}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": user}}],
        }
        path = self.folder / f"{user}.conf"
        path.write_text(json.dumps(config))
        path.chmod(0o600)
        return path

    def kubectl_command(self, *words):
        return [program("kubectl"), "--kubeconfig", self.kubeconfig, "--cache-dir", self.folder / "cache", *words]

    def kubectl(self, *words, **options):
        return run(*self.kubectl_command(*words), **options)

    def apply(self, *objects):
        self.kubectl("apply", "-f-", input=json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}))

    def get(self, *words):
        return json.loads(self.kubectl("get", *words, "-o", "json"))

    def wait_ready(self, *pods):
        self.kubectl("wait", "--for=condition=Ready", "--timeout=240s", *(f"pod/{pod}" for pod in pods))

    def until_works(self, *words):
        def works():
            with suppress(AssertionError):
                return self.kubectl(*words)

        until(works, f"kubectl {' '.join(words)}", 180, every=0.5)

    def account(self, name, namespace="default"):
        """The files that a pod of this service account would find."""
        folder = self.folder / f"account-{name}"
        if not folder.exists():
            folder.mkdir()
            (folder / "token").write_text(self.kubectl("create", "token", name, "-n", namespace, "--duration=2h"))
            (folder / "namespace").write_text(namespace)
            shutil.copy(self.authority.ca, folder / "ca.crt")
        return folder
