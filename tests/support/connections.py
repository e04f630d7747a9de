"""Connections that are opened to a test's own server, and then left alone."""

import socket
from contextlib import ExitStack, contextmanager
from urllib.parse import urlsplit


@contextmanager
def idle_connections(url, count, said=b""):
    server = urlsplit(url)
    with ExitStack() as held:
        connections = []
        for _ in range(count):
            connection = held.enter_context(socket.create_connection((server.hostname, server.port)))
            connection.sendall(said)
            if said.endswith(b"\r\n\r\n"):  # It is idle only once it has its reply.
                connection.recv(1)
            connections.append(connection)
        yield connections


def is_closed(connection):
    try:
        while connection.recv(4096, socket.MSG_DONTWAIT):
            pass
    except BlockingIOError:
        return False
    except ConnectionResetError:
        pass
    return True
