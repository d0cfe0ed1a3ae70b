"""One round: each sample is taken from the store, awaited from whoever is drawing it, or drawn and stored."""

import asyncio
from collections.abc import Callable, Collection
from contextlib import nullcontext
from dataclasses import replace
from typing import TYPE_CHECKING, Protocol

from forethought.model import Chunk, Request, Sample, Usage
from forethought.sampler import keys, servers
from forethought.sampler.attempts import Attempts
from forethought.sampler.costs import charged
from forethought.sampler.pieces import beginning, stretch_of
from forethought.sampler.spans import RoundSpan
from forethought.thinking import THINK

if TYPE_CHECKING:
    from forethought.sampler.sampler import Sampler

POLL = 0.05  # seconds between looks for samples that another run is drawing


class NotStored(Exception):
    """A sampler that may only reuse was asked for something that the store lacks."""


class Cutter(Protocol):
    """Says where a sample is to end early, from its own tokens alone."""

    @property
    def name(self) -> str: ...

    def watch(self) -> Callable[[Chunk], bool]:
        """A function of one running sample's chunks, which is true once the sample is past its place."""

    def position(self, sample: Sample) -> int | None: ...


class SampleRound:
    """Gives `arrived` each of the span's samples as it becomes known."""

    def __init__(
        self, sampler: "Sampler", span: RoundSpan, cut: Cutter | None, arrived: Callable[[int, Sample], object]
    ) -> None:
        self._sampler, self._span, self._cut, self._arrived = sampler, span, cut, arrived
        self._prompt_key = keys.prompt_key(span.prompt, sampler.model.render(span.prompt))
        self._open = {one.index: one for one in span.samples}
        self._watches = {index: cut.watch() for index in self._open} if cut else {}
        self._keys: dict[str, dict[int, str]] = {}  # for each model that has been behind the server
        self._unfit: dict[str, Sample] = {}

    async def run(self) -> None:
        sampler, span, observer = self._sampler, self._span, self._sampler.observer
        payment = sampler.payment_key(self._prompt_key, span.sampling)
        attempts = Attempts(sampler, payment, self._keep, self._hear if self._cut or observer.live else None, span)
        for each in (span, *span.samples):
            observer.started(each)
        try:
            await self._reuse()
            while self._open:
                if sampler.stored_only:
                    raise NotStored
                await self._draw(attempts)
                await self._reuse()
        finally:
            if samples := [*(one.sample for one in span.samples if one.sample), *attempts.abandoned]:
                sampler.use(payment, charged(samples, len(span.samples), shared=sampler.info.caches_prompts), span)
            if attempts.lost:
                sampler.use(None, sum(attempts.lost.values(), Usage()), span)
            for each in (*self._open.values(), span):
                observer.ended(each)
            span.samples = ()  # they point back at it, and such a cycle would hold them until the collector ran

    async def _reuse(self) -> None:
        sampler, found = self._sampler, self._stored()
        if any(sample.served_by or sample.fingerprint for sample in found.values()):
            found = await self._confirmed(found)
        own = self._own_keys()
        for index, sample in found.items():
            self._open[index].reused = True
            self._close(index, sample, own[index])
        for step in sampler.steps:
            step.reused += len(found)

    async def _confirmed(self, found: dict[int, Sample]) -> dict[int, Sample]:
        """The stored samples of the model that the server has now."""
        sampler, prompt, sampling, before = self._sampler, self._span.prompt, self._span.sampling, self._own_keys()
        await servers.confirm(sampler, prompt, sampling)
        if self._own_keys() is not before:
            found, before = self._stored(), self._own_keys()
        await servers.compare(sampler, prompt, sampling, self._prompt_key, found)
        return found if self._own_keys() is before else self._stored()

    def _stored(self) -> dict[int, Sample]:
        """A sample that was cut by this rule comes before a whole one, since it is the one that earlier runs used."""
        if not (self._sampler.store and self._open):
            return {}
        wanted = [(index, key) for index, key in self._own_keys().items() if index in self._open]
        wanted += [(index, self._cut_key(key)) for index, key in wanted if self._cut]
        stored = self._sampler.store.samples([key for _, key in wanted])
        found = {index: self._usable(key, stored[key]) for index, key in wanted if key in stored}
        return self._stretches(self._open.keys() - found.keys()) | {index: one for index, one in found.items() if one}

    def _stretches(self, indices: Collection[int]) -> dict[int, Sample]:
        """Where a round asks for stretches of thinking, those that can be cut from whole samples in the store."""
        sampler, store, asked = self._sampler, self._sampler.store, self._span.sampling
        if not (store and indices and (asked.begun or asked.pauses)) or self._span.prompt.thinking:
            return {}
        limit = asked.max_tokens + len(asked.begun)
        whole = replace(asked, max_tokens=limit, begun=(), pause_after=None, pause_before=())
        wanted = keys.sample_keys(sampler.identity, self._prompt_key, whole, sampler.seed, indices)
        stored = store.samples(list(wanted.values()))
        return {
            index: store.put_sample(self._own_keys()[index], stretch)
            for index, key in wanted.items()
            if key in stored and (stretch := stretch_of(stored[key], asked))
        }

    def _usable(self, key: str, stored: Sample) -> Sample | None:
        """Version 1 of the store has samples that only their request can explain."""
        sample, sampling = stored, self._span.sampling
        if stored.asked:
            return stored
        if not stored.thinking and self._prompt_key.rstrip().endswith(THINK.opening.strip()):
            sample = replace(stored, thinking=stored.text, text="")  # the prompt opened thinking, which never closed
        if sample.thinking and not sample.text and sample.finish == "stop" and (sampling.stop or sampling.stop_regex):
            self._unfit[key] = stored  # a stop ended its thinking, where stops now act on the reply alone
            return None
        return sample

    async def _draw(self, attempts: Attempts) -> None:
        """Draw the samples that nobody else is drawing. If there are none, give the others time."""
        sampler, span = self._sampler, self._span
        wanted = {index: key for index, key in self._own_keys().items() if index in self._open}
        with sampler.store.claim(list(wanted.values())) if sampler.store else nullcontext(wanted.values()) as ours:
            await self._reuse()  # any that were stored just before the claim
            indices = [index for index, key in wanted.items() if key in ours and index in self._open]
            if seeds := keys.seeds(self._prompt_key, sampler.seed, indices):
                await attempts.draw({index: Request(span.prompt, span.sampling, seed) for index, seed in seeds.items()})
        if self._open and not indices:
            await asyncio.sleep(POLL)

    def _hear(self, index: int, chunk: Chunk) -> bool:
        if self._sampler.observer.live and index in self._open:
            self._sampler.observer.wrote(self._open[index], chunk)
        return index in self._watches and self._watches[index](chunk)

    def _keep(self, index: int, sample: Sample) -> None:
        """Store a new sample, and go on with the one that the store kept, which may be another run's."""
        store, server = self._sampler.store, self._sampler.server
        if server and (sample.served_by or sample.fingerprint):
            server.heard(sample.served_by, sample.fingerprint)
        key = self._own_keys()[index]
        if store and sample.finish != "cancelled":
            sample = store.put_sample(key, sample, self._unfit.get(key))
            if sample.states:  # it also serves those who want none
                store.put_sample(keys.without_states(key), replace(sample, states=b""))
        self._close(index, sample, key)

    def _close(self, index: int, sample: Sample, key: str) -> None:
        sampler, new = self._sampler, not self._open[index].reused
        sampler.keys.append(key)  # even if it was cut, so that the keys do not depend on timing
        place = self._cut.position(sample) if self._cut else None
        if place is None and sample.finish == "cancelled":  # it is cut already, or the server counts fewer tokens
            place = sample.generated_tokens
        if place is not None:
            beyond = (sample.generated_tokens - place) * new  # these were spent too
            sample = replace(beginning(sample, place), lost_tokens=sample.lost_tokens + beyond, seconds=sample.seconds)
            if new and sampler.store:
                sample = sampler.store.put_sample(self._cut_key(key), sample)
            sampler.keys.append(self._cut_key(key))
        if sample.served_by or sample.fingerprint:
            servers.hold_to_one_model(sampler)
        span = self._open.pop(index)
        span.sample = sample
        sampler.observer.ended(span)
        self._arrived(index, sample)

    def _own_keys(self) -> dict[int, str]:
        sampler, identity = self._sampler, servers.identity(self._sampler, self._prompt_key)
        if identity not in self._keys:
            indices = [one.index for one in self._span.samples]
            self._keys[identity] = keys.sample_keys(
                identity, self._prompt_key, self._span.sampling, sampler.seed, indices
            )
        return self._keys[identity]

    def _cut_key(self, key: str) -> str:
        return f"{key}~{self._cut.name}" if self._cut else key

    def missing(self) -> dict[int, str]:
        found = self._stored()
        return {index: key for index, key in self._own_keys().items() if index not in found}
