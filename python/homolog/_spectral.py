"""Laplacians and spectral filters.

They see a graph as undirected and without self-loops, and work in float32. Row k of a signal
belongs to node k, whose name is `graph.names[k]`.
"""

import math
from collections.abc import Callable
from typing import Any, Literal, TypeAlias
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _convert
from ._device import Device, placed
from ._errors import InputError
from ._graph import Graph
from ._homolog import Operator

Kind: TypeAlias = Literal["normalized", "combinatorial"]
Singles: TypeAlias = NDArray[np.float32]
Response: TypeAlias = Callable[[NDArray[np.float64]], ArrayLike]


class _Usual(float):
    """2 for the normalised Laplacian. The combinatorial one has no such bound, and is estimated."""


_USUAL = _Usual(2.0)


#: A graph is usually filtered many times, so each keeps its last Laplacian.
_OPERATORS: WeakKeyDictionary[Graph, tuple[object, Operator]] = WeakKeyDictionary()


def _operator(graph: Any, kind: Kind, lambda_max: float | None) -> Operator:
    graph = graph if isinstance(graph, Graph) else Graph(graph)
    wanted, last = (kind, lambda_max, lambda_max is _USUAL), _OPERATORS.get(graph)
    if last is None or last[0] != wanted:
        last = _OPERATORS[graph] = wanted, Operator(graph._parts, *wanted)
    return last[1]


def signals(x: ArrayLike, argument: str = "x") -> tuple[Singles, int]:
    """As signals × nodes × channels, and how many axes were given."""
    array = _convert.singles(x, argument)
    if not 1 <= array.ndim <= 3:
        cure = "give nodes, nodes × channels, or signals × nodes × channels"
        raise InputError(f"{argument}: it has the shape {array.shape}; {cure}")
    return {1: array[None, ..., None], 2: array[None], 3: array}[array.ndim], array.ndim


def like(y: Singles, axes: int) -> Singles:
    """Without the axes that `signals` added."""
    return y if axes == 3 else y[0, :, 0] if axes == 1 and y.shape[2] == 1 else y[0]


def _theta(theta: ArrayLike, axes: tuple[int, ...]) -> Singles:
    array = _convert.singles(theta, "theta")
    if array.ndim not in axes:
        raise InputError(f"theta: it has the shape {array.shape}; give K × inputs × outputs")
    return array


def laplacian(graph: Any, kind: Kind = "normalized") -> Any:
    """I − D^-½·W·D^-½, or the combinatorial D − W, as a SciPy sparse array. It needs SciPy."""
    import scipy.sparse

    graph = Graph(graph)
    values, columns, offsets = Operator.laplacian(graph._parts, kind)
    parts = (values, columns.astype(np.int64), offsets.astype(np.int64))
    return scipy.sparse.csr_array(parts, shape=(graph.node_count,) * 2).sorted_indices()


def lambda_max(graph: Any, laplacian: Kind = "normalized") -> float:
    """A number at most 5% above the Laplacian's largest eigenvalue, and not below it."""
    return _operator(graph, laplacian, None).lambda_max


@placed
def chebyshev_filter(
    graph: Any,
    x: ArrayLike,
    theta: ArrayLike,
    *,
    lambda_max: float | None = _USUAL,
    laplacian: Kind = "normalized",
    device: Device | None = None,
) -> Singles:
    """Σₖ Tₖ(2L/λmax − I)·x·θₖ, in time proportional to K × edges.

    Args:
        graph: Its weights must not be negative.
        x: nodes, nodes × inputs, or signals × nodes × inputs.
        theta: K × inputs × outputs, or K coefficients that filter each channel alike.
        lambda_max: None estimates it, as the default does for the combinatorial Laplacian.
        laplacian: "normalized" or "combinatorial".

    >>> chebyshev_filter([[0, 1], [1, 0]], [1, 0], [0.5, -0.5]).tolist()
    [0.5, 0.5]
    """
    (x, axes), theta = signals(x), _theta(theta, (1, 3))
    operator = _operator(graph, laplacian, lambda_max)
    apply = operator.polynomial if theta.ndim == 1 else operator.filter
    y = apply(x, theta)
    return like(y, axes)


def chebyshev_gradients(
    graph: Any,
    x: ArrayLike,
    theta: ArrayLike,
    gradient: ArrayLike,
    *,
    lambda_max: float | None = _USUAL,
    laplacian: Kind = "normalized",
) -> tuple[Singles, Singles]:
    """The gradients of `x` and `theta`, from the `gradient` of `chebyshev_filter`'s result."""
    (x, axes), operator = signals(x), _operator(graph, laplacian, lambda_max)
    of_x, of_theta = operator.gradients(x, _theta(theta, (3,)), signals(gradient, "gradient")[0])
    return like(of_x, axes), of_theta


def chebyshev_coefficients(
    response: Response, order: int | None = None, *, lambda_max: float = 2.0
) -> Singles:
    """The `theta` whose filter multiplies each eigenvector by `response(eigenvalue)`.

    Args:
        response: Maps an array of eigenvalues to their gains.
        order: The number of terms. By default as many as an error of 1e-6 needs.
        lambda_max: The one that the filter will use.
    """

    def gains(eigenvalues: NDArray[np.float64]) -> NDArray[np.float64]:
        found = np.asarray(response(eigenvalues))
        found = np.full(len(eigenvalues), found) if found.ndim == 0 else found
        return _convert.array(found, "response", 1, real=True)

    terms = None if order is None else _convert.count(order, "order")
    return Operator.coefficients(gains, lambda_max, terms)


def spectral_filter(
    graph: Any,
    x: ArrayLike,
    response: Response,
    *,
    order: int | None = None,
    laplacian: Kind = "normalized",
) -> Singles:
    """response(L)·x, without any eigenvector. See `chebyshev_coefficients`."""
    (x, axes), operator = signals(x), _operator(graph, laplacian, _USUAL)
    theta = chebyshev_coefficients(response, order, lambda_max=operator.lambda_max)
    return like(operator.polynomial(x, theta), axes)


def heat_kernel(
    graph: Any, x: ArrayLike, t: float = 1.0, *, laplacian: Kind = "normalized"
) -> Singles:
    """exp(−t·L)·x: the signal after it has spread like heat for the time `t`.

    >>> heat_kernel([[0, 1], [1, 0]], [1, 0], t=10).round(3).tolist()
    [0.5, 0.5]
    """
    if not 0 <= t < math.inf:
        raise InputError(f"t: {t!r} is not allowed; use a time of zero or more")
    return spectral_filter(graph, x, lambda values: np.exp(-t * values), laplacian=laplacian)
