"""What a strategy holds while it works on one question."""

import asyncio
import json
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from itertools import repeat
from typing import Any, Self, TypeVar

from forethought.budget import Account, Budget, Demand, Prices, prices_of
from forethought.errors import BudgetSpent
from forethought.model import FailedAttempt, Message, Model, Prefill, PrefillRequest, Prompt, Sample, Sampling, Usage
from forethought.sampler import keys, pieces, servers
from forethought.sampler.checks import check
from forethought.sampler.concurrency import cancel
from forethought.sampler.labels import chances_in
from forethought.sampler.round import Cutter, NotStored, SampleRound
from forethought.sampler.spans import Observer, QuestionSpan, RoundSpan, SampleSpan, StepSpan
from forethought.settings import Settings
from forethought.store import Store

T = TypeVar("T")

ROOM_TO_THINK = 2048  # tokens for a follow-up turn, since some servers' models think even when they are told not to


class Sampler:
    """The work on one question. Entering and leaving it tells the observer that its span starts and ends.

    `token_limit` lowers any higher `max_tokens`, on every model, and `changes` replace fields of every `Sampling`.
    With `stored_only`, it raises `NotStored` rather than draw. Unless it `asks_server`, it takes a server's model to
    be the one that was last heard from. Samplers that share a `served` dictionary are held to the same models.
    Those of one batch of questions share `last_checks`, which the work adds to and the batch calls when it ends.
    """

    def __init__(
        self,
        model: Model,
        *,
        seed: int = 0,
        store: Store | None = None,
        budget: Budget | None = None,
        prices: Prices | None = None,
        observer: Observer | None = None,
        others: Callable[[Settings], Model] | None = None,
        token_limit: int | None = None,
        changes: Mapping[str, Any] | None = None,
        stored_only: bool = False,
        asks_server: bool = True,
        served: dict[str, str] | None = None,
        last_checks: set[Callable[[], None]] | None = None,
    ) -> None:
        self.seed, self.store, self.budget, self.observer = seed, store, budget or Budget(), observer or Observer()
        self.stored_only, self.asks_server, self.last_checks = stored_only, asks_server, last_checks
        self.keys: list[str] = []  # of every finished sample and prefill that was used
        self.served = {} if served is None else served  # for each server's identity, the model whose samples were used
        self.steps: tuple[StepSpan, ...] = ()  # its own span, then its parent's and so on
        self._others, self._token_limit, self._changes = others, token_limit, changes
        self._charged: set[tuple[str, str]] = set()  # prompts that `usage` holds, on models that cache them
        self._paid: set[tuple[str, str]] = set()  # the same for `spent`
        self._begin(model, QuestionSpan(None, Account(model.info.name, prices)))

    def child(
        self,
        settings: Settings | None = None,
        seed: int | None = None,
        name: str = "",
        changes: Mapping[str, Any] | None = None,
        inherits: bool = True,
    ) -> "Sampler":
        """A step of this work, which is counted by itself too. With `settings`, it runs on the model that they name.

        It `inherits` this sampler's `changes`.
        """
        child = copy(self)
        child._changes = {**(self._changes if inherits and self._changes else {}), **(changes or {})}
        child.seed = self.seed if seed is None else seed
        model = self._others(settings) if settings and self._others else self.model
        account = Account(model.info.name, prices_of(settings)) if settings else self.span.account
        child._begin(model, StepSpan(self.span, account, name))
        return child

    def _begin(self, model: Model, span: StepSpan) -> None:
        self.model, self.info, self.span, self.steps = model, model.info, span, (span, *self.steps)
        self.identity = json.dumps(dict(self.info.identity), sort_keys=True)
        self.server = self.store.server(self.identity) if self.store else None

    def __enter__(self) -> Self:
        self.observer.started(self.span)
        return self

    def __exit__(self, *_: object) -> None:
        self.observer.ended(self.span)

    @property
    def usage(self) -> Usage:
        """The strategy's own cost, whether its samples were new or stored."""
        return self.span.bill.usage

    @property
    def spent(self) -> Usage:
        """What was newly bought."""
        return self.span.spent.usage

    @property
    def reused(self) -> int:
        return self.span.reused

    async def sample(self, prompt: Prompt, sampling: Sampling, index: int = 0) -> Sample:
        async def keep(_: int, sample: Sample) -> Sample:
            return sample

        return (await self.branches(prompt, sampling, [index], keep))[0]

    async def branches(
        self,
        prompt: Prompt,
        sampling: Sampling,
        indices: Sequence[int],
        read: Callable[[int, Sample], Awaitable[T]],
        cut: Cutter | None = None,
        numbers: Sequence[int] | None = None,
    ) -> list[T]:
        """Get the samples with these indices at once, and `read` each as it ends. Results are in launch order.

        A sample that is `cut` is read as "cancelled". `numbers` tells the observer which branches of a vote they are.
        """
        span = self._round(prompt, sampling, indices, numbers)
        self.check(prompt, span.sampling)
        reading: dict[int, asyncio.Future[T]] = {}

        def arrived(index: int, sample: Sample) -> None:
            reading[index] = asyncio.ensure_future(read(index, sample))

        try:
            await SampleRound(self, span, cut, arrived).run()
            return [await reading[index] for index in indices]
        except BudgetSpent:  # those that were paid for are still read, since a vote may settle for them
            await asyncio.gather(*reading.values(), return_exceptions=True)
            raise
        finally:
            await cancel(reading.values())

    def missing(self, prompt: Prompt, sampling: Sampling, indices: Sequence[int]) -> dict[int, str]:
        """The keys of the samples that such a round would have to draw, by index. Nothing is drawn."""
        return SampleRound(self, self._round(prompt, sampling, indices, None), None, lambda *_: None).missing()

    def _round(
        self, prompt: Prompt, sampling: Sampling, indices: Sequence[int], numbers: Sequence[int] | None
    ) -> RoundSpan:
        if self._changes:
            sampling = replace(sampling, **self._changes)
        if sampling.layers and (sampling.begun or sampling.pauses):  # states are a mean over a whole branch
            sampling = replace(sampling, layers=())
        if self._token_limit and sampling.max_tokens > self._token_limit:
            sampling = replace(sampling, max_tokens=self._token_limit)
        span = RoundSpan(self.span, prompt, sampling)
        span.samples = [SampleSpan(span, *pair) for pair in zip(indices, numbers or repeat(None), strict=False)]
        return span

    async def resume(
        self, prompt: Prompt, sampling: Sampling, sample: Sample, lead: str, follow_up: str, ending: Sampling
    ) -> Sample | None:
        """A sample that was cut off, continued with the words `lead` and what the model then writes.

        Where the backend can continue a reply, the thinking is closed and the rest is drawn under `ending`. Elsewhere
        the model is asked `follow_up` in a further turn, with thinking off. `None` if the context has no room.
        """
        text = f"{sample.text}\n\n{lead}" if prompt.prefix or sample.text else lead
        if self.info.continues_prefix:
            prompt = replace(prompt, prefix=prompt.prefix + text, thinking=prompt.thinking + sample.thinking)
            ending = replace(ending, thinking=sampling.thinking)  # the switch is part of the prompt
        else:
            so_far = "\n\n".join(filter(None, (sample.thinking, sample.text))) or "..."
            turns = Message("assistant", so_far), Message("user", follow_up)
            prompt, text = replace(prompt, messages=(*prompt.messages, *turns)), f"{text} "
            thinks = self.info.thinks or bool(sample.thinking or sample.reasoning_tokens)
            limit = max(sampling.max_tokens, ROOM_TO_THINK if thinks else ending.max_tokens)
            ending = replace(sampling, max_tokens=limit, thinking=False if thinks else None)
        if not self.fits(prompt):
            return None
        rest = await self.sample(prompt, ending)
        tokens = sample.generated_tokens + rest.generated_tokens
        return replace(sample, text=text + rest.text, finish=rest.finish, generated_tokens=tokens)

    async def think(
        self,
        prompt: Prompt,
        sampling: Sampling,
        index: int = 0,
        so_far: Sample | None = None,
        *,
        tokens: int | None = None,
        until: Sequence[str] = (),
    ) -> Sample:
        """Let a branch think on from `so_far`, for `tokens` more or `until` it is about to write one of these words.

        Gives the whole branch so far. It is "paused", unless the model ended its thinking and replied. The stretches
        add up to the sample that `sample` gives for this index, and if the store has that, they are cut from it.
        """
        begun = so_far.tokens if so_far else ()
        left = self._round(prompt, sampling, (), None).sampling.max_tokens - len(begun)
        asked = replace(sampling, max_tokens=left, begun=begun, pause_after=tokens, pause_before=tuple(until))
        stretch = await self.sample(prompt, asked, index)
        return pieces.joined(so_far, stretch) if so_far else stretch

    async def conclude(
        self, prompt: Prompt, sampling: Sampling, so_far: Sample, lead: str = "", index: int = 0, *, close: bool = True
    ) -> Sample:
        """Close the thinking of a paused branch, begin its reply with `lead`, and draw the rest under `sampling`.

        The text includes `lead`, but the counts and confidences are of the new tokens alone. The branch's cache is
        shared, so only the closing tag and `lead` are paid for as a prompt. The branch itself can still think on.
        Without `close` there is no closing tag, and `lead` stands in the thinking.
        """
        prompt = replace(prompt, thinking=so_far.thinking or "\n", prefix=lead)
        sampling = replace(sampling, begun=so_far.tokens, thinking_tokens=None, closes_thinking=close)
        rest = await self.sample(prompt, sampling, index)
        return replace(rest, text=lead + rest.text, thinking=so_far.thinking.strip(), offsets=())

    async def chances(self, prompt: Prompt, labels: Sequence[str]) -> tuple[float, ...] | None:
        """How likely the reply is to begin with each label, without thinking. They must differ in their first token.

        The chances add up to 1. A server that gives no log-probabilities gives 1 to the label that it wrote. `None` if
        no label is among the model's likeliest words.
        """
        may_think = self.info.thinks or self.info.switches_thinking
        limit = ROOM_TO_THINK if may_think else servers.SHORTEST_REPLY
        if self.info.constrains:
            prompt, limit = replace(prompt, labels=tuple(labels)), 1
        sampling = Sampling(limit, temperature=0, thinking=False if may_think else None, logprobs=20)
        return chances_in(await self.sample(prompt, sampling), labels)

    async def prefill(self, request: PrefillRequest) -> Prefill:
        prompt_key = keys.prompt_key(request.prompt, self.model.render(request.prompt))
        key = keys.prefill_key(servers.identity(self), prompt_key, request)
        if request.entropies and self.store and (kept := self.store.prefill(key)) and not kept.entropies:
            key = keys.digest(key, "entropies")
        prompt_key = self.payment_key(prompt_key, request.sampling)
        span = RoundSpan(self.span, request.prompt, request.sampling)
        self.observer.started(span)
        try:
            if (prefill := self.store.prefill(key) if self.store else None) is None:
                prefill = await self._new_prefill(request, prompt_key, span)
                prefill = self.store.put_prefill(key, prefill) if self.store else prefill
            span.prefill = prefill
        finally:
            self.observer.ended(span)
        self.keys.append(key)
        self.use(prompt_key, Usage(prefill.prompt_tokens, prefill.generated_tokens), span)
        return prefill

    async def _new_prefill(self, request: PrefillRequest, prompt_key: str, span: RoundSpan) -> Prefill:
        if self.stored_only:
            raise NotStored
        steps = request.content_steps
        demand = Demand(self.span.account, partial(self.model.count, request.prompt), steps, fewest_tokens=steps)
        while True:
            async with self.budget.reserve(demand):
                began = time.monotonic()
                try:
                    prefill = await self.model.prefill(request)
                except FailedAttempt as failure:
                    self.spend(None, failure.usage, span)
                    self.use(None, failure.usage, span)
                    if (pause := failure.retry_in) is None:
                        raise failure.error from None
                else:
                    self.spend(prompt_key, Usage(prefill.prompt_tokens, prefill.generated_tokens), span)
                    return replace(prefill, seconds=prefill.seconds or time.monotonic() - began)
            await asyncio.sleep(pause)
            request = replace(request, failures=request.failures + 1)

    def check(self, prompt: Prompt, sampling: Sampling) -> None:
        """Raise `InputError` if the model cannot do what is asked. It spends nothing, and every round begins so."""
        check(self.info, prompt, sampling)
        if prompt.format or prompt.tools:
            self.model.render(prompt)  # an engine compiles their schemas

    def fits(self, prompt: Prompt) -> bool:
        """Whether the model's context leaves room to continue `prompt`, as far as is known."""
        return self.info.context_length is None or self.model.count(prompt) < self.info.context_length

    def spend(self, prompt_key: str | None, usage: Usage, span: RoundSpan | None = None, samples: int = 0) -> None:
        """Count an attempt. Without a store, these are the strategy's own cost too."""
        usage = self._once(prompt_key, usage, self._paid)
        self.budget.charge(self.span.account, usage, samples)
        for step in self.steps:
            step.spent.add(self.span.account, usage)
        if not self.store:
            self._own(usage, span)

    def use(self, prompt_key: str | None, usage: Usage, span: RoundSpan | None = None) -> None:
        """Count samples towards the strategy's own cost, whoever bought them."""
        if self.store:
            self._own(self._once(prompt_key, usage, self._charged), span)

    def _own(self, usage: Usage, span: RoundSpan | None) -> None:
        for step in self.steps:
            step.bill.add(self.span.account, usage)
        if span:
            span.usage += usage

    def payment_key(self, prompt_key: str, sampling: Sampling) -> str:
        """What a prompt is paid for under. With its thinking switched, a model computes another one."""
        switched = self.info.switches_thinking and sampling.thinking not in (None, self.info.thinks)
        return keys.digest(prompt_key, "switched") if switched else prompt_key

    def _once(self, prompt_key: str | None, usage: Usage, seen: set[tuple[str, str]]) -> Usage:
        """On a model that caches prompts, a question pays for each one once. A failed attempt names none."""
        if prompt_key is None or not (self.info.caches_prompts and usage.prompt_tokens):
            return usage
        if (self.identity, prompt_key) in seen:
            return replace(usage, prompt_tokens=0, cached_tokens=0)
        seen.add((self.identity, prompt_key))
        return usage
