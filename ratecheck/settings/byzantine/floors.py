"""Floors on the error of Byzantine workers, which refute an upper bound at sizes that no run reaches.

On `FlatAndSteep` the output stays far from x*, for one of two reasons. Both hold at every step size.

**Without noise it stalls** a/2 or more away, while 10 T mu <= H. At a step of up to 4/H, x moves by at most 4 mu a/H.
At a larger one y stays b or more from its minimum. The projection then shrinks each move by the factor
D/((eta H - 2) b) or less, so x moves by at most 5 mu a/H. A method without a projection diverges there. So few rounds
leave no room for a restart.

**With noise the two signs look alike.** Let r = mu a/v. Over N coins their laws are at most r sqrt(N) apart in total
variation, by Hellinger's distance. That is r sqrt(m N) for all m machines. Or else each machine is corrupt with a
chance of at most r sqrt(N), which makes the laws the same. More than f are then wanted with a chance of at most
m r sqrt(N)/(f + 1), in either world. By Le Cam's argument, any method is on the wrong side, and so a or
more away, with the chance (1 - distance)/2 for one of the signs.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from flint import arb, ctx

from ratecheck.engines.byzantine.workers import byzantine_count
from ratecheck.engines.tuning import Steps
from ratecheck.numerics import BITS, Array, quietly
from ratecheck.problems.byzantine.floored import FLAT_START, STEEP_START, FlatAndSteep
from ratecheck.settings.base import Batch, Coordinate, Family, Question
from ratecheck.settings.byzantine.common import LARGEST_ALPHA, WorkerBatch, liars

_STALLED = 10
_ROOM = 1.25
"""Instances keep this far inside what a floor needs, so that a witness can be rounded."""
_DISTANCE = 0.7
"""Between the two laws, that the search aims for."""
_LARGEST_DELTA = 0.1
"""The chance of the wrong side is above it."""


def _coins(parameters: Mapping[str, Any]) -> Any:
    """That one machine tosses: one for each of its fixed samples, or else one in each round."""
    return parameters.get("n", parameters["T"])


def _least_error(measure: str, mu: Any, D: Any, noisy: bool) -> Any:
    """At the distance from x* that the argument gives."""
    distance = FLAT_START * D / (1 if noisy else 2)
    return {"dist": distance, "dist2": distance**2, "gap": mu * distance**2 / 2, "grad2": (mu * distance) ** 2}[measure]


def precise_floor(question: Question, instance: FlatAndSteep, parameters: Mapping[str, float]) -> arb:
    """0 where neither argument applies."""
    m = int(parameters["m"])
    f = byzantine_count(parameters["alpha"], m)
    with ctx.workprec(BITS):
        mu, H, V, D = map(arb, (instance.mu, instance.H, instance.V, instance.D))
        chance = arb(int(_STALLED * int(parameters["T"]) * mu <= H))
        if instance.V:
            bias = mu * FLAT_START * D
            machines = arb(m).sqrt().min(arb(2 * m) / (f + 1))
            chance = (1 - bias / (V - bias) * arb(int(_coins(parameters))).sqrt() * machines) / 2
        if question.statistic == "quantile":
            chance = arb(int(chance > parameters["delta"]))
        return arb(_least_error(question.measure, mu, D, instance.V > 0) * chance) if chance > 0 else arb(0)


@dataclass(frozen=True)
class Floors(Family):
    noisy: bool

    near = None
    reach = math.log(1e24)
    far = True
    understates = True
    effort = 0.6

    @property
    def description(self) -> str:
        reason = "coins that hide the sign of x*" if self.noisy else "a run that stalls"
        return f"a flat and a steep coordinate, by the floor on the error that comes from {reason}"

    @property
    def coordinates(self) -> Sequence[Coordinate]:
        coordinates = [
            Coordinate("m", -0.3, 1, centre=5, symbol="m"),
            Coordinate("T", -0.3, 1, centre=2, symbol="T"),
            Coordinate("alpha", -1.2, 0, centre=0.2, vanishes=True, symbol="alpha"),
            Coordinate("delta", -0.5, 0, centre=_LARGEST_DELTA, symbol="delta"),
            Coordinate("eta", -2.5, 0.4, symbol="eta"),
        ]
        if self.question.algorithm == "median-gd":
            coordinates.append(Coordinate("n", -0.3, 1, centre=2, symbol="n"))
        # Each counts from the least value at which the floor holds.
        coordinates.append(Coordinate("kappa", -0.3, 1, symbol="H"))
        return coordinates + [replace(coordinates[-1], name="V", symbol="V")] * self.noisy

    def build(self, values: Mapping[str, Array]) -> Batch:
        return _Floors(self.question, values)


def _machines_seen(m: Array, alpha: Array) -> Array:
    """The factor by which all the machines tell the signs apart better than one."""
    return np.asarray(np.minimum(np.sqrt(m), 2 * m / (liars(alpha, m) + 1)))


class _Floors(WorkerBatch):
    """mu = D = 1."""

    @quietly
    def __init__(self, question: Question, values: Mapping[str, Array]) -> None:
        self.question = question
        one = np.ones_like(values["kappa"])
        values = {**values, "m": values["m"] ** 2} if "m" in values else values
        counts = {
            name: np.maximum(np.round(values.get(name, one * question.fixed_value(name, 1))), 1)
            for name in ("m", "T", *["n"] * (question.algorithm == "median-gd"))
        }
        H = np.maximum(values["kappa"], 1)
        if "V" in values:
            alpha = np.minimum(values.get("alpha", one * question.fixed_value("alpha", 0)), LARGEST_ALPHA)
            least = FLAT_START * (1 + np.sqrt(_coins(counts)) * _machines_seen(counts["m"], alpha) / _DISTANCE)
            V = np.maximum(least, 2) * np.maximum(values["V"], 1)
        else:
            V = 0 * one
            H = H * _ROOM * _STALLED * counts["T"]
        G = np.hypot(FLAT_START, H * STEEP_START) + H
        self.constants = {"d": 2 * one, "D": one, "H": H, "mu": one, "G": G, "V": V}

    def proposed(self, name: str, coordinate: Array, earlier: Mapping[str, Array]) -> Array | None:
        """Liars count only where alpha^2 m >= 1. So the coordinate is the root of m, and alpha can be 1/t."""
        return coordinate**2 if name == "m" else super().proposed(name, coordinate, earlier)

    @quietly
    def log_errors(self, parameters: Mapping[str, Array]) -> Array:
        H = self.constants["H"]
        V = self.constants["V"]
        machines = _machines_seen(parameters["m"], parameters["alpha"])
        distance = FLAT_START / (V - FLAT_START) * np.sqrt(_coins(parameters)) * machines
        chance = np.where(V > 0, np.maximum(1 - distance, 0) / 2, _STALLED * parameters["T"] <= H)
        if self.question.statistic == "quantile":
            chance = chance > parameters["delta"]
        logs = np.log(_least_error(self.question.measure, 1.0, 1.0, noisy=bool(V.any())) * chance)
        return np.asarray(np.where(np.isnan(machines), np.nan, logs)[:, None] + 0 * parameters["eta"])

    def steps(self, parameters: Mapping[str, Array]) -> Steps:
        """Any is as good as another."""
        step = 1 / self.constants["H"]
        return Steps(step / 2, step, step[:, None])

    def instance(self, index: int, parameters: Mapping[str, float]) -> FlatAndSteep:
        return FlatAndSteep(1.0, self.constants["H"][index], self.constants["V"][index])


def families(question: Question) -> list[Family]:
    return [Floors(question, noisy) for noisy in (False, True) if not (noisy and "noiseless" in question.assume)]
