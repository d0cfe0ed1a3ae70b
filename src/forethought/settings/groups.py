"""The groups of options that every strategy shares. A strategy's own are in its file."""

from pathlib import Path
from typing import Annotated, Literal, Self

import regex
from pydantic import Field, field_validator, model_validator

from forethought.settings.declaring import (
    AnyCase,
    Count,
    File,
    Name,
    NoSwitch,
    OneOrMany,
    Options,
    Positive,
    Text,
    Trait,
    Whole,
    setting,
)

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"

Price = Annotated[float, Field(ge=0)]

_LOADS = Trait.OPENS_MODEL | Trait.PORTABLE  # how a model is loaded
_PLACES = _LOADS | Trait.INCIDENTAL  # the same, where the model's identity tells the runs apart
_LOCAL = Trait.INCIDENTAL | Trait.MACHINE  # this machine's resources and its user's consent
_HERE, _REMOTE = ("local", "vllm"), ("http",)


class ModelOptions(Options):
    title, place = "Model", 0

    model: Text = setting(
        DEFAULT_MODEL,
        "A Hugging Face id, a folder, an entry of the settings file, or with base_url the server's name for a model.",
        _PLACES | Trait.COMMON,
    )
    backend: Annotated[Literal["local", "vllm", "http"], AnyCase] | None = setting(
        None, "What runs the model. Default: local, or http if base_url is given.", _PLACES
    )
    device: Name | None = setting(
        None, "cpu, cuda, cuda:N or mps. Default: the best there is.", _PLACES | Trait.MACHINE, backends=_HERE
    )
    precision: Annotated[Literal["full", "int8"], AnyCase] = setting(
        "full", "The width of the weights. int8 is faster on a CPU.", _LOADS, backends=("local",)
    )
    dtype: Annotated[Literal["float32", "bfloat16", "float16"], AnyCase] | None = setting(
        None, "Default: the checkpoint's where the hardware computes in it, else float32.", _PLACES, backends=_HERE
    )
    thinking: bool | None = setting(None, "Switch a model's thinking on or off. Default: its own habit.", _LOADS)
    cache_memory: Positive | None = setting(
        None, "GiB for the attention cache. Default: 60% of what the weights leave free.", _LOCAL, backends=_HERE
    )
    max_parallel_branches: Count | None = setting(
        None, "The most branches in progress at once. Default: 64 on a CPU, 256 on a GPU, 32 on a server.", _LOCAL
    )
    tensor_parallel_size: Whole = setting(1, "GPUs to spread the model over.", Trait.MACHINE, backends=("vllm",))
    base_url: str | None = setting(
        None, "An OpenAI-compatible server, such as http://localhost:8000/v1.", _PLACES | Trait.COMMON, backends=_REMOTE
    )
    api_key_env: str | None = setting(
        None, "The environment variable that holds the server's API key.", _PLACES, backends=_REMOTE
    )
    timeout: Positive = setting(600.0, "Seconds that a server may stay silent.", Trait.INCIDENTAL, backends=_REMOTE)
    retries: Annotated[int, Field(ge=0, le=100)] = setting(
        6, "Further attempts after a server's passing failure.", Trait.INCIDENTAL, backends=_REMOTE
    )
    input_price: Price | None = setting(None, "The price of a million prompt tokens.", Trait.INCIDENTAL)
    output_price: Price | None = setting(None, "The price of a million generated tokens.", Trait.INCIDENTAL)
    cached_input_price: Price | None = setting(
        None,
        "The price of a million prompt tokens that the provider had cached. Default: input_price.",
        Trait.INCIDENTAL,
    )

    @property
    def runs_on(self) -> str:
        return self.backend or ("http" if self.base_url else "local")

    @property
    def key(self) -> tuple[object, ...]:
        """It is the same for options that one open model can serve."""
        return self.runs_on, *(getattr(self, name) for name in sorted(self.names(Trait.OPENS_MODEL) - {"backend"}))

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.base_url and self.runs_on != "http":
            raise ValueError(f"base_url names a server, but the backend is {self.backend!r}. Drop one of the two")
        priced = self.input_price is not None, self.output_price is not None
        if (any(priced) or self.cached_input_price is not None) and not all(priced):
            raise ValueError("input_price and output_price go together. Give both, even if one is 0")
        return self


class StrategyOptions(Options):
    title, place = "Strategy", 10

    strategy: Text | None = setting(
        None,
        "A strategy's name, or a workflow's file. Default: adaptive, or tree for a puzzle.",
        Trait.COMMON | Trait.PORTABLE | Trait.PER_STEP,
    )
    task: Text | None = setting(
        None,
        "What the question is: words, a puzzle (game24, code or crossword), or your own Puzzle as FILE.py:Class.",
        Trait.PER_STEP,
        usual="words",
    )
    store: File | None = setting(
        None, "Keep and reuse samples in this file. Default: one in your data folder; none for solve and serve.", _LOCAL
    )
    trust_workflow: bool = setting(
        False, "Let a saved workflow or a settings file run its code and reach its servers.", _LOCAL
    )

    @field_validator("strategy")
    @classmethod
    def _a_name_in_any_case(cls, strategy: str | None) -> str | None:
        return strategy if strategy is None or is_path(strategy) else strategy.lower()


class PromptOptions(Options):
    title, place = "Prompt", 80
    advice = "A tree or a puzzle has its own wording, and a workflow's steps have theirs."

    prompt: str | None = setting(
        None, "Your own prompt, with {question} where the question goes. Other braces are text.", Trait.PER_STEP
    )
    system: str | None = setting(None, "A system message.", Trait.PER_STEP)
    num_fewshot: Annotated[int, Field(ge=0)] | None = setting(
        None, "How many worked examples go before the question. Default: suits the strategy.", Trait.PER_STEP
    )
    exemplars: File | None = setting(
        None, "A file of your own worked examples. All are used unless num_fewshot is given.", Trait.PER_STEP
    )

    @field_validator("prompt")
    @classmethod
    def _holds_the_question(cls, prompt: str | None) -> str | None:
        if prompt is not None and "{question}" not in prompt:
            raise ValueError("it must contain {question}, where the question goes")
        return prompt


class SamplingOptions(Options):
    """All but the seed have the names of `Sampling`'s fields."""

    title, place = "Sampling", 90

    max_tokens: Whole | None = setting(None, "The most tokens in a branch. Default: suits the model.", Trait.COMMON)
    thinking_tokens: Annotated[int, Field(ge=0), NoSwitch] | None = setting(
        None, "The most tokens that a branch may think before it is made to answer.", Trait.COMMON
    )
    temperature: Annotated[float, Field(ge=0, le=100)] | None = setting(
        None, "0 is greedy. Default: the model's own, or 0.7.", Trait.COMMON
    )
    top_p: Annotated[float, Field(gt=0, le=1)] | None = setting(
        None, "Nucleus sampling. Default: the model's own, or 1."
    )
    top_k: Annotated[int, Field(ge=0)] | None = setting(None, "0 keeps every token. Default: the model's own, or 0.")
    seed: int | None = setting(None, "Default: 0. The server takes a new one for each request.", usual=0)
    stop: Annotated[tuple[Annotated[str, Field(min_length=1)], ...], OneOrMany] = setting(
        (), "End a branch before this text. Repeatable.", Trait.PORTABLE
    )
    stop_regex: str | None = setting(None, "End a branch after a match of this pattern.", Trait.PORTABLE)

    @field_validator("stop_regex")
    @classmethod
    def _compiles(cls, pattern: str | None) -> str | None:
        try:
            regex.compile(pattern or "")
        except regex.error as error:
            raise ValueError(f"it is not a regular expression ({error})") from None
        return pattern


def is_path(strategy: object) -> bool:
    """Whether a strategy is named by a file. No strategy's name holds a dot or a slash."""
    return isinstance(strategy, Path) or (isinstance(strategy, str) and any(mark in strategy for mark in "./\\"))


def is_code(strategy: object) -> bool:
    return str(strategy).lower().endswith(".py")
