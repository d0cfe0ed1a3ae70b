"""Mini crosswords: five words across and five down, in a grid without blocks. A state is the 25 cells."""

import re
from collections.abc import Iterator

from forethought.errors import InputError
from forethought.strategies.tree.puzzle import Ask, Puzzle

SIZE = 5
BLANK = "_"
SLOTS = {
    **{f"h{n + 1}": slice(n * SIZE, (n + 1) * SIZE) for n in range(SIZE)},
    **{f"v{n + 1}": slice(n, None, SIZE) for n in range(SIZE)},
}

_CLUE = re.compile(r"(?i)([hv][1-5])\b[.:)]?\s*(\S.*)")
_ENTRY = re.compile(r"(?i)\W*([hv][1-5])\b\W*((?:[a-z] ){4}[a-z]|[a-z]+)\b")
_ROW = re.compile(r"(?im)^\W*(?:h?[1-5]\W+|[a-e][.)] )?((?:[a-z_] ?){4}[a-z_])[ *|]*$")

_RULES = "In a 5 by 5 crossword, h1 to h5 are the rows and v1 to v5 the columns. Every word has five letters."
_PROPOSE = f"{_RULES} For unfinished entries, list words that fit both the clue and the letters, the surest first."
_AT_ONCE = f"{_RULES} Give the five rows, one word to a line."
_REASONED = f"{_RULES} Think of a word for each clue, and then give the five rows."
_EXAMPLE = {
    "h1": ("The organ that pumps blood", "heart"),
    "h2": ("A glowing coal", "ember"),
    "h3": ("To mistreat", "abuse"),
    "h4": ("Sticky gum from a pine", "resin"),
    "h5": ("A fashion; a general direction", "trend"),
    "v1": ("Courage; the core", "heart"),
    "v2": ("What is left of a fire", "ember"),
    "v3": ("Insulting talk", "abuse"),
    "v4": ("Amber was once this", "resin"),
    "v5": ("To tend; to become popular", "trend"),
}
_CLUES = "Clues:\n" + "".join(f"{slot}. {clue}\n" for slot, (clue, _) in _EXAMPLE.items())
_WORDS = "Words:\n" + "".join(f"{slot}. {word}\n" for slot, (_, word) in _EXAMPLE.items())
_ROWS = "Rows:\n" + "".join(f"{word}\n" for slot, (_, word) in _EXAMPLE.items() if slot.startswith("h"))
_LISTED = """\
Clues:
h2. A glowing coal; _ _ _ _ _
h4. Sticky gum from a pine; _ _ _ _ _
v1. A large wild cat; t _ _ _ _
v3. To put off till later; _ _ l _ _
v5. A baker's loaf; _ _ _ _ d
Five-letter words:
v5. bread
h2. ember
v1. tiger
v3. delay
h4. resin

"""
_JUDGE = "Is there a five-letter word with this meaning and these letters? Say sure, likely or impossible."
_VERDICTS = """\
A seat with a back; c h a _ r: sure, chair
Frozen rain; _ q _ e _: impossible
A large body of salt water; o c e a n: sure
A sweet fruit; t a b l e: impossible
An old coin of Venice; d _ _ a _: likely
To move on hands and knees; _ r _ w _: sure, crawl
A young dog; _ _ z k _: impossible
"""


class Crossword(Puzzle[str]):
    search = "dfs"
    beam = 3
    max_depth = len(SLOTS)

    def __init__(self, text: str) -> None:
        self.clues = read_clues(text)
        self.goal = f"{_RULES}\n\n{write_clues(list(self.clues.values()))}"

    def start(self) -> str:
        return BLANK * SIZE**2

    def propose(self, state: str, count: int) -> Ask:
        left = {slot: state[cells] for slot, cells in SLOTS.items() if BLANK in state[cells]}
        clues = "".join(f"{slot}. {self.clues[slot]}; {' '.join(word)}\n" for slot, word in left.items())
        return Ask(_PROPOSE, f"{_LISTED}Clues:\n{clues}Five-letter words:\n", 16 * count, ("Clues:",), greedy=count > 1)

    def apply(self, state: str, step: str) -> str:
        if not (match := _ENTRY.match(step)):
            raise ValueError("not of the form h1. word")
        slot, word = SLOTS[match[1].lower()], match[2].replace(" ", "").lower()
        if len(word) != SIZE or not word.isascii():
            raise ValueError("not five letters")
        if any(old not in (BLANK, new) for old, new in zip(state[slot], word, strict=True)):
            raise ValueError(f"it does not fit {state[slot]}")
        cells = list(state)
        cells[slot] = word
        return "".join(cells)

    def judge(self, state: str) -> list[Ask]:
        """One ask for each entry with two letters or more. Most are as they were in the parent, and so are cached."""
        known = {slot: state[cells] for slot, cells in SLOTS.items() if state[cells].count(BLANK) < SIZE - 1}
        return [Ask(_JUDGE, f"{_VERDICTS}{self.clues[slot]}; {' '.join(word)}:") for slot, word in known.items()]

    def finished(self, state: str) -> bool:
        return BLANK not in state

    def answer(self, state: str) -> str | None:
        return None if state == self.start() else self.show(state)

    def show(self, state: str) -> str:
        return " ".join(state[start : start + SIZE] for start in range(0, SIZE**2, SIZE)).upper()

    def attempt(self, *, reasoned: bool) -> Ask:
        clues, ending = f"Clues:\n{write_clues(list(self.clues.values()))}\n", r"(?:.++\n){5}"
        if reasoned:
            opening = f"{_CLUES}{_WORDS}{_ROWS}\n{clues}Words:\n"
            return Ask(_REASONED, opening, 160, ("Clues:",), f"Rows:\n{ending}", wants="the words and then the rows")
        return Ask(_AT_ONCE, f"{_CLUES}{_ROWS}\n{clues}Rows:\n", 64, ("Clues:",), ending, wants="the five rows")

    def read(self, reply: str) -> str:
        """The five lines after "Rows:", or else the last five. A line that is not five letters is a blank row."""
        _, marked, after = reply.rpartition("Rows:")
        lines = [line for line in after.splitlines() if re.search(r"\w", line)]
        matches = map(_ROW.match, lines[:SIZE] if marked or len(lines) <= SIZE else _last_rows(lines))
        rows = [match[1].replace(" ", "").lower() if match else BLANK * SIZE for match in matches]
        if (grid := "".join(rows).ljust(SIZE**2, BLANK)) == self.start():
            raise ValueError("no rows")
        return grid

    def agreement(self, a: str, b: str) -> float:
        return sum(x == y and x.isalpha() for x, y in zip(a, b, strict=True))

    def gold_for(self, given: str | None) -> str | None:
        if given and sum(map(str.isalpha, given)) != SIZE**2:
            raise InputError("Its answer is not 25 letters. Give the five rows, as in 'AGEND MOTOR ARTSY SALLE SLEER'.")
        return given

    def grade(self, answer: str, gold: str) -> bool:
        return shares_right(answer, gold)[0] == 1


def read_clues(text: str) -> dict[str, str]:
    """Ten lines: each with its entry's name, as in "h1. A tree", or else the rows' clues and then the columns'."""
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    named = {match[1].lower(): match[2] for line in lines if (match := _CLUE.fullmatch(line))}
    if named.keys() == SLOTS.keys():
        return {slot: named[slot] for slot in SLOTS}
    if len(lines) == len(SLOTS) and not named:
        return dict(zip(SLOTS, lines, strict=True))
    raise InputError("A crossword needs ten clues, one to a line: h1 to h5 and v1 to v5, as in 'h1. A tree'.")


def write_clues(clues: list[str]) -> str:
    return "\n".join(f"{slot}. {clue}" for slot, clue in zip(SLOTS, clues, strict=True))


def shares_right(answer: str, gold: str) -> tuple[float, float]:
    """The shares of the letters and of the words that an answer has right."""
    given, wanted = (re.sub(r"[^a-z_]", "", text.lower()).ljust(SIZE**2, BLANK)[: SIZE**2] for text in (answer, gold))
    letters = sum(a == b for a, b in zip(given, wanted, strict=True))
    return letters / SIZE**2, sum(given[cells] == wanted[cells] for cells in SLOTS.values()) / len(SLOTS)


def _last_rows(lines: list[str]) -> Iterator[str]:
    """With no heading to go by: the entries named h1 to h5, or else the last lines that look like rows."""
    named = {match[1].lower(): match[2] for line in lines if (match := _ENTRY.match(line))}
    rows = [line for line in lines if _ROW.match(line)]
    yield from (named.get(f"h{n}", "") for n in range(1, SIZE + 1)) if "h2" in named else rows[-SIZE:]
