"""The searches of one claim on several cores, with the same results as on one.

Each family has a random stream of its own, so it does not matter where its search runs, or when. This process takes
the families from the first, and spare processes take them from the last. It never waits for a search that none of
them has begun, so a short check loses nothing while they start.
"""

import pickle
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from io import BytesIO
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import sympy

from ratecheck import clock
from ratecheck.evidence.witness import Witness
from ratecheck.search.landscape import Landscape

if TYPE_CHECKING:
    from ratecheck.workers import Spares

Outcome = TypeVar("Outcome")

_POLL_SECONDS = 0.1
_SPARES: ContextVar["Spares | None"] = ContextVar("spares", default=None)


@contextmanager
def on_cores(count: int) -> Iterator[None]:
    """Lets the checks inside use so many cores."""
    from ratecheck.workers import spares

    with spares(count - 1, _load) as started:
        token = _SPARES.set(started)
        try:
            yield
        finally:
            _SPARES.reset(token)


def _load() -> None:
    """What takes a new process a second or two."""
    import ratecheck.engines.closed_form.compiled  # noqa: F401


def each(
    search: Callable[..., Outcome], landscapes: Sequence[Landscape], random: np.random.Generator, **options: Any
) -> Iterator[Outcome]:
    """`search(landscape, random=..., **options)` for each landscape in turn. Those not asked for leave no trace."""
    searches = [partial(search, random=stream, **options) for stream in random.spawn(len(landscapes))]
    elsewhere: dict[int, Future[bytes | None]] = {}
    if spares := _SPARES.get():
        for index in reversed(range(1, len(landscapes))):
            job = pickle.dumps((searches[index], landscapes[index].claim, landscapes[index].family))
            elsewhere[index] = spares.submit(_search_elsewhere, job)
    try:
        for index, landscape in enumerate(landscapes):
            clock.begins(f"searching {landscape.family.description}")
            sent = _awaited(elsewhere[index]) if index in elsewhere else None
            yield searches[index](landscape) if sent is None else _received(sent, landscape)
    finally:
        for future in elsewhere.values():
            future.cancel()


def _awaited(future: "Future[bytes | None]") -> bytes | None:
    if future.cancel():
        return None
    while not wait([future], _POLL_SECONDS).done:
        clock.tick()
    return future.result()


class _HoldsAWitnessError(Exception):
    """Its balls cannot be pickled. The process that asked finds it again."""


def _search_elsewhere(job: bytes) -> bytes | None:
    with sympy.evaluate(False):  # SymPy would otherwise simplify each formula as it is unpickled.
        search, claim, family = pickle.loads(job)
    landscape = Landscape(claim, family)
    outcome = search(landscape)

    class Packer(pickle.Pickler):
        def persistent_id(self, part: Any) -> str | None:
            if isinstance(part, Witness):
                raise _HoldsAWitnessError
            return "landscape" if part is landscape else None

    packed = BytesIO()
    try:
        Packer(packed).dump((outcome, landscape.trials, landscape.admissible, landscape.dimension))
    except _HoldsAWitnessError:
        return None
    return packed.getvalue()


def _received(sent: bytes, landscape: Landscape) -> Any:
    """The outcome, as if the search had run on this very landscape."""

    class Unpacker(pickle.Unpickler):
        def persistent_load(self, _name: str) -> Landscape:
            return landscape

    with sympy.evaluate(False):
        outcome, trials, admissible, dimension = Unpacker(BytesIO(sent)).load()
    landscape.count_also(trials, admissible, dimension)
    return outcome
