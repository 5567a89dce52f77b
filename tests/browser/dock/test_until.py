import pytest
from playwright.sync_api import expect

from watchkeeper.demo.model import Reply, bash

pytestmark = [pytest.mark.dsh, pytest.mark.browser]


def test_a_check_is_set_and_cleared_from_the_pill(dock, expected_errors):
    expected_errors.append("400")

    def button(name):
        return dock.pill.get_by_role("button", name=name, exact=True)

    command, todos = dock.pill.get_by_role("textbox"), dock.pill.get_by_role("checkbox")
    dock.product.rests(dock.start(Reply("Done."), bash("touch test_mended.py"), Reply("Now it is.")))
    button("Until").click()
    command.fill("x" * 4001)
    command.press("Enter")
    expect(dock.pill.get_by_role("alert")).to_contain_text("longer than 4,000")
    command.fill("test -e test_mended.py")
    todos.check()
    button("Set the check").click()
    expect(dock.state).to_have_text("verified")
    expect(dock.pill).to_contain_text("Test files changed meanwhile: test_mended.py.")
    expect(button("Until")).to_be_focused()

    button("Until").click()
    expect(command).to_have_value("test -e test_mended.py")
    expect(todos).to_be_checked()
    command.fill("sleep 600")
    button("Set the check").click()
    expect(dock.state).to_have_text("running the check")
    button("Until").click()
    button("Clear the check").click()
    expect(dock.state).to_have_text("watching")
    assert not dock.product.state(dock.session).chain.check.is_set
