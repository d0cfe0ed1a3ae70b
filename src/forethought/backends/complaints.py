"""What transformers says of a user's model: its errors become one line, and its warnings are kept quiet."""

from collections.abc import Iterator
from contextlib import contextmanager

from forethought.errors import ForethoughtError, InputError


@contextmanager
def explained(name: str, doing: str = "load") -> Iterator[None]:
    """Turn whatever transformers raises about a user's model into one line."""
    try:
        yield
    except ForethoughtError:
        raise
    except Exception as error:
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise InputError(f"Cannot {doing} {name}: {cause}") from error


@contextmanager
def quietly() -> Iterator[None]:
    """Keep transformers' warnings to itself, and its bar for loading weights to terminals. Downloads still show."""
    from transformers.utils import logging

    level = logging.get_verbosity()
    logging.set_verbosity(logging.ERROR if level == logging.WARNING else level)  # any other level was asked for
    hook = logging.set_tqdm_hook(lambda bar, items, options: bar(*items, **options | {"disable": None, "leave": False}))
    try:
        yield
    finally:
        logging.set_tqdm_hook(hook)
        logging.set_verbosity(level)
