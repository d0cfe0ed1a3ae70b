"""A prompt's labels, format and tools as a constraint on one checkpoint's tokens.

llguidance compiles the grammars. It is imported only then, since it is large and brings torch with it.
"""

import json
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from typing import Any

from forethought.backends.tools import CALL_TAGS
from forethought.engine.constraints import Constraint, GrammarConstraint, LabelConstraint, trie_of
from forethought.errors import InputError
from forethought.model import Prompt, Tool

# One line, spaced as models usually write it. Where any spacing is allowed, a small model can write it without end.
_LAYOUT = {"x-guidance": {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}}
_FORMATS = ("date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid", "uri")
_REMEDIES = {"uniqueItems": "Leave that out, or use a list in place of a set", "oneOf": "Use anyOf"}


class Grammars:
    def __init__(self, tokenizer: Any, vocabulary: int, end_tokens: Collection[int]) -> None:
        self._tokenizer, self._vocabulary = tokenizer, vocabulary
        self._ends = sorted(end_tokens, key=lambda token: (token != tokenizer.eos_token_id, token))
        self._compiled = lru_cache(maxsize=64)(self._compile)

    def constraint(self, prompt: Prompt) -> Constraint:
        """A new one, at the start of a reply. Raises `InputError` for a schema that cannot be kept to."""
        return self._compiled(replace(prompt, messages=(), prefix="", thinking=""))()

    @cached_property
    def _tokens(self) -> Any:
        from llguidance import hf

        if not self._tokenizer.is_fast:
            raise InputError("This model cannot be held to a schema, since it has no tokenizer.json. Add one.")
        return hf.from_tokenizer(self._tokenizer, max(self._vocabulary, len(self._tokenizer)), self._ends)

    def _compile(self, prompt: Prompt) -> Callable[[], Constraint]:
        if prompt.labels:
            spelt = continuations(self._tokenizer, prompt.labels, split_special_tokens=True)
            return partial(LabelConstraint, trie_of([*tokens, self._ends[0]] for tokens in spelt))
        from llguidance import LLMatcher

        source = "\n".join(self._call_rules(prompt) if prompt.tools else ["start: reply"])
        if prompt.format:
            source += "\nreply: " + self._json(json.loads(prompt.format), "the reply's schema")
        matcher = LLMatcher(self._tokens, source, log_level=0)
        if matcher.is_error():
            raise _unsupported("these schemas", matcher.get_error())
        return partial(GrammarConstraint, source, matcher, self._ends[0])

    def _call_rules(self, prompt: Prompt) -> list[str]:
        """A pair of tags holds one call or a list of them, since models are trained on either."""
        named = prompt.tool_choice not in ("auto", "required")
        tools = [tool for tool in prompt.tools if not named or tool.name == prompt.tool_choice]
        several = prompt.parallel_calls and not named
        opening, closing = map(self._tag, CALL_TAGS)
        rules = [
            f"calls: tagged {f'(NEWLINE? {opening} tagged)*' * several}",
            f"""tagged: NEWLINE? (call | "[" call {'(", " call)*' * several} "]") NEWLINE? {closing}""",
            "call: " + " | ".join(f'{_head(tool)} arguments_{place} "}}"' for place, tool in enumerate(tools)),
            *(f"arguments_{place}: {self._arguments(tool)}" for place, tool in enumerate(tools)),
            r'NEWLINE: "\n"',
        ]
        if prompt.tool_choice != "auto":
            return [f"start: {opening} calls", *rules]
        if prompt.format:
            return [f"start: reply | {opening} calls", *rules]
        # Some models open the tags in any case, and leave the list empty if they need no tool. Then they must answer.
        return [
            f'start: PLAIN | lead (calls | NEWLINE? "[]" NEWLINE? {closing} ANSWER)',
            f"lead[lazy]: ANY {opening}" if opening.startswith('"') else f"lead: PLAIN {opening}",
            r"ANY: /(.|\n)*/",
            f"PLAIN: ANY & ~(ANY {json.dumps(CALL_TAGS[0])} ANY)",
            r"ANSWER: PLAIN & /\s*\S(.|\n)*/",
            *rules,
        ]

    def _tag(self, tag: str) -> str:
        first, *more = self._tokenizer.encode(tag, add_special_tokens=False)
        return f"<[{first}]>" if not more and self._tokens.is_special_token(first) else json.dumps(tag)

    def _arguments(self, tool: Tool) -> str:
        schema = {"type": "object"} | (json.loads(tool.parameters) or {"properties": {}})
        return self._json(schema, f"the schema of the tool {tool.name!r}")

    def _json(self, schema: dict[str, Any], name: str) -> str:
        """The rule for a schema. Where it can, it also rules out the keys that the schema allows but does not name."""
        from llguidance import LLMatcher

        try:
            given, closed = (f"%json {json.dumps(_adapted(schema, close) | _LAYOUT)}" for close in (False, True))
        except RecursionError:
            raise _unsupported(name, "it is nested too deeply") from None
        if cause := LLMatcher.validate_grammar(f"start: {given}"):
            raise _unsupported(name, cause)
        return given if closed == given or LLMatcher.validate_grammar(f"start: {closed}") else closed


def continuations(tokenizer: Any, texts: Sequence[str], **options: bool) -> list[list[int]]:
    """The tokens of each text where it follows other text. At the very start, some tokenizers add a space."""
    encode = partial(tokenizer, add_special_tokens=False, verbose=False, **options)
    lead, *spelt = encode([f"\n{text}" for text in ("", *texts)])["input_ids"]
    return [
        tokens[len(lead) :] if tokens[: len(lead)] == lead else encode(text)["input_ids"]
        for text, tokens in zip(texts, spelt, strict=True)
    ]


def _head(tool: Tool) -> str:
    return json.dumps(f'{{"name": {json.dumps(tool.name, ensure_ascii=False)}, "arguments": ', ensure_ascii=False)


def _adapted(schema: Any, close: bool) -> Any:
    """Without the formats that llguidance does not know, which only describe a string."""
    if isinstance(schema, list):
        return [_adapted(part, close) for part in schema]
    if not isinstance(schema, dict):
        return schema
    adapted = {
        key: value if key in ("const", "enum") else _adapted(value, close)
        for key, value in schema.items()
        if not (key == "format" and isinstance(value, str) and value not in _FORMATS)
    }
    closes = close and schema.get("type") == "object" and "properties" in schema
    return {"additionalProperties": False} | adapted if closes else adapted


def _unsupported(name: str, error: str) -> InputError:
    cause = error.strip().partition("\n")[0].rpartition("failed to compile JSON schema: ")[2][:300]
    cause = cause.partition(". Enable ")[0]  # an option of llguidance's own
    remedy = next((text for keyword, text in _REMEDIES.items() if keyword in cause), "Remove or simplify that part")
    return InputError(f"A local model cannot be held to {name}: {cause}. {remedy}.")
