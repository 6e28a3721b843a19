"""The Python API, for notebooks and scripts. It runs no Dagster.

A source is a path, several paths, or a Polars, pandas or Arrow table: raw rows, or what `read` returned. Keyword
arguments are settings. Results are Polars tables, and what is found in the data comes as a `FindingWarning`.

>>> from fingerprint_dag import api
>>> frames = api.read(api.SAMPLE)
>>> api.features(frames.filter(vehicle_id="711"))["vehicle_id"].unique().to_list()
['711']
"""

from fingerprint_dag.api.results import compare, identify, load_model, plot_comparison, table
from fingerprint_dag.api.sources import (
    conflicts,
    events,
    features,
    findings,
    fingerprints,
    following_episodes,
    labels,
    lane_changes,
    plot_driver,
    read,
    sub_window_features,
)
from fingerprint_dag.api.training import TrainingData, training_data
from fingerprint_dag.errors import FingerprintError
from fingerprint_dag.scoring.model import Model
from fingerprint_dag.sources.sample import SAMPLE
from fingerprint_dag.trajectories.load import FindingWarning

__all__ = [
    "SAMPLE",
    "FindingWarning",
    "FingerprintError",
    "Model",
    "TrainingData",
    "compare",
    "conflicts",
    "events",
    "features",
    "findings",
    "fingerprints",
    "following_episodes",
    "identify",
    "labels",
    "lane_changes",
    "load_model",
    "plot_comparison",
    "plot_driver",
    "read",
    "sub_window_features",
    "table",
    "training_data",
]
