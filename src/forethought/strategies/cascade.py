"""A cheap model answers, and the main one is asked only where that is unsure (Yue et al., 2024)."""

import hashlib
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Self
from urllib.parse import urlsplit

from pydantic import Field, model_validator

from forethought.endpoints import is_loopback, public_url
from forethought.errors import InputError, suggest
from forethought.model import ModelInfo, Prompt, Sampling
from forethought.policies.catalogue import VoteOptions
from forethought.policies.targets import read_cascade_calibration
from forethought.records import Exemplar, Question
from forethought.scorers.options import VerifierOptions, verifier_for
from forethought.settings import ModelOptions, Options, Settings, StrategyOptions, Trait, setting
from forethought.settings.declaring import File, Text
from forethought.settings.documents import read_bytes
from forethought.settings.files import entries_in, over_file
from forethought.settings.groups import Price
from forethought.settings.values import PRICES
from forethought.strategies.registry import honoured, refuse_unused
from forethought.strategies.rungs import OF_ONE_VOTE, CheckedRung, Climbing, Rung, checked_settings, single_draw
from forethought.strategies.strategy import Strategy

CHEAP_RETRIES = 2  # the main model can answer, so a cheap one that is down should not hold a question up for long

_FILE = re.compile(r"(?is)(.*\.ya?ml)(?::(.+))?")

Fraction = Annotated[float, Field(ge=0, le=1)]


class CheapOptions(Options):
    title, place = "Cheap model", 25
    advice = "It is for --strategy cascade or route."

    cheap: Text | None = setting(
        None,
        "The model that answers first: a name on the same backend, an entry of the settings file, or a YAML file.",
        Trait.COMMON | Trait.PORTABLE,
    )
    cheap_input_price: Price | None = setting(None, "Its input_price.", Trait.INCIDENTAL)
    cheap_output_price: Price | None = setting(None, "Its output_price.", Trait.INCIDENTAL)
    cheap_cached_input_price: Price | None = setting(None, "Its cached_input_price.", Trait.INCIDENTAL)

    @property
    def prices(self) -> dict[str, float]:
        return {name: price for name in PRICES if (price := getattr(self, f"cheap_{name}")) is not None}

    @property
    def file(self) -> tuple[Path, str | None] | None:
        """The settings file that it names, and the entry if it is given as FILE.yaml:ENTRY."""
        match = _FILE.fullmatch(self.cheap or "")
        return (Path(match[1]).expanduser(), match[2]) if match else None

    @model_validator(mode="after")
    def _both_prices(self) -> Self:
        if self.prices and not self.prices.keys() >= {"input_price", "output_price"}:
            raise ValueError("cheap_input_price and cheap_output_price go together. Give both, even if one is 0")
        return self


class CascadeOptions(Options):
    """They act only through the threshold that they choose, which is what tells runs apart."""

    title, place = "Cascade", 26
    advice = "It is for --strategy cascade."

    cascade_calibration: File | None = setting(
        None, "A file from `replay --escalate-to --output`, for the next two.", Trait.INCIDENTAL
    )
    target_accuracy: Fraction | None = setting(
        None, "Escalate as little as reached this accuracy in the calibration.", Trait.INCIDENTAL
    )
    max_escalated: Fraction | None = setting(
        None, "Be as accurate as escalating this share of questions allowed there.", Trait.INCIDENTAL
    )

    @model_validator(mode="after")
    def _calibrated(self) -> Self:
        if (self.target_accuracy is None and self.max_escalated is None) != (self.cascade_calibration is None):
            raise ValueError(
                "cascade_calibration goes with target_accuracy or max_escalated. Give both, or neither. "
                "`forethought replay CHEAP --escalate-to LARGE --output FILE.json` writes a calibration"
            )
        return self


class Cascade(Climbing, Strategy):
    name = "cascade"

    @classmethod
    def honours(cls, settings: Settings) -> set[str]:
        cheap = honoured(checked_settings(cheap_settings(settings))) - ModelOptions.names(Trait.OPENS_MODEL)
        names = (cheap | honoured(_main_settings(settings))) - OF_ONE_VOTE - {"max_branches"}
        dial = set() if settings[CascadeOptions].cascade_calibration else {"settle_threshold"}
        return names | dial | CheapOptions.names() | CascadeOptions.names()

    @classmethod
    def takes_worded_exemplars(cls, settings: Settings) -> bool:
        return settings[VoteOptions].draw in (None, "cot")

    def __init__(self, settings: Settings, info: ModelInfo, exemplars: Sequence[Exemplar] | None = None) -> None:
        super().__init__(settings, info, exemplars)
        cheap = cheap_settings(settings)
        if exemplars is not None and not cheap[VoteOptions].draw:
            cheap = cheap.changed(draw="cot")
        cheap = checked_settings(cheap)
        if settings[CascadeOptions].cascade_calibration:
            cheap = cheap.changed(settle_threshold=_calibrated(settings[CascadeOptions], cheap, info))
        if cheap[ModelOptions].runs_on == "http" and "retries" not in cheap.chosen:
            cheap = cheap.changed(retries=CHEAP_RETRIES)
        self._cheap, main = cheap, Rung("main", _main_settings(settings), exemplars)
        self.rungs, self._main = [CheckedRung("cheap", cheap, exemplars, cheap), main], main.vote_on(info)
        self.notes, self.other_models, self.first_round = self._main.notes, [cheap], 2

    @property
    def label(self) -> str:
        return f"cascade-{self._cheap[VoteOptions].settle_threshold:g}"

    @property
    def config(self) -> dict[str, Any]:
        votes = self._cheap[VoteOptions]
        own = {"adaptive_branching": True, "prompt_id": None, "settle_threshold": votes.settle_threshold}
        return (
            self._main.config
            | own
            | {"draw": votes.draw, "verifier_id": self._verifier_id()}
            | cheap_config(self.settings, self._cheap)
        )

    def _verifier_id(self) -> str | None:
        """The cheap model is not open yet, so a probe, which only it can take, is known by its file."""
        if probe := self._cheap[VerifierOptions].probe:
            return _digest(probe)
        return verifier.scorer.id if (verifier := verifier_for(self._cheap, self.info)) else None

    def openings(self, question: Question) -> Sequence[tuple[Prompt, Sampling]]:
        return self._main.openings(question)


def cheap_settings(settings: Settings) -> Settings:
    """A name changes the model alone. A file's model inherits none of the main one's backend, server or key."""
    options = settings[CheapOptions]
    if options.cheap is None:
        strategy = settings[StrategyOptions].strategy
        raise InputError(f"Strategy {strategy} needs a model for the easy questions. Name it with --cheap.")
    if not options.file:
        return settings.changed(model=options.cheap).changed(**options.prices)
    (path, entry), trust = options.file, {"trust_workflow": settings[StrategyOptions].trust_workflow}
    if entry is None:
        own = over_file(path, trust)
    elif entry in (entries := entries_in(path)):  # the rest of that file is about the whole cascade
        own = over_file(path, trust | {"model": entry})
        same_server = own[ModelOptions].base_url == settings[ModelOptions].base_url
        inherited = ModelOptions.names() - {*PRICES} - (set() if same_server else {"api_key_env"})
        own = own.without(own.given.keys() - inherited - entries[entry].keys())
    else:
        raise InputError(f"{path} has no model {entry!r}. {suggest(entry, entries)}")
    cheap = settings.without({*ModelOptions.names(Trait.OPENS_MODEL), *PRICES}).changed(**own.given)
    used = honoured(cheap.changed(strategy="adaptive")) - {"exemplars"} | {"allocator", "signal"}
    refuse_unused(own, used, f"The cheap model of {path}")
    keyless = {"api_key_env": ""} if _would_share_key(cheap[ModelOptions], settings[ModelOptions]) else {}
    return cheap.changed(**options.prices, **keyless)


def _would_share_key(cheap: ModelOptions, main: ModelOptions) -> bool:
    """A server on this machine is sent OPENAI_API_KEY unasked, and here that may be the main server's."""
    if cheap.api_key_env or not cheap.base_url or main.runs_on != "http":
        return False
    own, other = (urlsplit(public_url(url)) for url in (cheap.base_url, main.base_url or "https://api.openai.com"))
    return own.netloc != other.netloc and (is_loopback(own.hostname or "") or own.hostname == "0.0.0.0")


def cheap_config(settings: Settings, cheap: Settings) -> dict[str, str]:
    file = settings[CheapOptions].file
    return {"cheap_model": cheap.model} | ({"cheap_id": _digest(file[0])} if file else {})


def _digest(path: Path) -> str:
    return hashlib.blake2b(read_bytes(path, "file", 2**27), digest_size=8).hexdigest()


def _main_settings(settings: Settings) -> Settings:
    """One call, unless `branches` asks for a vote. The verifier judges the cheap model, to which a probe is fitted."""
    own = settings.without(OF_ONE_VOTE | VerifierOptions.names())
    return own.changed(strategy="vote", branches=settings[VoteOptions].branches or 1, draw=single_draw(settings))


def _calibrated(options: CascadeOptions, cheap: Settings, main: ModelInfo) -> float:
    assert options.cascade_calibration
    found = read_cascade_calibration(options.cascade_calibration)
    for what, fitted, used in (
        ("cheap model", found.cheap, cheap.model),
        ("main model", found.main, main.name),
        ("draw", found.draw, cheap[VoteOptions].draw),
    ):
        if fitted not in (None, used):
            raise InputError(
                f"{options.cascade_calibration} was made with the {what} {fitted}, not {used}. "
                "Use that one, or make another calibration with `forethought replay`."
            )
    return found.threshold_for(options.target_accuracy, options.max_escalated)
