"""The errors that Forethought raises on purpose. Each message names the cause and the next step."""

from collections.abc import Iterable
from difflib import get_close_matches


class ForethoughtError(Exception):
    """The base of every error that the command reports without a traceback."""

    status: int | None = None  # the HTTP status, if a model's server refused a call
    server_code: str | None = None  # that server's name for the cause, such as `context_length_exceeded`


class InputError(ForethoughtError, ValueError):
    """A question, setting or file that cannot be used. The command exits with status 2."""


class PromptTooLong(InputError):
    """A server has no room for a prompt."""


class BackendError(ForethoughtError):
    """The model failed. A `fatal` failure (bad key, unknown model, no quota) would recur on every request."""

    def __init__(self, message: str, *, fatal: bool = False) -> None:
        super().__init__(message)
        self.fatal = fatal


class Refused(BackendError):
    """A server will not take this request, and would refuse it again. Other requests are not affected."""

    said = ""  # the server's own words, without its address or any key


class RateLimited(BackendError):
    """A server still asks for a pause, after every attempt that is allowed."""

    seconds = 1.0  # that it asks for


class ModelSwapped(BackendError):
    """A server's replies now come from another model than those that the work in hand has used."""


class BudgetSpent(ForethoughtError):
    """The next sample could take a run past its cap in tokens or money."""


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest of `known` to a mistyped name, or else all of them."""
    names = sorted(known)
    if near := get_close_matches(name.lower(), names, n=1):
        return f"Did you mean {near[0]!r}?"
    return f"Choose from: {', '.join(names)}."
