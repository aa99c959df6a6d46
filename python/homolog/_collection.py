"""Collections of graphs."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias, overload

from . import _adapters, _convert, _homolog, _networkx
from ._errors import InputError
from ._graph import Graph

#: A collection, its path, or any graphs.
Graphs: TypeAlias = "Collection | _convert.Path | Iterable[Any]"


class Collection(Sequence[Graph]):
    """The graphs of a file or a folder, with their names and fields.

    Args:
        path: JSON Lines or SDF, gzipped or not; a TU folder; or a folder of graph files.
        directed: Whether edges have a direction where the file does not say.
        where: Keeps the graphs whose fields have these values.
    """

    def __init__(
        self, path: _convert.Path, *, directed: bool = False, where: Mapping[str, Any] | None = None
    ) -> None:
        select = [(name, _networkx.category(value)) for name, value in (where or {}).items()]
        self._native = _homolog.Collection(path, bool(directed), select)
        #: Each graph's name, or else its place in the file.
        self.names = self._native.names()

    def field(self, name: str) -> list[str]:
        """One field of every graph, as text. A TU folder's classes are the field "label"."""
        return self._native.field(name)

    def __len__(self) -> int:
        return len(self.names)

    @overload
    def __getitem__(self, index: int) -> Graph: ...
    @overload
    def __getitem__(self, index: slice) -> list[Graph]: ...
    def __getitem__(self, index: int | slice) -> Graph | list[Graph]:
        if isinstance(index, slice):
            return [self[k] for k in range(len(self))[index]]
        parts = self._native.graph(range(len(self))[index])
        return Graph._wrap(parts, parts.names())

    def __repr__(self) -> str:
        return f"<Collection of {len(self)} graphs>"


def one_graph(source: Any, directed: bool = False) -> Graph:
    """As `Graph(source)`, but a path may also hold one molecule or one JSON record."""
    if not isinstance(source, str | os.PathLike):
        return source if isinstance(source, Graph) else Graph(source)
    found = Collection(source, directed=directed)
    if len(found) > 1:
        raise InputError(f"{os.fspath(source)}: it holds {len(found)} graphs; give one of them")
    return found[0]


def opened(source: Graphs, directed: bool = False) -> "Collection | Iterable[Any]":
    return (
        Collection(source, directed=directed) if isinstance(source, str | os.PathLike) else source
    )


def native(
    source: Graphs, argument: str, directed: bool = False
) -> _homolog.Collection | list[_homolog.Parts]:
    source = opened(source, directed)
    if isinstance(source, Collection):
        return source._native
    if not isinstance(source, Iterable) or _adapters.is_graph(source):
        raise InputError(f"{argument}: it is one graph; give a list of graphs")
    parts: list[_homolog.Parts] = []
    try:
        parts.extend(one_graph(graph, directed)._parts for graph in source)
    except InputError as error:
        raise type(error)(f"{argument}[{len(parts)}]: {error}") from None
    return parts
