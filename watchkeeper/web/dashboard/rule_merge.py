"""Joins a person's changes to the rules with those that config.toml has had since they began."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from msgspec import structs

from eventstore.errors import Phrase
from machines.policy.settings import Rule


class Named(NamedTuple):
    name: str  # in the table that it came from; "" for a new rule
    rule: Rule


class Placed(NamedTuple):
    place: int | None  # among the file's rules
    rule: Rule


def merged(
    was: Sequence[Named], mine: Sequence[Named], file: Sequence[Named], mine_wins: Callable[[str], bool]
) -> list[Placed]:
    """`mine_wins` is told of each thing that both have changed, each in its own way."""
    places = _places(was, file)
    left = {name: number for number, (name, _) in enumerate(was) if name}
    bases = [left.pop(name, None) for name, _ in mine]
    added = [place for place in range(len(file)) if place not in places.values()]
    rules = []
    for base, (name, rule) in zip(bases, mine, strict=True):
        if base is None:
            twin = next((place for place in added if file[place].rule == rule), None)
            added = [place for place in added if place != twin]
            rules.append(Placed(twin, rule))
        elif base in places:
            old, theirs = was[base].rule, file[places[base]]
            is_mine = rule != old and (theirs.rule in (old, rule) or mine_wins(_difference(old, theirs)))
            rules.append(Placed(places[base], rule if is_mine else theirs.rule))
        elif rule != was[base].rule and mine_wins(Phrase("rule {rule} is gone", rule=name)):
            rules.append(Placed(None, rule))
    for base, place in places.items():
        if base not in bases and file[place].rule != was[base].rule:
            added += [] if mine_wins(_difference(was[base].rule, file[place])) else [place]
    rules = _in_order(rules, [places[base] for base in sorted(places) if base in bases], mine_wins)
    for place in sorted(added):  # each after the one that it follows in the file
        earlier = [(each.place, at + 1) for at, each in enumerate(rules) if each.place in range(place)]
        rules.insert(max(earlier)[1] if earlier else 0, Placed(place, file[place].rule))
    return rules


def _places(was: Sequence[Named], file: Sequence[Named]) -> dict[int, int]:
    """Where each rule is now. An unnamed rule's name shifts with its place, so its content is asked first."""
    places: dict[int, int] = {}
    for trait in ("rule", "name"):
        free = {place: getattr(each, trait) for place, each in enumerate(file) if place not in places.values()}
        for number, each in enumerate(was):
            place = next((place for place, value in free.items() if value == getattr(each, trait)), None)
            if number not in places and place is not None:
                places[number] = place
                del free[place]
    return places


def _in_order(rules: list[Placed], was: list[int], mine_wins: Callable[[str], bool]) -> list[Placed]:
    """`was` has the places of the rules that all three have, in the order of before."""
    shared = [each for each in rules if each.place in was]
    mine, theirs = [each.place for each in shared], sorted(was)
    if theirs in (was, mine) or (mine != was and mine_wins(Phrase("the rules are in another order"))):
        return rules
    reordered = iter(sorted(shared, key=lambda each: each.place or 0))
    return [next(reordered) if each.place in was else each for each in rules]


def _difference(old: Rule, new: Named) -> str:
    changed = ((key, value) for key, value in structs.asdict(new.rule).items() if value != getattr(old, key))
    keys = ", ".join(f"{key} = {as_text(value)}" for key, value in changed)
    return Phrase("rule {rule} has {keys}", rule=new.name, keys=keys)


def as_text(value: object) -> str:
    if isinstance(value, tuple):
        return ", ".join(map(str, value))
    if isinstance(value, bool):
        return str(value).lower()
    return "" if value is None else str(int(value) if isinstance(value, float) and value.is_integer() else value)
