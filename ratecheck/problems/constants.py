"""The constants of clients with losses. Each is defined here once, for floats, beside its high-precision twin.

Instances, the families of the search and the notation of claims all read this table.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from itertools import combinations, permutations

import numpy as np
from flint import arb

from ratecheck.numerics import Array, quietly
from ratecheck.problems import everywhere, geometry, gradient_bound
from ratecheck.problems import rational as exact
from ratecheck.problems.bends import SHAPES, Bend
from ratecheck.problems.beyond_convexity import pl_constant
from ratecheck.problems.everywhere import length, mean_of, root_mean_square
from ratecheck.problems.losses import Losses


@dataclass(frozen=True)
class Facts:
    """A batch of n instances seen from x*. The clients' vectors are (clients, n, d).

    Some of these follow from the others, but only through a cancellation that loses a small one beside a large one.
    """

    losses: Losses
    start: Array
    """x_0 - x*, (n, d)."""
    optima: Array
    """The x_m*, from any one origin."""
    offsets: Array
    """x* - x_m*."""
    pulls: Array
    """The clients' gradients at x*."""
    known: Mapping[str, Array]
    """The constants that have no formula here, and any that the instances know better."""
    shares: Array | None = None
    """Of the machines, (clients, n), for quadratic clients that stand for different numbers of them."""

    @property
    def of_F(self) -> Losses:
        """Losses whose plain mean is F."""
        if self.shares is None:
            return self.losses
        return Losses.about_zero(mean_of(self.losses.hessians, self.shares)[None], 0 * self.pulls[:1])

    @property
    def bends(self) -> list[Bend]:
        return everywhere.bends_of(self.losses)

    def knowing(self, **known: Array) -> Facts:
        return replace(self, known={**self.known, **known})

    def measured(self, name: str) -> Array:
        formula = CONSTANTS[name].formula
        return formula(self) if formula and name not in self.known else self.known[name]

    @quietly
    def constants(self, also: Collection[str] = ()) -> dict[str, Array]:
        """The usual ones, and those of `ON_REQUEST` that are named."""
        names = _usual_and(also)
        found = dict(self.known)
        so_far = replace(self, known=found)
        for name in names:
            if CONSTANTS[name].formula:
                found[name] = so_far.measured(name)
        return {name: found[name] for name in names if name in found}

    @quietly
    def least_beta(self) -> Array:
        return everywhere.least_beta(self.losses, self.pulls, self.measured("tau"), self.measured("mu_F"), self.shares)


@dataclass(frozen=True)
class PreciseFacts:
    """The same for one instance, in rationals or in balls, and without the axis of the batch."""

    start: Array
    optima: Array
    offsets: Array
    pulls: Array
    known: Mapping[str, arb]
    hessians: Array | None = None
    """Of quadratic clients. Other kinds know the constants whose twins need them."""
    shares: Array | None = None

    def mean(self, of_clients: Array) -> Array:
        return mean_of(of_clients, self.shares)

    def mean_product(self, first: Array, second: Array) -> arb:
        """Of two vectors of each client."""
        return arb(self.mean(first * second).sum())

    @property
    def mean_hessian(self) -> Array:
        assert self.hessians is not None
        return self.mean(self.hessians)

    def constants(self, also: Collection[str] = ()) -> dict[str, arb]:
        """Call it at the working precision."""
        found = dict(self.known)
        for name in _usual_and(also):
            if (twin := CONSTANTS[name].twin) and name not in found:
                found[name] = twin(replace(self, known=found))
        return {name: found[name] for name in _usual_and(also)}


@dataclass(frozen=True)
class Constant:
    latex: str
    unit: str
    """In F and X, the units of the objective and of the model."""
    meaning: str
    formula: Callable[[Facts], Array] | None = None
    twin: Callable[[PreciseFacts], arb] | None = None
    """Each may use the constants above it through `known`. Where one is None, each kind of instance supplies it."""
    spellings: tuple[str, ...] = ()
    count: bool = False
    on_request: bool = False
    """Whether it is measured only for a claim that mentions it. It may be infinite, and a method's own parameter may
    take its name."""


def _usual_and(also: Collection[str]) -> list[str]:
    return [name for name, constant in CONSTANTS.items() if name in also or not constant.on_request]


def _longest(vectors: Array) -> Array:
    return np.asarray(length(vectors).max(axis=0))


def _precise_longest(vectors: Array | list[Array]) -> arb:
    return exact.largest([exact.norm(vector) for vector in vectors])


def _precise_root_mean_square(facts: PreciseFacts, vectors: Array) -> arb:
    return facts.mean_product(vectors, vectors).nonnegative_part().sqrt()


def _diameter(points: Array) -> Array:
    if len(points) <= 2:
        return length(points[0] - points[-1])
    if points.shape[1] == 1:
        return np.array([geometry.diameter(points[:, 0])])  # One instance may list thousands of clients.
    first, second = np.triu_indices(len(points))
    return _longest(points[first] - points[second])


def _tau(facts: Facts) -> Array:
    """The top eigenvalue of client m's largest Hessian less client n's least, over all pairs.

    A bend that two clients share cancels. Where their bends differ this is an upper bound, since the two need not
    reach their extremes at the same point.
    """
    hessians = facts.losses.hessians
    clients, n = hessians.shape[:2]
    if clients == 1:
        return np.zeros(n)
    if n == 1 and all(bend.shared(0, m).all() for bend in facts.bends for m in range(clients)):
        return np.array([geometry.spectral_diameter(hessians[:, 0])])
    extremes = [(bend, bend.extreme(top=True)[:, :, 0], bend.extreme(top=False)[:, :, 0]) for bend in facts.bends]
    largest = np.zeros(n)
    for first, second in permutations(range(clients), 2):
        apart = hessians[first] - hessians[second]
        for bend, top, bottom in extremes:
            apart = apart + np.where(bend.shared(first, second)[..., None], 0.0, top[first] - bottom[second])
        largest = np.maximum(largest, np.linalg.eigvalsh(apart)[:, -1])
    return largest


def _Q(facts: Facts) -> Array:
    """A client's bends have orthonormal directions, so the steepest of them decides."""
    largest = np.zeros(len(facts.start))
    for bend in facts.bends:
        slope = np.abs(bend.strength / bend.width).max(axis=0).ravel()
        largest = np.maximum(largest, np.where(slope > 0, slope * SHAPES[bend.shape].steepest, 0.0))
    return largest


def _Delta(facts: Facts) -> Array:
    return facts.of_F.measure("gap", facts.of_F.minimiser + facts.start[None, :, None])[:, 0]


def _zero(facts: Facts) -> Array:
    return np.zeros(len(facts.start))


def _zeta_u(facts: Facts) -> Array:
    """Where both are bounds from above, zeta_max may be the smaller."""
    tau, mu_F, beta = map(facts.measured, ("tau", "mu_F", "beta"))
    bound = everywhere.zeta_u(facts.losses, facts.pulls, tau, mu_F, beta, facts.shares)
    return np.asarray(np.minimum(bound, facts.measured("zeta_max")))


def _precise_zeta_u(facts: PreciseFacts) -> arb:
    """With D = mean (A_m - A)^2 and b = mean (A_m - A) pull_m, its square is zeta_g^2 + b'(beta^2 A^2 - D)^+ b."""
    assert facts.hessians is not None
    mean = facts.mean_hessian
    deviations = facts.hessians - mean
    D = facts.mean(deviations @ deviations)
    b = facts.mean(deviations @ facts.pulls[:, :, None])[:, 0]
    room = mean @ mean * exact.middle(facts.known["beta"]) ** 2 - D
    semidefinite = all(value >= 0 for value in exact.eigenvalues(room))
    if not semidefinite or exact.rank(np.column_stack([room, b])) > exact.rank(room):
        return arb.pos_inf()
    added = (b * exact.least_solution(room, b)).sum()
    return (facts.mean_product(facts.pulls, facts.pulls) + arb(added)).sqrt()


def _G(facts: Facts) -> Array:
    bound = gradient_bound.G(facts.losses, facts.pulls, facts.start, *map(facts.measured, ("H", "mu", "sigma")))
    return np.where(facts.measured("nu") == 0, bound, np.inf)


def _precise_G(facts: PreciseFacts) -> arb:
    assert facts.hessians is not None
    H, mu, sigma = (facts.known[name] for name in ("H", "mu", "sigma"))
    if not (mu > 0 and facts.known["nu"].is_zero() and sigma.is_finite()):
        return arb.pos_inf()
    return gradient_bound.precise_G(facts.hessians, facts.pulls, facts.start, H, mu, sigma)


def _Gamma(facts: Facts) -> Array:
    """Identical clients have 0, even if they are not convex."""
    identical = (facts.measured("tau") == 0) & ~facts.pulls.any(axis=(0, 2))
    falls = everywhere.falls(facts.losses, facts.offsets, facts.pulls)
    return np.where(identical, 0.0, mean_of(falls, facts.shares))


def _precise_Gamma(facts: PreciseFacts) -> arb:
    if facts.known["mu"] < 0:
        return arb.pos_inf()
    return facts.mean_product(facts.offsets, facts.pulls) / 2


# Formulas print their symbols in this order, and locks hold printed formulas. A new constant may go anywhere, but the
# others must keep their order.
CONSTANTS: dict[str, Constant] = {
    "tau": Constant(r"\tau", "F/X^2", "the largest spectral distance between two clients' Hessians", _tau),
    "H": Constant("H", "F/X^2", "the largest curvature of any client"),
    "mu": Constant(r"\mu", "F/X^2", "the least curvature of any client"),
    "mu_F": Constant(
        r"\mu_F",
        "F/X^2",
        "the least curvature of F, where a client may have none",
        lambda facts: everywhere.least_eigenvalue(everywhere.lowest_hessians(facts.of_F).mean(axis=0)),
        lambda facts: exact.least(exact.eigenvalues(facts.mean_hessian)),
        on_request=True,
    ),
    "mu_PL": Constant(
        r"\mu_{\mathrm{PL}}",
        "F/X^2",
        "the PL constant: |grad F|^2 >= 2 mu_PL (F - min F)",
        lambda facts: pl_constant(facts.of_F),
        lambda facts: exact.least([value for value in exact.eigenvalues(facts.mean_hessian) if not value.is_zero()]),
        on_request=True,
    ),
    "Q": Constant("Q", "F/X^3", "the Lipschitz constant of the Hessians", _Q),
    "sigma": Constant(r"\sigma", "F/X", "the root mean square of the gradient noise"),
    "zeta_star": Constant(
        r"\zeta_\star",
        "X",
        "the largest distance between two clients' minimisers",
        lambda facts: _diameter(facts.optima),
        lambda facts: _precise_longest([a - b for a, b in combinations(facts.optima, 2)]),
        spellings=("zeta",),
    ),
    "phi_star": Constant(
        r"\phi_\star",
        "X",
        "the largest distance from a client's minimiser to x*",
        lambda facts: _longest(facts.offsets),
        lambda facts: _precise_longest(facts.offsets),
        spellings=("phi",),
    ),
    "phi_rms": Constant(
        r"\phi_{\mathrm{rms}}",
        "X",
        "the root mean square distance from the clients' minimisers to x*",
        lambda facts: root_mean_square(facts.offsets, facts.shares),
        lambda facts: _precise_root_mean_square(facts, facts.offsets),
    ),
    "zeta_g": Constant(
        r"\zeta_g",
        "F/X",
        "the root mean square of the clients' gradients at x*",
        lambda facts: root_mean_square(facts.pulls, facts.shares),
        lambda facts: _precise_root_mean_square(facts, facts.pulls),
    ),
    "zeta_sup": Constant(
        r"\zeta_{\sup}",
        "F/X",
        "a bound on |grad F_m - grad F| within B of x*",
        lambda facts: _longest(facts.pulls) + facts.known["tau"] * length(facts.start),
        lambda facts: _precise_longest(facts.pulls) + facts.known["tau"] * exact.norm(facts.start),
    ),
    "beta": Constant(
        r"\beta", "1", "how the clients' differences grow with |grad F|, beside zeta_u", _zero, on_request=True
    ),
    "zeta_u": Constant(
        r"\zeta_u",
        "F/X",
        "the mean of |grad F_m - grad F|^2 is at most zeta_u^2 + beta^2 |grad F|^2 everywhere",
        _zeta_u,
        _precise_zeta_u,
        on_request=True,
    ),
    "zeta_max": Constant(
        r"\zeta_{\max}",
        "F/X",
        "the largest |grad F_m - grad F| anywhere",
        lambda facts: everywhere.zeta_max(facts.losses, facts.pulls, facts.measured("tau")),
        lambda facts: _precise_longest(facts.pulls) if facts.known["tau"].is_zero() else arb.pos_inf(),
        on_request=True,
    ),
    "nu": Constant(r"\nu", "1", "E|noise|^2 is at most sigma^2 + nu^2 |grad F_m|^2", _zero, on_request=True),
    "sigma_star": Constant(
        r"\sigma_\star",
        "F/X",
        "the root mean square, over the clients, of the noise at x*",
        lambda facts: np.hypot(facts.measured("sigma"), facts.measured("nu") * facts.measured("zeta_g")),
        lambda facts: (facts.known["sigma"] ** 2 + (facts.known["nu"] * facts.known["zeta_g"]) ** 2).sqrt(),
        on_request=True,
    ),
    "sigma_rms": Constant(
        r"\sigma_{\mathrm{rms}}",
        "F/X",
        "the root mean square, over the clients, of each one's own sigma",
        lambda facts: facts.measured("sigma"),
        lambda facts: facts.known["sigma"],
        on_request=True,
    ),
    "B": Constant(
        "B",
        "X",
        "the distance from the start to x*",
        lambda facts: length(facts.start),
        lambda facts: exact.norm(facts.start),
    ),
    "Delta": Constant(r"\Delta", "F", "the initial gap, F(x_0) - min F", _Delta),
    "Gamma": Constant(r"\Gamma", "F", "min F less the mean of the min F_m", _Gamma, _precise_Gamma, on_request=True),
    "G": Constant(
        "G", "F/X", "E|g|^2 is at most G^2 for every stochastic gradient of the run", _G, _precise_G, on_request=True
    ),
    "d": Constant(
        "d",
        "1",
        "the dimension",
        lambda facts: np.full(len(facts.start), facts.start.shape[1]),
        lambda facts: arb(len(facts.start)),
        count=True,
    ),
    "M": Constant("M", "1", "the number of machines", count=True),
}
ON_REQUEST = tuple(name for name, constant in CONSTANTS.items() if constant.on_request)
