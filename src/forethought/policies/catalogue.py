"""From settings to a policy."""

from dataclasses import fields
from itertools import pairwise
from typing import Annotated, Any, Self, get_type_hints

from pydantic import BeforeValidator, Field, TypeAdapter, ValidationError, model_validator

from forethought.errors import InputError, suggest
from forethought.policies.allocation import THRESHOLDS, CustomAllocator, SignalOptions
from forethought.policies.ballots import Allocator
from forethought.policies.custom import load_policy
from forethought.policies.deepconf import DeepConf, DeepConfOnline
from forethought.policies.margin import Margin
from forethought.policies.policy import Policy
from forethought.policies.scored import SCORED
from forethought.policies.stopping import Agreement, Allocated, Beta, Esc, Fixed, Verified
from forethought.settings import Options, Settings, Trait, setting
from forethought.settings.declaring import Count, Name, Text, Whole
from forethought.usercode import is_plugin, spec_of

MOST_BRANCHES = 16

POLICIES: dict[str, type[Policy]] = {
    policy.name: policy
    for policy in (Margin, Fixed, Beta, Esc, DeepConf, DeepConfOnline, Agreement, Allocated, Verified, *SCORED)
}
# What may follow a policy's name, as in "esc:window=8", where the policy has such a field.
_OPTIONS = {
    "window": Field(ge=1),
    "warmup": Field(ge=1),
    "keep": Field(gt=0, le=1),
    "threshold": Field(gt=0.5, lt=1),
    "power": Field(gt=0, le=8),
    "measure": Field(),
    "plain": Field(),
}


class VoteOptions(Options):
    title, place = "Votes", 20
    advice = (
        "To set the size of a vote, use --branches. For a size that depends on the question, use --strategy adaptive "
        "without --branches, and a --policy that has this setting."
    )

    branches: Count | None = setting(
        None,
        "A fixed number of branches. Default: 8 for vote.",
        Trait.COMMON | Trait.PER_STEP,
        displaces=("min_branches", "max_branches"),
    )
    min_branches: Count = setting(1, "The fewest branches that adaptive draws.", displaces=("branches",))
    max_branches: Count | None = setting(
        None, "The most branches that adaptive draws.", Trait.COMMON, usual=MOST_BRANCHES, displaces=("branches",)
    )
    default_branches: Count = setting(3, "The count that the signals ask for at their thresholds, or without any.")
    allocate_only: bool = setting(False, "Vote on the count that the signals ask for, and draw no more.")
    policy: Annotated[Text | None, BeforeValidator(spec_of)] = setting(
        None,
        "When adaptive stops: margin, beta, esc, deepconf and so on, or FILE.py:function:option=value. "
        "Default: margin; scored or probed with a verifier; verified for a puzzle. A fixed count has none unless it is "
        "given.",
    )
    question_tokens: Whole | None = setting(None, "The most tokens that one question's branches may generate.")
    settle_threshold: Annotated[float, Field(gt=0.5, lt=1)] = setting(
        0.95, "How sure adaptive must be of the leader, between 0.5 and 1.", Trait.COMMON
    )
    draw: Name | None = setting(
        None,
        "What a vote samples: cot, pal, pot, mixed, calculator, least-to-most and so on.",
        Trait.PORTABLE | Trait.PER_STEP,
        usual="cot",
    )

    @property
    def most(self) -> int:
        return self.max_branches or max(MOST_BRANCHES, self.min_branches)

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        counts = [(name, n) for name in ("min_branches", "branches", "max_branches") if (n := getattr(self, name))]
        for (lower, low), (upper, high) in pairwise(counts):
            if low > high:
                raise ValueError(f"{lower} ({low}) is above {upper} ({high}). Lower the one or raise the other")
        return self


def policy_for(settings: Settings, allocator: Allocator | None = None, default: str = Margin.name) -> Policy:
    """The policy of the adaptive strategy."""
    options = settings[VoteOptions]
    spec = options.policy or (Allocated.name if options.allocate_only else default)
    if options.allocate_only and spec != Allocated.name:
        raise InputError(f"allocate_only is a policy itself, so it cannot go with {spec!r}. Drop one of the two.")
    # The heuristic is not known to find hard questions, so it sizes the first round only for those who tune it.
    tuned = not settings[SignalOptions].allocator and bool(settings.chosen.keys() & {"default_branches", *THRESHOLDS})
    limits: dict[str, Any] = {
        "most": options.most,
        "least": options.min_branches,
        "tokens": options.question_tokens,
        "default": options.default_branches,
        "allocates": tuned or isinstance(allocator, CustomAllocator),
    }
    name, _, typed = spec.partition(":")
    if (kind := POLICIES.get(name.strip().lower())) is None:
        if is_plugin(spec):
            return load_policy(spec, **limits)
        raise InputError(f"Unknown policy {name!r}. {suggest(name, POLICIES)}")
    own = {field.name for field in fields(kind)}
    if "threshold" in own:
        limits["threshold"] = options.settle_threshold
    return kind(**limits | _options(kind, own, typed))


def _options(kind: type[Policy], own: set[str], typed: str) -> dict[str, Any]:
    known, options = own & _OPTIONS.keys(), {}
    for item in filter(str.strip, typed.lower().split(",")):
        name, _, value = (part.strip() for part in item.partition("="))
        if name not in known:
            advice = suggest(name, known) if known else "It takes none."
            raise InputError(f"The policy {kind.name} has no option {name!r}. {advice}")
        allowed: Any = Annotated[get_type_hints(kind)[name], _OPTIONS[name]]
        try:
            options[name] = TypeAdapter(allowed).validate_python(value)
        except ValidationError as error:
            problem = error.errors()[0]["msg"].replace("Input should", "it should")
            raise InputError(f"{name} of the policy {kind.name} cannot be {value!r}: {problem}.") from None
    return options
