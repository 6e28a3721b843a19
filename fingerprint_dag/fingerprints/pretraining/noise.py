"""Random numbers and processes in 32 bits, which halves the simulation's time."""

import numpy as np

from fingerprint_dag.fingerprints.signals import STEP_S, Floats

Shape = int | tuple[int, ...]


def uniform(random: np.random.Generator, low: float, high: float, shape: Shape) -> Floats:
    return low + (high - low) * random.random(shape, np.float32)


def log_uniform(random: np.random.Generator, low: float, high: float, shape: Shape) -> Floats:
    return low * (high / low) ** random.random(shape, np.float32)


def normal(random: np.random.Generator, shape: Shape) -> Floats:
    return random.standard_normal(shape, np.float32)


def drift(random: np.random.Generator, memory_s: np.ndarray, steps: int, order: int = 1) -> Floats:
    """(time, trip): an Ornstein-Uhlenbeck process of unit variance. Order 2 is smoothed again, so it has a slope."""
    kept = np.exp(-STEP_S / memory_s).astype(np.float32)
    # Even steps are four times cheaper to draw than normal ones, and their sum is nearly normal.
    values = uniform(random, -(3**0.5), 3**0.5, (steps, len(kept)))
    values[1:] *= np.sqrt(1 - kept**2)
    for now in range(1, steps):
        values[now] += kept * values[now - 1]
    return values if order == 1 else low_pass(values, memory_s) * 2**0.5


def low_pass(values: Floats, memory_s: np.ndarray) -> Floats:
    """A first-order lag along the first axis."""
    taken = (1 - np.exp(-STEP_S / memory_s)).astype(np.float32)
    result = values.copy()
    for now in range(1, len(values)):
        result[now] = result[now - 1] + taken * (values[now] - result[now - 1])
    return result
