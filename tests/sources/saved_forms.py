"""One kubelet log and one set of Events, written in the ways that people save them."""

import csv
import io
import json
import re
from datetime import UTC, datetime, timedelta
from functools import partial

import yaml

from probewatch.embedded.replay import fold, read_batches
from probewatch.settings import Settings
from probewatch.sources.files.reading import Skipped
from tests.support.records import event

BEGIN = datetime(2024, 5, 6, 7, 8, 9, 500000, UTC)
OUTPUT = 'disk "/data" is full\n{"free": 0}\nI0506 07:00:00.000000       1 main.go:7] "Probe failed"'
CALL = {"probeType": "Liveness", "pod": "shop/web", "podUID": "uid-web", "containerName": "app"}
CALL |= {"probeResult": "failure"}
UPTIME = {"__MONOTONIC_TIMESTAMP": "1234567890123"}
ENTRIES = [
    (0, "kubelet.go:25", "SyncLoop UPDATE", {"source": "api"}),
    (10, "prober.go:12", "Probe failed", CALL | {"output": "first\nsecond"}),
    (20, "prober.go:12", "Probe failed", CALL | {"output": "HTTP probe failed with statuscode: 500"}),
    (30, "prober.go:12", "Probe failed", CALL | {"output": "third\nfourth"}),
    (30.01, "kubelet.go:26", "SyncLoop (probe)", {"probe": "liveness", "status": "unhealthy", "pod": "shop/web"}),
]


def replayed(path, zone=None):
    """The records, and what went to standard error."""
    said = []
    skipped = Skipped(said.append)
    records = list(fold(read_batches(path, Settings(), skipped, zone=zone), Settings()))
    skipped.close()
    return records, said


def klog_lines(hours_ahead=0, entries=ENTRIES):
    """Each line with its true time."""
    for second, caller, message, fields in entries:
        at = BEGIN + timedelta(seconds=second)
        pairs = (
            f"{key}=<\n\t" + value.replace("\n", "\n\t") + "\n >" if "\n" in value else f"{key}={json.dumps(value)}"
            for key, value in fields.items()
        )
        entry = f'{at + timedelta(hours=hours_ahead):I%m%d %H:%M:%S.%f}     731 {caller}] "{message}" {" ".join(pairs)}'
        yield from ((at, line) for line in entry.split("\n"))


def json_lines():
    for second, caller, message, fields in ENTRIES:
        at = BEGIN + timedelta(seconds=second)
        pod = {"pod": {"name": "web", "namespace": "shop"}} if "pod" in fields else {}
        yield at, {"ts": at.timestamp() * 1000, "caller": caller, "msg": message} | fields | pod


def prefixed(prefix, hours_ahead=0, entries=ENTRIES):
    return "".join(f"{at:{prefix}}{line}\n" if prefix else f"{line}\n" for at, line in klog_lines(hours_ahead, entries))


def wrapped(envelope, hours_ahead=3):
    return [envelope(at, line) for at, line in klog_lines(hours_ahead)]


def lines(documents, **options):
    return "".join(json.dumps(document, **options) + "\n" for document in documents)


def backwards(text):
    return "".join(reversed(text.splitlines(keepends=True)))


def journal(at, line):
    return {"__REALTIME_TIMESTAMP": f"{at.timestamp() * 1e6:.0f}", "_PID": "731", "MESSAGE": line} | UPTIME


def cloud(at, line):
    return {"insertId": "x", "jsonPayload": {"MESSAGE": line}, "timestamp": f"{at:%FT%T.%f}123Z"}


def any_value(value):
    if isinstance(value, dict):
        return {"kvlistValue": {"values": attributes(value)}}
    if isinstance(value, list):
        return {"arrayValue": {"values": [any_value(each) for each in value]}}
    return {"intValue" if isinstance(value, int) else "stringValue": str(value)}


def attributes(values):
    return [{"key": key, "value": any_value(value)} for key, value in values.items()]


def otlp(at, body, of_resource=None, of_record=None):
    record = {"timeUnixNano": f"{at.timestamp() * 1e9:.0f}", "body": any_value(body)}
    scopes = [{"logRecords": [record | {"attributes": attributes(of_record or {})}]}]
    return {"resourceLogs": [{"resource": {"attributes": attributes(of_resource or {})}, "scopeLogs": scopes}]}


def as_csv(rows):
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue()


SYSLOG = "%b %d %T node-a kubelet[731]: "
CLEAN = prefixed("")
UNDATED_LOGS = {
    "bare": CLEAN,
    "journalctl": "-- Boot 1f --\n" + prefixed(SYSLOG),
    "syslog among other programs": prefixed(SYSLOG).replace("\t", "#011").replace("\n", "\nMay  6 node-a cron: hi\n"),
    "tabs as spaces, padded": re.sub("\n", "   \n", prefixed(SYSLOG).replace("\t", " " * 8)),
    "the journal dropped the tabs": prefixed(SYSLOG).replace("\t", "").replace(":  >", ": >"),
    "compose": prefixed("node-1  | "),
    "kubectl logs --prefix": prefixed("[pod/node-debugger/shell] "),
    "indented in a ticket": "The log:\n```\n" + prefixed("    ") + "```\n",
    "grep -n": "".join(f"{n}{':' if 'go:' in line else '-'}{line}" for n, line in enumerate(CLEAN.splitlines(True), 8)),
    "grep --color": CLEAN.replace("Probe", "\x1b[01;31m\x1b[KProbe\x1b[m\x1b[K"),
    "newest first": backwards(prefixed(SYSLOG)),
    "newest entry first": prefixed(SYSLOG, entries=ENTRIES[::-1]),
    "rotated files in the wrong order": prefixed("", entries=ENTRIES[2:] + ENTRIES[:2]),
    "exports that overlap": prefixed("", entries=ENTRIES[:3] + ENTRIES[1:]),
    "after copytruncate": "\0" * (2 * 8192 + 1) + CLEAN,
    "journalctl -o verbose": prefixed("    MESSAGE=").replace("\n", "\n    _PID=731\n"),
    "one journal message for each entry": re.sub(r"(?m)^May.{34}(?=\t| >)", " " * 37, prefixed(SYSLOG)),
    "with an Event that could not be sent": CLEAN
    + 'E0506 07:08:39.600000     731 event.go:3] "Unable to write event" event={"involvedObject":{}}\n',
    "no last newline": CLEAN.rstrip(),
}
DATED_LOGS = {
    "short-iso": prefixed("%FT%T+0000 node-a kubelet[731]: ", 5.5),
    "short-iso-precise": prefixed("%FT%T.%f+00:00 node-a kubelet[731]: ", -8),
    "short-full": prefixed("%a %F %T UTC node-a kubelet[731]: ", 2),
    "a year but no zone": prefixed("%Y/%m/%d %T "),
    "short-unix": "".join(f"{at.timestamp():.6f} node-a kubelet[731]: {line}\n" for at, line in klog_lines(1)),
    "a container runtime's file": prefixed("%FT%T.%f000Z stderr F ", 9),
    "a CI that printed it later": prefixed("test\tDump logs\t2024-05-06T07:38:30.1234567Z ")
    + '2024-05-06T07:38:31Z I0506 07:07:59.000000     731 a.go:1] "Other"\n' * 9,
    "journal JSON": lines(wrapped(journal)),
    "journal JSON, newest first": backwards(lines(wrapped(journal))),
    "journal JSON, as bytes": lines(wrapped(lambda at, line: journal(at, line) | {"MESSAGE": list(line.encode())}))
    + lines(wrapped(journal)[:1]),
    "json-pretty": lines(wrapped(journal), indent="\t"),
    "json-seq": "".join("\x1e" + lines([each]) for each in wrapped(journal)),
    "json-sse": "".join(f"data: {lines([each])}\n" for each in wrapped(journal)),
    "cloud export": json.dumps(wrapped(cloud)[::-1], indent=2),
    "cloud export on one line": json.dumps(wrapped(cloud)),
    "cloud export as YAML": yaml.safe_dump_all(wrapped(cloud), explicit_start=True),
    "cloud export as CSV": as_csv([("time", "text"), *wrapped(lambda at, line: (f"{at:%FT%TZ}", line))]),
    "an API's answer": json.dumps(
        {"events": wrapped(lambda at, line: {"timestamp": int(at.timestamp() * 1000), "message": line})}, indent=4
    ),
    "JSON in JSON": lines(wrapped(lambda at, line: {"log": json.dumps(journal(at, line))})),
    "Docker's file": lines(wrapped(lambda at, line: {"log": line + "\n", "time": f"{at:%FT%TZ}"})),
    "Loki": json.dumps({"result": [{"values": wrapped(lambda at, line: [f"{at.timestamp() * 1e9:.0f}", line])}]}),
    "OTLP": lines(wrapped(otlp)),
    "behind a job's number": prefixed("job 1234567890 of %F %T "),
    "JSON": lines(entry for _, entry in json_lines()),
    "JSON with sorted keys, pretty": lines((entry for _, entry in json_lines()), sort_keys=True, indent=2),
    "Talos": "".join(f"10.0.0.5: {lines([entry])}" for _, entry in json_lines()),
    "JSON behind labels": "".join(f'{{"unit":"kubelet"}} {lines([entry])}' for _, entry in json_lines()),
    "JSON in the journal's JSON": lines(journal(at, json.dumps(entry)) for at, entry in json_lines()),
    "JSON as a cloud payload": lines({"jsonPayload": entry} for _, entry in json_lines()),
}

SAVED = [event(count=2, last="10:06:00"), event("Liveness probe failed: a\nb", "web.2", 3), event(count=7)]
POD_LIST = {"kind": "PodList", "items": [{"metadata": {"name": "web"}}]}
CONTAINER_LOG = (
    "==== START logs for container app of pod shop/web ====\n"
    f'{CLEAN}[warn] a\n{{"open": \n- b==== END logs for container app of pod shop/web ====\n'
)


def respelt(value, spell):
    return {spell(key): respelt(each, spell) for key, each in value.items()} if isinstance(value, dict) else value


def from_events_receiver(each):
    about = each["involvedObject"]
    of_resource = {f"k8s.object.{key.lower()}": about[key] for key in ("kind", "name", "uid", "fieldPath")}
    of_record = {"k8s.event.reason": each["reason"], "k8s.event.name": each["metadata"]["name"]}
    of_record |= {"k8s.event.count": each["count"], "k8s.event.start_time": "2026-03-04 10:05:00 +0000 UTC"}
    of_record |= {"k8s.namespace.name": "shop"}
    at = datetime.fromisoformat(each["lastTimestamp"])
    return otlp(at, each["message"], of_resource | {"k8s.node.name": "node-a"}, of_record)


def without(each, *keys):
    return {key: value for key, value in each.items() if key not in keys}


REPEATS = [event(last=f"10:05:{second:02}") for second in range(7)]
REPEATS += [event("Liveness probe failed: ", "web.2", last=f"10:05:{second:02}") for second in range(3)]
pretty = partial(json.dumps, indent=4)
EVENT_FORMS = {
    "cloud export": pretty([{"jsonPayload": each} for each in SAVED]),
    "no count": lines(without(each, "count") for each in REPEATS[::-1] + REPEATS[:2]),
    "no count and no time": pretty(
        [
            {"jsonPayload": without(e, "count", "firstTimestamp", "lastTimestamp"), "timestamp": e["lastTimestamp"]}
            for e in REPEATS
        ]
    ),
    "a search engine's answer": pretty({"hits": {"hits": [{"_source": each} for each in SAVED]}}),
    "as strings": lines({"log": json.dumps({"event": each}) + "\n"} for each in SAVED),
    "behind a time": "".join(f"2026-03-04T10:09:00Z {lines([each])}" for each in SAVED),
    "behind klog's header": "".join(f"I0304 10:09:00.000000  1 sink.go:4] {lines([{'event': e}])}" for e in SAVED),
    "among an exporter's own lines": lines([{"level": "info", "message": "started"}, *SAVED]),
    "k8sobjects receiver": lines(otlp(BEGIN, {"type": "ADDED", "object": each}) for each in SAVED),
    "k8s_events receiver": lines(map(from_events_receiver, SAVED)),
    "OTLP with a string body": lines(otlp(BEGIN, json.dumps(each)) for each in SAVED),
    "cluster-info dump": f"{pretty(POD_LIST)}\n{CONTAINER_LOG}{pretty({'kind': 'EventList', 'items': SAVED})}\n",
    "cluster-info dump as YAML": yaml.safe_dump(POD_LIST) + CONTAINER_LOG + yaml.safe_dump({"items": SAVED}),
    "YAML files joined by cat": "".join(map(yaml.safe_dump, SAVED)),
    "Python's client": lines(respelt(e, lambda key: re.sub("([A-Z])", r"_\1", key).lower()) for e in SAVED),
    ".NET's client": pretty([respelt(each, lambda key: key[0].upper() + key[1:]) for each in SAVED]),
    "an array with an Event on each line": "[\n" + lines(SAVED).replace("\n", ",\n") + "]\n",
    "items without their array": lines(SAVED).replace("\n", ",\n"),
    "items joined by commas": ",".join(map(json.dumps, SAVED)),
    "with Python's NaN": lines(each | {"score": float("nan"), "title": "\udc00"} for each in SAVED),
    "a number too long for Python": json.dumps({"items": SAVED}).replace('"count"', f'"n": {"9" * 5000}, "count"'),
    "no indentation": json.dumps({"items": SAVED, "kind": "List"}, indent=0),
    "a List and an Event on one line": json.dumps({"items": SAVED[:2]}) + json.dumps(SAVED[2]),
    "through a shell's echo": pretty({"items": SAVED}).replace("\\n", "\n"),
    "files with BOMs joined by cat": "".join("\ufeff" + pretty(each) + "\n" for each in SAVED),
    "with nested arrays": pretty({"items": [each | {"owners": [{"a": [1.5]}, {"b": 2**70}]} for each in SAVED]}),
}
