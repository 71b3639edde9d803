"""Term by term: is it needed, is it attained, and do its exponents match the measured ones?"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import sympy

from ratecheck.checking.results import Exponent, TermResult
from ratecheck.claims.model import Claim
from ratecheck.engines import tuning
from ratecheck.numerics import Array, quietly
from ratecheck.search import rays, refutation, shrinking
from ratecheck.search.islands import MOST_ISLAND_TERMS, Island, Search, best_of, lead, ratio, ratio_where_leading
from ratecheck.search.landscape import Landscape
from ratecheck.search.refutation import LEAD, Hunt
from ratecheck.symbolic.notation import symbol
from ratecheck.symbolic.terms import is_exponential, terms_of

FLAT = 0.05
"""A term is attained if error/term falls more slowly than t^-FLAT along a ray on which it leads by a power of t."""
_SMALL_CONSTANT = 6.0
"""Error/term may be as low as exp(-this) where the term is attained."""
SHIFT = 3.0
"""Exponents are measured between exp(-SHIFT) and exp(SHIFT) times a symbol's value."""


def tightness(results: list[TermResult], hunts: Sequence[Hunt], random: np.random.Generator) -> list[TermResult]:
    """`results`, one for each of the claim's terms, with what the hunted families show of them."""
    results = list(results)
    for number, found in enumerate(hunts):
        plain = [refutation.up_to_constants(term.expr) for term in found.landscape.claim.terms()]
        searched = terms_of(found.bound)[:MOST_ISLAND_TERMS]
        if open_ := [index for index, term in enumerate(plain) if term in searched and not results[index].attained]:
            starts = found.best[[searched.index(plain[index]) for index in open_]]
            earlier = [results[index] for index in open_]
            examined = _examined(found, [plain[index] for index in open_], starts, earlier, random, afresh=number == 0)
            for index, result in zip(open_, examined, strict=True):
                results[index] = result
    return results


def with_idle_terms_checked(
    claim: Claim, results: list[TermResult], verdict_of: Callable[[Claim], str]
) -> list[TermResult]:
    """The search for a term's ray is brief, and looks at some families only. So "not needed" takes a whole check of
    the claim without the term. That is spent on the terms that would otherwise be called never binding.
    """
    checked = []
    for term, result in zip(claim.terms(), results, strict=True):
        needed = result.needed
        if needed is False and result.attained:
            needed = None
        elif needed is False:
            needed = {"refuted": True, "consistent": False}.get(verdict_of(_without(claim, term.expr)))
        checked.append(replace(result, needed=needed))
    return checked


def _without(claim: Claim, term: sympy.Expr) -> Claim:
    """As its author would have written it. A symbol that goes with the term no longer keeps any family out."""
    rest = sympy.Add(*(each for each in terms_of(claim.bound.expr) if each != term))
    shorter = claim.with_bound(rest)
    return replace(shorter, question=replace(claim.question, symbols=shorter.mentioned()))


def _examined(
    found: Hunt,
    terms: list[sympy.Expr],
    starts: Array,
    earlier: list[TermResult],
    random: np.random.Generator,
    afresh: bool,
) -> Iterator[TermResult]:
    landscape, bound, size = found.landscape, found.bound, rays.reach_of(found.landscape)
    # The hunt's islands go on from where they were, and one more for each term looks for where it is needed.
    islands = [Island(size, ratio_where_leading(bound, term, LEAD * size, weight=0.3)) for term in terms]
    tight = Search(landscape, islands, 12, random, margins=True, around=starts, reach=0.1).run(8)
    attained = _attained(landscape, tight, terms, bound)
    if landscape.family.sampled:
        # To show a term needed there would take many seconds of sampling.
        yield from (replace(result, attained=bool(each)) for result, each in zip(earlier, attained, strict=True))
        return
    needed = [
        bool(result.needed) or term == bound or _needed(landscape, term, point[None])
        for term, point, result in zip(terms, tight, earlier, strict=True)
    ]
    if doubtful := [
        index for index, shown in enumerate(needed) if (afresh or landscape.family.approximate) and not shown
    ]:
        islands = [Island(size, ratio(bound - terms[index])) for index in doubtful]
        points = Search(landscape, islands, 24, random, margins=True).run(round(25 * min(1, 1.7 * landscape.effort)))
        for index, point in zip(doubtful, points, strict=True):
            needed[index] = _needed(landscape, terms[index], point[None])
    for index, result in enumerate(earlier):
        exponents = (
            _exponents(landscape, terms[index], bound, tight[index], random)
            if attained[index] and not landscape.family.approximate
            else []
        )
        yield replace(result, needed=needed[index], attained=bool(attained[index]), exponents=exponents)


@quietly
def _attained(landscape: Landscape, points: Array, terms: list[sympy.Expr], bound: sympy.Expr) -> Array:
    multiples = np.array([0.5, 1.0])
    sample = rays.along(landscape, points, multiples, tuning.CAREFUL)
    excess, span = sample.excess(bound).reshape(-1, 2), rays.reach_of(landscape) / 2
    leads = np.array([lead(sample, term, bound).reshape(-1, 2)[index] for index, term in enumerate(terms)])
    level = (excess[:, 1] - excess[:, 0]) / span > -FLAT
    attained: Array = level & (excess[:, 1] > -_SMALL_CONSTANT) & (leads[:, 1] >= LEAD * span)
    return attained


def _needed(landscape: Landscape, term: sympy.Expr, points: Array) -> bool:
    """Whether the claim without the term is refuted, to the same standard as any other claim."""
    claim = landscape.claim
    rest = sympy.Add(*(each for each in terms_of(claim.bound.expr) if refutation.up_to_constants(each) != term))
    reduced = Landscape(claim.with_bound(rest), landscape.family)
    if claim.constants == "explicit":
        nearer = landscape.scaled(points, np.array([[0.1], [0.2], [0.4]]))
        found = best_of(reduced, nearer, rest, margins=True)
        return found.excess > 0 and shrinking.single_point(found, shrink=False, margins=True) is not None
    result = Hunt(reduced, refutation.up_to_constants(rest))
    refutation.follow(result, points, shrink=False)
    return result.witness is not None


@quietly
def _exponents(
    landscape: Landscape, term: sympy.Expr, bound: sympy.Expr, point: Array, random: np.random.Generator
) -> list[Exponent]:
    """The slope of the worst error in each symbol, where the term leads.

    The instance may adapt, in the coordinates that leave the term alone: the worst curvature for 1/R moves with R.
    """
    if any(map(is_exponential, sympy.preorder_traversal(term))):
        return []
    shifts = SHIFT * np.eye(len(point)) * landscape.scaling
    pairs = np.stack([point - shifts, point + shifts], axis=1)
    sample = landscape.sample(pairs.reshape(-1, len(point)), margins=True)
    term_rise = np.diff(sample.log_of(term).reshape(-1, 2))[:, 0]
    chosen = []
    for index, coordinate in enumerate(landscape.coordinates):
        name, sign = ("mu", -1) if coordinate.symbol == "kappa" else (coordinate.symbol, 1)
        if name in sample.logs and term.has(symbol(name)):
            rise = float(np.diff(sample.logs[name].reshape(-1, 2))[index, 0])
            claimed = sympy.cancel(symbol(name) * term.diff(symbol(name)) / term) if _smooth(term) else sympy.nan
            # Only where this coordinate moves the term through this symbol alone.
            if (
                claimed.is_Rational
                and sign * rise > 1.9 * SHIFT
                and abs(term_rise[index] / rise - float(claimed)) < 0.03
            ):
                chosen.append((index, str(name), float(claimed)))
    if not chosen:
        return []
    size, starts = rays.reach_of(landscape), np.concatenate([pairs[index] for index, _, _ in chosen])
    counts = {rule.parameter.name for rule in landscape.claim.rules}
    adapts = np.array([each.name not in counts or each.name == "eta" for each in landscape.coordinates]) & (
        np.abs(term_rise) < 1e-6
    )
    islands = [Island(size, ratio_where_leading(bound, term, 2.0, weight=1.0))] * len(starts)
    ends = Search(landscape, islands, 8, random, margins=True, around=starts, reach=0.08 * adapts).run(8)
    sample = landscape.sample(ends, tuning.FAIR, margins=True)
    leading = (lead(sample, term, bound) > 0) & (sample.violation == 0)
    exponents = [
        Exponent(name, claimed, float(np.diff(sample.log_error[rows])[0] / np.diff(sample.logs[name][rows])[0]))
        for number, (_, name, claimed) in enumerate(chosen)
        if leading[rows := slice(2 * number, 2 * number + 2)].all()
    ]
    # An error that is lost in rounding has no slope.
    return [each for each in exponents if np.isfinite(each.measured)]


def _smooth(term: sympy.Expr) -> bool:
    return not term.has(sympy.Min, sympy.Max, sympy.Abs, sympy.ceiling, sympy.floor)
