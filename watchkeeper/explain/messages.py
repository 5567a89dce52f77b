"""What we say to the model and, in a session or an alert, to the person."""

import re
from collections.abc import Callable, Iterator
from typing import cast

from machines.chain import numbered
from machines.events.system import HostStayedDown, StorageFailed
from machines.policy.settings import Action
from machines.session import states
from machines.state import State
from machines.turn import Asking
from machines.vocabulary import Carried, News, Resume
from watchkeeper.explain.actions import ACTIONS
from watchkeeper.explain.checks import for_model
from watchkeeper.explain.outcomes import outcome_of, shortfall_notice
from watchkeeper.explain.phrases import duration, short_id
from watchkeeper.explain.reasons import reason_text
from watchkeeper.explain.requests import alert_text, open_in
from watchkeeper.explain.stops import stop_advice, stop_text, way_out
from watchkeeper.locales import Say

_WHAT_HAPPENED = {
    "rate-limit": "The model provider's rate limit cut the last turn short, and the wait is over.",
    "quota": "The model provider's usage limit cut the last turn short.",
    "auth": "The model provider refused the credentials in the last turn.",
    "context": "The last request did not fit the context window.",
    "server": "An error at the model provider cut the last turn short.",
    "transport": "The connection to the model provider failed in the last turn.",
    "invalid-request": "The model provider rejected the last request.",
    "interrupted": "The process that runs this session ended in mid-turn and was started again. "
    "Any background job or subagent that was running ended with it.",
    "max-tokens": "The last reply was cut off at the output limit; write in smaller pieces.",
    "leaked-call": "The last reply held a tool call as plain text, so it did not run. Make it again as a real call.",
    "stalled": "The last model request stopped making progress and was cancelled.",
    "unknown": "An error cut the last turn short.",
    "budget": "A budget stopped this session, and the user has asked for it to go on. It stopped any subagent too, "
    "which then reports that it declined its task.",
    "stop": "This session was stopped before its work was done, and the user has asked for it to go on.",
    "wait": "Your work was put on hold while a job or subagent ran, and there is news now.",
}

_REDIRECTS = {
    "loop": "You keep making the same tool calls and getting the same results. Work out why, and try something "
    "different. If you are waiting for something, sleep between checks. If the calls do make progress, have them "
    "show it.",
    "idle-goal": "The last rounds of your goal called no tool, so nothing has changed. Take the next concrete step. "
    "If you are waiting for something, wait inside a tool call. If the goal is reached or blocked, mark it so.",
}
_REDIRECT = (
    "[watchkeeper] {advice} If you cannot get further, say what is in the way and end your turn. "
    "This message is automatic and is not an answer from the user."
)

_NUMBERS_LISTED = 20


class Messages:
    """The actors' `Words`. An alert about no one session is in the language of `latest_title`."""

    def __init__(self, latest_title: Callable[[], str] = str) -> None:
        self._latest_title = latest_title

    def resume(self, state: State, resume: Resume) -> str:
        if resume.round is None:
            return self._after_cut(state, resume)
        cut = [] if resume.after == "check" else [self._after_cut(state, resume)]
        return "\n\n".join([*cut, for_model(resume.round)])

    def _after_cut(self, state: State, resume: Resume) -> str:
        if advice := _REDIRECTS.get(resume.after):
            return _REDIRECT.format(advice=advice)
        news = [ACTIONS[cast(Action, resume.action)].for_model]
        if tools := ", ".join(resume.open_tools):
            news.append(f"The outcome of the last call to {tools} is unknown: check what it did before you repeat it.")
            if not state.abilities.ends_commands:
                news.append("A shell command that was cut off may still be running: look for its process first.")
        if resume.again:
            return " ".join(filter(None, ["[watchkeeper] That try failed too.", *news, "Go on."]))
        what_happened = " ".join(filter(None, [_what_happened(resume), *news]))
        return state.policy.recovery.message.replace("{what_happened}", what_happened)

    def notice(self, state: State, about: News) -> str:
        """A host may show only the first 90 characters or so until it is clicked, so ids and details come last."""
        say = _say_in(state)
        match about:
            case "stop":
                assert state.stop
                template = say("Stopped until you send a message, because {reason}. {advice}. In a shell: {command}")
                reason, advice = stop_text(state.stop, say), stop_advice(state.stop, say)
                return template.format(reason=reason, advice=advice, command=way_out(state))
            case "waiting" if isinstance(state.turn, Asking) and state.turn.on == "approval":
                return say("This session is waiting for your approval.")
            case "waiting":
                return say("This session is waiting for your answer.")
            case "loop":
                return say("The model was going round in circles, so it rests until its job or subagent reports.")
            case "silent-tool":
                template = say("A tool has run for {span} with no result. It was left running.")
                return template.format(span=duration(state.policy.alerts.silent_tool_s, say))
            case "outcome":
                return shortfall_notice(state, say)
            case "end":
                template = say("The work has ended: {outcome}. For its answer, changes and cost, run: {command}")
                return template.format(outcome=say(outcome_of(state)), command="watchkeeper report")
            case "handed-off":
                return _handed_off(state, say)
            case "inherited":
                template = say('This session takes over from "{title}" ({session}), with a brief.')
                return template.format(title=predecessor_title(state), session=short_id(state.predecessor or ""))
            case "host-down":
                return say("{host} was down for a while in the middle of this session's work.")

    def alert(self, state: State, about: News) -> tuple[str, str]:
        text = self.notice(state, about)
        asked = [each for each in open_in(state) if about in (("outcome", "stop") if each.expired else ("waiting",))]
        if asked:
            text += "\n\n" + alert_text(state, asked, _say_in(state))
        return f"watchkeeper: {state.title or state.session}", text

    def own_alert(self, event: HostStayedDown | StorageFailed) -> tuple[str, str]:
        say = Say(language_written(self._latest_title()))
        if isinstance(event, StorageFailed):
            return say("watchkeeper: sessions run unsupervised"), event.reason
        say = say.of(event.host)
        return say("watchkeeper: {host} is down"), reason_text(event.reason, say)


def _say_in(state: State) -> Say:
    return Say(language_written(state.first_title)).of(state.host)


def _what_happened(resume: Resume) -> str:
    lost = [*(f"job {each}" for each in resume.lost_jobs), *(f"subagent {each}" for each in resume.lost_subagents)]
    if not lost:
        return _WHAT_HAPPENED[resume.after]
    return (
        f"The process that runs this session ended and was started again. These died with it and will not report: "
        f"{', '.join(lost)}. Check how far they got, and start again what is still needed."
    )


def language_written(title: str) -> str:
    """A conversation's title is made of the person's first words, and is all that the log has of them.

    Chinese is written around names from the code, while English only quotes a word of it. Japanese has kana.
    """
    characters, words = len(re.findall("[\u4e00-\u9fff]", title)), len(re.findall(r"[A-Za-z][!-~]*", title))
    return "zh" if characters >= max(words, 1) and not re.search("[\u3040-\u30ff]", title) else "en"


def predecessor_title(state: State) -> str:
    place = len(state.chain.earlier)
    return numbered(state.first_title, place) if place > 1 else state.first_title


def _handed_off(state: State, say: Say) -> str:
    assert isinstance(state.current, states.HandedOff)
    carried, title = state.current.carried, numbered(state.first_title, len(state.chain.earlier) + 2)
    successor = short_id(state.successor or "")
    sentences = [say('Handed off. Messages sent here go to "{title}" ({session}).', title=title, session=successor)]
    if not state.current.summarised:
        sentences.append(say("The model wrote no summary, so the brief is the ledger alone."))
    sentences += cuts_to_fit(carried, say)
    if carried.shortened or carried.left_out:
        sentences.append(say("They are whole in {path}.", path=carried.transcript))
    return " ".join(sentences)


def cuts_to_fit(carried: Carried, say: Say) -> Iterator[str]:
    for numbers, template in (
        (carried.shortened, say("Of your messages, these were shortened to fit: {numbers}.")),
        (carried.left_out, say("Of your messages, these were left out to fit: {numbers}.")),
    ):
        listed = ", ".join(map(str, numbers[:_NUMBERS_LISTED]))
        if more := len(numbers[_NUMBERS_LISTED:]):
            listed = say("{numbers} and {more} more", numbers=listed, more=more)
        if numbers:
            yield template.format(numbers=listed)
