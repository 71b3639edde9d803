"""The ordinary instance on which a claim's figures are drawn, and the sweeps through it."""

import math
from collections.abc import Mapping

import numpy as np

from ratecheck.algorithms import algorithm_named
from ratecheck.algorithms.parameters import own_parameters
from ratecheck.engines.run import DRIFT
from ratecheck.settings.base import Question, Showcase
from ratecheck.settings.local.assumptions import Freedom
from ratecheck.settings.local.composing.menu import of_lines
from ratecheck.settings.local.families.composed import exactly
from ratecheck.settings.local.families.fixed_point import FixedPoints
from ratecheck.settings.local.families.mirrored import Mirrored
from ratecheck.settings.local.family import allows, needs_moments
from ratecheck.settings.local.hard import HARD


def _spaced(low: float, high: float, points: int) -> list[float]:
    return list(map(float, np.geomspace(low, high, points)))


_INSTANCE = {"kappa": 10, "top": 1, "bottom": 1, "tilt": 0.05, "zeta": 0.3, "mix": 1, "spread": 0, "sigma": 0.05}
_RUN = {"M": 8, "K": 10, "R": 100, "eta": 0.1, "epsilon": 1e-4, "S": 1, "beta": 0.5, "beta margin": 0.5}
_SWEEPS = {
    "R": _spaced(1, 1e6, 19),
    "K": _spaced(1, 1e4, 13),
    "sigma": _spaced(1e-3, 1e2, 13),
    "zeta": _spaced(1e-3, 1e2, 13),
    "eta": _spaced(1e-5, 1, 13),
    "M": _spaced(1, 1e4, 13),
}
_ROUNDS = {
    "epsilon": _spaced(1e-6, 1e-1, 7),
    "tilt": _spaced(1e-3, math.pi / 4, 7),
    "kappa": _spaced(2, 1e3, 7),
    "K": _spaced(1, 1e3, 7),
}


def _on_lines(question: Question, base: Mapping[str, float]) -> Showcase:
    listed = 2 if allows(question, Freedom.HETEROGENEITY) else 1
    in_turn = algorithm_named(question.algorithm).in_turn
    family = exactly(question, of_lines(question, listed, differs=not in_turn))
    base = {**base, "start": 1, "side": 1, "tilt": 0.1}
    if "tilt" not in {each.name for each in family.coordinates}:
        del base["tilt"]
    if family.obstacle():
        return Showcase(family, base, {})
    return Showcase(family, base, _SWEEPS, {name: _ROUNDS[name] for name in ("epsilon", "kappa", "K")})


def showcase(question: Question) -> Showcase:
    method = algorithm_named(question.algorithm)
    defaults = {name: parameter.default or 0.5 for name, parameter in own_parameters(method).items()}
    base = _INSTANCE | _RUN | defaults
    if question.hard:
        sweeps = {
            "R": _SWEEPS["R"],
            "K": _SWEEPS["K"],
            "zeta_g": _SWEEPS["zeta"],
            "sigma": _SWEEPS["sigma"],
            "tau": _spaced(1e-5, 1, 13),
        }
        return Showcase(HARD[question.hard](question), base | {"R": 10, "tau": 0.1, "sigma": 1, "zeta_g": 1}, sweeps)
    if question.measure == "fixed-point":
        pair = {"curvature 0 0": 1, "curvature 1 0": 0.1, "optimum 1 0": 1, "zeta": 1, "eta": 0.5}
        return Showcase(FixedPoints(question, 2, 1), base | pair, {"K": _spaced(1, 200, 13), "eta": _SWEEPS["eta"]})
    if method.in_turn or (needs_moments(question) and question.measure != DRIFT):
        return _on_lines(question, base)
    family = Mirrored(question)
    if family.obstacle():
        return Showcase(family, base, {})  # Only real steps could draw the sweeps, and they cannot go that far.
    return Showcase(family, base, _SWEEPS, _ROUNDS)
