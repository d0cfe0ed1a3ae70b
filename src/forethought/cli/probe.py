"""`forethought probe`: from labelled problems to a probe that tells right chains from wrong ones."""

from pathlib import Path
from typing import Annotated, Any

import typer

from forethought.cli.batch import BatchFlags, with_job
from forethought.cli.options import Json, StorePath, with_settings
from forethought.cli.output import note, print_json
from forethought.cli.tables import difference, print_table, share


@with_settings(only=("Model", "Prompt", "Sampling", "branches", "draw"))
@with_job(without=("dry_run", "max_cost", "workers", "ray_address", "label"))
def probe(
    task: Annotated[str, typer.Argument(metavar="TASK_OR_FILE", help="A name from `forethought tasks`, or a file.")],
    *,
    output: Annotated[Path, typer.Option(help="Write the probe here, for --verifier.")] = Path("probe.json"),
    from_vote: Annotated[bool, typer.Option("--from-vote", help="Learn from the vote, with no gold answers.")] = False,
    job: BatchFlags,
    store: StorePath = None,
    as_json: Json = False,
    settings: dict[str, Any],
) -> None:
    """Fit a probe on a local model's hidden states, to score its chains. The same command run again continues."""
    from forethought.calibration.probing import probe

    report = probe(task, output=output, from_vote=from_vote, store=store, **job.keywords(), **settings).to_dict()
    (print_json if as_json else _print)(report)
    note(f"Wrote {output}. Use it with --verifier {output}.")


def _print(report: dict[str, Any]) -> None:
    source = "the gold answers" if report["labels"] == "gold" else "the vote"
    print(f"Fitted to {report['chains']:,} chains of {report['problems']:,} problems, from {source}.")
    if not report["votes"]:
        print("No problem has a gold answer, so whether the probe helps is not known.")
        return
    print("Each problem is scored by a probe that did not see it. Intervals are 95%.\n")
    rows = [["Score", "AUROC within a question"]]
    for name, label in (("probe", "Probe"), ("logprob", "Mean log-probability")):
        if found := report["auroc"][name]:
            rows.append([label, "{:.3f} ({:.3f} to {:.3f})".format(found["value"], *found["interval"])])
    print_table(rows)
    rows = [["Branches", "Plain vote", "Weighted by log-probability", "By the probe", "Best of N"]]
    for vote in report["votes"]:
        ways = (vote[name] for name in ("logprob", "weighted", "best-of-n"))
        gains = (difference(way) if way["interval"] else "-" for way in ways)
        rows.append([str(vote["branches"]), share(vote["accuracy"]), *gains])
    print()
    print_table(rows)
