"""Quadratic assignment."""

from collections.abc import Sequence
from typing import Any

from . import _convert, _homolog
from ._device import Device, placed
from ._errors import InputError
from ._homolog import Matching


@placed
def qap(
    a: Any,
    b: Any,
    *,
    maximize: bool = False,
    linear: Any = None,
    seeds: _convert.Seeds | None = None,
    method: _convert.Method = "auto",
    time_limit: float | None = None,
    seed: int = 0,
    start: Any = None,
    device: Device | None = None,
) -> Matching:
    """Optimises the sum of a[i, j] * b[p(i), p(j)], plus the sum of linear[i, p(i)].

    Every item of the smaller side is matched. Tiny problems are solved exactly, and their status
    is "optimal".

    Args:
        a: A square matrix, dense or SciPy sparse.
        b: Another, of any size.
        maximize: Seeks the largest value instead of the least.
        linear: A matrix with a row for each of `a` and a column for each of `b`.
        seeds: Pairs of indices to keep, as a mapping or k × 2.
        method: As for `match`. "auto" breeds answers from FAQ, annealing and tabu search.
        time_limit: In seconds. "auto" uses them, unless it finds the same value again and again.
        seed: Of the random numbers.
        start: A non-negative matrix shaped like `linear`, for "auto", "faq" and "ipfp" to start at.

    >>> qap([[0, 5, 0], [5, 0, 1], [0, 1, 0]], [[0, 9, 2], [9, 0, 1], [2, 1, 0]]).objective
    14.0
    """
    return _homolog.qap(
        _convert.reals(a, "a"),
        _convert.reals(b, "b"),
        None if linear is None else _convert.reals(linear, "linear"),
        None if start is None else _convert.reals(start, "start"),
        _convert.seed_pairs(seeds),
        bool(maximize),
        _convert.search(method, time_limit, seed),
    )


def qap_file(
    path: _convert.Path,
    *,
    maximize: bool = False,
    method: _convert.Method = "auto",
    time_limit: float | None = None,
    seed: int = 0,
) -> Matching:
    """`qap` on a QAPLIB file, or on a sparse .dd file, where items may stay unmatched."""
    return _homolog.qap_file(path, bool(maximize), _convert.search(method, time_limit, seed))


def qap_affinity(
    K: Any,
    shape: Sequence[int],
    *,
    method: _convert.Method = "auto",
    time_limit: float | None = None,
) -> Matching:
    """Maximises x @ K @ x over the matchings x of the whole smaller side.

    Args:
        K: A dense or SciPy sparse affinity, laid out as pygmtools lays it out: the pair (i, a) has
            the index a * n1 + i, and the diagonal holds the node terms.
        shape: (n1, n2), the sizes of the two sides.
        method: As for `match`. "auto" runs RRWM and then IPFP.
        time_limit: Returns the best answer so far soon after this many seconds.
    """
    if len(shape) != 2:
        raise InputError(f"shape: {shape!r} is not allowed; give the two sizes (n1, n2)")
    sizes = [_convert.count(size, "shape") for size in shape]
    return _homolog.qap_affinity(
        _convert.reals(K, "K"), sizes, _convert.search(method, time_limit, 0)
    )
