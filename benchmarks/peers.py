"""The same events in `eventsourcing`, in DBOS, and in SQLite with nothing around it. All sync each commit."""

import asyncio
import os
import sqlite3
import time
from contextlib import closing, contextmanager

import msgspec
from dbos import DBOS
from eventsourcing.application import Application
from eventsourcing.domain import Aggregate
from eventsourcing.persistence import Transcoder

from benchmarks.workload import in_turns
from eventstore.bulk import insert_rows
from eventstore.log import SETTINGS, Log
from machines.events.codec import decode_event, encode_event, kind_of


def _tune(connection):
    for setting in SETTINGS:
        connection.execute(f"PRAGMA {setting}")


def raw_appends(directory, chains, meter):
    """Our schema and settings, one transaction for all that is in flight. No actors, decisions or projections."""
    Log(directory / "log.db").close()
    columns = list(in_turns(chains))
    with closing(sqlite3.connect(directory / "log.db", isolation_level=None)) as connection:
        _tune(connection)
        meter.start()
        for column in columns:
            began = time.perf_counter()
            rows = [
                (session, exchange.message.at, kind_of(each), encode_event(each).decode())
                for session, exchange in column
                for each in exchange.events
            ]
            connection.execute("BEGIN IMMEDIATE")
            insert_rows(
                connection, "INSERT OR FAIL INTO events (session, at, kind, body) VALUES {}", "(?, ?, ?, ?)", rows
            )
            connection.execute("COMMIT")
            if not meter.acknowledged(began, len(rows), inputs=len(column)):
                break
    return meter.result()


def raw_scan(path):
    """Every body in the order of the file, decoded and dropped."""
    with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as connection:
        connection.execute("PRAGMA mmap_size = 2000000000")
        for (body,) in connection.execute("SELECT CAST(body AS BLOB) FROM events"):
            decode_event(body)


class _Msgspec(Transcoder):
    def encode(self, obj):
        return msgspec.json.encode(obj, enc_hook=str)

    def decode(self, data):
        return msgspec.json.decode(data)


class Session(Aggregate):
    """It keeps only the last event, so the peer is not charged for our machine."""

    class Happened(Aggregate.Event):
        body: object

        def apply(self, session):
            session.last = self.body

    def record(self, body):
        self.trigger_event(self.Happened, body=body)  # quicker than the @event decorator


class Sessions(Application):
    def __init__(self, directory):
        file = str(directory / "eventsourcing.db")
        super().__init__({"PERSISTENCE_MODULE": "eventsourcing.sqlite", "SQLITE_DBNAME": file})
        with self.factory.datastore.get_connection(commit=True) as connection:  # the only one in its pool
            _tune(connection.cursor())

    def construct_transcoder(self):
        return _Msgspec()

    def open(self, chains):
        sessions = {chain.first: Session() for chain in chains}
        self.save(*sessions.values())
        return sessions


def eventsourcing_appends(directory, chains, meter, batched):
    application = Sessions(directory)
    sessions, columns = application.open(chains), list(in_turns(chains))
    meter.start()
    for column in columns:
        began = time.perf_counter()
        for group in [column] if batched else ([pair] for pair in column):
            for session, exchange in group:
                for each in exchange.events:
                    sessions[session].record(each)
            application.save(*(sessions[session] for session, _ in group))
            if not meter.acknowledged(began, sum(len(exchange.events) for _, exchange in group), inputs=len(group)):
                return meter.result()
    return meter.result()


def eventsourcing_store(directory, chains):
    """The ids of the aggregates."""
    application = Sessions(directory)
    sessions = application.open(chains)
    for column in in_turns(chains):
        for session, exchange in column:
            for each in exchange.events:
                sessions[session].record(each)
        application.save(*sessions.values())
    application.close()
    return [session.id for session in sessions.values()]


@contextmanager
def _dbos(directory):
    """On a local file, in WAL mode, which it does not choose by itself. No Conductor, no telemetry."""
    for name in [name for name in os.environ if name.startswith("DBOS")]:
        del os.environ[name]
    with closing(sqlite3.connect(directory / "dbos.db")) as connection:
        connection.execute("PRAGMA journal_mode = WAL")
    config = {
        "name": "bench",
        "system_database_url": f"sqlite:///{directory / 'dbos.db'}",
        "sys_db_pool_size": 1,
        "enable_otlp": False,
        "log_level": "ERROR",
    }
    DBOS(config=config)
    DBOS.launch()
    try:
        yield
    finally:
        DBOS.destroy()


def dbos_appends(directory, chains, meter):
    """A workflow for each session and a step for each input. Starting the workflows is not timed."""
    all_started = asyncio.Barrier(len(chains))

    @DBOS.step()
    async def step(number, place):
        return [encode_event(each) for each in chains[number].exchanges[place].events]

    @DBOS.workflow()
    async def session(number):
        if await all_started.wait() == len(chains) - 1:
            meter.start()
        await all_started.wait()
        for place in range(len(chains[number].exchanges)):
            began = time.perf_counter()
            if not meter.acknowledged(began, len(await step(number, place))):
                break
        await all_started.wait()  # nor is ending them

    async def run():
        await asyncio.gather(*map(session, range(len(chains))))

    with _dbos(directory):
        asyncio.run(run())
    return meter.result()


def dbos_replay(directory, chain):
    """Events a second while a workflow is run again over steps that are all on record."""
    executed = []

    @DBOS.step()
    def step(place):
        executed.append(place)
        return [encode_event(each) for each in chain.exchanges[place].events]

    @DBOS.workflow()
    def session():
        began = time.perf_counter()
        return sum(len(step(place)) for place in range(len(chain.exchanges))) / (time.perf_counter() - began)

    with _dbos(directory):
        first = DBOS.start_workflow(session)
        first.get_result(polling_interval_sec=0.05)
        rate = DBOS.fork_workflow(first.workflow_id, len(chain.exchanges) + 1).get_result(polling_interval_sec=0.2)
    assert len(executed) == len(chain.exchanges), "a step ran twice"
    return rate
