"""Reads secrets from settings and files."""

from pathlib import Path

from pydantic import SecretStr

from probewatch.errors import ProbewatchError


def read_secret(value: SecretStr | None, file: Path | None) -> str | None:
    if file is None:
        return value.get_secret_value() if value else None
    try:
        return file.read_text("utf-8-sig").strip("\r\n")
    except (OSError, UnicodeError) as error:
        raise ProbewatchError(f"cannot read {file}: {getattr(error, 'strerror', 'it is not UTF-8 text')}") from error
