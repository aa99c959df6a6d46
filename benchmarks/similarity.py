"""Graph Matching Networks, edit distance and search."""

import json
import statistics
from functools import partial
from typing import Any

import numpy as np

import homolog
import tasks
from networks import DATA
from timing import Table, compared, duration, race, timed


def gmn_synthetic() -> Table:
    from gmn_peer import PAPER

    rng = np.random.default_rng(0)
    graphs = [homolog.Graph(tasks.connected_graph(rng)) for _ in range(10_000)]
    kernel = max(tasks.synthetic_scores(partial(tasks.wl_kernel, rounds=k)) for k in range(1, 6))
    table = [["method", "training", "AUC", "triplet accuracy"]]
    table.append(["Weisfeiler-Lehman kernel", "", *(f"{score:.1f}" for score in kernel)])
    recipes: list[tuple[str, Any, int]] = [("the paper's recipe", PAPER, 60), ("default", {}, 60)]
    for name, options, seconds in recipes:
        model = homolog.nn.GMN(1, **options)
        steps = len(model.fit(graphs, time_limit=seconds).loss)
        scores = (f"{score:.1f}" for score in tasks.synthetic_scores(model.similarity))
        table.append([f"matching model, {name}", f"{seconds} s, {steps:,} steps", *scores])
    return table


def gmn_functions() -> Table:
    training, _, (graphs, labels) = tasks.functions(DATA)
    model = homolog.nn.GMN(6, cross_attention=False, directed=True)
    steps = len(model.fit(*training, time_limit=170).loss)
    vectors = model.embed(graphs)
    rows = {"no learning": tasks.unlearned_vectors(DATA)}
    rows |= {f"128 floats, 170 s, {steps:,} steps": vectors, "their 128 signs": np.sign(vectors)}
    return [["vectors", "AUC", "recall@1", "recall@10"]] + [
        [name, *(f"{score:.1f}" for score in tasks.retrieval(codes, labels))]
        for name, codes in rows.items()
    ]


def gmn_encoders() -> Table:
    rng, (training, _, (functions, labels)) = np.random.default_rng(0), tasks.functions(DATA)
    graphs = [homolog.Graph(tasks.connected_graph(rng)) for _ in range(10_000)]
    table = [["encoder", "synthetic AUC", "time", "OpenSSL recall@1", "time"]]
    for structure in (False, True):
        for encoder in ("linear", "chebyshev"):
            make = partial(homolog.nn.GMN, structure=structure, encoder=encoder)
            matcher, embedder = make(1), make(6, cross_attention=False, directed=True)
            first = timed(partial(matcher.fit, graphs, steps=1000))[1]
            second = timed(partial(embedder.fit, *training, steps=400))[1]
            auc = tasks.synthetic_scores(matcher.similarity)[0]
            recall = tasks.retrieval(embedder.embed(functions), labels)[1]
            name = encoder + ", with structural inputs" * structure
            table.append([name, f"{auc:.1f}", duration(first), f"{recall:.1f}", duration(second)])
    return table


def gmn_step() -> Table:
    import torch

    import gmn_peer

    rng, steps = np.random.default_rng(0), 50
    anchors = [tasks.connected_graph(rng) for _ in range(20)]
    pairs = [(graph, tasks.substituted(graph, 1 + k % 2, rng)) for k, graph in enumerate(anchors)]
    model, signs = homolog.nn.GMN(1, **gmn_peer.PAPER), 1 - 2 * (np.arange(20) % 2)
    examples = [(*map(homolog.Graph, pair), s) for pair, s in zip(pairs, signs, strict=True)]
    fit = partial(model.fit, pairs=examples, steps=steps, batch_size=20, learning_rate=1e-4)
    fit(steps=300, learning_rate=3e-3)
    peer, batch = gmn_peer.Network(model), gmn_peer.stacked(pairs)
    wanted = -peer.distances(batch).detach().numpy()
    difference = abs(model.similarity(pairs) - wanted).max() / abs(wanted).max()
    default = partial(homolog.nn.GMN(1).fit, [pair[0] for pair in examples], steps=steps)
    times = race(
        fit, default, lambda: [peer.step(batch, torch.tensor(signs)) for _ in range(steps)]
    )
    plain, full, theirs = (seconds / steps for seconds in times)
    return [
        ["training step", "homolog", "PyTorch", "ratio", "relative difference of scores"],
        ["the paper's model", *compared(plain, theirs), f"{difference:.0e}"],
        ["the default, with its edits and additions", duration(full), "", "", ""],
    ]


def edit_distance() -> Table:
    import networkx as nx

    path = DATA / "aids" / "graphs.jsonl"
    train, test = (homolog.Collection(path, where={"split": part}) for part in ("train", "test"))
    (values, lower), seconds = timed(partial(homolog.distances, test, train, bounds=True))
    known = np.loadtxt(DATA / "aids" / "ged.csv", delimiter=",")[len(train) :, : len(train)]
    records = [json.loads(line) for line in path.read_text().splitlines()]

    def theirs(pair: Any) -> float:
        graphs = [nx.Graph(records[k]["edges"]) for k in pair]
        for graph, k in zip(graphs, pair, strict=True):
            graph.add_nodes_from((u, {"label": x}) for u, x in enumerate(records[k]["labels"]))
        return timed(partial(nx.graph_edit_distance, *graphs, dict.__eq__, timeout=8))[1]

    sample = np.random.default_rng(0).integers([len(train), 0], [len(records), len(train)], (15, 2))
    peer, index = statistics.median(map(theirs, sample)), homolog.Index.build(train)
    return [
        ["pairs", "proven and right", "in all", "a pair", "NetworkX", "ratio", "top 10 of a query"],
        [
            f"{values.size:,}",
            f"{np.sum((values == known) & (lower == values)):,}",
            duration(seconds),
        ]
        + [f"{1e6 * seconds / values.size:.0f} µs", duration(peer)]
        + [f"{peer * values.size / seconds:,.0f}×"]
        + [duration(timed(partial(index.search_batch, test))[1] / len(test))],
    ]


def code_search() -> Table:
    import faiss

    rng = np.random.default_rng(0)
    table = [["top 10 among", "queries", "homolog", "faiss", "ratio", "same distances"]]
    bits, floats = rng.integers(0, 256, (1_001_000, 16), np.uint8), rng.random((101_000, 128), "f")
    kinds = [
        ("1,000,000 codes of 128 bits", bits, faiss.IndexBinaryFlat(128)),
        ("100,000 vectors of 128 floats", floats, faiss.IndexFlatL2(128)),
    ]
    for name, codes, theirs in kinds:
        ours = homolog.Index.from_codes(codes[1000:])
        theirs.add(codes[1000:])
        for count, repeats in [(1, 50), (1000, 1)]:
            works: Any = [partial(f, codes[:count], 10) for f in (ours.search_batch, theirs.search)]
            same = np.allclose([own.distances for own in works[0]()], works[1]()[0], 1e-4)
            cells = compared(*race(*works, rounds=3, repeats=repeats))
            table.append([name, f"{count:,}", *cells, "yes" if same else "no"])
    return table
