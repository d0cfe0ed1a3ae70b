"""Loading a user's own Python, and calling it so that any fault is told with its own file and line."""

from forethought.usercode.functions import (
    UserFunction,
    as_bool,
    as_number,
    check_signature,
    load_function,
    reads,
    spec_of,
    specs_of,
    wrong_result,
)
from forethought.usercode.guard import SLOW, UserCodeError, acall, blaming, call, explained, supervised
from forethought.usercode.loading import (
    LOADING,
    is_plugin,
    load_object,
    run_file,
    short_name,
    source_id,
    split_options,
    with_imports,
    with_options,
)

__all__ = [
    "LOADING",
    "SLOW",
    "UserCodeError",
    "UserFunction",
    "acall",
    "as_bool",
    "as_number",
    "blaming",
    "call",
    "check_signature",
    "explained",
    "is_plugin",
    "load_function",
    "load_object",
    "reads",
    "run_file",
    "short_name",
    "source_id",
    "spec_of",
    "specs_of",
    "split_options",
    "supervised",
    "with_imports",
    "with_options",
    "wrong_result",
]
