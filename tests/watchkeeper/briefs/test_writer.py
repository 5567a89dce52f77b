import stat
from pathlib import Path

import anyio
import pytest
from msgspec.structs import replace

from actors.host import HostError, HostUnavailable, SessionFacts
from machines.chain import Chain
from machines.effects import WriteBrief
from machines.events.inputs import BriefFailed
from machines.failures.classes import Failure
from machines.state import Inbox, Meter, State
from machines.vocabulary import Capacity, Message
from watchkeeper.briefs.history import History, ModelSaid, PersonSaid, ToolRan
from watchkeeper.briefs.source import ModelCallFailed
from watchkeeper.briefs.writer import Writer
from watchkeeper.privacy.secrets import SecretStore

pytestmark = pytest.mark.trio

STATE = State(
    session="s2",
    meter=Meter(capacity=Capacity(window=100_000)),
    chain=Chain(earlier=("s1",), directions=("Mind the tests",)),
)
ORDER = WriteBrief(id="e1", sessions=("s1", "s2"), ask_model=True, unfinished=True)
FAILURE = Failure(code="SERVER", message="overloaded")


class Pasts:
    """The calls of a host that a brief needs. An exception in place of an answer is raised."""

    def __init__(self):
        self.reply, self.asked = "Goal: a parser.\nDone: the lexer.\nNext: tests.", []
        self.briefs = {}
        self.entries = {
            name: (PersonSaid(at=1, id=name, text=f"Rule of {name}"), ModelSaid(at=2, text="Yes"))
            for name in ("s1", "s2")
        }

    async def history(self, session, until=None):
        entries, brief = _given(self.entries[session]), self.briefs.get(session, "")
        return History(session=session, directory="/no/such/place", entries=entries, brief=brief)

    async def ask_model(self, session, instruction, max_tokens, model, silence_s):
        self.asked.append((session, instruction))
        return _given(self.reply)

    async def facts(self, session):
        return SessionFacts(subagent=False, model="acme/large", sees_images=True, image_limits=None)

    def capacity_of(self, model):
        return {"acme/large": Capacity(window=1_000_000)}.get(model)


def _given(answer):
    if isinstance(answer, Exception):
        raise answer
    return answer


@pytest.fixture
def host():
    return Pasts()


@pytest.fixture
def write(host, tmp_path):
    return lambda **changes: Writer(host, SecretStore(tmp_path), lambda: 7).write(STATE, replace(ORDER, **changes))


async def test_a_brief_has_the_models_part_the_chains_ledger_and_a_private_transcript(host, write, tmp_path):
    written = await write(direction="Docs last")
    assert (written.at, written.effect, written.author) == (7, "e1", "model")
    for words in ("| Goal: a parser.", "Rule of s1", "Mind the tests", "Rule of s2", "Docs last"):
        assert words in written.text
    [(session, instruction)] = host.asked
    assert session == "s2" and "2000 characters" in instruction and "Docs last" in instruction
    [path] = set(tmp_path.iterdir()) - set(tmp_path.glob("*.brief-*.md"))
    assert path.name == "s1.md" and str(path) == written.carried.transcript and str(path) in written.text
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert "Rule of s1" in path.read_text()


async def test_a_failed_call_is_an_outcome_and_the_ledger_then_stands_alone(host, write):
    host.reply = ModelCallFailed(FAILURE)
    assert await write() == BriefFailed(at=7, effect="e1", failure=FAILURE)
    written = await write(ask_model=False)
    assert written.author == "ledger" and "Rule of s1" in written.text


async def test_a_session_that_never_made_a_request_gets_the_ledger_alone(host, write):
    host.entries["s2"] = ()
    assert (await write()).author == "ledger"
    assert host.asked == []


async def test_one_that_never_read_its_own_brief_passes_that_summary_on(host, write, tmp_path):
    unread = Message(id="b", kind="brief", text=(await write()).text)
    host.entries["s2"] = ()
    written = await Writer(host, SecretStore(tmp_path)).write(replace(STATE, inbox=Inbox(ours=(unread,))), ORDER)
    assert "| Done: the lexer." in written.text and len(host.asked) == 1


async def test_a_lost_session_blocks_nothing_and_its_transcript_is_kept(host, write):
    before = Path((await write()).carried.transcript)
    host.entries["s1"] = HostError("no such session")
    written = await write()
    assert "no longer has s1" in written.text and str(before) in written.text
    assert "Rule of s1" in before.read_text()
    assert "Rule of s2" in Path(written.carried.transcript).read_text()


async def test_the_branches_of_a_reopened_chain_keep_their_transcripts(host, tmp_path):
    host.entries["other"] = (PersonSaid(at=1, id="other", text="Rule of other"), ModelSaid(at=2, text="Yes"))
    writer, paths = Writer(host, SecretStore(tmp_path)), {}

    async def hand_off(*sessions):
        state = State(session=sessions[-1], chain=Chain(earlier=sessions[:-1]))
        written = await writer.write(state, replace(ORDER, sessions=sessions))
        paths[sessions[-1]] = Path(written.carried.transcript)
        assert written.carried.transcript in written.text

    async with anyio.create_task_group() as tasks:  # both are drafted before either is saved
        tasks.start_soon(hand_off, "s1", "s2")
        tasks.start_soon(hand_off, "s1", "other")
    await hand_off("s1")
    await hand_off("s1", "s2")
    assert all(f"Rule of {session}" in path.read_text() for session, path in paths.items())
    assert len(set(paths.values())) == len(list(tmp_path.glob("*.brief-*"))) == 3


async def test_a_branch_replaces_its_own_transcript_and_no_other(host, tmp_path):
    host.entries["other"] = (PersonSaid(at=1, id="other", text="Rule of other"),)
    writer = Writer(host, SecretStore(tmp_path))

    async def hand_off(*sessions, to, before=None):
        state = State(session=sessions[-1], chain=Chain(earlier=sessions[:-1]), successor=before)
        written = await writer.write(state, replace(ORDER, sessions=sessions))
        host.briefs[to] = written.text
        return Path(written.carried.transcript).name

    assert await hand_off("s1", to="s2") == "s1.md"
    assert await hand_off("s1", to="other", before="s2") == "s1.2.md"
    assert await hand_off("s1", "other", to="s3") == "s1.2.md"
    assert await hand_off("s1", "s2", to="s4") == "s1.md"


@pytest.mark.parametrize(("session", "error"), [("s1", HostUnavailable), ("s2", HostUnavailable), ("s2", HostError)])
async def test_the_hosts_other_troubles_pass_through(host, write, session, error):
    host.entries[session] = error()
    with pytest.raises(error):
        await write()


async def test_a_transcript_that_cannot_be_written_is_named(write, tmp_path):
    (tmp_path / "s1.md").mkdir()
    with pytest.raises(HostError, match=r"Cannot write the transcript .*s1\.md"):
        await write()
    assert len(list(tmp_path.iterdir())) == 1


async def test_a_preview_falls_back_to_the_ledger_and_its_count_marks_what_came_later(host, write, tmp_path):
    host.reply = ModelCallFailed(FAILURE)
    text, as_of = await Writer(host, SecretStore(tmp_path)).preview(STATE, "")
    assert "Rule of s2" in text and "wrote no summary" in text and list(tmp_path.iterdir()) == []
    host.entries["s2"] += (PersonSaid(at=3, id="late", text="A late rule"),)
    written = await write(ask_model=False, edited_brief="Mine.", edited_as_of=as_of)
    assert written.author == "person" and "A late rule" in written.text and "Rule of s2" not in written.text


async def test_a_long_history_is_all_in_the_transcript(host, write):
    host.entries["s2"] += tuple(ToolRan(at=3, name="read", arguments=str(n), output=f"{n}-" * 500) for n in range(300))
    carried = (await write()).carried
    assert carried.actions == 300
    assert "299-" * 500 in Path(carried.transcript).read_text()


@pytest.mark.parametrize(("model", "shortened"), [(None, ()), ("acme/large", ()), ("acme/unlisted", (2,))])
async def test_a_window_that_no_step_has_told_comes_from_the_catalog(host, tmp_path, model, shortened):
    host.entries["s2"] = (PersonSaid(at=1, id="paste", text="word " * 20_000),)
    state = State(session="s2", meter=Meter(model=model), chain=Chain(earlier=("s1",)))
    assert (await Writer(host, SecretStore(tmp_path), lambda: 7).write(state, ORDER)).carried.shortened == shortened


async def test_secrets_are_masked_everywhere_but_in_the_persons_own_words(host, tmp_path):
    key, known, typed = "sk-" + "a1B2c3D4" * 3, "known-by-value-alone", "hunter22"
    everything = f"{key} {known} {typed}"
    host.reply, words = f"{everything}\n" * 3, f"Use {key}, {known} and password={typed}"
    host.entries["s2"] = (
        PersonSaid(at=1, id="m", text=words, question=everything),
        ModelSaid(at=2, text=everything),
        ToolRan(at=3, name="bash", arguments=everything, shell=True, output=everything, failed=True),
        ToolRan(
            at=4,
            name="write",
            arguments="",
            written=everything,
            replaced=everything,
            created=(everything,),
            changed=(f"{everything}.py",),
        ),
    )
    store = SecretStore(tmp_path, lambda: [known])
    written = await Writer(host, store, lambda: 7).write(STATE, ORDER)
    for text in store.of("s1").reveal(written.text), Path(written.carried.transcript).read_text():
        assert words in text and [text.count(secret) for secret in everything.split()] == [1, 1, 1]
    assert [secret for secret in everything.split() if secret in written.text] == []


@pytest.mark.parametrize("shift", range(0, 40, 8))
async def test_shortening_a_paste_leaves_no_half_of_a_secret_in_the_log(host, tmp_path, shift):
    paste = "x" * shift + "".join(f" postgres://me:§§§§§§§§§§§§{number}§§§§§§§§§§§§@db" for number in range(2000))
    host.entries["s2"] = (PersonSaid(at=1, id="paste", text=paste + " " + "x" * shift),)
    written = await Writer(host, SecretStore(tmp_path), lambda: 7).write(STATE, ORDER)
    assert written.carried.shortened and "postgres://[masked:" in written.text and "§" not in written.text


async def test_a_secret_in_a_previewed_brief_reaches_the_successor_of_the_edited_one(host, write, tmp_path):
    host.entries["s2"] = (PersonSaid(at=1, id="m", text="Use password=hunter22"), ModelSaid(at=2, text="Yes"))
    text, as_of = await Writer(host, SecretStore(tmp_path)).preview(STATE)
    assert "hunter22" not in text and list(tmp_path.iterdir()) == []
    written = await write(ask_model=False, edited_brief=text, edited_as_of=as_of)
    assert "Use password=hunter22" in SecretStore(tmp_path).of("s1").reveal(written.text)


@pytest.mark.parametrize("restarted", [False, True])
async def test_what_the_person_wrote_into_a_brief_is_a_message_in_later_ones(host, tmp_path, restarted):
    store = SecretStore(tmp_path)
    first, writer = State(session="s1"), Writer(host, store)
    text, as_of = await writer.preview(first)
    edited = "Never push.\n" + text.replace("Rule of s1", "Rule of s1, as password=hunter22").replace("\n", " \r\n")
    order = replace(ORDER, sessions=("s1",), ask_model=False, direction="Mind the tests")
    writer = Writer(host, store) if restarted else writer
    written = await writer.write(
        first, replace(order, edited_brief=store.of("s1").withhold(edited), edited_as_of=as_of)
    )
    later, _ = await writer.preview(replace(STATE, chain=Chain(earlier=("s1",), directions=(written.direction,))))
    mine = "```\nMind the tests\n\nNever push.\nRule of s1, as password=hunter22 \n```"
    assert mine in store.of("s1").reveal(later)
    assert "hunter22" not in written.direction
    assert not (await writer.write(first, order)).direction  # it was called off, and asked for again without the edit


@pytest.mark.parametrize("restarted", [False, True])
async def test_what_the_person_deleted_from_a_brief_stays_out_of_later_ones(host, tmp_path, restarted):
    long_line = "The plum is " + "very " * 500 + "ripe"
    host.entries["s1"] = (
        PersonSaid(at=1, id="m", text="Keep the API\nThe door code is plum\nyes", attachments=("/up/plum.png",)),
        ToolRan(at=2, name="bash", arguments="cat plum", output=f"\x1b[1mplum\x1b[0m\n{long_line}\nyes", shell=True),
        ToolRan(at=3, name="bash", arguments="make plum", output="no rule for plum", shell=True, failed=True),
        ModelSaid(at=4, text="I found a plum.\nShall I go on?", final=True),
    )
    store, first = SecretStore(tmp_path), State(session="s1")
    text, as_of = await (writer := Writer(host, store)).preview(first, ask_model=False)
    lines = text.replace("code is plum", "code is secret").splitlines()
    edited = "\n".join(line for line in lines if "plum" not in line and line.split() != ["||", "yes"])
    order = replace(ORDER, sessions=("s1",), ask_model=False)
    writer = Writer(host, store) if restarted else writer
    written = await writer.write(first, replace(order, edited_brief=edited, edited_as_of=as_of))

    second = replace(STATE, chain=Chain(earlier=("s1",), directions=(written.direction,)))
    later = await Writer(host, store).write(second, ORDER)
    assert "plum" not in later.text and "The door code is secret" in later.text
    assert "Keep the API\n[deleted by the user]\nyes\n" in later.text and "Shall I go on?" in later.text
    assert "The door code is plum" in Path(later.carried.transcript).read_text()

    host.entries["s2"] += (ToolRan(at=5, name="bash", arguments="make plum", output="built", shell=True),)
    assert (await writer.preview(second))[0].count("plum") == 1  # done again, it is news
    await writer.write(first, order)  # it was called off, and asked for again without the edit
    assert "The door code is plum" in (await writer.preview(second))[0]


async def test_a_secret_that_became_known_after_the_preview_is_masked_in_the_handoff(host, tmp_path):
    host.entries["s2"] += (ModelSaid(at=3, text="It opens with plum4pie, or with password=hunter22", final=True),)
    writer = Writer(host, store := SecretStore(tmp_path))
    previews = [(await writer.preview(STATE))[0] for _ in range(2)]
    assert all("with plum4pie, or with password=[masked]" in text for text in previews)
    store.of(STATE.root).keep({"0123456789ab": "plum4pie"})
    written = await writer.write(STATE, ORDER)
    for text in (written.text, Path(written.carried.transcript).read_text()):
        assert "with [masked], or with password=[masked]" in text
