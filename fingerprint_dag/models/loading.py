"""A saved classifier, read back."""

import json
from pathlib import Path

from fingerprint_dag.models.card import CARD_FILE, Card
from fingerprint_dag.models.classifier import Classifier

# Format 1 did not record its features. They were these, whatever becomes of today's.
FORMAT_1_FEATURES = [
    *("accel_mean", "accel_var", "accel_std", "accel_max", "accel_min", "accel_skew", "hard_accel_pct"),
    *("hard_brake_pct", "speed_mean", "speed_var", "speed_std", "speed_cv", "lane_change_count", "lane_change_rate"),
    *("lateral_std", "space_headway_mean", "space_headway_var", "space_headway_std", "space_headway_min"),
    *("time_headway_mean", "time_headway_var", "time_headway_std", "time_headway_min", "critical_headway_pct"),
    *("vehicle_length", "vehicle_width", "time_of_day"),
]


def load_classifier(folder: Path) -> Classifier:
    """It imports only the library that the model needs, and never a user's code."""
    card = Card.model_validate({"features": FORMAT_1_FEATURES} | json.loads((folder / CARD_FILE).read_bytes()))
    card.extensions()
    if card.is_network:
        from fingerprint_dag.models.networks.classifier import NetworkClassifier

        return NetworkClassifier.load(card, folder)
    from fingerprint_dag.models.baselines import Baseline

    return Baseline.load(card, folder)
