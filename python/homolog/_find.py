"""Pattern search."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Literal, overload

import numpy as np
from numpy.typing import NDArray

from . import _convert, _homolog
from ._collection import one_graph
from ._graph import Graph
from ._homolog import Matching


class Copies(Sequence[Matching]):
    """The exact copies of a pattern. A symmetric pattern is found once for each symmetry."""

    def __init__(
        self, native: _homolog.Copies, pattern: Graph, host: Graph, directed: bool | None
    ) -> None:
        self._native, self._size = native, pattern.node_count
        self._subject = [pattern.names, host.names], [pattern._parts, host._parts], directed
        #: "optimal" if the search was complete, else "time_limit".
        self.status = native.status

    @cached_property
    def nodes(self) -> NDArray[np.int64]:
        """A row for each copy, with the index of each pattern node's host node."""
        return self._native.nodes(self._size)

    def __len__(self) -> int:
        return self._native.count

    @overload
    def __getitem__(self, index: int) -> Matching: ...
    @overload
    def __getitem__(self, index: slice) -> list[Matching]: ...
    def __getitem__(self, index: int | slice) -> Matching | list[Matching]:
        if isinstance(index, slice):
            return [self[k] for k in range(len(self))[index]]
        return self._native.get(range(len(self))[index], *self._subject)

    def __repr__(self) -> str:
        return f"<{len(self)} copies, {self.status}>"


def _opened(source: Any, directed: bool | None) -> Graph:
    if isinstance(source, Graph):
        return source
    return one_graph(source, bool(directed)) if _convert.is_record(source) else Graph(source)


@overload
def find(
    pattern: Any,
    host: Any,
    *,
    induced: bool = ...,
    all: Literal[False] = ...,
    directed: bool | None = ...,
    time_limit: float | None = ...,
) -> Matching: ...
@overload
def find(
    pattern: Any,
    host: Any,
    *,
    induced: bool = ...,
    all: bool = ...,
    limit: int | None = ...,
    directed: bool | None = ...,
    time_limit: float | None = ...,
) -> Copies: ...
def find(
    pattern: Any,
    host: Any,
    *,
    induced: bool = False,
    all: bool = False,
    limit: int | None = None,
    directed: bool | None = None,
    time_limit: float | None = None,
) -> Matching | Copies:
    """Finds a copy of `pattern` in `host`, or else the place that differs least from it.

    The result's `.exact` says which, and its `.objective` counts the differences. The host must
    agree on every attribute that the pattern has, and on weights if it has any.

    Args:
        pattern: A graph, as for `match`, or the path of one molecule.
        host: The same.
        induced: A copy's nodes must have no other edges among them.
        all: Gives all exact copies, as `Copies`, which is empty if there is none.
        limit: As `all`, but at most this many.
        directed: Overrides the direction of both graphs.
        time_limit: Returns what was found after this many seconds.

    >>> triangle = Graph.from_edges([(0, 1), (1, 2), (2, 0)])
    >>> square = [(0, 1), (1, 2), (2, 3), (3, 0)]
    >>> find(triangle, Graph.from_edges(square)).exact
    False
    >>> len(find(triangle, Graph.from_edges([*square, (0, 2)]), all=True))
    12
    """
    small, large = _opened(pattern, directed), _opened(host, directed)
    directed = None if directed is None else bool(directed)
    lists = bool(all) or limit is not None
    most = _convert.count(limit, "limit") if limit is not None else None if lists else 1
    native = _homolog.Copies(
        [small._parts, large._parts],
        directed,
        (bool(induced), most, not lists, _convert.seconds(time_limit)),
    )
    if lists:
        return Copies(native, small, large, directed)
    return native.get(0, [small.names, large.names], [small._parts, large._parts], directed)
