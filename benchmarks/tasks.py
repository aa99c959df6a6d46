"""The two tasks of the Graph Matching Networks paper."""

import gzip
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.sparse.csgraph import connected_components

import homolog

Array: TypeAlias = NDArray[Any]
Pairs: TypeAlias = list[tuple[Array, Array]]
FUNCTIONS = Path("functions", "openssl.jsonl.gz")


def connected_graph(rng: np.random.Generator, n: int = 20, p: float = 0.2) -> Array:
    while True:
        upper = np.triu(rng.random((n, n)) < p, 1)
        if connected_components(upper, directed=False)[0] == 1:
            return upper | upper.T


def substituted(graph: Array, count: int, rng: np.random.Generator) -> Array:
    """A copy in which `count` edges have moved, with its nodes in a new order."""
    upper, order = np.triu(graph), rng.permutation(len(graph))
    for places in (np.argwhere(upper), np.argwhere(np.triu(~graph, 1))):
        upper[tuple(rng.choice(places, count, replace=False).T)] ^= True
    return (upper | upper.T)[np.ix_(order, order)]


def auc(similar: Array, dissimilar: Array) -> float:
    return float(50 * np.mean(np.sign(similar[:, None] - dissimilar) + 1))


def synthetic_scores(
    similarity: Callable[[Pairs], Array], count: int = 1000
) -> tuple[float, float]:
    """The AUC on `count` pairs and the accuracy on `count` triplets, in percent."""
    rng = np.random.default_rng(12345)

    def scores(anchors: list[Array], edits: int) -> Array:
        return similarity([(graph, substituted(graph, edits, rng)) for graph in anchors])

    graphs = [connected_graph(rng) for _ in range(2 * count)]
    area = auc(scores(graphs[:count:2], 1), scores(graphs[1:count:2], 2))
    return area, float(100 * np.mean(scores(graphs[count:], 1) > scores(graphs[count:], 2)))


def wl_kernel(pairs: Pairs, rounds: int) -> Array:
    """The cosine of the counts of Weisfeiler-Lehman colours."""

    def score(pair: tuple[Array, Array]) -> float:
        n = len(pair[0])
        around = [np.flatnonzero(row) + side * n for side in (0, 1) for row in pair[side]]
        colours, counts = np.zeros(2 * n, int), []
        for _ in range(rounds):
            keys = [(colours[k], *sorted(colours[near])) for k, near in enumerate(around)]
            numbers = {key: k for k, key in enumerate(set(keys))}
            colours = np.array([numbers[key] for key in keys])
            counts.append([np.bincount(part, minlength=2 * n) for part in np.split(colours, 2)])
        a, b = np.hstack(counts)
        return float(a @ b / np.sqrt((a @ a) * (b @ b)))

    return np.array([score(pair) for pair in pairs])


def unlearned_vectors(data: Path) -> Array:
    """For the test graphs of `functions`, vectors that need no learning."""
    with gzip.open(data / FUNCTIONS) as lines:
        records = [json.loads(line) for line in lines]
    test = (records[k] for k in split([record["function"] for record in records])[1][2])
    logs = np.log1p([[*np.sum(r["features"], 0), r["n"], len(r["edges"])] for r in test])
    return np.asarray((logs - logs.mean(0)) / logs.std(0))


def split(functions: list[str]) -> tuple[Array, list[Array]]:
    """Each graph's function as a number, and the graphs of 80, 10 and 10% of those."""
    names, labels = np.unique(functions, return_inverse=True)
    share = np.random.default_rng(0).permutation(len(names))[labels] / len(names)
    return labels, [np.flatnonzero(np.digitize(share, [0.8, 0.9]) == part) for part in range(3)]


def functions(data: Path) -> list[tuple[list[homolog.Graph], Array]]:
    """Graphs and their functions for training, validation and test: 80, 10 and 10% of those."""
    collection = homolog.Collection(data / FUNCTIONS, directed=True)
    labels, parts = split(collection.field("function"))
    return [([collection[k] for k in part.tolist()], labels[part]) for part in parts]


def retrieval(vectors: Array, labels: Array, draws: int = 20) -> list[float]:
    """AUC, recall@1 and recall@10 in percent. One build of each function seeks another among
    those of all functions, by their distance. A tie is settled by lot."""
    from scipy.spatial.distance import cdist

    rng, rows = np.random.default_rng(0), []
    groups = [own for label in np.unique(labels) if len(own := np.flatnonzero(labels == label)) > 1]
    for _ in range(draws):
        queries, gallery = np.transpose([rng.choice(own, 2, replace=False) for own in groups])
        distances = cdist(vectors[queries], vectors[gallery], "sqeuclidean")
        own, others = distances.diagonal(), np.roll(distances, rng.integers(1, len(groups)), 1)
        nearer, level = (
            (test(distances, own[:, None])).sum(axis=1) for test in (np.less, np.equal)
        )
        recalls = (100 * np.clip((k - nearer) / level, 0, 1).mean() for k in (1, 10))
        rows.append([auc(-own, -others.diagonal()), *recalls])
    return list(np.mean(rows, axis=0))
