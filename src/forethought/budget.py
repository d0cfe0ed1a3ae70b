"""A cap on what many concurrent runs may spend between them."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from forethought.errors import BudgetSpent, InputError
from forethought.model import Usage


@dataclass(frozen=True, slots=True)
class Prices:
    """Money for a million tokens."""

    input: float
    output: float

    def of(self, usage: Usage) -> float:
        return (usage.prompt_tokens * self.input + usage.generated_tokens * self.output) / 1e6


class Budget:
    """Work starts only if its worst case fits, so the cap holds however the samples turn out."""

    def __init__(self, tokens: int | None = None, money: float | None = None, prices: Prices | None = None) -> None:
        if money is not None and prices is None:
            raise InputError("A cap in money needs prices. Give input_price and output_price.")
        self.spent = Usage()
        self.capped = tokens is not None or money is not None
        self._tokens, self._money, self._prices = tokens, money, prices
        self._reserved: list[Usage] = []
        self._released = asyncio.Event()
        self._queue = asyncio.Lock()  # first come, first served

    def charge(self, usage: Usage) -> None:
        self.spent += usage

    @asynccontextmanager
    async def reserve(self, most: Usage) -> AsyncIterator[None]:
        """Set `most` aside, waiting while other work may yet give some back. Raises `BudgetSpent` if it cannot fit."""
        if not self.capped:
            yield
            return
        async with self._queue:
            while not self._fits(sum(self._reserved, self.spent + most)):
                if not self._reserved:
                    raise BudgetSpent(f"The cap is reached: {self._shortfall(most)}. Raise the cap to go on.")
                self._released.clear()
                await self._released.wait()
            self._reserved.append(most)
        try:
            yield
        finally:
            self._reserved.remove(most)
            self._released.set()

    def _shortfall(self, most: Usage) -> str:
        """In the unit of the cap that stops the work."""
        if self._prices is None or (self._tokens is not None and _total(self.spent + most) > self._tokens):
            return f"{_total(self.spent):,} tokens are spent, and the next round could take {_total(most):,}"
        spent, cost = self._prices.of(self.spent), self._prices.of(most)
        return f"{spent:,.4g} of {self._money:,.4g} in money is spent, and the next round could cost {cost:,.4g}"

    def _fits(self, usage: Usage) -> bool:
        if self._tokens is not None and _total(usage) > self._tokens:
            return False
        return self._money is None or self._prices is None or self._prices.of(usage) <= self._money


def _total(usage: Usage) -> int:
    return usage.prompt_tokens + usage.generated_tokens
