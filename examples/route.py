"""A node agent's look-up: may this address get new connections? Usage: route.py REDIS_URL ADDRESS"""

import sys

from probewatch.client import Client, UnavailableError


def may_route(client: Client, address: str, *, api_server_says_ready: bool) -> bool:
    try:
        answer = client.ip(address)
    except UnavailableError:
        return api_server_says_ready
    # Unknown is not "not ready": dropping every pod because an agent died would be an outage of its own.
    return api_server_says_ready if answer.state == "unknown" else answer.ready


if __name__ == "__main__":
    with Client(sys.argv[1]) as local:
        print("route" if may_route(local, sys.argv[2], api_server_says_ready=True) else "avoid")
