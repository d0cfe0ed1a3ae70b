"""What many tests share."""

import asyncio
import os
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from forethought.model import Chunk, ModelInfo, Prefill, Sample, Sampling, Stream
from forethought.sampler.pieces import stretch_of
from forethought.thinking import split

ROOT = Path(__file__).parents[1]
SHARED_DATA = ROOT.parent / "shared" / "data"
SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"

needs_shared_data = pytest.mark.skipif(
    not SHARED_DATA.is_dir(), reason="the published data sets are not beside the checkout"
)


def forethought(*arguments, env=None, **options):
    """Run the command as a user would."""
    command = [sys.executable, "-m", "forethought", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env={**os.environ, **(env or {})}, **options)


class ScriptedModel:
    """A model whose replies come from `script(request)`: a text, a whole sample, an error, or None to never end.

    A list is played in the order of the requests. A token is a word. With `pauses_thinking=True` the script gives the
    whole branch each time, and the model takes from it the stretch that was asked for.
    """

    def __init__(self, script, signals=None, **info):
        replies = iter(script) if isinstance(script, list) else None
        self.script = (lambda request: next(replies)) if replies else script
        self.signals = signals
        self.rounds = []
        self.prefills = []
        self.aborted = 0
        defaults = {
            "name": "scripted",
            "identity": {"backend": "scripted"},
            "sampling": Sampling(max_tokens=100),
            "signals": "free" if signals else "none",
            "caches_prompts": True,
            "continues_prefix": True,
        }
        self.info = ModelInfo(**defaults | info)

    @property
    def requests(self):
        return [request for requests in self.rounds for request in requests]

    def render(self, prompt):
        return "\n".join([*(message.content for message in prompt.messages), prompt.thinking + prompt.prefix])

    def count(self, prompt):
        return len(self.render(prompt).split())

    def load(self):
        pass

    def stream(self, requests):
        self.rounds.append(list(requests))
        return [self._start(request) for request in requests]

    def _start(self, request):
        def abort():
            self.aborted += 1
            stream.finish(Sample("so far", "cancelled", self.count(request.prompt), 2))

        def end():
            if isinstance(reply, Exception):
                stream.fail(reply)
            else:
                stream.put(Chunk(reply.text, reply.generated_tokens, thinking=reply.thinking))
                stream.finish(reply)

        stream, reply = Stream(abort), self.script(request)
        if isinstance(reply, str):
            thinking, text = split(reply)
            reply = Sample(text, "stop", self.count(request.prompt), len(reply.split()), thinking=thinking)
            if self.info.pauses_thinking and thinking:
                reply = _stretch(reply, request.sampling)
        if reply is not None:
            asyncio.get_running_loop().call_soon(end)
        return stream

    async def prefill(self, request):
        self.prefills.append(request)
        return Prefill(self.signals, self.count(request.prompt), min(request.content_steps, 1))

    async def aclose(self):
        pass


def _stretch(whole, sampling):
    thought, said = ([word.end() for word in re.finditer(r"\S+", text)] for text in (whole.thinking, whole.text))
    thought = thought[: sampling.thinking_tokens]
    count, thinking = len(thought + said), whole.thinking[: max(thought, default=0)]
    whole = replace(whole, thinking=thinking, generated_tokens=count, reasoning_tokens=len(thought))
    return stretch_of(replace(whole, tokens=tuple(range(count)), offsets=(*thought, *said)), sampling)
