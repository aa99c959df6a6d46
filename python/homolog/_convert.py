"""Coerces arguments to the few forms that the native module takes."""

import json
import operator
import os
from collections.abc import Hashable, Iterable, Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from . import _homolog
from ._errors import InputError

Path: TypeAlias = str | os.PathLike[str]
#: A solver's name, or a mapping of "name" and its options.
Method: TypeAlias = str | Mapping[str, Any]
Seeds: TypeAlias = Mapping[Any, Any] | Iterable[Iterable[Any]]
Names: TypeAlias = tuple[Hashable, ...] | None
Indices: TypeAlias = NDArray[np.uint64]
#: An array, or a sparse matrix's shape, rows, columns and values.
Matrix: TypeAlias = NDArray[Any] | tuple[tuple[int, int], Indices, Indices, NDArray[Any]]

#: The types that the native solvers work in.
KINDS: dict[np.dtype[Any], str] = {np.dtype(kind): kind for kind in ("f8", "f4", "i8", "u8")}


def wrong_type(value: object, argument: str, cure: str) -> InputError:
    return InputError(f"{argument}: it has the type {type(value).__name__}; {cure}")


def _tensor(tensor: Any) -> Any:
    """A PyTorch tensor's values, on whatever device and in whatever layout and precision."""
    tensor = tensor.detach().cpu().to_dense()
    return (tensor.float() if tensor.element_size() < 4 else tensor).numpy()


def _numbers(value: object, argument: str) -> NDArray[Any]:
    if isinstance(value, np.ma.MaskedArray) and np.ma.is_masked(value):
        raise InputError(f"{argument}: it has masked entries; fill them in with .filled(value)")
    if hasattr(value, "detach"):
        value = _tensor(value)
    try:
        found = np.asarray(value)
        if found.dtype == object:
            found = np.array(found.tolist())
    except (TypeError, ValueError) as error:
        raise InputError(f"{argument}: {error}; give a rectangular array of numbers") from None
    if found.dtype.kind not in "biuf":
        if found.ndim == 0 and not isinstance(value, np.ndarray):
            raise wrong_type(value, argument, "give an array of numbers")
        kind = "text" if found.dtype.kind in "SU" else f"the type {found.dtype}"
        raise InputError(f"{argument}: it has {kind}; give real numbers of 64 bits")
    return found


def singles(value: Any, argument: str) -> NDArray[np.float32]:
    """A row-major array of float32, of any shape. It copies only if it must."""
    found = _numbers(value.toarray() if hasattr(value, "tocoo") else value, argument)
    _homolog.reserve(4.0 * found.size, f"a copy of {argument}")
    # What overflows is refused later, with its place.
    with np.errstate(over="ignore"):
        return np.require(found, np.float32, ["C", "A"])


def array(value: object, argument: str, ndim: int, *, real: bool = False) -> NDArray[Any]:
    """An aligned array of one of `KINDS`, or with `real` of float64. It copies only if it must."""
    found = _numbers(value, argument)
    if found.ndim != ndim:
        raise InputError(f"{argument}: it has the shape {found.shape}; give {ndim} dimension(s)")
    kind = found.dtype.str[1:]
    if real or kind not in KINDS.values():
        kind = "f8" if real or found.dtype.kind == "f" else "i8"
    if found.dtype == kind and found.flags.aligned:
        return found
    _homolog.reserve(8.0 * found.size, f"a copy of {argument}")
    return found.astype(kind)


def matrix(value: Any, argument: str, *, real: bool = False) -> tuple[Matrix, str]:
    """A dense or SciPy sparse matrix, and the kind of its values."""
    if hasattr(value, "detach") and "sparse" in str(value.layout) and value.ndim == 2:
        stored = value.detach().cpu().to_sparse_coo().coalesce()
        ends, own = stored.indices().numpy().astype(np.uint64), stored.values()
        own = array(own, argument, 1, real=real)
        return (tuple(value.shape), ends[0], ends[1], own), KINDS[own.dtype]
    if not hasattr(value, "tocoo"):
        dense = array(value, argument, 2, real=real)
        return dense, KINDS[dense.dtype]
    if len(value.shape) != 2:
        raise InputError(f"{argument}: it has the shape {value.shape}; give 2 dimensions")
    if getattr(value, "format", None) == "csr" and value.has_canonical_format:
        rows = np.arange(value.shape[0], dtype=np.uint64).repeat(np.diff(value.indptr))
        columns, values = value.indices[: len(rows)], value.data[: len(rows)]
    else:
        entries = value.tocoo(copy=True)
        entries.sum_duplicates()
        rows, columns, values = entries.row.astype(np.uint64), entries.col, entries.data
    values = array(values, argument, 1, real=real)
    return (value.shape, rows, columns.astype(np.uint64), values), KINDS[values.dtype]


def is_record(source: object) -> bool:
    """Whether it is the path of a molecule or a JSON record, and not of an edge list."""
    return isinstance(source, str | os.PathLike) and _homolog.is_collection(source)


def reals(value: object, argument: str) -> Matrix:
    return matrix(value, argument, real=True)[0]


def count(value: Any, argument: str) -> int:
    """A whole number, zero or more."""
    if not hasattr(value, "__index__") or not 0 <= operator.index(value) < 2**64:
        raise InputError(f"{argument}: {value!r} is not allowed; use a whole number, zero or more")
    return operator.index(value)


def seconds(time_limit: Any) -> float | None:
    """No limit is None, because JSON has no infinity."""
    if time_limit is not None and not hasattr(time_limit, "__float__"):
        raise wrong_type(time_limit, "time_limit", "give a number of seconds")
    return None if time_limit in (None, np.inf) else float(time_limit)


def index_pairs(value: Any, argument: str) -> Indices:
    """k × 2 indices."""
    pairs = array(value, argument, 2) if len(value) else np.empty((0, 2))
    if pairs.shape[1] != 2:
        raise InputError(f"{argument}: it has the shape {pairs.shape}; give k × 2 pairs")
    bad = ~((pairs >= 0) & (pairs < 2**63) & (pairs == np.floor(pairs))).all(axis=1)
    if bad.any():
        place = f"{argument}[{bad.argmax()}]"
        raise InputError(f"{place} is {pairs[bad][0].tolist()}; use whole numbers, zero or more")
    return pairs.astype(np.uint64)


def rows_of_two(rows: Iterable[Any], argument: str) -> list[tuple[Any, ...]]:
    """The rows as tuples, each checked to be a pair."""
    if not isinstance(rows, Iterable):
        raise wrong_type(rows, argument, "give a list of pairs")
    pairs = []
    for k, row in enumerate(rows):
        pairs.append(tuple(row) if isinstance(row, Iterable) and not isinstance(row, str) else ())
        if len(pairs[-1]) != 2:
            raise InputError(f"{argument}[{k}] is {row!r}; give a pair")
    return pairs


def seed_pairs(
    seeds: Seeds | None, names: tuple[Names, Names] = (None, None), argument: str = "seeds"
) -> Indices:
    """An integer array holds indices, as `Matching.pairs` does. Anything else holds names."""
    if seeds is None or (isinstance(seeds, np.ndarray) and seeds.dtype.kind in "iuf"):
        return index_pairs(() if seeds is None else seeds, argument)
    by_name = isinstance(seeds, Mapping)
    pairs = rows_of_two(seeds.items() if isinstance(seeds, Mapping) else seeds, argument)
    indices = [{name: k for k, name in enumerate(side or ())} for side in names]
    # Names in files are text, so a number is an index only where no name looks like one.
    wordy = [all(isinstance(n, str) and not n.isdigit() for n in side or ()) for side in names]

    def index(side: int, name: Any) -> int:
        known, whole = indices[side], hasattr(name, "__index__")
        if isinstance(name, Hashable) and name in known:
            return known[name]
        if whole and str(name) in known:
            return known[str(name)]
        if whole and (names[side] is None or (wordy[side] and not by_name)):
            return operator.index(name)
        place = f"{argument}: the {('left', 'right')[side]} input has no node {name!r}"
        raise InputError(f"{place}; use its names, or an integer array of indices")

    return index_pairs([[index(0, left), index(1, right)] for left, right in pairs], argument)


def number(value: Any) -> Any:
    """A NumPy scalar as Python's own, for JSON."""
    if not isinstance(value, np.generic):
        raise InputError(f"options: {value!r} is not allowed; use a number or a name")
    return value.item()


def options(**given: Any) -> str:
    """Options as the JSON that the native module reads."""

    def plain(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            return value.tolist()
        return os.fspath(value) if isinstance(value, os.PathLike) else number(value)

    return json.dumps(given, default=plain)


def search(method: Method, time_limit: float | None, seed: int) -> tuple[str, float | None, int]:
    options = dict(method) if isinstance(method, Mapping) else {"name": method}
    text = json.dumps(options, default=number)
    return text, seconds(time_limit), count(seed, "seed")
