"""Five jobs on a GPU, beside this machine's CPU and PyTorch on CUDA. It needs no data.

Run it with a build that has the feature `gpu`: python benchmarks/accelerator.py
`--rehearse` runs both sides small and on the CPU, and prints no times.
"""

import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import torch

import chebnet_peer
import gmn_peer
import homolog
import reference
import scenes
import spectral
import tasks
from homolog._homolog import Placement
from timing import compared, race

#: A name, our work by `device`, and PyTorch's. Both start from the host's memory and end there.
Job: TypeAlias = tuple[str, Callable[..., Any], Callable[[], Any]]


def superglue(device: str, count: int) -> Job:
    import tempfile

    model, (a, b) = reference.superglue(sinkhorn_iterations=20), reference.features(count)
    with tempfile.TemporaryDirectory() as folder:
        model.save_pretrained(folder)
        ours = homolog.nn.SuperGlue.load(folder)
    model.to(device)

    @torch.inference_mode()  # type: ignore[untyped-decorator]
    def theirs() -> Any:
        inputs = (tensor.to(device) for tensor in reference.tensors(a, b))
        return reference.partners(model, *inputs)[0].cpu()

    return f"SuperGlue, {count:,} keypoints", partial(ours.match, a, b), theirs


def lightglue(device: str, count: int) -> Job:
    off, (a, b) = ("depth_confidence", "width_confidence"), reference.features(count, 128)
    ours = homolog.nn.LightGlue.load(scenes.weights("aliked_lightglue"), **dict.fromkeys(off))
    model = scenes.peers(**dict.fromkeys(off, -1))[1].to(device)

    def side(own: homolog.Features) -> dict[str, Any]:
        arrays = {"keypoints": own.keypoints, "descriptors": own.descriptors}
        arrays["image_size"] = np.float32(own.size)  # type: ignore[assignment,arg-type]
        return {name: torch.tensor(array, device=device)[None] for name, array in arrays.items()}

    def theirs() -> Any:
        return model({"image0": side(a), "image1": side(b)})["matches"][0].cpu()

    return f"LightGlue, {count:,} keypoints", partial(ours.match, a, b), theirs


def gmn(device: str, steps: int) -> Job:
    rng, signs = np.random.default_rng(0), 1 - 2 * (np.arange(20) % 2)
    anchors = [tasks.connected_graph(rng) for _ in signs]
    pairs = [(graph, tasks.substituted(graph, 1 + k % 2, rng)) for k, graph in enumerate(anchors)]
    examples = [(*map(homolog.Graph, pair), s) for pair, s in zip(pairs, signs, strict=True)]
    model = homolog.nn.GMN(1, **gmn_peer.PAPER)
    with torch.device(device):
        peer = gmn_peer.Network(model)

    def theirs() -> Any:
        with torch.device(device), torch.enable_grad():
            return [peer.step(gmn_peer.stacked(pairs), torch.tensor(signs)) for _ in range(steps)]

    fit = partial(model.fit, pairs=examples, steps=steps, batch_size=20, learning_rate=1e-4)
    return f"{steps} training steps of a GMN", fit, theirs


def chebyshev(device: str, n: int) -> Job:
    adjacency, x, theta = spectral.filter_problem(n)
    with torch.device(device):
        layer = chebnet_peer.csr_layer(adjacency, theta)[0]
    ours = partial(homolog.chebyshev_filter, homolog.Graph(adjacency), x, theta)
    return f"a filter on {n:,} nodes", ours, lambda: layer(torch.tensor(x, device=device)).cpu()


def sinkhorn(device: str, n: int) -> Job:
    cost, iterations = np.random.default_rng(0).random((n, n), np.float32), 100

    def theirs() -> Any:
        exponents = torch.tensor(cost, device=device) / -0.05
        g = torch.zeros(n, device=device)
        for _ in range(iterations):
            f = -(exponents + g).logsumexp(1, keepdim=True)
            g = -(exponents + f).logsumexp(0)
        return ((exponents + f + g).exp() / n).cpu()

    ours = partial(homolog.sinkhorn, cost, reg=0.05, tol=0, max_iter=iterations)
    return f"Sinkhorn, {n:,} × {n:,}, {iterations} iterations", ours, theirs


def jobs(device: str, shrink: int = 1) -> Iterator[Job]:
    torch.set_grad_enabled(False)
    sizes = {superglue: 2048, lightglue: 2048, gmn: 50, chebyshev: 10**6, sinkhorn: 10_000}
    return (job(device, max(size // shrink, 2)) for job, size in sizes.items())


def main() -> None:
    if sys.argv[1:] == ["--rehearse"]:
        for name, ours, theirs in jobs("cpu", 100):
            print(name, type(ours(device="cpu")).__name__, type(theirs()).__name__)
        return
    if not torch.cuda.is_available():
        sys.exit("PyTorch finds no CUDA device, and an imitated GPU's times would mean nothing")
    print(f"{Placement('gpu').name}; PyTorch on {torch.cuda.get_device_name()}\n")
    print("| work | GPU | our CPU | ratio | PyTorch | ratio |\n|---|--:|--:|--:|--:|--:|")
    for name, ours, theirs in jobs("cuda"):
        times = race(partial(ours, device="gpu"), partial(ours, device="cpu"), theirs, rounds=3)
        cells = [name, *compared(*times[:2]), *compared(*times[::2])[1:]]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
