"""The streaming formats that the hosts speak: Anthropic Messages, OpenAI chat completions and OpenAI Responses."""

import json
import uuid
from collections.abc import Callable
from itertools import count
from typing import Any, NamedTuple

from msgspec.structs import replace

from watchkeeper.demo.script import Reply

_OVERLOADED = {"type": "overloaded_error", "message": "Overloaded"}


class Stream(NamedTuple):
    """A reply as server-sent events, split where a fault cuts in."""

    content: str
    ending: str
    error_event: str


Encoder = Callable[[Reply, str, int], Stream]


def encoder_for(path: str) -> Encoder | None:
    route = path.partition("?")[0]
    if route.endswith("/messages"):
        return _anthropic
    if route.endswith("/responses"):
        return _responses
    return _openai if route.endswith("/chat/completions") else None


def error_body(reply: Reply) -> str:
    message = reply.text or f"Scripted HTTP {reply.status}"
    error = {"type": reply.error_type, "message": message, **reply.error_fields}
    return json.dumps({"type": "error", "error": error}, ensure_ascii=False)


def conversation(body: dict[str, Any]) -> list[dict[str, Any]]:
    """In Responses, a tool's call and its result are items without a role."""
    return list(body["input"] if "input" in body else body["messages"])


def user_messages(body: dict[str, Any]) -> list[str]:
    """Every format gives content as a string or as a list of typed parts."""
    contents = [message["content"] for message in conversation(body) if message.get("role") == "user"]
    texts = [
        content if isinstance(content, str) else "\n".join(part["text"] for part in content if "text" in part)
        for content in contents
    ]
    return [text for text in texts if text]


def wants_title(body: dict[str, Any]) -> bool:
    """Codex's TUI has the model name each thread, in a call that quotes the prompt and so would match its script."""
    return "title" in body.get("text", {}).get("format", {}).get("schema", {}).get("properties", {})


def lacks_thinking(body: dict[str, Any]) -> bool:
    """In thinking mode, DeepSeek wants a thinking block, even an empty one, with each tool call of the history."""
    if body.get("thinking", {}).get("type") != "enabled":
        return False
    replies = ({part["type"] for part in each["content"]} for each in body["messages"] if each["role"] == "assistant")
    return any("tool_use" in parts and "thinking" not in parts for parts in replies)


def estimate_tokens(value: object) -> int:
    return len(json.dumps(value, ensure_ascii=False)) // 4 + 1


def _output_tokens(reply: Reply) -> int:
    return estimate_tokens(reply.text) if reply.text or reply.tools else 0


def within_limit(reply: Reply, limit: int | None) -> Reply:
    """A reply that is longer than the request allows ends there, before any tool call."""
    tokens = estimate_tokens(reply.text) + sum(estimate_tokens(call.arguments) for call in reply.tools)
    if reply.status is not None or limit is None or tokens <= limit:
        return reply
    return replace(reply, text=reply.text[: 4 * limit - 3], tools=(), stop_reason="max_tokens")


def _call_id() -> str:
    return f"call_{uuid.uuid4().hex[:16]}"


def _anthropic(reply: Reply, model: str, input_tokens: int) -> Stream:
    def event(name: str, **fields: object) -> str:
        return f"event: {name}\ndata: {json.dumps({'type': name} | fields)}\n\n"

    indexes = count()

    def block(start: object, delta: object) -> str:
        index = next(indexes)
        return (
            event("content_block_start", index=index, content_block=start)
            + event("content_block_delta", index=index, delta=delta)
            + event("content_block_stop", index=index)
        )

    usage = {"input_tokens": input_tokens - sum(reply.cache), "output_tokens": 0}
    usage["cache_read_input_tokens"], usage["cache_creation_input_tokens"] = reply.cache
    message = {"id": "scripted", "type": "message", "role": "assistant", "model": model, "content": [], "usage": usage}
    content = event("message_start", message=message)
    if reply.tools:
        content += block({"type": "thinking", "thinking": ""}, {"type": "thinking_delta", "thinking": "Use a tool."})
    if reply.text:
        content += block({"type": "text", "text": ""}, {"type": "text_delta", "text": reply.text})
    for call in reply.tools:
        content += block(
            {"type": "tool_use", "id": _call_id(), "name": call.name, "input": {}},
            {"type": "input_json_delta", "partial_json": json.dumps(call.arguments)},
        )
    reason = reply.stop_reason or ("tool_use" if reply.tools else "end_turn")
    ending = event("message_delta", delta={"stop_reason": reason}, usage={"output_tokens": _output_tokens(reply)})
    return Stream(content, ending + event("message_stop"), event("error", error=_OVERLOADED))


def _openai(reply: Reply, model: str, input_tokens: int) -> Stream:
    def event(**fields: object) -> str:
        return f"data: {json.dumps({'id': 'scripted', 'model': model} | fields)}\n\n"

    delta: dict[str, object] = {"role": "assistant", "refusal" if reply.refuses else "content": reply.text}
    if reply.tools:
        delta["tool_calls"] = [
            {
                "index": index,
                "id": _call_id(),
                "type": "function",
                "function": {"name": call.name, "arguments": json.dumps(call.arguments)},
            }
            for index, call in enumerate(reply.tools)
        ]
    given = "length" if reply.stop_reason == "max_tokens" else reply.stop_reason
    reason = given or ("tool_calls" if reply.tools else "stop")
    cached = {"prompt_tokens_details": {"cached_tokens": reply.cache[0]}} if reply.cache[0] else {}
    usage = {"prompt_tokens": input_tokens, "completion_tokens": _output_tokens(reply), **cached}
    return Stream(
        event(choices=[{"index": 0, "delta": delta, "finish_reason": None}]),
        event(choices=[{"index": 0, "delta": {}, "finish_reason": reason}], usage=usage) + "data: [DONE]\n\n",
        event(error=_OVERLOADED),
    )


def _responses(reply: Reply, model: str, input_tokens: int) -> Stream:
    def event(name: str, **fields: object) -> str:
        place = {"output_index": 0} if "item" in fields else {}
        return f"event: {name}\ndata: {json.dumps({'type': name} | place | fields)}\n\n"

    response = {"id": f"resp_{uuid.uuid4().hex}", "model": model}
    content = event("response.created", response=response)
    if reply.text:
        message = {"type": "message", "id": f"msg_{uuid.uuid4().hex}", "role": "assistant"}
        content += event("response.output_item.added", item={**message, "content": []})
        content += event("response.output_text.delta", item_id=message["id"], delta=reply.text)
        whole = {**message, "content": [{"type": "output_text", "text": reply.text}]}
        content += event("response.output_item.done", item=whole)
    for call in reply.tools:
        namespace, _, name = call.name.rpartition(".")
        item = {"call_id": _call_id(), "name": name, "namespace": namespace or None}
        if "freeform" in call.arguments:
            item |= {"type": "custom_tool_call", "input": call.arguments["freeform"]}
        else:
            item |= {"type": "function_call", "arguments": json.dumps(call.arguments)}
        content += event("response.output_item.done", item=item | {"id": item["call_id"], "status": "completed"})
    output_tokens = _output_tokens(reply)
    usage = {
        "input_tokens": input_tokens,
        "input_tokens_details": {"cached_tokens": reply.cache[0]},
        "output_tokens": output_tokens,
        "total_tokens": input_tokens + output_tokens,
    }
    if reply.stop_reason == "max_tokens":
        cut = {**response, "usage": usage, "incomplete_details": {"reason": "max_output_tokens"}}
        ending = event("response.incomplete", response=cut)
    else:
        ending = event("response.completed", response={**response, "usage": usage})
    error = {"code": "server_is_overloaded", "message": _OVERLOADED["message"]}
    return Stream(content, ending, event("response.failed", response={**response, "error": error}))
