"""Requests that are answered through us."""

from concurrent.futures import ThreadPoolExecutor

from machines.events import decisions as d
from tests.e2e.asking import DONE, asked, begin, escalate
from tests.replays.stage import scene


@scene()
def obscured_command_is_not_approved_but_denied_and_a_second_answer_is_declined(stage):
    product = stage.product
    stage.first = stage.session = begin(product, escalate('PASSWORD="a1B2c3; touch hidden" true'), DONE)
    path = f"/api/requests/{asked(product, stage.session)['id']}"
    product.api("POST", f"{path}/approve")
    with ThreadPoolExecutor() as pool, stage.dsh_frozen():
        pool.submit(product.api, "POST", f"{path}/deny")
        stage.logs(d.AnswerPassed)
        product.api("POST", f"{path}/deny")
    stage.rests()
    product.api("POST", f"{path}/deny")
