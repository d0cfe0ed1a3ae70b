"""Times the engine beside llama.cpp, vLLM and transformers' `generate`, each in a process of its own, in one run.

Usage: python benchmarks/engine.py --data-dir DATA [--branches 1 8 32] [--repeats 3 1 1] [--contenders ...]

One GSM8K test problem of 128 tokens in the chat template, and N branches of exactly 64, at temperature 0.7 and top-k
50, after a warm-up. The figure is generated tokens a second, prefill included. Each repeat has another problem, and
nothing cached. Contenders take turns, so that a shared machine's drift touches them alike; all are in memory at once.

  full, int8                    our engine. Add -undrafted for no drafts, or @FOLDER for the source of another checkout
  full-ceiling, int8-ceiling    its matrix products alone: no prefill, attention or sampling
  llama.cpp@FILE                llama-batched-bench on a GGUF file, with random tokens and no sampling
  llama.cpp-lookup@FILE         llama-lookup, which drafts from the prompt and its own text. One branch only
  vllm, generate                at --rival-dtype
"""

import argparse
import asyncio
import json
import math
import os
import re
import resource
import subprocess
import sys
import time
from pathlib import Path

PROMPT_TOKENS, NEW_TOKENS, TEMPERATURE, TOP_K = 128, 64, 0.7, 50


def prompts_of(options):
    """The test problems that have the right length."""
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(options.model)
    for line in (options.data_dir / "gsm8k" / "test.jsonl").read_text().splitlines():
        turn = {"role": "user", "content": json.loads(line)["question"]}
        tokens = tokenizer.apply_chat_template([turn], add_generation_prompt=True)["input_ids"]
        if len(tokens) == PROMPT_TOKENS:
            yield {"tokens": tokens, "text": tokenizer.decode(tokens)}


def ours(model, precision, drafts=True, **options):
    from forethought.backends import open_model
    from forethought.model import Prompt, Request, Sampling
    from forethought.settings import ModelOptions

    backend = open_model(ModelOptions(model=model, precision=precision, **options))
    backend.load()
    if not drafts:
        backend.worker.engine.scheduler.free_tokens = 0
    no_end = tuple((token, -math.inf) for token in backend.checkpoint.end_tokens)

    async def generate(tokens, branches, count):
        backend.worker.engine.reset()
        backend.checkpoint.encode = lambda *_: tuple(tokens)
        sampling = Sampling(count, TEMPERATURE, top_k=TOP_K, logit_bias=no_end)
        streams = backend.stream([Request(Prompt(()), sampling, seed) for seed in range(branches)])
        return sum([(await stream.result()).generated_tokens for stream in streams])

    return lambda *arguments: asyncio.run(generate(*arguments))


def transformers_generate(network):
    import torch

    def generate(tokens, branches, count):
        sampling = {"do_sample": True, "temperature": TEMPERATURE, "top_k": TOP_K, "num_return_sequences": branches}
        ids = torch.tensor([tokens], device=network.device)
        written = network.generate(ids, min_new_tokens=count, max_new_tokens=count, **sampling)
        return written[:, len(tokens) :].cpu().numel()

    return generate


def vllm_generate(model, dtype):
    """vLLM caches whole blocks, and never the one that holds a prompt's last token. On this workload each branch would
    compute the prompt again. So its blocks are made smaller and its prompt one token longer, and none does."""
    from vllm import LLM, SamplingParams

    llm = LLM(model, dtype=dtype, enforce_eager=True, max_model_len=512, enable_prefix_caching=True, block_size=32)

    def generate(tokens, branches, count):
        sampling = SamplingParams(n=branches, temperature=TEMPERATURE, top_k=TOP_K, max_tokens=count, ignore_eos=True)
        (result,) = llm.generate({"prompt_token_ids": tokens + tokens[-1:]}, sampling, use_tqdm=False)
        return sum(len(output.token_ids) for output in result.outputs)

    return generate


def ceiling(model, precision):
    from forethought.backends.local import LocalModel
    from forethought.engine.linear import NativeLinear
    from forethought.settings import ModelOptions

    backend = LocalModel(ModelOptions(model=model, precision=precision))
    layers = [module for module in backend.worker.load()._runner._model.modules() if isinstance(module, NativeLinear)]
    assert layers, "the ceiling is measured with our CPU kernels"

    def generate(tokens, branches, count):
        import torch

        inputs = {width: torch.randn(branches, width).bfloat16() for width in {layer.inputs for layer in layers}}
        for layer in layers * count:
            layer(inputs[layer.inputs])
        return branches * count

    return generate


def generator_of(name, options):
    """A function that writes branches of a prompt, and returns the number of tokens that it wrote."""
    if name == "generate":
        from transformers import AutoModelForCausalLM

        return transformers_generate(AutoModelForCausalLM.from_pretrained(options.model, dtype=options.rival_dtype))
    if name == "vllm":
        return vllm_generate(options.model, options.rival_dtype)
    precision, _, variant = name.partition("-")
    return ceiling(options.model, precision) if variant == "ceiling" else ours(options.model, precision, not variant)


def serve(options):
    """Start one contender, and time it on each prompt and number of branches that arrive on standard input."""
    start = time.perf_counter()
    generate = generator_of(options.serve, options)
    generate(list(range(100, 108)), 1, 1)
    found = {"seconds_to_first_token": time.perf_counter() - start}
    generate(list(range(200, 232)), 4, 4)
    print(json.dumps(found), flush=True)
    for tokens, branches in map(json.loads, sys.stdin):
        generate(list(range(100, 108)), 1, 1)  # the system may have dropped its weights while it slept
        start = time.perf_counter()
        assert generate(tokens, branches, NEW_TOKENS) == branches * NEW_TOKENS
        found = {
            "tokens_per_second": branches * NEW_TOKENS / (time.perf_counter() - start),
            "peak_gib": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20,
        }
        print(json.dumps(found), flush=True)


class Contender:
    """A contender in a process of its own, which sleeps between its turns."""

    def __init__(self, name, model, python=sys.executable, rival_dtype="auto"):
        name, _, source = name.partition("@")
        command = [python, __file__, "--model", model, "--rival-dtype", rival_dtype, "--serve", name]
        variables = os.environ | ({"PYTHONPATH": source} if source else {})
        self._process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=variables
        )
        self.start = self._reply()

    def time(self, prompt, branches):
        print(json.dumps([prompt["tokens"], branches]), file=self._process.stdin, flush=True)
        return self._reply()

    def close(self):
        self._process.communicate()

    def _reply(self):
        return json.loads(next(line for line in self._process.stdout if line.startswith("{")))


class LlamaCpp:
    """Its programs must be on the PATH. They start anew each time, and their own clocks leave the loading out."""

    def __init__(self, name):
        self._name, _, path = name.partition("@")
        self._common, self.start = ["-m", path, "-c", "4096", "-t", str(len(os.sched_getaffinity(0)))], {}

    def time(self, prompt, branches):
        if self._name == "llama.cpp":
            sizes = ["-npp", PROMPT_TOKENS, "-ntg", NEW_TOKENS, "-npl", branches]
            printed = self._run("llama-batched-bench", *sizes, "-pps", "-kvu", "--output-format", "jsonl")
            return {"tokens_per_second": branches * NEW_TOKENS / float(re.search(r'"t": ([\d.]+)', printed)[1])}
        if branches > 1:
            return None
        sampling = ["--temp", TEMPERATURE, "--top-k", TOP_K, "--top-p", 1, "--min-p", 0, "--ignore-eos", "--seed", 0]
        printed = self._run("llama-lookup", "-p", prompt["text"], "-n", NEW_TOKENS, *sampling)
        (read, reading), (written, writing) = re.findall(r"(?:en|de)coded +(\d+) tokens in +([\d.]+)", printed)
        assert int(read) == PROMPT_TOKENS
        return {"tokens_per_second": int(written) / (float(reading) + float(writing))}

    def close(self):
        pass

    def _run(self, program, *arguments):
        command = [program, *self._common, *map(str, arguments)]
        return subprocess.check_output(command, stderr=subprocess.STDOUT, text=True, errors="replace")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-1.7B-Instruct")
    parser.add_argument("--data-dir", type=Path)
    parser.add_argument("--branches", nargs="+", type=int, default=(1, 8, 32), help="in rising order")
    parser.add_argument("--repeats", nargs="+", type=int, default=(3, 1, 1), help="for each number of branches")
    parser.add_argument("--contenders", nargs="+", default=("full", "generate"))
    parser.add_argument("--vllm-python", default=sys.executable, help="an interpreter that has vLLM")
    parser.add_argument("--rival-dtype", default="auto", help="float32 is faster on a CPU without BF16")
    parser.add_argument("--output", type=Path)
    parser.add_argument("--serve", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.serve:
        serve(options)
        return

    prompts, contenders = list(prompts_of(options)), {}
    for name in options.contenders:
        python = options.vllm_python if name == "vllm" else sys.executable
        label = re.sub(r"@.*/", "@", name.removesuffix("/src"))
        is_program = name.startswith("llama.cpp")
        contenders[label] = (
            LlamaCpp(name) if is_program else Contender(name, options.model, python, options.rival_dtype)
        )
    found = {name: contender.start | {n: [] for n in options.branches} for name, contender in contenders.items()}
    for n, repeats in zip(options.branches, options.repeats, strict=False):
        for prompt in prompts[:repeats]:
            for name, contender in contenders.items():
                if timing := contender.time(prompt, n):
                    found[name][n].append(timing)
                    print(name, n, timing, flush=True)
            if options.output:
                options.output.write_text(json.dumps({"model": options.model, **found}, indent=2) + "\n")
    for contender in contenders.values():
        contender.close()


if __name__ == "__main__":
    main()
