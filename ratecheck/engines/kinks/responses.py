"""The loops of `first_order`, compiled.

The rounds are taken in blocks of 1, 1, 2, 4, ... and then shorter ones to the end, and the tilt is held over each.
A round is taken in a few even stretches, with the tilt of their middles. Short runs are taken step by step.
"""

import math
from typing import NamedTuple

import numpy as np

from ratecheck.engines import compiling
from ratecheck.numerics import Array

MEAN, APART, RESPONSE = range(3)
"""The systems. Without the third, the mean itself takes the tilt."""
_FROM_WAY, _IN_POINT, _IN_STEP, _WARM = range(4)
EXTRA_COLUMNS = 4
"""A system has a row for each vector: what a round adds to it from each vector, and these. They are what it gains from
the way u, its factor in the gradient's point and in a local step, and whether it starts as the mean of K gradients.
"""

_STRETCHES = 6
_REACHED, _SCATTERED, _KEPT, _GAINED, _KEPT_HALFWAY, _GAINED_HALFWAY, _WEIGHT, _TILTED = range(8)
"""The columns of a stretch: the sums of (1 - rate)^k and of its square, from the start of the round to the stretch's
middle; what the stretch keeps of u, and what it makes of a steady push; the same for its first half; its share in the
output; and how far the tilt has moved u by its middle.
"""
_LEVELS = 1024
"""Doublings, up to the largest float."""
_LINEAR = 1e-9
"""Below this exponent, a geometric sum is its number of terms."""
_NEGLIGIBLE = 1 / 32
"""A share of the rounds that may be left out at the end, or by which a spread may move before the tilt is renewed."""
_STEEP = 0.25
"""The log of a factor between weights that is too large to hold over a block."""
_ROUNDING = 1e-12
"""What is left after a cancellation to this share counts as 0."""


class Numbers(NamedTuple):
    """An entry for each run."""

    rate: Array
    """The share of u that a local step takes back."""
    felt_rate: Array
    """The same in the system that takes the tilt."""
    way_in_point: Array
    by_gradient: Array
    """What a local step adds to u for each unit of the gradient."""
    half_jump: Array
    width: Array
    pull: Array
    variance: Array
    warm_variance: Array
    start: Array
    first_gradient: Array
    M: Array
    steps: Array
    R: Array
    log_step_keep: Array
    log_round_keep: Array


class Workspace(NamedTuple):
    changes: Array
    sums: Array
    noises: Array
    """For each system and each block of 2^level rounds: its map less I, and what it makes of a steady and a noisy u."""
    means: Array
    covariances: Array
    """Of each system, now."""
    room: Array
    stretches: Array
    """For each system."""


@compiling.inlined
def _tilted(systems: Array) -> int:
    """The system that takes the tilt."""
    return RESPONSE if len(systems) > RESPONSE else MEAN


@compiling.part
def _summed(rate: float, count: float) -> float:
    """The sum of (1 - rate)^k over k below `count`, which need not be whole unless the terms alternate."""
    if abs(rate) * count < _LINEAR:
        return count
    if rate < 1:
        return -math.expm1(count * math.log1p(-rate)) / rate
    return float((1 - (1 - rate) ** np.floor(count)) / rate)


@compiling.inlined
def _weight(log_keep: float, later: float, count: float) -> float:
    """Of an iterate that has so many after it, over about the largest of `count`."""
    if abs(log_keep) * count < _LINEAR:
        return 1.0
    return math.exp(log_keep * later if log_keep <= 0 else log_keep * (later - count))


@compiling.part
def _lay_out_a_round(rate: float, steps: float, log_keep: float, stretches: Array) -> int:
    """Returns the number of stretches. Where they may split a step, they are equal and share their sums."""
    count = int(min(steps, _STRETCHES))
    whole_steps = steps < _STRETCHES**2 or rate >= 1
    first = 0.0
    reached = 0.0
    for j in range(count):
        end = np.floor(steps * (j + 1) / count) if whole_steps else steps * (j + 1) / count
        if whole_steps or j == 0:
            gained = _summed(rate, end - first)
            gained_halfway = _summed(rate, (end - first - 1) / 2)
        stretches[j, _GAINED] = gained
        stretches[j, _KEPT] = 1 - rate * gained
        stretches[j, _GAINED_HALFWAY] = gained_halfway
        stretches[j, _KEPT_HALFWAY] = 1 - rate * gained_halfway
        middle = reached * stretches[j, _KEPT_HALFWAY] + gained_halfway
        stretches[j, _REACHED] = middle
        # With q = 1 - rate, the sum of q^2k is that of q^k times (1 + q^count)/(1 + q).
        stretches[j, _SCATTERED] = middle * (2 - rate * middle) / (2 - rate) if rate != 2 else first
        stretches[j, _WEIGHT] = (end - first) / steps * _weight(log_keep, steps - end, steps)
        stretches[j, _TILTED] = 0.0
        reached = reached * stretches[j, _KEPT] + gained
        first = end
    return count


@compiling.inlined
def _carry(size: int, change: Array, covariance: Array, room: Array, result: Array) -> None:
    """`result` is A `covariance` A', with A = I + `change`."""
    for i in range(size):
        for j in range(size):
            room[i, j] = covariance[i, j]
            for k in range(size):
                room[i, j] += change[i, k] * covariance[k, j]
    for i in range(size):
        for j in range(size):
            result[i, j] = room[i, j]
            for k in range(size):
                result[i, j] += room[i, k] * change[j, k]


@compiling.inlined
def _double(size: int, system: int, level: int, noisy: bool, work: Workspace) -> None:
    """From a block of rounds to one twice as long."""
    change = work.changes[system, level - 1]
    if noisy:
        _carry(size, change, work.noises[system, level - 1], work.room, work.noises[system, level])
    for i in range(size):
        work.sums[system, level, i] = 2 * work.sums[system, level - 1, i]
        for j in range(size):
            work.sums[system, level, i] += change[i, j] * work.sums[system, level - 1, j]
            if noisy:
                work.noises[system, level, i, j] += work.noises[system, level - 1, i, j]
            work.changes[system, level, i, j] = 2 * change[i, j]
            for k in range(size):
                work.changes[system, level, i, j] += change[i, k] * change[k, j]


@compiling.inlined
def _advance_mean(size: int, system: int, level: int, way: float, work: Workspace) -> None:
    """Over a block, in each of whose rounds u gains `way`."""
    for i in range(size):
        work.room[0, i] = work.means[system, i]
        for j in range(size):
            work.room[0, i] += work.changes[system, level, i, j] * work.means[system, j]
    for i in range(size):
        kept = 0.0 if abs(work.room[0, i]) < _ROUNDING * abs(work.means[system, i]) else work.room[0, i]
        work.means[system, i] = kept + work.sums[system, level, i] * way


@compiling.inlined
def _advance_covariance(size: int, system: int, level: int, work: Workspace) -> None:
    covariance = work.covariances[system]
    _carry(size, work.changes[system, level], covariance, work.room, covariance)
    for i in range(size):
        for j in range(size):
            covariance[i, j] += work.noises[system, level, i, j]


@compiling.inlined
def _point(size: int, systems: Array, numbers: Numbers, run: int, j: int, work: Workspace) -> tuple[float, float]:
    """The square of the mean and the variance of a machine's y, in the middle of stretch j."""
    reached = numbers.way_in_point[run] * work.stretches[MEAN, j, _REACHED]
    pulled = reached * numbers.by_gradient[run] * numbers.pull[run]
    mean = pulled
    own_noise = numbers.way_in_point[run] * numbers.by_gradient[run]
    variance = own_noise * own_noise * numbers.variance[run] * work.stretches[MEAN, j, _SCATTERED]
    for system in range(2):
        for i in range(size):
            factor = systems[system, i, size + _IN_POINT] + reached * systems[system, i, size + _IN_STEP]
            mean += factor * work.means[APART, i] if system == APART else 0.0
            for k in range(size):
                other = systems[system, k, size + _IN_POINT] + reached * systems[system, k, size + _IN_STEP]
                variance += factor * work.covariances[system, i, k] * other
    return 0.0 if abs(mean) < _ROUNDING * abs(pulled) else mean * mean, variance


@compiling.inlined
def _bent(square_of_mean: float, variance: float, width: float) -> float:
    """About E|y| at a kink. That is E y^2/(2 width) well inside a ramp, and the two are blended."""
    second_moment = square_of_mean + variance
    if second_moment <= 0:
        return 0.0
    square_of_size = square_of_mean + 2 / math.pi * max(variance, 0.0)
    if width == 0:
        return math.sqrt(square_of_size)
    return second_moment / (math.sqrt(second_moment * (second_moment / square_of_size) + width * width) + width)


@compiling.part
def _tilted_way(size: int, systems: Array, numbers: Numbers, run: int, count: int, work: Workspace) -> float:
    """How far the tilt moves u in a round that starts with these spreads."""
    stretches = work.stretches[_tilted(systems)]
    way = 0.0
    for j in range(count):
        square, variance = _point(size, systems, numbers, run, j, work)
        tilt = numbers.by_gradient[run] * numbers.half_jump[run] * _bent(square, variance, numbers.width[run])
        stretches[j, _TILTED] = way * stretches[j, _KEPT_HALFWAY] + tilt * stretches[j, _GAINED_HALFWAY]
        way = way * stretches[j, _KEPT] + tilt * stretches[j, _GAINED]
    return way


@compiling.inlined
def _over_a_round(size: int, systems: Array, count: int, power: int, work: Workspace) -> float:
    """The weighted mean of a power of the machines' mean iterate. Without stretches, the shared point alone counts."""
    system = _tilted(systems)
    shared = work.means[system, 0]
    if count == 0:
        return float(shared * shared if power == 2 else shared)
    step = 0.0
    for i in range(size):
        step += systems[system, i, size + _IN_STEP] * work.means[system, i]
    total = 0.0
    weight = 0.0
    for j in range(count):
        x = shared + step * work.stretches[system, j, _REACHED] + work.stretches[system, j, _TILTED]
        total += work.stretches[system, j, _WEIGHT] * (x * x if power == 2 else x)
        weight += work.stretches[system, j, _WEIGHT]
    return total / weight


@compiling.part
def _first_round(size: int, systems: Array, numbers: Numbers, run: int, work: Workspace) -> None:
    """The blocks of one round, and the start."""
    rate = numbers.rate[run]
    scattered = _summed(rate * (2 - rate), numbers.steps[run]) * numbers.by_gradient[run] ** 2 * numbers.variance[run]
    for system in range(len(systems)):
        # What a whole round makes of a steady push on u.
        reached = _summed(numbers.felt_rate[run] if system == RESPONSE else rate, numbers.steps[run])
        # The mean over the machines has 1/M of one machine's variance, and the rest lies apart from it.
        share = 1 - 1 / numbers.M[run] if system == APART else 1 / numbers.M[run]
        rows = systems[system]
        for i in range(size):
            from_way = rows[i, size + _FROM_WAY]
            warm = rows[i, size + _WARM]
            work.sums[system, 0, i] = from_way
            work.means[system, i] = warm * (numbers.pull[run] if system == APART else numbers.first_gradient[run])
            for j in range(size):
                work.changes[system, 0, i, j] = rows[i, j] + from_way * reached * rows[j, size + _IN_STEP]
                work.noises[system, 0, i, j] = from_way * rows[j, size + _FROM_WAY] * scattered * share
                work.covariances[system, i, j] = warm * rows[j, size + _WARM] * numbers.warm_variance[run] * share
    work.means[MEAN, 0] = numbers.start[run]


@compiling.inlined
def _squared_drift(
    size: int, systems: Array, numbers: Numbers, run: int, power: int, by_rounds: bool, work: Workspace
) -> float:
    R = numbers.R[run]
    steps = numbers.steps[run]
    if not (1 <= R < math.inf and 1 <= steps < math.inf):
        return math.nan
    bent = numbers.half_jump[run] != 0
    noisy = numbers.variance[run] != 0
    log_keep = numbers.log_round_keep[run]
    count = _lay_out_a_round(numbers.rate[run], steps, numbers.log_step_keep[run], work.stretches[MEAN])
    tilted = _tilted(systems)
    if tilted == RESPONSE:
        _lay_out_a_round(numbers.felt_rate[run], steps, numbers.log_step_keep[run], work.stretches[RESPONSE])
    pulled_way = _summed(numbers.rate[run], steps) * numbers.by_gradient[run] * numbers.pull[run]
    _first_round(size, systems, numbers, run, work)
    way = _tilted_way(size, systems, numbers, run, count, work) if bent else 0.0
    spread = sum(_point(size, systems, numbers, run, count - 1, work))

    done = total = weight = 0.0
    left = R
    level = known = 0
    length = 1.0
    while left > 0:
        before = length
        # A block is no longer than the rounds so far. A mean sees only its start, so it wants a short one at the end.
        # Where the weights rise steeply, that holds all the way there: a block then takes at most half of what is left.
        rising = power > 0 and -log_keep * left > _STEEP
        too_long_to_end = rising or (power > 0 and left > _NEGLIGIBLE * done)
        longest = min(done, left / 2 if rising else left)
        level += 1
        length *= 2
        while level > 0 and (length > longest or (length == left and too_long_to_end)):
            level -= 1
            length /= 2
        last = left - length <= _NEGLIGIBLE * done and -log_keep * (left - length) <= _STEEP and done > 1 / _NEGLIGIBLE
        last |= left == length
        if power:
            share = (before + length + last * (length - 1)) / 2 * _weight(log_keep, left - 1, R)
            if share > 0:
                total += share * _over_a_round(size, systems, 0 if by_rounds else count, power, work)
                weight += share
        for system in range(len(systems) if bent else 1):
            scatters = noisy and system != RESPONSE
            if level > known:
                _double(size, system, level, scatters, work)
            if scatters:
                _advance_covariance(size, system, level, work)
        known = max(known, level)
        held = way
        if bent:
            _advance_mean(size, APART, level, pulled_way, work)
            now = sum(_point(size, systems, numbers, run, count - 1, work))
            if not abs(now - spread) <= _NEGLIGIBLE * spread:
                spread = now
                way = _tilted_way(size, systems, numbers, run, count, work)
        if level > 0:
            # A tilt that dies away may do so early in the block, so it counts only as what is left of it.
            held = way if abs(way) < abs(held) else (held + way) / 2
        _advance_mean(size, tilted, level, held, work)
        done += length
        left = 0.0 if last and (bent or power) else left - length
    output = work.means[tilted, 0] if power == 0 else total / weight
    return float(output if power == 2 else output * output)


@compiling.part
def _fill(table: Array, numbers: Numbers, power: int, by_rounds: bool, work: Workspace, found: Array) -> None:
    size = table.shape[2]
    for run in range(len(table)):
        if size == 1:
            # Most methods have one vector in each system. With the constant, the compiler drops the loops over them.
            found[run] = _squared_drift(1, table[run], numbers, run, power, by_rounds, work)
        else:
            found[run] = _squared_drift(size, table[run], numbers, run, power, by_rounds, work)


@compiling.entry
def squared_drifts(table: Array, numbers: Numbers, power: int, by_rounds: bool) -> Array:
    """`table` is (run, system, vector, column). The output is the mean of this `power` of the iterates, or the last."""
    _, systems, size, _ = table.shape
    work = Workspace(
        np.empty((systems, _LEVELS, size, size)),
        np.empty((systems, _LEVELS, size)),
        np.empty((systems, _LEVELS, size, size)),
        np.empty((systems, size)),
        np.empty((systems, size, size)),
        np.empty((size, size)),
        np.empty((systems, _STRETCHES, _TILTED + 1)),
    )
    found = np.empty(len(table))
    _fill(table, numbers, power, by_rounds, work, found)
    return found
