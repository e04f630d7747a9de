"""Reads the topic `states`, and passes on only what it can prove to be the compactor's whole state.

The compactor follows each round of states with a `progress.v1`, which has a digest of all that the partition should
hold. This reader works out the same digest from what it has read, and holds records back until the two agree. So
whatever was lost, repeated, or written by a worker that had been frozen, it never shows a state that did not exist,
and its freshness stops moving until the topic is right again.
"""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable

from msgspec import DecodeError

from probewatch.adapters.kafka.follower import Follower
from probewatch.adapters.kafka.latest_values import Item, LatestValues
from probewatch.adapters.kafka.reader import Stored
from probewatch.contracts.states import (
    KINDS,
    PROGRESS_PREFIX,
    Progress,
    StateKey,
    Update,
    cluster_of,
    decode_progress,
    decode_state,
    hash_of,
)
from probewatch.contracts.wording import counted
from probewatch.core.problems.freshness import STALE_AFTER, Freshness, clock_time
from probewatch.runtime import metrics
from probewatch.runtime.dependency import Dependency
from probewatch.settings import Settings

log = logging.getLogger("probewatch")
UPDATES_AT_ONCE = 200
REREAD_AFTER = 15.0  # The compactor mends the topic sooner than this, so then it is this reader that has missed some.
LATE_AFTER = 5.0

Apply = Callable[[list[Update]], Awaitable[None]]


class _Partition:
    def __init__(self) -> None:
        self.hashes: dict[bytes, int] = {}  # These are of the latest value of each key that has one.
        self.digests = defaultdict[str, int](int)
        self.waiting = LatestValues()
        self.progress: Progress | None = None  # This is the latest that the records agreed with.
        self.differs_since: float | None = None

    def add(self, cluster: str, key: bytes, value: bytes | None) -> None:
        self.digests[cluster] ^= self.hashes.pop(key, 0)
        if value is not None:
            self.hashes[key] = hash_of(key, value)
            self.digests[cluster] ^= self.hashes[key]
        self.waiting.put(key, value)

    def keys(self) -> set[bytes]:
        return self.hashes.keys() | self.waiting.keys()

    def begin_again(self) -> None:
        """Each key counts as deleted unless it is read again."""
        self.waiting = LatestValues((key, None) for key in self.keys())
        self.hashes = {}
        self.digests.clear()
        self.differs_since = None


class StateReader:
    """`apply` is given the states that have changed, and an empty list when only time has moved.

    A service that starts skips to the present. With `since`, it is taken through each step from then on, as far as
    Kafka has not yet compacted them. `held` names states that the service has from an earlier run: those that the topic
    lacks are removed before `is_loaded` is set.
    """

    def __init__(
        self,
        settings: Settings,
        apply: Apply,
        is_wanted: Callable[[str], bool],
        *,
        held: Iterable[StateKey] = (),
        since: float | None = None,
        with_replays: bool = False,
    ) -> None:
        self._topic = settings.topic("states")
        self._apply = apply
        self._is_wanted = is_wanted
        self._held = [key.encode() for key in held]
        self._since = since
        self._with_replays = with_replays
        self._partitions = defaultdict[int, _Partition](_Partition)
        self._count = 0  # So many partitions have states.
        self._unreadable: set[bytes] = set()
        self._follower = Follower(
            settings, "states", self._receive, in_order=since is not None, dependency=Dependency("kafka_states")
        )
        self._follower.on_loss = self._read_again
        self.is_loaded = asyncio.Event()

    async def run(self) -> None:
        await self._follower.run()

    async def read_once(self) -> None:
        """Where the records cannot be proved whole, they are still the best that there is, and `freshness` says so."""
        await self._follower.read_to_the_end()
        for partition in self._partitions.values():
            await self._pass_on(partition.waiting.take(), time.time())

    @property
    def trouble(self) -> str | None:
        return self._follower.dependency.trouble

    @property
    def has_read_all(self) -> bool:
        return self._follower.caught_up.is_set()

    @property
    def folded_until(self) -> float:
        """It is 0 until the states are loaded."""
        return min(each.folded_until for each in self._proved()) if self.is_loaded.is_set() else 0

    def clusters(self) -> set[str]:
        return {name for progress in self._proved() for name in progress.clusters if self._is_wanted(name)}

    def freshness(self, cluster: str, now: float) -> Freshness:
        proved = self._proved()
        folded_until = self.folded_until
        own = (each.clusters[cluster].seen_until for each in proved if cluster in each.clusters)
        seen_until = min([folded_until, *own])
        obstacle = self._obstacle(folded_until, now)
        if not (obstacle or any(cluster in each.clusters for each in proved)):
            obstacle = f"Cluster {cluster} has sent nothing. Check --cluster, or run `probewatch doctor`."
        return Freshness(folded_until, seen_until, obstacle)

    def _proved(self) -> list[Progress]:
        return [each.progress for number, each in self._partitions.items() if each.progress and number < self._count]

    def _obstacle(self, folded_until: float, now: float) -> str | None:
        follower = self._follower
        since = f" since {clock_time(follower.known_until)}" if follower.known_until else ""
        is_stale = now - folded_until > STALE_AFTER
        if self.trouble:
            return f"Nothing has been read{since}: {self.trouble}"
        if is_stale and now - follower.known_until > LATE_AFTER:
            if follower.unread:
                return f"It is catching up with Kafka, and has {follower.unread:,} states to go."
            return f"Kafka has not answered{since}."
        if is_stale and any(each.differs_since for each in self._partitions.values()):
            return f"The topic {self._topic} lacks records that the compactor has yet to write again."
        if not self.is_loaded.is_set():
            where = counted(self._count - len(self._proved()), "partition") if self._count else "any partition"
            return f"No compactor has published the states in {where} of {self._topic}. Run `probewatch doctor`."
        if self._unreadable:
            return f"{counted(len(self._unreadable), 'record')} of {self._topic} could not be read."
        return None

    def _read_again(self, number: int) -> None:
        self._partitions[number].begin_again()
        self._follower.rewind(number)

    async def _receive(self, records: list[Stored]) -> None:
        for record in records:
            key = record.key or b""
            if self._follower.is_rewinding(record.partition):
                continue
            if b"/" in key:
                cluster = cluster_of(key)
                if self._is_wanted(cluster):
                    self._partitions[record.partition].add(cluster, key, record.value)
            elif key.startswith(PROGRESS_PREFIX) and (progress := self._progress_to_use(record)):
                await self._check(record.partition, progress)

    def _progress_to_use(self, record: Stored) -> Progress | None:
        is_of_the_past = record.offset + 1 < self._follower.ends_at_connect[record.partition]
        if is_of_the_past and (self._since is None or record.time < self._since):
            return None
        try:
            progress = decode_progress(record.value or b"")
        except DecodeError:
            return None
        # A broker's clock that is ahead of this one must not make old news last.
        progress.folded_until = min(progress.folded_until, time.time())
        return progress

    async def _check(self, number: int, progress: Progress) -> None:
        partition = self._partitions[number]
        now = time.time()
        if partition.progress and progress.folded_until < partition.progress.folded_until <= now:
            return  # A worker that was frozen has written it.
        wanted = {name: each.digest for name, each in progress.clusters.items() if self._is_wanted(name)}
        names = wanted.keys() | partition.digests.keys()
        if any(f"{partition.digests.get(name, 0):x}" != wanted.get(name, "0") for name in names):
            is_current = now - progress.folded_until < STALE_AFTER
            partition.differs_since = partition.differs_since or now
            if is_current and now - partition.differs_since > REREAD_AFTER:
                log.warning("partition %d of %s does not add up, so it is read again", number, self._topic)
                self._read_again(number)
            return
        partition.differs_since = None
        await self._pass_on(partition.waiting.take(), progress.folded_until)
        partition.progress = progress
        if progress.partitions > len(self._follower.ends_at_connect):
            self._follower.reconnect()
        if progress.partitions != self._count:
            await self._change_count(progress)
        if len(self._proved()) < self._count:
            self.is_loaded.clear()
        elif not self.is_loaded.is_set():
            await self._remove_what_the_topic_lacks(progress.folded_until)
            self.is_loaded.set()
        await self._apply([])

    async def _change_count(self, progress: Progress) -> None:
        """The topics have been created anew with other partitions, or this is the first that is heard of them."""
        if any(each.folded_until > progress.folded_until for each in self._proved()):
            return
        self._count = progress.partitions
        for number in [number for number in self._partitions if number >= self._count]:
            self._held += self._partitions[number].keys()
            del self._partitions[number]
            self.is_loaded.clear()

    async def _remove_what_the_topic_lacks(self, at: float) -> None:
        held = dict.fromkeys(self._held)
        self._held = []
        await self._pass_on(held.items(), at)

    async def _pass_on(self, items: Iterable[Item], at: float) -> None:
        updates = []
        for key, value in items:
            has_moved = value is None and any(key in other.hashes for other in self._partitions.values())
            if not has_moved and (update := self._decode(key, value, at)):
                updates.append(update)
            if len(updates) >= UPDATES_AT_ONCE:
                await self._apply(updates)
                await asyncio.sleep(0)
                updates = []
        if updates:
            await self._apply(updates)

    def _decode(self, encoded_key: bytes, value: bytes | None, at: float) -> Update | None:
        key = StateKey.decode(encoded_key)
        if key.kind not in KINDS or (key.replay and not self._with_replays):  # A later release may add kinds.
            return None
        self._unreadable.discard(encoded_key)
        try:
            return Update(key, None if value is None else decode_state(value), at)
        except DecodeError as error:
            metrics.DROPPED.labels("unreadable_record").inc()
            log.warning("skipped the state %s: %s", encoded_key[:200].decode(errors="replace"), error)
            self._unreadable.add(encoded_key)
            return None
