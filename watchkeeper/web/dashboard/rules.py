"""The rule editor. Trying an error and the preview use the table as it stands in the form, saved or not."""

import re
from collections.abc import Callable
from functools import partial
from threading import Lock
from typing import get_args

from starlette.requests import Request
from starlette.responses import Response

from actors.clock import local_zone
from eventstore.replay.what_if import compare_incidents
from machines.events.decisions import Moved
from machines.failures.classes import FailureClass
from machines.failures.signals import BROAD, SPECIFIC, VAGUE
from machines.policy.settings import DEFAULT_RULES, Policy, Rule
from machines.policy.trial import Catalog, try_failure
from machines.vocabulary import Event, provider_of
from watchkeeper.config import ConfigError, parse_config
from watchkeeper.config.edit import ConfigFile
from watchkeeper.config.keys import Key
from watchkeeper.explain.actions import ACTIONS
from watchkeeper.explain.activity import is_activity
from watchkeeper.explain.trials import MISSING_TEXTS, in_words
from watchkeeper.hosts import setup_of
from watchkeeper.web.catalog import all_models, catalog_of
from watchkeeper.web.context import body_of, json_response
from watchkeeper.web.dashboard.page import Page, in_thread
from watchkeeper.web.dashboard.rule_form import SETTINGS, InvalidForm, RuleForm, edit_of, parts_of, row_of

PREVIEWED_SESSIONS = 20

_ACTION_NAMES = {action: words.name for action, words in ACTIONS.items()}
_SIGNALS = sorted({signal.name for signal in SPECIFIC + BROAD + VAGUE})
_one_save_at_a_time = Lock()


def _cards() -> dict[str, list[Key]]:
    """Those with a text come last, since they take a whole row."""
    cards: dict[str, list[Key]] = {}
    for key in sorted(SETTINGS, key=lambda key: isinstance(key.default, str)):
        cards.setdefault(key.card or key.section, []).append(key)
    return cards


async def show(request: Request) -> Response:
    # A live refresh leaves the form alone, so it need not trouble the hosts.
    is_refresh = "x-refresh" in request.headers
    models = [] if is_refresh else await all_models(request)

    def view(page: Page) -> Response:
        try:
            parts, broken = parts_of(ConfigFile.read(page.home.config).policy), None
        except ConfigError as error:
            parts, broken = None, str(error)
        return page.render(
            "rules.html",
            file=parts,
            broken=broken,
            with_form=not is_refresh,
            cards=_cards(),
            blank=row_of(Rule(when="any", action="continue")),
            built_in=[row_of(rule) for rule in DEFAULT_RULES],
            models=models,
            providers=list(dict.fromkeys(map(provider_of, models))),
            conditions=[*get_args(FailureClass), "any", "status"],
            actions=_ACTION_NAMES,
            signals=_SIGNALS,
        )

    return await in_thread(request, view)


async def _answer(request: Request, view: Callable[[Page, RuleForm], Response]) -> Response:
    form = await body_of(request, RuleForm)

    def explained(page: Page) -> Response:
        try:
            return view(page, form)
        except InvalidForm as invalid:
            fields = {field: page.say.again(problem) for field, problem in invalid.problems.items()}
            return json_response({"error": page.say("Mend the marked fields."), "fields": fields}, 422)

    return await in_thread(request, explained)


async def save(request: Request) -> Response:
    return await _answer(request, _save)


async def try_error(request: Request) -> Response:
    return await _answer(request, partial(_try_error, await catalog_of(request)))


async def preview(request: Request) -> Response:
    return await _answer(request, partial(_preview, await catalog_of(request)))


def _save(page: Page, form: RuleForm) -> Response:
    """The supervisor takes it from the file, as it does any other edit."""
    with _one_save_at_a_time:
        saved = ConfigFile.read(page.home.config)
        policy, origins, conflicts = edit_of(form, saved.policy)
        theirs = "; ".join(map(page.say.again, conflicts))
        told = page.say("Not saved yet. What you changed was also changed in config.toml, where now: {0}.", theirs)
        if conflicts and form.seen != told:
            return json_response({"error": told}, 409)
        if (edited := saved.edited(policy, origins)) != saved:
            edited.save_over(saved)
    return json_response(parts_of(edited.policy))


def _as_it_would_be(page: Page, form: RuleForm) -> Policy:
    """Through the file's text, so that the environment has its say too."""
    saved = ConfigFile.read(page.home.config)
    policy, origins, _ = edit_of(form, saved.policy)
    return parse_config(saved.edited(policy, origins).text).policy


def _try_error(catalog: Catalog | None, page: Page, form: RuleForm) -> Response:
    policy = _as_it_would_be(page, form)
    status, code, message, model = (form.error.get(name, "").strip() for name in ("status", "code", "message", "model"))
    if not re.fullmatch(r"\d{0,3}", status):
        raise InvalidForm({"error.status": page.say("A status has three digits, such as 429.")})
    if not (status or code or message):
        raise InvalidForm({"error.message": page.say("Give a status, a code or the error's text.")})
    failure = setup_of(page.say.host).read_error(code, int(status or 0) or None, message, page.now, local_zone())
    trial = in_words(try_failure(policy, failure, catalog, model or None), page.say)
    return page.render("trial.html", trial=trial, actions=_ACTION_NAMES, asked=catalog is not None)


def _preview(catalog: Catalog | None, page: Page, form: RuleForm) -> Response:
    policy = _as_it_would_be(page, form)
    today = catalog.windows_for(policy) if catalog and len(page.hosts) == 1 else None  # else as each was recorded
    comparisons = list(compare_incidents(page.reader, policy, today, limit=PREVIEWED_SESSIONS))
    changed = [(each, page.reader.session(each.session)) for each in comparisons if each.result != "same"]
    return page.render(
        "preview.html", compared=len(comparisons), changed=changed, telling=_telling, missing=MISSING_TEXTS
    )


def _telling(decisions: tuple[Event, ...]) -> list[Event]:
    return [each for each in decisions if is_activity(each) and not isinstance(each, Moved)] or list(decisions)
