"""Runs each effect through the plugin."""

from functools import partial

from actors.clock import now_ms
from actors.host import HostError
from machines import effects as e
from machines.events import inputs as i
from watchkeeper.hosts import calls
from watchkeeper.hosts.link import Link
from watchkeeper.hosts.opencode.permissions import Rule, allows

_NOT_ALLOWED = (
    "opencode would not let this session's agent run that command without asking, and a check has no more rights. "
    'Allow it under "permission" and "bash" in opencode.json.'
)


async def run(link: Link, session: str, effect: e.HostEffect) -> i.Outcome:
    call = partial(link.call, session=session, id=effect.id)
    match effect:
        case e.SetInbox():
            cursors = {"cursor": int(effect.cursor or 0), "sourceCursor": int(effect.source_cursor or 0)}
            return await calls.set_inbox(link, session, effect, show=effect.show, **cursors)
        case e.SelectModel():
            model: str = await call("selectModel", str, model=effect.model, expected=effect.expected)
            return i.ModelSelected(at=now_ms(), effect=effect.id, model=model)
        case e.Compact():
            return await calls.compact(link, session, effect)
        case e.Probe():
            return await calls.probe(link, session, effect)
        case e.RunCommand():
            if not allows(await link.call("rules", list[Rule], session=session), effect.command):
                raise HostError(_NOT_ALLOWED)
            return await calls.run_command(link, session, effect)
        case e.CreateSuccessor():
            made: str = await call("createSuccessor", str, key=effect.key, title=effect.title, preset=effect.preset)
            return i.SuccessorMade(at=now_ms(), effect=effect.id, successor=made)
        case _:
            return await calls.do(link, session, effect)
