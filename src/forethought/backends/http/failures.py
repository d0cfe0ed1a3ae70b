"""Why a call failed, read from the many shapes in which servers say so."""

import json
import re
import time
from collections.abc import Mapping
from email.utils import mktime_tz, parsedate_tz
from typing import Any, Literal

# "refused" is about this request alone. "passing", "silent" and "unreachable" are worth another attempt.
# "outdated" is a call that has to be worded afresh, given what its reply shows about the server.
Kind = Literal["key", "model", "quota", "context", "refused", "passing", "silent", "unreachable", "outdated"]

_QUOTA = re.compile(r"insufficient.(quota|balance|credit)|billing_hard_limit|credit balance is too low")
_CONTEXT = re.compile(
    r"context.(length|size|window)|(prompt|input) is too long|the prompt has \d+ tokens|maximum model length"
    r"|max_model_len|`inputs` (tokens|must)"
)
_KEY = re.compile(r"(invalid|incorrect).api.key|api key not valid")
_MODEL = re.compile(
    r"model_not_found|\bmodel\b.{0,200}(not (be )?found|not exist)|(invalid|unknown|not a valid) model|is pinned to"
)


class Failure(Exception):
    """One attempt's failure. Its message may echo a secret, so it never leaves this package as it is."""

    def __init__(
        self, kind: Kind, message: str, *, status: int | None = None, param: str = "", retry_after: float | None = None
    ) -> None:
        self.kind = kind
        self.message = message
        self.status = status
        self.param = param
        self.retry_after = retry_after


def read_failure(body: Any, status: int | None = None, headers: Mapping[str, str] | None = None) -> Failure:
    """Classify an error body. One that came inside a 200 has no `status`, but may give one as its code."""
    message, param, code = _describe(body)
    if status is None and (inner := re.match(r"[45]\d\d\b", code)):
        status = int(inner[0])
    kind = _kind(f"{code} {message}".lower(), status)
    return Failure(kind, message, status=status, param=param, retry_after=_retry_after(headers or {}))


def _describe(body: Any) -> tuple[str, str, str]:
    """The message, the parameter at fault, and the code and type."""
    if isinstance(body, list):
        parts = [_describe(item) for item in body]
        return "; ".join(message for message, _, _ in parts), "", " ".join(code for _, _, code in parts)
    if not isinstance(body, dict):
        return str(body or "no reason was given"), "", ""
    if inner := body.get("error") or body.get("detail"):
        return _describe(inner)
    if "loc" in body:  # a validation error. Its copy of the request would seem to blame every field.
        return f"{body['loc']}: {body.get('msg')}", "", ""
    message = str(body.get("message") or json.dumps(body))
    return message, str(body.get("param") or ""), f"{body.get('code') or ''} {body.get('type') or ''}"


def _kind(words: str, status: int | None) -> Kind:
    # Some providers word a limit per minute like an empty account, but then say when to retry.
    if status == 402 or _QUOTA.search(words) or ("exceeded your current quota" in words and "retry" not in words):
        return "quota"
    if status in (408, 409, 425, 429) or (status or 0) >= 500:
        return "passing"
    if status == 413 or _CONTEXT.search(words):
        return "context"
    if status == 401 or _KEY.search(words) or (status == 403 and "flagged" not in words):
        return "key"
    if status in (404, 405) or _MODEL.search(words):
        return "model"
    return "refused" if status or "invalid_request" in words else "passing"


def _retry_after(headers: Mapping[str, str]) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        if re.fullmatch(r"\d+(\.\d+)?", value := headers.get(name, "")):
            return float(value) * unit
    date = parsedate_tz(headers.get("retry-after", ""))
    return max(0.0, mktime_tz(date) - time.time()) if date else None
