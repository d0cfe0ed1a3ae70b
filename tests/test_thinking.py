import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from forethought.thinking import FAMILIES, Splitter, reply_in, split, unclosed

MARKED = [
    *(f"{tags.opening}Say 3.{tags.closing}It is 4." for tags in FAMILIES),
    "<THINKING>Say 3.</THINKING> It is 4.",
    "\n<scratchpad>\nSay 3.\n</scratchpad>\nIt is 4.",
    "Say 3.\n</think>\n\nIt is 4.",
    "Say 3. </think> It is 4.",
    "It is 4.<think>Say 3.</think>\n",
    "analysisSay 3.assistantfinalIt is 4.",
    "<|start|>assistant<|channel|>analysis<|message|>Say 3.<|end|><|start|>assistant"
    "<|channel|>final <|constrain|>json<|message|>It is 4.<|return|>",
    "<|begin_of_thought|>Say 3.<|end_of_thought|><|begin_of_solution|>It is 4.<|end_of_solution|>",
]
MENTIONS = [
    " Qwen writes <think> before it reasons.\n",
    "Put it between <think> and </think>.",
    "Write <think>your reasons</think> first.",
    "The </think> tag ends it.",
    "Split at `</think>`, then strip.",
    "reply = text.split('</think>')[-1]",
    '{"closing": "a.</think>"}',
    "Like so:\n```xml\n<think>\nhm\n</think>\n```\nDone.",
    "analysis of variance is the test to use",
    "1 < 2, and [T] is a list <",
]


@pytest.mark.parametrize("text", MARKED)
def test_every_family_is_split(text):
    assert split(text) == ("Say 3.", "It is 4.")
    assert not unclosed(text)


@pytest.mark.parametrize("text", MENTIONS)
def test_a_reply_that_mentions_a_tag_keeps_its_text(text):
    assert split(text) == ("", text)
    assert split(f"<think>Hm.</think>{text}") == ("Hm.", text.lstrip())


@pytest.mark.parametrize("opening", [tags.opening for tags in FAMILIES] + ["analysis"])
def test_thinking_that_never_closed_leaves_no_reply(opening):
    assert split(f"{opening}Say 3") == split("Say 3", opened=True) == ("Say 3", "")
    assert unclosed(f"{opening}Say 3")


@pytest.mark.parametrize(
    ("text", "thinking", "reply"),
    [
        ("<think>4</think>", "4", ""),
        ("It wants a ```python block.\n</think>\nHere.", "It wants a ```python block.", "Here."),
        ("<think>a</think>It is 2.<think>No.</think>It is 6.", "a\n\nIt is 2.\n\nNo.", "It is 6."),
        ("<think>End with `</think>`.</think>5", "End with `</think>`.", "5"),
        ("<think>Use </reasoning> here</think> the end", "Use </reasoning> here", "the end"),
        ("<think>```\na\n```</think>```\nb\n```", "```\na\n```", "```\nb\n```"),
        ("<think>So 5.\n<answer>5</answer>", "So 5.", "<answer>5</answer>"),
        ("<think>I must use <answer> tags, so", "I must use <answer> tags, so", ""),
    ],
)
def test_the_reply_is_the_last_passage_outside_the_thinking(text, thinking, reply):
    assert split(text) == (thinking, reply)


@pytest.mark.parametrize(
    ("ending", "concludes"),
    [
        ("**Final Answer**\nThe answer is \\boxed{-256}.", True),
        ("### Final answer:\n\n\\[\n\\boxed{\\frac{1}{2}}\n\\]", True),
        ("**Final Answer**\n\\boxed{3} or $\\boxed{4}$", True),
        ("**Final Answer**\n**\\boxed{4}**", True),
        ("Final answer should be in \\boxed{}.", False),
        ("**Final Answer**\nThe answer is 25", False),
        ("**Final Answer**\n\\boxed{\\frac{1}{2}", False),
        ("**Final Answer**\n\\boxed{3}. Wait, no", False),
        ("**Final Answer**\n\\boxed{3}\n\nWait, try \\boxed{4}", False),
        ("So my final answer might be \\boxed{3}", False),
    ],
)
def test_thinking_that_ends_in_a_whole_final_answer_has_that_for_its_reply(ending, concludes):
    assert reply_in(f"<think>Say \\boxed{{9}}.\n\n{ending}") == ending * concludes
    assert reply_in(f"<think>{ending}</think>It is 4.") == "It is 4."


def test_a_stream_holds_back_only_what_may_be_a_tag():
    splitter = Splitter()
    pieces = ["<th", "ink>a <", " b</thi", "nk>\n", "c <t", "d"]
    assert [splitter.feed(piece) for piece in pieces] == [
        ("", ""), ("a ", ""), ("< b", ""), ("", ""), ("", "c "), ("", "<td"),
    ]  # fmt: skip


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(st.sampled_from([*MARKED, *MENTIONS, "<think>", "</think>", "`", " ", "\n"]), max_size=4), st.data())
def test_how_a_text_is_cut_makes_no_difference(parts, data):
    text, size, opened = "".join(parts), data.draw(st.integers(1, 9)), data.draw(st.booleans())
    splitter = Splitter(opened=opened)
    for start in range(0, len(text), size):
        splitter.feed(text[start : start + size])
    splitter.feed("", final=True)
    assert splitter.result() == split(text, opened=opened)
