"""What an evaluation tells whoever is following it."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Progress:
    label: str
    planned: int
    done: int
    failed: int
    graded: int
    correct: int
    tokens: int  # newly generated
    replaying: bool  # from the store, before the model is needed


class Reporter:
    """Shows no progress and logs the notes. `update` is called on the event loop's thread."""

    def note(self, text: str) -> None:
        logging.getLogger("forethought").warning(text)

    def conclude(self, notes: Iterable[str]) -> None:
        """What a reader must know of the run that has just ended."""
        for text in notes:
            self.note(text)

    def update(self, progress: Progress) -> None:
        pass

    def pause(self) -> None:
        """No update follows for now: the model is about to load, or the run is over."""
