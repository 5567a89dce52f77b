"""What the model calls of a period used. They are summed in SQL, being too many to decode."""

from typing import Literal, NamedTuple

from eventstore.reader import Reader
from machines.usage import Purpose, Usage

# Without `usage`, as in format 1, a step has no model, and its whole prompt passes for `input`.
_SUMS = """SELECT session, purpose, count(*), model,
    total(input), total(cache_read), total(cache_write), total(output), sum(usd)
FROM (SELECT session,
    CASE kind WHEN 'step.finished' THEN 'step' ELSE json_extract(body, '$.purpose') END AS purpose,
    coalesce(json_extract(body, '$.usage.model'), '') AS model,
    CASE WHEN json_type(body, '$.usage') IS NULL THEN json_extract(body, '$.prompt_tokens')
        ELSE json_extract(body, '$.usage.input') END AS input,
    json_extract(body, '$.usage.cache_read') AS cache_read,
    json_extract(body, '$.usage.cache_write') AS cache_write,
    coalesce(json_extract(body, '$.output_tokens'), json_extract(body, '$.usage.output')) AS output,
    json_extract(body, '$.usage.listed_usd') AS usd
    FROM events NOT INDEXED WHERE id BETWEEN ? AND ? AND at BETWEEN ? AND ?
    AND kind IN ('step.finished', 'call.counted') AND json_valid(body)
    LIMIT -1) -- so that the bodies are read once, and not sorted
GROUP BY session, purpose, model, usd IS NULL"""


class Calls(NamedTuple):
    session: str
    purpose: Purpose | Literal["step"]
    number: int
    usage: Usage


def calls_during(reader: Reader, since: int, until: int) -> list[Calls]:
    rows = reader.query(_SUMS, (*reader.ids_during(since, until), since, until))
    found = []
    for session, purpose, number, model, *tokens, usd in rows:
        fresh, read, written, output = map(int, tokens)
        usage = Usage(model=model, input=fresh, cache_read=read, cache_write=written, output=output, listed_usd=usd)
        found.append(Calls(session, purpose, number, usage))
    return found
