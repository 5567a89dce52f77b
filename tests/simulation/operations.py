"""What the simulated plugin does when the supervisor calls. Arguments keep the wire's names."""

from tests.simulation.delivery import Delivery, is_stop
from tests.simulation.dsh import MODELS, Refusal, failure_of, gauge_of
from tests.simulation.session import SPLICED, TEXT_ONLY, is_ours

_LIMITS = {"maxImagesPerMessage": 20, "maxImageBytes": 20 << 20, "maxMessageImageBytes": 200 << 20}
_LIMITS |= {"maxImageDimension": 8192, "maxImagePixels": 64_000_000, "mediaTypes": ["image/png"]}
_NOT_PROGRESS = (SPLICED, "command/", "session/", "goal/", "model/", "assistant/attempt")


def is_used(session):
    has_ours = any(is_ours(message) for change in session.all(SPLICED) for message in change["inserted"])
    return session.turn or has_ours or any(map(is_stop, session.events))


class Operations(Delivery):
    def __init__(self, dsh, attachments):
        super().__init__(dsh, attachments)
        self.successors = {}  # each with the session that it was made from

    def op_ping(self):
        return True

    def op_abortCall(self, call):
        pass

    def op_runCommand(self, session, id, command, timeoutMs):
        """It knows `sleep N` and `exit N`, and `flaky`, which passes in every third turn."""
        agent = self.dsh.load(session)
        self.require_unarchived(agent, agent)
        if agent.turn_open:
            raise Refusal("The session is running.", "not-now")
        steps = dict(step.strip().partition(" ")[::2] for step in command.split(";"))
        wanted_ms = round(float(steps.get("sleep", 0)) * 1000)
        code = agent.turn % 3 if "flaky" in steps else int(steps.get("exit", 0))
        yield min(wanted_ms, timeoutMs) / 1000
        ended = {"exitCode": None if wanted_ms > timeoutMs else code, "timedOut": wanted_ms > timeoutMs}
        return ended | {"tookMs": min(wanted_ms, timeoutMs), "sandbox": "danger-full-access", "output": ""}

    def op_abortCommand(self, session, id):
        pass

    def op_catalog(self):
        return [gauge_of(name) for name in MODELS]

    def op_open(self, directory, title, permission):
        agent = self.dsh.create(directory)
        if title:
            agent.append("session/title", {"title": title})
            agent.flush()
        return agent.id

    def op_facts(self, session):
        found = self.dsh.sessions.get(session)
        sight = found and {"seesImages": found.model != TEXT_ONLY, "limits": _LIMITS}
        return found and {"subagent": found.subagent, "model": found.model, **sight}

    def op_history(self, session):
        found = self.dsh.find(session)
        blocks = (block for message in found.all("user/message") for block in message["content"])
        files = [block["attachment"]["attachmentId"] for block in blocks if block["type"] == "file"]
        return {
            "directory": found.directory,
            "events": found.events,
            "paths": {digest: str(self._attachments / digest) for digest in files},
            "background": [f"job {job}: {command}" for job, command in found.jobs.items()],
        }

    def op_askModel(self, call, session, instruction, maxTokens, model, silenceMs):
        reply = yield from self.dsh.ask_model(self.dsh.load(session), instruction, maxTokens, model)
        return {"text": reply.text, "failure": failure_of(reply), "finish": "tool-calls" if reply.tools else "stop"}

    def op_selectModel(self, session, id, provider, model, expected):
        agent, name = self.dsh.load(session), f"{provider}/{model}"
        if name not in MODELS:
            raise Refusal(f"DSH has no model {name}.")
        if agent.model != name and expected in (None, agent.model):
            agent.select(name)
            agent.flush()
        return agent.model

    def op_dropImages(self, session, id, which):
        agent = self.dsh.load(session)
        last = {event["type"]: event["seq"] for event in agent.events}
        if last.get("image/offload", -1) < last.get("turn/end", -1):
            blocks = ((each["id"], *placed) for each in agent.context for placed in enumerate(each["content"]))
            images = [(message, at) for message, at, block in blocks if block["type"] == "image"]
            since = agent.events[last.get("assistant/message", 0) :]
            suspects = [each for each in images if any(each[0] == e["data"].get("id") for e in since)] or images
            chosen = {"largest-suspect": suspects[:1], "suspects": suspects, "all": images}[which]
            agent.append("image/offload", {"targets": chosen})
        agent.flush()

    def op_probe(self, session, id):
        agent = self.dsh.sessions.get(session)
        if not agent or not agent.turn_open:
            return {"quietMs": 0, "excused": False}
        last = next(event for event in reversed(agent.events) if not event["type"].startswith(_NOT_PROGRESS))
        excused = bool(agent.open_calls) or last["type"] == "compaction/start"
        return {"quietMs": max(0, self.dsh.agenda.now() - last["time"]), "excused": excused}

    def op_cancelTurn(self, session, id, turn, quietMs):
        agent, now = self.dsh.sessions.get(session), self.op_probe(session, id)
        if agent and agent.turn_open and agent.turn == turn:
            if now["excused"] or now["quietMs"] < quietMs:
                return now
            agent.armed = False
            self.dsh.cancel(agent, "hook")
            agent.flush()
        return None

    def op_compact(self, session, id):
        agent = self.dsh.load(session)
        if agent.turn_open:
            raise Refusal("The session is running.", "not-now")
        last = next(event for event in reversed(agent.events) if event["type"] in ("compaction/end", "turn/end"))
        if "before" not in last["data"] and (failure := (yield from self.dsh.compact(agent))):
            raise Refusal(failure["message"])
        agent.flush()
        sizes = next(end for end in reversed(agent.all("compaction/end")) if "before" in end)
        return {"before": sizes["before"], "after": sizes["usedTokens"]}

    def op_createSuccessor(self, session, id, successor, title, preset):
        old, found = self.dsh.load(session), self.dsh.sessions.get(successor)
        self.require_unarchived(old, old)
        if found and (is_used(found) or found.archived):
            return False
        self.successors[successor] = session
        agent = self.dsh.load(successor) if found else self.dsh.create(old.directory, successor)
        agent.select(old.model)
        agent.append("session/title", {"title": title})
        agent.flush()
        return True
