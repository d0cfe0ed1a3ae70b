"""The flags that commands share. Each setting's flag is declared here and nowhere else."""

import functools
import inspect
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Annotated, Any

import typer

Json = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
StorePath = Annotated[
    Path | None, typer.Option("--store", metavar="PATH", help="The store. Default: one in your data folder.")
]

# name: (type, help). A flag that is not given is None, so that it never overrides the settings file.
_FLAGS: dict[str, tuple[Any, str]] = {
    "config": (Path, "A YAML file of settings. Flags override it."),
    "model": (str, "A hub id, a folder, an entry of the settings file, or with --base-url the server's model name."),
    "backend": (str, "local (the default), vllm, or http (implied by --base-url)."),
    "strategy": (str, "adaptive (the default), vote, tree, route, model-solve, a workflow's file, or a draw's name."),
    "trust_workflow": (bool, "Let a saved workflow, given as --strategy FILE, run its code and reach its servers."),
    "draw": (str, "What a vote samples: cot (the default), pal, pot, mixed, calculator, least-to-most(-pal)."),
    "branches": (int, "A fixed number of branches to vote."),
    "min_branches": (int, "The fewest branches that adaptive draws. Default: 1."),
    "max_branches": (int, "The most branches that adaptive draws. Default: 16."),
    "default_branches": (int, "The count for a question at the thresholds, or without signals. Default: 3."),
    "allocate_only": (bool, "Vote on the allocated count and draw no more."),
    "policy": (str, "When adaptive stops: margin (the default), beta, esc, deepconf and so on, or a Python file."),
    "settle_threshold": (float, "How sure adaptive must be of the leader, between 0.5 and 1. Default: 0.95."),
    "question_tokens": (int, "The most tokens that adaptive's branches may generate for one question."),
    "force_answer": (bool, "Ask a branch that runs out of tokens for its answer."),
    "repair": (bool, "Show a failed program's error to the model, and let it try once more."),
    "sandbox": (str, "Where programs run: auto (the default), kernel, monty, or unconfined, which is unsafe."),
    "program_timeout": (float, "Seconds that a program may run. Default: 5."),
    "task": (str, "What kind of puzzle the question is: game24, code, crossword, or words (the default)."),
    "search": (str, "How a tree is searched: beam, dfs or mcts. Default: suits the task."),
    "beam": (int, "The states that a level keeps, or the children that dfs tries. Default: 5 for game24."),
    "proposals": (int, "The most next steps from a state. Default: 8 for game24."),
    "propose": (str, "list (one reply lists the steps), samples (a reply a step), or enumerate (code lists them)."),
    "judge": (str, "labels (one forward pass; the default where it is offered), values (sampled), or votes."),
    "evaluations": (int, "Samples for each value, or votes on each set of candidates. Default: 3."),
    "max_depth": (int, "The most steps on a path of the tree. Default: suits the task."),
    "max_steps": (int, "The most states that a search expands. Default: 100 for dfs and mcts."),
    "search_tokens": (int, "The most tokens that a search generates. It then gives its best so far, unverified."),
    "max_tokens": (int, "The most tokens in a branch. Default: suits the model."),
    "temperature": (float, "0 is greedy. Default: the model's own, or 0.7."),
    "top_p": (float, "Nucleus sampling. Default: the model's own, or 1."),
    "top_k": (int, "0 keeps every token. Default: the model's own, or 0."),
    "seed": (int, "Default: 0."),
    "stop": (list[str], "End a branch before this text. Repeatable."),
    "stop_regex": (str, "End a branch after a match of this pattern."),
    "prompt": (str, "Your own prompt, with {question} where the question goes."),
    "system": (str, "A system message."),
    "num_fewshot": (int, "How many worked examples go before the question."),
    "exemplars": (Path, "A file of your own worked examples."),
    "thinking": (bool, "Switch a thinking model's thinking on or off."),
    "entropy_threshold": (float, "In nats. Default: 0.8."),
    "kl_divergence_threshold": (float, "As a share of the largest possible KL to uniform. Default: 0.5."),
    "confidence_threshold": (float, "A probability. Default: 0.7."),
    "analysis_prompt": (bool, "Read the signals from a separate, bare prompt."),
    "signal": (list[str], "A signal of your own, as FILE.py:function. Repeatable."),
    "allocator": (str, "A file from `forethought calibrate`, or FILE.py:function. Default: the heuristic."),
    "cheap": (str, "For --strategy route: the model for easy questions, or a YAML file of its settings."),
    "route_threshold": (float, "The predicted success rate from which the cheap model answers. Default: 0.7."),
    "content_steps": (int, "The most greedy tokens to spend on the content signals."),
    "device": (str, "cpu, cuda, cuda:N or mps. Default: the best there is."),
    "precision": (str, "full (the default) or int8."),
    "dtype": (str, "float32, bfloat16 or float16. Default: suits the checkpoint and the hardware."),
    "cache_memory": (float, "GiB for the attention cache. Default: a share of the free memory."),
    "max_parallel_branches": (int, "The most branches in progress at once."),
    "tensor_parallel_size": (int, "GPUs for the vllm backend."),
    "base_url": (str, "An OpenAI-compatible endpoint, such as http://localhost:8000/v1."),
    "api_key_env": (str, "The environment variable that holds the API key."),
    "timeout": (float, "Seconds that a server may stay silent. Default: 120."),
    "retries": (int, "Further attempts after a server's passing failure. Default: 6."),
    "input_price": (float, "The price of a million prompt tokens."),
    "output_price": (float, "The price of a million generated tokens."),
}


def with_settings(
    *, only: Collection[str] = _FLAGS, without: Collection[str] = ()
) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command the settings' flags. It receives those that were given in its `settings` dictionary."""
    flags = {name: flag for name, flag in _FLAGS.items() if name in only and name not in without}

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(command)
        def wrapper(**arguments: Any) -> None:
            values = {name: arguments.pop(name) for name in flags}
            command(**arguments, settings={name: value for name, value in values.items() if value not in (None, [])})

        keyword = inspect.Parameter.KEYWORD_ONLY
        own = [p.replace(kind=keyword) for p in inspect.signature(command).parameters.values() if p.name != "settings"]
        shared = [
            inspect.Parameter(name, keyword, default=None, annotation=Annotated[kind | None, typer.Option(help=text)])
            for name, (kind, text) in flags.items()
        ]
        wrapper.__signature__ = inspect.Signature(own + shared)  # type: ignore[attr-defined]
        wrapper.__annotations__ = {p.name: p.annotation for p in own + shared}
        return wrapper

    return decorate
