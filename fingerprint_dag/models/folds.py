"""Which segments a model is fitted on, and which it is tested on."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fingerprint_dag.behaviour.labels import LabelRule
from fingerprint_dag.models.dataset import Dataset, require_both_classes
from fingerprint_dag.settings import Settings
from fingerprint_dag.stats.clusters import codes


@dataclass(frozen=True)
class Split:
    """Everything that a fit may see is in `train`, `stretches` and `rule`."""

    name: str
    train: pl.DataFrame  # rows of the dataset's segments
    test: pl.DataFrame
    stretches: pl.DataFrame  # rows of the dataset's stretches
    rule: LabelRule

    @classmethod
    def of(cls, name: str, dataset: Dataset, held_out: NDArray[np.bool_], settings: Settings) -> Self:
        train, test = dataset.segments.filter(~held_out), dataset.segments.filter(held_out)
        # A stretch of a test vehicle could be a test segment, even where folds are not split by vehicle.
        stretches = pl.concat(
            [
                dataset.stretches.join(test, "vehicle", how="anti", maintain_order="left"),
                train.join(test, "vehicle", how="semi", maintain_order="left").select(dataset.stretches.columns),
            ]
        )
        rule = LabelRule.fit(train, settings)
        require_both_classes(train, rule, f"the training part of fold {name}")
        return cls(name, train, test, stretches, rule)

    @property
    def shares_no_person(self) -> bool:
        seen = pl.concat([self.train["person"], self.stretches["person"]])
        return not self.test["person"].is_in(seen.unique().implode()).any()


def cross_validation(dataset: Dataset, settings: Settings, by_person: bool = True) -> list[Split]:
    """The folds, of which there are no more than people. A vehicle with no `driver` is a person of its own.

    They depend on the data and the seed alone, so all models get the same.
    """
    group = codes(dataset.segments["person"]) if by_person else np.arange(dataset.segments.height)
    fold = np.random.default_rng(settings.seed).permutation(group.max() + 1)[group] % settings.folds
    return [Split.of(str(number), dataset, fold == number, settings) for number in range(fold.max() + 1)]


def everything(dataset: Dataset, settings: Settings) -> Split:
    return Split.of("final", dataset, np.zeros(dataset.segments.height, bool), settings)
