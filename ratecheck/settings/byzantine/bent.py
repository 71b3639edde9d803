"""Robust descent beyond quadratics: two groups of clients that differ by a tilt of one function on a line.

Their gradients differ by constants, so here too the rule is off by one constant, and the run is gradient descent under
that bias. It is taken step by step.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ratecheck.engines.tuning import Steps
from ratecheck.numerics import Array, crossing, quietly
from ratecheck.problems.byzantine.attacked import AttackedClients
from ratecheck.problems.lines import Hubers, Lines, Washboards
from ratecheck.problems.smooth import Smooth
from ratecheck.settings.base import Batch, Coordinate
from ratecheck.settings.byzantine.biased import Biased

_MOST_STEPS = 200
_UNRESOLVED = 1e-24
"""Real steps in floats stall at an error of about this."""


@dataclass(frozen=True)
class Wavy(Biased):
    near = math.log(30)
    reach = math.log(10)
    far = False
    effort = 0.4

    @property
    def description(self) -> str:
        return "two groups of non-convex clients with one Hessian, d = 1"

    @property
    def coordinates(self) -> Sequence[Coordinate]:
        shared = [each for each in super().coordinates if each.name not in ("mu", "angle")]
        return [*shared, Coordinate("base", 0.02, 0.49, centre=None), Coordinate("width", -0.7, 0.3, centre=0.3)]

    def build(self, values: Mapping[str, Array]) -> Batch:
        return _Descents(self, values, Washboards(values["base"], values["width"]))


@dataclass(frozen=True)
class Huber(Biased):
    """The classical worst case of gradient descent. It has the orders of quadratics, but larger constants."""

    near = math.log(30)
    reach = None
    far = False
    effort = 0.6

    @property
    def description(self) -> str:
        return "two groups of Huber clients with one Hessian, d = 1"

    @property
    def coordinates(self) -> Sequence[Coordinate]:
        shared = [each for each in super().coordinates if each.name not in ("mu", "angle")]
        return [*shared, Coordinate("base", -4, 0, symbol="mu"), Coordinate("width", -1.5, 0.3, centre=0.3)]

    def build(self, values: Mapping[str, Array]) -> Batch:
        return _Descents(self, values, Hubers(np.minimum(values["base"], 1), values["width"]))


class _Descents(Batch):
    def __init__(self, family: Biased, values: Mapping[str, Array], lines: Lines) -> None:
        self.question = family.question
        self.lines = lines
        self.losses = lines.losses()
        one = np.ones_like(lines.base)
        # Quadratics of curvature 1 have the same bias, and their optima are the clients' tilts.
        self.quadratics = family.paths({**values, "mu": one, "angle": 0 * one})
        Delta = self.losses.measure("gap", one[None, :, None, None])[:, 0]
        self.constants = self.quadratics.constants | {"d": one, "mu": lines.mu, "Delta": Delta}

    def proposed(self, name: str, coordinate: Array, earlier: Mapping[str, Array]) -> Array | None:
        """An interpolated loss is measured on quadratics only, so the rule has all the weight."""
        return np.ones_like(coordinate) if name == "lambda" else None

    def steps(self, parameters: Mapping[str, Array]) -> Steps:
        steps = self.quadratics.steps(parameters)
        return Steps(steps.low * self.constants["Delta"], steps.high, steps.likely)

    @quietly
    def log_errors(self, parameters: Mapping[str, Array]) -> Array:
        usable = (parameters["T"] <= _MOST_STEPS) & (parameters.get("lambda", 1.0) == 1)
        T = np.where(usable, parameters["T"], 0)[:, None]
        eta = parameters["eta"]
        bias = self.quadratics.bias[:, None]
        output = self.question.output
        x = np.ones_like(eta)
        total = np.zeros_like(eta)
        least = np.full_like(eta, np.inf)
        for t in range(int(T.max())):
            active = t < T
            seen = x if output in ("last", "average") else self._measure(x)
            total = np.where(active, total + seen, total)
            least = np.where(active, np.minimum(least, seen), least)
            gradient = self.losses.gradients(x[None, ..., None])[0, ..., 0]
            x = np.where(active, x - eta * (gradient + bias), x)
        if output in ("last", "average"):
            error = self._measure(x if output == "last" else total / T)
        else:
            error = least if output == "best" else total / T
        return np.where(usable[:, None], np.log(np.where(error < _UNRESOLVED, 0.0, error)), np.nan)

    def _measure(self, x: Array) -> Array:
        return self.losses.measure(self.question.measure, x[None, ..., None])

    def instance(self, index: int, parameters: Mapping[str, float]) -> AttackedClients:
        tilted = self.quadratics.instance(index, parameters)
        tilts = tilted.problem.optima[:, 0]
        line = self.losses.each(lambda part: part[:, [index]])
        base = self.lines.base[index]
        radius = (np.abs(tilts) + self.lines.width[index]) / base
        optima = crossing(lambda x: line.gradients(x[None, None, :, None]).ravel() - tilts, -radius, radius)
        problem = Smooth(np.full((len(tilts), 1, 1), base), optima[:, None], [self.lines.bend(index)], x0=[1.0])
        return AttackedClients(problem, tilted.f, tilted.attack.name, tilted.attack.strength)
