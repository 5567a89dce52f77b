"""Keeps the manual true."""

import re
import shlex
from typing import get_args

import pytest

from machines.policy.settings import Action, Policy, Rule
from tests.docs import ROOT, commands, pages, regenerated
from watchkeeper.config import parse_config
from watchkeeper.hosts.dsh import import_route
from watchkeeper.web.app import API_ROUTES

every_page = pytest.mark.parametrize("page", pages(), ids=lambda page: page.name)


def read(name):
    return (ROOT / "docs" / name).read_text("utf-8")


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.S)


@every_page
def test_generated_parts_are_current(page):
    assert page.read_text("utf-8") == regenerated(page), "run `make docs`"


def test_config_examples_are_valid():
    examples = [example for page in pages() for example in blocks(page, "toml")]
    assert len(examples) > 3
    for example in examples:
        parse_config(example, {})


def test_shell_examples_name_real_commands_and_options():
    known = {each.command_path: each.command.get_params(each) for each in commands()}
    lines = [line for page in pages() for block in blocks(page, "sh") for line in block.splitlines()]
    examples = [found[1] for line in lines if (found := re.search(r"(?:^|&& |\| )(watchkeeper [^|&>]*)", line))]
    assert len(examples) > 20
    for example in examples:
        words = shlex.split(example.partition(" -- ")[0], comments=True)
        params = known.get(" ".join(words[:3]), known.get(" ".join(words[:2])))
        assert params is not None, example
        options = {name for param in params for name in (*param.opts, *param.secondary_opts)}
        assert {word for word in words if re.match(r"--?[a-z]", word)} <= options, example


@every_page
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@every_page
def test_named_source_files_exist(page):
    packages = "actors|benchmarks|eventstore|machines|replays|tests|watchkeeper"
    named = re.findall(rf"[` ]((?:{packages})/(?:[\w/]+(?:\.py|\.js|\.po|/))?)[` ]", page.read_text("utf-8"))
    assert [path for path in named if not (ROOT / path).exists()] == []


@pytest.mark.parametrize("table", ["handoff", "recovery", "budget", "brake", "alerts"])
def test_every_setting_is_declared_with_its_meaning(table):
    section = read("configuration.md").split(f"## `[{table}]`")[1].split("\n## ")[0]
    documented = set(re.findall(r"^\| `(\w+)` \|", section, re.M))
    assert documented - {"urls"} == set(getattr(Policy(), table).__struct_fields__) - {"threshold_source"}


def test_every_key_and_action_of_a_rule_is_documented():
    assert [key for key in (*Rule.__struct_fields__, *get_args(Action)) if f"`{key}`" not in read("recovery.md")] == []


def test_the_api_page_lists_exactly_the_public_routes():
    served = {
        (method, route.path) for route in (*API_ROUTES, *import_route.routes) for method in route.methods - {"HEAD"}
    }
    assert set(re.findall(r"^\| `(GET|POST) (/api/[^`?]*)", read("api.md"), re.M)) == served
