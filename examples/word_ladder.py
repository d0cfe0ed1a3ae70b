"""A puzzle of your own, searched as a tree and compared with one chain of thought and with a vote."""

from pathlib import Path

import forethought

DATA = Path(__file__).parent / "data"
WORDS = set((DATA / "words.txt").read_text().split())


def distance(a, b):
    return sum(x != y for x, y in zip(a, b, strict=True))


class Ladder(forethought.Puzzle):
    """A question is two words, as in "cold warm". A state is the words so far."""

    def __init__(self, question):
        self.first, self.last = question.lower().split()
        self.goal = f"Turn {self.first} into {self.last}. Each step is an English word with one letter changed."

    def start(self):
        return (self.first,)

    def propose(self, state, count):
        request = f"{self.goal} List {count} words that differ from {state[-1]} in one letter, one to a line."
        return forethought.Ask(request, f"From bell:\nball\nbelt\nsell\n\nFrom {state[-1]}:\n", stop=("\n\n",))

    def apply(self, state, step):
        word = step.lower()
        return (*state, word) if word in WORDS and word not in state and distance(word, state[-1]) == 1 else None

    def judge(self, state):
        return -distance(state[-1], self.last)  # plain code, so judging costs no tokens

    def finished(self, state):
        return state[-1] == self.last

    def check(self, state):
        return True  # `apply` allows only legal steps

    def show(self, state):
        return " -> ".join(state)


if __name__ == "__main__":
    for strategy in ("cot", "vote", "tree"):
        run = forethought.evaluate(DATA / "ladders.csv", task=Ladder, strategy=strategy, max_tokens=150)
        print(f"{strategy}: {run.accuracy:.0%} solved")
