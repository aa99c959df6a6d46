"""Large networks, sparse problems, outliers, patterns and many graphs.

As a program, it aligns one large random graph.
"""

import csv
import sys
from functools import partial
from typing import Any

import networkx as nx
import numpy as np

import cases
import homolog
import networks
import peers
from cases import Array
from networks import DATA
from timing import Table, compared, duration, race, run_command, run_process, timed


def large_networks() -> Table:
    yeast = networks.real("yeast5").shuffled(0)
    faq = timed(partial(peers.scipy_faq, yeast.a, yeast.b))[1]
    table = [
        ["network", "nodes", "accuracy", "sure", "of those, right", "time", "command's memory"]
    ]
    for name in ("astroph", "acm-dblp", "power"):
        paths = [DATA / "align" / name / f"{part}.csv" for part in ("left", "right", "truth")]
        truth = dict(list(csv.reader(paths[2].read_text().splitlines()))[1:])
        runs = [timed(partial(homolog.match, *paths[:2], seed=seed)) for seed in range(3)]
        right = np.array([[truth.get(str(i)) == a for i, a in m.mapping.items()] for m, _ in runs])
        sure = np.array([matching.confidence for matching, _ in runs]) >= 0.9
        shares = [right.sum() / len(runs) / len(truth), sure.mean(), right[sure].mean()]
        seconds, peak = np.median([run[1] for run in runs]), run_command("match", *paths[:2])[1]
        cells = [f"{100 * share:.1f}" for share in shares]
        table.append([name, f"{right.shape[1]:,}", *cells, duration(seconds), f"{peak:.0f} MB"])
    return [*table, ["SciPy's FAQ on yeast", "1,004", "", "", "", duration(faq), ""]]


def million() -> Table:
    table = [["nodes", "accuracy", "time", "the process's memory"]]
    for n in (10**5, 10**6):
        _, memory, (accuracy, seconds) = run_process(sys.executable, __file__, str(n))
        table.append([f"{n:,}", f"{accuracy:.2f}", duration(seconds), f"{memory:.0f} MB"])
    return table


def sparse_problems() -> Table:
    import pylibmgm

    def theirs(path: str) -> float:
        if path.endswith(".dd"):
            return float(pylibmgm.solver.solve_gm(pylibmgm.io.parse_dd_file_gm(path)).evaluate())
        return float(pylibmgm.solver.solve_mgm(pylibmgm.io.parse_dd_file(path)).evaluate())

    table = [["file", "objective", "pylibmgm's", "time", "pylibmgm's", "ratio"]]
    for path in sorted((DATA / "dd").iterdir()):
        solve: Any = homolog.qap_file if path.suffix == ".dd" else homolog.match_many
        times = race(partial(solve, path), partial(theirs, str(path)), rounds=9)
        values = solve(path).objective, np.median([theirs(str(path)) for _ in range(5)])
        name = path.stem.split("_instance")[0]
        table.append([name, *(f"{value:.4f}" for value in values), *compared(*times)])
    return table


def outliers() -> Table:
    table = [["points", "inliers right", "outliers unmatched", "time"]]
    for dimension, inliers, extra in [(2, 30, 10), (3, 30, 10), (2, 30, 30), (3, 300, 200)]:
        rng, scores = np.random.default_rng(0), []
        problems = [cases.with_outliers(rng, dimension, inliers, extra) for _ in range(100)]
        found, seconds = timed(lambda: [homolog.match_points(a, b) for a, b, _ in problems])  # noqa: B023
        for matching, (a, _, truth) in zip(found, problems, strict=True):
            scores.append(cases.outlier_scores(matching.pairs, truth, len(a)))
        shares = [f"{100 * share:.1f}" for share in np.mean(scores, axis=0)]
        table.append([f"{inliers} + {extra} in {dimension}-D", *shares, duration(seconds / 100)])
    return table


def house() -> Table:
    def accuracy(gap: int) -> str:
        right = [
            homolog.match_points(a, b).mapping.items() & set(map(tuple, truth.tolist()))
            for a, b, truth in cases.house(DATA, gap)
        ]
        return f"{np.mean(list(map(len, right))) / 0.3:.1f}"

    gaps = range(10, 101, 10)
    return [["gap", *map(str, gaps)], ["accuracy", *map(accuracy, gaps)]]


def patterns() -> Table:
    import rustworkx

    pattern = nx.cycle_graph(5)
    pattern.add_edges_from([(0, 5), (5, 1), (2, 6), (6, 7), (7, 3)])
    table = [
        ["host", "copies", "same", "homolog", "rustworkx", "ratio", "first", "rustworkx", "ratio"]
    ]

    def row(n: int, induced: bool) -> list[str]:
        edges = cases.random_edges(n, 5)
        planted = np.random.default_rng(1).permutation(n)[np.array(pattern.edges)]
        edges = np.unique(np.sort(np.vstack([edges, planted])), axis=0)
        ours = [homolog.Graph.from_edges(own) for own in (np.array(pattern.edges), edges)]
        theirs = [rustworkx.PyGraph(multigraph=False) for _ in ours]
        for graph, own in zip(theirs, (edges.tolist(), pattern.edges), strict=True):
            graph.extend_from_edge_list(list(map(tuple, own)))
        # Of its two orders, rustworkx gets the faster.
        searches = [
            partial(rustworkx.vf2_mapping, *theirs, id_order=order, subgraph=True, induced=induced)
            for order in (False, True)[: 1 + (n <= 1000)]
        ]
        find: Any = partial(homolog.find, *ours, induced=induced)
        small = n <= 1000
        listed = [timed(lambda search=search: list(search())) for search in searches]  # type: ignore[misc]
        wanted = {tuple(sorted(own.keys(), key=own.__getitem__)) for own in listed[0][0]}
        found = set(map(tuple, find(all=True).nodes.tolist()))
        own = race(lambda: find(all=True).nodes, rounds=3, repeats=20 if small else 1)[0]
        firsts = [lambda search=search: next(search(), None) for search in searches]
        first, *others = race(find, *firsts, rounds=3 if small else 1, repeats=20 if small else 1)
        name = f"{n:,} nodes" + ", induced" * induced
        times = *compared(own, min(run[1] for run in listed)), *compared(first, min(others))
        return [name, str(len(found)), "yes" if found == wanted else "no", *times]

    sizes = [(100, False), (100, True), (1000, False), (10_000, True), (100_000, False)]
    return table + [row(*size) for size in sizes]


def many() -> Table:
    import pygmtools

    def affinities(matrices: list[Array]) -> Array:
        """A Gaussian kernel on the weights of each two edges, in pygmtools' layout."""
        rows = [matrix.astype(np.float32)[None, :, None, :] for matrix in matrices]
        columns = [row.transpose(1, 0, 3, 2) for row in rows]
        k = [[np.exp(-10 * (a - b) ** 2) * (a * b != 0) for b in columns] for a in rows]
        return np.reshape(k, (len(k), len(k), matrices[0].size, -1))

    table = [["20 copies", "homolog", "time", "cao", "ratio", "mgm_floyd", "ratio"]]
    for n, noise, weighted in [(10, 0.15, True), (15, 0.2, True), (15, 0.05, False)]:
        runs = []
        for seed in range(5):
            matrices, orders = cases.copies(20, n, noise, weighted, seed)
            found, seconds = timed(partial(homolog.match_many, matrices))
            run = [*cases.many_scores(found, orders), seconds]
            affinity = affinities(matrices)
            for solve in (pygmtools.cao, pygmtools.mgm_floyd):
                try:
                    x, seconds = timed(partial(solve, affinity))
                    run += [*cases.many_scores(x, orders), seconds]
                except RuntimeError:
                    run += [np.nan] * 3
            runs.append(run)
            # A case on which a peer fails counts for nobody.
            runs = [own for own in runs if not np.isnan(own).any()]
            if len(runs) == 2:
                break
        means = np.mean(runs, axis=0).reshape(3, 3)
        cells = [
            f"{n} nodes, " + (f"weights ± {noise}" if weighted else f"{noise:.0%} of edges moved")
        ]
        for k, (accuracy, triples, seconds) in enumerate(means):
            speed = f"{seconds / means[0, 2]:.0f}×" if k else duration(seconds)
            cells += [f"{accuracy:.1f} / {triples:.0f}", speed]
        table.append(cells)
    return table


def main(n: int) -> None:
    a, b, truth = cases.noisy_pair(cases.random_edges(n, 10), n, (0, 0.05), 0)
    runs = [timed(partial(homolog.match, a, b)) for _ in range(3)]
    print(100 * np.mean(runs[0][0].pairs[:, 1] == truth), np.median([run[1] for run in runs]))


if __name__ == "__main__":
    main(int(sys.argv[1]))
