"""What a valid witness proves, and the statement that it concerns, in words."""

from collections.abc import Sequence
from dataclasses import replace

from ratecheck.claims.choices import is_joint
from ratecheck.claims.conditions import binding
from ratecheck.claims.model import CONSTANTS, Claim
from ratecheck.errors import InputError, shorten
from ratecheck.evidence import hidden
from ratecheck.evidence.points import Point, RejectedError
from ratecheck.evidence.quantifiers import all_fairest, fairest
from ratecheck.evidence.ray import StoredRay, excess_over, is_infinite, judge_ray
from ratecheck.numerics import scientific

_ADMISSIBLE = "Every point meets the assumptions."
_INEXACT = "Its errors are intervals from sampling or from an estimate, and are not proved."


def whole_statement(claim: Claim) -> str:
    """All that a claim says, from what is checked. A file's id and title are only its author's words."""
    question = claim.question
    scope = [f"For {shorten(question.algorithm, 200)}"]
    if question.hard:
        scope.append(f"on the family {question.hard}")
    if question.assume:
        scope.append(f"assuming {', '.join(sorted(question.assume))}")
    for rule in claim.rules:
        name = rule.parameter.name
        if rule.formula:
            scope.append(f"with {name} = {claim.text(claim.formula_of(rule))}")
        elif rule.how == "tuned" and not is_joint(claim):
            scope.append(f"with the best constant {name}")
    scope += [f"with {phrase}" for phrase in claim.qualifiers()]
    if free := [rule.parameter.name for rule in claim.rules if rule.how == "any"]:
        scope.append(f"for all {', '.join(free)}")
    if is_joint(claim):
        scope.append(f"for some {', '.join(claim.tuned_names)}")
    if claim.conditions:
        scope.append(
            f"{'such that' if is_joint(claim) else 'if'} {' and '.join(map(claim.condition_text, claim.conditions))}"
        )
    return f"{'; '.join(scope)}: {claim.statement()[1]} ({CONSTANTS[claim.constants]})"


def conclusion(claim: Claim, points: Sequence[Point], ray: StoredRay | None) -> tuple[bool, str]:
    """Whether valid points, and a ray if there is one, refute the claim, and what they show."""
    if withheld := claim.reading.withheld.get("refuted"):
        return False, f"{_ADMISSIBLE} {_at_least(claim, points)}That does not refute what its author wrote. {withheld}"
    try:
        if claim.constants == "explicit":
            shown = _by_one_point(claim, points)
        elif ray:
            shown = _by_a_ray(claim, ray)
        else:
            shown = _without_a_ray(claim, points)
    except (RejectedError, InputError) as failure:
        # Here an InputError is an engine that cannot take another step or round. The file itself has been read.
        return False, f"{_ADMISSIBLE} {_at_least(claim, points)}That does not refute it: {str(failure).rstrip('.')}."
    inexact = any(point.sampled for point in (ray.points if ray else points))
    sentences = [_ADMISSIBLE, shown, _INEXACT * inexact, about_a_floor(points[-1]), limits_of_a_refutation(claim)]
    return True, " ".join(filter(None, sentences))


def about_a_floor(point: Point) -> str:
    return "Its errors are floors that hold at every step size, and come from no run." * point.instance.has_a_floor


def limits_of_a_refutation(claim: Claim) -> str:
    if claim.side == "lower":
        return f"This concerns only the family {claim.question.hard}."
    return "This is about constant steps: a schedule may do better." if claim.tuned else ""


def _at_least(claim: Claim, points: Sequence[Point]) -> str:
    ratio = "error/bound" if claim.side == "upper" else "bound/error"
    largest = scientific(max(point.excess for point in points))
    return f"With hidden factors at 1 and the stored parameters, {ratio} reaches {largest}. "


def _has_hidden_conditions(claim: Claim) -> bool:
    return any(condition.kind == "hidden" and binding(claim, condition) for condition in claim.conditions)


def _by_one_point(claim: Claim, points: Sequence[Point]) -> str:
    if _has_hidden_conditions(claim):
        raise RejectedError("a condition hides factors, which may rule these points out")
    if not any(fairest(claim, point).excess > 0 for point in points):
        raise RejectedError("the bound holds with a larger step, or an earlier round reaches epsilon")
    return "The bound fails there, which refutes the statement."


def _without_a_ray(claim: Claim, points: Sequence[Point]) -> str:
    if not _has_hidden_conditions(claim):
        for point in points:
            if is_infinite(claim, point) and is_infinite(claim, fairest(claim, point)):
                return "The ratio is infinite there. No hidden factor mends that, which refutes the statement."
    raise RejectedError("the hidden factors may be that large. Only a ray shows that none will do, and it has no ray")


def _by_a_ray(claim: Claim, ray: StoredRay) -> str:
    ray = replace(ray, points=tuple(all_fairest(claim, ray.points)))
    try:
        judge_ray(claim, ray)
    except RejectedError as failure:
        raise RejectedError(f"its ray falls short, since {failure}") from None
    return f"{along_the_ray(claim, ray)} That refutes the statement."


def along_the_ray(claim: Claim, ray: StoredRay) -> str:
    """What a ray that refutes the claim shows."""
    if all(is_infinite(claim, point) for point in ray.points):
        return "The ratio is infinite all along its ray, and no hidden factor mends that."
    ratio = "error/bound" if claim.side == "upper" else "bound/error"
    last = excess_over(claim, ray.points[-1], hidden.up_to_constants(claim.bound.expr))[0]
    growth = f"Along its ray {ratio} grows as a power of t or faster, to {scientific(last, 2)}"
    end = f"at t = {scientific(ray.sizes[-1], 2)}"
    if ray.far:
        return f"{growth} {end}, far past what the numbers in the claim could explain."
    return (
        f"{growth} {end}, past what the numbers in the claim could explain. "
        "The ray is run step by step and ends there, which is weaker evidence than a far one."
    )
