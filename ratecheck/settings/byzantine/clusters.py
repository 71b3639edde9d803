"""The aggregation rules on clusters of equal inputs, at a cost that does not depend on how many inputs there are.

Places are (points, clusters, d) and sizes (points, clusters). Earlier clusters win ties. All is in floats, or else
in rationals, and then exact.
"""

from collections.abc import Mapping

import numpy as np

from ratecheck.algorithms.geometric import weighted_median
from ratecheck.numerics import Array
from ratecheck.settings.base import Coordinate

_TIE = 1e-12
"""Clusters of one size have equal scores in Krum, and rounding must not decide between them."""


def minority_coordinates(high: float = 1.0) -> list[Coordinate]:
    """f, and n - 2f."""
    return [Coordinate("f", -0.3, high, vanishes=True, symbol="f"), Coordinate("majority", -0.3, high, symbol="n")]


def counts(values: Mapping[str, Array]) -> tuple[Array, Array]:
    """n and f, from their coordinates."""
    f = np.where(values["f"] > 0, np.maximum(np.round(values["f"]), 1), 0)
    return values["n"] if "n" in values else 2 * f + np.maximum(np.round(values["majority"]), 1), f


def _taken(keys: Array, sizes: Array, first: Array, last: Array) -> Array:
    """How many of each cluster rank from `first` up to `last`, in each row of `keys` (points, rows, clusters)."""
    order = np.argsort(keys, axis=-1, kind="stable")
    points = np.arange(len(keys))[:, None, None]
    ordered = sizes[points, order]
    ends = np.cumsum(ordered, axis=-1)
    overlap = np.minimum(ends, last[:, None, None]) - np.maximum(ends - ordered, first[:, None, None])
    taken = np.empty_like(overlap)
    taken[points, np.arange(keys.shape[1])[:, None], order] = np.maximum(overlap, 0)
    return np.asarray(taken)


def _trimmed(places: Array, sizes: Array, cut: Array) -> Array:
    taken = _taken(places.mT, sizes, cut, sizes.sum(axis=1) - cut)
    return np.asarray((taken * places.mT).sum(axis=-1) / taken.sum(axis=-1))


def aggregated(rule: str, places: Array, sizes: Array, f: Array) -> Array:
    n = sizes.sum(axis=1)
    if rule == "krum" or rule.startswith("nnm+"):
        distances = ((places[:, :, None] - places[:, None]) ** 2).sum(axis=-1)
        nearest = _taken(distances, sizes, 0 * f, n - f)
        if rule != "krum":
            return aggregated(rule.removeprefix("nnm+"), nearest @ places / (n - f)[:, None, None], sizes, f)
        scores = (nearest * distances).sum(axis=-1)
        scores = np.where(sizes > 0, scores, 2 * scores.max() + 1)
        least = scores <= scores.min(axis=1, keepdims=True) * (1 if places.dtype == object else 1 + _TIE)
        return np.asarray(places[np.arange(len(n)), least.argmax(axis=1)])
    middle = _trimmed(places, sizes, {"mean": 0 * f, "trimmed-mean": f}.get(rule, (n - 1) // 2))
    if rule == "geometric-median" and places.shape[-1] > 1:
        return weighted_median(places, sizes / n[:, None], middle, np.ones(len(n)))
    return middle
