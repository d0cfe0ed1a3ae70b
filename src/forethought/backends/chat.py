"""A Hugging Face checkpoint without its weights: revision, config, tokenizer, chat template and default sampling."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import regex

from forethought.backends.complaints import explained, quietly
from forethought.backends.grammars import Grammars, continuations
from forethought.backends.places import Place, fingerprint, locate
from forethought.backends.tools import (
    CALL_TAGS,
    schema_of,
    tagged_calls,
    turn_of,
    with_calls_as_text,
    with_tools_described,
)
from forethought.engine.constraints import Constraint
from forethought.engine.text import Markers
from forethought.errors import InputError
from forethought.model import Message, ModelInfo, Prompt, Sampling, Tool, ToolCall
from forethought.settings import ModelOptions
from forethought.thinking import PLAIN_TAGS, THINK, tags_of

MAX_TOKENS = 512
LONG_CONTEXT, LONG_MAX_TOKENS = 16_384, 2_048  # models with a long context also write longer answers
THINKING_MAX_TOKENS = 32_768

_TODAY = regex.compile(r"""strftime_now\((["'])([^"']*)\1\)""")
_QUESTION = (Message("user", "\0"),)


class _Mode(NamedTuple):
    """How a conversation is rendered with the thinking on, off, or left as it is."""

    switch: Mapping[str, object]  # for the template
    closing: str  # follows the template's text
    thinks: bool


class Checkpoint:
    def __init__(self, options: ModelOptions, place: Place | None = None) -> None:
        self.name = options.model
        location, self.revision, self.contents, fetching = place or locate(options.model)
        self._folder = None if fetching else Path(location).absolute()
        self.source = {"pretrained_model_name_or_path": location, "trust_remote_code": False, **fetching}

        from transformers import AutoConfig, AutoTokenizer, GenerationConfig

        with explained(self.name), quietly():
            self.config = AutoConfig.from_pretrained(**self.source)
            self.tokenizer = AutoTokenizer.from_pretrained(**self.source)
            self._generation = GenerationConfig.from_model_config(self.config)
            with suppress(OSError):
                self._generation = GenerationConfig.from_pretrained(location, **fetching)
        if len(self.tokenizer) <= len(self.tokenizer.all_special_ids):
            raise InputError(f"{self.name} has no tokenizer. Save the model's tokenizer in the same folder.")

        self.chats = self.tokenizer.chat_template is not None
        self.context_length: int | None = getattr(self.config.get_text_config(), "max_position_embeddings", None)
        ends = self._generation.eos_token_id
        self.end_tokens = frozenset(
            {*(ends if isinstance(ends, list) else [ends]), self.tokenizer.eos_token_id} - {None}
        )
        added = self.tokenizer.added_tokens_decoder
        self._tags, can_think = tags_of(self._template(), {token.content for token in added.values()})
        specials = {number: token.content for number, token in added.items() if token.special}
        # The tokens that mark thinking and tool calls are decoded, since the reply is found by them.
        marks = "".join((*CALL_TAGS, *(tags.opening + tags.closing for tags in (self._tags, THINK))))
        self._hidden = {number for number, text in specials.items() if len(text) < 2 or text not in marks}
        defused = [text for text in specials.values() if len(text) > 1 and text not in PLAIN_TAGS]
        self._specials = regex.compile(r"\L<specials>", specials=defused or ["\0\0"])
        self._mode = lru_cache(lambda asked: self._find_mode(options.thinking if asked is None else asked, can_think))
        self.thinks = self._mode(None).thinks
        self.render = lru_cache(maxsize=256)(self._render)
        self.encode = lru_cache(maxsize=256)(self._encode)
        self.bias = lru_cache(maxsize=16)(self._bias)

    def refuse_if_changed(self) -> None:
        """The weights are read only once they are needed. Others must not pass for those that `contents` names."""
        with explained(self.name):
            if self._folder and fingerprint(self._folder)[1] != self.contents:
                raise InputError(f"The files in {self.name} have changed since it was opened. Start again.")

    def describe(self, backend: str, numerics: Mapping[str, str]) -> ModelInfo:
        """What holds for this checkpoint on any engine."""
        return ModelInfo(
            name=self.name,
            identity={"backend": backend, "revision": self.revision, **numerics},
            sampling=self.sampling,
            context_length=self.context_length,
            chats=self.chats,
            thinks=self.thinks,
            caches_prompts=True,
            continues_prefix=True,
            takes_logit_bias=True,
            bans_text=True,
            constrains=True,
            switches_thinking=self.can_think,
            pauses_thinking=self.can_think,
            contents=self.contents,
        )

    @property
    def sampling(self) -> Sampling:
        """The model's own settings where it has them."""
        context = self.context_length or 0
        limit = THINKING_MAX_TOKENS if self.thinks else LONG_MAX_TOKENS if context >= LONG_CONTEXT else MAX_TOKENS
        own = self._generation.to_diff_dict()
        names = ("temperature", "top_p", "top_k", "repetition_penalty", "min_p")
        sampling = Sampling(limit, **{name: own[name] for name in names if own.get(name)})
        if not (sampling.repetition_penalty > 0 and 0 <= sampling.min_p <= 1):
            raise InputError(
                f"{self.name} sets repetition_penalty {sampling.repetition_penalty} and min_p {sampling.min_p}. "
                "In its generation_config.json, make the first positive and the second from 0 to 1."
            )
        return sampling

    def decode(self, tokens: list[int]) -> str:
        shown = [token for token in tokens if token not in self._hidden]
        text: str = self.tokenizer.decode(shown, clean_up_tokenization_spaces=False)
        return text

    def count(self, prompt: Prompt) -> int:
        """Where a request can switch the thinking, the longer of the two prompts."""
        return max(len(self.encode(prompt, thinking)) for thinking in ((True, False) if self.can_think else (None,)))

    @property
    def can_think(self) -> bool:
        return self._mode(True).thinks

    def starts(self, prompt: Prompt, thinking: bool | None) -> tuple[bool, bool]:
        """Whether the prompt ends in open thinking, and whether the model is yet to open it."""
        opened = self.render(prompt, thinking).rstrip().endswith(self._tags.opening.strip())
        return opened, self._mode(thinking).thinks and not (opened or prompt.thinking or prompt.prefix)

    @cached_property
    def markers(self) -> Markers:
        opening, closing = self._tags.opening, self._tags.closing
        return Markers(
            self.end_tokens, *continuations(self.tokenizer, (opening, closing, closing[len(closing.rstrip()) :]))
        )

    def after_thinking(self, prefix: str, *, close: bool) -> list[int]:
        """The tokens of a prefix that follows a branch's thinking."""
        text = self._tags.closing + self._defuse(prefix.lstrip("\n")) if close else self._defuse(prefix)
        return continuations(self.tokenizer, [text])[0]

    def calls_in_own_form(self, prompt: Prompt) -> bool:
        """A form that only the tokenizer can read has no grammar, so it serves only where nothing is required."""
        free = prompt.tool_choice in ("auto", "none") and prompt.parallel_calls and not prompt.format
        readable = self.tokenizer.response_template and "zz_probe" in self._tool_trial[0]
        return bool(free and readable and not self._tagged_tools[0])

    def constraint(self, prompt: Prompt) -> Constraint | None:
        tools = prompt.offered if prompt.offered and not self.calls_in_own_form(prompt) else ()
        if not (prompt.labels or prompt.format or tools):
            return None
        with explained(self.name, "constrain the replies of"):
            return self._grammars.constraint(replace(prompt, tools=tools))

    @cached_property
    def _grammars(self) -> Grammars:
        return Grammars(self.tokenizer, self.config.get_text_config().vocab_size, self.end_tokens)

    def question_span(self, prompt: Prompt, question: str, thinking: bool | None = None) -> range:
        """The positions of the tokens that overlap the question's last occurrence in the prompt."""
        if not question:
            return range(0)
        question = self._defuse(question)
        text = self.render(prompt, thinking)
        # A short question can also occur in the template's closing words, so its message is found first.
        turn = self._defuse(prompt.messages[-1].content).strip() if prompt.messages else text
        after = text.rfind(turn) + len(turn) if turn in text else len(text)
        start = text.rfind(question, 0, after)
        if start < 0 or not self.tokenizer.is_fast:  # the others give no offsets
            return range(0)
        offsets = self._tokenize(prompt, thinking, return_offsets_mapping=True)["offset_mapping"]
        inside = [i for i, (begin, end) in enumerate(offsets) if begin < start + len(question) and end > start]
        return range(inside[0], inside[-1] + 1) if inside else range(0)

    def first_tokens(self, labels: Sequence[str]) -> list[int]:
        """The token that each label starts with, where it follows other text. A space before it is part of it."""
        before = len(self.tokenizer.encode(":", add_special_tokens=False))
        spelt = [self.tokenizer.encode(f":{label}", add_special_tokens=False)[before:] for label in labels]
        if len({tokens[0] for tokens in spelt if tokens}) < len(labels):
            raise InputError(f"{self.name} cannot tell {list(labels)} apart by their first tokens. Use other labels.")
        return [tokens[0] for tokens in spelt]

    def allowance(self, prompt_tokens: int, wanted: int) -> int:
        """How many of the `wanted` tokens can follow a prompt. Raises `InputError` if none can."""
        if not prompt_tokens:
            raise InputError("The prompt is empty. Give the model some text.")
        if self.context_length and prompt_tokens >= self.context_length:
            raise InputError(
                f"The prompt has {prompt_tokens:,} tokens, which leaves no room in the context of {self.name} "
                f"({self.context_length:,} tokens). Shorten the question, or use fewer exemplars."
            )
        return min(wanted, self.context_length - prompt_tokens) if self.context_length else wanted

    def _bias(self, sampling: Sampling) -> dict[int, float]:
        """What to add to the logits, by token."""
        bias = dict(sampling.logit_bias)
        for text in sampling.banned:
            bias |= {token: -math.inf for token, spelt in enumerate(self._spellings) if text in spelt}
        return bias

    @cached_property
    def _spellings(self) -> list[str]:
        size = min(len(self.tokenizer), self.config.get_text_config().vocab_size)
        return [self.decode([token]) for token in range(size)]

    def _render(self, prompt: Prompt, thinking: bool | None = None) -> str:
        if unread := next((m.files[0] if m.files else "images" for m in prompt.messages if m.images or m.files), None):
            raise InputError(f"{self.name} cannot read {unread} on this backend. Use a server that can, with base_url.")
        self.constraint(prompt)  # a schema that cannot be kept to is refused before any work on its prompt
        messages, tools = self._conversation(prompt)
        prefix: str = self._defuse(prompt.prefix)
        if messages and self.chats:
            mode = self._mode(thinking)
            text, closing = self._apply_template(messages, tools, mode.switch), mode.closing
        else:
            text, closing = "".join(f"{self._defuse(message.content)}\n\n" for message in messages), ""
        if not prompt.thinking:
            return text + closing + prefix
        opening = "" if text.rstrip().endswith(self._tags.opening.strip()) else self._tags.opening
        return "".join((text, opening, self._defuse(prompt.thinking.lstrip()), self._tags.closing, prefix.lstrip("\n")))

    def _conversation(self, prompt: Prompt) -> tuple[Sequence[Message], Sequence[Tool]]:
        """What the template is given. What it has no place for is written into the messages."""
        messages: Sequence[Message] = prompt.messages
        tools = prompt.offered
        if not (tools or any(message.tool_calls or message.role == "tool" for message in messages)):
            return messages, tools
        offers, recalls = self._tagged_tools
        if self.calls_in_own_form(prompt) or (offers and recalls):
            return messages, tools
        messages = with_calls_as_text(messages)
        return (with_tools_described(messages, tools), ()) if tools and not offers else (messages, tools)

    def _template(self, tools: Sequence[Tool] = ()) -> str:
        """Some templates state today's date, which would give every prompt new seeds and keys at midnight."""
        template = self.tokenizer.get_chat_template(tools=tools or None) if self.chats else ""
        return _TODAY.sub(lambda call: repr(date(2025, 1, 1).strftime(call[2])), template)

    def _apply_template(self, messages: Sequence[Message], tools: Sequence[Tool], switch: Mapping[str, object]) -> str:
        turns, schemas = self._defuse([turn_of(m) for m in messages]), self._defuse([schema_of(t) for t in tools])
        if self._wants_parts:
            turns = [turn | {"content": [{"type": "text", "text": turn["content"]}]} for turn in turns]
        with explained(self.name, "apply the chat template of"):
            text: str = self.tokenizer.apply_chat_template(
                turns,
                tools=schemas or None,
                chat_template=self._template(tools),
                tokenize=False,
                add_generation_prompt=True,
                **switch,
            )
        return text

    @cached_property
    def _wants_parts(self) -> bool:
        """Some templates of models that also read images leave a message out unless it is a list of parts."""
        with suppress(Exception):  # a template that fails is explained where it is applied
            return "\0" not in self.tokenizer.apply_chat_template([turn_of(_QUESTION[0])], tokenize=False)
        return False

    @cached_property
    def _tool_trial(self) -> tuple[str, str]:
        """What the template makes of a tool, and of a conversation in which it was called."""
        tools, call = (Tool("zz_probe"),), Message("assistant", "", tool_calls=(ToolCall("zz_probe", "{}", "1" * 9),))
        with suppress(InputError):  # such as from a model with no template
            return self._apply_template(_QUESTION, tools, {}), self._apply_template((*_QUESTION, call), tools, {})
        return "", ""

    @cached_property
    def _tagged_tools(self) -> tuple[bool, bool]:
        """Whether the template offers tools that are called by JSON in tags, and whether it shows earlier calls so."""
        offer, called = self._tool_trial
        recalls = any(found["name"] == "zz_probe" for found in tagged_calls(called)[1])
        asks_for_them = CALL_TAGS[0] in offer and called.count("zz_probe") == offer.count("zz_probe")
        return "zz_probe" in offer and (recalls or asks_for_them), recalls

    def _find_mode(self, thinking: bool | None, can_think: bool) -> _Mode:
        switch = {} if thinking is None else self._switched(thinking)
        closing = self._end_of_thinking(switch) if can_think else ""
        if thinking is not False:
            return _Mode(switch, "", bool(closing) and not self._switched_off(switch))
        # DeepSeek-R1's template has no switch, but its thinking can be closed before it begins.
        return _Mode(switch, closing if self._tags is THINK or not self._switched_off(switch) else "", thinks=False)

    def _switched(self, thinking: bool) -> dict[str, object]:
        """Each template reads the switch under one of these names, if it has any."""
        switch: dict[str, object] = {"enable_thinking": thinking, "thinking": thinking}
        if (
            regex.search(r"""reasoning_effort.*["']none["']""", self._template())
            and "enable_thinking" not in self._template()
        ):
            switch["reasoning_effort"] = "high" if thinking else "none"
        return switch

    def _switched_off(self, switch: Mapping[str, object]) -> bool:
        """Whether the template has a switch, and it stands at off."""
        now, on, off = (
            self._apply_template(_QUESTION, (), each) for each in (switch, *map(self._switched, (True, False)))
        )
        return now == off != on

    def _end_of_thinking(self, switch: Mapping[str, object]) -> str:
        """What would close the thinking that a reply begins with; nothing, if it begins with none."""
        # Only what follows the question counts: SmolLM3's system message spells out both tags.
        tags, ending = self._tags, self._apply_template(_QUESTION, (), switch).rpartition("\0")[2]
        if tags.closing.strip() in ending:
            return ""
        return tags.closing if tags.opening.strip() in ending else tags.opening + tags.closing

    def _encode(self, prompt: Prompt, thinking: bool | None = None) -> tuple[int, ...]:
        return tuple(self._tokenize(prompt, thinking)["input_ids"])

    def _tokenize(self, prompt: Prompt, thinking: bool | None, **options: bool) -> Any:
        text = self.render(prompt, thinking)
        templated = bool(prompt.messages and self.chats)  # a template writes its own special tokens
        return self.tokenizer(text, add_special_tokens=not templated, verbose=False, **options)

    def _defuse(self, value: Any) -> Any:
        """Keep `<|im_end|>` in a question or a tool from ending its turn, by putting a zero-width space inside it."""
        if isinstance(value, str):
            return self._specials.sub(lambda match: f"{match[0][0]}\u200b{match[0][1:]}", value)
        if isinstance(value, dict):
            return {self._defuse(key): self._defuse(item) for key, item in value.items()}
        return [self._defuse(item) for item in value] if isinstance(value, list) else value
