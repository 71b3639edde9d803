"""Instances with an adversary."""

from typing import Any

from ratecheck.problems.base import InstanceFile, Kinds
from ratecheck.problems.byzantine.attacked import AttackedClients, AttackedWorkers
from ratecheck.problems.byzantine.floored import FlatAndSteep
from ratecheck.problems.byzantine.means import Means
from ratecheck.problems.byzantine.two_worlds import TwoWorlds


class _AttackedFile(InstanceFile):
    attack: str
    strength: Any = 1.0


class _WorkersFile(_AttackedFile):
    nested = ("problem",)
    problem: dict[str, Any]
    radius: Any = None


class _ClientsFile(_AttackedFile):
    nested = ("problem",)
    problem: dict[str, Any]
    f: Any


class _MeansFile(_AttackedFile):
    means: Any
    f: Any
    sigma: Any = None


class _TwoWorldsFile(InstanceFile):
    slope: Any
    V: Any
    D: Any = 1.0
    mu: Any = 0.0


class _FlatAndSteepFile(InstanceFile):
    mu: Any
    H: Any
    V: Any
    D: Any = 1.0


KINDS: Kinds = {
    AttackedWorkers.kind: (_WorkersFile, AttackedWorkers),
    AttackedClients.kind: (_ClientsFile, AttackedClients),
    Means.kind: (_MeansFile, Means),
    TwoWorlds.kind: (_TwoWorldsFile, TwoWorlds),
    FlatAndSteep.kind: (_FlatAndSteepFile, FlatAndSteep),
}
