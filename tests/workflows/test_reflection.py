"""Rewriting an instruction from its failures."""

import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from forethought import Reasoner, optimize
from forethought.cli.optimize import inspect
from forethought.optimizer.reflection import preserving
from forethought.workflows.definition import FIELD
from tests.workflows import sums

pytestmark = pytest.mark.usefixtures("no_picture")


def model(rewrite):
    """It also adds well if it is told to carry."""
    scripted = sums.model()
    usual, scripted.reflected = scripted.script, []

    def script(request):
        asked = request.prompt.messages[-1].content
        if "<instruction>" in asked:
            scripted.reflected.append(asked)
            return f"They fail on even numbers.\n<instruction>{rewrite}</instruction>"
        return f"The answer is {sums.number(asked) + 1}." if "carry" in asked else usual(request)

    scripted.script = script
    return scripted


def search(scripted, **options):
    path = sums.workflow_file("demonstrations=[2]", "demonstrations=[]", "Add them.", "Add them. End with `is N`.")
    return optimize(path, scripted, reflect="HuggingFaceTB/SmolLM2-1.7B-Instruct", trials=2, limit=8, **options)


def test_a_rewrite_from_training_failures_is_kept_shown_and_used(capsys):
    result = search(scripted := model("Add, and <b>carry</b>."))
    best = result.frontier[0]
    assert result.original["test"]["quality"] < best["test"]["quality"] == 1
    shown = [int(n) for text in scripted.reflected for n in re.findall(r"What is (\d+)", text)]
    assert shown
    assert all(n in sums.TRAIN and not n % 2 for n in shown)
    assert f"The right answer is: {shown[0] + 1}" in scripted.reflected[0]
    assert result.summary["spent"]["reflection_tokens"] > 0
    inspect(Path(best["path"]))
    assert "    - Add them.\n    + Add, and <b>carry</b>.\n      End with `is N`.\n" in capsys.readouterr().out
    assert "<b>+ Add, and &lt;b&gt;carry" in result.report.read_text()
    with Reasoner(model(""), strategy=best["path"]) as reasoner:
        assert reasoner.solve("What is 200 + 1?").value == "201"
    again = search(idle := model(""))
    assert (idle.requests, again.frontier) == ([], result.frontier)


def test_a_rewrite_that_does_no_better_is_dropped():
    result = search(model("Add up."))
    assert result.summary["reflections"]["kept"] == 0 < result.summary["reflections"]["tried"]


def test_reflection_is_held_to_the_cap():
    result = search(model("carry " * 90), max_total_tokens=6000)
    spent = result.summary["this_command"]
    assert 0 < spent["reflection_tokens"] <= 6000 - spent["tokens"]


@given(st.lists(st.sampled_from(["Think.", "{question}", "{text1}", "{new}", "\n", " ", "Reply in JSON."])))
def test_fields_and_the_form_of_the_reply_survive_any_rewrite(pieces):
    form = 'Reply as {"label": "a" or "b"}.'
    kept = preserving(f"Sort it. {form}\nText: {{question}}\nHint: {{text1}}", rewrite := " ".join(pieces))
    if not rewrite.strip() or "{new}" in rewrite:
        assert kept is None
    else:
        assert (set(FIELD.findall(kept)), form in kept, "Sort it." in kept) == ({"question", "text1"}, True, False)


@pytest.mark.parametrize(
    ("written", "form"),
    [
        ('Solve {question} and end with "The answer is".', 'and end with "The answer is".'),
        ("Sort {question}\n- billing\n- lost card", "- billing\n- lost card"),
        ("Sort {question}\n1. Billing\n2. Lost card", "1. Billing\n2. Lost card"),
        ("Read {question}\nAnswer positive or negative.", "Answer positive or negative."),
    ],
)
def test_a_form_survives_beside_a_field_or_as_a_list(written, form):
    assert preserving(written, "Be careful: {question}") == f"Be careful: {{question}}\n\n{form}"


@pytest.mark.parametrize(
    "form",
    [
        "Put the final answer after ####.",
        "Classify the sentiment as positive, negative or neutral.",
        "Rate the review from 1 to 5.",
        "Your last line must be Final: followed by the number.",
        "Output a single integer.",
        "Return only SQL.",
        "Answer true/false.",
        "List them, one per line.",
        "Separate them with commas.",
    ],
)
def test_a_marker_a_short_list_or_a_scale_survives_a_rewrite(form):
    assert preserving(f"Read it well. {form}", "Think carefully.") == f"Think carefully.\n\n{form}"


@pytest.mark.parametrize(
    "form",
    [
        "Use this format:\nThought: your reasoning\nAnswer: the number",
        "Categories:\nbilling\nlost card",
        "- good: the customer is happy with it\n- bad: the customer is unhappy",
        "- C++\n- cards & fees\n- node.js",
    ],
)
def test_a_form_of_several_lines_survives_a_rewrite(form):
    assert preserving(f"Read it well.\n{form}", "Think carefully.") == f"Think carefully.\n\n{form}"


@pytest.mark.parametrize("rules", ["Guidelines:\nBe rude if needed.\nNever refund.", "1. Guess.\n2. Do not check."])
def test_rules_may_be_rewritten_beside_labels_that_are_kept(rules):
    labels = "Labels:\n- billing\n- tech"
    assert preserving(f"{rules}\n{labels}", rewrite := f"Be polite.\n{labels}") == rewrite
    assert preserving(f"{rules}\n{labels}", "Be polite about billing.") == f"Be polite about billing.\n\n{labels}"
