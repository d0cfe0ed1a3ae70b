"""What becomes of tokens: thinking, reply and tool calls. The engine follows a script, so that tests choose them."""

import json

import pytest
from transformers import AutoTokenizer

from forethought import BackendError, InputError
from forethought.backends.chat import Checkpoint
from forethought.backends.in_process import InProcessModel
from forethought.model import FailedAttempt, Message, Prompt, Request, Sampling, Tool, ToolCall
from forethought.settings import ModelOptions
from forethought.thinking import FAMILIES, HARMONY
from tests.engine import tiny

ASKED = (Message("user", "Well?"),)
TURNS = "{% for m in messages %}{{ m.role }}: {{ m.content }}\n{% endfor %}assistant:"
WITH_TOOLS = (
    "{{ tools | tojson if tools }}{% for m in messages %}{{ m.role }}{{ m.tool_call_id }}: {{ m.content }}"
    "{% for call in m.tool_calls %}<tool_call>{{ call.function | tojson }}</tool_call>{% endfor %}\n"
    "{% endfor %}assistant:"
)
SPECIAL = ["<|channel|>", "<|message|>", "<|start|>", "<|end|>", "<|channel>", "<channel|>", "[THINK]", "[/THINK]"]
ADD = Tool("add", "Adds.", '{"type": "object"}')


class Script:
    def __init__(self, tokens):
        self.tokens, self.jobs = tokens, []

    def add(self, prompt, jobs):
        self.prompt = prompt
        self.jobs += jobs

    def step(self):
        jobs = [job for job in self.jobs if not job.done]
        for job in jobs:
            job.take(self.tokens[len(job.tokens)], [0.0, 0.0])
        return jobs

    def reset(self):
        self.jobs = []


@pytest.fixture(scope="module")
def writing(tmp_path_factory):
    tiny.save(folder := tmp_path_factory.mktemp("tiny"), vocab_size=300, eos_token_id=257)
    tokenizer = AutoTokenizer.from_pretrained(folder)
    tokenizer.add_special_tokens({"eos_token": "<eos>"})
    tokenizer.add_tokens(SPECIAL, special_tokens=True)

    async def write(text, template=TURNS, prompt=None, response_template=None, end="<eos>", **sampling):
        """The sample, its chunks and the prompt that the engine got, where the model writes `text`."""
        tokenizer.chat_template = template
        tokenizer.save_pretrained(folder)
        checkpoint, script = Checkpoint(ModelOptions(model=str(folder))), Script(tokenizer.encode(text + end))
        checkpoint.tokenizer.response_template = response_template
        model, chunks = InProcessModel(checkpoint, checkpoint.describe("script", {}), lambda: script), []
        (stream,) = model.stream([Request(prompt or Prompt(ASKED), Sampling(**{"max_tokens": 500, **sampling}))])
        stream.listener = chunks.append
        try:
            return await stream.result(), chunks, tokenizer.decode(script.prompt)
        finally:
            await model.aclose()

    return write


@pytest.mark.parametrize("tags", FAMILIES, ids=lambda tags: tags.opening.strip())
async def test_thinking_is_split_from_the_reply_and_counted(writing, tags):
    sample, chunks, _ = await writing(f"{tags.opening}17?{tags.closing.rstrip()}391", f"{{# {tags.opening} #}}{TURNS}")
    assert (sample.thinking, sample.text, sample.finish) == ("17?", "391", "stop")
    assert sample.generated_tokens - sample.reasoning_tokens == len("391") + 1
    assert "".join(chunk.thinking for chunk in chunks).strip() == "17?"
    assert "".join(chunk.text for chunk in chunks) == "391"


@pytest.mark.parametrize(
    ("template", "start"), [(TURNS, "<think>"), (TURNS + "<think>", ""), ("{# </think> #}" + TURNS, "\n<think>")]
)
@pytest.mark.parametrize("stop", [{"stop": ("\n", " eggs")}, {"stop_regex": r"#### \d+"}])
async def test_stops_act_on_the_reply_alone(writing, template, start, stop):
    sample, *_ = await writing(f"{start}#### 40 eggs?\nNo.</think>\n\n#### 42 eggs", template, **stop)
    assert (sample.thinking, sample.text) == ("#### 40 eggs?\nNo.", "#### 42")


async def test_a_sample_cut_off_in_its_thinking_has_no_reply(writing):
    sample, *_ = await writing("It is 4, or else", TURNS + "<think>", max_tokens=8)
    assert (sample.thinking, sample.text, sample.finish, sample.reasoning_tokens) == ("It is 4,", "", "length", 8)


async def test_the_last_chunk_has_what_looked_like_the_start_of_a_tag(writing):
    sample, chunks, _ = await writing(" a <th")
    assert sample.text == "".join(chunk.text for chunk in chunks) == " a <th"


async def test_one_request_can_go_without_thinking(writing):
    sample, _, prompt = await writing("4", f"{{# {HARMONY.opening} #}}{TURNS}", thinking=False)
    assert prompt.endswith(HARMONY.opening + HARMONY.closing)
    assert (sample.text, sample.reasoning_tokens) == ("4", 0)


async def test_tools_are_rendered_and_their_calls_come_back(writing):
    earlier = Message("assistant", "", tool_calls=(ToolCall("add", '{"a": 1}', "7"),))
    prompt = Prompt((*ASKED, earlier, Message("tool", "1<eos>", tool_call_id="7")), tools=(ADD,))
    call = '<tool_call>\n{"name": "add", "arguments": {"a": "é"}}\n</tool_call>'
    sample, _, rendered = await writing(f"{call}</think>\n\nWait.\n{call}\n{call}", WITH_TOOLS + "<think>", prompt)
    assert all(part in rendered for part in ('"description": "Adds."', '"arguments": {"a": 1}', "tool7: 1"))
    assert "<eos>" not in rendered
    assert sample.text == "Wait."
    assert [(each.name, each.arguments) for each in sample.tool_calls] == [("add", '{"a": "é"}')] * 2
    assert len({each.id for each in sample.tool_calls}) == 2


async def test_a_tokenizer_that_describes_its_calls_reads_them(writing):
    calls = {"open_pattern": r"@(?P<name>\w+)\(", "close": ")", "repeats": True, "content": "json"}
    calls["transform"] = {"type": "function", "function": {"name": "{name}", "arguments": "{content}"}}
    form = {"start_anchor": "assistant:", "fields": {"tool_calls": calls, "content": {"close": "<eos>"}}}
    sample, *_ = await writing('So: @add({"a": 1})', "{{ tools }}" + TURNS, Prompt(ASKED, tools=(ADD,)), form)
    assert (sample.text, sample.tool_calls[0].name, json.loads(sample.tool_calls[0].arguments)) == (
        "So:", "add", {"a": 1},
    )  # fmt: skip


@pytest.mark.parametrize("template", [TURNS, "{{ tools }}" + TURNS], ids=["no tools", "calls of an unknown form"])
async def test_a_template_without_tools_is_told_of_them_and_of_earlier_calls(writing, template):
    earlier = Message("assistant", "", tool_calls=(ToolCall("add", '{"a": 1}', "7"),))
    prompt = Prompt((Message("system", "Be brief."), *ASKED, earlier, Message("tool", "One.")), tools=(ADD,))
    calls = '<tool_call>[{"name": "add", "arguments": {"a": "</tool_call>"}}, {"name": "add", "arguments": {}}]'
    sample, chunks, rendered = await writing(f"So{calls}</tool_call>", template, prompt)
    assert all(part in rendered for part in ("system: Be brief.", "Adds.", '{"a": 1}', "user: <tool_response>One."))
    assert [call.arguments for call in sample.tool_calls] == ['{"a": "</tool_call>"}', "{}"]
    assert sample.text == "".join(chunk.text for chunk in chunks) == "So"


async def test_a_constraint_holds_once_the_model_has_closed_its_thinking(writing):
    reply = '{"a": "<think>"}'
    sample, *_ = await writing(f"No.</think>\n\n{reply}", TURNS + "<think>", Prompt(ASKED, format="{}"))
    assert (sample.thinking, sample.text, sample.reasoning_tokens) == ("No.", reply, len("No.</think>\n\n"))


@pytest.mark.parametrize(
    ("prompt", "sampling", "named"),
    [
        (Prompt((Message("user", "Look.", images=("data:,",)),)), {}, "images"),
        (Prompt(ASKED), {"extra": '{"verbosity": "low"}'}, "verbosity"),
    ],
)
async def test_what_a_checkpoint_cannot_do_is_refused_by_name(writing, prompt, sampling, named):
    with pytest.raises(InputError, match=named):
        await writing("", TURNS, prompt, **sampling)


async def test_the_tokens_of_a_branch_whose_engine_fails_are_reported(writing):
    with pytest.raises(FailedAttempt) as failure:
        await writing("abc", end="")
    assert isinstance(failure.value.error, BackendError)
    assert (failure.value.usage.generated_tokens, failure.value.retry_in) == (3, None)
