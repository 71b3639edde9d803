"""Identical noiseless clients that start at a local minimum which is not the global one.

F is a washboard, whose second minimum lies just short of x = 2 pi w, and w puts that at 1. Every gradient there is 0,
so a method never moves, whatever M, K, R and the step. That breaks every bound on the gap or the distance that falls
without convexity.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ratecheck.numerics import Array, crossing
from ratecheck.problems.constants import Facts
from ratecheck.problems.lines import Washboards
from ratecheck.problems.smooth import Smooth
from ratecheck.settings.base import Coordinate, Question
from ratecheck.settings.local.assumptions import WITHOUT_CONVEXITY_UNDEFINED, Freedom
from ratecheck.settings.local.batch import RunBatch
from ratecheck.settings.local.family import LocalFamily, behaviour, freedoms
from ratecheck.settings.local.requested import measured

_STABLE_STEP = 2.0
"""Past 2/H the minimum may be unstable. A method that is not linear is run step by step, and its rounding leaves."""


def offered(question: Question) -> list[LocalFamily]:
    return [Trapped(question)]


@dataclass(frozen=True)
class Trapped(LocalFamily):
    rank: ClassVar[float] = 0
    measures = ("dist2", "gap")
    kind = "starts at a local minimum"
    description = "identical clients at a local minimum, d = 1"
    reach = math.log(1e12)
    far = True
    effort = 0.2

    @property
    def exercises(self) -> set[Freedom]:
        return freedoms(bent=True, convex=False)

    @property
    def stepped(self) -> bool:
        return behaviour(self.question).why_not_linear is not None

    @property
    def lacks(self) -> set[str]:
        return WITHOUT_CONVEXITY_UNDEFINED | {"mu_F", "mu_PL"}

    @property
    def coordinates(self) -> Sequence[Coordinate]:
        return [*self.run_coordinates(noisy=False), Coordinate("base", 0.02, 0.15, centre=None)]

    def build(self, values: Mapping[str, Array]) -> RunBatch:
        return _Traps(self.question, values)


class _Traps(RunBatch):
    def __init__(self, question: Question, values: Mapping[str, Array]) -> None:
        base = values["base"]
        one = np.ones_like(base)
        phase = crossing(lambda z: base * z + (1 - base) * np.sin(z), 1.5 * np.pi * one, 2 * np.pi * one)
        self.boards = Washboards(base, width=1 / phase)
        zero = np.zeros((1, len(base), 1))
        known = {"H": one, "B": one, "mu": self.boards.mu, "sigma": 0 * one}
        facts = Facts(self.boards.losses(), one[:, None], zero + 1, zero - 1, zero, known)
        super().__init__(question, measured(question, facts, values))

    def log_errors(self, parameters: Mapping[str, Array]) -> Array:
        initial = self.constants["Delta" if self.question.measure == "gap" else "B"]
        stays = (parameters["eta"] <= _STABLE_STEP) | (self.behaviour.why_not_linear is None)
        return np.where(stays, np.log(initial)[:, None], np.nan)

    def instance(self, index: int, parameters: Mapping[str, float]) -> Smooth:
        """The stationary point that it lists is the start, so the gradient there is exactly 0."""
        hessian = [[self.boards.base[index]]]
        return Smooth([hessian], [[1.0]], [self.boards.bend(index)], x0=[1.0], copies=int(parameters["M"]))
