"""Laplacians, filters and coarsening, against dense algebra."""

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse
from numpy.polynomial.chebyshev import chebval
from scipy.spatial.distance import cdist

import homolog
from homolog import Graph, InputError, chebyshev_filter, coarsen

KINDS = ["normalized", "combinatorial"]


def awkward(seed, n=40):
    """Weighted, in several pieces, with isolated nodes and self-loops."""
    rng = np.random.default_rng(seed)
    w = np.triu(rng.random((n, n)) * (rng.random((n, n)) < 0.15), 1)
    w[: n // 2, n // 2 :] = w[:, -3:] = 0
    return w + w.T + np.diag(rng.random(n) < 0.3)


def dense_laplacian(w, kind):
    w = w - np.diag(w.diagonal())
    degrees = w.sum(1)
    roots = np.where(degrees > 0, degrees, np.inf) ** -0.5
    return np.diag(degrees) - w if kind == KINDS[1] else np.eye(len(w)) - roots[:, None] * w * roots


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("terms", "inputs", "outputs"), [(1, 2, 3), (25, 1, 4), (7, 37, 5)])
def test_filter_and_gradients_equal_an_eigendecomposition(kind, terms, inputs, outputs):
    w, rng = awkward(terms), np.random.default_rng(0)
    np.testing.assert_allclose(homolog.laplacian(w, kind).toarray(), dense_laplacian(w, kind), 1e-6)
    values, vectors = np.linalg.eigh(dense_laplacian(w, kind))
    top = 2 if kind == KINDS[0] else homolog.lambda_max(w, kind)
    basis = np.einsum(
        "iv,kv,jv->kij", vectors, chebval(2 * values / top - 1, np.eye(terms)), vectors
    )
    x, gradient = rng.normal(size=(3, 40, inputs)), rng.normal(size=(3, 40, outputs))
    theta = rng.normal(size=(terms, inputs, outputs)) / terms
    found = chebyshev_filter(w, x, theta, laplacian=kind)
    np.testing.assert_allclose(found, np.einsum("kij,sja,kab->sib", basis, x, theta), atol=1e-4)
    np.testing.assert_array_equal(chebyshev_filter(w, x[1], theta, laplacian=kind), found[1])
    of_x, of_theta = homolog.chebyshev_gradients(w, x, theta, gradient, laplacian=kind)
    np.testing.assert_allclose(
        of_x, np.einsum("kij,sib,kab->sja", basis, gradient, theta), atol=1e-4
    )
    np.testing.assert_allclose(
        of_theta, np.einsum("kij,sja,sib->kab", basis, x, gradient), atol=1e-3
    )


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(10))
def test_lambda_max_is_just_above_the_truth(kind, seed):
    w = awkward(seed, 10 + 20 * seed) * 1000.0**seed
    truth = np.linalg.eigvalsh(dense_laplacian(w, kind))[-1]
    assert truth * (1 - 1e-6) <= homolog.lambda_max(w, kind) <= 1.05 * truth


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("t", [0, 0.3, 200])
def test_heat_kernel_is_the_exponential(kind, t):
    w, x = awkward(0), np.random.default_rng(0).normal(size=40)
    wanted = scipy.linalg.expm(-t * dense_laplacian(w, kind)) @ x
    np.testing.assert_allclose(homolog.heat_kernel(w, x, t, laplacian=kind), wanted, atol=1e-4)


def test_coefficients_follow_the_response():
    # λ = 2(u + 1), so λ² = 6 + 8·T₁(u) + 2·T₂(u).
    found = homolog.chebyshev_coefficients(np.square, lambda_max=4)
    np.testing.assert_allclose(found, [6, 8, 2], atol=1e-6)
    assert len(homolog.chebyshev_coefficients(lambda v: v < 1, 30)) == 30
    with pytest.raises(InputError, match="too sharp"):
        homolog.chebyshev_coefficients(lambda v: v < 1)
    with pytest.raises(InputError, match="it is inf at the eigenvalue 0"):
        homolog.chebyshev_coefficients(lambda v: np.where(v > 0, v, np.inf))


def test_direction_and_empty_graphs():
    w, x = awkward(1), np.arange(40)
    assert (chebyshev_filter(np.triu(w), x, [1, 2]) == chebyshev_filter(w, x, [1, 2])).all()
    assert chebyshev_filter(np.zeros((0, 0)), np.zeros((0, 2)), np.ones((3, 2, 4))).shape == (0, 4)
    assert coarsen(np.zeros((0, 0)), 2).sizes == [0, 0, 0]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"graph": [[0, -1], [-1, 0]]}, "edge 0, 1: its weight -1 is negative"),
        ({"graph": [[0, np.nan], [1, 0]]}, "NaN"),
        ({"x": [[1], [np.nan]]}, r"x\[1, 0\] is NaN"),
        ({"x": [1, 2, 3]}, "3 rows, but the graph has 2 nodes"),
        ({"theta": np.ones((2, 3, 1))}, "x has 1 channels"),
        ({"theta": np.ones((0, 1, 1))}, "theta"),
        ({"theta": [np.inf]}, r"theta\[0\] is inf"),
        ({"lambda_max": 0}, "lambda_max: 0"),
        ({"lambda_max": 1e-3, "theta": np.ones(99)}, "no eigenvalue exceeds"),
        ({"laplacian": "walk"}, "combinatorial"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(InputError, match=message):
        chebyshev_filter(**{"graph": [[0, 1], [1, 0]], "x": [1, 2], "theta": [1, 1]} | change)


@pytest.mark.parametrize("seed", range(5))
def test_coarsening_is_a_tree_of_maximal_matchings(seed):
    w, found = awkward(seed), coarsen(awkward(seed), 3, seed=seed)
    for level, parents in enumerate(found.parents):
        w = w - np.diag(w.diagonal())
        members = np.eye(found.sizes[level + 1])[parents]
        single = members.sum(0)[parents] == 1
        assert set(members.sum(0)) <= {1, 2} and not w[single][:, single].any()
        w = members.T @ w @ members
        assert ((w.diagonal() > 0) == (members.sum(0) == 2)).all()
        coarse = homolog.laplacian(found.graphs[level + 1], KINDS[1]).toarray()
        np.testing.assert_allclose(coarse, dense_laplacian(w, KINDS[1]), atol=1e-5)
        order, above = found.order(level), np.repeat(found.order(level + 1), 2)
        real = order < found.sizes[level]
        assert (
            sorted(order) == list(range(len(above))) and (parents[order[real]] == above[real]).all()
        )

    x = -1 - np.random.default_rng(0).random((40, 2))
    for kind, reduce in [("max", np.nanmax), ("mean", np.nanmean)]:
        padded = np.vstack([x, np.full((len(found.order()), 2), np.nan)])[found.order()]
        np.testing.assert_allclose(
            found.pool(x, kind=kind), reduce(padded.reshape(-1, 8, 2), 1), 1e-6
        )
    assert (found.pool(found.pool(x, 1), start=1) == found.pool(x)).all()


def test_heavy_edges_merge_first(tmp_path):
    ring = Graph.from_edges([(k, (k + 1) % 8) for k in range(8)], weights=[9, 1] * 4)
    assert coarsen(ring).clusters() == [[0, 1], [2, 3], [4, 5], [6, 7]]
    coarsen(ring, 2).plot(tmp_path / "levels.svg")
    assert (tmp_path / "levels.svg").read_text().count("<circle") == sum(coarsen(ring, 2).sizes)
    with pytest.raises(InputError, match="level"):
        coarsen(ring).assignment(2)


@pytest.mark.parametrize("dimension", [1, 2, 7])
def test_weighted_neighbours(dimension):
    points = 1e3 * np.random.default_rng(0).random((200, dimension))
    distances = cdist(points, points) + np.diag(np.full(200, np.inf))
    reach = np.sort(distances)[:, 7:8]
    w = np.exp(-((distances / reach.mean()) ** 2)) * ((distances <= reach) | (distances <= reach.T))
    graph = Graph.from_points(points, kind="knn", weighted=True)
    found = homolog.laplacian(graph, KINDS[1]).toarray()
    np.testing.assert_allclose(found, dense_laplacian(w, KINDS[1]), atol=1e-5)
    assert Graph.from_points(points, kind="knn").edge_count == np.count_nonzero(w) // 2


def test_a_kept_laplacian_serves_only_its_own_options():
    graph, x = homolog.Graph.grid(4, 5), np.arange(20.0)
    for options in [{}, {"lambda_max": 3}, {"laplacian": "combinatorial"}, {}]:
        found, wanted = (
            homolog.chebyshev_filter(own, x, [1, 2, 3], **options)
            for own in (graph, homolog.Graph(graph))
        )
        np.testing.assert_array_equal(found, wanted)
