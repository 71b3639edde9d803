"""Each recipe of `composing.menu`, with the evaluator that goes furthest for the claim's method and output."""

from collections.abc import Iterator
from dataclasses import replace

from ratecheck.algorithms import algorithm_named
from ratecheck.settings.base import Question
from ratecheck.settings.local.along_a_course import KinkedAlongACourse
from ratecheck.settings.local.composing import menu
from ratecheck.settings.local.composing.exact import OneAfterAnother, SideBySide
from ratecheck.settings.local.composing.kink import AtAKink
from ratecheck.settings.local.composing.recipe import Composed, Noise, Recipe
from ratecheck.settings.local.composing.stepped import ByRealSteps
from ratecheck.settings.local.family import LocalFamily


def exactly(question: Question, recipe: Recipe) -> Composed:
    in_turn = algorithm_named(question.algorithm).in_turn
    return OneAfterAnother(question, recipe) if in_turn else SideBySide(question, recipe)


def _estimated(question: Question, recipe: Recipe) -> LocalFamily:
    if question.course.changes or question.course.iterates == "local":
        return KinkedAlongACourse(question, noisy=recipe.noise != Noise.NONE)
    return AtAKink(question, recipe)


def _cannot(family: LocalFamily) -> bool:
    return bool(family.obstacle()) or family.question.measure not in family.measures


def offered(question: Question) -> Iterator[LocalFamily]:
    """A family with an obstacle is offered too, so that the result says what was left to short runs."""
    for recipe in (*menu.plain_lines(question), *menu.for_other_constants(question)):
        yield exactly(question, recipe)

    for recipe in menu.unlike_lines(question):
        if not (family := exactly(question, recipe)).obstacle():
            yield family
        else:
            yield exactly(question, replace(recipe, kind=f"{recipe.kind} at large K and R"))
            # Noise would multiply the cost of an outlier's many machines.
            yield ByRealSteps(question, replace(recipe, noise=Noise.NONE) if recipe.outlier else recipe)

    kinks_estimated = True
    for recipe in menu.kinks(question):
        yield (estimated := _estimated(question, recipe))
        kinks_estimated &= not _cannot(estimated)
        # The estimates are for all machines, and a draw among different ones has a drift of its own.
        if _cannot(estimated) or (question.draws_machines and recipe.listed > 1):
            yield ByRealSteps(question, replace(recipe, kind="kinks"))

    bent = [*menu.convex_bends(question, kinks_estimated), *menu.waves(question)]
    for recipe in (*menu.turned(question), *bent, *menu.copies(question)):
        yield ByRealSteps(question, recipe)
