"""What the agent tells `doctor` about its sources."""

import asyncio

from probewatch.adapters.kubernetes.credentials import Credentials
from probewatch.adapters.kubernetes.kubelet_certificate import read_certificate
from probewatch.contracts.status import KubeletCertificate, Sources
from probewatch.core.node.machine import NodeMachine
from probewatch.core.node.state import LogState
from probewatch.core.observations import LogLevel
from probewatch.sources.kubelet_log.live import LiveLog

CERTIFICATE_RETRY = 5.0
CERTIFICATE_CHECK_EVERY = 3600.0


class SourceStatus:
    def __init__(self, machine: NodeMachine, log: LiveLog | None) -> None:
        self._machine = machine
        self._log = log
        self._certificate: KubeletCertificate | None = None

    def describe(self) -> Sources:
        sources = self._machine.sources
        pod_status = None
        if sources.status.live:
            pod_status = "pods_api" if sources.status.local else "api_server"
        return Sources(
            pod_status=pod_status, counters=sources.counters.live, log=self._log_state(), certificate=self._certificate
        )

    async def watch_certificate(self, kubelet: Credentials, *, gets_own_token: bool) -> None:
        """A new certificate comes with a new kubelet, or makes scrapes fail, so it is read again at either sign."""
        sources = self._machine.sources
        loop = asyncio.get_running_loop()
        kubelet_when_read = None
        read_at = 0.0
        while True:
            kubelet_now = (sources.kubelet.process_started_at, sources.kubelet.restart_noted_at, sources.counters.live)
            if (
                kubelet_now != kubelet_when_read
                or not sources.counters.live
                or loop.time() - read_at > CERTIFICATE_CHECK_EVERY
            ):
                self._certificate = await read_certificate(kubelet, gets_own_token=gets_own_token)
                kubelet_when_read = kubelet_now
                read_at = loop.time()
            await asyncio.sleep(CERTIFICATE_RETRY)

    def _log_state(self) -> str:
        log = self._machine.sources.log
        if self._log is None:
            return "off"
        if self._log.dependency.trouble:
            return "unreadable"
        if log.state is LogState.ABSENT:
            return "quiet"
        if log.state is LogState.LATE:
            return "late"
        if log.state is not LogState.LIVE:
            return "distrusted"
        if log.level is LogLevel.PROBES:
            return "probes"
        return "exact" if self._machine.log_shows_successes else "containers"
