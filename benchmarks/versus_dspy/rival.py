"""One DSPy optimiser on one task and seed, which `run.py` starts in DSPy's environment: rival.py JOB RESULT"""

import json
import sys
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import dspy
from dspy.propose import GroundedProposer
from dspy.utils.exceptions import AdapterParseError
from scoring import MAX_TOKENS, is_right

FORMAT_TOKENS = 24  # on top of a call's limit, for the markers that DSPy has the model write
THREADS = 16


class Metered(dspy.LM):
    """As in Forethought's search, a repeated call is free, and no call starts once the budget is spent."""

    def __init__(self, job, accounts, **options):
        server = {"api_base": job["url"], "api_key": "unused", "timeout": 3600, "seed": job["seed"]}
        super().__init__("openai/plain", cache=False, num_retries=0, **server, **options)
        self.accounts = lambda: accounts  # a function, so that copies of this model share them

    def copy(self, **options):
        """With a seed for each of DSPy's fresh draws, the server's store gives a resumed run the same replies."""
        return super().copy(**options | ({"seed": options["rollout_id"]} if "rollout_id" in options else {}))

    def __call__(self, prompt=None, **options):
        accounts, key = self.accounts(), repr((prompt, options, self.kwargs.get("seed")))
        if key not in accounts.paid and sum([*accounts.paid.values()]) >= accounts.budget:
            raise RuntimeError("The budget is spent.")
        try:
            with dspy.track_usage() as tracker:
                reply = super().__call__(prompt, **options)
        except Exception as error:
            accounts.failures.append(f"{type(error).__name__}: {error}"[:300])
            raise
        accounts.paid[key] = tokens = sum(usage["total_tokens"] for usage in tracker.get_total_tokens().values())
        accounts.example.tokens = getattr(accounts.example, "tokens", 0) + tokens
        return reply


class Accounts:
    def __init__(self, budget):
        self.budget, self.paid, self.example = budget, {}, threading.local()
        self.failures = []  # of the server. DSPy's optimisers would score them as wrong answers


class ModelThenSolve(dspy.Module):
    def __init__(self):
        modelling = "Write the equations that model the problem, without solving them."
        self.model = dspy.Predict(dspy.Signature("question -> equations", modelling))
        solving = dspy.Signature("question, equations -> answer", "Solve the problem, given its equations.")
        self.solve = dspy.ChainOfThought(solving)

    def forward(self, question):
        return self.solve(question=question, equations=self.model(question=question).equations)


def classifier(labels):
    """With a `Literal` for the answer's type, DSPy would list the labels three times in every prompt."""
    fields = {
        "question": (str, dspy.InputField()),
        "answer": (str, dspy.OutputField(desc=f"One of: {', '.join(labels)}")),
    }
    return dspy.Predict(dspy.Signature(fields, "Classify the bank customer's message by intent."))


def metric(example, prediction, trace=None):
    return is_right(prediction.answer, example.answer)


def lenient(propose):
    """A small model may write a proposal that cannot be parsed, which would end MIPROv2. It keeps the instruction."""

    def proposing(proposer, program, predictor, **options):
        try:
            return propose(proposer, program=program, predictor=predictor, **options)
        except (AdapterParseError, RuntimeError):
            return predictor.signature.instructions

    return proposing


def compiled(job, accounts):
    program = classifier(job["labels"]) if job["task"] == "banking77" else ModelThenSolve()
    train, validation = (
        [dspy.Example(question=row["question"], answer=row["gold"]).with_inputs("question") for row in job[split]]
        for split in ("train", "validation")
    )
    shots = {"max_bootstrapped_demos": min(job["shots"], 4), "max_labeled_demos": job["shots"]}
    if job["optimiser"] == "BootstrapFewShot":
        return dspy.BootstrapFewShot(metric, max_errors=10**6, **shots).compile(program, trainset=train + validation)
    GroundedProposer.propose_instruction_for_predictor = lenient(GroundedProposer.propose_instruction_for_predictor)
    writer = Metered(job, accounts, temperature=0.7, max_tokens=300)
    optimiser = dspy.MIPROv2(
        metric, writer, auto=None, num_candidates=3, num_threads=THREADS, max_errors=10**6, seed=job["seed"], **shots
    )
    # Once the budget is spent its trials fail and score 0, so it returns the best of those that were paid for.
    small = {"minibatch": False, "program_aware_proposer": False, "view_data_batch_size": len(train)}
    return optimiser.compile(program, trainset=train, valset=validation, num_trials=20, **small)


def main():
    job = json.loads(Path(sys.argv[1]).read_text())
    accounts = Accounts(job["budget"])
    model = Metered(job, accounts, temperature=0, max_tokens=MAX_TOKENS[job["task"]] + FORMAT_TOKENS)
    dspy.configure(lm=model, adapter=getattr(dspy, job["adapter"])())
    program = compiled(job, accounts)
    spent, accounts.budget = sum(accounts.paid.values()), float("inf")

    def tested(row):
        """A reply that cannot be parsed is wrong. A failure of the server ends the run."""
        accounts.example.tokens = 0
        try:
            return int(is_right(program(question=row["question"]).answer, row["gold"])), accounts.example.tokens, 0
        except (AdapterParseError, ValueError):
            return 0, accounts.example.tokens, 1

    with ThreadPoolExecutor(THREADS) as pool:
        right, tokens, unparsed = zip(*pool.map(tested, job["test"]), strict=True)
    if not (spent and all(tokens)):
        sys.exit(f"Some of DSPy's calls were not counted. {' '.join(accounts.failures[:1])}")
    result = {"right": right, "tokens": tokens, "spent": spent, "unparsed": sum(unparsed), "version": dspy.__version__}
    result["failed_calls"] = Counter(accounts.failures)
    result["instructions"] = [step.signature.instructions for step in program.predictors()]
    result["demonstrations"] = [len(step.demos) for step in program.predictors()]
    Path(sys.argv[2]).write_text(json.dumps(result))


if __name__ == "__main__":
    main()
