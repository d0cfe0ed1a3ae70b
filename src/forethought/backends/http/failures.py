"""Why a call failed, read from the many shapes in which servers say so."""

import json
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz
from typing import Any, Literal

from forethought.model import Prompt

# "key", "model" and "quota" would recur on every request. The next five are about this request alone, and the last
# three are worth another attempt. "outdated" is a call that has to be worded afresh, given what its reply showed.
Kind = Literal[
    "key", "model", "quota", "context", "size", "filtered", "denied", "refused", "outdated", "passing", "silent", "down"
]

_QUOTA = r"insufficient (quota|balance|credit)|billing hard limit|credit balance is too low|your current quota"
_CONTEXT = (
    r"context (length|size|window)|(prompt|input) is too long|the prompt has \d+ tokens|maximum model length"
    r"|max model len|inputs (tokens|must)"
)
_KEY = r"(invalid|incorrect|missing|expired) (api )?key|api key (is )?(not valid|invalid|expired)|a valid api key"
_MODEL = r"not (be )?found|not exist|(invalid|unknown|not a valid) model|is pinned to"
_FILTERED = r"flagged|moderat|content (management )?(filter|polic)|usage polic|safety|guardrail|blocked"
_DELAY = re.compile(r"(?:retry_?delay\W+|(?:try again|retry) in )(\d+(?:\.\d+)?) ?(ms|s)\b", re.IGNORECASE)


class Failure(Exception):
    """One attempt's failure. Its message may echo a secret, so it never leaves this package as it is."""

    def __init__(
        self,
        kind: Kind,
        message: str,
        *,
        status: int | None = None,
        param: str = "",
        retry_after: float | None = None,
        code: str | None = None,
    ) -> None:
        self.kind = kind
        self.message = message
        self.status = status
        self.code = code
        self.param = param
        self.retry_after = retry_after

    @property
    def passes(self) -> bool:
        return self.kind in ("passing", "silent", "down")

    @property
    def turned_away(self) -> bool:
        """Whether the server declined the work, rather than failed at it."""
        busy = self.status is not None and (self.status < 500 or self.status in (503, 529))
        return busy or self.kind not in ("passing", "silent")


def read_failure(
    body: Any, prompt: Prompt, status: int | None = None, headers: Mapping[str, str] | None = None
) -> Failure:
    """Classify an error body. One that came inside a 200 has no `status`, but may give one as its code."""
    message, param, code = _describe(body)
    if status is None and (inner := re.match(r"[45]\d\d\b", code)):
        status = int(inner[0])
    for text in (turn.content for turn in prompt.messages if len(turn.content) > 16):
        message = message.replace(text, "[the prompt]")
    kind = _kind(_words(code), _words(message), _words(" ".join(turn.content for turn in prompt.messages)), status)
    retry_after = _retry_after(headers or {}, str(body))
    if kind == "quota" and status == 429 and retry_after:  # a limit per minute, worded like an empty account
        kind = "passing"
    name = next((word for word in code.split() if re.fullmatch("[a-z_]+", word)), None)
    return Failure(kind, message, status=status, param=param, retry_after=retry_after, code=name)


def _describe(body: Any) -> tuple[str, str, str]:
    """The message, the parameter at fault, and the code and type."""
    if isinstance(body, str) and body.lstrip().startswith(("{", "[")):
        with suppress(ValueError):
            body = json.loads(body)
    if isinstance(body, list):
        parts = [_describe(item) for item in body]
        return "; ".join(message for message, _, _ in parts), "", " ".join(code for _, _, code in parts)
    if not isinstance(body, dict):
        return str(body or "no reason was given"), "", ""
    if "loc" in body:  # a validation error. Its copy of the request would seem to blame every field.
        return f"{body['loc']}: {body.get('msg')}", "", ""
    relayed = body["metadata"].get("raw") if isinstance(body.get("metadata"), dict) else None  # by a gateway
    inner = relayed or body.get("error") or body.get("detail") or body.get("message")
    message, param, code = _describe(inner) if inner else (json.dumps(body), "", "")
    code = f"{body.get('code') or ''} {body.get('type') or ''} {code}".strip()
    return message, param or str(body.get("param") or ""), code


def _kind(code: str, message: str, prompt: str, status: int | None) -> Kind:
    def says(pattern: str) -> bool:
        """An error may quote a part of the prompt, and those are not the server's own words."""
        return bool(re.search(pattern, code)) or any(found[0] not in prompt for found in re.finditer(pattern, message))

    if status == 402 or says(_QUOTA):
        return "quota"
    if status == 413 or (status == 429 and says("request too large")):
        return "size"
    if status in (408, 409, 425, 429) or (status or 0) >= 500:
        return "passing"
    if status == 401:
        return "key"
    if says(_FILTERED):
        return "filtered"
    if says(_CONTEXT):
        return "context"
    if says(_KEY):
        return "key"
    if status in (404, 405) or (says(_MODEL) and "model" in code + message):
        return "model"
    return "denied" if status == 403 else "refused" if status or "invalid request" in code + message else "passing"


def _words(text: str) -> str:
    return re.sub(r"[\W_]+", " ", text.lower())


def _retry_after(headers: Mapping[str, str], body: str) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        if re.fullmatch(r"\d+(\.\d+)?", value := headers.get(name, "")):
            return float(value) * unit
    if date := parsedate_tz(headers.get("retry-after", "")):
        return max(0.0, mktime_tz(date) - time.time())
    return max((float(number) / (1000 if unit == "ms" else 1) for number, unit in _DELAY.findall(body)), default=None)
