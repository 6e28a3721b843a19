"""The paper's segments, features and labels."""

import polars as pl
import polars.selectors as cs

from fingerprint_dag.behaviour.features import features_of
from fingerprint_dag.behaviour.labels import CRITERIA, RULE_FEATURES, LabelRule
from fingerprint_dag.behaviour.measure import with_features
from fingerprint_dag.behaviour.moments import MOMENT_COLUMNS, window_moments
from fingerprint_dag.behaviour.segments import PARTITIONS, cut_segments, cut_windows
from fingerprint_dag.engine.declaration import Contents, stored_asset
from fingerprint_dag.schema import SEGMENT_KEY
from fingerprint_dag.settings import Settings
from fingerprint_dag.settings.behaviour import FeatureSettings, LabelSettings, SegmentSettings
from fingerprint_dag.store.pieces import Facts, Piece
from fingerprint_dag.store.results import recording_in

FINITE = {"finite_values": "Every value is finite or null."}
BAR_WIDTH = 40


@stored_asset(
    group="behaviour",
    code_version="1",
    per_shard=True,
    partitioned=True,
    key=["vehicle_id", "start_frame"],
)
def segments(trajectories: Piece, settings: SegmentSettings) -> Contents:
    """One row is 30 s of one unbroken track. A vehicle's segments all lie in one of 16 partitions."""
    windows = cut_windows(recording_in(trajectories, ["vehicle_id", "frame", "track", "studied"]), settings)
    table = cut_segments(windows, settings)
    return Contents(
        {"segments": table, "windows": windows},
        facts=_rows_by_partition(table),
        counts={"vehicles": table["vehicle_id"].n_unique()},
        preview=_first_of_each_partition(table).drop("first_window"),
    )


@stored_asset(
    group="behaviour", code_version="2", settings=[FeatureSettings], per_shard=True, partitioned=True, checks=FINITE
)
def sub_window_features(trajectories: Piece, segments: Piece, settings: Settings) -> Contents:
    """One row is the 27 features of one 2.5 s sub-window of a segment: the models' input."""
    windows, table = segments.read("windows", ["row", "partition"]), segments.read("segments")
    moments = window_moments(recording_in(trajectories, MOMENT_COLUMNS), windows, settings)
    firsts = _first_of_each_partition(table)
    return Contents(
        {"moments": moments},
        facts=_rows_by_partition(table, settings.windows_per_segment),
        counts={"rows": table.height * settings.windows_per_segment},
        checks={"finite_values": is_finite(moments)},
        preview=firsts.drop("first_window").hstack(features_of(moments[firsts["first_window"]])),
    )


@stored_asset(group="behaviour", code_version="1", per_shard=True, partitioned=True, checks=FINITE)
def segment_features(segments: Piece, sub_window_features: Piece, settings: SegmentSettings) -> Contents:
    """One row is the 27 features of a whole segment."""
    table = with_features(segments.read("segments"), sub_window_features.read("moments"), settings)
    return Contents(
        {"segment_features": table},
        facts=_rows_by_partition(table),
        checks={"finite_values": is_finite(table)},
        preview=_first_of_each_partition(table).drop("first_window"),
    )


@stored_asset(group="behaviour", code_version="1", key=SEGMENT_KEY)
def labels(segment_features: list[Piece], settings: LabelSettings) -> Contents:
    """One row is a segment's proxy label, from the paper's rule."""
    features = pl.concat(piece.read("segment_features", [*SEGMENT_KEY, *RULE_FEATURES]) for piece in segment_features)
    rule = LabelRule.fit(features, settings)
    table = rule.table(features)
    counts = {name: int(table[name].sum()) for name in ("aggressive", *(criterion.name for criterion in CRITERIA))}
    shares = {name: count / max(table.height, 1) for name, count in counts.items()}
    bars = [f"{name:<20}{'█' * round(share * BAR_WIDTH):<{BAR_WIDTH}} {share:.0%}" for name, share in shares.items()]
    counts["judged"] = table.select(
        pl.any_horizontal(pl.col(each.name).is_not_null() for each in CRITERIA).sum()
    ).item()
    shown = {"thresholds": rule.model_dump(), "shares": "\n".join(bars)}
    return Contents({"labels": table}, facts={"rule": rule.model_dump(), "shown": shown}, counts=counts)


def is_finite(table: pl.DataFrame) -> bool:
    """Nulls are allowed."""
    return all(table.select(cs.float().is_finite().all()).row(0))


def _rows_by_partition(segments: pl.DataFrame, rows_per_segment: int = 1) -> Facts:
    counts = dict(segments["partition"].value_counts().iter_rows())
    return {"by_partition": [rows_per_segment * counts.get(partition, 0) for partition in range(PARTITIONS)]}


def _first_of_each_partition(segments: pl.DataFrame) -> pl.DataFrame:
    return segments.filter(pl.col("partition").is_first_distinct())
