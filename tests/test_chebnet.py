"""ChebNet, and its layer within the other models."""

import gzip
import json
import struct
from pathlib import Path

import networkx as nx
import numpy as np
import pytest

import classes
import homolog
from homolog import Graph, InputError
from homolog.nn import CIE, GMN, ChebNet

DATA = Path(__file__).parent / "data"
SMALL = {"channels": [4, 8], "order": 4, "pool": 2, "dense": [16]}
SET = ["--set", "channels=4,8", "--set", "order=4", "--set", "dense=16", "--steps", "80"]


def images(count=120, seed=0):
    """Noisy 6 × 6 images that are brighter in one of three bands."""
    rng = np.random.default_rng(seed)
    y = rng.integers(0, 3, count)
    bands = np.arange(36) // 12 == y[:, None]
    return (rng.integers(0, 100, (count, 36)) + 150 * bands).astype(np.uint8), y


def shapes():
    makers = {"ring": nx.cycle_graph, "star": nx.star_graph, "path": nx.path_graph}
    graphs = [(make(n), name) for n in range(4, 14) for name, make in makers.items()]
    return [Graph(graph) for graph, _ in graphs], np.array([name for _, name in graphs])


def communities():
    """Nodes whose own features say little, and whose neighbours' say much."""
    graph, y = nx.planted_partition_graph(3, 60, 0.3, 0.005, seed=0), np.repeat([0, 1, 2], 60)
    return np.array(graph.edges), np.eye(3)[y] + np.random.default_rng(0).normal(0, 1, (180, 3)), y


def test_signals_are_learned_and_stored(tmp_path):
    (x, y), (unseen, truth) = images(), images(seed=1)
    model = ChebNet(Graph.grid(6, 6), classes=4, **SMALL)
    history = model.fit(x, y, epochs=30, batch_size=40, validation=(unseen, truth))
    assert len(history.loss) == 90 and history.validation[90] == 1
    assert model.predict(unseen.reshape(-1, 6, 6)).tolist() == truth.tolist()
    assert model.predict(unseen[:0]).shape == (0,)
    np.testing.assert_allclose(model.predict_proba(x[5]), model.predict_proba(x)[5:6], atol=1e-5)
    model.save(tmp_path / "model")
    assert (ChebNet.load(tmp_path / "model").predict_proba(x) == model.predict_proba(x)).all()
    model.plot_filters(tmp_path / "filters.svg")
    assert "layer 2" in (tmp_path / "filters.svg").read_text()


@pytest.mark.parametrize("pooling", ["max", "mean"])
def test_network_equals_its_parts(pooling):
    graph = Graph.from_edges([(k, k * 7 % 30) for k in range(30)] + [(1, 2)], n=33)
    model, x = (
        ChebNet(graph, 3, pooling=pooling, **SMALL),
        np.random.default_rng(0).normal(size=(5, 33, 1)),
    )
    tensors, levels, h = model.state_dict(), model.coarsening, x
    for k in range(2):
        h = homolog.chebyshev_filter(levels.graphs[k], h, tensors[f"filters.{k}.theta"])
        h = levels.pool(np.maximum(h, 0), k + 1, kind=pooling, start=k)
    h = np.maximum(h.reshape(5, -1) @ tensors["dense.0.weight"].T, 0) @ tensors["dense.1.weight"].T
    np.testing.assert_allclose(model.predict_proba(x), np.exp(h) / np.exp(h).sum(1)[:, None], 1e-4)


def test_nodes_learn_from_their_neighbours():
    (edges, x, y), known = communities(), np.arange(180) % 3 == 0
    fixed, free = ChebNet(Graph.from_edges(edges), task="nodes"), ChebNet(task="nodes")
    fixed.fit(x, np.where(known, y, 99), mask=known)
    assert fixed.evaluate(x, y, ~known)["accuracy"] > 0.9
    graph = Graph.from_edges(edges, features=x)
    free.fit(graph, [label if keep else None for label, keep in zip(y, known, strict=True)])
    np.testing.assert_allclose(free.predict_proba(graph), fixed.predict_proba(x), atol=1e-4)


@pytest.mark.parametrize(
    "options",
    [{}, {"pool": 2, "readout": "max"}, {"laplacian": "combinatorial", "readout": "mean"}],
)
def test_a_graph_is_classified_whatever_shares_its_batch(options):
    (graphs, y), model = shapes(), ChebNet(**options)
    model.fit(graphs[:21], y[:21])
    assert np.mean(model.predict(graphs) == y) >= 0.9
    odd = [Graph.from_edges([(0, 1)], weights=[50]), Graph(np.zeros((0, 0))), Graph(np.eye(3))]
    together = model.predict_proba(odd + graphs[:3])
    alone = [model.predict_proba([graph])[0] for graph in odd + graphs[:3]]
    np.testing.assert_allclose(together, alone, atol=1e-5)


def test_a_resumed_run_ends_as_an_unbroken_one(tmp_path):
    whole, broken = (ChebNet(Graph.grid(6, 6), **SMALL) for _ in range(2))
    whole.fit(*images(), steps=30, checkpoint=tmp_path / "run")
    assert len(broken.fit(*images(), steps=30, checkpoint=tmp_path / "run").loss) == 30
    assert (whole.predict_proba(images()[0]) == broken.predict_proba(images()[0])).all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x": np.ones((120, 35))}, "the graph has 36 nodes"),
        ({"x": np.where(np.arange(36) == 7, np.nan, images()[0])}, r"x\[0, 7\] is NaN"),
        ({"x": shapes()[0]}, "it holds graphs"),
        ({"y": images()[1][:50]}, "50 labels for 120 signals"),
        ({"y": np.arange(120) % 4}, "4 classes from 0 to 3"),
        ({"y": [None] * 120}, "no label is known"),
        ({"y": np.eye(3)[images()[1]]}, "one label for each"),
        ({"mask": [True]}, "mask"),
        ({"epochs": 1}, "both are given"),
    ],
)
def test_bad_examples_are_named(change, message):
    arguments = {"x": images()[0], "y": images()[1], "steps": 1} | change
    with pytest.raises(InputError, match=message):
        ChebNet(Graph.grid(6, 6), 3, **SMALL).fit(**arguments)


@pytest.mark.parametrize(
    "options", [{"pool": 3}, {"order": 0}, {"channels": []}, {"task": "graphs"}]
)
def test_bad_options_are_refused(options):
    with pytest.raises(InputError, match=next(iter(options))):
        ChebNet(Graph.grid(3, 3), **options)


def test_version_1_still_opens():
    found = ChebNet.load(DATA / "chebnet-v1.safetensors").predict_proba(images(4)[0])
    np.testing.assert_allclose(found, np.loadtxt(DATA / "chebnet-v1.txt"), atol=1e-5)


def test_the_layer_serves_the_other_models(tmp_path):
    graphs, y = shapes()
    model = GMN(cross_attention=False, encoder="chebyshev", order=4, structure=False)
    model.fit(graphs, y, steps=60)
    model.save(tmp_path / "gmn")
    assert GMN.load(tmp_path / "gmn").evaluate(graphs, y)["auc"] > 0.9
    assert model.state_dict()["nodes.theta"].shape == (4, 1, 48)

    rng = np.random.default_rng(0)

    def example():
        points, order = rng.random((12, 2)), rng.permutation(12)
        x = rng.normal(size=(12, 8))
        noisy = x + np.repeat([0.1, 3], 4) * rng.normal(size=(12, 8))
        sides = (
            Graph.from_points(points, features=x),
            Graph.from_points(points[order], features=noisy[order]),
        )
        return *sides, np.c_[order, np.arange(12)]

    matcher = CIE(8, layer="chebyshev", width=32)
    loss = matcher.fit([example() for _ in range(100)], steps=200, learning_rate=5e-3).loss
    assert np.mean(loss[-10:]) < np.mean(loss[:10]) / 3
    with pytest.raises(InputError, match="layer=chebyshev"):
        CIE(8, order=3)


def test_every_format_gives_the_same_model(run, tmp_path):
    x, y = images()
    np.save(tmp_path / "x.npy", np.asfortranarray(x.reshape(-1, 6, 6)))
    np.save(tmp_path / "y.npy", y)
    idx = struct.pack(">4B3I", 0, 0, 8, 3, 120, 6, 6) + x.tobytes()
    (tmp_path / "x-ubyte.gz").write_bytes(gzip.compress(idx))
    (tmp_path / "y.idx").write_bytes(struct.pack(">4BI120h", 0, 0, 11, 1, 120, *y))
    header = "Label;" + ";".join(f"p{k}" for k in range(36))
    np.savetxt(tmp_path / "x.csv", np.c_[y, x], "%d", ";", header=header, comments="")
    (tmp_path / "y.csv").write_text(
        "id,digit\n" + "".join(f"{k},{y[k]}\n" for k in range(120)[::-1])
    )
    sources = [
        ["x.npy", "--labels", "y.npy"],
        ["x-ubyte.gz", "--labels", "y.idx"],
        ["x.npy", "--labels", "y.csv"],
        ["x.csv", "--grid", "6x6"],
    ]
    for k, source in enumerate(sources):
        run("train", "chebnet", *source, *SET, "-o", f"m{k}", "--plot-levels", "levels.png")
        assert (tmp_path / f"m{k}").read_bytes() == (tmp_path / "m0").read_bytes()
    assert run("eval", "m0", "x.csv") == "measure,value\naccuracy,1\n"
    rows = json.loads(run("predict", "m0", "x-ubyte.gz", "--json"))
    assert [int(row["label"]) for row in rows] == ChebNet.load(tmp_path / "m0").predict(x).tolist()
    (tmp_path / "cut.idx").write_bytes(idx[:-1])
    assert "needs 4320 bytes, but 4319" in run("predict", "m0", "cut.idx", status=1)
    assert "--labels" in run("eval", "m0", "x.npy", status=1)
    assert "--graph" in run("train", "chebnet", "x.csv", "-o", "m", status=1)


def test_columns_find_their_nodes_by_name(run, tmp_path):
    x, y = images()
    (tmp_path / "edges.csv").write_text(
        "source,target\n" + "".join(f"n{k},n{k - 1}\n" for k in range(34, 0, -1))
    )
    for name, order in [("x.csv", np.arange(36)), ("mixed.csv", np.arange(36)[::-1])]:
        header = "class," + ",".join(f"n{k}" for k in order)
        np.savetxt(tmp_path / name, np.c_[y, x[:, order]], "%d", ",", header=header, comments="")
    run("train", "chebnet", "x.csv", "--graph", "edges.csv", *SET, "-o", "m")
    assert run("predict", "m", "mixed.csv") == run("predict", "m", "x.csv")
    assert [35] in ChebNet.load(tmp_path / "m").coarsening.clusters()
    np.save(tmp_path / "x.npy", x)
    assert "cannot be matched" in run(
        "train", "chebnet", "x.npy", "--graph", "edges.csv", "-o", "m", status=1
    )


def test_the_command_classifies_nodes(run, tmp_path):
    edges, x, y = communities()
    np.savetxt(tmp_path / "edges.csv", edges, "%d", ",", header="source,target", comments="")
    rows = [f"{k},{'=ab'[y[k]] * (k % 3 == 0)},{','.join(map(str, x[k]))}\n" for k in range(180)]
    (tmp_path / "nodes.csv").write_text("id,topic,f,g,h\n" + "".join(rows))
    data = ["edges.csv", "--nodes", "nodes.csv"]
    run("train", "chebnet", *data, "--label", "topic", "--hold-out", "10", "-o", "m")
    found = [line.split(",")[1] for line in run("predict", "m", *data).splitlines()[1:]]
    assert np.mean(found == np.array(["'=", "a", "b"])[y]) > 0.9


def test_real_data(data, run):
    model = ChebNet(Graph.grid(28, 28), classes=10)
    model.fit(*classes.mnist(data, "train"), steps=150)
    assert model.evaluate(*classes.mnist(data, "t10k"))["accuracy"] >= 0.95

    cora = [data / "cora" / "edges.csv", "--nodes", data / "cora" / "nodes.csv", "--where"]
    run("train", "chebnet", *cora, "split=train", "-o", "cora")
    assert json.loads(run("eval", "cora", *cora, "split=test", "--json"))[0]["value"] > 0.76
    run("train", "chebnet", data / "tu" / "MUTAG", "-o", "mutag")
    assert json.loads(run("eval", "mutag", data / "tu" / "MUTAG", "--json"))[0]["value"] > 0.8
