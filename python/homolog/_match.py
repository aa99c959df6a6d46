"""Matching graphs and point sets."""

import os
from typing import Any

from numpy.typing import ArrayLike

from . import _convert, _homolog
from ._device import Device, placed
from ._errors import InputError
from ._graph import Graph
from ._homolog import Matching, PointSet


@placed
def match(
    a: Any,
    b: Any,
    *,
    method: _convert.Method = "auto",
    directed: bool | None = None,
    seeds: _convert.Seeds | None = None,
    similarity: Any = None,
    partial: bool = False,
    time_limit: float | None = None,
    seed: int = 0,
    progress: bool | None = None,
    device: Device | None = None,
) -> Matching:
    """Finds which nodes of two graphs correspond, with a confidence for each pair.

    Weights and attributes are used. The objective is the sum of a[i, j] * b[p(i), p(j)] over the
    adjacency matrices.

    Args:
        a: A `Graph`, or anything that `Graph(...)` takes.
        b: The same. It may have another size.
        method: "auto", "spectral", "rrwm", "ipfp", "faq" or "softassign", or a mapping of "name"
            and that solver's options.
        directed: Overrides the direction of both graphs.
        seeds: Pairs to keep: a mapping or pairs of names, or a k × 2 integer array of indices.
        similarity: A dense or sparse matrix, higher for more alike pairs, on any scale.
        partial: Leaves nodes unmatched that probably have no partner.
        time_limit: Returns the best answer so far soon after this many seconds.
        seed: Of the random numbers. The answer does not depend on the number of threads.
        progress: Shows a bar if standard error is a terminal. By default for large graphs.
        device: "gpu" runs softassign there.

    Raises:
        InputError: An input cannot be used, or the work would not fit in memory.

    >>> path = [[0, 1, 0], [0, 0, 1], [0, 0, 0]]
    >>> match(path, [[0, 0, 0], [1, 0, 0], [0, 1, 0]]).pairs.tolist()
    [[0, 2], [1, 1], [2, 0]]
    """
    left, right = _graph(a, "a"), _graph(b, "b")
    return _homolog.match_graphs(
        [left._parts, right._parts],
        [left.names, right.names],
        [left._incidental, right._incidental],
        None if directed is None else bool(directed),
        _convert.seed_pairs(seeds, (left.names, right.names)),
        None if similarity is None else _convert.reals(similarity, "similarity"),
        bool(partial),
        _convert.search(method, time_limit, seed),
        left.node_count > 20_000 if progress is None else bool(progress),
    )


def _graph(source: Any, argument: str) -> Graph:
    try:
        return Graph(source)
    except InputError as error:
        raise type(error)(f"{argument}: {error}") from None


def match_points(
    a: ArrayLike | _convert.Path,
    b: ArrayLike | _convert.Path,
    *,
    method: _convert.Method = "auto",
    partial: bool | None = None,
    time_limit: float | None = None,
    seed: int = 0,
) -> Matching:
    """Finds which points of two sets correspond, under any rotation, shift and units.

    The result has a confidence for each pair and a `.transform`. Its objective is the root mean
    square distance between the transformed left points and their partners.

    Args:
        a: An array with one point in each row, or the path of a table or .npy file.
        b: The same, with as many columns.
        method: As for `match`. A named solver runs on the Delaunay graphs of the points.
        partial: Leaves points unmatched that probably have no partner. By default "auto" does,
            and a named method does not.
        time_limit: Returns the best answer so far soon after this many seconds.
        seed: Of the random numbers.

    >>> match_points([[0, 0], [4, 0], [0, 1], [3, 3]], [[0, 8], [-2, 0], [0, 0], [-6, 6]]).mapping
    {0: 2, 1: 0, 2: 1, 3: 3}
    """
    left, right = point_set(a, "a"), point_set(b, "b")
    names = [None if side is None else tuple(side) for side in (left.names(), right.names())]
    search = _convert.search(method, time_limit, seed)
    return _homolog.match_points(
        left, right, names, None if partial is None else bool(partial), search
    )


def point_set(source: Any, argument: str) -> PointSet:
    if isinstance(source, str | os.PathLike):
        return PointSet.read(source)
    rows = _convert.array(source, argument, 2, real=True)
    try:
        return PointSet.from_array(rows, [])
    except InputError as error:
        raise InputError(f"{argument}: {error}") from None
