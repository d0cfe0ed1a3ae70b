"""Has the model write the steps of solved examples that come without any."""

from collections.abc import Sequence
from dataclasses import replace

from forethought.records import Exemplar
from forethought.strategies.tree.asking import Asker
from forethought.strategies.tree.puzzle import Ask, lines_of

MOST_STEPS = 6

_EXPLAIN = (
    "Problem:\n{question}\n\nIts solution:\n{solution}\n\n"
    "List the few steps that lead from the problem to this solution, one short sentence to a line."
)


async def with_steps(asker: Asker, exemplars: Sequence[Exemplar]) -> list[Exemplar]:
    bare = [exemplar for exemplar in exemplars if not exemplar.reasoning]
    drawn = await asker.samples([(_ask(exemplar), range(1)) for exemplar in bare])
    written = {
        exemplar: "\n".join(lines_of(samples[0].text)[:MOST_STEPS])
        for exemplar, samples in zip(bare, drawn, strict=True)
        if samples
    }
    return [replace(exemplar, reasoning=written.get(exemplar, exemplar.reasoning)) for exemplar in exemplars]


def _ask(exemplar: Exemplar) -> Ask:
    request = _EXPLAIN.format(question=exemplar.question, solution=exemplar.program or exemplar.answer)
    ending = rf"(?:\S[^\n]*+\n++){{{MOST_STEPS}}}"
    return Ask(request, "1.", 40 * MOST_STEPS, ("```",), ending, greedy=True, wants="the steps")
