"""The handoff point of every model in the installed DSH's catalog, each chosen in a real session."""

import json
from pathlib import Path

import pytest

from tests.e2e.product import QUICK, Product
from tests.lab import Lab, until
from watchkeeper.demo.model import Reply, bash

pytestmark = pytest.mark.dsh

NEVER_COMPACTED, COMPACTED_EARLY, TINY = (204_800, 131_072), (131_072, 32_768), (16_385, 4096)
SMALL, OVERSTATED = [(32_768, 2000), (65_536, 8192)], (262_144, 2000)
LONG = "word " * 800  # 1,000 tokens


def patch(path, *rows):
    path.write_text(json.dumps(rows))
    return path


@pytest.fixture(scope="module")
def sizes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("catalog")
    plugin, file = Path(__file__).with_name("catalog_plugin.mjs"), folder / "catalog.json"
    row = {"id": "catalog", "name": str(plugin), "config": {"file": str(file)}}
    with Lab(patches=[patch(folder / "patch.yml", {"insert": [row]})]):
        catalog = json.loads(file.read_text())
    assert len(catalog) > 1000
    return sorted(set(map(tuple, catalog)))


@pytest.fixture(scope="module")
def shared_product(sizes, tmp_path_factory):
    offered = sorted({*sizes, *SMALL, OVERSTATED})
    models = [{"id": f"{window}-{cap}", "contextWindow": window, "maxTokens": cap} for window, cap in offered]
    product = Product(patches=[path := tmp_path_factory.mktemp("models") / "patch.yml"], start=False)
    with product:
        provider = {"api": "openai-completions", "baseURL": f"{product.model.url}/v1", "apiKeyEnv": "DEEPSEEK_API_KEY"}
        ours = [{"id": "firm", "contextWindow": 204_800, "maxTokens": 131_072}]
        patch(
            path,
            {"id": "llm-pi-ai", "config": {"providers": {"any": provider | {"models": models}}}},
            {"id": "llm-deepseek", "config": {"models": [{"id": "deepseek-flash"}, *ours]}},
        )
        yield product.run()


def select(product, session, size):
    provider, model = ("any", "{}-{}".format(*size)) if isinstance(size, tuple) else ("deepseek-official", size)
    product.lab.call("session/selectModel", request={"sessionId": session, "provider": provider, "model": model})


def session_on(product, size, task="work"):
    select(product, session := product.lab.open_session(), size)
    product.lab.prompt(session, task)
    return session


def status(product, session):
    return product.api("GET", f"/api/sessions/{session}").json()


def status_with(product, session, size):
    select(product, session, size)
    return until(lambda: (now := status(product, session))["model"] == "any/{}-{}".format(*size) and now, "the choice")


def answer(product, session, text):
    turn = product.state(session).turn.number
    product.lab.prompt(session, text)
    until(lambda: (state := product.state(session)).turn.number > turn and not state.working, "the turn")


def words(result):
    return " ".join(result.stdout.split())


def test_every_model_leaves_a_successor_room_or_is_not_handed_off(product, sizes):
    product.rests(session := session_on(product, COMPACTED_EARLY))
    fresh = product.model.requests()[0].tokens
    answer(product, session, "more")  # DSH knows the size of its prompt and tools from the second step on
    for window, cap in sizes:
        now = status_with(product, session, (window, cap))
        assert now["window_tokens"] == window
        if now["handoff_tokens"] is None:
            assert window < 2 * fresh, (window, cap)
        else:
            assert now["handoff_tokens"] >= max(window / 2, 1.5 * fresh), (window, cap)


def test_the_meter_follows_a_model_as_soon_as_it_is_chosen(product):
    product.rests(session := session_on(product, NEVER_COMPACTED))
    ahead = status_with(product, session, COMPACTED_EARLY)
    assert "131072-32768" in product.api("GET", f"/sessions/{session}").text
    answer(product, session, "more")
    then = status(product, session)
    assert (ahead["window_tokens"], ahead["handoff_tokens"]) == (131_072, then["handoff_tokens"])


def test_a_model_that_dsh_never_compacts_hands_off_near_the_threshold(product):
    product.model.script(bash("true", input_tokens=165_000), bash("true", input_tokens=170_000), Reply("done"))
    session = session_on(product, NEVER_COMPACTED)
    successor = product.successor(session)
    product.rests(successor)
    assert not product.lab.events(session, "compaction/start")
    assert (status(product, successor)["handoff_tokens"], status(product, successor)["state"]) == (168_448, "idle")


@pytest.mark.parametrize("size", [*SMALL, NEVER_COMPACTED], ids=str)
def test_the_last_reply_before_the_point_and_the_summary_have_room(product, size):
    product.model.script(Reply(LONG), repeat=True)
    product.model.script(Reply(f"{LONG[:1500]}THE END."), summary=True)
    product.rests(session := session_on(product, size))
    now = status(product, session)
    answer(product, session, "cat " * (now["handoff_tokens"] - now["used_tokens"] - 900))
    assert status(product, session)["state"] == "pressured"
    product.lab.prompt(session, "more")
    product.rests(product.successor(session))
    assert [ending["kind"] for ending in product.lab.turn_ends(session)] == ["completed", "completed", "blocked"]
    assert "THE END." in product.model.requests()[-1].user_text


def test_a_reply_that_the_window_cut_is_a_full_context(product):
    product.model.script(Reply(LONG), repeat=True)
    product.rests(session := session_on(product, SMALL[0]))
    product.lab.prompt(session, "cat " * 20_000)
    product.rests(successor := product.successor(session))
    assert product.lab.turn_ends(session)[1]["kind"] == "max-tokens"
    assert product.lab.turn_ends(successor)[-1]["kind"] == "completed"
    assert not product.model.requests(marker="smaller pieces")
    assert "The window left no room for the reply" in words(product.cli("why", session))


@pytest.mark.parametrize("input_tokens", [None, 22_000], ids=["short of the point", "past it"])
def test_a_reply_that_the_models_own_cap_cut_is_a_long_reply(product, input_tokens):
    product.configure(f"{QUICK}[handoff]\nauto = false\n")
    product.model.script(Reply(LONG * 3, input_tokens=input_tokens))
    session_on(product, SMALL[0])
    until(lambda: product.model.requests(marker="smaller pieces"))


def test_an_output_cap_that_is_never_lowered_is_kept_free(product):
    product.rests(session := session_on(product, "firm"))
    assert [status(product, session)[key] for key in ("handoff_tokens", "handoff_source")] == [70_041, "output_cap"]
    assert "kept for the reply" in words(product.cli("why", session))


def test_an_early_compaction_is_put_off_for_a_handoff_and_why_says_so(product):
    steps = [bash("seq 9000", input_tokens=tokens) for tokens in (20_000, 40_000, 80_000, 105_000)]
    product.model.script(*steps, Reply("done"))
    session = session_on(product, COMPACTED_EARLY)
    product.rests(product.successor(session))
    assert len(product.lab.events(session, "assistant/message")) == 4
    assert not product.lab.events(session, "compaction/start") + product.lab.events(session, "compaction/prune")
    why = words(product.cli("why", session))
    assert "The handoff point was 103,936" in why and "DSH would compact this model at 32,768" in why


def test_without_automatic_handoff_dsh_compacts_as_it_would_alone(product):
    product.configure(f"{QUICK}[handoff]\nauto = false\n")
    product.model.script(*[bash("seq 9000", input_tokens=tokens) for tokens in (20_000, 40_000)], Reply("done"))
    product.rests(session := session_on(product, COMPACTED_EARLY))
    assert product.lab.events(session, "compaction/start") + product.lab.events(session, "compaction/prune")


def test_a_limit_that_a_refusal_names_is_the_window_for_the_rest_of_the_chain(product):
    product.model.limits["{}-{}".format(*OVERSTATED)] = 32_768
    product.rests(session := session_on(product, OVERSTATED))
    product.lab.prompt(session, "cat " * 30_000)
    product.rests(successor := product.successor(session))
    now = status(product, successor)
    assert (now["state"], now["window_tokens"], now["handoff_tokens"]) == ("idle", 32_768, 27_853)
    assert product.lab.turn_ends(successor)[-1]["kind"] == "completed"
    select(product, successor, NEVER_COMPACTED)
    answer(product, successor, "more")
    assert status(product, successor)["window_tokens"] == 204_800


@pytest.mark.parametrize(
    ("setting", "told"),
    [("max_tokens = 9000", "9,000: the setting handoff.max_tokens"), ("", "21,504: the rest of the window is kept")],
)
def test_why_names_what_set_the_point_that_a_successor_began_past(product, setting, told):
    product.configure(f"{QUICK}[handoff]\n{setting}\n")
    product.model.script(bash("true", input_tokens=22_000), repeat=True)
    product.reaches(successor := product.successor(session_on(product, SMALL[0])), "stopped")
    why = words(product.cli("why", successor))
    assert f"The handoff point was {told}" in why and "handoff.threshold" not in why


def test_a_window_that_no_request_fits_stops_after_one_successor(product):
    successor = product.successor(session_on(product, (8192, 8192)))
    assert product.rests(successor).phase == "stopped"


def test_a_window_that_the_system_prompt_nearly_fills_is_not_handed_off(product):
    product.model.script(bash("true", input_tokens=14_500), Reply("done"))
    session = session_on(product, TINY)
    assert product.rests(session).phase == "idle"
    assert "a successor would have no room to work" in words(product.cli("why", session))
