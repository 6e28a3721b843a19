"""What models learn from: every sub-window once, and the segments that are made of them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fingerprint_dag.behaviour.features import FEATURE_NAMES, FEATURES, features_of
from fingerprint_dag.behaviour.labels import RULE_FEATURES, LabelRule
from fingerprint_dag.behaviour.measure import Features, measure
from fingerprint_dag.errors import TooLittleDataError
from fingerprint_dag.schema import METRES_PER_FOOT, SEGMENT_KEY, VEHICLE_KEY, Recording
from fingerprint_dag.settings import Settings

# With fewer sub-windows than this, tracks are also cut from other first frames, for more examples.
ENOUGH_WINDOWS = 50_000
MOST_CUTS = 5
FEWEST_VEHICLES = 10


@dataclass(frozen=True)
class Dataset:
    inputs: NDArray[np.float32]  # [sub-windows, 27], NaN where null
    moments: pl.DataFrame  # row for row with `inputs`: the sums that the label rule needs
    segments: pl.DataFrame  # the segment key, `vehicle` (a number), `first_window` and the rule's features
    stretches: pl.DataFrame  # `site`, `vehicle` and `first_window` of every run of sub-windows as long as a segment


def build_dataset(
    features: Sequence[Features], settings: Settings, recordings: Callable[[], Iterable[Recording]]
) -> Dataset:
    """Join the recordings' features. `recordings` is called only where the data is small."""
    cuts = sorted(
        (part for part in features if part.segments.height), key=lambda part: (part.info.site, part.info.name)
    )
    _require_enough(cuts, settings)
    segments = _stacked(cuts, lambda part: part.segments.select(*SEGMENT_KEY, "first_window", *RULE_FEATURES))
    segments = segments.with_columns(vehicle=pl.struct(VEHICLE_KEY).rle_id())
    require_both_classes(segments, LabelRule.fit(segments, settings), "the data")

    cuts += _other_cuts(cuts, settings, recordings)
    stretches = _stacked(
        cuts,
        lambda part: (
            part.windows.with_row_index("first_window")
            .filter(pl.col("remaining") >= settings.windows_per_segment)
            .select(*VEHICLE_KEY, "first_window")
        ),
    )
    vehicles = segments.select(*VEHICLE_KEY, "vehicle").unique("vehicle", maintain_order=True)
    summed = sorted(
        {column for name in RULE_FEATURES for column in FEATURES[name].meta.root_names()} | {"space_headway_frames"}
    )
    return Dataset(
        inputs=np.concatenate([model_inputs(part.moments) for part in cuts]),
        moments=pl.concat((part.moments.select(summed) for part in cuts), rechunk=True),
        segments=segments,
        stretches=stretches.join(vehicles, VEHICLE_KEY, maintain_order="left").select(
            "site", "vehicle", "first_window"
        ),
    )


def model_inputs(moments: pl.DataFrame) -> NDArray[np.float32]:
    """The 27 features of each sub-window."""
    return features_of(moments).cast(pl.Float32).to_numpy(order="c", writable=True)


def fill_values(fill_missing_headway: bool) -> NDArray[np.float32]:
    """What stands in for a null in each feature; NaN leaves it missing."""
    fills = {"critical_headway_pct": 0.0}
    for statistic, power in {"mean": 1, "var": 2, "std": 1, "min": 1}.items():
        fills |= {f"space_headway_{statistic}": 1000 * METRES_PER_FOOT**power, f"time_headway_{statistic}": 1000.0}
    chosen = fills if fill_missing_headway else {}
    return np.array([chosen.get(name, np.nan) for name in FEATURE_NAMES], np.float32)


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
    needed = max(FEWEST_VEHICLES, settings.folds)
    if vehicles < needed:
        raise TooLittleDataError(
            f"Too few vehicles to train on: {vehicles} with a whole segment of {settings.segment_frames} frames, "
            f"where {settings.folds} folds need {needed}. Add more files, or shorten segment_frames."
        )


def _other_cuts(
    cuts: Sequence[Features], settings: Settings, recordings: Callable[[], Iterable[Recording]]
) -> list[Features]:
    size = settings.sub_window_frames
    count = min(MOST_CUTS, size, ENOUGH_WINDOWS // sum(part.windows.height for part in cuts))
    if count < 2:
        return []
    others = [measure(one, settings, size * cut // count) for one in recordings() for cut in range(1, count)]
    return sorted(others, key=lambda part: (part.info.site, part.info.name))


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
