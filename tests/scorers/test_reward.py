import json

import pytest
import torch
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import (
    LlamaConfig,
    LlamaForCausalLM,
    LlamaForSequenceClassification,
    LlamaForTokenClassification,
    PreTrainedTokenizerFast,
)

from forethought import Reasoner, evaluate
from forethought.errors import InputError
from tests.support import ScriptedModel

WORDS = ["?", "\n", "How", "many", "Count", "The", "answer", "is", "7", "9", "user", "assistant"]
REPLIES = ["Count\nThe answer is 7", "Count Count\n\nThe answer is 9"]


def saved(folder, head, labels):
    """A model of a few thousand random weights, which reads a word as a token."""
    words = Tokenizer(models.WordLevel({word: place for place, word in enumerate(WORDS)}, "?"))
    words.pre_tokenizer = pre_tokenizers.Split(" ", "removed") if labels == 2 else pre_tokenizers.Whitespace()
    template = "{% for m in messages %}{{ m.role }} {{ m.content }} {% endfor %}"
    PreTrainedTokenizerFast(tokenizer_object=words, chat_template=template).save_pretrained(folder)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    torch.manual_seed(0)
    config = LlamaConfig(
        vocab_size=len(WORDS), num_labels=labels, max_position_embeddings=16, initializer_range=0.5, **sizes
    )
    (model := head(config).eval()).save_pretrained(folder)
    return lambda *words: model(torch.tensor([[WORDS.index(word) for word in words]])).logits[0].detach()


def solve(folder, replies=REPLIES):
    with Reasoner(ScriptedModel(list(replies)), branches=2, verifier=f"reward:{folder}") as reasoner:
        return reasoner.solve("How many")


def test_an_outcome_model_gives_the_sigmoid_of_its_reward(tmp_path):
    logits = saved(tmp_path, LlamaForSequenceClassification, 1)
    answer = solve(tmp_path)
    expected = logits("user", "How", "many", "assistant", "Count", "The", "answer", "is", "7").sigmoid().item()
    assert answer.branches[0].score == pytest.approx(expected, abs=1e-4)
    assert answer.trace["verifier"]["usage"]["prompt_tokens"] == 9 + 10
    assert [branch.score for branch in solve(tmp_path, [REPLIES[0], "Count " * 20 + REPLIES[1]]).branches][1] is None


def test_a_stepwise_model_gives_the_chance_of_the_worst_step(tmp_path):
    logits = saved(tmp_path, LlamaForTokenClassification, 2)
    chances = logits("How", "many", "Count", "\n", "The", "answer", "is", "7", "\n").softmax(-1)[[3, 8], 1]
    assert solve(tmp_path).branches[0].score == pytest.approx(chances.min().item(), abs=1e-4)


def test_its_tokens_count_against_a_cap_and_are_not_spent_twice(tmp_path):
    saved(tmp_path / "reward", LlamaForSequenceClassification, 1)
    rows = [{"question": "How many" + " many" * n, "answer": "9"} for n in range(3)]
    (problems := tmp_path / "problems.jsonl").write_text("\n".join(map(json.dumps, rows)))
    settings = {"strategy": "cot", "max_tokens": 5, "verifier": f"reward:{tmp_path / 'reward'}"}

    def run(store, **more):
        model = ScriptedModel(lambda _: "The answer is 9")
        return evaluate(problems, model=model, store=tmp_path / store, **settings | more)

    plain, first, again = run("plain", verifier=None), run("store"), run("store")
    own = [each.metrics["usage"]["prompt_tokens"] for each in (plain, first, again)]
    assert own[2] == own[1] == own[0] + 8 + 9 + 10
    assert again.spent.prompt_tokens == 0
    assert run("capped", max_total_tokens=own[0] + 20).status == "capped"


def test_a_model_without_a_reward_head_is_refused(tmp_path):
    saved(tmp_path, LlamaForCausalLM, 1)
    with pytest.raises(InputError, match="LlamaForCausalLM"):
        solve(tmp_path)
