"""Graphs, from everything that can stand for one."""

import os
from collections.abc import Hashable, Iterable, Sequence
from functools import cached_property
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _adapters, _convert, _networkx
from ._errors import InputError
from ._homolog import Parts, PointSet

Attributes: TypeAlias = list[tuple[str, NDArray[np.float64] | list[str]]]


class Graph:
    """A checked graph, directed or not, with optional names, weights and attributes.

    `Graph(source)` takes a path; a NumPy, SciPy or PyTorch adjacency matrix; a pandas table of
    edges or of adjacency; a NetworkX or igraph graph; a PyTorch Geometric `Data`; or an RDKit
    molecule. An asymmetric matrix is a directed graph.
    """

    _parts: Parts
    #: Its attributes came with a file or a NetworkX graph, and were not asked for.
    _incidental: bool = False

    def __init__(self, source: Any) -> None:
        if isinstance(source, str | os.PathLike):
            source = Graph.read(source)
        if isinstance(source, Graph):
            vars(self).update(vars(source))
        elif _adapters.is_graph(source):
            self._parts, self.names = _adapters.convert(source)
            self._incidental = True
        else:
            self._parts = Parts.from_adjacency(_convert.reals(source, "adjacency matrix"))
            self.names = None

    @cached_property
    def names(self) -> _convert.Names:
        """Each node's name, by index, or None if the nodes have none."""
        names = self._parts.names()
        return None if names is None else tuple(names)

    @classmethod
    def _wrap(cls, parts: Parts, names: Sequence[Hashable] | None) -> "Graph":
        graph = cls.__new__(cls)
        graph._parts, graph.names = parts, None if names is None else tuple(names)
        return graph

    @classmethod
    def from_edges(
        cls,
        edges: Iterable[Any],
        *,
        n: int | None = None,
        weights: ArrayLike | None = None,
        labels: Iterable[Hashable] | None = None,
        features: ArrayLike | None = None,
        directed: bool = False,
        edge_labels: Iterable[Hashable] | None = None,
        edge_features: ArrayLike | None = None,
    ) -> "Graph":
        """Builds a graph from pairs of node indices, or of names.

        Args:
            edges: k pairs. Named nodes are numbered as they first appear. Repeats of an edge count
                once and their weights add up.
            n: The number of nodes, for indices. By default as many as the edges, labels or
                features need.
            weights: One for each edge. An edge of weight zero is no edge.
            labels: A category for each node. Only equal ones count as alike.
            features: A number, or a row of numbers, for each node. Near ones count as alike.
            directed: Whether an edge leads from its first node to its second.
            edge_labels: As `labels`, for each edge.
            edge_features: As `features`, for each edge.
        """
        edges = _convert.array(edges, "edges", 2) if hasattr(edges, "detach") else edges
        edges = edges.to_numpy() if hasattr(edges, "itertuples") else edges  # type: ignore[attr-defined]
        numeric = isinstance(edges, np.ndarray) and edges.dtype.kind in "iuf"
        rows: Any = edges if numeric else _convert.rows_of_two(edges, "edges")
        indices: dict[Hashable, int] = {}
        if not numeric and not all(
            isinstance(end, int | float | np.number) for row in rows for end in row
        ):
            rows = [[indices.setdefault(end, len(indices)) for end in row] for row in rows]
            if n not in (None, len(indices)):
                raise InputError(f"n: {n}, but the edges name {len(indices)} nodes; leave it out")
        pairs = _convert.index_pairs(rows, "edges")
        on_nodes = attributes(labels, features, "")
        if n is None:
            needed = int(pairs.max()) + 1 if len(pairs) else 0
            n = len(indices) or max([needed, *(len(values) for _, values in on_nodes)])
        parts = Parts.from_edges(
            _convert.count(n, "n"),
            pairs,
            None if weights is None else _convert.array(weights, "weights", 1, real=True),
            bool(directed),
            _networkx.as_text(indices),
            on_nodes,
            attributes(edge_labels, edge_features, "edge_"),
        )
        return cls._wrap(parts, list(indices) or None)

    @classmethod
    def from_points(
        cls,
        points: ArrayLike,
        *,
        features: ArrayLike | None = None,
        kind: Literal["delaunay", "knn", "complete"] = "delaunay",
        k: int = 8,
        weighted: bool = False,
    ) -> "Graph":
        """Joins near points by edges that carry their length.

        The graph does not depend on the position, rotation or units of the points.

        Args:
            points: One point in each row.
            features: A number, or a row of numbers, for each point.
            kind: "delaunay" triangulates the plane, and in other dimensions joins 8 neighbours.
                "knn" joins each point to its `k` nearest, and "complete" joins all.
            k: The number of neighbours for "knn".
            weighted: For "knn", gives each edge the weight exp(−distance²/σ²) instead of its
                length, where σ is the mean distance to the last neighbour.
        """
        if weighted and kind != "knn":
            raise InputError(f'weighted: it is not for {kind!r}; use kind="knn"')
        rows = _convert.array(points, "points", 2, real=True)
        point_set = PointSet.from_array(rows, attributes(None, features, ""))
        parts = Parts.from_points(point_set, kind, _convert.count(k, "k"), bool(weighted))
        return cls._wrap(parts, None)

    @classmethod
    def grid(cls, rows: int, columns: int) -> "Graph":
        """The pixels of an image, row by row, each with weighted edges to its 8 nearest."""
        shape = [_convert.count(rows, "rows"), _convert.count(columns, "columns")]
        return cls._wrap(Parts.grid(shape), None)

    @classmethod
    def read(
        cls,
        path: _convert.Path,
        *,
        nodes: _convert.Path | None = None,
        directed: bool | None = None,
        delimiter: str | None = None,
        header: bool | None = None,
        ignore: Iterable[str] = (),
        source: str | None = None,
        target: str | None = None,
        weight: str | None = None,
    ) -> "Graph":
        """Reads a graph in any of the formats of docs/files.md.

        Args:
            path: The file.
            nodes: A table with a name and then attributes for each node.
            directed: By default, an edge list is directed if some u,v and v,u differ in weight.
            delimiter: The character between cells. By default found from the file.
            header: Whether the first row names the columns. By default found from the file.
            ignore: The names of columns to leave out.
            source: The name of that column, if it is not a usual one. So are `target` and `weight`.
        """
        if delimiter is not None and len(delimiter.encode()) != 1:
            raise InputError(f"delimiter: {delimiter!r} is not allowed; use one ASCII character")
        ignored = [ignore] if isinstance(ignore, str) else list(ignore)
        roles = {"source": source, "target": target, "weight": weight}
        columns = [(role, name) for role, name in roles.items() if name is not None]
        table = (None if delimiter is None else ord(delimiter), header, ignored, columns)
        graph = cls.__new__(cls)
        graph._parts = Parts.read(path, nodes, directed, table)
        graph._incidental = nodes is None
        return graph

    @property
    def node_count(self) -> int:
        """The number of nodes."""
        return self._parts.node_count

    @property
    def edge_count(self) -> int:
        """The number of distinct edges."""
        return self._parts.edge_count

    @property
    def directed(self) -> bool:
        """Whether edges have a direction."""
        return self._parts.directed

    @property
    def edges(self) -> NDArray[np.int64]:
        """The k × 2 indices of each edge's ends."""
        return self._parts.arrays()[0]

    @property
    def weights(self) -> NDArray[np.float64] | None:
        """Each edge's weight, or None if they have none."""
        return self._parts.arrays()[1]

    @property
    def node_attributes(self) -> dict[str, NDArray[np.float64] | list[str]]:
        """By name: each node's category, or its row of numbers."""
        return dict(self._parts.arrays()[2])

    @property
    def edge_attributes(self) -> dict[str, NDArray[np.float64] | list[str]]:
        """The same for each edge."""
        return dict(self._parts.arrays()[3])

    def __repr__(self) -> str:
        kind = "directed" if self.directed else "undirected"
        return f"<Graph of {self.node_count} nodes and {self.edge_count} edges, {kind}>"


def attributes(labels: Iterable[Hashable] | None, features: Any, prefix: str) -> Attributes:
    found: Attributes = []
    if labels is not None:
        found.append((prefix + "labels", [_networkx.category(label) for label in labels]))
    if features is not None:
        flat = len(features) == 0 or np.ndim(next(iter(features))) == 0
        flat = getattr(features, "ndim", 1 if flat else 2) == 1
        rows = _convert.array(features, prefix + "features", 1 if flat else 2, real=True)
        found.append((prefix + "features", rows[:, None] if flat else rows))
    return found
