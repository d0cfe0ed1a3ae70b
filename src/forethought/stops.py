"""Where a growing text should end: before a stop string, or after a match of the stop pattern."""

import regex

from forethought.model import Sampling

MATCH_LIMIT = 1000  # characters that a match may reach back


class Stops:
    def __init__(self, sampling: Sampling) -> None:
        self._strings = sampling.stop
        self._pattern = regex.compile(sampling.stop_regex) if sampling.stop_regex else None

    def find(self, text: str, seen: int = 0, *, final: bool = False) -> int | None:
        """The length to cut `text` to, if it has reached a stop. Its first `seen` characters had not."""
        ends = [text.find(string, max(seen - len(string) + 1, 0)) for string in self._strings]
        if self._pattern and (match := self._pattern.search(text, start := max(seen - MATCH_LIMIT, 0))):
            # `#### \d+` matches at the 1 of 18, so a match waits while one more digit or letter would lengthen it.
            longer = (self._pattern.search(text + more, start) for more in "0a")
            if final or not any(m and m.start() == match.start() and m.end() > match.end() for m in longer):
                ends.append(match.end())
        return min((end for end in ends if end >= 0), default=None)
