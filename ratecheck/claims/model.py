"""A claim compares a measure with a formula, within a setting."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import sympy

from ratecheck.claims.spelling import Spelling, respelt_latex
from ratecheck.engines.course import Course
from ratecheck.errors import InputError, shorten
from ratecheck.numerics import Array, quietly
from ratecheck.settings.base import Parameter, Question, Setting
from ratecheck.symbolic.evaluate import log_value
from ratecheck.symbolic.formula import Formula
from ratecheck.symbolic.notation import Unit, names_in, symbol
from ratecheck.symbolic.printing import as_latex, as_text
from ratecheck.symbolic.reader import Scope
from ratecheck.symbolic.statement import Condition, read_conditions
from ratecheck.symbolic.terms import terms_of
from ratecheck.symbolic.units import ImbalanceError, Units

VERDICTS = ("consistent", "refuted", "inconclusive", "ill-posed")
CONSTANTS = {"explicit": "explicit constants", "order": "up to constants", "logs": "up to constants and logarithms"}
PROVENANCES = {
    "quoted": "the printed statement, letter for letter, as read in the paper",
    "secondhand": "read in another work's restatement",
    "reconstructed": "changed from the printed statement, or not checked against it, as its note says",
    "derived": "this project's own statement, with its proof in the manual",
}
SLACK = 1e-12
"""The relative rounding of floats that is allowed in a side condition, or in a parameter that a formula sets."""


def whole(value: Array) -> Array:
    """A formula's value as a count: rounded up, but not for the rounding of floats."""
    count: Array = np.ceil(value * (1 - SLACK))
    return count


@dataclass(frozen=True)
class Rule:
    """How a claim sets a parameter: any value, the best one, a formula, or the usual formula."""

    parameter: Parameter
    how: str
    formula: Formula | None = None

    @quietly
    def value(self, logs: Mapping[str, Array]) -> Array:
        """What the formula gives in floats, from the logarithms of its symbols. A count is rounded up."""
        assert self.formula
        value: Array = np.exp(log_value(self.formula.expr, logs))
        return whole(value) if self.parameter.count else value


@dataclass(frozen=True)
class Addend:
    """A further error on the left side: `weight` times a measure at an output."""

    weight: sympy.Expr
    measure: str
    output: str | None = None
    course: Course = field(default_factory=Course)


@dataclass(frozen=True)
class Reading:
    """What a claim's author should know about how it was read."""

    warnings: tuple[str, ...] = ()
    """Where it may differ from what the author means."""
    remarks: tuple[str, ...] = ()
    """How it was rewritten into a statement that says the same."""
    withheld: Mapping[str, str] = field(default_factory=dict)
    """The verdicts that would not carry over to the author's statement, each with the reason."""
    letters: Mapping[str, str] = field(default_factory=dict)
    """The shorthands and the paper's own letters that it uses, each with its formula in our letters."""
    unconfirmed: tuple[str, ...] = ()
    """The shorthands, such as T for KR, that it uses without saying that it means ours."""
    off_by_one: bool = False
    """Whether the author's iterates may be one later than ours, so that a single point may not break the bound."""
    not_required: tuple[str, ...] = ()
    """The conditions that its paper states beside the bound, and that it lacks. A lock holds them too."""

    def __add__(self, other: Reading) -> Reading:
        return Reading(
            self.warnings + other.warnings,
            self.remarks + other.remarks,
            {**self.withheld, **other.withheld},
            {**self.letters, **other.letters},
            self.unconfirmed + other.unconfirmed,
            self.off_by_one or other.off_by_one,
            self.not_required + other.not_required,
        )


@dataclass(frozen=True, eq=False, repr=False)
class Claim:
    id: str
    table: Mapping[str, Any]
    """The keys of its file, from which it can be read again."""
    setting: Setting
    question: Question
    bound: Formula
    constants: str
    conditions: tuple[Condition, ...]
    rules: tuple[Rule, ...]
    """In an order in which each formula needs only earlier parameters."""
    counts_rounds: bool = False
    """Whether the bound is on the rounds that bring the question's measure down to epsilon."""
    side: str = "upper"
    expect: str = "consistent"
    title: str = ""
    source: str = ""
    provenance: str | None = None
    note: str = ""
    reading: Reading = field(default_factory=Reading)
    normalised: Mapping[str, sympy.Expr] = field(default_factory=dict)
    """The constants that the author set to a number, and that were put back into the formulas."""
    letters: tuple[str, ...] = ()
    """The names of its free numbers. Each has a rule, as a parameter does."""
    ranges: tuple[Condition, ...] = ()
    """What the method itself asks of the parameters that the claim mentions, such as S <= M."""
    addends: tuple[Addend, ...] = ()
    """What the left side adds to the question's measure."""
    hides: tuple[sympy.Expr, ...] = ()
    """The quantities on which the hidden factors may depend."""
    held: tuple[sympy.Expr, ...] = ()
    """Those of them that did not choose the units, each as a pure number. A ray must keep them fixed."""
    spelling: Spelling = field(default_factory=Spelling)

    def __repr__(self) -> str:
        return f"<Claim {shorten(self.id)}: {shorten(self.as_written(), 200)}>"

    def _repr_latex_(self) -> str:
        return f"${' '.join(self.statement()[0])}$"

    @property
    def warnings(self) -> tuple[str, ...]:
        return self.reading.warnings

    def noting(self, *readings: Reading) -> Claim:
        return replace(self, reading=sum(readings, self.reading))

    def formulas(self) -> list[Formula]:
        """The bound, the formulas of the parameters, and both sides of each condition."""
        formulas = [self.bound, *(rule.formula for rule in self.rules if rule.formula)]
        return formulas + [side for condition in self.conditions for side in (condition.small, condition.large)]

    def course_formulas(self) -> list[sympy.Expr]:
        """The step, if it changes, and the weights."""
        courses = [self.question.course, *(each.course for each in self.addends)]
        return list(dict.fromkeys(formula for course in courses for formula in course.formulas))

    def mentioned(self) -> frozenset[str]:
        """The symbols in all of its formulas, but for the t and r that count within a run."""
        formulas = [*(each.expr for each in self.formulas()), *(each.weight for each in self.addends), *self.hides]
        courses = [self.question.course, *(each.course for each in self.addends)]
        return frozenset(names_in(*formulas).union(*(course.symbols for course in courses)))

    @property
    def tuned(self) -> str | None:
        """The step, if it is tuned."""
        return next(
            (rule.parameter.name for rule in self.rules if rule.how == "tuned" and rule.parameter.tunable), None
        )

    @property
    def step(self) -> str:
        """The name of the step, in a setting that has one."""
        return next(rule.parameter.name for rule in self.rules if rule.parameter.tunable)

    @property
    def tuned_names(self) -> list[str]:
        return [rule.parameter.name for rule in self.rules if rule.how == "tuned"]

    @cached_property
    def chosen(self) -> frozenset[str]:
        """All that is tuned, and the parameters whose formulas follow it."""
        names = set(self.tuned_names)
        for rule in self.rules:
            if rule.formula and names & names_in(rule.formula.expr):
                names.add(rule.parameter.name)
        return frozenset(names)

    @cached_property
    def drawn_from(self) -> dict[str, str]:
        """Each count that may not pass another: S, with M."""
        return {str(each.small.expr): str(each.large.expr) for each in self.ranges if each.kind == "literal"}

    @cached_property
    def below(self) -> dict[str, float]:
        """The number that each of the method's own parameters must stay below, if it has one."""
        return {str(each.small.expr): float(each.large.expr) for each in self.ranges if each.large.expr.is_number}

    def parts(self) -> list[tuple[sympy.Expr, Question]]:
        """The errors on the left side, each with its factor. The first is the claim's own question."""
        others = [
            (each.weight, replace(self.question, measure=each.measure, output=each.output, course=each.course))
            for each in self.addends
        ]
        return [(sympy.S.One, self.question), *others]

    def log_left(self, logs: Mapping[str, Array], log_error: Callable[[Question], Array]) -> Array:
        """The log of the left side, from that of each error in it."""
        total = log_error(self.question)
        for weight, question in self.parts()[1:]:
            total = np.logaddexp(total, log_value(weight, logs) + log_error(question))
        return total

    def formula_of(self, rule: Rule) -> sympy.Expr:
        """As its author gave it. The rule of a step that changes holds only its first value."""
        assert rule.formula
        step = self.question.course.step
        return step if rule.parameter.tunable and step is not None else rule.formula.expr

    def course_keys(self) -> dict[str, str]:
        """The keys `iterates`, `weights` and `start`, where they differ from the default."""
        course = self.question.course
        keys = {}
        if course.iterates != Course.iterates:
            keys["iterates"] = course.iterates
        for _, question in self.parts():
            if question.course.weights is not None:
                keys["weights"] = self.text(question.course.weights)
        if course.start != Course.start:
            keys["start"] = course.start
        return keys

    def qualifiers(self) -> list[str]:
        """What the statement says besides its inequality, its parameters and its conditions."""
        phrases = [f"{key} = {value}" for key, value in self.course_keys().items()]
        if self.hides:
            phrases.append(f"hidden factors that depend on {', '.join(map(self.text, self.hides))}")
        return phrases

    def with_bound(self, expr: sympy.Expr) -> Claim:
        return replace(self, bound=Formula(expr, ""))

    def terms(self) -> list[Formula]:
        """The bound's terms, in the author's order and spelling where they were written out."""
        written = {term.expr: term for term in self.bound.terms or (self.bound,)}
        rank = {expr: index for index, expr in enumerate(written)}
        terms = sorted(terms_of(self.bound.expr), key=lambda term: rank.get(term, len(rank)))
        return [written.get(term) or Formula(term, as_latex(term, self.setting.notation)) for term in terms]

    def substituted(self, expr: sympy.Expr, but: Collection[str] = ()) -> sympy.Expr:
        """`expr` with each parameter that the claim gives by a formula written out."""
        for rule in reversed(self.rules):
            if rule.formula and rule.how != "usual" and rule.parameter.name not in but:
                expr = expr.xreplace({symbol(rule.parameter.name): rule.formula.expr})
        return expr

    def require_balance(self) -> None:
        if complaint := self.imbalance():
            raise InputError(f"{shorten(self.id)}: is ill-posed. {self.spelling.of(complaint)}")

    def text(self, expr: sympy.Expr) -> str:
        """In our letters, as locks and stored results have it."""
        return as_text(expr, self.setting.notation)

    def spelt(self, expr: sympy.Expr) -> str:
        """In its author's letters."""
        return self.spelling.of(self.text(expr))

    def left_side(self) -> tuple[str, str]:
        """What is really checked, in LaTeX and in text."""
        latex, text = self._one_error(self.question)
        for weight, question in self.parts()[1:]:
            part_latex, part_text = self._one_error(question)
            factor_latex = as_latex(weight, self.setting.notation)
            factor_text = self.text(weight)
            if weight.is_Add:
                factor_latex = rf"\left({factor_latex}\right)"
                factor_text = f"({factor_text})"
            latex += f" + {part_latex}" if weight == 1 else rf" + {factor_latex}\,{part_latex}"
            text += f" + {part_text}" if weight == 1 else f" + {factor_text} * {part_text}"
        if self.counts_rounds:
            return rf"\text{{rounds until }} \left[{latex} \leq \epsilon\right]", f"rounds until [{text} <= epsilon]"
        return latex, text

    def _one_error(self, question: Question) -> tuple[str, str]:
        latex, text = self.setting.left_side(question)
        return respelt_latex(latex, self.setting.notation), text

    def as_written(self) -> str:
        """The whole inequality as text in its author's letters, with each term's factors in the author's order."""
        return self.spelling.of(self.statement(in_order=bool(self.spelling.letters))[1])

    def statement(self, in_order: bool = False) -> tuple[list[str], str]:
        """The whole inequality, in LaTeX, cut where a line may break, and as text in our letters."""
        signs = {"upper": (r"\leq", "<=", r"\lesssim", "<~"), "lower": (r"\geq", ">=", r"\gtrsim", ">~")}[self.side]
        latex_sign, text_sign = signs[:2] if self.constants == "explicit" else signs[2:]
        latex, text = self.left_side()
        terms = self.bound.terms or (self.bound,)
        texts = (as_text(term.expr, self.setting.notation, term.order if in_order else ()) for term in terms)
        right = " + ".join(texts).replace("+ -", "- ")
        later = [term.latex if term.latex.startswith("-") else f"+ {term.latex}" for term in terms[1:]]
        return [latex, f"{latex_sign} {terms[0].latex}", *later], f"{text} {text_sign} {right}"

    def condition_text(self, condition: Condition) -> str:
        sign = {"literal": "<=", "strict": "<", "equal": "=", "hidden": "<~"}[condition.kind]
        return f"{self.text(condition.small.expr)} {sign} {self.text(condition.large.expr)}"

    def implied(self) -> list[Condition]:
        """The relations between the constants that hold on every instance within the assumptions."""
        texts = [text for name in sorted(self.question.assume) for text in self.setting.assumptions[name]]
        found = [each for text in (*self.setting.relations, *texts) for each in _relation(self.setting, text)]
        # A method's own parameter may have taken the name of a constant.
        own = {parameter.name for parameter in self.setting.parameters if parameter.optional}
        return [condition for condition in found if own.isdisjoint(condition.names)]

    def units(self) -> Units:
        """Those of its symbols. Epsilon has the unit of the measure."""
        notation = self.setting.notation
        of_symbol = {**notation.units(), "epsilon": self.setting.measures[self.question.measure].unit}
        return Units(notation, of_symbol, free_logarithms=self.constants == "logs")

    def unit_of_bound(self) -> Unit:
        return Unit() if self.counts_rounds else self.setting.measures[self.question.measure].unit

    def unit_of_weight(self, addend: Addend) -> Unit:
        return self.setting.measures[self.question.measure].unit / self.setting.measures[addend.measure].unit

    def imbalance(self) -> str | None:
        """Why the claim is ill-posed, if its units do not balance."""
        notation = self.setting.notation
        unit = self.setting.measures[self.question.measure].unit
        units = self.units()
        what = "a number of rounds" if self.counts_rounds else f"the measure {self.question.measure}"
        if complaint := units.complaint(self.bound.expr, self.unit_of_bound(), f"{what} has unit"):
            with_a_root = replace(units, of_symbol={**units.of_symbol, "epsilon": unit ** Fraction(1, 2)})
            if self.counts_rounds and not with_a_root.complaint(self.bound.expr, Unit(), ""):
                return (
                    f"The units balance only if epsilon is the root of the target for {self.question.measure}, as "
                    "where a norm is to be below epsilon. If so, add epsilon = 'sqrt(epsilon)' under [notation]."
                )
            return complaint
        strict = replace(units, free_logarithms=False)
        for rule in self.rules:
            name = rule.parameter.name
            if rule.formula and (
                complaint := strict.complaint(self.formula_of(rule), notation[name].unit, f"{name} has unit")
            ):
                return f"In the formula for {name}: {complaint}"
        for formula in self.course_formulas():
            if complaint := _between(strict, formula, formula):
                return f"In the weights: {complaint}"
        for each in self.addends:
            if complaint := strict.complaint(
                each.weight, self.unit_of_weight(each), f"a factor on {each.measure} has unit"
            ):
                return f"On the left side: {complaint}"
        for quantity in self.held:
            if complaint := strict.complaint(quantity, Unit(), "a hidden sum must have unit"):
                return f"In `hides`: {complaint}"
        for condition in self.conditions:
            first, second = sorted((condition.small.expr, condition.large.expr), key=sympy.count_ops)
            if first != 0 and (complaint := _between(units if condition.kind == "hidden" else strict, first, second)):
                return f"In the condition {self.condition_text(condition)}: {complaint}"
        return None


def _between(units: Units, first: sympy.Expr, second: sympy.Expr) -> str | None:
    try:
        return units.complaint(second, units.of(first), "the other side has unit")
    except ImbalanceError as error:
        return units.complaint(error.term, error.wanted, error.why)


@lru_cache(maxsize=256)
def _relation(setting: Setting, text: str) -> Sequence[Condition]:
    return read_conditions(text, Scope(setting.notation))
