"""The setting of robust aggregation: how far a rule can be pulled from the mean of the honest inputs."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from flint import arb, ctx

from ratecheck.algorithms.aggregators import AGGREGATORS
from ratecheck.errors import InputError, choose
from ratecheck.numerics import BITS, Array, quietly
from ratecheck.problems.base import Instance
from ratecheck.problems.rational import exactly
from ratecheck.problems.vectors import Vectors
from ratecheck.settings.base import Batch, Coordinate, Family, Measure, Question, Setting, Showcase
from ratecheck.settings.byzantine.clusters import aggregated, counts, minority_coordinates
from ratecheck.settings.coordinates import signed, with_zeros
from ratecheck.symbolic.notation import Notation, Quantity, Unit

MOST_INPUTS = 5000
MOST_PAIRS = 500_000
"""Coordinates of the differences between inputs, for a rule that compares them all in exact arithmetic."""
_MOST_LISTED = 150
"""Beyond so many inputs, a witness lists each cluster once, with its count."""
_ROUNDING = 1e-24
"""A squared distance below this, among inputs of size 1, is rounding and not an infinite ratio."""
_LIARS = 2
COUNTS = [
    Quantity("n", "n", Unit(), "the number of parties, honest or not", count=True),
    Quantity("f", "f", Unit(), "the number of Byzantine parties"),
]


@dataclass(frozen=True)
class Clusters(Family):
    """Honest inputs in a few clusters and Byzantine ones in two, in d dimensions."""

    d: int
    honest: int = 3

    near = math.log(60)

    @property
    def reach(self) -> float:  # type: ignore[override]
        """Counts stay whole in floats to the end of such a ray."""
        return math.log(1e10 if _has_exact_clusters(self.question.algorithm, self.d) else 1e3)

    @property
    def effort(self) -> float:
        return 0.4 if self.d > 1 and "geometric" in self.question.algorithm else 1.0

    @property
    def description(self) -> str:
        return f"inputs in {self.honest + _LIARS} clusters, d = {self.d}"

    @property
    def coordinates(self) -> Sequence[Coordinate]:
        return [
            *minority_coordinates(),
            *(Coordinate(f"share {cluster}", -0.5, 1.5, centre=None) for cluster in range(self.honest)),
            *(signed(f"place {cluster} {i}") for cluster in range(self.honest + 1) for i in range(self.d)),
        ]

    def build(self, values: Mapping[str, Array]) -> Batch:
        n, f = counts(values)
        shares = [np.clip(values[f"share {cluster}"], 0, 1) for cluster in range(self.honest)]
        # The first honest cluster mirrors the Byzantine ones in size, which is how a rule is misled.
        sizes, lying = [np.round(shares[0] * f)], np.round(shares[-1] * f)
        for share in shares[1:-1]:
            sizes.append(np.round(share**2 * (n - f - sum(sizes))))
        places = [[with_zeros(values[f"place {each} {i}"]) for i in range(self.d)] for each in range(self.honest + 1)]
        return _Inputs(
            self.question.algorithm,
            np.moveaxis(np.array([[0 * n] * self.d, *places]), 2, 0),
            np.stack([n - f - sum(sizes), *sizes, lying, f - lying], axis=1),
            may_count=_has_exact_clusters(self.question.algorithm, self.d),
        )


@dataclass(frozen=True)
class ZerosAndOnes(Family):
    """n - f zeros and f ones. A rule that does not answer 0 has an infinite ratio on the zeros."""

    near = math.log(60)
    reach = math.log(1e3)
    effort = 0.3

    @property
    def description(self) -> str:
        return "the list of n - f zeros and f ones"

    @property
    def coordinates(self) -> Sequence[Coordinate]:
        return [Coordinate(each.name, each.low, each.high, symbol=each.symbol) for each in minority_coordinates()]

    def build(self, values: Mapping[str, Array]) -> Batch:
        n, f = counts(values)
        places = np.tile([[0.0], [1.0], [0.0], [0.0]], (len(n), 1, 1))
        return _Inputs(self.question.algorithm, places, np.stack([n - 2 * f, f, f, 0 * f], axis=1))


class _Inputs(Batch):
    """The last two clusters are the Byzantine ones."""

    def __init__(self, rule: str, places: Array, sizes: Array, may_count: bool = False) -> None:
        self.rule, self.places, self.sizes = rule, places, sizes
        self.may_count = may_count
        n = sizes.sum(axis=1)
        self.constants = {"n": n, "f": sizes[:, -_LIARS:].sum(axis=1), "d": np.full_like(n, places.shape[-1])}

    @quietly
    def log_errors(self, parameters: Mapping[str, Array]) -> Array:
        honest, weights = self.places[:, :-_LIARS], self.sizes[:, :-_LIARS, None]
        weights = weights / weights.sum(axis=1, keepdims=True)
        mean = (weights * honest).sum(axis=1)
        spread = (weights * (honest - mean[:, None]) ** 2).sum(axis=(1, 2))
        error = ((aggregated(self.rule, self.places, self.sizes, self.constants["f"]) - mean) ** 2).sum(axis=1)
        return np.log(np.where(error > _ROUNDING, error / spread, 0.0))[:, None]

    def instance(self, index: int, parameters: Mapping[str, float]) -> Vectors:
        if self.may_count and self.constants["n"][index] > _MOST_LISTED:
            sizes = list(map(int, self.sizes[index]))
            return Vectors(self.places[index, self.sizes[index] > 0], sum(sizes[-_LIARS:]), list(filter(None, sizes)))
        _check_size(self.rule, int(self.constants["n"][index]), self.places.shape[-1])
        vectors = np.repeat(self.places[index], self.sizes[index].astype(int), axis=0)
        return Vectors(vectors, int(self.constants["f"][index]))


def check_counts(n: float, f: float) -> None:
    if not (n % 1 == f % 1 == 0 and 2 * f < n):
        raise InputError("n and f must be counts with 2f < n. Correct them.")


def _has_exact_clusters(rule: str, d: int) -> bool:
    """A geometric median off a line is found by iteration, and precisely only for inputs that are listed out."""
    return d == 1 or "geometric" not in rule


def _answer(rule: str, instance: Vectors) -> Array:
    """In rationals."""
    vectors = exactly(instance.vectors)
    if not instance.counts:
        _check_size(rule, instance.n, instance.d)
        return AGGREGATORS[rule](vectors, instance.f)
    if not _has_exact_clusters(rule, instance.d):
        raise InputError(f"counts: {rule} takes them only in one dimension. List every input.")
    sizes = np.array([instance.counts], dtype=object)
    return np.asarray(aggregated(rule, vectors[None], sizes, np.array([instance.f], dtype=object))[0])


def _check_size(rule: str, n: int, d: int) -> None:
    if n > MOST_INPUTS or (rule not in ("mean", "median", "trimmed-mean") and n * n * d > MOST_PAIRS):
        raise InputError(f"n={n} inputs are too many for {rule} in exact arithmetic. Use fewer.")


class Aggregation(Setting):
    algorithms = AGGREGATORS.keys()
    notation = Notation([*COUNTS, Quantity("d", "d", Unit(), "the dimension", count=True)])
    measures: ClassVar = {
        "robustness": Measure(
            Unit(),
            r"\frac{\|\operatorname{rule} - \bar x_S\|^2}{\operatorname{mean}_{i \in S} \|x_i - \bar x_S\|^2}",
            "|rule - mean of S|^2 / variance of S, for any n - f inputs S",
            decays=False,
        )
    }
    relations = ("2 f <= n",)

    def check_question(self, question: Question) -> None:
        if question.hard:
            choose("instance", question.hard, ["zeros-and-ones"])
            if question.algorithm.split("+")[-1] == "mean":
                raise InputError("algorithm: the mean has an infinite ratio on these inputs. Name a robust rule.")

    def families(self, question: Question) -> list[Family]:
        if question.hard:
            return [ZerosAndOnes(question)]
        return [Clusters(question, 1), Clusters(question, 2), Clusters(question, 3, honest=4)]

    def class_constants(self, question: Question) -> list[str]:
        return ["n", "f"] if question.hard else []

    def hard_instance(self, question: Question, values: Mapping[str, float]) -> tuple[Instance, dict[str, float]]:
        check_counts(values["n"], values["f"])
        batch = ZerosAndOnes(question).build({name: np.array([values[name]]) for name in "nf"})
        instance = batch.instance(0, values)
        return instance, instance.constants()

    def showcase(self, question: Question) -> Showcase:
        places = {f"place {cluster} 0": place for cluster, place in enumerate([1.0, 0.0, 1.0, 1.0])}
        base = {"f": 10, "majority": 10, "share 0": 1, "share 1": 0, "share 2": 1, **places}
        sweep = np.geomspace(1, 300, 12).tolist()
        return Showcase(self.families(question)[0], base, {"f": sweep, "majority": sweep})

    def unmet(self, question: Question, instance: Instance) -> str | None:
        return None if isinstance(instance, Vectors) else "it is not a list of vectors"

    def is_quick(self, question: Question, instance: Instance, parameters: Mapping[str, float]) -> bool:
        return isinstance(instance, Vectors) and len(instance.vectors) <= _MOST_LISTED

    def confirm(self, question: Question, instance: Instance, parameters: Mapping[str, float]) -> arb:
        assert isinstance(instance, Vectors)
        answer = _answer(question.algorithm, instance)
        vectors = exactly(instance.vectors)
        honest = instance.n - instance.f
        ends = np.cumsum(np.array([0, *(instance.counts or [1] * instance.n)], dtype=object))
        of_each_row = np.diff(np.minimum(ends, honest))[:, None]
        mean = (of_each_row * vectors).sum(axis=0) / honest
        error = ((answer - mean) ** 2).sum()
        spread = (of_each_row * (vectors - mean) ** 2).sum() / honest
        with ctx.workprec(BITS):
            return arb(0) if error == 0 else arb.pos_inf() if spread == 0 else arb(error / spread)
