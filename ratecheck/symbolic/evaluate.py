"""An expression's value: in logarithms on arrays for the search, and in high precision to confirm."""

from collections.abc import Callable, Mapping
from functools import lru_cache, reduce
from typing import Any

import numpy as np
import sympy
from flint import arb, ctx, fmpq

from ratecheck.numerics import BITS, Array, quietly

Signed = tuple[Any, Any]
"""A sign (1, -1, or NaN where undefined) and the logarithm of the magnitude."""
_Compiled = Callable[[Mapping[str, Array]], Signed]

_WHOLE = 1e-13
"""A count that went through exp(log(n)) is this close to a whole number."""
_LOG_NEGLIGIBLE = -40.0
"""Below e^-40, log(1 + x) is x to the last digit of a float."""
_GOOD_BITS = 128
_MOST_BITS = 64 * BITS
"""A value that cancellation leaves with fewer good bits is computed again, at up to this precision."""


@quietly
def signed_log(expr: sympy.Expr, logs: Mapping[str, Array]) -> Signed:
    """The sign and log-magnitude of `expr`, given the logarithms of its symbols. Nothing overflows or wraps."""
    return _compile(expr)(logs)


def log_value(expr: sympy.Expr, logs: Mapping[str, Array]) -> Array:
    """log(expr): -inf where it is 0 or below, NaN where it is undefined."""
    sign, log = signed_log(expr, logs)
    if isinstance(sign, float) and sign > 0:
        return np.array(log)
    return np.where(np.isnan(sign), np.nan, np.where((sign < 0) & ~np.isnan(log), -np.inf, log))


def _plain(value: Signed) -> Any:
    number = value[0] * np.exp(value[1])
    whole = np.round(number)
    return np.where(np.abs(number - whole) <= _WHOLE * np.abs(whole), whole, number)


def _signed(number: Any) -> Signed:
    return np.where(number < 0, -1.0, 1.0), np.log(np.abs(number))


def _add(a: Signed, b: Signed) -> Signed:
    alike = a[0] == b[0]
    if alike is True or (alike is not False and alike.all()):
        return a[0], np.logaddexp(a[1], b[1])
    top, gap = np.maximum(a[1], b[1]), -np.abs(a[1] - b[1])
    gap = np.where(np.isinf(top), -np.inf, gap)
    # log1p and expm1 keep (1 - eta mu)^R and 1 - (1 - eta mu)^K accurate when eta mu is tiny.
    opposite = np.where(gap < -1, np.log1p(-np.exp(gap)), np.log(-np.expm1(gap)))
    return np.where(a[1] >= b[1], a[0], b[0]), top + np.where(alike, np.log1p(np.exp(gap)), opposite)


def _sum(*terms: Signed) -> Signed:
    """From the largest down, so that H + 2 a - 2 b keeps its H where a = b is far larger."""
    if len(terms) > 2 and not all(isinstance(sign, float) and sign > 0 for sign, _ in terms):
        parts = np.array(np.broadcast_arrays(*(part for term in terms for part in term)))
        order = np.argsort(-parts[1::2], axis=0)
        terms = tuple(zip(*(np.take_along_axis(parts[i::2], order, axis=0) for i in (0, 1)), strict=True))
    return reduce(_add, terms)


def _power(base: Signed, exponent: Any) -> Signed:
    if isinstance(base[0], float) and base[0] > 0 and np.all(exponent):
        return 1.0, exponent * base[1]
    if isinstance(exponent, float) and exponent and not np.any(base[0] < 0):
        return base[0], exponent * base[1]
    parity = np.where(exponent % 1 == 0, 1 - 2 * (exponent % 2), np.nan)
    negative = (base[0] < 0) & (base[1] > -np.inf)
    return np.where(negative, parity, np.abs(base[0])), np.where(exponent == 0, 0.0, exponent * base[1])


def _log_one_plus(x: Signed) -> Signed:
    """log(1 + x), also where x is too small for a float."""
    sign, log = _OPERATIONS[sympy.log](_add((1.0, 0.0), x))
    negligible = x[1] < _LOG_NEGLIGIBLE
    return np.where(negligible, x[0], sign), np.where(negligible, x[1], log)


def _beside_one(expr: sympy.Expr) -> sympy.Expr | None:
    """x, if `expr` is log(1 + x)."""
    if expr.func is sympy.log and expr.args[0].is_Add and sympy.S.One in expr.args[0].args:
        return expr.args[0] - 1
    return None


def _pick(a: Signed, b: Signed, direction: int) -> Signed:
    first = (direction * _add(a, (-b[0], b[1]))[0] > 0) | np.isnan(a[0] * a[1])
    first &= ~np.isnan(b[0] + np.minimum(np.abs(b[1]), 1))
    return np.where(first, a[0], b[0]), np.where(first, a[1], b[1])


_OPERATIONS: dict[Any, Any] = {
    sympy.Add: _sum,
    sympy.Mul: lambda *factors: reduce(lambda a, b: (a[0] * b[0], a[1] + b[1]), factors),
    sympy.Pow: lambda base, exponent: _power(base, _plain(exponent)),
    sympy.exp: lambda x: (1.0, x[0] * np.exp(x[1])),
    sympy.log: lambda x: _signed(np.where(x[0] > 0, x[1], np.nan)),
    sympy.Abs: lambda x: (np.abs(x[0]), x[1]),
    sympy.ceiling: lambda x: _signed(np.ceil(_plain(x))),
    sympy.floor: lambda x: _signed(np.floor(_plain(x))),
    sympy.Min: lambda *items: reduce(lambda a, b: _pick(a, b, -1), items),
    sympy.Max: lambda *items: reduce(lambda a, b: _pick(a, b, 1), items),
}


@lru_cache(maxsize=4096)
def _compile(expr: sympy.Expr) -> _Compiled:
    if expr.is_Symbol:
        name = expr.name
        return lambda logs: (1.0, logs[name])
    if expr.is_number:
        value = precise_value(expr, {})
        constant = (-1.0 if value < 0 else 1.0), -np.inf if value.is_zero() else float(abs(value).log())
        return lambda _: constant
    if expr.is_Pow and expr.base.is_Symbol and expr.exp.is_number:
        name, exponent = expr.base.name, float(expr.exp)
        return lambda logs: (1.0, exponent * logs[name])
    if expr.is_Pow and expr.exp.is_Rational:
        base = _compile(expr.base)
        constant_exponent = float(expr.exp)
        return lambda logs: _power(base(logs), constant_exponent)
    if (small := _beside_one(expr)) is not None:
        inner = _compile(small)
        return lambda logs: _log_one_plus(inner(logs))
    operation, parts = _OPERATIONS[expr.func], [_compile(argument) for argument in expr.args]
    return lambda logs: operation(*(part(logs) for part in parts))


def precise_value(expr: sympy.Expr, values: Mapping[str, arb | fmpq]) -> arb:
    """A ball that contains the value of `expr`. It is not finite where the value is undefined."""
    bits = 2 * BITS
    while True:
        with ctx.workprec(bits):
            value = _ball(expr, values)
        if value.is_zero() or value.rel_accuracy_bits() >= _GOOD_BITS or bits >= _MOST_BITS:
            return value
        if not all(_is_exact(values[each.name]) for each in expr.free_symbols):
            return value  # More bits cannot mend what the values themselves leave open.
        bits = min(4 * bits, _MOST_BITS)


def _is_exact(value: arb | fmpq) -> bool:
    return isinstance(value, fmpq) or bool(value.is_exact())


def _ball(expr: sympy.Expr, values: Mapping[str, arb | fmpq]) -> arb:
    if expr.is_Symbol:
        return arb(values[expr.name])
    if (small := _beside_one(expr)) is not None:
        return _ball(small, values).log1p()
    if expr.is_Number:
        exact = sympy.Rational(expr)
        return arb(fmpq(int(exact.p), int(exact.q)))
    if expr.is_NumberSymbol:
        return arb.pi() if expr == sympy.pi else arb.const_e()
    parts = [_ball(argument, values) for argument in expr.args]
    if expr.is_Pow:
        return _ball_power(*parts)
    if expr.func in (sympy.ceiling, sympy.floor):
        whole = parts[0].unique_fmpz()
        if whole is not None:
            return arb(whole)
        return parts[0].ceil() if expr.func is sympy.ceiling else parts[0].floor()
    if expr.func in (sympy.Min, sympy.Max):
        return reduce(lambda a, b: _ball_pick(a, b, expr.func is sympy.Min), parts)
    if expr.is_Add or expr.is_Mul:
        return reduce(lambda a, b: a + b if expr.is_Add else a * b, parts)
    return abs(parts[0]) if expr.func is sympy.Abs else parts[0].exp() if expr.func is sympy.exp else parts[0].log()


def _ball_power(base: arb, exponent: arb) -> arb:
    if base.is_zero():
        return arb(0) if exponent > 0 else arb(1) if exponent.is_zero() else arb.pos_inf()
    if base.contains(arb(0)) and base.is_finite() and exponent > 0:
        return arb(0).union(base.abs_upper() ** exponent)
    return base**exponent


def _ball_pick(a: arb, b: arb, least: bool) -> arb:
    if a.is_finite() and b.is_finite():
        return a.min(b) if least else a.max(b)
    # 1/0 is infinite, and so is anything positive times it: min(1/H, 1/sigma) has a value at sigma = 0.
    return (a if a.is_finite() else b) if least and (a > 0 and b > 0) else arb.nan()
