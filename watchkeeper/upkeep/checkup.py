"""The checks behind `doctor`. They change nothing."""

import os
import shutil
from collections.abc import Iterator, Mapping, Sequence

from eventstore.reader import Reader, StorageError
from watchkeeper.alerts import AlertError, check_urls
from watchkeeper.config import Config, ConfigError, config_warnings, load_config
from watchkeeper.home import Home
from watchkeeper.hosts import FIRST_HOST, setup_of, written
from watchkeeper.upkeep.health import Finding, Health

_LOW_DISK_BYTES = 200 * 2**20


def hosts_to_check(health: Health | None, asked: str | None) -> list[str]:
    """The one that is asked about, or else the usual one and all that are connected."""
    if asked or health is None:
        return [asked or FIRST_HOST]
    return [host for host, connected in health.hosts.items() if connected or host == health.usual_host]


def check_up(
    home: Home, health: Health | None, obstacles: Mapping[str, Sequence[Finding]] = {}, asked: str | None = None
) -> Iterator[Finding]:
    """`health` and each host's `obstacles` are the running supervisor's own account, if there is one."""
    if home.root.exists() and not (home.root.is_dir() and os.access(home.root, os.R_OK | os.X_OK)):
        remedy = "Set WATCHKEEPER_HOME to a directory of your own."
        yield Finding("home", "problem", f"{home.root} is not a directory that you can use", remedy)
        return
    config = None
    try:
        config = load_config(home.config)
        source = home.config if home.config.exists() else f"the defaults; there is no {home.config}"
        if warnings := " ".join(config_warnings(config.policy)):
            yield Finding("config", "warning", warnings, f"Edit {home.config}.")
        else:
            yield Finding("config", "ok", f"policy {config.policy.version}, from {source}")
    except ConfigError as error:
        remedy = f"Correct or unset {error.key}." if error.key in os.environ else f"Edit {home.config}."
        yield Finding("config", "problem", str(error), remedy)
    yield _log(home)
    yield from _home(home)
    yield from _supervisor(health)
    for host in (checked := hosts_to_check(health, asked)):
        yield from _host(home, host, health, obstacles.get(host, ()), config)
    for host in health.hosts if health and not asked else ():
        if host not in checked:
            detail = f"{written(host)} is not connected, and work there waits for it"
            yield Finding(host, "warning", detail, f"Start it, or see: watchkeeper doctor --host {host}")
    if config:
        yield _alerts(config)


def _log(home: Home) -> Finding:
    try:
        with Reader(home.log_db) as reader:
            if not home.log_db.exists():
                return Finding("log", "ok", f"there is no {home.log_db} yet; `watchkeeper run` makes it")
            reader.verify()
            return Finding("log", "ok", f"{home.log_db}, up to event {reader.last_id():,}")
    except StorageError as error:  # it says what to do, and for a newer log that is not to restore a backup
        return Finding("log", "problem", str(error))


def _home(home: Home) -> Iterator[Finding]:
    if not home.root.exists():
        return
    if not os.access(home.root, os.W_OK):
        remedy = "Its log can be read. To supervise, set WATCHKEEPER_HOME to a directory that you can write to."
        yield Finding("home", "problem", f"{home.root} is read-only", remedy)
        return
    if (free := shutil.disk_usage(home.root).free) < _LOW_DISK_BYTES:
        remedy = "Free some space; `watchkeeper forget --older-than 30d` may help."
        yield Finding("disk", "warning", f"only {free // 2**20} MiB are free", remedy)
    if os.name == "posix" and home.root.stat().st_mode & 0o077:
        yield Finding("home", "warning", f"other users can enter {home.root}", f"Run: chmod 700 {home.root}")


def _supervisor(health: Health | None) -> Iterator[Finding]:
    if health is None:
        yield Finding("supervisor", "warning", "not running, so no session is supervised", "Run: watchkeeper run")
    elif health.storage_error:
        yield Finding("supervisor", "problem", health.storage_error, "Free some space; it then recovers by itself.")
    elif health.paused:
        yield Finding("supervisor", "warning", "all sessions are paused", "Run: watchkeeper resume --all")
    else:
        yield Finding("supervisor", "ok", f"running with policy {health.policy}")


def _host(
    home: Home, host: str, health: Health | None, obstacles: Sequence[Finding], config: Config | None
) -> Iterator[Finding]:
    setup, name, connected = setup_of(host), written(host), health and health.hosts.get(host)
    if not (health and connected):
        yield setup.check_program()
        detail = f"only a running {name} can say whether it has an API key, a sandbox and all that we use"
        again = f"Run `watchkeeper doctor{_option(host)}` again once `watchkeeper run{_option(host)}` has started."
        yield Finding("ready", "warning", detail, again)
        yield from _plugin_of_absent(home, host, health)
        return
    yield from obstacles
    can_work, tested = all(obstacle.result != "problem" for obstacle in obstacles), setup.tested_version
    if can_work and _plain(connected.version) != _plain(tested):
        yield Finding(host, "warning", f"{connected.version} has all that we use, but only {tested} is tested")
    elif can_work:
        yield Finding(host, "ok", f"{connected.version}, with all that we use; a new session can work")
    for model in config.policy.other_models if config and connected.models else ():  # without a key it has none
        if not any(each and each.models.get(model) for each in health.hosts.values()):  # it may be meant for another
            known = ", ".join(name for name, window in connected.models.items() if window)
            remedy = f"Give {name} that provider's API key, or name one of: {known}."
            yield Finding("models", "problem", f"{name} has no {model} with a known window", remedy)
    yield Finding("plugin", "ok", "connected")
    yield from setup.check_plugin(home)


def _plain(version: str) -> str:
    return "".join(filter(str.isalnum, version))  # npm writes 0.2.1-rc.2 for PyPI's 0.2.1rc2


def _option(host: str) -> str:
    return "" if host == FIRST_HOST else f" --host {host}"


def _plugin_of_absent(home: Home, host: str, health: Health | None) -> Iterator[Finding]:
    installed = list(setup_of(host).check_plugin(home))
    if health:
        remedy = (
            f"Start your {written(host)} after `watchkeeper plugin install{_option(host)}`; "
            f"for one that `run` starts, see {home.root / f'{host}.log'}."
        )
        yield Finding("plugin", "problem", f"no {written(host)} is connected", remedy)
    elif all(each.result != "problem" for each in installed):
        yield Finding("plugin", "ok", "`run` loads it by itself; only `run --attach` needs `plugin install`")
    yield from installed


def _alerts(config: Config) -> Finding:
    if not config.alert_urls:
        remedy = 'Add urls = ["ntfys://your-topic"] or any other apprise URL under [alerts].'
        return Finding(
            "alerts", "warning", "none are set, so a stop shows only in the session and the dashboard", remedy
        )
    try:
        check_urls(config.alert_urls)
    except AlertError as error:
        return Finding("alerts", "problem", str(error), "Correct it under [alerts].")
    return Finding("alerts", "ok", f"usable URLs: {len(config.alert_urls)}; `doctor --send-alert` tries them")
