"""From a Policy to what the rule editor shows, and back by the checks that config.toml itself goes through.

The form has parts: each setting, the fallback models, and the user's rules. A page sends only those that it changed.
"""

import re
import unicodedata
from contextlib import suppress
from typing import Annotated, Any, Literal, NamedTuple

from msgspec import Meta, Struct, structs

from eventstore.errors import Phrase
from machines.policy.settings import Policy, Recovery, Rule
from watchkeeper.config import KEYS, code_problems
from watchkeeper.config.check import ConfigError, checked
from watchkeeper.errors import UserError
from watchkeeper.web.dashboard.rule_merge import Named, as_text, merged

SETTINGS = [key for key in KEYS if key.label]

_BY_PATH = {key.path: key for key in KEYS}
_KEYS = {key.path: key for key in (*SETTINGS, _BY_PATH["recovery.replace_defaults"])}
_MOST_ROWS = 500
_RULE_NUMBERS = ("repeats", "max_attempts", "delay_s", "max_delay_s")
_ANY_RULE = {"when": "any", "action": "stop"}
# These two are wrong or right only together with another field, so they are checked in its company.
_COMPANY = {"codes": {"when": "status"}, "to": {"action": "continue-with"}}

Row = dict[str, str | bool]  # a rule's has `origin` too: its name in the file's table, if it came from there
Part = str | bool | Annotated[list[Row], Meta(max_length=_MOST_ROWS)]


class Change(Struct, frozen=True):
    was: Part  # in the file, when the person began to change it
    now: Part


class RuleForm(Struct, frozen=True, kw_only=True):
    changes: dict[str, Change]
    keep: Literal["mine", "file"] = "mine"  # where both have changed the same thing
    seen: str = ""  # what the person was told of those
    error: dict[str, str] = {}  # to try against the table


class InvalidForm(Exception):
    """`problems` is by field: `handoff.threshold`, `fallbacks.0.model` or `rules.2.codes`, with rows counted from 0."""

    def __init__(self, problems: dict[str, str]) -> None:
        self.problems = problems


class Edit(NamedTuple):
    policy: Policy
    origins: list[int | None]
    conflicts: list[str]  # what the file has now, where both have changed the same thing


def parts_of(policy: Policy) -> dict[str, Part]:
    own = policy.table[: len(policy.recovery.rules)]
    return {
        **{path: _shown(getattr(getattr(policy, key.section), key.name)) for path, key in _KEYS.items()},
        "fallbacks": [{"model": model} for model in policy.recovery.fallback_models],
        "rules": [row_of(rule) | {"origin": name} for name, rule in own],
    }


def row_of(rule: Rule) -> Row:
    """A one-line field drops line breaks."""
    shown = {name: _shown(value) for name, value in structs.asdict(rule).items()}
    row = {name: re.sub(r"[\r\n]", "", value) if isinstance(value, str) else value for name, value in shown.items()}
    return row | {"repeats": ""} if rule.repeats == 1 else row


def _shown(value: object) -> str | bool:
    return value if isinstance(value, bool) else as_text(value)


def edit_of(form: RuleForm, saved: Policy) -> Edit:
    """The saved policy with the form's changes. Raises `InvalidForm`."""
    typed, earlier, conflicts = _Reading(), _Reading(), []
    changes = {name: (earlier.part(name, each.was), typed.part(name, each.now)) for name, each in form.changes.items()}
    if typed.problems:
        raise InvalidForm(typed.problems)

    def mine_wins(conflict: str) -> bool:
        conflicts.append(conflict)
        return form.keep == "mine"

    def with_value(policy: Policy, section: str, name: str, value: object) -> Policy:
        return structs.replace(policy, **{section: structs.replace(getattr(policy, section), **{name: value})})

    policy, own = saved, saved.recovery.rules
    origins: list[int | None] = list(range(len(own)))
    for name, (was, now) in changes.items():
        if name == "rules":
            shown = earlier.part(name, parts_of(saved)[name])
            placed = merged(was, now, shown, mine_wins)
            # One that reads as the file's does is the file's, with whatever a field cannot show.
            rules = tuple(own[at] if at is not None and rule == shown[at].rule else rule for at, rule in placed)
            policy, origins = with_value(policy, "recovery", "rules", rules), [at for at, _ in placed]
        else:
            key = _BY_PATH["recovery.fallback_models" if name == "fallbacks" else name]
            theirs = getattr(getattr(saved, key.section), key.name)
            if theirs in (was, now) or mine_wins(f"{key.path} = {as_text(theirs) or '-'}"):
                policy = with_value(policy, key.section, key.name, now)
    return Edit(policy, origins, conflicts)


class _Reading:
    """Goes on after a wrong field, so that all of them are named at once."""

    def __init__(self) -> None:
        self.problems: dict[str, str] = {}

    def part(self, name: str, typed: Part) -> Any:
        match name, typed:
            case "rules", list() as rows:
                return [Named(str(row.get("origin", "")), self._rule(f"rules.{n}", row)) for n, row in enumerate(rows)]
            case "fallbacks", list() as rows:
                return tuple(self._fallback(f"fallbacks.{n}.model", row.get("model")) for n, row in enumerate(rows))
            case _, str() | bool() as text if key := _KEYS.get(name):
                value = text if isinstance(key.default, str) else _number(text)
                section = type(getattr(Policy(), key.section))
                return self._take(name, section, key.name, {} if value == "" else {key.name: value})
        raise UserError(Phrase("The editor has no such field: {name}.", name=name[:40]))

    def _fallback(self, field: str, model: object) -> object:
        if model:
            self._take(field, Recovery, "fallback_models", {"fallback_models": [model]})
        else:
            self.problems[field] = Phrase("Choose a model.")
        return model

    def _rule(self, row: str, fields: Row) -> Rule:
        values = _rule_values(fields)
        if problem := next(code_problems(values.get("codes", ())), None):
            self.problems[f"{row}.codes"] = problem
        with suppress(ConfigError):
            return checked(values, Rule)
        for name, value in {"when": "", "action": "", **values}.items():
            if name in _COMPANY and not value:
                problem = Phrase("Choose a model.") if name == "to" else Phrase("Name at least one code.")
                self.problems[f"{row}.{name}"] = problem
            elif (name, value) not in (("when", "status"), ("action", "continue-with")):
                self._take(f"{row}.{name}", Rule, name, {**_ANY_RULE, **_COMPANY.get(name, {}), name: value})
        return checked(_ANY_RULE, Rule)  # it stands in until the problems are raised

    def _take(self, field: str, struct: type[Struct], name: str, values: dict[str, Any]) -> Any:
        try:
            return getattr(checked(values, struct), name)
        except ConfigError as error:
            self.problems[field] = error.problem
            return None


def _rule_values(fields: Row) -> dict[str, Any]:
    """An empty field means its default. `codes` and `to` count only where the editor shows them."""
    values: dict[str, Any] = {
        name: _number(value) if name in _RULE_NUMBERS else value
        for name, value in fields.items()
        if name not in (*_COMPANY, "origin") and str(value).strip()
    }
    if fields.get("when") == "status":
        codes = re.sub(r"(?<=\d) *- *(?=\d)", "-", _plain(str(fields.get("codes", ""))))
        words = filter(None, (word.strip("\"'") for word in re.split(r"[,;、\s]", codes)))
        values["codes"] = [int(word) if re.fullmatch(r"[0-9]{1,9}", word) else word for word in words]
    if fields.get("action") == "continue-with":
        values["to"] = fields.get("to", "")
    return values


def _plain(text: str) -> str:
    """A Chinese keyboard types full-width digits and commas."""
    return unicodedata.normalize("NFKC", text).strip()


def _number(typed: str | bool) -> object:
    """What is no number stays text, for the check to refuse."""
    if isinstance(typed, bool):
        return typed
    text = _plain(typed)
    digits = text.replace(",", "") if re.fullmatch(r"[1-9]\d{0,2}(,\d{3})+", text) else text
    for kind in (int, float):
        with suppress(ValueError):
            return kind(digits)
    return text
