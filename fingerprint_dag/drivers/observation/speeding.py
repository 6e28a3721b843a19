"""Speeding where a log has no speed limit: against the other drivers who passed the same place."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import polars as pl

from fingerprint_dag.drivers.observation.events import SPEEDING
from fingerprint_dag.schema import ENGINE, FRAME_RATE_HZ, PLACE, VEHICLE_KEY, RecordingInfo
from fingerprint_dag.settings.observation import ObservationSettings
from fingerprint_dag.sources.geodesy import square_of
from fingerprint_dag.stats.clusters import person_codes

CELL_M = 100  # a place is a square of this size, crossed in one of eight directions
SECTORS = 8
FEWEST_OTHERS = 3  # people at a place; with fewer, one slow driver would make the next a speeder
OPERATING_QUANTILE = 0.85  # V85, the traffic engineer's operating speed


def visits(studied: pl.DataFrame, info: RecordingInfo) -> pl.DataFrame:
    """One row is a log's stay in one `cell`, by its whole seconds. Traffic that is seen from outside has none."""
    row, column = (each.cast(pl.Int64) for each in square_of(CELL_M))
    sector = (pl.col("heading_deg") * SECTORS / 360).round().cast(pl.Int64) % SECTORS
    speed, frame = pl.col("speed_mps"), pl.col("frame")
    starts = pl.any_horizontal(pl.col(name).ne_missing(pl.col(name).shift()) for name in ("track", "cell", "has_limit"))
    return (
        studied.lazy()
        .filter(info.own_sensors, frame % FRAME_RATE_HZ == 0, pl.col("latitude").is_not_null())
        .with_columns(cell=(row * 10**6 + column) * SECTORS + sector, has_limit=pl.col("speed_limit_mps") > 0)
        .group_by(visit=starts.cum_sum().set_sorted(), maintain_order=True)
        .agg(
            pl.col("vehicle_id", "cell", "position_m", "lane", *PLACE, "has_limit").first(),
            start_frame=frame.first(),
            end_frame=frame.last() + FRAME_RATE_HZ - 1,
            speed_mps=speed.mean(),
            top_speed_mps=speed.max(),
        )
        .drop("visit")
        .drop_nulls("cell")
        .with_columns(pl.col("has_limit").fill_null(False), info.time_of("start_frame"))
        .collect(engine=ENGINE)
    )


@dataclass(frozen=True)
class Speeding:
    """What comparing all logs with each other adds to the tables that were made from each alone."""

    events: pl.DataFrame
    totals: pl.DataFrame  # by vehicle: the `km` that could be compared, and the `count` and `seconds` of its events

    @classmethod
    def among(cls, visits: Iterable[pl.DataFrame], settings: ObservationSettings) -> Self:
        """From the `visits` of all `Observations`."""
        rows = pl.concat(visits)
        if rows["has_limit"].all():
            rows = rows.clear()
        vehicle = rows.select(pl.struct(VEHICLE_KEY).rle_id()).to_series()
        rows = rows.with_columns(vehicle=vehicle, person=person_codes(rows, vehicle.to_numpy().astype(int)))
        start, end, excess = pl.col("start_frame"), pl.col("end_frame"), pl.col("speed_mps") - pl.col("others_mps")
        compared = (
            rows.filter(~pl.col("has_limit"))
            .join(_operating_speeds(rows), ["cell", "person"], maintain_order="left")
            .with_columns(duration_s=(end - start + 1) / FRAME_RATE_HZ, peak=excess.cast(pl.Float32))
        )
        starts = (pl.col("vehicle") != pl.col("vehicle").shift()) | (start != end.shift() + 1)
        events = (
            compared.filter(pl.col("peak") > settings.speeding_mps)
            .group_by(event=starts.fill_null(True).cum_sum(), maintain_order=True)
            .agg(
                pl.col(*VEHICLE_KEY, "start_frame", "position_m", "lane", "speed_mps", "time", *PLACE).first(),
                end.last(),
                pl.col("duration_s").sum(),
                pl.col("peak").max(),
            )
            .filter(pl.col("duration_s") >= settings.shortest_speeding_s)
            .drop("event")
            .with_columns(kind=pl.lit(SPEEDING.name), severity=pl.col("peak") / settings.speeding_mps, forced=False)
        )
        distances = compared.group_by(VEHICLE_KEY, maintain_order=True).agg(
            km=(pl.col("speed_mps").cast(pl.Float64) * pl.col("duration_s")).sum() / 1000
        )
        counts = events.group_by(VEHICLE_KEY).agg(count=pl.len(), seconds=pl.col("duration_s").sum())
        totals = distances.join(counts, VEHICLE_KEY, "left", maintain_order="left").fill_null(0)
        return cls(events, totals.filter(pl.col("km") >= settings.shortest_exposure_m / 1000))

    def in_events(self, events: pl.DataFrame) -> pl.DataFrame:
        if self.events.is_empty():
            return events
        return pl.concat([events, self.events], how="diagonal").sort(*VEHICLE_KEY, "start_frame", "kind")

    def in_drivers(self, drivers: pl.DataFrame) -> pl.DataFrame:
        added = drivers.select(VEHICLE_KEY).join(self.totals, VEHICLE_KEY, "left", maintain_order="left")
        rate, distance, exposed = (pl.col(name) for name in (SPEEDING.rate, SPEEDING.exposure, "speeding_exposed_s"))
        km = distance.fill_null(0) + added["km"]
        return drivers.with_columns(
            (((rate * distance).fill_null(0) + added["count"]) / km).fill_null(rate).alias(SPEEDING.rate),
            km.fill_null(distance),
            (exposed.fill_null(0) + added["seconds"]).fill_null(exposed),
        )


def _operating_speeds(visits: pl.DataFrame) -> pl.DataFrame:
    """For each cell and person, the V85 of the other people there. Each counts once, with their usual top speed."""
    speed, others = pl.col("top_speed_mps"), pl.len().over("cell").cast(pl.Int64) - 1
    row, rank = pl.int_range(pl.len()), pl.int_range(pl.len()).over("cell")
    wanted = (OPERATING_QUANTILE * (others - 1)).round().cast(pl.Int64)
    return (
        visits.group_by("cell", "person")
        .agg(speed.median())
        .filter(others >= FEWEST_OTHERS)
        .sort("cell", speed)
        .select("cell", "person", others_mps=speed.gather(row - rank + wanted + (wanted >= rank)))
    )
