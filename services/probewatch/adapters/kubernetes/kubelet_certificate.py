"""Reads the kubelet's serving certificate, also one that has expired or that nobody vouches for."""

import asyncio
import re
import ssl
from typing import Any
from urllib.parse import urlsplit

from probewatch.adapters.kubernetes.credentials import Credentials
from probewatch.adapters.tls import client_context
from probewatch.contracts.status import KubeletCertificate

TIMEOUT = 4.0
_IGNORE_DATES = 0x200000  # OpenSSL's X509_V_FLAG_NO_CHECK_TIME, for which Python has no name.
# A kubelet that signs its own certificate makes a CA for that one use, and names it so.
_THROWAWAY_CA = re.compile(r".+-ca@\d+")


async def read_certificate(kubelet: Credentials, *, gets_own_token: bool = False) -> KubeletCertificate | None:
    """None if the kubelet cannot be reached, or does not use TLS. No token is sent."""
    if not kubelet.server.startswith("https://"):
        return None
    context = client_context(None, None, None, verify=False)
    try:
        async with asyncio.timeout(TIMEOUT):
            # Python decodes only a certificate that it has verified, so the second handshake trusts the first one's.
            context.load_verify_locations(cadata=await _handshake(kubelet.server, context, binary=True))
            context.verify_mode = ssl.CERT_REQUIRED
            context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN | _IGNORE_DATES
            fields = await _handshake(kubelet.server, context, binary=False)
    except OSError:
        return None
    issuer = next((value for part in fields["issuer"] for key, value in part if key == "commonName"), "")
    return KubeletCertificate(
        expires=ssl.cert_time_to_seconds(fields["notAfter"]),
        self_signed=fields["issuer"] == fields["subject"] or bool(_THROWAWAY_CA.fullmatch(issuer)),
        verified=kubelet.verify,
        gets_own_token=gets_own_token,
    )


async def _handshake(url: str, context: ssl.SSLContext, *, binary: bool) -> Any:
    target = urlsplit(url)
    _, writer = await asyncio.open_connection(target.hostname, target.port or 443, ssl=context)
    try:
        return writer.get_extra_info("ssl_object").getpeercert(binary)
    finally:
        writer.close()
