"""Claims up to constants or logarithms, which only a ray refutes."""

import math
from dataclasses import replace

import numpy as np

from ratecheck import clock
from ratecheck.checking import explanation, figure_data
from ratecheck.checking.decision import Decision, constant_sentence, largest_excess
from ratecheck.claims.model import Claim
from ratecheck.evidence.points import Point
from ratecheck.evidence.thresholds import CEILING, SLOWER, UNEXPLAINED
from ratecheck.numerics import LN10, log_of, scientific
from ratecheck.search import rays, refutation, sharing
from ratecheck.search.following import Following
from ratecheck.search.islands import Found, best_of, worst_nearby
from ratecheck.search.landscape import Landscape
from ratecheck.search.refutation import Hunt
from ratecheck.symbolic.terms import with_floored_logarithms, with_slower_exponentials


def decide(landscapes: list[Landscape], random: np.random.Generator) -> Decision:
    landscapes = [each for each in landscapes if each.computable] or landscapes
    hunts = refutation.hunt_all(landscapes, random)
    if refuted := _refutation_in(hunts, random):
        return refuted
    worst = _worst_points(landscapes, hunts, random)
    return replace(_unbroken(landscapes, hunts, worst), hunts=hunts, worst=worst)


def refuted_below(lower: Claim, landscapes: list[Landscape], random: np.random.Generator) -> Decision | None:
    """A second hunt, along the rays on which a lower bound exceeds the claim."""
    far = [each for each in landscapes if each.computable and each.family.far and each.admissible]
    return _refutation_in(refutation.hunt_all(far, random, guide=lower.bound.expr), random)


def _refutation_in(hunts: list[Hunt], random: np.random.Generator) -> Decision | None:
    broken = next((hunt for hunt in hunts if hunt.witness), None)
    if broken is None:
        return None
    with clock.unlimited():
        worst = _worst_points([broken.landscape], hunts, random)
        return replace(_refuted(broken, random), excess=largest_excess(worst), hunts=hunts, worst=worst)


def _unbroken(landscapes: list[Landscape], hunts: list[Hunt], worst: list[Found]) -> Decision:
    excess = largest_excess(worst)
    for hunt in hunts:
        if reason := _doubt(hunt):
            return Decision("inconclusive", reason, excess, plots=[figure_data.ray_plot(hunt)])
    # Estimates alone do not clear a claim for which there are exact families.
    telling = [hunt for hunt in hunts if not hunt.landscape.family.understates]
    exact = [hunt for hunt in telling if not hunt.landscape.family.approximate] or telling
    if excess > -math.inf and not any(hunt.growth and hunt.growth.last > -math.inf for hunt in exact):
        return Decision("inconclusive", "No ray meets the side conditions, so growth could not be tested.", excess)
    if excess == math.inf:
        return Decision("inconclusive", "The bound is 0 at isolated points where the error is not, but along no ray.")
    if (size := _without_constants(worst)) > UNEXPLAINED[landscapes[0].claim.constants]:
        reason = (
            f"No ray was found, but error/bound is off by a factor of {scientific(size)}, too much for hidden factors."
        )
        return Decision("inconclusive", reason, excess)
    return Decision("consistent", _cleared(landscapes[0].claim, hunts, excess), excess)


def _without_constants(worst: list[Found]) -> float:
    """The largest log ratio with each term's constant at 1. A condition with hidden factors may explain any."""
    claim = worst[0].landscape.claim if worst else None
    if claim is None or any(condition.kind == "hidden" for condition in claim.conditions):
        return -math.inf
    return max((each.without_constants for each in worst if each.excess > -math.inf), default=-math.inf)


def _worst_points(landscapes: list[Landscape], hunts: list[Hunt], random: np.random.Generator) -> list[Found]:
    """The points that give the claim's constant. Estimates count only where there is nothing else."""
    claim = landscapes[0].claim
    bound = with_floored_logarithms(claim.bound.expr)
    counted = [each for each in landscapes if not each.family.approximate] or landscapes
    near = [each for each in counted if each.family.near]
    points = list(sharing.each(worst_nearby, near, random, bound=bound, thorough=False))
    if claim.constants == "order" or largest_excess(points) == -math.inf:
        points += [
            best_of(hunt.landscape, hunt.best, bound, margins=True) for hunt in hunts if hunt.landscape in counted
        ]
    return points


def _cleared(claim: Claim, hunts: list[Hunt], worst: float) -> str:
    logs, ratio = claim.constants == "logs", "error/bound" if claim.side == "upper" else "bound/error"
    sentences = [f"No ray was found along which {ratio} grows {'as a power' if logs else 'without limit'}."]
    followed = [hunt for hunt in hunts if hunt.furthest]
    short = [hunt.furthest for hunt in followed if not hunt.landscape.family.far]
    weaknesses = ["are estimated"] * any(hunt.landscape.family.approximate for hunt in followed)
    weaknesses += [f"end near t = 1e{min(short) / LN10:.0f}"] if short else []
    if weaknesses:
        sentences.append(f"Some rays {' or '.join(weaknesses)}, which is weaker evidence.")
    return " ".join([*sentences, constant_sentence(claim, worst, " over the fixed range" if logs else "")])


def _doubt(hunt: Hunt) -> str | None:
    """Why a hunt without a witness still does not clear the claim."""
    claim, ray, growth = hunt.landscape.claim, hunt.ray, hunt.growth
    if not ray or not growth or growth.kind == "none" or (growth.kind == "logarithmic" and claim.constants == "logs"):
        return None
    if growth.kind == "logarithmic":
        return (
            f"The ratio keeps growing, but only like a logarithm, to t = 1e{growth.size / LN10:.0f}. That is too slow "
            'to refute the claim. It may hold with constants = "logs".'
        )
    unsteady = f"grows up to t = 1e{growth.size / LN10:.0f}, but not steadily enough to decide"
    unconfirmed = "seems to grow as a power, but no ray could be confirmed past what hidden factors could be"
    course = unconfirmed if growth.kind in ("power", "faint") else unsteady
    return f"The ratio {course}. {explanation.along_ray(ray, growth)}"


def _refuted(hunt: Hunt, random: np.random.Generator) -> Decision:
    landscape = hunt.landscape
    claim = landscape.claim
    only_the_exponent = False
    slower = with_slower_exponentials(claim.bound.expr, SLOWER)
    assert hunt.ray and hunt.growth
    exponential = hunt.growth.slope == math.inf and slower != claim.bound.expr
    if exponential and hunt.ray.growth(refutation.up_to_constants(slower)).kind != "power":
        # A ray that breaks the claim whatever that constant is tells the author more.
        other = refutation.hunt(Landscape(claim.with_bound(slower), landscape.family), random)
        if other.witness and other.ray:
            ray = rays.Ray(landscape, other.ray.direction)
            growth = ray.growth(hunt.bound)
            if (witness := Following(ray, growth).witness()) and witness.ray:
                hunt = replace(hunt, ray=ray, growth=growth, witness=witness)
        else:
            only_the_exponent = not _doubt(other)
    assert hunt.growth and hunt.witness
    witness = hunt.witness
    end = (witness.ray or witness).points[-1]
    if only_the_exponent:
        fault = _exponent_remark(end)
    else:
        fault = explanation.lost_initial_term(claim, end) or explanation.largest_term(claim, end)
    sentences = [
        explanation.along_witness(witness, landscape),
        fault,
        explanation.ray_evidence(witness, hunt.growth, landscape.family.approximate),
    ]
    reason = explanation.of_refutation(claim, landscape.family.description, sentences)
    return Decision("refuted", reason, witness=witness, plots=[figure_data.ray_plot(hunt)])


def _exponent_remark(end: Point) -> str:
    remark = f"Only the constant in the exponent is at fault: with the exponent divided by {SLOWER}, no ray was found."
    log_error = log_of(end.error)
    log_bound = log_of(end.bound)
    # Unless both are far below any power of t, their quotient is not that of the exponents.
    if not -math.inf < log_bound < log_error < -CEILING:
        return remark
    return f"{remark} Along this ray the true exponent is {log_error / log_bound:.2g} times the claimed one."
