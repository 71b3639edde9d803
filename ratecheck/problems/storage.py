"""Instance files."""

import re
from collections.abc import Mapping
from typing import Any

from ratecheck.errors import InputError, choose, located
from ratecheck.files import PathLike, read_json, validate
from ratecheck.problems import byzantine, data, interpolated, personalised
from ratecheck.problems.base import Instance, InstanceFile, Kinds
from ratecheck.problems.crowd import Crowd
from ratecheck.problems.finite_sum import FiniteSum
from ratecheck.problems.quadratic import Quadratic
from ratecheck.problems.repeated import Repeated
from ratecheck.problems.smooth import Smooth
from ratecheck.problems.vectors import Vectors


class _QuadraticFile(InstanceFile):
    hessians: Any
    optima: Any
    sigma: Any = 0.0
    x0: Any = None
    copies: Any = 1
    nu: Any = 0.0
    beta: Any = 0.0


class _CrowdFile(InstanceFile):
    hessians: Any
    optima: Any
    counts: Any
    sigma: Any = 0.0
    x0: Any = None
    nu: Any = 0.0
    beta: Any = 0.0


class _RepeatedFile(InstanceFile):
    block: Any
    repeats: Any
    nested = ("block",)


class _FiniteSumFile(InstanceFile):
    hessians: Any
    optima: Any
    weights: Any = None
    shifts: Any = None
    sigma: Any = 0.0
    x0: Any = None
    copies: Any = 1
    beta: Any = 0.0


class _SmoothFile(_QuadraticFile):
    bends: Any
    noise_shares: Any = None


class _VectorsFile(InstanceFile):
    vectors: Any
    f: Any
    counts: Any = None


_KINDS: Kinds = {
    "quadratic": (_QuadraticFile, Quadratic),
    "crowd": (_CrowdFile, Crowd),
    "repeated": (_RepeatedFile, Repeated),
    "finite-sum": (_FiniteSumFile, FiniteSum),
    "smooth": (_SmoothFile, Smooth),
    "vectors": (_VectorsFile, Vectors),
    **byzantine.KINDS,
    **data.KINDS,
    **interpolated.KINDS,
    **personalised.KINDS,
}

INSTANCE_MARK = re.compile(
    rb'\A\{\n  "format": \d+,\n  "kind": "(%s)",\n.*?\n {4,}\["?-?\d' % "|".join(_KINDS).encode(), re.DOTALL
)
"""How `Instance.save` starts a file: a key on each line, and rows of numbers on lines of their own.

An instance that was typed, or saved by `json.dump`, is laid out otherwise, and so counts as the user's.
"""


def instance_from_table(table: Any) -> Instance:
    header = {key: table[key] for key in ("format", "kind") if key in table} if isinstance(table, Mapping) else table
    kind = validate(InstanceFile, header).kind
    if kind in ("witness", "certificate"):
        raise InputError(f"is a {kind}, not an instance. Recheck it with `ratecheck verify`.")
    model, build = _KINDS[choose("kind", kind, _KINDS)]
    arguments = {key: value for key, value in validate(model, table) if key not in InstanceFile.model_fields}
    for key in model.nested:
        with located(key):
            arguments[key] = instance_from_table(arguments[key])
    return build(**arguments)


def load_instance(path: PathLike) -> Instance:
    """Read an instance from its JSON file."""
    with located(str(path)):
        return instance_from_table(read_json(path))
