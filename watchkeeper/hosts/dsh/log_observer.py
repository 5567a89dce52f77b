"""What we would have been told about a session had we watched it, worked out from its log."""

from contextlib import suppress

import msgspec

from actors.clock import local_zone
from machines.events.inputs import HostCompacted, Observation, SessionSeen, StepAsked, StepFinished
from watchkeeper.hosts.dsh.events import SessionEvent
from watchkeeper.hosts.dsh.gauge import AS_SHIPPED, after_logged
from watchkeeper.hosts.dsh.logs import Header
from watchkeeper.hosts.dsh.translate import Translator
from watchkeeper.hosts.dsh.usage import is_unlisted
from watchkeeper.hosts.shapes import UNKNOWN_SHAPE, Json
from watchkeeper.hosts.turns import with_cursor
from watchkeeper.privacy.masking import mask


class LogObserver:
    """Feed it a log's events in order. `seen` has the observations of each event, the last of them with a cursor."""

    def __init__(self, header: Header) -> None:
        self.seen: list[list[Observation]] = []
        self.held_for_handoff: set[tuple[int, int]] = set()  # turn and step
        self._blocked: set[tuple[int, int]] = set()  # since a step last ran
        self._retired = False
        self._translator = Translator(header.cwd, zone=local_zone())
        self._inherited = header.is_seeded
        self._step: tuple[int, int] | None = None  # its number and start, while its question is still to be put
        self._last_step = 0
        self._gauge = AS_SHIPPED
        self._used: int | None = None
        self._between_steps = False
        self._squeezed = False
        self._prompts: dict[int, Json] = {}  # the person's messages, by seq

    @property
    def introduction(self) -> SessionSeen | None:
        """The stream's first observation, or None if the session did nothing of its own."""
        if self._inherited or not self.seen:
            return None
        title, directory = self._translator.title, self._translator.directory
        return SessionSeen(at=self.seen[0][0].at, title=title, directory=directory, imported=True)

    def feed(self, event: SessionEvent) -> None:
        questions: list[Observation] = []
        with suppress(*UNKNOWN_SHAPE):
            self._follow(event)
        # The model and its window are logged after the step starts, so the question waits for the step's result.
        if self._step and event.type in ("assistant/message", "assistant/attempt", "step/end", "turn/end"):
            questions.append(self._translator.repetition.added_to(self._question(*self._step)))
        found = questions + self._translator.feed(event)
        for observation in found:
            if isinstance(observation, StepFinished) and observation.prompt_tokens is not None:
                self._used = observation.prompt_tokens + observation.output_tokens
            elif isinstance(observation, HostCompacted) and not self._squeezed:
                self._used = observation.used_tokens
        if found:
            self.seen.append(with_cursor(found, self._translator.cursor_at(event.seq, event.time)))

    def _follow(self, event: SessionEvent) -> None:
        self._gauge = after_logged(self._gauge, event)
        match event.type:
            case "session/end-seed" if event.data.get("inherited"):  # all so far was the parent's
                self.seen.clear()
                self._inherited = False
            case "user/message" if event.data["source"]["kind"] == "user":
                self._prompts[event.seq] = event.data["content"]
            case "session/title":  # as the plugin adds it
                event.data["prompt"] = self._prompts[event.data["messageSeqs"][0]]
            case "turn/start" | "step/end":
                self._between_steps = True
            case "turn/end":
                self._between_steps, self._step = False, None
                number, self._last_step = self._last_step + 1, 0
                if event.data["reason"]["kind"] == "blocked":  # a step that was held has no start in the log
                    self._step = number, event.time
                    self._blocked.add((self._translator.turn, number))
            case "command/run" if event.mark[:1] in (["retired"], ["reopened"]):
                self._retired = event.mark[0] == "retired"
            case "step/start":
                self._last_step = msgspec.convert(event.data["step"], int)
                self._between_steps, self._step = False, (self._last_step, event.time)
                self._blocked.clear()
            case "compaction/start" | "compaction/prune" if self._between_steps:
                self._squeezed = True
        if self._retired:  # the mark comes after the step that was held for it
            self.held_for_handoff |= self._blocked

    def _question(self, step: int, started: int) -> StepAsked:
        point, model = self._gauge.capacity.compaction_point, self._gauge.model and mask(self._gauge.model)
        used = self._used
        if self._squeezed:  # DSH's own measure, which is not logged, had reached its point
            used, self._used = max(used or 0, point or 0) or None, None
        self._step, self._squeezed = None, False
        return StepAsked(
            at=max(started, self.seen[-1][-1].at if self.seen else 0),
            turn=self._translator.turn,
            step=step,
            used_tokens=used,
            window_tokens=self._gauge.window,
            compaction_point=point,
            model=model,
            unlisted=is_unlisted(model),
        )
