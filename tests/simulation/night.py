"""One seeded night: agents work while providers, processes, disks, clocks and people do their worst. Then all heals."""

import random
from contextlib import suppress
from itertools import count
from typing import NamedTuple

import anyio
from msgspec.structs import replace

from actors.host import HostUnavailable
from actors.supervisor import CommandDeclined
from eventstore.log import StorageError
from machines import asking
from machines.events import inputs as i
from machines.events.system import HostJoined
from machines.policy.settings import Alerts, Budget, Checks, Handoff, Policy, Recovery, Rule
from machines.session.owed import is_settled
from tests.simulation import inbox
from tests.simulation.dsh import MODELS
from tests.simulation.session import BACKUP, MAIN, PROJECT, TEXT_ONLY, is_ours
from watchkeeper.demo.script import Reply, ToolCall, bash

_ERRORS = (
    *[Reply("Slow down", status=429, headers={"retry-after": "12"}), Reply("Overloaded", status=503)] * 4,
    *[Reply("This model's maximum context length is 9 tokens.", status=413)] * 2,
    Reply("Invalid API key", status=401),
    Reply("Insufficient balance", status=402),
    Reply("Hm", fault="eof"),
    Reply(fault="queued"),
    Reply("Slow down", status=429, headers={"retry-after": "400"}),
    Reply("No such parameter", status=400),
)
_QUESTION = Reply(tools=[ToolCall("ask_user_question", {"questions": [{"id": "a", "question": "Which?"}]})])
_APPROVAL = Reply(tools=[ToolCall("bash", {"command": "sleep 0.1", "sandbox_permissions": "danger-full-access"})])
_WITHDRAWN = Reply(tools=[ToolCall("bash", _APPROVAL.tools[0].arguments | {"justification": "CANCELLED"})])
_RULES = (
    Rule(when="server", action="continue-with", to=BACKUP),
    Rule(when="status", codes=(429,), action="continue-with", to=TEXT_ONLY, repeats=2),
    Rule(when="server", action="handoff", max_attempts=1),
    Rule(when="transport", action="compact", max_attempts=1),
    Rule(when="rate-limit", action="stop", repeats=2),
    Rule(when="auth", action="continue", max_attempts=2, delay_s=1),
    Rule(when="any", message="overloaded", action="stop", provider="backup"),
    Rule(when="any", action="continue", max_attempts=1, delay_s=0),
)
_BUDGETS = (*[Budget()] * 4, Budget(tokens=2_000_000), Budget(tokens=300_000), Budget(hours=0.003))
_HEALING_S = 3 * 3600


class Act(NamedTuple):
    """Something that the person did or tried."""

    at: float
    tick: int
    kind: str
    session: str | None
    detail: object = None


class Night:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self._for_checks = random.Random(f"checks {seed}")
        self._has_checks = self._for_checks.random() < 0.25  # then most of its chains have one
        self.rig = None
        self.acts = []
        self.acknowledged = []  # the commands that the supervisor said were on disk
        self.errors = []  # the exceptions that the supervisor logged
        self.healed = False
        self._numbers = count(1)
        # Each night has only a few kinds of trouble, so that the rare ones meet.
        self._faults = self._some(self.FAULTS)
        self._deeds = [*self._some(self.DEEDS), Night.say]
        self._fault_share = self.random.choice([0.1, 0.4, 0.6])
        self._error_rate = self.random.choice([0, 0.1, 0.3, 0.6])
        self._fallback_error_rate = self.random.choice([0, 0.3, 0.9])
        self._growth = self.random.choice([0.01, 0.15, 0.3])
        self._spite = self.random.choice([0.02, 0.08, 0.15, 0.3])
        self._ambushes = 30

    def _some(self, choices):
        return self.random.sample(choices, self.random.choice([2, 4, 8]))

    def _pause(self):
        return self.random.choice([0.001, 0.004, 0.05, 0.5, 2, 5, 15]) * self.random.uniform(0.5, 1.5)

    def policy(self):
        pick = self.random.choice
        recovery = Recovery(
            enabled=self.random.random() > 0.03,
            rules=tuple(self.random.sample(_RULES, pick([0, 0, 1, 3]))),
            fallback_models=pick([(), (BACKUP,), (TEXT_ONLY, BACKUP), ("gone/model", TEXT_ONLY)]),
            switch_after=pick([1, 2, 3]),
            return_after_s=pick([5, 60]),
            stall_after_s=pick([20, 45]),
            max_resumes=pick([3, 100, 100]),
            max_handoffs=pick([2, 10, 10]),
        )
        return Policy(
            handoff=Handoff(
                auto=self.random.random() > 0.1, threshold=pick([0.5, 0.85]), compact_first=pick([0, 0, 1])
            ),
            recovery=recovery,
            budget=pick(_BUDGETS),
            checks=Checks(rounds=self._for_checks.choice([1, 5]), timeout_s=10),
            alerts=Alerts(waiting_after_s=10, host_down_after_s=10),
        )

    def model(self, request):
        roll, delay_s = self.random.random(), self.random.choice([0.003, 0.3, 2])
        if self.healed:
            return Reply("Done")
        if self.random.random() < (self._error_rate if MAIN.endswith(request.model) else self._fallback_error_rate):
            return self.random.choice(_ERRORS)
        if request.summary:
            text = "No time." if roll > 0.9 else "Goal: the task.\nDone: some of it.\nNext steps: the rest."
            return Reply(text, delay_s=delay_s, input_tokens=request.tokens if roll < 0.3 else None)
        window, _ = MODELS[self.rig.dsh.sessions[request.session].model]
        tokens = request.tokens + round(self.random.uniform(0, 2) * self._growth * window)
        command = f"sleep {self._pause():.3f}"
        if roll < 0.55:
            return Reply(tools=bash(command).tools, input_tokens=tokens, delay_s=delay_s)
        if roll < 0.62:
            return Reply(tools=[ToolCall("bash", {"command": command, "run_in_background": True})])
        if roll < 0.75:
            cut = Reply("Cu", stop_reason="max_tokens")
            return self.random.choice([_QUESTION, _APPROVAL, _WITHDRAWN, Reply(fault="stall"), cut])
        return Reply("Done", input_tokens=tokens, delay_s=delay_s)

    async def play(self, rig):
        self.rig = rig
        rig.latency = lambda: self.random.choice([0.001] * 20 + [0.02, 0.02, 0.3])
        rig.plugin.repeats = lambda: self.random.random() < 0.1
        rig.before_alert = self._unreliable_alert
        rig.start_supervisor()
        while not rig.reader.last_system(HostJoined):  # noqa: ASYNC110  nothing is promised of the time before
            await anyio.sleep(1)
        rig.at_boundary = self._ambush
        for _ in range(self.random.choice([1, 1, 1, 2])):
            self.random.choice([self.open_session, self.open_session, self.give_task])(None)
        for _ in range(self.random.randint(4, 14)):
            await anyio.sleep(self._pause())
            if self._has_checks and rig.dsh.sessions and self._for_checks.random() < 0.4:
                self.set_check(self._for_checks.choice(list(rig.dsh.sessions)))
            self._trouble(None)
        await anyio.sleep(self._pause())
        await self._heal()

    def _trouble(self, session):
        if self.random.random() < self._fault_share:
            fault = self.random.choice(self._faults)
            self._note(fault.__name__, None)
            fault(self)
        elif sessions := list(self.rig.dsh.sessions):
            if session not in sessions or self.random.random() < 0.1:
                session = self.random.choice(sessions + sessions[-2:] * 2)
            self.random.choice(self._deeds)(self, session)

    def _ambush(self, boundary, cargo):
        """The worst moments are just before and after a decision is stored, and while its effect is on its way."""
        if isinstance(cargo, dict):
            session, weighty = cargo.get("args", {}).get("session"), cargo.get("value") or "id" in cargo.get("args", ())
        else:
            session, weighty = cargo[-1].state.session, any(commit.decisions for commit in cargo)
        if self._ambushes and self.random.random() < self._spite * (2 if weighty else 0.3):
            self._ambushes -= 1
            self._note(f"({boundary})", session)
            for _ in range(self.random.choice([1, 1, 2, 3])):
                self._trouble(session)

    async def _unreliable_alert(self):
        await anyio.sleep(0.1)
        if not self.healed and self.random.random() < 0.3:
            raise OSError("The alert service is down.")

    async def _heal(self):
        rig, self._ambushes, self.healed = self.rig, 0, True
        self._note("heal", None)
        await anyio.sleep(0.01)
        rig.disk_full = False
        rig.start_dsh()
        rig.start_supervisor()
        await anyio.sleep(1)
        if rig.supervisor.all_paused:
            rig.supervisor.pause_all(False)
        deadline, calm = rig.agenda.elapsed + _HEALING_S, 0
        while calm < 2 and rig.agenda.elapsed < deadline:
            for name, session in rig.dsh.sessions.items():
                if session.waiting_on_person:
                    self.answer(name)
                    rig.agenda.after(1, rig.dsh.answer, name)
                if (state := rig.supervisor.state(name)) and state.chain.paused and state.phase != "handed-off":
                    self.resume(name)
            await anyio.sleep(15)
            busy = any(session.turn_open or session.jobs for session in rig.dsh.sessions.values())
            calm = 0 if busy or self.restless() else calm + 1

    def restless(self):
        """The sessions for which the supervisor still has something in mind."""
        states = filter(None, map(self.rig.supervisor.state, self.rig.supervisor.watchers["dsh"].unsettled()))
        # A job's result waits for as long as its chain is stopped.
        return [s for s in states if not is_settled(replace(s, chain=replace(s.chain, arrivals=())))]

    def _note(self, kind, session, detail=None):
        self.acts.append(Act(self.rig.agenda.elapsed, self.rig.agenda.tick(), kind, session, detail))

    def _later(self, action, *arguments):
        self.rig.agenda.after(max(0.01, self._pause()), action, *arguments)

    # Faults

    def kill_supervisor(self):
        self.rig.kill_supervisor()
        self._later(self.rig.start_supervisor)

    def terminate_supervisor(self):
        self.rig.quit_supervisor(by_person=False)
        self._later(self.rig.start_supervisor)

    def ctrl_c(self):
        self.rig.quit_supervisor(by_person=True)
        self._later(self.rig.start_supervisor)

    def kill_dsh(self):
        if self.rig.dsh.up:
            self.rig.dsh.kill(self.random.randint)
            self.rig.agenda.after(1 + self._pause(), self.rig.start_dsh)

    def quit_dsh(self):
        if self.rig.dsh.up:
            self.rig.dsh.quit()
            self.rig.agenda.after(1 + self._pause(), self.rig.start_dsh)

    def drop_connection(self):
        if self.rig.socket:
            self.rig.socket.cut(lossy=True)

    def freeze(self):
        if self.rig.socket:
            self.rig.socket.freeze(self.random.uniform(1, 12))

    def fill_disk(self):
        self.rig.disk_full = True
        self._later(setattr, self.rig, "disk_full", False)

    def set_clock(self):
        self.rig.agenda.jump(self.random.choice([-3600, -90, -2, 2, 90]))

    def close_lid(self):
        self.rig.agenda.jump(self.random.choice([600, 3600, 10 * 3600]))

    FAULTS = (
        *(kill_supervisor, kill_supervisor, terminate_supervisor, ctrl_c, kill_dsh, kill_dsh, quit_dsh),
        *(drop_connection, freeze, fill_disk, set_clock, close_lid),
    )

    # What the person does in DSH

    def open_session(self, _):
        if self.rig.dsh.up:
            self.say(self.rig.dsh.create(PROJECT).id)

    def say(self, session):
        if self.rig.dsh.up and not self.rig.dsh.sessions[session].archived:
            self._note("say", session, text := f"Message {next(self._numbers)}")
            self.rig.dsh.say(session, text, steer=self.random.random() < 0.5)

    def stop(self, session):
        if self.rig.dsh.up:
            self._note("stop", session)
            self.rig.dsh.stop(self.rig.dsh.load(session).id)

    def archive(self, session):
        if self.rig.dsh.up:
            self._note("archive", session)
            found = self.rig.dsh.sessions[session]
            for message in filter(is_ours, found.waiting if found.turn_open else ()):  # it empties the inbox
                self._note("delete", session, message["id"])
            self.rig.dsh.archive(session)
            self._later(setattr, found, "archived", False)

    def answer(self, session):
        """In DSH's page, and at the same time through us whatever the log shows as open. People look where that is."""
        states = filter(None, map(self.rig.supervisor.state, self.rig.dsh.sessions)) if self.rig.supervisor else ()
        state = next((each for each in states if each.chain.requests), None)
        session = state.session if state else session
        self.rig.agenda.after(0.002 * (len(self.acts) % 2), self.rig.dsh.answer, session)
        for request in (each.request for each in state.chain.requests) if state else ():
            reply = asking.Reply(
                verdict="approve" if request.kind == "approval" else "answer", choices=(asking.Choice(),)
            )
            self._ask(session, i.AnswerGiven, request=request.id, reply=reply)

    def delete_ours(self, session):
        found = self.rig.dsh.sessions[session]
        if self.rig.dsh.up and (ours := [message["id"] for message in found.waiting if is_ours(message)]):
            self._note("delete", session, ours[0])
            inbox.delete(self.rig.dsh.load(session), ours[0])

    def set_goal(self, session):
        if self.rig.dsh.up and not self.rig.dsh.sessions[session].goal:
            self._note("goal", session)
            self.rig.dsh.set_goal(self.rig.dsh.load(session), "Ship", 3)

    # What the person asks of the supervisor, routed as the API routes it

    def _ask(self, session, kind, *, to_chain=False, **fields):
        self.rig.in_supervisor(self._request, session, kind, to_chain, fields)

    async def _request(self, supervisor, session, kind, to_chain, fields):
        with suppress(CommandDeclined, StorageError, HostUnavailable):
            if session is None and supervisor.is_up("dsh"):
                session = await supervisor.host().open_session(PROJECT)
            if session and (kind is i.TaskGiven or supervisor.log.reader.session(session)):
                command = kind(at=supervisor.now(), **fields)
                self._note(kind.__name__, session, command)
                await (supervisor.tell_chain if to_chain else supervisor.command)(session, command)
                self.acknowledged.append(command)

    def give_task(self, _):
        self._ask(None, i.TaskGiven, text=f"Task {next(self._numbers)}")

    def write_note(self, session):
        number, start = next(self._numbers), self.random.random() < 0.25
        self._ask(session, i.NoteWritten, to_chain=True, note=f"wk-note-{number}", text=f"Note {number}", start=start)

    def cancel_note(self, _):
        if notes := [act for act in self.acts if act.kind == "NoteWritten"]:
            self._ask(notes[-1].session, i.NoteCancelAsked, to_chain=True, note=notes[-1].detail.note)

    def set_check(self, session):
        pick = self._for_checks.choice
        command = f"sleep {pick([0.004, 0.5, 5, 15])}; {pick(['exit 1', 'flaky'])}"
        self._ask(session, i.CheckSet, to_chain=True, command=pick([*[command] * 9, ""]))

    def hand_off(self, session):
        self._ask(session, i.HandoffAsked)

    def call_off(self, session):
        self._ask(session, i.HandoffCancelAsked)

    def pause(self, session):
        self._ask(session, i.PauseAsked, to_chain=True)

    def resume(self, session):
        self._ask(session, i.ResumeAsked)

    def pause_all(self, _):
        async def toggle(supervisor):
            with suppress(StorageError):
                supervisor.pause_all(not supervisor.all_paused)

        self._note("pause-all", None)
        self.rig.in_supervisor(toggle)

    def edit_config(self, _):
        async def reload(supervisor):
            supervisor.adopt(self.rig.policy)

        self._note("config", None)
        self.rig.policy = self.policy()
        self.rig.in_supervisor(reload)

    DEEDS = (
        *(open_session, say, stop, stop, answer, delete_ours, set_goal, give_task, write_note, write_note, write_note),
        *(archive, cancel_note, hand_off, hand_off, call_off, pause, resume, resume, pause_all, edit_config),
    )
