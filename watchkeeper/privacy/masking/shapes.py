"""Finds secrets by how they look, or by the name that stands before them."""

import re
from collections.abc import Iterable, Iterator

from watchkeeper.privacy.masking.scan import Scan, compiled

Span = tuple[int, int]


def _any_case(*words: str) -> str:
    """As `(?i:a|b)`, but `re` skips ahead to the next possible first letter only if those are spelt out."""
    return "|".join(f"{first}(?i:{word[1:]})" for word in words for first in sorted({word[0], word[0].upper()}))


# Runs are possessive or bounded, so the time taken grows only with the length of the text.
_KEY_PREFIXES = (
    *("sk-", "sk_", "rk_live_", "ak-", "csk-", "gsk_", "xai-", "pplx-", "nvapi-", "tvly-", "hf_", "r8_"),
    *("ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_", "glpat-", "npm_", "pypi-", "whsec_", "wkp_"),
    *("xoxb-", "xoxp-", "xoxa-", "xoxs-", "xapp-", "AIza", "GOCSPX-", "ya29.", "AKIA", "ASIA", "LTAI"),
)
_SIGNED_PREFIXES = tuple(prefix for prefix in _KEY_PREFIXES if prefix[-1] in "-_")
_OTHER_PREFIXES = tuple(prefix for prefix in _KEY_PREFIXES if prefix not in _SIGNED_PREFIXES)
# In these, the secret is the last group that matched, or the whole match.
_PRIVATE_KEY = (
    r"-----BEGIN [A-Z ]{0,30}PRIVATE KEY(?: BLOCK)?-----"
    r"(?:(?:[^\[-]++|-(?!----))*+-----END [A-Z ]{0,40}-----|(?:(?:\s|\\[rn])*+[A-Za-z0-9+/=]{16,}+)++)"
)
_JWT = r"eyJ(?<![\w-]eyJ)[\w-]{8,}+\.[\w-]{8,}+\.[\w.-]*+"
_USER = r"[^\s/?#:@\"'<>\[]{0,200}+"
_URL_LOGIN = (
    rf"://({_USER}(?:@[\w.-]{{1,100}}+)?:[^\s/?#\"'<>]{{1,400}}|[\w-]{{20,200}}+"
    # People leave "/", "?" and "#" in a password unescaped. After a port, those begin the path.
    rf"|{_USER}:(?!\d*+[/?#]|[$%{{:\\]|(?i:port)\b)[^\s@\"'<>,]{{1,100}}+(?<!/))(?=@)"
)
# The text ends before the "@". What follows the colon is no port, nor a name for one.
_CUT_URL_LOGIN = rf"://({_USER}:(?!\d++(?!\w)|(?i:port)\b)\w[^\s/?#@\"'<>…]{{0,400}}+)…?\Z"
_URL_PARAMETER = (
    r"[?&](?i:(?:[\w-]{0,30}[_-])?(?:token|secret|password|signature|credential)"
    r"|(?:api|access|secret|subscription)?[_-]?key|sig|auth|pwd|pass)=(?![${<\[]|%s)([^\s&#\"'<>)\\]++)"
)
_WEBHOOK = r"/(?:(?<=hooks\.slack\.com/)services/|api/webhooks/(?=\d)|bot(?=\d{6,12}:)|bot/v2/hook/)([\w/:-]{16,}+)"
_ZHIPU_KEY = r"\.(?<=\b[0-9a-f]{32}\.)([A-Za-z0-9]{16})\b"
_COOKIE_PAIR = r"[\w.%-]{1,100}+=(?![${<])(?:\"[^\s\";]++\"|[^\s;\"'\\])*+"
_COOKIE_HEADER = r"(?:[\"']?[ \t]{0,8}:|[\"'],)[ \t]{0,8}\[?[\"']?"
_COOKIES = (
    # What follows the first pair of a Set-Cookie is only about the cookie.
    rf"(?:{_any_case('cookie')})(?:(?<=(?i:set-cookie)){_COOKIE_HEADER}({_COOKIE_PAIR})"
    rf"|{_COOKIE_HEADER}({_COOKIE_PAIR}(?:; ?{_COOKIE_PAIR})*+))"
)
_SQL_PASSWORD = (
    rf"(?:(?:{_any_case('identified')})(?i: (?:with \w{{1,40}} )?by)|PASSWORD|password(?<=with password)) "
    r"'(?![$%<{])([^'\n]++)'"
)
_NETRC = r"login[ \t]{1,8}\S{1,100}+\s{1,20}password[ \t]{1,8}(?![$<{\[]|[a-z]++\b)([^\s\"'\\]++)"
_GO_LOGIN = r":(?!//|\$)([^\s:\"'<>]{1,100})@(?:tcp|unix)\("
_ORACLE_LOGIN = r":thin:\w{1,40}/(?![$<{])([^\s@]{1,100}+)@"
_LOGIN_PAIR = r"""[aA]uth=?\(["'][^"'\n]{1,100}+["'], ?["'](?![$<{])([^"'\n]++)["']\)"""
_XML_PASSWORD = r"<(?i:password)>(?![${])([^<\n]++)</"
_TYPED_IN = r"""(?:sudo -k?S|--password-stdin|--with-token)\b[^\n<]{0,200}+<<< ?["']?(?!\$)([^\s"']++)"""
# With only a space before it, the value must be no word or name: it has a digit, and both cases or a sign.
_IN_PROSE = (
    r"""(?:[pP]assword|[pP]assphrase|(?:api|API)[ -]?[kK]ey|token) ["'`]?"""
    r"(?=[^\s\d]{0,40}+\d)(?=[^\sa-z]{0,40}+[a-z])(?=[^\sA-Z!#@*]{0,40}+[A-Z!#@*])"
    r"(\w(?>[\w!#%&*+/=?@^~.-]{6,200}[\w!#%&*+=@^~]))(?![(\[])"
)
# Each with the words that its matches begin with.
_CERTAIN = {
    _PRIVATE_KEY: ("-----begin ",),
    _JWT: ("eyj",),
    _URL_LOGIN: ("://",),
    _CUT_URL_LOGIN: ("://",),
    _URL_PARAMETER: ("?", "&"),
    _COOKIES: ("cookie",),
    _SQL_PASSWORD: ("identified", "password"),
    _NETRC: ("login",),
    _ORACLE_LOGIN: (":thin:",),
    _LOGIN_PAIR: ("auth",),
    _XML_PASSWORD: ("<password>",),
    _IN_PROSE: ("password", "passphrase", "api", "token"),
}
# These begin too commonly for that. Each is tried on a text that holds this sign.
_CERTAIN_WITH = {_WEBHOOK: "/", _ZHIPU_KEY: ".", _GO_LOGIN: "@", _TYPED_IN: "<<<"}

_AUTHORIZATION = (
    "((?:" + _any_case("bearer", "authorization[\"']?: ?[\"']?(?:basic|token|bot|api-?key)") + r")[ \t]{1,8})"
    r"([\w.~+/=-]{8,}+)(?i:(?<!bearer)(?<!authorization))"
)
_SECRET_NAMES = (
    *("key", "token", "secret", "password", "passwd", "passphrase", "credentials", "credential", "_pass", "_pwd"),
    *(";pwd", "sshpass", "authorization", "_auth", "密码", "密钥"),
)
# A quote that is never closed was cut off.
_ASSIGNMENT = (
    f"(?P<name>{_any_case(*_SECRET_NAMES)})"
    r"(?P<sign>(?: provided)?[\"']?[ \t]{0,8}(?:[:=：是为]|(?<= )is:?(?= ))[ \t]{0,8})"
    r"(?:(?P<quote>[\"'])(?P<quoted>(?:\\.|(?!(?P=quote)).)++)(?=(?P=quote)|\Z)"
    r"|(?P<bare>(?:[!#-%*+\--:=?-Z^_a-z~]++|&(?!\w{1,40}=))++))"
)
_SECRET_KEY_NAME = r"(?i)(?:api|access|secret|private|auth|account|app|master|signing|encryption|license)[ _-]?$"
_REFERENCE = (
    r"[$%=*<{].*|[A-Za-z_]+(?:\.[A-Za-z_]\w{0,30})+|[A-Z]+(?:_[A-Z]+)+|(?i:true|false|none|null)|[./~]+/.*"
    r"|/(?:[\w.-]+/)+[a-z_.-]+,?"
)


def by_shape(scan: Scan) -> Iterator[Span]:
    text = scan.text
    for pattern, beginnings in _CERTAIN.items():
        yield from map(_last_group, scan.matches(pattern, beginnings))
    for pattern, sign in _CERTAIN_WITH.items():
        if sign in text:
            yield from map(_last_group, compiled(pattern).finditer(text))
    yield from _keys(text)
    for found in scan.matches(_AUTHORIZATION, ("bearer", "authorization")):
        if found[1].lower().startswith("authorization") or len(found[2]) >= 24 or _looks_random(found[2]):
            yield found.span(2)
    yield from _assigned(scan.matches(_ASSIGNMENT, _SECRET_NAMES))


def _last_group(found: re.Match[str]) -> Span:
    return found.span(found.lastindex or 0)


def _keys(text: str) -> Iterator[Span]:
    # Most prefixes end in one of two signs, so two searches rule them out.
    may_have_signed = any(
        text.endswith(_SIGNED_PREFIXES, 0, sign.end())
        for pattern in (r"-(?=[\w-]{16})", r"_(?=[\w-]{16})")
        for sign in compiled(pattern).finditer(text)
    )
    for prefix in _KEY_PREFIXES if may_have_signed else _OTHER_PREFIXES:
        if prefix in text:
            start = re.escape(prefix)
            keys = compiled(rf"{start}(?<![A-Za-z0-9]{start})([\w-]{{16,}}+)").finditer(text)
            yield from (key.span() for key in keys if compiled("[A-Za-z]{16}").search(key[1]) or _looks_random(key[1]))


def is_reference(value: str) -> bool:
    """Whether it only says where the secret is: a variable, a file, a blank to fill in."""
    return compiled(_REFERENCE).fullmatch(value) is not None


def _looks_random(value: str) -> bool:
    """Whether the value has digits among its letters, or changes case too often to be a name."""
    if compiled(r"\d").search(value):
        return not value.isdigit() or len(value) >= 16
    return len(compiled("[a-z][A-Z]").findall(value)) > max(3, len(value) // 7)


def _assigned(assignments: Iterable[re.Match[str]]) -> Iterator[Span]:
    for found in assignments:
        group = "bare" if found["bare"] else "quoted"
        if _is_secret(found[group], found):
            yield found.span(group)
        elif group == "quoted":  # a harmless string may still hold an assignment of its own
            yield from _assigned(found.re.finditer(found.string, *found.span(group)))


def _is_secret(value: str, found: re.Match[str]) -> bool:
    name = found["name"]
    before = found.string[max(0, found.start() - 12) : found.start()]
    is_call = found["bare"] and found.string.startswith(("(", "["), found.end())
    if is_call or is_reference(value):
        return False
    if name.lower() == "key" and not compiled(_SECRET_KEY_NAME).search(before):
        # Most keys open a dictionary or a cache. Only a variable such as DEEPSEEK_KEY may hold a secret.
        return name == "KEY" and len(value) >= 12 and _looks_random(value)
    if name.isupper() and found["sign"] == "=" and (name != "_AUTH" or before.endswith("CLI")):
        return True
    if name.lower().lstrip("_;").startswith(("pass", "pwd", "密码")):
        return bool(found["quote"]) or (len(value) > 3 and compiled(r"[\d!@#]").search(value) is not None)
    return len(value) >= 8 and " " not in value and (_looks_random(value) or bool(found["quote"] and len(value) >= 16))
