"""Errors that are known to be attained, from the literature or from one instance in closed form.

A floor says: wherever its conditions hold, some instance with these constants has at least this error, at the claim's
step or at every step. An *exact* floor holds as it stands, and any other up to constants. Constants that a floor does
not mention are raised to their values by an idle coordinate, which changes no error. `a` is a curvature to be chosen.
The instances are described in survivors.md. No engine and no search of ratecheck has a part in this.
"""

from dataclasses import dataclass, field, replace


@dataclass(frozen=True)
class Floor:
    why: str
    error: str
    """For a complexity, the rounds."""
    needs: tuple[str, ...] = ()
    where: dict[str, str] = field(default_factory=dict)
    """Symbols that the instance ties to the others."""
    exact: bool = False

    def renamed(self, old: str, new: str) -> "Floor":
        needs = tuple(each.replace(old, new) for each in self.needs)
        return replace(self, error=self.error.replace(old, new), needs=needs)


def convex(steps: str, samples: str = "M*K*R") -> list[Floor]:
    return [
        Floor("a flat and a steep coordinate", f"H*B^2/({steps})"),
        Floor("the statistical limit", f"Min(H*B^2, sigma*B/sqrt({samples}))"),
    ]


def strongly_convex(steps: str, scale: str = "1", samples: str = "M*K*R") -> list[Floor]:
    """`scale` is 1 for the squared distance, and mu for the gap."""
    return [
        Floor("a flat and a steep coordinate", f"{scale}*B^2", (f"{steps} <= H/mu",)),
        Floor("the statistical limit", f"{scale}*Min(B^2, sigma^2/(mu^2*{samples}))"),
    ]


def nonconvex(steps: str, samples: str = "M*K*R") -> list[Floor]:
    return [
        Floor("a flat and a steep coordinate", f"H*Delta/({steps})"),
        Floor("the statistical limit", f"Min(H*Delta, sigma*sqrt(H*Delta/({samples})))"),
    ]


def one_quadratic(measure: str, N: str, W: str, least: str = "0") -> Floor:
    """SGD on a x^2/2 for N steps, each with the mean of W gradients."""
    q = "(1 - eta*a)"
    mean_square = f"(1 - {q}^(2*{N}))/({N}*eta*a*(2 - eta*a))"
    errors = {
        "last": f"B^2*{q}^(2*{N}) + eta*sigma^2*(1 - {q}^(2*{N}))/(a*{W}*(2 - eta*a))",
        # Of the N - 1 noises in the average, at least (N - 1)/2 have lasted for N/2 steps.
        "average": f"B^2*(1 - {q}^({N}))^2/(2*a*(eta*{N})^2) + sigma^2*({N} - 1)*(1 - {q}^({N}/2))^2/(4*a*{W}*({N})^2)",
        "gradient": f"2*a*Delta*{mean_square} + eta*a*sigma^2*(1 - {mean_square})/({W}*(2 - eta*a))",
    }
    needs = ("a <= H", "eta*a <= 1", f"{least} <= a")
    return Floor("one quadratic, in closed form", errors[measure], needs, exact=True)


LOCAL = ("2 <= K", "2 <= M")
PAST_KAPPA = (*LOCAL, "H/mu <= R")
SETTLED = (*LOCAL, "eta*H*K <= 1", "1 <= eta*H*K*R")
"""For a given step: a round is short, and the run is long."""

NOISY_KINK = Floor(
    "local-sgd/homogeneous-lower",
    "Min(H*B^2, sigma*B/sqrt(K*R), (H*sigma^2*B^4/(K*R^2))^(1/3))",
    LOCAL,
)
CONVEX_DRIFT = Floor("local-sgd/heterogeneous-lower", "Min(H*B^2, zeta_g^2/H, (H*zeta_g^2*B^4/R^2)^(1/3))", LOCAL)
SHARED_OPTIMUM = Floor("local-sgd/shared-optimum-lower", "H*B^2/R", LOCAL)
CUBIC = Floor(
    "a curvature that varies along a flat direction",
    "a*B^2",
    (*LOCAL, "Q*B <= H", "a <= Q*B", "Q*B <= a*R"),
    {"a": "(Q*sigma^2/(B*K*R^2))^(1/3)"},
)
OBLIQUE_KINK = Floor("an oblique kink", "Min(B^2, H*sigma^2/(mu^3*K*R^2))", PAST_KAPPA)
STEEP_KINK = Floor("a kink", "Min(mu*B^2, H*sigma^2/(mu^2*K*R^2))", PAST_KAPPA)


def pair(scale: str, weight: str, tau: str, apart: str) -> Floor:
    """Two quadratics on a line, whose curvatures differ by tau and whose minimisers lie so far `apart`."""
    error = f"Min({scale}*B^2, {weight}*({tau})^2*({apart})^2/(mu^2*R^2))"
    return Floor("two quadratics on a line", error, (*PAST_KAPPA, f"{tau} <= H"))


def cubic(spread: str) -> Floor:
    """The local iterates spread by so much, over a third derivative Q."""
    error = f"Min(mu*B^2, Q^2*({spread})^4/mu)"
    return Floor("a cubic", error, (*LOCAL, "2 <= R", f"Q*{spread} <= mu"))


def drift_at_a_step(weight: str) -> list[Floor]:
    return [Floor("a kink", f"{weight}*eta^2*sigma^2*K", SETTLED)]


KHALED = [
    one_quadratic("average", "K*R", "M"),
    *drift_at_a_step("H"),
    Floor("two quadratics on a line", "H*eta^2*K^2*zeta_g^2", SETTLED),
]
THIRD_ORDER = [*strongly_convex("K*R", "mu"), cubic("sigma/(mu*sqrt(K)*R)"), cubic("zeta_sup/(mu*R)")]
SERVER_SETTLED = ("1 <= eta_g*eta*H*K*R",)
ANY_RULE = Floor("aggregation/lower", "f/(n - 2*f)", ("2*f + 1 <= n",), exact=True)
NO_MEAN = Floor("a rule that picks an input, without liars", "1", ("2*f + 3 <= n",))
FEW_LIARS = ("alpha <= 1/10", "1 <= alpha*m")
LIED_TO = "alpha*V/sqrt(T) + V/sqrt(m*T)"
ASLEEP = Floor("a node that drops out", "e_0", ("R*(1 - theta_bar) <= 1",))
BYZANTINE_ROUNDS = Floor("byzantine-sgd/strongly-convex-lower", "(alpha^2 + 1/m)*V^2/(mu*epsilon)", FEW_LIARS)

FLOORS: dict[str, list[Floor]] = {
    **{f"aggregation/{rule}": [ANY_RULE, NO_MEAN] for rule in ("geometric-median", "krum", "median")},
    **{
        f"aggregation/{rule}": [ANY_RULE]
        for rule in ("trimmed-mean", "nnm", "nnm-krum", "nnm-median", "nnm-geometric-median")
    },
    "byzantine-sgd/explicit": [
        Floor("a flat coordinate", "D^2/(eta*T)", ("1 <= eta*H*T",)),
        Floor("byzantine-sgd/lower", f"D*Min(H*D, {LIED_TO})", FEW_LIARS),
    ],
    "byzantine-sgd/lipschitz": [
        Floor("a flat coordinate", "G*D/sqrt(T)"),
        Floor("byzantine-sgd/lower", f"D*Min(G, {LIED_TO})", FEW_LIARS),
    ],
    "byzantine-sgd/smooth": [
        Floor("a flat and a steep coordinate", "H*D^2/T"),
        Floor("byzantine-sgd/lower", f"D*Min(H*D, {LIED_TO})", FEW_LIARS),
    ],
    "byzantine-sgd/strongly-convex": [Floor("a flat and a steep coordinate", "H/mu"), BYZANTINE_ROUNDS],
    "byzantine-sgd/strongly-convex-lipschitz": [replace(BYZANTINE_ROUNDS, needs=(*FEW_LIARS, "mu*epsilon <= G^2"))],
    "fedavg/nonconvex": [
        Floor("a flat coordinate", "Delta/(eta_g*eta*K*R)", SERVER_SETTLED),
        Floor("one quadratic", "eta_g*eta*H*sigma^2/S", SERVER_SETTLED),
        Floor("shifted quadratics", "eta_g*eta*H*K*zeta_u^2/S", (*SERVER_SETTLED, "2*S <= M")),
        Floor("a kink", "eta^2*H^2*(sigma^2*K + zeta_u^2*K^2)", (*SERVER_SETTLED, *LOCAL)),
    ],
    "fedavg/nonconvex-tuned": nonconvex("K*R", "S*K*R"),
    "fedbc/theorem-4-5": [
        Floor(
            "identical flat quadratics",
            "H*Delta",
            where={"lambda_max": "lambda_min", "H": "lambda_min/R", "G": "sqrt(H*Delta)"},
        )
    ],
    "fedprox/descent": [
        Floor(
            "identical quadratics, in closed form",
            "Delta*(2*lambda/(2*lambda + H))^2",
            where={"b": "1", "g_0": "sqrt(2*H*Delta)"},
            exact=True,
        )
    ],
    "handbook/decaying-step": [
        Floor("a flat coordinate", "B^2/(gamma*sqrt(R))", ("1 <= gamma*H*sqrt(R)",)),
        convex("R", "R")[1].renamed("sigma", "sigma_star"),
    ],
    "handbook/gradient-descent": [Floor("a Huber loss, in closed form", "H*B^2/(4*eta*H*R + 2)", exact=True)],
    "handbook/strongly-convex": [one_quadratic("last", "R", "M*K", "mu").renamed("sigma", "sigma_star")],
    "interpolation/mean-estimation": [
        Floor("a client that keeps to itself", "sigma^2/m", ("lambda <= 1/2",)),
        Floor("the statistical limit", "sigma^2/(m*n)"),
        Floor("the others' mean", "lambda^2*b^2", ("3 <= n - f",)),
    ],
    "interpolation/optimisation": [
        Floor("identical quadratics, in closed form", "Delta*(1 - mu/(2*H))^(2*T)", exact=True)
    ],
    "khaled/heterogeneous": KHALED,
    "khaled/heterogeneous-finite-sum": [each.renamed("sigma", "sigma_star") for each in KHALED],
    "khaled/identical": [
        one_quadratic("last", "K*R", "M", "mu"),
        Floor("an oblique kink", "eta^2*H*sigma^2*K/mu", (*SETTLED, "1 <= eta*mu*K*R")),
    ],
    "khaled/identical-convex": KHALED[:2],
    "koloskova/convex": [*convex("K*R"), NOISY_KINK, CONVEX_DRIFT, SHARED_OPTIMUM],
    "koloskova/gossip-as-restated": [
        Floor("the statistical limit", "sigma_rms^2*B^2/(M*K*epsilon^2) + H*B^2/(K*epsilon)", ("epsilon <= H*B^2",))
    ],
    "koloskova/gossip-convex": convex("K*R"),
    "koloskova/gossip-nonconvex": [
        Floor("the statistical limit", "H*Delta*(sigma^2/(M*epsilon) + 1)/(K*epsilon)", ("epsilon <= H*Delta",))
    ],
    "koloskova/strongly-convex": [*strongly_convex("K*R"), OBLIQUE_KINK, pair("1", "1", "H", "phi_star")],
    "koloskova/strongly-convex-weighted": [*strongly_convex("K*R", "mu"), STEEP_KINK, pair("mu", "H", "H", "zeta_g/H")],
    "li/strongly-convex": [
        replace(each, where={"sigma_rms": "sigma", "G": "sigma + H*B"}) for each in strongly_convex("K*R", "mu")
    ],
    "local-sgd/quadratic-dist": [*strongly_convex("K*R"), pair("1", "1", "tau", "Min(phi_star, zeta_star)")],
    "local-sgd/quadratic-explicit": [
        one_quadratic("last", "K*R", "M", "mu"),
        Floor("two quadratics on a line", "(eta*K*tau*zeta_g/H)^2", (*SETTLED, "tau <= H")),
    ],
    "local-sgd/second-order-dist": [
        *strongly_convex("K*R"),
        OBLIQUE_KINK,
        pair("1", "1", "tau", "Min(phi_star, zeta_star)"),
    ],
    "local-sgd/second-order-gap": [
        *strongly_convex("K*R", "mu"),
        STEEP_KINK,
        pair("mu", "H", "tau", "Min(phi_star, zeta_star)"),
    ],
    "local-sgd/third-order": THIRD_ORDER,
    "median-gd/strongly-convex": [
        Floor("a flat coordinate", "D", ("T <= H/mu",)),
        Floor("the statistical limit, with liars", "Min(D, (alpha + 1/sqrt(m))*V/(mu*sqrt(n)))", FEW_LIARS),
    ],
    "minibatch/convex": convex("R"),
    "minibatch/explicit": [one_quadratic("last", "R", "M*K", "mu")],
    "minibatch/nonconvex": [one_quadratic("gradient", "R", "M*K")],
    "minibatch/strongly-convex": strongly_convex("R"),
    "mocha/lipschitz": [ASLEEP],
    "mocha/smooth": [ASLEEP, Floor("a node that drops out, in closed form", "e_0*theta_bar^R", exact=True)],
    "patel/third-order": [each.renamed("mu", "mu_F").renamed("zeta_sup", "zeta_max") for each in THIRD_ORDER],
    "robust-gd/nonconvex": [
        Floor("one quadratic, in closed form", "2*H*Delta/T", exact=True),
        Floor("robust-gd/lower", "G^2", ("G^2 <= H*Delta",), {"kappa": "9"}),
    ],
    "scaffold/nonconvex": nonconvex("K*R"),
    "scaffold/strongly-convex": strongly_convex("K*R"),
    "sequential/strongly-convex": strongly_convex("M*K*R", "mu"),
    "stich-karimireddy/convex": [*convex("K*R"), Floor("a flat coordinate", "H*B^2*M/R", ("M <= R",))],
    "wang-joshi/nonconvex": [one_quadratic("gradient", "K*R", "M"), *drift_at_a_step("H^2")],
    "woodworth/convex": [*convex("K*R"), NOISY_KINK],
    "woodworth/quadratic": convex("K*R"),
    "yuan-ma/third-order": [*convex("K*R"), CUBIC],
    "yuan-ma/third-order-as-quoted": [*convex("K*R"), CUBIC],
}

_KAPPA_RATE = "H^3*zeta_star^2/(mu^3*R^2) + H*sigma^2/(mu^3*K*R^2) + sigma^2/(mu^2*M*K*R)"
SHARPER: dict[str, str] = {
    "khaled/heterogeneous": (
        "1.45*B^2/(eta*K*R) + 1.45*eta*sigma^2/M + 2.4*eta^2*H*sigma^2*(K - 1) + 7.2*eta^2*H*zeta_g^2*(K - 1)^2"
    ),
    "khaled/identical": "B^2*(1 - eta*mu)^(K*R) + 1.5*eta^2*H*sigma^2*(K - 1)/mu + eta*sigma^2/(mu*M)",
    "local-sgd/quadratic-dist": (
        "B^2*exp(-mu*K*R/H) + sigma^2/(mu^2*M*K*R) + tau^2*Min(H*zeta_star, H*phi_star)^2/(mu^4*R^2)"
    ),
    "local-sgd/second-order-dist": f"B^2*exp(-mu*K*R/(2*H)) + {_KAPPA_RATE}",
    "local-sgd/second-order-gap": f"mu*B^2*exp(-mu*K*R/(4*H)) + mu*({_KAPPA_RATE})",
    "yuan-ma/third-order-as-quoted": ("H*B^2/(K*R) + sigma*B/sqrt(M*K*R) + (Min(H, Q*B)*sigma^2*B^4/(K*R^2))^(1/3)"),
}
"""Bounds that hold under an entry's assumptions and lie below it. survivors.md has the arguments."""
