"""Blocks on one coordinate whose runs are those on quadratics."""

from dataclasses import dataclass, replace

import numpy as np

from ratecheck.numerics import Array
from ratecheck.problems.bends import Bend
from ratecheck.settings.base import Coordinate, Question
from ratecheck.settings.local.assumptions import WITHOUT_CONVEXITY_UNDEFINED, Freedom
from ratecheck.settings.local.averaging import why_not_averaging
from ratecheck.settings.local.composing.block import PULL, SIDE, Block, Values, pulls_of
from ratecheck.settings.local.composing.pieces import Piece, Samples
from ratecheck.settings.local.family import allows
from ratecheck.settings.local.requested import one_hessian

_LIKELIEST = 0.9
"""The largest chance of a steep sample. At 1 there would be no noise."""
_STEEPEST_CORE = 0.5
"""No step up to 2/H then overshoots along the bend."""
_ROOM = 1.25
"""A core's width over the distance to the further optimum, so that a witness can be rounded."""
_TOP = Coordinate("top", -1, 0.4, centre=0.5)
"""A curvature between mu and H. It is cut at both, so a good part of this range means each."""


def _shared(curvature: Array, start: Array) -> Piece:
    return Piece.line(curvature[None], np.zeros(1), start)


def _tilted(curvature: Array, tilt: Array | float, listed: int) -> Array:
    """The second client's curvature is the first one's over 1 + tilt, so the two may be very alike, or very unlike."""
    return np.stack([curvature, curvature / (1 + tilt)])[:listed]


@dataclass(frozen=True)
class Steep(Block):
    """All clients have the curvature H. It makes that constant exact, and limits the step."""

    def coordinates(self, question: Question, listed: int) -> list[Coordinate]:
        # Its start, over that of the other blocks. A tuned step is held below 2/H only if there is some.
        return [Coordinate("start", -1, 0.3, vanishes=not question.tuned)]

    def piece(self, values: Values, leanings: Array) -> Piece:
        one = np.ones(leanings.shape[1])
        return _shared(one, one * values.get("start", 0.0))


@dataclass(frozen=True)
class Idle(Steep):
    """The same, with a start only where a tuned step needs one."""

    def coordinates(self, question: Question, listed: int) -> list[Coordinate]:
        return super().coordinates(question, listed) if question.tuned else []


@dataclass(frozen=True)
class Slow(Block):
    """All clients have the curvature 1/kappa, which sets the pace."""

    steepest: float = 1.0

    def coordinates(self, question: Question, listed: int) -> list[Coordinate]:
        return [Coordinate("kappa", -0.1, 1, centre=2 / self.steepest, symbol="kappa")]

    def curvature(self, values: Values) -> Array:
        return np.asarray(np.minimum(1 / values["kappa"], self.steepest))

    def piece(self, values: Values, leanings: Array) -> Piece:
        return _shared(self.curvature(values), np.ones(leanings.shape[1]))


@dataclass(frozen=True)
class Uneven(Slow):
    """A slow line on which the clients are pulled apart, and one may have next to no curvature.

    However many local steps are taken, a round then removes at most the other client's share of the error.
    """

    differs: bool = True
    either: bool = False
    """Whether the first client may be the flatter one. That matters only if it stands for fewer machines."""

    def coordinates(self, question: Question, listed: int) -> list[Coordinate]:
        coordinates = super().coordinates(question, listed)
        if listed > 1:
            coordinates += [PULL, SIDE]
        if listed > 1 and self.differs and not one_hessian(question):
            coordinates.append(Coordinate("tilt", -0.4, 1.2, vanishes=True))
            coordinates += [Coordinate("steep outlier", -1, 1, centre=None)] * self.either
        return coordinates

    def curvatures(self, values: Values, listed: int) -> Array:
        curvatures = _tilted(self.curvature(values), values.get("tilt", 0.0), listed)
        return np.where(values.get("steep outlier", 0.0) < 0, curvatures[::-1], curvatures)

    def piece(self, values: Values, leanings: Array) -> Piece:
        start = np.ones(leanings.shape[1])
        return Piece.line(self.curvatures(values, len(leanings)), pulls_of(values, leanings), start)


@dataclass(frozen=True)
class Pulled(Block):
    """The clients are pulled apart at any curvature from 1/kappa to H, so local steps or a draw make them drift."""

    differs: bool = True

    def coordinates(self, question: Question, listed: int) -> list[Coordinate]:
        tilt = Coordinate("tilt", -0.7, 0.5, vanishes=True, symbol="tau")
        return [_TOP, PULL, SIDE, *[tilt] * (self.differs and not one_hessian(question))]

    def piece(self, values: Values, leanings: Array) -> Piece:
        curvature = np.minimum(np.maximum(values["top"], 1 / values["kappa"]), 1.0)
        curvatures = _tilted(curvature, values.get("tilt", 0.0), len(leanings))
        return Piece.line(curvatures, pulls_of(values, leanings), values["start"])


@dataclass(frozen=True)
class Opposed(Block):
    """A convex and a concave client, of the curvatures a and -a/(1 + balance).

    Local steps on the concave one grow like exp(eta a K), which no convex instance shows. With a small balance, beta is
    about its inverse, and a round of Local SGD takes the iterate away from x* once eta K a is above it.
    """

    least_balance: float
    """The mean curvature is a difference, and loses as many digits."""

    @property
    def exercises(self) -> set[Freedom]:
        return {Freedom.NON_CONVEXITY}

    def lacks(self, question: Question) -> set[str]:
        return WITHOUT_CONVEXITY_UNDEFINED | {"Gamma", "G", "zeta_max", *["zeta_u"] * one_hessian(question)}

    def coordinates(self, question: Question, listed: int) -> list[Coordinate]:
        return [replace(_TOP, centre=1, symbol="tau"), Coordinate("balance", -1, 1), PULL, SIDE]

    def piece(self, values: Values, leanings: Array) -> Piece:
        sizes = _tilted(np.minimum(values["top"], 1.0), np.maximum(values["balance"], self.least_balance), 2)
        return Piece.line(sizes * np.array([[1], [-1]]), pulls_of(values, leanings), np.ones(leanings.shape[1]))


@dataclass(frozen=True)
class RareSamples(Uneven):
    """A slow curvature c is that of a rare steep sample: s with the chance c/s, and else 0.

    A step then multiplies the squared error by 1 - 2 eta c + eta^2 c s. The rare sample also carries the noise at x*.
    Where the samples need not be convex, the common ones have the curvatures v and -v in place of 0, which adds
    eta^2 v^2.
    """

    steepest: float = _LIKELIEST

    @property
    def exercises(self) -> set[Freedom]:
        return {Freedom.NOISE, Freedom.SCATTER}

    def lacks(self, question: Question) -> set[str]:
        return {"G"}

    def coordinates(self, question: Question, listed: int) -> list[Coordinate]:
        coordinates = [*super().coordinates(question, listed), Coordinate("steepness", -1, 0.5)]  # s.
        if question.fixed_value("sigma_star", 1) > 0:
            coordinates.append(Coordinate("noise", -1, 1, vanishes=True, symbol="sigma_star"))
            coordinates.append(Coordinate("lean", -1, 1, centre=None))  # Whether the rare sample pulls towards x_0.
        if allows(question, Freedom.NON_CONVEXITY):
            coordinates.append(Coordinate("swing", -1, 0.5, vanishes=True))  # v.
        return coordinates

    def piece(self, values: Values, leanings: Array) -> Piece:
        slow = self.curvatures(values, len(leanings))
        zero = 0 * slow
        chance = np.clip(slow[0] / values["steepness"], slow[0], _LIKELIEST)
        common = [zero]
        if "swing" in values:
            swing = np.minimum(values["swing"], 1.0) + zero
            common = [swing, -swing]
        side = np.where(values.get("lean", 0.0) < 0, -1, 1)
        shift = side * values.get("noise", 0.0) / np.sqrt(chance * (1 - chance))
        samples = Samples(
            weights=np.stack([(1 - chance) / len(common) + zero] * len(common) + [chance + zero], axis=2),
            curvatures=np.stack([*common, np.minimum(slow / chance, 1.0)], axis=2),
            shifts=np.stack([zero] * len(common) + [shift + zero], axis=2),
        )
        return replace(super().piece(values, leanings), samples=samples)


@dataclass(frozen=True)
class Core(Block):
    """Two clients whose Hessians differ only near x*, for claims in zeta_max, and in zeta_u with beta = 0.

    Such claims leave out quadratics with different Hessians, and quadratics with one Hessian do not drift. Here both
    clients have the curvature a/2, and the first has a within a Huber core that just holds both optima. Their gradients
    then differ by a few times zeta_g at most, everywhere. A noiseless run never leaves the core (see `cores`), so it
    drifts as on quadratics, and is exact at any size.
    """

    beside = Slow(steepest=_STEEPEST_CORE / 2)
    """The slow line that leaves it room."""

    @property
    def exercises(self) -> set[Freedom]:
        return {Freedom.BENDS}

    def lacks(self, question: Question) -> set[str]:
        return {"Q"}

    def obstacle(self, question: Question) -> str | None:
        limit = why_not_averaging(question)
        return limit and f"their runs are exact only for {limit}"

    def coordinates(self, question: Question, listed: int) -> list[Coordinate]:
        return [_TOP, replace(PULL, vanishes=False)]

    def piece(self, values: Values, leanings: Array) -> Piece:
        a = np.clip(values["top"], 2 * self.beside.curvature(values), _STEEPEST_CORE)
        inside = Piece.line(np.stack([a, a / 2]), pulls_of(values, leanings), start=0 * a)
        outside = inside.hessians[[1, 1]]
        width = _ROOM * inside.optima[None, 1, :, None]
        bend = Bend("huber", np.ones(1), inside.hessians - outside, np.zeros(1), width)
        return replace(inside, hessians=outside, bends=(bend,), core=inside.hessians)
