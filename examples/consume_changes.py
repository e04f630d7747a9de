"""An SRE's consumer: prints each probe that reaches its threshold. Usage: consume_changes.py HOST:PORT [TOPIC]"""

import asyncio
import json
import sys
from collections import OrderedDict

from aiokafka import AIOKafkaConsumer


async def main(brokers: str, topic: str = "probewatch.changes") -> None:
    recent: OrderedDict[str, None] = OrderedDict()
    options = {"bootstrap_servers": brokers, "group_id": "example", "auto_offset_reset": "earliest"}
    async with AIOKafkaConsumer(topic, **options) as consumer:
        async for message in consumer:
            change = json.loads(message.value)
            if change["id"] in recent:  # delivery is at least once
                continue
            recent[change["id"]] = None
            if len(recent) > 100_000:
                recent.popitem(last=False)
            if change["kind"] == "failed":
                print(change["time"], change["pod"], change["probe"], repr(change["message"]), flush=True)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
