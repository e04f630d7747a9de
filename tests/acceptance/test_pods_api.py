"""The Pods API in both directions, against a Go program on the upstream stubs. No 1.36 kubelet is involved."""

import json
import stat
import subprocess

from tests.servers import upstream
from tests.servers.node import NAME
from tests.support.waiting import until


def test_an_upstream_client_lists_gets_and_watches_through_the_agent(install, node, workloads, services):
    site = install()
    site.start_agent()
    (node.static_pods / "static.json").write_text(json.dumps(workloads.pod("static")))
    workloads.start(workloads.pod("web", sidecars=[workloads.container("web", "proxy", 9090)], readiness={}))
    site.wait_for_state("web", "ready")
    site.wait_for_state(f"static-{NAME}", "ready")
    real = node.get("pod/web")

    code, pods = upstream.ask(site.pods_socket, "list")
    assert (code, {pod["metadata"]["name"] for pod in pods}) == ("OK", {"web", f"static-{NAME}"})
    (web,) = upstream.ask(site.pods_socket, "get", real["metadata"]["uid"])[1]
    assert upstream.is_ready(web)
    assert web["status"]["podIPs"] == real["status"]["podIPs"]
    assert web["metadata"]["creationTimestamp"] == real["metadata"]["creationTimestamp"]
    assert [(each["name"], each["started"]) for each in web["status"]["initContainerStatuses"]] == [("proxy", True)]
    assert not any(word in json.dumps(pods) for word in ("env-secret", "httpd", "cgi-bin"))
    assert upstream.ask(site.pods_socket, "get", "no-such-uid")[0] == "NotFound"
    assert stat.S_IMODE(site.pods_socket.stat().st_mode) == 0o660

    watcher = services.start_command([upstream.build(), site.pods_socket, "watch"], "watcher")
    until(lambda: "INITIAL_SYNC_COMPLETE" in watcher.output(), "the initial sync")
    (node.static_pods / "static.json").unlink()
    node.kubectl("delete", "pod/web")
    until(lambda: watcher.output().count('"DELETED"') == 2, "both deletions", 30)
    kinds = [json.loads(line)["type"] for line in watcher.output().splitlines()]
    assert kinds[:4] == ["ADDED", "ADDED", "INITIAL_SYNC_COMPLETE", "MODIFIED"]


def test_an_upstream_server_feeds_the_agent_and_the_api_server_is_the_fallback(install, node, workloads, folder):
    workloads.start(workloads.pod("fed"))
    pod = node.get("pod/fed")
    socket = folder / "kubelet.sock"
    with subprocess.Popen([upstream.build(), socket, "serve"], stdin=subprocess.PIPE, text=True) as server:

        def serve(kind, served):
            print(json.dumps({"type": kind, "object": served}), file=server.stdin, flush=True)

        serve("ADDED", pod)
        serve("INITIAL_SYNC_COMPLETE", {})
        until(socket.exists, "the socket")
        site = install(agent={"kubelet": {"log": ""}}, config={"kubelet_pods_socket": str(socket)})
        site.start_agent()
        answer = site.client.pod("default", "fed")
        assert (answer.state, answer.source, answer.ips) == ("ready", "pods_api", (pod["status"]["podIP"],))

        pod["spec"]["readinessGates"] = [{"conditionType": "example.com/only-on-the-socket"}]
        serve("MODIFIED", pod)
        site.wait_for_state("fed", "not ready")
    until(lambda: site.client.pod("default", "fed").source == "api_server", "the fallback")
    site.wait_for_state("fed", "ready")
