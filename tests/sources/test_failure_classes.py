import pytest

from probewatch.core.failure_classes import classify

DIAL = 'Get "http://10.0.0.7:80/": dial tcp 10.0.0.7:80: '
READ = 'Get "http://10.0.0.7:80/": read tcp 10.0.0.1:4100->10.0.0.7:80: '
CLASSES = {
    DIAL + "connectex: No connection could be made because the target machine actively refused it.": "refused",
    DIAL + "connectex: A connection attempt failed because the connected party did not properly respond after a "
    "period of time, or established connection failed because connected host has failed to respond.": "timeout",
    DIAL + "connect: no route to host": "unreachable",
    "dial tcp [fd00::7]:80: connect: network is unreachable": "unreachable",
    DIAL + "connectex: A socket operation was attempted to an unreachable host.": "unreachable",
    READ + "read: connection reset by peer": "reset",
    READ + "wsarecv: An existing connection was forcibly closed by the remote host.": "reset",
    'Get "http://10.0.0.7:80/": unexpected EOF': "reset",
    "dial tcp: lookup db.shop on 10.96.0.10:53: no such host": "dns",
    "dial tcp: lookup db on 10.96.0.10:53: dial udp 10.96.0.10:53: connect: network is unreachable": "dns",
    'Get "https://10.0.0.7/": remote error: tls: handshake failure': "tls",
    'Get "https://10.0.0.7/": http: server gave HTTP response to HTTPS client': "tls",
    'Get "https://10.0.0.7/": net/http: TLS handshake timeout': "timeout",
    "dial tcp: lookup db on 10.96.0.10:53: read udp 10.0.0.1:1->10.96.0.10:53: i/o timeout": "timeout",
    "dial tcp: lookup db on 10.96.0.10:53: read udp 10.0.0.1:1->10.96.0.10:53: read: connection refused": "refused",
    'Get "http://10.0.0.7/EOF": stopped after 10 redirects': "other",
}


@pytest.mark.parametrize("message", CLASSES)
def test_the_kubelets_network_errors_are_classed_and_a_commands_are_not(message):
    assert classify(message) == classify(message, is_exec=False) == CLASSES[message]
    assert classify(message, is_exec=True) == "exec"
    assert classify(f"check.sh: {message}") == "other"
