"""The matching model in vectorised PyTorch, for batches of graphs of one size.

It takes the weights of a `homolog.nn.GMN`, so it is both the peer and an oracle.
"""

from typing import Any

import numpy as np
import torch
from torch.nn.functional import linear, relu

import homolog

#: The paper's architecture and loss, without homolog's additions.
PAPER: dict[str, Any] = {
    "shared": True,
    "structure": False,
    "attention": "dot",
    "loss": "margin_pair",
    "mismatch": False,
    "partner_loss": 0,
}


class Network:
    def __init__(self, model: homolog.nn.GMN) -> None:
        self.weights = {
            k: torch.tensor(v, requires_grad=True) for k, v in model.state_dict().items()
        }
        self.optimizer = torch.optim.Adam(self.weights.values(), 1e-4, fused=True)

    def layer(self, name: str, x: Any) -> Any:
        return linear(x, self.weights[f"{name}.weight"], self.weights[f"{name}.bias"])

    def distances(self, adjacency: Any) -> Any:
        """For 2 × pairs × n × n adjacency matrices. The message MLP is split as ours is."""
        weights, (_, pairs, n, _) = self.weights, adjacency.shape
        graph, senders, receivers = adjacency.flatten(0, 1).nonzero().T
        senders, receivers = graph * n + senders, graph * n + receivers
        degrees = adjacency.sum(2).reshape(-1, 1)
        states = self.layer("nodes.0", torch.ones(2 * pairs * n, 1))
        for _ in range(5):
            sent, own = linear(states, weights["rounds.0.along.nodes"]).chunk(2, 1)
            hidden = sent.index_select(0, senders) + own.index_select(0, receivers)
            hidden = relu(hidden + weights["rounds.0.along.bias"])
            summed = torch.zeros(sent.shape).index_add(0, receivers, hidden)
            heard = linear(torch.cat([summed, degrees], 1), weights["rounds.0.along.out"])
            left, right = states.view(2, pairs, n, -1)
            scores = left @ right.mT * (4 * weights["rounds.0.sharpness"]).exp()
            seen = torch.cat([scores.softmax(2) @ right, scores.softmax(1).mT @ left]).flatten(0, 1)
            gru = [f"rounds.0.{a}.0.{b}" for b in ("weight", "bias") for a in ("input", "hidden")]
            inputs = torch.cat([heard, states - seen], 1)
            states = torch.gru_cell(inputs, states, *(weights[name] for name in gru))
        gated = self.layer("gates.0", states).sigmoid() * self.layer("values.0", states)
        pooled = gated.view(2, pairs, n, -1).sum(2)
        left, right = self.layer("graph.1", relu(self.layer("graph.0", pooled)))
        return (left - right).square().sum(1)

    def step(self, adjacency: Any, signs: Any) -> float:
        loss = relu(1 - signs * (1 - self.distances(adjacency))).mean()
        self.optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self.weights.values(), 5)
        self.optimizer.step()
        return float(loss.detach())


def stacked(pairs: list[Any]) -> Any:
    return torch.tensor(np.swapaxes(pairs, 0, 1), dtype=torch.float32).contiguous()
