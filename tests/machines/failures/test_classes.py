import json
from datetime import UTC, datetime
from pathlib import Path

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from machines.failures.classes import (
    KEPT_CHARS,
    Diagnosis,
    Failure,
    RequestSize,
    classify,
    read_failure,
)
from machines.failures.signals import BAD_IMAGE, BROAD, MALFORMED_HISTORY, SPECIFIC, VAGUE
from machines.vocabulary import Reason
from watchkeeper.privacy.masking import mask

NOW_MS = int(datetime(2027, 1, 15, 12, tzinfo=UTC).timestamp() * 1000)
# Real errors, shortened and model-labelled. Each row credits its source.
# A row that the signals get wrong keeps its label, and says in `misjudged_as` what they make of it.
REAL_ERRORS = [
    json.loads(line) for line in Path(__file__).with_name("provider_errors.jsonl").read_text("utf-8").splitlines()
]
# The rows that have `"scored_once": true` were collected after the signals were written. Take that key off a row once
# the signals have been fitted to it.
UNSEEN = [row for row in REAL_ERRORS if row.get("scored_once")]
# What an adapter would say that its host's own codes mean.
HOST_CODES = {
    "RATE_LIMIT": "rate-limit",
    "AUTH": "auth",
    "CONTEXT_WINDOW_EXCEEDED": "context",
    "INVALID_REQUEST": "invalid-request",
    **dict.fromkeys(("QUOTA", "ACCOUNT_QUOTA"), "quota"),
    **dict.fromkeys(("SERVER", "EMPTY_RESPONSE", "MALFORMED_RESPONSE", "INVALID_RESPONSE"), "server"),
    **dict.fromkeys(("TRANSPORT", "STREAM_CLOSED", "TIMEOUT"), "transport"),
}


def read(message="", *, code=None, status=None, **more):
    guess = HOST_CODES.get(code)
    return read_failure(code=code, status=status, message=message, guess=guess, mask=mask, now_ms=NOW_MS, **more)


def class_of(message="", meter=None, **more):
    return classify(read(message, **more), meter).failure_class


@pytest.mark.parametrize("row", REAL_ERRORS, ids=lambda row: ascii(row["message"][:40]))
def test_a_real_error_gets_its_class_and_wait_even_with_its_text_removed(row):
    failure = read(row["message"], code=row["code"], status=row["status"])
    assert classify(failure).failure_class == row.get("misjudged_as", row["class"])
    assert failure.wait_s == pytest.approx(row["wait_s"])
    assert classify(msgspec.structs.replace(failure, message="")) == classify(failure)


@pytest.mark.parametrize(
    ("code", "status", "message", "expected"),
    [
        ("RATE_LIMIT", 429, "", "rate-limit"),
        ("QUOTA", 429, "", "quota"),
        ("ACCOUNT_QUOTA", None, "", "quota"),
        ("AUTH", 403, "", "auth"),
        ("ACCOUNT_SIGN_IN_REQUIRED", None, "", "auth"),
        ("MISSING_CREDENTIAL", None, "", "auth"),
        ("CONTEXT_WINDOW_EXCEEDED", 400, "", "context"),
        ("HTTP_404", None, "", "invalid-request"),
        ("HTTP_408", 408, "", "transport"),
        ("UNKNOWN_MODEL", None, "", "invalid-request"),
        ("SERVER", None, "", "server"),
        ("STREAM_CLOSED", None, "DeepSeek Messages stream ended before message_stop", "transport"),
        ("TIMEOUT", None, "DeepSeek Messages stream idle timeout", "transport"),
        ("EMPTY_RESPONSE", None, "DeepSeek Messages returned no content", "server"),
        ("MALFORMED_RESPONSE", None, "DeepSeek Messages SSE contains invalid JSON", "server"),
        ("PI_AI_ERROR", None, "odd", "unknown"),
        ("INTERRUPTED", None, "the connection was reset", "interrupted"),
        ("MAX_TOKENS", None, "", "max-tokens"),
        ("STALLED", None, "timed out", "stalled"),
        (None, None, None, "unknown"),
    ],
)
def test_the_hosts_codes_and_our_own(code, status, message, expected):
    assert class_of(message, code=code, status=status) == expected


@pytest.mark.parametrize(
    ("code", "status", "message", "expected"),
    [
        ("INVALID_REQUEST", 400, "prompt is too long: 9 tokens > 8 maximum", "context"),
        ("INVALID_REQUEST", 400, "Your credit balance is too low", "quota"),
        ("INVALID_REQUEST", 400, "API key not valid. Please pass a valid API key.", "auth"),
        ("AUTH", 403, "用户额度不足", "quota"),
        ("AUTH", None, "429: limit of 500 requests per minute, used 401", "rate-limit"),
        ("QUOTA", 429, "Quota exceeded for requests per minute", "rate-limit"),
        ("RATE_LIMIT", 429, "当前分组上游负载已饱和，请稍后再试", "server"),
        ("CONTEXT_WINDOW_EXCEEDED", None, "Too many tokens, please wait", "rate-limit"),
    ],
)
def test_the_text_corrects_a_misleading_code(code, status, message, expected):
    assert class_of(message, code=code, status=status) == expected


@pytest.mark.parametrize("row", [row for row in REAL_ERRORS if row.get("image")], ids=lambda row: ascii(row["message"]))
def test_a_refused_image_is_told_from_other_invalid_requests(row):
    assert BAD_IMAGE in read(row["message"], code=row["code"], status=row["status"]).signals


@pytest.mark.parametrize(
    "message",
    [
        "context length exceeded for image model",
        "Total tokens of image and text exceed max message tokens",
        "Image rate limit exceeded",
        "unsupported media type for audio input",
    ],
)
def test_other_errors_are_no_refused_image(message):
    assert BAD_IMAGE not in read(message).signals


@pytest.mark.skipif(not UNSEEN, reason="no row is marked as scored once")
def test_the_unseen_rows_score_what_the_manual_reports():
    kind = {"context": "compact", "quota": "stop", "auth": "stop", "invalid-request": "stop"}.get
    pairs = [(row["class"], class_of(row["message"], code=row["code"], status=row["status"])) for row in UNSEEN]
    classes = sum(label == judged for label, judged in pairs)
    actions = sum(kind(label, "retry") == kind(judged, "retry") for label, judged in pairs)
    manual = (Path(__file__).parents[3] / "docs/failure-classes.md").read_text("utf-8")
    assert f"| {classes} ({classes / len(pairs):.0%}) | {actions} ({actions / len(pairs):.0%}) |" in manual


@pytest.mark.parametrize(
    ("status", "message", "expected"),
    [
        (400, "The input image is too large", "invalid-request"),
        (400, "Total tokens of image and text exceed max message tokens", "context"),
        (404, "Cannot POST /v1/responses/compact", "invalid-request"),
        (429, "Exceeded the token rate limit of your quota", "rate-limit"),
        (None, "Invalid response_format", "invalid-request"),
        (None, "Invalid response from the model", "server"),
    ],
)
def test_wordings_that_look_like_another_class(status, message, expected):
    assert class_of(message, status=status) == expected


@pytest.mark.parametrize(
    ("code", "status", "message", "expected"),
    [
        ("invalid_request_error", 500, "参数非法", "unknown"),
        ("INVALID_REQUEST", 500, "no", "unknown"),
        ("INVALID_REQUEST", None, '500: {"type": "invalid_request_error", "message": "invalid request"}', "unknown"),
        ("SERVER", 500, "Internal Server Error: 'role' is required", "unknown"),
        ("SERVER", 502, "The model x does not exist", "unknown"),
        ("INVALID_REQUEST", 400, "Upstream request failed", "unknown"),
        ("INVALID_REQUEST", 400, "Request timed out, please try again later", "unknown"),
        ("INVALID_REQUEST", 503, "Service Unavailable", "server"),
        ("INVALID_REQUEST", 502, "upstream error: do request failed", "server"),
        ("INVALID_REQUEST", 503, "Retry in 30s", "server"),
        ("SERVER", 502, '{"message": "upstream error", "param": null, "code": "invalid_request_error"}', "server"),
        ("SERVER", 500, "An internal error has occurred. We should be back soon", "server"),
        ("SERVER", 502, "<html>Bad gateway. JavaScript is required</html>", "server"),
        ("INVALID_REQUEST", 400, "InternalError.Algo.InvalidParameter: no", "invalid-request"),
    ],
)
def test_when_status_and_text_disagree_there_are_a_few_tries(code, status, message, expected):
    assert class_of(message, code=code, status=status) == expected


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("The model was not loaded: there is not enough memory, and overloading could freeze it", "invalid-request"),
        ("Failed to load model. It was halted to avoid overloading the system", "invalid-request"),
        ("error loading model: unable to allocate CUDA0 buffer", "invalid-request"),
        ("Model is currently loading, insufficient resources, try again later", "server"),
        ("insufficient_system_resource", "server"),
        ("The model is under high load, with insufficient resources to run the request", "server"),
        ("CUDA out of memory", "server"),
    ],
)
def test_a_model_that_cannot_load_is_not_an_overload(message, expected):
    assert class_of(message) == expected


@pytest.mark.parametrize("message", ["operator overloading", "the outburst", "one per section", "a websocket"])
def test_a_signal_is_not_found_inside_another_word(message):
    assert read(message).signals == ()


@pytest.mark.parametrize(
    "message",
    [
        "input 29,618 and output 8,192 tokens; the total length must be at most 32,768",
        "`inputs` tokens plus `max_new_tokens` must be at most 4,096; 8,740 and 500 were given",
        "The number of input and maximum output tokens (25000) exceeded this model's limit (24000)",
        "The maximum is 204800 tokens. You asked for 70000 of text input, 10000 of tool input, 131072 in the output",
        "Your request has 140,000 tokens but your plan allows 65,536",
        "A maximum of 128k tokens is supported, got 140k",
        '{"n_prompt_tokens": 14429, "n_ctx": 8192}',
        "Invalid 'input[12].output': Expected a string with maximum length 1048576, but got one with length 1148576",
        "输入token数(35000)大于模型上限(32768)",
    ],
)
@pytest.mark.parametrize("status", [None, 400, 422, 500])
def test_figures_over_a_limit_are_an_overflow_whatever_the_words(message, status):
    assert class_of(message, status=status) == "context"


@pytest.mark.parametrize(
    ("status", "message", "expected"),
    [
        (400, "Invalid 'tools[0].description': Expected maximum length 1024, but got 1500", "invalid-request"),
        (400, "Invalid 'messages[2].id': Expected maximum length 40, but got 44", "invalid-request"),
        (400, "You sent 900 tokens, and may send at most 8192 (code 20015)", "invalid-request"),
        (429, "Token limit 100000, got 100500", "rate-limit"),
        (None, "Rate limit of tokens: at most 30000, got 45000", "rate-limit"),
        (None, "Request exceeded max timeout of 300 seconds with 45000 prompt tokens", "transport"),
    ],
)
def test_other_figures_are_not(status, message, expected):
    assert class_of(message, status=status) == expected


FULL, ROOMY = RequestSize(125_000, 128_000), RequestSize(60_000, 128_000)


@pytest.mark.parametrize(
    ("status", "message", "meter", "expected"),
    [
        (400, "400 status code (no body)", FULL, "context"),
        (422, "Invalid request", FULL, "context"),
        (None, "odd", FULL, "context"),
        (400, "Invalid request", ROOMY, "invalid-request"),
        (400, "Invalid request", RequestSize(125_000), "invalid-request"),
        (400, "Invalid request", RequestSize(None, 128_000), "invalid-request"),
        # The room kept for the reply counts, unless no history would fit beside it.
        (400, "Invalid request", RequestSize(80_000, 204_800, 131_072), "context"),
        (400, "Invalid request", RequestSize(20_000, 204_800, 131_072), "invalid-request"),
        (400, "Invalid request", RequestSize(20_000, 128_000, 128_000), "invalid-request"),
        # The provider's limit may be far below the window that DSH was told.
        (400, "This deployment takes at most 32768 tokens", ROOMY, "context"),
        (500, "This deployment takes at most 32768 tokens", RequestSize(60_000), "context"),
        (400, "This deployment takes at most 98304 tokens", ROOMY, "invalid-request"),
        (400, "max_tokens must be at most 8192", FULL, "invalid-request"),
        (400, "Unknown parameter: 'x'", FULL, "invalid-request"),
        (400, "Content Exists Risk", FULL, "invalid-request"),
        (400, "image exceeds the limit of 8000 tokens", FULL, "invalid-request"),
        (404, "", FULL, "invalid-request"),
        (401, "", FULL, "auth"),
        (429, "limit of 30000 tokens per minute", FULL, "rate-limit"),
        (503, "", FULL, "server"),
        (500, "get token: context deadline exceeded status 504", FULL, "server"),
        (429, "Too many requests. Wait, or try a shorter prompt", FULL, "rate-limit"),
    ],
)
def test_the_meter_shows_an_overflow_that_the_words_do_not(status, message, meter, expected):
    failure = msgspec.structs.replace(read(message, status=status), message="")
    assert classify(failure, meter).failure_class == expected


def test_a_cap_that_arrives_as_429_is_a_quota_with_its_reset():
    failure = read("5-hour limit reached ∙ resets 3pm (UTC)", code="RATE_LIMIT", status=429)
    assert (classify(failure).failure_class, failure.wait_s) == ("quota", 3 * 3600)


def test_the_length_of_the_wait_tells_a_cap_from_a_throttle():
    assert class_of(status=429, retry_after_s=60) == "rate-limit"
    assert class_of(status=429, retry_after_s=4 * 3600) == "quota"
    assert class_of("Your quota will reset after 2s.", status=429) == "rate-limit"
    assert class_of("Your quota will reset after 20m.", status=429) == "quota"
    assert class_of("Insufficient balance", status=429, retry_after_s=1) == "quota"


@pytest.mark.parametrize(
    "message",
    [
        "max_tokens: 64000 > 32000, which is the maximum allowed number of output tokens",
        "Range of max_tokens should be [1, 8192]",
        "Invalid max_tokens value, the valid range of max_tokens is [1, 8192]",
        "The maximum context length is 8192 tokens. You requested 8292 tokens "
        "(100 in the messages, 8192 in the completion).",
        "input length and `max_tokens` exceed context limit: 900 + 200000 > 200000",
        "'max_tokens' is too large: 32000. The maximum context length is 32768 and you have 1000 input tokens",
        '{"loc": ["body", "max_tokens"], "msg": "Input should be less than or equal to 8192", "input": 32000}',
    ],
)
def test_an_output_cap_is_never_an_overflow(message):
    assert class_of(message, code="CONTEXT_WINDOW_EXCEEDED", status=400) == "invalid-request"


def test_a_long_history_that_leaves_no_room_for_the_reply_is_an_overflow():
    message = "'max_tokens' is too large: 8000. The maximum context length is 65536 and you sent 60000 input tokens"
    assert class_of(message, status=400) == "context"


@pytest.mark.parametrize("echo", ["401 Unauthorized: invalid API key", "insufficient balance, retry in 5 hours"])
@pytest.mark.parametrize(
    ("code", "status", "template", "expected"),
    [
        ("AUTH", None, 'Failed to parse tool call arguments: {"command": "grep %s"}', "server"),
        ("QUOTA", None, 'Invalid tool call arguments for bash: {"command": "echo %s"}', "server"),
        (None, 500, "error parsing tool call: raw='%s'", "server"),
        ("AUTH", None, '400: {"message": "Failed to call a function", "failed_generation": "%s"}', "invalid-request"),
    ],
)
def test_words_in_echoed_tool_arguments_count_for_nothing(code, status, template, expected, echo):
    failure = read(template % echo, code=code, status=status)
    assert (classify(failure).failure_class, failure.wait_s) == (expected, None)
    assert echo in failure.message


@pytest.mark.parametrize(
    "message",
    [
        "`tool_use` ids were found without `tool_result` blocks immediately after",
        "Messages with role 'tool' must be a response to a preceding message with 'tool_calls'",
        "thinking is enabled but reasoning_content is missing in assistant tool call message",
        "The `content[].thinking` in the thinking mode must be passed back to the API.",
        "The `reasoning_content` in the thinking mode must be passed back to the API.",
        "Conversation roles must alternate user/assistant",
        "DeepSeek Messages history ends with unresolved tools",
        "DeepSeek Messages tool calls need immediate results",
        "DeepSeek Messages tool result has no matching call",
        "DeepSeek Messages duplicate tool call id",
    ],
)
def test_malformed_history_is_told_from_other_invalid_requests(message):
    failure = read(message, code="INVALID_REQUEST")
    assert MALFORMED_HISTORY in failure.signals
    assert classify(failure).failure_class == "invalid-request"


def test_a_bad_parameter_is_not_malformed_history():
    assert MALFORMED_HISTORY not in read("This model does not support tool calls", status=400).signals


@pytest.mark.parametrize(
    ("message", "status"),
    [
        ('429: {"error": {}}', 429),
        ("Error code: 402 - {}", 402),
        ("unexpected status 503", 503),
        ('{"error": {"code": 404}}', 404),
        ("<title>502 Bad Gateway</title>", 502),
        ("500 tokens is too few", None),
        ("used 429 of 4000", None),
        ("error 4001", None),
        ("connect to port 443 failed", None),
    ],
)
def test_a_status_is_recovered_from_the_text(message, status):
    assert read(message).status == status


def test_a_given_status_outranks_one_in_the_text():
    assert read("400: no", status=502).status == 502


@pytest.mark.parametrize(("header", "wait"), [(5, 20), (60, 60), (-1, 20), (float("nan"), 20), (float("inf"), 20)])
def test_the_wait_is_the_longer_of_header_and_text(header, wait):
    assert read("Try again in 20s.", retry_after_s=header).wait_s == wait


def test_the_message_is_masked_before_it_is_cut():
    message = read("x" * (KEPT_CHARS - 12) + " sk-" + "a1" * 20 + " " + "y" * 5_000_000).message
    assert len(message) == KEPT_CHARS
    assert "a1" not in message


def test_a_signal_past_the_kept_text_still_counts():
    assert class_of("filler " * 500 + "Insufficient balance") == "quota"


def test_only_the_start_of_an_endless_word_is_read():
    assert class_of("x" * 100 + "overloaded") == "unknown"


def test_a_diagnosis_names_what_decided_it():
    assert classify(read(status=503)) == Diagnosis("server", Reason(code="status", values=(503,)))
    assert classify(read(code="RATE_LIMIT")) == Diagnosis("rate-limit", Reason(code="code", values=("RATE_LIMIT",)))
    assert classify(read("余额不足")) == Diagnosis("quota", Reason(code="signal.no-balance"))


def test_classify_never_reads_the_message():
    assert classify(Failure(message="Insufficient balance")).failure_class == "unknown"


def test_signal_names_are_unique():
    names = [signal.name for signal in SPECIFIC + BROAD + VAGUE]
    assert len(names) == len(set(names))


@settings(deadline=None)
@given(
    code=st.none() | st.text(st.characters()),
    status=st.none() | st.integers(0, 999),
    message=st.text(st.characters()),
    retry_after_s=st.none() | st.floats(),
)
def test_any_failure_is_judged_the_same_after_storage(code, status, message, retry_after_s):
    failure = read(message, code=code, status=status, retry_after_s=retry_after_s)
    stored = msgspec.json.decode(msgspec.json.encode(failure), type=Failure)
    assert stored == failure
    assert classify(stored) == classify(failure)
