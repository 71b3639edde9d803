"""The drift of Local SGD at a kink, approximately, at a cost that does not depend on M, K or R.

One coordinate has the curvature `steep` above 0 and `flat` below, and starts at 0. Each machine's iterate is taken to
be Gaussian, and long stretches of steps are taken at once with the curvature that it then sees on average. Without
noise, and with K and R up to `stretches`, that is exact. A step that changes is held over each stretch.
It guides the search: no witness rests on it.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ratecheck.engines.closed_form.request import Request
from ratecheck.engines.closed_form.series import Ratio, geometric, times
from ratecheck.numerics import Array

_ROUNDING = 1e-13
_WIDEST = 30
_GROWTH = 3.0
"""Of the stretches of rounds over which a formula is held. A power of t then errs by a factor that stays bounded."""


@dataclass(frozen=True)
class Kink:
    """Arrays are (n, 1). Half the machines have the gradient +`pull` at 0 and half -`pull`."""

    steep: float
    flat: float
    pull: Array
    variance: Array
    """Of one machine's gradient noise."""
    blur: Array
    """The variance of a Gaussian that smooths the kink."""
    stretches: int


Formula = Callable[[Array], Array]
"""Of the steps taken so far, (n, 1)."""


@dataclass(frozen=True)
class Pace:
    """How the step and the output's weights change in a run. Arrays broadcast against (n, steps)."""

    step_gap: Any
    round_gap: Any
    """The share of the older iterates that the output forgets at each step, and over a whole round."""
    by_rounds: bool = False
    """Whether it has only the shared points."""
    step: Formula | None = None
    """Over the first step."""
    weight: Formula | None = None
    """Where the weights are not geometric."""

    @staticmethod
    def usual(request: Request) -> "Pace":
        gap = request.eta * request.discount[:, None]
        return Pace(gap, (Ratio.of_gap(gap) ** request.K[:, None]).gap())


def _growing_stretches(count: Array, most: int) -> Iterator[Array]:
    """Lengths that grow geometrically, up to those of `most` even stretches."""
    done = 0 * count
    while (done < count).any():
        length = np.minimum(np.maximum(done * (_GROWTH - 1), 1), np.ceil(count / most))
        length = np.minimum(length, count - done)
        yield length
        done = np.where(length == count - done, count, done + length)


def _stretches(count: Array, most: int) -> Iterator[Array]:
    edges = [np.ceil(count * (index / most)) if index < most else count for index in range(most + 1)]
    if count.max() <= most:
        edges = [np.minimum(count, index) for index in range(int(count.max()) + 1)]
    yield from np.diff(edges, axis=0)


class _Mean:
    """The discounted mean of a value that moves evenly over each stretch."""

    def __init__(self, gap: Array) -> None:
        self._gap = gap
        self._total: Any = 0.0
        self._weight: Any = 0.0

    def add(self, first: Array, after: Array, length: Array, scale: Any = 1.0) -> None:
        decay = (Ratio.of_gap(self._gap) ** length).gap()
        weight = geometric(length, self._gap, decay) * scale
        value = after + (first - after) * (0.5 + 0.5 / np.maximum(length, 1))
        self._total, self._weight = self._total * (1 - decay) + weight * value, self._weight * (1 - decay) + weight

    def value(self) -> Array:
        return np.asarray(self._total / self._weight)


def squared_drift(kink: Kink, M: Array, request: Request, pace: Pace | None = None) -> Array:
    """The square of the output's mean along the coordinate, (n, steps)."""
    # Far inside a wide ramp the drift is in proportion to 1/width, and too small beside the width for floats. So the
    # ramp is narrowed to a few times the iterates' range, and the drift scaled back.
    eta = request.eta
    server_step = _server_step(request)
    settled = 1 / (eta * kink.flat)
    own_steps = np.minimum(request.K[:, None], settled)
    shared_steps = server_step * np.minimum(server_step * (request.K * request.R)[:, None], settled) / M[:, None]
    widest = _WIDEST * eta * (kink.pull * own_steps + np.sqrt(kink.variance * (own_steps + shared_steps)))
    narrowing = np.where(kink.blur > widest**2, widest**2 / kink.blur, 1.0)
    narrowed = replace(kink, blur=kink.blur * narrowing)
    return np.asarray(_squared_drift(narrowed, M[:, None], request, pace or Pace.usual(request)) * narrowing)


def _server_step(request: Request) -> Any:
    return 1.0 if request.server_step is None else request.server_step[:, None]


@dataclass(frozen=True)
class _LocalPhase:
    """The end of a round's local steps, in the mean over the machines."""

    y: Array
    gap: Array
    """1 less the factor by which the steps contract a change of the shared point."""
    variance: Array
    """Of a machine's own noise."""
    mean_on_the_way: Array
    reach: Array
    """How far the iterates got from 0, to which rounding is relative."""


def _local_phase(kink: Kink, request: Request, pace: Pace, t: Array, x: Array, shared_variance: Array) -> _LocalPhase:
    """The round starts after t steps."""
    from ratecheck.engines.closed_form import kink_steps  # Numba takes half a second to import.

    def table(array: Any) -> Array:
        return np.array(np.broadcast_to(array, request.eta.shape), dtype=float, order="C")

    lengths = np.array(list(_stretches(request.K[:, None], kink.stretches)))
    starts = t + np.cumsum(lengths, axis=0) - lengths
    factors = [table(pace.step(middle)) for middle in starts + np.floor(lengths / 2)] if pace.step else [table(1.0)]
    numbers = (request.eta, pace.step_gap, kink.pull, kink.variance, kink.blur, x, shared_variance)
    power = _power(request) * (request.output != "last" and not pace.by_rounds)
    ends = kink_steps.local_phases(
        kink.flat, kink.steep, power, lengths[..., 0].copy(), np.array(factors), kink_steps.Starts(*map(table, numbers))
    )
    phase = _LocalPhase(*ends)
    return phase if power else replace(phase, mean_on_the_way=x ** _power(request))


def _power(request: Request) -> int:
    """The output is a mean of the iterates, or of their squares."""
    return 2 if request.output == "mean-over-iterates" else 1


def _carried(variance: Array, added: Array, count: Array, gap: Array, decay: Array) -> Array:
    """A variance after `count` steps, each of which contracts by 1 - `gap` and adds to it."""
    return np.asarray(variance * (1 - decay) ** 2 + added * geometric(count, times(gap, gap), times(decay, decay)))


def _squared_drift(kink: Kink, M: Array, request: Request, pace: Pace) -> Array:
    eta = request.eta
    K = request.K[:, None]
    R = request.R[:, None]
    server_step = _server_step(request)
    power = _power(request)
    x = shared_variance = reach = 0 * eta
    over_rounds = _Mean(pace.round_gap + 0 * eta)
    done = 0 * R
    for rounds in (_growing_stretches if pace.step or pace.weight else _stretches)(R, kink.stretches):
        t = K * np.minimum(done + np.floor(rounds / 2), R - 1)
        done = done + rounds
        phase = _local_phase(kink, request, pace, t, x, shared_variance)
        reach = np.maximum(reach, phase.reach)
        gap = server_step * phase.gap
        decay = (Ratio.of_gap(gap) ** rounds).gap()
        x = x + server_step * (phase.y - x) * geometric(rounds, gap, decay)
        if kink.variance.any():
            shared_variance = _carried(shared_variance, server_step**2 * phase.variance / M, rounds, gap, decay)
        if request.output != "last":
            first = phase.mean_on_the_way
            scale = pace.weight(t + np.floor(K / 2) * (not pace.by_rounds)) if pace.weight else 1.0
            over_rounds.add(first, np.where(np.abs(first) > np.abs(x**power), first, x**power), rounds, scale)
    square = x**2 if request.output == "last" else over_rounds.value() ** (2 // power)
    # The two pulls cancel only to rounding, in every step until the kink's own curvature catches up.
    unresolved = _ROUNDING * (reach + kink.pull * np.minimum(1, eta * K * R * np.maximum(server_step, 1)))
    return np.where(square < unresolved**2, 0.0, square)
