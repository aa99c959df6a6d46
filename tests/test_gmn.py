"""Graph Matching Networks."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy.special import expit, softmax

import homolog
import tasks
from homolog.nn import GMN

DATA = Path(__file__).parent / "data"
EMPTY = homolog.Graph.from_edges([], n=0)


def parts(seed, n=7):
    rng = np.random.default_rng(seed)
    edges = np.argwhere(rng.random((n, n)) < 0.3)
    return edges, rng.normal(size=(n, 2)), rng.normal(size=(len(edges), 1))


def graph_of(edges, features, edge_features):
    return homolog.Graph.from_edges(
        edges, features=features, edge_features=edge_features, directed=True
    )


def paper(model, pair):
    """The paper's equations, with a perceptron for each message."""
    w, options = model.state_dict(), model.options

    def layer(name, x):
        return x @ w[f"{name}.weight"].T + w[f"{name}.bias"]

    def encoded(kind, x):
        scaled = (np.sign(x) * np.log1p(abs(x)) - w[f"{kind}.shift"]) * w[f"{kind}.scale"]
        return layer(f"{kind}.0", scaled)

    def heard(name, h, arcs, e):
        first = np.hstack([*np.split(w[f"{name}.nodes"], 2), w[f"{name}.edges"]])
        hidden = (np.hstack([h[arcs[:, 0]], h[arcs[:, 1]], e]) @ first.T + w[f"{name}.bias"]).clip(
            0
        )
        messages = hidden @ w[f"{name}.out"][:, :-1].T + w[f"{name}.out"][:, -1]
        pool = getattr(np, options["aggregation"], lambda m, _: softmax(m @ w[f"{name}.score"]) @ m)
        inboxes = (messages[arcs[:, 1] == node] for node in range(len(h)))
        return np.array([pool(m, 0) if len(m) else np.zeros(len(first)) for m in inboxes])

    def unit(x):
        return x / np.linalg.norm(x, axis=-1, keepdims=True)

    def step(name, side, h, other):
        arcs, e = pair[side][0], encoded("edges", pair[side][2])
        x = heard(f"{name}.along", h, arcs, e) + heard(f"{name}.against", h, arcs[:, ::-1], e)
        if options["cross_attention"]:
            scores = {
                "dot": h @ other.T,
                "cosine": unit(h) @ unit(other).T,
                "euclidean": -((h[:, None] - other) ** 2).sum(2),
            }[options["attention"]]
            x = np.hstack([x, h - softmax(scores * np.exp(4 * w[f"{name}.sharpness"]), 1) @ other])
        if options["update"] == "mlp":
            return h + layer(
                f"{name}.update.1", layer(f"{name}.update.0", np.hstack([x, h])).clip(0)
            )
        a, b = (np.split(layer(f"{name}.{k}.0", v), 3, 1) for k, v in [("input", x), ("hidden", h)])
        keep = expit(a[1] + b[1])
        return keep * h + (1 - keep) * np.tanh(a[2] + expit(a[0] + b[0]) * b[2])

    h = [encoded("nodes", side[1]) for side in pair]
    for k in range(options["rounds"]):
        h = [step(f"rounds.{0 if options['shared'] else k}", s, h[s], h[1 - s]) for s in (0, 1)]
    pooled = [(expit(layer("gates.0", x)) * layer("values.0", x)).sum(0) for x in h]
    a, b = layer("graph.1", layer("graph.0", np.array(pooled)).clip(0))
    scores = {"cosine": unit(a) @ unit(b), "hamming": np.mean(np.sign(a * b))}
    return scores.get(options["similarity"], -((a - b) ** 2).sum())


@pytest.mark.parametrize(
    "options",
    [
        {"shared": True, "attention": "dot"},
        {"aggregation": "mean", "update": "mlp", "similarity": "cosine"},
        {"aggregation": "max", "attention": "cosine", "similarity": "hamming"},
        {"aggregation": "attention", "cross_attention": False, "similarity": "euclidean"},
    ],
)
def test_scores_follow_the_papers_equations(options):
    sides = [parts(seed, 4 + seed) for seed in range(6)]
    graphs = [graph_of(*side) for side in sides]
    model = GMN(2, directed=True, structure=False, mismatch=False, width=6, rounds=3, **options)
    model.fit(graphs, [0, 1, 2] * 2, steps=10)
    pairs = [(0, 1), (5, 2), (3, 4)]
    found = model.similarity([(graphs[i], graphs[j]) for i, j in pairs])
    wanted = [paper(model, (sides[i], sides[j])) for i, j in pairs]
    np.testing.assert_allclose(found, wanted, rtol=1e-3, atol=1e-6)


@pytest.mark.parametrize("aggregation", ["sum", "max", "attention"])
@pytest.mark.parametrize("cross_attention", [True, False])
def test_order_batches_and_empty_graphs_do_not_matter(cross_attention, aggregation):
    edges, features, edge_features = parts(0)
    order, other = np.random.default_rng(0).permutation(7), graph_of(*parts(1, 9))
    a = graph_of(edges, features, edge_features)
    b = graph_of(np.argsort(order)[edges], features[order], edge_features)
    lone = homolog.Graph.from_edges([], features=[[1, 2]])
    model = GMN(2, cross_attention, True, aggregation=aggregation)
    model.fit([a, other, EMPTY, lone], [0, 1, 0, 1], steps=5)
    pairs = [(a, other), (other, b), (a, b), (EMPTY, EMPTY), (EMPTY, a), (lone, EMPTY)]
    scores = model.similarity(pairs)
    assert scores[0] == pytest.approx(scores[1], rel=1e-4)
    np.testing.assert_allclose(scores[2:4], 0 if cross_attention else 1, atol=1e-5)
    np.testing.assert_allclose([model.similarity([p])[0] for p in pairs], scores, 1e-4, 1e-6)
    assert model.similarity([]).shape == (0,)


def families(seed, count=60):
    """Three kinds of graph that only their labels tell apart."""
    rng = np.random.default_rng(seed)
    labels = np.arange(count) % 3
    atoms = [rng.choice(["C", "NOS"[label]], 8, p=[0.3, 0.7]) for label in labels]
    return [homolog.Graph.from_edges(rng.integers(8, size=(9, 2)), labels=a) for a in atoms], labels


@pytest.mark.parametrize(
    "loss",
    ["margin_pair", "margin_triplet", "hamming_pair", "hamming_triplet", "logistic", "infonce"],
)
@pytest.mark.parametrize("source", ["labels", "triplets"])
def test_each_loss_learns(loss, source):
    (graphs, labels), model = families(0), GMN(0, loss == "logistic", rounds=2, loss=loss)
    triplets = [(k, (k + 3) % 60, (k + 1 + k // 30) % 60) for k in range(60)]
    given = {"labels": labels} if source == "labels" else {"triplets": triplets}
    history = model.fit(graphs, **given, validation=families(1), steps=150, batch_size=10)
    assert history.validation[150] == model.evaluate(*families(1))["auc"] > 0.95


@pytest.mark.parametrize("cross_attention", [True, False])
def test_it_learns_from_pairs_of_graphs(cross_attention):
    (graphs, labels), model = families(0), GMN(cross_attention=cross_attention, rounds=2)
    ends = np.random.default_rng(0).integers(60, size=(400, 2))
    pairs = [(graphs[i], graphs[j], labels[i] == labels[j]) for i, j in ends]
    model.fit(pairs=pairs, steps=150, batch_size=20)
    assert model.evaluate(*families(1))["auc"] > 0.95
    unseen = homolog.Graph.from_edges([(0, 1)], labels=["Xe", "C"])
    assert np.isfinite(model.similarity([(unseen, graphs[0])])).all()


def test_it_learns_from_random_edits_and_shows_its_attention(tmp_path):
    rng, model = np.random.default_rng(0), GMN(1)
    model.fit([tasks.connected_graph(rng) for _ in range(300)], steps=600)
    assert min(tasks.synthetic_scores(model.similarity, 300)) > 75
    graph, order = tasks.connected_graph(rng), rng.permutation(20)
    there, back = model.attention(graph[np.ix_(order, order)], graph, plot=tmp_path / "a.png")
    assert np.mean(there.argmax(axis=1) == order) > 0.8
    np.testing.assert_allclose(back.sum(axis=1), 1, 1e-5)
    assert Image.open(tmp_path / "a.png").width > 900
    assert model.attention(EMPTY, graph, plot=tmp_path / "a.svg")[0].shape == (0, 20)


def test_training_repeats_and_a_model_is_saved_whole(tmp_path):
    graphs, models = families(0)[0], [GMN(cross_attention=False) for _ in range(2)]
    for model in models:
        model.fit(graphs, steps=5, batch_size=40)
    models[1].save(tmp_path / "model")
    np.testing.assert_array_equal(
        GMN.load(tmp_path / "model").embed(graphs), models[0].embed(graphs)
    )


def test_mistakes_are_named():
    graphs, labels = families(0, 6)
    for work, message in [
        (lambda: GMN().embed(graphs), "cross_attention=False"),
        (lambda: GMN(loss="infonce"), "embedding model"),
        (lambda: GMN().fit(graphs, labels[:2]), "2 for 6 graphs"),
        (lambda: GMN().fit(graphs, [1] * 6), "all equal"),
        (lambda: GMN().fit(graphs, triplets=[(0, 1, 9)]), r"triplets\[0\]: there is no graph 9"),
        (lambda: GMN().fit([]), "nothing to learn"),
        (lambda: GMN(3).fit([graph_of(*parts(0))]), r"graphs\[0\]: it has 2 numbers on each node"),
    ]:
        with pytest.raises(homolog.InputError, match=message):
            work()


def test_the_model_file_of_version_1_gives_its_scores():
    graphs = homolog.Collection(DATA / "graphs.jsonl")
    found = GMN.load(DATA / "gmn-v1.safetensors").similarity([(graphs[0], g) for g in graphs])
    np.testing.assert_allclose(found, np.loadtxt(DATA / "gmn-v1.txt"), 1e-3, 1e-5)
