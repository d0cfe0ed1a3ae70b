"""Tests as a scorer: the program in a reply is right if they pass in the sandbox."""

import ast
from functools import lru_cache
from pathlib import Path

from forethought.answers.texts import Prose
from forethought.errors import InputError
from forethought.sampler import Sampler, digest
from forethought.sandbox import failure_of, find_program, run_program
from forethought.sandbox.running import Sandbox
from forethought.scorers.scorer import Candidate, Scorer
from forethought.settings.documents import read_bytes

_FORMS = "assert statements, or plain `def test_...():` with no arguments"


class TestsScorer(Scorer):
    """The file's statements run after the reply's program, and then each of its functions that is named `test...`."""

    kind = Prose()

    def __init__(self, path: Path, sandbox: Sandbox, timeout: float) -> None:
        try:
            module = ast.parse(read_bytes(path.expanduser(), "file of tests"))
        except (SyntaxError, ValueError) as error:
            raise InputError(f"The tests {path} are not valid Python: {error}.") from None
        functions = (node for node in ast.walk(module) if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef))
        tests = [function for function in functions if function.name.startswith("test")]
        if not all(_is_plain(test, module) for test in tests):
            raise InputError(f"Write the tests in {path} as {_FORMS}, outside any class.")
        # Such an import must come first in a file, and here the program does.
        module.body = [node for node in module.body if getattr(node, "module", None) != "__future__"]
        self._tests = "\n".join([ast.unparse(module), *(f"assert {test.name}() is not False" for test in tests)])
        if not (failure := _failure_alone(self._tests, sandbox, timeout)):
            raise InputError(f"The tests {path} pass without any program, so they check nothing. Write {_FORMS}.")
        if failure.startswith(("ModuleNotFoundError", "ImportError")):
            raise InputError(
                f"The tests {path} would fail every program: {failure}. Take that import out. They run in the "
                "sandbox, after the program, and so see its names."
            )
        self.name, self.id = f"tests:{path.name}", f"tests:{digest(self._tests)}"
        self._sandbox, self._timeout = sandbox, timeout

    async def score(self, sampler: Sampler, candidate: Candidate) -> float:
        code = find_program(candidate.text)
        return float(code is not None and await failure_of(code, self._tests, self._sandbox, self._timeout) is None)


def _is_plain(test: ast.FunctionDef | ast.AsyncFunctionDef, module: ast.Module) -> bool:
    """Whether calling it by its name, with nothing, runs it."""
    return isinstance(test, ast.FunctionDef) and test in module.body and not test.args.args


@lru_cache(maxsize=16)  # a server makes a scorer for each of its offers
def _failure_alone(tests: str, sandbox: Sandbox, timeout: float) -> str | None:
    return run_program(f"{tests}\nans = 0\n", timeout=timeout, sandbox=sandbox).require_supported().error
