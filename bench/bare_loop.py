"""The compactor's baseline: decodes the same input with the same models, and sends as many outputs of the same size."""

import asyncio
import sys
import time
from pathlib import Path

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer

from probewatch.contracts.batches import decode_input


async def main(broker, prefix, inputs, outputs, sample):
    consumer = AIOKafkaConsumer(f"{prefix}transitions", bootstrap_servers=broker, auto_offset_reset="earliest")
    producer = AIOKafkaProducer(
        bootstrap_servers=broker, acks="all", compression_type="zstd", max_batch_size=512 * 1024
    )
    async with consumer, producer:
        began = time.process_time()
        read = 0
        sent = 0
        while read < inputs:
            for records in (await consumer.getmany(timeout_ms=1000, max_records=2000)).values():
                for record in records:
                    decode_input(record.value)
                    read += 1
                    while sent < min(outputs, read * outputs // inputs):
                        await producer.send(f"{prefix}changes", sample[sent % len(sample)], record.key)
                        sent += 1
            await producer.flush()
        print(time.process_time() - began)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:3], *map(int, sys.argv[3:5]), Path(sys.argv[5]).read_bytes().splitlines()))
