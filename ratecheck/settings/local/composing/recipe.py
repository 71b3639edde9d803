"""A direct sum of blocks, with its clients, its noise and its copies: from coordinates to instances."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cached_property

import numpy as np

from ratecheck.numerics import Array
from ratecheck.problems.clients import Clients
from ratecheck.problems.constants import Facts
from ratecheck.problems.crowd import Crowd
from ratecheck.problems.finite_sum import FiniteSum
from ratecheck.problems.quadratic import Quadratic
from ratecheck.problems.smooth import Smooth
from ratecheck.settings.base import Coordinate, Question
from ratecheck.settings.local.assumptions import Freedom
from ratecheck.settings.local.composing.block import Block, Values
from ratecheck.settings.local.composing.pieces import DirectSum
from ratecheck.settings.local.family import LocalFamily, freedoms
from ratecheck.settings.local.requested import needed


class Noise(Enum):
    NONE = auto()
    EVEN = auto()
    """Over the coordinates."""
    ON_THE_FIRST = auto()
    """All along the first coordinate, which has a bend. It never vanishes."""
    AIMED = auto()
    """A random sign along the first or the last coordinate. In a claim with sigma_rms, also on one client alone.

    A claim bounds only the total variance. A linear method's error is linear in how that is shared, so the worst way
    is at a corner.
    """
    SCALED = auto()
    """Even, and each gradient is also multiplied by 1 + nu xi for a random sign xi."""


@dataclass(frozen=True)
class Recipe:
    kind: str
    """What its instances are, for the sentence that says that they were left out."""
    name: str
    """One of them, for a result."""
    rank: float
    blocks: tuple[Block, ...]
    listed: int = 1
    noise: Noise = Noise.NONE
    outlier: bool = False
    """Whether the first client is one machine among M, which is where a mean and a maximum over the clients part. Its
    gradient at x* is M - 1 times that of each other machine, and opposite."""
    repeated: bool = False
    """Whether there are many copies of it side by side, for a method that couples the coordinates."""
    rays: bool = True
    """Whether it is searched for rays, and not only for constants."""
    effort: float = 0.3
    """At any size. Real steps have an effort of their own."""

    @property
    def d(self) -> int:
        return sum(block.d for block in self.blocks)

    def coordinates(self, question: Question) -> list[Coordinate]:
        of_blocks = {each.name: each for block in self.blocks for each in block.coordinates(question, self.listed)}
        return [*self._noise_coordinates(question), *of_blocks.values()]

    def _noise_coordinates(self, question: Question) -> list[Coordinate]:
        if self.noise == Noise.NONE:
            return []
        coordinates = [Coordinate("sigma", -1, 1, vanishes=self.noise != Noise.ON_THE_FIRST, symbol="sigma")]
        if self.noise == Noise.SCALED and "nu" not in dict(question.fixed):
            coordinates.append(Coordinate("nu", -0.5, 1, symbol="nu"))
        if self.noise == Noise.AIMED:
            coordinates.append(Coordinate("noisy axis", -1, 1, centre=None))  # The first one if negative.
        if self.noise == Noise.AIMED and self.listed > 1 and "sigma_rms" in needed(question):
            coordinates.append(Coordinate("noisy client", -1.5, 1.5, centre=None))  # Both, within 0.5 of 0.
        return coordinates


@dataclass(frozen=True)
class Composed(LocalFamily):
    """A recipe, searched by one of the evaluators."""

    recipe: Recipe

    @property
    def rank(self) -> float:  # type: ignore[override]
        return self.recipe.rank

    @property
    def kind(self) -> str:
        return self.recipe.kind

    @property
    def description(self) -> str:
        return f"{self.recipe.name}, d = {self.recipe.d}"

    @property
    def exercises(self) -> set[Freedom]:
        recipe = self.recipe
        dealt = freedoms(different=recipe.listed > 1, noisy=recipe.noise != Noise.NONE)
        scatter = [Freedom.SCATTER] * (recipe.noise == Noise.SCALED)
        return dealt.union(scatter, *(block.exercises for block in recipe.blocks))

    @property
    def lacks(self) -> set[str]:
        lacking = {"G"} if self.recipe.noise == Noise.SCALED else set()
        return lacking.union(*(block.lacks(self.question) for block in self.recipe.blocks))

    def obstacle(self) -> str | None:
        return next(filter(None, (block.obstacle(self.question) for block in self.recipe.blocks)), None)

    @property
    def coordinates(self) -> Sequence[Coordinate]:
        return [*self.run_coordinates(noisy=False), *self.recipe.coordinates(self.question)]

    def multiple(self, parameter: str) -> int:
        return self.recipe.listed if parameter == "M" and not self.recipe.outlier else 1


class Instances:
    """A recipe at n values of its coordinates. Each has H = 1, and B = 1 unless that is a coordinate."""

    def __init__(self, question: Question, recipe: Recipe, values: Values) -> None:
        self.recipe = recipe
        self._question = question
        self._values = values
        one = np.ones(len(next(iter(values.values()))))
        self.machines = np.maximum(np.round(values.get("M", one * question.fixed_value("M", 2))), 2)
        """Those that an outlier is one of."""
        leanings = np.stack([one, -one]) if recipe.listed > 1 else 0 * one[None]
        shares = None
        if recipe.outlier:
            others = self.machines - 1
            shares = np.stack([one, others]) / self.machines
            leanings = leanings * np.sqrt([others, 1 / others])  # Their root mean square stays 1.
        pieces = [block.piece(values, leanings) for block in recipe.blocks]
        self.sum = DirectSum.starting_at_one(pieces, recipe.listed, shares)
        self.B = values.get("B", one)
        if "B" in values:
            self.sum = replace(self.sum, pieces=[piece.scaled(self.B) for piece in self.sum.pieces])
        self.sigma = self.B * values.get("sigma", 0.0)
        self.nu = one * values.get("nu", question.fixed_value("nu", 0)) * (recipe.noise == Noise.SCALED)

    @cached_property
    def deviations(self) -> Array:
        """Of the noise that does not depend on the point, (client, instance, coordinate)."""
        d = self.sum.d
        shares = np.full((self.recipe.listed, len(self.sigma), d), 1 / d)
        if self.recipe.noise == Noise.ON_THE_FIRST:
            shares[:] = np.eye(d)[0]
        if self.recipe.noise == Noise.AIMED:
            client = self._values.get("noisy client", 0 * self.sigma)
            noisy = np.stack([client < 0.5, client > -0.5])[: self.recipe.listed]
            shares = noisy[..., None] * np.eye(d)[np.where(self._values["noisy axis"] < 0, 0, -1)]
        return np.asarray(self.sigma[:, None] * np.sqrt(shares))

    def facts(self) -> Facts:
        whole = self.sum
        known = {"H": np.ones_like(self.B), "B": self.B, "mu": whole.least, "sigma": self.sigma, "nu": self.nu}
        if self.recipe.noise == Noise.AIMED:
            mean_noise = np.sqrt((self.deviations**2).sum(axis=2).mean(axis=0))
            known |= {"sigma_star": mean_noise, "sigma_rms": mean_noise}
        if "noise" in self._values:
            # The constant sigma stays 0, as the additive noise is. No claim that mentions it is about such samples.
            known["sigma_star"] = self._values["noise"]
        return Facts(whole.losses, whole.start, whole.optima, -whole.optima, whole.pulls, known, whole.shares)

    def instance(self, index: int, M: int, shift: Array | float = 0.0, scale: float = 1.0) -> Clients:
        """With x* at `shift`. Lengths of quadratics are multiplied by `scale`."""
        whole = self.sum
        hessians = whole.hessians[:, index]
        optima = whole.optima[:, index] * scale + shift
        x0 = whole.start[index] * scale + shift
        sigma = float(self.sigma[index]) * scale
        copies = M // whole.listed
        if whole.bends:
            bends = [
                {
                    "shape": bend.shape,
                    "direction": bend.direction[:, index, 0],
                    "strength": bend.strength[:, index, 0, 0],
                    "centre": bend.centre[:, index, 0, 0] + (bend.direction[:, index, 0] * shift).sum(axis=1),
                    "width": bend.width[:, index, 0, 0],
                }
                for bend in whole.bends
            ]
            at_a_kink = any(piece.kink for piece in whole.pieces)
            return Smooth(hessians, optima, bends, sigma, x0, copies, np.eye(whole.d)[0] if at_a_kink else None)
        if self.recipe.noise == Noise.AIMED:
            shifts = self.deviations[:, index, None] * np.array([[1], [-1]])
            return FiniteSum(np.stack([hessians] * 2, axis=1), optima, shifts=shifts, x0=x0, copies=copies)
        if samples := whole.pieces[-1].samples:
            each = np.stack([hessians] * samples.weights.shape[2], axis=1)
            each[..., -1, -1] = samples.curvatures[:, index]
            shifts = samples.shifts[:, index, :, None] * np.eye(whole.d)[-1]
            return FiniteSum(each, optima, samples.weights[:, index], shifts, x0=x0, copies=copies)
        if self.recipe.outlier:
            return Crowd(hessians, optima, [1, max(M - 1, 1)], sigma, x0)
        return Quadratic(hessians, optima, sigma, x0, copies, self.nu[index])
