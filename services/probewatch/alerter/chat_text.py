"""Makes text from a cluster harmless in chat and mail: it can mention nobody, and nothing in it becomes a link.

Each service has its own markup and its own escapes, and some have no escapes. So the characters that any of them acts
on are replaced by others, in a way that the reader can see.
"""

import re

from probewatch.contracts.text import printable

_MARKUP = str.maketrans(
    {
        "<": "\N{SINGLE LEFT-POINTING ANGLE QUOTATION MARK}",
        ">": "\N{SINGLE RIGHT-POINTING ANGLE QUOTATION MARK}",
        "[": "(",
        "]": ")",
        "@": "(at)",
        "`": "\N{LEFT SINGLE QUOTATION MARK}",
    }
)
_DOT = r"[.\u3002\uff0e\uff61]"  # A browser takes each of these for the dot in a host's name.
# A host's name is linked even without a scheme. A dot before a digit is left, because it is most often in a number.
_DOT_IN_HOST = re.compile(rf"(?<=\S){_DOT}(?=[^\s\d.,;:!?()'\"])")
# People paste addresses and private names, so these stay whole. Without a scheme, they are not made into links.
_PRIVATE_HOST = re.compile(
    r"(?<![^\s\"'(=,])(?:https?://)?(?P<host>\d{1,3}(?:\.\d{1,3}){3}|\[[\da-f:]+:[\da-f]*\]|"
    r"[a-z\d-]+(?:\.[a-z\d-]+)*\.(?:svc|cluster\.local|internal))(?=[\s\"'),/]|:\d|:\s|\.?$|\.\s)"
)
_END_OF_SCHEME = re.compile(r":(?=[/\\])")
# These begin an HTML entity, which could spell any of the above, a channel's name, and an encoded word in a header.
_OPENER = re.compile(r"&(?=#|\w+;)|(?<!\w)[#~](?=\w)|=(?=\?)")


def harmless(text: str) -> str:
    """One line, in which `https://example.org` reads `https[:]//example[.]org`."""
    pieces = _PRIVATE_HOST.split(text)
    pieces[::2] = [_DOT_IN_HOST.sub("[.]", _without_markup(each)) for each in pieces[::2]]
    return "".join(pieces)


def harmless_command(command: str) -> str:
    """A dot in a name is quoted, which breaks a link and means the same to a shell."""
    return _DOT_IN_HOST.sub("'.'", _without_markup(command))


def _without_markup(text: str) -> str:
    text = _OPENER.sub(r"\g<0> ", printable(text).translate(_MARKUP))
    return _END_OF_SCHEME.sub("[:]", text)
