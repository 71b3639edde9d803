"""An instance on which the error of Byzantine workers has a floor that is known at any size."""

from __future__ import annotations

import math
from typing import Any

from flint import arb

from ratecheck.errors import InputError
from ratecheck.files import FORMAT
from ratecheck.problems.arrays import numbers, significant
from ratecheck.problems.base import Instance
from ratecheck.problems.byzantine.attacked import with_rounding

FLAT_START = 0.8
STEEP_START = 0.4
"""a and b, over D."""


class FlatAndSteep(Instance):
    """F(x, y) = mu (x - a)^2/2 + H (y - b)^2/2, or the same with -a, from the start 0.

    An honest gradient is (mu x + xi, H (y - b)). With V > 0, xi is a biased coin: v or -v, where v = V - mu a, with the
    mean -mu a or mu a. So the noise is at most V. A method is not told the sign, and its error is the larger one.
    """

    kind = "flat-and-steep"
    has_a_floor = True

    def __init__(self, mu: float, H: float, V: float, D: float = 1.0) -> None:
        given = {"mu": mu, "H": H, "V": V, "D": D}
        self._values = {name: float(numbers(name, value, (), "one number")) for name, value in given.items()}
        self.mu, self.H, self.V, self.D = self._values.values()
        if not (0 < self.mu <= self.H and self.D > 0):
            raise InputError("mu and D must be positive, and H must be at least mu. Correct them.")
        if self.V != 0 and not 2 * self.mu * self.D <= self.V:
            raise InputError(f"V: {self.V:g} is too small for a coin with this bias. Use 0, or at least 2 mu D.")

    def constants(self) -> dict[str, float]:
        at_the_start = math.hypot(self.mu * FLAT_START, self.H * STEEP_START)
        return {"d": 2, "G": (at_the_start + self.H) * self.D, **self._values}

    def precise_constants(self) -> dict[str, arb]:
        return with_rounding(self.constants()) | {name: arb(value) for name, value in self._values.items()}

    def to_table(self) -> dict[str, Any]:
        return {"format": FORMAT, "kind": self.kind, **self._values}

    def rounded(self, digits: int) -> FlatAndSteep:
        return FlatAndSteep(*significant(list(self._values.values()), digits))
