"""What models learn from: every sub-window once, with our features and a user's, and the segments made of them."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fingerprint_dag.behaviour.features import FEATURE_NAMES, FEATURES, features_of
from fingerprint_dag.behaviour.labels import RULE_FEATURES, LabelRule
from fingerprint_dag.behaviour.measure import Features, measure
from fingerprint_dag.errors import TooLittleDataError, UsageError
from fingerprint_dag.extensions import Extension, Requirement, blamed_on
from fingerprint_dag.schema import METRES_PER_FOOT, SEGMENT_KEY, VEHICLE_KEY
from fingerprint_dag.settings import Settings
from fingerprint_dag.stats.clusters import person_codes

INPUTS_FILE = "inputs.npy"
# With fewer sub-windows than this, tracks are also cut from other first frames, for more examples.
ENOUGH_WINDOWS = 50_000
MOST_CUTS = 5
FEWEST_TO_TRAIN = 10  # vehicles, which is two for each of the default folds
REQUIREMENTS = pl.Schema(dict.fromkeys(("name", "kind", "file", "version"), pl.String()))
SUB_WINDOWS_AT_ONCE = 40_000  # whose frames are copied for a user's features


@dataclass(frozen=True)
class Dataset:
    inputs: NDArray[np.float32]  # [sub-windows, features], NaN where null
    features: pl.DataFrame  # for each column of `inputs`: its `name`, and for a user's own the rest of its Requirement
    moments: pl.DataFrame  # row for row with `inputs`: the sums that the label rule needs
    segments: pl.DataFrame  # the key, `driver`, the numbers `vehicle` and `person`, `first_window`, the rule's features
    stretches: pl.DataFrame  # `site`, `vehicle`, `person` and `first_window` of every run of a segment's length

    @classmethod
    def load(cls, folder: Path, read_table: Callable[[str], pl.DataFrame]) -> Self:
        return cls(np.load(folder / INPUTS_FILE), *(read_table(field.name) for field in fields(cls)[1:]))

    def store(self, folder: Path) -> dict[str, pl.DataFrame]:
        """Write the inputs, and return the tables for the caller to keep."""
        np.save(folder / INPUTS_FILE, self.inputs)
        return {field.name: getattr(self, field.name) for field in fields(self)[1:]}

    @property
    def feature_names(self) -> list[str]:
        return self.features["name"].to_list()

    @property
    def own_features(self) -> list[Requirement]:
        return [Requirement(**row) for row in self.features.drop_nulls().iter_rows(named=True)]


def build_dataset(features: Sequence[Features], settings: Settings, extensions: Sequence[Extension] = ()) -> Dataset:
    """Join the recordings' features. Their frames are read only for a user's own, or where the data is small."""
    own = [each for each in extensions if each.kind == "feature"]
    names = chosen_features(settings, own)
    cuts = sorted(
        (part for part in features if part.segments.height), key=lambda part: (part.info.site, part.info.name)
    )
    _require_enough(cuts, settings)
    segments = _stacked(cuts, _segments_of).with_columns(vehicle=pl.struct(VEHICLE_KEY).rle_id())
    segments = segments.with_columns(person=pl.min("vehicle").over(pl.lit(person_codes(segments, segments["vehicle"]))))
    if segments["person"].n_unique() == 1:
        raise TooLittleDataError(
            "Every trip has the same driver, and a classifier is tested on people that it was not trained on. "
            "Add the trips of another driver."
        )
    require_both_classes(segments, LabelRule.fit(segments, settings), "the data")

    cuts += _other_cuts(cuts, settings)
    stretches = _stacked(
        cuts,
        lambda part: (
            part.windows.with_row_index("first_window")
            .filter(pl.col("remaining") >= settings.windows_per_segment)
            .select(*VEHICLE_KEY, "first_window")
        ),
    )
    vehicles = segments.select(*VEHICLE_KEY, "vehicle", "person").unique("vehicle", maintain_order=True)
    summed = sorted(
        {column for name in RULE_FEATURES for column in FEATURES[name].meta.root_names()} | {"space_headway_frames"}
    )
    required = {each.name: asdict(each.requirement) for each in own}
    return Dataset(
        inputs=np.concatenate([model_inputs(part, names, own, settings.sub_window_frames) for part in cuts]),
        features=pl.DataFrame([required.get(name, {"name": name}) for name in names], REQUIREMENTS),
        moments=pl.concat((part.moments.select(summed) for part in cuts), rechunk=True),
        segments=segments,
        stretches=stretches.join(vehicles, VEHICLE_KEY, maintain_order="left").select(
            "site", "vehicle", "person", "first_window"
        ),
    )


def labels_of(segments: pl.DataFrame, rule: LabelRule) -> NDArray[np.bool_]:
    return rule.apply(segments)["aggressive"].to_numpy()


def has_both_classes(segments: pl.DataFrame, rule: LabelRule) -> bool:
    return 0 < labels_of(segments, rule).sum() < segments.height


def require_both_classes(segments: pl.DataFrame, rule: LabelRule, what: str) -> None:
    if not has_both_classes(segments, rule):
        only = "aggressive" if labels_of(segments, rule).any() else "normal"
        raise TooLittleDataError(
            f"All {segments.height:,} segments in {what} are {only}, and training needs both classes. "
            "Add files with more varied driving, or change the label percentiles or thresholds."
        )


def _require_enough(cuts: Sequence[Features], settings: Settings) -> None:
    vehicles = sum(part.segments["vehicle_id"].n_unique() for part in cuts)
    needed = max(FEWEST_TO_TRAIN, settings.folds)
    if vehicles < needed:
        raise TooLittleDataError(
            f"Too few vehicles to train on: {vehicles} with a whole segment of {settings.segment_frames} frames, "
            f"where {settings.folds} folds need {needed}. Add more files, or shorten segment_frames."
        )


def _segments_of(part: Features) -> pl.DataFrame:
    return part.segments.select(*SEGMENT_KEY, "first_window", *RULE_FEATURES).join(
        part.vehicles.select("vehicle_id", "driver"), "vehicle_id", how="left", maintain_order="left"
    )


def _other_cuts(cuts: Sequence[Features], settings: Settings) -> list[Features]:
    size = settings.sub_window_frames
    count = min(MOST_CUTS, size, ENOUGH_WINDOWS // sum(part.windows.height for part in cuts))
    if count < 2:
        return []
    recordings = (part.recording() for part in cuts)
    return [measure(one, settings, size * cut // count) for one in recordings for cut in range(1, count)]


def _stacked(cuts: Sequence[Features], table: Callable[[Features], pl.DataFrame]) -> pl.DataFrame:
    """One table for all cuts, with `first_window` counting through all their sub-windows."""
    firsts = np.cumsum([0, *(part.windows.height for part in cuts)])
    return pl.concat(
        (
            table(part).with_columns(pl.col("first_window") + int(first))
            for part, first in zip(cuts, firsts, strict=False)
        ),
        rechunk=True,
    )


def chosen_features(settings: Settings, own: Sequence[Extension] = ()) -> list[str]:
    """Ours and then the user's, without `exclude_features`."""
    names = [*FEATURE_NAMES, *(feature.name for feature in own)]
    for feature in own:
        if feature.name in FEATURES:
            raise UsageError(f"{feature.name} is a built-in feature. Rename the one in {feature.requirement.file}.")
    for name in settings.exclude_features:
        if name not in names:
            raise UsageError(f"Bad setting: exclude_features names {name!r}. The features are {', '.join(names)}.")
    if not (kept := [name for name in names if name not in settings.exclude_features]):
        raise UsageError("Bad setting: exclude_features leaves the classifiers no feature.")
    return kept


def model_inputs(
    features: Features, names: Sequence[str], own: Sequence[Extension], sub_window_frames: int
) -> NDArray[np.float32]:
    """[sub-windows, names], with NaN for null."""
    columns = features_of(features.moments, [name for name in names if name in FEATURES]).to_dict()
    if wanted := [feature for feature in own if feature.name in names]:
        columns |= _own_features(features, wanted, sub_window_frames).to_dict()
    for name in set(names) - set(columns):
        warnings.warn(f"The model was trained with {name}, which no longer exists and counts as unknown.", stacklevel=2)
        columns[name] = pl.repeat(None, features.windows.height, dtype=pl.Float32, eager=True)
    return pl.DataFrame({name: columns[name] for name in names}).cast(pl.Float32).to_numpy(order="c", writable=True)


def fill_values(fill_missing_headway: bool, names: Sequence[str]) -> NDArray[np.float32]:
    """What stands in for a null in each feature: the paper's 1000 feet or seconds. NaN leaves it missing."""
    fills = {"critical_headway_pct": 0.0}
    for statistic, power in {"mean": 1, "var": 2, "std": 1, "min": 1}.items():
        fills |= {f"space_headway_{statistic}": 1000 * METRES_PER_FOOT**power, f"time_headway_{statistic}": 1000.0}
    chosen = fills if fill_missing_headway else {}
    return np.array([chosen.get(name, np.nan) for name in names], np.float32)


def _own_features(features: Features, own: Sequence[Extension], size: int) -> pl.DataFrame:
    frames, first_rows = features.recording().frames, features.windows["row"].to_numpy()
    parts = []
    for starts in np.split(first_rows, range(SUB_WINDOWS_AT_ONCE, len(first_rows), SUB_WINDOWS_AT_ONCE)):
        block = frames[(starts[:, None] + np.arange(size)).ravel()].with_columns(_window=starts.repeat(size))
        parts.append(pl.DataFrame([_aggregated(block, feature) for feature in own]))
    return pl.concat(parts)


def _aggregated(frames: pl.DataFrame, feature: Extension) -> pl.Series:
    with blamed_on(feature.name):
        values = frames.group_by("_window", maintain_order=True).agg(feature().alias(feature.name))[feature.name]
        if not (values.dtype.is_numeric() or values.dtype in (pl.Boolean, pl.Null)):
            raise TypeError(f"it must give one number for a sub-window, as .mean() does, and gives {values.dtype}")
    values = values.cast(pl.Float32)
    return values.set(values.is_infinite().fill_null(False), None)  # as after a division by zero
