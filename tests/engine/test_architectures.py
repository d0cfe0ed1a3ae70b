import pytest
import torch

from forethought.engine.runners import BATCHED
from forethought.model import Sampling
from tests.engine import tiny

WINDOW = {"sliding_window": 9}
ALTERNATING = WINDOW | {"layer_types": ["sliding_attention", "full_attention"]}
EXPERTS = {"num_experts_per_tok": 2}
FAST = {
    "llama": {"tie_word_embeddings": True},
    "mistral": WINDOW,
    "mixtral": WINDOW | EXPERTS | {"num_local_experts": 4},
    "qwen2": ALTERNATING | {"use_sliding_window": True},
    "qwen3": ALTERNATING | {"use_sliding_window": True, "head_dim": 32},
    "qwen3_moe": EXPERTS | {"num_experts": 4, "moe_intermediate_size": 32},
    "gemma": {"head_dim": 32, "tie_word_embeddings": False},
    "gemma2": ALTERNATING | {"head_dim": 32, "attn_logit_softcapping": 1.0, "final_logit_softcapping": 5.0},
    "gemma3_text": ALTERNATING | {"head_dim": 32},
    "gpt2": {"scale_attn_by_inverse_layer_idx": True},
    "gpt_neox": {},
    "granite": {"attention_multiplier": 0.1, "logits_scaling": 2.0},
    "olmo2": {},
    "phi": {},
    "phi3": WINDOW,
    "smollm3": {"no_rope_layer_interval": 2},
}
PLAIN = {
    "bloom": {},
    "opt": {"ffn_dim": 96, "word_embed_proj_dim": 64, "init_std": 0.3},
    "mamba": {},
    "llama": {"rope_parameters": {"rope_type": "dynamic", "factor": 2.0, "rope_theta": 1e4}},
}


def test_every_architecture_on_the_fast_path_is_tested():
    assert set(FAST) == BATCHED


@pytest.mark.parametrize(
    ("model_type", "changes", "plain"),
    [pytest.param(*case, False, id=case[0]) for case in FAST.items()]
    + [pytest.param(*case, True, id=f"plain-{case[0]}") for case in PLAIN.items()],
)
def test_greedy_tokens_equal_generate_beside_other_branches(tmp_path, model_type, changes, plain):
    reference = tiny.save(tmp_path, model_type, **changes)
    model = tiny.local(tmp_path)
    assert any("plain path" in note for note in model.info.notes) == plain

    long = tiny.random_tokens(270)  # more than one step's worth
    prompts = [long, long[:20] + tiny.random_tokens(5, seed=1), long[:1]]
    greedy = [tiny.add(model, prompt, Sampling(12, temperature=0))[0] for prompt in prompts]
    sampled = tiny.add(model, prompts[1], tiny.endless(12), seeds=range(3))
    tiny.finish(model, greedy + sampled)

    for prompt, job in zip(prompts, greedy, strict=True):
        expected = reference.generate(torch.tensor([prompt]), do_sample=False, max_new_tokens=12)
        assert job.tokens == expected[0, len(prompt) :].tolist()
    for job in sampled:
        logprobs, confidence = tiny.logprobs_of(reference, prompts[1], job.tokens), job.result().confidence
        assert confidence.logprob == pytest.approx(logprobs[range(12), job.tokens].tolist(), abs=2e-3)
        assert confidence.top20 == pytest.approx(logprobs.topk(20).values.mean(-1).tolist(), abs=2e-3)
        assert confidence.entropy == pytest.approx((-logprobs.exp() * logprobs).sum(-1).tolist(), abs=2e-3)


@pytest.mark.parametrize("precision", ["full", "int8"])
@pytest.mark.parametrize("model_type", ["llama", "qwen3", "gemma3_text", "gpt2"])
def test_reduced_precision_stays_close_to_float32(tmp_path, model_type, precision, request):
    if precision == "int8":
        request.getfixturevalue("kernels")
    changes = FAST[model_type] | {"hidden_size": 128, "initializer_range": 0.1}
    reference = tiny.save(tmp_path, model_type, torch.bfloat16, **changes).float()
    model = tiny.local(tmp_path, precision=precision, dtype="bfloat16")
    prompt = tiny.random_tokens(70)
    for job in (jobs := tiny.add(model, prompt, tiny.endless(40), seeds=range(4))):
        tiny.finish(model, jobs)
        expected = tiny.logprobs_of(reference, prompt, job.tokens)[range(40), job.tokens]
        assert (torch.tensor(job.result().confidence.logprob) - expected).abs().mean() < 0.06
