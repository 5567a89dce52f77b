"""A simulated DSH session: a log in DSH's own format, whose end a crash can lose, and what follows from it."""

from watchkeeper.hosts.dsh.events import PERSON_SOURCES

MAIN, TEXT_ONLY, BACKUP = "deepseek-official/deepseek-flash", "deepseek-official/deepseek-v4-pro", "backup/backup-1"
PROJECT = "/"  # it has to exist, and the rig sees to it that nothing reads it
STEP, TURN = "next-step", "next-turn"
SPLICED = "agent/inbox/spliced"
BY_PERSON = {"kind": "aborted", "reason": {"kind": "user"}}


def text_of(message):
    return "\n".join(block["text"] for block in message["content"] if block["type"] == "text")


def is_ours(message):
    return message["id"].startswith("wk-")


def is_from_person(message):
    return message["source"]["kind"] in PERSON_SOURCES


def _without_images(message, targets):
    kept = [block for at, block in enumerate(message["content"]) if (message["id"], at) not in targets]
    return message | {"content": kept}


class Session:
    def __init__(self, name, directory, agenda, heard, *, subagent=False):
        self.id, self.directory, self.subagent = name, directory, subagent
        self.parent = None
        self.events, self.archived = [], False
        self.on_disk = 0  # how many of them
        self.written_at = 0  # as its file would say
        self._agenda, self._heard = agenda, heard
        self.reload()

    def reload(self):
        """Forget all that only memory held."""
        self.loaded = self.armed = False
        self.process = None  # of the running turn
        self.at_gate = None  # the messages of a step that the supervisor was asked about
        self.waiting_on_person = None
        self.jobs, self.children = {}, []
        self.asked = None  # the model that the last step went to
        self.inbox = {STEP: [], TURN: []}
        self.turn, self.turn_open, self.ending = 0, False, None
        self.model, self.used, self.title, self.goal = MAIN, 9000, "", None
        self.context, self.open_calls, self.approval = [], [], None
        for event in self.events:
            self._apply(event["type"], event["data"])

    def select(self, name):
        provider, _, model = name.partition("/")
        self.append("model/selection", {"provider": provider, "model": model})

    def append(self, kind, data, *, time=None):
        self.written_at = self._agenda.now()
        event = {"type": kind, "seq": len(self.events), "time": time or self.written_at, "data": data}
        event |= {"tick": self._agenda.tick(), "passed": self._agenda.passed}  # for the promises alone
        if kind == "assistant/message" or (kind == "turn/end" and "error" in data["reason"]):
            event["model"] = self.asked
        self.events.append(event)
        self._apply(kind, data)
        self._heard(self, event)

    def flush(self):
        self.on_disk = len(self.events)

    def all(self, kind):
        return [event["data"] for event in self.events if event["type"] == kind]

    def _apply(self, kind, data):
        match kind:
            case "agent/inbox/spliced":
                self.inbox[data["target"]][data["start"] : data["start"] + data["removedCount"]] = data["inserted"]
            case "turn/start":
                self.turn, self.turn_open = data["turn"], True
            case "turn/end":
                self.turn_open, self.ending, self.open_calls = False, data["reason"], []
                self.approval = None
            case "approval/asked" | "approval/decided":
                self.approval = None if "outcome" in data else data["id"]
            case "user/message":
                self.context.append(data)
                if data["source"]["kind"] == "goal":
                    self.goal = {**self.goal, "started": self.goal["started"] + 1}
            case "assistant/message":
                self.used = data["usage"]["inputTokens"] + data["usage"]["outputTokens"]
            case "tool/call":
                self.open_calls.append(data["callId"])
            case "tool/result":
                self.open_calls.remove(data["message"]["toolCallId"])
            case "compaction/end" if not data.get("error"):
                self.used, self.context = data["usedTokens"], []
            case "image/offload":
                self.context = [_without_images(message, data["targets"]) for message in self.context]
            case "model/selection":
                self.model = f"{data['provider']}/{data['model']}"
            case "session/title":
                self.title = data["title"]
            case "goal/change":
                self.goal = data["goal"]

    # The inbox

    @property
    def waiting(self):
        return self.inbox[STEP] + self.inbox[TURN]

    def splice(self, target, start, count, inserted=(), **extra):
        removed = self.inbox[target][start : start + count]
        if removed or inserted:
            change = {"target": target, "start": start, "removedCount": len(removed), "inserted": list(inserted)}
            self.append(SPLICED, change | extra)
        return removed

    def add(self, target, message):
        self.splice(target, len(self.inbox[target]), 0, [message])

    def replace(self, message_id, *replacement):
        for target, messages in self.inbox.items():
            for place, message in enumerate(messages):
                if message["id"] == message_id:
                    self.splice(target, place, 1, replacement, outcome="canceled")
                    return
