"""What `plugin install`, `plugin remove`, `run` and `doctor` do with DSH's profiles, and say of them."""

from collections.abc import Iterator

from watchkeeper.errors import UserError
from watchkeeper.home import Home
from watchkeeper.hosts.dsh import instances
from watchkeeper.hosts.dsh.profile import PLUGIN, PROFILES, Profile, profiles_around, users_dsh_home
from watchkeeper.hosts.setup import Said
from watchkeeper.locales.dock import write_dock_words
from watchkeeper.upkeep.health import Finding


def install(home: Home, name: str | None) -> Iterator[Said]:
    profile = Profile(users_dsh_home(), name or PROFILES[0])
    other = _other_home(profile, home)
    if other and (other.is_supervised() or instances.using_home(users_dsh_home().resolve())):
        raise UserError(
            f"That DSH is in use under another home, {other.root}, so nothing was changed. Set WATCHKEEPER_HOME to "
            f"that, or to take the DSH from it, run `watchkeeper plugin remove --profile {profile.name}` first."
        )
    changed = profile.install(home.create())
    write_dock_words(home)
    yield Said(f"{'Added the plugin to' if changed else 'The plugin is already in'} {profile.patch}.")
    yield from _name_former(other)
    yield Said("Next: `watchkeeper run --attach`, and reload DSH's page.")
    for rival in profile.rivals():
        yield Said(f"{rival.name} is installed too, and {rival.harm}: {rival.remedy}.", warning=True)


def remove(home: Home, name: str | None) -> Iterator[Said]:
    profile = Profile(users_dsh_home(), name or PROFILES[0])
    other = _other_home(profile, home)
    yield Said(f"{'Removed the plugin from' if profile.remove() else 'The plugin is not in'} {profile.patch}.")
    yield from _name_former(other)


def mend(home: Home) -> Iterator[Said]:
    for profile in profiles_around(home):
        try:
            if profile.mend():
                yield Said(f"Updated the plugin's row in {profile.patch}, since the plugin has moved.")
        except UserError as error:  # it may be the profile of a DSH that this run has nothing to do with
            yield Said(f"The plugin's row, if there is one, may be out of date. {error}", warning=True)


def check(home: Home) -> Iterator[Finding]:
    if not PLUGIN.is_file():
        yield Finding("plugin", "problem", f"{PLUGIN} is missing", "Reinstall watchkeeper.")
    for profile in profiles_around(home):
        try:
            installed, rivals = profile.installed(), profile.rivals()
        except UserError as error:
            yield Finding("plugin", "problem", str(error), "Mend that file; DSH has to read it too.")
            continue
        if installed and installed.serves(home):
            yield Finding("plugin", "ok", f"installed in {profile.patch}")
        elif installed:
            detail = f"the row in {profile.patch} is for another home, or another copy or version of watchkeeper"
            yield Finding("plugin", "problem", detail, f"Run: watchkeeper plugin install --profile {profile.name}")
        for rival in rivals:
            detail = f"{rival.name} is in {profile.directory}, and {rival.harm}"
            yield Finding("rivals", "warning", detail, f"To be rid of it, {rival.remedy}.")


def _other_home(profile: Profile, home: Home) -> Home | None:
    installed = profile.installed()
    return Home(installed.home) if installed and installed.home != home.root else None


def _name_former(home: Home | None) -> Iterator[Said]:
    if home:
        yield Said(f"The watchkeeper in {home.root} no longer supervises that DSH.", warning=True)
