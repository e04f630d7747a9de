"""Finds the secrets in text that comes from a probe, and leaves the rest, which is the clue to the fault.

When an exec probe times out, the kubelet quotes its whole command. A secret can be any word of that, so the command is
cut to its program. In all other text, a secret is known by the name, the option or the URL around it.
"""

import re
from collections.abc import Iterable

REDACTED = "[redacted]"

_QUOTED_COMMAND = re.compile(
    r'(?s)(\bcommand (?:timed out: )?)(\\?")(?:(.*)\2( timed out)|(.*)\Z)'  # A long one has lost its end.
)
_SHELL = r"\S*\b(?:ba|a|da|z|k)?sh(?: -\w{1,8}){1,3}(?:\s+|\Z)"
_ASSIGNMENT = r"""(?:export )?\w+=(?:'[^']*'|\\"[^"\\]*\\"|[^\s'"\\`(;])*(?:;| &&)?\s+"""
_PROGRAM = re.compile(rf"({_SHELL})?((?:{_ASSIGNMENT})*)(?:exec )?([\w./+-]+(?=\s|\Z))?")

# A value is quoted, perhaps inside another string, or it ends at a space or at the quote that ends the text around it.
_VALUE = (
    r"""(?P<value>\\"(?:(?!\\").)+(?:\\")?|"(?:\\.|[^"\\\n])+"?|'[^'\n]+'?"""
    r"""|(?:[^\s"'\\]|\\?["'](?=\w)|\\(?![n"']))+)"""
)
_STRONG_NAME = (
    r"pass(?:word|wd|phrase)|secret|token|credentials?|signature|secret_key_base"
    r"|(?:api|access|private|account|secret|auth|license|master|encryption)[_.-]?key"
)
_WEAK_NAME = r"(?<![a-z])(?:pass|pwd|pw)|(?<=\w_)(?:auth|key)|(?:require|store|user)pass|masterauth"
_MAY_HAVE_A_NAME = re.compile(r"pass|pw|secret|token|credential|sig|key|auth|bearer|cookie|jwt|session|identified")
_NAMED = [
    re.compile(r"(?i)[?&;][\w.-]{0,40}(?:key|sig|auth|jwt|session|sessionid|secret\w{0,20})=(?P<value>[^\s&\"'\\]+)"),
    re.compile(rf"(?i)[?&][\w.-]{{0,40}}(?:{_STRONG_NAME}|{_WEAK_NAME})=(?P<value>[^\s&\"'\\]+)"),
    re.compile(
        r"(?i)\bauthorization\\?[\"']?[ \t]*[:=][ \t]*\[?\\?[\"']?(?:(?:bearer|basic|token|apikey|digest)\s+)?+"
        r"(?P<value>[^\s\"'\\\]]+\]?)"
    ),
    re.compile(r"(?i)\bbearer[ \t]+(?!realm=|error=)(?P<value>[\w.~+/=-]{6,})"),
    re.compile(r"(?i)\bcookie:[ \t]*(?P<value>[\w-]+=[^\n\"'\\]+)"),
    re.compile(rf"(?i)(?:{_STRONG_NAME})\\?[\"']?[ \t]*+(?:=>|:=|[:=])[ \t]*+{_VALUE}"),
    re.compile(rf"(?i)(?:{_WEAK_NAME})(?:[ \t]*=(?!/)[ \t]*|\\?[\"'][ \t]*:[ \t]*(?=\\?[\"'])){_VALUE}"),
    re.compile(rf"(?i)(?<![\w-])--?[\w-]{{0,30}}?(?:{_STRONG_NAME}|{_WEAK_NAME}|(?<=--)auth)[ =](?!-){_VALUE}"),
    re.compile(rf"(?i)<(?:\w{{0,20}}(?:{_STRONG_NAME}))>(?P<value>[^<\n]+)</"),
    re.compile(rf"(?:\bAUTH|\brequirepass|\bIDENTIFIED BY|\bPASSWORD(?= ')|\bauthenticate_user \S+) {_VALUE}"),
    re.compile(r"(?s)-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----(?P<value>.*?)(?:-----END|\Z)"),
]
# What a short option means depends on the program: -p is a port to most, and a password to these.
_OPTIONS = {
    r"(?:redis|valkey|keydb)-(?:cli|benchmark)": r"-a\s*",
    r"mysql\w*|mariadb[\w-]*": r"-p",
    r"mongo\w*|cqlsh|cypher-shell|sshpass|rabbitmqadmin|couchbase-cli": r"-p\s*",
    r"sqlcmd|bcp|isql|mosquitto_\w+|ipmitool": r"-P\s*",
    r"ldap(?:search|whoami|compare)": r"-\w{0,3}w\s*",
    r"influx": r"-t\s*",
    r"curl|etcdctl|grpcurl|https?": r"(?:-\w{0,6}[ua]\s*|--(?:proxy-)?user[\s=])\\?[\"']?[^\s:]*:",
    r"smbclient": r"-U\s*[^\s%]*%",
}
_OF_CLIENTS = [
    re.compile(rf"\b(?:{program})(?:\.exe)?(?=\s)[^\n]{{0,500}}?\s{option}{_VALUE}")
    for program, option in _OPTIONS.items()
]
_UNNAMED = [
    # Greedy up to the last @, because passwords hold unescaped @ and / in practice.
    re.compile(r"://[^\s/:@\"']{0,200}:(?!\d{1,5}(?:/|\s|\"|$))(?P<value>[^\s\"]+)@"),
    re.compile(r"://(?P<value>[\w.~-]{20,})@"),
    re.compile(r"(?<![\w/:])[\w.-]{1,64}:(?P<value>[^\s@\"]+)@(?:tcp|unix)\("),
    re.compile(r"\b(?:sqlplus(?: -\w+)* |jdbc:oracle:\w+:)\w+/(?P<value>[^\s@\"]+)"),
    re.compile(r"\b(?P<value>eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*|(?:gh[pousr]_|glpat-|xox[abps]-|hvs\.)[\w-]{20,})"),
]
# These are what programs say about a secret, as in MySQL's `(using password: NO)`.
_NOT_A_SECRET = re.compile(
    r"(?i)(?:\[redacted\].*|<\w+>|\*+|\d{1,3}|\$\{?[A-Z_]{3,40}\}?(?<=[_}])|yes|no|true|false|null|nil|none|ok|up|down"
    r"|is|not|must|was|has|or|and|on|option|flag|command|missing|required|empty|unset|expired|invalid|incorrect|wrong"
    r"|denied|failed|error|unable|cannot|unauthorized|forbidden|authentication|permission|connection|context|timed"
    r"|timeout|token|open|read|get|post|dial)[.,;:!)\]}]*"
)

_own_patterns: list[re.Pattern[str]] = []


def use_own_patterns(patterns: Iterable[str]) -> None:
    """They hold for the whole process, so that no reader of text can be left without them."""
    _own_patterns[:] = map(re.compile, patterns)


def redact(text: str) -> str:
    """Text that has been through here once is not changed again."""
    text = _QUOTED_COMMAND.sub(_with_only_the_program, text)
    for pattern in _own_patterns:
        text = REDACTED.join(pattern.sub(_without_own_secret, part) for part in text.split(REDACTED))
    patterns = list(_UNNAMED)
    if _MAY_HAVE_A_NAME.search(text.lower()):  # Most failures have neither, and the patterns are slow.
        patterns += _NAMED
    if "-" in text:
        patterns += _OF_CLIENTS
    for pattern in patterns:
        text = pattern.sub(_without_value, text)
    return text


def _with_only_the_program(found: re.Match[str]) -> str:
    lead, quote, whole, _, unfinished = found.groups()
    if whole is None and _is_a_programs_own_sentence(found):
        return found[0]
    command = (unfinished if whole is None else whole).removesuffix(f" {REDACTED}")
    parts = _PROGRAM.match(command)
    assert parts is not None  # Every part of it is optional.
    kept = f"{parts[1] or ''}{parts[3] or ''}".strip()
    if kept != (unfinished if whole is None else whole):
        kept = f"{kept} {REDACTED}".strip()
    return f"{lead}{quote}{kept}{quote} timed out"


def _is_a_programs_own_sentence(found: re.Match[str]) -> bool:
    """Such as `unknown command "x" for "tool"`. The kubelet's sentence begins the text, or its quote never ends."""
    return "timed out" not in found[1] and (found.start() > 0 or bool(re.search(r'(?<!\\)"', found[5])))


def _without_value(found: re.Match[str]) -> str:
    value = found["value"]
    quote = next((each for each in ('\\"', '"', "'") if value.startswith(each)), "")
    inner = value.removeprefix(quote).removesuffix(quote)
    if _NOT_A_SECRET.fullmatch(inner):
        return found[0]
    return _replaced(found, "value", value.replace(inner, REDACTED, 1))


def _without_own_secret(found: re.Match[str]) -> str:
    group: str | int = "secret" if "secret" in found.re.groupindex else 0
    return _replaced(found, group, REDACTED) if found[group] else found[0]


def _replaced(found: re.Match[str], group: str | int, replacement: str) -> str:
    return found.string[found.start() : found.start(group)] + replacement + found.string[found.end(group) : found.end()]
