"""Runs a program in this process and takes its answer. Only a child of the zygote calls this."""

import ast
import builtins
import io
import sys
import traceback
from types import CodeType, ModuleType
from typing import Any

from forethought.sandbox.attachments import tables_for
from forethought.sandbox.conventions import assumed_imports, last_line, pick_answer
from forethought.sandbox.result import ProgramFailed, ProgramJob, describe_exception
from forethought.sandbox.values import write_answer, write_error

_FILENAME = "<program>"


class _Printer(io.TextIOWrapper):
    """Standard output that remembers what was printed, so that `print(sqrt(2))` gives √2 and not its spelling."""

    def __init__(self) -> None:
        super().__init__(io.BufferedWriter(io.FileIO(1, "w", closefd=False)), "utf-8", "replace", line_buffering=True)
        self._written: list[str] = []
        self._last_object: Any = None

    def write(self, text: str) -> int:
        self._written.append(text)
        return super().write(text)

    def print(self, *objects: Any, **options: Any) -> None:
        if objects:
            self._last_object = objects[-1]
        print(*objects, **options)

    def last_printed(self) -> Any:
        printed, last = "".join(self._written), self._last_object
        line = last_line(printed)
        # An array, a Series or a DataFrame may take many lines, and the last of them is no value.
        if getattr(last, "ndim", 0) and printed.rstrip().endswith(str(last).rstrip()):
            return last
        return last if not isinstance(last, str) and str(last) == line else line


def execute(job: ProgramJob) -> bytes:
    """The reply to send: the program's answer, or why it has none."""
    printer = sys.stdout = _Printer()
    try:
        return write_answer(_run(job, printer))
    except ProgramFailed as failure:
        return write_error(str(failure))
    except (MemoryError, SystemError) as error:  # Python 3.11 raises the latter if it has no room for a call.
        # The program's variables hold the memory that the reply needs.
        traceback.clear_frames(error.__traceback__)
        vars(sys.modules["__main__"]).clear()
        return write_error(job.exceeded("memory"))
    except BaseException as error:
        return write_error(_describe(error))
    finally:
        if not printer.closed:
            printer.flush()


def _run(job: ProgramJob, printer: _Printer) -> Any:
    code = job.code
    body, ending = _compile(code)
    module = sys.modules["__main__"] = ModuleType("__main__")
    variables = vars(module)
    variables.update(__builtins__=builtins, print=printer.print, exit=sys.exit, quit=sys.exit)
    exec("\n".join(assumed_imports(code)), variables)
    variables.update(tables_for(code, job.tables))
    last_expression = _evaluate(body, ending, variables)
    return pick_answer(code, lambda expression: eval(expression, variables), last_expression, printer.last_printed)


def _evaluate(body: CodeType, ending: CodeType, variables: dict[str, Any]) -> Any:
    """Keep this short. With no memory left, CPython spins for ever on a handler past a function's 256th instruction."""
    try:
        exec(body, variables)
        return eval(ending, variables)
    except SystemExit as stop:
        if stop.code:
            raise
        return None


def _compile(code: str) -> tuple[CodeType, CodeType]:
    """The program without its last expression, and that expression."""
    tree = ast.parse(code, _FILENAME)
    ending: ast.expr = ast.Constant(None, lineno=1, col_offset=0)
    if tree.body and isinstance(last := tree.body[-1], ast.Expr) and not _is_write(last.value):
        ending = last.value
        tree.body.pop()
    return compile(tree, _FILENAME, "exec"), compile(ast.Expression(ending), _FILENAME, "eval")


def _is_write(expression: ast.expr) -> bool:
    """`write` returns a count of characters, which is no answer."""
    return isinstance(expression, ast.Call) and getattr(expression.func, "attr", None) == "write"


def _describe(error: BaseException) -> str:
    if isinstance(error, SyntaxError) and error.filename == _FILENAME:
        return describe_exception(type(error).__name__, error.msg, error.lineno)
    lines = [line for frame, line in traceback.walk_tb(error.__traceback__) if frame.f_code.co_filename == _FILENAME]
    return describe_exception(type(error).__name__, str(error), lines[-1] if lines else None)
