"""Real opencode as a `World`."""

from functools import partial
from typing import ClassVar

import anyio

from machines.events.inputs import RequestOpened
from tests.world import LabWorld, until
from watchkeeper.demo.model import Reply, ToolCall, bash
from watchkeeper.demo.words import in_words_of
from watchkeeper.hosts.opencode.host import OpencodeHost
from watchkeeper.passes import Passes

_QUESTION = {"question": "Which?", "header": "Choice", "options": [{"label": "This", "description": "The first"}]}


class OpencodeWorld(LabWorld):
    compaction_points: ClassVar = {LabWorld.main_model: 968_000, LabWorld.other_model: 168_000}
    failure = Reply("no", status=400)
    question = Reply(tools=[ToolCall("question", {"questions": [_QUESTION]})])
    subagent_ended = "Task cancelled"
    image_block = "image_url"
    in_own_words = staticmethod(partial(in_words_of, "opencode"))

    def approval(self, *, cancelled=False):
        if cancelled:
            self._tasks.start_soon(self._turn_down, set(self.seen.log))
        return bash("true")

    async def _turn_down(self, earlier):
        def asked():
            return [each for session in set(self.seen.log) - earlier for each in self.seen.of(session, RequestOpened)]

        [opened] = await until(asked)
        await self.call("POST", f"/permission/{opened.request.key}/reply", {"reply": "reject", "message": "Not now"})

    def news_in(self, request):
        return str(request.body["messages"][-1]["content"])

    def make_host(self):
        return OpencodeHost(self.endpoint.token, Passes(self.lab.home))

    async def call(self, *request):
        return await anyio.to_thread.run_sync(partial(self.lab.call, *request))

    async def messages(self, session):
        return await self.call("GET", f"/session/{session}/message")

    async def say(self, session, text, *, steer=False):
        """As the TUI does, which sends the model that it has shown since the session was opened."""
        provider, _, name = self.main_model.partition("/")
        model = {"providerID": provider, "modelID": name}
        await anyio.to_thread.run_sync(partial(self.lab.prompt, session, text, agent="build", model=model))

    async def stop(self, session):
        await self.call("POST", f"/session/{session}/abort")

    async def restrict(self, session):
        rule = {"permission": "bash", "pattern": "*", "action": "ask"}
        await self.call("PATCH", f"/session/{session}", {"permission": [rule]})

    async def archive(self, session):
        await self.call("PATCH", f"/session/{session}", {"time": {"archived": 1}})

    async def delete(self, session, message):
        [found] = [each for each in await self.messages(session) if message in str(each)]
        for part in found["parts"]:
            await self.call("DELETE", f"/session/{session}/message/{part['messageID']}/part/{part['id']}")

    async def inbox(self, session):
        messages = await self.messages(session)
        answered = [each["info"]["parentID"] for each in messages if each["info"]["role"] == "assistant"]
        start = [each["info"]["id"] for each in messages].index(answered[-1]) + 1 if answered else 0
        return _texts(messages[start:], ignored=False)

    async def notices(self, session):
        return _texts(await self.messages(session), ignored=True)

    async def turns_ended(self, session):
        return len(self.lab.turn_ends(session))

    async def is_loaded(self, session):
        """opencode keeps nothing of a session in memory, unless it runs."""
        return session in await self.call("GET", "/session/status")

    def is_on_disk(self, session, text):
        """It answers from its database."""
        return text in str(self.lab.messages(session))

    def back_up(self):
        """The plugin keeps nothing in our home."""
        return lambda: None


def _texts(messages, *, ignored):
    parts = (part for each in messages if each["info"]["role"] == "user" for part in each["parts"])
    shown = (part for part in parts if part["type"] == "text" and not part.get("synthetic"))
    return [part["text"] for part in shown if part.get("ignored", False) == ignored]
