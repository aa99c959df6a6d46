"""ChebNet."""

import numbers
import os
from collections.abc import Iterable
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _adapters, _convert, _homolog, _networkx
from ._coarsen import Coarsening
from ._collection import Collection, native, opened
from ._device import Device, placed
from ._errors import InputError
from ._graph import Graph
from ._homolog import History
from ._model import Model


def _is_graph(value: Any) -> bool:
    return (
        isinstance(value, Graph) or _adapters.is_graph(value) and not hasattr(value, "itertuples")
    )


class ChebNet(Model):
    """Classifies by spectral filters (Defferrard, Bresson and Vandergheynst, NeurIPS 2016).

    Args:
        graph: The graph that all signals lie on. The model keeps it.
        classes: Their number. By default as many as the first examples have.
        task: What gets a class: "signals", the default with a graph; "graphs", the default
            without; or "nodes".
        **options: `channels`, `order`, `pool`, `dense`, `dropout`, `seed` and others; see
            docs/chebnet.md. For signals, the defaults are the paper's MNIST network.

    >>> rings = [Graph.from_edges([(k, (k + 1) % n) for k in range(n)]) for n in (5, 6, 7)]
    >>> stars = [Graph.from_edges([(0, k) for k in range(1, n)]) for n in (5, 6, 7)]
    >>> model = ChebNet()
    >>> history = model.fit(rings + stars, ["ring"] * 3 + ["star"] * 3)
    >>> model.predict([stars[0], rings[0]]).tolist()
    ['star', 'ring']
    """

    _model: _homolog.ChebNet

    def __init__(
        self,
        graph: Any = None,
        classes: int | None = None,
        *,
        task: Literal["signals", "nodes", "graphs"] | None = None,
        device: Device = "cpu",
        **options: Any,
    ) -> None:
        parts = None if graph is None else Graph(graph)._parts
        kind = task or ("graphs" if graph is None else "signals")
        text = _convert.options(classes=classes, **options)
        self._model = _homolog.ChebNet.random(kind, parts, text)
        self.to(device)

    @classmethod
    def load(cls, source: _convert.Path, *, device: Device = "cpu") -> "ChebNet":
        """Loads a model or a checkpoint, by its path or its name on the Hugging Face hub."""
        model = cls.__new__(cls)
        model._model = _homolog.ChebNet.load(source)
        return model.to(device)

    def _inputs(self, x: Any) -> Any:
        options = self.options
        if _is_graph(x) and options["task"] == "nodes":
            x = [x]
        is_listed = isinstance(x, list | tuple) and len(x) > 0 and _is_graph(x[0])
        is_stored = isinstance(x, Collection | str | os.PathLike)
        if options["graph"] is None or is_listed or is_stored:
            if getattr(x, "ndim", None) == 2:
                raise InputError("x: the model has no graph; give graphs, or make it with one")
            return native(x, "x")
        return _convert.singles(x, "x")

    def _examples(self, x: Any, y: Any = "label", mask: ArrayLike | None = None) -> Any:
        x = opened(x)
        if isinstance(y, str):
            if not isinstance(x, Collection):
                raise InputError("y: only a collection has fields; give a label for each example")
            y = x.field(y)
        if hasattr(y, "__array__"):
            y = np.asarray(y)
            if y.ndim != 1 and self.options["task"] != "nodes" and y.size != len(y):
                raise InputError(f"y: it has the shape {y.shape}; give one label for each example")
            y = y.ravel().tolist()
        labels = [None if label is None or label != label else label for label in y]
        if mask is not None:
            try:
                kept = np.zeros(len(labels), bool)
                kept[np.ravel(mask)] = True
            except IndexError as error:
                raise InputError(f"mask: {error}; give a boolean for each label") from None
            labels = [label if keep else None for label, keep in zip(labels, kept, strict=True)]
        known = {label for label in labels if label is not None}
        whole = all(isinstance(k, numbers.Real) and k % 1 == 0 for k in known)
        names = {k: str(int(k)) if whole else _networkx.category(k) for k in known}
        return self._inputs(x), [names.get(label) for label in labels], whole

    @placed
    def fit(
        self,
        x: Any,
        y: Iterable[Any] = "label",
        *,
        mask: ArrayLike | None = None,
        epochs: float | None = None,
        batch_size: int | None = None,
        validation: tuple[Any, ...] | None = None,
        progress: bool = True,
        **options: Any,
    ) -> History:
        """Trains from the current weights.

        Args:
            x: For signals, signals × nodes, with a last axis of channels if there are several;
                or images. For nodes, nodes × features, or a graph whose nodes have attributes.
                For graphs, a list of them, a `Collection`, or its path. Inputs need no scaling.
            y: A number or a name for each, or None where it is unknown. For a collection, also
                a field's name.
            mask: Booleans or indices. Only these labels are used.
            epochs: Passes over the examples. Give this or `steps`.
            batch_size: Examples in each step.
            validation: The arguments of `evaluate`. Its accuracy is recorded.
            progress: Shows a bar if standard error is a terminal.
            **options: `steps`, `learning_rate`, `time_limit`, `checkpoint` and others; see
                docs/learning.md.
        """
        options = {name: v for name, v in options.items() if (name, v) != ("steps", None)}
        if epochs is not None and "steps" in options:
            raise InputError("steps and epochs: both are given; use one of them")
        size = None if batch_size is None else _convert.count(batch_size, "batch_size")
        held_out = None if validation is None else self._examples(*validation)
        examples, settings = self._examples(x, y, mask), _convert.options(**options)
        return self._model.fit(examples, held_out, epochs, size, settings, bool(progress))

    @property
    def classes(self) -> NDArray[Any]:
        """The label of each column of `predict_proba`."""
        names, whole = self._model.classes()
        return np.array([int(name) for name in names] if whole else names)

    @placed
    def predict_proba(self, x: Any, *, device: Device | None = None) -> NDArray[np.float32]:
        """For each signal, node or graph, the probability of each class."""
        return self._model.probabilities(self._inputs(x))

    @placed
    def predict(self, x: Any, *, device: Device | None = None) -> NDArray[Any]:
        """The likeliest label of each signal, node or graph."""
        return np.asarray(self.classes[self.predict_proba(x).argmax(axis=1)])

    @placed
    def evaluate(
        self,
        x: Any,
        y: Iterable[Any] = "label",
        mask: ArrayLike | None = None,
        *,
        device: Device | None = None,
    ) -> dict[str, float]:
        """The "accuracy" on the known labels."""
        return {"accuracy": self._model.accuracy(self._examples(x, y, mask))}

    @property
    def coarsening(self) -> Coarsening | None:
        """Of the model's own graph."""
        found = self._model.coarsening()
        return None if found is None else Coarsening(found)

    def plot_filters(self, path: _convert.Path) -> None:
        """Draws each layer's strongest frequency responses, as .png or .svg."""
        self._model.plot_filters(path)

    def __repr__(self) -> str:
        return "<ChebNet for {task}, channels {channels}, order {order}>".format(**self.options)
