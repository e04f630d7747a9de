"""The CPU time and peak memory of `probewatch replay` on a large file of Events, beside those of another revision."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import textwrap
from datetime import UTC, datetime
from pathlib import Path

from measuring import compare

ROOT = Path(__file__).parents[1]
BEGIN = datetime(2026, 3, 4, tzinfo=UTC).timestamp()
PODS = 2000
NODES = 50


def event(number, options):
    pod = number // options.probe_every % PODS
    is_probe = number % options.probe_every == 0
    node = f"node-{pod % NODES}"
    time = datetime.fromtimestamp(BEGIN + number // options.rate, UTC).isoformat()
    reason = "Pulled"
    message = 'Container image "registry.example/shop/web:1.4.2" already present on machine'
    if is_probe:
        reason = "Unhealthy"
        message = f'Readiness probe failed: Get "http://10.1.0.{pod % 250}/ready": i/o timeout'
    about = {"apiVersion": "v1", "fieldPath": "spec.containers{app}", "kind": "Pod", "name": f"web-{pod}"}
    return {
        "apiVersion": "v1",
        "count": number // options.probe_every // PODS + 1,
        "eventTime": None,
        "firstTimestamp": "2026-03-04T00:00:00Z",
        "involvedObject": about | {"namespace": "shop", "resourceVersion": "1041", "uid": f"{pod:036}"},
        "kind": "Event",
        "lastTimestamp": time,
        "message": message,
        "metadata": {
            "creationTimestamp": "2026-03-04T00:00:00Z",
            "name": f"web-{pod}.{reason}",
            "namespace": "shop",
            "resourceVersion": str(number),
            "uid": f"{number:036}",
        },
        "reason": reason,
        "reportingComponent": "kubelet",
        "reportingInstance": node,
        "source": {"component": "kubelet", "host": node},
        "type": "Warning" if is_probe else "Normal",
    }


def write(path, options):
    """As `kubectl get events -o json` prints them, or one Event on each line."""
    with path.open("w") as file:
        number = size = 0
        file.write("" if options.lines else '{\n    "apiVersion": "v1",\n    "items": [\n')
        while size < options.megabytes * 1e6:
            if options.lines:
                size += file.write(json.dumps(event(number, options), separators=(",", ":")) + "\n")
            else:
                item = textwrap.indent(json.dumps(event(number, options), indent=4), " " * 8)
                size += file.write((",\n" if number else "") + item)
            number += 1
        file.write("" if options.lines else '\n    ],\n    "kind": "List"\n}\n')
    return number


def measure(services, path):
    """Returns CPU seconds, peak MiB and what was printed."""
    with tempfile.TemporaryFile() as output:
        command = [sys.executable, "-m", "probewatch", "replay", path]
        process = subprocess.Popen(command, stdout=output, env=os.environ | {"PYTHONPATH": str(services)})
        _, status, usage = os.wait4(process.pid, 0)
        assert status == 0
        output.seek(0)
        return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, sorted(output)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=1000)
    parser.add_argument("--lines", action="store_true", help="write JSON Lines, and not a List")
    parser.add_argument("--probe-every", type=int, default=4, help="one in so many Events is a failed probe's")
    parser.add_argument("--rate", type=int, default=20, help="Events in each second")
    parser.add_argument("--against", metavar="REVISION", help="a git revision to compare with")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "events.json")
        print(f"{write(path, options):,} Events in {path.stat().st_size / 1e6:,.0f} MB", flush=True)
        seconds, memory, printed = measure(ROOT / "services", path)
        print(f"{seconds:.1f} s of CPU, {memory:.0f} MiB at the peak", flush=True)
        if options.against:
            archive = subprocess.check_output(["git", "archive", options.against, "services", "topics"], cwd=ROOT)
            subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
            del archive
            old_seconds, old_memory, old_printed = measure(Path(folder, "services"), path)
            compare("CPU time", seconds, old_seconds, "s", "at most 1x")
            compare("Peak memory", memory, old_memory, "MiB", "no growth with the file")
            print("The output is", "the same." if printed == old_printed else "different.")


if __name__ == "__main__":
    main()
