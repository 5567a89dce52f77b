"""SQL views for people who open the file in sqlite-utils or Datasette. docs/storage.md describes each."""

from eventstore.schema import NOT_A_STEP

_TIME = "strftime('%Y-%m-%dT%H:%M:%fZ', e.at / 1000.0, 'unixepoch') AS time"

# The host names a successor only when it has made one. Format 1 had the id in the request, and a sentence for a signal.
_SUCCESSOR = """coalesce(json_extract(e.body, '$.successor'), (SELECT json_extract(n.body, '$.successor') FROM events n
    WHERE n.session = e.session AND n.id > e.id
    AND +n.kind IN ('handoff.finished', 'handoff.called-off', 'handoff.requested')
    ORDER BY n.id LIMIT 1)) AS successor"""
_SIGNAL = """coalesce(
        json_extract(e.body, '$.signal.code') || coalesce(' ' || json_extract(e.body, '$.signal.values[0]'), ''),
        json_extract(e.body, '$.signal')) AS signal"""


def _of_kind(kind: str, *more: str, **paths: str) -> str:
    columns = ", ".join([*(f"json_extract(e.body, '$.{path}') AS {name}" for name, path in paths.items()), *more])
    cause, indexed = ("", "") if kind.startswith("step.") else (" e.cause,", f" AND {NOT_A_STEP}")
    return f"SELECT e.id, {_TIME}, e.session,{cause} {columns} FROM events e WHERE kind = '{kind}'{indexed}"


VIEWS = {
    "timeline": f"""SELECT e.id, {_TIME}, e.session, s.title, e.kind, e.cause, e.body
FROM events e LEFT JOIN sessions s ON s.id = e.session""",
    "transitions": _of_kind("state.changed", source="source", target="to", moved_by="trigger"),
    "handoffs": _of_kind(
        "handoff.requested",
        _SUCCESSOR,
        asked_by="by",
        used_tokens="reading.used_tokens",
        window_tokens="reading.window_tokens",
        limit_tokens="reading.limit.tokens",
        limit_source="reading.limit.source",
    ),
    "failures": f"""SELECT e.id, {_TIME}, e.session, e.cause,
    json_extract(e.body, '$.failure_class') AS class, {_SIGNAL},
    json_extract(e.body, '$.rule') AS rule, json_extract(e.body, '$.action') AS action,
    json_extract(c.body, '$.failure.status') AS status, json_extract(c.body, '$.failure.message') AS message
FROM (SELECT * FROM events WHERE kind = 'failure.judged' AND {NOT_A_STEP}) e LEFT JOIN events c ON c.id = e.cause""",
    "retries": _of_kind("retry.planned", wait_s="delay.total_s", stated_s="delay.stated_s", switch_to="switch_to"),
    "stops": _of_kind("session.stopped", reason="reason", class_of_failure="failure_class", detail="detail"),
    "steps": _of_kind(
        "step.finished",
        turn="turn",
        step="step",
        prompt_tokens="prompt_tokens",
        output_tokens="output_tokens",
        tools="tools",
    ),
}
