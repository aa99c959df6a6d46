"""Prints the seconds of a CIE step and of inference: `cie_step.py homolog|peer IN WIDTH`."""

import sys
from collections.abc import Callable

import numpy as np
from scipy.spatial import Delaunay

from timing import race

BATCH, NODES = 8, 20
Works = tuple[Callable[[], object], Callable[[], object]]


def ours(points: np.ndarray, features: np.ndarray, width: int, steps: int) -> Works:
    import homolog

    left, right = (
        [homolog.Graph.from_points(p, features=f) for p, f in zip(*side, strict=True)]
        for side in zip(points, features, strict=True)
    )
    pairs, truth = list(zip(left, right, strict=True)), np.c_[: points.shape[2], : points.shape[2]]
    model, examples = homolog.nn.CIE(features.shape[-1], width), [(*pair, truth) for pair in pairs]
    return lambda: model.fit(examples, steps=steps, learning_rate=1e-4), lambda: model.match_batch(
        pairs
    )


def peer(points: np.ndarray, features: np.ndarray, width: int, steps: int) -> Works:
    import pygmtools
    import torch

    pygmtools.set_backend("pytorch")
    _, batch, nodes, _ = points.shape
    adjacency = np.zeros((2, batch, nodes, nodes))
    for at in np.ndindex(2, batch):
        offsets, targets = Delaunay(points[at]).vertex_neighbor_vertices
        adjacency[at][np.repeat(np.arange(nodes), np.diff(offsets)), targets] = 1
    lengths = np.linalg.norm(points[:, :, None] - points[:, :, :, None], axis=-1, keepdims=True)
    inputs = [
        torch.tensor(side).float()
        for both in (features, adjacency, np.exp(-lengths))
        for side in both
    ]
    sizes = {"in_node_channel": features.shape[-1], "hidden_channel": width, "out_channel": width}
    network = pygmtools.utils.get_network(pygmtools.cie, **sizes, pretrain=False)
    optimizer = torch.optim.Adam(network.parameters(), 1e-4, fused=True)
    truth = torch.eye(nodes).expand(batch, -1, -1)

    def train() -> None:
        for _ in range(steps):
            optimizer.zero_grad()
            pygmtools.utils.permutation_loss(
                pygmtools.cie(*inputs, network=network), truth
            ).backward()
            optimizer.step()

    def infer() -> object:
        with torch.inference_mode():
            return pygmtools.hungarian(pygmtools.cie(*inputs, network=network))

    return train, infer


def main(side: str, in_features: int, width: int) -> None:
    rng, steps = np.random.default_rng(0), 5 if width > 512 else 30
    features = rng.random((2, BATCH, NODES, in_features)) * (6 / in_features) ** 0.5
    train, infer = (ours if side == "homolog" else peer)(
        rng.random((2, BATCH, NODES, 2)), features, width, steps
    )
    print(
        race(train, rounds=1 if width > 512 else 3)[0] / steps,
        *race(infer, rounds=3, repeats=steps // 3),
    )


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))
