"""The types that settings share. Each rejects a bad value with a message that says what is expected."""

import re
from typing import Annotated, Any
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, SecretStr

from probewatch.contracts.own_secrets import ESCAPING, has_host_and_port


class Concern(BaseModel):
    """A group of settings. Only all of them together are ever validated, so no group needs a validator of its own."""

    model_config = ConfigDict(defer_build=True)


def _split(value: object) -> object:
    return [word.strip() for word in value.split(",") if word.strip()] if isinstance(value, str) else value


def _address(text: str) -> str:
    found = re.fullmatch(r"(?:\[[0-9a-fA-F:.]+\]|[\w.-]+):(\d{1,5})", text)
    if not found or int(found[1]) > 65535:
        raise ValueError("expected HOST:PORT")
    return text


def _addresses(text: str) -> str:
    return ",".join(_address(each.strip()) for each in text.split(","))


def _http_url(text: str) -> str:
    if not re.match(r"https?://[^/\s]", text):
        raise ValueError("expected a URL that starts with http:// or https://")
    if not has_host_and_port(text):
        raise ValueError(f"the URL has a bad host or port. {ESCAPING}")
    return text


def _secret_url(secret: SecretStr) -> SecretStr:
    text = _http_url(secret.get_secret_value().strip())  # A Secret that was made from a file ends in a newline.
    try:
        _ = urlsplit(text).port
    except ValueError:
        raise ValueError("expected a URL with a valid host and port") from None  # Its own text quotes the URL.
    return SecretStr(text)


Address = Annotated[str, AfterValidator(_address)]
Addresses = Annotated[str, AfterValidator(_addresses)]
Words = Annotated[list[str], BeforeValidator(_split)]
Url = Annotated[str, AfterValidator(_http_url)]
SecretUrl = Annotated[SecretStr, AfterValidator(_secret_url)]
Urls = Annotated[list[Url], BeforeValidator(_split)]


def setting(default: Any, description: str, **limits: Any) -> Any:
    return Field(default=default, description=description, **limits)
