"""One rule for each way in which a probe can be aimed wrongly: port, port name, path, scheme, protocol, login, command.

A rule's change never moves a probe off a port that is declared, and never onto one that may not be the port that takes
the traffic. Either could make a broken app look ready.
"""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

from probewatch.contracts.records import ProbeSettings
from probewatch.core.advice.history import ContainerHistory
from probewatch.core.advice.passes import Patience
from probewatch.core.advice.symptoms import CLOSED

Fields = dict[str, Any]
_SIDE_PORT = re.compile(r"admin|debug|health|manage|metric|mgmt|monitor|probe|prom|stat")
_PROTOCOLS = {"httpGet": "HTTP", "grpc": "gRPC"}
NOT_LISTENING = "the app is not listening there, or only on 127.0.0.1"


class Sibling(NamedTuple):
    """Another probe of the container, which works."""

    kind: str
    probe: ProbeSettings
    port: int | None
    is_proven: bool  # Otherwise it has only never been seen to fail.

    @property
    def in_words(self) -> str:
        verb = "passes" if self.is_proven else "has not failed"
        return f"Its {self.kind} probe {verb} on port {self.port}, with {self.probe.handler}."


class Case(NamedTuple):
    history: ContainerHistory
    kind: str
    probe: ProbeSettings
    symptom: str
    siblings: list[Sibling]

    @property
    def port(self) -> int | None:
        return self.history.number_of(self.probe.port)

    @property
    def on_port(self) -> str:
        return f"port {self.probe.port}" if self.probe.port else "its port"

    def on_its_port(self, *handlers: str) -> Sibling | None:
        same = (each for each in self.siblings if self.port and each.port == self.port)
        return next((each for each in same if not handlers or each.probe.handler in handlers), None)

    @property
    def serving_port(self) -> tuple[str, int] | None:
        """Its name and number, if only one of the declared ports can be the one that takes the traffic."""
        ports = [each for each in self.history.declared.ports.items() if not _SIDE_PORT.search(each[0])]
        return ports[0] if len(ports) == 1 else None


class Diagnosis(NamedTuple):
    summary: str
    evidence: list[str]
    patience: Patience
    fields: Fields | None = None  # These are the probe's in the patch.
    backtest: str = "What would pass cannot be known from the history."
    may_be_the_app: bool = False  # An app that is broken looks the same.
    is_the_app: bool = False  # No earlier form of the probe is to be brought back.


def aimed_like(other: ProbeSettings, probe: ProbeSettings, history: ContainerHistory) -> Fields | None:
    """The fields that make `probe` call what `other` does."""
    port = history.number_of(other.port) if other.handler == "grpc" else other.port
    if not (other.handler and other.handler_is_complete and probe.handler and port):
        return None
    action: Fields = {"port": port}
    if other.handler == "httpGet":
        action |= {"path": other.path or "/", "scheme": other.scheme or "HTTP"}
    return {probe.handler: None} | {other.handler: action}


def _like_sibling(case: Case, sibling: Sibling | None, summary: str, words: str, patience: Patience) -> Diagnosis:
    if sibling is None:
        return Diagnosis(summary, [words], patience)
    fields = aimed_like(sibling.probe, case.probe, case.history) if sibling.is_proven else None
    diagnosis = Diagnosis(summary, [words, sibling.in_words], patience, fields)
    backtest = f"Its calls would have passed, as those of its {sibling.kind} probe do. That probe may check less."
    return diagnosis._replace(backtest=backtest) if fields else diagnosis


def _closed(case: Case) -> Diagnosis | None:
    if case.port is None:
        return None
    if case.on_its_port():
        return _not_grpc(case) if case.probe.handler == "grpc" else None
    declared = case.history.declared
    words = f"Its calls to port {case.port} get no connection."
    sibling = next((each for each in case.siblings if each.port), None)
    beside = [sibling.in_words] if sibling else []
    if case.port in (*declared.ports.values(), *declared.other_ports):
        if case.kind != "readiness" and not (sibling and sibling.is_proven):
            return None  # A start that is too slow for the probe looks the same.
        summary = f"has a {case.kind} probe on {case.on_port}, which the pod declares: {NOT_LISTENING}"
        backtest = "A probe of another port could pass while the app serves nothing."
        return Diagnosis(summary, [words, *beside], Patience.LONG, backtest=backtest, is_the_app=True)
    if not (declared.ports or (sibling and sibling.is_proven)):
        return None
    return _undeclared(case, sibling, [words, *beside])


def _undeclared(case: Case, sibling: Sibling | None, evidence: list[str]) -> Diagnosis:
    ports = case.history.declared.ports.values()
    evidence.append(f"It declares only {', '.join(map(str, ports))}." if ports else "No declared port is known.")
    lead = f"has a {case.kind} probe on {case.on_port}, where nothing answers"
    is_supported = sibling is not None and sibling.port in ports
    patience = Patience.SHORT if is_supported else Patience.LONG
    serving = case.serving_port
    if not (sibling and sibling.is_proven and serving and serving[1] == sibling.port and case.probe.handler):
        summary = f"{lead}: either that port is wrong, or {NOT_LISTENING}"
        backtest = "Which port takes its traffic is not known, and a probe of another could hide an outage."
        return Diagnosis(summary, evidence, patience, backtest=backtest, may_be_the_app=True)
    fields: Fields | None = {case.probe.handler: {"port": sibling.port}}
    if {case.probe.handler, sibling.probe.handler} == _PROTOCOLS.keys():
        fields = aimed_like(sibling.probe, case.probe, case.history)
    backtest = f"Its calls would have reached port {sibling.port}, which answers. Whether they pass there is not known."
    return Diagnosis(f"{lead}: probe port {sibling.port}", evidence, patience, fields, backtest, may_be_the_app=True)


def _not_grpc(case: Case) -> Diagnosis | None:
    if case.on_its_port("grpc"):
        return None
    sibling = case.on_its_port("httpGet")
    words = f"Its calls to port {case.port} get no gRPC connection."
    lead = f"has a gRPC {case.kind} probe on {case.on_port}"
    if sibling:
        return _like_sibling(case, sibling, f"{lead}, which speaks HTTP: use httpGet", words, Patience.SHORT)
    summary = f"{lead}, which is open but does not speak gRPC without TLS: use the protocol that it speaks"
    return Diagnosis(summary, [words, *(each.in_words for each in case.siblings)], Patience.LONG)


def _no_such_port(case: Case) -> Diagnosis | None:
    ports = case.history.declared.ports
    evidence = ["The kubelet cannot run the probe.", *([f"It declares only {', '.join(ports)}."] if ports else [])]
    lead = f"has a {case.kind} probe on {case.on_port}, and no port of it has that name"
    if not (case.serving_port and case.probe.handler):
        return Diagnosis(f"{lead}: name a port so, or give the number", evidence, Patience.NONE)
    name, number = case.serving_port
    port = number if name.isdecimal() else name
    backtest = f"Its calls would have gone to port {number}. Whether they pass there is not known."
    return Diagnosis(f"{lead}: use {port}", evidence, Patience.NONE, {case.probe.handler: {"port": port}}, backtest)


def _wrong_path(case: Case) -> Diagnosis | None:
    path = f"path {case.probe.path}" if case.probe.path else "path"
    sibling = case.on_its_port("httpGet")
    if sibling and sibling.probe.path == case.probe.path:
        sibling = None
    summary = f"answers its {case.kind} probe's {path} with 404: correct the path"
    words = f"{case.on_port.capitalize()} answers, with status 404."
    return _like_sibling(case, sibling, summary, words, Patience.LONG)._replace(may_be_the_app=True)


def _with_scheme(case: Case, scheme: str, words: str, patience: Patience) -> Diagnosis:
    summary = f"has a {case.kind} probe with the wrong scheme for {case.on_port}: use {scheme}"
    backtest = f"Its calls would have been made with {scheme}. Whether its path passes then is not known."
    return Diagnosis(summary, [words], patience, {"httpGet": {"scheme": scheme}}, backtest)


def _plain_server(case: Case) -> Diagnosis | None:
    return _with_scheme(case, "HTTP", "The server answers its HTTPS calls in plain HTTP.", Patience.NONE)


def _tls_server(case: Case) -> Diagnosis | None:
    return _with_scheme(case, "HTTPS", "The server answers its plain HTTP calls with a TLS alert.", Patience.NONE)


def _may_want_tls(case: Case) -> Diagnosis | None:
    """A server that speaks TLS answers plain HTTP with 400, or hangs up. So does one that speaks gRPC."""
    if case.probe.handler != "httpGet":
        return None
    words = "Its calls get status 400." if case.symptom == "http_400" else "Its calls are cut off with no answer."
    if case.on_its_port("grpc"):
        return _not_http(case)._replace(patience=Patience.SHORT)
    sibling = case.on_its_port("httpGet")
    is_plain = case.probe.scheme != "HTTPS"
    if is_plain and sibling and sibling.probe.scheme == "HTTPS":
        return _with_scheme(case, "HTTPS", f"{words} Its {sibling.kind} probe uses HTTPS on that port.", Patience.SHORT)
    names = [name for name, number in case.history.declared.ports.items() if number == case.port]
    looks_like_tls = str(case.port).endswith("443") or any("https" in name or "tls" in name for name in names)
    if is_plain and sibling is None and looks_like_tls:
        diagnosis = _with_scheme(case, "HTTPS", f"{words} That is presumed to be for lack of TLS.", Patience.SHORT)
        return diagnosis._replace(evidence=[*diagnosis.evidence, "The port's name or number is usual for HTTPS."])
    if case.symptom != "http_400":
        return None
    wants = "HTTPS, or a Host header" if is_plain and sibling is None else "a Host header, or a client certificate"
    return Diagnosis(f"answers its {case.kind} probe with 400: it may want {wants}", [words], Patience.LONG)


def _not_http(case: Case) -> Diagnosis:
    sibling = case.on_its_port("grpc")
    lead = f"has an HTTP {case.kind} probe on {case.on_port}"
    summary = f"{lead}, which speaks another protocol: use a probe of that protocol, or the app's HTTP port"
    if sibling or case.symptom == "http2_server":
        summary = f"{lead}, which speaks {'gRPC' if sibling else 'only HTTP/2, as gRPC does'}: use a grpc probe"
    return _like_sibling(case, sibling, summary, "The server does not answer it in HTTP/1.1.", Patience.NONE)


def _other_protocol(case: Case) -> Diagnosis | None:
    if case.probe.handler != "grpc":
        return _not_http(case)
    summary = f"has a gRPC {case.kind} probe on {case.on_port}, which does not speak gRPC without TLS: use its protocol"
    return _like_sibling(case, case.on_its_port("httpGet"), summary, "The server's answer is not gRPC.", Patience.NONE)


def _is_grpc_if_a_sibling_is(case: Case) -> Diagnosis | None:
    return _not_http(case) if case.on_its_port("grpc") else None


def _no_health_service(case: Case) -> Diagnosis | None:
    summary = (
        f"lacks the gRPC health service that its {case.kind} probe calls: register grpc.health.v1.Health in the app"
    )
    backtest = "A tcpSocket probe would pass, but it would not notice an app that hangs."
    return Diagnosis(summary, ["The server answers Unimplemented."], Patience.NONE, backtest=backtest)


def _unknown_service(case: Case) -> Diagnosis | None:
    summary = f"does not know the gRPC service that its {case.kind} probe names: correct or remove `service`"
    return Diagnosis(summary, ["Its health service answers that it has no such service."], Patience.LONG)


def _wants_a_login(case: Case) -> Diagnosis | None:
    answer = case.symptom.removeprefix("http_").removeprefix("grpc_")
    summary = f"answers its {case.kind} probe with {answer}: let the probe in without a login, or give it a header"
    backtest = "probewatch knows no login, and a probe of the port alone would not notice a broken app."
    return Diagnosis(summary, [f"{case.on_port.capitalize()} answers, with {answer}."], Patience.SHORT, None, backtest)


def _no_such_command(case: Case) -> Diagnosis | None:
    summary = f"lacks the command of its {case.kind} probe: add it to the image, or use httpGet, grpc or tcpSocket"
    return Diagnosis(summary, ["The program was not found in the container."], Patience.NONE)


RULES: dict[str, Callable[[Case], Diagnosis | None]] = {
    CLOSED: _closed,
    "no_such_port": _no_such_port,
    "http_404": _wrong_path,
    "plain_server": _plain_server,
    "tls_server": _tls_server,
    "http_400": _may_want_tls,
    "reset": _may_want_tls,
    "http2_server": _not_http,
    "other_protocol": _other_protocol,
    "http_415": _is_grpc_if_a_sibling_is,
    "no_health_service": _no_health_service,
    "unknown_service": _unknown_service,
    "grpc_notfound": _unknown_service,
    "grpc_service_unknown": _unknown_service,
    "http_401": _wants_a_login,
    "http_403": _wants_a_login,
    "grpc_unauthenticated": _wants_a_login,
    "grpc_permissiondenied": _wants_a_login,
    "no_such_command": _no_such_command,
}
