"""A kink that all clients share, and the evaluator that estimates its drift at any size, for linear methods.

Pulling two clients apart there makes the kinked pair, and adding noise makes the noisy kink. tau is 0, and yet local
steps drift towards the flat side.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from ratecheck.engines.closed_form import errors
from ratecheck.engines.closed_form.request import request_for
from ratecheck.engines.kinks import first_order
from ratecheck.engines.kinks.engine import FURTHEST_FROM_A_RAMP, FURTHEST_OPTIMUM, STEEPEST
from ratecheck.engines.kinks.line import BentLine, why_not_for
from ratecheck.engines.run import Run, weight_of
from ratecheck.numerics import Array
from ratecheck.problems.bends import Bend
from ratecheck.problems.clients import Clients
from ratecheck.settings.base import Coordinate, Question
from ratecheck.settings.local.assumptions import Freedom
from ratecheck.settings.local.batch import RunBatch, within_weights
from ratecheck.settings.local.composing.block import Block, Values
from ratecheck.settings.local.composing.lines import Slow
from ratecheck.settings.local.composing.pieces import DirectSum, Piece
from ratecheck.settings.local.composing.recipe import Composed, Instances
from ratecheck.settings.local.family import has_closed_form
from ratecheck.settings.local.requested import measured

_REACH = math.log(1e24)
_MOST_SLANT = 0.25
"""Of theta. A kink that would need more is straight."""
_FLATTEST_PARTNER = 1.25
"""flat theta^2 is at least this times mu, which leaves the plane no curvature below mu."""
_BITS = 10
"""Products of four numbers of so many bits are exact in floats, so x* lies exactly on the kink."""


def _short(values: Array) -> Array:
    mantissa, exponent = np.frexp(values)
    return np.asarray(np.ldexp(np.round(np.ldexp(mantissa, _BITS)), exponent - _BITS))


@dataclass(frozen=True)
class Kink(Block):
    """The curvature doubles at x* = 0, to any value from 2 mu to H/2. The run starts there."""

    ramped: bool
    """Whether it does so over a ramp of any width, which has a finite Q."""

    beside = Slow(steepest=STEEPEST / 2)
    """The slow line that leaves it room."""

    @property
    def exercises(self) -> set[Freedom]:
        return {Freedom.BENDS}

    def coordinates(self, question: Question, listed: int) -> list[Coordinate]:
        # The curvature is cut at 2 mu and at H/2, so a good part of this range means each.
        flatness = Coordinate("flatness", -0.5, 1.2)
        if listed == 1:
            return [flatness, *[Coordinate("width", -1, 0.7, symbol="Q")] * self.ramped]
        if not self.ramped:
            return [flatness, Coordinate("zeta", -1, 1, symbol="zeta_star")]
        # Here the width is a multiple of the optima's distance. Both then stay in range to the end of a ray.
        most = math.log(FURTHEST_FROM_A_RAMP / 100) / (2 * _REACH)
        return [flatness, Coordinate("zeta", -1, most, symbol="zeta_star"), Coordinate("width", -most, 1, symbol="Q")]

    def _line(self, values: Values) -> BentLine:
        mu = self.beside.curvature(values)
        steep = np.clip(STEEPEST / values["flatness"], 2 * mu, STEEPEST)
        width = values.get("width", 0 * mu) * values.get("zeta", 1.0)
        return BentLine(steep / 2, steep, width, values.get("zeta", 0.0) * steep, values.get("sigma", 0 * mu))

    def _bend(self, line: BentLine) -> Bend:
        shape, width = ("ramp", line.width[:, None, None]) if self.ramped else ("kink", np.ones(1))
        return Bend(shape, np.eye(self.d)[0], line.flat[:, None, None], np.zeros(1), width)

    def piece(self, values: Values, leanings: Array) -> Piece:
        line = self._line(values)
        quadratic = Piece.line(line.flat, -leanings * line.pull, start=0 * line.flat)
        return replace(quadratic, optima=line.optima()[: len(leanings), :, None], bends=(self._bend(line),), kink=line)


@dataclass(frozen=True)
class ObliqueKink(Kink):
    """On its flat side the Hessian is a [[1, theta], [theta, 2 theta^2]], with a curvature of about a theta^2.

    The kink pushes along the first coordinate, and moves x by 1/theta times as much along the second. So the squared
    distance gains a factor of up to kappa, and the gap nothing. The optima (q, q/(2 theta)) and (-3q, q/(2 theta)) have
    opposite gradients at 0, and lie no further apart than at a straight kink.
    """

    d = 2

    def coordinates(self, question: Question, listed: int) -> list[Coordinate]:
        # a theta^2 over the least that it may be. A third of this range means that least.
        return [*super().coordinates(question, listed), Coordinate("slant", -0.6, 1.2)]

    def piece(self, values: Values, leanings: Array) -> Piece:
        straight = self._line(values)
        mu = self.beside.curvature(values)
        theta = _short(np.sqrt(np.maximum(values["slant"], 1) * _FLATTEST_PARTNER * mu / straight.flat))
        oblique = theta <= _MOST_SLANT
        a = np.where(oblique, _short(straight.flat), straight.flat)
        coupling = np.where(oblique, a * theta, 0.0)
        partner = np.where(oblique, 2 * a * theta**2, a)

        far = np.where(oblique, _short(values.get("zeta", 0 * a) / (2 * theta)), 0.0)
        q = np.where(oblique, 2 * theta * far, values.get("zeta", 0.0))
        optima = np.array([[q, far], [np.where(oblique, -3, -2) * q, far]]).mT[: len(leanings)]
        pull = np.stack([2 * a * q + coupling * far, coupling * q + partner * far], axis=1)
        line = replace(straight, flat=a, steep=2 * a, pull=pull[:, 0], coupling=coupling, partner=partner)
        return Piece(
            hessians=np.moveaxis(np.array([[a, coupling], [coupling, partner]]), 2, 0)[None],
            pulls=-leanings[..., None] * pull,
            optima=optima,
            start=0 * pull,
            least=line.modes(a)[-1].curvature,
            bends=(self._bend(line),),
            kink=line,
        )


@dataclass(frozen=True)
class AtAKink(Composed):
    """For a kink beside shared lines. See `engines.kinks`."""

    reach = _REACH
    far = True
    approximate = True
    stepped = False

    @property
    def effort(self) -> float:
        return self.recipe.effort

    @property
    def confirms_rays(self) -> bool:
        """Against an explicit claim the estimates count for a tenth."""
        return not self.question.explicit

    def obstacle(self) -> str | None:
        if self.question.output == "best":
            return "the drift there is not estimated for the output `best`"
        return why_not_for(self.algorithm)

    def build(self, values: Values) -> RunBatch:
        return _Kinks(self, values)


class _Kinks(RunBatch):
    def __init__(self, family: Composed, values: Values) -> None:
        self.instances = Instances(family.question, family.recipe, values)
        kink, *self.lines = self.instances.sum.pieces
        assert kink.kink
        self.kink = kink.kink
        self.mode = self.kink.modes(self.kink.middle)[-1]
        super().__init__(family.question, measured(family.question, self.instances.facts(), values))

    def admits(self, parameters: Mapping[str, Array]) -> Array:
        width = self.kink.width
        furthest = np.where(width > 0, FURTHEST_FROM_A_RAMP * np.minimum(width, 1), FURTHEST_OPTIMUM)
        in_range = np.abs(self.instances.sum.optima).max(axis=(0, 2)) < furthest / 2
        return np.asarray(super().admits(parameters) & in_range)

    def slow_curvatures(self, parameters: Mapping[str, Array]) -> list[Array]:
        return [self.mode.curvature]

    def log_errors(self, parameters: Mapping[str, Array]) -> Array:
        return self.over_steps(parameters, "eta")(parameters["eta"])

    def over_steps(self, parameters: Mapping[str, Array], name: str) -> Callable[[Array], Array]:
        """Only the error of the output's mean, and at the kink only that along its flattest mode. The variance is that
        on quadratics, which other families search.
        """
        kink = self.kink
        run = self.run(parameters)
        estimated = (kink.coupling == 0) | (run.measure == "dist2")
        estimated &= True if run.sampled is None else run.sampled == run.M
        run = replace(run, sampled=None)
        log_rest = self._log_rest(run)

        def log_errors(eta: Array) -> Array:
            square = self.mode.share * first_order.squared_drift(run, kink, eta, kink.middle, self.mode.curvature).T
            logs = np.logaddexp(np.log(kink.measure(run.measure, square)).T, log_rest(eta))
            return within_weights(run, eta, np.where(np.reshape(estimated, (-1, 1)), logs, np.nan))

        return log_errors

    def _log_rest(self, run: Run) -> Callable[[Array], Array]:
        """Of what is left of the start on the shared lines.

        It decides the best step. At a given step it would only draw the search to where nothing has moved yet.
        """
        if not self.question.tuned:
            return lambda eta: np.full(eta.shape, -np.inf)
        lines = [line for line in self.lines if line.start.any()]
        if has_closed_form(self.question):
            request = request_for(run, np.ones((len(run.R), 1)), np.full(len(run.R), -np.inf))
            return errors.over_steps(DirectSum(lines, listed=1).spectra(), request)

        def log_rest(eta: Array) -> Array:
            rest = np.zeros_like(eta)
            for line in lines:
                weight = line.start[:, 0] ** 2 * weight_of(run.measure, line.least)
                rest += weight[:, None] * first_order.squared_rest(run, line.least, eta)
            return np.log(rest)

        return log_rest

    def instance(self, index: int, parameters: Mapping[str, float]) -> Clients:
        return self.instances.instance(index, int(parameters["M"]))
