"""Tests as a scorer: the program in a reply is right if they pass in the sandbox."""

import ast
from pathlib import Path

from forethought.answers.texts import Prose
from forethought.errors import InputError
from forethought.sampler import Sampler, digest
from forethought.sandbox import failure_of, find_program
from forethought.sandbox.running import Sandbox
from forethought.scorers.scorer import Candidate, Scorer
from forethought.settings.documents import read_bytes

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Import, ast.ImportFrom)


class TestsScorer(Scorer):
    """The file's statements run after the reply's program, and then each of its functions that is named `test...`."""

    kind = Prose()

    def __init__(self, path: Path, sandbox: Sandbox, timeout: float) -> None:
        try:
            module = ast.parse(read_bytes(path.expanduser(), "file of tests"))
        except (SyntaxError, ValueError) as error:
            raise InputError(f"The tests {path} are not valid Python: {error}.") from None
        tests = [node for node in module.body if isinstance(node, ast.FunctionDef) and node.name.startswith("test")]
        # A file that only defines things would pass every program.
        runs = any(not isinstance(node, _DEFINITIONS) for node in module.body[bool(ast.get_docstring(module)) :])
        if not (tests or runs) or any(test.args.args for test in tests):
            raise InputError(
                f"Write the tests in {path} as assert statements, or as `def test_...():` with no arguments."
            )
        self._tests = "\n".join([ast.unparse(module), *(f"{test.name}()" for test in tests)])
        self.name, self.id = f"tests:{path.name}", f"tests:{digest(self._tests)}"
        self._sandbox, self._timeout = sandbox, timeout

    async def score(self, sampler: Sampler, candidate: Candidate) -> float:
        code = find_program(candidate.text)
        return float(code is not None and await failure_of(code, self._tests, self._sandbox, self._timeout) is None)
