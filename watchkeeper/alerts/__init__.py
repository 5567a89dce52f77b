"""Sends alerts through apprise. Its URLs hold tokens, so errors name them only by their place in the config."""

import logging
import re
from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING

from watchkeeper.alerts.mentions import without_mentions
from watchkeeper.errors import UserError

if TYPE_CHECKING:
    from apprise import Apprise

_TIMEOUT_S = 30
_UNUSABLE = "is not a URL that apprise can use"


class AlertError(UserError):
    def __init__(self, problems: Mapping[int, str]) -> None:
        super().__init__("; ".join(f"alerts.urls[{index + 1}] {problem}" for index, problem in problems.items()))
        self.failed = tuple(problems)
        """Indexes into the URLs given. The others have the alert, so a retry can leave them out."""


async def send_alert(urls: Sequence[str], title: str, body: str, *, skip: Collection[str] = ()) -> None:
    """Try every URL not in `skip`, then raise AlertError if any failed. If cancelled, the alert may still go out."""
    import anyio.to_thread  # `doctor` only checks the URLs

    problems: dict[int, str] = {}
    title, body = without_mentions(title), without_mentions(body)

    async def send(index: int, url: str) -> None:
        if problem := await anyio.to_thread.run_sync(_send, url, title, body, abandon_on_cancel=True):
            problems[index] = problem

    async with anyio.create_task_group() as senders:
        for index, url in enumerate(urls):
            if url not in skip:
                senders.start_soon(send, index, url)
    if problems:
        raise AlertError(dict(sorted(problems.items())))


def check_urls(urls: Sequence[str]) -> None:
    """Raise AlertError for the URLs that could never be sent to. Sends nothing."""
    if problems := {index: _UNUSABLE for index, url in enumerate(urls) if _notifier(url) is None}:
        raise AlertError(problems)


def _notifier(url: str) -> "Apprise | None":
    import apprise  # Slow to import, and most runs send no alert.

    for quotes_urls in ("apprise", "urllib3"):
        logging.getLogger(quotes_urls).propagate = False
    notifier = apprise.Apprise(asset=apprise.AppriseAsset(app_id="watchkeeper", app_desc="watchkeeper"))
    return notifier if notifier.add(url) else None


def _send(url: str, title: str, body: str) -> str | None:
    """Return what went wrong, if anything."""
    from watchkeeper.alerts.replies import refusal, replies  # as slow to import as apprise

    notifier = _notifier(url)
    if notifier is None:
        return _UNUSABLE
    # Declared as text, a session's words are escaped for services that take HTML or Markdown.
    with replies() as answers:
        result = notifier.notify(title=title, body=body, body_format="text", timeout=_TIMEOUT_S)
    if result:
        # Only the last counts: apprise may have mended what an earlier one refused, such as an expired login.
        refused = refusal(str(notifier[0].service_name), answers[-1].content) if answers else None
        return refused and f"answered with {refused}"
    status = re.search(r"\berror=(\d{3})\b", " ".join(entry.message for entry in result.logs()))
    return f"answered HTTP {status[1]}" if status else "could not be reached, or did not accept the alert"
