"""`plugin install` is the person's leave to join their daemon, and adds our hooks. It never trusts them."""

import os
from collections.abc import Iterator

from eventstore.files import replace_file
from watchkeeper.errors import UserError
from watchkeeper.home import Home
from watchkeeper.hosts.codex import hooks, program
from watchkeeper.hosts.codex.places import Places, codex_home
from watchkeeper.hosts.setup import Said
from watchkeeper.upkeep.health import Finding

_INSTALL = "Run `watchkeeper plugin install --host codex`, and trust the hooks with /hooks in Codex."


def install(home: Home) -> Iterator[Said]:
    program.find(os.environ)
    places, file = Places(home.create()), hooks.File(theirs := codex_home(os.environ))
    earlier = file.folder
    file.add(places)
    try:
        replace_file(places.joined, os.fsencode(theirs))
    except OSError as error:
        raise UserError(f"Cannot write in {places.root}: {error.strerror}.") from error
    if earlier and earlier != places.root:
        yield Said(f"Codex's hooks no longer ask the watchkeeper in {earlier.parent}.", warning=True)
    yield Said(f"Added our hooks to {file.path}. `watchkeeper run --attach` now joins Codex's daemon.")
    yield Said("They run only once you have trusted them: type /hooks in Codex. Until then no turn can be held.")


def remove(home: Home) -> Iterator[Said]:
    places = Places(home)
    asked = places.asked_to_join()
    places.joined.unlink(missing_ok=True)
    file = hooks.File(asked or codex_home(os.environ))
    if file.folder:
        file.remove()
        yield Said(f"Removed our hooks from {file.path}.")
    yield Said("watchkeeper no longer joins Codex's daemon." if asked else "watchkeeper did not join Codex's daemon.")


def mend(home: Home) -> Iterator[Said]:
    if (places := Places(home)).asked_to_join():
        try:
            hooks.copy_script(places)
        except UserError as error:
            yield Said(f"Codex's hook may be out of date. {error}", warning=True)


def check(home: Home) -> Iterator[Finding]:
    """hooks.json is not mended unasked, since a changed hook needs the person's trust again."""
    if (asked := (places := Places(home)).asked_to_join()) is None:
        return
    try:
        file = hooks.File(asked)
    except UserError as error:
        yield Finding("plugin", "problem", str(error))
        return
    if file.is_current(places):
        yield Finding("plugin", "ok", f"installed in {file.path}")
    else:
        yield Finding("plugin", "warning", f"{file.path} does not have the hooks of this watchkeeper", _INSTALL)
