"""Which tokens may come next in a reply that is held to labels or to a grammar."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from forethought.errors import InputError

if TYPE_CHECKING:
    from llguidance import LLMatcher

Trie = dict[int, "Trie"]


def trie_of(sequences: Iterable[Sequence[int]]) -> Trie:
    root: Trie = {}
    for tokens in sequences:
        node = root
        for token in tokens:
            node = node.setdefault(token, {})
    return root


class LabelConstraint:
    """Each label is spelt in one way and ends with the end token, so the labels' probabilities add up to 1."""

    def __init__(self, trie: Trie) -> None:
        self.source = id(trie)  # equal for those that allow the same
        self._node = trie

    def allowed(self) -> list[int]:
        return list(self._node)

    def advance(self, token: int) -> None:
        if token not in self._node:
            raise InputError("logit_bias or a ban rules out every label. Remove it.")
        self._node = self._node[token]

    def ending(self) -> list[int]:
        """The tokens that end the reply, once there is only one way to."""
        node, tokens = self._node, list[int]()
        while len(node) == 1:
            tokens += node
            node = node[tokens[-1]]
        return [] if node else tokens


class GrammarConstraint:
    def __init__(self, source: str, compiled: "LLMatcher", end_token: int) -> None:
        self.source = source  # in llguidance's dialect of Lark
        self._matcher, self._end_token = compiled.deep_copy(), end_token

    def allowed(self) -> bytes:
        """One byte for each token of the vocabulary, which is 0 if it may not come next."""
        return self._matcher.compute_logit_bias()

    def advance(self, token: int) -> None:
        if not self._matcher.consume_token(token):
            cause = self._matcher.get_error().partition("\n")[0]
            raise InputError(f"The reply cannot be held to its schema: {cause}. Simplify it, or remove any logit_bias.")

    def ending(self) -> list[int]:
        return [self._end_token] if self._matcher.is_stopped() else []


Constraint = LabelConstraint | GrammarConstraint
