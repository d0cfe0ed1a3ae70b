"""How likely a model is to begin its reply with each of a few labels."""

import math
from collections.abc import Sequence

from forethought.model import Sample

# The least chance of a label where alternatives are listed. So 0 and 1 come only from a bare word, which says less.
UNLISTED = 1e-12


def chances_in(sample: Sample, labels: Sequence[str]) -> tuple[float, ...] | None:
    """From the alternatives to the first word of the reply, or from that word alone where the backend gave none."""
    first = next((token for token in sample.logprobs if _word(token.text)), None)
    alternatives = (first.top or [(first.text, first.logprob)]) if first else [(sample.text, 0.0)]
    chances = [0.0] * len(labels)
    for text, logprob in alternatives:
        word = _word(text)
        places = [place for place, label in enumerate(labels) if _word(label) == word]
        places = places or [place for place, label in enumerate(labels) if word and _word(label).startswith(word)]
        if len(places) == 1:
            chances[places[0]] += math.exp(logprob)
    if not sum(chances):
        return None
    chances = [max(chance, UNLISTED * sum(chances) * (len(alternatives) > 1)) for chance in chances]
    return tuple(chance / sum(chances) for chance in chances)


def _word(text: str) -> str:
    return next(iter(text.split()), "").strip("*_`\"'().,:;!").casefold()
