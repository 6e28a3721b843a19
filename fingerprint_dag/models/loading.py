"""A saved classifier, read back."""

from pathlib import Path

from fingerprint_dag.models.card import CARD_FILE, Card
from fingerprint_dag.models.classifier import Classifier


def load_classifier(folder: Path) -> Classifier:
    """It imports only the library that the model needs, and never a user's code."""
    card = Card.model_validate_json((folder / CARD_FILE).read_bytes())
    card.extensions()
    if card.is_network:
        from fingerprint_dag.models.networks.classifier import NetworkClassifier

        return NetworkClassifier.load(card, folder)
    from fingerprint_dag.models.baselines import Baseline

    return Baseline.load(card, folder)
