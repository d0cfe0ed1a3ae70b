"""Finding the steps of an unedited program, by running it and grouping its calls."""

import asyncio
import json
import linecache
import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any

from forethought.config import resolve
from forethought.endpoints import public_url
from forethought.errors import InputError
from forethought.loop import Loop
from forethought.optimizer.bench import Bench
from forethought.optimizer.examples import Example, Splits
from forethought.optimizer.meter import cost
from forethought.sampler import Sampler
from forethought.settings import ModelOptions, Settings
from forethought.settings.files import entries_in
from forethought.settings.values import PRICES
from forethought.workflows.definition import Reply
from forethought.workflows.loading import Loaded
from forethought.workflows.saved import CallPattern, Setup, literals_of
from forethought.workflows.unedited.execution import AnsweredCall, ProgramExecution
from forethought.workflows.unedited.program import ModelCall, Program
from forethought.workflows.unedited.templates import ends_of, learned, masked, words_of

TRIED = 8  # examples on which a program may make no call, or fail, before it is refused
FEWEST = 16  # examples to learn templates from. Validation comes first, since the search needs those calls anyway
MOST_AT_ONE_PLACE = 8  # steps. More prompts than this from one line are one step with a field
ALIKE = 0.5  # the share of words that two prompts of one step have in common at their ends

_ASSIGNED = re.compile(r"\s*(\w{3,})\s*(:[^=]+)?=(?!=)")
_SAYS_NOTHING = {"response", "resp", "result", "res", "reply", "completion", "stream", "out", "output", "message"}
_FILLERS = {"you", "are", "a", "an", "the", "please", "this", "following", "of", "to", "and"}


@dataclass(frozen=True, slots=True)
class SeenCall:
    example: int
    call: ModelCall  # with its texts masked
    settings: Mapping[str, Any]
    cost: float


class _Called(Exception):
    """Ends a run at its first call."""


def placed(
    program: Program, values: Mapping[str, Any], examples: Sequence[Example], seconds: float | None
) -> tuple[Program, Settings]:
    """The command's settings, with the model and the server of the program's first call where they name none.

    The program learns from them its models' prices, and where calls go that name no server of their own.
    """
    asked, config = resolve(values), values.get("config")
    entries = entries_in(Path(config).expanduser()) if config else {}
    prices = {name: {price: entry[price] for price in PRICES if price in entry} for name, entry in entries.items()}
    url = values.get("base_url")
    own = {"prices": {name: some for name, some in prices.items() if some}, "server": url and public_url(url)}
    program = replace(program, saved=program.saved.model_copy(update=own))
    first = _first_model(program, examples, seconds)
    if asked[ModelOptions].backend in ("local", "vllm"):
        return program, asked
    return program, resolve({**values, **{name: value for name, value in first.items() if name not in asked.given}})


def _first_model(program: Program, examples: Sequence[Example], seconds: float | None) -> dict[str, str]:
    """The model and the server of the program's first call, which is not sent."""

    def stop(settings: Settings, _: str) -> Sampler:
        raise _Called({"model": settings.model, "base_url": settings[ModelOptions].base_url})

    executions = [ProgramExecution(program, {}, Settings(), stop) for _ in examples[:TRIED]]

    async def run_all() -> list[Any]:
        runs = (
            asyncio.wait_for(each.run(example.inputs), seconds)
            for each, example in zip(executions, examples, strict=False)
        )
        return await asyncio.gather(*runs, return_exceptions=True)

    loop = Loop()
    try:
        ends = loop.run(run_all())
    finally:
        loop.close()
    if called := next((end for end in ends if isinstance(end, _Called)), None):
        return dict(called.args[0])
    if unseen := [one for execution in executions for one in execution.unseen]:
        raise InputError(
            f"The program calls a model that Forethought cannot see: {unseen[0]}. Call it through the OpenAI SDK or "
            "LangChain's ChatOpenAI, with base_url set to the provider's OpenAI-compatible address."
        )
    if errors := [end for end in ends if isinstance(end, InputError)]:
        raise errors[0]
    if any(isinstance(end, TimeoutError) for end in ends):
        raise InputError(f"The program seems to hang: it made no call to a model in the {seconds:g} seconds allowed.")
    raise InputError(
        f"The program made no call to a model that Forethought can see, on {len(ends)} examples, so there is nothing "
        "to optimise. It sees Chat Completions and Responses calls by the OpenAI SDK or LangChain's ChatOpenAI, but "
        "not a cached reply, a model in this process, or a call from another process or a thread started on import."
    )


def find_steps(program: Program, loaded: Loaded, bench: Bench, splits: Splits) -> tuple[Program, list[dict[str, Any]]]:
    """The program with its steps, and for each its name, place, model, calls an example and share of the cost."""
    examples, seen = [*splits.validation, *splits.train][: max(len(splits.validation), FEWEST)], list[SeenCall]()
    code = loaded.source.decode(errors="replace")
    literals = literals_of(loaded.code, loaded.content) if loaded.code else {}
    runs = bench.observe(program, examples)
    _refuse_cached(runs[:TRIED], bench.observe(program, examples[:TRIED]))
    for number, (example, answered) in enumerate(zip(examples, runs, strict=True)):
        calls = (_seen(number, one, example, code, cost(bench.unit, one.sampler, bench.sizes)) for one in answered)
        seen += sorted(calls, key=lambda one: (one.call.sites, one.call.system, one.call.user))
    groups = _grouped(seen)
    linecache.checkcache()  # names come from the code, which may have been edited since this process last read it
    names, whole = _names(groups), sum(one.cost for one in seen)
    patterns = {name: _quoting(_pattern(group), literals) for name, group in zip(names, groups, strict=True)}
    originals = {name: Setup(settings=dict(group[0].settings)) for name, group in zip(names, groups, strict=True)}
    saved = program.saved.model_copy(update={"steps": patterns})
    found = replace(program, saved=saved, originals=originals, most_calls=max(map(len, runs)))
    return found, [
        {
            "name": name,
            "place": group[0].call.place,
            "model": group[0].call.model,
            "calls": len(group) / len(examples),
            "share": sum(one.cost for one in group) / whole if whole else 0.0,
        }
        for name, group in zip(names, groups, strict=True)
    ]


def _refuse_cached(first: Sequence[Sequence[AnsweredCall]], again: Sequence[Sequence[AnsweredCall]]) -> None:
    """Every version would seem free, and as good as the original."""
    called_again = {one.call.place for run in again for one in run}
    prompts = {(one.call.place, one.call.system, one.call.user) for run in first for one in run}
    for place, count in Counter(place for place, _, _ in prompts).items():
        if count > max(len(first) / 2, 1) and place not in called_again:  # a call that sets things up has one prompt
            raise InputError(
                f"The program seems to cache its replies: given the same examples again, it made no call at {place}. "
                "Turn its cache off while you optimise it."
            )


def _seen(number: int, answered: AnsweredCall, example: Example, code: str, spent: float) -> SeenCall:
    call, quoted = answered.call, [text for reply in answered.earlier for text in _parts(reply)]
    system, user = (masked(text, example.inputs, quoted, code) for text in (call.system, call.user))
    return SeenCall(number, replace(call, system=system, user=user), answered.settings, spent)


def _parts(reply: Reply) -> Iterator[str]:
    """A reply, and what a program may take from it: its answer, its lines, or the values of its JSON."""
    yield from filter(None, (reply, reply.value, *(reply.splitlines()[:50])))
    with suppress(ValueError, RecursionError):
        waiting = [json.loads(reply)]
        while waiting:
            value = waiting.pop()
            if isinstance(value, dict | list):
                waiting += value.values() if isinstance(value, dict) else value
            else:
                yield str(value)


def _grouped(seen: Sequence[SeenCall]) -> list[list[SeenCall]]:
    """Calls from one line are one step, unless their fixed words differ. Those with one template are one step too."""
    places = _by(seen, lambda one: (one.call.sites, one.call.node, one.call.form, repr(one.settings)))
    groups = [part for place in places for some in _by_system(place) for part in _by_wording(some)]
    same = _by(groups, lambda group: _pattern(group).model_copy(update={"lines": ()}))
    return [[one for group in some for one in group] for some in same]


def _by_system(calls: list[SeenCall]) -> list[list[SeenCall]]:
    """A system message that several examples share is the program's own."""
    fixed = [group[0].call.system for group in _by(calls, lambda one: one.call.system) if _recurs(group)]
    if not 1 < len(fixed) <= MOST_AT_ONE_PLACE:
        return [calls]
    return _by(calls, lambda one: one.call.system in fixed and re.sub(r"\d+", "", one.call.system))


def _by_wording(calls: list[SeenCall]) -> list[list[SeenCall]]:
    """A helper or a chain may send several prompts from one line. They are steps if one run sends more than one."""
    groups: list[tuple[list[str], list[SeenCall]]] = []
    for one in calls:
        ends = ends_of(one.call.user)
        alike = (group for known, group in groups if SequenceMatcher(None, known, ends).ratio() > ALIKE)
        if (group := next(alike, None)) is None:
            groups.append((ends, group := []))
        group.append(one)
    steady = [group for _, group in groups if _recurs(group)]
    rest = [one for _, group in groups if not _recurs(group) for one in group]
    runs = Counter(example for group in steady for example in {one.example for one in group})
    if len(steady) > MOST_AT_ONE_PLACE or max(runs.values(), default=0) < 2:
        return [calls]
    return [*steady, *filter(None, [rest])]


def _recurs(calls: Sequence[SeenCall]) -> bool:
    return len({one.example for one in calls}) > 1


def _by(items: Iterable[Any], key: Callable[[Any], Hashable]) -> list[list[Any]]:
    groups: dict[Hashable, list[Any]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return list(groups.values())


def _pattern(group: Sequence[SeenCall]) -> CallPattern:
    call = group[0].call
    return CallPattern(
        path=call.path,
        lines=tuple(site.line for site in call.sites),
        model=call.model,
        form=call.form,
        system=learned([one.call.system for one in group]),
        user=learned([one.call.user for one in group]),
    )


def _quoting(pattern: CallPattern, literals: Mapping[str, str]) -> CallPattern:
    """With the digests of the strings in the program's code that its prompt is made of."""

    def is_part(text: str) -> bool:
        pieces = [piece.strip() for piece in re.split(r"\{\w*\}|[{}]|%s", text)]
        is_wording = len(text.split()) > 1 and len(words_of(text)) > 1
        return is_wording and all(piece in pattern.system or piece in pattern.user for piece in pieces)

    return pattern.model_copy(update={"literals": tuple(key for key, text in literals.items() if is_part(text))})


def _names(groups: Sequence[Sequence[SeenCall]]) -> list[str]:
    """For each step, the first that it alone has of: its graph node, functions, variables and first words."""
    options = [dict.fromkeys(_possible_names(group)) for group in groups]
    uses, names = Counter(name for own in options for name in own), list[str]()
    for own in options:
        _, name = next((option for option in own if uses[option] == 1), next(iter(own), (0, "step")))
        names.append(
            next(one for n in range(len(groups) + 1) if (one := f"{name}_{n + 1}" if n else name) not in names)
        )
    return names


def _possible_names(group: Sequence[SeenCall]) -> Iterator[tuple[int, str]]:
    """Each with its rank, the best first. Only names of one rank compete."""
    call, pattern = group[0].call, _pattern(group)
    sites = call.sites[::-1]
    assigned = (_ASSIGNED.match(linecache.getline(site.file, site.line)) for site in sites)
    variables = [found[1] for found in assigned if found and found[1] not in _SAYS_NOTHING]
    texts = [[word for word in words_of(text) if word not in _FILLERS] for text in (pattern.system, pattern.user)]
    openings = ["_".join(words[:count]) for count in (2, 4) for words in texts]
    functions = [site.function for site in sites if not site.function.startswith("<")]
    for rank, names in enumerate(([call.node or ""], functions, variables, openings)):
        yield from ((rank, plain) for name in names if (plain := re.sub(r"\W+", "_", name).strip("_")[:50]))
