"""A policy of the user's own."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, partial
from inspect import signature
from numbers import Real
from typing import Any

from forethought.errors import InputError
from forethought.policies.ballots import Ballot, Poll
from forethought.policies.policy import More, Policy, Stop
from forethought.usercode import (
    as_number,
    call,
    check_signature,
    load_object,
    short_name,
    source_id,
    split_options,
    wrong_result,
)

_TRAITS = ("adapts", "reads_certainty", "draw", "dial")  # what any policy may declare


@dataclass(frozen=True, kw_only=True)
class CustomPolicy(Policy):
    """A function from a poll to the size of the next round, or an object with that as `decide`.

    The object may also have `weigh` and `choose`. It may be a `Policy`, as the built-in ones are.
    """

    name = "custom"

    spec: str
    code: Any = field(repr=False)  # the function, class or object that `spec` names
    own: Any = field(repr=False)  # the same, with its options

    def __post_init__(self) -> None:
        if isinstance(self.own, Policy):  # its limits follow these, which a vote or a replay may narrow
            limits = {each.name: getattr(self, each.name) for each in fields(Policy)}
            object.__setattr__(self, "own", replace(self.own, **limits))
        declaring = self.own.func if isinstance(self.own, partial) else self.own
        for trait in _TRAITS:
            object.__setattr__(self, trait, getattr(declaring, trait, getattr(Policy, trait)))
        if hasattr(self.code, "decide") and not isinstance(self.code, type):  # it takes no options
            object.__setattr__(self, "dial", None)
        match self.dial:
            case None | (str(), [_, *_]):
                pass
            case _:
                raise InputError(
                    f"{self._who} has the dial {self.dial!r}. Give an option and its values: ('k', [1, 2, 4])."
                )

    def option(self, name: str) -> object:
        """As it was typed, or else its default."""
        parameters = signature(self.code).parameters.values()
        defaults = {each.name: each.default for each in parameters if each.default is not each.empty}
        return (defaults | split_options(self.spec)[1]).get(name)

    @cached_property
    def _who(self) -> str:
        return f"The policy {short_name(self.spec)}"

    @property
    def id(self) -> str:
        return f"{super().id or self.name}, {source_id(self.spec)}"

    @property
    def first_round(self) -> int:
        try:
            return super().first_round
        except InputError:  # it may read signals, which only a question has
            return self.least

    def for_draws(self, kinds: Sequence[str]) -> Policy:
        return replace(self, own=call(self._who, self.own.for_draws, kinds)) if isinstance(self.own, Policy) else self

    def decide(self, poll: Poll) -> More | Stop:
        decide = getattr(self.own, "decide", self.own)
        if isinstance(step := call(self._who, decide, poll), Stop):
            return step
        count, cut = (step.count, step.cut) if isinstance(step, More) else (step, None)
        # The weights in a poll are floats, so 2.0 is a count. True is none: it may as well mean "stop" as "go on".
        if isinstance(count, Real) and not isinstance(count, bool) and float(count).is_integer() and float(count) >= 0:
            return More(int(float(count)), cut) if count else Stop("policy")
        raise wrong_result(self._who, decide, step, "how many more branches to draw, or 0 to stop")

    def weigh(self, ballot: Ballot) -> float:
        if not hasattr(self.own, "weigh"):
            return 1.0
        weight = call(self._who, self.own.weigh, ballot)
        try:
            return as_number(weight)
        except (TypeError, ValueError):
            raise wrong_result(self._who, self.own.weigh, weight, "the vote's weight, as a finite number") from None

    def choose(self, poll: Poll) -> str | None:
        if not hasattr(self.own, "choose") or not poll.votes:
            return poll.leader
        value = call(self._who, self.own.choose, poll)
        if not isinstance(value, str) or value not in poll.votes:
            raise wrong_result(self._who, self.own.choose, value, "one of the answers in poll.votes")
        return value


def load_policy(spec: str, **limits: Any) -> CustomPolicy:
    """The options in `spec` are keyword arguments: of a class when it is made, and of a function at each call."""
    own: Any
    own = code = load_object(spec, "policy")
    who, options = f"The policy {short_name(spec)}", split_options(spec)[1]
    if isinstance(own, type):
        make = partial(own, most=1, **options) if issubclass(own, Policy) else partial(own, **options)
        check_signature(who, make, ())
        own = call(who, make)
    elif options and hasattr(own, "decide"):
        raise InputError(f"{who} is made already, so it cannot take options. Name its class in its place.")
    elif options and callable(own):
        own = partial(own, **options)
    if not callable(decide := getattr(own, "decide", own)):
        raise InputError(f"{who} should be a function, or a class with a `decide` method.")
    check_signature(who, decide, ["poll"])
    return CustomPolicy(**limits, spec=spec, code=code, own=own)
