"""Rays: families of points whose parameters are powers of t, and how error/bound grows along them.

A ray's *size* is s = log t, and its *excess* is log(error/bound). If the ratio is like t^c (log t)^p, then

    excess(s) = c s + p log s + a constant.

Doubling s adds c s + p log 2. The logarithm adds the same at each doubling and the power twice as much as at the last,
so the second difference excess(4s) - 2 excess(2s) + excess(s) = c s measures c alone.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
import sympy

from ratecheck.engines import tuning
from ratecheck.evidence import thresholds
from ratecheck.evidence.thresholds import CEILING, LEAST_POWER, LEAST_RISE, SHORT_SLOPE
from ratecheck.numerics import Array, quietly
from ratecheck.search.islands import capped
from ratecheck.search.landscape import Landscape, Sample

_FAR_MULTIPLES = np.array([0.25, 0.5, 1.0, 2.0])
_SHORT_MULTIPLES = np.array([0.4, 0.75, 1.125, 1.5])
"""The sizes at which a ray is measured, as multiples of that of the point through which it was found."""
_FAR_RETREATS = (1.0, 0.75, 0.6)
_SHORT_RETREATS = (1.0, 0.8, 0.68)
"""Where the far end leaves the float range or the engine's reach, all four sizes shrink by these factors in turn."""
_DENOMINATORS = (1, 2, 3, 4, 6, 8, 12)
"""Of the exponents that count as plain."""
_MERIT_WEIGHT = 4
"""What a unit of merit is worth in complexity, where one whole exponent costs 1.5."""
_ESTIMATES_BEND = 1.0
"""Estimates err by up to a quarter in logarithms, and a second difference adds up four of them."""
_FASTER = 1.25
"""A slope that gains this factor from one stretch to the next is not that of a power."""
DIP = -12.0
"""An excess below this is no constant, but a term that has not decayed yet."""
_LEAST_GAIN = 0.15
"""A move that gains less than this is noise of the rough tuning."""


@dataclass(frozen=True)
class Growth:
    """How the ratio grows along one ray."""

    kind: str
    """One of power, faint (a steady power that has not risen far yet), logarithmic, unclear and none."""
    slope: float
    """Of the excess against log t at the far end. It is inf where the ratio outgrows every power."""
    last: float
    """The excess at the far end."""
    size: float
    """log t at the far end."""


@dataclass(frozen=True)
class Ray:
    landscape: Landscape
    direction: Array
    """The exponent of t in each scaling coordinate, at most 1 in size, and the value of the others."""

    def at(self, sizes: Array, effort: tuning.Effort = tuning.CAREFUL) -> Sample:
        points = self.landscape.scaled(self.direction[None], sizes[:, None])
        return self.landscape.sample(points, effort, margins=True)

    def growth(self, bound: sympy.Expr, end: float | None = None) -> Growth:
        """A short ray may be measured to another `end` than its family's."""
        size = reach_of(self.landscape) if end is None else end / _SHORT_MULTIPLES[-1]
        point = self.landscape.scaled(self.direction[None], size)
        return growths(self.landscape, point, bound)[0]


def reach_of(landscape: Landscape) -> float:
    """The size at which a family's rays are searched for."""
    assert landscape.reach is not None
    return landscape.reach


def ray_through(landscape: Landscape, point: Array) -> Ray:
    size = max(float(landscape.size(point)), 1e-9)
    return Ray(landscape, landscape.scaled(point, 1 / size))


def along(landscape: Landscape, points: Array, multiples: Array, effort: tuning.Effort) -> Sample:
    """Each point at each multiple of its size, the multiples varying fastest."""
    stretched = landscape.scaled(points[:, None], multiples[:, None])
    return landscape.sample(stretched.reshape(-1, points.shape[1]), effort, margins=True)


@quietly
def growths(landscape: Landscape, points: Array, bound: sympy.Expr) -> list[Growth]:
    """How the ratio grows along the ray through each point, followed beyond it."""
    found = _growths(landscape, points, bound, tuning.FAIR)
    # Tuning with care costs several times more. It can only lower the errors, so it is kept for rays that grow.
    with_care = landscape.family.far and bool(landscape.claim.chosen)
    upper = landscape.claim.side == "upper"
    growing = [index for index, each in enumerate(found) if with_care and (each.kind != "none" or not upper)]
    careful = _growths(landscape, points[growing], bound, tuning.CAREFUL) if growing else []
    for index, growth in zip(growing, careful, strict=True):
        found[index] = growth
    return found


def _growths(landscape: Landscape, points: Array, bound: sympy.Expr, effort: tuning.Effort) -> list[Growth]:
    far = landscape.family.far
    excess = np.full((len(points), 4), -np.inf)
    sizes = np.ones((len(points), 4))
    linear = np.zeros(len(points), dtype=bool)
    pending = np.arange(len(points))
    for retreat in _FAR_RETREATS if far else _SHORT_RETREATS:
        multiples = (_FAR_MULTIPLES if far else _SHORT_MULTIPLES) * retreat
        sample = along(landscape, points[pending], multiples, effort)
        lifted = sample.excess(bound).reshape(len(pending), -1)
        # A ray that survives the lift is measured without it, since the lift bends it where it takes over.
        survives = (lifted[:, -2:] > thresholds.FAR_LEVEL).all(axis=1, keepdims=True)
        excess[pending] = np.where(survives, sample.unlifted_excess(bound).reshape(lifted.shape), lifted)
        sizes[pending] = np.maximum(landscape.size(points[pending]), 1e-9)[:, None] * multiples
        granted = _of_a_linear_rate(sample, sizes[pending])
        linear[pending] = granted.any(axis=1)
        if not far:
            excess[pending] -= granted
        lost_at_the_end = (excess[:, -1] == -np.inf) & (excess[:, -2] > -np.inf)
        pending = np.flatnonzero(lost_at_the_end)
        if not pending.size:
            break
    found = [_growth(*ray, far) for ray in zip(excess, sizes, strict=True)]
    for index in np.flatnonzero(linear).tolist():
        if found[index].kind == "faint":
            # The hidden log(1/epsilon) is itself a faint power there.
            found[index] = replace(found[index], kind="logarithmic")
    return list(map(_beyond_estimates, found)) if landscape.family.approximate else found


def _beyond_estimates(growth: Growth) -> Growth:
    """A faint power whose second difference an estimate's own errors could make is none."""
    second_difference = growth.slope * growth.size / 4
    return replace(growth, kind="none") if growth.kind == "faint" and second_difference < _ESTIMATES_BEND else growth


def _of_a_linear_rate(sample: Sample, sizes: Array) -> Array:
    """What a short ray of rounds is granted besides, where epsilon falls faster than any power of t.

    A linear rate needs kappa log(1/epsilon) rounds. Along such a ray that hidden logarithm is itself a power, so all
    of it is granted, and not only what passes log t.
    """
    if not (sample.claim.counts_rounds and sample.claim.constants == "logs"):
        return np.zeros_like(sizes)
    logarithm = np.nan_to_num(np.maximum(-sample.logs["epsilon"], 0), posinf=0).reshape(sizes.shape)
    slopes = np.diff(logarithm) / np.diff(sizes)
    faster = slopes[:, -1:] > _FASTER * slopes[:, -2:-1]
    return np.where(faster, np.log1p(logarithm) - np.log1p(logarithm / (1 + sizes)), 0.0)


def _growth(excess: Array, sizes: Array, far: bool) -> Growth:
    """From the excess at four sizes. The first may be out of reach, or not yet meet the side conditions."""
    last = float(excess[-1])
    size = float(sizes[-1])
    infinite = np.all(excess[2:] == np.inf)  # An error that has overflowed, and stays so.
    exponential = last > CEILING and np.all(excess[1:-1] < excess[2:] / thresholds.EXPONENTIAL_GAIN)
    if infinite or exponential:
        return Growth("power", math.inf, last, size)
    if last == -math.inf:
        return Growth("none", -math.inf, last, size)
    if not np.isfinite(excess[1:]).all():
        # A ray that meets the side conditions only far out may grow all the same.
        return Growth("unclear", 0.0, last, size)
    # Climbing out of a dip, where a lucky step or an exponential cliff lay on the way, is not growth.
    highest_so_far = np.maximum.accumulate(excess[:-1])
    rises = np.diff(np.append(highest_so_far, last))
    kind, slope = _over_doublings(rises, np.diff(sizes)) if far else _over_a_short_ray(rises, np.diff(sizes))
    return Growth(kind, slope, last, size)


def _over_doublings(rises: Array, spans: Array) -> tuple[str, float]:
    """The kind of growth and its slope, by the second differences of the module's docstring."""
    earlier_power, power = np.diff(rises) / spans[:-1]
    slope = float(rises[-1] / spans[-1])
    if not rises[-1] >= LEAST_RISE:
        if min(power, earlier_power) >= thresholds.FAINT_POWER and math.isfinite(earlier_power):
            return "faint", float(power)
        return "logarithmic" if min(rises[1:]) >= thresholds.LEAST_LOGARITHM else "none", slope
    sudden = earlier_power < power / thresholds.SUDDEN_POWER
    if power >= LEAST_POWER and not sudden:
        return "power", float(power)
    if power < LEAST_POWER and rises[-1] < 2 * LEAST_RISE:
        return "logarithmic", slope
    return "unclear", slope


def _over_a_short_ray(rises: Array, spans: Array) -> tuple[str, float]:
    """The kind of growth and its slope, where second differences would be all transient.

    A power keeps its slope from one stretch to the next, and a logarithm loses it. A ray that falls a little short
    in steepness, steadiness or rise is unclear.
    """
    before, slope = (rises / spans)[-2:]
    steep = max(SHORT_SLOPE, thresholds.STEADY_SHARE * before)
    if before > 0 and slope >= steep and rises.sum() >= thresholds.WITNESS_RISE:
        return "power", float(slope)
    nearly_steep = max(0.7 * SHORT_SLOPE, min(thresholds.DOUBTFUL_SHARE * before, 2 * SHORT_SLOPE))
    if slope >= nearly_steep and rises[1:].sum() >= thresholds.WITNESS_RISE / 2:
        return "unclear", float(slope)
    return "none", float(slope)


Merit = Callable[[Array], Array]
"""Scores directions. One that scores below 0 is not acceptable."""


def steepness(landscape: Landscape, bound: sympy.Expr, least: float) -> Merit:
    """Accepts directions along which the ratio is large and grows at a slope of `least` or more.

    The slope is taken between a near and a far size. It counts for no more than about what the far excess bears out
    from t = 1, so that a steep climb from far below 1 is not preferred.

    Directions that show their growth early score higher, since their witnesses are small. Where a witness is
    simulated step by step, its cost is the product of the counts, so the early excess is weighed against that.
    """
    family = landscape.family
    estimated = family.far and family.stepped
    if estimated:
        shares = (0.4, 0.9, 1.8)
    elif family.far:
        shares = (0.2, 0.5, 1.1)
    else:
        shares = (0.6, 0.9, 1.3)
    sizes = reach_of(landscape) * np.array(shares)
    counts = [rule.parameter.name for rule in landscape.claim.rules if rule.parameter.count]

    @quietly
    def merit(directions: Array) -> Array:
        sample = along(landscape, directions, sizes, tuning.ROUGH)
        early, near, far = capped(sample.promise(bound)).reshape(-1, 3).T
        slope = np.where(far >= CEILING, 1.0, (far - near) / (sizes[2] - sizes[1]))
        slope = np.minimum(slope, far / sizes[2] * 1.5 + 0.05)
        slope = np.clip(np.nan_to_num(slope, nan=-1.0), -1.0, 1.0)
        # Past the ceiling, equal values still count as rising.
        rising = early < np.where(near >= CEILING, near + 1, near)
        promptness = np.where((early > -3) & rising, 1.0, 0.0)
        if family.far:
            # A witness starts at about the near size, and cannot use a ray that is still in a dip there.
            promptness = promptness + (near > DIP)
        if estimated:
            log_work = np.reshape(sum(sample.logs[name] for name in counts), (-1, 3))[:, 0]
            promptness = promptness + 6 * np.clip(early / log_work, -0.3, 0.5) + 1.8
        for quantity in landscape.claim.held:
            drift = np.nan_to_num(np.ptp(sample.log_of(quantity).reshape(-1, 3), axis=1))
            promptness = promptness + 2 / (1 + drift)
        return np.where(slope >= least, slope - least + promptness, -1.0)

    return merit


def simplified(ray: Ray, merit: Merit) -> Ray:
    """A ray that is still acceptable, with as few moving parts and as plain exponents as a greedy walk finds.

    The search leaves every coordinate at some exponent, though most play no part. An author wants to read "K like R,
    all else fixed". Each step takes the move with the best merit less complexity, until none gains.
    """
    landscape = ray.landscape
    direction = ray.direction
    value = float(merit(direction[None])[0]) * _MERIT_WEIGHT - _complexity(landscape, direction[None])[0]
    for _ in range(2 * len(direction)):
        moves = _moves(landscape, direction)
        moves = moves[_complexity(landscape, moves) <= _complexity(landscape, direction[None]) + 1]
        if not len(moves):
            break
        merits = merit(moves)
        values = np.where(merits >= 0, merits * _MERIT_WEIGHT - _complexity(landscape, moves), -np.inf)
        if not values.max() > value + _LEAST_GAIN:
            break
        direction = moves[values.argmax()]
        value = values.max()
    return Ray(landscape, direction)


def _complexity(landscape: Landscape, directions: Array) -> Array:
    """What it costs to read each direction.

    A fixed coordinate is free, and one that vanishes is a small gain. A fraction costs more the larger its
    denominator, and any other exponent most.
    """
    exponents = np.nan_to_num(directions, neginf=0)
    cost = np.full(directions.shape, 6.0)
    for denominator in reversed(_DENOMINATORS):
        numerators = exponents * denominator
        whole = np.abs(numerators - np.round(numerators)) < 1e-9
        cost = np.where(whole, 1.5 + math.log2(denominator) / 2, cost)
    cost = np.where(exponents == 0, 0.0, cost)
    cost = np.where(directions == -np.inf, -0.3, cost)
    total: Array = np.where(landscape.scaling, cost, 0.0).sum(axis=1)
    return total


def _moves(landscape: Landscape, direction: Array) -> Array:
    """The directions one step away, each scaled so that its largest exponent is 1."""

    def changed(indices: list[int], value: float) -> Array:
        move = direction.copy()
        move[indices] = value
        return move

    # Round all exponents at once.
    moves = [np.where(landscape.scaling, np.round(direction * each) / each, direction) for each in _DENOMINATORS]
    # Let one coordinate vanish.
    moves += [changed([index], -np.inf) for index in np.flatnonzero(landscape.vanishing).tolist()]
    # Fix two together, since they may only cancel each other.
    moving = np.flatnonzero(landscape.scaling & np.isfinite(direction) & (direction != 0)).tolist()
    moves += [changed(list(pair), 0.0) for pair in combinations(moving, 2)]
    # Fix one, round it either way, or move it by a quarter.
    for index in moving:
        exponent = direction[index]
        rounded = [rounding(exponent * each) / each for each in (1, 2, 4) for rounding in (math.floor, math.ceil)]
        moves += [changed([index], value) for value in (0.0, *rounded, exponent - 0.25, exponent + 0.25)]
    stacked = np.array(moves)
    sizes = landscape.size(stacked)
    return np.unique(landscape.scaled(stacked[sizes > 0], 1 / sizes[sizes > 0, None]), axis=0)
