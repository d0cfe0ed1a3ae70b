"""What a request asks of a server beyond plain text is sent, replaced by something sound, or refused by name."""

import json
import math
from dataclasses import replace

import pytest

from forethought.backends.http.dialect import Dialect
from forethought.errors import Refused
from forethought.model import ANY_OBJECT, Message, Prompt, Request, Sampling, Tool
from forethought.sampler import Sampler
from forethought.sampler.pieces import beginning
from tests.backends.faulty_server import refusal
from tests.backends.rounds import ask

ASKED, SAMPLING = ask("Well?"), Sampling(99)
SCHEMA = '{"type": "object", "required": ["a"]}'


def saying(*pieces):
    return lambda body, index: pieces


def refusing(*names):
    return lambda body: next((refusal(400, f"{name} is not supported") for name in names if name in str(body)), None)


async def test_all_that_changes_a_reply_is_sent_and_tells_samples_apart(remote):
    model, server = remote()
    seen = Message("user", "Look.", images=("data:,",), name="ann")
    tools = Prompt((seen,), tools=(Tool("add", strict=False),), tool_choice="add", parallel_calls=False)
    prompts = [tools, replace(tools, tool_choice="required"), replace(ASKED, format=ANY_OBJECT)]
    prompts.append(replace(ASKED, format=SCHEMA, format_fields='{"name": "mine", "strict": true}'))
    changes = {"presence_penalty": 1, "frequency_penalty": -1, "logit_bias": ((7, -math.inf),), "extra": '{"tier": 2}'}
    asked = [(prompt, SAMPLING) for prompt in (*prompts, ASKED)]
    asked += [(ASKED, replace(SAMPLING, **{name: value})) for name, value in changes.items()]
    sampler = Sampler(model)
    for request in asked:
        await sampler.sample(*request)
    named, required, any_object, own, plain, *changed = server.bodies
    assert len(set(sampler.keys)) == len(asked)
    assert (named["tool_choice"]["function"], named["parallel_tool_calls"]) == ({"name": "add"}, False)
    assert (required["tool_choice"], required["tools"][0]["function"]["strict"]) == ("required", False)
    assert (named["messages"][0]["name"], named["messages"][0]["content"][1]["image_url"]["url"]) == ("ann", "data:,")
    assert any_object["response_format"] == {"type": "json_object"}
    assert own["response_format"]["json_schema"] == {"name": "mine", "strict": True, "schema": json.loads(SCHEMA)}
    added = [{name: body[name] for name in body.keys() - plain.keys()} for body in changed]
    assert added == [{"presence_penalty": 1}, {"frequency_penalty": -1}, {"logit_bias": {"7": -100}}, {"tier": 2}]


@pytest.mark.parametrize(
    ("prompt", "sampling", "name"),
    [
        (ASKED, replace(SAMPLING, presence_penalty=1), "presence_penalty"),
        (replace(ASKED, tools=(Tool("add"),), tool_choice="required"), SAMPLING, "tool_choice"),
        (replace(ASKED, format=SCHEMA, format_fields='{"name": "mine"}'), SAMPLING, "response_format"),
    ],
)
async def test_what_a_server_refuses_is_not_left_out_in_silence(remote, prompt, sampling, name):
    model, _ = remote(before=refusing(name))
    with pytest.raises(Refused, match=name) as caught:
        await Sampler(model).sample(prompt, sampling)
    assert caught.value.said == f"{name} is not supported (HTTP 400)"


@pytest.mark.parametrize(("refused", "left"), [("json_schema", {"type": "json_object"}), ("response_format", None)])
async def test_a_schema_that_a_server_refuses_is_asked_for_in_words(remote, caplog, refused, left):
    model, server = remote(before=refusing(refused))
    for index in range(2):
        await Sampler(model).sample(replace(ASKED, format=SCHEMA), SAMPLING, index)
    assert server.bodies[-1].get("response_format") == left
    assert server.bodies[-1]["messages"][-1]["content"].endswith(SCHEMA)
    assert caplog.text.count("refuses the schema") == 1


@pytest.mark.parametrize(("before", "reply"), [(None, '{"label": "07"}'), (None, "07"), (refusing("schema"), "07")])
async def test_a_label_comes_back_bare(remote, before, reply):
    model, server = remote(before=before, script=saying(reply))
    sample = await Sampler(model).sample(replace(ASKED, labels=("07", "7")), SAMPLING)
    assert (sample.text, sample.reply_probability) == ("07", pytest.approx(math.exp(-0.5)))
    assert '"enum": ["07", "7"]' in json.dumps(server.bodies[0]["response_format"])


@pytest.mark.parametrize(
    ("before", "reply", "yes"),
    [(None, ["**", "Yes", "."], 1 / (1 + 2 / math.e)), (refusing("logprobs"), ["No, it is not."], 0)],
)
async def test_the_chances_of_labels_come_from_the_first_word(remote, before, reply, yes):
    model, _ = remote(before=before, script=saying(*reply))
    assert await Sampler(model).chances(ASKED, ("Yes", "No")) == pytest.approx((yes, 1 - yes))
    assert await Sampler(model).chances(ASKED, ("Left", "Right")) is None


async def test_logprobs_are_of_the_reply_alone_and_make_a_cut_exact(remote):
    model, server = remote(script=saying("<think>", "Hm", "</think>", "A", " longer one"))
    sample = await Sampler(model).sample(ASKED, replace(SAMPLING, logprobs=2))
    assert [(token.text, len(token.top)) for token in sample.logprobs] == [("A", 2), (" longer one", 2)]
    server.script = saying("A", " considerably", " b")
    assert beginning(await Sampler(model).sample(ASKED, SAMPLING), 2).text == "A considerably"


@pytest.mark.parametrize(
    ("provider", "sent"),
    [
        (None, {"thinking_token_budget": 2000}),
        ("openai.com", {"reasoning_effort": "low"}),
        ("openrouter.ai", {"reasoning": {"max_tokens": 2000}}),
        ("anthropic.com", {"thinking": {"type": "enabled", "budget_tokens": 2000}}),
    ],
)
def test_a_thinking_budget_is_sent_in_the_provider_s_own_form(provider, sent):
    sampling = Sampling(9000, thinking_tokens=2000)
    body = Dialect("m", provider, sampling, True, True).body([Request(ASKED, sampling)], {})
    assert sent.items() <= body.items()


@pytest.mark.parametrize(
    ("before", "words", "notes"),
    [(None, 5, 0), (None, 30, 1), (refusing("thinking_token_budget", "reasoning_effort"), 5, 1)],
    ids=["kept", "ignored", "refused"],
)
async def test_a_server_that_cannot_bound_thinking_says_so_once(remote, caplog, before, words, notes):
    model, _ = remote(before=before, script=saying("<think>", *["so "] * words, "</think>", "4"))
    for index in range(2):
        await Sampler(model).sample(ASKED, replace(SAMPLING, thinking_tokens=10), index)
    assert caplog.text.count("thinking_tokens") == notes
