"""Problems to evaluate on: published benchmarks, and users' own files."""

from forethought.tasks.answer_spec import ANSWER_OPTIONS, AnswerSpec
from forethought.tasks.columns import CHOICES, GOLD, RESPONSE, find_column, require_column, text_of
from forethought.tasks.golds import read_golds
from forethought.tasks.loading import load_task
from forethought.tasks.options import read_choices
from forethought.tasks.own_files import load_exemplars
from forethought.tasks.puzzles import posed_as
from forethought.tasks.tables import read_table
from forethought.tasks.task import Problem, Task

__all__ = [
    "ANSWER_OPTIONS",
    "CHOICES",
    "GOLD",
    "RESPONSE",
    "AnswerSpec",
    "Problem",
    "Task",
    "find_column",
    "load_exemplars",
    "load_task",
    "posed_as",
    "read_choices",
    "read_golds",
    "read_table",
    "require_column",
    "text_of",
]
