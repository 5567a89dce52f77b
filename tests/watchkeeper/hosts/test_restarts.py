import signal

import pytest
import trio

from tests.lab import Lab
from watchkeeper.explain.reasons import reason_text
from watchkeeper.hosts.restarts import Patience, keep_running
from watchkeeper.hosts.setup import LaunchError, Running


async def never():
    return False


class Fragile:
    """A launcher whose DSH lives for each of the given times in turn, and then no longer starts."""

    def __init__(self, *lives_s):
        self.lives_s, self.starts, self.reports = list(lives_s), [], []
        self.start_life()

    def start_life(self):
        self.checks_left = self.lives_s.pop(0)

    def find(self):
        self.checks_left -= 1
        return self.checks_left >= 0

    def stop(self, grace_s):
        self.checks_left = 0

    def start(self):
        self.starts.append(trio.from_thread.run_sync(trio.current_time))
        if not self.lives_s:
            raise LaunchError("The port is taken.")
        self.start_life()
        return Running(1, 2, adopted=False)

    async def keep(self, responsive, can_be_renewed=never, **patience):
        async def report(cause, *_):
            self.reports.append(reason_text(cause))

        await keep_running(
            self,
            responsive,
            can_be_renewed=can_be_renewed,
            on_restarted=report,
            on_gave_up=report,
            patience=Patience(**patience),
        )


async def answers():
    return True


@pytest.mark.trio
async def test_restarts_back_off_and_end_at_the_limit_with_the_cause(autojump_clock):
    dsh = Fragile(0)
    await dsh.keep(answers, max_restarts=4, max_backoff_s=5)
    assert dsh.starts == [1, 3, 7, 12]
    assert dsh.reports == [
        "DSH stays down after 4 restarts in a row. The port is taken. "
        "Mend the cause, then start `watchkeeper run` again."
    ]


@pytest.mark.trio
@pytest.mark.parametrize(("life_s", "restarted"), [(9, 2), (10, 5)])
async def test_only_a_stable_run_clears_the_count(autojump_clock, life_s, restarted):
    dsh = Fragile(*[life_s] * 6)
    await dsh.keep(answers, max_restarts=2, stable_after_s=10)
    assert dsh.reports.count("DSH ended unexpectedly.") == restarted


@pytest.mark.trio
async def test_a_check_that_never_returns_counts_as_a_hang(autojump_clock):
    dsh = Fragile(1000, 0)
    await dsh.keep(trio.sleep_forever, max_restarts=1)
    assert dsh.reports[0] == "DSH did not answer for 60 s."


@pytest.mark.trio
async def test_short_silences_do_not_add_up(autojump_clock):
    dsh = Fragile(40, 0)

    async def now_and_then():
        return dsh.checks_left % 5 == 0

    await dsh.keep(now_and_then, max_restarts=1, hung_after_s=5)
    assert dsh.reports[0] == "DSH ended unexpectedly."


@pytest.mark.dsh
@pytest.mark.trio
async def test_real_dsh_comes_back_on_its_port_after_a_hang_and_after_a_kill():
    with Lab(start=False) as lab:
        first = lab.start()
        send, restarts = trio.open_memory_channel(2)
        frozen = {first.pid}

        async def responsive():
            process = lab.launcher.find()
            return process is None or process.pid not in frozen

        async def restarted(cause, running):
            await send.send((reason_text(cause), running.port))

        lab.kill(signal.SIGSTOP)
        patience = Patience(check_every_s=0.05, hung_after_s=0.2, first_backoff_s=0)
        async with trio.open_nursery() as nursery:
            nursery.start_soon(
                lambda: keep_running(
                    lab.launcher,
                    responsive,
                    can_be_renewed=never,
                    on_restarted=restarted,
                    on_gave_up=pytest.fail,
                    patience=patience,
                )
            )
            assert await restarts.receive() == ("DSH did not answer for 0.2 s.", first.port)
            lab.kill()
            assert await restarts.receive() == ("DSH ended unexpectedly.", first.port)
            nursery.cancel_scope.cancel()
        assert lab.call("session/list", _request={}) == {"items": []}
