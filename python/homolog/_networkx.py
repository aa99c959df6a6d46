"""Takes a NetworkX graph apart, without importing NetworkX."""

import numbers
import warnings
from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _convert
from ._homolog import Parts, is_category_name


def as_text(names: Collection[Hashable]) -> list[str] | None:
    """The names for error messages, unless two of them read alike."""
    texts = [str(name) for name in names]
    return texts if texts and len(set(texts)) == len(texts) else None


def category(label: object) -> str:
    """The text of a label. Equal numbers of different types get the same."""
    if isinstance(label, float | np.floating) and float(label).is_integer():
        return str(int(label))
    return str(label)


def convert(graph: Any) -> tuple[Parts, tuple[Hashable, ...]]:
    names = tuple(graph.nodes)
    index = {name: k for k, name in enumerate(names)}
    edges = list(graph.edges(data=True))
    on_edges = [data for _, _, data in edges]
    weights = None
    if graph.is_multigraph() or any("weight" in data for data in on_edges):
        given = [data.get("weight", 1) for data in on_edges]
        weights = _convert.array(given, "edge attribute 'weight'", 1, real=True)
    parts = Parts.from_edges(
        len(names),
        np.array([(index[u], index[v]) for u, v, _ in edges], np.uint64).reshape(-1, 2),
        weights,
        graph.is_directed(),
        as_text(names),
        _attributes([data for _, data in graph.nodes(data=True)], "node"),
        _attributes(on_edges, "edge"),
    )
    return parts, names


def _attributes(
    items: Sequence[Mapping[Any, Any]], kind: str
) -> list[tuple[str, NDArray[np.float64] | list[str]]]:
    keys = dict.fromkeys(key for data in items for key in data if (kind, key) != ("edge", "weight"))
    return attributes({str(key): [data.get(key) for data in items] for key in keys}, kind)


def attributes(
    columns: Mapping[str, list[Any]], kind: str
) -> list[tuple[str, NDArray[np.float64] | list[str]]]:
    """Text and codes as categories, and numbers as features. None is a missing value."""
    found: list[tuple[str, NDArray[np.float64] | list[str]]] = []
    for name, values in columns.items():
        given = [value for value in values if value is not None]
        whole = all(isinstance(value, numbers.Integral) for value in given)
        if any(isinstance(value, str | bool) for value in given) or (
            whole and is_category_name(name)
        ):
            found.append((name, ["" if value is None else category(value) for value in values]))
            continue
        try:
            rows = np.array(values, np.float64).reshape(len(values), -1)
        except (TypeError, ValueError):
            rows = None
        if rows is None or len(given) < len(values):
            warnings.warn(
                f"{kind} attribute {name!r} is not used: "
                f"give every {kind} text, or equally many numbers",
                stacklevel=7,
            )
        else:
            found.append((name, rows))
    return found
