"""The drift to first order in the jump of the curvature, for a batch of runs in floats.

With the middle curvature a and the jump s, the gradient at a kink is a y + (s/2)|y|. Without its last term the run is
linear, and each machine's y is Gaussian about plus or minus one mean. So E|y| is known. It tilts all machines alike,
and the drift is the linear method's response to that tilt. By symmetry most of the next order vanishes.

Two linear systems are followed over the rounds: the *mean* over the machines of x and the memories, and how far one
machine's memories lie *apart* from that mean. At an oblique kink the tilt is felt at another curvature than the one
that spreads the machines, so the mean is followed once more, as the *response*. This file reads the systems from the
method's text. `responses` runs them.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ratecheck.engines.kinks.line import BentLine
from ratecheck.engines.moments import tracing
from ratecheck.engines.moments.tracing import WAY, Coefficients
from ratecheck.engines.run import Run
from ratecheck.numerics import Array, quietly

_SAME = 1e-13
"""Coefficients that differ by this share differ by rounding."""


@dataclass(frozen=True)
class _System:
    """What a round adds to each of its vectors, in terms of those vectors and the way u."""

    gains: dict[Hashable, Coefficients]
    point: Coefficients
    """Of the gradient."""
    change: Coefficients
    """What a local step adds to u."""

    @property
    def rows(self) -> list[Coefficients]:
        return [self.point, self.change, *self.gains.values()]

    def merged(self, kept: Hashable, twin: Hashable) -> "_System":
        def rewritten(row: Coefficients) -> Coefficients:
            return _without(row, twin) | {kept: _sum(row.get(kept, 0.0), row.get(twin, 0.0))}

        gains = {name: rewritten(row) for name, row in self.gains.items() if name != twin}
        return _System(gains, rewritten(self.point), rewritten(self.change))

    def reduced(self) -> "_System":
        """With one memory for any that are always equal, and without those that nothing else reads.

        SCAFFOLD's c is the mean of its c_m. Kept as two, their rounding would tilt the gradients for ever.
        """
        memories = [name for name in self.gains if name != "x"]
        for index, name in enumerate(memories):
            for earlier in memories[:index]:
                both = _System({0: self.gains[name], 1: self.gains[earlier]}, {}, {}).merged(earlier, name)
                if _are_equal(*both.gains.values()):
                    return self.merged(earlier, name).reduced()
        for name in memories:
            if not any(np.any(row.get(name, 0.0)) for row in self.rows if row is not self.gains[name]):
                return _System(_without(self.gains, name), self.point, self.change).reduced()
        return self


def _without(table: dict[Hashable, Any], name: Hashable) -> dict[Hashable, Any]:
    return {key: value for key, value in table.items() if key != name}


def _sum(first: Any, second: Any) -> Array:
    total = first + second
    return np.where(np.abs(total) <= _SAME * np.abs(first), 0.0, total)


def _are_equal(first: Coefficients, second: Coefficients) -> bool:
    return not any(_sum(first.get(name, 0.0), -second.get(name, 0.0)).any() for name in first.keys() | second.keys())


def _systems(run: Run, text: tracing.Text, point: Coefficients, change: Coefficients) -> tuple[_System, _System]:
    own = list(run.algorithm.memory)
    names = ["x", *run.algorithm.server_memory, *own]
    gains = text.server_step()

    def in_the_mean(row: Coefficients) -> Coefficients:
        return {name: _sum(row.get(name, 0.0), row.get(("mean", name), 0.0)) for name in (*names, WAY)}

    mean = _System({name: in_the_mean(gains.get(name, {})) for name in names}, point, change)
    return mean.reduced(), _System({name: gains.get(name, {}) for name in own}, point, change)


def squared_drift(run: Run, line: BentLine, eta: Array, curvature: Any, felt: Any) -> Array:
    """The square of the output's mean, or the mean of such squares, (n, steps). The run's numbers are plain or (n,).

    The expansion is about `curvature`, and the whole tilt acts along a line of the curvature `felt`.
    """
    return _squares(run, line, eta, curvature, felt, start=0.0)


def squared_rest(run: Run, curvature: Any, eta: Array) -> Array:
    """The same for what is left of the start 1 on a shared quadratic. Below 1e-24 it may come out as 0."""
    return _squares(run, BentLine(curvature, curvature, 0.0, 0.0, 0.0), eta, curvature, curvature, start=1.0)


@quietly
def _squares(run: Run, line: BentLine, eta: Array, curvature: Any, felt: Any, start: float) -> Array:
    from ratecheck.engines.kinks import responses  # Numba takes half a second to import.

    def column(array: Any) -> Array:
        return np.full(len(eta), array, dtype=float)[:, None]

    run = run.each(column)
    a = column(curvature)
    text = tracing.Text(run.method(eta), exact=False)
    change, (call,) = text.local_step()
    by_gradient = change.get(("gradient", 0), 0.0)
    mean, apart = _systems(run, text, call.point, change)
    systems = [(mean, a), (apart, a)]
    if np.any(felt != curvature):
        systems.append((mean, column(felt)))
    size = max(len(mean.gains), len(apart.gains))

    table = np.zeros((*eta.shape, len(systems), size, size + responses.EXTRA_COLUMNS))
    for index, (system, its_curvature) in enumerate(systems):
        for place, (name, row) in enumerate(system.gains.items()):
            read = system.point.get(name, 0.0)
            entries: Sequence[Any] = [
                *(row.get(other, 0.0) for other in system.gains),
                *[0.0] * (size - len(system.gains)),
                row.get(WAY, 0.0),
                read,
                system.change.get(name, 0.0) + by_gradient * its_curvature * read,
                run.start == "warm" and name != "x",
            ]
            for position, entry in enumerate(entries):
                table[:, :, index, place, position] = entry

    def rate_at(curvature: Array) -> Any:
        return -change.get(WAY, 0.0) - by_gradient * curvature * call.point.get(WAY, 0.0)

    log_step_keep, log_round_keep = run.log_keeps(eta)
    numbers = responses.Numbers(
        rate=rate_at(a),
        felt_rate=rate_at(column(felt)),
        way_in_point=call.point.get(WAY, 0.0),
        by_gradient=by_gradient,
        half_jump=column(line.steep - line.flat) / 2,
        width=column(line.width),
        pull=column(line.pull),
        variance=column(line.sigma) ** 2 / call.batch,
        warm_variance=column(line.sigma) ** 2 / run.K,
        start=column(start),
        first_gradient=a * start,
        M=run.M,
        steps=run.local_steps,
        R=run.R,
        log_step_keep=log_step_keep,
        log_round_keep=log_round_keep + log_step_keep * run.local_steps,
    )
    flat = responses.Numbers(*(np.full(eta.shape, each, dtype=float).ravel() for each in numbers))
    power = {"last": 0, "mean-over-iterates": 2}.get(run.output, 1)
    squares = responses.squared_drifts(table.reshape(eta.size, *table.shape[2:]), flat, power, run.by_rounds)
    return squares.reshape(eta.shape)
