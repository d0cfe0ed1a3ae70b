"""A branch's text, token by token."""

from collections.abc import Callable, Sequence

from forethought.model import Sampling
from forethought.stops import Stops

# How a token is spelt can depend on those before it: a leading space, or the first bytes of a character.
CONTEXT = 4


class Transcript:
    """Decodes only the last few tokens each time, so that a long branch costs no more a token than a short one."""

    def __init__(self, decode: Callable[[list[int]], str], prompt: Sequence[int], sampling: Sampling) -> None:
        self.text = ""
        self._decode = decode
        self._stops = Stops(sampling)
        self._stopped = False
        self._written = list(prompt[-CONTEXT:])  # the last tokens that are in the text
        self._unwritten: list[int] = []

    def add(self, token: int) -> bool:
        """Add a token, and say whether the text has reached a stop."""
        self._unwritten.append(token)
        self._write(final=False)
        return self._stopped

    def close(self) -> tuple[str, bool]:
        """The whole text, and whether it ends at a stop."""
        if not self._stopped:
            self._write(final=True)
        return self.text, self._stopped

    def _write(self, *, final: bool) -> None:
        piece = self._decode(self._written + self._unwritten)[len(self._decode(self._written)) :]
        if not final and (not piece or piece.endswith("\ufffd")):
            return
        self._written, self._unwritten = self._unwritten, []
        seen = len(self.text)
        self.text += piece
        if (end := self._stops.find(self.text, seen, final=final)) is not None:
            self.text, self._stopped = self.text[:end], True
