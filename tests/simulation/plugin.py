"""The simulated plugin's side of the wire: the feed of events, the gate, and answering calls."""

from itertools import count
from types import GeneratorType

from tests.simulation import inbox
from tests.simulation.delivery import first_unseen, mark_of
from tests.simulation.dsh import Refusal, gauge_of
from tests.simulation.operations import Operations
from tests.simulation.session import SPLICED, is_from_person, is_ours

PATIENCE_S = 3
_FED = {SPLICED, "turn/start", "turn/end", "session/title", "compaction/end", "assistant/message"}
_FED |= {"tool/call", "tool/result", "approval/asked", "approval/decided", "assistant/attempt"}
_FED |= {"todo/write", "goal/change", "model/selection"}


def _is_fed(event):
    is_read = event["type"] == "user/message" and is_ours(event["data"])
    return event["type"] in _FED or is_read or mark_of(event) == ["stopped"]


class Plugin(Operations):
    def __init__(self, dsh, attachments):
        super().__init__(dsh, attachments)
        dsh.plugin = self
        self.socket = None
        self.repeats = lambda: False  # whether to run an effect a second time
        self._unwatched = set()  # on disk
        self._calls = {}  # on disk too
        self._ids = count(1)
        self._forget()

    def _forget(self):
        self._first_pushed, self._batches = {}, {}
        self._questions, self._overdue = {}, set()
        self._missed = None
        self._running, self._announced = {}, {}

    # The connection

    def connected(self, socket):
        self.socket = socket
        self._report_missed()

    def disconnected(self, socket):
        if socket is self.socket:
            self.socket, self._first_pushed, self._batches = None, {}, {}
            for question in list(self._questions):
                self._answered(question, None)

    def die(self):
        if self.socket:
            self.socket.cut(lossy=False)
        self.socket = None
        self._forget()

    def _tell(self, op, **arguments):
        if self.socket:
            self.socket.tell({"op": op, "args": arguments})

    def receive(self, socket, frame):
        if socket is not self.socket:
            return
        if "re" in frame:
            self._answered(frame["re"], frame["value"])
            return
        arguments = frame["args"]
        effect = frame["op"] != "abortCommand" and arguments.get("id")
        key = (arguments.get("session"), effect or f"call {next(self._ids)}")
        self._running.setdefault(key, []).append((socket, frame["id"]))
        if len(self._running[key]) == 1:
            self.dsh.spawn(self._serve(key, getattr(self, f"op_{frame['op']}"), arguments))

    def _serve(self, key, operation, arguments):
        try:
            for _ in range(2 if "id" in arguments and self.repeats() else 1):
                value = operation(**arguments)
                answer = {"value": (yield from value) if isinstance(value, GeneratorType) else value}
        except Refusal as refusal:
            answer = {"error": {"message": str(refusal), "code": refusal.code}}
        self._drain(key[0])
        for socket, call in self._running.pop(key):
            socket.tell({"re": call, **answer})

    # The feed

    def heard(self, session, event):
        if event["type"] == "turn/start":
            self._unwatched.add(session.id)
        elif event["data"].get("reason") == {"kind": "completed"}:
            self._unwatched.discard(session.id)
        if not self.socket or session.subagent or not _is_fed(event):
            return
        if event["type"] == "session/title" and session.id not in self._first_pushed and not session.turn:
            return
        if event["type"] == "model/selection" and not session.turn:
            return
        self._first_pushed.setdefault(session.id, event["seq"])
        if session.id not in self._batches:
            self.dsh.agenda.after(0, self._drain, session.id)
        if event["type"] == "turn/end":
            event = event | {"data": event["data"] | {"running": self._left_running(session)}}
        self._batches.setdefault(session.id, []).append(event)

    def op_stored(self, session, turn):
        if self.dsh.sessions[session].turn == turn:
            self._unwatched.discard(session)

    def tell_request(self, session, **ending):
        if not session.subagent:
            asked = session.waiting_on_person["asked"]
            self._tell("request", session=session.id, time=self.dsh.agenda.now(), asked=asked, **ending)

    def op_answer(self, session, id, key, reply):
        found = self.dsh.sessions[session]
        if (wait := found.waiting_on_person) and wait["asked"]["key"] == key and "relayed" not in wait:
            answers = [{"selected": [], "custom": each.get("text", "")} for each in reply.get("choices", ())]
            outcomes = {"approve": "allowed-once", "deny": "rejected", "answer": {"answers": answers}}
            wait.update(result=outcomes[reply["verdict"]], relayed=True)
            self.dsh.answer(session)
            while found.waiting_on_person is wait:
                yield 0.001

    def _left_running(self, session):
        owners = [session]
        for owner in owners:
            owners += (self.dsh.sessions[old] for old, new in self.retired.items() if new == owner.id)
        return {
            "jobs": [job for each in owners for job in each.jobs],
            "subagents": [child for each in owners for child in each.children],
            "goal_armed": session.armed,
            "process": str(self.dsh.deaths),
        }

    def _drain(self, name):
        if events := self._batches.pop(name, None):
            if any(event["type"] == "user/message" for event in events):
                self.dsh.sessions[name].flush()
            self._tell("events", session=name, events=events)

    def drain_all(self):
        for name in list(self._batches):
            self._drain(name)

    def _payer(self, session):
        name = session.parent.id if session.parent else session.id
        while session.parent and self.retired.get(name):
            name = self.retired[name]
        return name

    def count(self, session, purpose, model, usage):
        call = {"number": next(self._ids), "time": self.dsh.agenda.now(), "model": model, "usage": usage}
        call["purpose"] = "subagent" if session.parent else purpose
        self._calls.setdefault(self._payer(session), []).append(call)
        self._tell("spent", session=self._payer(session), call=call)

    def op_loaded(self, since):
        if since is None:
            self._unwatched.clear()
        worked = (each for each in self.dsh.sessions.values() if (each.turn or each.waiting) and not each.subagent)
        changed = () if since is None else (each for each in self.dsh.sessions.values() if each.written_at >= since)
        wanted = self._unwatched | {each.id for each in changed}
        wanted |= {name for name, calls in self._calls.items() if since is not None and calls[-1]["time"] >= since}
        found = [each for each in worked if each.loaded or each.id in wanted]
        for each in found:
            self.learn_retirement(each)
        return [each.id for each in found]

    def op_read(self, session, cursor, since=None):
        found = self.dsh.sessions.get(session)
        if not found or found.subagent:
            return {"events": [], "unseen": 0, "subagent": bool(found)}
        found.flush()
        past = found.events[: self._first_pushed.get(session)]
        unseen = min(first_unseen(found, cursor), len(past)) if cursor else len(past)
        old = (event for event in past[:unseen] if cursor or since is None or event["time"] <= since)
        start = max((event["seq"] for event in old if event["type"] == "turn/start"), default=-1)
        events = [
            event | {"data": event["data"] | {"shutdown": inbox.emptied_at_shutdown(found, event)}}
            if event["data"].get("outcome") == "canceled"
            else event
            for event in past
            if _is_fed(event) and (event["seq"] >= start or event["type"] in (SPLICED, "session/title"))
        ]
        tip = {"seq": past[-1]["seq"], "time": past[-1]["time"]} if past else {"seq": -1, "time": 0}
        self.learn_retirement(found)
        if cursor and all(event["type"] != "turn/start" for event in found.events[unseen:]):
            self._unwatched.discard(session)
        return {"directory": found.directory, "events": events, "unseen": unseen, "tip": tip} | {
            "predecessor": next((old for old, successor in self.retired.items() if successor == session), None),
            "successor": self.retired.get(session),
            "running": self._left_running(found),
            "model": found.model if found.turn_open else None,
            "calls": [call for call in self._calls.get(session, ()) if not cursor or call["number"] > cursor["call"]],
            "requests": [found.waiting_on_person["asked"]] if found.waiting_on_person else [],
            "unwatched": session in self._unwatched and session not in self._first_pushed,
        }

    # The gate

    def meet(self, session):
        inbox.keep_ours_in_order(session)
        self.learn_retirement(session)

    def cancelled(self, session, by):
        if session.at_gate and by != "disposed":
            inbox.put_back(session, session.at_gate)

    def holds(self, session, step, messages):
        if session.subagent:
            if not (session.parent and self.socket) or self._overdue:
                return False
            arguments = {"session": self._payer(session), "time": self.dsh.agenda.now(), "model": session.model}
            return (yield from self._answer_to(session, "subagentGate", arguments)) is True
        by_person, verdict = any(map(is_from_person, messages)), None
        if self.socket and not self._overdue:
            session.at_gate = messages
            verdict = yield from self._ask(session, step, by_person)
        if verdict not in (None, "unchecked"):
            self._unwatched.discard(session.id)
        if verdict is True or session.id in self.retired:
            inbox.put_back(session, messages)
            if by_person and verdict is None:
                self.say(session, "kept", [message for message in messages if is_from_person(message)][-1]["id"])
            return True
        if verdict is None:
            self._missed = self._missed or {"since": self.dsh.agenda.now(), "steps": 0}
            self._missed["steps"] += 1
        return False

    def before_tools(self, session):
        if (
            self.socket
            and not self._overdue
            and not session.subagent
            and self._announced.get(session.id) != session.turn
        ):
            self._announced[session.id] = session.turn
            self._drain(session.id)
            yield from self._answer_to(session, "beforeTools", {"session": session.id, "time": self.dsh.agenda.now()})

    def _ask(self, session, step, by_person):
        session.flush()
        self._drain(session.id)
        arguments = {"session": session.id, "time": self.dsh.agenda.now(), "turn": session.turn, "step": step}
        arguments |= {"byPerson": by_person, "goalArmed": session.armed, "used": session.used} | gauge_of(session.model)
        arguments["background"] = bool(session.jobs)
        return (yield from self._answer_to(session, "gate", arguments))

    def _answer_to(self, session, op, arguments):
        question, verdicts = next(self._ids), []
        self._questions[question] = session.process, verdicts
        self.socket.tell({"id": question, "op": op, "args": arguments})
        yield PATIENCE_S
        if not verdicts:
            self._overdue.add(question)
        return verdicts[0] if verdicts else None

    def _answered(self, question, verdict):
        process, verdicts = self._questions.pop(question)
        if question in self._overdue:
            self._overdue.remove(question)
            self._report_missed()
        else:
            verdicts.append(verdict)
            process.wake()

    def _report_missed(self):
        if self._missed and self.socket and not self._overdue:
            self._tell("missed", **self._missed)
            self._missed = None
