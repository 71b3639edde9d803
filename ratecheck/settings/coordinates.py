"""What the families of several settings use to turn coordinates into instances."""

import numpy as np

from ratecheck.numerics import Array
from ratecheck.settings.base import Coordinate

_DEAD_ZONE = 0.15
"""Worst cases often have exact zeros, so this much of a signed coordinate's range means 0."""


def signed(name: str) -> Coordinate:
    return Coordinate(name, -1 - _DEAD_ZONE, 1 + _DEAD_ZONE, centre=None)


def with_zeros(values: Array) -> Array:
    """A signed coordinate's value, from -1 to 1."""
    shrunk: Array = np.sign(values) * np.maximum(np.abs(values) - _DEAD_ZONE, 0)
    return shrunk
