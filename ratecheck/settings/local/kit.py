"""Which blocks a lower bound on Local SGD or a relative may use, and how each is fitted to the class and to a term.

A claim's symbols are the constants of the class, which a block respects but need not attain. Noise and different
optima are used only as far as a symbol of the claim allows them. Curvatures are free unless a symbol limits them.
"""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import sympy

from ratecheck.engines.course import Course
from ratecheck.engines.run import MEASURES
from ratecheck.engines.tuning import Steps
from ratecheck.numerics import Array, log_sum
from ratecheck.problems.constants import CONSTANTS
from ratecheck.settings.base import Question
from ratecheck.settings.kit import DirectSum, Kind, Kit
from ratecheck.settings.local.assumptions import Freedom, vanishing
from ratecheck.settings.local.blocks import Block, Huber, Kinked, Line, Runs, Tilted, log_weight
from ratecheck.settings.local.family import allows, behaviour, why_not_by_squaring
from ratecheck.settings.local.kinks import why_not_estimated
from ratecheck.symbolic.notation import symbol

FLAT = Kind("flat quadratic", "identical clients, too flat for a small step to get far", "start")
STEEP = Kind("steep quadratic", "identical clients of curvature H, on which a large step diverges", "start", guard=True)
HUBER = Kind("Huber function", "identical clients with a slope that the run never leaves", "start")
NOISY = Kind("noisy quadratic", "identical clients that start at x*, where noise moves them off", "noise")
NOISY_KINK = Kind(
    "noisy kink", "identical clients at a kink, where noise drifts to the flatter side", "noise", estimated=True
)
ROTATED = Kind("rotated pair", "two clients at a small angle, which zigzag to a shared optimum", "start", paired=True)
PULLED = Kind("pulled pair", "two rotated quadratics whose optima differ, so that local steps drift", "pull", True)
KINKED_PAIR = Kind(
    "kinked pair", "two clients pulled apart at a shared kink, so that local steps drift", "pull", True, estimated=True
)

_LEAST_CURVATURES = ("mu", "mu_F")
_EVERYWHERE = ("zeta_u", "zeta_max")
"""Bounds on the clients' differences at every x, which only clients that differ by a tilt can respect."""
_GRADIENTS = ("zeta_g", *_EVERYWHERE)
_DISTANCES = ("phi_star", "phi_rms")
_PULLS = (*_GRADIENTS, *_DISTANCES, "zeta_star", "zeta_sup", "Gamma")
_RESPECTED = ("beta", "nu")
"""They allow more than any block uses."""
_NOISES = ("sigma", "sigma_star", "sigma_rms")
"""Additive noise is a sampled tilt, so it serves for a finite sum too."""
_CONSTANTS = (*_LEAST_CURVATURES, "Delta", "tau", "Q", *_NOISES, *_PULLS, *_RESPECTED)
_ASSUMPTIONS = {"strongly-convex", "convex", "nonconvex", "pl", "quadratic", "homogeneous", "noiseless", "finite-sum"}

_FLATTEST = 1e-140
_RUNGS = (64.0, 1 / 4, 1 / 256)
"""A flat block starts at each of these multiples of the term. A steeper one stays higher, and a flatter one stays for
longer, so that no constant in the method's speed or in the term enters the ratio exponentially.
"""
_RAMP_ROOM = 4
"""A block that gets the share 1/n of its resource has sqrt(n) times the Q. No sum has more than 16 of a resource."""
_MOST_STEPS = 1e130
_MOST_SQUARED_STEPS = 1e9
"""Squaring in floats resolves a decay over so many steps."""
_WIDEST_STEPS = 1e9
"""A method that is not plain may damp its step, so the steps go to this over H, as those of an upper bound do."""


@dataclass(frozen=True)
class _Class:
    """The constants of n classes, with those that the claim does not mention at their most lenient."""

    measure: str
    values: Mapping[str, Array]
    log_level: Array

    def least(self, names: Collection[str]) -> Array:
        limits = [self.values[name] for name in names if name in self.values]
        return np.asarray(np.min([np.full_like(self.log_level, np.inf), *limits], axis=0))

    @cached_property
    def mu(self) -> Array:
        given = [self.values[name] for name in _LEAST_CURVATURES if name in self.values]
        return np.asarray(np.max([np.zeros_like(self.log_level), *given], axis=0))

    @cached_property
    def radius(self) -> Array:
        """B. A claim with neither B nor Delta would be trivial from far enough away, and means to hold from near by.

        So it starts at x* if the step is set. If not, it starts as far out as a step near 0 needs to stay at the term.
        """
        if self.values.keys() & {"B", "Delta"}:
            return self.least(["B"])
        log_square = self.log_level - log_weight(self.measure, np.where(self.mu > 0, self.mu, 1.0))
        return np.asarray(np.exp(log_square / 2) * ("eta" not in self.values))

    def start(self, curvature: Array) -> Array:
        return np.asarray(np.minimum(self.radius, np.sqrt(2 * self.least(["Delta"]) / curvature)))

    def flat(self, rung: float) -> Array:
        """The least curvature at which the start has `rung` times the level."""
        level = rung * np.exp(self.log_level)
        needed = {
            "dist2": 0 * level,
            "gap": 2 * level / self.radius**2,
            "grad2": np.maximum(np.sqrt(level) / self.radius, level / (2 * self.least(["Delta"]))),
        }[self.measure]
        return self.within(np.nan_to_num(needed))

    def within(self, curvature: Array, top: float = 1.0) -> Array:
        return np.asarray(np.maximum(np.minimum(curvature, top), np.maximum(self.mu, _FLATTEST)))

    @cached_property
    def tau(self) -> Array:
        """Half of zeta_sup is kept for the pull, and half for Hessians that differ within B of x*."""
        if self.values.keys() & set(_EVERYWHERE):
            return np.zeros_like(self.log_level)
        within_B = self.values["zeta_sup"] / (2 * self.radius) if "zeta_sup" in self.values else np.inf
        return np.asarray(np.fmin(self.least(["tau"]), within_B))

    def pull(self, reach: Array, depth: Array) -> Array:
        """The largest pull g, if a client's optimum lies within g `reach` of x* and g^2 `depth`/2 below it."""
        limits = [
            self.least(_GRADIENTS),
            self.least(["zeta_sup"]) / 2,
            self.least(_DISTANCES) / reach,
            self.least(["zeta_star"]) / (2 * reach),
            np.sqrt(2 * self.least(["Gamma"]) / depth),
        ]
        return np.asarray(np.min(limits, axis=0) * self.even)

    @property
    def even(self) -> Array:
        return np.asarray(self.values["M"] % 2 == 0)


@dataclass(frozen=True)
class _Fitting:
    """Builds the blocks of each kind."""

    given: _Class
    runs: Runs

    @cached_property
    def counts(self) -> tuple[Array, Array]:
        """The steps between two meetings of the machines, and those by which the shared point moves in all."""
        batch = self.runs.batch
        run = batch.run(self.runs.parameters)
        server_step = None
        if batch.behaviour.has_server_step:
            server_step = self.runs.request(np.ones((len(run.R), 1))).server_step
        return run.local_steps + 0 * run.R, run.steps * (1 if server_step is None else server_step)

    def _matched(self, steps: Array) -> list[Array]:
        """Where the claim sets the step: the curvature that so many steps just begin to resolve."""
        values = self.given.values
        return [self.given.within(1 / (2 * values["eta"] * steps))] if "eta" in values else []

    def flat(self) -> list[Block]:
        curvatures = [*map(self.given.flat, _RUNGS), *self._matched(self.counts[1])]
        return [Line(self.given.start(each), each) for each in curvatures]

    def steep(self) -> list[Block]:
        one = np.ones_like(self.given.mu)
        return [Line(self.given.start(one), one)]

    def noisy(self) -> list[Block]:
        """The last gap is largest at the curvature H. An average, or a distance, needs a flat one."""
        curvatures = [np.ones_like(self.given.mu), self.given.flat(1 / 4), *self._matched(self.counts[1])]
        return [Line(self.given.least(_NOISES), each, noisy=True) for each in curvatures]

    def huber(self) -> list[Block]:
        given = self.given
        if "eta" not in given.values:
            return []
        output, furthest = (each[:, 0] for each in Huber.travels(self.runs.request(given.values["eta"][:, None])))
        # The gap is largest if as much way is left as was gone. The gradient is largest if none is.
        length = 1 + np.maximum(furthest, 2 * output * (given.measure != "grad2"))
        slope = np.minimum(given.radius / length, np.sqrt(given.least(["Delta"]) / (length - 0.5)))
        return [Huber(slope * (given.mu == 0), length)]

    def rotated(self) -> list[Block]:
        """A round gains at most the share sin^2 of the way (Patel et al., 2024), so R rounds gain a twelfth."""
        given = self.given
        sine = (12 * given.values["R"] + 1) ** -0.5
        top = np.minimum(1 - given.mu, given.tau / (2 * sine * np.sqrt(1 - sine**2)))
        floor = given.within(0 * top)
        return [Tilted(given.start(floor + top * sine**2) * given.even, floor, top, sine)]

    def pulled(self) -> list[Block]:
        """The drift lands on the second axis. A flat one gives a large distance, and a steep one fills sooner."""
        given = self.given
        blocks: list[Block] = []
        for floor in (given.within(given.mu + 0.25, top=0.25), given.within(given.flat(1 / 4), top=0.25)):
            top = np.maximum(0.5 - floor, 0)
            sine = np.fmin(np.sqrt(np.minimum(floor / top, 0.5)), given.tau / (2 * top))
            steep = floor + top
            pull = given.pull(reach=1 / steep + sine / floor, depth=1 / steep + sine**2 / floor)
            blocks.append(Tilted(pull, floor, top, sine, pulled=True))
        return blocks

    def _kinks(self, size: Callable[[Array], Array], noisy: bool) -> list[Block]:
        """At H/2 no stable step overshoots the kink. A flatter one lets the drift go further, which a distance sees."""
        given = self.given
        curvatures = [np.full_like(given.mu, 0.5), *self._matched(self.counts[0])]
        curvatures += [given.mu] * (given.measure == "dist2")
        blocks: list[Block] = []
        for each in curvatures:
            steep = np.clip(each, np.minimum(2 * given.within(0 * each), 0.5), 0.5)
            width = _RAMP_ROOM * steep / (4 * given.least(["Q"]))
            possible = (steep >= 2 * given.mu) & np.isfinite(width)
            blocks.append(Kinked(size(steep) * possible, steep, np.where(possible, width, 0.0), noisy))
        return blocks

    def kinked_pair(self) -> list[Block]:
        return self._kinks(lambda steep: self.given.pull(reach=2 / steep, depth=2 / steep), noisy=False)

    def noisy_kink(self) -> list[Block]:
        return self._kinks(lambda steep: self.given.least(_NOISES), noisy=True)


_BUILDERS: dict[Kind, Callable[[_Fitting], list[Block]]] = {
    STEEP: _Fitting.steep,
    FLAT: _Fitting.flat,
    HUBER: _Fitting.huber,
    NOISY: _Fitting.noisy,
    NOISY_KINK: _Fitting.noisy_kink,
    ROTATED: _Fitting.rotated,
    PULLED: _Fitting.pulled,
    KINKED_PAIR: _Fitting.kinked_pair,
}


class Joined(DirectSum):
    def __init__(self, fitting: _Fitting, kinds: Sequence[Kind]) -> None:
        self._fitting = fitting
        self.runs = fitting.runs
        self.blocks = [(kind, block) for kind in kinds for block in _BUILDERS[kind](fitting)]

    def shares(self, eta: Array) -> dict[Kind, Array]:
        """For all steps at once, blocks share their resource equally. For one step, the worst block gets it all."""
        parts: dict[Kind, list[Array]] = {kind: [] for kind, _ in self.blocks}
        for resource in dict.fromkeys(kind.resource for kind in parts):
            rivals = [(kind, block) for kind, block in self.blocks if kind.resource == resource]
            logs = np.array([block.log_errors(self.runs, eta) for _, block in rivals])
            if "eta" in self._fitting.given.values:
                logs = np.where(np.arange(len(logs))[:, None, None] == logs.argmax(axis=0), logs, -np.inf)
            else:
                logs = logs - math.log(len(logs))
            for (kind, _), part in zip(rivals, logs, strict=True):
                parts[kind].append(part)
        # The weighted output has no meaning at a step that makes its weights negative.
        meant = eta * np.reshape(self.runs.batch.run(self.runs.parameters).discount, (-1, 1)) < 1
        return {kind: np.where(meant, log_sum(np.array(logs), axis=0), np.inf) for kind, logs in parts.items()}

    def steps(self) -> Steps:
        local, whole = self._fitting.counts
        batch = self.runs.batch
        run = batch.run(self.runs.parameters)
        high = 8 * np.maximum(run.steps / whole, 1) * (1 if batch.behaviour.plain else _WIDEST_STEPS)
        paces = list({block.pace.tobytes(): block.pace for _, block in self.blocks}.values())
        # A quadratic is learnt once eta a times the steps passes a logarithm, and in one step at eta = 1/a.
        likely = [logarithm / (pace * whole) for pace in paces for logarithm in (3, 30)]
        likely += [np.ones_like(whole), 2 / (1 + run.mu), run.steps / (whole * local)]
        return Steps(1e-4 / np.maximum(whole, run.steps), high, np.stack(likely, axis=1))


@dataclass(frozen=True)
class LocalKit(Kit):
    question: Question

    @property
    def _plain(self) -> bool:
        return behaviour(self.question).plain

    @property
    def _mentioned(self) -> set[str]:
        """With mu wherever the class has one."""
        question = self.question
        curved = question.assume & {"strongly-convex", "pl"} and not question.symbols & set(_LEAST_CURVATURES)
        return {*question.symbols, *(["mu"] if curved else [])}.difference(question.own_parameters)

    @property
    def obstacle(self) -> str | None:
        question = self.question
        if question.measure not in MEASURES:
            return f"no block measures {question.measure}"
        if unknown := sorted(question.assume - _ASSUMPTIONS):
            return f"no block is built for the assumption {unknown[0]}"
        if question.course != Course():
            return "the blocks are run at a constant step, from a cold start, and with the usual iterates and weights"
        if question.draws_machines:
            return "the blocks are run with all machines taking part"
        known = {*_CONSTANTS, *self.fixed, "M", "K", "R", "eta", *question.own_parameters}
        if unknown := sorted((question.symbols - known) & CONSTANTS.keys()):
            return f"no block is built to respect {unknown[0]}"
        return why_not_by_squaring(question)

    @property
    def constants(self) -> list[str]:
        return [name for name in _CONSTANTS if name in self._mentioned and name not in self.fixed]

    @property
    def fixed(self) -> dict[str, float]:
        symbols = self._mentioned
        scales = ["H", *[name for name in ("B", "Delta") if name in symbols][:1]]
        return dict.fromkeys(scales, 1.0) | dict.fromkeys(sorted(vanishing(self.question.assume) & symbols), 0.0)

    @property
    def reach(self) -> float:
        return math.log(1e30 if self._plain else _MOST_SQUARED_STEPS)

    @property
    def effort(self) -> float:
        return 1.0 if self._plain else 0.25

    @property
    def provisos(self) -> list[str]:
        """At K = 1 nothing drifts, and at mu = H one step is exact."""
        return ["K >= 2", *(f"H >= 4 {name}" for name in _LEAST_CURVATURES if name in self._mentioned)]

    def _called_for(self, symbols: Collection[str]) -> list[Kind]:
        """Those within the claim's assumptions that use no resource but the start and those of these symbols."""
        question = self.question
        bent = allows(question, Freedom.BENDS)
        different = allows(question, Freedom.HETEROGENEITY)
        noisy = allows(question, Freedom.NOISE) and any(name in symbols for name in _NOISES)
        pulled = different and any(name in symbols for name in _PULLS)
        straight = bent and not question.tuned and not self._mentioned & {"Q", *_LEAST_CURVATURES}
        wanted = {
            HUBER: straight,
            NOISY: noisy,
            ROTATED: different,
            PULLED: pulled,
            KINKED_PAIR: pulled and bent,
            NOISY_KINK: noisy and bent,
        }
        return [kind for kind in _BUILDERS if wanted.get(kind, True)]

    def _why_not(self, kind: Kind) -> str | None:
        if kind in (FLAT, STEEP, NOISY):
            return None
        if kind == HUBER:
            return None if self._plain else "its error is known for plain local steps only"
        if kind.estimated:
            return why_not_estimated(self.question)
        # On a line the expected error is monotone, so the first and the last iterate settle the best one.
        return "its best iterate is not known" if self.question.output == "best" else None

    def kinds(self, symbols: Collection[str]) -> list[Kind]:
        return [kind for kind in self._called_for(symbols) if not self._why_not(kind)]

    def left_out(self, symbols: Collection[str]) -> list[str]:
        return [f"The {kind.name}, since {why}." for kind in self._called_for(symbols) if (why := self._why_not(kind))]

    def initial_error(self) -> sympy.Expr | None:
        H, B, Delta = map(symbol, ("H", "B", "Delta"))
        weight = H ** {"dist2": 0, "gap": 1, "grad2": 2}[self.question.measure]
        squares = [square for name, square in (("B", B**2), ("Delta", Delta / H)) if name in self._mentioned]
        return sympy.Min(*(weight * square for square in squares), evaluate=False) if squares else None

    def within_reach(self, values: Mapping[str, Array]) -> Array:
        steps = values["K"] * values["R"]
        return np.asarray(steps * values["M"] < _MOST_STEPS if self._plain else steps <= 4 * _MOST_SQUARED_STEPS)

    def join(self, kinds: Sequence[Kind], values: Mapping[str, Array], log_level: Array) -> Joined:
        # A method's own parameter may have taken the name of a constant.
        of_class = {name: value for name, value in values.items() if name not in self.question.own_parameters}
        given = _Class(self.question.measure, of_class, log_level)
        parameters = {name: values[name] for name in ("M", "K", "R", *self.question.own_parameters)}
        return Joined(_Fitting(given, Runs(self.question, parameters, given.mu)), kinds)
