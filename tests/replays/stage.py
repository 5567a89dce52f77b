"""What a scene is played with: the whole product on a real host, and a person's few moves."""

import time
import uuid
from contextlib import contextmanager, suppress

import psutil

from machines.events.decisions import NoteMoved
from tests.lab import until
from watchkeeper.demo.model import Reply, ToolCall
from watchkeeper.demo.words import in_words_of

SCENES = {}

QUESTION = Reply(tools=[ToolCall("ask_user_question", {"questions": [{"id": "a", "question": "Which database?"}]})])


def scene(lab="dsh", prefix="", /, **tables):
    """Register a function whose name, after `prefix`, is the recording's. Keywords are tables of config.toml."""

    def register(play):
        recovery = {"delay_s": 0.1, "cooldown_s": 0, "stagger_s": 0} | tables.get("recovery", {})
        SCENES[(prefix + play.__name__).replace("_", "-")] = lab, play, tables | {"recovery": recovery}
        return play

    return register


class Stage:
    def __init__(self, product):
        self.product, self.lab, self.model = product, product.lab, product.model
        self.first = self.session = None

    def script(self, *replies):
        self.model.script(*(each if callable(each) else in_words_of(self.lab.host, each) for each in replies))

    def begin(self, *replies, task="Port the parser to the new AST"):
        self.script(*replies)
        self.first = self.session = self.lab.open_session(task)

    def asked(self, count, *, summary=False):
        until(lambda: len(self.model.requests(summary=summary)) >= count, f"request {count}")

    def reaches(self, phase, times=1):
        until(lambda: self.product.phases(self.session).count(phase) >= times, f"{phase}, time {times}", 30)

    def rests(self, turn=1):
        until(lambda: self.product.rests(self.session).turn.number >= turn, f"turn {turn} to end", 30)

    def logs(self, kind, count=1):
        until(lambda: len(self.product.events(self.session, kind)) >= count, kind.__name__, 30)

    def dsh_ends_turn(self, turn):
        until(lambda: len(self.lab.turn_ends(self.session)) >= turn, f"DSH to end turn {turn}", 30)

    def in_dsh_inbox(self, message):
        until(lambda: message in str(self.lab.events(self.session, "agent/inbox/spliced")), "the delivery", 30)

    def passes(self, moment_ms):
        until(lambda: time.time() * 1000 > moment_ms)

    @contextmanager
    def dsh_frozen(self):
        """Holds open a moment that is otherwise over in milliseconds."""
        dsh = self.lab.launcher.find()
        dsh.suspend()
        try:
            yield
        finally:
            with suppress(psutil.NoSuchProcess):
                dsh.resume()

    def follow(self):
        """Go on with the successor."""
        self.session = self.product.successor(self.session)

    def post(self, path, **body):
        response = self.product.api("POST", f"/api/sessions/{self.session}/{path}", json=body)
        assert response.status_code < 500, response.text
        return response

    def say(self, text):
        self.lab.prompt(self.session, text)

    def press_stop(self):
        self.lab.press_stop(self.session)

    def delete(self, message):
        """From the queue in DSH's own page."""
        request = {"sessionId": self.session, "itemId": message, "action": {"kind": "remove"}}
        self.lab.call("session/updateQueue", request=request)

    def answer(self, text):
        self.lab.answer("a", custom=text)

    def slash(self, line):
        self.lab.call("commands/execute", agentId=self.session, line=line, submittedAttachments=[])

    def note(self, text, **more):
        note = f"wk-{uuid.uuid4().hex[:12]}"
        self.post("notes", id=note, text=text, **more)
        return note

    def note_is(self, note, status):
        def latest():
            moves = [moved.status for moved in self.product.events(self.session, NoteMoved) if moved.note == note]
            return moves[-1:] == [status]

        until(latest, f"the note to be {status}", 30)
