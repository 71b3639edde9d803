"""The hunt for a ray that breaks a claim up to constants or logarithms.

Evolution maximises error/bound over a box of one large size. The ray from t = 1 through each island's best point is
then measured. Those that grow are simplified and handed to `following`, which tries to make a witness of them.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import cycle
from typing import Any

import numpy as np
import sympy

from ratecheck import clock
from ratecheck.claims.model import Claim
from ratecheck.engines import tuning
from ratecheck.evidence.hidden import most_generous, up_to_constants
from ratecheck.evidence.thresholds import (
    BEYOND_LOGARITHMS,
    CEILING,
    FAINT_POWER,
    FAR_LEVEL,
    IMPLAUSIBLE,
    LEAST_LOGARITHM,
    LEAST_POWER,
    SHORT_MARGIN,
    SHORT_SLOPE,
    STEPPED_LEVEL,
    UNEXPLAINED,
)
from ratecheck.evidence.witness import Witness
from ratecheck.numerics import Array
from ratecheck.search import rays, sharing
from ratecheck.search.following import Following
from ratecheck.search.islands import (
    MOST_ISLAND_TERMS,
    Island,
    Objective,
    Search,
    decay_claimed_in_vain,
    ratio,
    ratio_where_exceeded,
    ratio_where_leading,
)
from ratecheck.search.landscape import Landscape, Sample
from ratecheck.search.rays import Growth, Ray
from ratecheck.symbolic.formula import Formula
from ratecheck.symbolic.terms import is_exponential, terms_of, without_constants

__all__ = ["LEAD", "Hunt", "follow", "hunt", "hunt_all", "up_to_constants"]

POPULATION = 24
_MEMBERS_A_COORDINATE = 2.25
MOST_GENERATIONS = 70
_STINT = 8
_SHORTEST_STINT = 4
"""Generations, at the effort 1 and at least. Most false claims fall after the first stint."""
_LEVEL = 0.01
"""A hunt ends with a stint in which no island gained this power of t. That is a third of the least that counts."""
LEAD = 0.2
"""A term's island wants it to exceed the others by t^LEAD."""
_GUIDED_LEADS = (1 / 16, 1 / 8, 1 / 2)
"""The same for a lower bound, whose lead over the claim is not known and may be slight."""
_MOST_FOLLOWED = 2
"""Of the suspect rays at each look. The islands often share theirs, and following one takes up to seconds."""
_PLATEAU = (-2.0, 6.0)
"""The log ratios that hidden constants and logarithms give a tight bound."""
_TRIAL_POINTS = 8
_FURTHEST_STEPPED = math.log(1e6)


@dataclass(eq=False)
class Hunt:
    """What a hunt over one family has seen. The witness, if there is one, lies along `ray`."""

    landscape: Landscape
    bound: sympy.Expr
    ray: Ray | None = None
    growth: Growth | None = None
    witness: Witness | None = None
    furthest: float = 0.0
    """The largest log t that was looked at."""
    best: Array = field(default_factory=lambda: np.empty(0))
    """The best point of each island. The first islands are those of the terms, in the order of `terms_of`."""
    patient: bool = True
    """Whether it goes on after a ray that grows like a power has given no witness."""
    given_up: bool = False
    seed: Any = None
    """Of its random stream, with which it can be retraced."""


def hunt_all(landscapes: list[Landscape], random: np.random.Generator, guide: sympy.Expr | None = None) -> list[Hunt]:
    """A hunt in each family that has rays, the far-reaching ones first, until one succeeds."""
    hunts: list[Hunt] = []
    with_rays = [each for each in landscapes if each.family.reach is not None]
    with_rays.sort(key=lambda each: (not each.family.far, each.family.approximate))
    for found in sharing.each(hunt, with_rays, random, guide=guide, patient=len(with_rays) == 1):
        hunts.append(found)
        if found.witness:
            return hunts
    # Where a ray could not be confirmed, the next will most likely fail alike, and as slowly. So the other families
    # came first. Now those hunts are retraced, and go on to their end.
    for index, first in enumerate(hunts):
        if first.given_up:
            clock.begins(f"searching {first.landscape.family.description} again")
            hunts[index] = hunt(first.landscape, np.random.default_rng(first.seed), guide)
            if hunts[index].witness:
                hunts.append(hunts.pop(index))
                break
    return hunts


def hunt(
    landscape: Landscape, random: np.random.Generator, guide: sympy.Expr | None = None, patient: bool = True
) -> Hunt:
    """`guide` is a lower bound that exceeds the claim somewhere. The search is then drawn to where it does."""
    effort = landscape.effort
    result = Hunt(landscape, up_to_constants(landscape.claim.bound.expr), patient=patient)
    result.seed = random.bit_generator.seed_seq
    # Differences of the members must span the coordinates, and a few for each are enough for that.
    population = int(np.clip(_MEMBERS_A_COORDINATE * len(landscape.coordinates), POPULATION // 2, POPULATION))
    population = POPULATION // 2 if landscape.costly else population
    islands = _islands(landscape, result.bound, random) if guide is None else _guided(landscape, result.bound, guide)
    search = Search(landscape, islands, population, random, margins=True)
    most = max(round(MOST_GENERATIONS * effort), 2)
    stint = max(round(_STINT * effort), _SHORTEST_STINT)
    for number, done in enumerate(range(0, most, stint), start=1):
        gain = search.gains(min(stint, most - done))
        level = number > 1 and gain < _least_gain(landscape)
        # A look at the rays costs as much as several generations. Before the end, it waits for a ratio above 1.
        early = number in ((1, 3) if effort > 0.5 else (2,)) and search.highest > LEAST_LOGARITHM
        if early or level or done + stint >= most:
            result.best = search.run(0)
            follow(result, result.best)
        if result.witness or result.given_up:
            return result
        if level:
            break
    if not landscape.family.far:
        _borrow_a_ray(result, random)
    return result


def _least_gain(landscape: Landscape) -> float:
    """Where logarithms are not hidden, the islands must also find those."""
    of_a_power = _LEVEL * rays.reach_of(landscape)
    return of_a_power if landscape.claim.constants == "logs" else min(of_a_power, LEAST_LOGARITHM / 2)


def _borrow_a_ray(result: Hunt, random: np.random.Generator) -> None:
    """Hunt with the constants taken out of the steps and their limits, and follow that ray far for the claim itself.

    At the step 1/(81KH) a short ray sees only that nothing has moved yet, and a missing drift term is 81^4 times too
    small to show. Which rays grow for ever does not depend on the 81, and without it they show at once.
    """
    landscape = result.landscape
    claim = landscape.claim
    plainer = _with_plain_steps(claim)
    formulas = [[formula.expr for formula in each.formulas()] for each in (plainer, claim)]
    if formulas[0] == formulas[1] or claim.constants == "explicit":
        return
    other = hunt(Landscape(plainer, landscape.family), random)
    if other.witness and other.ray and other.growth:
        ray = Ray(landscape, other.ray.direction)
        # Its growth was measured for the other claim, so only high precision can vouch for it here.
        if witness := Following(ray, replace(other.growth, kind="unclear")).witness():
            result.ray = ray
            result.growth = other.growth
            result.witness = witness
        elif longer := _in_longer_runs(ray, result.bound):
            _records_a_witness(result, *longer)


def _in_longer_runs(ray: Ray, bound: sympy.Expr) -> tuple[Ray, Growth] | None:
    """A short ray as far out as its family can afford for a few runs, if that is much further than the search went."""
    claim = ray.landscape.claim
    further = ray.landscape.family.further()
    if further is None:
        return None
    family, most_work = further
    reach = rays.reach_of(ray.landscape)
    logs = ray.at(np.array([0.0, reach]), tuning.ROUGH).logs
    first, then = sum(logs[rule.parameter.name] for rule in claim.rules if rule.parameter.count) + np.zeros(2)
    end = min(reach * (math.log(most_work) - first) / max(then - first, 1e-9), _FURTHEST_STEPPED)
    if end < 1.75 * reach:
        return None
    longer = Ray(Landscape(claim, family), ray.direction)
    return longer, longer.growth(bound, end)


def _records_a_witness(result: Hunt, ray: Ray, growth: Growth, shrink: bool = True) -> bool:
    if growth.kind != "power" or not (witness := Following(ray, growth, shrink).witness()):
        return False
    result.ray = ray
    result.growth = growth
    result.witness = witness
    return True


def _with_plain_steps(claim: Claim) -> Claim:
    steps = {rule.parameter.name for rule in claim.rules if not rule.parameter.count}

    def plain(formula: Formula) -> Formula:
        return Formula(without_constants(formula.expr), "")

    rules = tuple(
        replace(rule, formula=plain(rule.formula)) if rule.formula and rule.parameter.name in steps else rule
        for rule in claim.rules
    )
    conditions = tuple(
        replace(each, small=plain(each.small), large=plain(each.large))
        if each.kind == "literal" and each.names & steps
        else each
        for each in claim.conditions
    )
    return replace(claim, rules=rules, conditions=conditions)


def _islands(landscape: Landscape, bound: sympy.Expr, random: np.random.Generator) -> list[Island]:
    """One for each term, one for the whole bound, and one where everything vanishes that can.

    A term that is 0 on the whole family, such as one in sigma on noiseless clients, leaves its island to another.
    """
    size = rays.reach_of(landscape)
    terms = terms_of(bound)[:MOST_ISLAND_TERMS]
    trial = landscape.sample(random.uniform(*landscape.box(1.0), size=(_TRIAL_POINTS, len(landscape.coordinates))))
    live = [term for term in terms if (trial.log_of(term) != -np.inf).any()] or terms
    heirs = cycle(live[::-1])
    leading = [ratio_where_leading(bound, term if term in live else next(heirs), LEAD * size) for term in terms]
    islands = [Island(size, objective) for objective in leading]
    islands.append(Island(size, ratio(bound)))
    if landscape.vanishing.any():
        islands.append(Island(size, ratio(bound), bare=True))
    else:
        islands.append(Island(size, ratio_where_leading(bound, next(heirs), LEAD * size)))
    if landscape.family.far and not landscape.family.approximate:
        decays = [factor for term in live for factor in sympy.Mul.make_args(term) if is_exponential(factor)]
        islands += [Island(size, decay_claimed_in_vain(factor), bare=True) for factor in decays[:1]]
        # A bound of few terms has few islands, so each term can have two.
        for _ in range(2 if len(leading) < 3 else 1):
            islands += [Island(size, _roaming(objective)) for objective in leading]
    return islands


def _guided(landscape: Landscape, bound: sympy.Expr, guide: sympy.Expr) -> list[Island]:
    """For each term of the guide, islands that want it a little and well above the bound."""
    size = rays.reach_of(landscape)
    terms = terms_of(up_to_constants(guide))[:MOST_ISLAND_TERMS]
    return [Island(size, ratio_where_exceeded(bound, term, lead * size)) for term in terms for lead in _GUIDED_LEADS]


@lru_cache(maxsize=256)
def _roaming(objective: Objective) -> Objective:
    """The objective with a plateau where logarithms live, so that an island wanders over all that is tight.

    Otherwise it settles in the corner with the largest logarithm, which a false exponent may not touch.
    """

    def flattened(sample: Sample) -> Array:
        score = objective(sample)
        return np.asarray(score - np.clip(score, *_PLATEAU))

    return flattened


def follow(result: Hunt, points: Array, shrink: bool = True) -> None:
    """Follow the rays through `points`, and record a witness or else the most worrying growth."""
    landscape = result.landscape
    bound = result.bound
    growths = rays.growths(landscape, points, bound)
    result.furthest = max([result.furthest, *(growth.size for growth in growths if growth.last > -np.inf)])
    sample = landscape.sample(points, tuning.FAIR, margins=True)
    reached = float(np.max(sample.promise(bound)))
    ranked = sorted(zip(points, growths, strict=True), key=lambda pair: -pair[1].last)
    # A power may hide behind a high power of a logarithm until the ray is simplified, so any growth is suspect.
    suspects = [
        (point, growth)
        for point, growth in ranked
        if growth.kind != "none" and _passes(landscape, point, growth, reached)
    ]
    if not suspects and (on_a_cliff := _on_a_cliff(landscape, sample)) is not None:
        _followed(result, points[on_a_cliff], replace(growths[on_a_cliff], kind="none", slope=0.0), reached, shrink)
        if result.witness:
            return
    doubts = []
    for rank, (point, growth) in enumerate(suspects):
        if rank < _MOST_FOLLOWED:
            doubts += _followed(result, point, growth, reached, shrink)
        elif growth.kind != "logarithmic":
            doubts.append((point, growth))
        if result.witness or result.given_up:
            return
    if landscape.family.shows_logarithms:
        # A brief search leaves its points below a plateau, to which their rays then climb. Below 1 that is no doubt.
        level = max(reached + LEAST_LOGARITHM, 0.0) if landscape.share < 1 else reached
        doubts += [(point, each) for point, each in ranked if each.kind == "logarithmic" and each.last > level]
    # The islands may have left a ray that gave no witness. It stays a doubt while nothing nearer in explains it.
    earlier = result.growth
    margin = BEYOND_LOGARITHMS if landscape.family.far else SHORT_MARGIN
    if result.ray and earlier and earlier.kind == "power" and earlier.last > reached + margin:
        doubts.append((result.ray.direction, earlier))
    if doubts:
        point, growth = doubts[0]
    else:
        point, growth = ranked[0]
        growth = replace(growth, kind="none")
    if reached > IMPLAUSIBLE and growth.kind != "power":
        growth = replace(growth, kind="unclear")
    result.ray = rays.ray_through(landscape, point)
    result.growth = growth


def _on_a_cliff(landscape: Landscape, sample: Sample) -> int | None:
    """The point whose ratio is past what hidden factors explain, though no ray through the points grows.

    At a given step the worst R is a multiple of kappa, and the ray through such a point soon passes it and falls
    exponentially. A plainer ray, with R like kappa exactly, may stay on the ridge.
    """
    if landscape.claim.constants == "explicit":
        return None
    level = UNEXPLAINED[landscape.claim.constants] if landscape.family.far else STEPPED_LEVEL
    excess = sample.excess(most_generous(landscape.claim))
    return int(excess.argmax()) if excess.max() > level else None


def _followed(result: Hunt, point: Array, growth: Growth, reached: float, shrink: bool) -> list[tuple[Array, Growth]]:
    """Records a witness along one suspect ray or a plainer one, or else returns the doubts that they leave."""
    clock.begins(f"following a ray in {result.landscape.family.description}")
    far = result.landscape.family.far
    found = rays.ray_through(result.landscape, point)
    exact = far and not (result.landscape.family.stepped or result.landscape.claim.constants == "explicit")
    doubts = [] if growth.kind == "logarithmic" else [(point, growth)]
    for ray in _plainest_first(found, growth, result.bound, shrink):
        along = growth if ray is found else ray.growth(result.bound)
        # What is unclear on a short ray may become clear where high precision can follow it further than the search.
        # A far ray is unclear if it starts in a dip, which its witness leaves behind.
        may_clear_up = along.kind == "unclear" and (not far or along.last > BEYOND_LOGARITHMS + FAR_LEVEL)
        if along.kind not in ("power", "faint") and not may_clear_up:
            continue
        following = Following(ray, along, shrink)
        if witness := following.witness():
            result.ray = ray
            result.growth = replace(along, kind="power") if along.kind == "unclear" else along
            result.witness = witness
            if witness.ray or not exact:
                return []
            continue  # The plainer ray may have lost the slope that `verify` needs.
        longer = _in_longer_runs(ray, result.bound)
        if longer and _records_a_witness(result, *longer, shrink):
            return []
        if following.levels_off() or (longer and _has_levelled_off(longer[1])):
            doubts = [doubt for doubt in doubts if ray is not found or doubt[0] is not point]
        elif along.kind == "power" and along.last > reached:
            doubts.append((ray.direction, along))
        if far and not result.patient and along.kind == "power":
            result.given_up = True
            break
    return [] if result.witness else doubts


def _has_levelled_off(growth: Growth) -> bool:
    """Whether a ray that grew nearer in has stopped, at a ratio that a hidden constant can be."""
    return growth.kind == "none" and growth.slope < FAINT_POWER and -math.inf < growth.last < FAR_LEVEL


def _passes(landscape: Landscape, point: Array, growth: Growth, reached: float) -> bool:
    """Whether a ray, followed beyond its point, passes the largest ratio that the search `reached` in any direction.

    A ratio that climbs slowly towards a large hidden constant also looks like a power. But some other island has then
    reached that constant already. A far ray must pass it by more than logarithms gain over the added length,
    unless it is faint, and so has been told from a logarithm by its steadiness.
    """
    margin = SHORT_MARGIN
    if landscape.family.far and growth.kind != "faint":
        added_length = growth.size / max(float(landscape.size(point)), 1e-9) - 1
        margin = max(BEYOND_LOGARITHMS * added_length, 1)
    return growth.last >= min(reached + margin, CEILING)


def _plainest_first(ray: Ray, growth: Growth, bound: sympy.Expr, shrink: bool) -> Iterator[Ray]:
    """The search stops at the edge of a cliff, so the ray through its point is often poor until it is simplified.

    A simpler ray may lose half the slope, but must stay clear of the least that counts. Without `shrink` any witness
    will do, so the ray as it was found comes first.
    """
    least_that_counts = SHORT_SLOPE if ray.landscape.family.stepped else 2 * LEAST_POWER
    least = max(min(0.5 * growth.slope, 0.45), least_that_counts)
    merit = rays.steepness(ray.landscape, bound, least)
    # With nested tuning, to simplify a ray takes longer than all the rest.
    as_found_first = not shrink or (ray.landscape.costly and growth.kind == "power")
    if as_found_first:
        yield ray
    yield rays.simplified(ray, merit)
    if not as_found_first:
        yield ray
