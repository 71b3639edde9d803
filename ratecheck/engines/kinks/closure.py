"""The drift with each machine's iterate taken to be Gaussian, for one run in high precision.

Over a stretch of steps the gradient is replaced by the line that fits it best under that Gaussian: its slope is the
mean curvature, and it passes through the mean gradient. A round is then an affine map, which is held over a stretch of
rounds and squared. Nothing is expanded, and no symmetry is assumed. Without noise it is exact but for the holding.

The *state* z holds the number 1, the server's vectors, and each listed client's mean memories. A machine's *spread*
is its memories less that mean. A vector has k coordinates: the bent line, and at an oblique kink its partner. So the
number 1 is kept as the vector (1, 0), and a *row* is a matrix of k rows. Call everything here at the working precision.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import reduce
from itertools import pairwise
from operator import add
from typing import Any

from flint import arb, arb_mat, fmpq

from ratecheck.engines.moments import tracing
from ratecheck.engines.moments.tracing import WAY, Coefficients
from ratecheck.engines.run import Run

_STRETCHES = 12
"""Of a round."""
_ROUND_STRETCHES = 5
"""Of the rounds: so many that double, so many that grow geometrically, and so many even ones."""
_NEWTON_STEPS = 12


@dataclass(frozen=True)
class Gradients:
    """Listed client m has the gradient `flat` y + `jump` bend(y_0) e_0 - offsets[m], where the bend's curvature rises
    from 0 to 1 between -`width` and `width`. The noise lies along e_0. Vectors are columns.
    """

    flat: arb_mat
    jump: arb
    width: arb
    offsets: Sequence[arb_mat]
    variance: arb

    @property
    def zero(self) -> arb_mat:
        return arb_mat(self.flat.nrows(), 1)

    def shared(self, mean: arb_mat, variance: arb) -> tuple[arb_mat, arb_mat]:
        """The mean gradient without an offset, and the mean Hessian, over a Gaussian y. `variance` is that of y_0."""
        along = mean[0, 0]
        if self.width.is_zero():
            curvature, slope, _ = _moments_above_zero(along, variance)
        else:
            # A ramp's slope is ((y + w)_+^2 - (y - w)_+^2)/(4w).
            entered, left = (_moments_above_zero(along + shift, variance) for shift in (self.width, -self.width))
            curvature = (entered[1] - left[1]) / (2 * self.width)
            slope = (entered[2] - left[2]) / (4 * self.width)
        gradient = self.flat * mean
        gradient[0, 0] += self.jump * slope
        hessian = arb_mat(self.flat)
        hessian[0, 0] += self.jump * curvature
        return gradient.mid(), hessian.mid()

    def minimiser(self) -> arb_mat:
        """By Newton's method from 0, which is near."""
        x = self.zero
        offset = reduce(add, self.offsets) / len(self.offsets)
        for _ in range(_NEWTON_STEPS):
            gradient, hessian = self.shared(x, arb(0))
            x = (x - hessian.solve(gradient - offset)).mid()
        return x


def _eigenpairs(hessian: arb_mat) -> tuple[list[arb], arb_mat]:
    """Of a line, or of a plane whose first axis is the steeper. The eigenvectors are the columns."""
    if hessian.nrows() == 1:
        return [hessian[0, 0]], arb_mat([[1]])
    steep, coupling, _, flat = hessian.entries()
    sine, cosine = ((2 * coupling / (steep - flat)).atan() / 2).sin_cos()
    turned = coupling * sine / cosine
    return [steep + turned, flat - turned], arb_mat([[cosine, -sine], [sine, cosine]]).mid()


def _moments_above_zero(mean: arb, variance: arb) -> tuple[arb, arb, arb]:
    """P(y > 0), E y_+ and E y_+^2."""
    if not variance * 10**4 > mean * mean:
        chance = arb(1) / 2 if mean.is_zero() else arb(int(mean > 0))
        return chance, chance * mean, chance * (mean * mean + variance)
    deviation = variance.sqrt()
    z = mean / deviation
    chance = (-z / arb(2).sqrt()).erfc() / 2
    density = deviation * (-z * z / 2).exp() / (2 * arb.pi()).sqrt()
    return chance, chance * mean + density, chance * (mean * mean + variance) + mean * density


@dataclass(frozen=True)
class _Map:
    """z -> A z + noise. Meanwhile the output's sum and its weight are multiplied by `keep`, and gain z' Q z and
    `weight`. A sum of points has a Q for each coordinate.
    """

    A: arb_mat
    noise: arb_mat
    forms: Sequence[arb_mat]
    """Each Q."""
    keep: arb
    weight: arb

    def then(self, later: _Map) -> _Map:
        pairs = zip(self.forms, later.forms, strict=True)
        return _Map(
            (later.A * self.A).mid(),
            later.carried(self.noise),
            [(Q * later.keep + self.A.transpose() * later_Q * self.A).mid() for Q, later_Q in pairs],
            (self.keep * later.keep).mid(),
            (self.weight * later.keep + later.weight).mid(),
        )

    def carried(self, covariance: arb_mat) -> arb_mat:
        return (self.A * covariance * self.A.transpose() + self.noise).mid()

    def power(self, count: int) -> _Map:
        total = self
        for digit in bin(count)[3:]:
            total = total.then(total)
            if digit == "1":
                total = total.then(self)
        return total


@dataclass(frozen=True)
class _Way:
    """One client's u: a row on z, a row on the machine's spread, and the covariance of the machine's own noise."""

    on_state: arb_mat
    on_spread: arb_mat
    covariance: arb_mat


@dataclass(frozen=True)
class _Moments:
    state: arb_mat
    covariance: arb_mat
    spreads: Sequence[arb_mat]
    """The covariance of each listed client's."""


def _ball(number: Any) -> arb:
    fraction = Fraction(number)
    return arb(fmpq(fraction.numerator, fraction.denominator)).mid()


def _summed(ratio: arb, count: int) -> arb:
    """1 + ratio + ... over `count` terms."""
    return arb(count) if ratio == 1 else ((1 - ratio**count) / (1 - ratio)).mid()


def _form(row: arb_mat, matrix: arb_mat) -> arb:
    """For the first coordinate of a row."""
    return (row * matrix * row.transpose())[0, 0].mid()


def _even_edges(count: int, parts: int) -> set[int]:
    return {count * index // parts for index in range(parts + 1)}


def _round_stretches(R: int) -> Iterator[int]:
    """Memories settle in the first rounds, spreads at any scale, and x over the last. Edges with few binary digits
    are the quickest to reach by squaring.
    """
    doubling = {2**power for power in range(_ROUND_STRETCHES)}
    geometric = {2**power for power in _even_edges(R.bit_length() - 1, _ROUND_STRETCHES)}
    edges = {edge for edge in doubling | geometric if edge < R} | _even_edges(R, _ROUND_STRETCHES)
    return (end - first for first, end in pairwise(sorted(edges)))


class Closure:
    def __init__(self, run: Run, gradients: Gradients, eta: float) -> None:
        self.run = run
        self.gradients = gradients
        self.minimiser = gradients.minimiser()
        text = tracing.Text(run.exactly().method(Fraction(eta)), exact=True)
        self.change, (call,) = text.local_step()
        self.point = call.point
        self.batch = _ball(call.batch)
        self.gains = text.server_step()
        self.step_keep, self.round_keep = (arb(float(log)).exp().mid() for log in run.log_keeps(eta))

        self.clients = range(len(gradients.offsets))
        self.copies = _ball(Fraction(run.M, len(self.clients)))
        self.shared = ["x", *run.algorithm.server_memory]
        self.own = list(run.algorithm.memory)
        self.names: list[Hashable] = [1, *self.shared, *((name, m) for m in self.clients for name in self.own)]
        self.k = gradients.flat.nrows()
        self.size = self.k * len(self.names)
        self.one = arb_mat(1, self.size, [1] + [0] * (self.size - 1))
        """The number 1, as a single row on z."""

    def _alike(self, factors: Sequence[Sequence[Any]], columns: int) -> arb_mat:
        """A table of factors on vectors, as the matrix that applies them to each coordinate."""
        axes = range(self.k)
        entries = [factor if i == j else 0 for row in factors for i in axes for factor in row for j in axes]
        return arb_mat(self.k * len(factors), self.k * columns, entries)

    def _unit(self, name: Hashable) -> arb_mat:
        return self._alike([[int(each == name) for each in self.names]], len(self.names))

    def _on_state(self, row: Coefficients, m: int) -> arb_mat:
        """The part of a row of the text that does not involve u, for client m."""
        entries = [arb(0), *(_ball(row.get(name, 0)) for name in self.shared)]
        for client in self.clients:
            for name in self.own:
                in_the_mean = Fraction(row.get(("mean", name), 0)) / len(self.clients)
                entries.append(_ball(in_the_mean + (client == m) * row.get(name, 0)))
        return self._alike([entries], len(self.names))

    def _on_spread(self, row: Coefficients) -> arb_mat:
        return self._alike([[_ball(row.get(name, 0)) for name in self.own]], len(self.own))

    def _local_steps(self, m: int, moments: _Moments) -> tuple[_Way, list[arb_mat]]:
        """Client m's way at the end of a round, and its row on z in the middle of each stretch."""
        still = arb_mat(self.k, self.k)
        point = _Way(self._on_state(self.point, m), self._on_spread(self.point), still)
        change = _Way(self._on_state(self.change, m), self._on_spread(self.change), still)
        way_in_point = _ball(self.point.get(WAY, 0))
        by_way = _ball(self.change.get(WAY, 0))
        by_gradient = _ball(self.change.get(("gradient", 0), 0))
        step_variance = by_gradient**2 * self.gradients.variance / self.batch
        modes = range(self.k)

        def fitted(way: _Way) -> tuple[arb_mat, arb_mat]:
            """The gradient's line, as its slope and its value at 0."""
            row = point.on_state + way.on_state * way_in_point
            mean = (row * moments.state).mid()
            variance = _form(row, moments.covariance) + way_in_point**2 * way.covariance[0, 0]
            variance += _form(point.on_spread + way.on_spread * way_in_point, moments.spreads[m])
            gradient, slope = self.gradients.shared(mean, variance.mid())
            return slope, gradient - slope * mean - self.gradients.offsets[m]

        def after(way: _Way, steps: int, slope: arb_mat, at_zero: arb_mat) -> _Way:
            curvatures, basis = _eigenpairs(slope)
            ratios = [(1 + by_way + by_gradient * each * way_in_point).mid() for each in curvatures]

            def from_modes(entry: Callable[[int, int], Any]) -> arb_mat:
                return basis * arb_mat([[entry(i, j) for j in modes] for i in modes]) * basis.transpose()

            kept = from_modes(lambda i, j: (ratios[i] ** steps).mid() if i == j else 0)
            gained = from_modes(lambda i, j: _summed(ratios[i], steps) if i == j else 0)
            covariance = still
            if not step_variance.is_zero():
                noise = from_modes(
                    lambda i, j: basis[0, i] * basis[0, j] * _summed((ratios[i] * ratios[j]).mid(), steps)
                )
                covariance = kept * way.covariance * kept + noise * step_variance
            on_state = change.on_state + (slope * point.on_state + at_zero * self.one) * by_gradient
            on_spread = change.on_spread + slope * point.on_spread * by_gradient
            return _Way(kept * way.on_state + gained * on_state, kept * way.on_spread + gained * on_spread, covariance)

        way = _Way(point.on_state * 0, point.on_spread * 0, still)
        middles = []
        for steps in self._stretches():
            middle = after(way, steps // 2, *fitted(way)) if steps > 1 else way
            middles.append(middle.on_state)
            way = after(way, steps, *fitted(middle))
        return way, middles

    def _stretches(self) -> list[int]:
        return [end - first for first, end in pairwise(sorted(_even_edges(int(self.run.local_steps), _STRETCHES)))]

    def _forms(self, error: arb_mat) -> list[arb_mat]:
        """What the output sums of an iterate with this row: its squared length, or else each of its coordinates."""
        if self.run.output == "mean-over-iterates":
            return [error.transpose() * error]
        return [self.one.transpose() * arb_mat([coordinate]) for coordinate in error.tolist()]

    def _gathered(self, middles: Sequence[Sequence[arb_mat]]) -> tuple[list[arb_mat], arb, arb]:
        """What a round does to the output's sum: its forms, keep and weight. `middles` is (client, stretch)."""
        error = self._unit("x") - self.minimiser * self.one
        if self.run.output == "last":
            return [], arb(1), arb(0)
        if self.run.by_rounds:
            iterates = [(error, 1)]
        else:
            ways = (reduce(add, rows) / len(self.clients) for rows in zip(*middles, strict=True))
            iterates = [(error + way, steps) for way, steps in zip(ways, self._stretches(), strict=True)]
        forms = self._forms(error * 0)
        keep = self.round_keep
        weight = arb(0)
        for row, steps in iterates:
            kept = self.step_keep**steps
            gained = _summed(self.step_keep, steps)
            forms = [Q * kept + added * gained for Q, added in zip(forms, self._forms(row), strict=True)]
            keep *= kept
            weight = weight * kept + gained
        return [Q.mid() for Q in forms], keep.mid(), weight.mid()

    def _round(self, moments: _Moments) -> tuple[_Map, list[_Map]]:
        """The maps of the state and of each client's spread, with the gradients' lines fitted at these moments."""
        ways, middles = zip(*(self._local_steps(m, moments) for m in self.clients), strict=True)
        rows = [self._unit(1)]
        # What each vector of z gains from each client's mean way.
        from_ways = [[arb(0)] * len(self.clients)]
        for name, m in [*((name, 0) for name in self.shared), *((name, m) for m in self.clients for name in self.own)]:
            gain = self.gains.get(name, {})
            from_the_mean = _ball(gain.get(("mean", WAY), 0)) / len(self.clients)
            from_ways.append([from_the_mean + int(client == m) * _ball(gain.get(WAY, 0)) for client in self.clients])
            rows.append(self._unit(self.names[len(rows)]) + self._on_state(gain, m))
        A = _stacked(rows, self.size)
        noise = arb_mat(self.size, self.size)
        for m, way in enumerate(ways):
            entry = self._alike([[factors[m]] for factors in from_ways], 1)
            A += entry * way.on_state
            noise += entry * way.covariance * entry.transpose() / self.copies
        return _Map(A.mid(), noise.mid(), *self._gathered(middles)), [self._of_spread(way) for way in ways]

    def _of_spread(self, way: _Way) -> _Map:
        size = self.k * len(self.own)
        gains = [self.gains.get(name, {}) for name in self.own]
        entry = self._alike([[_ball(gain.get(WAY, 0))] for gain in gains], 1)
        kept = _stacked([self._on_spread({name: 1}) for name in self.own], size)
        A = kept + _stacked([self._on_spread(gain) for gain in gains], size) + entry * way.on_spread
        noise = entry * way.covariance * entry.transpose() * (1 - 1 / self.copies)
        return _Map(A.mid(), noise.mid(), [], arb(1), arb(0))

    def _start(self) -> _Moments:
        """A warm memory is the mean of K gradients at 0, and the server's are the mean of those."""
        warm = self.run.start == "warm"
        clients = len(self.clients)
        of_the_server = [[arb(int(warm)) / clients] * clients] * (len(self.shared) - 1)
        of_clients = [[int(warm and m == n) for n in self.clients] for m in self.clients for _ in self.own]
        factors: list[Sequence[Any]] = [*[[0] * clients] * 2, *of_the_server, *of_clients]
        at_zero, _ = self.gradients.shared(self.gradients.zero, arb(0))
        noise = arb_mat(self.k, self.k)
        noise[0, 0] = self.gradients.variance / _ball(self.run.K) * int(warm)
        state = self.one.transpose()
        covariance = arb_mat(self.size, self.size)
        for m, offset in enumerate(self.gradients.offsets):
            entry = self._alike([[each[m]] for each in factors], 1)
            state += entry * (at_zero - offset)
            covariance += entry * noise * entry.transpose() / self.copies
        into_each_memory = self._alike([[1] for _ in self.own], 1)
        spread = into_each_memory * noise * into_each_memory.transpose() * (1 - 1 / self.copies)
        return _Moments(state.mid(), covariance.mid(), [spread] * clients)

    def squared_drift(self) -> arb:
        """The squared distance of the output's mean from x*, or the mean of such squares."""
        moments = self._start()
        totals = [arb(0)] * self.k
        weight = arb(0)
        for rounds in _round_stretches(int(self.run.R)):
            of_state, of_spreads = self._round(moments)
            block = of_state.power(rounds)
            for index, Q in enumerate(block.forms):
                totals[index] = totals[index] * block.keep + _form(moments.state.transpose(), Q)
            weight = weight * block.keep + block.weight
            spreads = moments.spreads
            if self.own and not self.gradients.variance.is_zero():
                spreads = [each.power(rounds).carried(old) for each, old in zip(of_spreads, spreads, strict=True)]
            moments = _Moments((block.A * moments.state).mid(), block.carried(moments.covariance), spreads)
        if self.run.output == "mean-over-iterates":
            return abs(totals[0] / weight).mid()
        if self.run.output == "last":
            distances = (self._unit("x") * moments.state - self.minimiser).entries()
        else:
            distances = [total / weight for total in totals]
        return sum((each * each for each in distances), arb(0)).mid()


def _stacked(rows: Sequence[arb_mat], columns: int) -> arb_mat:
    return arb_mat(sum(row.nrows() for row in rows), columns, [entry for row in rows for entry in row.entries()])
