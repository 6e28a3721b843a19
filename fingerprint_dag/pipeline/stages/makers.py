"""The function that makes each stage's pieces. They import torch and MLflow only when they run."""

from collections.abc import Callable

from fingerprint_dag.models.names import MODELS
from fingerprint_dag.pipeline.run import Task
from fingerprint_dag.pipeline.stages import data, logged, profiles, training
from fingerprint_dag.store.pieces import Facts

MAKERS: dict[str, Callable[[Task], Facts]] = {
    "trajectories": data.trajectories,
    "quality": data.quality,
    "segments": data.segments,
    "sub_window_features": data.sub_window_features,
    "segment_features": data.segment_features,
    "labels": data.labels,
    **dict.fromkeys(MODELS, training.model),
    "cross_site": training.cross_site,
    "observations": profiles.observations,
    "reference": profiles.reference,
    "profiler": profiles.profiler,
    "drivers": profiles.drivers,
    "validation": profiles.validation,
    "report": profiles.report,
    **{f"logged_{name}": logged.model for name in MODELS},
    "logged_cross_site": logged.cross_site,
    "logged_profiler": logged.profiler,
    "logged_validation": logged.validation,
    "logged_report": logged.report,
    "champion": logged.champion,
}
