"""Runs a kubeconfig's `exec` plugin by kubectl's rules.

The `kubernetes` package can run one too, but it swallows a failure and goes on with no login.
"""

import asyncio
import json
import math
import os
import sys
import tempfile
import time
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import IO, Any, NamedTuple

from probewatch.contracts.text import clean_message, printable
from probewatch.errors import RefusedError

TIMEOUT = 300.0  # A person may have to log in with a browser.
PAUSE_AFTER_A_FAILURE = 10.0  # Otherwise each request would run it again, and perhaps open a browser.
MAX_OUTPUT = 1024 * 1024
QUOTED_LINES = 8


class Login(NamedTuple):
    token: str | None
    certificate_and_key: str | None  # They are PEM.
    expires: float


class LoginPlugin:
    """`config` is the `exec` of a user in a kubeconfig that is in `folder`. `cluster` is told to a plugin that asks."""

    def __init__(self, config: dict[str, Any], folder: Path, cluster: dict[str, Any]) -> None:
        command = str(config["command"])
        self._name = f"the login plugin {command}"
        self._command = [str(folder / command) if os.sep in command else command, *map(str, config.get("args") or ())]
        self._env = {str(each["name"]): str(each["value"]) for each in config.get("env") or ()}
        self._api_version = config["apiVersion"]
        self._mode = config.get("interactiveMode") or "IfAvailable"
        self._install_hint = str(config.get("installHint") or "")
        self._spec = {"cluster": cluster} if config.get("provideClusterInfo") else {}
        self._lock = asyncio.Lock()
        self._login: Login | None = None
        self._failure = ""
        self._failed_at = -math.inf

    async def login(self) -> Login:
        """Raises `RefusedError`, with the plugin's own words."""
        async with self._lock:
            if self._login and time.time() < self._login.expires:
                return self._login
            if time.monotonic() - self._failed_at >= PAUSE_AFTER_A_FAILURE:
                try:
                    self._login = self._read(await self._run())
                    return self._login
                except RefusedError as error:
                    self._failure = f"{self._name} {error}"
                    self._failed_at = time.monotonic()
            refusal = RefusedError(self._failure)
            refusal.without_names = "the kubeconfig's login plugin has failed. The service's log says why."
            raise refusal

    def forget(self, refused: Login) -> None:
        """Of several requests that are refused together, only the first has the plugin run again."""
        if self._login is refused:
            self._login = None

    async def _run(self) -> bytes:
        is_interactive = self._mode != "Never" and os.isatty(0)
        if self._mode == "Always" and not is_interactive:
            raise RefusedError("needs a terminal, and standard input is none")
        spec = self._spec | {"interactive": is_interactive}
        question = {"apiVersion": self._api_version, "kind": "ExecCredential", "spec": spec}
        # A person must see a prompt, or an address to visit, while the plugin waits.
        is_watched = is_interactive or sys.stderr.isatty()
        # A browser that the plugin starts would hold a pipe open, so its output goes into files.
        with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as messages:
            try:
                process = await asyncio.create_subprocess_exec(
                    *self._command,
                    env={**os.environ, **self._env, "KUBERNETES_EXEC_INFO": json.dumps(question, default=str)},
                    stdin=None if is_interactive else asyncio.subprocess.DEVNULL,
                    stdout=output,
                    stderr=None if is_watched else messages,
                )
            except OSError as error:
                raise RefusedError(
                    f"cannot be run: {error.strerror}. {_one_line(self._install_hint)}".strip()
                ) from error
            exit_code = await _wait_for(process)
            if exit_code == 0:
                output.seek(0)
                return output.read(MAX_OUTPUT)
            ending = (
                f"did not end within {TIMEOUT:.0f} s" if exit_code is None else f"failed with exit code {exit_code}"
            )
            said = "its message is above" if is_watched else _last_words(messages) or "it gave no reason"
            raise RefusedError(f"{ending}: {said}")

    def _read(self, output: bytes) -> Login:
        """No error quotes the output, which may hold a token."""
        try:
            answer = json.loads(output)
            api_version = answer["apiVersion"]
            status = answer["status"]
            token = (status.get("token") or "").strip()
            certificate = (status.get("clientCertificateData") or "").strip()
            key = (status.get("clientKeyData") or "").strip()
            expiry = status.get("expirationTimestamp")
            expires = datetime.fromisoformat(expiry).timestamp() if expiry else math.inf
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise RefusedError("printed no valid ExecCredential") from error
        if api_version != self._api_version:
            raise RefusedError(f"did not answer in {self._api_version}, which the kubeconfig asks for")
        if bool(certificate) != bool(key) or not (token or key) or not token.isprintable():
            raise RefusedError("gave neither a token nor a certificate with its key")
        return Login(token or None, f"{certificate}\n{key}\n" if key else None, expires)


async def _wait_for(process: asyncio.subprocess.Process) -> int | None:
    """It is None if the time ran out. The plugin outlives neither that nor a cancellation."""
    try:
        return await asyncio.wait_for(process.wait(), TIMEOUT)
    except TimeoutError:
        return None
    finally:
        if process.returncode is None:
            with suppress(ProcessLookupError):
                process.kill()
            await process.wait()


def _last_words(messages: IO[bytes]) -> str:
    messages.seek(0)
    lines = filter(str.strip, messages.read(MAX_OUTPUT).decode(errors="replace").splitlines())
    return _one_line(" ".join(map(clean_message, list(lines)[-QUOTED_LINES:])))


def _one_line(text: str) -> str:
    return printable(" ".join(text.split()))
