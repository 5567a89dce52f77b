"""The catalogue has exactly what the source can say, each with the fields of its English."""

import json
import re
from string import Formatter

import pytest

from eventstore.errors import Phrase
from tests.catalogue import template, updated
from watchkeeper.errors import UserError
from watchkeeper.home import Home
from watchkeeper.locales import ENGLISH, TRANSLATED, Say, catalogue_of, catalogue_path, language_of
from watchkeeper.locales.dock import write_dock_words

CHINESE = Say("zh")
every_language = pytest.mark.parametrize("language", TRANSLATED)


@pytest.fixture(scope="module")
def in_source():
    return template()


def forms(text):
    return [text] if isinstance(text, str) else text


def fields(text):
    return {(name, spec) for _, name, spec, _ in Formatter().parse(text) if name is not None}


@every_language
def test_no_entry_is_missing(language, in_source):
    translated = {each.id for each in catalogue_of(language) if all(forms(each.string)) and not each.fuzzy}
    assert [each.id for each in in_source if each.id and each.id not in translated] == []


@every_language
def test_no_entry_is_unused_or_out_of_date(language, in_source):
    assert catalogue_path(language).read_bytes() == updated(language, in_source), "run `make catalogue`"


@every_language
def test_a_translation_keeps_the_fields_of_its_template(language):
    pairs = [(forms(each.id)[-1], text) for each in catalogue_of(language) if each.id for text in forms(each.string)]
    assert [english for english, text in pairs if fields(english) != fields(text)] == []


def test_no_sentence_names_a_host(in_source):
    assert [each.id for each in in_source if re.search("DSH|DeepSeek", str(each.id))] == []
    assert CHINESE.of("opencode")("{host} is connected.") == "opencode 已连接。"
    assert ENGLISH.of("")("{host} is connected.") == "DSH is connected."


def test_chinese_has_one_word_for_resume():
    outside_a_command = re.compile(r"(?<!watchkeeper )(?<!/goal )\b[Rr]esum")
    about_it = [each for each in catalogue_of("zh") if outside_a_command.search(str(each.id))]
    assert about_it and [each.id for each in about_it if "恢复" not in str(each.string)] == []


def test_plurals_follow_the_language():
    said = [say.plural("{number:,} step", "{number:,} steps", n) for say in (ENGLISH, CHINESE) for n in (1, 2000)]
    assert said == ["1 step", "2,000 steps", "1 步", "2,000 步"]


def test_a_phrase_inside_a_phrase_is_translated_and_other_text_is_not():
    hint = Phrase("Did you mean {names}?", names="server {host}")
    error = UserError(Phrase('No session has the id or title "{text}". {hint}', text="idle", hint=hint))
    assert str(error) == ENGLISH.again(error) == 'No session has the id or title "idle". Did you mean server {host}?'
    assert CHINESE.again(error) == "没有 ID 或标题为“idle”的会话。你是指 server {host} 吗？"
    assert CHINESE.again(UserError("idle {odd}")) == "idle {odd}"


def test_the_dock_is_given_its_own_words_only(tmp_path):
    write_dock_words(home := Home(tmp_path))
    words = json.loads(home.dock_words.read_bytes())["zh"]
    assert words["watchkeeper is not running"] == "watchkeeper 未运行" and "Overview" not in words


@pytest.mark.parametrize(
    ("wishes", "language"),
    [(("zh", "en-US"), "zh"), ((None, "fr, zh-CN;q=0.9, en;q=0.8"), "zh"), (("ZH_tw",), "zh"), (("../x", ""), "en")],
)
def test_the_first_wish_that_we_can_meet_wins(wishes, language):
    assert language_of(*wishes) == language
