import pytest

from actors.titles import title_of


@pytest.mark.parametrize(
    ("task", "title"),
    [
        ("Port the parser to the new AST", "Port the parser to the new AST"),
        ("\n  Fix   main.py, e.g. Line 3. Then run the tests.", "Fix main.py, e.g. Line 3"),
        ("Why is it slow? Find out.", "Why is it slow?"),
        ("---\nDo these:\n1. this\n2. that", "Do these"),
        (
            "Upgrade the test suite to the new runner and mend whatever breaks in the billing service",
            "Upgrade the test suite to the new runner",
        ),
        (
            "Rewrite every one of the remaining handlers of the billing service in the asynchronous style",
            "Rewrite every one of the remaining handlers of the billing service in…",
        ),
        ("把解析器迁移到新的语法树。然后运行测试", "把解析器迁移到新的语法树"),
        ("把解析器迁移到新的语法树，保留所有旧的错误信息并且运行全部测试", "把解析器迁移到新的语法树"),
        ("规" * 40, "规" * 23 + "…"),
        ("x" * 100, "x" * 71 + "…"),
        ("\x9bRing\x07 \u202e twice", "Ring twice"),
        ("\x1b\u202e", ""),
    ],
)
def test_a_title_is_a_whole_phrase_that_dsh_need_not_cut(task, title):
    assert title_of(task) == title
    assert len(f"[99] {title}".encode()) <= 80
