import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from forethought.report.markdown import HELD, markdown

PIECES = [*"*_`|$#>-+ \n\\<&", "**", "```", "\n\n", "| a | b |\n", "|-|-|\n", "1. ", "7", "x", "$y^2$", "[a](b)", HELD]
TAGS = {"p", "span", "em", "strong", "code", "pre", "hr", "blockquote", "ul", "ol", "li"}
TAGS |= {"table", "thead", "tbody", "tr", "th", "td", *(f"h{level}" for level in range(1, 7))}


def shown(parts, marked=False):
    """Its text, with a formula as its source; or with `marked`, as HTML."""

    def one(part):
        if isinstance(part, str) or isinstance(part[1], list):
            return part if isinstance(part, str) else part[0]
        tag, attributes, *children = part
        assert tag in TAGS and attributes.keys() <= {"style", "title"}
        said = attributes.get("title", "") + "".join(re.findall('"(.*)"', attributes.get("style", "")))
        return f"<{tag}>{said}{shown(children, marked)}</{tag}>" if marked else said + shown(children)

    return "".join(map(one, parts))


@pytest.mark.parametrize(
    ("text", "html"),
    [
        ("**So:** *$x$* is `a*b`", "<p><strong>So:</strong> <em>$x$</em> is <code>a*b</code></p>"),
        ("这是**重点**内容", "<p>这是<strong>重点</strong>内容</p>"),
        ("12\n+ 30", "<p>12</p><ul><li>+ <span>30</span></li></ul>"),
        ("```py\n  a = $x$ * 2*3\n```", "<pre>py  a = $x$ * 2*3\n</pre>"),
    ],
)
def test_markdown_is_drawn(text, html):
    assert shown(markdown(text), marked=True) == html


@pytest.mark.parametrize(
    "text",
    [
        "16*2=<<16*2=32>>32",
        "2*π*r, (a+b)*(c+d)*-e and 2**3 + 4**2",
        "5 *3 + 2* 4 and $a$*$b$*$c$",
        r"__init__, _a_, \{1\}, &lt; and *",
        "for x in y: *\n    indented",
        "[a](javascript:0) ![b](x.png) <b>c</b> <http://d> *",
        "\\[\n\\nosuch{a}\n- b *c*\n\\]",
        "| a |\n|---|\n| one | too many |",
        "x + y\n>= 2\n  > 0\n>>> f(2)",
        "# of eggs = 9 * 2\n#### 18",
    ],
)
def test_arithmetic_code_links_and_whatever_would_be_lost_stay_as_written(text):
    assert shown(markdown(text)) == text


@settings(derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=30).map("".join))
def test_no_word_or_formula_is_lost(text):
    assert re.findall(rf"[\w${HELD}]", shown(markdown(text))) == re.findall(rf"[\w${HELD}]", text)
