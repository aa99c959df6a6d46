"""Matching many inputs at once."""

import os
from collections.abc import Hashable, Iterable, Sequence
from functools import cached_property
from typing import Any, Literal

import numpy as np

from . import _adapters, _convert, _homolog
from ._collection import one_graph
from ._errors import InputError
from ._homolog import Matching
from ._match import point_set


class ManyMatching:
    """The items of all inputs in groups, each with at most one item of an input."""

    def __init__(
        self, native: _homolog.ManyMatching, names: Iterable[Sequence[Hashable] | None]
    ) -> None:
        self._native = native
        self._names = [None if own is None else tuple(own) for own in names]
        #: For each input, each item's group.
        self.labels = native.groups()
        #: For each input, the probability that each item is in the right group. None for costs.
        self.confidence = native.confidence()
        #: The sum of those probabilities, or for a .dd file the total cost.
        self.objective, self.status = native.report()

    @cached_property
    def groups(self) -> list[dict[int, Hashable]]:
        """For each group, the name of its item in each input that has one."""
        found: dict[int, dict[int, Hashable]] = {}
        for k, (labels, names) in enumerate(zip(self.labels, self._names, strict=True)):
            for item, label in enumerate(labels.tolist()):
                found.setdefault(label, {})[k] = item if names is None else names[item]
        return list(found.values())

    def between(self, i: int, j: int) -> Matching:
        """The items of inputs `i` and `j` that share a group."""
        ends = _convert.count(i, "i"), _convert.count(j, "j")
        names = [self._names[end] if end < len(self._names) else None for end in ends]
        return self._native.between(*ends, names)

    def __repr__(self) -> str:
        sizes = f"{len(self.labels)} inputs in {len(self.groups)} groups"
        return f"<ManyMatching of {sizes}, {self.status}>"


def _is_points(source: Any) -> bool:
    shape = np.shape(source) if isinstance(source, np.ndarray | list | tuple) else ()
    return len(shape) == 2 and shape[0] != shape[1]


def match_many(
    graphs: Iterable[Any] | _convert.Path,
    *,
    kind: Literal["graphs", "points"] | None = None,
    partial: bool = False,
    method: _convert.Method = "auto",
    time_limit: float | None = None,
    seed: int = 0,
) -> ManyMatching:
    """Finds what corresponds across many graphs or point sets, consistently round every cycle.

    Args:
        graphs: Graphs or point sets, or the path of a collection or of a multi-graph .dd file.
        kind: By default the inputs are points if some is an array that is not square.
        partial: Leaves nodes alone that probably have no partner. Outlying points always are.
        method: As for `match`.
        time_limit: Returns the best answer so far soon after this many seconds.
        seed: Of the random numbers.

    >>> from homolog import Graph
    >>> paths = [Graph.from_edges([(a, b), (b, c)], directed=True) for a, b, c in ("abc", "zyx")]
    >>> match_many(paths).groups
    [{0: 'a', 1: 'z'}, {0: 'b', 1: 'y'}, {0: 'c', 1: 'x'}]
    """
    if kind not in (None, "graphs", "points"):
        raise InputError(f'kind: {kind!r} is not allowed; use "graphs" or "points"')
    if not isinstance(graphs, Iterable | os.PathLike) or _adapters.is_graph(graphs):
        raise _convert.wrong_type(graphs, "graphs", "give a list of graphs or of point sets")
    sources = [graphs] if isinstance(graphs, str | os.PathLike) else list(graphs)
    settings = bool(partial), _convert.search(method, time_limit, seed)
    if kind == "points" or (kind is None and any(map(_is_points, sources))):
        sets = [point_set(source, f"graphs[{k}]") for k, source in enumerate(sources)]
        found = _homolog.ManyMatching.of_points(sets, *settings)
        return ManyMatching(found, [own.names() for own in sets])
    if all(isinstance(source, str | os.PathLike) for source in sources):
        return ManyMatching(*_homolog.ManyMatching.of_files(sources, *settings))
    built = []
    try:
        for source in sources:
            built.append(one_graph(source))
    except InputError as error:
        raise type(error)(f"graphs[{len(built)}]: {error}") from None
    found = _homolog.ManyMatching.of_graphs([graph._parts for graph in built], *settings)
    return ManyMatching(found, [graph.names for graph in built])
