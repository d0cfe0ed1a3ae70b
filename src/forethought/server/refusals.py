"""Errors in OpenAI's form."""

import json
import logging
import math
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from fastapi import Response

from forethought.errors import ForethoughtError, InputError, PromptTooLong, RateLimited, Refused
from forethought.wire import Invalid

logger = logging.getLogger("forethought")

TRACE_HEADER = "x-forethought-trace"

_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}
# Without this the SDK would pay for a failing request three times.
_FINAL = {"x-should-retry": "false"}


class Refusal(Exception):
    def __init__(
        self, status: int, code: str, message: str, param: str | None = None, headers: Mapping[str, str] | None = None
    ) -> None:
        super().__init__(message)
        self.status, self.code, self.param, self.headers = status, code, param, dict(headers or {})

    def fields(self, trace_id: str) -> dict[str, Any]:
        """The id is in the message, which is all that most applications log."""
        kind = "server_error" if self.status >= 500 else _TYPES.get(self.status, "invalid_request_error")
        return {"message": f"{self} (trace {trace_id})", "type": kind, "param": self.param, "code": self.code}

    def response(self, trace_id: str) -> Response:
        return json_response({"error": self.fields(trace_id)}, self.status, self.headers | {TRACE_HEADER: trace_id})


def as_refusal(error: BaseException) -> Refusal:
    """What a client is told. A model's failure may name the operator's addresses and keys, so it goes to the log."""
    if isinstance(error, Refusal):
        return error
    if isinstance(error, Invalid):
        return Refusal(400, error.code, str(error), error.param)
    if isinstance(error, PromptTooLong):
        return Refusal(400, "context_length_exceeded", str(error), "messages")
    if isinstance(error, RateLimited):
        wait = {"Retry-After": str(math.ceil(error.seconds))}
        return Refusal(429, "rate_limit_exceeded", "The model's server asks for a pause. Try later.", headers=wait)
    if isinstance(error, InputError):
        return Refusal(400, "invalid_value", str(error))
    if isinstance(error, Refused) and error.said:
        return Refusal(400, "refused_by_model", f"The model's server refused this request: {error.said}")
    if isinstance(error, ForethoughtError):
        return Refusal(502, "model_failed", "The model failed. The server's log has the cause.", headers=_FINAL)
    return Refusal(500, "internal_error", "The server failed. Its log has the cause.", headers=_FINAL)


def log(refusal: Refusal, trace_id: str, step: str = "", cause: BaseException | None = None) -> None:
    """A client's own mistake is logged without its message, which may quote the request."""
    now, where = datetime.now(UTC).isoformat(timespec="seconds"), f" in the step {step}" if step else ""
    line = f"{now} Request {trace_id} failed{where}: {refusal.status} {refusal.code}."
    if isinstance(cause, ForethoughtError) and refusal.status >= 429:
        line += f" {cause}"
    logger.log(
        logging.ERROR if refusal.status >= 500 else logging.WARNING,
        "%s",
        line,
        exc_info=cause if refusal.status == 500 else None,
    )


def json_response(body: object, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    """As ASCII, since a text may hold half a surrogate pair, which UTF-8 cannot."""
    return Response(json.dumps(body), status, headers, "application/json")
