"""What longer searches buy, and how well time limits are kept."""

import statistics
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import networkx as nx
import numpy as np

import cases
import homolog
import networks
import peers
from timing import Table, compared, duration, timed

GRAPHS: dict[str, Callable[[int, int], Any]] = {
    "random": lambda n, seed: nx.gnm_random_graph(n, 4 * n, seed=seed),
    "scale-free": lambda n, seed: nx.barabasi_albert_graph(n, 2, seed=seed),
    "small-world": lambda n, seed: nx.newman_watts_strogatz_graph(n, 6, 0.2, seed=seed),
}


def each_timed(work: Callable[[Any], Any], problems: list[Any]) -> tuple[list[Any], float]:
    """The results, and the mean seconds."""
    results, seconds = timed(lambda: [work(problem) for problem in problems])
    return results, seconds / len(problems)


def noisy_row(kind: str, n: int) -> list[str]:
    seeds = range(100, 120)
    problems = [networks.thinned(GRAPHS[kind](n, s), 0.1, 0.1, s).shuffled(s) for s in seeds]
    found, ours = each_timed(lambda case: homolog.match(case.a, case.b).pairs[:, 1], problems)
    once, theirs = each_timed(lambda case: peers.scipy_faq(case.a, case.b), problems)
    restarted = [peers.restarted_faq(case.a, case.b, ours, True).col_ind for case in problems]
    accuracies = (
        statistics.mean(map(networks.Case.accuracy, problems, own))
        for own in (found, once, restarted)
    )
    return [f"{kind}, {n} nodes", *compared(ours, theirs), *(f"{own:.0f}" for own in accuracies)]


def noisy_graphs() -> Table:
    header = ["graphs", "homolog", "FAQ", "ratio", "our accuracy", "FAQ's", "FAQ's in our time"]
    return [header, *(noisy_row(kind, n) for kind in GRAPHS for n in (20, 50, 150))]


def time_limits() -> Table:
    table = [["work", "limit", "time taken", "result"]]

    def add(name: str, work: Callable[..., Any], limit: float, judge: Callable[[Any], str]) -> None:
        start = time.perf_counter()
        found = work(time_limit=limit)
        table.append([name, duration(limit), duration(time.perf_counter() - start), judge(found)])

    a, b = cases.flows_and_distances(1500)
    by_chance = a.sum() * b.mean()
    for limit in (0.5, 1, 2, 8):
        add(
            "qap, 1,500 items",
            partial(homolog.qap, a, b),
            limit,
            lambda found: f"{1 - found.objective / by_chance:.1%} below a random placement",
        )
    *graphs, truth = cases.noisy_pair(cases.random_edges(10**6, 10), 10**6, (0, 0.05), 0)
    for limit in (1, 4, 8, 16):
        add(
            "match, a million nodes",
            partial(homolog.match, *graphs),
            limit,
            lambda found: f"{np.mean(found.pairs[:, 1] == truth):.0%} right",
        )
    return table
