"""Tells JSON from YAML by a file's start, and reads either."""

import re
from collections.abc import Callable, Iterator

from probewatch.sources.files.json_entries import read_json
from probewatch.sources.files.reading import Text
from probewatch.sources.files.yaml_entries import read_yaml

_YAML = re.compile(r"^(?:---|- +\w+:|(?:apiVersion|items|kind|metadata|involvedObject|regarding|type|object):)", re.M)
_JSON = re.compile(r'^[ \t\x1e]*[{\[]|^(?!\w+:\s+\D| |-)[^\n{]{1,300}\{"', re.M)


def read_entries(file: Text, on_bad: Callable[[int, str], None]) -> Iterator[tuple[int, object]] | None:
    """Each entry with its line, or None if the file is in neither format."""
    is_json = _JSON.search(file.start)
    is_yaml = _YAML.search(file.start)
    if is_yaml and not (is_json and is_json.start() < is_yaml.start()):
        return read_yaml(file, on_bad)
    return read_json(file, on_bad) if is_json else None
