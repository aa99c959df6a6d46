"""Graphs that are too large for a score on every pair."""

import csv

import networkx as nx
import numpy as np
import pytest
import scipy.sparse

import cases
import homolog
from homolog import Graph, match

N = 6000
RANDOM = cases.random_edges(N, 8)
LATTICE = np.array(
    nx.convert_node_labels_to_integers(nx.grid_2d_graph(60, 100, periodic=True)).edges
)


def assert_good(found, truth, least):
    right = truth[found.pairs[:, 0]] == found.pairs[:, 1]
    assert len(set(found.pairs[:, 1])) == len(found)
    assert right.sum() >= least * len(truth)
    sure = found.confidence >= 0.9
    assert right[sure].mean() > 0.98 and sure.sum() > 0.8 * right.sum()


@pytest.mark.parametrize(
    ("edges", "losses", "parts", "least"),
    [
        (RANDOM, (0, 0.1), {}, 0.99),
        (RANDOM, (0.05, 0.05), {"directed": True}, 0.99),
        (RANDOM, (0.05, 0.05), {"weights": np.arange(len(RANDOM)) % 7 + 1.0}, 0.99),
        (np.array(nx.barabasi_albert_graph(N, 4, seed=0).edges), (0.1, 0.1), {}, 0.98),
        (RANDOM, (0.25, 0.25), {"labels": np.arange(N) % 300}, 0.95),
        (LATTICE, (0.1, 0.1), {"features": np.random.default_rng(0).normal(size=(N, 3))}, 0.99),
    ],
)
def test_noisy_copies(edges, losses, parts, least):
    a, b, truth = cases.noisy_pair(edges, N, losses, 0, **parts)
    assert_good(match(a, b), truth, least)


def test_seeds_and_a_similarity_carry_heavy_noise():
    a, b, truth = cases.noisy_pair(cases.random_edges(N, 14), N, (0.25, 0.25), 0)
    seeds = np.c_[np.arange(N), truth][:150]
    seeds[0, 1] = truth[-1]
    found = match(a, b, seeds=seeds)
    assert found.pairs[:150].tolist() == seeds.tolist()
    assert_good(found, truth, 0.98)
    rows = np.tile(np.arange(N), 3)
    columns = np.r_[truth, np.random.default_rng(0).integers(0, N, 2 * N)]
    assert_good(
        match(a, b, similarity=scipy.sparse.coo_array((np.ones(3 * N), (rows, columns)))),
        truth,
        0.98,
    )


def test_many_components_and_a_huge_hub():
    pieces = np.vstack([cases.random_edges(30, 5, seed) + 30 * seed for seed in range(200)])
    a, b, truth = cases.noisy_pair(pieces, N, (0, 0.01), 0)
    assert_good(match(a, b), truth, 0.9)
    star = np.c_[np.zeros(30_000, int), np.arange(1, 30_001)]
    a, b, truth = cases.noisy_pair(np.vstack([RANDOM, star]), 30_001, (0, 0.02), 0)
    found = match(a, b)
    assert_good(found, truth, 0.19)
    assert found.objective == 2 * b.edge_count


def test_partial_leaves_strangers_out():
    a, b = (
        Graph.from_edges(
            np.vstack(
                [
                    RANDOM,
                    np.c_[
                        np.random.default_rng(seed).integers(0, N, 1800), N + np.arange(1800) % 600
                    ],
                ]
            )
        )
        for seed in (1, 2)
    )
    found = match(a, b, partial=True)
    assert (found.pairs[:, 0] == found.pairs[:, 1]).sum() > 0.98 * N
    assert (found.pairs[:, 0] >= N).sum() < 200


@pytest.mark.parametrize("degree", [2, 8])
def test_unrelated_graphs_get_no_confidence(degree):
    a, b = (Graph.from_edges(cases.random_edges(N, degree, seed), n=N) for seed in (1, 2))
    assert np.mean(match(a, b).confidence >= 0.5) < 0.01


def test_no_time_still_gives_a_matching():
    a, b, _ = cases.noisy_pair(RANDOM, N, (0, 0.1), 0)
    found = match(a, b, seeds={5: 7}, time_limit=0)
    assert (found.status, found.mapping[5], len(set(found.pairs[:, 1]))) == ("time_limit", 7, N)
    assert np.sort(found.confidence)[-2] < 0.5


@pytest.mark.parametrize(("name", "least"), [("astroph", 0.79), ("acm-dblp", 0.5), ("power", 0.86)])
def test_real_networks(data, name, least):
    found = homolog.match(*(data / "align" / name / f"{side}.csv" for side in ("left", "right")))
    truth = list(csv.reader((data / "align" / name / "truth.csv").read_text().splitlines()))[1:]
    assert np.mean([found.mapping.get(left) == right for left, right in truth]) >= least


def test_no_time_to_list_millions_of_edges_still_gives_a_matching_and_its_objective():
    a = Graph.from_edges(cases.random_edges(20_000, 60), n=20_000)
    edges = cases.random_edges(20_000, 60)[:500_000]
    b = Graph.from_edges(edges, n=20_001)
    found = match(b, a, seeds={5: 5}, time_limit=0)
    assert (found.status, len(found), np.sum(found.confidence)) == ("time_limit", 20_000, 1)
    assert (found.pairs[:, 0] == found.pairs[:, 1]).all()
    assert found.objective == 2 * len(np.unique(np.sort(edges), axis=0))
