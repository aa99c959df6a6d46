"""ChebNet in PyTorch Geometric, and in plain PyTorch with CSR products."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import scipy.sparse
import torch
from torch.nn import functional

import homolog
from peers import Array

# PyTorch Geometric still decorates some functions with it.
torch.jit.script = getattr(torch.jit, "script", lambda function: function)
warnings.filterwarnings("ignore", message="Sparse")

Filter = Callable[[Any], Any]


def pyg_layer(adjacency: Any, theta: Array) -> tuple[Filter, list[Any]]:
    """A layer on signals × nodes × channels, and its parameters."""
    from torch_geometric.nn import ChebConv

    entries, layer = adjacency.tocoo(), ChebConv(*theta.shape[1:], len(theta))
    for linear, weight in zip(layer.lins, theta, strict=True):
        linear.weight.data = torch.tensor(weight.T.copy())
    edges = torch.tensor(np.array([entries.row, entries.col]), dtype=torch.long)
    weights = torch.tensor(entries.data, dtype=torch.float32)
    return lambda x: layer(x, edges, weights, lambda_max=2.0), list(layer.parameters())


class Symmetric(torch.autograd.Function):  # type: ignore[misc]
    """A product whose backward pass needs no transposed matrix."""

    @staticmethod
    def forward(context: Any, matrix: Any, x: Any) -> Any:
        context.matrix = matrix
        return matrix @ x

    @staticmethod
    def backward(context: Any, gradient: Any) -> Any:
        return None, context.matrix @ gradient


def csr_layer(adjacency: Any, theta: Array) -> tuple[Filter, list[Any]]:
    """A layer on nodes × signals × channels, and its parameters."""
    scaled = homolog.laplacian(adjacency) - scipy.sparse.eye_array(adjacency.shape[0])
    parts = (torch.tensor(part, dtype=torch.int32) for part in (scaled.indptr, scaled.indices))
    values = torch.tensor(scaled.data, dtype=torch.float32)
    matrix = torch.sparse_csr_tensor(*parts, values, scaled.shape, check_invariants=False)
    twice, (terms, inputs, outputs) = 2 * matrix, theta.shape
    weights, bias = (torch.tensor(v, requires_grad=True) for v in (theta, 0 * theta[0, 0]))

    def apply(x: Any) -> Any:
        found = [x.reshape(len(x), -1)]
        if not torch.is_grad_enabled():
            y = torch.addmm(bias, x.reshape(-1, inputs), weights[0])
            for k in range(1, terms):
                new = matrix @ found[0] if k == 1 else found[0].addmm(twice, found[1], beta=-1)
                found = [found[-1], new]
                y.addmm_(new.view(-1, inputs), weights[k])
            return y.view(*x.shape[:-1], outputs)
        for k in range(1, terms):
            new = Symmetric.apply(matrix if k == 1 else twice, found[-1])
            found.append(new if k == 1 else new - found[-2])
        basis = torch.cat([term.view(-1, inputs) for term in found], 1)
        return torch.addmm(bias, basis, weights.view(-1, outputs)).view(*x.shape[:-1], outputs)

    return apply, [weights, bias]


def mnist_step(model: homolog.nn.ChebNet, x: Array, y: Array, pyg: bool) -> Callable[[], None]:
    """One step of the paper's network on the model's own coarsening, with fake nodes."""
    levels, tensors = model.coarsening, model.state_dict()
    assert levels is not None
    layers, parameters = [], []
    for layer, level in enumerate((0, 2)):
        order, matrix = (
            levels.order(level),
            -homolog.laplacian(levels.graphs[level], "combinatorial"),
        )
        matrix.setdiag(0)
        matrix.resize((len(order), len(order)))
        matrix.eliminate_zeros()
        make = pyg_layer if pyg else csr_layer
        apply, own = make(matrix[order][:, order], tensors[f"filters.{layer}.theta"])
        layers.append(apply)
        parameters += own
    dense = torch.nn.Sequential(
        torch.nn.Linear(64 * levels.sizes[4], 512),
        torch.nn.ReLU(),
        torch.nn.Dropout(),
        torch.nn.Linear(512, 10),
    )
    optimizer = torch.optim.AdamW([*parameters, *dense.parameters()], 1e-4, fused=True)
    padded = np.pad(x.reshape(len(x), -1), ((0, 0), (0, len(levels.order()))))[:, levels.order()]
    signals = torch.tensor((padded if pyg else padded.T)[..., None] / 255, dtype=torch.float32)
    labels, axis = torch.tensor(y, dtype=torch.long), int(pyg)

    def step() -> None:
        h = signals.contiguous()
        for apply in layers:
            h = apply(h).unflatten(axis, (-1, 4)).max(axis + 1).values.relu()
        optimizer.zero_grad()
        functional.cross_entropy(dense(h.transpose(0, 1 - axis).flatten(1)), labels).backward()
        optimizer.step()

    return step


def pyg_accuracy(
    options: dict[str, Any], training: dict[str, Any], parts: Sequence[Any], seed: int
) -> float:
    """Trains our architecture by our recipe on the first part, and scores it on the second.

    A part is a list of `Data`, or for nodes one `Data` and a mask.
    """
    from torch_geometric.data import Batch
    from torch_geometric.nn import ChebConv, global_add_pool

    torch.manual_seed(seed)
    of_nodes, steps = options["task"] == "nodes", training["steps"]
    widths = [options["in_features"], *options["channels"], *[options["classes"]] * of_nodes]
    pairs = list(zip(widths, widths[1:], strict=False))
    filters = torch.nn.ModuleList(ChebConv(*pair, options["order"]) for pair in pairs)
    hidden, last = (
        torch.nn.Linear(widths[-1], (options["dense"] or [1])[0]),
        torch.nn.Linear((options["dense"] or [1])[0], options["classes"]),
    )
    parameters = [*filters.parameters(), *hidden.parameters(), *last.parameters()]
    rate, decay = training["learning_rate"], training["weight_decay"]
    optimizer = torch.optim.AdamW(parameters, rate, weight_decay=decay, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, rate, steps, cycle_momentum=False)

    def scores(part: Any, learning: bool) -> tuple[Any, Any]:
        data = part[0] if of_nodes else Batch.from_data_list(part)
        x = data.x
        for layer in filters[: len(options["channels"])]:
            x = layer(x, data.edge_index, lambda_max=2.0).relu()
        x = x if of_nodes else hidden(global_add_pool(x, data.batch)).relu()
        x = functional.dropout(x, options["dropout"], learning)
        if of_nodes:
            return filters[-1](x, data.edge_index, lambda_max=2.0)[part[1]], data.y[part[1]]
        return last(x), data.y

    rng, size = np.random.default_rng(seed), training["batch_size"]
    epochs = 0 if of_nodes else 1 + steps * size // len(parts[0])
    order = [k for _ in range(epochs) for k in rng.permutation(len(parts[0]))]
    for step in range(steps):
        batch = parts[0] if of_nodes else [parts[0][k] for k in order[step * size :][:size]]
        optimizer.zero_grad()
        functional.cross_entropy(*scores(batch, True)).backward()
        torch.nn.utils.clip_grad_norm_(parameters, 5.0)
        optimizer.step()
        schedule.step()
    with torch.no_grad():
        found, labels = scores(parts[1], False)
    return float((found.argmax(1) == labels).float().mean())
