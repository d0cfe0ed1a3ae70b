"""Every file in examples/ runs as a script, on a scripted model in the place of the default one."""

import runpy
import sys

import pytest

from forethought.model import Prefill
from tests.evaluation.sums import asked, write_sums
from tests.support import ROOT, ScriptedModel


def doubling(request):
    """Less often right as the number grows."""
    number = asked(request)
    return f"The answer is {2 * number + (request.seed % 25 < number)}."


class Doubting(ScriptedModel):
    """Its entropies rise with the number in the question. It gives only the details that are asked for."""

    def __init__(self, script=doubling):
        super().__init__(script, {"entropy_next": 1.0}, gives_hidden=True)

    async def prefill(self, request):
        self.prefills.append(request)
        entropies, logits = (0.5, asked(request) / 10) * request.entropies, (0.0, asked(request) % 3) * request.logits
        return Prefill(self.signals, 5, entropies=entropies, logits=logits)


# A file's model, its arguments, and what it should print. Any other file only has to load.
CASES = {
    "stopping_rule.py": (Doubting, ["sums.jsonl"], "points against the vote"),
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
