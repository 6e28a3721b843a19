"""After the last step: a refit of the output layer, and from margins to probabilities."""

from collections.abc import Iterable
from functools import cache
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from fingerprint_dag.models.networks.network import CRITERION_COUNT, MARGIN_TERMS, OUTPUT_SCALE, MarginNetwork
from fingerprint_dag.models.networks.training import MARGIN_SCALE, forgiven

EXAMPLES_AT_ONCE = 256
REFIT_ROUNDS = 6
REFIT_RIDGE = 1e-5
SMALLEST_ERROR = 0.003  # smaller ones get no more weight than this
DOUBTFUL_MARGIN = 0.02
# An early call leans on the context as far as the number of people allows.
PEOPLE_FOR_CONTEXT = 400
MARGIN_PENALTIES = (1e-9, 1e-9, 1e-6, 1e-6)
STEP_SIZES = (0, 1 / 16, 1 / 4, 1, 2)


@torch.no_grad()
def fit_whole_segments(network: MarginNetwork, scaled: Tensor, offsets: Tensor, margins: Tensor) -> None:
    """Refit the output layer to training examples, and then a temperature for each of its margins.

    The refit takes out the noise that gradient steps leave, and is worth half as many steps again.
    """
    pooled = torch.cat([network.encode(batch).mean(1) for batch in scaled.split(EXAMPLES_AT_ONCE)])
    hidden, last = network.dense[:-1](pooled), cast(nn.Linear, network.dense[-1])
    columns = OUTPUT_SCALE * torch.cat([pooled, hidden, torch.ones(len(pooled), 1)], 1).double()
    errors = (margins - forgiven(network.head(pooled) + offsets, margins)).double()
    nearness = 1 / (1 + (margins.double() / MARGIN_SCALE).square())
    changes = torch.stack([least_deviations(columns, *each) for each in zip(errors.T, nearness.T, strict=True)]).float()
    for weights, change in zip(
        (network.direct.weight, last.weight, last.bias[:, None]), changes.split(pooled.shape[1], 1), strict=True
    ):
        weights += change

    # The refit has centred the margins, so there is no intercept. Clipping keeps a few outliers from setting the slope.
    found = (network.head(pooled) + offsets).clamp(-DOUBTFUL_MARGIN, DOUBTFUL_MARGIN).double()
    for criterion in range(CRITERION_COUNT):
        met, penalty = (margins[:, criterion] > 0).double(), found.new_tensor(MARGIN_PENALTIES[1:2])
        network.calibration[-1, criterion, 1:2] = logistic_regression(found[:, [criterion]], met, penalty)


@torch.no_grad()
def fit_early_calls(
    network: MarginNetwork, scaled: Tensor, offsets: Tensor, margins: Tensor, people: int, lengths: Iterable[int]
) -> None:
    """A logistic regression for each criterion and length seen, on stretches and the margins that they end with."""
    windows = scaled.shape[1]

    @cache
    def fitted(length: int) -> Tensor:
        # Longer starts cost more and leave less to foresee, so fewer of them are used.
        rows = slice(len(scaled) * 4 // max(length, 4))
        batches = zip(scaled[rows, :length].split(EXAMPLES_AT_ONCE), offsets[rows].split(EXAMPLES_AT_ONCE), strict=True)
        evidence = torch.cat([network.evidence(*batch) for batch in batches]).transpose(0, 1).double().contiguous()
        context_penalties = (evidence[0, :, MARGIN_TERMS:].var(0) + 0.01) * (PEOPLE_FOR_CONTEXT / people) ** 2
        penalty = torch.cat([evidence.new_tensor(MARGIN_PENALTIES), context_penalties])
        criteria = zip(evidence, (margins[rows] > 0).T.double(), strict=True)
        return torch.stack([logistic_regression(columns, met, penalty) for columns, met in criteria])

    # They are fitted for 1, 2, 4... sub-windows and for all but one, and interpolated in between.
    knots = [min(2**power, windows - 1) for power in range(windows.bit_length() + 1)]
    for length in lengths:
        shorter, longer = max(knot for knot in knots if knot <= length), min(knot for knot in knots if knot >= length)
        share = (length - shorter) / max(longer - shorter, 1)
        network.calibration[length - 1] = fitted(shorter).lerp(fitted(longer), share)


def least_deviations(columns: Tensor, targets: Tensor, importance: Tensor) -> Tensor:
    """Ridge regression on weighted absolute errors, by iteratively reweighted least squares."""
    weights = columns.new_zeros(columns.shape[1])
    for _ in range(REFIT_ROUNDS):
        row_weights = importance / (targets - columns @ weights).abs().clamp(min=SMALLEST_ERROR)
        weighted = columns.T * (row_weights / row_weights.sum())
        ridge = REFIT_RIDGE * OUTPUT_SCALE**2 * torch.eye(len(weights))
        weights = torch.linalg.solve(weighted @ columns + ridge, weighted @ targets)
    return weights


def logistic_regression(columns: Tensor, labels: Tensor, penalty: Tensor) -> Tensor:
    """The weights that minimise the mean log loss plus `penalty @ weights**2`, by Newton's method."""
    weights = torch.zeros_like(penalty)
    for _ in range(40):
        probability = (columns @ weights).sigmoid()
        gradient = (probability - labels) @ columns / len(labels) + 2 * penalty * weights
        curvature = (columns.T * (probability * (1 - probability))) @ columns / len(labels) + 2 * penalty.diag()
        step = torch.linalg.solve(curvature, gradient)
        if step @ gradient < 1e-6:
            break
        trials = weights - weights.new_tensor(STEP_SIZES)[:, None] * step
        losses = functional.softplus(trials @ columns.T * (1 - 2 * labels)).mean(1) + trials.square() @ penalty
        weights = trials[losses.argmin()]
    return weights
