"""The hard instances behind the lower bounds. Each is built for given constants of the class, and for M, K and R.

Here a claim's symbols are the class's constants, which the instance respects but need not attain.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ratecheck.engines.closed_form.spectra import Spectra
from ratecheck.engines.tuning import Steps
from ratecheck.numerics import Array
from ratecheck.problems.quadratic import Quadratic
from ratecheck.settings.base import Coordinate, Question
from ratecheck.settings.local.assumptions import Freedom, allowed
from ratecheck.settings.local.batch import RunBatch
from ratecheck.settings.local.family import LocalFamily, allows, freedoms, why_not_by_squaring
from ratecheck.settings.local.kinks import KinkBatch, Kinks, why_not_estimated
from ratecheck.settings.local.quadratic_batch import Part, QuadraticBatch


@dataclass(frozen=True)
class Hard(LocalFamily):
    symbols: ClassVar[tuple[str, ...]]
    """The constants of the class, besides H and B, that the family is built from."""
    kind = "the hard instances"

    @property
    def within_assumptions(self) -> bool:
        """Their class has mu = 0."""
        assume = self.question.assume
        return "strongly-convex" not in assume and self.exercises <= allowed(assume)

    @property
    def constants(self) -> list[str]:
        return [name for name in self.symbols if name != "sigma" or allows(self.question, Freedom.NOISE)]

    @property
    def coordinates(self) -> Sequence[Coordinate]:
        return [
            *self.run_coordinates(noisy=False),
            *(Coordinate(name, -1, 0.1 if name == "tau" else 1, symbol=name) for name in self.constants),
        ]

    def multiple(self, parameter: str) -> int:
        return 2 if parameter == "M" and Freedom.HETEROGENEITY in self.exercises else 1

    def _class(self, values: Mapping[str, Array]) -> dict[str, Array]:
        zero = 0 * next(iter(values.values()))
        return {
            "H": zero + 1,
            "B": zero + 1,
            "mu": zero,
            "sigma": values.get("sigma", zero),
            "zeta_g": values.get("zeta_g", zero),
            "tau": np.minimum(values.get("tau", zero + 1), 1.0),
            "Q": zero,
            "Delta": zero + 1e-6,  # Only sets the least step that is tried.
        }


@dataclass(frozen=True)
class RotatedPair(Hard):
    """Two rank-one clients at a small angle, which share their optimum and zigzag towards it.

    For a claim that mentions K, tau or sigma, the pair's curvature is cut to respect tau, and two shared coordinates
    are added: one of curvature H, and one so flat that the steps or the noise cannot resolve it.
    """

    symbols = ("tau", "sigma")
    reach = math.log(1e12)
    far = True

    @property
    def exercises(self) -> set[Freedom]:
        return freedoms(different=True, noisy="sigma" in self.constants)

    def obstacle(self) -> str | None:
        return "the output is `best`" if self.question.output == "best" else why_not_by_squaring(self.question)

    @property
    def description(self) -> str:
        return "the rotated pair" + (", with two shared coordinates" if self.extended else "")

    @property
    def extended(self) -> bool:
        return bool(self.question.symbols & {"K", "tau", "sigma"})

    @property
    def constants(self) -> list[str]:
        return [name for name in super().constants if name in self.question.symbols]

    def build(self, values: Mapping[str, Array]) -> RunBatch:
        return _RotatedPairs(self.question, self._class(values), self.extended)


class _RotatedPairs(RunBatch):
    def __init__(self, question: Question, constants: dict[str, Array], extended: bool) -> None:
        super().__init__(question, constants)
        self.extended = extended

    def _zigzags(self, parameters: Mapping[str, Array]) -> "_Zigzags":
        return _Zigzags(self.question, self.constants, parameters, self.extended)

    def log_errors(self, parameters: Mapping[str, Array]) -> Array:
        return self._zigzags(parameters).log_errors(parameters)

    def steps(self, parameters: Mapping[str, Array]) -> Steps:
        return self._zigzags(parameters).steps(parameters)

    def instance(self, index: int, parameters: Mapping[str, float]) -> Quadratic:
        each = {name: np.full_like(self.constants["H"], value) for name, value in parameters.items()}
        return self._zigzags(each).instance(index, parameters)


class _Zigzags(QuadraticBatch):
    def __init__(
        self, question: Question, constants: Mapping[str, Array], parameters: Mapping[str, Array], extended: bool
    ) -> None:
        R = parameters["R"]
        steps = parameters["K"] * R
        one = np.ones_like(R)
        zero = np.zeros_like(R)
        # The unit vectors (cos, +-sin) have the inner product (12R - 1)/(12R + 1).
        sine = (12 * R + 1) ** -0.5
        cosine = np.sqrt(12 * R) * sine
        top = np.minimum(1, constants["tau"] * np.sqrt(3 * R))
        self.slow = np.minimum(0.25, 1 / (4 * steps) + constants["sigma"] / np.sqrt(parameters["M"] * steps))

        # For each coordinate, the curvatures of its two atoms and the roots of their shares.
        curvatures = [[top, zero], [top, zero]]
        directions = [[cosine, sine], [sine, cosine]]
        start = [1 / 2, 1 / 2]
        if extended:
            curvatures += [[one, one], [self.slow, self.slow]]
            directions += [[one, zero], [one, zero]]
            start = [1 / 6, 1 / 6, 1 / 3, 1 / 3]
        self.start = np.sqrt(start) * one[:, None]
        self.mean = np.sum(np.array(curvatures) * np.array(directions) ** 2, axis=1).T
        self.coupling = top * sine * cosine
        atoms, roots = (np.moveaxis(np.array(each), 2, 0).reshape(-1, 2, 1) for each in (curvatures, directions))
        super().__init__(question, Spectra(atoms[..., 0], roots, 0 * roots, self.start.reshape(-1, 1)), constants)

    def slow_curvatures(self, parameters: Mapping[str, Array]) -> list[Array]:
        return [self.slow, self.mean[:, 0], self.mean[:, 1]]

    def parts(self) -> list[Part]:
        hessians = np.tile(self.mean[:, :, None] * np.eye(self.blocks), (2, 1, 1, 1))
        hessians[:, :, 0, 1] = hessians[:, :, 1, 0] = [self.coupling, -self.coupling]
        return [Part(hessians, 0 * hessians[..., 0], self.start)]

    def instance(self, index: int, parameters: Mapping[str, float]) -> Quadratic:
        (part,) = self.parts()
        optima = np.zeros((2, self.blocks))
        copies = int(parameters["M"]) // 2
        return Quadratic(part.hessians[:, index], optima, self.constants["sigma"][index], self.start[index], copies)


@dataclass(frozen=True)
class KinkedPair(Hard):
    """Two clients pulled apart at a shared kink, beside a coordinate too flat for small steps and a steep one."""

    symbols: ClassVar[tuple[str, ...]] = ("zeta_g",)
    reach = math.log(1e6)
    far = True
    approximate = True
    effort = 0.3

    @property
    def exercises(self) -> set[Freedom]:
        return freedoms(different=True, bent=True)

    def obstacle(self) -> str | None:
        return why_not_estimated(self.question)

    @property
    def description(self) -> str:
        return "the kinked pair"

    def build(self, values: Mapping[str, Array]) -> RunBatch:
        return _HardKinks(self.question, self._class(values), self.multiple("M"))


@dataclass(frozen=True)
class NoisyKink(KinkedPair):
    """The same on identical clients, with noise at the kink in place of the pull."""

    symbols = ("sigma",)

    @property
    def exercises(self) -> set[Freedom]:
        return freedoms(noisy=True, bent=True)

    @property
    def description(self) -> str:
        return "the noisy kink"


class _HardKinks(KinkBatch):
    def _level(self, parameters: Mapping[str, Array]) -> Array:
        """The error that the instance is built to force."""
        K = parameters["K"]
        R = parameters["R"]
        if self.listed == 2:
            pull = self.constants["zeta_g"]
            level = np.minimum(pull**2, np.cbrt(pull / R) ** 2)
        else:
            sigma = self.constants["sigma"]
            level = np.minimum(sigma / np.sqrt(K * R), np.cbrt((sigma / R) ** 2 / K))
        return np.asarray(np.minimum(1, level))

    def kinks(self, parameters: Mapping[str, Array]) -> Kinks:
        level = self._level(parameters)
        curvatures = np.stack([level / 4, np.ones_like(level)], axis=1)
        return Kinks(
            steep=0.5,
            pull=self.constants["zeta_g"],
            sigma=self.constants["sigma"],
            width=0 * level,
            curvatures=curvatures,
            start=np.full_like(curvatures, 1 / 3),
            stretches=16,
        )

    def slow_curvatures(self, parameters: Mapping[str, Array]) -> list[Array]:
        return [self._level(parameters) / 4, 0.3 + 0 * parameters["R"]]


HARD: dict[str, type[Hard]] = {"rotated-pair": RotatedPair, "kinked-pair": KinkedPair, "noisy-kink": NoisyKink}
