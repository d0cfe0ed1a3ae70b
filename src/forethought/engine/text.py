"""A branch's thinking and reply, token by token."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from forethought.model import Sampling
from forethought.stops import Stops
from forethought.thinking import Splitter

# How a token is spelt can depend on those before it: a leading space, or the first bytes of a character.
CONTEXT = 4


@dataclass(frozen=True, slots=True)
class Markers:
    """The tokens with which a checkpoint ends a reply, and opens and closes its thinking."""

    ends: frozenset[int]
    opening: Sequence[int]
    closing: Sequence[int]
    gap: Sequence[int]  # the blank lines that end `closing`


class Transcript:
    """Decodes only the last few tokens each time, so that a long branch costs no more a token than a short one.

    Stops act on the reply alone. `opened` says that the prompt has opened the thinking, and `thinks` that the model
    may do so, perhaps after a blank line. The text includes that of `sampling.begun`, which ends the prompt, but the
    counts do not.
    """

    def __init__(
        self,
        decode: Callable[[list[int]], str],
        prompt: Sequence[int],
        sampling: Sampling,
        *,
        opened: bool = False,
        thinks: bool = False,
    ) -> None:
        self.stopped = False
        self.reasoning_tokens = 0
        self.offsets: list[int] = []  # as in a `Sample`
        self.decode = decode
        self._stops = Stops(sampling)
        self._splitter = Splitter(opened=opened)
        self._thinks, self._verbatim = thinks, False
        start = len(prompt) - len(sampling.begun)
        self._written = list(prompt[max(start - CONTEXT, 0) : start])  # the last tokens that are in the text
        self._unwritten: list[int] = []
        self._tokens = self._thought = 0
        self._reply = self._new_thinking = self._new_reply = ""
        for part in (sampling.begun[:-CONTEXT], sampling.begun[-CONTEXT:]) if sampling.begun else ():
            self._unwritten += part
            self._write(final=False)
        self.news()

    @property
    def thinking(self) -> bool:
        return self._splitter.inside

    def add(self, token: int) -> bool:
        """Add a token, and say whether the reply has reached a stop."""
        self._unwritten.append(token)
        self._tokens += 1
        self._write(final=False)
        in_thinking = self.thinking or self.reasoning_tokens == self._tokens
        self.offsets.append(self._thought if in_thinking else len(self._reply))
        return self.stopped

    def skip(self, token: int) -> None:
        """Add a token that stands between the thinking and the reply."""
        self._written = [*self._written[-CONTEXT:], token]
        self.reasoning_tokens = self._tokens = self._tokens + 1
        self.offsets.append(self._thought)

    def end_thinking(self) -> None:
        self._splitter.close()
        self._unwritten = []  # the first bytes of a character

    def begin_reply(self) -> None:
        """The reply is all that follows, whatever tags it holds."""
        self._verbatim, self._thinks, self._reply, self._new_reply = True, False, "", ""

    def news(self) -> tuple[str, str]:
        """The thinking and the reply that were added since the last call."""
        news, self._new_thinking, self._new_reply = (self._new_thinking, self._new_reply), "", ""
        return news

    def close(self) -> tuple[str, str]:
        """The whole thinking and the whole reply."""
        if not self.stopped:
            self._write(final=True)
        thinking, reply = self._splitter.result()
        return thinking, self._reply if self.stopped or self._verbatim else reply

    def _write(self, *, final: bool) -> None:
        piece = self.decode(self._written + self._unwritten)[len(self.decode(self._written)) :]
        if not final and (not piece or piece.endswith("\ufffd")):
            return
        self._written, self._unwritten = self._unwritten, []
        splitter, passages = self._splitter, self._splitter.passages
        thought, said = ("", piece) if self._verbatim else splitter.feed(piece, final=final)
        self._new_thinking += thought
        self._thought += len(thought)
        if splitter.inside or splitter.passages > passages:
            self._reply, self.reasoning_tokens = "", self._tokens
        if splitter.inside:
            return
        seen = len(self._reply)
        self._reply += said
        may_yet_think = self._thinks and not self._reply.strip()
        if not may_yet_think and (end := self._stops.find(self._reply, seen, final=final)) is not None:
            self._reply, self.stopped = self._reply[:end], True
        self._new_reply += self._reply[seen:]
