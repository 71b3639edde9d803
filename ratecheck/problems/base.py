"""What every instance offers."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar

from flint import arb
from pydantic import BaseModel, ConfigDict

from ratecheck.files import PathLike, write_json


class Instance(ABC):
    """A problem that an algorithm runs on."""

    has_a_floor: ClassVar[bool] = False
    """Whether the error that is given for it is a floor on the true one, and comes from no run."""

    @abstractmethod
    def constants(self) -> dict[str, float]:
        """The constants of the setting's notation, as measured on this instance."""

    @abstractmethod
    def precise_constants(self) -> dict[str, arb]:
        """The same in high precision, by another route. Meant for the small instances in witnesses."""

    @abstractmethod
    def to_table(self) -> dict[str, Any]:
        """The content of its JSON file."""

    @abstractmethod
    def rounded(self, digits: int) -> Instance:
        """The instance with every number cut to so many significant digits."""

    def smaller(self) -> list[Callable[[Any], Instance]]:
        """Ways to drop a part, such as a coordinate or a client. Each applies to any instance of this shape."""
        return []

    def check_small(self) -> None:  # noqa: B027
        """Raise InputError if `precise_constants` would take minutes."""

    def to_arrays(self) -> dict[str, Any]:
        """The content of its file, in which a large table may stay an array."""
        return self.to_table()

    def save(self, path: PathLike) -> None:
        """Write the JSON file that `load_instance` and the commands read."""
        write_json(path, self.to_arrays())

    def __repr__(self) -> str:
        """With the sizes that it has. Its constants may take seconds to measure."""
        sizes = [f"{name}={getattr(self, name):g}" for name in ("M", "d", "n", "f", "sigma") if hasattr(self, name)]
        return f"<{' '.join([type(self).__name__, *sizes])}>"


class InstanceFile(BaseModel):
    """The keys of a file. Their values are checked by the instance, which Python callers reach directly."""

    model_config = ConfigDict(extra="forbid")
    format: int = 1
    kind: str = "quadratic"
    nested: ClassVar[tuple[str, ...]] = ()
    """The keys that hold a whole instance."""


Kinds = dict[str, tuple[type[InstanceFile], Callable[..., Instance]]]
"""For each `kind`, the keys of its file and what builds the instance from them."""
