"""The inputs of an aggregation rule."""

from typing import Any

import numpy as np
from flint import arb

from ratecheck.errors import InputError
from ratecheck.files import FORMAT
from ratecheck.problems.arrays import count, numbers, significant
from ratecheck.problems.base import Instance


def minority(f: Any, n: int) -> int:
    """f as a count of Byzantine parties among n."""
    if 2 * count("f", f, least=0) >= n:
        raise InputError(f"f={f} is not a minority of n={n}. No rule is robust unless 2f < n: lower f.")
    return int(f)


class Vectors(Instance):
    """n vectors, of which the last f are Byzantine. With `counts`, each row stands for so many equal ones."""

    def __init__(self, vectors: Any, f: int, counts: Any = None) -> None:
        self.vectors = numbers("vectors", vectors, (None, None), "n vectors of one length")
        self.n, self.d = self.vectors.shape
        self.counts = None
        if counts is not None:
            if not isinstance(counts, list | tuple | np.ndarray) or len(counts) != self.n:
                raise InputError("counts: needs a number for each vector. Give a list as long as `vectors`.")
            self.counts = [count(f"counts[{index}]", each) for index, each in enumerate(counts)]
            self.n = sum(self.counts)
        self.f = minority(f, self.n)

    def constants(self) -> dict[str, float]:
        return {"n": self.n, "f": self.f, "d": self.d}

    def precise_constants(self) -> dict[str, arb]:
        return {name: arb(value) for name, value in self.constants().items()}

    def to_table(self) -> dict[str, Any]:
        counts = {"counts": self.counts} if self.counts else {}
        return {"format": FORMAT, "kind": "vectors", "vectors": self.vectors.tolist(), **counts, "f": self.f}

    def rounded(self, digits: int) -> "Vectors":
        return Vectors(significant(self.vectors, digits), self.f, self.counts)
