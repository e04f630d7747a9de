"""A Redis server on loopback and on a Unix socket."""

import redis

from tests.servers.programs import Process, accepts, free_port, program
from tests.support.waiting import until


class Redis(Process):
    def __init__(self, folder, *options):
        self.port, self.socket = free_port(), folder / "redis.sock"
        self.url = f"redis://127.0.0.1:{self.port}"
        place = ("--bind", "127.0.0.1", "--port", self.port, "--unixsocket", self.socket, "--dir", folder)
        super().__init__([program("redis-server"), *place, "--save", "", *options], folder / f"redis-{self.port}.log")

    def start(self):
        super().start()
        until(lambda: accepts(self.port), "Redis to listen")
        return self

    def client(self):
        return redis.Redis.from_url(self.url, decode_responses=True)
