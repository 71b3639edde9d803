"""Sentences that an author can act on. Those of a refutation are made from the points that its witness stores."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from ratecheck.claims.model import Claim
from ratecheck.evidence import hidden
from ratecheck.evidence.conclusion import about_a_floor, along_the_ray, limits_of_a_refutation
from ratecheck.evidence.points import Point, is_quick
from ratecheck.evidence.ray import lifted_at, logs_at
from ratecheck.evidence.witness import Witness
from ratecheck.numerics import LN10, Array, decimal, log_of, quietly, scientific
from ratecheck.search.landscape import Landscape
from ratecheck.search.rays import Growth, Ray
from ratecheck.symbolic.evaluate import log_value, precise_value
from ratecheck.symbolic.notation import power_text
from ratecheck.symbolic.terms import with_floored_logarithms

_STILL = 0.04
"""An exponent below this is a constant or a logarithm."""
_FIXED = 0.3
"""A logarithm that moves by less than this over a whole ray has only been rounded."""
_FASTER_THAN_POWERS = 50
"""No power in a claim is this high."""


def shown_symbols(claim: Claim) -> list[str]:
    """The parameters that are not tuned, and the constants that the claim mentions."""
    parameters = [rule.parameter.name for rule in reversed(claim.rules) if rule.how == "any"]
    return list(
        dict.fromkeys([*parameters, *(name for name in claim.setting.notation if name in claim.question.symbols)])
    )


def _plain_fraction(value: float) -> Fraction:
    return next(
        f for limit in (1, 2, 4, 12, 100) if abs((f := Fraction(value).limit_denominator(limit)) - value) < _STILL
    )


def _power(name: str, exponent: float) -> str:
    power = _plain_fraction(exponent)
    return f"1/{power_text(name, -power)}" if power < 0 else power_text(name, power)


def _and(words: list[str]) -> str:
    return " and ".join([", ".join(words[:-1]), words[-1]]) if len(words) > 1 else "".join(words)


@dataclass(frozen=True)
class _Course:
    """The logarithms of everything at three points of a ray."""

    claim: Claim
    sizes: Array
    symbols: Mapping[str, Array]
    error: Array
    bound: Array
    doubling: bool
    """Whether the sizes double, so that a second difference drops the logarithms."""

    def exponent(self, logs: Array) -> float:
        """Of t. On a short ray it is that of the last stretch, where transients have faded most."""
        if self.doubling:
            return float((logs[2] - 2 * logs[1] + logs[0]) / self.sizes[0])
        return float((logs[2] - logs[1]) / (self.sizes[2] - self.sizes[1]))

    @quietly
    def sentence(self, zero: Sequence[str]) -> str:
        """How the symbols, the error and the bound move, in powers of the symbol that leads."""
        finite = {name: logs for name, logs in self.symbols.items() if np.isfinite(logs).all()}
        changing = {name: logs for name, logs in finite.items() if np.ptp(logs) > _FIXED}
        exponents = {name: self.exponent(logs) for name, logs in changing.items()}
        moving = {name: exponent for name, exponent in exponents.items() if abs(exponent) >= 2 * _STILL}
        slow = [name for name in changing if name not in moving]
        leader = "t"
        unit = 1.0
        opening = "As the instance changes"
        if moving:
            fastest = max(map(abs, moving.values()))
            leader = next(name for name, exponent in moving.items() if abs(exponent) >= 0.45 * fastest)
            unit = moving.pop(leader)
            opening = f"As {leader} {'grows' if unit > 0 else 'shrinks'}"
        parts = [f"{name} like {_power(leader, exponent / unit)}" for name, exponent in moving.items()]
        parts += [f"{name} {'growing' if changing[name][2] > changing[name][0] else 'falling'} slowly" for name in slow]
        if zero:
            parts.append(" = ".join([*zero, "0"]))
        subject = "the number of rounds needed" if self.claim.counts_rounds else "the error"
        error = self._movement(self.error, leader, unit)
        bound = self._movement(self.bound, leader, unit)
        if error == bound == "falls exponentially":
            bound = "falls faster still" if self.claim.side == "upper" else "falls more slowly"
        return f"{opening} with {_and([*parts, 'everything else fixed'])}, {subject} {error} while the bound {bound}."

    def _movement(self, logs: Array, leader: str, unit: float) -> str:
        if not math.isfinite(logs[-1]):
            return "is exactly 0" if logs[-1] < 0 else "is infinite"
        direction = "grows" if logs[2] > logs[1] else "falls"
        if np.ptp(logs) <= _FIXED:
            return f"stays near {scientific(logs[-1], 2)}"
        exponent = self.exponent(logs)
        earlier_slope, slope = np.abs(np.diff(logs) / np.diff(self.sizes))
        accelerating = not self.doubling and slope > max(1.5 * earlier_slope, 3 * abs(unit))
        if slope > _FASTER_THAN_POWERS or accelerating:
            return f"{direction} exponentially"
        if not abs(exponent) <= _FASTER_THAN_POWERS:
            return "changes unevenly"
        if abs(exponent / unit) >= _STILL:
            return f"{'grows' if exponent > 0 else 'falls'} like {_power(leader, exponent / unit)}"
        if abs(logs[2] - logs[1]) <= _FIXED:
            return f"tends to {scientific(logs[-1], 2)}"
        return "changes by at most a logarithm"


def _described_symbols(landscape: Landscape) -> list[str]:
    """The claim's symbols, and those that the family moves: what the claim leaves out may be just what grows."""
    claim = landscape.claim
    moved = ["mu" if each.symbol == "kappa" else each.symbol for each in landscape.coordinates if each.symbol]
    return [name for name in dict.fromkeys([*shown_symbols(claim), *moved]) if name not in claim.chosen]


def along_ray(ray: Ray, growth: Growth) -> str:
    """A ray that gave no witness, as the search saw it."""
    claim = ray.landscape.claim
    far = ray.landscape.family.far
    sizes = growth.size * np.array([0.25, 0.5, 1.0] if far else [0.5, 0.75, 1.0])
    sample = ray.at(sizes)
    symbols = {name: sample.logs[name] for name in _described_symbols(ray.landscape) if name in sample.logs}
    zero = [name for name in shown_symbols(claim) if (sample.logs[name] == -np.inf).all()]
    return _Course(claim, sizes, symbols, sample.log_error, sample.log_of(claim.bound.expr), far).sentence(zero)


def _distances_to_limits(claim: Claim, points: Sequence[Point]) -> dict[str, Array]:
    """The logarithms of 1 - lambda_W and 1 - S/M, where they shrink. Those of lambda_W and S/M hardly move then."""
    found = {}
    for condition in claim.ranges:
        distance = 1 - condition.small.expr / condition.large.expr
        logs = np.array([log_of(abs(precise_value(distance, point.values))) for point in points])
        if np.isfinite(logs).all() and logs[-1] < logs[0] - _FIXED:
            found[f"({claim.text(distance)})"] = logs
    return found


def along_witness(witness: Witness, landscape: Landscape) -> str:
    """How everything moves over the points that a witness stores."""
    claim = witness.claim
    points = witness.ray.points if witness.ray else witness.points
    logs = [logs_at(point) for point in points]
    names = [name for name in _described_symbols(landscape) if name in logs[0]]
    symbols = {name: np.array([each[name] for each in logs]) for name in names}
    symbols |= _distances_to_limits(claim, points)
    stored = (*witness.points, *points)
    zero = [name for name in shown_symbols(claim) if all(point.values[name].is_zero() for point in stored)]
    error = np.array([log_of(point.stated_error(claim.side)) for point in points])
    bound = np.array([log_value(with_floored_logarithms(claim.bound.expr), each) for each in logs])
    if claim.counts_rounds:
        bound = np.maximum(bound, 0.0)
    if witness.ray:
        return _Course(claim, np.array(witness.ray.sizes), symbols, error, bound, witness.ray.far).sentence(zero)
    # Without a ray there is no t, and the symbol that moves most stands in for it.
    movements = [np.abs(each - each[0]) for each in symbols.values() if np.isfinite(each).all()]
    sizes = max([*movements, np.array([0, _FIXED / 2, _FIXED])], key=lambda movement: movement[-1])
    return _Course(claim, sizes, symbols, error, bound, doubling=False).sentence(zero)


def _which_end(claim: Claim, point: Point) -> str:
    """An error that is only known to lie in an interval is given by the end that favours the claim."""
    if not point.sampled:
        return ""
    if is_quick(claim, point.instance, point.parameters):
        return ", at the end of its estimated interval"
    return ", at its confidence limit on fresh seeds"


def ray_evidence(witness: Witness, growth: Growth, estimated: bool) -> str:
    claim = witness.claim
    sentences = []
    if witness.points[0].excess < math.inf:
        sign = 1 if claim.side == "upper" else -1
        ratios = ", ".join(scientific(sign * point.excess, 2) for point in witness.points)
        limit = _which_end(claim, witness.points[-1])
        sentences.append(f"At the witness's points error/bound is {ratios}{limit}.")
    if witness.ray:
        sentences.append(along_the_ray(claim, witness.ray))
        if lifted := lifted_at(claim, witness.ray.points[-1]):
            sentences.append(f"That is with {_and(list(lifted))} tiny and not 0, which keeps hidden logarithms finite.")
    else:
        sentences.append(
            f"The search followed this ray to t = 1e{growth.size / LN10:.0f}{', by an estimate' if estimated else ''}. "
            "No witness can go that far, so `verify` confirms only these points."
        )
    return " ".join(filter(None, [*sentences, about_a_floor(witness.points[-1])]))


@quietly
def largest_term(claim: Claim, point: Point) -> str:
    """The term that makes the bound at a point. One point cannot tell a wrong term from a missing one."""
    terms = claim.terms()
    if len(terms) < 2 or not point.bound > 0:
        return ""
    logs = logs_at(point)
    # Where constants are hidden, a term's coefficient says nothing about its size.
    sizes = [term.expr if claim.constants == "explicit" else hidden.up_to_constants(term.expr) for term in terms]
    values = np.nan_to_num([float(log_value(size, logs)) for size in sizes], nan=-np.inf, neginf=-np.inf)
    largest = claim.text(terms[int(values.argmax())].expr)
    if claim.side == "lower":
        return f"The largest term there is {largest}."
    if np.sort(values)[-2] > values.max() - LN10:
        return "No one term makes the bound there."
    return f"The bound there is nearly all {largest}: either that term is too small, or another is missing."


def at_point(claim: Claim, point: Point) -> str:
    names = dict.fromkeys([*point.parameters, *shown_symbols(claim)])
    # Parameters are shrunk already, and to round them could take eta = 1.9999/H to the limit that it must stay below.
    exact = {name: f"{value:.15g}" for name, value in point.parameters.items()}
    values = ", ".join(f"{name} = {exact.get(name) or decimal(point.values[name], 4)}" for name in names)
    digits = max(4, 2 - math.floor(math.log10(min(point.excess, 1.0))))
    subject = "the rounds needed exceed" if claim.counts_rounds else "the error is"
    if point.sampled or point.instance.has_a_floor:
        subject += " at least" if claim.side == "upper" else " at most"
    error = point.stated_error(claim.side)
    best = f" with the best {_and(claim.tuned_names)}" if claim.chosen else ""
    return f"At {values}, {subject} {decimal(error, digits)}{best}, and the bound is {decimal(point.bound, digits)}."


@quietly
def lost_initial_term(claim: Claim, point: Point) -> str:
    """Says so if the bound is 0 at the witness because all its sources of error are, and the start is not x*."""
    if claim.side != "upper" or claim.counts_rounds or not claim.setting.measures[claim.question.measure].decays:
        return ""
    zero = [name for name in shown_symbols(claim) if point.values[name].is_zero()]
    starts_at_the_optimum = not {"B", "D", "Delta"}.isdisjoint(zero)
    if not zero or starts_at_the_optimum or not point.bound.is_zero():
        return ""
    # A term for the initial error would not vanish with these symbols, whatever the others are.
    generic = {name: np.array(-np.inf if name in zero else 0.1 * rank) for rank, name in enumerate(point.values, 1)}
    if log_value(claim.bound.expr, generic) > -np.inf or "mu" in zero:
        return ""
    where = " = ".join([*zero, "0"])
    return f"The bound is exactly 0 at {where}, where the error is not: it has lost its term for the initial error."


def of_refutation(claim: Claim, family: str, sentences: Sequence[str]) -> str:
    """The whole reason. It opens or ends with what the refutation is limited to."""
    opening = f"{family[0].upper()}{family[1:]} does not show this lower bound." if claim.side == "lower" else ""
    ending = limits_of_a_refutation(claim) if claim.side == "upper" else ""
    return " ".join(filter(None, [opening, *sentences, ending]))
