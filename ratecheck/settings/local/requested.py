"""The constants that are measured only for a claim that asks for them, and what they mean for its instances.

A claim assumes that each of them is finite, and that mu_F and the PL constant are positive.
"""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from flint import arb

from ratecheck.algorithms import algorithm_named
from ratecheck.engines.behaviour import behaviour_of
from ratecheck.errors import InputError
from ratecheck.numerics import Array
from ratecheck.problems.clients import Clients
from ratecheck.problems.constants import ON_REQUEST, Facts
from ratecheck.problems.finite_sum import FiniteSum
from ratecheck.settings.base import Coordinate, Question
from ratecheck.settings.local.assumptions import Freedom, allowed

_POSITIVE = ("mu_F", "mu_PL")
_LEAST_MARGIN = 1e-3
"""Of beta over the least one. At the least one itself zeta_u is infinite, unless the clients share their optimum."""


def is_pl(question: Question) -> bool:
    """Whether mu stands for the PL constant. Beside strong convexity, which implies PL, it stays the clients' own."""
    return "pl" in question.assume and "strongly-convex" not in question.assume


def needed(question: Question) -> set[str]:
    """The symbols that must have a value on each instance."""
    names = set(question.symbols).difference(question.own_parameters)
    if "beta" in names:
        names.add("zeta_u")
    if is_pl(question):
        names = names - {"mu"} | {"mu_PL"}
    return names


def requested(question: Question) -> list[str]:
    names = needed(question)
    return [name for name in ON_REQUEST if name in names]


def convexity(question: Question) -> str:
    """The constant that the method and the usual weights know as mu."""
    if is_pl(question):
        return "mu_PL"
    return "mu_F" if needed(question) & {"mu", "mu_F"} == {"mu_F"} else "mu"


def as_named(question: Question, constants: dict[str, Any]) -> dict[str, Any]:
    """An instance's constants as this claim means them. They are floats, arrays or balls.

    A tuned step stands for the theorem's own, such as B/(G sqrt(T)), and G must hold at that step. With G at least HB,
    as it is where G bounds the gradients on a whole ball, such a step is within 1/H.
    """
    if is_pl(question):
        constants = constants | {"mu": constants["mu_PL"]}
    if question.tuned and "G" in needed(question):
        larger = arb.max if isinstance(constants["G"], arb) else np.maximum
        constants = constants | {"G": larger(constants["G"], constants["H"] * constants["B"])}
    return constants


def may_be_positive(question: Question, name: str) -> bool:
    """For beta and nu, which are 0 unless the claim mentions them."""
    if name == "nu" and "finite-sum" in question.assume:
        return False
    return name in needed(question) and question.fixed_value(name, 1) > 0


def one_hessian(question: Question) -> bool:
    """Whether clients whose Hessians differ are outside the claim, so that families had better tie them."""
    names = needed(question)
    return "zeta_max" in names or ("zeta_u" in names and not may_be_positive(question, "beta"))


def has_steep_samples(question: Question) -> bool:
    """Whether a client's samples may differ in their Hessians. Its noise then has no bound."""
    return "finite-sum" in question.assume and not question.symbols & {"sigma", "sigma_rms"}


def has_stars(question: Question) -> bool:
    """Whether the claim's class is just that of star-convex clients. Quadratics among those are convex."""
    return "star-convex" in question.assume and not question.assume & {"convex", "strongly-convex", "quadratic"}


def ruled_out(question: Question) -> Iterator[Freedom]:
    """What these constants leave no room for, though the claim's assumptions do."""
    names = needed(question)
    free = allowed(question.assume)
    if not (may_be_positive(question, "nu") or has_steep_samples(question)):
        yield Freedom.SCATTER
    if not has_stars(question):
        yield Freedom.STARS
    if any(question.fixed_value(name, 1) == 0 for name in names & {"sigma_star", "sigma_rms"}):
        yield Freedom.NOISE
    if "mu_F" in names and (Freedom.HETEROGENEITY not in free or "zeta_max" in names):
        yield Freedom.NON_CONVEXITY
    # A quadratic that is not convex has no minimum, and does not share its Hessian with F.
    if Freedom.BENDS not in free and ("Gamma" in names or one_hessian(question)):
        yield Freedom.NON_CONVEXITY


def check_requests(question: Question) -> None:
    if "sigma_star" in needed(question) and "finite-sum" not in question.assume:
        raise InputError(
            "assume: sigma_star bounds the noise at x* only, which says nothing unless each sampled loss is smooth. "
            'Add "finite-sum", or write sigma.'
        )


def beta_coordinates(question: Question) -> list[Coordinate]:
    """An instance meets the condition for every beta above its least, and a theorem holds for each."""
    if "beta" not in needed(question) or "beta" in dict(question.fixed):
        return []
    return [
        Coordinate("beta", -1, 1, vanishes=True, symbol="beta"),
        Coordinate("beta margin", _LEAST_MARGIN, 1, centre=None),
    ]


def is_widened(question: Question) -> bool:
    """Whether every family's instances come in any number of copies, so that d grows.

    A linear method runs each copy as it would the instance alone. The constants and the error scale as they do with
    the unit of length, so the search sees only another d. Q does not scale so.
    """
    linear = not behaviour_of(algorithm_named(question.algorithm)).why_not_linear
    names = needed(question)
    return linear and "d" in names and "Q" not in names and not question.hard and question.measure != "fixed-point"


def measured(question: Question, facts: Facts, values: Mapping[str, Array]) -> dict[str, Array]:
    """The constants of a batch, with those that the claim asks for. `values` are those of its coordinates."""
    if "repeats" in values:
        facts = facts.knowing(d=facts.measured("d") * np.maximum(np.round(values["repeats"]), 1))
    if "beta" in needed(question):
        beta = np.full(len(facts.start), question.fixed_value("beta", 0))
        if "beta" in values:
            beta = facts.least_beta() * (1 + values["beta margin"]) + values["beta"]
        facts = facts.knowing(beta=beta)
    return as_named(question, facts.constants(requested(question)))


def has_value(name: str, value: Any) -> Any:
    """For floats, arrays and balls alike."""
    return (value < math.inf) & (value > 0 if name in _POSITIVE else True)


def why_outside(question: Question, instance: Clients) -> str | None:
    """Why the claim says nothing of an instance that is within the assumptions that it lists."""
    names = needed(question)
    if instance.nu and "nu" not in names:
        return "its noise grows with the gradient, and the claim has no nu"
    if instance.beta and "zeta_u" in names and "beta" not in names:
        return "it declares a beta, and the claim has none"
    if not instance.bounded_noise and not has_steep_samples(question):
        return "its samples have different Hessians, so no sigma bounds its noise"
    convex = Freedom.NON_CONVEXITY not in allowed(question.assume)
    if convex and isinstance(instance, FiniteSum) and not instance.convex_samples:
        return "one of its samples is not convex"
    asked = requested(question)
    constants = instance.constants(asked) if asked else {}
    for name in asked:
        if not has_value(name, constants[name]):
            return f"its {name} is not positive" if name in _POSITIVE else f"no finite {name} is known for it"
    return None
