"""A step's prompt as a template: its fixed words, with fields where the prompts that were seen differ.

A field is an input of the program, such as {question}, or else any text: {text1}, {text2} and so on.
"""

import json
import re
from calendar import day_abbr, day_name, month_abbr, month_name
from collections.abc import Iterable, Mapping, Sequence
from difflib import SequenceMatcher
from functools import reduce
from itertools import count, takewhile
from typing import Any

GAP = "\0"  # any text, while a template is being learned
COMPARED = 1000  # tokens at each end of what differs between two prompts. Comparing takes quadratic time
AROUND = 8  # characters on each side of a value, by which it is known to be part of the program's own words

_ANY_TEXT = re.compile(r"\{(text\d+)\}")
_FIELD = re.compile(r"\{(\w+)\}")
_TOKEN = re.compile(r"\{\w+\}|\w+|\s+|.", re.DOTALL)
_DAY, _MONTH = (rf"(?:{'|'.join(filter(None, names))})" for names in (day_name, (*month_name, *month_abbr)))
_DATE_OR_TIME = re.compile(  # would look fixed for a day
    rf"\b(?:(?:{_DAY}|{'|'.join(day_abbr)}),? )?(?:\d\d?\w{{0,2}} (?:of )?)?{_MONTH}[.,]? +\d+\w*(?:,? \d{{4}})?"
    rf"|\b{_DAY}\b|\b\d{{4}}([-/])\d\d\1\d\d(T[\d:.+]+)?|\b\d\d?([-/.])\d\d?\3\d{{4}}"
    r"|\b\d\d?:\d\d(:[\d.]+)?( [AP]M| \d{4})?"
)


def masked(text: str, inputs: Mapping[str, Any], replies: Iterable[str], code: str) -> str:
    """A prompt with fields for the inputs and gaps for earlier replies, except where the program's `code` wrote it."""
    marks = {reply.strip().casefold(): GAP for reply in replies} | {v.casefold(): GAP for v in _texts(inputs).values()}
    names = {value: f"{{{name}}}" for name, value in _texts(inputs).items()}
    values = sorted(filter(None, {*marks, *names}), key=len, reverse=True)

    def mask(found: re.Match[str]) -> str:
        around = found.string[max(found.start() - AROUND, 0) : found.end() + AROUND]
        return found[0] if len(around) > len(found[0]) and around in code else names.get(found[0], GAP)

    pattern = rf"(?<!\w)(?:{'|'.join(map(re.escape, values))})(?!\w)" if values else "(?!)"
    return _DATE_OR_TIME.sub(mask, re.sub(pattern, mask, text, flags=re.IGNORECASE))


def learned(prompts: Sequence[str]) -> str:
    """The template that all these masked prompts fit."""
    numbers = count(1)
    tokens: list[str] = reduce(_in_common, map(_TOKEN.findall, dict.fromkeys(prompts)))
    return re.sub(rf"{GAP}(\s*{GAP})*", lambda _: f"{{text{next(numbers)}}}", "".join(tokens))


def values_in(template: str, text: str, inputs: Mapping[str, Any]) -> dict[str, str] | None:
    """What each field holds in this prompt, or `None` if it does not fit the template."""
    if (found := _fitted(template, text, _texts(inputs))) is not None:
        return found
    return _fitted(template, text, {name: _as_sent(inputs[name], text) for name in _texts(inputs)})


def _as_sent(value: str, text: str) -> str:
    """The examples may not have shown whether the program trims, escapes or lowers an input."""
    forms = (value, value.strip(), " ".join(value.split()))
    escaped = [json.dumps(form, ensure_ascii=only)[1:-1] for form in forms for only in (True, False)]
    sent = (form for one in (*forms, *escaped) for form in (one, one.lower()) if form in text)
    return max(sent, key=len, default=value)


def _fitted(template: str, text: str, values: dict[str, str]) -> dict[str, str] | None:
    parts = _ANY_TEXT.split(template)
    first, *pieces = (filled(piece, values) for piece in parts[::2])
    if not (text.startswith(first) if pieces else text == first):
        return None
    at = len(first)
    for place, (name, piece) in enumerate(zip(parts[1::2], pieces, strict=True), 1):
        start = text.find(piece, max(at, len(text) - len(piece)) if place == len(pieces) else at)
        if start < 0:
            return None
        values[name], at = text[at:start], start + len(piece)
    return values


def filled(template: str, values: Mapping[str, str]) -> str:
    return _FIELD.sub(lambda found: values.get(found[1], found[0]), template)


def words_of(template: str) -> list[str]:
    """Its fixed words, in lower case."""
    return re.findall(r"[^\W\d_]+", _FIELD.sub(" ", template).lower())


def ends_of(prompt: str) -> list[str]:
    """The words of a masked prompt's first and last line, up to the nearest field: those likeliest to be fixed."""
    pieces = re.split(rf"[\n{GAP}]|\{{\w+\}}", prompt.strip())
    return [*words_of(pieces[0])[:12], *(words_of(pieces[-1])[-12:] if pieces[1:] else ())]


def _texts(inputs: Mapping[str, Any]) -> dict[str, str]:
    """A LangChain chain takes its one text either bare or in a dictionary."""
    bare = {name: next(iter(one.values())) for name, one in inputs.items() if isinstance(one, dict) and len(one) == 1}
    return {name: value.strip() for name, value in {**inputs, **bare}.items() if isinstance(value, str)}


def _in_common(a: list[str], b: list[str]) -> list[str]:
    if a == b:
        return a
    head = _shared(a, b)
    tail = _shared(a[head:][::-1], b[head:][::-1])
    ours, theirs = (_shortened(tokens[head : len(tokens) - tail]) for tokens in (a, b))
    blocks = (
        ours[start : start + size] for start, _, size in SequenceMatcher(None, ours, theirs).get_matching_blocks()
    )
    kept = (token for block in blocks if _is_wording("".join(block)) for token in (*block, GAP))
    return [*a[:head], GAP, *kept, *a[len(a) - tail :]]


def _shared(a: Sequence[str], b: Sequence[str]) -> int:
    return len([*takewhile(lambda pair: pair[0] == pair[1], zip(a, b, strict=False))])


def _shortened(tokens: list[str]) -> list[str]:
    return tokens if len(tokens) <= 2 * COMPARED else [*tokens[:COMPARED], GAP, *tokens[-COMPARED:]]


def _is_wording(text: str) -> bool:
    """Two texts share a word or two by chance, but hardly a phrase, a heading or a field."""
    return len(words_of(text)) >= 4 or bool(re.search(r"\n[\w ]+:|\{\w+\}", text))
