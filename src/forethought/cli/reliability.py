"""`forethought reliability`: fit each answer's probability, and an error rate to abstain by."""

from pathlib import Path
from typing import Annotated, Any

import typer

from forethought.cli.options import Json, StorePath, with_settings
from forethought.cli.output import note, print_json
from forethought.cli.tables import print_table, share


@with_settings(only=("strategy", "Votes", "allocator", "error_rate", "error_confidence", "seed"))
def reliability(
    pool: Annotated[str, typer.Argument(metavar="POOL", help='A pool file, or a run by its id or "latest".')],
    *,
    output: Annotated[Path | None, typer.Option(help="Write the calibration here, for --calibration.")] = None,
    plot: Annotated[Path | None, typer.Option(help="Draw the reliability plot here: .png, .svg or .pdf.")] = None,
    store: StorePath = None,
    as_json: Json = False,
    settings: dict[str, Any],
) -> None:
    """Fit the chance that a vote's answer is right, from recorded samples. Votes are held as in the run by default."""
    from forethought.calibration.reliability import reliability

    report = reliability(pool, output=output, plot=plot, store=store, **settings).to_dict()
    for text in report["notes"]:
        note(text)
    (print_json if as_json else _print)(report)
    for path in filter(None, (output, plot)):
        note(f"Wrote {path}.")


def _print(report: dict[str, Any]) -> None:
    print_table(
        [
            ["Votes", report["voting"]],
            ["Problems", f"{report['problems']:,}, of which {share(report['accuracy'])} are answered rightly"],
        ]
    )
    rows = [["On held-out problems", "Calibration error", "Brier score", "AUROC"]]
    for name, label in (("probability", "Probability"), ("agreement", "Agreement, if read as one")):
        figures = (report[name][figure] for figure in ("ece", "brier", "auroc"))
        rows.append([label, *("-" if figure is None else f"{figure:.3f}" for figure in figures)])
    print()
    print_table(rows)
    if held := report["guarantee"]:
        print(
            f"\nFrom a probability of {share(held['threshold'])} up, at most {100 * held['error_rate']:g}% of answers "
            f"are wrong, at {100 * held['confidence']:g}% confidence.\nCoverage is {share(held['coverage'])}: "
            f"{held['answered']:,} of {held['held_out']:,} held-out problems are answered, {held['wrong']:,} wrongly."
        )
