"""What a block builds, and the direct sum of such pieces. All is for n instances with x* = 0."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from ratecheck.engines.closed_form.spectra import Spectra
from ratecheck.engines.kinks.line import BentLine
from ratecheck.numerics import Array
from ratecheck.problems.bends import Bend
from ratecheck.problems.everywhere import length
from ratecheck.problems.losses import Losses


@dataclass(frozen=True)
class Samples:
    """A line's loss as a finite sum. Arrays have the axes (client, instance, sample)."""

    weights: Array
    curvatures: Array
    shifts: Array
    """The gradients at x*, up to their mean."""


@dataclass(frozen=True)
class Piece:
    """On k coordinates. Arrays have the axes (client, instance, coordinate), with one client if all are alike there."""

    hessians: Array
    """Without the bends, with two axes for the coordinates."""
    pulls: Array
    """The gradients at x*."""
    optima: Array
    start: Array
    """(instance, coordinate), before the whole start is scaled to its length."""
    least: Array
    """The least curvature of any client, (instance,)."""
    bends: tuple[Bend, ...] = ()
    samples: Samples | None = None
    core: Array | None = None
    """The Hessians within a Huber bend, if no run leaves it."""
    kink: BentLine | None = None
    usable: Any = True
    """Whether x* = 0 is the global minimiser."""

    @staticmethod
    def line(curvatures: Array, pulls: Array, start: Array) -> Piece:
        """From the clients' curvatures and gradients at x*, (client, instance)."""
        curvatures, pulls = np.broadcast_arrays(curvatures, pulls)
        optima = -pulls / curvatures
        return Piece(
            curvatures[..., None, None], pulls[..., None], optima[..., None], start[:, None], curvatures.min(0)
        )

    @property
    def quadratic(self) -> Array:
        """The Hessians that a run sees, for a piece whose runs are those on quadratics."""
        return self.hessians if self.core is None else self.core

    def scaled(self, B: Array) -> Piece:
        """With every length and gradient times B."""
        factor = B[:, None]
        bends = tuple(
            replace(bend, centre=bend.centre * factor[..., None], width=bend.width * factor[..., None])
            for bend in self.bends
        )
        parts = {name: getattr(self, name) * factor for name in ("pulls", "optima", "start")}
        return replace(self, bends=bends, **parts)


@dataclass(frozen=True)
class DirectSum:
    """Pieces side by side, for so many listed clients. Arrays are as a piece's, with every client."""

    pieces: Sequence[Piece]
    listed: int
    shares: Array | None = None
    """Of the machines, (client, instance), unless all are equal."""

    @staticmethod
    def starting_at_one(pieces: Sequence[Piece], listed: int, shares: Array | None) -> DirectSum:
        distance = length(np.concatenate([piece.start for piece in pieces], axis=1))[:, None]
        return DirectSum([replace(piece, start=piece.start / distance) for piece in pieces], listed, shares)

    @cached_property
    def start(self) -> Array:
        return np.concatenate([piece.start for piece in self.pieces], axis=1)

    @property
    def d(self) -> int:
        return int(self.start.shape[1])

    @cached_property
    def _axes(self) -> list[slice]:
        ends = accumulate((piece.start.shape[1] for piece in self.pieces), initial=0)
        return [slice(*each) for each in pairwise(ends)]

    def _vectors(self, name: str) -> Array:
        vectors = np.empty((self.listed, *self.start.shape))
        for piece, axes in zip(self.pieces, self._axes, strict=True):
            vectors[..., axes] = getattr(piece, name)
        return vectors

    @cached_property
    def pulls(self) -> Array:
        return self._vectors("pulls")

    @cached_property
    def optima(self) -> Array:
        return self._vectors("optima")

    @cached_property
    def hessians(self) -> Array:
        hessians = np.zeros((self.listed, *self.start.shape, self.d))
        for piece, axes in zip(self.pieces, self._axes, strict=True):
            hessians[..., axes, axes] = piece.hessians
        return hessians

    @cached_property
    def bends(self) -> tuple[Bend, ...]:
        each_client = np.ones((self.listed, len(self.start), 1, 1))
        bends = []
        for piece, axes in zip(self.pieces, self._axes, strict=True):
            for bend in piece.bends:
                direction = np.zeros((*each_client.shape[:-1], self.d))
                direction[..., axes] = bend.direction
                numbers = (each_client * part for part in (bend.strength, bend.centre, bend.width))
                bends.append(Bend(bend.shape, direction, *numbers))
        return tuple(bends)

    @cached_property
    def losses(self) -> Losses:
        return Losses.about_zero(self.hessians, self.pulls, self.bends)

    @property
    def least(self) -> Array:
        return np.asarray(np.min([piece.least for piece in self.pieces], axis=0))

    def spectra(self) -> Spectra:
        """Of a sum of lines, each a problem of its own. A shared line has one atom, and the rest have no share."""
        n = len(self.start)
        curvatures, shares, pulls = np.zeros((3, n, self.d, self.listed))
        for i, piece in enumerate(self.pieces):
            own = len(piece.pulls)
            curvatures[:, i] = piece.quadratic[..., 0, 0].T
            shares[:, i, :own] = 1 / own if self.shares is None or own == 1 else self.shares.T
            pulls[:, i] = piece.pulls[..., 0].T
        return Spectra(
            curvatures=curvatures.reshape(-1, self.listed),
            directions=np.sqrt(shares).reshape(-1, self.listed, 1),
            pulls=(shares * pulls).reshape(-1, self.listed, 1),
            start=self.start.reshape(-1, 1),
        )
