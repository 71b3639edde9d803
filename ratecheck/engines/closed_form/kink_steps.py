"""The local steps of one round of `kink_drift`, compiled.

An iterate N(y, spread^2) is above the kink with the chance Phi(y/spread), which mixes the two curvatures.
"""

import math
from typing import NamedTuple

import numpy as np

from ratecheck.engines.closed_form.compiled_series import gap_of, power, ratio_of, summed, times
from ratecheck.engines.compiling import entry, part
from ratecheck.numerics import Array

_DENSITY_AT_0 = 1 / math.sqrt(2 * math.pi)
_SURE = 38.0
"""Past so many deviations, a Gaussian has no mass in floats."""


class Starts(NamedTuple):
    """Each is (n, steps)."""

    eta: Array
    step_gap: Array
    pull: Array
    noise: Array
    """The variance of one machine's gradient."""
    blur: Array
    x: Array
    shared_variance: Array


class _Machine(NamedTuple):
    y: float
    gap: float
    variance: float
    reach: float


@entry
def local_phases(flat: float, steep: float, exponent: int, lengths: Array, factors: Array, starts: Starts) -> Array:
    """The fields of `_LocalPhase`, (field, n, steps).

    `lengths` are those of the stretches, (stretch, n). `factors` scale the step, (stretch or 1, n, steps). The mean on
    the way is that of the iterate to the `exponent`, and is left out at 0.
    """
    ends = np.zeros((5, *starts.eta.shape))
    for n in range(ends.shape[1]):
        for s in range(ends.shape[2]):
            pull = starts.pull[n, s]
            step_gap = starts.step_gap[n, s]
            shared = starts.shared_variance[n, s]
            noise = starts.noise[n, s]
            blur = starts.blur[n, s]
            one = other = _Machine(starts.x[n, s], 0.0, 0.0, 0.0)
            total = weight = 0.0
            for j in range(len(lengths)):
                steps = lengths[j, n]
                if steps == 0:
                    continue
                eta = starts.eta[n, s] * factors[min(j, len(factors) - 1), n, s]
                before = (one.y + other.y) / 2
                one = _moved(one, flat, steep, eta, steps, pull, noise, blur, shared)
                other = _moved(other, flat, steep, eta, steps, -pull, noise, blur, shared) if pull else one
                if exponent:
                    after = (one.y + other.y) / 2
                    first, last = (before * before, after * after) if exponent == 2 else (before, after)
                    forgotten = gap_of(power(ratio_of(step_gap), steps))
                    added = summed(steps, step_gap, forgotten)
                    total = total * (1 - forgotten) + added * (last + (first - last) * (0.5 + 0.5 / steps))
                    weight = weight * (1 - forgotten) + added
            ends[0, n, s] = (one.y + other.y) / 2
            ends[1, n, s] = (one.gap + other.gap) / 2
            ends[2, n, s] = (one.variance + other.variance) / 2
            ends[3, n, s] = total / weight
            ends[4, n, s] = max(one.reach, other.reach, abs(one.y), abs(other.y))
    return ends


@part
def _moved(
    machine: _Machine,
    flat: float,
    steep: float,
    eta: float,
    steps: float,
    pull: float,
    noise: float,
    blur: float,
    shared_variance: float,
) -> _Machine:
    """After a stretch of steps, at the curvature that it sees at their start."""
    y = machine.y
    side = y - 1e-200 * pull  # At the kink itself, a machine counts as on the side to which it is about to move.
    spread = math.sqrt(shared_variance * (1 - machine.gap) ** 2 + machine.variance + blur)
    above = 1.0 if side > 0 else 0.0
    density = 0.0
    if abs(side) < _SURE * spread or (noise > 0 and side == 0):
        z = side / spread if side else 0.0
        above = math.erfc(-z / math.sqrt(2)) / 2
        density = math.exp(-z * z / 2)
    positive_part = y * above + _DENSITY_AT_0 * (spread * density - math.sqrt(blur))

    jump = steep - flat
    rate = eta * (flat + jump * above)
    decay = gap_of(power(ratio_of(rate), steps))
    added = eta * eta * noise * summed(steps, times(rate, rate), times(decay, decay)) if noise else 0.0
    return _Machine(
        y - eta * (flat * y + jump * positive_part + pull) * decay / rate,
        times(machine.gap, decay),
        machine.variance * (1 - decay) ** 2 + added,
        max(machine.reach, spread),
    )
