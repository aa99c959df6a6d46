"""Accuracy, time and confidence on networks, and the gap on QAPLIB."""

import csv
import statistics
import subprocess
import tempfile
from functools import cache, partial
from pathlib import Path

import networkx as nx
import numpy as np

import homolog
import networks
import peers
from networks import DATA, REAL, Case
from timing import Table, compared, duration, run_command, timed

SHUFFLES = 5
GOAT_PYTHON = Path(__file__).parents[1] / ".venv-graspologic" / "bin" / "python"
Runs = list[tuple[peers.Array, float]]


def goat(cases: list[Case]) -> Runs:
    with tempfile.TemporaryDirectory() as folder:
        given, found = Path(folder, "given.npz"), Path(folder, "found.npz")
        np.savez_compressed(given, *(matrix for case in cases for matrix in (case.a, case.b)))
        subprocess.run([GOAT_PYTHON, peers.__file__, given, found], check=True)
        with np.load(found) as runs:
            return [(runs[f"arr_{k}"], runs["seconds"][k]) for k in range(len(cases))]


def partners(case: Case, found: homolog.Matching) -> peers.Array:
    return np.array([found.mapping.get(node, -1) for node in range(len(case.a))])


def row(name: str, case: Case) -> list[str]:
    cases = [case.shuffled(seed) for seed in range(SHUFFLES)]
    found, runs = [], {"homolog": Runs(), "FAQ": Runs()}
    for case in cases:
        matching, seconds = timed(partial(homolog.match, case.a, case.b))
        found.append(matching)
        runs["homolog"].append((partners(case, matching), seconds))
        runs["FAQ"].append(timed(partial(peers.scipy_faq, case.a, case.b)))
    runs["GOAT"] = goat(cases)
    runs["FUGAL"] = [timed(partial(peers.fugal, case.a, case.b)) for case in cases]

    accuracies = [
        statistics.mean(c.accuracy(run[0]) for c, run in zip(cases, own, strict=True))
        for own in runs.values()
    ]
    ours, faq, *others = (statistics.median(run[1] for run in own) for own in runs.values())
    sure = np.concatenate([np.asarray(matching.confidence) >= 0.9 for matching in found])
    right = np.concatenate(
        [c.truth[m.pairs[:, 0]] == m.pairs[:, 1] for c, m in zip(cases, found, strict=True)]
    )
    confidence = [
        f"{100 * sure.mean():.0f}",
        f"{100 * right[sure].mean():.1f}" if sure.any() else "",
    ]
    return [
        name,
        *(f"{value:.1f}" for value in accuracies),
        *confidence,
        *compared(ours, faq),
        *map(duration, others),
    ]


@cache
def rows(real: bool) -> Table:
    cases = {name: networks.real(name) for name in REAL} if real else networks.generated()
    return [row(name, case) for name, case in cases.items()]


def accuracy() -> Table:
    header = ["network", "homolog", "FAQ", "GOAT", "FUGAL", "sure", "of those, right"]
    return [header, *(cells[:7] for cells in rows(True) + rows(False))]


def speed() -> Table:
    header = ["network", "homolog", "FAQ", "ratio", "GOAT", "FUGAL"]
    return [header, *(cells[:1] + cells[7:] for cells in rows(True) + rows(False))]


def unrelated() -> Table:
    real = {name: networks.real(name).a for name in REAL}
    rewired = nx.double_edge_swap(nx.from_numpy_array(real["yeast5"]), 50_000, 10**7, seed=0)
    pairs = {
        "yeast and highschool": (real["yeast5"], real["highschool"]),
        "worm and larva": (real["worm"], real["larva"]),
        "yeast, and yeast rewired with the same degrees": (real["yeast5"], rewired),
        "two random graphs of 1,000 nodes": [
            nx.gnm_random_graph(1000, 8000, seed=s) for s in (1, 2)
        ],
        "two scale-free graphs of 500 nodes": [
            nx.barabasi_albert_graph(500, 3, seed=s) for s in (1, 2)
        ],
        "two trees of 200 nodes": [nx.random_labeled_tree(200, seed=s) for s in (1, 2)],
    }
    table = [["unrelated graphs", "sure", "time"]]
    for name, pair in pairs.items():
        found, seconds = timed(partial(homolog.match, *pair))
        table.append(
            [name, f"{100 * np.mean(np.asarray(found.confidence) >= 0.9):.1f}", duration(seconds)]
        )
    return table


def graph_command() -> Table:
    table = [["`homolog match`", "time", "peak memory"]]
    for name in ("worm", "larva", "yeast25"):
        seconds, peak = run_command(
            "match", *(DATA / "align" / name / f"{side}.csv" for side in ("left", "right"))
        )
        table.append([name, duration(seconds), f"{peak:.0f} MB"])
    return table


def qaplib() -> Table:
    with (DATA / "qaplib" / "best_known.csv").open() as file:
        best = {line["name"]: float(line["best_known"]) for line in csv.DictReader(file)}
    results: dict[str, list[tuple[float, float]]] = {
        "homolog, 1 s each": [],
        "homolog, no time limit": [],
        "SciPy FAQ with restarts, 1 s each": [],
    }
    *ours, theirs = results.values()
    for name, known in best.items():
        numbers = np.array((DATA / "qaplib" / f"{name}.dat").read_text().split(), float)
        size = int(numbers[0])
        a, b = numbers[-2 * size * size :].reshape(2, size, size)
        for own, limit in zip(ours, (1, None), strict=True):
            found, seconds = timed(partial(homolog.qap, a, b, time_limit=limit))
            own.append((found.objective / known - 1, seconds))
        restarted, seconds = timed(partial(peers.restarted_faq, a, b, 1))
        theirs.append((restarted.fun / known - 1, seconds))
    table = [[f"{len(best)} instances", "mean gap", "best known reached", "total time"]]
    for name, runs in results.items():
        gaps, times = np.array(runs).T
        table.append(
            [name, f"{100 * gaps.mean():.2f}%", str((gaps <= 0).sum()), duration(times.sum())]
        )
    return table
