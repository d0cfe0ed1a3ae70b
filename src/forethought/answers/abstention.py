"""Why a reply may have no answer."""

EMPTY = "empty"
HEDGED = "hedged"
NOT_AN_OPTION = "not an option"
NOT_FOUND = "no answer found"
TIMED_OUT = "timed out"
TRUNCATED = "truncated"


class Abstains(Exception):
    """The reply commits to no answer, for the reason given."""
