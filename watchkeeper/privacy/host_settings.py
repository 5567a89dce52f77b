"""Which of a host's settings are keys, whatever the format of its file."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from watchkeeper.privacy.known_secrets import in_variables
from watchkeeper.privacy.masking import secrets_in

SHORTEST_KEY = 12

_SECRET_FIELD = re.compile(r"(key|token|secret|access|refresh|auth|authorization|cookie)$", re.IGNORECASE)
# In these tables a key can have any name.
_PASSED_ON = re.compile(r"(headers|^env|^environment|^query_params)$", re.IGNORECASE)
_ONE_WORD = re.compile(r"\w[\w.+/=-]*")
_LONG_RUN = re.compile(r"[A-Za-z0-9]{16,}")
_NAMES_A_VARIABLE = re.compile(r"^env_(key|http_headers)$|_env_var$|KeyEnv$")
_REFERENCE = re.compile(r"(?:\{env:|process\.env\.)(\w+)")
_SCHEME = re.compile(r"^\s*(Bearer|Basic|Token)\s", re.IGNORECASE)


class Setting(NamedTuple):
    table: str
    name: str
    value: str


class Keys(NamedTuple):
    values: tuple[str, ...] = ()
    variables: tuple[Setting, ...] = ()  # each with the name of a variable in place of its value

    def given(self, environ: Mapping[str, str]) -> Iterator[str]:
        yield from self.values
        for table, name, variable in self.variables:
            yield from _keys_in(table, name, environ.get(variable, ""))


def settings_in(node: object, name: str = "", table: str = "") -> Iterator[Setting]:
    """Of a parsed file. The words of a list also count as one line, since they may be a command's."""
    if isinstance(node, dict):
        for key, value in node.items():
            yield from settings_in(value, str(key), name)
    elif isinstance(node, list):
        for each in node:
            yield from settings_in(each, name, table)
        yield Setting(table, "", " ".join(each for each in node if isinstance(each, str)))
    elif isinstance(node, str):
        yield Setting(table, name, node)


def keys_among(settings: Iterable[Setting]) -> Keys:
    values: list[str] = []
    variables: list[Setting] = []
    for table, name, value in settings:
        if _NAMES_A_VARIABLE.search(name) or _NAMES_A_VARIABLE.search(table):
            variables.append(Setting(table, "key", value))
        elif named := _REFERENCE.findall(value):
            variables += (Setting(table, name, variable) for variable in named)
        else:
            values += _keys_in(table, name, value)
    return Keys(tuple(values), tuple(variables))


def _keys_in(table: str, name: str, value: str) -> Iterable[str]:
    if _SECRET_FIELD.search(name) or (_PASSED_ON.search(table) and _is_opaque(_SCHEME.sub("", value))):
        return _as_key(value)
    # A password, the login in a URL, or a command's --token
    return in_variables({name: value}) if name else secrets_in(f"{value}\n")


def _is_opaque(value: str) -> bool:
    """As no path, model or version is."""
    runs = _LONG_RUN.findall(value) if _ONE_WORD.fullmatch(value) else ()
    return any(not run.isalpha() and not run.isdigit() for run in runs)


def _as_key(value: str) -> Iterator[str]:
    """What a local server takes in place of a key, such as "ollama", may also be a name."""
    key = _SCHEME.sub("", value).strip()
    if len(key) >= (SHORTEST_KEY if re.search(r"\d", key) else 20):
        yield key
