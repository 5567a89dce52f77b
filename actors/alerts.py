"""Alerts about the supervisor itself. A session's own alerts are owed work, and so outlast a restart; these do not."""

from collections.abc import Awaitable, Callable

import anyio

from actors.committer import Committer
from actors.words import Words
from machines.events.system import AlertFailed, HostStayedDown, StorageFailed
from machines.session.actions.stopping import alert_delay_ms

# From a title and a text to the number of recipients. It raises if one of them did not get the alert.
Alerter = Callable[[str, str], Awaitable[int]]


class OwnAlerts:
    def __init__(self, committer: Committer, alerter: Alerter, words: Words) -> None:
        self._committer = committer
        self._alerter = alerter
        self._words = words

    async def send(self, event: HostStayedDown | StorageFailed, still_true: Callable[[], bool] = lambda: True) -> None:
        """Try as often as the policy says, and log each failure."""
        committer = self._committer
        for attempt in range(1, committer.in_force.policy.alerts.attempts + 1):
            try:
                await self._alerter(*self._words.own_alert(event))
                return
            except Exception as error:
                committer.record(AlertFailed(at=committer.now(), reason=str(error), attempt=attempt))
            await anyio.sleep(alert_delay_ms(attempt) / 1000)
            if not still_true():
                return
