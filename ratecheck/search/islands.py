"""The search for points where the error is largest beside a bound.

A true bound is nearly met on wide plateaus, such as where nothing has moved yet. A false term hides beside them, so
each term gets an island that is rewarded for making that term the largest.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache, reduce

import numpy as np
import sympy

from ratecheck.engines import tuning
from ratecheck.evidence import held
from ratecheck.evidence.hidden import up_to_constants
from ratecheck.evidence.thresholds import CEILING
from ratecheck.numerics import Array, quietly
from ratecheck.search.evolution import Evolution
from ratecheck.search.landscape import Landscape, Sample
from ratecheck.symbolic.terms import terms_of

MOST_ISLAND_TERMS = 10
_INFEASIBLE = -1e9
_TOLL_ON_STRAIN = 30
"""Steeper than any power with which a hidden factor depends on a held number, so that no island goes for that."""
_TOLL_ON_DECAY = 0.1
"""Less than the 1/8 by which an exponent may be wrong, so that an error like 1/t is worth that gain."""
_VANISHING_SHARE = 0.85
"""The part of a vanishing coordinate's range below this share of its lower end means exactly 0."""

_LEAST_LOG_ERROR = -150.0
"""Below it, steeply rising weights may overflow at the best step, and a worse step would pass for the best."""
_SHORTEST_STINT = 6
_LEVEL = {True: 1e-3, False: 0.02}
"""A smaller gain ends the search for a constant: a thorough one, which has to see 1%, and one that only reports it."""

Objective = Callable[[Sample], Array]


@dataclass(frozen=True)
class Island:
    size: float
    objective: Objective
    bare: bool = False
    """Whether everything that can vanish does. Only there does an exponential term stand alone."""


@dataclass(frozen=True)
class Found:
    landscape: Landscape
    point: Array
    excess: float
    margins: bool = False
    without_constants: float = -math.inf
    """The excess over the bound with each term's constant at 1."""


def capped(excess: Array) -> Array:
    """A log ratio, compressed past CEILING so that one astronomic value does not hide the slopes."""
    beyond = np.log(np.minimum(np.maximum(np.abs(excess), CEILING), 1e300) / CEILING)
    return np.asarray(np.minimum(np.maximum(excess, -CEILING), CEILING) + np.copysign(beyond, excess))


@lru_cache(maxsize=64)
def ratio(bound: sympy.Expr) -> Objective:
    return lambda sample: capped(sample.promise(bound))


@quietly
def lead(sample: Sample, term: sympy.Expr, bound: sympy.Expr) -> Array:
    """The log of how far `term` exceeds the rest of the bound, or if it is alone, how far it has fallen."""
    others = [sample.log_of(each) for each in _other_terms(bound, term)]
    lead = sample.log_of(term) - reduce(np.logaddexp, others) if others else np.abs(sample.log_of(term))
    return capped(np.where(np.isnan(lead), -CEILING, lead))


@lru_cache(maxsize=256)
def _other_terms(bound: sympy.Expr, term: sympy.Expr) -> list[sympy.Expr]:
    return [each for each in terms_of(bound) if each != term]


@lru_cache(maxsize=256)
def ratio_where_leading(bound: sympy.Expr, term: sympy.Expr, wanted: float, weight: float = 0.5) -> Objective:
    return lambda sample: capped(sample.promise(bound)) + weight * np.minimum(lead(sample, term, bound) - wanted, 0)


def ratio_where_exceeded(bound: sympy.Expr, guide: sympy.Expr, wanted: float) -> Objective:
    """The ratio, where `guide` exceeds the bound by the `wanted` logarithm. Elsewhere it pays twice what is missing."""

    @quietly
    def objective(sample: Sample) -> Array:
        above = capped(np.nan_to_num(sample.log_of(guide) - sample.log_of(bound), nan=-CEILING))
        return np.asarray(capped(sample.promise(bound)) + 2 * np.minimum(above - wanted, 0))

    return objective


@lru_cache(maxsize=64)
def decay_claimed_in_vain(exponential: sympy.Expr) -> Objective:
    """log x for a factor exp(-x) of the bound, less a toll on the error's own fall.

    The ratio cannot lead there. In exp(-x/333) a wrong fourth root shows only past t = 333^4, and on the way the ratio
    is flat. But x gains a power of t all along, wherever the error stays a power.
    """

    @quietly
    def objective(sample: Sample) -> Array:
        score = np.log(-sample.log_of(exponential)) + _TOLL_ON_DECAY * np.minimum(sample.log_error, 0)
        return capped(np.nan_to_num(score, nan=-np.inf, posinf=-np.inf, neginf=-np.inf))

    return objective


@quietly
def _toll_on_accuracy(sample: Sample) -> Array:
    """What a search for rays pays for a small epsilon, where the rounds are claimed up to logarithms.

    A linear rate needs kappa log(1/epsilon) rounds. Without a toll the search goes for that logarithm, to an R far
    above kappa. Further along such a ray epsilon is exponentially small, so the ray does not count.
    """
    if not (sample.claim.counts_rounds and sample.claim.constants == "logs"):
        return np.zeros_like(sample.log_error)
    return np.asarray(2 * np.log1p(np.clip(np.nan_to_num(-sample.logs["epsilon"]), 0, CEILING)))


class Search:
    def __init__(
        self,
        landscape: Landscape,
        islands: Sequence[Island],
        population: int,
        random: np.random.Generator,
        effort: tuning.Effort = tuning.ROUGH,
        margins: bool = False,
        around: Array | None = None,
        reach: Array | float = 0.05,
    ) -> None:
        """With `around`, a point for each island, the search stays within `reach` times the box of that point."""
        self.landscape, self.islands, self._effort, self._margins = landscape, islands, effort, margins
        low, high = np.swapaxes([landscape.box(island.size) for island in islands], 0, 1)
        self._vanish_below = np.where(landscape.vanishing, _VANISHING_SHARE * low, -np.inf)[:, None]
        high = np.where(np.array([[island.bare] for island in islands]) & landscape.vanishing, low, high)
        if around is not None:
            centre, radius = np.where(np.isfinite(around), around, low), reach * (high - low) * np.isfinite(around)
            self._vanish_below = np.where(np.isfinite(around), -np.inf, np.inf)[:, None]
            low, high = (
                np.maximum(centre - radius, np.minimum(low, centre)),
                np.minimum(centre + radius, np.maximum(high, centre)),
            )
        first = random.uniform(low[:, None], high[:, None], size=(len(islands), population, low.shape[1]))
        if around is None:
            # Worst cases leave most things at their plainest, so start many coordinates at 0.
            plain = random.random(first.shape) < random.uniform(0, 0.7, size=(len(islands), population, 1))
            first = np.where(plain & landscape.scaling, 0.0, first)
        else:
            first[:, 0] = centre
        self._evolution = Evolution(self._score, low, high, first, random)

    def _decoded(self, population: Array) -> Array:
        return np.where(population < self._vanish_below, -np.inf, population)

    def _score(self, population: Array) -> Array:
        islands, size, width = population.shape
        sample = self.landscape.sample(self._decoded(population).reshape(-1, width), self._effort, self._margins)
        # An objective scores the whole sample at once, and islands may share one.
        scored = {each: each(sample).reshape(islands, size) for each in {island.objective for island in self.islands}}
        scores = [scored[island.objective][index] for index, island in enumerate(self.islands)]
        toll = _toll_on_accuracy(sample).reshape(islands, size) if self._margins else 0.0
        if sample.claim.held:
            toll = toll + _TOLL_ON_STRAIN * held.strain(sample.claim, sample.logs).reshape(islands, size)
        violation = sample.violation.reshape(islands, size)
        return np.where(violation > 0, _INFEASIBLE - violation, np.maximum(np.array(scores) - toll, _INFEASIBLE / 2))

    def run(self, generations: int) -> Array:
        """The best point of each island after so many more generations."""
        self._evolution.run(generations)
        best: Array = self._decoded(self._evolution.best()[:, None])[:, 0]
        return best

    def gains(self, generations: int) -> float:
        """Runs them, and gives the most that any island gained. It is inf while no point is admissible."""
        before = self._evolution.scores.max(axis=1)
        self._evolution.run(generations)
        after = self._evolution.scores.max(axis=1)
        return float((after - before).max()) if after.max() > _INFEASIBLE else math.inf

    @property
    def highest(self) -> float:
        return float(self._evolution.scores.max())

    def run_until_level(self, most: int, least_gain: float) -> Array:
        """As `run`, but it ends after a quarter of the generations in which no island gained `least_gain`."""
        stint = max(most // 4, _SHORTEST_STINT)
        for done in range(0, most, stint):
            if self.gains(min(stint, most - done)) < least_gain:
                break
        return self.run(0)


def worst_nearby(landscape: Landscape, bound: sympy.Expr, random: np.random.Generator, thorough: bool) -> Found:
    """The largest ratio within the family's near range, with hidden factors taken as 1."""
    size, claim = landscape.family.near, landscape.claim
    assert size is not None
    islands, generations = [Island(size, ratio(bound)), Island(size / 3, ratio(bound))], 7.0
    if thorough:
        terms = terms_of(bound)[:MOST_ISLAND_TERMS]
        islands += [Island(size / 2, ratio(bound), bare=True)]
        islands += [Island(size, ratio_where_leading(bound, term, 2.0)) for term in terms if len(terms) > 1]
        generations = 25 if claim.chosen else 60
    effort, population = tuning.FAIR if thorough else tuning.ROUGH, 24 if thorough else 16
    fewest = round(landscape.family.fewest_generations * landscape.share) // (1 + thorough)
    first = max(round(generations * landscape.effort), fewest)
    points = Search(landscape, islands, population, random, effort).run_until_level(first, _LEVEL[thorough])
    if thorough:
        # Polish each island's best, since a constant that is 1% too small must be found.
        plain = [Island(island.size, ratio(bound)) for island in islands]
        polish = Search(landscape, plain, 12, random, effort, around=points, reach=0.08)
        points = polish.run_until_level(round(generations * landscape.effort * 0.7), _LEVEL[True] / 10)
    elif claim.chosen and claim.question.course.formulas:
        resolved = landscape.sample(points, tuning.CAREFUL).log_error > _LEAST_LOG_ERROR
        points = points[resolved] if resolved.any() else np.zeros_like(points)
    return best_of(landscape, points, bound)


def best_of(landscape: Landscape, points: Array, bound: sympy.Expr, margins: bool = False) -> Found:
    """The worst of some points, after tuning the step with care."""
    sample = landscape.sample(points, tuning.CAREFUL, margins)
    excess = sample.excess(bound)
    plain = sample.excess(up_to_constants(landscape.claim.bound.expr))[excess.argmax()]
    return Found(landscape, points[excess.argmax()], float(excess.max()), margins, float(plain))
