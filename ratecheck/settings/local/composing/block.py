"""What a block says about itself."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ratecheck.numerics import Array
from ratecheck.settings.base import Coordinate, Question
from ratecheck.settings.local.assumptions import Freedom
from ratecheck.settings.local.composing.pieces import Piece

Values = Mapping[str, Array]
"""Of the coordinates, by name. The blocks of a recipe share a coordinate by giving it the same name."""

PULL = Coordinate("zeta", -1, 1, vanishes=True, symbol="zeta_g")
SIDE = Coordinate("side", -1, 1, centre=None)
"""Whether the start lies with the drift or against it."""


@dataclass(frozen=True)
class Block(ABC):
    """Its curvatures are at most H = 1."""

    @property
    def d(self) -> int:
        return 1

    @abstractmethod
    def coordinates(self, question: Question, listed: int) -> list[Coordinate]: ...

    @abstractmethod
    def piece(self, values: Values, leanings: Array) -> Piece:
        """`leanings` are the clients' gradients at x* for a pull of 1, (client, instance). Their mean is 0."""

    @property
    def exercises(self) -> set[Freedom]:
        """Besides the noise and the different clients, which the recipe deals."""
        return set()

    def lacks(self, question: Question) -> set[str]:
        """The constants that are infinite on it, or mean nothing there."""
        return set()

    def obstacle(self, question: Question) -> str | None:
        """Why it shows nothing about this claim, as a clause that follows "since"."""
        return None


def pulls_of(values: Values, leanings: Array) -> Array:
    """From the coordinates PULL and SIDE, which identical clients do not have."""
    return np.asarray(leanings * values.get("zeta", 0.0) * np.where(values.get("side", 0.0) < 0, -1, 1))
