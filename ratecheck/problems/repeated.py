"""Many copies of a small instance side by side, so that d grows while the file and the Hessians stay small."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
from flint import arb, ctx

from ratecheck.errors import InputError
from ratecheck.files import FORMAT
from ratecheck.numerics import BITS, Array
from ratecheck.problems.arrays import count
from ratecheck.problems.base import Instance
from ratecheck.problems.clients import Clients
from ratecheck.problems.constants import CONSTANTS
from ratecheck.problems.losses import Losses
from ratecheck.problems.quadratic import Quadratic
from ratecheck.problems.smooth import Smooth

LARGEST_D = 2**16
"""Where every coordinate is stepped."""
_POWER_OF_THE_ROOT = {"1": 0, "F/X^2": 0, "F/X^3": 0, "X": 1, "F/X": 1, "F": 2}
"""By unit. Over n copies values add, lengths and gradients add in squares, and curvatures stay."""


class Repeated(Clients):
    """Client m's loss at (x_1, ..., x_n) is the sum of its loss in `block` at each x_j. Each x_j has its own noise.

    A linear method runs each copy as it would the block. Only one that couples the coordinates can tell the difference.

    >>> wide = Repeated(Quadratic([[[1.0]]], [[0.0]], x0=[1.0]), repeats=9)
    >>> [wide.constants()[name] for name in ("d", "H", "B", "Delta")]
    [9, 1.0, 3.0, 4.5]
    """

    kind = "repeated"

    def __init__(self, block: Instance, repeats: int) -> None:
        if not isinstance(block, Quadratic | Smooth):
            raise InputError("block: is not of the kind `quadratic` or `smooth`, or like them. Give one of those.")
        self.block: Clients = block
        self.repeats = count("repeats", repeats)
        self.d = block.d * self.repeats
        self.listed = block.listed
        self.M = block.M
        self.hessians = block.hessians
        self.sigma = block.sigma * math.sqrt(self.repeats)
        self.nu = block.nu
        self.beta = block.beta

    def evenly(self) -> Self:
        """Raises InputError unless its coordinates can be laid out. A claim on a linear method never needs them."""
        if type(self.block) is not Quadratic:
            raise InputError("block: only the kind `quadratic` can be run in many copies. Run the block alone.")
        if self.d > LARGEST_D:
            raise InputError(f"repeats: {self.repeats:.3g} copies pass the limit of {LARGEST_D} dimensions. Use fewer.")
        return self

    @property
    def copies(self) -> int:  # type: ignore[override]
        return self.evenly().block.copies

    @cached_property
    def optima(self) -> Array:  # type: ignore[override]
        return np.tile(self.evenly().block.optima, self.repeats)

    @cached_property
    def x0(self) -> Array:  # type: ignore[override]
        return np.tile(self.evenly().block.x0, self.repeats)

    @cached_property
    def noise_shares(self) -> Array:  # type: ignore[override]
        return np.full(self.evenly().d, 1 / self.d)

    def estimates(self) -> dict[str, str]:
        return self.block.estimates()

    @property
    def H(self) -> float:
        return self.block.H

    @property
    def mu(self) -> float:
        return self.block.mu

    @cached_property
    def losses(self) -> Losses:
        return self.evenly().block.losses.repeated(self.repeats)

    def gradients(self, x: Any) -> Array:
        return self.losses.gradients(self._point("x", x)[None, None, None])[:, 0, 0]

    def _of_all_copies(self, of_the_block: dict[str, Any], root: Any) -> dict[str, Any]:
        powers = {name: _POWER_OF_THE_ROOT[CONSTANTS[name].unit] for name in of_the_block}
        return {name: value * root ** powers[name] if powers[name] else value for name, value in of_the_block.items()}

    def constants(self, also: Collection[str] = ()) -> dict[str, float]:
        return self._of_all_copies(self.block.constants(also), math.sqrt(self.repeats)) | {"d": self.d}

    def precise_constants(self, also: Collection[str] = ()) -> dict[str, arb]:
        with ctx.workprec(BITS):
            return self._of_all_copies(self.block.precise_constants(also), arb(self.repeats).sqrt()) | {
                "d": arb(self.d)
            }

    def least_beta(self) -> float:
        return self.block.least_beta()

    def _around(self, block: Instance) -> Self:
        return type(self)(block, self.repeats)

    def with_noise(self, sigma: float) -> Self:
        return self._around(self.block.with_noise(sigma / math.sqrt(self.repeats)))

    def with_growing_noise(self, nu: float) -> Self:
        return self._around(self.block.with_growing_noise(nu))

    def with_beta(self, beta: float) -> Self:
        return self._around(self.block.with_beta(beta))

    def rounded(self, digits: int) -> Self:
        return self._around(self.block.rounded(digits))

    def smaller(self) -> list[Callable[[Any], Instance]]:
        return [partial(Repeated._with_its_block_made, smaller=each) for each in self.block.smaller()]

    def _with_its_block_made(self, smaller: Callable[[Any], Instance]) -> Self:
        return self._around(smaller(self.block))

    def to_table(self) -> dict[str, Any]:
        return {"format": FORMAT, "kind": self.kind, "block": self.block.to_table(), "repeats": self.repeats}

    def check_small(self) -> None:
        self.block.check_small()
