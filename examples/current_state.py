"""Prints the pods that are not ready, from the topic `states`: python examples/current_state.py HOST:PORT [PREFIX]"""

import asyncio
import json
import sys
import time

from aiokafka import AIOKafkaConsumer

STALE_AFTER = 25


async def read_table(brokers: str, topic: str) -> dict[bytes, bytes]:
    table = {}
    async with AIOKafkaConsumer(topic, bootstrap_servers=brokers, auto_offset_reset="earliest") as consumer:
        for partition, end in (await consumer.end_offsets(list(consumer.assignment()))).items():
            while await consumer.position(partition) < end:
                record = await consumer.getone(partition)
                table[record.key] = record.value
    return {key: value for key, value in table.items() if value is not None}


async def main(brokers: str, prefix: str = "probewatch.") -> None:
    records = [json.loads(value) for value in (await read_table(brokers, f"{prefix}states")).values()]
    for pod in records:
        if pod["schema"] == "pod-state.v1" and pod["ready"] is False:
            reasons = [each.get("reason") for each in pod.get("troubles", []) if "ended_at" not in each]
            print(pod["cluster"], pod["namespace"], pod["pod"], *filter(None, reasons))
    progress = [each for each in records if each["schema"] == "progress.v1"]
    fresh = [each for each in progress if time.time() - each["folded_until"] < STALE_AFTER]
    if not fresh or len(fresh) < fresh[0]["partitions"]:
        sys.exit("The compactor is down or behind, so this may not be the present.")


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
