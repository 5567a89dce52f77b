"""Real Codex as a `World`."""

import json
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import ClassVar

import anyio

from tests import lab
from tests.codex.lab import Refused
from tests.world import LabWorld, until
from watchkeeper.demo.model import Reply, ToolCall
from watchkeeper.demo.words import in_words_of
from watchkeeper.hosts.codex import journal
from watchkeeper.hosts.codex.host import CodexHost

_OPTIONS = [{"label": "This", "description": "The first"}, {"label": "That", "description": "The second"}]
_QUESTION = {"id": "a", "header": "Choice", "question": "Which?", "options": _OPTIONS}

in_codexs_words = partial(in_words_of, "codex")


def call(tool, **arguments):
    return Reply(tools=[ToolCall(tool, arguments)])


def needs_approval(command):
    wider = {"sandbox_permissions": "require_escalated", "justification": "To write"}
    return Reply(tools=[ToolCall("exec_command", {"cmd": command, **wider})])


class CodexWorld(LabWorld):
    other_model = "deepseek-official/backup-1"
    compaction_points: ClassVar = {LabWorld.main_model: 900_000, other_model: 180_000}
    failure = Reply("no", status=400)
    question = Reply(tools=[ToolCall("request_user_input", {"questions": [_QUESTION]})])
    image_block = "input_image"
    shell = "exec_command"

    @classmethod
    @asynccontextmanager
    async def around(cls, lab, routes=()):
        try:
            async with super().around(lab, routes) as world:
                yield world
        finally:  # or each later test would catch up on them all
            for thread in lab.call("thread/loaded/list")["data"]:
                with suppress(Refused):
                    lab.call("thread/archive", threadId=thread)
            lab.places.sizes.unlink(missing_ok=True)

    def in_own_words(self, reply):
        def delegate(request):
            self.model.script(self._await_subagent, session=request.session)
            return in_codexs_words(reply)

        return delegate if any(tool.name == "subagent" for tool in reply.tools) else in_codexs_words(reply)

    def _await_subagent(self, request):
        """A subagent's end wakes nobody, so the parent takes its next step only then."""
        subagent = json.loads(request.body["input"][-1]["output"])["agent_id"]
        lab.until(lambda: self.lab.turn_ends(subagent))
        return Reply(tools=[ToolCall("exec_command", {"cmd": "true"})])

    def approval(self, *, cancelled=False):
        if cancelled:
            self._tasks.start_soon(self._turn_down, len(self.lab.heard), set(self.seen.log))
        return needs_approval("true")

    async def _turn_down(self, since, earlier):
        await until(lambda: any("WaitStarted" in self.seen.kinds(each) for each in set(self.seen.log) - earlier))
        [asked] = await until(lambda: [each for each in self.lab.heard[since:] if "id" in each])
        self.lab.person.send(id=asked["id"], result={"decision": "decline"})

    def news_in(self, request):
        return "\n".join(request.user_messages[2:])

    def conversation_in(self, request):
        return [{name: value for name, value in item.items() if name != "id"} for item in request.body["input"]]

    def make_host(self):
        return CodexHost(self.lab.home, self.lab.codex_home)

    async def _do(self, action, *arguments, **named):
        return await anyio.to_thread.run_sync(partial(action, *arguments, **named))

    async def say(self, session, text, *, steer=False):
        await self._do(self.lab.prompt, session, text)

    async def stop(self, session):
        """At rest Esc does nothing, so there the person has only `watchkeeper stop`."""
        if not await self._do(self.lab.press_esc, session):
            await self.host.stop(session)

    async def restrict(self, session):
        await self._do(self.lab.call, "thread/settings/update", threadId=session, sandboxPolicy={"type": "readOnly"})

    async def archive(self, session):
        await self._do(self.lab.call, "thread/archive", threadId=session)

    async def delete(self, session, message):
        raise NotImplementedError

    async def set_goal(self, session, objective, rounds):
        await self._do(self.lab.call, "thread/goal/set", threadId=session, objective=objective, origin="user")

    async def goal(self, session):
        goal = self.lab.call("thread/goal/get", threadId=session)["goal"]
        active = "armed" if self.lab.about(session)["status"]["type"] == "active" else "disarmed"
        return goal and (goal["objective"], None, active if goal["status"] == "active" else goal["status"])

    async def inbox(self, session):
        """What no request has had: by Codex's record, and then by the journal. A step at the gate has claimed it."""
        marks, unread = journal.marks_in(self.lab.places.journal(session)), []
        texts = {letter.id: letter.parts[0]["text"] for mark in marks for letter in mark.letters}
        for item in self.lab.items(session, "UserMessage"):
            texts[item["id"]] = item["content"][0]["text"]
            unread += item["client_id"].split("+") if item.get("client_id") else [item["id"]]
        heard = "\n".join(request.user_text for request in self.model.requests(session=session))
        gone = {name for mark in marks if mark.type == "gave" for name in mark.ids}
        is_busy = self.lab.about(session)["status"]["type"] == "active"
        gone |= {name for name in unread if is_busy or texts[name] in heard}
        declared = [mark.ids for mark in marks if mark.type == "declared"][-1:]
        moved = [letter.id for mark in marks if mark.type == "moved" for letter in mark.letters]
        return [texts[name] for name in dict.fromkeys([*unread, *sum(declared, ()), *moved]) if name not in gone]

    async def notices(self, session):
        shown = [each["aggregated_output"] for each in self.lab.items(session, "CommandExecution")]
        hooks = (each["params"] for each in self.lab.heard if each["method"] == "hook/completed")
        return shown + [line["text"] for ran in hooks if ran["threadId"] == session for line in ran["run"]["entries"]]

    async def turns_ended(self, session):
        return len(await self._do(self.lab.turn_ends, session))

    async def is_loaded(self, session):
        return session in self.lab.call("thread/loaded/list")["data"]

    def is_on_disk(self, session, text):
        return text in self.lab.places.journal(session).read_text()

    def back_up(self):
        """A backup has no journals, so a restore leaves them as they are."""
        return lambda: None


async def sandboxed(world, directory, *replies):
    narrow = {"sandbox_workspace_write": {"exclude_slash_tmp": True, "writable_roots": [str(directory / "more")]}}
    session = world.lab.open_session(cwd=str(directory), sandbox="workspace-write", config=narrow)
    world.model.script(*replies, session=session)
    await world.say(session, "TASK!")
    return session
