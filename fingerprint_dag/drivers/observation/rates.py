"""Rates of events for people, or for their periods, from those of their trips."""

import polars as pl

from fingerprint_dag.drivers.observation.events import EVENT_KINDS
from fingerprint_dag.settings.observation import ScorecardSettings
from fingerprint_dag.stats.rates import shrunk_rates


def with_event_rates(groups: pl.DataFrame, drivers: pl.DataFrame, by: list[str], level: float) -> pl.DataFrame:
    """Add each kind's count, rate and interval, over those of a group's rows of `drivers` that could show it."""
    trips = drivers.join(groups.select(by), by, "semi", nulls_equal=True, maintain_order="left")
    for kind in (kind for kind in EVENT_KINDS if kind.rate in drivers):
        seen = trips.drop_nulls(kind.rate).select(*by, km=kind.exposure, events=kind.count)
        own = seen.group_by(by, maintain_order=True).agg(pl.col("events").sum().alias(kind.total))
        group = seen.join(own.with_row_index(), by, nulls_equal=True, maintain_order="left")["index"].to_numpy()
        rates = shrunk_rates(seen["events"].to_numpy(), seen["km"].to_numpy(), group, level)
        names = (kind.rate, f"{kind.rate}_low", f"{kind.rate}_high")
        own = own.with_columns(pl.Series(*each) for each in zip(names, rates, strict=True))
        groups = groups.join(own, by, "left", nulls_equal=True, maintain_order="left")
    return groups


def period_of(settings: ScorecardSettings) -> pl.Expr:
    """For a row of `drivers`, the first day of the period in which it starts."""
    return pl.col("start_date").dt.truncate({"week": "1w", "month": "1mo"}[settings.scorecard_period]).alias("period")
