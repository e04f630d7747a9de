"""A Redis or Valkey server on loopback and on a Unix socket, and a Sentinel."""

import redis

from tests.servers.programs import Process, accepts, free_port, program
from tests.support.waiting import until


class Redis(Process):
    def __init__(self, folder, *options, server="redis-server"):
        self.port = free_port()
        self.socket = folder / "redis.sock"
        self.url = f"redis://127.0.0.1:{self.port}"
        place = ("--bind", "127.0.0.1", "--port", self.port, "--unixsocket", self.socket, "--dir", folder)
        super().__init__([program(server), *place, "--save", "", *options], folder / f"redis-{self.port}.log")

    def start(self):
        super().start()
        until(lambda: accepts(self.port), "Redis to listen")
        return self

    def client(self):
        return redis.Redis.from_url(self.url, decode_responses=True)


class Sentinel(Process):
    """It decides alone. It has started once it knows of the primary's replica."""

    def __init__(self, folder, primary, name, server="redis-server"):
        self.port = free_port()
        self._name = name
        settings = ["bind 127.0.0.1", f"port {self.port}", f"dir {folder}"]
        settings += [f"sentinel monitor {name} 127.0.0.1 {primary.port} 1"]
        settings += [f"sentinel down-after-milliseconds {name} 2000", f"sentinel failover-timeout {name} 5000"]
        (folder / "sentinel.conf").write_text("".join(f"{line}\n" for line in settings))
        super().__init__([program(server), folder / "sentinel.conf", "--sentinel"], folder / "sentinel.log")

    def start(self):
        super().start()
        until(lambda: accepts(self.port), "Sentinel to listen")
        until(lambda: redis.Redis("127.0.0.1", self.port).sentinel_slaves(self._name), "Sentinel to find the replica")
        return self
