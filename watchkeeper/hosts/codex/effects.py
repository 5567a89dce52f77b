"""The effects that need only the thread itself, and the making of threads."""

from contextlib import suppress

from actors.clock import now_ms
from actors.host import HostError
from machines import effects as e
from machines.events import inputs as i
from machines.vocabulary import Model
from watchkeeper.hosts.codex import inbox, requests, settings
from watchkeeper.hosts.codex.failures import failure_of
from watchkeeper.hosts.codex.journal import Mark
from watchkeeper.hosts.codex.thread import Thread
from watchkeeper.hosts.codex.translate import UNNAMED
from watchkeeper.hosts.codex.watching import Watching


async def select_model(thread: Thread, effect: e.SelectModel) -> i.ModelSelected:
    state = thread.state
    if effect.expected in (None, state.model) and effect.model != state.model:
        name = name_for(thread, effect.model)
        await thread.load()
        effort = {"effort": state.efforts[effect.model]} if state.efforts.get(effect.model) else {}
        await thread.server.daemon.call("thread/settings/update", threadId=thread.id, model=name, **effort)
        await thread.until(lambda: state.model == effect.model)
    return i.ModelSelected(at=now_ms(), effect=effect.id, model=state.model)


def name_for(thread: Thread, model: Model) -> str:
    provider, _, name = model.partition("/")
    if provider != thread.about["modelProvider"]:
        raise HostError(f"Codex keeps a thread with its provider, {thread.about['modelProvider']}, so not {model}.")
    return name


async def compact(thread: Thread, effect: e.Compact) -> i.Compacted:
    state = thread.state
    if ("compacted", effect.id) not in state.keyed:
        if state.turn_open:
            raise HostError("The thread is at work, so it was not compacted.")
        before, last = state.used or 0, state.last_turn
        await thread.load()
        if not state.turn:
            await thread.server.daemon.call("thread/compact/start", threadId=thread.id)
            await thread.until(lambda: state.last_turn != last)
        turn = state.turn
        await thread.until(lambda: turn is None or state.turn is not turn, within_s=None)
        if state.last_error:
            raise HostError(failure_of(state.last_error, now_ms(), thread.server.zone).message)
        await thread.mark(Mark(type="compacted", key=effect.id, data={"before": before, "after": state.used or 0}))
    sizes = state.keyed["compacted", effect.id].data
    return i.Compacted(at=now_ms(), effect=effect.id, before_tokens=sizes["before"], after_tokens=sizes["after"])


def probe(thread: Thread, effect: e.Probe | e.CancelTurn) -> i.Probed:
    turn = thread.state.turn
    excused = bool(thread.waits.open or thread.compacting or (turn and turn.calls))
    return i.Probed(at=now_ms(), effect=effect.id, quiet_s=(now_ms() - thread.heard_at) / 1000, excused=excused)


async def pass_answer(thread: Thread, effect: e.PassAnswer) -> None:
    found = thread.waits.open.get(effect.key)
    if found and found.request and effect.key not in thread.waits.relayed:
        thread.waits.relayed.add(effect.key)
        await thread.server.daemon.answer(found.asked, requests.result_for(found.asked, effect.reply))
        await thread.until(lambda: effect.key not in thread.waits.open)


async def open_thread(watching: Watching, title: str, **given: object) -> str:
    """Codex stores no thread that has neither a name nor a message."""
    daemon = watching.server.daemon
    started = await daemon.call("thread/start", **given)
    name: str = started["thread"]["id"]
    await daemon.call("thread/name/set", threadId=name, name=title.strip() or UNNAMED)
    await daemon.call("thread/settings/update", threadId=name, model=started["model"])
    async with watching.at(name) as thread:
        await thread.until(lambda: "permission_profile" in thread.state.settings)
    return name


async def create_successor(watching: Watching, old: str, effect: e.CreateSuccessor) -> str:
    async with watching.at(old) as thread:
        if thread.archived:
            await inbox.stop_once(thread, "archived")
        had, earlier = thread.state.settings, thread.state.keyed.get(("made", effect.key))
    if "permission_profile" not in had:
        raise HostError("The thread's permissions are not known, so no successor was made.")
    name = earlier.thread if earlier else effect.key
    if name == old or not await _is_unused(watching, name, had):
        name = await open_thread(watching, effect.title, **settings.overrides(had))
        async with watching.at(old) as thread:
            await thread.mark(Mark(type="made", key=effect.key, thread=name))
    async with watching.at(name) as made:
        if settings.rights(made.state.settings) != settings.rights(had):
            raise HostError("Codex would not give a new thread the same permissions, so the work was not handed off.")
        await made.load()
        await watching.server.daemon.call("thread/settings/update", threadId=name, **settings.manner(had))
        await made.until(lambda: made.state.model == settings.model_in(had))
    return name


async def _is_unused(watching: Watching, name: str, had: settings.Settings) -> bool:
    with suppress(HostError, KeyError):
        async with watching.at(name) as thread:
            state = thread.state
            is_used = state.turns or state.turn or state.ending or state.mail.known or thread.archived
            return not is_used and settings.rights(state.settings) == settings.rights(had)
    return False
