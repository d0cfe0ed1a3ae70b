"""The names under which samples are stored, and their seeds.

A key holds neither strategy nor round, so draw 3 of a prompt is the same sample whoever asks for it. Only what differs
from its default enters a key, so a new field of a request leaves stored keys as they are.
"""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import asdict, fields, replace
from functools import lru_cache
from typing import Any

from forethought.model import PrefillRequest, Prompt, Sampling


def changed(record: Any, *without: str) -> dict[str, Any]:
    """The fields of a dataclass that differ from their defaults, but for those named."""
    values = ((field, getattr(record, field.name)) for field in fields(record) if field.name not in without)
    return {field.name: value for field, value in values if value != field.default}


def prompt_key(prompt: Prompt, rendered: str) -> str:
    """The prompt as the model receives it, with anything besides text, which a backend may send apart."""
    extras = changed(prompt, "messages", "prefix", "thinking")
    for place, message in enumerate(prompt.messages):
        if own := changed(message, "role", "content"):
            extras[str(place)] = own
    return digest(rendered, extras) if extras else rendered


def sample_keys(identity: str, prompt: str, sampling: Sampling, seed: int, indices: Iterable[int]) -> dict[int, str]:
    stem = digest(identity, prompt, _describe(sampling))
    layers = "".join(f"+{layer}" for layer in sampling.layers)
    if sampling.temperature == 0:  # every greedy draw is the same sample, under any seed
        return dict.fromkeys(indices, stem + layers)
    return {index: f"{stem}.{seed}.{index}{layers}" for index in indices}


def without_states(key: str) -> str:
    return key.partition("+")[0]


def prefill_key(identity: str, prompt: str, request: PrefillRequest) -> str:
    candidates = (request.sampling.temperature, request.sampling.top_k, request.sampling.top_p)
    key = digest("prefill", identity, prompt, request.question, candidates, request.content_steps)
    key = digest(key, request.labels, request.hidden) if request.labels or request.hidden else key
    more = request.logits, request.sampling.thinking
    return key if more == (False, None) else digest(key, more)


def seeds(prompt: str, seed: int, indices: Iterable[int]) -> dict[int, int]:
    """Hashed, not counted up: servers seed choice i with seed + i, so neighbouring seeds would repeat samples."""
    stem = digest(prompt, seed)
    return {
        index: int.from_bytes(hashlib.blake2b(f"{stem}.{index}".encode(), digest_size=4).digest()) >> 1
        for index in indices
    }


@lru_cache(maxsize=256)
def _describe(sampling: Sampling) -> str:
    if sampling.temperature == 0:
        sampling = replace(sampling, top_p=1.0, top_k=0)
    always = {"temperature": float(sampling.temperature), "top_p": float(sampling.top_p)}
    return json.dumps(changed(sampling, "layers") | always, sort_keys=True)


def digest(*parts: object) -> str:
    return hashlib.blake2b(json.dumps(parts, default=asdict).encode(), digest_size=16).hexdigest()
