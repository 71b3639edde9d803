"""A few clients in a few dimensions, with every eigenvalue, rotation and optimum free: the family for constants."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, product
from typing import ClassVar

import numpy as np

from ratecheck.engines.closed_form.spectra import Spectra
from ratecheck.engines.run import WITH_DRIFT
from ratecheck.numerics import Array
from ratecheck.problems.constants import Facts
from ratecheck.problems.losses import Losses
from ratecheck.problems.quadratic import Quadratic
from ratecheck.settings.base import Coordinate, Question
from ratecheck.settings.coordinates import signed, with_zeros
from ratecheck.settings.local.assumptions import Freedom
from ratecheck.settings.local.family import (
    LocalFamily,
    allows,
    freedoms,
    has_closed_form,
    is_ordinary,
    why_not_by_squaring,
)
from ratecheck.settings.local.quadratic_batch import Part, QuadraticBatch
from ratecheck.settings.local.requested import measured, one_hessian

_SMALL = [(1, 1), (1, 2), (2, 1), (2, 2)]
_LARGER = [(3, 2), (2, 3)]
"""The clients and the dimension. Only the closed form is cheap enough for the larger ones."""
_LEAST_START = 0.02
"""Of a coordinate, beside the largest. It costs a constant less than a thousandth."""


def offered(question: Question) -> list[LocalFamily]:
    if has_closed_form(question):
        return [Rotated(question, listed, d) for listed, d in _SMALL + _LARGER]
    return [RotatedBySquaring(question, listed, d) for listed, d in _SMALL]


@dataclass(frozen=True)
class Rotated(LocalFamily):
    listed: int
    d: int

    rank: ClassVar[float] = 1
    measures: ClassVar[tuple[str, ...]] = WITH_DRIFT
    kind = "rotated quadratics at large K and R"

    @property
    def exercises(self) -> set[Freedom]:
        return freedoms(different=self.listed > 1, noisy=allows(self.question, Freedom.NOISE))

    def obstacle(self) -> str | None:
        return why_not_by_squaring(self.question)

    @property
    def description(self) -> str:
        clients = "identical" if self.listed == 1 else f"{self.listed} {'rotated' if self.d > 1 else 'distinct'}"
        return f"{clients} quadratics, d = {self.d}"

    @property
    def coordinates(self) -> Sequence[Coordinate]:
        """The first client is unturned and has its optimum at 0, which loses nothing."""
        axes = range(self.d)
        others = range(1, self.listed)
        coordinates = self.run_coordinates(noisy=Freedom.NOISE in self.exercises)
        hessians = range(1 if one_hessian(self.question) else self.listed)
        if len(hessians) * self.d > 1:
            coordinates += [Coordinate(f"curvature {m} {i}", -1, 0.3) for m, i in product(hessians, axes)]
        coordinates += [signed(f"angle {m} {i} {j}") for m in hessians[1:] for i, j in combinations(axes, 2)]
        coordinates += [signed(f"optimum {m} {i}") for m, i in product(others, axes)]
        if self.listed > 1:
            coordinates.append(Coordinate("zeta", -1, 1, vanishes=True))
        if self.d > 1:
            coordinates += [signed(f"start {i}") for i in axes]
        return coordinates

    def multiple(self, parameter: str) -> int:
        return self.listed if parameter == "M" else 1

    def build(self, values: Mapping[str, Array]) -> QuadraticBatch:
        return Rotations(self.question, values, self.listed, self.d)


@dataclass(frozen=True)
class RotatedBySquaring(Rotated):
    """For linear methods without a closed form, whose trials cost more."""

    near = math.log(100)
    effort = 0.3


def _bases(values: Mapping[str, Array], n: int, listed: int, d: int) -> Array:
    """Each client's eigenvectors in columns, (n, clients, d, d), from one turn in each plane of two axes."""
    bases = np.tile(np.eye(d), (n, listed, 1, 1))
    for m, (i, j) in product(range(1, listed), combinations(range(d), 2)):
        raw = with_zeros(values.get(f"angle {m} {i} {j}", np.zeros(n)))[:, None]
        angle = math.pi / 2 * raw * np.abs(raw)  # Small angles matter most when the condition number is large.
        first = bases[:, m, :, i].copy()
        second = bases[:, m, :, j].copy()
        bases[:, m, :, i] = np.cos(angle) * first + np.sin(angle) * second
        bases[:, m, :, j] = np.cos(angle) * second - np.sin(angle) * first
    return bases


class Rotations(QuadraticBatch):
    """Arrays have the axes (instance, client, coordinate)."""

    def __init__(self, question: Question, values: Mapping[str, Array], listed: int, d: int) -> None:
        zero = np.zeros_like(next(iter(values.values())))
        one = zero + 1

        def table(name: str, default: Array) -> Array:
            entries = [[values.get(f"{name} {m} {i}", default) for i in range(d)] for m in range(listed)]
            return np.moveaxis(np.array(entries), 2, 0)

        spectrum = np.minimum(table("curvature", one), 1.0)
        if one_hessian(question):
            spectrum[:, 1:] = spectrum[:, :1]
        spectrum /= spectrum.max(axis=(1, 2), keepdims=True)
        bases = _bases(values, len(zero), listed, d)
        hessians = bases * spectrum[:, :, None] @ bases.mT
        self.hessians = (hessians + hessians.mT) / 2

        self.optima = with_zeros(table("optimum", zero)) * values.get("zeta", zero)[:, None, None]
        towards = (self.hessians @ self.optima[..., None]).mean(axis=1)
        self.minimiser = np.linalg.solve(self.hessians.mean(axis=1), towards)[..., 0]
        offsets = self.minimiser[:, None] - self.optima
        pulls = (self.hessians @ offsets[..., None])[..., 0]

        start = np.stack([with_zeros(values.get(f"start {i}", one)) for i in range(d)], axis=1)
        start[~start.any(axis=1)] = 1.0
        if question.tuned:
            # Without a start along the steepest direction, a step beyond those that are searched would do better.
            least = _LEAST_START * np.abs(start).max(axis=1, keepdims=True)
            start = np.copysign(np.maximum(np.abs(start), least), start)
        start /= np.linalg.norm(start, axis=1, keepdims=True)

        self._part = Part(self.hessians.swapaxes(0, 1), pulls.swapaxes(0, 1), start)
        facts = Facts(
            Losses.about_zero(self._part.hessians, self._part.pulls),
            start,
            self.optima.swapaxes(0, 1),
            offsets.swapaxes(0, 1),
            self._part.pulls,
            known={"H": one, "B": one, "mu": spectrum.min(axis=(1, 2)), "sigma": values.get("sigma", zero)},
        )
        spectra = Spectra.of_clients(spectrum, bases, pulls, np.full(listed, 1 / listed), start)
        super().__init__(question, spectra, measured(question, facts, values))

    def parts(self) -> list[Part]:
        part = self._part
        if len(part.hessians) > 1 or is_ordinary(self.question):
            return [part]
        # One client is unturned, and second moments cost far less line by line.
        axes = range(part.start.shape[1])
        return [Part(part.hessians[..., [i], :][..., [i]], part.pulls[..., [i]], part.start[:, [i]]) for i in axes]

    def instance(self, index: int, parameters: Mapping[str, float]) -> Quadratic:
        x0 = self.minimiser[index] + self._part.start[index]
        copies = int(parameters["M"]) // self.optima.shape[1]
        return Quadratic(self.hessians[index], self.optima[index], self.constants["sigma"][index], x0, copies)
