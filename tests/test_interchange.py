"""Other libraries' graphs, pickles and pictures."""

import copy
import pickle
from xml.etree import ElementTree

import igraph
import networkx as nx
import numpy as np
import pandas as pd
import pytest
from rdkit import Chem
from test_formats import example, held

import homolog
from homolog import Graph, InputError


def test_pandas_edge_tables(tmp_path):
    graph = example(True)
    graph.remove_node("alone")
    frame = nx.to_pandas_edgelist(graph).iloc[:, ::-1]
    wanted = held(Graph(graph))
    found = held(Graph(frame.rename(columns={"source": "From", "target": "TO"})))
    assert (
        found[0] == wanted[0]
        and len(found[2]) <= len(wanted[2])
        and set(found[4]) == {"bond", "span"}
    )
    assert homolog.match(frame, frame[::-1], directed=True).mapping == {
        name: name for name in graph
    }
    numbered = Graph(pd.DataFrame({"a": [30, 10], "b": [10, 20], "n": [0.5, 2]}))
    assert held(numbered)[2] == {frozenset([30, 10]): 0.5, frozenset([10, 20]): 2}
    with pytest.raises(InputError, match="row 1 lacks a name"):
        Graph(pd.DataFrame({"source": ["a", None, "c"], "target": list("bcd")}))
    table = homolog.match(frame, frame).to_pandas()
    assert list(table.columns) == ["left", "right", "confidence"] and set(table.left) == set(graph)


@pytest.mark.parametrize("directed", [False, True])
def test_igraph(directed):
    graph = igraph.Graph.from_networkx(example(directed), vertex_attr_hashable="name")
    assert held(Graph(graph)) == held(Graph(example(directed)))


def test_rdkit_equals_its_sdf_file(tmp_path):
    molecule = Chem.MolFromSmiles("CC(=O)Nc1ccccc1C#N")
    (tmp_path / "own.mol").write_text(Chem.MolToMolBlock(molecule, kekulize=False))
    assert held(Graph(molecule)) == held(homolog.Collection(tmp_path / "own.mol")[0])
    assert len(homolog.find(Chem.MolFromSmiles("C=O"), molecule, all=True)) == 1


def test_pytorch(monkeypatch):
    torch = pytest.importorskip("torch")
    monkeypatch.setattr(torch.jit, "script", lambda function: function, raising=False)
    data = pytest.importorskip("torch_geometric.data")
    matrix = torch.tensor([[0, 2.0, 0], [2, 0, 1], [0, 1, 0]], requires_grad=True)
    for tensor in (matrix, matrix.bfloat16(), matrix.to_sparse(), matrix.to_sparse_csr()):
        assert held(Graph(tensor)) == held(Graph(matrix.tolist()))
    index = matrix.nonzero().T
    graph = Graph(data.Data(matrix, index, torch.ones(4), edge_weight=matrix[matrix > 0]))
    assert held(graph)[:3] == held(Graph(matrix))[:3]
    assert graph.node_attributes["features"].tolist() == matrix.tolist()
    assert Graph(data.Data(edge_index=index[:, :3], num_nodes=4)).directed
    assert homolog.assign(matrix).objective == 0


def again(value):
    return pickle.loads(pickle.dumps(copy.deepcopy(value)))


def test_graphs_and_results_survive_a_pickle(tmp_path):
    (path := tmp_path / "edges.csv").write_text("source,target\na,b\nb,c\n")
    graph, points = Graph(example(True)), np.random.default_rng(0).random((9, 2))
    assert held(again(graph)) == held(graph)
    assert homolog.match(again(Graph(path)), path, directed=True).confidence.tolist() == [1] * 3
    for found in (
        homolog.match(graph, graph),
        homolog.match_points(points, 2 * points),
        homolog.assign([[2**62, 1], [1, 2**62]], maximize=True),
        homolog.find(graph, graph),
    ):
        for field in (
            "mapping",
            "confidence",
            "objective",
            "status",
            "method",
            "transform",
            "exact",
        ):
            assert np.array_equal(getattr(again(found), field), getattr(found, field))
    distance = homolog.distance(path, nx.cycle_graph(3))
    assert again(distance).edits == distance.edits
    assert again(homolog.find(graph, graph, all=True))[0].mapping == {
        name: name for name in graph.names
    }
    assert again(homolog.match_many([graph] * 3)).between(0, 2).mapping["007"] == "007"
    assert again(homolog.coarsen(graph, 2)).clusters() == homolog.coarsen(graph, 2).clusters()
    assert held(again(homolog.Collection(path))[0]) == held(Graph(path))
    assert (again(homolog.sinkhorn(points)).plan == homolog.sinkhorn(points).plan).all()
    assert (again(homolog.Features(points, points, (2, 2))).keypoints == points.astype("f4")).all()
    assert again(homolog.Index.build([path, nx.cycle_graph(3)])).search(path).indices[0] == 0


@pytest.mark.parametrize("name", ["CIE", "GMN", "SuperGlue", "ChebNet"])
def test_models_survive_a_pickle(name):
    model = getattr(homolog.nn, name)(*{"CIE": [3], "ChebNet": [Graph.grid(4, 4)]}.get(name, []))
    assert again(model).options == model.options
    np.testing.assert_equal(again(model).state_dict(), model.state_dict())
    if name == "ChebNet":
        history = model.fit(np.eye(16), np.arange(16) % 2, steps=2)
        assert again(history).loss == history.loss


def shapes(svg, tag):
    return [own for own in ElementTree.fromstring(svg) if own.tag.endswith(tag)]


def test_the_picture_tells_edges_apart_and_keeps_names_as_text():
    names = ["<script>", "a&b", "c\x00", "d", "e"]
    left = nx.relabel_nodes(nx.path_graph(5), dict(enumerate(names)))
    svg = homolog.match(left, nx.cycle_graph(5))._repr_svg_()
    texts = [own.text for own in shapes(svg, "text")]
    assert {"<script>", "a&b", "right: 5 nodes, 4 of 5 edges conserved"} <= set(texts)
    strokes = [own.get("stroke") for own in shapes(svg, "polyline")]
    # The legend has one line of each kind.
    assert sorted(map(strokes.count, set(strokes))) == [1 + 1, 8 + 1]
    large = homolog.match(nx.path_graph(900), nx.cycle_graph(900))._repr_svg_()
    assert "right edges broken" in large and len(large) < 10_000
    assert shapes(homolog.match(np.zeros((0, 0)), left)._repr_svg_(), "circle")


def test_every_matching_verb_draws(run, tmp_path):
    (tmp_path / "g.csv").write_text("source,target\n=a,b\nb,c\n")
    (tmp_path / "p.csv").write_text("x,y\n0,0\n4,0\n0,1\n3,3\n")
    (tmp_path / "q.dat").write_text("2\n0 1\n1 0\n0 2\n2 0\n")
    verbs = [
        "match g.csv g.csv",
        "find g.csv g.csv",
        "match-many g.csv g.csv",
        "match-points p.csv p.csv",
        "assign p.csv",
        "qap q.dat",
    ]
    for k, verb in enumerate(verbs):
        assert "\n=a" not in run(*verb.split(), "--plot", f"{k}.png")
        assert (tmp_path / f"{k}.png").read_bytes().startswith(b"\x89PNG")
    assert ".png or .svg" in run("match", "g.csv", "g.csv", "--plot", "x.pdf", status=2)


def test_help_and_completions(run):
    listed = run("--help").partition("Commands:")[2].partition("\n\n")[0]
    for verb in {line.split()[0] for line in listed.strip().splitlines()} - {"help"}:
        assert f"  homolog {verb} " in run(verb, "--help")
        assert verb in run("completions", "bash")
