"""Graph Matching Networks."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _convert, _homolog, _networkx
from ._collection import Collection, Graphs, native, one_graph, opened
from ._device import Device, placed
from ._errors import InputError
from ._homolog import History
from ._model import Model


class GMN(Model):
    """Learns how alike graphs are (Li, Gu, Dullien, Vinyals and Kohli, ICML 2019).

    Args:
        in_features: The number of features on each node. Labels need none.
        cross_attention: The matching model, which scores pairs. Without it, the embedding model,
            whose vectors can be indexed.
        directed: Whether the direction of an edge matters.
        **options: `width`, `out_features`, `rounds`, `aggregation`, `update`, `similarity`, `loss`,
            `seed` and others; see docs/similarity.md.

    >>> from homolog import Graph
    >>> rings = [Graph.from_edges([(k, (k + 1) % n) for k in range(n)]) for n in (5, 6, 7)]
    >>> stars = [Graph.from_edges([(0, k) for k in range(1, n)]) for n in (5, 6, 7)]
    >>> model = GMN(cross_attention=False)
    >>> history = model.fit(rings + stars, "rrrsss", steps=20)
    >>> alike, unlike = model.similarity([(rings[0], rings[2]), (rings[0], stars[0])])
    >>> bool(alike > unlike)
    True
    """

    _model: _homolog.Gmn

    def __init__(
        self,
        in_features: int = 0,
        cross_attention: bool = True,
        directed: bool = False,
        *,
        device: Device = "cpu",
        **options: Any,
    ) -> None:
        text = _convert.options(in_features=in_features, directed=bool(directed), **options)
        self._model = _homolog.Gmn.random(bool(cross_attention), text)
        self.to(device)

    @classmethod
    def load(cls, source: _convert.Path, *, device: Device = "cpu") -> "GMN":
        """Loads a model or a checkpoint, by its path or its name on the Hugging Face hub."""
        model = cls.__new__(cls)
        model._model = _homolog.Gmn.load(source)
        return model.to(device)

    def _examples(
        self,
        graphs: "Graphs | None" = None,
        labels: Iterable[Any] | None = None,
        pairs: Iterable[Any] | None = None,
        triplets: Iterable[Any] | None = None,
    ) -> Any:
        if sum(given is not None for given in (labels, pairs, triplets)) > 1:
            raise InputError("labels, pairs and triplets: several are given; use one of them")
        directed = self.options["directed"]
        # Without a list of graphs, pairs and triplets hold the graphs themselves.
        known: dict[int, tuple[int, Any]] = {}

        def index(item: Any, argument: str) -> int:
            if graphs is None:
                return known.setdefault(id(item), (len(known), item))[0]
            return _convert.count(item, argument)

        def rows(given: Iterable[Any], argument: str) -> Iterator[tuple[Any, ...]]:
            for k, row in enumerate(map(tuple, given)):
                if len(row) != 3:
                    raise InputError(f"{argument}[{k}]: it has {len(row)} items; give three")
                yield row

        if pairs is not None:
            marked = rows(pairs, "pairs")
            pairs = [([index(a, "pairs"), index(b, "pairs")], bool(s > 0)) for a, b, s in marked]
        if triplets is not None:
            triplets = [[index(g, "triplets") for g in row] for row in rows(triplets, "triplets")]
        source = opened(
            [item for _, item in known.values()] if graphs is None else graphs, directed
        )
        if isinstance(labels, str) and isinstance(source, Collection):
            labels = source.field(labels)
        texts = None if labels is None else [_networkx.category(label) for label in labels]
        return native(source, "graphs", directed), texts, pairs, triplets

    @placed
    def fit(
        self,
        graphs: "Graphs | None" = None,
        labels: Iterable[Any] | None = None,
        *,
        pairs: Iterable[Any] | None = None,
        triplets: Iterable[Any] | None = None,
        validation: tuple[Any, ...] | Mapping[str, Any] | None = None,
        time_limit: float | None = None,
        progress: bool = True,
        **options: Any,
    ) -> History:
        """Trains from the current weights. With only `graphs`, it learns from random edits of them.

        Args:
            graphs: A list of graphs, a `Collection`, or its path.
            labels: One for each graph; equal ones mean similar. For a collection, a field's name.
            pairs: `(a, b, is_similar)`, with indices of `graphs`, or without those with graphs.
            triplets: `(anchor, similar, dissimilar)`, likewise.
            validation: The arguments of `evaluate`, as a tuple or a mapping. Its AUC is recorded.
            time_limit: In seconds. Unless `steps` end it sooner, the run fills this time.
            progress: Shows a bar if standard error is a terminal.
            **options: `steps`, `batch_size`, `learning_rate`, `checkpoint` and others; see
                docs/learning.md.
        """
        held_out = None
        if isinstance(validation, Mapping):
            held_out = self._examples(**validation)
        elif validation is not None:
            held_out = self._examples(*(validation if type(validation) is tuple else [validation]))
        examples = self._examples(graphs, labels, pairs, triplets)
        settings = _convert.options(
            **{k: v for k, v in options.items() if (k, v) != ("steps", None)}
        )
        return self._model.fit(
            examples, held_out, _convert.seconds(time_limit), settings, bool(progress)
        )

    @placed
    def evaluate(
        self,
        graphs: "Graphs | None" = None,
        labels: Iterable[Any] | None = None,
        *,
        pairs: Iterable[Any] | None = None,
        triplets: Iterable[Any] | None = None,
        seed: int = 0,
        device: Device | None = None,
    ) -> dict[str, float]:
        """The "auc", and where they apply the "triplet_accuracy", "recall@1" and "recall@10"."""
        examples = self._examples(graphs, labels, pairs, triplets)
        return self._model.evaluate(examples, _convert.count(seed, "seed"))

    @placed
    def embed(self, graphs: Graphs, *, device: Device | None = None) -> NDArray[np.float32]:
        """A vector for each graph. Only the embedding model has them."""
        return self._model.embed(native(graphs, "graphs", self.options["directed"]))

    @placed
    def similarity(
        self, pairs: Iterable[tuple[Any, Any]], *, device: Device | None = None
    ) -> NDArray[np.float32]:
        """For each pair of graphs, a score that is higher the more alike they are."""
        graphs = [graph for pair in _convert.rows_of_two(pairs, "pairs") for graph in pair]
        return self._model.similarity(native(graphs, "graphs", self.options["directed"]))

    @placed
    def attention(
        self, a: Any, b: Any, *, plot: _convert.Path | None = None, device: Device | None = None
    ) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """The matching model's last attention: from the nodes of `a` to those of `b`, and back.

        With `plot`, also draws it as .png or .svg, and marks the nodes that differ.
        """
        left, right = (one_graph(graph, self.options["directed"])._parts for graph in (a, b))
        there, back = self._model.attention(left, right, plot)
        return there, back

    def __repr__(self) -> str:
        text = "GMN({in_features}, cross_attention={cross_attention}, directed={directed})"
        return text.format(**self.options)
