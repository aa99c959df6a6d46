"""Reading large files. As a program, it reads one with one side."""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from timing import Table, compared, run_process


def write_edges(path: Path, count: int, prefix: str, weighted: bool) -> None:
    rng = np.random.default_rng(0)
    with path.open("w") as file:
        file.write("source,target" + ",weight" * weighted + "\n")
        for _ in range(count // 100_000):
            ends = rng.integers(0, count // 10, (100_000, 2)).tolist()
            tail = [f",{1 + (u + v) % 997 / 100:.2f}" * weighted for u, v in ends]
            rows = zip(ends, tail, strict=True)
            file.write("".join(f"{prefix}{u},{prefix}{v}{own}\n" for (u, v), own in rows))


def write_graphml(path: Path, count: int) -> None:
    import networkx as nx

    graph = nx.gnm_random_graph(count // 10, count, seed=0)
    nx.set_node_attributes(graph, {node: "abc"[node % 3] for node in graph}, "kind")
    nx.set_edge_attributes(graph, {(u, v): 1 + (u + v) / 7 for u, v in graph.edges}, "weight")
    nx.write_graphml(graph, path)


def reading() -> Table:
    def row(name: str, path: Path, peer: str) -> list[str]:
        ours, theirs = (
            min(run_process(sys.executable, __file__, side, path)[:0:-1] for _ in range(2))
            for side in ("homolog", peer)
        )
        assert ours[0][1] == theirs[0][1], "the two sides find different edges"
        return [
            name,
            *compared(ours[0][0], theirs[0][0]),
            f"{ours[1]:.0f} MB",
            f"{theirs[1]:.0f} MB",
        ]

    table = [["file", "homolog", "peer", "ratio", "our memory", "the peer's"]]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "edges.csv")
        for count, prefix, weighted in [
            (10**6, "", False),
            (10**7, "", False),
            (10**7, "node", False),
            (10**7, "", True),
        ]:
            write_edges(path, count, prefix, weighted)
            kind = ("names" if prefix else "numbers") + ", weighted" * weighted
            table.append(row(f"CSV, {count:,} edges, {kind}", path, "pandas"))
        for count in (30_000, 300_000):
            write_graphml(path := Path(folder, "graph.graphml"), count)
            table.append(row(f"GraphML, {count:,} edges", path, "networkx"))
    return table


def main(side: str, path: str) -> None:
    """Prints the seconds, without the imports, and the edges."""
    with open(path) as file:
        head = file.readline()
    if side == "homolog":
        from homolog import Graph

        start, graph = (
            time.perf_counter(),
            Graph.read(path, directed=False if "weight" in head else None),
        )
        print(time.perf_counter() - start, graph.edge_count)
    elif side == "networkx":
        import networkx as nx

        start, theirs = time.perf_counter(), nx.read_graphml(path)
        print(time.perf_counter() - start, theirs.number_of_edges())
    else:
        import pandas as pd
        import scipy.sparse

        start, frame = time.perf_counter(), pd.read_csv(path)
        ends = frame[["source", "target"]].to_numpy().T
        if ends.dtype == object:
            ends = pd.factorize(ends.ravel())[0].reshape(2, -1)
        values = frame["weight"].to_numpy() if "weight" in frame else np.ones(len(frame), bool)
        matrix = scipy.sparse.csr_array((values, tuple(ends)), shape=(ends.max() + 1,) * 2)
        matrix = matrix.maximum(matrix.T)
        print(time.perf_counter() - start, (matrix.nnz + np.count_nonzero(matrix.diagonal())) // 2)


if __name__ == "__main__":
    main(*sys.argv[1:])
