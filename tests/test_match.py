import csv
import itertools
import multiprocessing
import signal

import networkx as nx
import numpy as np
import pytest
import scipy.sparse

import homolog
from homolog import Graph

METHODS = ["auto", "spectral", "rrwm", "ipfp", "faq", "softassign"]


def shuffled(matrix, seed=0):
    """The matrix in another order, and each old node's new index."""
    order = np.random.default_rng(seed).permutation(len(matrix))
    return matrix[np.ix_(order, order)], np.argsort(order)


def noisy_pair(graph, loss):
    a = nx.to_numpy_array(graph)
    kept = np.random.default_rng(1).random(a.shape) >= loss
    return a, *shuffled(a * (kept if graph.is_directed() else np.triu(kept) | np.triu(kept).T))


def accuracy(found, truth):
    return np.mean(truth[found.pairs[:, 0]] == found.pairs[:, 1])


SYMMETRIC = {
    "cycle": nx.cycle_graph(300),
    "grid": nx.grid_2d_graph(12, 12),
    "regular": nx.random_regular_graph(3, 200, seed=0),
    "path": nx.path_graph(2000),
    "tree": nx.balanced_tree(3, 5),
    "cube": nx.hypercube_graph(6),
    "cycles": nx.disjoint_union_all(nx.cycle_graph(k) for k in (3, 3, 4, 6, 6, 7, 12)),
    "strongly regular": nx.line_graph(nx.complete_graph(9)),
    "directed cycle": nx.cycle_graph(40, nx.DiGraph),
}


@pytest.mark.parametrize("name", SYMMETRIC)
@pytest.mark.parametrize("method", ["auto", "rrwm"])
def test_exact_copies_match_exactly(name, method):
    a = nx.to_numpy_array(SYMMETRIC[name])
    b, _ = shuffled(a)
    found = homolog.match(a, b, method=method)
    assert (b[np.ix_(found.pairs[:, 1], found.pairs[:, 1])] == a).all()
    assert (found.objective, found.status) == (a.sum(), "optimal")


@pytest.mark.parametrize(("name", "chance"), [("cycle", 1 / 300), ("path", 1 / 2), ("regular", 1)])
def test_confidence_on_a_copy_counts_its_symmetries(name, chance):
    a = nx.to_numpy_array(SYMMETRIC[name])
    np.testing.assert_allclose(homolog.match(a, shuffled(a)[0]).confidence, chance)


@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize("shape", [(6, 6), (4, 7), (7, 5)])
def test_tiny_problems_equal_brute_force(directed, shape):
    rng = np.random.default_rng(shape)
    a, b = (rng.integers(0, 4, (n, n)) * (rng.random((n, n)) < 0.6) for n in shape)
    a, b = (a, b) if directed else (a + a.T, b + b.T)
    small, large = sorted((a, b), key=len)
    orders = itertools.permutations(range(len(large)), len(small))
    found = homolog.match(a, b)
    assert found.objective == max((small * large[np.ix_(p, p)]).sum() for p in orders)
    assert found.status == "optimal"


@pytest.mark.parametrize("method", METHODS)
def test_degenerate_graphs(method):
    graphs = [np.zeros((0, 0)), np.zeros((1, 1)), np.ones((1, 1)), np.zeros((14, 14)), np.eye(15)]
    graphs += [np.ones((13, 13)), -np.eye(16, k=1), nx.to_numpy_array(nx.star_graph(12))]
    for a, b, partial in itertools.product(graphs, graphs, (False, True)):
        found = homolog.match(a, b, method=method, partial=partial)
        assert len(set(found.pairs[:, 1])) == len(found)
        assert partial or len(found) == min(len(a), len(b))
        assert ((found.confidence >= 0) & (found.confidence <= 1)).all()


@pytest.mark.parametrize(
    "graph",
    [
        nx.gnm_random_graph(150, 700, seed=0),
        nx.gnm_random_graph(150, 900, seed=0, directed=True),
        nx.barabasi_albert_graph(200, 4, seed=0),
        nx.gnp_random_graph(80, 0.5, seed=0),
    ],
)
def test_auto_recovers_noisy_copies_and_is_sure(graph):
    a, b, truth = noisy_pair(graph, 0.1)
    found = homolog.match(a, b)
    assert accuracy(found, truth) > 0.97
    assert np.mean(found.confidence >= 0.9) > 0.9


def test_unrelated_graphs_get_no_confidence():
    for make in (
        lambda s: nx.gnm_random_graph(100, 400, seed=s),
        lambda s: nx.barabasi_albert_graph(100, 3, seed=s),
    ):
        assert homolog.match(make(1), make(2)).confidence.max() < 0.9


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    "kind", ["labels", "features", "similarity", "edge_features", "edge_labels", "seeds"]
)
def test_every_kind_of_evidence_is_used(method, kind):
    # The edges alone say nothing: a ring with chords looks alike from every node.
    n, rng = 40, np.random.default_rng(0)
    edges = np.array([(i, (i + step) % n) for i in range(n) for step in (1, 2, 5)])
    truth, kept = rng.permutation(n), np.arange(1, len(edges))
    left, right, options = {}, {}, {}
    if kind in ("labels", "features"):
        left[kind] = np.arange(n) % 23 if kind == "labels" else rng.normal(size=(n, 4))
        right[kind] = left[kind][np.argsort(truth)]
    elif kind.startswith("edge"):
        left[kind] = (
            rng.integers(0, 12, len(edges)) if "labels" in kind else rng.random((len(edges), 3))
        )
        right[kind] = left[kind][kept]
    elif kind == "similarity":
        options[kind] = 1e-6 * (np.eye(n)[truth] + 0.2 * rng.random((n, n)))
    else:
        options[kind] = {i: truth[i] for i in range(0, n, 2)}
    a, b = Graph.from_edges(edges, **left), Graph.from_edges(truth[edges[kept]], **right)
    found = homolog.match(a, b, method=method, **options)
    assert accuracy(found, truth) >= (0.6 if method == "spectral" else 0.95)


@pytest.mark.parametrize("method", METHODS)
def test_units_do_not_matter(method):
    a, b, _ = noisy_pair(nx.les_miserables_graph(), 0.1)
    scaled = homolog.match(a * 2.0**-200, b * 2.0**90, method=method)
    assert scaled.mapping == homolog.match(a, b, method=method).mapping


def test_partial_leaves_out_nodes_without_a_partner():
    whole = nx.to_numpy_array(nx.gnm_random_graph(160, 1000, seed=0))
    b, places = shuffled(whole[15:, 15:])
    found = homolog.match(whole[:-15, :-15], b, partial=True)
    assert accuracy(found, np.r_[np.full(15, -1), places]) > 0.97
    assert 125 <= len(found) <= 133


def test_every_form_of_graph_gives_the_same_named_answer(tmp_path):
    graph = nx.relabel_nodes(nx.gnm_random_graph(30, 120, seed=0), lambda k: f"n{k}")
    nx.set_edge_attributes(graph, {edge: k + 1 for k, edge in enumerate(graph.edges)}, "weight")
    nx.write_weighted_edgelist(graph, tmp_path / "graph.txt")
    matrix = nx.to_numpy_array(graph)
    np.save(tmp_path / "graph.npy", matrix)
    edges = Graph.from_edges(graph.edges, weights=[w for *_, w in graph.edges(data="weight")])
    for named in (graph, edges, tmp_path / "graph.txt"):
        for indexed in (matrix, scipy.sparse.csr_matrix(matrix), str(tmp_path / "graph.npy")):
            assert homolog.match(named, indexed).mapping == {f"n{k}": k for k in range(30)}
    assert (edges.node_count, edges.edge_count, edges.directed) == (30, 120, False)


def test_networkx_attributes_are_used_or_reported():
    a, b = nx.cycle_graph(12), nx.cycle_graph(12)
    nx.set_node_attributes(a, {0: "N", 1: "O"}, "element")
    with pytest.warns(UserWarning, match='"element" is not used'):
        homolog.match(a, b)
    nx.set_node_attributes(b, {5: "N", 4: "O"}, "element")
    assert homolog.match(a, b).mapping == {k: (5 - k) % 12 for k in range(12)}


def test_bad_input_is_named(tmp_path):
    graph = Graph.from_edges([("a", "b"), ("b", "c")])
    for other, options, message in [
        (graph, {"seeds": {"a": "x"}}, "right input has no node 'x'"),
        (graph, {"seeds": [("a", "b"), ("a", "c")]}, '"a" is paired with both "b" and "c"'),
        (graph, {"similarity": np.ones((2, 3))}, "similarity: it is 2 × 3"),
        (graph, {"time_limit": -1}, "time_limit"),
        ([[0, np.nan], [0, 0]], {}, r"b: adjacency\[0, 1\] is NaN"),
        (np.ones((2, 3)), {}, "square"),
        (Graph.from_edges([(0, 1)], labels="xy"), {}, "only one of the two"),
        (tmp_path / "absent.csv", {}, "absent.csv"),
    ]:
        with pytest.raises(homolog.InputError, match=message):
            homolog.match(graph, other, **options)
    with pytest.raises(homolog.TooLargeError):
        homolog.match(scipy.sparse.eye(400_000, k=1), scipy.sparse.eye(400_000, k=2), method="faq")


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("size", [60, 600])
def test_a_spent_time_limit_still_gives_a_matching(method, size):
    a, b, _ = noisy_pair(nx.gnm_random_graph(size, 4 * size, seed=0), 0.1)
    found = homolog.match(a, b, method=method, time_limit=0, seeds={3: 7})
    assert (found.status, len(set(found.pairs[:, 1])), found.mapping[3]) == ("time_limit", size, 7)


def test_a_signal_ends_an_endless_call():
    a, b, _ = noisy_pair(nx.gnm_random_graph(200, 800, seed=0), 0.1)
    handler = signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, 0.2)
    with pytest.raises(KeyboardInterrupt):
        homolog.match(a, b, method={"name": "softassign", "rounds": 10**12})
    signal.signal(signal.SIGALRM, handler)


def objective_of_a_match(_):
    return homolog.match(*noisy_pair(nx.gnm_random_graph(50, 200, seed=0), 0.1)[:2]).objective


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_process_can_match():
    expected = objective_of_a_match(0)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.map_async(objective_of_a_match, [0]).get(120) == [expected]


@pytest.mark.parametrize(
    ("name", "floor"),
    [("yeast5", 81), ("yeast25", 72), ("highschool", 99), ("worm", 83), ("larva", 86)],
)
def test_real_networks(data, name, floor):
    folder = data / "align" / name
    found = homolog.match(folder / "left.csv", folder / "right.csv")
    with (folder / "truth.csv").open() as file:
        truth = dict(csv.reader(file))
    right = np.array([truth.get(left) == partner for left, partner in found.mapping.items()])
    sure = found.confidence >= 0.9
    assert 100 * right.mean() >= floor
    assert sure.mean() >= 0.5
    assert right[sure].mean() >= 0.95
