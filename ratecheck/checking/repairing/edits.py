"""Corrected exponents and constants: one part of the bound is multiplied by a power of a pure number, or by a number.

A part is a term, a summand further in, or the exponent of an exponential. Each edit keeps the units.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cache
from itertools import combinations

import numpy as np
import sympy

from ratecheck.checking.repairing.changes import FACTOR, Change, Factors, rebuilt
from ratecheck.claims.model import Claim
from ratecheck.numerics import Array
from ratecheck.symbolic.notation import Unit, names_in, powers_for, symbol
from ratecheck.symbolic.terms import fraction_of, is_exponential

_MOVES = [Fraction(n, 48) for n in range(1, 145)] + [Fraction(n, 2) for n in range(7, 25)]
"""By which an exponent may change. Only those that leave it plain are tried."""
_TOLL_ON_DENOMINATORS = {1: 0.0, 2: 0.12, 3: 0.3, 4: 0.3}
"""The plainest exponent goes first. A fine one may survive only because it is too little wrong for the search."""
_TOLL_AMONG_THIRDS = {1: 0.0, 2: 0.05, 3: 0.0}
"""A term in cube roots has come from balancing two others, and its right exponents are thirds too."""
_TOLL_ON_A_STALL = 2.5
_SCALES = {"H", "mu", "mu_F", "eta", "epsilon", "B", "D", "Delta"}
_TOLL_ON_A_SOURCE = 1.5
"""For bringing in another symbol with a unit. It may be 0, as tau is, and a bound over it then says nothing."""
_SNAP = 1.025
"""A number of two digits gives way to a plain one within this factor: the search seldom reaches a supremum."""
_LARGEST_SLIP = 1000
_LARGEST_INNER_SLIP = 16
"""Of a constant. A large one deep in a formula would only move the fault to where the search no longer sees it."""
_RATES = [Fraction(2) ** power for power in range(-10, 4)] + [Fraction(1, n) for n in (3, 6, 12)]
"""For the constant in an exponent, where the claim hides the others."""
_MOST_PARTS = 40


@dataclass(frozen=True)
class _Part:
    expr: sympy.Expr
    terms: tuple[sympy.Expr, ...]
    """The bound, with FACTOR on this part."""
    depth: int
    in_exponential: bool


def written_terms(claim: Claim) -> tuple[sympy.Expr, ...]:
    return tuple(term.expr for term in claim.bound.terms or (claim.bound,))


def _parts(claim: Claim) -> Iterator[_Part]:
    terms = written_terms(claim)
    for index, term in enumerate(terms):
        for part, marked, depth, in_exponential in [(term, term * FACTOR, 0, False), *_inner_parts(term)]:
            yield _Part(part, (*terms[:index], marked, *terms[index + 1 :]), depth, in_exponential)


def _inner_parts(expr: sympy.Expr) -> Iterator[tuple[sympy.Expr, sympy.Expr, int, bool]]:
    """Each part, `expr` with FACTOR on it, the sums that it lies in, and whether it is in an exponential."""
    if expr.func is sympy.log:
        return
    exponential = is_exponential(expr)
    if expr.is_Add and all(part.is_Atom for part in expr.args) and len(expr.free_symbols) == 1:
        return  # As K - 1, which is changed only as a whole.
    is_sum = expr.func in (sympy.Add, sympy.Min, sympy.Max)
    for index, part in enumerate(expr.args):
        found = [(inner, marked, depth + is_sum, within) for inner, marked, depth, within in _inner_parts(part)]
        # The 1 of 1 - eta mu is no constant to correct.
        if (is_sum and abs(part) not in (0, 1)) or (exponential and part == expr.exp):
            found.insert(0, (part, part * FACTOR, int(is_sum), False))
        for inner, marked, depth, within in found:
            parts = [*expr.args[:index], marked, *expr.args[index + 1 :]]
            yield inner, rebuilt(expr, parts), depth, within or exponential


def pure_numbers(claim: Claim, names: Sequence[str], most: int) -> Iterator[dict[str, Fraction]]:
    """The products of up to `most` symbols that have no unit, and from which no symbol can be left out."""
    units = claim.units().of_symbol
    yield from ({name: Fraction(1)} for name in names if units[name] == Unit())
    with_units = [name for name in names if units[name] != Unit()]
    for count in range(2, most + 1):
        for first, *others in combinations(with_units, count):
            powers = powers_for(units[first] ** -1, [units[name] for name in others])
            if powers and all(powers):
                yield {first: Fraction(1), **dict(zip(others, powers, strict=True))}


def product_of(powers: dict[str, Fraction]) -> sympy.Expr:
    return sympy.Mul(*(symbol(name) ** sympy.Rational(power) for name, power in powers.items()))


def edits(claim: Claim, names: Sequence[str]) -> Iterator[Change]:
    """`names` are the symbols that an edit may bring into a part."""
    numbers = list(pure_numbers(claim, names, most=3))
    for part in sorted(_parts(claim), key=lambda part: part.depth)[:_MOST_PARTS]:
        if claim.constants == "explicit" or part.in_exponential:
            yield from _constants(part, plain_numbers() if claim.constants == "explicit" else _RATES)
        yield from _exponents(claim, part, numbers)


def _exponents(claim: Claim, part: _Part, numbers: list[dict[str, Fraction]]) -> Iterator[Change]:
    factors = [factor.as_base_exp() for factor in sympy.Mul.make_args(part.expr) if not factor.is_number]
    present = {base: fraction_of(power) for base, power in factors if power.is_number}
    thirds = sum(power.denominator == 3 for power in present.values()) > 1

    rounds = symbol(claim.setting.rounds or "T")
    dials = [{symbol(name): power for name, power in number.items()} for number in numbers]
    dials += [{base: Fraction(1)} for base in present if not base.is_Symbol and claim.units().of(base) == Unit()]
    for dial in dials:
        new = len(dial.keys() - present.keys())
        strange = len(names_in(*dial) - names_in(part.expr))
        if len(dial) > 1 and strange > (2 if len(dial) == 2 else 1):
            continue
        if part.in_exponential and part.depth and rounds in dial:
            continue  # The base of an exponential is the work of one round.
        toll = 1 + 0.2 * part.depth + 0.25 * new + 0.6 * (len(dial) > 2) + 0.5 * (strange > 1)
        if len(dial) > 1 and names_in(*dial) - names_in(part.expr) - _SCALES:
            toll += _TOLL_ON_A_SOURCE
        starts = tuple((present.get(base, Fraction(0)), power) for base, power in dial.items())
        base = sympy.Mul(*(each ** sympy.Rational(power) for each, power in dial.items()))
        for sign in (1, -1):
            moves, tolls = _plain_moves(starts, sign, thirds)
            if moves:
                sizes = np.array(moves, dtype=float)
                costs = toll + np.array(tolls) + 0.4 * np.minimum(np.abs(sizes), 2) + 0.1 * np.abs(sizes)
                if dial.keys() == {rounds}:
                    costs += _TOLL_ON_A_STALL * _stalls(float(present.get(rounds, 0)), sizes, part)
                yield Change("exponent", part.terms, Factors([base], sizes[:, None], np.ones(len(moves))), costs)


def _stalls(power: float, moves: Array, part: _Part) -> Array:
    """Whether the part would no longer fall with the rounds, or not at a linear rate. That is seldom what was meant."""
    if power > 0 and part.in_exponential:
        return power + moves < min(power, 1)
    if power:
        return (power + moves) * power <= 0
    return (moves > 0) & (not part.in_exponential)


@cache
def _plain_moves(
    starts: tuple[tuple[Fraction, Fraction], ...], sign: int, thirds: bool
) -> tuple[list[Fraction], list[float]]:
    """`starts` has, for each symbol, its exponent in the part and that in the pure number."""
    denominators = _TOLL_AMONG_THIRDS if thirds else _TOLL_ON_DENOMINATORS
    moves = []
    tolls = []
    for move in _MOVES:
        found = [(start + sign * move * power).denominator for start, power in starts]
        if all(each in denominators for each in found):
            moves.append(sign * move)
            tolls.append(denominators[max(found)])
    return moves, tolls


@cache
def plain_numbers() -> tuple[Fraction, ...]:
    """Simple fractions, powers of two, and decimals of up to two digits."""
    decades = [Fraction(10) ** power for power in range(-7, 7)]
    plain = {Fraction(p, q) for p in range(1, 21) for q in (1, 2)}
    plain |= {Fraction(p, q) for p in range(1, 5) for q in (3, 4)}
    plain |= {Fraction(1, q) for q in (6, 8, 12, 16, 32, 64)} | {Fraction(2**power) for power in range(11)}
    plain |= {digit * decade for digit in range(1, 10) for decade in decades}
    others = {digits * decade for digits in range(11, 100) for decade in decades}
    ends = np.array(sorted(plain), dtype=float)
    clear = {each for each in others if not np.any((ends >= float(each)) & (ends <= float(each) * _SNAP))}
    return tuple(sorted(plain | clear))


def _constants(part: _Part, choices: Sequence[Fraction]) -> Iterator[Change]:
    coefficient = abs(part.expr.as_coeff_Mul()[0])
    ratios = np.array(choices, dtype=float) / float(coefficient)
    for numbers in (ratios[ratios > 1 + 1e-9], ratios[ratios < 1 - 1e-9]):
        numbers = numbers[np.abs(np.log(numbers)) <= np.log(_LARGEST_INNER_SLIP if part.depth else _LARGEST_SLIP)]
        # A constant that is off by more than a factor of 4 is more likely an exponent.
        sizes = np.abs(np.log(numbers))
        costs = 0.8 + 0.2 * part.depth + 0.5 * np.minimum(sizes, 3) + 0.1 * sizes
        yield Change("constant", part.terms, Factors([], np.empty((len(numbers), 0)), numbers), costs)
