"""Linear assignment, hard and soft."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy import ndarray
from numpy.typing import ArrayLike, NDArray

from . import _convert, _homolog
from ._convert import KINDS
from ._device import Device, placed
from ._errors import InputError
from ._homolog import Matching, assign_tiny


def assign(cost: Any, *, maximize: bool = False, max_cost: float | None = None) -> Matching:
    """Finds the cheapest one-to-one choice of rows and columns, exactly.

    Args:
        cost: A matrix of any shape and real type, dense or SciPy sparse. Integers are solved and
            summed exactly. `inf`, or an absent entry of a sparse matrix, forbids a pair. If that
            leaves no complete matching, the answer is the cheapest of the largest ones.
        maximize: Seeks the largest total. Then `-inf` forbids a pair.
        max_cost: What it costs to leave a row and a column unmatched, so that no dearer pair is
            chosen. With `maximize`, the least score worth having.

    >>> found = assign([[4, 1], [2, 8]])
    >>> found.pairs.tolist(), found.objective
    ([[0, 1], [1, 0]], 3)
    """
    # A small problem takes a microsecond, so the usual arguments skip the conversions.
    if type(cost) is ndarray:
        if (found := assign_tiny(cost, bool(maximize), max_cost)) is not None:
            return found
        if cost.ndim == 2 and cost.flags.aligned and (kind := KINDS.get(cost.dtype)):
            return _homolog.assign(cost, kind, bool(maximize), max_cost)
    return _homolog.assign(*_convert.matrix(cost, "cost"), bool(maximize), max_cost)


def assign_batch(
    costs: Iterable[Any], *, maximize: bool = False, max_cost: float | None = None
) -> list[Matching]:
    """`assign` for many problems, on all cores.

    Args:
        costs: An array of three dimensions, or matrices that may differ in shape.
        maximize: As for `assign`.
        max_cost: As for `assign`.
    """
    if isinstance(costs, np.ndarray) and costs.dtype != object:
        stack = _convert.array(costs, "costs", 3)
        return _homolog.assign_batch(stack, KINDS[stack.dtype], bool(maximize), max_cost)
    matrices = [_convert.matrix(cost, f"costs[{k}]") for k, cost in enumerate(costs)]
    if all(isinstance(cost, np.ndarray) and kind == matrices[0][1] for cost, kind in matrices):
        kind = matrices[0][1] if matrices else "f8"
        return _homolog.assign_batch([cost for cost, _ in matrices], kind, bool(maximize), max_cost)
    found: list[Matching] = []
    try:
        found.extend(_homolog.assign(*matrix, bool(maximize), max_cost) for matrix in matrices)
    except InputError as error:
        raise type(error)(f"costs[{len(found)}]: {error}") from None
    return found


@dataclass(frozen=True, eq=False)
class Transport:
    """What `sinkhorn` found."""

    #: The mass on each pair, without the dustbins. Sparse if the costs were.
    plan: Any
    #: The sum of the absolute errors of all marginals.
    error: float
    #: "converged" or "iteration_limit".
    status: str
    iterations: int
    #: The regularisation that was used.
    reg: float
    #: f and g with log plan[i, j] = f[i] + g[j] - cost[i, j] / reg, which cannot underflow.
    potentials: tuple[NDArray[np.float64], NDArray[np.float64]]


@placed
def sinkhorn(
    cost: Any,
    a: ArrayLike | None = None,
    b: ArrayLike | None = None,
    *,
    reg: float | None = None,
    tol: float | None = None,
    max_iter: int | None = None,
    dustbin: float | None = None,
    device: Device | None = None,
) -> Transport:
    """Finds the transport plan that minimises cost - reg * entropy, at any scale of the costs.

    Args:
        cost: A dense or SciPy sparse matrix. float32 is solved in float32. `inf`, or an absent
            entry, forbids a pair.
        a: The mass of each row. By default equal masses with a total of one, or with a dustbin
            one each.
        b: The same for the columns.
        reg: The weight of the entropy, in units of cost. By default a twentieth of their range.
        tol: Stops once `.error` is this small; by default 1e-6. Zero runs exactly `max_iter` plain
            iterations.
        max_iter: One iteration is rows, then columns. By default 100,000.
        dustbin: The cost of leaving mass unmatched. It adds a row and a column, each with room for
            all the mass of the other side.
        device: "gpu" runs the plain iterations on a dense matrix there.

    >>> sinkhorn([[0, 1], [1, 0]], reg=0.01).plan.round(3).tolist()
    [[0.5, 0.0], [0.0, 0.5]]
    """
    values, kind = _convert.matrix(cost, "cost", real=getattr(cost, "dtype", None) != np.float32)
    masses = [
        None if side is None else _convert.array(side, name, 1, real=True)
        for name, side in (("a", a), ("b", b))
    ]
    limit = None if max_iter is None else _convert.count(max_iter, "max_iter")
    plan, error, status, iterations, reg, (f, g) = _homolog.sinkhorn(
        values, kind, masses, reg, tol, limit, dustbin
    )
    if isinstance(values, tuple):
        shape, rows, columns, _ = values
        order = np.lexsort((columns, rows))
        plan = type(cost.tocsr())((plan[0], (rows[order], columns[order])), shape=shape)
    return Transport(plan, error, status, iterations, reg, (np.array(f), np.array(g)))
