"""What a search newly spends under its caps, and what a candidate would cost if nothing were stored."""

import math
import time
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple, get_args

from forethought.budget import Bill, Budget, prices_of, total
from forethought.errors import InputError
from forethought.model import ModelInfo
from forethought.sampler import Sampler
from forethought.settings import Settings

Purpose = Literal["workflow", "judge", "reflection"]
CostUnit = Literal["money", "billion parameters × tokens", "tokens"]


class Amount(NamedTuple):
    tokens: float = 0
    money: float = 0
    seconds: float = 0


NO_CAP = Amount(math.inf, math.inf, math.inf)


def cost_unit(models: Sequence[tuple[Settings, ModelInfo]]) -> CostUnit:
    """Money where there are prices. Else work, which parameters × tokens approximates. Else tokens."""
    if any(prices_of(settings) for settings, _ in models):
        require_prices([settings for settings, _ in models], "Other models have prices, so cost is money")
        return "money"
    return "billion parameters × tokens" if all(info.parameters for _, info in models) else "tokens"


def require_prices(models: Sequence[Settings], because: str) -> None:
    for settings in models:
        if not prices_of(settings):
            raise InputError(f"{because}, but {settings.model} has none. Give it input_price and output_price, or 0.")


def cost(unit: CostUnit, sampler: Sampler, sizes: Mapping[str, int | None]) -> float:
    """`sizes` gives each model's parameters by its name, since a cascade runs on two."""
    if unit == "money":
        return sampler.span.bill.money or 0.0
    if unit == "tokens":
        return total(sampler.usage)
    bill, own = sampler.span.bill, sampler.info.parameters
    return sum(total(usage) * (sizes.get(account.model) or own or 0) / 1e9 for account, usage in bill.items())


class Meter:
    """One command's caps, and what its workflow, its judge and its reflection have spent."""

    def __init__(self, caps: Amount = NO_CAP) -> None:
        self.caps = caps
        self._totals: dict[Purpose, Budget] = {purpose: Budget() for purpose in get_args(Purpose)}
        self._began = time.monotonic()

    @property
    def bill(self) -> Bill:
        return sum((budget.bill for budget in self._totals.values()), Bill())

    @property
    def spent(self) -> Amount:
        return Amount(total(self.bill.usage), self.bill.money or 0.0, time.monotonic() - self._began)

    def left(self, held: Amount) -> Amount:
        return Amount(*(cap - spent - kept for cap, spent, kept in zip(self.caps, self.spent, held, strict=True)))

    def budget(self, purpose: Purpose, held: Amount) -> Budget:
        """What is left of the caps now, but for what is `held` back."""
        tokens, money, _ = (None if math.isinf(room) else room for room in self.left(held))
        return Budget(None if tokens is None else math.floor(tokens), money, self._totals[purpose])

    def to_dict(self) -> Mapping[str, float | None]:
        workflow, judge, reflection = (total(budget.spent) for budget in self._totals.values())
        money = self.bill.money if workflow + judge + reflection else 0.0
        spent = {"tokens": workflow, "judge_tokens": judge, "reflection_tokens": reflection, "money": money}
        return spent | {"seconds": self.spent.seconds, "estimated": self.bill.usage.estimated}
