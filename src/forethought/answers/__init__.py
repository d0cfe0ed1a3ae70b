"""Reading the answer out of a model's text, comparing answers, and counting them as votes."""

from forethought.answers.extraction import Extraction, extract
from forethought.answers.grading import Verdict, agrade, as_number, grade
from forethought.answers.kinds import Choice, Kind, Maths
from forethought.answers.markers import boxed
from forethought.answers.outputs import kind_of
from forethought.answers.votes import group, same, tally

__all__ = [
    "Choice",
    "Extraction",
    "Kind",
    "Maths",
    "Verdict",
    "agrade",
    "as_number",
    "boxed",
    "extract",
    "grade",
    "group",
    "kind_of",
    "same",
    "tally",
]
