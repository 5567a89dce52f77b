"""The part of a brief that code builds from the chain's own history, and how its room is shared out."""

from machines.vocabulary import Carried
from watchkeeper.briefs.assembly.budget import Budget
from watchkeeper.briefs.assembly.chronicle import Chronicle
from watchkeeper.briefs.assembly.messages import SHORTEST, Said, cost_without_pastes, fit, messages_of
from watchkeeper.briefs.assembly.replies import referents, unanswered
from watchkeeper.briefs.assembly.steps import steps_section
from watchkeeper.briefs.assembly.summary import earlier_section
from watchkeeper.briefs.assembly.text import ranges, size
from watchkeeper.briefs.assembly.work import Section, sections_of
from watchkeeper.briefs.changes import Workspace

_HEADING = """## The user's messages, word for word and in order
Their rules still hold unless a later message lifts them. Do not redo what was asked and is done. A steering note \
amends the task and does not replace it.
"""

# Shares of the usual size
_UNANSWERED = 0.2
_EARLIER_SUMMARIES = 0.5
_LEAST_FOR_WORK = 0.25  # the steps, and the replies that messages refer to
_REFERENTS = 0.3  # of the room for the work


def ledger(
    chronicle: Chronicle, workspace: Workspace | None, budget: Budget, transcript: str, start: int = 0
) -> tuple[str, Carried]:
    """The entries from `start` on. Only the few lines that head the messages come on top of `budget.most`."""
    messages, sections = messages_of(chronicle, start), sections_of(chronicle, workspace, start)
    least_for_work = int(budget.usual * _LEAST_FOR_WORK)

    def within(section: Section, room: int) -> tuple[str, int]:
        return section.within(min(room, int(budget.usual * section.share)) if section.share else room)

    for_unanswered = int(budget.usual * _UNANSWERED)
    closing, open_replies = unanswered(chronicle, start, for_unanswered)
    wanted = size(closing) + sum(size(within(section, budget.most)[0]) for section in sections.values())
    caps = fit(messages, _room_for(messages, budget, wanted, least_for_work))
    kept = [said for said in messages if said.number in caps]
    cut = tuple(said.number for said in kept if said.is_cut_by(caps[said.number]))
    left_out = tuple(said.number for said in messages if said.number not in caps)
    heading = _heading(cut, left_out) if messages else ""
    blocks = "".join(said.block(caps[said.number], "") for said in kept)

    room = budget.most - size(blocks)
    state, counts = "", {}
    for name, section in sections.items():
        text, counts[name] = within(section, room)
        state, room = state + text, room - size(text)
        if name == "files":  # an open question comes next to them
            if room < for_unanswered:
                closing, open_replies = unanswered(chronicle, start, room)
            room -= size(closing)
    for_work = max(least_for_work, budget.usual - size(heading + blocks + state + closing))
    for_earlier = min(room - min(least_for_work, room // 2), int(budget.usual * _EARLIER_SUMMARIES))
    earlier = "" if start else earlier_section(chronicle.summaries, for_earlier)
    for_work = min(for_work, room - size(earlier))

    replies = referents(chronicle, [said.index for said in kept], int(for_work * _REFERENTS))
    for_work -= sum(size(reply.text) for reply in replies.values())
    blocks = "".join(
        said.block(caps[said.number], replies[said.index].text if said.index in replies else "") for said in kept
    )
    whole = {shown.reply for shown in (*replies.values(), *open_replies) if shown.whole}
    steps = steps_section(chronicle, start, for_work, blocks + state + closing, whole)
    return earlier + heading + blocks + state + steps + closing, Carried(
        messages=len(kept),
        shortened=cut,
        left_out=left_out,
        files=counts["files"] + counts.get("others", 0),
        todos=counts["todos"],
        background=counts["background"],
        goal=bool(counts["goal"]),
        actions=chronicle.actions,
        transcript=transcript,
    )


def _room_for(messages: list[Said], budget: Budget, wanted_by_others: int, least_for_work: int) -> int:
    """Only long pastes yield to keep a brief at its usual size. At its largest, the messages come first."""
    usual = max(budget.usual - wanted_by_others - least_for_work, cost_without_pastes(messages))
    shortest = min(budget.most, sum(said.cost(SHORTEST) for said in messages))
    whole = sum(said.cost(said.size) for said in messages)
    if whole <= min(usual, budget.most):
        return whole
    # Pastes are being cut anyway, and a little more of one is worth less than the list of files.
    return min(usual, budget.most - min(wanted_by_others + least_for_work, (budget.most - shortest) // 2))


def _heading(cut: tuple[int, ...], left_out: tuple[int, ...]) -> str:
    remarks = (
        (cut, "Shortened to fit, and whole in the transcript"),
        (left_out, "Left out to fit; read them in the transcript before you go on"),
    )
    return _HEADING + "".join(f"{words}: message {ranges(numbers)}.\n" for numbers, words in remarks if numbers) + "\n"
