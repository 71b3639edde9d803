"""Which families are searched for a claim, and what that leaves out. No family is named here."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from importlib import import_module
from itertools import combinations
from pkgutil import iter_modules

from ratecheck.algorithms import algorithm_named
from ratecheck.algorithms.base import is_decentralised
from ratecheck.engines.run import MEASURES
from ratecheck.settings.base import Family, Gap, Question
from ratecheck.settings.local import families as folder
from ratecheck.settings.local.assumptions import Freedom, allowed
from ratecheck.settings.local.family import LocalFamily, allows, behaviour, is_ordinary
from ratecheck.settings.local.invariance import dependence
from ratecheck.settings.local.requested import is_pl, needed, ruled_out
from ratecheck.settings.local.run_constants import left_out_for_G, why_no_G

_OF_THE_MEAN = {"H", "mu", "B", "Delta", "sigma", "M", "K", "R", "eta", "epsilon"}


def _within_the_claim(question: Question) -> list[LocalFamily]:
    """What the files of `families/` offer, less the families that the claim says nothing about."""
    modules = [import_module(f"{folder.__name__}.{each.name}") for each in iter_modules(folder.__path__)]
    offered: list[LocalFamily] = [family for module in modules for family in module.offered(question)]
    within = [
        family
        for family in offered
        if question.measure in family.measures and family.exercises <= allowed(question.assume)
    ]
    return sorted(within, key=lambda family: family.rank)


def _why_left_out(family: LocalFamily) -> str | None:
    if lacking := sorted(family.lacks & needed(family.question)):
        return f"{' and '.join(lacking)} would be infinite or undefined there"
    return why_no_G(family.question) or family.obstacle()


def _sees_only_the_mean(question: Question) -> bool:
    """Whether clients that differ give the run of identical ones that hold their mean F, which is in the same class.

    That is so where all machines take one plain step from the shared point, and the claim has no constant that tells
    the two apart. An explicit claim keeps both, since a sharp constant is found more surely in more families.
    """
    in_step = behaviour(question).takes_one_step and not algorithm_named(question.algorithm).in_turn
    about_F = needed(question) <= _OF_THE_MEAN and "finite-sum" not in question.assume
    whole_rounds = not question.draws_machines and is_ordinary(question) and question.measure in MEASURES
    return in_step and about_F and whole_rounds and not question.explicit and allows(question, Freedom.HETEROGENEITY)


def _as_searched(question: Question) -> Question:
    return replace(question, assume=question.assume | {"homogeneous"}) if _sees_only_the_mean(question) else question


def families(question: Question) -> list[Family]:
    return [family for family in _within_the_claim(_as_searched(question)) if not _why_left_out(family)]


def _possible(question: Question) -> list[Freedom]:
    """What the assumptions allow, less what the conditions rule out."""
    free = set(allowed(question.assume)).difference(ruled_out(question))
    if question.fixed_value("sigma", 1) == 0:
        free.discard(Freedom.NOISE)
    if question.fixed_value("Q", 1) == 0:
        free.discard(Freedom.BENDS)
    # Identical quadratics with a minimum are convex, and so are quadratics with one Hessian.
    one_hessian = Freedom.HETEROGENEITY not in free or question.fixed_value("tau", 1) == 0
    if Freedom.BENDS not in free and one_hessian:
        free.discard(Freedom.NON_CONVEXITY)
    return [freedom for freedom in Freedom if freedom in free]


def _holes(question: Question, searched: Collection[Family]) -> Iterator[Gap]:
    """The freedoms that no searched family exercises: alone, or else two at once.

    Each freedom alone brings terms of its own into a bound. Of the pairs, those with a bend do: noise there makes even
    identical clients drift, and so does a tilt between clients with one Hessian. Estimates do not test a constant.
    """
    local = [family for family in searched if isinstance(family, LocalFamily)]
    exercised = [family.exercises for family in local]
    measured = [family.exercises for family in local if not (question.explicit and family.approximate)]
    met = []
    for freedom in _possible(question):
        if any(freedom in each for each in measured):
            met.append(freedom)
        else:
            yield Gap(f"{_capitalised(freedom.value)}.", decisive=True)
    for first, second in combinations(met, 2):
        if not any({first, second} <= each for each in exercised):
            decisive = {first, second} in ({Freedom.BENDS, Freedom.NOISE}, {Freedom.BENDS, Freedom.HETEROGENEITY})
            yield Gap(f"{_capitalised(first.value)} together with {second.value}.", decisive)


def _beyond_one_wave(question: Question) -> Iterator[Gap]:
    """The non-convex families descend one wave towards x*. Three kinds of claim fail only on other landscapes."""
    if not {Freedom.NON_CONVEXITY, Freedom.BENDS} <= set(_possible(question)) or "mu_F" in needed(question):
        return
    # Under PL a family searches the plateaus, and B bounds the gap through Delta.
    pl = is_pl(question)
    over_iterates = question.output in ("mean-over-iterates", "best")
    first_time = "epsilon" in question.symbols and question.output == "last"
    if question.measure == "grad2" and not over_iterates and not first_time and not pl:
        sentence = (
            "Runs that linger on a plateau and then descend, where the gradient at one point has no rate. "
            'Non-convex theorems usually mean output = "mean-over-iterates" or "best".'
        )
        yield Gap(sentence, decisive=True)
    if question.measure == "gap" and question.output in ("average", "weighted"):
        yield Gap("Runs round a hill, whose average lies on it.", decisive=True)
    if question.measure == "dist2" or "B" in question.symbols:
        decisive = question.measure == "dist2" or not pl
        yield Gap("Runs that descend away from x*, which a distance to it does not bound.", decisive)


def _other_curvatures(question: Question) -> Iterator[Gap]:
    if dependence(question).on_curvature:
        sentence = (
            f"Other values of H than 1, although {algorithm_named(question.algorithm).__name__} depends on the scale. "
            "Declare each of its numbers that has a unit as a parameter, and set it under [parameters]."
        )
        yield Gap(sentence, decisive=True)


def _other_runs(question: Question, searched: Collection[Family]) -> Iterator[Gap]:
    """Only rays can break a claim that hides constants, so a draw counts as searched only along them."""
    if question.draws_machines and Freedom.HETEROGENEITY in _possible(question):
        drawing = [each for each in searched if isinstance(each, LocalFamily) and each.samples]
        if not any(question.explicit or each.reach for each in drawing):
            yield Gap("Rounds in which only some of the machines take part.", decisive=True)
        yield Gap("Draws among more than two kinds of client.")
    if is_decentralised(algorithm_named(question.algorithm)):
        yield Gap("Mixing matrices that do not treat all machines alike, or that have a negative eigenvalue.")


def not_searched(question: Question, searched: Collection[Family]) -> list[Gap]:
    if _sees_only_the_mean(question):
        same = Gap("Clients that differ, since the method runs on them as on identical ones that hold their mean.")
        return [same, *not_searched(_as_searched(question), searched)]
    gaps = [*_holes(question, searched), *_beyond_one_wave(question), *_other_curvatures(question)]
    gaps += [*_other_runs(question, searched), *left_out_for_G(question)]
    for family in _within_the_claim(question):
        if reason := _why_left_out(family):
            gaps.append(Gap(f"{_capitalised(family.kind)}, since {reason}."))
    return list(dict.fromkeys(gaps))


def _capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]
