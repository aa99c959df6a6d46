"""Pattern search, against NetworkX and brute force."""

import itertools

import networkx as nx
import numpy as np
import pytest
from networkx.algorithms import isomorphism

import cases
from homolog import Graph, InputError, find


def random_graph(rng, n, density, directed, labelled):
    graph = nx.gnp_random_graph(n, density, int(rng.integers(1000)), directed)
    graph.add_edges_from((u, u) for u in range(n) if rng.random() < 0.1)
    for data in [*graph.nodes.values(), *graph.edges.values()] if labelled else []:
        data["kind"] = "ab"[int(rng.random() < 0.2)]
    return graph


def differences(pattern, host, places, induced):
    count = sum(pattern.nodes[u] != host.nodes[places[u]] for u in pattern)
    for u, v in itertools.product(pattern, repeat=2):
        own, other = pattern.get_edge_data(u, v), host.get_edge_data(places[u], places[v])
        count += (pattern.is_directed() or u <= v) and (induced or own is not None) and own != other
    return count


@pytest.mark.parametrize("seed", range(48))
def test_all_copies_equal_networkx(seed):
    rng, (directed, induced, labelled) = (
        np.random.default_rng(seed),
        (seed >> k & 1 for k in range(3)),
    )
    pattern, host = (random_graph(rng, n, 0.35, directed, labelled) for n in (1 + seed % 5, 14))
    matcher = isomorphism.DiGraphMatcher if directed else isomorphism.GraphMatcher
    search = matcher(host, pattern, dict.__eq__, dict.__eq__)
    wanted = (
        search.subgraph_isomorphisms_iter() if induced else search.subgraph_monomorphisms_iter()
    )
    found = find(pattern, host, induced=induced, all=True)
    assert sorted(found.nodes.tolist()) == sorted(sorted(own, key=own.get) for own in wanted)
    assert find(pattern, host, induced=induced, limit=3).nodes.tolist() == found.nodes[:3].tolist()
    assert find(pattern, host, induced=induced).exact == bool(found)


@pytest.mark.parametrize("seed", range(32))
def test_the_closest_place_equals_brute_force(seed):
    rng, (directed, induced, labelled) = (
        np.random.default_rng(seed),
        (seed >> k & 1 for k in range(3)),
    )
    pattern, host = (random_graph(rng, *size, directed, labelled) for size in [(5, 0.6), (7, 0.35)])
    found = find(pattern, host, induced=induced)
    least = min(differences(pattern, host, own, induced) for own in itertools.permutations(host, 5))
    assert found.objective == least == differences(pattern, host, found.mapping, induced)
    assert (found.exact, found.status) == (least == 0, "optimal")


def test_large_hosts_and_patterns():
    edges = cases.random_edges(30_000, 8)
    host, plain = Graph.from_edges(edges), nx.Graph(edges.tolist())
    found = find(nx.cycle_graph(3), host, all=True)
    assert len(found) == 2 * sum(nx.triangles(plain).values())
    assert (find(nx.cycle_graph(3), host, limit=100).nodes == found.nodes[:100]).all()
    assert find(nx.path_graph(20_000), nx.cycle_graph(20_001)).exact
    closest = find(nx.complete_graph(5), host)
    assert not closest.exact and closest.objective <= 5


def test_a_time_limit_is_marked():
    pattern, host = nx.complete_graph(25), nx.gnp_random_graph(150, 0.6, seed=0)
    assert find(pattern, host, all=True, time_limit=0.05).status == "time_limit"
    found = find(pattern, host, time_limit=0.05)
    assert (found.status, found.exact, len(set(found.pairs[:, 1]))) == ("time_limit", False, 25)


def test_weights_sizes_and_refusals():
    host = Graph.from_edges([("a", "b"), ("b", "c")], weights=[1, 0.1 + 0.2])
    assert len(find(Graph.from_edges([(0, 1)]), host, all=True)) == 4
    assert set(find(Graph.from_edges([(0, 1)], weights=[0.3]), host).mapping.values()) == {"b", "c"}
    larger = find(nx.path_graph(4), host)
    assert (larger.exact, larger.objective, len(larger)) == (False, 2, 3)
    assert find(np.zeros((0, 0)), host).exact and not find(host, np.zeros((0, 0))).exact
    with pytest.raises(InputError, match="only the pattern has it"):
        find(Graph.from_edges([(0, 1)], labels="xy"), host)


def test_the_command(run, tmp_path):
    (tmp_path / "pattern.csv").write_text("source,target\nx,y\ny,z\nz,x\n")
    (tmp_path / "host.csv").write_text("source,target\na,b\nb,c\nc,a\nc,d\n")
    (tmp_path / "path.csv").write_text("source,target\na,b\nb,c\n")
    header, *rows = run("find", "pattern.csv", "host.csv", "--all").splitlines()
    assert (header, len(rows)) == ("left,right,copy,differences", 18)
    assert all(row.endswith(",0,1") for row in run("find", "pattern.csv", "path.csv").split()[1:])
    (tmp_path / "hosts.jsonl").write_text(
        '{"edges": [[0, 1]]}\n{"name": "ring", "edges": [[0, 1], [1, 2], [0, 2]]}\n'
    )
    assert [row[-4:] for row in run("find", "pattern.csv", "hosts.jsonl").split()] == [
        "host",
        *["ring"] * 3,
    ]
