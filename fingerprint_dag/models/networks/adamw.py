"""AdamW without torch's compiler, which a stock optimizer imports. That takes 0.7 s, which is 3% of a small run."""

from typing import Any

import torch
from torch.optim.adamw import adamw


class CpuAdamW(torch.optim.AdamW):
    """The fused steps of its parent, bit for bit, through torch's functional form. It has no `state_dict` to save."""

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        # For each tensor: the running means of its gradient and of that squared, and its count of steps.
        states = [(torch.zeros_like(each), torch.zeros_like(each), torch.zeros(())) for each in param_group["params"]]
        self.param_groups.append(self.defaults | param_group | {"states": states})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            tensors = zip(group["params"], group["states"], strict=True)
            if used := [(weights, weights.grad, *state) for weights, state in tensors if weights.grad is not None]:
                weights, gradients, means, squares, steps = map(list, zip(*used, strict=True))
                options = {name: group[name] for name in ("lr", "weight_decay", "eps", "fused", "amsgrad", "maximize")}
                beta1, beta2 = group["betas"]
                adamw(weights, gradients, means, squares, [], steps, beta1=beta1, beta2=beta2, **options)

    def zero_grad(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weights in group["params"]:
                weights.grad = None


def adamw_for(device: torch.device) -> type[torch.optim.AdamW]:
    return CpuAdamW if device.type == "cpu" else torch.optim.AdamW
