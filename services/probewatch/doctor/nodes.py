"""Judges every node and every installed pod, from what Kubernetes says of them and what they say of themselves."""

from collections.abc import Iterator, Mapping

from probewatch.contracts.status import Status
from probewatch.doctor.finding import Finding, grouped, some
from probewatch.doctor.installation import Installation, InstalledPod
from probewatch.doctor.sources import judge_sources
from probewatch.settings.names import named

_WITHOUT_AGENT = "Without one, its pods have no readiness answer, and only what the API server sees is recorded."


def expected_nodes(installation: Installation, this_node: str | None) -> set[str]:
    nodes = set(installation.node_is_ready or ()) | set(_agents(installation))
    return nodes | {this_node} if this_node else nodes


def answers_of_agents(installation: Installation) -> dict[str, Status | None]:
    return {node: pod.status for node, pod in _agents(installation).items() if pod.status}


def worth_waiting_for(installation: Installation, this_node: str | None) -> set[str]:
    """The nodes that should have a live agent, and whose agent could not be asked."""
    agents = _agents(installation)
    node_is_ready = installation.node_is_ready or {}
    nodes = set(agents) if agents else expected_nodes(installation, this_node)
    return {node for node in nodes if node_is_ready.get(node, True)} - set(answers_of_agents(installation))


def judge_nodes(
    installation: Installation, heard: Mapping[str, Status | None], this_node: str | None, now: float
) -> list[Finding]:
    """`heard` has each agent that is alive now. Its status is None if its release does not send one."""
    agents = _agents(installation)
    node_is_ready = installation.node_is_ready or {}
    nodes = expected_nodes(installation, this_node) | set(heard)
    not_ready = {node for node in nodes if not node_is_ready.get(node, True)}
    silent = nodes - set(heard) - not_ready
    unscheduled = silent - set(agents) if agents else set()
    findings = []
    if not_ready:
        detail = f"Kubernetes has {some(not_ready)} as not ready."
        findings.append(Finding("fail", "nodes", detail, "See `kubectl describe node`.", tuple(sorted(not_ready))))
    if missing := silent - unscheduled:
        findings.append(_silent(missing, [agents[node] for node in sorted(missing) if node in agents]))
    if unscheduled:
        detail = f"No agent is scheduled on {some(unscheduled)}. {_WITHOUT_AGENT}"
        remedy = "If that is not meant, check the Helm values agent.nodeSelector and agent.affinity."
        findings.append(Finding("warn", "agents", detail, remedy, tuple(sorted(unscheduled))))
    if heard:
        detail = f"{len(heard)} of {len(nodes)} nodes have one that reports."
        if installation.node_is_ready is None:
            detail = f"{len(heard)} report. This identity may not list the Nodes, to compare."
        findings.append(Finding("ok", "agents", detail, nodes=tuple(sorted(heard))))
    elif not findings:
        findings.append(Finding("fail", "agents", "No agent reports.", f"Start one, and check {named('cluster')}."))
    per_node = (
        (node, finding) for node in sorted(heard) for finding in _judge_agent(heard[node], now, in_chart=node in agents)
    )
    return findings + grouped(per_node)


def judge_services(installation: Installation) -> Iterator[Finding]:
    services = [pod for pod in installation.pods if pod.component != "agent"]
    faults = []
    for pod in services:
        if pod.why_not_ready:
            faults.append((pod, Finding("fail", pod.component, f"Its pod is {pod.why_not_ready}.")))
        for trouble in pod.status.troubles.values() if pod.status else ():
            faults.append((pod, Finding("fail", pod.component, trouble)))
    for finding in dict.fromkeys(finding for _, finding in faults):
        pods = [pod for pod, found in faults if found == finding]
        nodes = tuple(sorted({pod.node for pod in pods if pod.node}))
        example = pods[0]
        remedy = f"See `kubectl -n {example.namespace} describe pod {example.name}`, and its log."
        yield finding._replace(detail=f"{some(pod.name for pod in pods)}: {finding.detail}", remedy=remedy, nodes=nodes)
    if services and not faults:
        yield Finding("ok", "services", f"Every pod is ready: {', '.join(sorted({p.component for p in services}))}.")


def _agents(installation: Installation) -> dict[str, InstalledPod]:
    """During an upgrade a node has two. The one that answers is the one at work."""
    pods = [pod for pod in installation.pods if pod.component == "agent" and pod.node]
    return {str(pod.node): pod for pod in sorted(pods, key=lambda pod: pod.status is not None)}


def _silent(nodes: set[str], pods: list[InstalledPod]) -> Finding:
    remedy = f"Start an agent there, and check {named('cluster')}."
    if pods:
        example = pods[0]
        state = f"is {example.why_not_ready}" if example.why_not_ready else "does not answer"
        remedy = (
            f"The pod on {example.node} {state}. See whether the node is up, and "
            f"`kubectl -n {example.namespace} logs {example.name}`."
        )
    detail = f"No agent reports from {some(nodes)}. {_WITHOUT_AGENT}"
    return Finding("fail", "agents", detail, remedy, tuple(sorted(nodes)))


def _judge_agent(status: Status | None, now: float, *, in_chart: bool) -> Iterator[Finding]:
    if status is None:
        yield Finding("warn", "sources", "The agent's release does not tell which sources it has.", "Upgrade it.")
    elif status.sources is None:
        yield Finding("fail", "sources", "The agent has not begun to watch its node.", "See its log.")
    else:
        yield from judge_sources(status.sources, status.troubles, now, in_chart=in_chart)
