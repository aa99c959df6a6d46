"""Graph edit distance."""

import warnings
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple, TypeAlias, overload

import numpy as np
from numpy.typing import NDArray

from . import _convert, _homolog, _networkx
from ._collection import Graphs, native, one_graph
from ._homolog import DISTANCE_TIME_LIMIT, Matching

#: For each kind of edit, a number, or numbers by label with the key None for all others.
Costs: TypeAlias = Mapping[str, float | Mapping[Any, float]]
Floats: TypeAlias = NDArray[np.float64]


class Edit(NamedTuple):
    #: "node_" or "edge_", then "delete", "insert" or "substitute".
    name: str
    #: A node or the two ends of an edge in each graph, or None.
    left: Any
    right: Any
    cost: float


@dataclass(frozen=True)
class Distance:
    #: The cost of the best edit path that was found.
    value: float
    #: No edit path costs less.
    lower_bound: float
    #: "optimal" if the two are equal, and otherwise "time_limit".
    status: str
    #: The nodes that stay.
    matching: Matching = field(repr=False)
    _edits: _homolog.Edits = field(repr=False)
    _names: tuple[_convert.Names, _convert.Names] = field(repr=False)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "edits": self.edits, "_edits": None}

    @cached_property
    def edits(self) -> list[Edit]:
        """The path, in an order in which it can be applied."""

        def named(side: int, ends: list[int] | None, is_edge: bool) -> Hashable:
            names = self._names[side]
            found = tuple(end if names is None else names[end] for end in ends or ())
            return (found if is_edge else found[0]) if found else None

        return [
            Edit(name, named(0, before, is_edge), named(1, after, is_edge), cost)
            for name, is_edge, before, after, cost in self._edits.rows()
        ]


def prices(costs: Costs | None) -> dict[str, Any]:
    def labels(key: Any) -> list[str]:
        return [_networkx.category(label) for label in (key if isinstance(key, tuple) else [key])]

    def price(given: float | Mapping[Any, float]) -> Any:
        if not isinstance(given, Mapping):
            return given
        listed = [(labels(key), cost) for key, cost in given.items() if key is not None]
        return {"usual": given.get(None, 1), "labels": listed}

    if not isinstance(costs, Mapping | None):
        raise _convert.wrong_type(costs, "costs", 'give a mapping such as {"node_insert": 2}')
    return {name: price(given) for name, given in (costs or {}).items()}


def distance_options(costs: Costs | None, time_limit: float | None) -> str:
    return _convert.options(costs=prices(costs), time_limit=_convert.seconds(time_limit))


def bounded(values: Floats, lower: Floats, bounds: bool) -> Floats | tuple[Floats, Floats]:
    if not bounds and (count := np.count_nonzero(lower < values)):
        cure = "raise time_limit, or pass bounds=True"
        warnings.warn(f"{count} distances are not proven exact; {cure}", stacklevel=3)
    return (values, lower) if bounds else values


def distance(
    a: Any, b: Any, *, costs: Costs | None = None, time_limit: float | None = DISTANCE_TIME_LIMIT
) -> Distance:
    """The least cost of inserting, deleting and substituting nodes and edges to turn `a` into `b`.

    Two nodes or edges are alike if all their attributes and weights are equal.

    Args:
        a, b: Graphs in any form that `match` takes, or the files of single molecules.
        costs: Any of "node_insert", "node_delete", "node_substitute", and the same for "edge_";
            1 unless given. Each is a number, or a mapping from a label, or for a substitution a
            pair of labels, to its cost. The key None stands for all others.
        time_limit: Seconds after which the best path so far is returned, or None for no limit.

    >>> from homolog import Graph
    >>> a = Graph.from_edges([(0, 1), (1, 2)], labels="CCO")
    >>> b = Graph.from_edges([(0, 1), (1, 2), (2, 0)], labels="NCC")
    >>> distance(a, b, costs={"node_substitute": {("O", "N"): 0.5}})
    Distance(value=1.5, lower_bound=1.5, status='optimal')
    """
    left, right = one_graph(a), one_graph(b)
    options = distance_options(costs, time_limit)
    sides = left.names, right.names
    lower, matching, edits = _homolog.distance(left._parts, right._parts, sides, options)
    return Distance(matching.objective, lower, matching.status, matching, edits, sides)


@overload
def distances(
    queries: Graphs,
    graphs: Graphs,
    *,
    costs: Costs | None = ...,
    time_limit: float | None = ...,
    bounds: Literal[False] = ...,
    progress: bool = ...,
) -> Floats: ...
@overload
def distances(
    queries: Graphs,
    graphs: Graphs,
    *,
    costs: Costs | None = ...,
    time_limit: float | None = ...,
    bounds: Literal[True],
    progress: bool = ...,
) -> tuple[Floats, Floats]: ...
def distances(
    queries: Graphs,
    graphs: Graphs,
    *,
    costs: Costs | None = None,
    time_limit: float | None = DISTANCE_TIME_LIMIT,
    bounds: bool = False,
    progress: bool = True,
) -> Floats | tuple[Floats, Floats]:
    """The edit distance from each query to each graph, as `distance` gives it.

    Args:
        queries, graphs: Lists of graphs, collections, or their paths.
        costs: As for `distance`.
        time_limit: In seconds, for each pair.
        bounds: Also returns the lower bounds. Without them, any distance that is not proven exact
            brings a warning.
        progress: Shows a bar if standard error is a terminal.
    """
    sides = native(queries, "queries"), native(graphs, "graphs")
    values, lower = _homolog.distances(*sides, distance_options(costs, time_limit), bool(progress))
    return bounded(values, lower, bounds)
