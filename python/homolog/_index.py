"""Searching a collection."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _convert, _homolog
from ._collection import Collection, Graphs, native, one_graph, opened
from ._device import Device, placed
from ._distance import Costs, prices
from ._errors import InputError
from ._stored import reduced


@dataclass(frozen=True)
class Neighbours:
    """The nearest graphs in order, and among equals the earliest."""

    indices: NDArray[np.int64]
    distances: NDArray[np.float64]
    #: "time_limit" if a search by edit distance may have missed nearer graphs, else "optimal".
    status: str
    _index: _homolog.Index = field(repr=False)

    @property
    def names(self) -> list[str]:
        return self._index.names(self.indices.tolist())


def _network(model: Any, argument: str) -> _homolog.Gmn:
    if isinstance(model, str | os.PathLike):
        return _homolog.Gmn.load(model)
    found = getattr(model, "_model", None)
    if not isinstance(found, _homolog.Gmn):
        raise InputError(f"{argument}: {model!r} is not allowed; use a homolog.nn.GMN or its path")
    return found


def _codes(codes: Any) -> NDArray[Any]:
    rows = np.asarray(codes)
    if rows.ndim != 2 or (rows.dtype.kind not in "bf" and rows.dtype != np.uint8):
        cure = "give rows of floats, of bools, or of uint8 with eight bits each"
        raise InputError(f"codes: they are {rows.dtype} of the shape {rows.shape}; {cure}")
    if rows.dtype == bool:
        return np.packbits(rows, axis=1)
    return np.require(rows, np.float32 if rows.dtype.kind == "f" else np.uint8, "A")


def given_names(graphs: Any, names: Iterable[Any] | None) -> list[str] | None:
    own = graphs._native.given_names() if isinstance(graphs, Collection) else None
    return own if names is None else [str(name) for name in names]


class Index:
    """A collection that can be searched. Make one with `build`, `from_codes` or `load`.

    >>> from homolog import Graph
    >>> paths = [Graph.from_edges([(k, k + 1) for k in range(n)]) for n in (1, 5, 3)]
    >>> found = Index.build(paths).search(Graph.from_edges([(0, 1), (1, 2), (2, 3), (3, 0)]), k=2)
    >>> found.indices.tolist(), found.distances.tolist()
    ([2, 0], [1.0, 5.0])
    """

    def __init__(self, index: _homolog.Index) -> None:
        if not isinstance(index, _homolog.Index):
            raise InputError("Index: it is not called itself; use Index.build or Index.load")
        self._index = index

    @classmethod
    @placed
    def build(
        cls,
        graphs: Graphs,
        *,
        model: Any = None,
        binary: bool = False,
        costs: Costs | None = None,
        names: Iterable[Any] | None = None,
        device: Device | None = None,
    ) -> "Index":
        """Indexes graphs: a list, a `Collection`, or its path.

        Args:
            model: An embedding `homolog.nn.GMN` or its path, which the index keeps. Without one,
                a search gives the true nearest graphs by edit distance.
            binary: Keeps only the signs of the model's vectors.
            costs: Of the edits, as for `distance`.
            names: One for each graph. By default those of the collection, or their indices.
        """
        if (binary and model is None) or (costs and model is not None):
            raise InputError("model: binary needs one, and costs need none; leave one of them out")
        network = None if model is None else _network(model, "model")
        index = cls(_homolog.Index(network, bool(binary), _convert.options(**prices(costs))))
        index.add(graphs, names=names)
        return index

    @classmethod
    def from_codes(cls, codes: ArrayLike) -> "Index":
        """Indexes rows of floats, of bools, or of bits packed into uint8, instead of graphs."""
        return cls(_homolog.Index.of_codes(_codes(codes)))

    @classmethod
    def load(cls, path: _convert.Path, *, model: Any = None) -> "Index":
        """Opens a saved index. It is refused if `model` is given and is not its own."""
        index = cls(_homolog.Index.load(path))
        index._check(model)
        return index

    def __reduce__(self) -> tuple[Any, ...]:
        return reduced(self)

    def save(self, path: _convert.Path) -> None:
        """Writes the graphs, the codes and the model as one file, whole or not at all."""
        self._index.save(path)

    def _check(self, model: Any) -> None:
        if model is not None:
            self._index.check_model(_network(model, "model"))

    @placed
    def add(
        self, graphs: Any, *, names: Iterable[Any] | None = None, device: Device | None = None
    ) -> None:
        """Appends graphs, or codes, which get the next indices."""
        _, takes_graphs, directed, _ = self._index.facts()
        if not takes_graphs:
            return self._index.add_codes(_codes(graphs))
        graphs = opened(graphs, directed)
        return self._index.add(native(graphs, "graphs", directed), given_names(graphs, names), None)

    def search(self, query: Any, k: int = 10, **options: Any) -> Neighbours:
        """The `k` nearest to one graph or code. The options are those of `search_batch`."""
        _, takes_graphs, directed, _ = self._index.facts()
        queries = [one_graph(query, directed)] if takes_graphs else np.asarray(query)[None]
        return self.search_batch(queries, k, **options)[0]

    @placed
    def search_batch(
        self, queries: Any, k: int = 10, *, model: Any = None, rerank: Any = None, **options: Any
    ) -> list[Neighbours]:
        """`search` for many queries at once, which is faster.

        Args:
            queries: Graphs as for `build`, or rows of codes.
            k: How many to find for each.
            model: Refused unless it is the model that the index was built with.
            rerank: A matching `homolog.nn.GMN` or its path, which orders the nearest `candidates`
                again. A distance is then its negated similarity.
            **options: `candidates` (100), and `time_limit` (60) in seconds for each query of a
                search by edit distance.
        """
        self._check(model)
        k, (_, takes_graphs, directed, _) = _convert.count(k, "k"), self._index.facts()
        if takes_graphs or rerank is not None:
            if "time_limit" in options:
                options["time_limit"] = _convert.seconds(options["time_limit"])
            settings = _convert.options(k=k, **options)
            network = None if rerank is None else _network(rerank, "rerank")
            found = self._index.search(native(queries, "queries", directed), network, settings)
        else:
            found = self._index.search_codes(_codes(queries), k)
        indices, values, statuses = found
        shape = len(statuses), min(k, len(indices) // max(len(statuses), 1))
        rows = zip(indices.reshape(shape), values.reshape(shape), statuses, strict=True)
        return [Neighbours(*row, self._index) for row in rows]

    def __len__(self) -> int:
        return self._index.facts()[0]

    def __repr__(self) -> str:
        return f"<Index of {len(self)}, searched by {self._index.facts()[3]}>"
