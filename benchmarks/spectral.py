"""Chebyshev filters and ChebNet. As a program, it runs one filter forward and backward."""

import sys
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse

import classes
import homolog
from classes import Array
from timing import Table, compared, duration, race, run_process, timed


def filter_problem(n: int) -> tuple[Any, Array, Array]:
    """A random graph with 5n edges, a signal of 32 channels, and 25 terms."""
    rng = np.random.default_rng(0)
    u = rng.integers(0, n, 5 * n)
    ends = u, (u + rng.integers(1, n, 5 * n)) % n
    half = scipy.sparse.csr_array((np.ones(5 * n, np.float32), ends), shape=(n, n))
    theta = rng.standard_normal((25, 32, 32), np.float32) / 30
    return half + half.T, rng.standard_normal((n, 32), np.float32), theta


def chebyshev() -> Table:
    import torch

    import chebnet_peer

    adjacency, x, theta = filter_problem(100_000)
    graph = homolog.Graph(adjacency)

    def ours() -> Any:
        """A copy of the graph has no Laplacian yet."""
        return homolog.chebyshev_filter(homolog.Graph(graph), x, theta)

    makers = {"PyG": chebnet_peer.pyg_layer, "PyTorch CSR": chebnet_peer.csr_layer}
    peers = [partial(make(adjacency, theta)[0], torch.tensor(x)) for make in makers.values()]
    with torch.no_grad():
        own, *times = race(ours, *peers)
        errors = [abs(peer().numpy() - ours()).max() for peer in peers]
    return [["peer", "homolog", "peer's time", "ratio", "largest difference"]] + [
        [name, *compared(own, seconds), f"{error:.0e}"]
        for name, seconds, error in zip(makers, times, errors, strict=True)
    ]


def chebyshev_growth() -> Table:
    table = [["nodes", "forward", "backward", "the process's memory"]]
    for side, n in [("homolog", 10**k) for k in (4, 5, 6)] + [("PyG", 10**5)]:
        _, memory, times = run_process(sys.executable, __file__, side, str(n))
        table.append([f"{n:,}, {side}", *map(duration, times), f"{memory:.0f} MB"])
    return table


def mnist_step() -> Table:
    import chebnet_peer

    rng, steps = np.random.default_rng(0), 20
    x, y = rng.integers(0, 256, (100, 784)).astype(np.float32), rng.integers(0, 10, 100)
    model = homolog.nn.ChebNet(homolog.Graph.grid(28, 28), 10)
    fit = partial(model.fit, x, y, steps=steps, learning_rate=1e-4)
    own, *times = race(fit, *(chebnet_peer.mnist_step(model, x, y, pyg) for pyg in (True, False)))
    return [["peer", "homolog", "peer's time", "ratio"]] + [
        [name, *compared(own / steps, seconds)]
        for name, seconds in zip(["PyG", "PyTorch CSR"], times, strict=True)
    ]


def mnist() -> Table:
    from networks import DATA

    training, test = classes.mnist(DATA, "train"), classes.mnist(DATA, "t10k")
    table = [["training", "time", "test accuracy"]]
    lengths: list[dict[str, Any]] = [{"steps": 150}, {"epochs": 20}]
    for length in lengths:
        model = homolog.nn.ChebNet(homolog.Graph.grid(28, 28), classes=10)
        seconds = timed(partial(model.fit, *training, **length))[1]
        accuracy = 100 * np.mean(model.predict(test[0]) == test[1])
        name = "".join(f"{count} {unit}" for unit, count in length.items())
        table.append([name, duration(seconds), f"{accuracy:.2f}"])
    return table


def nodes_and_graphs() -> Table:
    import torch

    from chebnet_peer import pyg_accuracy

    # PyTorch Geometric imports only after the peer's module.
    Data = __import__("torch_geometric.data").data.Data
    from networks import DATA

    def duel(model: Any, parts: list[Any], theirs: list[Any], seed: int) -> list[float]:
        x, y, mask = parts[0]
        history, seconds = timed(partial(model.fit, x, y, mask=mask, seed=seed))
        accuracy, more = timed(partial(model.evaluate, *parts[1]))
        recipe = {"steps": len(history.loss), **RECIPES[model.options["task"]]}
        peer = timed(partial(pyg_accuracy, model.options, recipe, theirs, seed))
        return [100 * accuracy["accuracy"], 100 * peer[0], seconds + more, peer[1]]

    def on_cora(seed: int) -> list[list[float]]:
        edges, x, y, split = classes.cora(DATA)
        arcs = torch.tensor(np.concatenate([edges, edges[:, ::-1]]).T.copy())
        data, masks = (
            Data(torch.tensor(x), arcs, y=torch.tensor(y)),
            [split == "train", split == "test"],
        )
        model = homolog.nn.ChebNet(homolog.Graph.from_edges(edges), task="nodes", seed=seed)
        return [
            duel(model, [(x, y, m) for m in masks], [(data, torch.tensor(m)) for m in masks], seed)
        ]

    def on_tu(name: str, seed: int) -> list[list[float]]:
        plain, y = classes.tu(DATA, name)
        graphs = [homolog.Graph.from_edges(arcs, features=x) for arcs, x in plain]
        data = [
            Data(torch.tensor(x), torch.tensor(arcs.T.copy()), y=torch.tensor([label]))
            for (arcs, x), label in zip(plain, y, strict=True)
        ]
        runs, folds = [], classes.folds(y, seed)
        for fold in range(10):
            sides = [np.flatnonzero((folds == fold) == held) for held in (False, True)]
            ours = [([graphs[k] for k in side], y[side], None) for side in sides]
            theirs = [[data[k] for k in side] for side in sides]
            runs.append(duel(homolog.nn.ChebNet(seed=seed), ours, theirs, seed))
        return runs

    table = [["data", "our accuracy", "PyG's", "our time", "PyG's time", "ratio"]]
    for name, seeds in [("Cora", 5), ("MUTAG", 3), ("PROTEINS", 3)]:
        run = on_cora if name == "Cora" else partial(on_tu, name)
        means = np.array([np.mean(run(seed), axis=0) for seed in range(seeds)]).T
        spreads = [f"{v.mean():.1f} ({v.min():.1f} to {v.max():.1f})" for v in means[:2]]
        table.append([f"{name}, {seeds} seeds", *spreads, *compared(*means[2:].mean(axis=1))])
    return table


#: Our training defaults, for the peer.
RECIPES = {
    "nodes": {"learning_rate": 1e-2, "weight_decay": 5.0, "batch_size": 32},
    "graphs": {"learning_rate": 5e-3, "weight_decay": 0.05, "batch_size": 32},
}


def main(side: str, n: int) -> None:
    adjacency, x, theta = filter_problem(n)
    if side == "homolog":
        graph = homolog.Graph(adjacency)
        del adjacency
        copies = (homolog.Graph(graph) for _ in range(3))
        seconds = min(timed(partial(homolog.chebyshev_filter, own, x, theta))[1] for own in copies)
        print(seconds, timed(partial(homolog.chebyshev_gradients, graph, x, theta, x))[1])
    else:
        import torch

        from chebnet_peer import pyg_layer

        layer = pyg_layer(adjacency, theta)[0]
        y, seconds = timed(partial(layer, torch.tensor(x, requires_grad=True)))
        print(seconds, timed(partial(y.backward, torch.tensor(x)))[1])


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
