"""The assets. Every `stored_asset` in this folder's files is found. They import torch and MLflow only as they run."""
