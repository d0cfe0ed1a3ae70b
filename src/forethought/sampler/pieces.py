"""Parts of a sample: its beginning, and the stretches in which a branch thinks."""

from dataclasses import astuple, replace
from itertools import pairwise

from forethought.model import Confidence, Sample, Sampling


def beginning(sample: Sample, place: int) -> Sample:
    """A sample's first tokens and their text. Where it has no offsets, the text is cut in proportion."""
    tokens, thinking, text = sample.generated_tokens, sample.thinking, sample.text
    if place < min(tokens, len(sample.offsets) + 1) and sample.offsets:
        end = sample.offsets[place - 1] if place else 0
        thinking, text = (thinking[:end], "") if place <= sample.reasoning_tokens else (thinking, text[:end])
    elif place < tokens:
        thought = sample.reasoning_tokens or tokens * len(thinking) // (len(thinking) + len(text) or 1)
        thinking = thinking[: len(thinking) * place // thought] if place < thought else thinking
        text = text[: len(text) * max(place - thought, 0) // (tokens - thought or 1)]
    return replace(_between(sample, 0, place), thinking=thinking, text=text, finish="cancelled", tool_calls=())


def stretch_of(whole: Sample, sampling: Sampling) -> Sample | None:
    """What a request for one stretch would give, taken from the whole sample. `None` if that took another way."""
    start = len(sampling.begun)
    if len(whole.tokens) <= start or whole.tokens[:start] != sampling.begun:
        return None
    pieces = [whole.thinking[begin:end] for begin, end in pairwise((0, *whole.offsets[: whole.reasoning_tokens]))]
    for place in range(start + 1, len(pieces[: sampling.thinking_tokens])):
        due = place - start >= (sampling.pause_after or len(pieces)) or pieces[place].strip() in sampling.pause_before
        if due and whole.offsets[place - 1]:
            return replace(_between(beginning(whole, place), start, place), finish="paused")
    return _between(whole, start, whole.generated_tokens)


def joined(so_far: Sample, stretch: Sample) -> Sample:
    """A stretch has the text of the whole branch, but only its own tokens."""
    series = zip(astuple(so_far.confidence), astuple(stretch.confidence), strict=True)
    return replace(
        stretch,
        generated_tokens=so_far.generated_tokens + stretch.generated_tokens,
        reasoning_tokens=so_far.reasoning_tokens + stretch.reasoning_tokens,
        confidence=Confidence(*(first + second for first, second in series)),
        tokens=so_far.tokens + stretch.tokens,
        offsets=so_far.offsets + stretch.offsets,
        seconds=(so_far.seconds or 0) + (stretch.seconds or 0),
    )


def _between(sample: Sample, start: int, end: int) -> Sample:
    """The figures of these tokens alone. States are a mean over all the tokens, so a part has none."""
    part, series, thought = slice(start, end), sample.confidence, min(sample.reasoning_tokens, end)
    return replace(
        sample,
        generated_tokens=end - start,
        reasoning_tokens=max(thought - start, 0),
        confidence=Confidence(series.logprob[part], series.top20[part], series.entropy[part]),
        tokens=sample.tokens[part],
        offsets=sample.offsets[part],
        logprobs=sample.logprobs[: end - thought],
        states=b"",
        seconds=sample.seconds and sample.seconds * min((end - start) / (sample.generated_tokens or 1), 1),
    )
