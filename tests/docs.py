"""The parts of the docs that come from the code. `make docs` writes them; test_docs.py fails if they are stale."""

import ast
import re
from functools import partial
from itertools import product
from pathlib import Path

import click
from msgspec import inspect

from machines import notes, turn
from machines.events import codec, inputs
from machines.session import table
from machines.session.decide import move_name
from watchkeeper.cli import main
from watchkeeper.config import KEYS

ROOT = Path(__file__).parent.parent
_BLOCK = re.compile(r"(<!-- generated: (\w+) -->\n).*?(<!-- end -->)", re.S)


def commands(command=main, name="watchkeeper", parent=None):
    context = click.Context(
        command, parent, name, terminal_width=100, max_content_width=100, **command.context_settings
    )
    yield context
    for child in command.list_commands(context) if isinstance(command, click.Group) else ():
        yield from commands(command.resolve_command(context, [child])[1], child, context)


def _reference():
    return "\n".join(f"## {each.command_path}\n\n```text\n{each.get_help()}\n```\n" for each in commands())


def _diagram(first, moves):
    """Each move is a source, a target and a label."""
    labels = {}
    for source, target, label in moves:
        labels.setdefault((source, target), {})[label] = None
    hyphenated = dict.fromkeys(name for pair in labels for name in pair if "-" in name)
    lines = [f'state "{name}" as {name.replace("-", "_")}' for name in hyphenated] + [f"[*] --> {first}"]
    for (source, target), names in labels.items():
        lines.append(f"{source.replace('-', '_')} --> {target.replace('-', '_')}: {', '.join(names)}")
    return "```mermaid\nstateDiagram-v2\n" + "".join(f"    {line}\n" for line in lines) + "```\n"


def _table(header, rows):
    first, *rest = (f"| {' | '.join(row)} |\n" for row in (header, *rows))
    return "".join([first, "|---" * len(header), "|\n", *rest])


def _words(function):
    return function.__name__.strip("_").replace("_", " ")


def _session_diagram():
    moves = ((source, row.target) for row in table.TABLE for source in row.sources if row.target not in (None, source))
    return _diagram("idle", ((source, target, move_name(source, target)) for source, target in moves))


def _sources(phases):
    others = [phase for phase in table.ANY if phase not in phases]
    if len(others) < len(phases):
        return f"any but {', '.join(others)}" if others else "any"
    return ", ".join(phases)


def _as_written(node):
    """A guard or an action in the table's source, in words."""
    return " ".join(re.findall(r"[a-z-]+", re.sub(r"\w+\.|, alert=True", "", ast.unparse(node).replace("no(", "not("))))


def _rows():
    source = ast.parse(Path(table.__file__).read_text("utf-8"))
    written = [node.args for node in source.body[-1].value.elts]
    rows = (
        (
            _sources(row.sources),
            ", ".join(f"`{kind.__name__}`" for kind in row.inputs),
            ", ".join(map(_as_written, guards.elts)),
            row.target or "",
            ", ".join(map(_as_written, actions.elts)),
        )
        for row, (_, _, guards, _, actions) in zip(table.TABLE, written, strict=True)
    )
    return _table(("In", "On", "If", "To", "Does"), rows)


def _by_states(kinds, states_of):
    """Events that have the same states share a line."""
    lines = {}
    for kind in kinds:
        lines.setdefault(states_of(kind), []).append(f"`{kind.__name__}`")
    return _table(("In", "Has no row"), ((states, ", ".join(names)) for states, names in lines.items() if states))


def _ignored():
    answered = {(source, kind) for row in table.TABLE for source in row.sources for kind in row.inputs}
    kinds = [kind for kind in codec.KINDS.values() if kind.__module__ == inputs.__name__]
    return _by_states(kinds, lambda kind: _sources([each for each in table.ANY if (each, kind) not in answered]))


def _turn_ignores():
    def ignoring(kind):
        return ", ".join(each.__name__.lower() for each in turn.Turn.__args__ if (each, kind) not in turn.MOVES)

    return _by_states(dict.fromkeys(kind for _, kind in turn.MOVES), ignoring)


def _turn_moves():
    """A row of this table computes its target, so each is tried on samples of its sources and events."""
    for (source, kind), move in turn.MOVES.items():
        for before, event in product(_samples(source), _samples(kind)):
            if type(after := move(before, event)) is not source:
                yield source.__name__.lower(), type(after).__name__.lower(), kind.__name__


def _samples(struct):
    """Every combination of its flags and fixed words."""
    choices = {field.name: _values(field.type) for field in inspect.type_info(struct).fields}
    return [struct(**dict(zip(choices, values, strict=True))) for values in product(*choices.values())]


def _values(kind):
    match kind:
        case inspect.Metadata(type=inner):
            return _values(inner)
        case inspect.UnionType(types=options):
            return [None, *(word for option in options for word in getattr(option, "values", ()))]
        case inspect.LiteralType(values=words):
            return words
        case inspect.StructType(cls=struct):
            return _samples(struct)[:1]
        case inspect.BoolType():
            return [False, True]
    return [{inspect.IntType: 0, inspect.FloatType: 0, inspect.StrType: ""}.get(type(kind), ())]


def _note_moves():
    return ((source, row.target, _words(row.guard)) for row in notes.TABLE for source in row.sources)


def _default(value):
    if isinstance(value, str):
        return "see below"
    return "none" if value in (None, (), {}) else f"`{str(value).lower()}`"


def _settings(section):
    rows = ((f"`{key.name}`", _default(key.default), key.meaning) for key in KEYS if key.section == section)
    return _table(("Key", "Default", "Meaning"), rows)


_GENERATORS = {
    "session": _session_diagram,
    "rows": _rows,
    "ignored": _ignored,
    "turn_ignores": _turn_ignores,
    "turn": lambda: _diagram("resting", _turn_moves()),
    "note": lambda: _diagram("pending", _note_moves()),
    "commands": _reference,
    **{key.section: partial(_settings, key.section) for key in KEYS},
}


def pages():
    return sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def regenerated(page):
    return _BLOCK.sub(lambda block: block[1] + _GENERATORS[block[2]]() + block[3], page.read_text("utf-8"))


if __name__ == "__main__":
    for page in pages():
        page.write_text(regenerated(page), "utf-8")
