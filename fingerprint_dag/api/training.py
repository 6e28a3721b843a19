"""The arrays and folds that the classifiers use, for trying a model of your own."""

from dataclasses import dataclass
from pathlib import Path
from typing import Unpack

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fingerprint_dag.api.arguments import takes_settings
from fingerprint_dag.api.keywords import SettingKeywords
from fingerprint_dag.behaviour.measure import measure, window_rows
from fingerprint_dag.extensions import declared_in, import_extensions
from fingerprint_dag.models.dataset import build_dataset, labels_of
from fingerprint_dag.models.folds import cross_validation
from fingerprint_dag.schema import SEGMENT_KEY
from fingerprint_dag.settings.loading import build_settings
from fingerprint_dag.sources.inputs import Source
from fingerprint_dag.trajectories.load import recordings_of


@dataclass(frozen=True, repr=False)
class TrainingData:
    """Every array has a row for each of `segments`."""

    segments: pl.DataFrame  # the segment's key, and the `fold` in which it is tested
    inputs: NDArray[np.float32]  # [segments, sub-windows, features], not scaled, and NaN where unknown
    feature_names: list[str]
    labels: NDArray[np.bool_]  # [segments, folds]: under the thresholds of each fold's training part

    def splits(self) -> list[tuple[NDArray[np.intp], NDArray[np.intp]]]:
        """The rows to train on and to test on in each fold, as scikit-learn takes them for `cv`."""
        fold = self.segments["fold"].to_numpy()
        return [(np.flatnonzero(fold != each), np.flatnonzero(fold == each)) for each in range(self.labels.shape[1])]

    def __repr__(self) -> str:
        return f"TrainingData(inputs {self.inputs.shape}, {self.labels.shape[1]} folds)"


@takes_settings
def training_data(source: Source, **settings: Unpack[SettingKeywords]) -> TrainingData:
    """The classifiers' inputs, labels and folds, as `fingerprint run` would make them with these settings.

    >>> data = api.training_data(api.SAMPLE, folds=3)
    >>> data.inputs.shape[1:]
    (12, 27)
    >>> for fold, (train, test) in enumerate(data.splits()):
    ...     x, y = data.inputs[train], data.labels[train, fold]
    """
    chosen = build_settings(settings)
    own = declared_in(import_extensions(Path(), chosen.extensions))
    dataset = build_dataset([measure(each, chosen) for each in recordings_of(source, chosen)], chosen, own)
    splits = cross_validation(dataset, chosen)
    folds = pl.concat(split.test.select(*SEGMENT_KEY, fold=pl.lit(int(split.name), pl.Int8)) for split in splits)
    return TrainingData(
        segments=dataset.segments.select(SEGMENT_KEY).join(folds, SEGMENT_KEY, maintain_order="left"),
        inputs=dataset.inputs[window_rows(dataset.segments, chosen.windows_per_segment)],
        feature_names=dataset.feature_names,
        labels=np.column_stack([labels_of(dataset.segments, split.rule) for split in splits]),
    )
