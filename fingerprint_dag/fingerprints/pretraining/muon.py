"""Muon: momentum that is made orthogonal before each step."""

from collections.abc import Iterable

import torch
from torch import Tensor

MOMENTUM = 0.9


class Muon(torch.optim.Optimizer):
    """In 32 bits. Torch's own works in bfloat16, which takes 40 times as long on a processor without it."""

    def __init__(self, matrices: Iterable[Tensor], lr: float | Tensor, weight_decay: float) -> None:
        super().__init__(matrices, {"lr": lr, "weight_decay": weight_decay})
        for matrix in self.param_groups[0]["params"]:
            self.state[matrix]["momentum"] = torch.zeros_like(matrix)

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for matrix in (each for each in group["params"] if each.grad is not None):
                momentum = self.state[matrix]["momentum"]
                momentum.lerp_(matrix.grad, 1 - MOMENTUM)
                matrix.mul_(1 - group["lr"] * group["weight_decay"])
                rate = torch.as_tensor(group["lr"] * max(1, matrix.shape[0] / matrix.shape[1]) ** 0.5)
                matrix.addcmul_(_orthogonal(matrix.grad.lerp(momentum, MOMENTUM)), rate, value=-1)


def _orthogonal(matrix: Tensor) -> Tensor:
    """Five Newton-Schulz iterations."""
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonal(matrix.T).T
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), matrix, beta=3.4445)
    return matrix
