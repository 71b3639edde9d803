"""Claims with explicit constants, which one point refutes."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache

import numpy as np

from ratecheck.checking import explanation
from ratecheck.checking.decision import Decision, constant_sentence, largest_excess
from ratecheck.claims.model import Claim
from ratecheck.evidence.points import Point
from ratecheck.evidence.thresholds import APPROXIMATION, ROUNDING
from ratecheck.evidence.witness import Witness
from ratecheck.numerics import scientific
from ratecheck.search import refutation, sharing, shrinking
from ratecheck.search.islands import Found, best_of, worst_nearby
from ratecheck.search.landscape import Landscape
from ratecheck.search.refutation import Hunt

_NO_POINT = "No point was found at which the bound fails, but there is a ray along which it"


def decide(landscapes: list[Landscape], random: np.random.Generator) -> Decision:
    landscapes = [each for each in landscapes if each.computable] or landscapes

    @cache
    def hunted() -> list[Hunt]:
        return _hunts_up_to_constants(landscapes, random)

    decision = _by_single_points(landscapes, hunted, random)
    if decision.verdict == "refuted" and landscapes[0].claim.reading.off_by_one:
        decision = in_doubt_by_one(decision)
    elif decision.verdict != "consistent":
        return decision
    return _whatever_its_constants(decision, landscapes[0].claim, hunted())


def _hunts_up_to_constants(landscapes: list[Landscape], random: np.random.Generator) -> list[Hunt]:
    """Each is given back on the landscape of the claim itself, whose points are the same. Its ray keeps the other."""
    claim = landscapes[0].claim
    looser = replace(claim, constants="order")
    of_family = {each.family: each for each in landscapes}
    to_hunt = [Landscape(looser if family.confirms_rays else claim, family) for family in of_family]
    hunts = []
    for hunt in refutation.hunt_all(to_hunt, random):
        own = of_family[hunt.landscape.family]
        own.count_also(hunt.landscape.trials, hunt.landscape.admissible, hunt.landscape.dimension)
        hunts.append(replace(hunt, landscape=own))
    return hunts


def in_doubt_by_one(refuted: Decision) -> Decision:
    reason = (
        f"The bound fails over the start and the iterates before the last. {refuted.reason} But the pasted left side "
        "may leave out the start, or take in the last iterate. If it does neither, write its range from 0 to T - 1."
    )
    return replace(refuted, verdict="inconclusive", reason=reason, witness=None)


def _hides_factors(claim: Claim) -> bool:
    return any(condition.kind == "hidden" for condition in claim.conditions)


def _by_single_points(
    landscapes: list[Landscape], hunted: Callable[[], list[Hunt]], random: np.random.Generator
) -> Decision:
    claim = landscapes[0].claim
    hidden = _hides_factors(claim)
    within: list[Found] = []
    unconfirmed: list[Found] = []

    for found in _candidates(landscapes, hunted, random):
        rough = found.landscape.family.approximate
        if found.excess <= (APPROXIMATION if rough else ROUNDING):
            if not rough or claim.side == "lower":
                within.append(found)
        elif not hidden and (points := shrinking.single_point(found)):
            return replace(_refuted(found.landscape, points[0], found.excess), worst=[found])
        elif hidden or shrinking.stands(found):
            unconfirmed.append(found)
    doubts = [found.excess for found in unconfirmed]
    hunts = hunted()
    if broken := _on_the_ray(claim, hunts, max(doubts, default=largest_excess(within))):
        return broken
    if not doubts:
        excess = largest_excess(within)
        reason = f"No violation was found. {constant_sentence(claim, excess)}"
        return Decision("consistent", reason, excess, hunts=hunts, worst=within)
    why = "a condition hides factors, so no one point can break the claim" if hidden else _why_unconfirmed(claim)
    reason = f"The search found the bound broken by a factor of {scientific(max(doubts))}, but {why}."
    return Decision("inconclusive", reason, max(doubts), worst=unconfirmed)


def _refuted(landscape: Landscape, point: Point, excess: float) -> Decision:
    claim = landscape.claim
    fault = explanation.lost_initial_term(claim, point) or explanation.largest_term(claim, point)
    sentences = [explanation.at_point(claim, point), fault]
    reason = explanation.of_refutation(claim, landscape.family.description, sentences)
    return Decision("refuted", reason, max(excess, point.excess), Witness(claim, (point,)))


def _on_the_ray(claim: Claim, hunts: list[Hunt], excess: float) -> Decision | None:
    """A generous constant can put a wrong exponent or a missing term beyond the search. A ray still gets there."""
    witness = hunts[-1].witness if hunts and not _hides_factors(claim) else None
    for point in (*witness.points, *(witness.ray.points if witness.ray else ())) if witness else ():
        points = shrinking.finished(claim, [point])
        if points and shrinking.breaks(claim, points):
            return replace(_refuted(hunts[-1].landscape, points[0], excess), hunts=hunts)
    return None


def _whatever_its_constants(so_far: Decision, claim: Claim, hunts: list[Hunt]) -> Decision:
    """A ray that grows leaves the claim in doubt, even if no point on it could be shown to break it."""
    if not hunts or not (witness := hunts[-1].witness):
        for hunt in hunts:
            far = hunt.landscape.family.far
            # Exponential growth would have passed any constant. Unconfirmed, it is the rounding of a step near 2/H.
            if far and hunt.ray and hunt.growth and hunt.growth.kind == "power" and hunt.growth.slope < math.inf:
                growth = explanation.along_ray(hunt.ray, hunt.growth)
                reason = f"{_NO_POINT} seems to fail in the end. {growth}"
                return replace(so_far, verdict="inconclusive", reason=reason, hunts=hunts)
        return so_far
    if claim.reading.off_by_one and (broken := _on_the_ray(claim, hunts, so_far.excess)):
        return broken  # One iterate more or less does not mend that.
    reason = (
        f"{_NO_POINT} fails for every constant. {explanation.along_witness(witness, hunts[-1].landscape)} "
        'With constants = "order" that gives a witness.'
    )
    return replace(so_far, verdict="inconclusive", reason=reason, hunts=hunts)


def _why_unconfirmed(claim: Claim) -> str:
    """The search looks at the usual steps and at the last round. A witness has to answer for all."""
    if claim.counts_rounds:
        return "it could not be confirmed that no earlier round reaches epsilon"
    if claim.chosen and claim.side == "upper":
        names = " and ".join(claim.tuned_names)
        return f"it could not be confirmed for every {names}, those beyond the usual range included"
    return "it could not be confirmed"


def _candidates(
    landscapes: list[Landscape], hunted: Callable[[], list[Hunt]], random: np.random.Generator
) -> Iterator[Found]:
    """The worst point of each family, from the smallest instances, and then points far out."""
    bound = landscapes[0].claim.bound.expr
    near = [each for each in landscapes if each.family.near is not None]
    yield from sharing.each(worst_nearby, near, random, bound=bound, thorough=True)
    for hunt in hunted():
        for share in () if hunt.landscape.family.approximate else (0.1, 0.25, 0.5, 1.0):
            yield best_of(hunt.landscape, hunt.landscape.scaled(hunt.best, share), bound, margins=True)
