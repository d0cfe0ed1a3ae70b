"""From settings to a policy."""

from dataclasses import fields
from typing import Annotated, Any, get_type_hints

from pydantic import Field, TypeAdapter, ValidationError

from forethought.errors import InputError, suggest
from forethought.policies.allocation import Plugged
from forethought.policies.ballots import Allocator
from forethought.policies.custom import Custom, load_policy
from forethought.policies.deepconf import DeepConf, DeepConfOnline
from forethought.policies.margin import Margin
from forethought.policies.plugins import is_plugin
from forethought.policies.policy import Policy
from forethought.policies.stopping import Agreement, Allocated, Beta, Esc, Fixed
from forethought.settings import Settings

POLICIES: dict[str, type[Policy]] = {
    policy.name: policy for policy in (Margin, Fixed, Beta, Esc, DeepConf, DeepConfOnline, Agreement, Allocated)
}
# What may follow a policy's name, as in "esc:window=8", where the policy has such a field.
_OPTIONS = {
    "window": Field(ge=1),
    "warmup": Field(ge=1),
    "keep": Field(gt=0, le=1),
    "threshold": Field(gt=0.5, lt=1),
    "measure": Field(),
    "plain": Field(),
}
_HEURISTIC = ("default_branches", "entropy_threshold", "kl_divergence_threshold", "confidence_threshold")


def policy_for(settings: Settings, allocator: Allocator | None = None) -> Policy:
    """The policy of the adaptive strategy."""
    spec = settings.policy or (Allocated.name if settings.allocate_only else Margin.name)
    if settings.allocate_only and spec != Allocated.name:
        raise InputError(f"allocate_only is a policy itself, so it cannot go with {spec!r}. Drop one of the two.")
    limits: dict[str, Any] = {
        "most": settings.most_branches,
        "least": settings.min_branches,
        "tokens": settings.question_tokens,
        "default": settings.default_branches,
        # The heuristic is not known to find hard questions, so it sizes the first round only for those who set it.
        "allocates": isinstance(allocator, Plugged) or any(name in settings.model_fields_set for name in _HEURISTIC),
    }
    name, _, typed = spec.partition(":")
    if (kind := POLICIES.get(name.strip().lower())) is None:
        if is_plugin(spec):
            return Custom(**limits, spec=spec, own=load_policy(spec))
        raise InputError(f"Unknown policy {name!r}. {suggest(name, POLICIES)}")
    own = {field.name for field in fields(kind)}
    if "threshold" in own:
        limits["threshold"] = settings.settle_threshold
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
