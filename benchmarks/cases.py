"""Generated problems with a known answer, for benchmarks and tests."""

import itertools
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist
from scipy.stats import special_ortho_group

import homolog

Array = NDArray[Any]


def noisy_pair(
    edges: Array, n: int, losses: tuple[float, float], seed: int, **parts: Any
) -> tuple[homolog.Graph, homolog.Graph, Array]:
    """Two shuffled copies that each lack a share of the edges, and each left node's partner."""
    rng, graphs = np.random.default_rng(seed), []
    places = [rng.permutation(n) for _ in losses]
    for own, loss in zip(places, losses, strict=True):
        kept = rng.random(len(edges)) >= loss
        given = {
            name: value[kept] if name == "weights" else value[np.argsort(own)]
            for name, value in parts.items()
            if name != "directed"
        }
        directed = bool(parts.get("directed"))
        graphs.append(homolog.Graph.from_edges(own[edges[kept]], n=n, directed=directed, **given))
    return graphs[0], graphs[1], places[1][np.argsort(places[0])]


def random_edges(n: int, degree: int, seed: int = 0) -> Array:
    edges = np.random.default_rng(seed).integers(0, n, (n * degree // 2, 2))
    return np.asarray(edges[edges[:, 0] != edges[:, 1]])


def flows_and_distances(n: int) -> tuple[Array, Array]:
    rng = np.random.default_rng(n)
    places = rng.random((n, 2))
    flows = rng.integers(0, 20, (n, n)) * (rng.random((n, n)) < 0.3)
    return flows.astype(float), np.round(100 * cdist(places, places))


def moved(points: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """The points shuffled, turned, shifted and in other units, and where each one went."""
    order, unit = rng.permutation(len(points)), 10 ** rng.uniform(-3, 3)
    turn = special_ortho_group.rvs(points.shape[1], random_state=rng)
    return (points[order] @ turn + rng.normal(size=len(turn))) * unit, np.argsort(order)


def with_outliers(
    rng: np.random.Generator,
    dimension: int,
    inliers: int = 30,
    outliers: int = 10,
    noise: float = 0.005,
) -> tuple[Array, Array, Array]:
    """Two sets with noise as a share of their extent, and the true pairs."""
    shared = rng.random((inliers, dimension))
    sides = (shared, shared + rng.normal(0, noise, shared.shape))
    (a, left), (b, right) = (
        moved(np.vstack([own, rng.random((outliers, dimension))]), rng) for own in sides
    )
    return a, b, np.c_[left, right][:inliers]


def outlier_scores(pairs: Array, truth: Array, size: int) -> tuple[float, float]:
    """The shares of the inliers that are right, and of the outliers that are unmatched."""
    right = len(set(map(tuple, pairs.tolist())) & set(map(tuple, truth.tolist())))
    taken = sum(np.isin(pairs[:, k], truth[:, k], invert=True).sum() for k in (0, 1))
    return right / len(truth), 1 - taken / (2 * (size - len(truth)))


def house(data: Path, gap: int, step: int = 1) -> Iterator[tuple[Array, Array, Array]]:
    entries = json.loads((data / "cmu-house" / "keypoints.json").read_text())
    frames, rng = [np.array(entry["keypoints"]) for entry in entries], np.random.default_rng(gap)
    for first in range(0, len(frames) - gap, step):
        (a, left), (b, right) = moved(frames[first], rng), moved(frames[first + gap], rng)
        yield a, b, np.c_[left, right]


def copies(
    count: int, n: int, noise: float, weighted: bool, seed: int
) -> tuple[list[Array], list[Array]]:
    """Noisy, shuffled copies of one graph, and each node's original.

    Weights get Gaussian noise. Without weights, that share of the edges moves elsewhere.
    """
    rng = np.random.default_rng(seed)
    base, matrices = rng.random((n, n)), []
    own: Array
    orders = [rng.permutation(n) for _ in range(count)]
    for order in orders:
        if weighted:
            own = base + rng.normal(0, noise, (n, n))
        else:
            flips = rng.random((n, n)) < np.where(base < 0.25, noise, noise / 3)
            own = 1.0 * ((base < 0.25) ^ flips)
        matrices.append((np.triu(own, 1) + np.triu(own, 1).T)[np.ix_(order, order)])
    return matrices, orders


def many_scores(found: Any, orders: list[Array]) -> tuple[float, int]:
    """Of our result or pygmtools': the percentage of right pairs, and the inconsistent triples."""
    inputs, is_ours = range(len(orders)), isinstance(found, homolog.ManyMatching)

    def partners(i: int, j: int) -> Any:
        return found.between(i, j).pairs[:, 1] if is_ours else found[i, j].argmax(1)

    maps = {pair: partners(*pair) for pair in itertools.permutations(inputs, 2)}
    right = np.mean([orders[i] == orders[j][own] for (i, j), own in maps.items()])
    triples = itertools.combinations(inputs, 3)
    return 100 * float(right), sum(
        (maps[j, k][maps[i, j]] != maps[i, k]).any() for i, j, k in triples
    )
