"""Merges the main file, its drop-ins, variables and flags into `Settings`. A later one overrides an earlier one.

It records where each value came from, so that an error names the place to fix. An unknown key is always an error.
"""

import difflib
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import yaml
from pydantic import ValidationError

from probewatch.errors import ProbewatchError
from probewatch.settings import ENV_PREFIX, Settings
from probewatch.settings.names import HELM_RELEASE_VARIABLE

DEFAULT_FILE = Path("/etc/probewatch/config.yaml")
MAX_FILE_BYTES = 1024 * 1024
_GIVEN_AS_JSON = ("rules", "routes", "topic_config")
# Kubernetes sets these for every Service whose name starts with probewatch.
_SERVICE_LINK = re.compile(r"(?:^|_)(?:SERVICE_(?:HOST|PORT)|PORT$|PORT_\d+_)")


class Configuration(NamedTuple):
    settings: Settings
    origins: dict[str, str]


def load(flags: Mapping[str, Any], file: Path | None = None) -> Configuration:
    merged: dict[str, Any] = {}
    origins: dict[str, str] = {}
    for origin, key, value in _layers(flags, file):
        both_maps = isinstance(value, dict) and isinstance(merged.get(key), dict)
        origins[key] = f"{origins[key]}, {origin}" if both_maps else origin
        merged[key] = merge(merged.get(key), value)
    try:
        return Configuration(Settings(**merged), origins)
    except ValidationError as error:
        first = error.errors()[0]
        key = str(first["loc"][0])
        raise ProbewatchError(f"{origins[key]}: bad {key}: {first['msg'].removeprefix('Value error, ')}") from None


def merge(under: Any, over: Any) -> Any:
    """Maps merge; everything else replaces."""
    if isinstance(under, dict) and isinstance(over, dict):
        return under | {key: merge(under.get(key), value) for key, value in over.items()}
    return over


def unknown_key(where: str, key: str, known: Iterable[str]) -> ProbewatchError:
    nearest = difflib.get_close_matches(key, list(known), n=1, cutoff=0)
    return ProbewatchError(f"{where}: unknown key {key!r}. Did you mean {nearest[0]!r}?")


def _layers(flags: Mapping[str, Any], file: Path | None) -> Iterator[tuple[str, str, Any]]:
    main = file or DEFAULT_FILE
    drop_ins = sorted(path for path in (main.parent / "conf.d").glob("*.yaml") if not path.name.startswith("."))
    paths = drop_ins
    if file is not None or main.exists():  # Only the default file may be missing.
        paths = [main, *drop_ins]
    for path in paths:
        for key, value in _read(path).items():
            if key not in Settings.model_fields:
                raise unknown_key(str(path), str(key), Settings.model_fields)
            yield str(path), key, value
    for key, value in _variables().items():
        yield ENV_PREFIX + key.upper(), key, value
    for key, value in flags.items():
        if value is not None:
            yield "--" + key.replace("_", "-"), key, value


def _variables() -> dict[str, Any]:
    known = [ENV_PREFIX + key.upper() for key in (*Settings.model_fields, "config")] + [HELM_RELEASE_VARIABLE]
    for name in os.environ:
        if name.startswith(ENV_PREFIX) and name not in known and not _SERVICE_LINK.search(name):
            raise unknown_key("the environment", name, known)
    given = {key: text for key in Settings.model_fields if (text := os.environ.get(ENV_PREFIX + key.upper()))}
    try:
        return {key: json.loads(text) if key in _GIVEN_AS_JSON else text for key, text in given.items()}
    except (ValueError, RecursionError) as error:
        raise ProbewatchError(
            f"{ENV_PREFIX}RULES and {ENV_PREFIX}TOPIC_CONFIG must be JSON objects, and {ENV_PREFIX}ROUTES a JSON array"
        ) from error


def _read(path: Path) -> dict[Any, Any]:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
        if len(content) > MAX_FILE_BYTES:
            raise ProbewatchError(f"{path} is larger than the limit of 1 MiB")
        values = yaml.safe_load(content)
    except OSError as error:
        raise ProbewatchError(f"cannot read {path}: {error.strerror}") from error
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        # The parser's own message quotes the line, and its `problem` a part of that. Either may hold a secret.
        mark = getattr(error, "problem_mark", None)
        place = f"{path} line {mark.line + 1}" if mark else path
        problem = re.sub(r"""(?s)['"].{4,}""", "***", getattr(error, "problem", None) or type(error).__name__)
        raise ProbewatchError(f"{place} is not valid YAML: {problem}") from None
    if values is not None and not isinstance(values, dict):
        raise ProbewatchError(f"{path} must be a map of settings, such as `cluster: production`")
    return values or {}
