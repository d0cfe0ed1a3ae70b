import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from forethought.report.maths import Typesetter

PIECES = [
    "$",
    "$$",
    r"\(",
    r"\)",
    r"\[",
    r"\]",
    "{",
    "}",
    r"\frac",
    r"\text{",
    r"\left(",
    "^",
    "x",
    "12",
    " ",
    "\n",
    "`",
]


def source(part, typesetter):
    shape, *runs = part
    return typesetter.shapes[shape][0].translate(dict(enumerate(runs, 0xE000)))


def formulas(text):
    typesetter = Typesetter()
    return [source(part, typesetter) for part in typesetter.prose(text) if not isinstance(part, str)]


@pytest.mark.parametrize(
    "latex",
    [
        "$x$",
        "$5$",
        "$2 + 2 = 4$",
        "$ x + 1 = 2 $",
        r"$\$5 \times 3$",
        "$a^2 +\nb^2$",
        r"\(a\)",
        "\\[\na \\\\[2pt] b\n\\]",
        "$$a$$",
        r"\boxed{\frac{1}{\sqrt{2}}}",
        r"\begin{align*} a &= \begin{cases} 1 \end{cases} \end{align*}",
    ],
)
def test_maths_is_found_beside_money(latex):
    assert formulas(f"She pays $4 for it, so {latex} holds and $6 is left.") == [latex]


@pytest.mark.parametrize(
    "text",
    [
        "$5 and $6",
        "$5+$6=$11",
        "from $5-$10, or $1,000/$2,000",
        "2*$5=$<<2*5=10>>10",
        "$.50*2=$<<.5*2=1>>1",
        "5$ and 6$",
        "$5 for one and 6$ for two",
        "| $ 1,200 | $ ( 30 ) | $ 4 |",
        r"\$x and y\$",
        "`$x$`",
        "```sh\necho $a$b\n```",
    ],
)
def test_money_and_code_are_not_maths(text):
    assert formulas(text) == []


@given(st.lists(st.sampled_from(PIECES), max_size=30).map("".join) | st.text())
def test_no_text_is_lost(text):
    typesetter = Typesetter()
    for parts in (typesetter.prose(text), typesetter.answer(text)):
        assert "".join(part if isinstance(part, str) else source(part, typesetter) for part in parts) == text


def test_formulas_that_differ_in_numbers_and_letters_share_a_shape():
    typesetter = Typesetter()
    assert len(typesetter.prose(r"$3 \times 4 = 12$, $x + 1.5 \times y - 2$")) == 5
    assert len(typesetter.shapes) == 1


def test_links_styles_and_large_boxes_are_dropped():
    typesetter = Typesetter()
    text = r"$\href{javascript:0}{x} \style{position:fixed}{y} \color{red} \class{badge}{z} \hspace{9999em}$"
    assert formulas(text) == [text]
    typesetter.prose(text)
    [(_, tree)] = typesetter.shapes
    assert not any(word in json.dumps(tree) for word in ("href", '"style', "color", "class", "9999"))


@pytest.mark.parametrize(
    "text",
    [
        pytest.param(r"$\def\a{\a\a}\a$", id="macro"),
        pytest.param(r"$\newcommand{\a}[999999999]{x}\a$", id="arguments"),
        pytest.param("$" + "{" * 900 + "x" + "}" * 900 + "$", id="deep"),
        pytest.param("$" + "x+" * 100_000 + "x$", id="long"),
        *(
            pytest.param(opener * 50_000, id=opener)
            for opener in (r"\[", r"\(", r"\boxed{", r"\begin{align}", "$1 ", "$ ", r"\$ ")
        ),
        pytest.param("$ " + "a " * 100_000, id="unclosed"),
        pytest.param("$1" + " abc" * 100_000, id="words"),
    ],
)
def test_hostile_latex_stays_text(text):
    assert Typesetter().prose(text) == [text]
