"""Quadratic clients, and the constants measured on them."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from operator import methodcaller
from typing import Any

import numpy as np
from flint import arb, ctx

from ratecheck.errors import InputError
from ratecheck.numerics import BITS, Array, rational
from ratecheck.problems import geometry
from ratecheck.problems import rational as exact
from ratecheck.problems.arrays import significant
from ratecheck.problems.base import Instance
from ratecheck.problems.clients import Clients
from ratecheck.problems.constants import PreciseFacts
from ratecheck.problems.everywhere import mean_of
from ratecheck.problems.losses import Losses
from ratecheck.problems.scatter import Scatter

SMALL = 4000
"""Up to this many Hessian entries, x* is solved in exact arithmetic."""


@dataclass(frozen=True)
class Centred:
    """An instance seen from x*, the minimiser of F nearest to the start. Entries are floats or exact rationals."""

    hessians: Array
    minimiser: Array
    start: Array
    """x_0 - x*."""
    offsets: Array
    """x* - x_m*, a row for each client."""
    pulls: Array
    """The clients' gradients at x*. They sum to zero."""


def scaled_at_random(hessians: Array, pulls: Array, nu: Array) -> Scatter:
    """The noise nu xi grad F_m(x), for a random sign xi. `nu` broadcasts against the leading axes."""
    factors = np.multiply.outer(nu, np.array([1, -1], dtype=nu.dtype))
    slopes = factors[..., None, None] * hessians[..., None, :, :]
    shifts = factors[..., None] * pulls[..., None, :]
    return Scatter(np.full(shifts.shape[:-1], 0.5), slopes, shifts)


class Quadratic(Clients):
    """Client m minimises (1/2)(x - optima[m])' hessians[m] (x - optima[m]).

    Gradient noise is independent N(0, sigma^2/d I), and each listed client stands for `copies` machines.

    >>> instance = Quadratic([[[1.0]], [[3.0]]], [[0.0], [4.0]])
    >>> instance.constants()["B"], instance.gradients([1.0]).tolist()
    (3.0, [[1.0], [-9.0]])
    """

    kind = "quadratic"

    def __init__(
        self, hessians: Any, optima: Any, sigma: float = 0.0, x0: Any = None, copies: int = 1, nu: float = 0.0,
        beta: float = 0.0,
    ) -> None:  # fmt: skip
        super().__init__(hessians, optima, sigma, x0, copies, nu, beta)
        self._flat = self._flat_directions()

    def _flat_directions(self) -> Array:
        """Columns that span the null space of the mean Hessian."""
        if not self.hessians.any():
            raise InputError("hessians: all are zero, so there is nothing to minimise. Give one some curvature.")
        values, vectors = geometry.scaled_spectrum(mean_of(self.hessians, self.float_shares))
        if values[0] < 0 or (values[0] == 0 and self.mu < 0):
            raise InputError(
                "hessians: their mean is not positive definite and a client has negative curvature, so F need have "
                "no minimum. Use positive semidefinite Hessians, or ones whose mean is positive definite."
            )
        flat: Array = vectors[:, values == 0]
        return flat

    @cached_property
    def losses(self) -> Losses:
        offsets = np.einsum("mij,mj->mi", self.hessians, self.optima)
        return Losses(self.hessians[:, None], offsets[:, None, None], self.centred.minimiser[None, None, None])

    @cached_property
    def _eigenvalues(self) -> Array:
        return np.linalg.eigvalsh(self.hessians)

    @cached_property
    def H(self) -> float:
        return float(np.abs(self._eigenvalues).max())

    @cached_property
    def mu(self) -> float:
        """The least eigenvalue of any client: 0 if one is singular, and negative if one is not convex."""
        least = float(self._eigenvalues.min())
        if abs(least) > 1e-5 * self.H:
            return least
        near = self.hessians[self._eigenvalues[:, 0] <= 1e-5 * self.H]
        if geometry.scaled_spectrum(near)[0].min() == 0:
            return 0.0
        if near.size > SMALL:
            return least
        with ctx.workprec(BITS):
            return float(exact.least([value for each in exact.exactly(near) for value in exact.eigenvalues(each)]))

    def _exact_hessians(self) -> Array:
        return exact.exactly(self.hessians)

    @cached_property
    def exact(self) -> Centred:
        hessians = self._exact_hessians()
        optima, x0 = map(exact.exactly, (self.optima, self.x0))
        if self._flat.size and exact.rank(mean_of(hessians, self.shares)) > self.d - self._flat.shape[1]:
            # Rounding has left a trace of curvature along the flat directions. Take it out.
            flat = exact.exactly(self._flat)
            keep = exact.exactly(np.eye(self.d)) - flat @ exact.solve(flat.T @ flat, flat.T)
            hessians = keep @ hessians @ keep
        towards = mean_of(hessians @ (optima - x0)[:, :, None], self.shares)[:, 0]
        minimiser = x0 + exact.least_solution(mean_of(hessians, self.shares), towards)
        offsets = minimiser - optima
        return Centred(hessians, minimiser, x0 - minimiser, offsets, (hessians @ offsets[:, :, None])[..., 0])

    @cached_property
    def centred(self) -> Centred:
        if self.hessians.size <= SMALL:
            parts = self.exact
            return Centred(
                self.hessians, *map(exact.rounded, (parts.minimiser, parts.start, parts.offsets, parts.pulls))
            )
        # Measuring from the first optimum keeps a shared optimum exact.
        relative, start = self.optima - self.optima[0], self.x0 - self.optima[0]
        flat = np.linalg.qr(self._flat)[0]
        total = self.hessians.sum(axis=0) + self.H * flat @ flat.T
        shift = np.linalg.solve(total, np.einsum("mij,mj->i", self.hessians, relative)) + flat @ (flat.T @ start)
        offsets = shift - relative
        pulls = np.einsum("mij,mj->mi", self.hessians, offsets)
        return Centred(self.hessians, self.optima[0] + shift, start - shift, offsets, pulls)

    @property
    def scatter(self) -> Scatter | None:
        return scaled_at_random(self.hessians, self.centred.pulls, np.array(self.nu)) if self.nu else None

    @property
    def exact_scatter(self) -> Scatter | None:
        if not self.nu:
            return None
        scatter = scaled_at_random(self.exact.hessians, self.exact.pulls, np.array(rational(self.nu), dtype=object))
        return replace(scatter, chances=exact.exactly(scatter.chances))

    def constants(self, also: Collection[str] = ()) -> dict[str, float]:
        parts = self.centred
        losses = Losses.about_zero(self.hessians[:, None], parts.pulls[:, None])
        return self._constants(losses, parts.start, parts.offsets, parts.pulls, also, **self._of_samples())

    def _of_samples(self) -> dict[str, float]:
        """The constants that samples change."""
        return {}

    def _precisely_of_samples(self) -> dict[str, arb]:
        return {}

    def precise_constants(self, also: Collection[str] = ()) -> dict[str, arb]:
        parts = self.exact
        with ctx.workprec(BITS):
            spectrum = [value for hessian in parts.hessians for value in exact.eigenvalues(hessian)]
            differences = [first - second for first, second in combinations(parts.hessians, 2)]
            known = {
                **self._declared(),
                "H": exact.largest(list(map(abs, spectrum))),
                "mu": arb(0) if self.mu == 0 else exact.least(spectrum),
                "tau": exact.largest([abs(value) for each in differences for value in exact.eigenvalues(each)]),
                "Q": arb(0),
                "Delta": arb(parts.start @ mean_of(parts.hessians, self.shares) @ parts.start / 2),
                **self._precisely_of_samples(),
            }
            offsets = parts.offsets
            facts = PreciseFacts(parts.start, -offsets, offsets, parts.pulls, known, parts.hessians, self.shares)
            return facts.constants(also)

    def rounded(self, digits: int) -> Quadratic:
        hessians, optima, sigma, x0 = (
            significant(part, digits) for part in (self.hessians, self.optima, self.sigma, self.x0)
        )
        nu, beta = significant([self.nu, self.beta], digits)
        clients = list(range(self.listed))
        return self._like(clients, hessians=hessians, optima=optima, sigma=float(sigma), x0=x0, nu=nu, beta=beta)

    def smaller(self) -> list[Callable[[Any], Instance]]:
        clients, coordinates = list(range(self.listed)), list(range(self.d))
        drops = [(clients, [i for i in coordinates if i not in block]) for block in geometry.blocks(self.hessians)]
        drops += [(clients, [i for i in coordinates if i != gone]) for gone in coordinates]
        drops += [([m for m in clients if m != gone], coordinates) for gone in clients]
        distinct = dict.fromkeys((tuple(kept), tuple(axes)) for kept, axes in drops if kept and axes)
        return [methodcaller("_part", clients=list(kept), axes=list(axes)) for kept, axes in distinct]

    def _part(self, clients: list[int], axes: list[int]) -> Quadratic:
        hessians = self.hessians[np.ix_(clients, axes, axes)]
        optima = self.optima[np.ix_(clients, axes)]
        noise = {"sigma": self.sigma, "nu": self.nu}
        return self._like(clients, hessians=hessians, optima=optima, x0=self.x0[axes], beta=self.beta, **noise)

    def _like(self, clients: list[int], **parts: Any) -> Quadratic:
        """An instance from these parts, whose clients stand for as many machines as the given ones do here."""
        return Quadratic(copies=self.copies, **parts)
