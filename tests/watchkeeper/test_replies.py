import pytest

from machines.asking import Choice, Option, Question, Request
from watchkeeper.errors import UserError
from watchkeeper.replies import answer_to, denial_of


def asking(*labels, multiple=False):
    question = Question(text="Which?", options=tuple(Option(label=each) for each in labels), multiple=multiple)
    return Request(id="kqmxtb", key="key", kind="question", questions=(question,))


@pytest.mark.parametrize(
    ("asked", "typed", "options", "text"),
    [
        (asking("Yes", "No"), " 2 ", (2,), ""),
        (asking("Yes", "No"), "no", (2,), ""),
        (asking("Yes", "No"), "2 would do, I think", (), "2 would do, I think"),
        (asking(), "8080", (), "8080"),
        (asking("80", "8080"), "8080", (2,), ""),
        (asking("1", "2"), "2", (2,), ""),
        (asking("2", "4"), "2+", (2,), ""),
        (asking("2", "4"), Choice(text="2"), (), "2"),
        (asking("a", "b", "c", multiple=True), "3, 1,3 + and d", (1, 3), "and d"),
    ],
)
def test_what_is_typed_is_read(asked, typed, options, text):
    assert answer_to(asked, [typed]).choices == (Choice(options=options, text=text),)


@pytest.mark.parametrize(
    ("asked", "typed", "error"),
    [
        (asking("Yes", "No"), ["3"], "no option 3"),
        (asking("Yes", "No"), ["0"], "no option 0"),
        (asking("Yes", "No"), ["1,2"], "either one option"),
        (asking("Yes", "No"), ["1+but later"], "either one option"),
        (asking("2", "4"), ["2"], "both the number"),
        (asking(), ["two", "words"], "one answer for each"),
        (asking(), [" "], "empty"),
        (asking(), ["x" * 100_001], "limit of 100,000"),
    ],
)
def test_what_is_unclear_is_refused(asked, typed, error):
    with pytest.raises(UserError, match=error):
        answer_to(asked, typed)


def test_feedback_that_the_model_would_not_get_is_refused():
    with pytest.raises(UserError, match="Only a plan"):
        denial_of(Request(id="kqmxtb", key="key", kind="approval"), "Not there")
