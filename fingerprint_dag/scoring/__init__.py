"""A trained model, and the one path from new rows to profiles behind `score`, the Python API and serving."""

PROVENANCE_FILE = "provenance.json"  # in a model's folder: what it was trained on
