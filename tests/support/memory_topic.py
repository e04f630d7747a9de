"""One partition of `states` in memory, so that a property test can lose, repeat and compact it a thousand times."""

import time

from probewatch.adapters.kafka.reader import Reader, Stored


class MemoryTopic:
    def __init__(self):
        self.records = []
        self.start = 0
        self.end = 0
        self._time = time.time() - 3600

    def write(self, messages):
        for message in messages:
            self._time += 0.01
            self.records.append(Stored(0, self.end, self._time, message.key, message.value))
            self.end += 1

    def compact(self):
        self.records = sorted({record.key: record for record in self.records}.values())

    def cut_start(self, offset):
        self.start = max(self.start, offset)
        self.records = [record for record in self.records if record.offset >= self.start]

    def cut_end(self, offset):
        self.end = max(self.start, offset)
        self.records = [record for record in self.records if record.offset < self.end]

    def create_anew(self):
        self.records = []
        self.start = 0
        self.end = 0

    def reader(self, settings, topic, **_):
        return _MemoryReader(settings, topic, self)


class _MemoryReader(Reader):
    def __init__(self, settings, topic, memory):
        super().__init__(settings, topic)
        self.partitions = [0]
        self._memory = memory

    async def __aenter__(self):
        return self

    async def __aexit__(self, *_):
        pass

    async def starts(self, partitions=None):
        return {0: self._memory.start}

    async def ends(self, partitions=None):
        return {0: self._memory.end}

    async def offsets_at(self, since, partitions=None):
        return {0: next((each.offset for each in self._memory.records if each.time >= since), self._memory.end)}

    async def read(self, starts, ends=None):
        yield [each for each in self._memory.records if starts[0] <= each.offset < ends[0]]
