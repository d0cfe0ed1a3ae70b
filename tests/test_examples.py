"""Every file in examples/ runs as a script, on a scripted model in the place of the default one."""

import runpy
import sys

import pytest

from forethought.model import Prefill
from tests.evaluation.sums import asked, write_sums
from tests.support import ROOT, ScriptedModel
from tests.tree.test_own_puzzle import climber


def doubling(request):
    """Less often right as the number grows."""
    number = asked(request)
    return f"The answer is {2 * number + (request.seed % 25 < number)}."


class Doubting(ScriptedModel):
    """Its entropies rise with the number in the question. As the engine does, it gives logits only on request."""

    def __init__(self, script=doubling):
        super().__init__(script, {"entropy_next": 1.0}, gives_hidden=True)

    async def prefill(self, request):
        self.prefills.append(request)
        entropies, logits = (0.5, asked(request) / 10), (0.0, asked(request) % 3) * request.logits
        return Prefill(self.signals, 5, entropies=entropies, logits=logits)


def overthinking(request):
    return "<think>Let me see. Let me see again.</think>The answer is 8."


def booking(request):
    return f'{{"name": "Okafor", "people": {2 + (request.seed % 3 > 0)}}}'


def analyst(request):
    """Each program is right, and more exact than its gold answer."""
    programs = {
        "revenue": "(income.loc['Revenue', '2023'] / income.loc['Revenue', '2022'] - 1) * 100",
        "net income": "income.loc['Net income'].mean()",
        "amount went": "invoices[invoices.customer == 'Oakmere'].amount.sum() / invoices.amount.sum()",
        "largest": "invoices.nlargest(1, 'amount').amount",
    }
    (program,) = (code for words, code in programs.items() if words in request.prompt.messages[-1].content)
    return f"ans = {program}" if request.prompt.prefix else "The answer is 12.5417."


# A file's model, its arguments, and what it should print. Any other file only has to load.
CASES = {
    "financial_tables.py": (lambda: ScriptedModel(analyst), [], "pot: 100% right\ncot: 25% right"),
    "word_ladder.py": (lambda: climber("cord\nward"), [], "vote: 0% solved\ntree: 25% solved"),
    "stopping_rule.py": (Doubting, ["sums.jsonl"], "points against the vote"),
    "rubric_workflow.py": (lambda: ScriptedModel(lambda request: "Yes, it is light."), [], "scores 0.67\nYes, it"),
    "thinking_bill.py": (lambda: ScriptedModel(overthinking, thinks=True), [], "ladder: 10% right"),
    "classify_table.py": (lambda: ScriptedModel(lambda request: "billing"), [], "4 of 12 labels are right. 0 to check"),
    "study.py": (Doubting, ["sums.jsonl"], "linear: "),
    "application.py": (lambda: ScriptedModel(booking), [], "name: 100% of the branches agree\npeople: "),
    "own_signal.py": (Doubting, ["sums.jsonl"], "peak_entropy adds +0."),
}


@pytest.mark.parametrize("path", sorted((ROOT / "examples").glob("*.py")), ids=lambda path: path.name)
def test_an_example_runs(path, tmp_path, monkeypatch, capsys):
    model, arguments, printed = CASES.get(path.name, (None, [], ""))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("FORETHOUGHT_STORE", str(tmp_path / "store.sqlite"))
    monkeypatch.setattr("forethought.backends.open_model", lambda settings: model())
    monkeypatch.setattr(sys, "argv", [str(path), *arguments])
    write_sums(tmp_path / "sums.jsonl", 20)
    runpy.run_path(str(path), run_name="__main__")
    assert printed in capsys.readouterr().out
