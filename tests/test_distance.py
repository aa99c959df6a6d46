"""Edit distance, against brute force."""

import itertools

import networkx as nx
import numpy as np
import pytest

import homolog

EDITS = [
    f"{kind}_{verb}" for kind in ("node", "edge") for verb in ("delete", "insert", "substitute")
]


def random_graph(rng, n, directed, loops=True, density=0.4):
    graph = nx.DiGraph() if directed else nx.Graph()
    graph.add_nodes_from((f"n{u}", {"label": "CCNO"[rng.integers(4)]}) for u in range(n))
    for u, v in itertools.product(graph, repeat=2):
        if rng.random() < density and (directed or u <= v) and (loops or u != v):
            graph.add_edge(u, v, label="ssd"[rng.integers(3)])
    return graph


def brute_force(a, b, costs):
    def price(name, *labels):
        given = costs.get(name, 1)
        if not isinstance(given, dict):
            return given
        key = labels if len(labels) == 2 else labels[0]
        return given.get(key, given.get(key[::-1], given.get(None, 1)))

    def change(kind, left, right):
        left, right = (item and item["label"] for item in (left, right))
        apart = sum(price(f"{kind}_{v}", x) for v, x in [("delete", left), ("insert", right)] if x)
        if not (left and right):
            return apart
        swap = 0 if left == right else price(f"{kind}_substitute", left, right)
        return swap if kind == "node" else min(swap, apart)

    def total(pairs):
        cost = sum(change("node", a.nodes[u], b.nodes.get(pairs.get(u))) for u in a)
        cost += sum(change("node", None, b.nodes[v]) for v in b if v not in pairs.values())
        rest = b.copy()
        for u, v, label in a.edges(data=True):
            found = b.get_edge_data(pairs.get(u), pairs.get(v))
            cost += change("edge", label, found)
            rest.remove_edges_from([(pairs[u], pairs[v])] if found else [])
        return cost + sum(change("edge", None, label) for *_, label in rest.edges(data=True))

    if a.is_directed() != b.is_directed():
        a, b = a.to_directed(), b.to_directed()
    return min(
        total(dict(zip(kept, images, strict=True)))
        for count in range(min(len(a), len(b)) + 1)
        for kept in itertools.combinations(a, count)
        for images in itertools.permutations(b, count)
    )


def random_costs(rng, kind):
    if kind == "unit":
        return {}
    costs = {name: rng.uniform(0, 3) if kind == "real" else rng.integers(5) / 2 for name in EDITS}
    if kind == "listed":
        costs["node_substitute"] = {("C", "N"): 0.25, ("O", "C"): 6, ("C", "O"): 0.5, None: 2}
        costs["edge_delete"], costs["node_insert"] = {"d": 3}, {"O": 0, None: 2}
    return costs


@pytest.mark.parametrize("kind", ["unit", "halves", "real", "listed"])
@pytest.mark.parametrize("seed", range(25))
def test_equals_brute_force(kind, seed):
    rng = np.random.default_rng(seed)
    a, b = (random_graph(rng, rng.integers(6), seed % k == 0, seed % 3) for k in (2, 4))
    costs = random_costs(rng, kind)
    found = homolog.distance(a, b, costs=costs)
    assert found.value == pytest.approx(brute_force(a, b, costs))
    assert (found.status, found.lower_bound) == ("optimal", found.value)
    assert sum(edit.cost for edit in found.edits) == pytest.approx(found.value)


@pytest.mark.parametrize("seed", range(8))
def test_the_edits_turn_one_graph_into_the_other(seed):
    rng = np.random.default_rng(seed)
    a, b = (random_graph(rng, rng.integers(5, 13), seed % 2, density=0.25) for _ in range(2))
    found, graph = homolog.distance(a, b), a.copy()
    for name, left, *_ in (edit for edit in found.edits if edit.right is None):
        assert name == "edge_delete" or graph.degree(left) == 0
        graph.remove_edge(*left) if name == "edge_delete" else graph.remove_node(left)
    graph = nx.relabel_nodes(graph, found.matching.mapping)
    for name, _, right, _ in (edit for edit in found.edits if edit.right is not None):
        if name.startswith("node"):
            graph.add_node(right, **b.nodes[right])
        else:
            graph.add_edge(*right, **b.edges[right])
    assert nx.utils.graphs_equal(graph, b)
    assert found.value == len(found.edits) == homolog.distance(b, a).value


@pytest.mark.parametrize("seed", range(4))
def test_long_searches_agree_in_any_units_and_order(seed):
    rng = np.random.default_rng(seed)
    a, b = (nx.to_numpy_array(nx.gnm_random_graph(13, 30, seed + k)) for k in (0, 99))
    order = rng.permutation(13)
    costs = {name: 0.37 for name in EDITS} | {"node_substitute": np.pi}
    whole, real = homolog.distance(a, b), homolog.distance(b[np.ix_(order, order)], a, costs=costs)
    assert whole.status == real.status == "optimal"
    assert real.value == pytest.approx(0.37 * whole.value)


@pytest.mark.parametrize("n", [60, 3000])
def test_large_copies_are_proven(n):
    graph = nx.gnm_random_graph(n, 2 * n, 0)
    order = np.random.default_rng(0).permutation(n)
    copy = homolog.Graph.from_edges(order[np.array(graph.edges)], n=n)
    assert homolog.distance(graph, copy).value == 0


def test_near_copies_are_found():
    graph = nx.gnm_random_graph(80, 240, 0)
    order = np.random.default_rng(0).permutation(80)
    found = homolog.distance(
        graph, homolog.Graph.from_edges(order[np.array(graph.edges)[3:]], n=80)
    )
    assert (found.value, found.status) == (3, "optimal")


@pytest.mark.parametrize(("n", "limit"), [(40, 0), (40, 0.1), (400, 0.1), (20_000, 0.1)])
def test_a_cut_search_says_so(n, limit):
    a, b = (homolog.Graph(nx.gnm_random_graph(n, 3 * n, seed)) for seed in (0, 1))
    found = homolog.distance(a, b, time_limit=limit)
    assert found.status == "time_limit" and 0 < found.lower_bound < found.value == len(found.edits)
    with pytest.warns(UserWarning, match="1 distances are not proven"):
        assert homolog.distances([a], [b], time_limit=limit).shape == (1, 1)


def test_features_and_weights_count_as_labels():
    a = homolog.Graph.from_edges([(0, 1), (1, 2)], features=[1, 2, 3], weights=[1, 5])
    b = homolog.Graph.from_edges([(0, 1), (1, 2)], features=[1, 2, 4])
    assert [edit.name for edit in homolog.distance(a, b).edits] == [EDITS[2], EDITS[5]]


@pytest.mark.parametrize(
    ("costs", "message"),
    [
        ({"node_insert": -1}, "node_insert: -1 is not allowed"),
        ({"node_swap": 1}, "node_substitute"),
        ({"node_substitute": {"C": 1}}, "a pair of labels"),
    ],
)
def test_bad_costs_are_named(costs, message):
    with pytest.raises(homolog.InputError, match=message):
        homolog.distance([[0]], [[0]], costs=costs)


def test_real_molecules(data):
    graphs = homolog.Collection(data / "aids" / "graphs.jsonl")
    known = np.loadtxt(data / "aids" / "ged.csv", delimiter=",")[560:, :560]
    np.testing.assert_array_equal(homolog.distances(graphs[560:], graphs[:560]), known)
