"""Keeps a reply in words from passing for an answer about data that the model has not seen."""

from forethought.errors import InputError
from forethought.records import Question
from forethought.settings import Settings


def require_sight(question: Question, settings: Settings) -> None:
    """A user who names a draw may want it as a baseline. One who has left it to the default wants the answer."""
    unseen = next((each for each in question.attachments if not each.whole), None)
    chosen = settings.given.get("draw") or settings.given.get("strategy") not in (None, "vote", "adaptive")
    if unseen and not chosen:
        raise InputError(
            f"The model is shown only the start of {unseen.name}, so it cannot answer in words. "
            "Add --draw pot for programs, which read all of it, or --draw cot to go on regardless."
        )
