"""Stop strings and the stop pattern, applied to text as it arrives."""

import regex

from forethought.model import Sampling

_LONGEST_MATCH = 1000  # characters searched again for each piece, so that the cost stays linear


class StoppedText:
    def __init__(self, sampling: Sampling) -> None:
        self.stopped = False
        self._text = ""
        self._stops = sampling.stop
        self._pattern = regex.compile(sampling.stop_regex) if sampling.stop_regex else None

    @property
    def text(self) -> str:
        return self._text

    def add(self, piece: str) -> None:
        seen = len(self._text)
        self._text = text = self._text + piece
        ends = [at for stop in self._stops if (at := text.find(stop, max(0, seen - len(stop) + 1))) >= 0]
        # A match that reaches the end may still grow, as "#### 1" does into "#### 18".
        match = self._pattern and self._pattern.search(text, max(0, seen - _LONGEST_MATCH))
        if match and match.end() < len(text):
            ends.append(match.end())
        if ends:
            self._text, self.stopped = text[: min(ends)], True
