import json
import subprocess
import sys

import pytest
from click.testing import CliRunner

from probewatch.cli.commands.replaying import replay
from tests.servers.programs import free_port
from tests.support.commands import DEMO, assert_one_line_error, pick, printed, probewatch
from tests.support.records import event


@pytest.mark.parametrize(
    ("words", "phrase"),
    [
        ("replay /no/such/file", "No such file"),
        ("watch --kubeconfig /no/such/file", "no kubeconfig at /no/such/file"),
        ("topics apply --kafka 127.0.0.1:PORT", "Connection refused"),
        ("tail --kafka nonsense", "--kafka: bad kafka: expected HOST:PORT"),
        ("ready shop/web --redis redis://127.0.0.1:PORT", "Connection refused"),
    ],
)
def test_a_mistake_gets_one_line(words, phrase):
    assert_one_line_error(probewatch(*words.replace("PORT", str(free_port())).split()), phrase)


def test_control_characters_never_reach_the_terminal():
    hostile = json.dumps(event("Readiness probe failed: \x1b]0;title\x07\x9b2J [red]x[/]"))
    for output in ("text", "json"):
        done = probewatch("replay", "-", stdin=hostile, output=output)
        assert "[red]x[/]" in done.stdout
        assert not set(done.stdout) & set("\x1b\x07\x9b")


def test_a_pod_to_which_nothing_happened_prints_no_change():
    assert pick(printed("replay", DEMO), schema="change.v1", pod="already-there") == []
    explained = printed("explain", "default/already-there", recording=DEMO)
    assert [each["kind"] for each in pick(explained, schema="change.v1", pod="already-there")] == ["found_ready"]


@pytest.mark.parametrize(
    "words",
    ["replay", "status --recording", "explain shop/web --recording", "alerter --dry-run"],
)
def test_a_command_that_reads_a_file_ends_by_saying_what_it_read(words):
    done = probewatch(*words.split(), "-", stdin=json.dumps(event()) + "\n{}\n", output="json")
    assert done.stderr.splitlines()[-1] == "probewatch: read standard input (1 item understood, 1 not)"
    assert all(json.loads(line) for line in done.stdout.splitlines())


KLOG = "I0304 10:00:00.000000       7 kubelet.go:1] "


@pytest.mark.parametrize(
    ("file", "content", "verdict"),
    [
        ("kubelet.log", KLOG + '"SyncLoop UPDATE"', "No probe failed."),
        ("kubelet.log", KLOG + '"SyncLoop UPDATE"\n"Probe failed" pro', "may have failed. Part of the input"),
        ("kubelet.log", KLOG + '"RemoveContainer"', "may have failed. Only the kubelet's log at --v=1"),
        ("pods.jsonl", '{"at": 1772618400, "type": "LISTED", "items": []}', "may have failed. Only the kubelet's log"),
        ("events.json", json.dumps(event(reason="Pulled")), "may have failed. Events leave failures out"),
    ],
    ids=["a verbose log", "a damaged log", "a quiet log", "pod status", "Events"],
)
def test_replay_says_that_no_probe_failed_only_if_it_can_know(tmp_path, file, content, verdict):
    (tmp_path / file).write_text(content)
    assert verdict in CliRunner().invoke(replay, [str(tmp_path)]).stdout


def test_version_and_completion():
    assert probewatch("--version").stdout.startswith("probewatch 0.")
    asked = {"_PROBEWATCH_COMPLETE": "bash_complete", "COMP_WORDS": "probewatch rep", "COMP_CWORD": "1"}
    assert probewatch(env=asked).stdout == "plain,replay\n"


@pytest.mark.parametrize("module", ["probewatch.client", "probewatch.cli.commands.services, probewatch.agent.service"])
def test_the_client_and_the_agent_load_neither_faust_nor_kubernetes(module):
    script = f"import sys, {module}; print({{'faust', 'kubernetes', 'rich', 'grpclib'}} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "set()\n"
