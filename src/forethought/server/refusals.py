"""Errors in OpenAI's form."""

import json
import logging
from collections.abc import Mapping
from typing import Any

from fastapi import Response

from forethought.errors import ForethoughtError, InputError

logger = logging.getLogger("forethought")

_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}
# Without this the SDK would pay for a failing request three times.
_FINAL = {"x-should-retry": "false"}


class Refusal(Exception):
    def __init__(
        self, status: int, code: str, message: str, param: str | None = None, headers: Mapping[str, str] | None = None
    ) -> None:
        super().__init__(message)
        self.status, self.code, self.param, self.headers = status, code, param, headers

    @property
    def body(self) -> dict[str, Any]:
        kind = "server_error" if self.status >= 500 else _TYPES.get(self.status, "invalid_request_error")
        return {"error": {"message": str(self), "type": kind, "param": self.param, "code": self.code}}

    def response(self) -> Response:
        return json_response(self.body, self.status, self.headers)


def as_refusal(error: BaseException) -> Refusal:
    """What a client is told. A model's failure may name the operator's addresses and keys, so it goes to the log."""
    if isinstance(error, Refusal):
        return error
    if isinstance(error, InputError):
        return Refusal(400, "invalid_value", str(error))
    if isinstance(error, ForethoughtError):
        logger.error("A request failed. %s", error)
        return Refusal(502, "model_failed", "The model failed. The server's log has the cause.", headers=_FINAL)
    logger.error("A request failed.", exc_info=error)
    return Refusal(500, "internal_error", "The server failed. Its log has the cause.", headers=_FINAL)


def json_response(body: object, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    """As ASCII, since a text may hold half a surrogate pair, which UTF-8 cannot."""
    return Response(json.dumps(body), status, headers, "application/json")
