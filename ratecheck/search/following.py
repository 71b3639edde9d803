"""From a ray that the search suspects to a witness that stores it.

The ray is first followed in high precision, as far as an engine and the digits of a float allow. If that is not far,
because every step must be run, it is followed as far as the work allows. Either way `judge_ray` decides, as it does in
`verify`. Beside its ray a witness has three small points, which a reader can redo by hand.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import sympy

from ratecheck.claims.choices import is_joint, is_slow_to_choose
from ratecheck.claims.model import Claim
from ratecheck.engines import tuning
from ratecheck.errors import InputError
from ratecheck.evidence import hidden, thresholds
from ratecheck.evidence.points import Point, RejectedError, error_at, is_quick
from ratecheck.evidence.quantifiers import at_any_size
from ratecheck.evidence.ray import StoredRay, check_powers, check_room, excess_over, judge_ray
from ratecheck.evidence.thresholds import WITNESS_RISE
from ratecheck.evidence.witness import Witness
from ratecheck.numerics import LN10, Array, log_of, quietly
from ratecheck.search import shrinking
from ratecheck.search.landscape import Sample
from ratecheck.search.rays import DIP, Growth, Ray, reach_of

_FAR_ENDS = LN10 * np.array([48, 32, 24, 16, 12, 8, 6, 4])
"""The values of log t at which a far ray may end. A rotated Hessian loses its mu to rounding past kappa = 1e16."""
_AMPLE_LEVEL = 2 * thresholds.FAR_LEVEL
_AMPLE = 2
_FEWEST_CLIMBED = 5
"""A ray at that level may end at the end with this index, t = 1e24, or after climbing so many, at t = 1e16."""
_DOUBLINGS = np.array([0.25, 0.5, 1.0])
_SIZES = np.log([1.5, 2, 3, 5, 10, 30, 1e2, 1e3, 1e4, 1e6, 1e8, 1e10, 1e12, 1e16, 1e20, 1e24, 1e28, 1e32, 1e40])
_SHORT_SIZES = np.log([1.1, *(digit * 10.0**power for power in range(6) for digit in (1.5, 2, 3, 5, 7, 10))])
"""The values of log t from which a witness's points are chosen. Runs that go step by step need the finer ones."""
_OVERSHOOT = math.log(5)
"""One witness can be run for longer than thousands of trials, so it may go this far past the end of a short ray."""
_AGREEMENT = 0.7
"""How far, in logarithms, the confirmed ratio far out on a ray may fall short of the search's."""
_ESTIMATE = 1.2
"""How far the rise over a witness may exceed the search's, where that only estimates."""
_SPARE = 0.25
"""What the search asks beyond a threshold, since shrinking, sampling and high precision move the ratios."""
_MOST_TRIPLES = 4
_MOST_SAMPLED_WORK = 1e5
"""The product of a sampled point's counts, where the search's far ray decides anyway. More would take minutes."""


@dataclass(frozen=True)
class Following:
    ray: Ray
    growth: Growth
    shrink: bool = True
    """Whether the witness is for a reader. If not, any witness will do."""

    @property
    def claim(self) -> Claim:
        return self.ray.landscape.claim

    @quietly
    def witness(self) -> Witness | None:
        if self.claim.constants == "explicit":
            return self._without_a_ray() if self.growth.kind == "power" else None
        if self._far and _passes(judge_ray, self.claim, self._far):
            return self._with_a_far_ray(self._far)
        if self.growth.kind != "power":
            return None
        if self._is_only_stepped() and (witness := self._with_a_stepped_ray()):
            return witness
        return self._without_a_ray() if self._search_went_far() else None

    def _is_only_stepped(self) -> bool:
        """A ray whose counts grow slowly has short runs at the sizes of a far one, and still goes no further."""
        if self._far is None:
            return True
        return not (self.ray.landscape.family.far or self.levels_off() or at_any_size(self.claim, self._far.points[-1]))

    def levels_off(self) -> bool:
        """Whether a short ray, followed far, turns out to have been climbing to a constant that can be hidden."""
        if self.claim.constants == "explicit" or self.ray.landscape.family.far or not self._far:
            return False
        plain = hidden.up_to_constants(self.claim.bound.expr)
        middle, last = (excess_over(self.claim, point, plain)[0] for point in self._far.points[1:])
        generous = excess_over(self.claim, self._far.points[-1], hidden.most_generous(self.claim))[0]
        return abs(last - middle) < thresholds.LEAST_LOGARITHM and generous < thresholds.FAR_LEVEL

    @cached_property
    def _far(self) -> StoredRay | None:
        """The ray to the furthest end that high precision can confirm, whatever it shows there.

        A nearer end is tried only where the points could not be written down or evaluated. It is never tried because
        the ratio did not grow, since a ray that is climbing to a constant grows if only it ends early enough.
        """
        family = self.ray.landscape.family
        exact = family.far and not (family.approximate and family.stepped)
        landscape = self.ray.landscape
        # Where the search had to stop early, for the sake of what is tuned, high precision has to as well.
        furthest = math.inf if landscape.reach == family.reach else 2.01 * reach_of(landscape)
        sizes = _FAR_ENDS[furthest >= _FAR_ENDS, None] * _DOUBLINGS
        sample = self.ray.at(sizes.ravel(), tuning.CAREFUL if exact else tuning.ROUGH)
        ladders = np.arange(sizes.size).reshape(sizes.shape).tolist()
        ends = self._ends_as_searched(sample, ladders) if exact else self._ends_by_climbing(sample, ladders)
        for ladder, end in ends:
            if earlier := shrinking.settled(self.claim, shrinking.drafts_of(sample, ladder[:-1])):
                ray = StoredRay(tuple(sizes.ravel()[ladder].tolist()), (*earlier, end))
                if _passes(check_powers, self.claim, ray):
                    return ray
        return None

    def _ends_as_searched(self, sample: Sample, ladders: list[list[int]]) -> Iterator[tuple[list[int], Point]]:
        """The last points at which high precision bears out the search, from the furthest."""
        expected = sample.excess(hidden.up_to_constants(self.claim.bound.expr))
        generous = sample.excess(hidden.most_generous(self.claim))
        # Tuning takes longer the further out it is. Where the search has seen the rest, a witness can stop earlier.
        ample = all(generous[ladder[-1]] >= _AMPLE_LEVEL for ladder in ladders[: _AMPLE + 1])
        ample = ample and len(ladders) == len(_FAR_ENDS) and expected[ladders[_AMPLE][0]] > DIP
        for ladder in ladders[_AMPLE:] if ample else ladders:
            index = ladder[-1]
            wanted = min(expected[index] - _AGREEMENT, 0.9 * expected[index], thresholds.CEILING)
            if wanted == -np.inf or expected[index] - _lost_at_its_own_step(sample, index) < wanted:
                continue
            # If high precision does not bear out the search, rounding has made another instance of it.
            end = _end(sample, index)
            if end and excess_over(self.claim, end, hidden.up_to_constants(self.claim.bound.expr))[0] >= wanted:
                yield ladder, end

    def _ends_by_climbing(self, sample: Sample, ladders: list[list[int]]) -> Iterator[tuple[list[int], Point]]:
        """The last points where the search has not been, from the furthest that was reached.

        They are visited outwards, until the ratio stops growing or is ample. An error that has collapsed takes
        thousands of digits to resolve, and more the further out it is.
        """
        generous = hidden.most_generous(self.claim)
        reached: list[tuple[list[int], Point]] = []
        before = -math.inf
        for ladder in reversed(ladders):
            end = _end(sample, ladder[-1])
            if end is None:
                break
            reached.append((ladder, end))
            excess = excess_over(self.claim, end, generous)[0]
            ample = excess >= _AMPLE_LEVEL and len(reached) >= _FEWEST_CLIMBED
            if ample or excess < before + thresholds.LEAST_LOGARITHM:
                break
            before = excess
        return reversed(reached)

    def _with_a_far_ray(self, far: StoredRay) -> Witness | None:
        """The small points and the ray are shrunk alike, so that one explanation fits both."""
        claim = self.claim
        polish = self.shrink and not is_slow_to_choose(claim)
        near = next(self._valid_triples(self._small_level), None) if polish else None
        small = near[1] if near else list(far.points)
        for changes in shrinking.ways_to_shrink(claim, small) if self.shrink else [[]]:
            far_points = shrinking.finished(claim, far.points, changes)
            if not far_points or not _passes(judge_ray, claim, ray := StoredRay(far.sizes, tuple(far_points))):
                continue
            small_points = shrinking.finished(claim, small, changes) if near else None
            for points in (small_points, far_points):
                if points and shrinking.breaks(claim, points):
                    return Witness(claim, tuple(points), ray=ray)
        return None

    def _with_a_stepped_ray(self) -> Witness | None:
        claim = self.claim
        generous = self._expected(hidden.most_generous(claim))
        level = np.full(len(generous), thresholds.STEPPED_LEVEL)
        if claim.constants == "logs":
            level = np.maximum(level, np.log1p(hidden.largest_logarithm(claim, self._sample.logs)))
        wanted = generous >= level + _SPARE
        family = self.ray.landscape.family
        if family.far and family.sampled:
            log_work = sum(self._sample.logs[rule.parameter.name] for rule in claim.rules if rule.parameter.count)
            wanted &= log_work <= math.log(_MOST_SAMPLED_WORK)
        for sizes, points in self._finished_triples(wanted):
            ray = StoredRay(sizes, tuple(points))
            if _passes(judge_ray, claim, ray):
                return Witness(claim, ray.points, ray=ray)
        return None

    def _search_went_far(self) -> bool:
        """Whether the search itself followed the ray far past the claim's numbers, where no witness can."""
        if not self.ray.landscape.family.far:
            return False
        if self._far:
            # Where high precision reaches, it has the last word on whether the ratio still grows.
            middle, last = self._far.points[1:]
            fair = shrinking.finished(self.claim, [last])
            if not fair or not fair[0].excess > middle.excess + thresholds.LEAST_RISE / 2:
                return False
        end = self.ray.at(np.array([self.growth.size]))
        level = thresholds.ESTIMATED_LEVEL
        if self.claim.constants == "logs":
            level = max(level, math.log1p(hidden.largest_logarithm(self.claim, end.logs)[0]) + thresholds.STEPPED_LEVEL)
        return bool(end.excess(hidden.most_generous(self.claim))[0] >= level)

    def _without_a_ray(self) -> Witness | None:
        """Valid points, which confirm the start of the search's ray."""
        claim = self.claim
        for sizes, points in self._finished_triples(self._small_level):
            if claim.constants != "explicit" and not _passes(check_room, claim, StoredRay(sizes, tuple(points))):
                return None
            if claim.constants != "explicit" and self._far is None and at_any_size(claim, points[-1]):
                return None  # High precision could have borne the search out further on, and did not.
            return Witness(claim, tuple(points))
        return None

    def _finished_triples(self, high_enough: Array) -> Iterator[tuple[tuple[float, ...], list[Point]]]:
        """Valid triples, shrunk and made fair to the quantifiers.

        If a larger step or an earlier round undoes one triple, it would undo the costlier ones after it.
        """
        claim = self.claim
        for sizes, points in self._valid_triples(high_enough):
            undone = True
            for changes in shrinking.ways_to_shrink(claim, points) if self.shrink else [[]]:
                final = shrinking.finished(claim, points, changes)
                if final and shrinking.breaks(claim, final):
                    undone = False
                    yield sizes, final
            if undone:
                return

    @cached_property
    def _sizes(self) -> Array:
        family = self.ray.landscape.family
        sizes = _SHORT_SIZES if family.stepped or family.sampled else _SIZES
        furthest = self.growth.size if family.far else self.growth.size + _OVERSHOOT
        return np.asarray(sizes[sizes <= max(furthest, sizes[0])])

    def _expected(self, bound: sympy.Expr) -> Array:
        """The search's excess at each size. Beyond the end of a short ray it goes on at the ray's slope."""
        excess = self._sample.excess(bound)
        seen = np.flatnonzero(self._sizes <= self.growth.size)
        if not seen.size:
            return excess
        end = seen[-1]
        extended = excess[end] + self.growth.slope * (self._sizes - self._sizes[end])
        return np.where(self._sizes > self.growth.size, extended, excess)

    @cached_property
    def _sample(self) -> Sample:
        return self.ray.at(self._sizes)

    @cached_property
    def _small_level(self) -> Array:
        """Where the ratio is clearly above 1, with or without the bound's constants."""
        bound = self.claim.bound.expr
        excess = np.minimum(self._sample.excess(bound), self._sample.excess(hidden.up_to_constants(bound)))
        return np.asarray(excess >= (0.4 if self.ray.landscape.family.stepped else LN10))

    def _valid_triples(self, high_enough: Array) -> Iterator[tuple[tuple[float, ...], list[Point]]]:
        """Sizes with their points that make a valid witness, the smallest first."""
        claim = self.claim
        family = self.ray.landscape.family
        sizes = self._sizes
        expected = self._expected(claim.bound.expr)
        lowest = 0
        tried = 0
        for first, middle, last in _triples(expected, sizes, self.growth.slope):
            if first < lowest or not high_enough[last]:
                continue
            tried += 1
            if tried > _MOST_TRIPLES or sizes[middle] > self.growth.size:
                return
            # The last point comes first, since it is the one that may be too much work.
            backwards = shrinking.settled(claim, shrinking.drafts_of(self._sample, [last, middle, first]))
            points = backwards[::-1] if backwards else []
            if not shrinking.breaks(claim, points):
                continue
            # A lucky step at the first point would make any ray look steep.
            if points[1].excess - points[0].excess > 3 * self.growth.slope * (sizes[middle] - sizes[first]) + 2 * LN10:
                continue
            rise = points[-1].excess - points[0].utmost
            if family.approximate and rise > expected[last] - expected[first] + _ESTIMATE:
                # The witness must bear out the estimate's growth, and not climb out of a dip that the estimate lacks.
                lowest = first + 1
                continue
            yield tuple(sizes[[first, middle, last]].tolist()), points


def _triples(excess: Array, sizes: Array, slope: float) -> Iterator[tuple[int, int, int]]:
    """For each last point in turn, the nearest first point from which the ratio has grown tenfold, and one between."""
    for last in range(2, len(sizes)):
        for first in range(last - 2, -1, -1):
            middle = (first + last) // 2
            if excess[first] == -math.inf:
                break
            tenfold = excess[last] - excess[first] >= WITNESS_RISE + _SPARE
            # The power must account for most of the rise, not a logarithm or a transient.
            by_power = slope * (sizes[last] - sizes[first]) >= WITNESS_RISE * 0.75
            rising = excess[first] < excess[middle] < excess[last]
            if excess[first] == math.inf or (tenfold and by_power and rising):
                yield first, middle, last
                break


def _end(sample: Sample, index: int) -> Point | None:
    points = shrinking.settled(sample.claim, shrinking.drafts_of(sample, [index])) if _is_quick(sample, index) else None
    return points[0] if points else None


def _lost_at_its_own_step(sample: Sample, index: int) -> float:
    """How far the log error falls short of the search's, before any tuning. Tuning costs a hundred times more, and
    could only lower it further.
    """
    claim = sample.claim
    if not claim.tuned or is_joint(claim) or claim.counts_rounds or claim.side == "lower":
        return 0.0
    try:
        ((instance, free),) = shrinking.drafts_of(sample, [index])
        parameters = {name: float(values[index]) for name, values in sample.parameters.items()} | free
        counts = {rule.parameter.name for rule in claim.rules if rule.parameter.count}
        parameters = {name: int(value) if name in counts else value for name, value in parameters.items()}
        if not is_quick(claim, instance, parameters):
            return 0.0
        return float(sample.log_error[index]) - log_of(error_at(claim, instance, parameters))
    except (RejectedError, InputError):
        return 0.0  # The point is refused again when it is settled.


def _is_quick(sample: Sample, index: int) -> bool:
    claim = sample.claim
    parameters = {name: float(values[index]) for name, values in sample.parameters.items()}
    try:
        return is_quick(claim, sample.batch.instance(index, parameters), parameters)
    except InputError:
        return False  # The instance is too large to write down, or the run too long.


def _passes(test: Callable[[Claim, StoredRay], None], claim: Claim, ray: StoredRay) -> bool:
    try:
        test(claim, ray)
    except RejectedError:
        return False
    return True
