"""The body of a call, and what a server has shown about one kind of request."""

import hashlib
import json
import re
from collections.abc import Iterator, Sequence

from forethought.backends.http.failures import Failure
from forethought.backends.http.prompts import Body, as_written, formats, prompt_fields
from forethought.backends.http.reasoning import budgets, switches
from forethought.model import Request, Sampling

# For "n", "stop" and "limit", the most that may be asked for. For any other feature, how many forms of it were refused.
Lessons = dict[str, int]

UNBOUNDED = "does not hold its model's thinking to thinking_tokens. Only max_tokens bounds it there."

_GIVEN_UP = 9  # more than any feature has forms
_SMALLEST_GUESS = 256  # a refused token limit is halved down to this
# What a refusal may name, and the words that name it. If it names several, the one that matters least goes first.
_MENTIONS = {
    "stream_options": "stream_options|include_usage",
    "logprobs": "(top_)?logprobs",
    "stream": "(?<=['\"`])stream|streaming|to stream|stream is",
    "n": r"(?<![\\-])n|n_cmpl|candidate(s|_?count)?|one (completion )?choice|(multiple|of) (choices|completions)",
    "stop": "stop(_sequences)?",
    "seed": "(random_)?seed",
    **{name: name for name in ("generation_config", "top_p", "top_k", "temperature")},
    "budget": r"thinking\w*|budget_tokens|reasoning(_effort)?",
    "thinking": "chat_template_kwargs|reasoning_effort|thinking|reasoning",
    "format": r"response[_ ]?(format|schema)|(json_)?schema|json[_ ](object|mode)|structured outputs?|grammar",
    "written": r"messages|roles?|developer|(reasoning_|extra_)?content|cache_control",
}
_LENGTH = re.compile(r"max_?(completion_|output_?|new_)?tokens", re.IGNORECASE)
_OUT_OF_RANGE = re.compile(r"range|between|less than|at most|maximum|must be in|<=", re.IGNORECASE)
_UNKNOWN = re.compile("not support|unsupported|unexpected|unknown|unrecog|extra|instead", re.IGNORECASE)
_NOT_OFFERED = re.compile("(not |un)(support|allow)|only one", re.IGNORECASE)
_NUMBER = re.compile(r"(?<![\w./-])(?:\d{1,3}(?:,\d{3})+|\d{1,7})(?![\w-]|\.\d)")  # and not a part of a model's name


class Dialect:
    """Starts by asking for all that is useful, and rewords or gives up what the server refuses.

    A lesson is kept only once the server has accepted a call that followed it, and only for requests with the same
    settings and a prompt of the same sort. So one client's request cannot change the samples of another.
    """

    def __init__(self, model: str, provider: str | None, sampling: Sampling, switch: bool | None, thinks: bool) -> None:
        self.lessons: Lessons = {}
        self.accepted = 0  # the most choices in a call that the server has taken
        self.thinks = thinks  # whether thinking may come with the text. It is a guess until a reply shows it
        self.counted = False  # whether the server has counted the tokens of a whole reply
        self._model, self._provider, self._sampling, self.switch = model, provider, sampling, switch
        # At a provider, a budget would also switch the thinking on.
        self._budget = sampling.thinking_tokens if thinks or not (provider or switch is False) else None

    def body(self, requests: Sequence[Request], lessons: Lessons) -> Body:
        """One call for requests that differ only in their seeds."""
        fields = (field for form in self._features(requests, lessons).values() for field in form.items())
        return {"model": self._model, **prompt_fields(requests[0].prompt), **dict(fields), **_demands(self._sampling)}

    def limit(self, lessons: Lessons) -> int:
        return lessons.get("limit") or self._sampling.max_tokens

    def _features(self, requests: Sequence[Request], lessons: Lessons) -> dict[str, Body]:
        """The fields that each feature is sent as: the first of its forms that was not refused."""
        sampling, limit = self._sampling, self.limit(lessons)
        lengths = ["max_tokens", "max_completion_tokens"][:: -1 if self._provider == "openai.com" else 1]
        seeds = ["random_seed"] if self._provider == "mistral.ai" else ["seed", "random_seed"]
        # A server would apply stop strings to the thinking too. Those that it is not sent are applied here.
        stops = [] if self.thinks else list(sampling.stop[: lessons.get("stop", 4)])
        # Left out, top_logprobs is twenty on llama-server. Some servers give five at the most.
        alternatives = dict.fromkeys((sampling.logprobs or 0, min(sampling.logprobs or 0, 5)))
        forms: dict[str, list[Body]] = {
            "length": [{name: limit} for name in lengths if lessons.get("limit") != 0],
            "seed": [{name: _seed(requests)} for name in seeds],
            "temperature": [{"temperature": sampling.temperature}],
            "top_p": [{"top_p": sampling.top_p}],
            "top_k": [{"top_k": sampling.top_k}] if sampling.top_k else [],
            "stream": [{"stream": True}],
            "stream_options": [] if lessons.get("stream") else [{"stream_options": {"include_usage": True}}],
            "logprobs": [{"logprobs": True, "top_logprobs": count} for count in alternatives],
            "generation_config": [{"generation_config": '{"do_sample": true}'}] if lessons.get("greedy") else [],
            "thinking": [] if self.switch is None else switches(self._provider, self.switch, limit),
            "budget": [] if self._budget is None else budgets(self._provider, self._budget, limit),
            "written": as_written(requests[0].prompt),
            "format": formats(requests[0].prompt),
        }
        features = {name: left[0] for name, every in forms.items() if (left := every[lessons.get(name, 0) :])}
        return (
            features
            | ({"n": {"n": len(requests)}} if requests[1:] else {})
            | ({"stop": {"stop": stops}} if stops else {})
        )

    def amend(self, failure: Failure, requests: Sequence[Request], lessons: Lessons) -> Lessons:
        """What to change in a call that was refused. It is empty if nothing that can be changed would help."""
        sent = self._features(requests, lessons)
        if lessons.get("format", 0) + 1 >= len(formats(requests[0].prompt)):
            sent.pop("format", None)  # its last form cannot be given up
        if failure.kind == "context":
            # The prompt may fit by itself. Then the context ends before the limit would, and the limit is not needed.
            return {"limit": 0} if "length" in sent else {}
        words, limit = f"{failure.param} {failure.message}", self.limit(lessons)
        about_limit = "length" in sent and bool(_LENGTH.search(words) or limit in _numbers(failure.message))
        lower = _lower_limit(limit, failure)
        if failure.kind == "size" or (failure.kind == "quota" and about_limit):
            return {"limit": lower, "credit": failure.kind == "quota"} if lower else {}
        refused = failure.kind == "refused"
        if refused and "length" in sent and _LENGTH.search(words):
            if _UNKNOWN.search(words) and lower not in _numbers(failure.message) and not lessons.get("length"):
                return {"length": 1}
            if lower:
                return {"limit": lower}
        # Other statuses are ordinarily about other things, and a chance word must not cost a feature.
        if refused or (failure.status in (403, 404, 500) and _NOT_OFFERED.search(failure.message)):
            for text in (failure.param, failure.message):
                for name, mention in _MENTIONS.items():
                    if name in sent and re.search(rf"\b({mention})\b", text, re.IGNORECASE):
                        return _give_way(name, sent[name], failure.message, lessons)
        if refused and about_limit and lower:
            return {"limit": lower}
        demanded = any(name in words for name in _demands(self._sampling))
        return self._plainer(sent, len(requests)) if refused and not demanded else {}

    def _plainer(self, sent: dict[str, Body], choices: int) -> Lessons:
        """For a refusal with no cause: go without what changes no sample, and then without all that is optional."""
        if self.accepted:  # so only the number of choices is new, or else the fault is the prompt's
            return {"n": self.accepted} if choices > self.accepted else dict.fromkeys(sent.keys() & {"written"}, 1)
        if "n" in sent or "logprobs" in sent:
            return {"n": 1, "logprobs": _GIVEN_UP}
        if "written" in sent:
            return {"written": 1}
        optional = sent.keys() - {"length", "temperature", "format", *(["top_p"] if self._sampling.top_p < 1 else [])}
        return {name: 0 if name == "stop" else _GIVEN_UP for name in optional}

    def losses(self, requests: Sequence[Request], lessons: Lessons) -> Iterator[str]:
        """What the user should be told about lessons that change the samples."""
        dropped = self._features(requests, {}).keys() - self._features(requests, lessons).keys()
        if "seed" in dropped:
            yield "refuses a seed, so samples are drawn without one and repeat only from the store."
        if "thinking" in dropped:
            yield "refuses the switch for thinking, so the model thinks as the server sees fit."
        if "written" in dropped:
            yield "refuses the messages as they were written, so each is sent with only its role, parts and calls."
        if "budget" in dropped:
            yield UNBOUNDED
        if lessons.get("format"):
            yield "refuses the schema, so the reply's form is asked for in words. A reply that breaks it has no vote."
        for name in sorted(dropped & {"temperature", "top_k", *(["top_p"] if self._sampling.top_p < 1 else [])}):
            yield f"refuses {name}={getattr(self._sampling, name)}, so samples are drawn with the server's own {name}."
        if lessons.get("limit"):
            yield f"gives a sample at most {lessons['limit']:,} tokens, so max_tokens is lowered to that."


def _demands(sampling: Sampling) -> Body:
    """Fields that are never given up, since the reply would be another without them."""
    names = ("presence_penalty", "frequency_penalty", "repetition_penalty", "min_p")
    fields = {name: value for name in names if (value := getattr(sampling, name)) != getattr(Sampling(1), name)}
    if sampling.logit_bias:
        fields["logit_bias"] = {str(token): max(-100, min(bias, 100)) for token, bias in sampling.logit_bias}
    return fields | dict(json.loads(sampling.extra or "{}"))


def _give_way(name: str, form: Body, message: str, lessons: Lessons) -> Lessons:
    if name in ("n", "stop"):
        asked = form["n"] if name == "n" else len(form["stop"])
        half = asked // 2 if re.search("greater|exceed|too (many|large|long)", message) else 0
        return {name: max((number for number in _numbers(message) if number < asked), default=half) or int(name == "n")}
    if name in ("temperature", "top_p", "top_k") and _OUT_OF_RANGE.search(message):
        return {}
    return {name: lessons.get(name, 0) + 1}


def _lower_limit(limit: int, failure: Failure) -> int:
    """The lower limit that a refusal states, or else half. 0 if there is none worth trying."""
    stated = [number for number in _numbers(failure.message) if limit / 64 <= number < limit]
    return max(set(stated) - {1, failure.status or 0}, default=limit // 2 if limit >= 2 * _SMALLEST_GUESS else 0)


def _numbers(message: str) -> list[int]:
    return [int(number.replace(",", "")) for number in _NUMBER.findall(message)]


def _seed(requests: Sequence[Request]) -> int:
    """Servers seed choice i with seed + i. Under its first member's seed, another group would repeat these samples."""
    if len(requests) == 1:
        return requests[0].seed
    digest = hashlib.blake2b(str([request.seed for request in requests]).encode(), digest_size=4).digest()
    return int.from_bytes(digest) >> 2
