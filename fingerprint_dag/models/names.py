"""The models' names, and what the paper reports for them."""

MODELS = ("logistic", "forest", "boosting", "lstm", "transformer")
NETWORKS = ("lstm", "transformer")

# Laamimach, Mghari and Mabrouk (2026). Its forest sees single sub-windows, and it has no boosting.
PAPER_RESULTS = {
    "logistic": {"accuracy": 0.81, "precision": 0.80, "recall": 0.81, "f1": 0.80},
    "forest": {"accuracy": 0.88, "precision": 0.89, "recall": 0.87, "f1": 0.88},
    "lstm": {"accuracy": 0.86, "precision": 0.85, "recall": 0.86, "f1": 0.85},
    "transformer": {"accuracy": 0.97, "precision": 0.97, "recall": 0.96, "f1": 0.97},
}
