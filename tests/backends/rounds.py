"""Drawing samples straight from a backend."""

import asyncio
import importlib.util

import pytest

from forethought.model import Message, Prompt, Request, Sampling

STORY = "Write a very long story about a lighthouse keeper and her three cats."
PATIENCE = 180  # seconds; only a guard against hanging

needs_vllm = pytest.mark.skipif(not importlib.util.find_spec("vllm"), reason="the vllm extra is not installed")


def ask(text):
    return Prompt((Message("user", text),))


def start(model, count=1, text="Name a colour.", first_seed=1, **sampling):
    sampling = Sampling(**{"max_tokens": 100, **sampling})
    return model.stream([Request(ask(text), sampling, 1000 * (first_seed + index)) for index in range(count)])


async def results(streams, **options):
    return await asyncio.wait_for(asyncio.gather(*(stream.result() for stream in streams), **options), PATIENCE)


async def draw(model, *arguments, **options):
    return await results(start(model, *arguments, **options))


async def under_way(stream, chunks=3):
    """Wait until so many chunks have come."""
    arrived = asyncio.Queue()
    stream.listener = arrived.put_nowait
    for _ in range(chunks):
        await asyncio.wait_for(arrived.get(), PATIENCE)
