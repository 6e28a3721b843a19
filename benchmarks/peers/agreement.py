"""Check that a peer gave the product's values, so that its time counts."""

from pathlib import Path

import polars as pl

from fingerprint_dag.behaviour.features import FEATURE_NAMES
from fingerprint_dag.behaviour.labels import CRITERIA, LabelRule
from fingerprint_dag.schema import SEGMENT_KEY
from fingerprint_dag.settings.behaviour import LabelSettings

TOLERANCE = 1e-4  # relative or absolute


def disagreements(out: Path, segment_features: pl.DataFrame, labels: pl.DataFrame, is_slice: bool = False) -> list[str]:
    """How the tables in a peer's folder differ from the product's: an empty list if they agree.

    A slice may lack segments, and its labels, whose thresholds are its own, are not compared.
    """
    ours = _comparable(segment_features, labels)
    theirs = _comparable(pl.read_parquet(out / "segment_features.parquet"), pl.read_parquet(out / "labels.parquet"))
    both = ours.join(theirs, on=SEGMENT_KEY, suffix="_peer")
    if both.is_empty() or both.height != theirs.height or (both.height != ours.height and not is_slice):
        return [f"segments: the product has {ours.height}, the peer {theirs.height}, and {both.height} are in both"]

    def pair(name: str) -> tuple[pl.Expr, pl.Expr]:
        return pl.col(name), pl.col(f"{name}_peer")

    wrong = {name: ~_close(*pair(name)) for name in FEATURE_NAMES}
    if not is_slice:
        rule, undecided = LabelRule.fit(ours, LabelSettings()), []
        for criterion in CRITERIA:
            # Rounding may put a measurement that sits on its threshold on either side. A count has no such excuse.
            is_count = criterion.feature.endswith("_count")
            on_threshold = _close(pl.col(criterion.feature), rule.threshold(criterion.feature)) & (not is_count)
            wrong[criterion.name] = pl.Expr.ne_missing(*pair(criterion.name)) & ~on_threshold
            undecided.append(on_threshold)
        wrong["aggressive"] = pl.Expr.ne_missing(*pair("aggressive")) & ~pl.any_horizontal(undecided)
    counts = both.select(**wrong).sum().row(0, named=True)
    return [f"{name}: differs in {count} of {both.height} segments" for name, count in counts.items() if count]


def _comparable(features: pl.DataFrame, labels: pl.DataFrame) -> pl.DataFrame:
    """Features beside labels. A recording is known by its start, to the second."""
    return (
        features.join(labels, on=SEGMENT_KEY, how="left")
        .with_columns(pl.col(SEGMENT_KEY).cast(pl.String), pl.col(FEATURE_NAMES).cast(pl.Float64))
        .with_columns(pl.col("recording").str.head(len("2005-06-15 07:49:38")))
    )


def _close(ours: pl.Expr, theirs: pl.Expr) -> pl.Expr:
    near = ours.is_close(theirs, abs_tol=TOLERANCE, rel_tol=TOLERANCE)
    return near.fill_null(ours.is_null() & theirs.is_null())
