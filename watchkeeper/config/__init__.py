"""Reads config.toml into a Policy, and keeps the alert URLs apart from it."""

import os
import re
import tomllib
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta, Struct, field, structs

from eventstore.errors import Phrase
from machines.policy.codes import is_miswritten
from machines.policy.settings import Alerts, Handoff, Policy, about
from watchkeeper.config.check import ConfigError, checked, fold
from watchkeeper.config.keys import keys_of

__all__ = ["KEYS", "Config", "ConfigError", "load_config", "parse_config", "read_config_text"]

MAX_CHARS = 256_000
_UNSEEN = re.compile("[\xa0\u2000-\u200f\u202f\u3000\ufeff]")  # as in text from a web page or a Chinese keyboard
_MAX_KEY_PARTS = 8  # a setting has three at most, and tomllib's time and memory grow with the square
_THRESHOLD_VARIABLE = "HANDOFF_THRESHOLD"
_NOT_SETTINGS = ("threshold_source", "default_rules")

# Each takes a string that is left open too, so that nothing is scanned twice.
STRING_OR_COMMENT = re.compile(
    r""" "{3} (?: [^"\\] | \\. | "(?!"{2}) )* "{0,5}
       | '{3} (?: [^'] | '(?!'') )* '{0,5}
       | " (?: [^"\\\n] | \\. )* "?
       | ' [^'\n]* '?
       | \# [^\n]* """,
    re.VERBOSE | re.DOTALL,
)

_AlertUrl = Annotated[str, Meta(pattern=r"^\s*[A-Za-z][\w+.-]*://", description="an apprise URL (service://...)")]


class Config(Struct, frozen=True):
    policy: Policy
    alert_urls: tuple[str, ...] = ()

    def __repr__(self) -> str:
        return f"Config(policy {self.policy.version}, {len(self.alert_urls)} alert URLs)"


class _AlertsTable(Alerts, frozen=True, kw_only=True):
    urls: Annotated[
        tuple[_AlertUrl, ...],
        about(
            "[Apprise](https://github.com/caronc/apprise) URLs. They are never logged. An alert holds the "
            "session's title, and the provider's error, the next to-do or a blocked goal's reason."
        ),
    ] = ()


class _File(Policy, frozen=True, kw_only=True):
    """The file's shape: a Policy, but for the URLs. They are secrets, and a Policy goes into the log."""

    alerts: _AlertsTable = field(default_factory=_AlertsTable)


KEYS = keys_of(_File)


def load_config(path: Path, environ: Mapping[str, str] = os.environ) -> Config:
    """The settings in force. A missing file gives the defaults. Raises ConfigError."""
    return parse_config(read_config_text(path), environ, source=path.name)


def read_config_text(path: Path) -> str:
    """Reads no further than it takes to see that the file is too long."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            return file.read(MAX_CHARS + 1)
    except FileNotFoundError:
        return ""
    except UnicodeDecodeError:
        raise ConfigError("", "is not UTF-8 text. Save it again as UTF-8.", path.name) from None
    except OSError as error:
        raise ConfigError("", f"cannot be read: {error.strerror}.", str(path)) from error


def parse_config(text: str, environ: Mapping[str, str] = os.environ, *, source: str = "config.toml") -> Config:
    """`source` names the text in errors and as the origin of the threshold."""
    try:
        document = _parse_toml(text)
        file = checked(document, _File, hidden=_NOT_SETTINGS, secret=["alerts.urls"])
    except ConfigError as error:
        raise ConfigError(error.key, error.problem, source) from None
    handoff = file.handoff
    if override := environ.get(_THRESHOLD_VARIABLE, "").strip():
        handoff = structs.replace(handoff, threshold=_threshold(override), threshold_source=_THRESHOLD_VARIABLE)
    elif any("threshold" in map(fold, table) for name, table in document.items() if fold(name) == "handoff"):
        handoff = structs.replace(handoff, threshold_source=source)
    alerts = structs.asdict(file.alerts)
    urls = tuple(url.strip() for url in alerts.pop("urls"))
    tables: dict[str, Any] = {**structs.asdict(file), "handoff": handoff, "alerts": Alerts(**alerts)}
    return Config(Policy(**tables), urls)


def code_problems(codes: Iterable[int | str]) -> Iterator[Phrase]:
    for code in filter(is_miswritten, codes):
        yield Phrase('"{code}" would never match. Write statuses as 503, "5xx" or "500-504".', code=str(code)[:20])


def config_warnings(policy: Policy) -> Iterator[str]:
    """What is surely a mistake, but does not keep the file from loading."""
    for number, rule in enumerate(policy.recovery.rules, 1):
        yield from (f"recovery.rules[{number}].codes: {problem}" for problem in code_problems(rule.codes))


def _parse_toml(text: str) -> dict[str, Any]:
    if len(text) > MAX_CHARS:
        raise ConfigError("", f"is longer than the limit of {MAX_CHARS:,} characters.")
    bare = STRING_OR_COMMENT.sub(lambda found: "\n" * found[0].count("\n"), text)
    for number, line in enumerate(bare.split("\n"), 1):
        if any(key.count(".") >= _MAX_KEY_PARTS for key in re.split("[=,]", line)):
            raise ConfigError("", f"has a key of more than {_MAX_KEY_PARTS} dotted parts (at line {number}).")
    try:
        return tomllib.loads(text)
    except RecursionError:
        raise ConfigError("", "is nested too deeply.") from None
    except ValueError as error:
        if unseen := _UNSEEN.search(bare):
            number = bare.count("\n", 0, unseen.start()) + 1
            raise ConfigError("", f"has an invisible {unicodedata.name(unseen[0]).lower()} at line {number}.") from None
        hint = ' Text needs straight "quotes"; true and false are lower case; numbers look like 0.85, with no unit.'
        about_value = str(error).startswith(("Invalid value", "Expected newline"))
        raise ConfigError("", f"is not valid TOML: {error}.{hint if about_value else ''}") from None


def _threshold(text: str) -> float:
    try:
        number = float(text)
    except ValueError:
        number = None
    try:
        return checked({"threshold": text if number is None else number}, Handoff).threshold
    except ConfigError as error:
        raise ConfigError(_THRESHOLD_VARIABLE, error.problem, source="") from None
