"""What every page is made with: the visitor's language and address, a reader of its own, and the templates."""

import re
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Iterable, Iterator
from datetime import datetime
from typing import Any
from urllib.parse import quote, urlencode

import anyio
import anyio.to_thread
from anyio.lowlevel import RunVar
from jinja2 import Environment, PackageLoader, StrictUndefined
from starlette.requests import HTTPConnection, Request
from starlette.responses import HTMLResponse, Response

from eventstore.errors import StorageError, UnknownSession
from eventstore.reader import Reader
from machines.events.codec import kind_of
from machines.events.system import PolicyLoaded, PolicyRejected
from watchkeeper.errors import UserError
from watchkeeper.explain import requests
from watchkeeper.explain.activity import sentence
from watchkeeper.explain.narrator import Narrator
from watchkeeper.explain.phrases import duration, safe, short_id
from watchkeeper.explain.status import NextAction, Status
from watchkeeper.hosts import written
from watchkeeper.locales import LANGUAGES, Say, language_of
from watchkeeper.web.context import home_of, hosts_of, supervisor_of
from watchkeeper.web.dashboard.live import version_of
from watchkeeper.web.dock import bands_of

THEMES = ("light", "dark")

# Threads share the interpreter with the actors, so any number of tabs gets only these few.
_RENDERERS = 2
_limiter: RunVar[anyio.CapacityLimiter] = RunVar("renderers")
_MOST_DIGITS = 18

TEMPLATES = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)


def prefix_of(request: HTTPConnection) -> str:
    prefix = request.headers.get("x-forwarded-prefix", "")
    return prefix if re.fullmatch(r"(/[\w-]+)+", prefix, re.ASCII) else ""


class Page:
    """Made on the event loop, where the supervisor may be looked at; used in a thread, where it may not."""

    def __init__(self, request: Request) -> None:
        supervisor, self.query = supervisor_of(request), request.query_params
        self.named = request.path_params
        self.home = home_of(request)
        self.reader = Reader(supervisor.log.path)
        self.now, self.version, self.policy = supervisor.now(), version_of(supervisor), supervisor.policy
        self.hosts = {name: supervisor.is_up(name) for name in hosts_of(request).in_use()}
        self.all_paused = supervisor.all_paused
        self.storage_error = supervisor.storage_error
        self.language = language_of(self.query.get("lang"), request.headers.get("accept-language"))
        self.theme = self.query.get("theme") if self.query.get("theme") in THEMES else None
        self.say = Say(self.language, hosts_of(request).usual())
        self.narrator = Narrator(self.reader, self.say)
        self.path = quote(request.scope["path"])
        self.prefix = prefix_of(request)
        # DSH's proxy passes no cookies, so these choices travel in every link.
        self.kept = {"lang": self.language if "lang" in self.query else None, "theme": self.theme}

    def url(self, path: str, /, **query: object) -> str:
        given = {name: value for name, value in (self.kept | query).items() if value not in (None, "")}
        return f"{self.prefix}{path}{'?' if given else ''}{urlencode(given)}"

    def here(self, **changes: object) -> str:
        return self.url(self.path, **{**self.query, **changes})

    def session_url(self, session: str, below: str = "", **query: object) -> str:
        return self.url(f"/sessions/{quote(session, safe='')}{below}", **query)

    def number(self, name: str) -> int | None:
        if not (text := self.query.get(name, "")):
            return None
        if not (text.isascii() and text.isdigit() and len(text) <= _MOST_DIGITS):
            raise UserError(self.say("In the address, {name} must be a whole number.", name=name))
        return int(text)

    def choice(self, name: str, choices: Collection[str]) -> str | None:
        text = self.query.get(name, "")
        if text and text not in choices:
            raise UserError(
                self.say("In the address, {name} must be one of: {all}.", name=name, all=", ".join(choices))
            )
        return text or None

    def duration(self, ms: float) -> str:
        return duration(ms / 1000, self.say)

    def clock(self, at: int, *, seconds: bool = True) -> str:
        """The date is left out for today."""
        moment, today = datetime.fromtimestamp(at / 1000), datetime.fromtimestamp(self.now / 1000)
        day = "" if moment.date() == today.date() else "%m-%d " if moment.year == today.year else "%Y-%m-%d "
        return moment.strftime(f"{day}%H:%M{':%S' * seconds}")

    def around_wait(self, action: NextAction) -> tuple[str, str, str]:
        """The action's text, split so that the browser can count the wait in it down."""
        if action.due is None or action.due <= self.now:
            return action.text, "", ""
        return action.text.rpartition(self.duration(action.due - self.now))

    def names_hosts(self, rows: Iterable[Status]) -> bool:
        """Only where there are several to tell apart."""
        return len({*self.hosts, *(row.host for row in rows)}) > 1

    def rejected_config(self) -> PolicyRejected | None:
        rejected, loaded = self.reader.last_system(PolicyRejected), self.reader.last_system(PolicyLoaded)
        return rejected if rejected and (loaded is None or rejected.at > loaded.at) else None

    def render(self, template: str, status: int = 200, /, **values: Any) -> Response:
        html = TEMPLATES.get_template(template).render(page=self, t=self.say, tell=self.narrator.sentence, **values)
        return HTMLResponse(html, status)

    async def streamed(self, parts: Iterator[bytes]) -> AsyncIterator[bytes]:
        """A body that is read from the log as the visitor takes it. One who is slow holds no thread meanwhile."""

        def next_part() -> bytes:
            with self.reader:
                return next(parts, b"")

        while part := await anyio.to_thread.run_sync(next_part, limiter=_limiter.get()):
            yield part


def _short_amount(number: float) -> str:
    if number < 1000:
        return f"{number:g}"
    size, unit = next(pair for pair in ((1e9, "B"), (1e6, "M"), (1e3, "k")) if number >= pair[0] * 0.9995)
    return f"{number / size:.3g}{unit}" if number < 999e9 else f"{number / size:,.0f}{unit}"


def _meter_colour(used: int, point: int) -> str:
    return [band.colour for band in bands_of(point) if band.from_tokens <= max(used, 0)][-1]


TEMPLATES.globals.update(languages=LANGUAGES, sentence=sentence, meter_colour=_meter_colour)
TEMPLATES.globals.update(request_heading=requests.heading, request_caution=requests.caution)
TEMPLATES.filters.update(
    kind=kind_of,
    visible=requests.visible,
    inert=safe,
    short=_short_amount,
    commas="{:,}".format,
    percent="{:.1%}".format,
    short_id=short_id,
    written=written,
)


async def in_thread(request: Request, view: Callable[[Page], Response]) -> Response:
    def run(page: Page) -> Response:
        with page.reader:
            return view(page)

    if _limiter.get(None) is None:
        _limiter.set(anyio.CapacityLimiter(_RENDERERS))
    return await anyio.to_thread.run_sync(run, Page(request), limiter=_limiter.get())


def page(view: Callable[[Page], Response]) -> Callable[[Request], Awaitable[Response]]:
    """An endpoint whose errors are pages too."""

    def explained(page: Page) -> Response:
        try:
            return view(page)
        except (UnknownSession, UserError, StorageError) as error:
            status = 404 if isinstance(error, UnknownSession) else 400 if isinstance(error, UserError) else 507
            return page.render("error.html", status, error=page.say.again(error), gone=status == 404)

    async def endpoint(request: Request) -> Response:
        return await in_thread(request, explained)

    return endpoint
