"""`forethought calibrate`: how well signals predict success, and the allocator that follows from them."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from forethought.cli.answers import GraderSpec, KeySpec, KindName, Tolerance
from forethought.cli.options import Json, StorePath
from forethought.cli.output import note, plain, print_json
from forethought.cli.tables import print_table

Data = dict[str, Any]


def _several(metavar: str, text: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=f"{text} Repeatable.")


def calibrate(
    sources: Annotated[
        list[str], typer.Argument(metavar="SOURCE...", help="Tasks with a stored vote, stored runs, or pool files.")
    ],
    *,
    test: Annotated[list[str] | None, _several("SOURCE", "Report on this, in place of cross-validating.")] = None,
    model: Annotated[str | None, typer.Option(help="Whose runs a task stands for. Default: the latest's.")] = None,
    branches: Annotated[int | None, typer.Option(metavar="K", help="Use K samples a problem.")] = None,
    signals: Annotated[list[str] | None, _several("RUN", "A run of `signals`. Default: the latest that fits.")] = None,
    output: Annotated[Path | None, typer.Option(metavar="FILE.json", help="Save the fitted allocator.")] = None,
    method: Annotated[
        str,
        typer.Option(help="The one to save: constant, length, single, isotonic, linear, trees, trees-n or probe."),
    ] = "linear",
    feature: Annotated[str | None, typer.Option(help="For single and isotonic. Default: the best signal.")] = None,
    features: Annotated[
        list[str] | None, _several("A,B", "The signals to fit on, as in 'mine,entropy_*'. Default: all.")
    ] = None,
    risk: Annotated[float | None, typer.Option(help="Hoeffding's bound on a wrong majority. Default: 0.2.")] = None,
    shrinkage: Annotated[float | None, typer.Option(help="Of a success rate, towards 1/2. Default: 0.1.")] = None,
    mean_branches: Annotated[
        float | None, typer.Option(help="Share out this many branches a problem, in place of Hoeffding's bound.")
    ] = None,
    allocator: Annotated[list[str] | None, _several("FILE", "Also score this file, or FILE.py:function.")] = None,
    signal: Annotated[list[str] | None, _several("FILE.py:NAME", "A signal of your own.")] = None,
    folds: Annotated[int, typer.Option(help="Of the cross-validation.")] = 5,
    seed: Annotated[int, typer.Option(help="Of the folds and the shuffles.")] = 0,
    table: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the join as .csv or .parquet.")] = None,
    figures: Annotated[Path | None, typer.Option(metavar="DIR", help="Write the figures to this folder.")] = None,
    formats: Annotated[list[str] | None, _several("FORMAT", "Of figures: png (default), svg, pdf.", "--format")] = None,
    kind: KindName = None,
    key: KeySpec = None,
    tolerance: Tolerance = None,
    grader: GraderSpec = None,
    store: StorePath = None,
    as_json: Json = False,
) -> None:
    """Join signals with a fixed vote, compare allocators on held-out problems, and save one."""
    options = {name: value for name, value in locals().items() if value is not None and name != "as_json"}
    from forethought.calibration import command
    from forethought.cli.progress import ProgressBar

    study = command.calibrate(**options, reporter=ProgressBar())
    if as_json:
        print_json(study.to_dict())
    else:
        print_study(study.to_dict())
        for path in study.files:
            note(f"Wrote {path}.")


def print_study(study: Data) -> None:
    how = f"{study['folds']} folds" if study["folds"] else f"fitted on {', '.join(study['fitted_on'])}"
    print(plain(", ".join(study["reported_on"]) + (f" with {study['model']}" if study["model"] else "")))
    if study["runs"]:
        print(f"Runs: {', '.join(study['runs'])}")
    failed = f", {study['failed']:,} failed" if study["failed"] else ""
    status = "" if study["status"] in (None, "finished") else f" of a run that is {study['status']}"
    print(
        f"{study['problems']:,} problems{status}{failed}, {study['voted_problems']:,} in votes of {study['branches']}; "
        f"{study['success_rate']:.1%} of samples are right; {plain(how)}. Intervals are 95%."
    )
    for rows in ([*table(study)] for table in (_signals, _features, _allocators, _ballots)):
        if len(rows) > 1:
            print()
            print_table(rows)


def _signals(study: Data) -> Iterator[list[str]]:
    yield ["Signal", "AUROC", "Spearman with success", "Spearman with branches needed"]
    for row in study["signals"]:
        yield [row["name"], _show(row["auroc"]), *(_show(row[f"spearman_{y}"], "+.2f") for y in ("success", "needed"))]


def _features(study: Data) -> Iterator[list[str]]:
    yield ["Feature (linear fit)", "AUROC that it adds to all the others", "To the question's length alone"]
    for row in study["features"]:
        yield [row["name"], _show(row["auroc_added"], "+.3f"), _show(row["auroc_over_length"], "+.3f")]


def _allocators(study: Data) -> Iterator[list[str]]:
    yield ["Allocator", "AUROC", "Over length", "Brier", "Branches", "Accuracy", "Points over fixed N"]
    for row in study["allocators"]:
        yield [
            row["name"],
            _show(row["auroc"]),
            _show(row["auroc_over_length"], "+.2f"),
            f"{row['brier']['value']:.3f}" if row["brier"] else "-",
            f"{row['mean_branches']:.1f}",
            f"{row['accuracy']['value']:.1%}",
            _show(row["gain_over_fixed"], "+.1f", 100),
        ]


def _ballots(study: Data) -> Iterator[list[str]]:
    yield [f"Trust in a sample ({study['method']})", "Samples", "AUROC", "Brier"]
    for row in study["ballots"]:
        yield [row["name"], f"{row['samples']:,}", _show(row["auroc"]), _show(row["brier"], ".3f")]


def _show(figure: Data, form: str = ".2f", scale: float = 1) -> str:
    if figure["value"] is None:
        return "-"
    form = form.replace(".", "z.")  # no minus sign before a zero
    value, *ends = (format(scale * number, form) for number in [figure["value"], *(figure["interval"] or ())])
    return f"{value} ({ends[0]} to {ends[1]})" if ends else value
