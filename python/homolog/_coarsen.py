"""Graclus coarsening and pooling."""

from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _convert, _homolog
from ._errors import InputError
from ._graph import Graph
from ._spectral import Singles, like, signals


class Coarsening:
    """A graph and ever coarser versions of it. Level 0 is the graph itself."""

    def __init__(self, native: _homolog.Coarsening) -> None:
        self._native = native
        #: The number of real nodes on each level.
        self.sizes = native.sizes()

    def _level(self, level: int | None) -> int:
        return len(self.sizes) - 1 if level is None else _convert.count(level, "level")

    @cached_property
    def graphs(self) -> list[Graph]:
        """Each level's graph, whose weights are the sums of those between its clusters."""
        return [Graph._wrap(self._native.graph(level), None) for level in range(len(self.sizes))]

    @cached_property
    def parents(self) -> list[NDArray[np.int64]]:
        """For each level but the last, each node's parent on the next."""
        return [self._native.ancestors(level, level + 1) for level in range(len(self.sizes) - 1)]

    def assignment(self, level: int | None = None) -> NDArray[np.int64]:
        """For each node of the graph, its cluster on a level; by default on the last."""
        return self._native.ancestors(0, self._level(level))

    def clusters(self, level: int | None = None) -> list[list[int]]:
        """The nodes of the graph in each cluster of a level; by default of the last."""
        owners = self.assignment(level)
        found: list[list[int]] = [[] for _ in range(self.sizes[self._level(level)])]
        for node, owner in enumerate(owners.tolist()):
            found[owner].append(node)
        return found

    def order(self, level: int = 0) -> NDArray[np.int64]:
        """A level's nodes as leaves of binary trees: slot k's children are slots 2k and 2k + 1.

        Fake nodes fill the gaps. They are numbered from `sizes[level]` on.
        """
        return self._native.tree_order(self._level(level))

    def pool(
        self,
        x: ArrayLike,
        level: int | None = None,
        *,
        kind: Literal["max", "mean", "sum"] = "max",
        start: int = 0,
    ) -> Singles:
        """Takes a signal from the level `start` to `level`; by default to the last.

        `x` is nodes, nodes × channels, or signals × nodes × channels, without fake nodes.
        """
        x, axes = signals(x)
        return like(self._native.pool(x, self._level(start), self._level(level), kind), axes)

    def plot(self, path: _convert.Path, positions: ArrayLike | None = None) -> None:
        """Draws the levels as .png or .svg, at the nodes' `positions` or in a layout of its own."""
        rows = None if positions is None else _convert.array(positions, "positions", 2, real=True)
        if rows is not None and rows.shape[1] != 2:
            raise InputError(f"positions: it has the shape {rows.shape}; give nodes × 2")
        self._native.plot(path, None if rows is None else rows.tolist())

    def __repr__(self) -> str:
        return f"<Coarsening of {' → '.join(map(str, self.sizes))} nodes>"


def coarsen(graph: Any, levels: int = 1, *, seed: int = 0) -> Coarsening:
    """Merges pairs of neighbours `levels` times, by Graclus. No node is lost.

    >>> coarsen(Graph.from_edges([(0, 1), (2, 3)], n=5), 1).clusters()
    [[0, 1], [2, 3], [4]]
    """
    counts = _convert.count(levels, "levels"), _convert.count(seed, "seed")
    return Coarsening(_homolog.Coarsening(Graph(graph)._parts, *counts))
