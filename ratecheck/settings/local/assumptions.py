"""What a claim about Local SGD and its relatives may assume. An assumption cannot be listed without its test."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from enum import Enum

from ratecheck.numerics import quietly
from ratecheck.problems.beyond_convexity import is_star_convex
from ratecheck.problems.clients import Clients
from ratecheck.problems.quadratic import Quadratic


class Freedom(Enum):
    """What an instance may have unless an assumption rules it out. A family says which of these it exercises."""

    NON_CONVEXITY = "non-convex losses"
    BENDS = "losses that are not quadratic"
    HETEROGENEITY = "clients that differ"
    NOISE = "noise"
    SCATTER = "noise that depends on the point"
    STARS = "losses that are star-convex but not convex"


@dataclass(frozen=True)
class Assumption:
    holds: Callable[[Clients], bool]
    rules_out: tuple[Freedom, ...] = ()
    vanishing: tuple[str, ...] = ()
    """The constants that it makes 0."""
    relations: tuple[str, ...] = ()
    """Other conditions on the constants that follow from it."""

    @property
    def implied(self) -> tuple[str, ...]:
        return (*(f"{name} = 0" for name in self.vanishing), *self.relations)


def _has_star_convex_clients(instance: Clients) -> bool:
    """Clients that differ are taken to be so only if they are convex."""
    return instance.mu >= 0 or (instance.identical and bool(quietly(is_star_convex)(instance.losses)[0]))


CLASSES = ("strongly-convex", "convex", "star-convex", "pl", "nonconvex")
"""`pl` holds the strongly convex class but not the convex one. A claim may name it beside any other."""
ASSUMPTIONS = {
    "strongly-convex": Assumption(
        lambda instance: instance.mu > 0,
        rules_out=(Freedom.NON_CONVEXITY,),
        relations=(
            "zeta_g <= H zeta_star",  # zeta_g^2/(2H) <= F* - mean F_m* <= H zeta^2/2.
            "phi_star <= sqrt(kappa) zeta_star",  # mu phi^2/2 <= F(x_m*) - F* <= H zeta^2/2.
            "phi_star <= sqrt(M) zeta_g/mu",  # |grad F_m(x*)| >= mu |x* - x_m*|.
            "mu B^2 <= 2 Delta",
        ),
    ),
    "convex": Assumption(
        lambda instance: instance.mu >= 0, rules_out=(Freedom.NON_CONVEXITY,), relations=("zeta_g <= H zeta_star",)
    ),
    # The families of waves and of concave quadratics are not star-convex. Those that are have a freedom of their own.
    "star-convex": Assumption(_has_star_convex_clients, rules_out=(Freedom.NON_CONVEXITY,)),
    "pl": Assumption(lambda instance: instance.constants(["mu_PL"])["mu_PL"] > 0, relations=("mu B^2 <= 2 Delta",)),
    "nonconvex": Assumption(lambda instance: True),
    "quadratic": Assumption(
        lambda instance: isinstance(instance, Quadratic),
        rules_out=(Freedom.BENDS,),
        vanishing=("Q",),
        relations=("phi_star <= zeta_star (1 + tau/mu)",),
    ),
    "homogeneous": Assumption(
        lambda instance: instance.identical,
        rules_out=(Freedom.HETEROGENEITY,),
        vanishing=("tau", "zeta_star", "phi_star", "phi_rms", "zeta_g", "zeta_sup", "zeta_u", "zeta_max", "Gamma"),
    ),
    "noiseless": Assumption(
        lambda instance: instance.sigma == instance.nu == 0 and instance.scatter is None,
        rules_out=(Freedom.NOISE, Freedom.SCATTER),
        vanishing=("sigma", "sigma_star", "sigma_rms", "nu"),
    ),
    # Additive noise is a sampled tilt. A gradient scaled at random is that of a loss which is steeper than H.
    "finite-sum": Assumption(lambda instance: instance.nu == 0, relations=("sigma_star <= sigma",)),
}
RELATIONS = (
    "mu <= H",
    "tau <= 2 H",
    "zeta_star <= 2 phi_star",
    "phi_rms <= phi_star",
    "zeta_g <= H phi_rms",
    "zeta_g <= zeta_sup",
    "2 Delta <= H B^2",
    "mu_F <= H",
    "mu_F B^2 <= 2 Delta",
    "zeta_g <= zeta_u",
    "zeta_u <= zeta_max",
    "zeta_g^2 <= 2 H Gamma",
    "sigma_rms <= sigma",
)
"""What every instance meets."""
WITHOUT_CONVEXITY_UNDEFINED = {"mu", "zeta_star", "phi_star", "phi_rms"}
"""A non-convex client has no positive curvature, and no one minimiser."""


def allowed(assume: Collection[str]) -> frozenset[Freedom]:
    return frozenset(Freedom).difference(*(ASSUMPTIONS[name].rules_out for name in assume))


def vanishing(assume: Collection[str]) -> set[str]:
    return {constant for name in assume for constant in ASSUMPTIONS[name].vanishing}
