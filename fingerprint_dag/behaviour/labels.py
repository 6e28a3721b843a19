"""The paper's proxy label: a rule on three whole-segment features."""

from dataclasses import dataclass
from typing import Self

import polars as pl
from pydantic import BaseModel

from fingerprint_dag.schema import SEGMENT_KEY
from fingerprint_dag.settings.behaviour import LabelSettings


@dataclass(frozen=True)
class Criterion:
    name: str  # its column in the labels table
    feature: str
    sign: int  # 1 where above the threshold is aggressive, -1 where below is
    setting: str  # the stem of its `_percentile` and `_threshold` settings


CRITERIA = (
    Criterion("high_accel_var", "accel_var", 1, "accel_var"),
    Criterion("many_lane_changes", "lane_change_count", 1, "lane_change"),
    Criterion("short_time_headway", "time_headway_mean", -1, "time_headway"),
)
RULE_FEATURES = [criterion.feature for criterion in CRITERIA]

Thresholds = dict[str, float | None]  # by feature; None where no segment has that feature


class LabelRule(BaseModel, frozen=True):
    """Thresholds, and the rule that applies them. A site without its own uses the pooled ones."""

    pooled: Thresholds
    by_site: dict[str, Thresholds] = {}

    @classmethod
    def fit(cls, segments: pl.DataFrame, settings: LabelSettings) -> Self:
        """Take thresholds from a table with `site` and the rule's features."""
        sites = segments.partition_by("site", as_dict=True) if settings.thresholds_per_site else {}
        by_site = {str(site): _thresholds(rows, settings) for (site,), rows in sites.items()}
        return cls(pooled=_thresholds(segments, settings), by_site=by_site)

    def threshold(self, feature: str) -> pl.Expr:
        """Each row's threshold for this feature."""
        if not self.by_site:
            return pl.lit(self.pooled[feature], pl.Float64)
        own = {site: thresholds[feature] for site, thresholds in self.by_site.items()}
        return pl.col("site").replace_strict(own, default=self.pooled[feature], return_dtype=pl.Float64)

    def apply(self, segments: pl.DataFrame) -> pl.DataFrame:
        """`aggressive` and the three criteria, row for row. A criterion that cannot be evaluated is null."""
        criteria = segments.select(
            (criterion.sign * (pl.col(criterion.feature) - self.threshold(criterion.feature)) > 0).alias(criterion.name)
            for criterion in CRITERIA
        )
        return criteria.select(pl.any_horizontal(pl.all().fill_null(False)).alias("aggressive"), pl.all())

    def table(self, segments: pl.DataFrame) -> pl.DataFrame:
        """The `labels` table of these segments."""
        return segments.select(SEGMENT_KEY).hstack(self.apply(segments))


def _thresholds(segments: pl.DataFrame, settings: LabelSettings) -> Thresholds:
    def threshold(criterion: Criterion) -> float | None:
        fixed = getattr(settings, f"{criterion.setting}_threshold")
        share = float(getattr(settings, f"{criterion.setting}_percentile")) / 100
        return segments[criterion.feature].quantile(share, "linear") if fixed is None else fixed

    return {criterion.feature: threshold(criterion) for criterion in CRITERIA}
