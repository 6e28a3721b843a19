"""The confusion matrix, as the report and the training figures both lay it out."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fingerprint_dag.models.metrics import OUTCOMES

CLASSES = ["normal", "aggressive"]


def confusion_matrix(metrics: Mapping[str, Any]) -> NDArray[np.integer]:
    """From a row of metrics: the rule's label down, the model's call across."""
    return np.reshape([metrics[name] for name in OUTCOMES], (2, 2))
