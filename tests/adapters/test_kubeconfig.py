"""Logging in with a kubeconfig, against a stand-in API server and plugins that are shell scripts."""

import asyncio
import json
import ssl
from types import SimpleNamespace

import pytest
import yaml
from aiohttp import web
from aiohttp.test_utils import TestServer

from probewatch.adapters.kubernetes import login_plugin
from probewatch.adapters.kubernetes.api import Api, StatusError, find_credentials, kubelet_credentials
from probewatch.errors import ProbewatchError, RefusedError
from probewatch.settings import Settings
from tests.servers.certificates import Authority
from tests.support.commands import assert_one_line_error, probewatch

VERSION = "client.authentication.k8s.io/v1"
PAST = "2020-01-01T00:00:00Z"
EXPIRED = "Error when retrieving token from sso: Token has expired and refresh failed"
PLUGIN = """#!/bin/sh
cd "$(dirname "$0")"
echo "$KUBERNETES_EXEC_INFO" >> runs
"""


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    authority = Authority(tmp_path_factory.mktemp("certificates"))
    authority.of_server = authority.issue("server", "/CN=server")
    return authority


@pytest.fixture
async def server(authority):
    """It gives the `replies` in turn, and then empty lists."""
    stand_in = SimpleNamespace(headers=[], names=[], replies=[])

    async def answer(request):
        stand_in.headers.append(request.headers)
        certificate = request.transport.get_extra_info("peercert")
        stand_in.names.append(certificate and certificate["subject"][0][0][1])
        if request.headers.get("Upgrade"):
            socket = web.WebSocketResponse()
            await socket.prepare(request)
            return socket
        status, headers = stand_in.replies.pop(0) if stand_in.replies else (200, {})
        return web.json_response({"items": [], "metadata": {"resourceVersion": "1"}}, status=status, headers=headers)

    app = web.Application()
    app.router.add_route("*", "/{path:.*}", answer)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=authority.ca)
    context.load_cert_chain(*authority.of_server)
    context.verify_mode = ssl.CERT_OPTIONAL
    listening = TestServer(app)
    await listening.start_server(ssl=context)
    stand_in.url = f"https://127.0.0.1:{listening.port}"
    stand_in.tokens = lambda: [each.get("Authorization") for each in stand_in.headers]
    yield stand_in
    await listening.close()


@pytest.fixture
def kubeconfig(tmp_path, server, authority):
    def write(user, cluster=None, name="here"):
        cluster = {"server": server.url, "certificate-authority": str(authority.ca)} | (cluster or {})
        config = {
            "current-context": name,
            "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
            "clusters": [{"name": name, "cluster": cluster}],
            "users": [{"name": name, "user": user}],
        }
        (tmp_path / name).write_text(yaml.safe_dump(config))
        return Settings(kubeconfig=tmp_path / name)

    return write


@pytest.fixture
def plugin(tmp_path):
    """Returns a user. Its plugin prints the `statuses` in turn, and then runs `script`."""

    def write(*statuses, script="exit 9", **config):
        for number, status in enumerate(statuses, 1):
            answer = {"apiVersion": VERSION, "kind": "ExecCredential", "status": status}
            (tmp_path / f"answer-{number}").write_text(json.dumps(answer))
        (tmp_path / "plugin").write_text(f'{PLUGIN}cat "answer-$(wc -l < runs)" 2> /dev/null && exit\n{script}\n')
        (tmp_path / "plugin").chmod(0o700)
        return {"exec": {"apiVersion": VERSION, "command": "./plugin", "interactiveMode": "Never"} | config}

    write.runs = lambda: [json.loads(line) for line in (tmp_path / "runs").read_text().splitlines()]
    return write


async def ask(settings, times=1, method="GET"):
    async with Api(find_credentials(settings)) as api:
        for _ in range(times):
            await api.json(method, "/api/v1/pods")


async def test_an_expired_session_shows_the_plugins_message_and_asks_nothing(kubeconfig, plugin, server):
    settings = kubeconfig(plugin(script=f"echo >&2; echo '{EXPIRED}' >&2; echo password=hunter2 >&2; exit 255"))
    done = await asyncio.to_thread(probewatch, "status", kubeconfig=settings.kubeconfig)
    assert_one_line_error(done, "./plugin failed with exit code 255", EXPIRED)
    assert "hunter2" not in done.stderr
    assert (server.headers, len(plugin.runs())) == ([], 1)


@pytest.mark.parametrize(
    ("options", "phrase"),
    [
        ({"script": "echo hunter2"}, "no valid ExecCredential"),
        ({"script": """echo '{"apiVersion": "v0", "status": {"token": "hunter2"}}'"""}, "did not answer in"),
        ({"script": f"""echo '{{"apiVersion": "{VERSION}", "status": {{}}}}'"""}, "neither a token nor"),
        ({"command": "./missing", "installHint": "Install it\nwith brew."}, "cannot be run.*Install it with brew"),
        ({"interactiveMode": "Always"}, "needs a terminal"),
    ],
)
async def test_a_plugin_that_gives_no_login_is_never_passed_over(kubeconfig, plugin, server, options, phrase):
    with pytest.raises(RefusedError, match=phrase) as raised:
        await ask(kubeconfig(plugin(**options)))
    assert ("hunter2" in str(raised.value), server.headers) == (False, [])


async def test_a_plugin_that_hangs_is_ended(kubeconfig, plugin, monkeypatch):
    monkeypatch.setattr(login_plugin, "TIMEOUT", 0.1)
    with pytest.raises(RefusedError, match="did not end within"):
        await ask(kubeconfig(plugin(script="exec sleep 600")))


async def test_a_login_is_kept_until_it_expires(kubeconfig, plugin, server):
    await ask(kubeconfig(plugin({"token": "a", "expirationTimestamp": PAST}, {"token": "b"})), times=3)
    assert (server.tokens(), len(plugin.runs())) == (["Bearer a", "Bearer b", "Bearer b"], 2)


async def test_a_session_that_ends_later_is_told_and_can_be_renewed(kubeconfig, plugin, server, monkeypatch):
    monkeypatch.setattr(login_plugin, "PAUSE_AFTER_A_FAILURE", 0)
    settings = kubeconfig(plugin({"token": "a", "expirationTimestamp": PAST}, script="echo log in >&2; exit 1"))
    async with Api(find_credentials(settings)) as api:
        await api.json("GET", "/")
        with pytest.raises(RefusedError, match="log in"):
            await api.json("GET", "/")
        plugin({}, {}, {"token": "b"})
        await api.json("GET", "/")
    assert server.tokens() == ["Bearer a", "Bearer b"]


async def test_a_401_runs_the_plugin_again_once(kubeconfig, plugin, server):
    settings = kubeconfig(plugin(*({"token": each} for each in "abcd")))
    server.replies = [(401, {})]
    await ask(settings)
    server.replies = [(401, {})] * 3
    with pytest.raises(RefusedError, match="401"):
        await ask(settings)
    assert server.tokens() == [f"Bearer {each}" for each in "abcd"]


async def test_a_plugins_certificate_is_renewed_too(kubeconfig, plugin, server, authority):
    def status(name):
        certificate, key = authority.issue(name, f"/CN={name}")
        return {"clientCertificateData": certificate.read_text(), "clientKeyData": key.read_text()}

    settings = kubeconfig(plugin(status("old") | {"expirationTimestamp": PAST}, status("new")))
    async with Api(find_credentials(settings)) as api:
        await api.json("GET", "/")
        await api.json("GET", "/")
        async with api.websocket("/", {}, 100):
            assert server.names == ["old", "new", "new"]


async def test_a_plugin_gets_its_arguments_its_env_and_the_cluster(kubeconfig, plugin, server):
    script = f"""echo '{{"apiVersion": "{VERSION}", "status": {{"token": "'"$1-$PROFILE"'"}}}}'"""
    user = plugin(script=script, args=["get"], env=[{"name": "PROFILE", "value": "prod"}], provideClusterInfo=True)
    extension = {"name": "client.authentication.k8s.io/exec", "extension": {"audience": "shop"}}
    await ask(kubeconfig(user, {"extensions": [extension]}))
    cluster = plugin.runs()[0]["spec"]["cluster"]
    assert (server.tokens(), cluster["server"]) == (["Bearer get-prod"], server.url)
    assert (cluster["config"], bool(cluster["certificate-authority-data"])) == ({"audience": "shop"}, True)


async def test_a_token_wins_over_a_plugin(kubeconfig, plugin, server):
    await ask(kubeconfig(plugin() | {"token": "own"}))
    assert server.tokens() == ["Bearer own"]


async def test_a_kubelet_without_tls_or_with_its_own_token_gets_no_plugins_login(kubeconfig, plugin, tmp_path):
    cluster = find_credentials(kubeconfig(plugin()))
    assert kubelet_credentials(Settings(), cluster, "http://127.0.0.1:1").plugin is None
    assert kubelet_credentials(Settings(kubelet_token_file=tmp_path), cluster, "https://127.0.0.1:1").plugin is None


async def test_it_acts_as_the_user_that_is_named(kubeconfig, server):
    user = {"token": "a", "as": "viewer", "as-uid": "7", "as-groups": ["sre", "dev"]}
    async with Api(find_credentials(kubeconfig(user | {"as-user-extra": {"shop.test/team": ["x", "y"]}}))) as api:
        await api.json("GET", "/")
        async with api.websocket("/", {}, 100):
            assert len(server.headers) == 2
    for headers in server.headers:
        sent = [headers.getall(f"Impersonate-{each}") for each in ("User", "Uid", "Group", "Extra-shop.test%2Fteam")]
        assert sent == [["viewer"], ["7"], ["sre", "dev"], ["x", "y"]]


@pytest.mark.parametrize(
    ("user", "cluster", "phrase"),
    [
        ({"as-groups": ["sre"]}, {}, "need `as` too"),
        ({"auth-provider": {"name": "azure"}}, {}, "auth-provider gave no token"),
        ({"token": "a"}, {"proxy-url": "socks5://sre:hunter2@127.0.0.1:1"}, "SOCKS proxy.*kubectl proxy"),
    ],
)
async def test_what_cannot_be_honoured_is_refused(kubeconfig, user, cluster, phrase):
    with pytest.raises(ProbewatchError, match=phrase) as raised:
        find_credentials(kubeconfig(user, cluster))
    assert "hunter2" not in str(raised.value)


async def test_the_first_file_names_the_context(kubeconfig, server, monkeypatch, tmp_path):
    paths = [kubeconfig({"token": name}, name=name).kubeconfig for name in ("first", "second")]
    monkeypatch.setenv("KUBECONFIG", ":".join(map(str, paths)))
    await ask(Settings(service_account_dir=tmp_path))
    assert server.tokens() == ["Bearer first"]


async def test_a_busy_server_is_asked_again(kubeconfig, server):
    server.replies = [(429, {"Retry-After": "0"})] * 10
    await ask(kubeconfig({"token": "a"}))
    assert len(server.headers) == 11


@pytest.mark.parametrize(("method", "wait", "requests"), [("GET", "0", 11), ("GET", "120", 1), ("POST", "0", 1)])
async def test_a_server_that_stays_busy_is_given_up(kubeconfig, server, method, wait, requests):
    server.replies = [(429, {"Retry-After": wait})] * 20
    with pytest.raises(StatusError, match="429"):
        await ask(kubeconfig({"token": "a"}), method=method)
    assert len(server.headers) == requests
