"""Why the model was sent back to work, why it no longer is, and what the check last said."""

from typing import cast

from machines.events import decisions as d
from machines.events import inputs as i
from machines.state import State
from watchkeeper.explain import checks
from watchkeeper.explain.activity import sentence
from watchkeeper.explain.why.explanation import Found, Sentence, Telling, sentence_from


def explain_round(tell: Telling, decided: Found[d.RoundStarted | d.RoundsEnded]) -> Sentence:
    tell.section(tell.say("The check"))
    if wish := tell.last(i.CheckSet, i.Inherited, before=decided.id):
        check = wish.event.chain.check if isinstance(wish.event, i.Inherited) else cast(i.CheckSet, wish.event)
        tell.line("{text}", wish, text=checks.set_sentence(check, tell.say))
        if check.keep_going and (todos := tell.last(i.TodosWritten, before=decided.id)):
            tell.line("{text}", todos, text=sentence(todos.event, tell.say))
    _tell_run(tell, tell.last(i.Checked, before=decided.id))
    tell.name_policy(decided.id)
    return sentence_from("{text}", decided, text=sentence(decided.event, tell.say))


def tell_check(tell: Telling, state: State) -> None:
    check, say = state.chain.check, tell.say
    if not check.is_set:
        return
    tell.line("{text}", tell.last(i.CheckSet, i.Inherited), text=checks.set_sentence(check, say))
    if check.rounds:
        template = say("The model was sent back for {rounds}.")
        tell.line(template, tell.last(d.RoundStarted, i.Inherited), rounds=checks.rounds_text(check.rounds, say))
    runs = (each for each in tell.earlier(i.Checked, limit=10) if each.event.run == check.last)
    if check.current and not check.refusal and (run := next(runs, None)) and run.id not in tell.told:
        _tell_run(tell, run)


def _tell_run(tell: Telling, checked: Found[i.Checked] | None) -> None:
    if checked:
        tell.told.add(checked.id)
        tell.line("{text}", checked, text=sentence(checked.event, tell.say), quote=checked.event.run.output)
        if changed := checks.test_files_text(checked.event.run, tell.say):
            tell.line("{text}", checked, text=changed)
