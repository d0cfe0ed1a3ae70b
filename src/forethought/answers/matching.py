"""Whether two forms are the same answer. Only pairs that need algebra reach the symbolic worker."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from fractions import Fraction

from forethought.answers import symbolic
from forethought.answers.dates import Clock, Date
from forethought.answers.forms import Equation, Expression, Form, Group, Option, Oversized, Words, unit_of
from forethought.answers.quantities import Quantity
from forethought.answers.units import UNCHANGED, conversion

UNORDERED = ("list", "set", "union")
SYNONYMS = ({"yes", "true"}, {"no", "false"}, {"gray", "grey"})
_AS_MATRIX = ({"matrix", "()"}, {"matrix", "[]"})


@dataclass(frozen=True)
class Matcher:
    """Its methods raise `NeedsWorker` to ask the symbolic worker, and `accepts` raises `TimedOut` at a limit."""

    tolerance: float = 0.0
    algebra: Callable[[str, str, float], bool] = symbolic.equal

    def same(self, a: Form, b: Form) -> bool:
        with suppress(symbolic.TimedOut):
            return self.accepts(a, b) and self.accepts(b, a)
        return False

    def accepts(self, value: Form, gold: Form) -> bool:
        """Not symmetric: "p + q = 137" answers a question whose gold is 137, but 137 does not give that equation."""
        if value == gold:
            return True
        match value, gold:
            case (Oversized(), _) | (_, Oversized()):
                raise symbolic.TimedOut
            case Quantity(), Quantity():
                return self._same_quantity(value, gold)
            case Option(), _:
                return value.letter == gold or self.accepts(value.value, gold)
            case _, Option():
                return value == gold.letter or self.accepts(value, gold.value)
            case Equation(), Equation():
                if value.left == gold.left and self.accepts(value.right, gold.right):
                    return True
                is_plain = value.is_assignment and gold.is_assignment and isinstance(gold.right, Quantity | Group)
                return not is_plain and self.algebra(value.latex, gold.latex, 0.0)
            case (Equation(_, Group(), a), Expression(b)) | (Expression(a), Equation(_, Group(), b)):
                return self.algebra(a, b, 0.0)  # "-x > -1" is an inequality not yet solved
            case Equation(), _:
                return self.accepts(value.right, gold)
            case _, Equation():
                return gold.is_assignment and self.accepts(value, gold.right)
            case (Group(), _) | (_, Group()):
                return self._accepts_group(_as_group(value), _as_group(gold))
            case Words(), Words():
                return {value.text, gold.text} in SYNONYMS
            case Clock(), Clock():
                return value.minute == gold.minute and bool(value.hours & gold.hours)
            case Date(), Date():
                return replace(value, year=None) == gold
            case (Expression(), _) | (_, Expression()):
                return self._same_expression(value, gold)
        return False

    def _same_quantity(self, value: Quantity, gold: Quantity) -> bool:
        factors = [value.scale / gold.scale]
        # A question may ask for a percentage, or for millions, and so leave the scale unsaid on one side.
        if value.scale != gold.scale and 1 in (value.scale, gold.scale):
            factors.append(Fraction(1))
        if not (converted := conversion(value.unit, gold.unit)):
            return False
        factors, wanted = [factor * converted[0] for factor in factors], gold.amount - converted[1]
        allowed = max(gold.slack, abs(gold.amount) * Fraction(str(self.tolerance)))
        return any(abs(value.amount * f - wanted) <= max(allowed, value.slack * f) for f in factors)

    def _same_expression(self, value: Form, gold: Form) -> bool:
        a, b = as_latex(value), as_latex(gold)
        if a is None or b is None or conversion(unit_of(value), unit_of(gold)) != UNCHANGED:
            return False
        if a == b or r"\infty" in (a.lstrip("-"), b.lstrip("-")):
            return a == b
        rounded = any(isinstance(form, Quantity) and form.slack for form in (value, gold))
        return self.algebra(a, b, max(self.tolerance, 1e-9 * rounded))

    def _accepts_group(self, value: Group, gold: Group) -> bool:
        if len(value.items) != len(gold.items):
            return False
        if value.kind in UNORDERED and gold.kind in UNORDERED:
            unmatched = list(gold.items)
            # Identical items pair off first, which spares the worker.
            for item in sorted(value.items, key=lambda item: item not in gold.items):
                partner = item if item in unmatched else next((g for g in unmatched if self.accepts(item, g)), None)
                if partner is None:
                    return False
                unmatched.remove(partner)
            return True
        kinds = {value.kind, gold.kind}
        if len(kinds) == 1 or kinds in _AS_MATRIX or (value.kind, gold.kind) == ("list", "()"):
            return all(map(self.accepts, value.items, gold.items))
        return False


# Whether two forms are the same, as far as can be told without algebra.
plainly_same = Matcher(algebra=lambda a, b, tolerance: False).same


def _as_group(form: Form) -> Group:
    return form if isinstance(form, Group) else Group("set", (form,))


def as_latex(form: Form) -> str | None:
    match form:
        case Expression():
            return form.latex
        case Quantity():
            number = form.amount * form.scale
            return rf"\frac{{{number.numerator}}}{{{number.denominator}}}"
        case Words() if len(form.text) <= 3 and form.text.isascii() and form.text.isalpha():
            return form.text  # it may be a product of variables
    return None
