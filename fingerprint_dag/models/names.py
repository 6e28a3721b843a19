"""Which models there are, and what the paper reports for them."""

from fingerprint_dag.errors import UsageError
from fingerprint_dag.extensions import Requirement, imported

MODELS = {
    "logistic": "Logistic regression on a segment's sub-window features",
    "forest": "A random forest on a segment's sub-window features",
    "boosting": "Gradient boosting on pooled sub-window statistics",
    "lstm": "An LSTM over a segment's sub-windows",
    "transformer": "The paper's transformer over a segment's sub-windows",
}
NETWORKS = ("lstm", "transformer")

# Laamimach, Mghari and Mabrouk (2026). Its forest sees single sub-windows, and it has no boosting.
PAPER_RESULTS = {
    "logistic": {"accuracy": 0.81, "precision": 0.80, "recall": 0.81, "f1": 0.80},
    "forest": {"accuracy": 0.88, "precision": 0.89, "recall": 0.87, "f1": 0.88},
    "lstm": {"accuracy": 0.86, "precision": 0.85, "recall": 0.86, "f1": 0.85},
    "transformer": {"accuracy": 0.97, "precision": 0.97, "recall": 0.96, "f1": 0.97},
}


def own_model(name: str) -> Requirement | None:
    """The extension that defines this model, or None for one of ours."""
    if name in MODELS:
        return None
    extension = imported(name)
    if extension is None or extension.kind == "feature":
        raise UsageError(
            f"There is no model {name!r}. The models are {', '.join(MODELS)} and those of your extensions."
        )
    return extension.requirement


def is_network(name: str) -> bool:
    own = own_model(name)
    return own.kind == "encoder" if own else name in NETWORKS


def is_chosen(name: str, models: list[str]) -> bool:
    """Whether the setting `models` asks for this one. While it names all of ours, a user's own come with them."""
    return name in models or set(models) == set(MODELS)
