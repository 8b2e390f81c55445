"""Makes a tool's answer into a result that a client can take whole."""

import re
from bisect import bisect_right
from itertools import accumulate
from typing import Any

from pcx_worker.api.mcp.api import Answer
from pcx_worker.values.wire import encode_json

# Claude Code takes 25,000 tokens, and JSON full of ids has under two bytes to a token.
MAX_ANSWER_BYTES = 40_000
CUT_MARK = "…[cut]"
_NOTICE_BYTES = 1000
_MAX_SAFE_INTEGER = 2**53 - 1
_LONG_NUMBER = re.compile(rb"\d{16}")
_SHORTENED = (
    f"This answer was too large, so long values end in {CUT_MARK} and long lists are incomplete. "
    "Never write a cut value back. Read it in parts, with `query` and substr(column, start, 20000)."
)


def tool_result(answer: Answer, *, failed: bool = False) -> dict[str, Any]:
    """The answer as structured content and as text, shortened if it is too large."""
    text = encode_json(answer)
    if _LONG_NUMBER.search(text):
        text = encode_json(answer := _with_safe_integers(answer))
    if len(text) > MAX_ANSWER_BYTES:
        text = encode_json(answer := _shortened(answer))
    content = [{"type": "text", "text": text.decode()}]
    if answer.get(own_key(answer, "truncated")) is True:
        # A flag inside a large object is easily overlooked.
        notice = answer.get(own_key(answer, "notice"), "There is more than this.")
        content.append({"type": "text", "text": f"TRUNCATED: {notice}"})
    return {"content": content, "structuredContent": answer, "isError": failed}


def own_key(answer: Answer, key: str) -> str:
    """The key for a fact that pcx adds. Beside a record's fields it cannot be a field's name."""
    return f"@{key}" if "collectionId" in answer else key


def fits(answer: Answer) -> bool:
    return len(encode_json(answer)) <= MAX_ANSWER_BYTES - _NOTICE_BYTES


def count_that_fits(answer: Answer, key: str) -> int:
    """How many items of the list under `key` there is room for. The first always counts."""
    items = answer.get(key, [])
    if fits(answer):
        return len(items)
    room = MAX_ANSWER_BYTES - _NOTICE_BYTES - len(encode_json(answer | {key: []}))
    sizes = accumulate(len(encode_json(_with_safe_integers(item))) + 1 for item in items)
    return min(max(bisect_right(list(sizes), room), 1), len(items))


def cut(answer: Answer, notice: str) -> Answer:
    """The answer, marked as incomplete."""
    key = own_key(answer, "notice")
    notices = f"{notice} {answer.get(key, '')}".strip()
    return answer | {own_key(answer, "truncated"): True, key: notices}


def _with_safe_integers(value: Any) -> Any:
    """Writes as text each integer that JavaScript would round."""
    if isinstance(value, dict):
        return {key: _with_safe_integers(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_safe_integers(item) for item in value]
    return str(value) if type(value) is int and abs(value) > _MAX_SAFE_INTEGER else value


def _shortened(answer: Answer) -> Answer:
    """Cuts ever shorter texts and lists, so that the largest parts give way first."""
    keys = (own_key(answer, key) for key in ("change", "hint", "notice", "cursor", "status"))
    kept = {key: _clipped(answer[key], _NOTICE_BYTES) for key in keys if key in answer}
    most = room = MAX_ANSWER_BYTES - _NOTICE_BYTES
    while most and (size := len(encode_json(answer | kept))) > room:
        # Each pass walks all that is left, so one that is still far off takes a longer step.
        most = most // 3 if most < room and size > 10 * room else most * 3 // 4
        answer = {key[:255]: _clipped(item, most) for key, item in list(answer.items())[: most * 8]}
    return cut(answer | kept, _SHORTENED)


def _clipped(value: Any, most: int) -> Any:
    if isinstance(value, str):
        return value[:most] + CUT_MARK if len(value) > most + len(CUT_MARK) else value
    # Lists give way before the short texts in them do.
    members = most // 4
    if isinstance(value, list):
        return [_clipped(item, most) for item in value[:members]]
    if isinstance(value, dict):
        return {key[:255]: _clipped(item, most) for key, item in list(value.items())[:members]}
    return value
