"""MNIST, Cora and the TU sets as plain arrays, read without homolog."""

import csv
import gzip
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def mnist(data: Path, part: str) -> tuple[Array, Array]:
    def read(name: str, skipped: int) -> Array:
        content = gzip.decompress((data / "mnist" / f"{part}-{name}-ubyte.gz").read_bytes())
        return np.frombuffer(content, np.uint8, offset=skipped)

    return read("images-idx3", 16).reshape(-1, 784), read("labels-idx1", 8)


def cora(data: Path) -> tuple[Array, Array, Array, Array]:
    """Edges, and each node's words, class and split."""
    rows = list(csv.DictReader((data / "cora" / "nodes.csv").read_text().splitlines()))
    x = np.zeros((len(rows), 1433), np.float32)
    for own, row in zip(x, rows, strict=True):
        own[[int(word) for word in row["words"].split()]] = 1
    edges = np.loadtxt(data / "cora" / "edges.csv", int, delimiter=",", skiprows=1)
    y, split = (np.array([row[name] for row in rows]) for name in ("label", "split"))
    return edges, x, y.astype(int), split


def tu(data: Path, name: str) -> tuple[list[tuple[Array, Array]], Array]:
    """Each graph's arcs and node features, and the classes. The features are the node labels."""

    def read(part: str) -> Array:
        return np.loadtxt(data / "tu" / name / f"{name}_{part}.txt", int, delimiter=",")

    owners, arcs, labels = read("graph_indicator") - 1, read("A") - 1, read("node_labels")
    x, firsts = np.eye(labels.max() + 1, dtype=np.float32)[labels], np.unique(owners, True)[1]
    graphs = [
        (arcs[owners[arcs[:, 0]] == k] - first, x[owners == k]) for k, first in enumerate(firsts)
    ]
    return graphs, np.unique(read("graph_labels"), return_inverse=True)[1]


def folds(y: Array, seed: int) -> Array:
    """Each example's fold among ten, with the classes spread evenly."""
    order = np.random.default_rng(seed).permutation(len(y))
    return np.argsort(order[np.argsort(y[order], kind="stable")]) % 10
