"""From a trained network's margins to probabilities: a logistic regression for each criterion and length seen."""

from itertools import pairwise

import torch
from torch import Tensor
from torch.nn import functional

from fingerprint_dag.models.networks.network import EVIDENCE, Network

# An early call leans on the context as far as the number of vehicles allows.
VEHICLES_FOR_CONTEXT = 400
MARGIN_PENALTIES = (1e-9, 1e-9, 1e-6, 1e-6)
STEP_SIZES = (0, 1 / 16, 1 / 4, 1, 2)


@torch.no_grad()
def calibrate(network: Network, features: Tensor, offsets: Tensor, met: Tensor, vehicles: int) -> None:
    """Fit to stretches [N, T, F] of training vehicles, and the criteria that they meet in the end [N, 3]."""
    scaled, windows = network.scale(features), features.shape[1]

    def fitted(length: int, used: int) -> Tensor:
        batches = zip(scaled[:, :length].split(128), offsets.split(128), strict=True)
        evidence = torch.cat([network.evidence(*batch)[..., :used] for batch in batches]).transpose(0, 1).double()
        variances = evidence[0, :, len(MARGIN_PENALTIES) :].numpy().var(0)
        penalty = torch.tensor(
            [*MARGIN_PENALTIES, *(variances + 0.01) * (VEHICLES_FOR_CONTEXT / vehicles) ** 2][:used]
        ).double()
        rows = zip(evidence.contiguous(), met.T.double(), strict=True)
        return torch.stack([logistic_regression(columns, labels, penalty) for columns, labels in rows])

    # A whole segment leaves nothing to foresee, so its margin alone counts.
    network.calibration[-1, :, :2] = fitted(windows, 2)
    # Early calls are fitted for 1, 2, 4... sub-windows and for all but one, and interpolated in between.
    lengths = sorted({min(2**power, windows - 1) for power in range(windows.bit_length() + 1)} - {0})
    weights = {length: fitted(length, EVIDENCE) for length in lengths}
    for shorter, longer in pairwise([*lengths, windows]):
        for length in range(shorter, longer):
            share = (length - shorter) / (longer - shorter)
            network.calibration[length - 1] = weights[shorter].lerp(weights.get(longer, weights[shorter]), share)


def logistic_regression(columns: Tensor, labels: Tensor, penalty: Tensor) -> Tensor:
    """The weights that minimise the mean log loss plus `penalty @ weights**2`, by Newton's method."""
    weights = torch.zeros_like(penalty)
    for _ in range(40):
        chance = (columns @ weights).sigmoid()
        gradient = (chance - labels) @ columns / len(labels) + 2 * penalty * weights
        curvature = (columns.T * (chance * (1 - chance))) @ columns / len(labels) + 2 * penalty.diag()
        step = torch.linalg.solve(curvature, gradient)
        if step @ gradient < 1e-6:
            break
        trials = weights - weights.new_tensor(STEP_SIZES)[:, None] * step
        losses = functional.softplus(trials @ columns.T * (1 - 2 * labels)).mean(1) + trials.square() @ penalty
        weights = trials[losses.argmin()]
    return weights
