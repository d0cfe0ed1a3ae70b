"""The script of the symbolic worker: a line of JSON in, a line of JSON out, until its input closes.

A request is `[expressions, tolerance]`. The reply is true or false, or null at a limit. When a request has had its
time, the kernel kills the process that computes. That is a fork, so that the next need not import SymPy again.
"""

import faulthandler
import json
import os
import signal
import sys
from functools import lru_cache
from typing import Any

import sympy
from math_verify import LatexExtractionConfig, LatexNormalizationConfig, parse, verify

SECONDS = 1.0  # of processor time, so that a busy machine gives the same verdicts
MEMORY = 2 << 30

# Units are already off, and math-verify would take the m of "2 + m" for one.
_CONFIG = LatexExtractionConfig(
    normalization_config=LatexNormalizationConfig(
        basic_latex=True, units=False, malformed_operators=True, nits=True, boxed="none", equations=False
    )
)


@lru_cache(maxsize=1024)
def _evaluate(latex: str) -> Any:
    parsed = parse(f"$${latex}$$", [_CONFIG], "no_fallback", "first_match", parsing_timeout=None)
    if not parsed:
        return None
    # math-verify rounds floats to six places, which makes all small numbers equal.
    exact = parsed[0].xreplace({number: sympy.Rational(str(number)) for number in parsed[0].atoms(sympy.Float)})
    if not isinstance(exact, sympy.Expr):
        return exact
    return exact.xreplace({symbol: sympy.I for symbol in exact.free_symbols if symbol.name == "i"}).doit()


def _equal(a: Any, b: Any, tolerance: float) -> bool:
    if a is None or b is None:
        return False
    if a == b:
        return True
    if all(isinstance(side, sympy.Expr) and side.is_number for side in (a, b)):
        # math-verify takes any difference below 1e-15 for zero.
        gap = a - b
        if gap.is_Rational and not tolerance:
            return bool(gap == 0)
        size = abs(b.evalf(30, maxn=300)) or 1
        return bool(abs(gap.evalf(30, maxn=300)) <= size * (tolerance or 1e-100))
    if isinstance(a, sympy.Eq) and isinstance(b, sympy.Eq):
        ratio = sympy.cancel((a.lhs - a.rhs) / (b.lhs - b.rhs))
        if ratio.is_number and ratio.is_nonzero:
            return True
    return all(verify(x, y, timeout_seconds=None, raise_on_error=True) for x, y in ((a, b), (b, a)))


def _reply(expressions: list[str], tolerance: float) -> bool | None:
    try:
        values = [_evaluate(latex) for latex in expressions]
        return _equal(values[0], values[-1], tolerance)
    except (MemoryError, OverflowError, RecursionError):
        return None
    except Exception:  # SymPy rejects nonsense with errors of every kind
        return False


def _serve() -> None:
    for line in sys.stdin:
        if sys.platform == "win32":
            faulthandler.dump_traceback_later(SECONDS, exit=True)
            reply = _reply(*json.loads(line))
            faulthandler.cancel_dump_traceback_later()
        else:
            signal.setitimer(signal.ITIMER_PROF, SECONDS)
            reply = _reply(*json.loads(line))
            signal.setitimer(signal.ITIMER_PROF, 0)
        print(json.dumps(reply), flush=True)


def main() -> None:
    # The parser and `simplify` build their tables on first use, which is no request's fault.
    _reply([r"\frac{\sqrt{2}(x+1)^{2}}{\pi}-\sin(3y)", r"2x\cdot\log_{2}5+4!"], 0)
    if sys.platform == "linux":
        import resource

        if not 0 <= resource.getrlimit(resource.RLIMIT_DATA)[1] < MEMORY:
            resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
    if sys.platform != "win32":
        while child := os.fork():
            status = os.waitpid(child, 0)[1]
            if os.waitstatus_to_exitcode(status) != -signal.SIGPROF:
                return
            print("null", flush=True)
    _serve()


if __name__ == "__main__":
    main()
