"""Array types, and the passage between floats, logarithms and high-precision balls."""

import functools
import math
import re
import threading
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import numpy as np
from flint import arb, fmpq
from numpy.typing import NDArray

Array = NDArray[Any]

EPSILON = float(np.finfo(float).eps)
LN10 = math.log(10)
LOG_SMALLEST = math.log(np.finfo(float).tiny)
LOG_LARGEST = math.log(np.finfo(float).max)
BITS = 512
"""Working precision of everything that confirms a verdict."""

Arguments = ParamSpec("Arguments")
Returned = TypeVar("Returned")


_PRECISION = threading.RLock()


def exclusively(function: Callable[Arguments, Returned]) -> Callable[Arguments, Returned]:
    """Mark an entry point that computes with balls, so that threads take turns in it.

    Flint has one precision for the whole process. A thread that leaves `ctx.workprec` would lower it under another.
    """

    @functools.wraps(function)
    def wrapper(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Returned:
        with _PRECISION:
            return function(*args, **kwargs)

    return wrapper


def quietly(function: Callable[Arguments, Returned]) -> Callable[Arguments, Returned]:
    """Mark a function in which log(0), overflow and NaN are ordinary values and raise no warning."""
    return np.errstate(all="ignore")(function)


@quietly
def log_sum(logs: Array, axis: int = -1) -> Array:
    """log(sum(exp(logs))). SciPy's version costs ten times as much on the short axes used here."""
    top = np.max(logs, axis=axis, keepdims=True)
    top = np.where(np.isfinite(top), top, 0.0)
    total: Array = np.log(np.sum(np.exp(logs - top), axis=axis)) + np.squeeze(top, axis)
    return total


def finite_or_zero(values: Array) -> Array:
    """`np.nan_to_num` does the same at ten times the cost, on the short arrays of a search."""
    return np.where(np.isfinite(values), values, 0.0)


def crossing(function: Callable[[Array], Array], low: Array, high: Array) -> Array:
    """Where a function rises through 0 between `low` and `high`, entry by entry."""
    for _ in range(64):
        middle = (low + high) / 2
        above = function(middle) > 0
        low = np.where(above, low, middle)
        high = np.where(above, middle, high)
    return np.asarray((low + high) / 2)


def rational(number: float) -> fmpq:
    """The exact value of a float or an integer."""
    return fmpq(*(number if isinstance(number, int) else float(number)).as_integer_ratio())


def log_of(value: arb) -> float:
    """The natural logarithm of a ball's midpoint: -inf at 0, and NaN below it."""
    if not value.is_finite():
        return math.inf if value > 0 else math.nan
    middle = value.mid()
    return -math.inf if middle.is_zero() else float(middle.log())


def decimal(value: arb, digits: int = 12) -> str:
    """A ball's midpoint as a decimal string, which may lie outside the float range.

    >>> decimal(arb("1.25e-5000")), decimal(arb(0))
    ('1.25e-5000', '0')
    """
    if not value.is_finite() and value > 0:
        return "inf"
    mantissa, e, exponent = value.mid().str(digits, radius=False).partition("e")
    return (re.sub(r"\.?0*$", "", mantissa) if "." in mantissa else mantissa) + e + exponent


def scientific(log: float, digits: int = 3) -> str:
    """exp(log) for a sentence, whatever its size.

    >>> scientific(math.log(0.0031)), scientific(-5000), scientific(math.log(42))
    ('0.0031', '3.37e-2172', '42')
    """
    if not math.isfinite(log):
        return "0" if log < 0 else "infinity"
    if abs(log) > 1e12:
        return f"10^({log / LN10:.3g})"
    if 0 <= log < 4.5 * LN10 and digits < 5:
        return f"{float(f'{math.exp(log):.{digits}g}'):g}"
    if LOG_SMALLEST < log < LOG_LARGEST:
        return re.sub(r"e\+?(-?)0*", r"e\1", f"{math.exp(log):.{digits}g}")
    exponent = math.floor(log / LN10)
    return f"{10 ** (log / LN10 - exponent):.{digits}g}e{exponent}"


def finite(number: float | None) -> float | None:
    """A number as JSON can hold it."""
    return float(number) if number is not None and math.isfinite(number) else None


def from_log(log: float) -> float | None:
    """exp(log), or None past the float range."""
    return math.exp(log) if log == -math.inf or LOG_SMALLEST < log < LOG_LARGEST else None


def balls(array: Array) -> Array:
    """An array of high-precision numbers, from floats or from the midpoints of balls."""
    return np.array([arb(entry).mid() for entry in array.ravel().tolist()], dtype=object).reshape(array.shape)
