"""The error of a run of any size on clients that share one kink, beside quadratic coordinates of their own.

The quadratic coordinates are exact. So is the variance along the kink, for a quadratic in its place. The drift is
estimated twice, and the error's ball holds both estimates with room to spare. That ball is not proved: the tests hold
it against real steps.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from flint import arb, arb_mat, ctx

from ratecheck.engines import tuning
from ratecheck.engines.base import Engine
from ratecheck.engines.closed_form.engine import ClosedForm
from ratecheck.engines.kinks import first_order
from ratecheck.engines.kinks.closure import Closure, Gradients
from ratecheck.engines.kinks.line import BentLine, why_not_for
from ratecheck.engines.moments.engine import Moments
from ratecheck.engines.run import MEASURES
from ratecheck.engines.simulation import Simulation
from ratecheck.numerics import BITS, LN10, Array, quietly
from ratecheck.problems.quadratic import Quadratic
from ratecheck.problems.smooth import Smooth

STEEPEST = 0.5
"""Of the kink, over H. No step up to 2/H then overshoots along it."""
FURTHEST_OPTIMUM = 1e60
FURTHEST_FROM_A_RAMP = 1e12
"""Over B, and at a ramp over its width too. The optima are floats, whose rounding moves x* off the centre of a ramp."""
_OFF_CENTRE = 4e-15
_SLACK = 1.25
"""On the part of the error that is estimated. Real steps differ from the closure by under a tenth."""
_OBLIQUE_SLACK = 1.5
"""The same at an oblique kink, where the variance too depends on the side."""
_MOST_SENSITIVE = 100.0
"""The most that the flat and the steep curvature may make of the same error. A power of the curvature makes less.
More is exponential growth or decay, whose rate depends on the side of the kink, and nothing is then claimed.
"""
_STILL = 1e-4
_EFFORT = tuning.Effort(grid=64, valleys=2, points=12, zooms=3, closeness=6, per_nat=1)
"""Few calls. The ball is far wider than what further zooms would gain."""


@dataclass(frozen=True)
class Kinked(Engine):
    """The kink or ramp lies along the first coordinate, at x* = 0, where the run starts and all noise is.

    If it is oblique, the second coordinate is its partner.
    """

    instance: Smooth
    doubt: float = 1.0
    """A further factor by which the estimated part may be smaller."""

    @property
    def quick(self) -> bool:
        return True

    def obstacle(self) -> str | None:
        run = self.run
        if run.output == "best" or run.measure not in MEASURES or run.iterates == "local":
            return "the drift at a kink is not estimated for this output"
        if run.changes or run.sampled is not None or run.noise != "gaussian":
            return "the drift at a kink is estimated only for equal rounds on all machines"
        if not self._is_one_shared_kink:
            return "the instance is not one shared kink beside shared quadratic coordinates"
        if self._coupled > 1 and run.measure != "dist2":
            return "the drift at an oblique kink is estimated only as a distance"
        return why_not_for(run.algorithm)

    @property
    def _coupled(self) -> int:
        """The number of coordinates that feel the kink."""
        return 2 if self.instance.hessians[0, 0, 1:2].any() else 1

    @property
    def _is_one_shared_kink(self) -> bool:
        instance = self.instance
        if not isinstance(instance, Smooth) or len(instance.bends) > 1 or instance.listed > 2 or instance.nu:
            return False
        (bend,) = instance.bends
        axis = np.eye(instance.d)[0]
        k = self._coupled
        layout = np.diag(np.diag(instance.hessians[0]))
        layout[:k, :k] = instance.hessians[0, :k, :k]
        laid_out = (
            bend.shape in ("kink", "ramp")
            and instance.d > k
            and not instance.own_bends()
            and (bend.direction == axis).all()
            and (instance.hessians == layout).all()
            and (instance.noise_shares == axis).all()
            and not (bend.centre.any() or instance.x0[:k].any() or instance.optima[:, k:].any())
        )
        line = self._line
        if not (laid_out and instance.mu > 0 and line.steep == 2 * line.flat <= STEEPEST * instance.H):
            return False
        # The partner is flat, and the coupling takes only part of its curvature.
        if line.partner > line.flat / 4 or line.coupling**2 > 0.75 * line.flat * line.partner:
            return False
        B = float(np.linalg.norm(instance.x0))
        furthest = FURTHEST_FROM_A_RAMP * min(line.width, B) if line.width else FURTHEST_OPTIMUM * B
        with ctx.workprec(BITS):
            off_centre = sum(map(abs, self._gradients.minimiser().entries()))
        spread = np.abs(instance.optima).max()
        return bool(spread <= furthest and off_centre <= (_OFF_CENTRE * spread if line.width else 0.0))

    @cached_property
    def _gradients(self) -> Gradients:
        instance = self.instance
        k = self._coupled
        (bend,) = instance.bends
        half = bend.width[0, 0] if bend.shape == "ramp" else 0.0
        with ctx.workprec(BITS):
            flat = arb_mat(instance.hessians[0, :k, :k].tolist())
            untilted = Gradients(flat, arb(float(bend.strength[0, 0])), arb(float(half)), (), arb(0))
            offsets = [untilted.shared(arb_mat(each[:k, None].tolist()), arb(0))[0] for each in instance.optima]
            return replace(untilted, offsets=offsets, variance=arb(instance.sigma) ** 2)

    @cached_property
    def _line(self) -> BentLine:
        gradients = self._gradients
        with ctx.workprec(BITS):
            pull = float(abs((gradients.offsets[0] - gradients.offsets[-1])[0, 0])) / 2
        flat = float(gradients.flat[0, 0])
        line = BentLine(flat, flat + float(gradients.jump), float(gradients.width), pull, self.instance.sigma)
        if self._coupled == 1:
            return line
        return replace(line, coupling=float(gradients.flat[0, 1]), partner=float(gradients.flat[1, 1]))

    @cached_property
    def _quadratic_part(self) -> Engine:
        instance = self.instance
        k = self._coupled
        others = Quadratic(instance.hessians[:1, k:, k:], instance.optima[:1, k:], 0.0, instance.x0[k:], instance.M)
        return self._exactly(others)

    def _noise_on(self, at_the_kink: float) -> list[Engine]:
        """Along each mode of the quadratic that has this curvature in place of the kink."""
        sigma = self.instance.sigma
        M = self.instance.M
        return [
            self._exactly(Quadratic(np.full((1, 1, 1), curvature), [[0.0]], sigma * math.sqrt(share), [0.0], M))
            for curvature, share in self._line.modes(at_the_kink)
        ]

    @cached_property
    def _noise_in_the_middle(self) -> list[Engine]:
        return self._noise_on(self._line.middle) if self._line.sigma else []

    def _exactly(self, instance: Quadratic) -> Engine:
        """Second moments keep small steps exact in floats, which affine maps do not."""
        closed_form = ClosedForm(instance, self.run)
        return Moments(instance, self.run) if closed_form.obstacle() else closed_form

    def _first_order(self, eta: Array, curvature: float) -> Array:
        line = self._line
        drifts = [
            mode.share * first_order.squared_drift(self.run, line, eta[None], curvature, mode.curvature)[0]
            for mode in line.modes(curvature)
        ]
        return np.asarray(np.sum(drifts, axis=0))

    @quietly
    def log_errors(self, eta: Array) -> Array:
        line = self._line
        drift = line.measure(self.run.measure, self._first_order(eta, line.middle))
        return np.asarray(
            np.logaddexp(np.log(drift), _log_total([self._quadratic_part, *self._noise_in_the_middle], eta))
        )

    @quietly
    def best_step(self, largest: float | None = None, thorough: bool = True) -> tuple[float, float]:
        instance = self.instance
        line = self._line
        high = largest or 2 / instance.H
        steps = float(self.run.steps) * max([1.0, *self.run.own.values()])
        # Below `low`, nothing moves the error by much of its initial value.
        pushed = (line.pull + line.sigma) / (instance.mu * float(np.linalg.norm(instance.x0)))
        low = _STILL * min(high, 1 / (instance.H * steps * (1 + pushed)))
        likely = np.outer([1.0, 3.0, 40.0], 1 / (np.diag(instance.hessians[0]) * steps)).ravel()
        within = tuning.Steps(np.array([low]), np.array([high]), np.append(likely, 1 / instance.H)[None])

        def log_errors(eta: Array) -> Array:
            return np.where(eta * self.run.discount < 1, self.log_errors(eta[0]), np.nan)

        least, step = tuning.best_step(log_errors, within, _EFFORT)
        return float(least[0]), float(step[0])

    @quietly
    def confirmed(self, eta: float) -> arb:
        line = self._line
        measure = self.run.measure
        at = np.array([eta])
        expanded, *at_the_ends = (
            float(self._first_order(at, each)[0]) for each in (line.middle, line.flat, line.steep)
        )
        if not all(map(math.isfinite, (expanded, *at_the_ends))):
            return arb.nan()
        with ctx.workprec(BITS):
            closed = float(Closure(self.run, self._gradients, eta).squared_drift())
            steady = max(at_the_ends) <= _MOST_SENSITIVE * min(at_the_ends)
            least = arb(float(line.measure(measure, min(closed, expanded)))) * int(steady)
            most = arb(float(line.measure(measure, max(closed, expanded))))
            if line.sigma:
                variance = sum((each.confirmed(eta) for each in self._noise_in_the_middle), arb(0))
                flat, steep = (float(_log_total(self._noise_on(each), at)[0]) for each in (line.flat, line.steep))
                least += variance.lower() * int(abs(flat - steep) <= math.log(_MOST_SENSITIVE))
                most += variance.upper()
            exact = self._quadratic_part.confirmed(eta)
            slack = _OBLIQUE_SLACK if line.coupling else _SLACK
            return (exact.lower() + least / (slack * self.doubt)).union(exact.upper() + most * slack)

    def simulation(self, eta: Array) -> Simulation:
        logs = self.log_errors(eta.ravel())
        return Simulation.of(eta, np.exp(logs), logs / LN10, "estimate")


def _log_total(engines: list[Engine], eta: Array) -> Array:
    return np.asarray(np.logaddexp.reduce([each.cautious_log_errors(eta) for each in engines]))
