"""What the settings with Byzantine workers share: their letters, their parameters and the way a sample is judged."""

import math
from abc import abstractmethod
from collections.abc import Callable, Mapping
from typing import ClassVar

import numpy as np
from flint import arb

from ratecheck.engines.byzantine.statistics import summarised
from ratecheck.engines.byzantine.workers import byzantine_count
from ratecheck.errors import InputError
from ratecheck.numerics import Array
from ratecheck.problems.arrays import chance_of_failure
from ratecheck.problems.base import Instance
from ratecheck.problems.byzantine.attacked import AttackedWorkers
from ratecheck.problems.byzantine.floored import FlatAndSteep
from ratecheck.settings.base import Batch, Coordinate, Measure, Parameter, Question, Setting
from ratecheck.settings.sampled import Budget, Seed, confirm_sampled
from ratecheck.settings.units import CURVATURE, GRADIENT, ONE, F, X
from ratecheck.symbolic.notation import Quantity

LARGEST_ALPHA = 0.4999
UNRESOLVED = 1e-20
"""In floats, an error below this share of the largest possible one may be rounding."""
CONFIRMING = Budget(work=6e6, fewest_runs=48, most_runs=200_000)
"""In gradient coordinates. Up to MOST_WORK are spent to have the fewest runs."""
MOST_WORK = 1.5e8
MOST_ROUNDS = 6000
_SEARCH_MISS = 0.01
_NUDGE = 1e-12

ETA = Quantity("eta", r"\eta", CURVATURE**-1, "the step size")
CURVATURES = [
    Quantity("H", "H", CURVATURE, "the largest curvature"),
    Quantity("mu", r"\mu", CURVATURE, "the least curvature"),
]
STEPS = Quantity("T", "T", ONE, "iterations", count=True)
DIMENSION = Quantity("d", "d", ONE, "the dimension", count=True)
EPSILON = Quantity("epsilon", r"\epsilon", ONE, "the target error, in the unit of the measure", ("eps",))
WORKERS = [
    ETA,
    Quantity("kappa", r"\kappa", ONE, "H/mu", definition="H/mu"),
    Quantity("alpha", r"\alpha", ONE, "the fraction of the machines that may be Byzantine"),
    *CURVATURES,
    Quantity("G", "G", GRADIENT, "a bound on the gradient within D of the start"),
    Quantity("D", "D", X, "a bound on the distance from the start to x*"),
    Quantity("V", "V", GRADIENT, "the size of an honest gradient's noise"),
    DIMENSION,
    Quantity("m", "m", ONE, "the number of machines", count=True),
    STEPS,
    Quantity("delta", r"\delta", ONE, "the chance of failure"),
    EPSILON,
]
MEASURES = {
    "gap": Measure(F, r"F(@) - F^\star", "F(@) - F*"),
    "dist2": Measure(X**2, r"\|@ - x^\star\|^2", "|@ - x*|^2"),
    "grad2": Measure(GRADIENT**2, r"\|\nabla F(@)\|^2", "|grad F(@)|^2"),
}
M, T = Parameter("m", count=True), Parameter("T", count=True)
ALPHA, DELTA = Parameter("alpha", vanishes=True), Parameter("delta", usual="0.05")
STEP = Parameter("eta", tunable=True)


def worker_coordinates(
    question: Question, machines: float = 1.0, fraction: float | None = None, log_delta: float = -0.5
) -> list[Coordinate]:
    """Every family has D = 1 and gradients near 1, since the units of a claim balance. alpha is at most `fraction`."""
    noisy = "noiseless" not in question.assume
    return [
        Coordinate("m", -0.6, machines, centre=5, symbol="m"),
        Coordinate("T", -0.3, 1, centre=2, symbol="T"),
        Coordinate("alpha", -1, 0 if fraction else 0.1, centre=fraction or 0.4, vanishes=True, symbol="alpha"),
        Coordinate("delta", log_delta, 0, centre=0.5, symbol="delta"),
        Coordinate("eta", -2.5, 0.4, symbol="eta"),
        *([Coordinate("V", -1.2, 1, vanishes=True, symbol="V")] if noisy else []),
    ]


class WorkerBatch(Batch):
    def proposed(self, name: str, coordinate: Array, earlier: Mapping[str, Array]) -> Array | None:
        return np.minimum(coordinate, LARGEST_ALPHA if name == "alpha" else 0.5) if name in ("alpha", "delta") else None


def liars(alpha: Array, m: Array) -> Array:
    """As `byzantine_count`, on arrays, with NaN where they are no minority."""
    return np.where(alpha < 0.5, np.minimum(np.floor(alpha * m * (1 + 1e-9)), (m - 1) // 2), np.nan)


def chance(question: Question, parameters: Mapping[str, float]) -> float | None:
    """delta, if the claim is about a quantile."""
    return parameters["delta"] if question.statistic == "quantile" else None


def log_at_least(errors: Array, delta: float | None, ceiling: float) -> Array:
    """For the search, the low end of a sample's interval. Its middle would be maximised over luck."""
    low = summarised(errors, delta, _SEARCH_MISS)[1]
    return np.log(np.where(low > 100 * UNRESOLVED * ceiling, low, 0.0))


def affordable_runs(work: int, rounds: int) -> int:
    if rounds > MOST_ROUNDS or work * CONFIRMING.fewest_runs > MOST_WORK:
        raise InputError(f"T={rounds} is too many to take step by step on so many machines. Use smaller sizes.")
    return CONFIRMING.runs(work)


def confirm_at_step(
    errors: Callable[[float, int, Seed], Array], eta: float, runs: int, delta: float | None, scale: float, bounded: bool
) -> arb:
    """A ball around the statistic of `errors(eta, runs, seed)`.

    Rounding is measured against `scale`, which is the largest possible error if that is `bounded`.
    """

    def interval(runs: int, seed: Seed, miss: float) -> tuple[float, float]:
        sample = errors(eta, runs, seed)
        _, low, high = map(float, summarised(sample, delta, miss, scale if bounded else math.inf))
        if not math.isfinite(high):
            raise InputError("the runs do not bound the error from above. Use a smaller step or a larger delta.")
        if len(sample) > 1:
            return low, high
        # A run without chance has no scatter, and is widened by what a nudge of the step does to it.
        nudged = float(errors(eta * (1 - _NUDGE), runs, seed)[0])
        rounding = 100 * abs(nudged - low)
        return low - rounding, high + rounding

    return confirm_sampled(interval, runs, floor=UNRESOLVED * scale)


class WithWorkers(Setting):
    statistics = ("mean", "quantile")
    classes = ("strongly-convex", "convex")
    assumptions: ClassVar = {
        "strongly-convex": (),
        "convex": (),
        "noiseless": ("V = 0",),
        # These hold of every instance. The bound says through H or G which of the first two it uses.
        "smooth": (),
        "lipschitz": (),
        "homogeneous": (),
    }
    relations = ("mu <= H", "G <= 3 H D", "mu D <= G", "2 alpha <= 1", "delta <= 1")

    def narrowed(self, question: Question) -> Question:
        byzantine_count(question.fixed_value("alpha", 0), 1)
        chance_of_failure(question.fixed_value("delta", 0.5))
        return question

    def unmet(self, question: Question, instance: Instance) -> str | None:
        if isinstance(instance, FlatAndSteep):
            return "it is not noiseless" if instance.V and "noiseless" in question.assume else None
        if not isinstance(instance, AttackedWorkers):
            return "it is not of the kind attacked-workers"
        mu, V = instance.problem.mu, instance.problem.sigma
        if 0 < V < 1e-10 * instance.constants()["G"]:
            return "its noise is lost in the rounding of its gradients"
        facts = {"strongly-convex": mu > 0, "convex": mu >= 0, "noiseless": V == 0}
        return next((f"it is not {name}" for name in sorted(question.assume) if not facts.get(name, True)), None)

    def is_quick(self, question: Question, instance: Instance, parameters: Mapping[str, float]) -> bool:
        if isinstance(instance, FlatAndSteep):
            return True
        return instance.constants()["V"] == 0 and parameters["T"] * parameters["m"] <= 200

    @abstractmethod
    def method(self, question: Question) -> str:
        """What is run, where the algorithm's name does not say it all."""

    def left_side(self, question: Question) -> tuple[str, str]:
        measure, (latex, text) = self.measures[question.measure], self.outputs[str(question.output)]
        latex, text, method = measure.latex.replace("@", latex), measure.text.replace("@", text), self.method(question)
        if question.statistic == "quantile":
            latex, text = (
                rf"\operatorname{{quantile}}_{{1-\delta}} \left[{latex}\right]",
                f"quantile(1 - delta)[{text}]",
            )
        else:
            latex, text = rf"\mathbb{{E}}\left[{latex}\right]", f"E[{text}]"
        return (rf"{latex} \text{{ ({method})}}", f"{text} ({method})") if method else (latex, text)
