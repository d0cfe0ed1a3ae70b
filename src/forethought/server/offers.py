"""What the operator offers, and the order that it makes of a client's request.

A client's words only ever pick from a table. None of them is used as a path, a model or an address.
"""

import re
import reprlib
import secrets
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from forethought.errors import InputError, suggest
from forethought.model import Model
from forethought.policies.calibrated import CalibrationOptions
from forethought.policies.catalogue import VoteOptions
from forethought.scorers.options import VerifierOptions
from forethought.server.refusals import Refusal
from forethought.server.routing import Order, Route, route_text, why_single
from forethought.settings import PromptOptions, SamplingOptions, Settings, declared
from forethought.settings.groups import is_path
from forethought.strategies import Strategy, build_strategy, check_settings, strategy_name
from forethought.strategies.draws.draw import MIXES
from forethought.strategies.draws.no_thinking import NoThinking
from forethought.strategies.draws.plain import Plain
from forethought.strategies.registry import FILE, PUZZLE_STRATEGIES, honoured, strategies
from forethought.strategies.tree.puzzles import WORDS, task_of
from forethought.tasks import load_exemplars
from forethought.wire import Chat

DEFAULT = "forethought"  # stands for the operator's strategy
PLAIN = "plain"
BRANCH_LIMIT = 64
REQUEST_TOKENS = 262_144  # at a remote model, besides one reading of the prompt, whose length is only a bound

_COUNTED_VOTE = re.compile(r"vote-([1-9][0-9]{0,8})")
_COUNTS = ("branches", "min_branches", "max_branches")
_WARMED = "At temperature 0 every branch would be the same, so they use the server's temperature and a fixed seed."
# A gateway may take such a field for a model, an address, a secret, code to run or further samples to bill.
_RESERVED = re.compile(
    r"(\w*_)?(models?|ur[li]s?|base|host|endpoint|path|key|secret|password|credentials|headers|config|fallbacks"
    r"|lora|processors?|preset|plugins)(_\w*)?|(api|aws|azure|vertex|litellm|kv)_\w*|chat_template|best_of|n_cmpl",
    re.IGNORECASE,
)
_EXAMPLES = {WORDS.name: "A crate holds 12 apples. How many are in 4 crates?", "game24": "4 9 10 13"}
_WORDED = {"draw", "allocator", "calibration"}

Values = tuple[tuple[str, Any], ...]


@dataclass(frozen=True, slots=True)
class Limits:
    body: int = 2**20  # bytes, without its images and files
    queue: int = 256  # requests in progress or waiting for the model
    tokens: int = 32_768  # in one branch
    branches: int | None = None  # `None` follows the operator's max_branches
    request: int | None = None  # tokens that one request may newly spend. `None` is `REQUEST_TOKENS`
    traces: int = 2**26  # bytes
    images: int = 20 * 2**20  # bytes of images, recordings and files in a request


def offered(settings: Settings, extra: Sequence[str] = ()) -> dict[str, Settings]:
    """The settings of each offer by its name, the operator's own strategy first. A file is named without its suffix."""
    table: dict[str, Settings] = {}
    for strategy in (strategy_name(settings), *_unasked(settings), PLAIN, *extra):
        offer = _for_strategy(settings, strategy)
        name = Path(strategy).stem.lower() if is_path(strategy) else strategy_name(offer)
        if name == DEFAULT or strategy_name(table.setdefault(name, offer)) != strategy_name(offer):
            raise InputError(f"Two offers would be named {name!r}. Rename the workflow's file.")
    check_settings(settings, list(table.values()))
    return table


def _unasked(settings: Settings) -> list[str]:
    """The strategies that suit the task, but none that runs a model's programs unless the task itself does."""
    if task_of(settings) is not WORDS:
        return list(PUZZLE_STRATEGIES)
    served = [name for name, strategy in strategies().items() if strategy.served and name != FILE]
    return [name for name in served if "sandbox" not in honoured(Settings(strategy=name))]


def _for_strategy(settings: Settings, strategy: str) -> Settings:
    """The operator's settings, without those that would make another strategy something else than its name says."""
    name, own, dropped = strategy.lower(), strategy_name(settings), []
    if name != own.lower():
        dropped += ["branches"] * (name != "vote") + ["task", "stop_regex"] * (name == PLAIN)
        dropped += ["verifier"] * (name == PLAIN)
        # A calibration holds for one way of voting. Under an error rate it stays, so that other votes are refused.
        if name == PLAIN or not settings[CalibrationOptions].error_rate:
            dropped += CalibrationOptions.names()
        dropped += ["allocator", "signal"] * (own == "route")  # they are fitted to its cheap model
    return settings.without(dropped).changed(strategy=strategy)


class Offers:
    def __init__(self, table: dict[str, Settings], model: Model, limits: Limits, *, free_form: bool = True) -> None:
        self._model, self._limits = model, limits
        self.remote = model.info.identity.get("backend") == "http"
        if self.remote and not table[PLAIN][SamplingOptions].max_tokens:  # as long as if the client had asked it itself
            table = table | {PLAIN: table[PLAIN].changed(max_tokens=limits.tokens)}
        self._table = {name: self._capped(offer) for name, offer in table.items()}
        self.default, own = next(iter(table.items()))
        self._own, self._free_form = own, free_form and task_of(own) is WORDS
        counts, exemplars = own[VoteOptions], own[PromptOptions].exemplars
        self.branch_limit = limits.branches or max(counts.max_branches or BRANCH_LIMIT, counts.branches or 0)
        self._exemplars = load_exemplars(exemplars) if exemplars else None
        self._strategy, self._voting = lru_cache(maxsize=256)(self._build), lru_cache(maxsize=256)(self._find_voting)
        # By strategy and not by name, since a workflow's file may be called pal.yaml.
        self._draws = {*map(strategy_name, table.values()), *MIXES.get(counts.draw or "", [counts.draw])}
        # What the operator named must work, and fails now if it does not.
        unasked = set(_unasked(own)) - {self.default}
        named = [self._strategy(name, ()) for name in table if name not in unasked]
        self.notes = list(dict.fromkeys(note for strategy in named for note in strategy.notes))
        self.other_models = [settings for strategy in named for settings in strategy.other_models]

    @cached_property
    def names(self) -> list[str]:
        return [name for name in self._table if self._works(name)]

    def _works(self, name: str) -> bool:
        """One that was not asked for may need what this model cannot do."""
        with suppress(InputError):
            return bool(self._strategy(name, ()))
        return False

    @property
    def example(self) -> str:
        """A question that suits the task."""
        return _EXAMPLES.get(task_of(self._own).name, "YOUR PUZZLE")

    def find(self, asked: str | None) -> tuple[str, dict[str, Any]] | None:
        """The offer that a name stands for, and the settings that it implies. None if it names a model instead."""
        name = (asked or DEFAULT).strip().lower()
        if name in self._table:
            return name, {}
        if name == DEFAULT:
            return self.default, {}
        if counted := _COUNTED_VOTE.fullmatch(name):
            return "vote", {"branches": int(counted[1])}
        if name in strategies():
            raise self._not_offered(name, "model")
        return None

    def order(self, chat: Chat) -> Order:
        found = self.find(chat.strategy or chat.model)
        if chat.strategy and not found:
            raise self._not_offered(chat.strategy, "strategy")
        name, implied = found or (self.default, {})
        refuse_reserved(chat.further)
        notes = [] if self.remote else [f"{name[:60]} is ignored." for name in chat.unknown[:20]]
        if not found and (chat.model or "").lower() != self._own.model.lower():
            notes.append(f"{reprlib.repr(chat.model)} is no strategy, so {name} ran on the server's own model.")
        values = self._within_limits(implied | chat.settings, notes)
        if (chat.n or 1) > self.branch_limit:
            raise Refusal(400, "limit_exceeded", f"n is above this server's limit of {self.branch_limit:,}.", "n")
        plain = self._strategy(PLAIN, tuple(item for item in values.items() if item[0] in SamplingOptions.names()))
        warmed = values.get("temperature") == 0 and self._explores(name, values)
        if warmed:
            del values["temperature"]
        strategy, verbatim = self._strategy(name, tuple(values.items())), is_path(strategy_name(self._table[name]))
        if chat.inputs and not verbatim:
            raise Refusal(400, "invalid_value", f"Only a workflow takes inputs, and {name} is none.", "inputs")
        votes, unworded = self._voting(name, tuple(values.items()))

        if name == PLAIN or chat.free_form:
            route: Route = "single"
        elif why := why_single(chat, reads_prompts=votes):
            route = "single"
            notes.append(f"{why}, so the model's own reply is passed on, without {name}.")
        elif chat.kind or chat.free_form is False or verbatim or not self._free_form:
            route = "strategy"
        else:
            route, strategy = route_text(chat.question, strategy, unworded, named=bool(found))
        seed, changes = self._seed(chat), chat.changes(remote=self.remote)
        altering = [field for field in (*changes, *chat.further) if field not in ("extra", *chat.unknown)]
        if altering and route != "single" and self._table[name][CalibrationOptions].calibration:
            message = f"This server's calibration was fitted without {altering[0][:60]}. Leave it out."
            raise Refusal(400, "unsupported_parameter", message, altering[0][:60])
        told = self.notes if verbatim else ()  # to the operator, whose files they may name
        if_run = [note for note in strategy.notes if note not in told] + [_WARMED] * warmed
        single = plain.draws[0]
        if strategy.draws and isinstance(quick := strategy.draws[0], NoThinking):  # then nor does a single reply think
            single = Plain(single.settings.without({"thinking_tokens"}), quick.info, None)
        order = Order(name, chat, route, strategy, single, seed, notes, if_run, verbatim, changes)
        self._check_length(order)
        return order

    def _not_offered(self, asked: str, param: str) -> Refusal:
        message = f"{reprlib.repr(asked)} is not offered here. {suggest(asked, self._table)}"
        return Refusal(404, "model_not_found", f"{message} The server's operator adds others with --offer.", param)

    def _find_voting(self, name: str, values: Values) -> tuple[bool, Strategy | None]:
        """Whether the offer can vote on a prompt as it stands, and the strategy that does so for plain text.

        There is no such strategy if somebody has chosen its wording, or has fitted something to that wording.
        """
        settings = self._table[name].changed(**dict(values))
        used = honoured(settings)
        if "draw" not in used or is_path(strategy_name(settings)) or task_of(settings) is not WORDS:
            return bool(self._strategy(name, values).draws) and task_of(settings) is WORDS, None
        unused = used - honoured(settings.changed(draw=PLAIN))
        with suppress(InputError):  # a policy may need other draws
            if not (settings.chosen.keys() & used & (unused | _WORDED) or _probes_chains(settings)):
                return True, self._strategy(name, (*values, ("draw", PLAIN)))
        return True, None

    def _capped(self, offer: Settings) -> Settings:
        """A request that asks for nothing keeps to the limits too, unless the operator chose its counts."""
        limits, counts = self._limits, offer[VoteOptions]
        if not (counts.max_branches or counts.branches) and limits.branches and limits.branches < counts.most:
            offer = offer.changed(max_branches=max(limits.branches, counts.min_branches))
        offer.shared = frozenset(offer.given)  # each is meant for whichever offers can use it
        return offer

    def _build(self, name: str, values: Values) -> Strategy:
        check_settings(settings := self._table[name].changed(**dict(values)))
        return build_strategy(settings, self._model.info, None if name == PLAIN else self._exemplars)

    def _within_limits(self, values: dict[str, Any], notes: list[str]) -> dict[str, Any]:
        own, limits = self._own[SamplingOptions], dict.fromkeys(_COUNTS, self.branch_limit)
        for name, limit in (limits | {"max_tokens": self._limits.tokens}).items():
            if values.get(name, 0) > limit:
                raise Refusal(400, "limit_exceeded", f"{name} is above this server's limit of {limit:,}.", name)
        if (draw := values.get("draw")) and not {*MIXES.get(draw, [draw])} <= self._draws:
            raise Refusal(400, "invalid_value", f"The draw {reprlib.repr(draw)} is not offered here.", "draw")
        if own.max_tokens and values.get("max_tokens", 0) > own.max_tokens:
            values["max_tokens"] = own.max_tokens
            notes.append(f"max_tokens is lowered to the server's {own.max_tokens:,}.")
        if "stop" in values:
            values["stop"] = (*own.stop, *values["stop"])
        return values

    def _explores(self, name: str, values: dict[str, Any]) -> bool:
        """Whether the strategy would draw several samples, at the operator's temperature."""
        policy = self._strategy(name, tuple(item for item in values.items() if item[0] != "temperature")).policy
        return policy is None or policy.most > 1

    def _seed(self, chat: Chat) -> int:
        """As with any chat model, asking again gives another reply unless the request is meant to repeat."""
        if chat.seed is not None:
            return chat.seed
        repeats = chat.settings.get("temperature") == 0 or self._own[SamplingOptions].seed is not None
        return self._own.seed if repeats else secrets.randbits(31)

    def _check_length(self, order: Order) -> None:
        if (room := self._model.info.context_length) is None:
            return
        for prompt, _ in order.openings:
            if (length := self._model.count(prompt)) >= room:
                message = f"The prompt has {length:,} tokens, and the maximum context length is {room:,}. Shorten it."
                raise Refusal(400, "context_length_exceeded", message, "messages")


def _probes_chains(settings: Settings) -> bool:
    return bool(settings[VerifierOptions].probe) and settings[VoteOptions].draw != PLAIN


def refuse_reserved(fields: Mapping[str, Any]) -> None:
    """Refuse each field that only the operator may set, among those that a model's server would be sent."""
    for name, value in fields.items():
        is_setting = name in declared() and not (name == "thinking" and isinstance(value, dict))  # that is a provider's
        if is_setting or _RESERVED.fullmatch(name):
            raise Refusal(400, "unsupported_parameter", f"Only the server's operator can set {name[:60]}.", name[:60])
