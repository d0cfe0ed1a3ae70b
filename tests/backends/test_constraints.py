"""A model with random weights knows nothing of JSON, so whatever is valid here is the constraint's doing."""

import json
import math
from collections import Counter
from dataclasses import replace

import jsonschema
import pytest
import pytest_asyncio
from transformers import AutoTokenizer

from forethought import InputError
from forethought.model import Message, Prompt, Sampling, Tool
from forethought.sampler import Sampler
from tests.engine import tiny
from tests.engine.tiny import one_thread  # noqa: F401

pytestmark = pytest.mark.asyncio(loop_scope="module")

ASKED = (Message("user", "Well?"),)
TEMPLATE = (
    "{% for m in messages %}{{ m.role }}: {{ m.content[:40] }}\n{% endfor %}assistant:"
    "{% if not enable_thinking %}<think></think>{% endif %}"
)
DIGIT = {"type": "integer", "minimum": 0, "maximum": 9}
SCHEMA = {
    "type": "object",
    "$defs": {"digit": DIGIT},
    "properties": {
        "zip": {"type": "string", "pattern": r"^0[0-9]{2}$", "format": "postal"},
        "note": {"anyOf": [{"type": "string", "maxLength": 4}, {"type": "null"}]},
        "format": {"type": "array", "items": {"$ref": "#/$defs/digit"}, "maxItems": 2},
    },
    "required": ["zip", "note"],
}
TOOLS = (Tool("add", "Adds.", json.dumps({"properties": {"a": DIGIT}, "required": ["a"]})), Tool("now"))


@pytest_asyncio.fixture(scope="module", loop_scope="module", params=["spelt tags", "special tags"])
async def model(request, tmp_path_factory):
    tiny.save(folder := tmp_path_factory.mktemp("tiny"), chat_template=TEMPLATE, vocab_size=270)
    tokenizer = AutoTokenizer.from_pretrained(folder)
    if request.param == "special tags":
        tokenizer.add_tokens(["<think>", "</think>", "<tool_call>", "</tool_call>"])
        tokenizer.save_pretrained(folder)
    yield (model := tiny.local(folder, cache_memory=0.01))
    await model.aclose()


async def draw(model, prompt, count=6, **sampling):
    async def keep(_, sample):
        return sample

    sampling = Sampling(**{"max_tokens": 200, "temperature": 1.5, **sampling})
    return await Sampler(model).branches(prompt, sampling, range(count), keep)


@pytest.mark.parametrize("sampling", [{}, {"thinking": True, "thinking_tokens": 12}, {"top_k": 3, "top_p": 0.5}])
async def test_every_reply_fits_its_schema(model, sampling):
    samples = await draw(model, Prompt(ASKED, format=json.dumps(SCHEMA)), **sampling)
    for sample in samples:
        jsonschema.validate(json.loads(sample.text), SCHEMA)
        assert all(map(math.isfinite, sample.confidence.top20))
    assert any(sample.thinking for sample in samples) == ("thinking" in sampling)


async def test_labels_are_drawn_as_often_as_they_say_and_share_their_work(model):
    labels = ("a", "ab", "analysis of <think>", "é<|end|>", "07")
    engine = model.worker.load()
    engine.scheduler.free_tokens, before = 0, engine.computed_tokens
    samples = await draw(model, Prompt(ASKED, labels=labels), 32, temperature=20)
    assert engine.computed_tokens - before <= samples[0].prompt_tokens + 2
    chances = {sample.text: sample.reply_probability for sample in samples}
    assert chances.keys() == set(labels)
    assert sum(chances.values()) == pytest.approx(1, abs=1e-3)
    first = await Sampler(model).chances(Prompt(ASKED), ("a", "07"))
    assert first[1] / first[0] == pytest.approx(chances["07"] / (1 - chances["07"] - chances[labels[3]]), rel=0.01)


async def test_there_may_be_any_number_of_labels(model):
    labels = tuple(f"class {number}" for number in range(2500))
    assert {sample.text for sample in await draw(model, Prompt(ASKED, labels=labels), 4)} <= set(labels)


@pytest.mark.parametrize(("choice", "names"), [("required", {"add", "now"}), ("now", {"now"})])
async def test_a_required_call_is_made_with_valid_arguments(model, choice, names):
    samples = await draw(model, Prompt(ASKED, tools=TOOLS, tool_choice=choice, parallel_calls=False), temperature=20)
    assert all(len(sample.tool_calls) == 1 and not sample.text for sample in samples)
    assert {sample.tool_calls[0].name for sample in samples} == names
    schemas = {tool.name: json.loads(tool.parameters) for tool in TOOLS}
    for (call,) in (sample.tool_calls for sample in samples):
        jsonschema.validate(json.loads(call.arguments), schemas[call.name])


@pytest.mark.parametrize(
    ("reply", "allowed"),
    [
        ("No <tool> is needed.", True),
        ('So: <tool_call>\n{"name": "now", "arguments": {}}\n</tool_call>', True),
        ('<tool_call>{"name": "now", "arguments": {}}</tool_call>\n' * 2, True),
        ('<tool_call>[{"name": "now", "arguments": {}}, {"name": "add", "arguments": {"a": 1}}]</tool_call>', True),
        ("<tool_call>[]</tool_call>\nIt is 4.", True),
        ("<tool_call>[]</tool_call>", False),
        ('<tool_call>{"name": "add", "arguments": {}}</tool_call>', False),
        ('So <tool_call>{"name": "other", "arguments": {}}</tool_call>', False),
    ],
)
async def test_a_model_that_may_call_tools_can_write_text_or_valid_calls(model, reply, allowed):
    constraint = model.checkpoint.constraint(Prompt(ASKED, tools=TOOLS))
    for token in [*model.checkpoint.tokenizer.encode(reply.strip()), tiny.END]:
        if not (fits := constraint.allowed()[token]):
            break
        constraint.advance(token)
    assert bool(fits) == allowed


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"format": '{"type": "array", "uniqueItems": true}'}, "uniqueItems"),
        ({"format": '{"$ref": "#/$defs/missing"}'}, "missing"),
        ({"format": json.dumps({"enum": list(range(99_999))})}, "characters"),
        ({"format": '{"items": ' * 600 + "{}" + "}" * 600}, "nested|recursion"),
        ({"tools": (Tool("add", parameters='{"not": {"type": "null"}}'),)}, "tool 'add'"),
        ({"tools": (Tool("add", parameters="{"),)}, "not JSON"),
        ({"format": '{"type": "array", "uniqueItems": true}'}, "a list in place of a set"),
        ({"tools": TOOLS, "tool_choice": "ad"}, "Did you mean 'add'"),
    ],
)
async def test_what_cannot_be_kept_to_is_refused_at_no_cost(model, changes, named):
    sampler = Sampler(model)
    with pytest.raises(InputError, match=named):
        await sampler.sample(replace(Prompt(ASKED), **changes), Sampling(9))
    assert not sampler.spent.prompt_tokens


async def test_a_bias_that_leaves_no_label_fails_that_branch_alone(model):
    (token,) = model.checkpoint.tokenizer.encode("a")
    with pytest.raises(InputError, match="every label"):
        await draw(model, Prompt(ASKED, labels=("a",)), logit_bias=((token, -math.inf),))
    assert Counter(sample.text for sample in await draw(model, Prompt(ASKED, labels=("a",)))) == {"a": 6}
