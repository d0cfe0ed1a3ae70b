"""Loading a user's own Python, and calling it so that any fault is told with its own file and line."""

from forethought.usercode.functions import (
    UserFunction,
    as_bool,
    as_number,
    check_signature,
    load_function,
    wrong_result,
)
from forethought.usercode.guard import SLOW, acall, blaming, call, explained, supervised
from forethought.usercode.loading import (
    LOADING,
    imports_of,
    is_plugin,
    literal,
    load_object,
    run_file,
    source_id,
    split_options,
    with_imports,
)

__all__ = [
    "LOADING",
    "SLOW",
    "UserFunction",
    "acall",
    "as_bool",
    "as_number",
    "blaming",
    "call",
    "check_signature",
    "explained",
    "imports_of",
    "is_plugin",
    "literal",
    "load_function",
    "load_object",
    "run_file",
    "source_id",
    "split_options",
    "supervised",
    "with_imports",
    "wrong_result",
]
