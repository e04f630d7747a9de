"""Reads a kubeconfig as kubectl does. The `kubernetes` package merges its files and finds its certificates."""

import base64
import os
from pathlib import Path
from typing import Any
from urllib.parse import quote

from probewatch.adapters.kubernetes.credentials import Credentials
from probewatch.adapters.kubernetes.login_plugin import LoginPlugin
from probewatch.adapters.proxies import proxy_for
from probewatch.contracts.own_secrets import ESCAPING, has_host_and_port
from probewatch.errors import ProbewatchError
from probewatch.settings import Settings

_OWN_LOGINS = ("token", "tokenFile", "username", "client-certificate", "client-certificate-data")
_TOLD_TO_A_PLUGIN = ("server", "tls-server-name", "insecure-skip-tls-verify", "proxy-url", "disable-compression")
_PLUGIN_EXTENSION = "client.authentication.k8s.io/exec"


def from_kubeconfig(settings: Settings) -> Credentials:
    path = str(settings.kubeconfig or os.environ.get("KUBECONFIG") or Path.home() / ".kube/config")
    if not any(Path(each).expanduser().is_file() for each in path.split(os.pathsep)):
        raise ProbewatchError(f"there is no kubeconfig at {path}. Give --kubeconfig FILE or set KUBECONFIG.")
    from kubernetes.config import ConfigException  # It costs a second and 50 MiB, which a pod need not pay.

    try:
        credentials = _load(path, settings.context)
    except Exception as error:  # The package raises whatever the YAML parser or the file system does.
        is_explained = isinstance(error, ConfigException | OSError | ProbewatchError)
        raise ProbewatchError(
            f"cannot use {path}: {error if is_explained else 'it is not a valid kubeconfig'}"
        ) from error
    server = settings.api_server or credentials.server
    if not has_host_and_port(server):
        raise ProbewatchError(f"cannot use {path}: its server has a bad host or port. {ESCAPING}")
    proxy = credentials.proxy or proxy_for(server)
    if proxy and proxy.lower().startswith("socks"):
        origin = f"the proxy-url in {path}" if credentials.proxy else "the proxy in HTTPS_PROXY or HTTP_PROXY"
        raise ProbewatchError(
            f"{origin} is a SOCKS proxy, which probewatch cannot use. "
            "Run `kubectl proxy`, and give --api-server http://127.0.0.1:8001 and no --kubeconfig."
        )
    return credentials._replace(server=server, proxy=proxy)


def _load(path: str, context_name: str | None) -> Credentials:
    from kubernetes.client import Configuration
    from kubernetes.config.kube_config import KubeConfigLoader, KubeConfigMerger

    files = KubeConfigMerger(path)
    # kubectl goes by the first file that names a context, and the package by the last.
    current = next(filter(None, (each.get("current-context") for each in files.config_files.values())), None)
    loader = KubeConfigLoader(files.config, context_name or current, config_base_path=None)
    context = loader.current_context["context"]
    entry = files.config["users"].get_with_name(context.get("user"), safe=True)
    user = entry["user"].value if entry else {}
    plugin_config = user.pop("exec", None)  # The package must not run it.
    loaded = Configuration()
    loaded.proxy = None  # It takes one from the environment whatever NO_PROXY says. A kubeconfig may still set its own.
    loader.load_and_set(loaded)
    ca, cert, key = (Path(file) if file else None for file in (loaded.ssl_ca_cert, loaded.cert_file, loaded.key_file))

    def authorization() -> str | None:
        return next((str(each["value"]).strip() for each in loaded.auth_settings().values()), None)

    if context.get("user") and entry is None and loaded.host.startswith("https://"):
        raise ProbewatchError(f"it has no user {context['user']}, whom its context names")
    if user.get("auth-provider") and not authorization():
        raise ProbewatchError(
            "its auth-provider gave no token. Log in again with kubectl, or change to an exec plugin."
        )
    plugin = None
    if plugin_config and not any(map(user.get, _OWN_LOGINS)):
        cluster = files.config["clusters"].get_with_name(context["cluster"])["cluster"].value
        plugin = LoginPlugin(plugin_config, Path(entry.path).absolute().parent, _as_told_to_a_plugin(cluster, ca))
    return Credentials(
        server=loaded.host,
        ca=ca,
        cert=cert,
        key=key,
        authorization=authorization,
        verify=loaded.verify_ssl,
        server_name=loaded.tls_server_name,
        proxy=loaded.proxy,
        plugin=plugin,
        impersonation=_impersonation(user),
    )


def _as_told_to_a_plugin(cluster: dict[str, Any], ca: Path | None) -> dict[str, Any]:
    told = {key: cluster[key] for key in _TOLD_TO_A_PLUGIN if key in cluster}
    if ca:
        told["certificate-authority-data"] = base64.b64encode(ca.read_bytes()).decode()
    for each in cluster.get("extensions") or ():
        if each["name"] == _PLUGIN_EXTENSION:
            told["config"] = each["extension"]
    return told


def _impersonation(user: dict[str, Any]) -> tuple[tuple[str, str], ...]:
    headers = [("Impersonate-Group", group) for group in user.get("as-groups") or ()]
    if uid := user.get("as-uid"):
        headers.append(("Impersonate-Uid", uid))
    for key, values in (user.get("as-user-extra") or {}).items():
        headers += [(f"Impersonate-Extra-{quote(key, safe='')}", value) for value in values]
    if name := user.get("as"):
        headers.append(("Impersonate-User", name))
    elif headers:
        raise ProbewatchError("its user has as-groups, as-uid or as-user-extra, which need `as` too")
    if not all(str(value).isprintable() for _, value in headers):
        raise ProbewatchError("whom its user acts as has a control character")
    return tuple((header, str(value)) for header, value in headers)
