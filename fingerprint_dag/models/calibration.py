"""From a trained network's margins to probabilities: a logistic regression for each criterion and length seen."""

import torch
from torch import Tensor
from torch.nn import functional

from fingerprint_dag.models.network import Network

MOST_LENGTHS = 12
# An early call leans on the encoding as far as the number of vehicles allows.
ENCODING_PENALTY = 15
STEP_SIZES = (0, 1 / 16, 1 / 4, 1, 2)


@torch.no_grad()
def calibrate(network: Network, features: Tensor, offsets: Tensor, met: Tensor, vehicles: int) -> None:
    """Fit to stretches [N, T, F] of training vehicles, and the criteria that they meet in the end [N, 3]."""
    scaled, windows = network.scale(features), features.shape[1]
    for length in (*range(1, windows, -(-windows // MOST_LENGTHS)), windows):
        batches = zip(scaled[:, :length].split(128), offsets.split(128), strict=True)
        evidence = torch.cat([network.evidence(*batch) for batch in batches]).transpose(0, 1).double()
        penalty = evidence[0].var(0).add(1e-6) * ENCODING_PENALTY / vehicles
        # A whole segment leaves nothing to foresee, so its margin alone counts.
        penalty[:3], used = torch.tensor([1e-8, 1e-8, 1e-3]), 2 if length == windows else len(penalty)
        network.calibration[length - 1 :] = 0
        for criterion, (columns, labels) in enumerate(zip(evidence[..., :used], met.T.double(), strict=True)):
            network.calibration[length - 1 :, criterion, :used] = logistic_regression(columns, labels, penalty[:used])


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
