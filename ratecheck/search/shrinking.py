"""From what the search found to a small witness: few machines, dimensions and digits, confirmed as `verify` would.

The search works in floats, on coordinates. Here its points become instances, are evaluated again in high precision by
`evidence`, and are then made smaller for as long as they still show what they did.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial

import numpy as np

from ratecheck import clock
from ratecheck.claims.choices import is_slow_to_choose
from ratecheck.claims.model import Claim
from ratecheck.engines import tuning
from ratecheck.errors import InputError
from ratecheck.evidence.points import Point, RejectedError, UnmetConditionError, is_quick, settle
from ratecheck.evidence.quantifiers import all_fairest
from ratecheck.evidence.thresholds import TUNING_ROUNDING
from ratecheck.evidence.witness import judge
from ratecheck.numerics import LN10, Array
from ratecheck.problems.arrays import significant
from ratecheck.problems.base import Instance
from ratecheck.search.islands import Found
from ratecheck.search.landscape import Landscape, Sample

Draft = tuple[Instance, dict[str, float]]
"""An instance with the free parameters."""
Change = Callable[[Draft], Draft]

_DIGITS = (1, 2, 3, 4, 6, 10)
_WIDTH_OF_BLOCKS = 0.05
"""In logarithms: more than the ball of a witness whose changing step is held over blocks."""
_NUDGE = 1e-11
"""The share by which a parameter is moved inside a limit that rounding has put it past."""


def _draft(sample: Sample, index: int) -> Draft:
    claim = sample.claim
    parameters = {rule.parameter.name: float(sample.parameters[rule.parameter.name][index]) for rule in claim.rules}
    chosen: dict[str, float] = {}
    if claim.side == "lower":
        # The instance is built from these, so they are taken as they are.
        for name, value in parameters.items():
            chosen[name] = int(value) if value % 1 == 0 else value
        for name in claim.setting.class_constants(claim.question):
            chosen[name] = float(sample.batch.constants[name][index])
    else:
        for rule in claim.rules:
            name = rule.parameter.name
            if rule.how == "any" and not rule.parameter.of_instance:
                # Going through its 14 digits undoes the rounding that a count picked up in logarithms.
                chosen[name] = _count(parameters[name], 14) if rule.parameter.count else parameters[name]
    return sample.batch.stored(index, parameters), chosen


def drafts_of(sample: Sample, indices: Sequence[int]) -> Iterator[Draft]:
    """Built only on demand, since building an instance can fail and `settled` is what handles that."""
    return (_draft(sample, index) for index in indices)


def _count(value: float, digits: int) -> int:
    """A count, rounded up to so many digits."""
    unit = 10 ** max(len(str(int(value))) - digits, 0)
    return int(-(-int(value) // unit) * unit)


def settled(claim: Claim, drafts: Iterable[Draft], thorough: bool = False) -> list[Point] | None:
    """The drafts as admissible points. A parameter that rounding has put past its limit is moved back inside."""
    try:
        return [_settled(claim, draft, thorough) for draft in drafts]
    except (RejectedError, InputError):
        return None


def _settled(claim: Claim, draft: Draft, thorough: bool) -> Point:
    clock.tick()
    instance, free = draft
    try:
        return settle(claim, *_drawable(claim, instance, free), thorough)
    except UnmetConditionError:
        for nudged in _nudges(claim, free):
            if claim.side == "lower":
                # A lower bound's instance is built from its parameters, so it moves with them.
                instance = claim.setting.hard_instance(claim.question, nudged)[0]
            with suppress(UnmetConditionError):
                return settle(claim, *_drawable(claim, instance, nudged), thorough)
        raise


def _nudges(claim: Claim, free: dict[str, float]) -> Iterator[dict[str, float]]:
    """The free parameters moved a little, the least change first.

    The search sits on the edges of conditions, and rounding may leave a point just outside. Steps have upper limits and
    counts lower ones, as a rule. But one more local step breaks eta <= 1/(KH), unless eta gives way by as much.
    """
    parameters = [rule.parameter for rule in claim.rules if rule.parameter.name in free]
    counts = [each.name for each in parameters if each.count and claim.side == "upper"]
    others = [each.name for each in parameters if not each.count]

    def moved(raised: Sequence[str], factor: float) -> dict[str, float]:
        larger = {name: free[name] + math.ceil(free[name] * _NUDGE / 10) for name in raised}
        return free | larger | {name: free[name] * factor for name in others}

    yield moved([], 1 - _NUDGE)
    for name in counts:
        yield moved([name], 1 - _NUDGE)
    if counts:
        yield moved(counts, (1 - _NUDGE) * math.prod(free[name] / (free[name] + 1) for name in counts))
    yield moved([], 1 + _NUDGE)


def _drawable(claim: Claim, instance: Instance, free: dict[str, float]) -> Draft:
    """S is rounded up, and clients are dropped. Either may put it past M, and it then follows M."""
    for name, total in claim.drawn_from.items():
        if name in free:
            free = {**free, name: min(free[name], _count_of(instance, total))}
    return instance, free


def _count_of(instance: Instance, name: str) -> int:
    return int(instance.precise_constants()[name].unique_fmpz() or 1)


def breaks(claim: Claim, points: Sequence[Point] | None) -> bool:
    try:
        judge(claim, points or [])
    except RejectedError:
        return False
    return True


def confirmed(claim: Claim, sample: Sample, indices: Sequence[int], shrink: bool) -> list[Point] | None:
    """The chosen points as a valid witness, if high precision and a thorough search for the step bear them out."""
    original = settled(claim, drafts_of(sample, indices))
    if original is None or not breaks(claim, original):
        return None
    for changes in ways_to_shrink(claim, original) if shrink else [[]]:
        final = finished(claim, original, changes)
        if breaks(claim, final):
            return final
    return None


def finished(claim: Claim, points: Sequence[Point], changes: Sequence[Change] = ()) -> list[Point] | None:
    """The points after some changes, tuned thoroughly and made fair to the statement's quantifiers."""
    final = settled(claim, (_changed(claim, point, changes) for point in points), thorough=True)
    try:
        return final and all_fairest(claim, final)
    except (RejectedError, InputError):
        return None


def _changed(claim: Claim, point: Point, changes: Sequence[Change]) -> Draft:
    draft = point.instance, {name: value for name, value in point.parameters.items() if name not in claim.chosen}
    for change in changes:
        draft = change(draft)
    for name, total in claim.drawn_from.items():
        if name in draft[1] and point.values[name] == point.values[total]:
            draft[1][name] = _count_of(draft[0], total)  # Where all took part, all still do.
    return draft


def ways_to_shrink(claim: Claim, original: list[Point]) -> list[list[Change]]:
    """Lists of changes that keep a witness telling, from the one that shrinks it most to the empty one.

    Clients and coordinates are dropped while that is possible, and then digits. Each change is made at all points
    alike. A lower bound's instance is the one that its family builds, and cannot be changed.
    """
    quick = all(is_quick(claim, point.instance, point.parameters) for point in original)
    if not quick or is_slow_to_choose(claim) or claim.side == "lower":
        return [[]]

    def first_telling(changes: Iterable[Change], points: list[Point]) -> tuple[Change, list[Point]] | None:
        for change in changes:
            trial = settled(claim, (_quickly_changed(claim, point, change) for point in points))
            if trial and breaks(claim, trial) and _as_telling(trial, original):
                return change, trial
        return None

    points = original
    drops: list[Change] = []
    while found := first_telling((partial(_dropped, drop=drop) for drop in points[-1].instance.smaller()), points):
        drops.append(found[0])
        points = found[1]
    ways = [drops, []] if drops else [[]]
    if found := first_telling((partial(_rounded, digits=digits) for digits in _DIGITS), points):
        ways.insert(0, [*drops, found[0]])
    return ways


def _quickly_changed(claim: Claim, point: Point, change: Change) -> Draft:
    """Rounding may leave an instance that only real steps can take, and a smaller witness is not worth those."""
    instance, free = _changed(claim, point, [change])
    if not is_quick(claim, instance, point.parameters | free):
        raise RejectedError("the smaller instance is slow to confirm")
    return instance, free


def _dropped(draft: Draft, drop: Callable[[Instance], Instance]) -> Draft:
    return drop(draft[0]), draft[1]


def _as_telling(trial: list[Point], original: list[Point]) -> bool:
    """Whether a smaller witness still shows what the original did, and not just the growth of a logarithm."""
    if len(original) == 1:
        return trial[0].excess >= min(original[0].excess / 2, math.log(1.2))
    first = original[0].excess
    last = original[-1].excess
    if not math.isfinite(last):
        return trial[-1].excess == last
    return trial[-1].excess - trial[0].excess >= min(0.85 * (last - first), 3 * LN10)


def _rounded(draft: Draft, digits: int) -> Draft:
    instance, free = draft
    short = {
        name: _count(value, digits) if isinstance(value, int) else float(significant(value, digits))
        for name, value in free.items()
    }
    return instance.rounded(digits), short


def single_point(found: Found, shrink: bool = True, margins: bool = False) -> list[Point] | None:
    """A witness against an explicit claim, near the point found."""
    landscape = found.landscape
    plainer = _plainer_point(found, margins) if shrink else found.point
    sample = landscape.sample(np.array([plainer, found.point]), tuning.CAREFUL, margins)
    return confirmed(landscape.claim, sample, [0], shrink) or confirmed(landscape.claim, sample, [1], shrink)


def _plainer_point(found: Found, margins: bool) -> Array:
    """A greedy walk towards small counts, values near 1 and exact zeros, which keeps a clear violation."""
    landscape = found.landscape
    point = found.point
    wanted = min(found.excess / 2, math.log(1.5))
    for _ in range(6 * len(point)):
        points = np.array([point, *_moves(landscape, point)])
        sample = landscape.sample(points, tuning.FAIR, margins)
        distances = np.abs(points) * np.where(landscape.scaling, 0.3, 0.1)
        cost = np.where(np.isfinite(points), distances, -1).sum(axis=1)
        cost = cost + sum(np.abs(np.nan_to_num(sample.logs[name], neginf=0)) for name in sample.parameters)
        cost = np.where(sample.excess(landscape.claim.bound.expr) >= wanted, cost, np.inf)
        if not cost[1:].min() < cost[0] - 0.02:
            break
        point = points[cost.argmin()]
    return point


def _moves(landscape: Landscape, point: Array) -> Iterator[Array]:
    """The point drawn back along its ray, or with one coordinate plainer."""
    for factor in (0.5, 0.8):
        yield landscape.scaled(point, factor)
    for index in np.flatnonzero(np.isfinite(point)):
        goes_below_centre = landscape.scaling[index] and landscape.coordinates[index].low < 0
        values = [0.0, point[index] / 2, point[index] * 0.8, -1.0 if goes_below_centre else 0.0]
        if landscape.vanishing[index]:
            values.append(-np.inf)
        for value in values:
            move = point.copy()
            move[index] = value
            yield move


def point_at(found: Found, thorough: bool = True) -> Point | None:
    """What the search found as an instance with parameters, if it is admissible and within the engines' reach."""
    sample = found.landscape.sample(found.point[None], tuning.CAREFUL, found.margins)
    points = settled(found.landscape.claim, drafts_of(sample, [0]), thorough)
    return points[0] if points else None


def stands(found: Found) -> bool:
    """Whether a violation that gave no witness is still open, and not shown by high precision to be rounding.

    A wide ball may straddle the bound. It then keeps the violation open only if it has room for a good part of it.
    Otherwise that came from the search's own blocks, which overshoot a tight bound by some per cent.
    """
    point = point_at(found)
    if point is None or point.excess > 0:
        return True
    # A tuned error of exp(-1e35) is not known to within a factor of e, and its ball shows that.
    tuning_doubt = TUNING_ROUNDING * abs(point.log_errors[0]) if found.landscape.claim.chosen else 0.0
    return point.utmost > min(found.excess / 2, _WIDTH_OF_BLOCKS + tuning_doubt)
