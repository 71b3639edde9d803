"""A witness for a reader with a pencil: each point's instance, parameters, error and bound."""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Context, Decimal
from typing import Any

from flint import arb

from ratecheck.numerics import decimal, log_of, scientific
from ratecheck.report.typeset import number_latex

DIGITS = 6
_STORED_DIGITS = 12
_MOST_NUMBERS = 400
"""An array with more is left to the file."""

_NOISE = (
    "Each listed client stands for as many machines as its copies, and F is the mean loss of all machines. A "
    "stochastic gradient adds independent noise of total variance sigma^2"
)
_QUADRATIC = "Client m has the loss (x - z_m)^top A_m (x - z_m)/2."
_KINDS = {
    "quadratic": f"{_QUADRATIC} {_NOISE}, spread evenly over the coordinates.",
    "crowd": f"{_QUADRATIC} It stands for as many machines as its count, and F is the mean loss of all machines. A "
    "stochastic gradient adds independent noise of total variance sigma^2, spread evenly over the coordinates.",
    "smooth": "Client m has a gradient of 0 at z_m. Its Hessian is A_m, plus s p(w) u u^top for each bend, where "
    f"w = (u^top x - c)/h. {_NOISE}, shared among the coordinates as given.",
    "finite-sum": "Client m draws one of its samples, in proportion to their weights, and gets the gradient of a "
    "quadratic with that sample's Hessian. The mean of these losses is least at z_m. A sample's shift, less the "
    f"client's mean shift, is its noise at x*. {_NOISE} on top.",
    "repeated": "The loss is a sum of repeats of the block below, each on coordinates and with noise of its own.",
    "interpolated": "Each client is the largest function with curvature between mu and H that has the listed values "
    "and gradients at the listed points. Just beside a point x_i with the gradient g_i, the gradient is "
    "g_i + H (x - x_i), and the run stays that close to them. F is the mean loss of all machines, and x* = 0.",
    "attacked-workers": "Every honest machine samples the gradient of the problem below, with noise of length "
    "V = sigma. The iterates stay within the radius of the start.",
    "attacked-clients": "The machines of the problem below are the honest clients, and f Byzantine ones join them.",
    "means": "Each honest client draws numbers with its own mean: normal with the deviation sigma, or else 0 or 1. "
    "The first is personalised, and f Byzantine clients join them.",
    "two-worlds": "F(x) is mu x^2/2 plus or minus the slope times x, on [-D, D], with normal noise of deviation V. The "
    "error is the larger of the two expected gaps.",
    "flat-and-steep": "F(x, y) is mu (x - a)^2/2 + H (y - b)^2/2, with a = 0.8 D or -0.8 D and b = 0.4 D, from the "
    "start 0. Noise, if there is any, is a biased coin of size at most V along x. The error shown is a floor that "
    "holds at every step: the true error is at least that, for one of the two signs.",
    "vectors": "These are the inputs of the rule, each as often as its count if there are counts. The last f are "
    "Byzantine.",
    "tasks": "Minimise the sum of all losses plus half the sum over t and u of (C^(-1))_(t, u) <w_t, w_u>. Each task "
    "has one sample in each row of its features.",
}
_LABELS = {
    "hessians": "Hessians A_m",
    "optima": "minimisers z_m",
    "x0": "start x_0",
    "coupling": "coupling C",
    "noise_shares": "shares of the noise",
    "direction": "direction u",
    "centre": "centre c",
    "width": "width h",
}
_BEND_LABELS = {**_LABELS, "strength": "strength s"}
_SHAPES = {
    "wave": "p(w) = sin w",
    "ramp": "p rises linearly from 0 at w = -1 to 1 at w = 1",
    "kink": "p is 1 where w >= 0, and 0 elsewhere",
    "huber": "p is 1 where -1 <= w <= 1, and 0 elsewhere",
}
_ATTACKS = {
    "none": "the mean of the honest replies",
    "sign-flip": "minus the mean of the honest replies",
    "inner-product": "minus the strength times the mean of the honest replies",
    "little": "the honest mean plus the strength times the honest deviation",
    "switching": "the honest mean plus and minus the strength times the honest deviation, in turn",
    "mimic": "the first honest reply",
    "non-finite": "a value that is not a number",
    "constant": "the true gradient, shifted by the strength times V to push the iterate away from x*",
    "threshold": "the true gradient, shifted to push the iterate away from x*, as far as the tests let pass",
}
_ROWS_ARE_VECTORS = ("optima", "vectors", "direction", "points", "gradients")


@dataclass(frozen=True)
class Entry:
    label: str
    words: str = ""
    formulas: Sequence[str] = ()
    """In LaTeX."""


@dataclass(frozen=True)
class ShownPoint:
    values: dict[str, str]
    """The LaTeX of each parameter and constant, by its name."""
    error: str
    bound: str
    ratio: str
    excess: float
    """The log of error/bound."""
    far: bool
    """Whether it is on the witness's ray, and not one of its small points."""
    instance: list[Entry]
    exact: str
    """The instance and the parameters with all their digits, as JSON."""


@dataclass(frozen=True)
class Counterexample:
    points: list[ShownPoint]

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(name for point in self.points for name in point.values))


def counterexample(witness: Mapping[str, Any]) -> Counterexample:
    """From the content of a witness's file."""
    near = witness["points"]
    far = [point for point in witness.get("ray", {}).get("points", ()) if point not in near]
    return Counterexample([*(_shown(point, False) for point in near), *(_shown(point, True) for point in far)])


def _shown(point: Mapping[str, Any], far: bool) -> ShownPoint:
    log_error, log_bound = (log_of(arb(point[key])) for key in ("error", "bound"))
    # A negative bound has no logarithm, and any error breaks it.
    excess = math.inf if math.isnan(log_bound) else log_error - log_bound
    # Where the two nearly agree, enough digits to tell them apart.
    apart = min(_STORED_DIGITS, 2 - math.floor(math.log10(abs(excess)))) if 0 < abs(excess) < 1 else 3
    digits = max(DIGITS, apart)
    values = {**point["parameters"], **point.get("constants", {})}
    return ShownPoint(
        {name: _number(value) for name, value in values.items()},
        _number(point["error"], digits),
        _number(point["bound"], digits),
        ratio_latex(excess, apart),
        excess,
        far,
        list(_entries(point["instance"], _LABELS)),
        json.dumps({"instance": point["instance"], "parameters": point["parameters"]}),
    )


def ratio_latex(log: float, digits: int = 3) -> str:
    text = scientific(log, digits)
    if text.startswith("10^"):
        return f"10^{{{number_latex(text[4:-1])}}}"
    return r"\infty" if text == "infinity" else number_latex(text)


def _number(value: Any, digits: int = DIGITS) -> str:
    """A float, a count, a decimal of any size, or a fraction."""
    if isinstance(value, int) and abs(value) < 10**9:
        return str(value)
    if isinstance(value, str) and "/" in value:
        top, bottom = map(Decimal, value.split("/"))
        value = str(Context(prec=2 * digits).divide(top, bottom))
    number = arb(str(value).lower())
    if number.is_zero() or 1e-4 < abs(number) < 1e6:
        return f"{float(number):.{digits}g}".replace("e+06", "000000")
    return number_latex(decimal(number, digits))


def _entries(table: Mapping[str, Any], labels: Mapping[str, str]) -> Iterator[Entry]:
    if "kind" in table:
        yield Entry("", _KINDS.get(table["kind"], ""))
    nested = {key: value for key, value in table.items() if _holds_tables(value)}
    for key, value in table.items():
        if key in ("format", "kind", *nested) or value is None:
            continue
        label = labels.get(key, key.replace("_", " "))
        if key == "attack":
            yield Entry(label, f"Every Byzantine party sends {_ATTACKS.get(value, value)}.")
        elif key == "shape":
            yield Entry(label, f"{value}: {_SHAPES[value]}")
        elif isinstance(value, bool) or (isinstance(value, str) and value[0].isalpha()):
            yield Entry(label, {True: "yes", False: "no"}.get(value, value))  # type: ignore[arg-type]
        elif _size(value) > _MOST_NUMBERS:
            yield Entry(label, f"{_size(value):,} numbers, which the file has")
        else:
            yield Entry(label, formulas=_arrays(value, rows_apart=key in _ROWS_ARE_VECTORS))
    if table.get("nu"):
        yield Entry("", "The noise also holds nu times the gradient, with a random sign.")
    for key, value in nested.items():
        for number, part in enumerate(value if isinstance(value, list) else [value], 1):
            if isinstance(value, list):
                yield Entry("", f"{key.removesuffix('s').capitalize()} {number}:")
            yield from _entries(part, _BEND_LABELS if key == "bends" else _LABELS)


def _holds_tables(value: Any) -> bool:
    return isinstance(value, Mapping) or (isinstance(value, list) and bool(value) and isinstance(value[0], Mapping))


def _size(value: Any) -> int:
    return sum(map(_size, value)) if isinstance(value, list) else 1


def _depth(value: Any) -> int:
    return 1 + _depth(value[0]) if isinstance(value, list) and value else 0


def _arrays(value: Any, rows_apart: bool) -> list[str]:
    """A number, a vector or a matrix, or one after another all those that a deeper array holds."""
    depth = _depth(value)
    if depth == 0:
        return [_number(value)]
    if depth == 1:
        return ["(" + r",\ ".join(f"{{{_number(each)}}}" for each in value) + ")"]
    if depth > 2 or rows_apart:
        return [formula for part in value for formula in _arrays(part, rows_apart)]
    rows = r" \\ ".join(" & ".join(map(_number, row)) for row in value)
    return [rf"\begin{{pmatrix}} {rows} \end{{pmatrix}}"]
