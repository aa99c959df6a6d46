"""Takes apart the graphs of pandas, PyTorch Geometric, igraph and RDKit, without importing them."""

from collections.abc import Hashable
from typing import Any, TypeAlias

import numpy as np

from . import _convert, _homolog, _networkx
from ._errors import InputError
from ._homolog import Parts

Converted: TypeAlias = tuple[Parts, tuple[Hashable, ...] | None]
#: RDKit's bond types, as an SDF file numbers them.
BONDS = {"SINGLE": "1", "DOUBLE": "2", "TRIPLE": "3", "AROMATIC": "4"}


def is_graph(source: Any) -> bool:
    """Whether it is one of the graphs that `convert` takes."""
    return any(hasattr(type(source), marker) for marker in ADAPTERS)


def convert(source: Any) -> Converted:
    return next(adapter(source) for key, adapter in ADAPTERS.items() if hasattr(type(source), key))


def _frame(frame: Any) -> Converted:
    """An adjacency table if its rows and columns name the same nodes, and otherwise edges."""
    columns = list(frame.columns)
    *ends, weight = _homolog.edge_columns([str(column) for column in columns])
    if len(frame) == len(columns) and None in ends:
        is_named = len(set(columns)) == len(columns) and set(frame.index) == set(columns)
        if is_named or len(columns) > 3:
            matrix = (frame[list(frame.index)] if is_named else frame).to_numpy()
            names = tuple(frame.index if is_named else columns)
            return Parts.from_adjacency(_convert.reals(matrix, "adjacency table")), names
    if len(columns) < 2:
        raise InputError("edge table: it has fewer than two columns; give a source and a target")
    source, target = (0, 1) if None in ends else ends
    table = frame.iloc[:, [source, target]]
    if table.isna().any(axis=None):
        row = table.index[table.isna().any(axis=1)][0]
        raise InputError(f"edge table: row {row!r} lacks a name; fill it in, or drop the row")
    kinds = {getattr(kind, "kind", "O") for kind in table.dtypes}
    cells = table.to_numpy(None if len(kinds) == 1 else object).ravel()
    codes, nodes = type(table.iloc[:, 0])(cells).factorize()
    rest = [k for k in range(len(columns)) if k not in (source, target, weight)]
    if weight is None and len(rest) == 1 and frame.dtypes.iloc[rest[0]].kind in "iuf":
        weight = None if _homolog.is_category_name(str(columns[rest[0]])) else rest.pop()
    weights = None if weight is None else frame.iloc[:, weight].to_numpy()
    values = {str(columns[k]).lower(): frame.iloc[:, k].tolist() for k in rest}
    names = tuple(nodes.tolist())
    parts = Parts.from_edges(
        len(names),
        codes.astype(np.uint64).reshape(-1, 2),
        None if weights is None else _convert.array(weights, "weights", 1, real=True),
        None,
        _networkx.as_text(names),
        [],
        _networkx.attributes(values, "edge"),
    )
    return parts, names


def _data(data: Any) -> Converted:
    """It is undirected if every edge is listed both ways, alike."""

    def rows(field: str, name: str) -> list[tuple[str, Any]]:
        if (tensor := getattr(data, field, None)) is None:
            return []
        return [(name, _convert.array(tensor.reshape(len(tensor), -1), field, 2, real=True))]

    index, weights = data.edge_index, getattr(data, "edge_weight", None)
    edges = _convert.index_pairs(() if index is None else index.T, "edge_index")
    arcs = [np.unique(side[:, 0] << np.uint64(32) | side[:, 1]) for side in (edges, edges[:, ::-1])]
    parts = Parts.from_edges(
        data.num_nodes,
        edges,
        None if weights is None else _convert.array(weights, "edge_weight", 1, real=True),
        None if np.array_equal(arcs[0], arcs[1]) else True,
        None,
        rows("x", "features"),
        rows("edge_attr", "edge_features") if len(edges) else [],
    )
    return parts, None


def _igraph(graph: Any) -> Converted:
    nodes, edges = ({key: own[key] for key in own.attributes()} for own in (graph.vs, graph.es))
    is_named = "name" in nodes and len(set(nodes["name"])) == graph.vcount()
    names, weights = tuple(nodes.pop("name")) if is_named else None, edges.pop("weight", None)
    parts = Parts.from_edges(
        graph.vcount(),
        _convert.index_pairs(graph.get_edgelist(), "edges"),
        None if weights is None else _convert.array(weights, "weight", 1, real=True),
        graph.is_directed(),
        _networkx.as_text(names or ()),
        _networkx.attributes(nodes, "node"),
        _networkx.attributes(edges, "edge"),
    )
    return parts, names


def _molecule(molecule: Any) -> Converted:
    bonds = list(molecule.GetBonds())
    kinds = [str(bond.GetBondType()) for bond in bonds]
    parts = Parts.from_edges(
        molecule.GetNumAtoms(),
        _convert.index_pairs([(b.GetBeginAtomIdx(), b.GetEndAtomIdx()) for b in bonds], "bonds"),
        None,
        False,
        None,
        [("labels", [atom.GetSymbol() for atom in molecule.GetAtoms()])],
        [("edge_labels", [BONDS.get(kind, kind) for kind in kinds])],
    )
    return parts, None


#: By something that only that library's class has.
ADAPTERS = {
    "is_multigraph": _networkx.convert,
    "itertuples": _frame,
    "edge_index": _data,
    "get_edgelist": _igraph,
    "GetBonds": _molecule,
}
