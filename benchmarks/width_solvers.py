"""The cases of `width` for costs, graphs and points."""

import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import lap
import networkx as nx
import numpy as np
import ot
import scipy.optimize
import scipy.sparse
from scipy.sparse.csgraph import min_weight_full_bipartite_matching
from scipy.spatial.distance import cdist

import cases
import homolog
import peers
import width
from cases import Array
from timing import Table
from width import Case


def assignments(folder: Path) -> Iterator[Case]:
    for n in (10, 300, 3000):
        rng = np.random.default_rng(n)
        kinds = {
            "rectangular": rng.random((n // 2, 2 * n)),
            "tied": rng.integers(0, 5, (n, n)).astype(float),
            "integer": rng.integers(0, 10**6, (n, n)),
            "row × column": np.outer(*rng.random((2, min(n, 1000)))),
        }
        for kind, cost in kinds.items():
            np.save(file := folder / "cost.npy", cost)
            others = {"SciPy": partial(scipy.optimize.linear_sum_assignment, cost)}
            others["lapx"] = partial(lap.lapjvr, cost, extend_cost=kind == "rectangular")
            name = "assign, {:,} × {:,}, {}".format(*cost.shape, kind)
            ours = partial(homolog.assign, cost)
            yield Case(name, ours, others, ["assign", file], takes_turns=True)
    for n in (30, 3000, 30_000):
        rng = np.random.default_rng(n)
        ends = np.repeat(np.arange(n), 10), np.c_[rng.permutation(n), rng.integers(0, n, (n, 9))]
        sparse = scipy.sparse.csr_array((1 + rng.random(10 * n), (ends[0], ends[1].ravel())))
        scipy.sparse.save_npz(file := folder / "cost.npz", sparse, compressed=False)
        others = {"SciPy": partial(min_weight_full_bipartite_matching, sparse)}
        others["lapx"] = partial(lap.lapmod, n, sparse.data, sparse.indptr, sparse.indices)
        name = f"assign, {n:,} rows of 10 pairs"
        yield Case(
            name, partial(homolog.assign, sparse), others, ["assign", file], takes_turns=True
        )


def transports(folder: Path) -> Iterator[Case]:
    for n in (10, 300, 3000):
        rng = np.random.default_rng(n)
        cost = cdist(rng.normal(size=(n // 2, 3)), rng.normal(size=(2 * n, 3)))
        np.save(file := folder / "cost.npy", cost)
        # POT's error is a Euclidean norm, and ours a sum.
        theirs = partial(ot.sinkhorn, [], [], cost, np.ptp(cost) / 20, stopThr=1e-6 / n**0.5)
        name = "sinkhorn, {:,} × {:,}, to 1e-6".format(*cost.shape)
        yield Case(name, partial(homolog.sinkhorn, cost), {"POT": theirs}, ["sinkhorn", file], ())


def objectives(found: Any, theirs: Any) -> str:
    return f"objective {found.objective / theirs.fun - 1:+.1%}"


def quadratic(folder: Path) -> Iterator[Case]:
    for n in (12, 40, 400):
        a, b = cases.flows_and_distances(n)
        np.savetxt(file := folder / "qap.dat", np.vstack([a, b]), "%d", header=str(n), comments="")
        others = {"SciPy": partial(scipy.optimize.quadratic_assignment, a, b)}
        for method, job in [("faq", "faq"), ("auto", "qap")]:
            ours = partial(homolog.qap, a, b, method=method)
            command = ["qap", file, "--method", method]
            yield Case(
                f"qap, {n} asymmetric, `{method}`", ours, others, [job, file], command, objectives
            )
        limit = width.measured(others["SciPy"])[0] / 2
        ours = partial(homolog.qap, a, b, time_limit=limit)
        name = f"qap, {n} asymmetric, `auto` in half SciPy's time"
        yield Case(name, ours, others, (), ["qap", file, "--time-limit", limit], objectives)


def accuracies(truth: Array, found: Any, theirs: Any) -> str:
    ours = np.sum(truth[found.pairs[:, 0]] == found.pairs[:, 1]) / len(truth)
    return f"{ours:.0%} / {np.mean(theirs == truth):.0%} right"


def faq_with_labels(a: Array, b: Array, labels: list[Array]) -> Array:
    """SciPy's FAQ has no node terms, so the labels only choose its start."""
    same = labels[0][:, None] == labels[1]
    options = {"maximize": True, "P0": same / same.sum(1, keepdims=True)}
    return np.asarray(scipy.optimize.quadratic_assignment(a, b, options=options).col_ind)


def matchings(folder: Path) -> Iterator[Case]:
    for n in (20, 150, 1500):
        rng = np.random.default_rng(n)
        base, parts = rng.random((n, n)), np.arange(n) * (n // 20 + 1) // n
        kinds = {
            "directed": base < 4 / n,
            "attributed": np.triu(base < 4 / n, 1),
            "dense": np.triu(base < 0.5, 1),
            "disconnected": np.triu((base < 0.3) & (parts[:, None] == parts), 1),
        }
        for kind, arcs in kinds.items():
            order, labels = rng.permutation(n), rng.integers(0, 8, n)
            sides = [arcs, (arcs & (rng.random((n, n)) > 0.05))[order][:, order]]
            a, b = (1.0 * (own if kind == "directed" else own | own.T) for own in sides)
            files = [folder / f"{side}.npz" for side in "ab"]
            theirs = partial(peers.scipy_faq, a, b)
            for file, matrix in zip(files, (a, b), strict=True):
                scipy.sparse.save_npz(file, scipy.sparse.csr_array(matrix), compressed=False)
            if kind == "attributed":
                files = [file.with_suffix(".graphml") for file in files]
                theirs = partial(faq_with_labels, a, b, [labels, labels[order]])
                for file, matrix, own in zip(files, (a, b), theirs.args[2], strict=True):
                    graph = nx.Graph(matrix)
                    nx.set_node_attributes(graph, dict(enumerate(map("t{}".format, own))), "type")
                    nx.write_graphml(graph, file)
            ours = partial(homolog.match, *map(homolog.Graph, files))
            runs, judge = ["match", *files], partial(accuracies, np.argsort(order))
            yield Case(f"match, {n:,} nodes, {kind}", ours, {"SciPy": theirs}, runs, judge=judge)


def faq_on_distances(a: Array, b: Array) -> Array:
    return peers.scipy_faq(cdist(a, a, "sqeuclidean"), cdist(b, b, "sqeuclidean"))


def point_sets(folder: Path) -> Iterator[Case]:
    for n in (20, 150, 1500):
        rng = np.random.default_rng(n)
        a = rng.normal(size=(n, 3)) + 3 * rng.normal(size=(4, 3))[rng.integers(0, 4, n)]
        b, truth = cases.moved(a + rng.normal(0, 0.01, a.shape), rng)
        files = [folder / f"{side}.npy" for side in "ab"]
        for file, points in zip(files, (a, b), strict=True):
            np.save(file, points)
        ours, others = (
            partial(homolog.match_points, a, b),
            {"SciPy": partial(faq_on_distances, a, b)},
        )
        runs, judge = ["match-points", *files], partial(accuracies, truth)
        yield Case(f"match-points, {n:,} clustered in 3-D", ours, others, runs, judge=judge)


def write_collection(path: Path, graphs: list[Any]) -> Path:
    """NetworkX graphs on the nodes from 0, with their `label` and their own fields."""

    def record(graph: Any) -> dict[str, Any]:
        labels = [label for _, label in graph.nodes(data="label") if label]
        fields = {"n": len(graph), "edges": list(graph.edges), **graph.graph}
        return fields | ({"labels": labels} if labels else {})

    path.write_text("".join(json.dumps(record(graph)) + "\n" for graph in graphs))
    return path


def many_graphs(folder: Path) -> Iterator[Case]:
    def in_turn(matrices: list[Array]) -> Array:
        return np.array([peers.scipy_faq(matrices[0], other) for other in matrices[1:]])

    def judge(orders: list[Array], found: Any, theirs: Array) -> str:
        ours = [found.between(0, k).pairs[:, 1] for k in range(1, len(orders))]
        right = (
            np.take_along_axis(np.array(orders[1:]), np.array(own), 1) for own in (ours, theirs)
        )
        return "{:.0%} / {:.0%} right".format(*(np.mean(own == orders[0]) for own in right))

    for count, n in [(3, 12), (10, 40), (100, 40)]:
        matrices, orders = cases.copies(count, n, 0.03, False, n)
        file = write_collection(folder / "many.jsonl", list(map(nx.Graph, matrices)))
        ours, others = partial(homolog.match_many, matrices), {"SciPy": partial(in_turn, matrices)}
        runs, name = ["match-many", file], f"match-many, {count} of {n} nodes"
        yield Case(name, ours, others, runs, judge=partial(judge, orders))


def patterns(folder: Path) -> Iterator[Case]:
    import rustworkx

    def listed(graphs: list[Any]) -> int:
        options = {"id_order": False, "subgraph": True, "induced": False}
        return len(list(rustworkx.vf2_mapping(*graphs, **options)))

    motif = nx.DiGraph([(0, 1), (0, 2), (1, 3), (2, 3), (0, 3)])
    for n in (30, 1000, 10_000):
        host = nx.DiGraph(nx.scale_free_graph(n, seed=n))
        host.remove_edges_from(list(nx.selfloop_edges(host)))
        files = [folder / f"{side}.npz" for side in "ab"]
        for file, graph in zip(files, (motif, host), strict=True):
            scipy.sparse.save_npz(file, nx.to_scipy_sparse_array(graph))
        theirs = [rustworkx.networkx_converter(graph) for graph in (host, motif)]
        ours: Any = partial(homolog.find, *map(homolog.Graph, files), all=True)
        yield Case(
            f"find, all in {n:,} nodes with hubs, directed",
            ours,
            {"rustworkx": partial(listed, theirs)},
            ["find", *files],
            ["find", *files, "--all"],
            lambda found, count: f"{len(found):,} / {count:,} copies",
        )


def molecules(count: int, n: int, seed: int) -> list[Any]:
    """Labelled trees with one more edge."""
    rng, graphs = np.random.default_rng(seed), []
    for _ in range(count):
        graphs.append(nx.Graph([(k, int(rng.integers(max(k - 3, 0), k))) for k in range(1, n)]))
        graphs[-1].add_edge(0, n - 1)
        nx.set_node_attributes(graphs[-1], dict(enumerate(rng.choice(list("CCCNO"), n))), "label")
    return graphs


def edit_distances(folder: Path) -> Iterator[Case]:
    def all_pairs(left: list[Any], right: list[Any]) -> list[list[float]]:
        return [[nx.graph_edit_distance(a, b, dict.__eq__) for b in right] for a in left]

    for count, n in [(1, 4), (10, 6), (100, 6)]:
        sides = molecules(1, n, 0), molecules(count, n, 1)
        files = [write_collection(folder / f"{k}.jsonl", own) for k, own in enumerate(sides)]
        ours = partial(homolog.distances, *map(homolog.Collection, files))
        others, runs = {"NetworkX": partial(all_pairs, *sides)}, ["distance", *files]
        yield Case(f"distance, {count} pairs of {n} nodes", ours, others, runs)
    queries = write_collection(folder / "queries.jsonl", molecules(10, 10, 0))
    for count in (10, 3000, 30_000):
        library = write_collection(folder / "library.jsonl", molecules(count, 10, 1))
        build, file = partial(homolog.Index.build, library), folder / "library.index"
        runs = ["index", library]
        yield Case(f"index, {count:,} graphs", build, {}, runs, [*runs, "-o", file])
        (index := build()).save(file)
        search = partial(index.search_batch, homolog.Collection(queries))
        yield Case("search, 10 queries in those", search, {}, ["search", file, queries])


def width_costs() -> Table:
    return width.table(assignments, transports, quadratic)


def width_graphs() -> Table:
    return width.table(matchings, point_sets, many_graphs, patterns, edit_distances)
