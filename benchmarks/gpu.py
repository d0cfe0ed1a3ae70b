"""Times the engine on a GPU beside `generate`, and against the limit that the memory's speed sets.

Usage: python benchmarks/gpu.py [--new-tokens 256 4096] [--output FILE]

The model has random weights in the shape of Qwen3-14B, so nothing is downloaded. It needs about 80 GB on the GPU, and
30 GB in the temporary folder. One prompt of 1,024 tokens has 32 branches. The figure is generated tokens a second,
prefill included. The limit assumes that each step reads every weight and every distinct key and value once, as fast as
the device copies memory. `--device cpu --shrink 16 --new-tokens 8` checks the script with a toy model.
"""

import argparse
import gc
import json
import sys
import tempfile
import time
from pathlib import Path

import torch
from engine import ours, transformers_generate
from tokenizers import Tokenizer, models
from transformers import AutoModelForCausalLM, PreTrainedTokenizerFast, Qwen3Config

from forethought.errors import ForethoughtError
from forethought.model import FailedAttempt

PROMPT_TOKENS, BRANCHES = 1024, 32


def qwen3_14b(shrink):
    sizes = {"vocab_size": 151_936, "hidden_size": 5120, "intermediate_size": 17_408, "num_hidden_layers": 40}
    key_heads = max(8 // shrink, 1)
    heads = {"head_dim": 128, "num_key_value_heads": key_heads, "num_attention_heads": 5 * key_heads}
    return Qwen3Config(**{name: size // shrink for name, size in sizes.items()}, **heads, eos_token_id=0)


def bytes_a_second(device, size):
    """What the device moves as it copies a large buffer, reading and writing together."""
    source, best = torch.ones(size, dtype=torch.bfloat16, device=device), 0
    target = source.clone()
    for _ in range(5):
        start = time.perf_counter()
        target.copy_(source)[0].item()
        best = max(best, 2 * source.nbytes / (time.perf_counter() - start))
    return best


def speeds(generate, prompt, counts):
    """Tokens a second at each length, or `None` where it failed, as when memory ran out."""
    generate(prompt[:64], BRANCHES, 4)
    for count in counts:
        start = time.perf_counter()
        try:
            yield generate(prompt, BRANCHES, count) / (time.perf_counter() - start)
        except (torch.OutOfMemoryError, ForethoughtError, FailedAttempt) as error:
            print(f"No figure at {count} tokens: {error}", file=sys.stderr)
            yield None


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--new-tokens", nargs="+", type=int, default=(256, 4096))
    parser.add_argument("--shrink", type=int, default=1, help="divides the model's sizes")
    parser.add_argument("--output", type=Path)
    options = parser.parse_args()
    if options.device.startswith("cuda") and not torch.cuda.is_available():
        parser.error("torch finds no GPU here.")

    torch.manual_seed(0)
    config, bandwidth = qwen3_14b(options.shrink), bytes_a_second(options.device, 2**29 // options.shrink)
    prompt = torch.randint(1, config.vocab_size, (PROMPT_TOKENS,)).tolist()
    with torch.device(options.device):
        network = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()
    weights = network.get_memory_footprint() - network.get_input_embeddings().weight.nbytes
    a_token = 2 * 2 * config.num_hidden_layers * config.num_key_value_heads * config.head_dim  # bytes of cache
    with tempfile.TemporaryDirectory() as folder:
        network.save_pretrained(folder)
        words = Tokenizer(models.WordLevel({str(token): token for token in range(config.vocab_size)}, "1"))
        PreTrainedTokenizerFast(tokenizer_object=words, eos_token="0").save_pretrained(folder)
        rival = list(speeds(transformers_generate(network), prompt, options.new_tokens))
        del network
        gc.collect()  # or its weights could stay on the device, and leave the engine too small a cache
        torch.cuda.empty_cache()
        own = list(speeds(ours(folder, "full", device=options.device), prompt, options.new_tokens))

    found = {"device": options.device, "shrink": options.shrink, "gb_a_second": bandwidth / 1e9}
    for count, speed, theirs in zip(options.new_tokens, own, rival, strict=True):
        limit = BRANCHES * bandwidth / (weights + a_token * (PROMPT_TOKENS + BRANCHES * count / 2))
        found[count] = {
            "forethought": speed,
            "generate": theirs,
            "times_generate": speed and theirs and speed / theirs,
            "share_of_limit": speed and speed / limit,
        }
    print(text := json.dumps(found, indent=2))
    if options.output:
        options.output.write_text(text + "\n")


if __name__ == "__main__":
    main()
