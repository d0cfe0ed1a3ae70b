"""Small fitted models as plain data. Using one needs neither the library that fitted it nor any code from its file."""

import math
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from itertools import pairwise
from operator import mul
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

Features = Mapping[str, float]
Chance = Annotated[float, Field(ge=0, le=1)]
Weight = Annotated[float, Field(ge=-1e30, le=1e30)]  # no sum of these overflows


class Data(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Logistic(Data):
    """Over named features, over the hidden state, or over nothing, which makes it a constant."""

    kind: Literal["logistic"] = "logistic"
    bias: Weight
    weights: dict[str, Weight] = {}
    hidden: tuple[Weight, ...] = ()

    @property
    def features(self) -> tuple[str, ...]:
        return tuple(self.weights)

    def total(self, features: Features) -> float:
        return self.bias + sum(weight * features[name] for name, weight in self.weights.items())

    def __call__(self, features: Features, hidden: Sequence[float] = ()) -> float:
        return sigmoid(self.total(features) + sum(map(mul, self.hidden, hidden)))


class Isotonic(Data):
    """Straight lines between knots, and level beyond them."""

    kind: Literal["isotonic"] = "isotonic"
    feature: str
    knots: Annotated[tuple[tuple[Weight, Chance], ...], Field(min_length=1)]

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if any(left >= right for (left, _), (right, _) in pairwise(self.knots)):
            raise ValueError("the knots are out of order")
        return self

    @property
    def features(self) -> tuple[str, ...]:
        return (self.feature,)

    def __call__(self, features: Features, hidden: Sequence[float] = ()) -> float:
        x = features[self.feature]
        after = bisect_right(self.knots, x, key=lambda knot: knot[0])
        (left, low), (right, high) = self.knots[max(after - 1, 0)], self.knots[min(after, len(self.knots) - 1)]
        return low if left == right else low + (high - low) * (x - left) / (right - left)


class Split(Data):
    feature: str
    threshold: float
    at_most: "Split | Weight"
    above: "Split | Weight"


class Trees(Data):
    """The sum of one leaf from each tree."""

    kind: Literal["trees"] = "trees"
    trees: tuple[Split | Weight, ...]

    @property
    def features(self) -> tuple[str, ...]:
        names, nodes = set(), list(self.trees)
        while nodes:
            if isinstance(node := nodes.pop(), Split):
                names.add(node.feature)
                nodes += [node.at_most, node.above]
        return tuple(sorted(names))

    def total(self, features: Features) -> float:
        total = 0.0
        for node in self.trees:
            while isinstance(node, Split):
                node = node.at_most if features[node.feature] <= node.threshold else node.above
            total += node
        return total

    def __call__(self, features: Features, hidden: Sequence[float] = ()) -> float:
        return sigmoid(self.total(features))


Predictor = Annotated[Logistic | Isotonic | Trees, Field(discriminator="kind")]


def sigmoid(x: float) -> float:
    return (1 + math.tanh(x / 2)) / 2


def logit(chance: float) -> float:
    """Held within 1% of either end, so that it is finite."""
    chance = min(max(chance, 0.01), 0.99)
    return math.log(chance / (1 - chance))
