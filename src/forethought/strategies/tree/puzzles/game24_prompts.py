"""Every word that the Game of 24 says to a model. No example is among the puzzles that are tested on."""

GOAL = "Use each of the numbers {numbers} once, with + - * and /, to make 24. An attempt shows the numbers left."

PROPOSE = "List different moves on the way to 24. A move joins two of the numbers with + - * or /."


def _lists(examples: dict[str, str]) -> str:
    return "".join(f"Numbers: {numbers}\n" + moves.replace(" ", "\n") + "\n" for numbers, moves in examples.items())


# By how many numbers are left. A small model copies the kinds of move, so these are the kinds that most often pay.
MOVES = {
    4: _lists(
        {
            "11 7 5 4": "11-7=4 11+7=18 11-5=6 11+5=16 11*5=55 11-4=7 7-5=2 7*4=28",
            "12 4 4 3": "12-4=8 12+4=16 12*4=48 12-3=9 4-4=0 4*3=12 4-3=1 4+3=7",
            "13 9 6 1": "13-9=4 13+9=22 13-6=7 13+6=19 13*6=78 13-1=12 9-6=3 9*1=9",
            "10 10 7 2": "10-10=0 10+10=20 10-7=3 10+7=17 10*7=70 10-2=8 10*2=20 7*2=14",
            "13 8 6 3": "13-8=5 13+8=21 13-6=7 13+6=19 13*6=78 13-3=10 8-6=2 8*3=24",
        }
    ),
    3: _lists(
        {
            "13 7 2": "13+7=20 13-7=6 13+2=15 13-2=11 13*2=26 7+2=9 7-2=5 7*2=14",
            "30 9 4": "30+9=39 30-9=21 30+4=34 30-4=26 30*4=120 9+4=13 9-4=5 9*4=36",
            "8 8 2": "8+8=16 8-8=0 8*8=64 8/8=1 8+2=10 8-2=6 8*2=16 8/2=4",
            "6 5 3": "6+5=11 6-5=1 6+3=9 6-3=3 6*3=18 5+3=8 5-3=2 5*3=15",
        }
    ),
    2: _lists(
        {
            "14 2": "14+2=16 14-2=12 14*2=28 14/2=7",
            "9 4": "9+4=13 9-4=5 9*4=36 9/4=9/4",
            "12 (2/3)": "12+(2/3)=38/3 12-(2/3)=34/3 12*(2/3)=8 12/(2/3)=18",
        }
    ),
}

# The label comes first, so that one forward pass gives it. The reason after it is for the examples to teach by.
VERDICTS = {
    3: (
        "Can the three numbers make exactly 24 with + - * and /? Say sure, likely or impossible.",
        """\
2 4 8: sure, (8+4)*2=24
7 12 91: impossible
3 5 9: sure, 3*5+9=24
1 1 5: impossible
5 7 9: likely
4 7 13: sure, 4+7+13=24
9 13 60: impossible
2 3 10: sure, (10-2)*3=24
0 5 11: impossible
2 5 9: likely
4 5 11: sure, (11-5)*4=24
10 11 143: impossible
""",
    ),
    2: (
        "Can the two numbers make exactly 24 with one of + - * /? Say sure or impossible.",
        """\
6 11: impossible
6 9: impossible
2 12: sure, 2*12=24
13 48: impossible
2 48: sure, 48/2=24
3 8: sure, 3*8=24
3 3: impossible
10 14: sure, 10+14=24
44 108: impossible
4 28: sure, 28-4=24
5 15: impossible
4 20: sure, 4+20=24
9 33: sure, 33-9=24
13 21: impossible
2 11: impossible
4 6: sure, 4*6=24
""",
    ),
}

DELIBERATE = "Can the numbers make exactly 24 with + - * and /? Try a few ways, then say sure, likely or impossible."
TRIALS = """\
3 8: 8+3=11, 8-3=5, 8*3=24, sure
6 11: 11+6=17, 11-6=5, 11*6=66, impossible
10 14: 14+10=24, sure
4 28: 28+4=32, 28-4=24, sure
13 48: 48+13=61, 48-13=35, 48*13=624, impossible
3 5 9: 3+5+9=17, 3*5+9=24, sure
5 7 9: 5+7+9=21, 5*7-9=26, likely
7 12 91: 91-12-7=72, 91/7+12=25, impossible
1 1 5: 1+1+5=7, (1+1)*5=10, impossible
"""

SOLVE = "Use each of the four numbers once, with + - * and /, to make 24."
SOLVED = {
    "1 3 5 8": ("5+1=6, left 3 6 8", "6-3=3, left 3 8", "8*3=24, left 24", "8*(5+1-3)"),
    "2 3 7 13": ("7*2=14, left 3 13 14", "13-3=10, left 10 14", "14+10=24, left 24", "7*2+13-3"),
    "3 3 6 10": ("10-3=7, left 3 6 7", "7-3=4, left 4 6", "6*4=24, left 24", "6*(10-3-3)"),
    "2 5 6 12": ("6*5=30, left 2 12 30", "12/2=6, left 6 30", "30-6=24, left 24", "6*5-12/2"),
    "4 5 7 11": ("11-7=4, left 4 4 5", "5*4=20, left 4 20", "20+4=24, left 24", "5*4+11-7"),
}
CHAINS = "".join(
    f"Numbers: {numbers}\n{a}\n{b}\n{c}\nAnswer: {whole}\n" for numbers, (a, b, c, whole) in SOLVED.items()
)
ANSWERS = "".join(f"Numbers: {numbers}\nAnswer: {steps[-1]}\n" for numbers, steps in SOLVED.items())
