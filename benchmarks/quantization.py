"""Mean KL divergence of narrower weights' next-token distributions from those at full precision.

Usage: python benchmarks/quantization.py --data-dir DATA [--texts 10] [--gguf FILE ...] [--output FILE]

The texts are test problems of GSM8K and MATH-500 with their published solutions, in the chat template. Every position
counts. No quantiser here uses calibration text. `--gguf` needs the llama-cpp-python package.

The engine has no 4-bit kernel. "int4" rounds the weights as one would, and then runs them at full precision, so its
figure leaves out the rounding of inputs that a real kernel would add.
"""

import argparse
import json
import statistics
from pathlib import Path
from unittest.mock import patch

import torch
from scipy import linalg, stats

from forethought.backends.chat import Checkpoint
from forethought.backends.local import LocalModel
from forethought.engine import linear
from forethought.engine.jobs import SignalJob
from forethought.engine.native import GROUP
from forethought.model import PrefillRequest, Prompt, Sampling
from forethought.settings import ModelOptions
from forethought.settings.groups import DEFAULT_MODEL

TEXT_TOKENS = 320
# The sixteen values that round a normal variable with the least squared error (Max, 1960).
LEVELS = torch.tensor([0.1284, 0.3881, 0.6568, 0.9424, 1.2562, 1.6181, 2.0690, 2.7326])


class Recording(SignalJob):
    """Keeps the logits that the engine would turn into signals."""

    def __init__(self, count):
        super().__init__(PrefillRequest(Prompt(()), "", Sampling(1)), count, range(count), 0, str)
        self.logits = []

    def read(self, logits):
        super().read(logits)
        self.logits += logits


def ours(model, precision, texts):
    engine = LocalModel(ModelOptions(model=model, precision=precision)).worker.load()
    jobs = [Recording(len(tokens)) for tokens in texts]
    for tokens, job in zip(texts, jobs, strict=True):
        engine.add(tokens, [job])
    while not all(job.done for job in jobs):
        engine.step()
    return [job.logits for job in jobs]


def in_four_bits(weight):
    """Smoothed and rotated as for int8, with a scale for every 32 weights: 4.5 bits each, as in llama.cpp's Q4_0."""
    rotation, smoothing = torch.tensor(linalg.hadamard(GROUP)) / 16, linear._smoothing(weight, weight.shape[1])
    groups = ((weight / smoothing).view(-1, GROUP) @ rotation).view(-1, 32)
    scales = groups.square().mean(1, keepdim=True).sqrt()
    levels = LEVELS[torch.bucketize((groups / scales).abs(), (LEVELS[1:] + LEVELS[:-1]) / 2)].copysign(groups)
    scales = (levels * groups).sum(1, keepdim=True) / levels.square().sum(1, keepdim=True)
    return (((levels * scales).view(-1, GROUP) @ rotation).view_as(weight) * smoothing).bfloat16()


def int4(model, texts):
    pack = linear.pack

    def round_and_pack(network, contents, int8):
        for module in network.get_decoder().modules():  # the output layer stays as it is
            if isinstance(module, torch.nn.Linear):
                module.weight.data.copy_(in_four_bits(module.weight.data))
        pack(network, "rounded", int8=int8)

    with patch.object(linear, "pack", round_and_pack), patch.dict("os.environ", FORETHOUGHT_KEPT_WEIGHTS_GIB="0"):
        return ours(model, "full", texts)


def llama_cpp(path, texts):
    from llama_cpp import Llama

    threads = torch.get_num_threads()
    model = Llama(str(path), logits_all=True, n_threads=threads, n_threads_batch=threads, verbose=False)
    for tokens in texts:
        model.reset()
        model.eval(tokens)
        yield torch.tensor(model.scores[: len(tokens)])


def divergence(full, narrow):
    p, q = full.float().log_softmax(-1), narrow.float().log_softmax(-1)
    return float((p.exp() * (p - q)).sum())


def summary(full, narrow):
    texts = [list(map(divergence, *pair)) for pair in zip(full, narrow, strict=True)]
    means = [statistics.fmean(text) for text in texts]
    return {
        "mean_over_tokens": statistics.fmean(kl for text in texts for kl in text),
        "mean_over_texts": statistics.fmean(means),
        "interval_over_texts": list(stats.ttest_1samp(means, 0).confidence_interval()),
        "worst_text": max(means),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--data-dir", type=Path, required=True)
    parser.add_argument("--texts", type=int, default=10, help="from each data set")
    parser.add_argument("--gguf", nargs="+", type=Path, default=(), help="the same model, quantised by llama.cpp")
    parser.add_argument("--output", type=Path)
    options = parser.parse_args()

    tokenizer, texts = Checkpoint(ModelOptions(model=options.model)).tokenizer, []
    for name, question, solution in (("gsm8k", "question", "answer"), ("math500", "problem", "solution")):
        for row in map(json.loads, (options.data_dir / name / "test.jsonl").read_text().splitlines()[: options.texts]):
            turns = [{"role": "user", "content": row[question]}, {"role": "assistant", "content": row[solution]}]
            texts.append(tokenizer.apply_chat_template(turns)["input_ids"][:TEXT_TOKENS])
    contenders = {
        "int8": lambda: ours(options.model, "int8", texts),
        "int4": lambda: int4(options.model, texts),
        **{f"llama.cpp {path.stem}": lambda path=path: llama_cpp(path, texts) for path in options.gguf},
    }
    full, found = ours(options.model, "full", texts), {"texts": len(texts), "tokens": sum(map(len, texts))}
    for name, logits in contenders.items():
        found[name] = summary(full, logits())
        print(name, found[name], flush=True)
        if options.output:
            options.output.write_text(json.dumps(found, indent=2) + "\n")


if __name__ == "__main__":
    main()
