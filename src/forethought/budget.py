"""Prices, what was spent on each model, and caps on what concurrent work may spend."""

import asyncio
import math
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import NamedTuple

from forethought.errors import BudgetSpent, InputError
from forethought.model import Usage
from forethought.settings import ModelOptions, Settings

SHORTEST = 64  # tokens that a sample is given at the least, until the budget has seen how long samples are

SHARE = 0.75  # of a cap's room, the most that one call to a server takes. The rest is for repeating it


@dataclass(frozen=True, slots=True)
class Prices:
    """Money for a million tokens."""

    input: float
    output: float
    cached: float | None = None  # of prompt tokens from the provider's cache; `None` for the same as `input`

    def of(self, usage: Usage) -> float:
        saved = 0 if self.cached is None else usage.cached_tokens * (self.input - self.cached)
        return (usage.prompt_tokens * self.input - saved + usage.generated_tokens * self.output) / 1e6


def prices_of(chosen: Settings) -> Prices | None:
    settings = chosen[ModelOptions]
    if settings.input_price is None or settings.output_price is None:
        return None
    return Prices(settings.input_price, settings.output_price, settings.cached_input_price)


class Account(NamedTuple):
    """A model, and what it charges."""

    model: str
    prices: Prices | None = None


class Bill(dict[Account, Usage]):
    """Usage for each model."""

    def add(self, account: Account, usage: Usage) -> None:
        self[account] = self[account] + usage if account in self else usage

    def __add__(self, other: "Bill") -> "Bill":
        both = Bill(self)
        for account, usage in other.items():
            both.add(account, usage)
        return both

    @property
    def usage(self) -> Usage:
        return sum(self.values(), Usage())

    @property
    def money(self) -> float | None:
        """`None` if a model that was used has no prices, or if no model has any."""
        priced = [prices.of(usage) for (_, prices), usage in self.items() if prices]
        unknown = any(total(usage) for (_, prices), usage in self.items() if not prices)
        return None if unknown or not priced else sum(priced)


class Demand(NamedTuple):
    """Requests that are about to be sent together."""

    account: Account
    prompt_tokens: Callable[[], int]  # the most that one prompt takes. It is called only under a cap
    max_tokens: int
    samples: int = 1
    local: bool = False  # on a model that pays for their prompt once, and counts exactly
    fewest_tokens: int | None = None  # no lower limit than this is of use


class Budget:
    """Work starts only if its worst case fits, so the caps hold however the samples turn out.

    What a budget spends also counts against the one that it is `within`. Under a cap, `at_once` is the most samples
    that it may have under way on servers.
    """

    def __init__(
        self,
        tokens: int | None = None,
        money: float | None = None,
        within: "Budget | None" = None,
        at_once: int = sys.maxsize,
    ) -> None:
        self._at_once, self._under_way = at_once, 0
        self.bill = Bill()
        self._line: tuple[Budget, ...] = (self, *(within._line if within else ()))
        self._tokens, self._money = (math.inf if cap is None else cap for cap in (tokens, money))
        self._capped = [budget for budget in self._line if min(budget._tokens, budget._money) < math.inf]
        self._samples = 0
        self._reserved: list[tuple[Account, Usage]] = []
        self._released: asyncio.Event = within._released if within else asyncio.Event()

    @property
    def spent(self) -> Usage:
        return self.bill.usage

    def check(self, account: Account) -> None:
        """Refuse a model whose spending could not be held to a cap in money."""
        if account.prices is None and any(budget._money < math.inf for budget in self._capped):
            raise InputError(
                f"A cap in money needs prices, and {account.model} has none. Give its input_price and output_price, "
                "with cheap_ or judge_ before each for such a model."
            )

    def charge(self, account: Account, usage: Usage, samples: int = 0) -> None:
        for budget in self._line:
            budget.bill.add(account, usage)
            budget._samples += samples

    @asynccontextmanager
    async def reserve(self, demand: Demand) -> AsyncIterator[tuple[int, int]]:
        """Set the worst case aside. Gives how many of the requests may be sent now, and their token limit.

        It waits while other work may yet give room back, and holds up nobody meanwhile. The limit is below
        `max_tokens` only where the caps leave little room. Raises `BudgetSpent` if they leave too little to be of use.
        """
        if not self._capped:
            yield demand.samples, demand.max_tokens
            return
        self.check(demand.account)
        at_once = sys.maxsize if demand.local else self._at_once
        demand = demand._replace(samples=min(demand.samples, at_once))
        while True:
            self._released.clear()
            prompts, samples, limit = self._fit(demand)
            room = min(budget._room(demand.account, prompts, waiting=False) for budget in self._capped)
            alone = not any(budget._reserved for budget in self._capped)
            fits = samples * limit <= room * (1 if demand.local else SHARE) and self._under_way + samples <= at_once
            if alone or fits:
                break
            await self._released.wait()
        reservation = demand.account, Usage(prompts, samples * limit)
        for budget in self._capped:
            budget._reserved.append(reservation)
        self._under_way += samples
        try:
            yield samples, limit
        finally:
            self._under_way -= samples
            for budget in self._capped:
                budget._reserved.remove(reservation)
            self._released.set()

    def _fit(self, demand: Demand) -> tuple[int, int, int]:
        """The prompt tokens, requests and token limit that the caps would allow if nothing else were under way."""
        seen, account, prompt = self._capped[0], demand.account, demand.prompt_tokens()
        likely = 2 * seen.spent.generated_tokens // seen._samples + 1 if seen._samples else SHORTEST
        least = min(demand.max_tokens, max(likely, demand.fewest_tokens or 0))
        tightest = min(self._capped, key=lambda budget: budget._room(account, prompt))
        if tightest._room(account, prompt) < demand.samples * least:
            raise tightest._refusal(account, Usage(prompt, demand.samples * least))
        # A server may charge each request for the prompt. Where only that does not fit, fewer go at a time.
        for samples in range(demand.samples, 0, -1):
            prompts = prompt * (1 if demand.local else samples)
            room = min(budget._room(account, prompts) for budget in self._capped)
            if room >= samples * least:
                break
        limit = room / samples
        if not demand.local:  # a call that breaks may be counted at its whole limit, which should not use the cap up
            ample = max(8 * least, limit / 16) if seen._samples else math.inf
            limit = max(least, min(limit * SHARE, ample))
        return prompts, samples, int(min(demand.max_tokens, limit))

    def _room(self, account: Account, prompts: int, *, waiting: bool = True) -> float:
        """The tokens that could be generated after these prompt tokens; if `waiting`, once other work has ended."""
        taken = [*self.bill.items(), *(() if waiting else self._reserved), (account, Usage(prompts))]
        room = self._tokens - sum(total(usage) for _, usage in taken)
        if account.prices and self._money < math.inf:
            left = self._money * (1 + 1e-12) - sum(prices.of(usage) for (_, prices), usage in taken if prices)
            if account.prices.output or left < 0:
                room = min(room, left * 1e6 / (account.prices.output or 1))
        return room

    def _refusal(self, account: Account, least: Usage) -> BudgetSpent:
        if account.prices and total(self.spent) + total(least) <= self._tokens:
            figures = (
                f"{self.bill.money or 0:,.4g} of {self._money:,.4g} in money is",
                f"{account.prices.of(least):,.4g}",
            )
        else:
            figures = f"{total(self.spent):,} of {self._tokens:,} tokens are", f"{total(least):,}"
        return BudgetSpent(
            "The cap is reached: {} spent, and the next round needs room for {}. Raise the cap to go on.".format(
                *figures
            )
        )


def total(usage: Usage) -> int:
    return usage.prompt_tokens + usage.generated_tokens
