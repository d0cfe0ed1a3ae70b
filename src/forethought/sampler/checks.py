"""What is refused before a token is spent, whichever backend the model is on."""

import json
from functools import lru_cache

from forethought.errors import InputError, suggest
from forethought.model import ModelInfo, Prompt, Sampling

LONGEST_SCHEMA = 200_000  # characters, for a format and for each tool
MOST_ALTERNATIVES = 20


def check(info: ModelInfo, prompt: Prompt, sampling: Sampling) -> None:
    for asked, offered, what in (
        (prompt.prefix or prompt.thinking, info.continues_prefix, "continue a reply that is already begun"),
        (sampling.logit_bias, info.takes_logit_bias, "bias logits"),
        (sampling.banned, info.bans_text, "ban tokens"),
        (sampling.layers, info.layers, "give hidden states"),
        (sampling.begun or sampling.pauses, info.pauses_thinking, "pause its thinking"),
    ):
        if asked and not offered:
            raise InputError(f"{info.name} cannot {what} on this backend. Use the local one.")
    if not all(1 <= layer <= info.layers for layer in sampling.layers):
        raise InputError(f"{info.name} has layers 1 to {info.layers}, and not all of {list(sampling.layers)}.")
    if not 0 <= (sampling.logprobs or 0) <= MOST_ALTERNATIVES:
        raise InputError(f"top_logprobs cannot be {sampling.logprobs}. Use 0 to {MOST_ALTERNATIVES}.")
    _check_constraints(prompt)


def _check_constraints(prompt: Prompt) -> None:
    if prompt.labels and (prompt.format or prompt.tools):
        raise InputError("A reply cannot be held to labels and also to a format or tools. Give one of them.")
    if prompt.format is not None:
        _check_schema(prompt.format, "The reply's schema")
    for tool in prompt.tools:
        _check_schema(tool.parameters, f"The schema of the tool {tool.name!r}")
    names = [tool.name for tool in prompt.tools]
    if prompt.tool_choice not in ("auto", "none") and not names:
        raise InputError(f"tool_choice is {prompt.tool_choice!r}, but there are no tools. Give some.")
    if prompt.tool_choice not in ("auto", "none", "required", *names):
        raise InputError(f"tool_choice names no tool: {prompt.tool_choice!r}. {suggest(prompt.tool_choice, names)}")


@lru_cache(maxsize=256)
def _check_schema(text: str, name: str) -> None:
    if len(text) > LONGEST_SCHEMA:
        raise InputError(f"{name} has {len(text):,} characters. Shorten it to {LONGEST_SCHEMA:,} at the most.")
    try:
        schema = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{name} is not JSON ({error}).") from None
    if not isinstance(schema, dict):
        raise InputError(f"{name} must be a JSON object, and not {text[:40]}.")
