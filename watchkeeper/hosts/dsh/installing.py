"""What `plugin install`, `plugin remove`, `run` and `doctor` do with DSH's profiles, and say of them."""

import shlex
from collections.abc import Iterator

from watchkeeper.errors import UserError
from watchkeeper.home import Home
from watchkeeper.hosts.dsh import instances
from watchkeeper.hosts.dsh.profile import PACKAGE_NAME, PLUGIN, PROFILES, Profile, profiles_around, users_dsh_home
from watchkeeper.hosts.setup import Said
from watchkeeper.locales.dock import write_dock_words
from watchkeeper.upkeep.health import Finding


def install(home: Home, name: str | None) -> Iterator[Said]:
    profile = Profile(users_dsh_home(), name or PROFILES[0])
    other = _other_home(profile, home)
    if other and (other.is_supervised() or instances.using_home(users_dsh_home().resolve())):
        raise UserError(
            f"That DSH is in use under another home, {other.root}, so nothing was changed. Set WATCHKEEPER_HOME to "
            f"that, or to take the DSH from it, run `{_removal(profile)}` first."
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
    if profile.added():
        yield Said(f"DSH still loads the plugin that `dsh plugin add` added. Run: {_removal(profile)}", warning=True)
    else:
        yield from _name_former(other)


def mend(home: Home) -> Iterator[Said]:
    for profile in profiles_around(home):
        try:
            if profile.mend(home):
                yield Said(f"Updated the plugin's row in {profile.patch}, since the plugin has moved.")
            if profile.relink():
                yield Said(f"Updated the plugin's link in {profile.directory}, since it has moved. Restart that DSH.")
            if not profile.installed() and (found := _check_added(profile, home)) and found.result != "ok":
                yield Said(f"Warning: {found.detail}. {found.remedy}", warning=True)
        except UserError as error:  # it may be the profile of a DSH that this run has nothing to do with
            yield Said(f"The plugin's row, if there is one, may be out of date. {error}", warning=True)


def check(home: Home) -> Iterator[Finding]:
    if not PLUGIN.is_file():
        yield Finding("plugin", "problem", f"{PLUGIN} is missing", "Reinstall watchkeeper.")
    for profile in profiles_around(home):
        try:
            installed, added, rivals = profile.installed(), _check_added(profile, home), profile.rivals()
        except UserError as error:
            yield Finding("plugin", "problem", str(error), "Mend that file; DSH has to read it too.")
            continue
        if installed and installed.serves(home):
            yield Finding("plugin", "ok", f"installed in {profile.patch}")
        elif installed:
            detail = f"the row in {profile.patch} is for another home, or another copy or version of watchkeeper"
            yield Finding("plugin", "problem", detail, f"Run: watchkeeper plugin install --profile {profile.name}")
        elif added:
            yield added
        for rival in rivals:
            detail = f"{rival.name} is in {profile.directory}, and {rival.harm}"
            yield Finding("rivals", "warning", detail, f"To be rid of it, {rival.remedy}.")


def _check_added(profile: Profile, home: Home) -> Finding | None:
    if (added := profile.added()) is None:
        return None
    if added != PLUGIN.parent.resolve():
        detail = f"{profile.directory} has the plugin of another copy or version of watchkeeper, {added}"
        again = shlex.join(["dsh", "plugin", "--profile", profile.name, "add", str(PLUGIN.parent)])
        return Finding("plugin", "problem", detail, f"Run this, and restart that DSH: {again}")
    if other := _other_home(profile, home):
        detail = f"the DSH of {profile.directory} reports to the watchkeeper in {other.root}"
        return Finding("plugin", "warning", detail, "Give both the same WATCHKEEPER_HOME.")
    return Finding("plugin", "ok", f"added to {profile.directory} by `dsh plugin add`")


def _other_home(profile: Profile, home: Home) -> Home | None:
    """The one that the row names. Without a row, an added plugin has the home of its DSH's environment."""
    if installed := profile.installed():
        homes = [Home(installed.home)]
    else:
        homes = instances.homes_asked_for(profile.dsh_home.resolve()) if profile.added() else []
    return next((each for each in homes if each.root != home.root), None)


def _removal(profile: Profile) -> str:
    if profile.added() and not profile.installed():
        return f"dsh plugin --profile {profile.name} remove {PACKAGE_NAME}"
    return f"watchkeeper plugin remove --profile {profile.name}"


def _name_former(home: Home | None) -> Iterator[Said]:
    if home:
        yield Said(f"The watchkeeper in {home.root} no longer supervises that DSH.", warning=True)
