"""A setting is declared once, a typed default changes nothing, and a setting that would be ignored is refused."""

import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from forethought import InputError, Reasoner, evaluate
from forethought.cli import app
from forethought.settings import Settings, declared
from forethought.strategies import build_strategy, check_settings
from tests.support import ROOT, ScriptedModel
from tests.tree.support import Judging, Spell

SIGNALS = {"entropy_seq": 2.4, "kl_div_seq": 8.4, "confidence_seq": 0.45}
DEFAULTS = {
    name: default
    for name, (_, each) in declared().items()
    if (default := each.usual if each.default is None else each.default) is not None and name not in ("model", "policy")
}
URL = "http://127.0.0.1:1/v1"


def model():
    return ScriptedModel(lambda request: f"The answer is {request.seed % 3}.", SIGNALS)


@given(st.sets(st.sampled_from(sorted(DEFAULTS))), st.sampled_from(["adaptive", "vote", "cot", "tree", "model-solve"]))
def test_typing_defaults_changes_nothing(names, strategy):
    bare, typed = Settings(strategy=strategy), Settings(strategy=strategy, **{name: DEFAULTS[name] for name in names})
    check_settings(typed)
    built = [build_strategy(settings, model().info) for settings in (bare, typed)]
    assert typed.to_dict() == bare.to_dict()
    assert len({repr((each.label, each.config, each.policy)) for each in built}) == 1


def test_typed_defaults_continue_the_same_run(tmp_path):
    (problems := tmp_path / "problems.csv").write_text("question,answer\nWhat is 1 + 1?,2\n")
    store, own = tmp_path / "store.sqlite", {"temperature": 0.7, "max_tokens": 100, "strategy": "adaptive"}
    first = evaluate(problems, model(), store=store)
    again = evaluate(problems, idle := model(), store=store, **DEFAULTS | own)
    assert (again.run_id, idle.requests) == (first.run_id, [])
    assert evaluate(problems, model(), store=store, seed=1).run_id != first.run_id


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("max_branches", {"branches": 12, "max_branches": 4}),
        ("max_branches", {"branches": 32, "max_branches": 16}),
        ("min_branches", {"branches": 2, "min_branches": 4}),
        ("max_branches", {"strategy": "vote", "max_branches": 32}),
        ("default_branches", {"strategy": "vote", "default_branches": 5}),
        ("settle_threshold", {"strategy": "vote", "settle_threshold": 0.9}),
        ("settle_threshold", {"policy": "esc", "settle_threshold": 0.9}),
        ("allocator", {"branches": 4, "allocator": "fitted.json"}),
        ("policy", {"strategy": "cot", "policy": "beta"}),
        ("draw", {"strategy": "cot", "draw": "pal"}),
        ("use --branches", {"strategy": "vote", "max_branches": 32}),
        ("settle_threshold", {"branches": 4, "policy": "beta", "settle_threshold": 0.9}),
        ("settle_threshold", {"policy": "beta:threshold=0.8", "settle_threshold": 0.9}),
        ("entropy_threshold", {"allocator": "fitted.json", "entropy_threshold": 2}),
        ("entropy_threshold", {"task": "game24", "strategy": "adaptive", "entropy_threshold": 2}),
        ("content_steps", {"backend": "vllm", "strategy": "vote", "content_steps": 2}),
        ("proposals", {"task": "game24", "propose": "enumerate", "proposals": 2}),
        ("beam.*--strategy tree", {"beam": 2}),
        ("repair", {"repair": True}),
        ("sandbox", {"strategy": "cot", "sandbox": "monty"}),
        ("force_answer", {"strategy": "pal", "force_answer": True}),
        ("cheap", {"cheap": "small"}),
        ("prompt", {"task": "game24", "prompt": "{question}"}),
        ("policy", {"task": "game24", "policy": "beta"}),
        ("branches", {"strategy": "model-solve", "branches": 4}),
        ("max_branches", {"strategy": "model-solve", "max_branches": 4}),
        ("question_tokens", {"strategy": "model-solve", "question_tokens": 40}),
        ("precision", {"base_url": URL, "precision": "int8"}),
        ("precision", {"backend": "vllm", "precision": "int8"}),
        ("device", {"base_url": URL, "device": "cpu"}),
        ("entropy_threshold", {"base_url": URL, "entropy_threshold": 2}),
        ("timeout", {"timeout": 5}),
        ("tensor_parallel_size", {"tensor_parallel_size": 2}),
    ],
)
def test_a_setting_that_would_be_ignored_is_refused_by_name(name, values):
    with pytest.raises(InputError, match=name):
        Reasoner(model(), **values).solve("How many?")


def test_a_reasoner_without_a_strategy_takes_the_settings_of_a_search():
    assert Reasoner(Judging(lambda request: "a"), beam=2, max_depth=1).search(Spell()).trace["tree"]["beam"] == 2
    for name, values in {"strategy cot": {"strategy": "cot"}, "policy": {"policy": "beta"}}.items():
        with pytest.raises(InputError, match=f"cannot honour (the )?{name}"):
            Reasoner(model(), **values).search(Spell())


@pytest.mark.parametrize(
    ("values", "count"),
    [
        ({"strategy": "vote", "max_branches": 4}, 4),
        ({"strategy": "vote", "min_branches": 12}, 12),
        ({"strategy": "cot", "branches": 3}, 3),
        ({"branches": 3, "max_branches": 8}, 3),
    ],
)
def test_bounds_that_can_be_kept_are(values, count):
    with Reasoner(model(), **values) as reasoner:
        assert reasoner.solve("How many?").num_branches == count


def test_help_is_grouped_with_the_common_options_first():
    text = CliRunner().invoke(app, ["solve", "--help"]).output
    assert all(f"--{name.replace('_', '-')} " in text for name in declared())
    assert text.index("Common options:") < text.index("--max-branches") < text.index("Model:") < text.index("--beam")
    assert CliRunner().invoke(app, ["--version"]).output.startswith("forethought 0.")


def test_a_flag_that_takes_one_value_is_not_given_twice():
    result = CliRunner().invoke(app, ["solve", "1 + 1?", "--policy", "beta", "--policy", "esc"])
    assert isinstance(result.exception, InputError)
    assert "--policy is given twice" in str(result.exception)


def test_the_manuals_strategy_is_one_file():
    """It runs in a process of its own, since a strategy that is registered stays so."""
    manual = (ROOT / "docs" / "architecture.md").read_text("utf-8")
    source = manual.partition("```python\n")[2].partition("```")[0]
    check = """
from tests.support import ScriptedModel
from forethought import Reasoner
from forethought.cli import app
from typer.testing import CliRunner
assert "--tries" in CliRunner().invoke(app, ["eval", "--help"]).output
model = ScriptedModel(["", "The answer is 4.", "The answer is 5."])
answer = Reasoner(model, strategy="retry", tries=3).solve("2 + 2?")
assert (answer.value, answer.num_branches) == ("4", 2), answer
"""
    subprocess.run([sys.executable, "-c", source + check], check=True, cwd=ROOT)
