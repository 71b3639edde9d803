"""Blocks with a bend of any shape, size and place on every axis: Huber worst cases, waves and washboards."""

import math
from abc import abstractmethod
from dataclasses import dataclass
from itertools import product

import numpy as np

from ratecheck.numerics import Array, crossing
from ratecheck.problems.bends import SHAPES, Bend
from ratecheck.problems.losses import Losses
from ratecheck.settings.base import Coordinate, Question
from ratecheck.settings.coordinates import signed, with_zeros
from ratecheck.settings.local.assumptions import WITHOUT_CONVEXITY_UNDEFINED, Freedom
from ratecheck.settings.local.composing.block import PULL, Block, Values
from ratecheck.settings.local.composing.pieces import Piece
from ratecheck.settings.local.requested import needed, one_hessian

_MOST_WAVES = 60
"""A non-convex F is scanned for its minimum, over at most so many widths of its waves."""
_PHASE = 4.493409457909064
"""The first positive root of tan z = z."""
_CRITICAL = -math.cos(_PHASE) / (1 - math.cos(_PHASE))
_LEAST_SLOPE = 1e-7
"""The scan for the PL constant resolves no less."""
_LEAST_STAR = 0.375


@dataclass(frozen=True)
class _Profiles:
    """Along each axis of its basis a client has the curvature `base`, plus `strength` times the profile of a bend.

    Arrays have the axes (client, instance, axis of the client's basis).
    """

    shape: str | None
    base: Array
    strength: Array
    centre: Array
    width: Array

    @property
    def least(self) -> Array:
        shape = SHAPES[self.shape or "huber"]
        return np.asarray(self.base + np.minimum(self.strength * shape.low, self.strength * shape.high))

    def stationary_points(self, pulls: Array) -> Array:
        """Where each client's gradient vanishes, given its gradient at 0. Both are in the client's basis."""
        if self.shape is None or not pulls.any():
            return np.asarray(-pulls / self.base)
        slope = SHAPES[self.shape].slope
        at_zero = self.strength * slope(-self.centre, self.width)
        if self.shape == "wave":
            radius = (np.abs(pulls) + 2 * np.abs(self.strength) * self.width) / self.base
        else:
            radius = np.abs(pulls) / self.least

        def gradient(z: Array) -> Array:
            return np.asarray(self.base * z + self.strength * slope(z - self.centre, self.width) - at_zero + pulls)

        return np.where(pulls == 0, 0.0, crossing(gradient, -radius, radius))

    def lowest_at_zero(self, losses: Losses) -> Array:
        """Whether 0 is the global minimiser of a one-dimensional F, by a scan of where it can be stationary."""
        radius = 2 * (self.strength * self.width).mean(axis=0) / self.base.mean(axis=0)
        values = losses.difference((radius * np.linspace(-1, 1, 400))[None, :, :, None])
        return np.asarray((values.min(axis=1) > 0) & (radius < _MOST_WAVES * self.width.min(axis=0))[:, 0])


@dataclass(frozen=True)
class Bends(Block):
    """Each client is a sum of one-dimensional functions in a basis of its own, so the Hessians need not commute.

    Its largest curvature is H, and it stands alone.
    """

    shape: str | None
    """None for quadratics."""
    axes: int = 1

    @property
    def d(self) -> int:
        return self.axes

    @property
    def exercises(self) -> set[Freedom]:
        return {*[Freedom.BENDS] * bool(self.shape), *[Freedom.NON_CONVEXITY] * (self.shape == "wave")}

    def lacks(self, question: Question) -> set[str]:
        return {"huber": {"Q"}, "wave": WITHOUT_CONVEXITY_UNDEFINED}.get(str(self.shape), set())

    def coordinates(self, question: Question, listed: int) -> list[Coordinate]:
        # Between waves that differ by more than a tilt, zeta_u is bounded loosely.
        only_tilted = one_hessian(question) or (self.shape == "wave" and "zeta_u" in needed(question))
        coordinates = []
        for m, i in product(range(1 if only_tilted else listed), range(self.d)):
            coordinates.append(Coordinate(f"outside {m} {i}", -1.5, 0.3, centre=0.5))
            if self.shape:
                coordinates.append(Coordinate(f"inside {m} {i}", -1, 1))
                coordinates.append(Coordinate(f"width {m} {i}", -1, 0.5))
                coordinates.append(signed(f"centre {m} {i}"))
        if listed > 1:
            coordinates += [PULL, *(signed(f"pull {i}") for i in range(self.d))]
        if self.d > 1:
            coordinates += [signed("heading")] if only_tilted else [signed("heading"), signed("angle")]
        return coordinates

    def _profiles(self, values: Values, listed: int) -> _Profiles:
        """A client without coordinates of its own has those of the first."""
        zero = 0 * values["outside 0 0"]

        def table(name: str, default: Array) -> Array:
            first = [values.get(f"{name} 0 {i}", default) for i in range(self.d)]
            return np.array(
                [[values.get(f"{name} {m} {i}", first[i]) for i in range(self.d)] for m in range(listed)]
            ).mT

        outside = np.minimum(table("outside", zero), 1.0)
        inside = np.minimum(table("inside", zero), 1.0)
        # A wave swings about the curvature outside. The other bends lead from it to the curvature inside.
        strength = {None: 0 * outside, "wave": inside}.get(self.shape, inside - outside)
        largest = (outside + np.maximum(strength, 0)).max(axis=(0, 2))[:, None]
        width = table("width", zero + 1)
        # A centre matters over one period of a wave, and for other bends until they lie beyond the start.
        span = np.pi * width if self.shape == "wave" else 1 + width
        return _Profiles(
            self.shape, outside / largest, strength / largest, with_zeros(table("centre", zero)) * span, width
        )

    def piece(self, values: Values, leanings: Array) -> Piece:
        listed = len(leanings)
        zero = 0 * leanings[0]
        profiles = self._profiles(values, listed)
        # The second client's basis is the first one's, turned.
        turn = np.pi / 2 * with_zeros(values.get("angle", zero)) * np.arange(listed)[:, None]
        rotation = np.array([[np.cos(turn), np.sin(turn)], [-np.sin(turn), np.cos(turn)]])
        bases = rotation[: self.d, : self.d].transpose(2, 3, 0, 1)
        hessians = bases.mT * profiles.base[..., None, :] @ bases
        hessians = (hessians + hessians.mT) / 2

        direction = np.stack([with_zeros(values.get(f"pull {i}", zero)) for i in range(self.d)], axis=1)
        pulls = (leanings * values.get("zeta", zero))[..., None] * direction
        optima = bases.mT @ profiles.stationary_points((bases @ pulls[..., None])[..., 0])[..., None]
        heading = np.pi * with_zeros(values.get("heading", zero))
        start = np.stack([np.cos(heading), np.sin(heading)], axis=1)[:, : self.d]
        parts = (profiles.strength, profiles.centre, profiles.width)
        bends = tuple(
            Bend(self.shape, bases[:, :, None, i], *(part[:, :, None, [i]] for part in parts))
            for i in range(self.d)
            if self.shape
        )
        usable = self.shape != "wave" or profiles.lowest_at_zero(Losses.about_zero(hessians, pulls, bends))
        return Piece(hessians, pulls, optima[..., 0], start, profiles.least.min(axis=(0, 2)), bends, usable=usable)


@dataclass(frozen=True)
class _Washboard(Bends):
    """Identical clients with F'(x) = b x + (1 - b) w sin(x/w)."""

    shape: str | None = "wave"

    @abstractmethod
    def _base_and_width(self, values: Values) -> tuple[Array, Array]: ...

    def _profiles(self, values: Values, listed: int) -> _Profiles:
        base, width = (each[None, :, None] for each in self._base_and_width(values))
        # A wave's curvature is a sine, and cos(x/w) = sin((x + pi w/2)/w).
        return _Profiles("wave", base, 1 - base, -np.pi / 2 * width, width)


@dataclass(frozen=True)
class Plateau(_Washboard):
    """At the critical b the slope touches 0 where tan(x/w) = x/w.

    With b larger by the share `slope`, F has no stationary point but x*, and its PL constant is of order slope^2. A run
    then spends about slope^(-1/2) steps on the plateau, at a gap of the order of HB^2, which no convex function allows.
    """

    def coordinates(self, question: Question, listed: int) -> list[Coordinate]:
        # The height is the start, as a multiple of the plateau's distance from x*.
        return [Coordinate("slope", -4, 0.1), Coordinate("height", 1, 2, centre=None)]

    def _base_and_width(self, values: Values) -> tuple[Array, Array]:
        return _CRITICAL * (1 + np.clip(values["slope"], _LEAST_SLOPE, 1.5)), 1 / (_PHASE * values["height"])


@dataclass(frozen=True)
class Star(_Washboard):
    """From about b = 0.37 it is star-convex, and only from 1/2 convex."""

    @property
    def exercises(self) -> set[Freedom]:
        return {Freedom.BENDS, Freedom.STARS}

    def obstacle(self, question: Question) -> str | None:
        """A line cannot show how star-convexity falls short: averages between valleys, or a mean of clients that is
        not star-convex. So only claims that meet neither count as searched.
        """
        over_iterates = question.measure == "gap" and question.output in ("mean-over-iterates", "best")
        if "homogeneous" not in question.assume or not over_iterates:
            return "they are searched only for identical clients, and for the mean or the least of the gaps"
        return None

    def coordinates(self, question: Question, listed: int) -> list[Coordinate]:
        return [Coordinate("base", _LEAST_STAR, 0.5, centre=None), Coordinate("width", -1, 0.5)]

    def _base_and_width(self, values: Values) -> tuple[Array, Array]:
        return values["base"], values["width"]
