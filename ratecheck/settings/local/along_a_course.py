"""A shared kink of curvature H, for plain local steps whose step or weights change.

Its drift is a Gaussian estimate, which only guides the search. A witness is confirmed step by step.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from ratecheck.algorithms.gossip_sgd import GossipSGD
from ratecheck.engines.course import Course
from ratecheck.numerics import Array
from ratecheck.settings.base import Coordinate
from ratecheck.settings.local.assumptions import Freedom
from ratecheck.settings.local.family import LocalFamily, freedoms
from ratecheck.settings.local.kinks import KinkBatch, Kinks, why_not_estimated
from ratecheck.settings.local.requested import measured


@dataclass(frozen=True)
class KinkedAlongACourse(LocalFamily):
    noisy: bool

    rank: ClassVar[float] = 5
    kind = "kinks at large K and R"
    reach = math.log(1e6)
    far = True
    approximate = True
    effort = 0.3

    @property
    def exercises(self) -> set[Freedom]:
        return freedoms(different=not self.noisy, noisy=self.noisy, bent=True)

    @property
    def sampled(self) -> bool:
        return self.noisy

    def obstacle(self) -> str | None:
        """The quadratic part is followed by second moments. Gossip is estimated for noise only."""
        question = self.question
        if not question.course.gradual:
            return "the drift there is estimated only for steps and weights that change gradually"
        if self.noisy and self.algorithm is GossipSGD and question.output != "best":
            return None
        return why_not_estimated(replace(question, course=Course()))

    @property
    def description(self) -> str:
        clients = "identical noisy" if self.noisy else "a pair of noiseless"
        return f"{clients} clients with a shared {'ramp' if 'Q' in self.question.symbols else 'kink'}, d = 2"

    @property
    def coordinates(self) -> Sequence[Coordinate]:
        coordinates = self.run_coordinates(noisy=False)
        if self.noisy:
            coordinates.append(Coordinate("sigma", -1, 1, symbol="sigma"))
        else:
            coordinates.append(Coordinate("zeta", -1, 1, symbol="zeta_star"))
        coordinates.append(Coordinate("kappa", -0.1, 1, centre=8, symbol="kappa"))
        if "Q" in self.question.symbols:
            coordinates.append(Coordinate("width", -1, 0.7, symbol="Q"))
        return coordinates

    def multiple(self, parameter: str) -> int:
        return 2 if parameter == "M" and not self.noisy else 1

    def build(self, values: Mapping[str, Array]) -> KinkBatch:
        return _Shared(self, values)


class _Shared(KinkBatch):
    """Beside the kink, one coordinate of curvature mu starts at the distance 1."""

    def __init__(self, family: KinkedAlongACourse, values: Mapping[str, Array]) -> None:
        mu = 1 / np.maximum(values["kappa"], 2.0)
        self._kinks = Kinks(
            steep=1.0,
            pull=values.get("zeta", 0 * mu),
            sigma=values.get("sigma", 0 * mu),
            width=values.get("width", 0 * mu),
            curvatures=mu[:, None],
            start=np.ones((len(mu), 1)),
        )
        constants = measured(family.question, self._kinks.facts(), values)
        super().__init__(family.question, constants, family.multiple("M"))

    def kinks(self, parameters: Mapping[str, Array]) -> Kinks:
        return self._kinks
