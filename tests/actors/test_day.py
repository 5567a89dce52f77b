from datetime import datetime

from actors.day import DayTally
from eventstore.log import Commit, Log
from machines.events.inputs import Spent
from machines.state import State
from machines.usage import Day, Usage


def test_the_day_begins_at_local_midnight_and_is_read_from_the_log(tmp_path):
    midnight, dollar = int(datetime(2027, 1, 2).timestamp() * 1000), Usage(model="a/b", input=1, listed_usd=1)
    calls = (("s", midnight - 2), ("s", midnight - 1), ("s", midnight), ("s@imported", midnight))
    with Log(tmp_path / "log.db") as log:
        log.append([Commit(Spent(at=at, purpose="brief", usage=dollar), (), State(session=name)) for name, at in calls])
        now = midnight - 1
        day = DayTally(log.reader, lambda: now)
        assert day.reading({}) == Day(date="2027-01-01", usd=2)
        now = midnight
        day.add(midnight - 1, dollar)  # reported late
        day.add(midnight, dollar)
        assert day.reading({}) == Day(date="2027-01-02", usd=2)
