"""The recipes for a claim.

On a direct sum a linear method's errors add, and the constants combine as a maximum or in squares. So if a sum of many
hard blocks breaks a rate, one of them does, beside the steep and the slow line that set H and mu. A recipe therefore
has one hard feature. Those that the claim's assumptions rule out are dropped later, by `selection`.
"""

from collections.abc import Iterator
from dataclasses import replace

from ratecheck.algorithms import algorithm_named
from ratecheck.engines.run import DRIFT
from ratecheck.settings.base import Question
from ratecheck.settings.local.assumptions import Freedom
from ratecheck.settings.local.composing.bends import Bends, Plateau, Star
from ratecheck.settings.local.composing.kink import Kink, ObliqueKink
from ratecheck.settings.local.composing.lines import Core, Idle, Opposed, Pulled, RareSamples, Slow, Steep, Uneven
from ratecheck.settings.local.composing.recipe import Noise, Recipe
from ratecheck.settings.local.composing.stepped import is_compiled
from ratecheck.settings.local.family import allows, behaviour, is_ordinary, needs_moments, why_not_by_squaring
from ratecheck.settings.local.requested import has_stars, has_steep_samples, may_be_positive, needed, one_hessian

_KINDS = {None: "quadratic", "huber": "Huber", "ramp": "ramped", "wave": "non-convex"}


def _listed(question: Question) -> int:
    return 2 if allows(question, Freedom.HETEROGENEITY) else 1


def _noise(question: Question) -> Noise:
    return Noise.EVEN if allows(question, Freedom.NOISE) else Noise.NONE


def _clients(listed: int) -> str:
    return "two" if listed > 1 else "identical"


def of_lines(question: Question, listed: int, differs: bool = True) -> Recipe:
    """The plainest quadratics with all of mu, H, noise and drift."""
    pulled = [Pulled(differs)] * (listed > 1)
    name = f"{_clients(listed)} quadratics with {'diagonal Hessians' if differs else 'one Hessian'}"
    return Recipe(
        "rays of diagonal quadratics", name, 1.8, (Steep(), Slow(), *pulled), listed, _noise(question), effort=1
    )


def plain_lines(question: Question) -> Iterator[Recipe]:
    """For the runs that the mirrored pair does not follow far."""
    listed = _listed(question)
    if algorithm_named(question.algorithm).in_turn:
        yield of_lines(question, listed, differs=False)
        if listed > 1 and not one_hessian(question):
            yield of_lines(question, listed)
    elif needs_moments(question):
        # Identical clients cost a fifth as much, which is worth a try of its own where each point is tuned.
        yield from (of_lines(question, each) for each in range(1 if question.tuned else listed, listed + 1))


def unlike_lines(question: Question) -> Iterator[Recipe]:
    """An outlier, a concave client, a client without curvature, and noise along one direction."""
    names = needed(question)
    listed = _listed(question)
    noise = _noise(question)
    if question.fixed_value("M", 3) >= 3:
        kind = "quadratics with one outlying machine"
        blocks = (Steep(), Uneven(either=True))
        yield Recipe(kind, "one outlying quadratic among M", 2.5, blocks, 2, noise, outlier=True, effort=0.2)

    # Only a constant of F itself can tell curvatures that nearly cancel from a small a.
    opposed = Opposed(least_balance=2e-6 if names & {"mu_F", "mu_PL", "beta"} else 0.1)
    yield Recipe("indefinite quadratics", "a convex and a concave quadratic", 7, (Idle(), opposed), 2, noise)

    may_differ = listed > 1 and not one_hessian(question)
    if "G" in names or (may_differ and names & {"mu_F", "mu_PL"}):
        # The start may lie along the slow line alone, which puts G far below HB.
        name = (
            "two quadratics of which one is far flatter" if may_differ else "identical quadratics with a flat direction"
        )
        yield Recipe("clients with less curvature than F", name, 1.5, (Steep(), Uneven()), 1 + may_differ, noise)

    # For a linear method this gains at most the number of coordinates or of clients, which matters to no ray.
    if question.explicit or "sigma_rms" in names or behaviour(question).why_not_linear:
        kind = "quadratics with all their noise along one direction"
        name = f"{_clients(listed)} quadratics with unevenly shared noise"
        yield Recipe(kind, name, 1.7, (Steep(), Uneven(differs=False)), listed, Noise.AIMED, rays=False, effort=0.25)


def for_other_constants(question: Question) -> Iterator[Recipe]:
    """For claims about a finite sum, or in nu, zeta_max or zeta_u."""
    for listed in (1, 2):
        if has_steep_samples(question):
            kind = "finite sums with rare steep samples"
            yield Recipe(kind, f"{_clients(listed)} {kind}", 1.6, (Steep(), RareSamples()), listed)
        elif may_be_positive(question, "nu"):
            name = f"{_clients(listed)} quadratics with gradients scaled at random"
            yield Recipe("noise that grows with the gradient", name, 1.6, (Steep(), Uneven()), listed, Noise.SCALED)
    if one_hessian(question):
        kind = "rays of clients whose Hessians differ only near x*"
        name = "two Huber clients whose Hessians differ only near x*"
        yield Recipe(kind, name, 3, (Steep(), Core.beside, Core()), listed=2, effort=0.4)


def kinks(question: Question) -> Iterator[Recipe]:
    """Only a distance gains from an oblique kink. A pulled ramp stays straight, since its optima are not exact."""
    ramped = "Q" in question.symbols
    for listed, noise, clients in ((2, Noise.NONE, "a pair of noiseless"), (1, Noise.ON_THE_FIRST, "identical noisy")):
        oblique = question.measure == "dist2" and not (ramped and listed > 1)
        blocks = (ObliqueKink(ramped) if oblique else Kink(ramped), Kink.beside, Idle())
        name = f"{clients} clients with a shared {'ramp' if ramped else 'kink'}"
        yield Recipe("kinks at large K and R", name, 5, blocks, listed, noise, effort=0.45)


def _bent(shape: str | None, listed: int, d: int = 1, noise: Noise = Noise.NONE, rays: bool = False) -> Recipe:
    kind = f"{_KINDS[shape]} clients"
    name = f"{'identical' if listed == 1 else listed} {kind}"
    return Recipe(kind, name, 6 if shape == "wave" else 4, (Bends(shape, d),), listed, noise, rays=rays)


def _steps_reach_rays(question: Question) -> bool:
    """In NumPy, a batch that runs in turn takes its longest turn in each of its most rounds, which is too slow."""
    return is_compiled(question) or not algorithm_named(question.algorithm).in_turn


def turned(question: Question) -> Iterator[Recipe]:
    """Hessians that do not commute, for the runs that the rotated and the mirrored quadratics do not cover."""
    listed = _listed(question)
    if why_not_by_squaring(question):
        yield _bent(None, listed, 2, _noise(question), rays=True)
    elif question.draws_machines and not is_ordinary(question) and listed > 1 and not one_hessian(question):
        yield _bent(None, listed, 2)


def convex_bends(question: Question, kinks_estimated: bool) -> Iterator[Recipe]:
    """Huber functions are the classical worst cases. A ramp is the nearest thing with a finite Q."""
    for shape in ["huber", "ramp"] if "Q" in question.symbols else ["huber"]:
        yield _bent(shape, 1)
        yield _bent(shape, 2)
        if _steps_reach_rays(question):
            yield _bent(shape, 2, d=2)
        # Real steps test a constant, which the estimates at a kink do not. To tune on sampled runs would take seconds.
        tests_a_constant = question.explicit and not question.tuned and is_compiled(question)
        if tests_a_constant or not kinks_estimated or question.draws_machines:
            yield _bent(shape, 1, noise=Noise.EVEN)
        if not is_compiled(question) and not kinks_estimated and _steps_reach_rays(question):
            yield _bent(shape, _listed(question), rays=True)


def waves(question: Question) -> Iterator[Recipe]:
    """Noise may carry a run out of a local minimum, and into one."""
    yield _bent("wave", 1)
    yield _bent("wave", 2)
    yield _bent("wave", 1, noise=Noise.EVEN)
    along_rays = _bent("wave", 1, rays=True)
    if _steps_reach_rays(question):
        yield along_rays
    if "mu_PL" in needed(question):
        yield replace(along_rays, kind="plateaus", name="identical PL clients with a plateau", blocks=(Plateau(),))
    if has_stars(question):
        yield replace(along_rays, kind="star-convex clients", name="identical star-convex clients", blocks=(Star(),))


def copies(question: Question) -> Iterator[Recipe]:
    """Top-k, signs, clipping and a norm in the step couple the coordinates. Their bounds often have a factor d."""
    if behaviour(question).why_not_linear and question.measure != DRIFT:
        for listed, noise in dict.fromkeys([(1, Noise.NONE), (_listed(question), _noise(question))]):
            name = f"{_clients(listed)} quadratics"
            yield Recipe("quadratics in many dimensions", name, 4.5, (Steep(), Uneven()), listed, noise, repeated=True)
