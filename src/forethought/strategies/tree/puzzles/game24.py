"""The Game of 24: join four numbers with + - * / to make 24, two at a time.

The model writes each move and its result. Code keeps the table, so no token is spent on the numbers that are left.
Every prompt is a fixed run of examples and then a few tokens of its own, so the engine computes little but those.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from fractions import Fraction
from itertools import permutations

from forethought.strategies.tree.puzzle import Ask, Puzzle, lines_of
from forethought.strategies.tree.puzzles import game24_prompts as prompts
from forethought.strategies.tree.puzzles.arithmetic import (
    OPERATIONS,
    TARGET,
    fault_in,
    read_numbers,
    read_step,
    stated_expression,
)

LINE_TOKENS = 16


@dataclass(frozen=True, slots=True)
class Table:
    numbers: tuple[Fraction, ...]  # the smallest first
    sources: tuple[str, ...] = field(compare=False)  # the expression that gave each


class Game24(Puzzle[Table]):
    max_depth = 3

    def __init__(self, text: str) -> None:
        self.numbers = read_numbers(text)
        self.goal = prompts.GOAL.format(numbers=" ".join(map(str, self.numbers)))

    def start(self) -> Table:
        return _table([(Fraction(number), str(number)) for number in self.numbers])

    def propose(self, state: Table, count: int) -> Ask:
        opening = f"{prompts.MOVES[len(state.numbers)]}Numbers: {_spelt(state.numbers[::-1])}\n"
        return Ask(prompts.PROPOSE, opening, LINE_TOKENS * count, ("Numbers",), greedy=count > 1)

    def apply(self, state: Table, step: str) -> Table:
        a, sign, b = read_step(step, state.numbers)
        rest = list(zip(state.numbers, state.sources, strict=True))
        left, right = (rest.pop([number for number, _ in rest].index(operand))[1] for operand in (a, b))
        return _table([*rest, (OPERATIONS[sign](a, b), f"({left} {sign} {right})")])

    def judge(self, state: Table) -> Ask:
        request, examples = prompts.VERDICTS[len(state.numbers)]
        return Ask(request, f"{examples}{_spelt(state.numbers)}:")

    def deliberate(self, state: Table) -> Ask:
        return Ask(prompts.DELIBERATE, f"{prompts.TRIALS}{_spelt(state.numbers)}:", 64, ("\n",))

    def finished(self, state: Table) -> bool:
        return len(state.numbers) == 1

    def check(self, state: Table) -> bool:
        return fault_in(self.answer(state) or "", self.numbers) is None

    def answer(self, state: Table) -> str | None:
        return state.sources[0][1:-1] if self.finished(state) else None

    def show(self, state: Table) -> str:
        return _spelt(state.numbers)

    def moves(self, state: Table) -> Iterator[str]:
        """One way to each next table."""
        reached = set()
        for a, b in permutations(state.numbers[::-1], 2):
            for sign, operation in OPERATIONS.items():
                if (b or sign != "/") and (move := (frozenset((a, b)), operation(a, b))) not in reached:
                    reached.add(move)
                    yield f"{_spelt((a,))}{sign}{_spelt((b,))}={operation(a, b)}"

    def attempt(self, *, reasoned: bool) -> Ask:
        examples, lead = (prompts.CHAINS, "\n") if reasoned else (prompts.ANSWERS, "\nAnswer:")
        opening = f"{examples}Numbers: {self.show(self.start())}{lead}"
        wants = "the steps and the line of the answer" if reasoned else "the expression"
        ending = r"Answer:.*\n|(?:.++\n){4}" if reasoned else r"\S *\n"  # a chain of more than three steps is lost
        return Ask(prompts.SOLVE, opening, 96 if reasoned else 40, ("Numbers",), ending, wants=wants)

    def read(self, reply: str) -> Table:
        """A chain whose steps are legal and reach 24 has solved the puzzle, whatever it then states."""
        state = self.start()
        for line in lines_of(reply):
            with suppress(ValueError):
                state = self.apply(state, line)
        if state.numbers == (Fraction(TARGET),):
            return state
        if not (expression := stated_expression(reply)):
            raise ValueError("no expression")
        return Table((Fraction(TARGET),), (f"({expression})",))  # as claimed: `check` reads only the expression

    def gold_for(self, given: str | None) -> str:
        return str(TARGET)

    def grade(self, answer: str, gold: str) -> bool:
        return fault_in(answer, self.numbers) is None


def _table(entries: list[tuple[Fraction, str]]) -> Table:
    entries = sorted(entries)
    return Table(tuple(number for number, _ in entries), tuple(source for _, source in entries))


def _spelt(numbers: tuple[Fraction, ...]) -> str:
    return " ".join(str(n) if n.denominator == 1 and n >= 0 else f"({n})" for n in numbers)
