"""The graph matchers that homolog is compared with. Each returns every left node's partner.

Run as a script, this file serves GOAT from graspologic, which needs an environment of its own.
"""

import sys
import time
import warnings
from typing import Any, TypeAlias

import numpy as np
import scipy.optimize
import scipy.sparse
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]


def prepared(a: Array, b: Array) -> tuple[Array, Array]:
    """Square roots of the weights, which suit every peer better, padded to one size."""
    size = max(len(a), len(b))
    return np.pad(np.sqrt(a), (0, size - len(a))), np.pad(np.sqrt(b), (0, size - len(b)))


def scipy_faq(a: Array, b: Array) -> Array:
    found = scipy.optimize.quadratic_assignment(*prepared(a, b), options={"maximize": True})
    return np.asarray(found.col_ind[: len(a)])


def restarted_faq(a: Array, b: Array, seconds: float, maximize: bool = False) -> Any:
    """SciPy's best result, from its usual start and then from random ones for some `seconds`."""
    end, options = time.perf_counter() + seconds, {"maximize": maximize}
    runs = [scipy.optimize.quadratic_assignment(a, b, options=options)]
    random = options | {"P0": "randomized", "rng": np.random.default_rng(0)}
    while time.perf_counter() < end:
        runs.append(scipy.optimize.quadratic_assignment(a, b, options=random))
    return (max if maximize else min)(runs, key=lambda run: run.fun)


def goat(a: Array, b: Array) -> Array:
    from graspologic.match import graph_match

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        found = graph_match(*prepared(a, b), transport=True, rng=0)
    return np.asarray(found.indices_B[np.argsort(found.indices_A)][: len(a)])


def fugal(a: Array, b: Array) -> Array:
    """FUGAL (Bommakanti et al., NeurIPS 2024), written from the paper, with sparse products."""
    rows = len(a)
    a, b = prepared(a, b)
    left, right = _fugal_features(a), _fugal_features(b)
    distances = np.linalg.norm(left[:, None] - right[None], axis=2)
    sparse_a, sparse_b = scipy.sparse.csr_array(a), scipy.sparse.csr_array(b)
    plan = np.full(a.shape, 1 / len(a))
    for penalty in range(15):
        for step in range(1, 11):
            agreement = sparse_a.T @ plan @ sparse_b + sparse_a @ plan @ sparse_b.T
            gradient = distances - agreement + penalty * (1 - 2 * plan)
            plan += 2 / (2 + step) * (_balanced(-gradient) - plan)
    return np.asarray(scipy.optimize.linear_sum_assignment(plan, maximize=True)[1][:rows])


def _fugal_features(weights: Array) -> Array:
    edges = ((weights + weights.T) > 0) * (1 - np.eye(len(weights)))
    degree = edges.sum(1)
    clustering = ((edges @ edges) * edges).sum(1) / np.maximum(degree * (degree - 1), 1)
    own = np.stack([degree, clustering], 1)
    return np.hstack([own, edges @ own / np.maximum(degree, 1)[:, None]])


def _balanced(scores: Array) -> Array:
    scores = scores - scores.max(1, keepdims=True)
    kernel = np.exp(np.maximum(scores - scores.max(0), -200))
    columns = np.ones(len(kernel))
    for _ in range(500):
        rows = 1 / (kernel @ columns)
        sums = rows @ kernel
        error, columns = np.linalg.norm(sums * columns - 1), 1 / sums
        if error < 1e-3:
            break
    return np.asarray(rows[:, None] * kernel * columns)


if __name__ == "__main__":
    with np.load(sys.argv[1]) as given:
        pairs = [(given[f"arr_{k}"], given[f"arr_{k + 1}"]) for k in range(0, len(given), 2)]
    goat(np.eye(3), np.eye(3))
    answers, seconds = [], []
    for pair in pairs:
        start = time.perf_counter()
        answers.append(goat(*pair))
        seconds.append(time.perf_counter() - start)
    np.savez(sys.argv[2], *answers, seconds=seconds)
