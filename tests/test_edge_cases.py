"""Small inputs that other tools get wrong, with answers from brute force or closed forms."""

import json
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse

import homolog

LINES = (Path(__file__).parent / "data" / "edge-cases.jsonl").read_text().splitlines()


def cases(operation):
    found = [case for case in map(json.loads, LINES) if case["operation"] == operation]
    return pytest.mark.parametrize(
        ("given", "expected"), [pytest.param(c["inputs"], c["expected"], id=c["id"]) for c in found]
    )


@cases("linear_assignment")
def test_assignment(given, expected):
    cost = np.array(given["cost"], float)
    if "error" in expected:
        with pytest.raises(homolog.InputError, match=r"cost\[0, 1\] is NaN"):
            homolog.assign(cost)
        return
    cost = scipy.sparse.csr_array(cost) if given.get("layout") == "sparse" else cost
    found = homolog.assign(cost, max_cost=given.get("cost_limit"))
    assert found.pairs.tolist() == expected["pairs"]
    assert found.objective == pytest.approx(expected["total"])


@cases("qap_maximize")
def test_qap(given, expected):
    found = homolog.qap(given["A"], given["B"], maximize=True, seeds=given.get("seeds"))
    assert found.pairs[:, 1].tolist() == expected["mapping"]
    assert (found.objective, found.status) == (expected["objective"], "optimal")


@cases("sinkhorn")
def test_sinkhorn(given, expected):
    cost = np.array(given["cost"], float)
    cost = np.repeat(cost, 2, axis=1)[:, ::2] if "layout" in given else cost
    found = homolog.sinkhorn(cost, given["a"], given["b"], reg=given["reg"])
    np.testing.assert_allclose(found.plan, expected["plan"], atol=1e-5)
    assert found.status == "converged"


@cases("sinkhorn_dustbin")
def test_dustbin_ignores_padding(given, expected):
    for width in given["pad_to"]:
        cost = np.pad(-np.array(given["scores"]), (0, width - 2))
        mass = np.arange(width) < 2
        found = homolog.sinkhorn(cost, mass, mass, reg=1, dustbin=-given["bin_score"])
        np.testing.assert_allclose(found.plan[:2, :2], expected["plan"], atol=1e-5)


@cases("graph_edit_distance")
def test_edit_distance(given, expected):
    a, b = (
        homolog.Graph.from_edges(given[f"edges{k}"], n=given[f"n{k}"], directed=given["directed"])
        for k in (1, 2)
    )
    found = homolog.distance(a, b)
    assert (found.value, found.status) == (expected["distance"], "optimal")


@cases("graclus")
def test_coarsening(given, expected):
    graph = homolog.Graph.from_edges(given["edges"], n=given["n"])
    assert homolog.coarsen(graph, 1).clusters() == expected["clusters"]


@cases("cheb_filter")
def test_filter(given, expected):
    graph = homolog.Graph.from_edges(given["edges"], weights=given["weights"])
    found = homolog.chebyshev_filter(
        graph, given["x"], given["theta"], laplacian=given["laplacian"], lambda_max=10
    )
    np.testing.assert_allclose(found, expected["y"], atol=expected["atol"])


@cases("subgraph_match")
def test_pattern(given, expected):
    pattern, host = (
        homolog.Graph.from_edges(given[f"{side}_edges"], n=given[f"{side}_n"])
        for side in ("pattern", "host")
    )
    assert homolog.find(pattern, host).pairs[:, 1].tolist() in expected["any_of"]
    assert sorted(homolog.find(pattern, host, all=True).nodes.tolist()) == expected["any_of"]


@cases("multi_graph_match")
def test_many_graphs(given, expected):
    found = homolog.match_many(given["adjacency"])
    maps = [[found.between(i, j).pairs[:, 1] for j in range(4)] for i in range(4)]
    broken = [(maps[j][k][maps[i][j]] != maps[i][k]).any() for i, j, k in np.ndindex(4, 4, 4)]
    assert sum(broken) == expected["inconsistent_ordered_triples"]
