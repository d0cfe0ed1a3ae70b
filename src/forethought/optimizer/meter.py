"""What a search newly spends under its caps, and what a candidate would cost if nothing were stored."""

import math
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import Literal, NamedTuple

from forethought.budget import FREE, Budget, Prices, prices_of, total
from forethought.errors import InputError
from forethought.model import ModelInfo, Usage
from forethought.settings import Settings

Purpose = Literal["workflow", "judge"]
CostUnit = Literal["money", "billion parameters × tokens", "tokens"]


class Amount(NamedTuple):
    tokens: float = 0
    money: float = 0
    seconds: float = 0


NO_CAP = Amount(math.inf, math.inf, math.inf)


def money(settings: Settings, usage: Usage) -> float:
    return (prices_of(settings) or FREE).of(usage)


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


def cost(unit: CostUnit, settings: Settings, info: ModelInfo, usage: Usage) -> float:
    if unit == "money":
        return money(settings, usage)
    return total(usage) * (1 if unit == "tokens" else (info.parameters or 0) / 1e9)


class Meter:
    """One command's caps over models whose prices differ."""

    def __init__(self, caps: Amount = NO_CAP) -> None:
        self.caps = caps
        self.usage: dict[Purpose, Usage] = {"workflow": Usage(), "judge": Usage()}
        self.money = 0.0
        self._began = time.monotonic()
        self.hold(Amount())

    @property
    def spent(self) -> Amount:
        return Amount(sum(map(total, self.usage.values())), self.money, time.monotonic() - self._began)

    def left(self, held: Amount) -> Amount:
        return Amount(*(cap - spent - kept for cap, spent, kept in zip(self.caps, self.spent, held, strict=True)))

    def hold(self, held: Amount) -> None:
        """Keep this much of each cap back from the work that follows."""
        tokens, money, _ = (None if math.isinf(room) else room for room in self.left(held))
        self.room = Budget(None if tokens is None else math.floor(tokens), money, FREE)

    def budget(self, purpose: Purpose, settings: Settings) -> Budget:
        return _Share(self, purpose, settings)

    def to_dict(self) -> Mapping[str, float]:
        workflow, judge = (total(self.usage[purpose]) for purpose in ("workflow", "judge"))
        return {"tokens": workflow, "judge_tokens": judge, "money": self.money, "seconds": self.spent.seconds}


class _Share(Budget):
    """The meter as one model sees it."""

    def __init__(self, meter: Meter, purpose: Purpose, settings: Settings) -> None:
        super().__init__(prices=prices_of(settings))
        self.capped = meter.room.capped
        self._meter, self._purpose = meter, purpose

    def charge(self, usage: Usage, prices: Prices | None = None) -> None:
        self._meter.usage[self._purpose] += usage
        self._meter.money += (prices or self._prices).of(usage)
        self._meter.room.charge(usage, prices or self._prices)

    @asynccontextmanager
    async def reserve(self, most: Usage, prices: Prices | None = None) -> AsyncIterator[None]:
        async with self._meter.room.reserve(most, prices or self._prices):
            yield
