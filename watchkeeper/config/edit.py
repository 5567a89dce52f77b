"""Writes a changed Policy into config.toml, touching only what changed. Comments and alert URLs stay as they are."""

import stat
import tomllib
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator, MutableMapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import tomlkit
from msgspec import Struct, structs
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import InlineTable

from eventstore.errors import Phrase
from eventstore.files import replace_file
from machines.policy.settings import Policy, Rule
from watchkeeper.config import KEYS, Config, ConfigError, parse_config, read_config_text
from watchkeeper.config.check import fold
from watchkeeper.config.layout import Block, blocks_of, list_text
from watchkeeper.errors import UserError

_Table = MutableMapping[str, Any]

_MAX_ITEMS = 4000  # tomlkit's time grows with their square
_NOT_KEYS = ("threshold_source", "rules")
_RULE_DEFAULTS = {field.name: field.default for field in structs.fields(Rule)}
_RULES = ("recovery", "rules")


class EditedElsewhere(UserError):
    """The file is no longer the one that the edit started from."""

    def __init__(self) -> None:
        super().__init__(Phrase("config.toml was changed elsewhere after this page read it. Nothing was saved."))


class ConfigFile(NamedTuple):
    """The file at one moment."""

    path: Path
    text: str

    def __repr__(self) -> str:
        return f"ConfigFile({self.path})"  # the text holds alert URLs

    @classmethod
    def read(cls, path: Path) -> "ConfigFile":
        return cls(path, read_config_text(path))

    @property
    def policy(self) -> Policy:
        """As the file alone has it, without the environment. Raises `ConfigError`."""
        return parse_config(self.text, {}).policy

    def edited(self, policy: Policy, origins: Sequence[int | None]) -> "ConfigFile":
        """`origins` has, for each of the policy's own rules, its index among the file's; None for a new rule."""
        before = parse_config(self.text, {})
        try:
            text = _edited(self.text, before.policy, policy, origins)
            sound = _essence(parse_config(text, {})) == _essence(Config(policy, before.alert_urls))
        except (TOMLKitError, ConfigError):
            sound = False
        if not sound:
            raise UserError(Phrase("This edit does not fit the way that config.toml is laid out. Make it in the file."))
        return self._replace(text=text)

    def save_over(self, original: "ConfigFile") -> None:
        if ConfigFile.read(self.path) != original:
            raise EditedElsewhere
        target = self.path.resolve()  # a symbolic link stays one
        try:
            old, mode = (target.read_bytes(), stat.S_IMODE(target.stat().st_mode)) if target.exists() else (b"", 0o600)
            text = self.text.replace("\n", "\r\n") if b"\r\n" in old else self.text
            replace_file(target, text.encode("utf-8-sig" if old.startswith(BOM_UTF8) else "utf-8"), mode)
        except OSError as error:
            raise UserError(Phrase("Cannot write config.toml: {reason}.", reason=error.strerror)) from error


def _essence(config: Config) -> tuple[object, ...]:
    handoff = structs.replace(config.policy.handoff, threshold_source="")
    return structs.replace(config.policy, handoff=handoff), config.alert_urls


def _edited(text: str, old: Policy, new: Policy, origins: Sequence[int | None]) -> str:
    if new == old:
        return text
    _refuse_if_too_many(text.count("\n") + text.count(","))
    document = _Document(text if text.endswith("\n") or not text else f"{text}\n")
    for name in dict.fromkeys(key.section for key in KEYS):
        if changes := _changes(getattr(old, name), getattr(new, name)):
            with document.section(name) as table:
                _update(table, changes)
    if new.recovery.rules != old.recovery.rules:
        rules = [
            _RuleEdit(origin, _rule_changes(None if origin is None else old.recovery.rules[origin], rule))
            for rule, origin in zip(new.recovery.rules, origins, strict=True)
        ]
        document.set_rules(rules)
    return str(document)


class _RuleEdit(NamedTuple):
    origin: int | None
    changes: dict[str, Any]


class _Document:
    """tomlkit is given one table at a time, so that a new key goes straight after that table's last."""

    def __init__(self, text: str) -> None:
        self._blocks, self._values = blocks_of(text), tomllib.loads(text)

    def __str__(self) -> str:
        return "".join(map(str, self._blocks))

    @contextmanager
    def section(self, name: str) -> Iterator[_Table]:
        if not (block := self._block_of(name)):
            block = Block(text=f"[{_spelling(self._values, name)}]\n", path=(name,))
            below = [place for place, each in enumerate(self._blocks) if each.path[:1] == (name,)]
            self._insert_before(below[0], block) if below else self._insert_after(len(self._blocks) - 1, block)
        document = tomlkit.parse(block.text)
        yield _inside(document, name)
        block.text = document.as_string()

    def set_rules(self, rules: Sequence[_RuleEdit]) -> None:
        block = self._block_of("recovery")
        recovery = _inside(tomlkit.parse(block.text), "recovery") if block else {}
        if isinstance(recovery, InlineTable) or "rules" in map(fold, recovery):
            with self.section("recovery") as table:
                _set_inline_rules(table, rules)
        else:
            self._set_rule_tables(rules)

    def _set_rule_tables(self, rules: Sequence[_RuleEdit]) -> None:
        """The rules that stay share out the places that they had, so a banner between them does not move."""
        old = [block for block in self._blocks if block.path == _RULES]
        texts = [(block.text, block.tail) for block in old]
        kept = sorted(rule.origin for rule in rules if rule.origin is not None)
        for number, block in enumerate(old):
            if number not in kept:
                block.gap, block.text = block.gap if block.gap.strip() else "", ""
        recovery = [block for block in self._blocks if block.path == ("recovery",)]
        last = (old or recovery or self._blocks)[-1]
        for rule in rules:
            if rule.origin is None:
                block = Block(text=_rule_text(self._rule_header(), rule.changes), path=_RULES)
                if kept:
                    self._insert_before(self._place(old[kept[0]]), block)
                else:
                    self._insert_after(self._place(last), last := block)
            else:
                block, (text, tail) = old[kept.pop(0)], texts[rule.origin]
                block.text, block.tail = _rule_text(text, rule.changes), tail

    def _rule_header(self) -> str:
        recovery = _spelling(self._values, "recovery")
        return f"[[{recovery}.{_spelling(self._values.get(recovery, {}), 'rules')}]]\n"

    def _block_of(self, name: str) -> Block | None:
        """Under its own header, or before any as dotted keys or an inline table."""
        if name in map(fold, tomllib.loads(self._blocks[0].text)):
            return self._blocks[0]
        return next((block for block in self._blocks if block.path == (name,)), None)

    def _place(self, block: Block) -> int:
        return next(place for place, each in enumerate(self._blocks) if each is block)

    def _insert_before(self, place: int, block: Block) -> None:
        """It goes under the other's banner."""
        block.gap, self._blocks[place].gap = self._blocks[place].gap, "\n"
        self._blocks.insert(place, block)

    def _insert_after(self, place: int, block: Block) -> None:
        before = "".join(map(str, self._blocks[: place + 1]))
        block.gap = "\n" if before and not before.endswith("\n\n") else ""
        self._blocks.insert(place + 1, block)


def _rule_text(text: str, changes: dict[str, Any]) -> str:
    if not changes:
        return text
    document = tomlkit.parse(text)
    _update(_inside(_inside(document, "recovery"), "rules")[0], changes)
    return document.as_string()


def _set_inline_rules(recovery: _Table, rules: Sequence[_RuleEdit]) -> None:
    key = _spelling(recovery, "rules")
    entries = []
    for rule in rules:
        table = tomlkit.inline_table() if rule.origin is None else recovery[key][rule.origin]
        _update(table, rule.changes)
        entries.append((table.as_string(), rule.origin))
    _set_list(recovery, key, entries)


def _rule_changes(old: Rule | None, new: Rule) -> dict[str, Any]:
    """A key that is back at its default leaves the file."""
    before = structs.asdict(old) if old else _RULE_DEFAULTS
    changed = ((name, value) for name, value in structs.asdict(new).items() if value != before[name])
    return {name: None if value == _RULE_DEFAULTS[name] else value for name, value in changed}


def _changes(old: Struct, new: Struct) -> dict[str, Any]:
    values = structs.asdict(new).items()
    return {name: value for name, value in values if name not in _NOT_KEYS and value != getattr(old, name)}


def _update(table: _Table, changes: dict[str, Any]) -> None:
    """None removes a key."""
    for name, value in changes.items():
        key = _spelling(table, name)
        if value is None:
            table.pop(key, None)
        elif isinstance(value, tuple):
            _refuse_if_too_many(len(value))
            places = {item: place for place, item in enumerate(table.get(key, ()))}
            _set_list(table, key, [(tomlkit.item(item).as_string(), places.pop(item, None)) for item in value])
        else:
            table[key] = int(value) if isinstance(value, float) and value.is_integer() else value


def _set_list(table: _Table, key: str, entries: Sequence[tuple[str, int | None]]) -> None:
    table[key] = tomlkit.array(list_text(entries, table[key].as_string() if key in table else "[]"))


def _refuse_if_too_many(items: int) -> None:
    if items > _MAX_ITEMS:
        raise UserError(Phrase("config.toml has more lines and list items than can be edited here. Edit the file."))


def _inside(table: _Table, name: str) -> Any:
    return table[_spelling(table, name)]


def _spelling(keys: Iterable[str], name: str) -> str:
    return next((key for key in keys if fold(key) == name), name)
