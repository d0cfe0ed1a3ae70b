"""What each call to a model was sent, what it gave and what it cost, as a trace keeps it."""

import json
from collections.abc import Sequence
from typing import Any

from forethought.model import Message, Sample
from forethought.sampler import RoundSpan, Sampler, SampleSpan, Span, StepSpan, changed
from forethought.store.codec import plain


def call_of(span: RoundSpan, samples: Sequence[SampleSpan]) -> dict[str, Any]:
    """Samples of one prompt that were asked for together are one call, since they may share its cost."""
    prompt, sampling = span.prompt, span.sampling
    # Further fields for the model's server are the operator's own, so only their names are told.
    settings = changed(sampling, "begun", "extra") | {"extra": [*json.loads(sampling.extra)] if sampling.extra else []}
    return {
        "step": _path(span.parent),
        "model": span.parent.account.model,
        "messages": [_message(message) for message in prompt.messages],
        **changed(prompt, "messages", "tools"),
        "tools": [plain(tool) for tool in prompt.tools],
        "sampling": {name: value for name, value in settings.items() if value != []}
        | {"temperature": sampling.temperature},
        "continues_tokens": len(sampling.begun),
        "samples": [_sample(one.sample) | {"reused": one.reused} for one in samples],
        "usage": plain(span.usage),
    }


def relayed_call(body: str, sampler: Sampler) -> dict[str, Any]:
    """The one call of a request that was passed on as it came."""
    return {"step": "", "model": sampler.info.name, "body": body, "samples": [], "usage": plain(sampler.usage)}


def _path(span: Span | None) -> str:
    return " / ".join(filter(None, [_path(span.parent), span.name])) if isinstance(span, StepSpan) else ""


def _message(message: Message) -> dict[str, Any]:
    """An image is only counted, since one may be larger than all other traces together."""
    calls = [plain(call) for call in message.tool_calls]
    return changed(message, "images", "written") | {"images": len(message.images), "tool_calls": calls}


def _sample(sample: Sample | None) -> dict[str, Any]:
    if sample is None:
        return {"finish": None}
    kept = ("text", "thinking", "finish", "generated_tokens")
    return {name: getattr(sample, name) for name in kept} | {"tool_calls": [plain(call) for call in sample.tool_calls]}
