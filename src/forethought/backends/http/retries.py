"""Whether a failed call is to be made again and when, and what the user is told if it is not."""

import random
import re
from collections.abc import Callable

from forethought.backends.http.failures import Failure
from forethought.endpoints import Endpoint
from forethought.errors import BackendError, ForethoughtError, PromptTooLong, RateLimited, Refused
from forethought.model import Request

FIRST_PAUSE, LONGEST_PAUSE = 0.5, 8.0  # seconds between attempts, where the server names none
LONGEST_RETRY_AFTER = 300.0
_RETRIES_IF_NEVER_REACHED = 2  # that is a wrong address more often than an outage
_DENIALS = 8  # a bare 403 for so many prompts, with none accepted, is about the key


class Retries:
    def __init__(self, endpoint: Endpoint, model: str, most: int, note: Callable[[str, str], None]) -> None:
        self._endpoint, self._model, self._most, self._note = endpoint, model, most, note
        self._reached = False
        self._silent: set[int] = set()  # requests that timed out while the model may have been thinking
        self._denied: set[int] = set()

    def wait(self, failure: Failure, request: Request, *, accepted: bool, unseen: bool) -> float | None:
        """Seconds before the next attempt, or `None` for no more. `unseen` says that the model may think unseen."""
        self._reached |= accepted or failure.kind != "down"
        most = self._most if self._reached else min(self._most, _RETRIES_IF_NEVER_REACHED)
        if failure.kind == "silent" and unseen:  # it may think as long again, and each time is paid for
            key = hash((request.prompt, request.seed))
            self._silent ^= {key}
            most = most if key in self._silent else 0
        if not failure.passes or request.failures >= most or (failure.retry_after or 0) > LONGEST_RETRY_AFTER:
            return None
        pause = failure.retry_after
        if pause is None:
            pause = min(FIRST_PAUSE * 2**request.failures, LONGEST_PAUSE) * random.uniform(0.75, 1)
        if self._reached:
            topic = f"{failure.kind} {failure.status} {pause > LONGEST_PAUSE}"
            self._note(f"failed: {self._quote(failure)}. Trying again in {pause:.1f} s.", topic)
        return pause

    def explain(self, failure: Failure, request: Request, *, accepted: bool) -> ForethoughtError:
        """`accepted` says that the server has taken a call, which shows that the key and the model are right."""
        url, said, kind = self._endpoint.url, self._quote(failure), failure.kind
        tried = f"after {request.failures + 1} attempt{'s' * (request.failures > 0)}"
        if kind in ("context", "size"):
            return PromptTooLong(
                f"The prompt is too long for {self._model}: {said}. Shorten it, or use fewer exemplars."
            )
        if failure.passes and (failure.retry_after or 0) > LONGEST_RETRY_AFTER:
            message = f"{url} asks for a pause of {failure.retry_after:,.0f} s: {said}. Try later."
            return _limited(message, failure, fatal=True)
        if kind == "denied" and not accepted:
            self._denied.add(hash(request.prompt))
            message = f"{url} refused access: {said}. If that is not about this prompt: {self._endpoint.key_advice}"
            return BackendError(message, fatal=True) if len(self._denied) >= _DENIALS else _refused(message, said)
        if kind in ("filtered", "denied", "refused"):
            return _refused(f"{url} refused the request: {said}. Change what it names.", said)
        message = {
            "key": f"{url} refused access: {said}. {self._endpoint.key_advice}",
            "model": f"{url} does not serve {self._model!r}: {said}. Check --model, and the path of --base-url.",
            "quota": f"The account at {url} has no credit left: {said}. Add some, then run the same command.",
            "down": f"{url} cannot be reached, {tried}: {said}. Start the server, or check --base-url.",
            "silent": f"{url} timed out {tried}: {said}. If the model is only slow, raise --timeout.",
            "passing": f"{url} still fails {tried}: {said}. Try later, or raise --retries.",
        }.get(kind, f"{url} failed: {said}.")
        if kind == "passing" and failure.status == 429:
            return _limited(message, failure, fatal=False)
        return BackendError(message, fatal=kind in ("key", "quota", "down") or (kind == "model" and not accepted))

    def _quote(self, failure: Failure) -> str:
        """The server's words, on one short line and without secrets."""
        words = re.sub(r"[\s\x00-\x1f\x7f-\x9f\ud800-\udfff]+", " ", self._endpoint.scrub(failure.message))
        return words[:400].strip(" .") + (f" (HTTP {failure.status})" if failure.status else "")


def _limited(message: str, failure: Failure, *, fatal: bool) -> RateLimited:
    error = RateLimited(message, fatal=fatal)
    error.seconds = failure.retry_after or error.seconds
    return error


def _refused(message: str, said: str) -> Refused:
    error = Refused(message)
    error.said = said
    return error
