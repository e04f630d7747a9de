"""One broker for all the workers of a test run. Tests keep apart by the prefix of their topics and groups."""

import fcntl
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

from probewatch.adapters.kafka.topics import admin_client
from probewatch.settings import Settings
from tests.servers.kafka import Kafka, random_prefix
from tests.support.topics import patiently

# A busy machine may delay the broker's heartbeats, and a broker that is fenced would upset every test at once.
_NEVER_FENCED = {"broker.session.timeout.ms": 600_000}


@contextmanager
def shared_broker(folder):
    """Gives its address. The first worker to come starts it, and ends it when the last one has left."""
    address = folder / "kafka.address"
    with (folder / "kafka.users").open("w") as users, ExitStack() as owned:
        with (folder / "kafka.start").open("w") as start:
            fcntl.flock(start, fcntl.LOCK_EX)
            fcntl.flock(users, fcntl.LOCK_SH)
            is_owner = not address.exists()
            if is_owner:
                home = Path(tempfile.mkdtemp(prefix="kafka-", dir=folder))
                broker = owned.enter_context(Kafka(home, more_settings=_NEVER_FENCED))
                address.write_text(broker.address)
        yield address.read_text()
        if is_owner:
            fcntl.flock(users, fcntl.LOCK_EX)  # This waits until no other worker holds it.
            address.unlink()


class KafkaShare:
    """One test's use of the shared broker."""

    def __init__(self, address):
        self.address = address
        self._prefixes = []

    def new_prefix(self):
        self._prefixes.append(random_prefix())
        return self._prefixes[-1]

    def __getattr__(self, name):
        raise AttributeError(f"the shared broker has no `{name}`: mark the test with pytest.mark.own_kafka")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        """Clients fetch the list of all topics, so topics that stayed would slow the later tests."""
        patiently(self._delete_topics)

    async def _delete_topics(self):
        async with admin_client(Settings(kafka=self.address)) as admin:
            ours = [name for name in await admin.list_topics() if name.startswith(tuple(self._prefixes))]
            await admin.delete_topics(ours)
