"""A simulated DSH: turns, tools, goals, jobs, and its own death. The contract suite holds it to the real one."""

import json
import math
from itertools import count

from tests.simulation.inbox import confirm_deletion
from tests.simulation.session import BACKUP, MAIN, STEP, TEXT_ONLY, TURN, Session, is_from_person, is_ours, text_of
from watchkeeper.demo.script import Request

# Each model's window, and the tokens that it reserves for its reply.
MODELS = {MAIN: (1_000_000, 256_000), TEXT_ONLY: (1_000_000, 256_000), BACKUP: (200_000, 8000)}
RATIO, HEADROOM = 0.8, 65_536
POLL_S = 0.005
_WRITE_BEHIND_S = 0.2
_STREAM_IDLE_S = 600  # DSH gives up on a silent provider by itself in the end
_CODES = {400: "INVALID_REQUEST", 401: "AUTH", 402: "QUOTA", 413: "CONTEXT_WINDOW_EXCEEDED", 429: "RATE_LIMIT"}


def _usage(session, reply):
    return {"inputTokens": reply.input_tokens or session.used + 20, "outputTokens": 10}


class Refusal(Exception):
    def __init__(self, message, code="error"):
        super().__init__(message)
        self.code = code


def sleep_only(command):
    """A shell that knows `sleep SECONDS`."""
    yield float(command.split()[1])
    return ""


def gauge_of(model):
    window, reserved = MODELS[model]
    return {"model": model, "window": window, "reserved": reserved, "ratio": RATIO, "headroom": HEADROOM}


def failure_of(reply):
    if reply.status is None:
        return {"code": "STREAM_CLOSED", "message": "The stream ended early"} if reply.fault else None
    failure = {"code": _CODES.get(reply.status, "SERVER"), "status": reply.status, "message": reply.text}
    wait_s = reply.headers.get("retry-after")
    return failure | ({"providerRetryAfterMs": int(wait_s) * 1000} if wait_s else {})


class Dsh:
    def __init__(self, agenda, model, shell=sleep_only):
        """`model` answers a `Request` with a `Reply`. `shell` is a generator function that returns the output."""
        self.agenda, self.model, self.shell = agenda, model, shell
        self.sessions = {}
        self.up = True
        self.deaths = 0
        self.killed = set()  # the jobs and subagents that died with it
        self.plugin = None
        self.lost = []  # (session, event) for the ends of logs that crashes took
        self._processes = []
        self._ids = count(1)

    def spawn(self, steps):
        self._processes.append(self.agenda.spawn(steps))
        return self._processes[-1]

    def create(self, directory, name=None, *, subagent=False):
        name = name or f"session-{next(self._ids)}"
        self.sessions[name] = Session(name, directory, self.agenda, self.plugin.heard, subagent=subagent)
        return self.load(name)

    def find(self, name):
        if name not in self.sessions:
            raise Refusal(f"DSH has no session {name}.")
        return self.sessions[name]

    def load(self, name):
        session = self.find(name)
        if not session.loaded:
            session.loaded = True
            session.append("session/end-seed", {})
            self.plugin.meet(session)
        return session

    def message(self, text, kind):
        return {"id": f"m{next(self._ids)}", "content": [{"type": "text", "text": text}], "source": {"kind": kind}}

    def prompt(self, session, target, message):
        session.add(target, message)
        if not session.turn_open:
            self._start_turn(session)

    # What a person can do

    def say(self, name, text, *, steer=False):
        message = self.message(text, "user")
        self.prompt(self.load(name), STEP if steer else TURN, message)
        return message["id"]

    def stop(self, name):
        session = self.sessions[name]
        if not session.loaded:
            return
        if not session.turn_open:
            self.plugin.mark_stop(session, len(session.events))
            return
        if session.armed:
            self.change_goal(session, phase="paused")
        self.cancel(session, "user")

    def archive(self, name):
        session = self.sessions[name]
        session.archived = True
        if session.turn_open:
            deleted = session.waiting
            self._empty_inbox(session)
            if any(is_from_person(each) or is_ours(each) for each in deleted):
                confirm_deletion(session)
            self.stop(name)

    def _empty_inbox(self, session, **why):
        for target in (STEP, TURN):
            session.splice(target, 0, len(session.inbox[target]), outcome="canceled", **why)

    def answer(self, name):
        if self.sessions[name].waiting_on_person:
            self.sessions[name].process.wake()

    def set_goal(self, session, objective, rounds, *, armed=True):
        session.append(
            "goal/change", {"goal": {"objective": objective, "max": rounds, "started": 0, "phase": "active"}}
        )
        session.armed = armed
        self.drive_goal(session)

    def change_goal(self, session, **changes):
        session.armed = False
        session.append("goal/change", {"goal": session.goal | changes})

    def drive_goal(self, session):
        if session.armed and not session.turn_open:
            if session.goal["started"] < session.goal["max"]:
                prompt = self.message(f"Go on with the goal: {session.goal['objective']}", "goal")
                prompt["source"]["round"] = session.goal["started"] + 1
                self.prompt(session, TURN, prompt)
            else:
                self.change_goal(session, phase="blocked", blockedReason={"code": "round-limit"})

    # Death

    def quit(self):
        for session in self.sessions.values():
            if session.loaded:
                self._empty_inbox(session, shutdown=True)
                if session.turn_open:
                    self.cancel(session, "disposed")
                session.flush()
        self.plugin.drain_all()
        self.kill(lambda low, high: high)

    def kill(self, pick):
        """`pick(low, high)` says how many events of a log had reached the disk."""
        self.up = False
        self.deaths += 1
        self.plugin.die()
        for process in self._processes:
            process.kill()
        self._processes.clear()
        for session in self.sessions.values():
            events, written = session.events, self.agenda.passed - _WRITE_BEHIND_S
            safe = max([session.on_disk, *(event["seq"] + 1 for event in events if event["passed"] < written)])
            kept = pick(safe, len(events))
            self.lost += [(session.id, event) for event in events[kept:]]
            del events[kept:]
            self.killed.update(session.jobs, session.children)
            session.reload()
            if session.turn_open:
                self._close(session, {"kind": "interrupted"}, "TOOL_OUTCOME_UNKNOWN", events[-1]["time"])
            session.flush()

    def start(self):
        self.up = True

    # Turns

    def cancel(self, session, by):
        session.process.kill()
        self.plugin.cancelled(session, by)
        if session.waiting_on_person:
            self.plugin.tell_request(session, ending={})
        if session.approval:
            decided = {"id": session.approval, "outcome": "cancelled", "shutdown": by == "disposed"}
            session.append("approval/decided", decided)
        self._close(session, {"kind": "aborted", "reason": {"kind": by}}, "ABORTED")

    def _close(self, session, reason, tool_code="", time=None):
        session.at_gate, session.waiting_on_person = None, None
        for call in list(session.open_calls):
            result = {"message": {"toolCallId": call, "isError": True, "content": []}, "error": {"code": tool_code}}
            session.append("tool/result", result, time=time)
        session.append("turn/end", {"turn": session.turn, "reason": reason}, time=time)

    def _start_turn(self, session):
        session.append("turn/start", {"turn": session.turn + 1})
        session.process = self.spawn(self._turn(session, self._claim(session) + session.splice(TURN, 0, 1)))

    def _claim(self, session):
        return session.splice(STEP, 0, len(session.inbox[STEP]))

    def _turn(self, session, claimed):
        reason = yield from self._steps(session, claimed)
        self._close(session, reason)
        if reason["kind"] != "completed":
            session.armed = False
        if session.waiting and reason["kind"] in ("completed", "max-tokens"):  # or else the inbox stays parked
            self._start_turn(session)
        else:
            self.drive_goal(session)

    def _steps(self, session, claimed):
        kind = "completed"
        for step in count(1):
            if (yield from self.plugin.holds(session, step, claimed)) or session.archived:
                return {"kind": "blocked"}
            session.flush()
            window, reserved = MODELS[session.model]
            if session.used >= min(window * RATIO, window - reserved - HEADROOM):
                yield from self.compact(session)
            session.at_gate = None
            session.append("step/start", {})
            for message in claimed:
                session.append("user/message", message)
                if not session.title and message["source"]["kind"] == "user":
                    session.append("session/title", {"title": text_of(message)[:80]})
            session.asked = session.model
            reply = yield from self.ask_model(session)
            if failure := failure_of(reply):
                begun = [{"chunk": {"type": "text-delta"}}] if reply.fault == "eof" else []
                session.append("assistant/attempt", {"stream": begun})
                return {"kind": "error", "error": failure}
            yield from self._act_on(session, step, reply)
            kind = "max-tokens" if reply.stop_reason else kind
            if not reply.tools and not session.inbox[STEP]:
                return {"kind": kind}
            claimed = self._claim(session)
        raise AssertionError

    def ask_model(self, session, instruction=None, max_tokens=None, model=None, purpose="brief"):
        extra = [self.message(instruction, "user")] if instruction else []
        messages = session.context + extra
        reply = self.model(
            Request(
                time=self.agenda.now() / 1000,
                model=(model or session.model).partition("/")[2],
                session=session.id,
                summary=bool(instruction),
                tokens=session.used + 20,
                user_messages=[text_of(message) for message in messages],
                body={"messages": messages, "tools": [], "max_tokens": max_tokens},
            )
        )
        while reply.hold and not reply.hold.is_set():
            yield POLL_S
        yield _STREAM_IDLE_S if reply.fault == "stall" else reply.delay_s or POLL_S
        if (instruction or session.parent) and not failure_of(reply):
            self.plugin.count(session, purpose, model or session.model, _usage(session, reply))
        return reply

    def compact(self, session):
        """Returns the failure, if any."""
        session.append("compaction/start", {})
        before, reply = session.used, (yield from self.ask_model(session, "Compact the history.", purpose="compaction"))
        failure = failure_of(reply)
        sizes = {"before": before, "usedTokens": reply.input_tokens or before // 4}
        session.append("compaction/end", {"error": failure["message"]} if failure else sizes)
        return failure

    def _act_on(self, session, step, reply):
        calls = [(f"call-{next(self._ids)}", tool) for tool in reply.tools]
        content = [{"type": "tool-call", "id": call, "name": tool.name} for call, tool in calls]
        source = dict(zip(("provider", "model"), session.asked.split("/", 1), strict=True))
        finish = {"type": "finish", "reason": {"kind": "max-tokens" if reply.stop_reason else "stop"}}
        session.append(
            "assistant/message",
            {
                "turn": session.turn,
                "step": step,
                "usage": _usage(session, reply),
                "message": {"content": [{"type": "text", "text": reply.text}, *content], "source": source},
                "stream": [{"chunk": finish}],
            },
        )
        for call, tool in calls:
            session.append("tool/call", {"callId": call, "name": tool.name, "arguments": json.dumps(tool.arguments)})
            output = yield from self._run_tool(session, tool.name, tool.arguments)
            result = {"toolCallId": call, "content": [{"type": "text", "text": output}]}
            meta = {"operation": "create"} if tool.name == "write" else None
            session.append("tool/result", {"message": result, "meta": meta})

    def _run_tool(self, session, name, arguments):
        if "sandbox_permissions" in arguments:
            session.append("approval/asked", {"id": f"approval-{next(self._ids)}"})
            outcome = "cancelled"
            if arguments.get("justification") != "CANCELLED":
                outcome = yield from self._wait_on_person(session, "allowed-once", toolName=name, calls=[arguments])
            session.append("approval/decided", {"id": session.approval, "outcome": outcome})
        yield from self.plugin.before_tools(session)
        if name == "ask_user_question":
            return json.dumps((yield from self._wait_on_person(session, {"answers": []}, **arguments)))
        elif name == "todo_write":
            session.append("todo/write", arguments)
        elif name == "subagent":
            self.spawn(self._subagent(session, arguments["prompt"]))
        elif arguments.get("run_in_background"):
            notice = self.message(f"A job has finished: {arguments['command']}", "tool-jobs")
            session.jobs[notice["id"]] = arguments["command"]
            self.spawn(self._job(session, notice))
        elif name == "bash":
            return (yield from self.shell(arguments["command"]))
        return "{}"

    def _wait_on_person(self, session, result, **asked):
        """`result` is what the person answers in DSH's own page."""
        session.waiting_on_person = wait = {"asked": {"key": f"request-{next(self._ids)}", **asked}, "result": result}
        self.plugin.tell_request(session)
        yield math.inf
        self.plugin.tell_request(session, ending={"result": wait["result"], "relayed": "relayed" in wait})
        session.waiting_on_person = None
        return wait["result"]

    def _job(self, session, notice):
        yield from self.shell(session.jobs[notice["id"]])
        del session.jobs[notice["id"]]
        self.prompt(session, STEP, notice)

    def _subagent(self, parent, prompt):
        child = self.create(parent.directory, subagent=True)
        child.parent = parent
        self.say(child.id, prompt)
        parent.children.append(child.id)
        while child.turn_open:
            yield POLL_S
        parent.children.remove(child.id)
        self.prompt(parent, STEP, self.message(f"Subagent {child.id} has finished.", "subagent-settled"))
