"""A classifier, fitted or read back. Torch and scikit-learn are slow to import, so only its own library is."""

import json
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

from fingerprint_dag.models.classifier import CARD_FILE, Card, Classifier
from fingerprint_dag.models.dataset import Dataset
from fingerprint_dag.models.folds import Split
from fingerprint_dag.models.names import is_network
from fingerprint_dag.settings import Settings

# Format 1 did not record its features. They were these, whatever becomes of today's.
FORMAT_1_FEATURES = [
    *("accel_mean", "accel_var", "accel_std", "accel_max", "accel_min", "accel_skew", "hard_accel_pct"),
    *("hard_brake_pct", "speed_mean", "speed_var", "speed_std", "speed_cv", "lane_change_count", "lane_change_rate"),
    *("lateral_std", "space_headway_mean", "space_headway_var", "space_headway_std", "space_headway_min"),
    *("time_headway_mean", "time_headway_var", "time_headway_std", "time_headway_min", "critical_headway_pct"),
    *("vehicle_length", "vehicle_width", "time_of_day"),
]


def fit_models(
    name: str,
    dataset: Dataset,
    splits: Sequence[Split],
    settings: Settings,
    progress: Callable[[str], None],
    on_loss: Callable[[str, int, float], None] = lambda *_: None,
    tested_lengths: Collection[int] | None = None,
) -> list[Classifier]:
    """A model for each split.

    Early calls add a quarter to a network's time. So with `tested_lengths`, one whose split has a test part can judge
    only those numbers of sub-windows, and whole segments.
    """
    if is_network(name):
        from fingerprint_dag.models.networks.fitting import fit_networks

        return fit_networks(name, dataset, splits, settings, progress, on_loss, tested_lengths)
    from fingerprint_dag.models.baselines import fit_baselines

    return fit_baselines(name, dataset, splits, settings, progress)


def load_classifier(folder: Path) -> Classifier:
    """It never imports a user's code."""
    card = Card.model_validate({"features": FORMAT_1_FEATURES} | json.loads((folder / CARD_FILE).read_bytes()))
    card.extensions()
    if card.is_network:
        from fingerprint_dag.models.networks.classifier import NetworkClassifier

        return NetworkClassifier.load(card, folder)
    from fingerprint_dag.models.baselines import Baseline

    return Baseline.load(card, folder)
