"""Finds the program in a model's reply, and runs it where it can do no harm."""

from forethought.sandbox.attachments import Attachment
from forethought.sandbox.finding import find_program
from forethought.sandbox.result import ProgramResult
from forethought.sandbox.running import arun_program, failure_of, require_package, run_program, sandbox_identity

__all__ = [
    "Attachment",
    "ProgramResult",
    "arun_program",
    "failure_of",
    "find_program",
    "require_package",
    "run_program",
    "sandbox_identity",
]
