"""Says of each of a node's sources whether it works, what is lost without it, and how to get it."""

from collections.abc import Iterator

from probewatch.contracts.status import KubeletCertificate, Sources
from probewatch.contracts.times import to_datetime
from probewatch.doctor.finding import Finding
from probewatch.settings.names import named

CERTIFICATE_WARNING_DAYS = 30
_DAY = 86_400
_WITHOUT_LOG = (
    "Without it, counts can be lower bounds, a failure's text can be missing, and answers turn unknown about two "
    "minutes into an API outage."
)
_MORE_VERBOSE = "Run the kubelet with --v=2 (docs/distributions.md). That logs each failure, and no success."


def judge_sources(sources: Sources, troubles: dict[str, str], now: float, *, in_chart: bool) -> Iterator[Finding]:
    troubles = dict(troubles)
    yield _judge_pod_status(sources.pod_status, troubles.pop("api_server_pods", None))
    yield _judge_counters(sources.counters, troubles.pop("kubelet", None))
    yield judge_log(sources.log, troubles.pop("kubelet_log", None), in_chart=in_chart)
    if sources.certificate:
        yield judge_certificate(sources.certificate, now, is_accepted=sources.counters, in_chart=in_chart)
    for name, trouble in troubles.items():
        yield Finding("fail", f"agent's {name}", _sentence(trouble))


def _judge_pod_status(source: str | None, trouble: str | None) -> Finding:
    if source == "pods_api":
        return Finding("ok", "pod status", "From the kubelet's own Pods API.")
    if source:
        return Finding("ok", "pod status", "From the API server.")
    lost = "Without it, new pods get no answer, and restarts are told late."
    return Finding("fail", "pod status", f"There is none. {lost}", _sentence(trouble or "It has not been listed yet"))


def _judge_counters(are_read: bool, trouble: str | None) -> Finding:
    if are_read:
        return Finding("ok", "probe counters", "They are read.")
    lost = "Without them, successes are not counted, a stalled probe is not seen, and nothing checks the log."
    return Finding("fail", "probe counters", f"They are not read. {lost}", _sentence(trouble or "See the agent's log"))


def judge_log(state: str, trouble: str | None, *, in_chart: bool = False) -> Finding:
    check = "kubelet log"
    if state == "exact":
        return Finding("ok", check, "It shows probes and containers, and every success too. This is exact mode.")
    if state == "containers":
        detail = (
            "It shows probes and containers (--v=2), but no successes. docs/sources.md tells how to get exact mode."
        )
        return Finding("ok", check, detail)
    if state == "late":
        detail = "It is behind the other sources, which stand in for it. Nothing is lost if it catches up."
        return Finding("warn", check, detail, "If this lasts, look at the node's disk and at journald.")
    if state == "probes":
        detail = "It shows probes but no container yet, as at --v=1, so it cannot vouch for a pod in an API outage."
        return Finding("warn", check, detail, _MORE_VERBOSE)
    if state == "quiet":
        return Finding("warn", check, f"It shows no probes, as at --v=0. {_WITHOUT_LOG}", _MORE_VERBOSE)
    if state == "off":
        remedy = f"Set {named('kubelet_log', in_chart=in_chart)} to `journal` or a file."
        return Finding("warn", check, f"It is not read. {_WITHOUT_LOG}", remedy)
    if state == "distrusted":
        detail = f"The agent no longer trusts it, because it left out failures that the kubelet counted. {_WITHOUT_LOG}"
        remedy = (
            "Look for journald's rate limit or a full disk, and check that the kubelet still writes to the place in "
            f"{named('kubelet_log', in_chart=in_chart)}. The next line about a probe restores the trust."
        )
        return Finding("fail", check, detail, remedy)
    return Finding("fail", check, f"It cannot be used. {_WITHOUT_LOG}", _sentence(trouble or f"It is {state}"))


def judge_certificate(
    certificate: KubeletCertificate, now: float, *, is_accepted: bool, in_chart: bool = False
) -> Finding:
    check = "kubelet certificate"
    days_left = (certificate.expires - now) / _DAY
    what = "It is self-signed" if certificate.self_signed else "It is signed by a CA"
    date = f"{to_datetime(certificate.expires):%Y-%m-%d}"
    if not certificate.verified and certificate.gets_own_token:
        return Finding(
            "ok", check, f"{what}. It is not verified, so the kubelet is sent a token for the metrics alone."
        )
    if not certificate.verified:
        risk = "so a process that took over the kubelet's port would get a token that can read every pod"
        remedy = "Verify it, or give --kubelet-token-file a token that may only get nodes/metrics."
        if in_chart:
            remedy = f"Verify it, or switch that off only with {named('kubelet_insecure', in_chart=True)}."
        return Finding("warn", check, f"{what}. It is not verified, {risk}.", remedy)
    if days_left < CERTIFICATE_WARNING_DAYS:
        remedy = "Renew it, or approve the kubelet's pending CertificateSigningRequest."
        if certificate.self_signed:
            remedy = (
                "The kubelet never renews it. Delete kubelet.crt and kubelet.key in its pki folder, restart the "
                "kubelet, and then restart that node's agent."
            )
        if days_left <= 0:
            return Finding("fail", check, f"{what}, and expired on {date}.", remedy)
        return Finding("warn", check, f"{what}, and expires on {date}. The probe counters stop then.", remedy)
    if certificate.self_signed and not is_accepted:
        remedy = (
            f"Set {named('kubelet_ca', in_chart=in_chart)} to the certificate itself, which kubeadm keeps in "
            "/var/lib/kubelet/pki/kubelet.crt. If it is set, restart the agent, since the certificate may be a new one."
        )
        return Finding("fail", check, f"{what}, so the cluster's CA cannot vouch for it.", remedy)
    return Finding("ok", check, f"{what}, and lasts for more than {CERTIFICATE_WARNING_DAYS} days.")


def _sentence(text: str) -> str:
    return f"{text[:1].upper()}{text[1:].rstrip('.')}."
