"""`forethought compare`: one call, never thinking, early exit, the ladder and a cascade side by side."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from forethought.cli.batch import BatchFlags, with_job
from forethought.cli.options import Json, StorePath, with_settings
from forethought.cli.output import plain, print_json
from forethought.cli.tables import difference, duration, print_table, share

if TYPE_CHECKING:
    from forethought.evaluation.alternatives import Alternatives

_GROUPS = ("Model", "Cheap model", "Cascade", "Early exit", "Verifier", "Prompt", "Sampling")


@with_settings(only=(*_GROUPS, "settle_threshold", "draw", "max_branches", "sandbox", "trust_workflow"))
@with_job(without=("dry_run", "label"))
def compare(
    source: Annotated[str, typer.Argument(metavar="TASK_OR_FILE", help="A name from `forethought tasks`, or a file.")],
    *,
    max_loss: Annotated[float, typer.Option(help="The accuracy that a cheaper way may lose. 0.02 is 2 points.")] = 0.02,
    job: BatchFlags,
    store: StorePath = None,
    as_json: Json = False,
    settings: dict[str, Any],
) -> None:
    """Find the cheapest way to keep one call's accuracy on your problems."""
    from forethought.evaluation import alternatives

    found = alternatives.compare(source, max_loss=max_loss, store=store, **job.keywords(), **settings)
    if as_json:
        print_json(found.to_dict())
    else:
        _print(found)


def _print(found: "Alternatives") -> None:
    first, best = found.rows[0], found.recommended
    rows = [["", "Accuracy", "Against one call (95%)", "Prompt", "Generated", "Per 1,000", "Latency", "Answered by"]]
    for row in found.rows:
        rows.append(
            [
                row.name,
                share(row.accuracy),
                difference(
                    None if row is first else {"difference": row.difference, "interval": row.difference_interval}
                ),
                f"{row.prompt_tokens:,.0f}",
                f"{row.generated_tokens:,.0f}",
                "-" if row.money is None else f"{1000 * row.money:,.3f}",
                "-" if row.latency is None else duration(row.latency),
                ", ".join(f"{rung} {part:.0%}" for rung, part in row.rungs.items()),
            ]
        )
    print_table(rows)
    print(f"\nTokens are means over {first.problems:,} problems, and money is for 1,000 of them.")
    for text in found.notes:
        print(plain(text))
    if best is first:
        verdict = f"nothing cheaper stayed within {100 * found.max_loss:g} points of one call"
    elif found.cost == "money":
        verdict = f"{(best.money or 0) / (first.money or 1):.0%} of the cost of one call"
    else:
        own, usual = (row.prompt_tokens + row.generated_tokens for row in (best, first))
        verdict = f"{best.main_tokens / (first.main_tokens or 1):.0%} of what the main model generates in one call, "
        verdict += f"and {own / usual:.0%} of all the tokens"
    print(plain(f"Deploy: {best.flags}  ({verdict})"))
