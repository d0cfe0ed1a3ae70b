"""What the operator offers, and the plan that it makes of a client's request.

A client's words only ever pick from a table. None of them is used as a path, a model or an address.
"""

import re
import reprlib
import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from forethought.config.points import is_path
from forethought.errors import InputError, suggest
from forethought.model import Model
from forethought.records import Question
from forethought.server.chat import Chat
from forethought.server.free_form import Kind, Plain, kind_of
from forethought.server.refusals import Refusal
from forethought.settings import Settings
from forethought.strategies import Strategy, build_strategy, check_strategy
from forethought.strategies.assembly import DRAWS, MIXES, VOTES
from forethought.strategies.tree import is_tree
from forethought.strategies.tree.baselines import BASELINES
from forethought.tasks import load_exemplars

# None of these runs a program that the model wrote.
ALWAYS_OFFERED = ("adaptive", "vote", "cot", "direct", "calculator", "least-to-most", "tree", "model-solve")
DEFAULT = "forethought"  # stands for the operator's strategy
BRANCH_LIMIT = 64

_COUNTED_VOTE = re.compile(r"vote-([1-9][0-9]{0,8})")
_COUNTS = ("branches", "min_branches", "max_branches")
_WARMED = "At temperature 0 every branch would be the same, so they use the server's temperature and a fixed seed."
_PROBED = "A plain reply came first, to see if there is a short answer. It counts in usage, and does not vote."


@dataclass(frozen=True, slots=True)
class Limits:
    body: int = 2**20  # bytes
    queue: int = 256  # requests in progress or waiting for the model
    tokens: int = 32_768  # in one branch
    branches: int | None = None  # `None` follows the operator's max_branches


@dataclass(frozen=True, slots=True)
class Plan:
    name: str  # of the offer
    question: Question
    strategy: Strategy
    plain: Strategy  # replies in its place if there is no short answer
    kind: Kind
    seed: int
    notes: Sequence[str]
    strategy_notes: Sequence[str]  # these hold only if the strategy is run
    verbatim: bool  # the text is a workflow's output, to which nothing may be added

    @property
    def first(self) -> Strategy:
        return self.strategy if self.kind == "short" else self.plain


def offered(settings: Settings, extra: Sequence[str] = ()) -> dict[str, Settings]:
    """The settings of each offer by its name, the operator's own strategy first. A file is named without its suffix."""
    table: dict[str, Settings] = {}
    puzzles = _poses_puzzles(settings)
    if puzzles and "strategy" not in settings.model_fields_set:
        settings = settings.changed(strategy="tree")
    for strategy in (settings.strategy, *(("tree", *BASELINES) if puzzles else ALWAYS_OFFERED), Plain.name, *extra):
        offer = _for_strategy(settings, strategy)
        name = Path(strategy).stem.lower() if is_path(strategy) else offer.strategy
        if name == DEFAULT or table.setdefault(name, offer).strategy != offer.strategy:
            raise InputError(f"Two offers would be named {name!r}. Rename the workflow's file.")
        if offer.strategy != Plain.name:
            check_strategy(offer)
    return table


def _for_strategy(settings: Settings, strategy: str) -> Settings:
    """The operator's settings, without those that would make another strategy something else than its name says."""
    unset: list[str] = []
    if strategy.lower() != settings.strategy.lower():
        unset += [] if strategy.lower() in VOTES else ["branches", "draw", "policy"]
        if settings.strategy == "route" or strategy.lower() in DRAWS:  # a route's is fitted to its cheap model
            unset.append("allocator")
    return settings.changed(strategy=strategy, **dict.fromkeys(unset))


def _poses_puzzles(settings: Settings) -> bool:
    """Whether the operator's task makes every question a puzzle, such as a Game of 24."""
    return is_tree(settings.changed(strategy="cot"))


class Offers:
    def __init__(self, table: dict[str, Settings], model: Model, limits: Limits, *, free_form: bool = True) -> None:
        self._table, self._model, self._limits = table, model, limits
        self.default, own = next(iter(table.items()))
        self._own, self._free_form = own, free_form and not _poses_puzzles(own)
        self._branch_limit = limits.branches or max(own.max_branches or BRANCH_LIMIT, own.branches or 0)
        self._exemplars = load_exemplars(own.exemplars) if own.exemplars else None
        self._strategy = lru_cache(maxsize=256)(self._build)
        self.notes = self._strategy(self.default, ()).notes
        for name in table.keys() - ALWAYS_OFFERED:
            self._strategy(name, ())  # what the operator named must work, and fails now if it does not

    @property
    def names(self) -> list[str]:
        return list(self._table)

    def find(self, asked: str | None, param: str = "model") -> tuple[str, dict[str, Any]]:
        """The offer that a name stands for, and the settings that it implies."""
        name = (asked or DEFAULT).strip().lower()
        if name in self._table:
            return name, {}
        if name in (DEFAULT, self._own.model.lower()):
            return self.default, {}
        if counted := _COUNTED_VOTE.fullmatch(name):
            return "vote", {"branches": int(counted[1])}
        message = f"{reprlib.repr(asked)} is not offered here. {suggest(name, self._table)}"
        raise Refusal(404, "model_not_found", f"{message} The server's operator adds others with --offer.", param)

    def plan(self, chat: Chat) -> Plan:
        name, implied = self.find(chat.model)
        if chat.strategy:
            name, implied = self.find(chat.strategy, "strategy")
        notes = [f"{field} is ignored." for field in chat.ignored]
        values = self._within_limits(implied | chat.settings, notes)
        plain = self._strategy(Plain.name, tuple(values.items()))
        warmed = chat.temperature == 0 and self._explores(name, values)
        if warmed:
            del values["temperature"]
        strategy = self._strategy(name, tuple(values.items()))

        question, verbatim = chat.question, is_path(self._table[name].strategy)
        if name == Plain.name or chat.free_form:
            kind: Kind = "free"
        elif chat.free_form is False or verbatim or not self._free_form:
            kind = "short"
        else:
            kind = kind_of(question.text)
        if_run = [*strategy.notes, *[_WARMED] * warmed, *[_PROBED] * (kind == "unclear")]
        plan = Plan(name, question, strategy, plain, kind, self._seed(chat), notes, if_run, verbatim)
        self._check_length(plan)
        return plan

    def _build(self, name: str, values: tuple[tuple[str, Any], ...]) -> Strategy:
        settings = self._table[name].changed(**dict(values))
        if name == Plain.name:
            return Plain(settings, self._model.info)
        return build_strategy(settings, self._model.info, self._exemplars)

    def _within_limits(self, values: dict[str, Any], notes: list[str]) -> dict[str, Any]:
        limits = {"max_tokens": self._limits.tokens} | dict.fromkeys(_COUNTS, self._branch_limit)
        for name, limit in limits.items():
            if values.get(name, 0) > limit:
                raise Refusal(400, "limit_exceeded", f"{name} is above this server's limit of {limit:,}.", name)
        if (draw := values.get("draw")) and not {*MIXES.get(draw, [draw])} <= {*self._table, self._own.draw}:
            raise Refusal(400, "invalid_value", f"The draw {reprlib.repr(draw)} is not offered here.", "draw")
        if self._own.max_tokens and values.get("max_tokens", 0) > self._own.max_tokens:
            values["max_tokens"] = self._own.max_tokens
            notes.append(f"max_tokens is lowered to the server's {self._own.max_tokens:,}.")
        if "stop" in values:
            values["stop"] = (*self._own.stop, *values["stop"])
        if "min_branches" in values or "max_branches" in values:
            values.setdefault("branches", None)
        return values

    def _explores(self, name: str, values: dict[str, Any]) -> bool:
        """Whether the strategy would draw several samples, at the operator's temperature."""
        sampled = tuple(item for item in values.items() if item[0] != "temperature")
        return self._strategy(name, sampled).config.get("max_branches") != 1

    def _seed(self, chat: Chat) -> int:
        """As with any chat model, asking again gives another reply unless the request is meant to repeat."""
        if chat.seed is not None:
            return chat.seed
        repeats = chat.temperature == 0 or "seed" in self._own.model_fields_set
        return self._own.seed if repeats else secrets.randbits(31)

    def _check_length(self, plan: Plan) -> None:
        if (room := self._model.info.context_length) is None:
            return
        for prompt, _ in plan.first.openings(plan.question):
            if (length := self._model.count(prompt)) >= room:
                message = f"The prompt has {length:,} tokens, and the maximum context length is {room:,}. Shorten it."
                raise Refusal(400, "context_length_exceeded", message, "messages")
